#include "replay/tools/bisect/candidates.h"

#include "core/os/file.h"
#include "replay/tools/bisect/exchange.h"
#include "replay/tools/reduce/reduce.h"

#include <string.h>

// From the least change to the greatest.
typedef enum difference {
    SAME,
    SAME_NAME,
    OTHER_ARGUMENTS,
    OTHER_CONSTANTS,
    OTHER_CODE,
    OTHER_KERNEL
} difference;

static difference compare(uf_dispatch a, uf_dispatch b)
{
    if (!uf_has_known_code(a.pipeline))
        return strcmp(a.pipeline->name, b.pipeline->name) == 0 ? SAME_NAME : OTHER_KERNEL;
    if (a.pipeline->code_hash != b.pipeline->code_hash)
        return strcmp(a.pipeline->name, b.pipeline->name) == 0 ? OTHER_CODE : OTHER_KERNEL;
    if (uf_pipeline_identity(a.pipeline) != uf_pipeline_identity(b.pipeline))
        return OTHER_CONSTANTS;
    return uf_dispatch_identity(a) == uf_dispatch_identity(b) ? SAME : OTHER_ARGUMENTS;
}

static difference closest(uf_dispatch bad, const uf_dispatch *good)
{
    difference least = OTHER_KERNEL;
    for (ptrdiff_t i = 0; i < arrlen(good); i++)
        least = UF_MIN(least, compare(bad, good[i]));
    return least;
}

// Replay has pinned the fault to these nodes from identical inputs, so only their kernels can be
// to blame, however many others changed. Replaces the culprits and the evidence.
static void name_changed(uf_search *search, const uf_observed runs[2], const uf_finding *finding)
{
    static const char *const words[] = {
        [SAME] = "is the same in both builds",
        [SAME_NAME] = "is used for them in both builds; its code is not recorded",
        [OTHER_ARGUMENTS] = "has the same code, but different push constants or workgroup counts",
        [OTHER_CONSTANTS] = "has the same code, but different specialisation constants",
        [OTHER_CODE] = "has different code in the good build",
        [OTHER_KERNEL] = "is not used for them in the good build",
    };
    uf_dispatch *bad = uf_dispatches_for(&runs[UF_BAD], runs[UF_BAD].step.graph, finding);
    uf_dispatch *good = uf_dispatches_for(&runs[UF_GOOD], runs[UF_BAD].step.graph, finding);
    arrfree(search->result->culprits);
    arrfree(search->result->evidence);
    for (ptrdiff_t i = 0; i < arrlen(bad); i++) {
        difference change = closest(bad[i], good);
        const char *name = bad[i].pipeline->name;
        if (change == SAME || uf_search_blame(search, name))
            uf_search_evidence(search, "%s computes the faulty nodes, and %s", name, words[change]);
    }
    arrfree(bad);
    arrfree(good);
}

// A node that is wrong when it runs alone may be fused in the graph, by a kernel that is correct.
static bool is_hidden_by_fusion(const uf_observed *run, const uf_finding *finding)
{
    for (int32_t i = 0; i < run->attribution->group_count; i++)
        if (run->attribution->groups[i].fused &&
            uf_group_serves(&run->attribution->groups[i], finding))
            return finding->kind == UF_KERNEL_MISMATCH;
    return false;
}

static bool can_exchange(const uf_search *search, const uf_observed *bad)
{
    return arrlen(search->result->culprits) > 1 &&
           uf_has_known_code(uf_trace_catalog(bad->trace)->pipelines);
}

// Works on a reduced trace, which has the faulty nodes once and needs no model.
static bool compare_reduced(uf_search *search, uf_trial *const builds[2], const uf_finding *finding,
                            bool unfused, const char *folder, uf_error *error)
{
    uf_reduce_setup setup = {search->setup->trace,
                             uf_arena_printf(search->arena, "%s/small.uft", folder),
                             builds[UF_BAD]->options, finding, .keep_data = true};
    uf_reduction small = {0};
    uf_observed runs[2] = {0};
    bool ok = uf_reduce(&setup, &small, error);
    for (int side = 0; ok && side < 2; side++) {
        uf_replay_options options = builds[side]->options;
        options.graphs = (uf_window){0};
        options.model = NULL;
        options.random_weights = false;
        uf_job job = {.trace = setup.output,
                      .options = &options,
                      .unfused = unfused,
                      .observe = uf_arena_printf(search->arena, "%s/build-%d.uft", folder, side),
                      .observe_data = true,
                      .observe_shaders = true};
        ok = uf_observe_build(job, error) &&
             uf_observed_open(&runs[side], job.observe, small.report.findings->graph, error);
    }
    if (ok)
        name_changed(search, runs, small.report.findings);
    if (ok && can_exchange(search, &runs[UF_BAD]))
        ok = uf_exchange_kernels(search, &runs[UF_GOOD], &runs[UF_BAD], small.report.findings,
                                 folder, error);
    uf_observed_close(&runs[UF_GOOD]);
    uf_observed_close(&runs[UF_BAD]);
    uf_reduction_free(&small);
    return ok;
}

void uf_blame_kernels(uf_search *search, uf_trial *const builds[2], const uf_observed runs[2],
                      const uf_finding *finding)
{
    bool hidden = is_hidden_by_fusion(&runs[UF_BAD], finding);
    if (!hidden)
        name_changed(search, runs, finding);
    if (!hidden && !can_exchange(search, &runs[UF_BAD]))
        return;
    uf_error error;
    const char *folder = uf_make_temp_dir(search->arena, &error);
    if (!folder || !compare_reduced(search, builds, finding, hidden, folder, &error))
        uf_report_note(&search->result->report,
                       "exchanging kernels did not tell which is at fault: %s", error.message);
    if (folder)
        uf_remove_tree(folder);
}

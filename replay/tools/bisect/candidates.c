#include "replay/tools/bisect/candidates.h"

#include "core/os/file.h"
#include "replay/tools/bisect/exchange.h"
#include "replay/tools/reduce/reduce.h"

#include <string.h>

// From the least change to the greatest.
typedef enum likeness { SAME, OTHER_ARGUMENTS, OTHER_CONSTANTS, OTHER_CODE, OTHER_KERNEL } likeness;

static likeness compare(uf_dispatch a, uf_dispatch b)
{
    if (a.pipeline->code_hash != b.pipeline->code_hash)
        return strcmp(a.pipeline->name, b.pipeline->name) == 0 ? OTHER_CODE : OTHER_KERNEL;
    if (uf_pipeline_identity(a.pipeline) != uf_pipeline_identity(b.pipeline))
        return OTHER_CONSTANTS;
    return uf_dispatch_identity(a) == uf_dispatch_identity(b) ? SAME : OTHER_ARGUMENTS;
}

static likeness closest(uf_dispatch guilty, const uf_dispatch *sound)
{
    likeness least = OTHER_KERNEL;
    for (ptrdiff_t i = 0; i < arrlen(sound); i++)
        least = UF_MIN(least, compare(guilty, sound[i]));
    return least;
}

// Replay has pinned the fault to these nodes from identical inputs, so only their kernels can be
// to blame, however many others changed. Replaces the culprits and the evidence.
static void name_changed(uf_search *hunt, const uf_observed runs[2], const uf_finding *finding)
{
    static const char *const words[] = {
        [SAME] = "is the same in both builds",
        [OTHER_ARGUMENTS] = "has the same code, but other push constants or workgroups",
        [OTHER_CONSTANTS] = "has the same code, but other specialisation constants",
        [OTHER_CODE] = "has other code in the good build",
        [OTHER_KERNEL] = "does not serve them in the good build",
    };
    uf_dispatch *guilty = uf_dispatches_for(&runs[UF_BAD], runs[UF_BAD].step.graph, finding);
    uf_dispatch *sound = uf_dispatches_for(&runs[UF_GOOD], runs[UF_BAD].step.graph, finding);
    arrfree(hunt->result->culprits);
    arrfree(hunt->result->evidence);
    for (ptrdiff_t i = 0; i < arrlen(guilty); i++) {
        likeness change = closest(guilty[i], sound);
        const char *name = guilty[i].pipeline->name;
        if (change == SAME || uf_search_blame(hunt, name))
            uf_search_evidence(hunt, "%s serves the guilty nodes, and %s", name, words[change]);
    }
    arrfree(guilty);
    arrfree(sound);
}

// A node that is wrong when it runs alone may be fused in the graph, by a kernel that is sound.
static bool is_hidden_by_fusion(const uf_observed *run, const uf_finding *finding)
{
    for (int32_t i = 0; i < run->attribution->group_count; i++)
        if (run->attribution->groups[i].fused &&
            uf_group_serves(&run->attribution->groups[i], finding))
            return finding->kind == UF_KERNEL_MISMATCH;
    return false;
}

// Works on a reduced trace, which has the guilty nodes once and needs no model.
static bool look_closer(uf_search *hunt, uf_trial *const builds[2], const uf_finding *finding,
                        bool unfused, const char *folder, uf_error *error)
{
    uf_reduce_setup setup = {hunt->setup->trace,
                             uf_arena_printf(hunt->arena, "%s/small.uft", folder),
                             builds[UF_BAD]->options, finding, .keep_data = true};
    uf_reduction small = {0};
    uf_observed runs[2] = {0};
    bool ok = uf_reduce(&setup, &small, error);
    for (int side = 0; ok && side < 2; side++) {
        uf_replay_options options = builds[side]->options;
        options.graphs = (uf_window){0};
        options.model = NULL;
        uf_job job = {.trace = setup.output,
                      .options = &options,
                      .unfused = unfused,
                      .observe = uf_arena_printf(hunt->arena, "%s/build-%d.uft", folder, side),
                      .observe_data = true,
                      .observe_shaders = true};
        ok = uf_observe_build(job, error) &&
             uf_observed_open(&runs[side], job.observe, small.report.findings->graph, error);
    }
    if (ok)
        name_changed(hunt, runs, small.report.findings);
    if (ok && arrlen(hunt->result->culprits) > 1)
        ok = uf_exchange_kernels(hunt, &runs[UF_GOOD], &runs[UF_BAD], small.report.findings, folder,
                                 error);
    uf_observed_close(&runs[UF_GOOD]);
    uf_observed_close(&runs[UF_BAD]);
    uf_reduction_free(&small);
    return ok;
}

void uf_blame_kernels(uf_search *hunt, uf_trial *const builds[2], const uf_observed runs[2],
                      const uf_finding *finding)
{
    bool hidden = is_hidden_by_fusion(&runs[UF_BAD], finding);
    if (!hidden)
        name_changed(hunt, runs, finding);
    if (!hidden && arrlen(hunt->result->culprits) < 2)
        return;
    uf_error error;
    const char *folder = uf_make_temp_dir(hunt->arena, &error);
    if (!folder || !look_closer(hunt, builds, finding, hidden, folder, &error))
        uf_report_note(&hunt->result->report,
                       "exchanging kernels did not tell which is at fault: %s", error.message);
    if (folder)
        uf_remove_tree(folder);
}

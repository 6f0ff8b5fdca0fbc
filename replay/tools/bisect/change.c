#include "replay/tools/bisect/change.h"

#include "core/backends/profile.h"
#include "replay/tools/bisect/candidates.h"

#include <string.h>

// A kernel is named for a slowdown if it has at least this share of the time lost.
static const double notable_share = 0.1;

static bool open_both(uf_search *search, uf_trial *const trials[2], uf_observed sides[2],
                      uint64_t graph, uf_error *error)
{
    for (int side = 0; side < 2; side++) {
        if (!trials[side]->verdicts && !uf_predicate_run(&search->predicate, trials[side], 1)) {
            *error = trials[side]->failure;
            return false;
        }
        const uf_verdict *verdict = uf_trial_showing(trials[side], uf_search_finding(search), NULL);
        if (!uf_observed_open(&sides[side], (verdict ? verdict : trials[side]->verdicts)->observed,
                              graph, error))
            return false;
    }
    return true;
}

bool uf_explain_fault(uf_search *search, uf_trial *before, uf_trial *after, uf_error *error)
{
    uf_trial *trials[] = {before, after};
    const uf_finding *finding = uf_search_finding(search);
    int bad = uf_trial_showing(after, finding, NULL) != NULL;
    uf_trial_showing(trials[bad], uf_search_finding(search), &finding);
    uf_observed sides[2] = {0};
    bool ok = open_both(search, trials, sides, finding->graph, error);
    if (ok && !uf_is_scheduling_fault(finding))
        uf_blame_kernels(search, (uf_trial *[]){trials[!bad], trials[bad]},
                         (const uf_observed[]){sides[!bad], sides[bad]}, finding);
    if (ok)
        uf_list_differences(search, sides, (const char *[]){before->label, after->label});
    uf_observed_close(&sides[0]);
    uf_observed_close(&sides[1]);
    return ok;
}

// A kernel that only the slow side has is judged by the nodes that its name says it serves.
static bool serves_slower_nodes(const uf_measure *kernel, const uf_profile *fast,
                                const uf_profile *slow)
{
    uf_kernel known = {0};
    for (const uf_backend_profile *const *p = uf_backend_profiles; *p && !known.known; p++)
        known = uf_kernel_describe(*p, kernel->name);
    for (size_t i = 0; i < slow->groups.count; i++) {
        const uf_measure *group = &slow->groups.items[i];
        if (group->graph == kernel->graph && uf_is_slower(&fast->groups.items[i], group) &&
            (!known.op_count || strstr(group->name, uf_op_describe(known.ops[0])->name)))
            return true;
    }
    return false;
}

static void list_slow_shapes(uf_search *search, const uf_profile *fast, const uf_profile *slow,
                             const uf_measure *kernel)
{
    for (size_t i = 0; i < slow->shapes.count; i++) {
        const uf_measure *now = &slow->shapes.items[i], *then = uf_counterpart(fast->shapes, now);
        if (then && now->graph == kernel->graph && strcmp(now->kernel, kernel->name) == 0 &&
            uf_is_slower(then, now))
            uf_search_evidence(search, "    %s: %s against %s", now->name,
                               uf_measure_text(search, now), uf_measure_text(search, then));
    }
}

static void blame_slow_kernels(uf_search *search, const uf_profile *fast, const uf_profile *slow,
                               uint64_t graph)
{
    const uf_measure *whole[] = {uf_find_measure(fast->graphs, graph, ""),
                                 uf_find_measure(slow->graphs, graph, "")};
    double notable =
        whole[0] && whole[1] ? notable_share * (whole[1]->median - whole[0]->median) : 0;
    for (size_t i = 0; i < slow->kernels.count; i++) {
        const uf_measure *now = &slow->kernels.items[i];
        const uf_measure *then = uf_find_measure(fast->kernels, graph, now->name);
        if (now->graph != graph || now->median - (then ? then->median : 0) < notable ||
            !(then ? uf_is_slower(then, now) : serves_slower_nodes(now, fast, slow)))
            continue;
        uf_search_blame(search, now->name);
        uf_search_evidence(search, "%s takes %s in the slower build, and %s in the faster",
                           now->name, uf_measure_text(search, now),
                           then ? uf_measure_text(search, then) : "is not used");
        list_slow_shapes(search, fast, slow, now);
    }
}

void uf_explain_slowdown(uf_search *search, uf_trial *before, uf_trial *after,
                         const uf_timed_pair *pair)
{
    int slower = pair->order == UF_SECOND_SLOWER;
    uint64_t graph = uf_report_slowdown(search, pair)->graph;
    blame_slow_kernels(search, &pair->profiles[!slower], &pair->profiles[slower], graph);
    uf_observed sides[2] = {0};
    uf_error error;
    search->predicate.graphs = (uf_window){true, graph, graph};
    if (open_both(search, (uf_trial *[]){before, after}, sides, graph, &error))
        uf_list_differences(search, sides, (const char *[]){before->label, after->label});
    else
        uf_report_note(&search->result->report, "%s", error.message);
    uf_observed_close(&sides[0]);
    uf_observed_close(&sides[1]);
}

#include "replay/bisect/change.h"

#include "core/attribution/kernels.h"
#include "replay/bisect/observed.h"

#include <string.h>

// A kernel is named for a slowdown if it has at least this share of the time lost.
static const double notable_share = 0.1;

// Two builds' schedulers may order a graph differently, but the program's order is the same.
static int32_t counterpart(const uf_graph *from, int32_t node, const uf_graph *to)
{
    for (int32_t i = 0; i < from->node_count && i < to->node_count; i++)
        if (from->program_order[i] == node)
            return to->program_order[i];
    return UF_NO_TENSOR;
}

typedef struct dispatch {
    const uf_pipeline *pipeline;
    const uf_command *command;
} dispatch;

// The dispatches for the finding's nodes, which are numbered as in `numbering`.
static dispatch *dispatches_for(const uf_observed *run, const uf_graph *numbering,
                                const uf_finding *finding)
{
    dispatch *found = NULL;
    for (ptrdiff_t i = 0, previous = UF_NO_GROUP; i < arrlen(finding->nodes); i++) {
        int32_t node = counterpart(numbering, finding->nodes[i].index, run->step.graph);
        int32_t index = node == UF_NO_TENSOR ? UF_NO_GROUP : run->attribution->group_of[node];
        if (index == UF_NO_GROUP || index == previous)
            continue;
        previous = index;
        const uf_group *group = &run->attribution->groups[index];
        for (const int32_t *c = group->commands; c < group->commands + group->command_count; c++)
            if (uf_observed_pipeline(run, *c))
                arrput(found, ((dispatch){uf_observed_pipeline(run, *c), &run->step.commands[*c]}));
    }
    return found;
}

// From the least change to the greatest.
typedef enum likeness { SAME, OTHER_ARGUMENTS, OTHER_CONSTANTS, OTHER_CODE, OTHER_KERNEL } likeness;

static likeness compare(dispatch a, dispatch b)
{
    if (a.pipeline->code_hash != b.pipeline->code_hash)
        return strcmp(a.pipeline->name, b.pipeline->name) == 0 ? OTHER_CODE : OTHER_KERNEL;
    if (uf_pipeline_identity(a.pipeline) != uf_pipeline_identity(b.pipeline))
        return OTHER_CONSTANTS;
    bool same = memcmp(a.command->groups, b.command->groups, sizeof a.command->groups) == 0 &&
                a.command->push_size == b.command->push_size &&
                (!a.command->push_size ||
                 memcmp(a.command->push, b.command->push, a.command->push_size) == 0);
    return same ? SAME : OTHER_ARGUMENTS;
}

// Replay has pinned the fault to these nodes from identical inputs, so only their kernels can be
// to blame, however many others changed.
static void blame_kernels(uf_hunt *hunt, const uf_observed *good, const uf_observed *bad,
                          const uf_finding *finding)
{
    static const char *const words[] = {
        [SAME] = "is the same in both builds",
        [OTHER_ARGUMENTS] = "has the same code, but other push constants or workgroups",
        [OTHER_CONSTANTS] = "has the same code, but other specialisation constants",
        [OTHER_CODE] = "has other code in the good build",
        [OTHER_KERNEL] = "does not serve them in the good build",
    };
    dispatch *guilty = dispatches_for(bad, bad->step.graph, finding);
    dispatch *sound = dispatches_for(good, bad->step.graph, finding);
    for (ptrdiff_t i = 0; i < arrlen(guilty); i++) {
        likeness closest = OTHER_KERNEL;
        for (ptrdiff_t k = 0; k < arrlen(sound); k++)
            closest = UF_MIN(closest, compare(guilty[i], sound[k]));
        const char *name = guilty[i].pipeline->name;
        if (closest == SAME || uf_hunt_blame(hunt, name))
            uf_hunt_evidence(hunt, "%s serves the guilty nodes, and %s", name, words[closest]);
    }
    arrfree(guilty);
    arrfree(sound);
}

static bool open_both(uf_hunt *hunt, uf_trial *const trials[2], uf_observed sides[2],
                      uint64_t graph, uf_error *error)
{
    for (int side = 0; side < 2; side++) {
        if (!trials[side]->verdicts && !uf_hunt_run(hunt, trials[side], 1)) {
            *error = trials[side]->failure;
            return false;
        }
        const uf_verdict *verdict = uf_trial_showing(trials[side], uf_hunt_finding(hunt), NULL);
        if (!uf_observed_open(&sides[side], verdict ? verdict : trials[side]->verdicts, graph,
                              error))
            return false;
    }
    return true;
}

bool uf_explain_fault(uf_hunt *hunt, uf_trial *before, uf_trial *after, uf_error *error)
{
    uf_trial *trials[] = {before, after};
    const uf_finding *finding = uf_hunt_finding(hunt);
    int bad = uf_trial_showing(after, finding, NULL) != NULL;
    uf_trial_showing(trials[bad], uf_hunt_finding(hunt), &finding);
    uf_observed sides[2] = {0};
    bool ok = open_both(hunt, trials, sides, finding->graph, error);
    // Order is decided on the host, whatever the kernels are.
    if (ok && finding->kind != UF_REORDER && finding->kind != UF_HOST_RACE)
        blame_kernels(hunt, &sides[!bad], &sides[bad], finding);
    if (ok)
        uf_list_differences(hunt, sides, (const char *[]){before->label, after->label});
    uf_observed_close(&sides[0]);
    uf_observed_close(&sides[1]);
    return ok;
}

// A kernel that only the slow side has is judged by the nodes that its name says it serves.
static bool serves_slower_nodes(const uf_measure *kernel, const uf_profile *fast,
                                const uf_profile *slow)
{
    uf_kernel known = uf_kernel_describe(kernel->name);
    for (size_t i = 0; i < slow->groups.count; i++) {
        const uf_measure *group = &slow->groups.items[i];
        if (group->graph == kernel->graph && uf_is_slower(&fast->groups.items[i], group) &&
            (!known.op_count || strstr(group->name, uf_op_describe(known.ops[0])->name)))
            return true;
    }
    return false;
}

static void blame_slow_kernels(uf_hunt *hunt, const uf_profile *fast, const uf_profile *slow,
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
        uf_hunt_blame(hunt, now->name);
        uf_hunt_evidence(hunt, "%s takes %s in the slower build, and %s in the faster", now->name,
                         uf_measure_text(hunt, now),
                         then ? uf_measure_text(hunt, then) : "is not used");
    }
}

void uf_explain_slowdown(uf_hunt *hunt, uf_trial *before, uf_trial *after, const uf_race *race)
{
    int loser = race->order == UF_SECOND_SLOWER;
    uint64_t graph = uf_race_report(hunt, race)->graph;
    blame_slow_kernels(hunt, &race->profiles[!loser], &race->profiles[loser], graph);
    uf_observed sides[2] = {0};
    uf_error error;
    hunt->graphs = (uf_window){true, graph, graph};
    if (open_both(hunt, (uf_trial *[]){before, after}, sides, graph, &error))
        uf_list_differences(hunt, sides, (const char *[]){before->label, after->label});
    else
        uf_report_note(&hunt->result->report, "%s", error.message);
    uf_observed_close(&sides[0]);
    uf_observed_close(&sides[1]);
}

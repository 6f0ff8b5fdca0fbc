#include "core/attribution/missed.h"

#include "core/attribution/near_match.h"
#include "core/attribution/parts.h"
#include "core/base/containers.h"

#include <string.h>

typedef enum evidence { UNASKED, ABSENT, PRESENT } evidence;

typedef struct finder {
    const uf_catalog *catalog;
    const uf_graph *graph;
    const uf_attribution *attribution;
    uf_matcher matcher;
    int32_t *split_of, *position; // per node: its SPLIT event, and its place in program order
    // A copy of the graph with room after its tensors, where the nodes of a near match are put side
    // by side, as a rule expects them.
    uf_graph gathered;
    struct {
        const uf_fusion_rule *key;
        evidence value;
    } * rules;
    uf_miss *found;
} finder;

static void index_graph(finder *f, uf_arena *arena, const uf_step *step)
{
    const uf_graph *graph = f->graph;
    f->matcher = uf_matcher_of(arena, graph);
    f->split_of = UF_NEW(arena, int32_t, graph->node_count);
    f->position = UF_NEW(arena, int32_t, graph->node_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        f->position[graph->program_order[i]] = i;
    for (int32_t e = 0; e < step->event_count; e++) {
        const uf_event *event = &step->events[e];
        for (int32_t k = 0; event->kind == UF_EVENT_SPLIT && k < event->count; k++)
            f->split_of[event->first + k] = e;
    }
    f->gathered = *graph;
    f->gathered.tensor_count += UF_MAX_FUSED;
    f->gathered.tensors = UF_NEW(arena, uf_tensor, f->gathered.tensor_count);
    memcpy(f->gathered.tensors, graph->tensors, (size_t)graph->tensor_count * sizeof(uf_tensor));
}

// Which node of the pattern a tensor is, or -1.
static int32_t place_in(const uf_miss *miss, int32_t tensor)
{
    int32_t k = miss->count - 1;
    while (k >= 0 && miss->nodes[k] != tensor)
        k--;
    return k;
}

static int32_t gathered_index(const finder *f, const uf_miss *miss, int32_t tensor)
{
    int32_t k = place_in(miss, tensor);
    return k < 0 ? tensor : f->graph->tensor_count + k;
}

static uf_fusion_nodes gather(finder *f, const uf_miss *miss, const uf_device *device)
{
    uf_tensor *nodes = &f->gathered.tensors[f->graph->tensor_count];
    for (int32_t k = 0; k < miss->count; k++) {
        nodes[k] = f->graph->tensors[miss->nodes[k]];
        nodes[k].root = gathered_index(f, miss, nodes[k].root);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            nodes[k].src[slot] = gathered_index(f, miss, nodes[k].src[slot]);
    }
    return (uf_fusion_nodes){&f->gathered, nodes, f->graph->tensor_count, miss->count, device};
}

// A rule may name a stand-in for a source that the node lacks, which is no tensor of the graph.
static void take_limit(const finder *f, uf_limit limit, uf_miss *miss)
{
    uintptr_t index =
        ((uintptr_t)limit.tensor - (uintptr_t)f->gathered.tensors) / sizeof(uf_tensor);
    uintptr_t count = (uintptr_t)f->graph->tensor_count;
    miss->obstacle = limit.kind;
    miss->needs = limit.needs;
    miss->tensor = !limit.tensor || index >= count + (uintptr_t)miss->count ? UF_NO_TENSOR
                   : index < count                                          ? (int32_t)index
                                   : miss->nodes[index - count];
}

static int32_t other_user(const uf_matcher *m, const uf_miss *miss)
{
    int32_t first = m->first_user[miss->tensor], end = m->first_user[miss->tensor + 1];
    for (int32_t i = first; i < end; i++)
        if (place_in(miss, m->users[i]) < 0)
            return m->users[i];
    // One node may take a result as two of its operands.
    return end - first > 1 && m->users[first] == m->users[first + 1] ? m->users[first]
                                                                     : UF_NO_TENSOR;
}

// The first node between two that does work, or else the view that follows the first.
static int32_t intruder(const finder *f, const uf_fusion_rule *rule, int32_t before, int32_t after)
{
    const int32_t *work_before = f->matcher.work_before;
    if (work_before[after] == work_before[before + 1])
        return before + 1 == after || rule->linkage == UF_LINK_STATE ? UF_NO_TENSOR : before + 1;
    int32_t node = before + 1;
    while (!uf_does_work(&f->graph->tensors[node]))
        node++;
    return node;
}

static void check_order(const finder *f, const uf_fusion_rule *rule, uf_miss *miss)
{
    for (int32_t k = 1; k < miss->count && !miss->obstacle; k++) {
        int32_t node = miss->nodes[k], before = miss->nodes[k - 1];
        miss->tensor = intruder(f, rule, before, node);
        if (miss->tensor != UF_NO_TENSOR) {
            miss->obstacle = UF_OBSTACLE_BETWEEN;
            miss->moved = f->position[node] == f->position[before] + 1;
        } else if (f->split_of[node] != f->split_of[before]) {
            miss->obstacle = UF_OBSTACLE_SPLIT;
            miss->tensor = node;
        }
    }
}

// A kernel's limit comes first, since no change to the rest of the graph would lift it.
static void check_conditions(finder *f, const uf_fusion_rule *rule, const uf_kernel *kernel,
                             uf_miss *miss)
{
    uf_fusion_nodes nodes = gather(f, miss, uf_find_device(f->catalog, kernel->pipeline->device));
    uf_limit limit = rule->failed_limit(&nodes);
    take_limit(f, limit.kind ? limit : uf_failed_link(rule, &nodes), miss);
    if (miss->obstacle == UF_OBSTACLE_SECOND_USER)
        miss->other = other_user(&f->matcher, miss);
    check_order(f, rule, miss);
}

static bool is_released(const finder *f, const uf_backend_profile *profile,
                        const uf_fusion_rule *rule)
{
    return uf_is_ggml_since(&f->catalog->build, rule->since) ||
           (!*rule->since && profile->has_unreleased_fusions);
}

// A version is only a lower bound, so a kernel for the fusion counts too. It does not if an older
// form of the fusion explains it.
static bool build_has(finder *f, const uf_backend_profile *profile, const uf_fusion_rule *rule,
                      const uf_miss *miss)
{
    if (hmget(f->rules, rule) == UNASKED) {
        bool older = false, has = is_released(f, profile, rule);
        for (const uf_fusion_rule *other = profile->fusions; other->name && !has; other++)
            older |= strcmp(other->name, rule->name) == 0 && is_released(f, profile, other);
        uf_site site = {rule, gather(f, miss, NULL).first, .count = miss->count};
        has = has || (!older && uf_has_kernel_for(profile, f->catalog, &f->gathered, &site));
        hmput(f->rules, rule, has ? PRESENT : ABSENT);
    }
    return hmget(f->rules, rule) == PRESENT;
}

// Only commands for every node show that.
static bool ran_apart(const finder *f, const uf_miss *miss)
{
    const int32_t *group_of = f->attribution->group_of;
    bool apart = false;
    for (int32_t k = 1; k < miss->count; k++) {
        if (!uf_does_work(&f->graph->tensors[miss->nodes[k]]))
            continue;
        if (group_of[miss->nodes[k]] == UF_NO_GROUP)
            return false;
        apart |= group_of[miss->nodes[k]] != group_of[miss->nodes[0]];
    }
    return apart;
}

// A chain is no near match if its nodes are far apart and something else is wrong too. Otherwise
// the residual ADDs of all layers would be one.
static bool is_coincidence(const finder *f, const uf_fusion_rule *rule, const uf_miss *miss,
                           bool through_view)
{
    bool chain = miss->count > 2 || rule->ops[0] == rule->ops[1];
    return uf_is_far_apart(&f->matcher, miss) &&
           (through_view || (chain && miss->obstacle != UF_OBSTACLE_BETWEEN));
}

// False if the rule has no near match at the first node of `miss`.
static bool explain(finder *f, const uf_fusion_rule *rule, const uf_group *group, uf_miss *miss)
{
    const uf_kernel *kernel = f->attribution->kernels[group->main_command];
    int32_t view;
    if (!uf_near_match(&f->matcher, rule, miss, &view) || !ran_apart(f, miss))
        return false;
    if (view == UF_NO_TENSOR) {
        check_conditions(f, rule, kernel, miss);
    } else {
        miss->obstacle = UF_OBSTACLE_BETWEEN;
        miss->tensor = view;
    }
    if (is_coincidence(f, rule, miss, view != UF_NO_TENSOR))
        return false;
    miss->disabled_by = uf_switch_against(kernel->profile, f->catalog, rule);

    bool fits = !miss->obstacle;
    if (!build_has(f, kernel->profile, rule, miss)) {
        miss->obstacle = UF_OBSTACLE_VERSION;
        return fits && !group->fused && !miss->disabled_by && *rule->since &&
               strcmp(f->catalog->build.name, "ggml") == 0;
    }
    if (group->nodes[0] != miss->nodes[0]) {
        miss->obstacle = UF_OBSTACLE_TAKEN;
        miss->tensor = group->nodes[0];
        return fits;
    }
    if (fits && !miss->disabled_by)
        miss->obstacle = UF_OBSTACLE_UNKNOWN;
    return true;
}

static bool same_obstacle(const uf_miss *a, const uf_miss *b)
{
    return a->disabled_by == b->disabled_by && a->obstacle == b->obstacle &&
           a->tensor == b->tensor && a->needs == b->needs;
}

// Two forms of a fusion may have the same ops. The one that these nodes come closer to counts.
static int closeness(const uf_miss *miss)
{
    uf_obstacle kind = miss->obstacle;
    return kind == UF_OBSTACLE_VERSION                               ? 0
           : kind == UF_OBSTACLE_OPERAND                             ? 1
           : miss->needs                                             ? 2
           : kind != UF_OBSTACLE_NONE && kind != UF_OBSTACLE_UNKNOWN ? 3
                                                                     : 4;
}

// Of two forms whose kernels both have a limit, the later row of the table is the newer.
static bool is_closer(const uf_miss *miss, const uf_miss *earlier)
{
    return closeness(miss) > closeness(earlier) ||
           (miss->obstacle == UF_OBSTACLE_SIZE && earlier->obstacle == UF_OBSTACLE_SIZE &&
            strcmp(miss->since, earlier->since) != 0 && strcmp(miss->name, earlier->name) == 0);
}

static bool holds(const uf_miss *outer, const uf_miss *inner)
{
    for (int32_t k = 0; k < inner->count; k++)
        if (place_in(outer, inner->nodes[k]) < 0)
            return false;
    return true;
}

static void add_miss(finder *f, const uf_backend_profile *profile, const uf_miss *miss)
{
    for (ptrdiff_t i = arrlen(f->found) - 1;
         i >= 0 && f->found[i].nodes[0] > miss->nodes[0] - UF_MAX_FUSED; i--) {
        uf_miss *earlier = &f->found[i];
        bool same_start = earlier->nodes[0] == miss->nodes[0];
        bool same_nodes = same_start && uf_last_node(earlier) == uf_last_node(miss);
        if (!same_nodes && !holds(earlier, miss))
            continue;
        // Most guards cancel the shorter fusions at that node too.
        bool guarded =
            earlier->obstacle == UF_OBSTACLE_OVERLAP && same_start &&
            (!profile->guard_falls_back || strcmp(earlier->name, miss->name) == 0 || same_nodes);
        bool plainer = same_obstacle(earlier, miss) && !uf_is_adjacent(earlier) && same_start;
        if (plainer || (same_nodes && !guarded && is_closer(miss, earlier)))
            *earlier = *miss;
        if (guarded || same_nodes || same_obstacle(earlier, miss) ||
            (uf_is_adjacent(earlier) && !uf_is_adjacent(miss)))
            return;
    }
    arrput(f->found, *miss);
}

static void add_blocked(finder *f, const uf_blocked *blocked)
{
    uf_miss miss = {.name = blocked->name,
                    .since = "",
                    .count = blocked->count,
                    .obstacle = UF_OBSTACLE_OVERLAP,
                    .tensor = blocked->output,
                    .other = blocked->source,
                    .bytes = blocked->bytes};
    for (int32_t k = 0; k < blocked->count; k++)
        miss.nodes[k] = blocked->first + k;
    arrput(f->found, miss);
}

static void try_rules(finder *f, const uf_group *group, int32_t node)
{
    const uf_backend_profile *profile = f->attribution->kernels[group->main_command]->profile;
    for (const uf_fusion_rule *rule = profile->fusions; rule && rule->name; rule++) {
        if (rule->ops[0] != f->graph->tensors[node].op)
            continue;
        uf_miss miss = {
            rule->name, rule->since, {node}, .tensor = UF_NO_TENSOR, .other = UF_NO_TENSOR};
        if (explain(f, rule, group, &miss))
            add_miss(f, profile, &miss);
    }
}

uf_misses uf_find_missed(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                         const uf_attribution *attribution)
{
    if (!attribution->group_count)
        return (uf_misses){0};
    finder f = {.catalog = catalog, .graph = step->graph, .attribution = attribution};
    uf_arena temporary = {0};
    index_graph(&f, &temporary, step);
    const uf_blocked **blocked_at = UF_NEW(&temporary, const uf_blocked *, f.graph->node_count);
    for (int32_t i = 0; i < attribution->blocked_count; i++)
        blocked_at[attribution->blocked[i].first] = &attribution->blocked[i];
    for (int32_t node = 0; node < f.graph->node_count; node++) {
        if (attribution->group_of[node] == UF_NO_GROUP)
            continue;
        const uf_group *group = &attribution->groups[attribution->group_of[node]];
        if (blocked_at[node])
            add_blocked(&f, blocked_at[node]);
        if (node == group->nodes[0] || node == group->nodes[group->node_count - 1])
            try_rules(&f, group, node);
    }
    uf_misses missed = {.count = (int32_t)arrlen(f.found)};
    if (f.found)
        missed.list = uf_arena_copy(arena, f.found, arrlenu(f.found) * sizeof *f.found);
    arrfree(f.found);
    hmfree(f.rules);
    uf_arena_free(&temporary);
    return missed;
}

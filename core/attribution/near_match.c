#include "core/attribution/near_match.h"

// A search from one node looks at so many others, so that it takes bounded time on any graph.
enum { MOST_USERS = 32, MOST_SKIPPED = 8, MOST_BRANCHES = 4 };
enum { NEAR = 3 };

uf_matcher uf_matcher_of(uf_arena *arena, const uf_graph *graph)
{
    int32_t count = graph->node_count, *next = UF_NEW(arena, int32_t, count + 2);
    uf_matcher m = {graph, next, .work_before = UF_NEW(arena, int32_t, count + 1)};
    for (int32_t i = 0; i < count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        m.work_before[i + 1] = m.work_before[i] + uf_does_work(node);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (node->src[slot] != UF_NO_TENSOR && node->src[slot] < i)
                next[node->src[slot] + 2]++;
    }
    for (int32_t i = 0; i < count; i++)
        next[i + 2] += next[i + 1];
    m.users = UF_NEW(arena, int32_t, next[count + 1]);
    for (int32_t i = 0; i < count; i++) {
        const int32_t *sources = graph->tensors[i].src;
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (sources[slot] != UF_NO_TENSOR && sources[slot] < i)
                m.users[next[sources[slot] + 1]++] = i;
    }
    return m;
}

// Whether a later node of the pattern reads node `k`: in a chain, the next one.
static bool is_read(const uf_matcher *m, const uf_fusion_rule *rule, const uf_miss *miss, int32_t k)
{
    int32_t end = rule->linkage == UF_LINK_CHAIN ? k + 2 : miss->count;
    for (int32_t reader = k + 1; reader < end; reader++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (m->graph->tensors[miss->nodes[reader]].src[slot] == miss->nodes[k])
                return true;
    return false;
}

static bool is_connected(const uf_matcher *m, const uf_fusion_rule *rule, const uf_miss *miss)
{
    for (int32_t k = 0; k + 1 < miss->count; k++)
        if (!is_read(m, rule, miss, k))
            return false;
    return true;
}

// Takes each op where it next occurs. This also finds patterns with several branches.
static bool match_by_position(const uf_matcher *m, const uf_fusion_rule *rule, uf_miss *miss)
{
    for (miss->count = 1; miss->count < UF_MAX_FUSED && rule->ops[miss->count]; miss->count++) {
        int32_t node = uf_last_node(miss) + 1;
        int32_t end = UF_MIN(node + MOST_SKIPPED + 1, m->graph->node_count);
        while (node < end && m->graph->tensors[node].op != rule->ops[miss->count])
            node++;
        if (node == end)
            return false;
        miss->nodes[miss->count] = node;
    }
    return is_connected(m, rule, miss);
}

// The first node after `after` with this op that uses `source`, or a view of all of it.
static int32_t find_user(const uf_matcher *m, int32_t source, uf_op op, int32_t after,
                         int32_t *view)
{
    int32_t queue[MOST_USERS + 1] = {source}, queued = 1, seen = 0;
    for (int32_t at = 0; at < queued; at++) {
        for (int32_t i = m->first_user[queue[at]];
             i < m->first_user[queue[at] + 1] && seen < MOST_USERS; i++, seen++) {
            const uf_tensor *user = &m->graph->tensors[m->users[i]];
            if (user->op == op && m->users[i] > after) {
                *view = at ? queue[at] : *view;
                return m->users[i];
            }
            if (uf_is_view(user) && uf_elements(user) == uf_elements(&m->graph->tensors[source]))
                queue[queued++] = m->users[i];
        }
    }
    return UF_NO_TENSOR;
}

// Goes on from the second node.
static bool match_by_uses(const uf_matcher *m, const uf_fusion_rule *rule, uf_miss *miss,
                          int32_t *view)
{
    for (miss->count = 2; miss->count < UF_MAX_FUSED && rule->ops[miss->count]; miss->count++) {
        int32_t node = UF_NO_TENSOR, least = rule->linkage == UF_LINK_CHAIN ? miss->count - 1 : 0;
        for (int32_t k = miss->count - 1; k >= least && node == UF_NO_TENSOR; k--)
            node = find_user(m, miss->nodes[k], rule->ops[miss->count], uf_last_node(miss), view);
        if (node == UF_NO_TENSOR)
            return false;
        miss->nodes[miss->count] = node;
    }
    return !uf_is_adjacent(miss) && (*view != UF_NO_TENSOR || is_connected(m, rule, miss));
}

bool uf_near_match(const uf_matcher *matcher, const uf_fusion_rule *rule, uf_miss *miss,
                   int32_t *view)
{
    *view = UF_NO_TENSOR;
    if (match_by_position(matcher, rule, miss))
        return true;
    miss->nodes[1] = miss->nodes[0];
    for (int branch = 0; branch < MOST_BRANCHES; branch++) {
        *view = UF_NO_TENSOR;
        miss->nodes[1] = find_user(matcher, miss->nodes[0], rule->ops[1], miss->nodes[1], view);
        if (miss->nodes[1] == UF_NO_TENSOR)
            return false;
        if (match_by_uses(matcher, rule, miss, view))
            return true;
    }
    return false;
}

bool uf_is_far_apart(const uf_matcher *matcher, const uf_miss *miss)
{
    const int32_t *work_before = matcher->work_before;
    for (int32_t k = 1; k < miss->count; k++)
        if (work_before[miss->nodes[k]] - work_before[miss->nodes[k - 1] + 1] > NEAR)
            return true;
    return false;
}

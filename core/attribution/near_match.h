// Finds the nodes that have a fusion rule's ops and feed each other as it wants, adjacent or not.
#ifndef UF_NEAR_MATCH_H
#define UF_NEAR_MATCH_H

#include "core/attribution/missed.h"

typedef struct uf_matcher {
    const uf_graph *graph;
    int32_t *first_user, *users; // the users of node i are users[first_user[i], first_user[i + 1])
    int32_t *work_before;        // per node: how many working nodes precede it
} uf_matcher;

uf_matcher uf_matcher_of(uf_arena *arena, const uf_graph *graph);

// Fills in the nodes of `miss` that follow its first. If one of them uses the one before through a
// view that the rule does not have, `view` becomes that view.
bool uf_near_match(const uf_matcher *matcher, const uf_fusion_rule *rule, uf_miss *miss,
                   int32_t *view);
// Whether more than a few working nodes stand between two of them.
bool uf_is_far_apart(const uf_matcher *matcher, const uf_miss *miss);

static inline int32_t uf_last_node(const uf_miss *miss)
{
    return miss->nodes[miss->count - 1];
}

static inline bool uf_is_adjacent(const uf_miss *miss)
{
    return uf_last_node(miss) - miss->nodes[0] + 1 == miss->count;
}

#endif

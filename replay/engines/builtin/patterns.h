// Recognises the patterns of fusions.h. The overlap guard is not here: it is the same for all.
//
// A result inside a group must have one use and be no graph output. The delta net's state copy may
// come a few nodes later, and is elided only if neither node is a graph output, it takes exactly
// the states that the net writes, nothing else may read those, and no node in between touches the
// cache's range.
#ifndef UF_PATTERNS_H
#define UF_PATTERNS_H

#include "replay/engines/builtin/fusions.h"

// A group that grows node by node.
typedef struct uf_fusion_match {
    const uf_fusion_options *fusion_options;
    const uf_graph *graph;
    int32_t end; // of the slice
    int32_t nodes[CHAIN_ADDS];
    int32_t node_count;
    uf_operation operation;
    // Set if the pattern matches, but fusing it would change what the graph computes.
    const char *hazard;
    const uf_tensor *blocker;
} uf_fusion_match;

// Each starts from one node and its operation, and says whether its pattern matches.
typedef bool uf_pattern(uf_fusion_match *candidate);

uf_pattern uf_match_signed_hadamard, uf_match_add_chain, uf_match_norm_mul, uf_match_norm_mul_add,
    uf_match_mul_mat_add, uf_match_sigmoid_net, uf_match_net_copy, uf_match_sigmoid_net_copy;

#endif

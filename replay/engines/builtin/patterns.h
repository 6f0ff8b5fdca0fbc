// Recognises the patterns of fusions.h. The overlap guard is not here: it is the same for all.
#ifndef UF_PATTERNS_H
#define UF_PATTERNS_H

#include "replay/engines/builtin/fusions.h"

// A group that grows node by node.
typedef struct uf_candidate {
    const uf_fusing *fusing;
    const uf_graph *graph;
    int32_t end; // of the slice
    int32_t nodes[CHAIN_ADDS];
    int32_t node_count;
    uf_work work;
    // Set if the pattern is there, but fusing it would change what the graph computes.
    const char *objection;
    const uf_tensor *culprit;
} uf_candidate;

// Each starts from a candidate with one node and that node's work, and says whether its pattern is
// there.
typedef bool uf_pattern(uf_candidate *candidate);

uf_pattern uf_match_signed_hadamard, uf_match_add_chain, uf_match_norm_mul, uf_match_norm_mul_add,
    uf_match_mul_mat_add, uf_match_sigmoid_net, uf_match_net_copy, uf_match_sigmoid_net_copy;

#endif

// The graphs that the builtin engine's fusions are made for, and plans that get them wrong.
#ifndef UF_TEST_FUSION_CASES_H
#define UF_TEST_FUSION_CASES_H

#include "tests/support/small_graph.h"

// y = H (signs * x), for each block of `width` in rows of `channels`. With `overlap`, y starts in
// the middle of x, which the allocator may do since x is dead after the MUL.
void case_hadamard(small_graph *g, int64_t width, int64_t channels, int64_t tokens, bool overlap);

// Planners with one bug: on an overlap they no longer skip the MUL_MAT, but the MUL's dispatch is
// still the signed transform. It writes to the MUL_MAT's bytes, or to the MUL's.
small_runner stray_transform_to_product, stray_transform_to_mul;

typedef struct net_shape {
    int64_t size, tokens, sequences, repeat; // `repeat` value heads share a key head
    bool permuted, per_channel;
    int64_t snapshots; // 0 for one
    bool newest_first; // the form of ggml v0.15, not that of v0.12
    int64_t key_heads; // 0 for two
} net_shape;

// SIGMOID, then GATED_DELTA_NET, whose whole result is read.
void case_delta_net(small_graph *g, net_shape shape);

typedef enum copy_twist {
    COPY_PLAIN,
    COPY_AFTER_SIGMOID,
    COPY_CACHE_READ_BETWEEN,
    COPY_CACHE_WRITTEN_BETWEEN,
    COPY_VIEW_INTO_TAIL, // a view that starts before the tail reads into it
    COPY_CACHE_READ_AFTER,
    COPY_PART_OF_TAIL,
} copy_twist;

// GATED_DELTA_NET 'net', and `distance` nodes later, at least 3, the CPY 'saved' of its states to a
// cache that has gaps between them.
void case_state_copy(small_graph *g, net_shape shape, copy_twist twist, int distance);

// Planners that elide that copy whatever else reads the bytes, and that forget the write to the
// cache when they place barriers.
small_runner elide_regardless, elide_without_barrier;

// `adds` ADDs in a row; every third term is broadcast.
void case_add_chain(small_graph *g, small_shape shape, int adds);
// RMS_NORM 'norm', MUL 'scaled' by a row of weights, and maybe ADD 'shifted' of a broadcast bias.
void case_norm(small_graph *g, small_shape shape, float epsilon, bool add);
// 'sum' = x + W x, for a square W.
void case_residual(small_graph *g, uf_type_id type, int64_t width, int64_t tokens);
// Causal attention of the last `queries` tokens, with heads of 64.
void case_attention(small_graph *g, int64_t queries, int64_t keys, int64_t heads);

#endif

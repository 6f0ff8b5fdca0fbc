// Runs single nodes away from the layout under test. A graph of one node cannot fuse.
#ifndef UF_BENCH_H
#define UF_BENCH_H

#include "replay/worker/store.h"

// A private buffer in an engine. Fill in the first four fields.
typedef struct uf_node_runner {
    uf_engine *engine; // NULL: there is only the reference
    uint32_t buffer;   // an id that the trace does not use
    bool host;
    bool is_subject; // the engine holds the trace's buffers, so inputs need not be uploaded
    uint64_t size;
} uf_node_runner;

// Each returns the node's output, or NULL with `error` filled; UF_CANNOT_RUN if it lacks the op.

uint8_t *uf_node_runner_run(uf_arena *arena, uf_node_runner *bench, const uf_specimen *specimen,
                            uint32_t backend, int32_t threads, uf_error *error);
// Our own reference, or for what that lacks the CPU backend of `ggml`, which may have no engine.
uint8_t *uf_node_runner_reference(uf_arena *arena, uf_node_runner *ggml,
                                  const uf_specimen *specimen, uf_error *error);

// A product with many columns costs the reference too much. But it is linear: with the columns of
// input and result summed alike in blocks, with random signs, a small product must hold too, and
// any wrong element still shows in it. Returns NULL for any other node.
enum { UF_FOLDED_COLUMNS = 32 };
uf_specimen *uf_fold_product(uf_arena *arena, const uf_specimen *specimen, const uint8_t **result);

#endif

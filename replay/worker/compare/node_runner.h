// Runs single nodes in a buffer of their own, outside the memory layout under test. A graph of one
// node cannot fuse.
#ifndef UF_WORKER_NODE_RUNNER_H
#define UF_WORKER_NODE_RUNNER_H

#include "replay/worker/compare/snapshot.h"

// A private buffer in an engine. Fill in the first four fields.
typedef struct uf_node_runner {
    uf_engine *engine; // NULL: there is only the reference
    uint32_t buffer;   // an id that the trace does not use
    bool host;
    bool under_test; // the engine holds the trace's buffers, so inputs need not be uploaded
    uint64_t size;
} uf_node_runner;

// Each returns NULL with `error` filled; UF_CANNOT_RUN if it lacks the op.

// Returns the node's output.
uint8_t *uf_node_runner_run(uf_arena *arena, uf_node_runner *runner,
                            const uf_isolated_node *isolated, uint32_t backend, int32_t threads,
                            uf_error *error);
// Runs nodes together, from the sources where they are, but with each result in the runner's
// buffer. Returns the graph in that layout.
const uf_graph *uf_node_runner_run_apart(uf_arena *arena, uf_node_runner *runner,
                                         const uf_slice *nodes, const uf_snapshot *before,
                                         uf_error *error);
// Our own reference, or for what that lacks the CPU backend of `ggml`, which may have no engine.
uint8_t *uf_node_runner_reference(uf_arena *arena, uf_node_runner *ggml,
                                  const uf_isolated_node *isolated, uf_error *error);

// A product with many columns costs the reference too much. But it is linear: with the columns of
// input and result summed alike in blocks, with random signs, a small product must hold too, and
// any wrong element still shows in it. Returns NULL for any other node.
enum { UF_FOLDED_COLUMNS = 32 };
uf_isolated_node *uf_fold_product(uf_arena *arena, const uf_isolated_node *isolated,
                                  const uint8_t **result);

#endif

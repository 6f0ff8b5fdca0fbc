// Host copies of what some nodes read and write. Each tensor that is no view has bytes of its own,
// so that tensors which the allocator overlapped cannot disturb each other here.
#ifndef UF_WORKER_SNAPSHOT_H
#define UF_WORKER_SNAPSHOT_H

#include "replay/engines/common/engine.h"

typedef struct uf_host_copy {
    int32_t owner;
    uf_range range;
    uint8_t *bytes;
    bool written; // by one of the nodes
} uf_host_copy;

typedef struct uf_snapshot {
    const uf_graph *graph;
    uf_host_copy *copies;
    size_t count;
} uf_snapshot;

// Reads the sources of the nodes, and what their outputs hold before they run.
bool uf_snapshot_read(uf_arena *arena, uf_engine *engine, const uf_slice *nodes,
                      uf_snapshot *snapshot, uf_error *error);
// Whether one of the nodes owns these bytes and computes them.
bool uf_is_own_result(const uf_slice *nodes, const uf_host_copy *copy);
// A copy that can be written to.
uf_snapshot uf_snapshot_fork(uf_arena *arena, const uf_snapshot *snapshot);
// The first element of a tensor that the nodes touch, or of a view inside one.
uint8_t *uf_snapshot_at(const uf_snapshot *snapshot, int32_t tensor);

// One node apart from its graph, as a graph of its own: tensor 0, then its sources as leaves.
typedef struct uf_isolated_node {
    uf_graph graph;
    uf_tensor tensors[1 + UF_MAX_SOURCES];
    const uint8_t *data[1 + UF_MAX_SOURCES]; // data[0] is what the output holds beforehand
    bool resident[1 + UF_MAX_SOURCES];       // the engine still has these bytes at their place
    int32_t order;
} uf_isolated_node;

uf_isolated_node *uf_isolate_node(uf_arena *arena, const uf_snapshot *snapshot, int32_t node);
uf_isolated_node *uf_isolated_node_copy(uf_arena *arena, const uf_isolated_node *isolated);

// The same node with its inputs off by as much as a correct kernel may round them.
uf_isolated_node *uf_isolated_node_perturb(uf_arena *arena, const uf_isolated_node *isolated,
                                           uint64_t *seed);

#endif

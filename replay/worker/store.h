// Host copies of what some nodes touch. Each owner has bytes of its own, so that tensors which the
// allocator overlapped cannot disturb each other here.
#ifndef UF_STORE_H
#define UF_STORE_H

#include "replay/engines/common/engine.h"

typedef struct uf_held {
    int32_t owner;
    uf_range range;
    uint8_t *bytes;
    bool written; // by one of the nodes
} uf_held;

typedef struct uf_store {
    const uf_graph *graph;
    uf_held *held;
    size_t count;
} uf_store;

// Reads the sources of the nodes, and what their outputs hold before they run.
bool uf_store_read(uf_arena *arena, uf_engine *engine, const uf_slice *nodes, uf_store *store,
                   uf_error *error);
// A copy that can be written to.
uf_store uf_store_fork(uf_arena *arena, const uf_store *store);
// The first element of a tensor that the nodes touch, or of a view inside one.
uint8_t *uf_store_at(const uf_store *store, int32_t tensor);

// One node apart from its graph, as a graph of its own: tensor 0, then its sources as leaves.
typedef struct uf_specimen {
    uf_graph graph;
    uf_tensor tensors[1 + UF_MAX_SOURCES];
    const uint8_t *data[1 + UF_MAX_SOURCES]; // data[0] is what the output holds beforehand
    bool resident[1 + UF_MAX_SOURCES];       // the engine still has these bytes at their place
    int32_t order;
} uf_specimen;

uf_specimen *uf_specimen_of(uf_arena *arena, const uf_store *store, int32_t node);
uf_specimen *uf_specimen_copy(uf_arena *arena, const uf_specimen *specimen);

// The same node with its inputs off by as much as a healthy kernel may round them.
uf_specimen *uf_specimen_blur(uf_arena *arena, const uf_specimen *specimen, uint64_t *seed);

#endif

// Draws a memory layout for one graph that is legal if its nodes run one by one, in run order, and
// as hard on fusions as it can be.
//
// A fusion's output goes over an input that is dead by then, leaves included. On an input that the
// last node reads itself it lies only exactly, and only if that node may work in place.
#ifndef UF_SHAKE_LAYOUT_H
#define UF_SHAKE_LAYOUT_H

#include "core/attribution/attribution.h"

typedef struct uf_shuffle {
    const uf_graph *graph;
    const uf_attribution *attribution; // what is known to fuse; may be NULL
    // Per tensor, and read only for those that own memory.
    const bool *movable;
    const bool *kept; // its bytes are wanted after its last reader in the graph
    uint64_t alignment;
    // Of three consecutive seeds, each lays a given output on its input in another way: exactly,
    // starting inside it, or ending inside it.
    uint64_t seed;
    const uf_backend_profile *profile; // of the backend that will run it
} uf_shuffle;

// Fills offsets[t] for every movable owner, and returns the size of the buffer that holds them.
uint64_t uf_draw_layout(const uf_shuffle *shuffle, uint64_t *offsets);

#endif

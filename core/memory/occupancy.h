// How full each buffer is during one graph, and who lives at an address.
//
// A tensor is live as ggml's allocator sees it: from its node, or from the start for an input, to
// its last user. Outputs, results that nothing uses, weights and caches stay to the end. Bytes that
// two live tensors share count once.
#ifndef UF_MEMORY_OCCUPANCY_H
#define UF_MEMORY_OCCUPANCY_H

#include "core/memory/memory.h"

// A tensor that owns its bytes.
typedef struct uf_tenant {
    int32_t tensor, value;
    uf_range bytes;
    int32_t first, last; // nodes
    bool kept;           // beyond the last node
} uf_tenant;

typedef struct uf_live_bytes {
    int32_t node; // from here to the next entry
    uint64_t bytes;
} uf_live_bytes;

typedef struct uf_occupancy {
    const uf_buffer *buffer;
    const uf_tenant *tenants; // ascending by `first`; at least one
    const uf_live_bytes *curve;
    int32_t tenant_count, curve_count;
    uint64_t high_water; // the end of the highest tensor
    uint64_t ever_used;  // bytes that any tenant has, with the padding that a backend may add
    uf_live_bytes peak;  // the first of the highest entries of the curve
} uf_occupancy;

typedef struct uf_occupancies {
    const uf_occupancy *list; // of the buffers that hold tensors of the graph, ascending by id
    int32_t count;
} uf_occupancies;

uf_occupancies uf_measure_occupancy(uf_arena *arena, const uf_memory *memory);
// NULL if the graph has no tensor in the buffer.
const uf_occupancy *uf_find_occupancy(const uf_occupancies *all, uint32_t buffer);
// The tenants that are live at a node, the largest first. One whose bytes a result takes over in
// place is left out.
const uf_tenant *uf_live_tenants(uf_arena *arena, const uf_occupancy *occupancy, int32_t node,
                                 int32_t *count);
uint64_t uf_live_bytes_at(const uf_occupancy *occupancy, int32_t node);
// Whether the graph leaves bytes of a compute buffer unused throughout. The allocator does that
// only when it keeps the size or the offsets that it planned for a larger graph.
bool uf_is_oversized(const uf_occupancy *occupancy);

#endif

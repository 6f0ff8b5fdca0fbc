// Which rows a SET_ROWS writes or a GET_ROWS reads is in its indices, which a trace may lack.
//
// They are known if the host wrote them in the same step and the trace holds them. Otherwise a
// conflict with SET_ROWS is certain only if the other side covers every row, and GET_ROWS reads all
// rows, since the backend had to allow for any. MUL_MAT_ID always reads all of its experts.
#ifndef UF_ROWS_H
#define UF_ROWS_H

#include "core/memory/memory.h"

typedef enum uf_certainty { UF_DISJOINT, UF_POSSIBLE, UF_CERTAIN } uf_certainty;

// A model, and the step whose data it is asked about: one that has the same model, or NULL.
typedef struct uf_indices {
    const uf_memory *memory;
    const uf_step *step;
    uf_trace *trace; // that holds the step's blobs, or NULL
    int64_t *budget;
} uf_indices;

// One side of a conflict: the bytes that it may touch, and its access if it has one.
typedef struct uf_access_bytes {
    const uf_footprint *bytes;
    const uf_access *access;
} uf_access_bytes;

// Whether two sides that have `shared` in common really meet. Narrows `shared` to where they do.
uf_certainty uf_resolve_overlap(const uf_indices *indices, uf_access_bytes a, uf_access_bytes b,
                                uf_common_bytes *shared);

#endif

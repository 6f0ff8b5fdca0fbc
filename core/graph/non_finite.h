// NaNs and infinities in a tensor.
#ifndef UF_NON_FINITE_H
#define UF_NON_FINITE_H

#include "core/graph/graph.h"

typedef struct uf_non_finite {
    uint64_t nans, positive, negative; // the last two count infinities
    uint64_t first;                    // element number
    double largest;                    // finite magnitude
} uf_non_finite;

// A type that cannot be decoded has none.
uf_non_finite uf_count_non_finite(const uf_tensor *tensor, const void *data);
// Whether there is a NaN or a positive infinity. Minus infinity is what masks are made of.
bool uf_is_spoiled(const uf_non_finite *counts);
bool uf_holds_spoiled(const uf_tensor *tensor, const void *data);
// The same, quickly, for bytes of a type with single elements; false for any other type.
bool uf_bytes_are_spoiled(uf_type type, const void *bytes, size_t size);

#endif

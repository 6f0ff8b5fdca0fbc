// The exact bytes of a strided tensor, and which of them two tensors share.
#ifndef UF_FOOTPRINT_H
#define UF_FOOTPRINT_H

#include "core/graph/graph.h"

// Equal runs of bytes at the points of a lattice. The zero value has no bytes.
typedef struct uf_footprint {
    uint32_t buffer;
    int dims;             // 0 if it is one run
    uint64_t offset, run; // of the first run
    struct {
        uint64_t count, stride;
    } dim[UF_MAX_DIMS]; // by rising stride
} uf_footprint;

// Equal for a tensor and its permutations, and one run for anything without gaps.
uf_footprint uf_footprint_of(const uf_tensor *tensor);
uf_footprint uf_footprint_of_range(uf_range range);
// From the first byte to the last.
uf_range uf_footprint_span(const uf_footprint *footprint);
// Runs that overlap each other count twice; saturates.
uint64_t uf_footprint_bytes(const uf_footprint *footprint);
bool uf_footprint_equal(const uf_footprint *a, const uf_footprint *b);

// Finds the rest of the run that holds byte `from`, or else the next run. False if there is none.
//     for (uf_range run = {0}; uf_footprint_next(f, run.offset + run.size, &run);)
bool uf_footprint_next(const uf_footprint *footprint, uint64_t from, uf_range *run);

typedef struct uf_common_bytes {
    uint64_t bytes;  // how many; 0 if none
    uf_range span;   // from the first to the last; it has gaps if `bytes` is less than its size
    bool estimated;  // the layouts were too complex to finish: both of the above may be too large
    uint32_t effort; // steps that it took, for a caller that bounds the sum
} uf_common_bytes;

// Takes bounded time for any input.
uf_common_bytes uf_footprints_share(const uf_footprint *a, const uf_footprint *b);
// Whether two tensors have a byte in common. Views whose spans only cross do not.
bool uf_tensors_meet(const uf_tensor *a, const uf_tensor *b);
// Whether every element of one lies exactly on the same element of the other.
bool uf_tensors_coincide(const uf_tensor *a, const uf_tensor *b);

#endif

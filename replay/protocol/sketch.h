// An output in a few numbers, so that two runs can be compared without keeping their outputs.
#ifndef UF_PROTOCOL_SKETCH_H
#define UF_PROTOCOL_SKETCH_H

#include "core/trace/model.h"

enum { UF_SKETCH_BUCKETS = 64 };

// The values, summed into buckets with random signs. The NMSE of two sketches estimates that of the
// outputs, and no element is left out of it.
typedef struct uf_sketch {
    uint64_t graph, hash;
    double sums[UF_SKETCH_BUCKETS];
} uf_sketch;

// `type` must have single elements, not blocks.
void uf_sketch_add(uf_sketch *sketch, uf_type type, const uint8_t *bytes, uint64_t size);
// The NMSE; infinite if only one side has values that are not finite.
double uf_sketch_distance(const uf_sketch *a, const uf_sketch *b);

#endif

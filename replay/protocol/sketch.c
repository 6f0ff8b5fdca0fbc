#include "replay/protocol/sketch.h"

#include "core/base/hash.h"
#include "core/graph/values.h"

#include <math.h>

void uf_sketch_add(uf_sketch *sketch, uf_type type, const uint8_t *bytes, uint64_t size)
{
    double values[UF_SKETCH_BUCKETS];
    uint64_t seed = 0, count = size / type.size;
    for (uint64_t at = 0; at < count; at += UF_SKETCH_BUCKETS) {
        size_t part = UF_MIN((uint64_t)UF_SKETCH_BUCKETS, count - at);
        uint64_t signs = uf_random(&seed);
        uf_decode(type.id, bytes + at * type.size, part, values);
        // Masked logits are infinite in a healthy run.
        for (size_t i = 0; i < part; i++)
            sketch->sums[i] += values[i] == -INFINITY ? 0 : signs >> i & 1 ? values[i] : -values[i];
    }
}

double uf_sketch_distance(const uf_sketch *a, const uf_sketch *b)
{
    double error = 0, energy = 0;
    for (size_t i = 0; i < UF_SKETCH_BUCKETS && a->hash != b->hash; i++) {
        if (isfinite(a->sums[i]) != isfinite(b->sums[i]))
            return INFINITY;
        if (isfinite(a->sums[i])) {
            error += (a->sums[i] - b->sums[i]) * (a->sums[i] - b->sums[i]);
            energy += b->sums[i] * b->sums[i];
        }
    }
    return error > 0 ? error / energy : 0;
}

// Random blocks of the types that have no encoder: legal codes under a chosen scale.
#ifndef UF_RANDOM_BLOCKS_H
#define UF_RANDOM_BLOCKS_H

#include "core/graph/graph.h"

// True also for some types that unfuse cannot decode.
bool uf_has_random_blocks(uf_type type);
// Values with a mean near 0 and about this root mean square. The type must be one of those.
void uf_random_blocks(uf_type type, double rms, uint64_t seed, uint64_t count, uint8_t *blocks);

#endif

// The block formats behind values.h. Each function handles one block.
#ifndef UF_QUANTS_H
#define UF_QUANTS_H

#include "core/graph/types.h"

typedef struct uf_block_codec {
    void (*decode)(const uint8_t *restrict block, double *restrict values);
    // NULL for the types that only a model's quantiser makes.
    void (*encode)(const double *restrict values, uint8_t *restrict block);
} uf_block_codec;

// Both members are NULL for a type that is not quantised.
const uf_block_codec *uf_block_codec_of(uf_type_id type);

#endif

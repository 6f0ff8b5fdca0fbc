// What the limits of all backends' fusion rules ask about.
#ifndef UF_BACKENDS_OPERANDS_H
#define UF_BACKENDS_OPERANDS_H

#include "core/backends/fusions.h"

// A trace may lack a source that the op needs; this one fails every limit.
static inline const uf_tensor *input(const uf_fusion_nodes *r, int32_t k, int slot)
{
    static const uf_tensor absent = {.type = {UF_TYPE_UNKNOWN, "", 1, 1}};
    const uf_tensor *tensor = uf_source(r->graph, &r->node[k], slot);
    return tensor ? tensor : &absent;
}

// The source of binary node `k` that is not the node before it.
static inline const uf_tensor *operand(const uf_fusion_nodes *r, int32_t k)
{
    return input(r, k, r->node[k].src[0] == r->first + k - 1);
}

static inline bool is_f32(const uf_tensor *tensor)
{
    return tensor->type.id == UF_TYPE_F32;
}

// Only the distance between rows is free.
static inline uf_limit even_rows(const uf_tensor *t)
{
    UF_NEEDS((t->ne[0] == 1 || t->nb[0] == t->type.size) &&
                 (t->ne[2] == 1 || t->nb[2] == t->nb[1] * (uint64_t)t->ne[1]) &&
                 (t->ne[3] == 1 || t->nb[3] == t->nb[1] * (uint64_t)t->ne[1] * (uint64_t)t->ne[2]),
             SIZE, t, "contiguous rows at even distances");
    return UF_WITHIN_LIMITS;
}

#endif

#include "core/graph/types.h"

#include <string.h>

static const uf_type types[] = {
#define X(id, name, block, size) {UF_TYPE_##id, name, block, size},
    UF_TYPES(X)
#undef X
        {UF_TYPE_UNKNOWN, "?", 1, 1},
};

uf_type uf_type_of(uf_type_id id)
{
    return types[id];
}

uf_type uf_type_find(const char *name, uint32_t block, uint32_t size)
{
    for (const uf_type *type = types; type->id != UF_TYPE_UNKNOWN; type++)
        if (type->block == block && type->size == size && strcmp(type->name, name) == 0)
            return *type;
    return (uf_type){UF_TYPE_UNKNOWN, name, block, size};
}

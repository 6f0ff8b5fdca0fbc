#include "kernels/kernels.h"

#include "all.inc"

static const struct {
    const uint32_t *code;
    size_t size;
} embedded[] = {
#define X(id, file) {file##_spirv, sizeof file##_spirv},
    UF_SOURCES(X)
#undef X
};

const uint32_t *uf_comp_code(uf_comp comp, size_t *size)
{
    *size = embedded[comp].size;
    return embedded[comp].code;
}

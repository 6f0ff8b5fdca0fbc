#include "core/graph/ops.h"

#include <string.h>

#define WIDE_LIMIT 5e-4

// clang-format off
static const uf_op_info ops[] = {
#define X(name, family, class, limit) {#name, family, UF_CLASS_##class, limit, false},
    UF_OPS(X)
#undef X
#define X(name, class) {#name, "", UF_CLASS_##class, WIDE_LIMIT, true},
    UF_GGML_ONLY_OPS(X)
#undef X
    {"?", "", UF_CLASS_GENERAL, WIDE_LIMIT, true},
};
// clang-format on

const uf_op_info *uf_op_describe(uf_op op)
{
    return &ops[op];
}

uf_op uf_op_find(const char *name)
{
    uf_op op = UF_OP_NONE;
    while (op < UF_OP_UNKNOWN && strcmp(ops[op].name, name) != 0)
        op++;
    return op;
}

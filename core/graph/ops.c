#include "core/graph/ops.h"

#include <string.h>

static const uf_op_info ops[] = {
#define X(name, family, class, limit) {#name, family, UF_CLASS_##class, limit},
    UF_OPS(X)
#undef X
        {"?", "", UF_CLASS_GENERAL, 5e-4},
};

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

// The compute shaders in this folder, as SPIR-V. common.glsl describes their interfaces.
#ifndef UF_EMBEDDED_KERNELS_H
#define UF_EMBEDDED_KERNELS_H

#include <stddef.h>
#include <stdint.h>

// X(identifier, the name of its .comp file)
// clang-format off
#define UF_SOURCES(X) \
    X(ADD_CHAIN,       add_chain)       \
    X(ADD_ID,          add_id)          \
    X(COPY,            copy)            \
    X(ELEMENTWISE,     elementwise)     \
    X(FLASH_ATTN_EXT,  flash_attn_ext)  \
    X(FWHT,            fwht)            \
    X(GATED_DELTA_NET, gated_delta_net) \
    X(GET_ROWS,        get_rows)        \
    X(MUL_MAT,         mul_mat)         \
    X(NORM,            norm)            \
    X(REARRANGE,       rearrange)       \
    X(REDUCE,          reduce)          \
    X(ROPE,            rope)            \
    X(SET_ROWS,        set_rows)        \
    X(SOFT_MAX,        soft_max)        \
    X(SOLVE_TRI,       solve_tri)       \
    X(SORT,            sort)            \
    X(SSM_CONV,        ssm_conv)        \
    X(SSM_SCAN,        ssm_scan)

typedef enum uf_comp {
#define X(id, file) UF_COMP_##id,
    UF_SOURCES(X)
#undef X
} uf_comp;
// clang-format on

// `size` is in bytes.
const uint32_t *uf_comp_code(uf_comp comp, size_t *size);

#endif

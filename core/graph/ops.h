// The table of ops. Unary and GLU kinds are ops of their own here, under ggml's names for them.
#ifndef UF_OPS_H
#define UF_OPS_H

#include <stdbool.h>

// How an op's output relates to its sources, which decides what aliasing is legal.
typedef enum uf_op_class {
    UF_CLASS_EMPTY,       // does no work: leaves and views
    UF_CLASS_ELEMENTWISE, // an output element needs only the same element of equal-shaped sources
    UF_CLASS_ROWWISE,     // an output row needs only the same row
    UF_CLASS_GENERAL,
} uf_op_class;

// X(name, ggml's op that carries it as a kind, class, NMSE that a correct kernel stays under)
// clang-format off
#define UF_OPS(X) \
    X(NONE,            "",      EMPTY,       0)    \
    X(VIEW,            "",      EMPTY,       0)    \
    X(RESHAPE,         "",      EMPTY,       0)    \
    X(PERMUTE,         "",      EMPTY,       0)    \
    X(TRANSPOSE,       "",      EMPTY,       0)    \
    X(DUP,             "",      ELEMENTWISE, 1e-7) \
    X(CPY,             "",      ELEMENTWISE, 1e-7) \
    X(CONT,            "",      ELEMENTWISE, 1e-7) \
    X(ADD,             "",      ELEMENTWISE, 1e-7) \
    X(ADD_ID,          "",      ELEMENTWISE, 1e-7) \
    X(ADD1,            "",      ELEMENTWISE, 1e-7) \
    X(SUB,             "",      ELEMENTWISE, 1e-7) \
    X(MUL,             "",      ELEMENTWISE, 1e-7) \
    X(DIV,             "",      ELEMENTWISE, 1e-7) \
    X(SQR,             "",      ELEMENTWISE, 1e-7) \
    X(SQRT,            "",      ELEMENTWISE, 1e-7) \
    X(LOG,             "",      ELEMENTWISE, 1e-7) \
    X(SIN,             "",      ELEMENTWISE, 1e-6) \
    X(COS,             "",      ELEMENTWISE, 1e-6) \
    X(SCALE,           "",      ELEMENTWISE, 1e-7) \
    X(CLAMP,           "",      ELEMENTWISE, 1e-7) \
    X(LEAKY_RELU,      "",      ELEMENTWISE, 1e-7) \
    X(FILL,            "",      ELEMENTWISE, 1e-7) \
    X(TRI,             "",      ELEMENTWISE, 1e-7) \
    X(DIAG_MASK_INF,   "",      ELEMENTWISE, 1e-7) \
    X(ABS,             "UNARY", ELEMENTWISE, 1e-7) \
    X(SGN,             "UNARY", ELEMENTWISE, 1e-7) \
    X(NEG,             "UNARY", ELEMENTWISE, 1e-7) \
    X(STEP,            "UNARY", ELEMENTWISE, 1e-7) \
    X(TANH,            "UNARY", ELEMENTWISE, 1e-7) \
    X(ELU,             "UNARY", ELEMENTWISE, 1e-7) \
    X(RELU,            "UNARY", ELEMENTWISE, 1e-7) \
    X(SIGMOID,         "UNARY", ELEMENTWISE, 1e-7) \
    X(GELU,            "UNARY", ELEMENTWISE, 2e-6) \
    X(GELU_QUICK,      "UNARY", ELEMENTWISE, 2e-6) \
    X(GELU_ERF,        "UNARY", ELEMENTWISE, 1e-7) \
    X(SILU,            "UNARY", ELEMENTWISE, 1e-7) \
    X(HARDSWISH,       "UNARY", ELEMENTWISE, 1e-7) \
    X(HARDSIGMOID,     "UNARY", ELEMENTWISE, 1e-7) \
    X(EXP,             "UNARY", ELEMENTWISE, 1e-7) \
    X(EXPM1,           "UNARY", ELEMENTWISE, 1e-7) \
    X(SOFTPLUS,        "UNARY", ELEMENTWISE, 1e-7) \
    X(XIELU,           "UNARY", ELEMENTWISE, 1e-7) \
    X(FLOOR,           "UNARY", ELEMENTWISE, 1e-7) \
    X(CEIL,            "UNARY", ELEMENTWISE, 1e-7) \
    X(ROUND,           "UNARY", ELEMENTWISE, 1e-7) \
    X(TRUNC,           "UNARY", ELEMENTWISE, 1e-7) \
    X(REGLU,           "GLU",   ELEMENTWISE, 1e-7) \
    X(GEGLU,           "GLU",   ELEMENTWISE, 2e-6) \
    X(SWIGLU,          "GLU",   ELEMENTWISE, 1e-7) \
    X(SWIGLU_OAI,      "GLU",   ELEMENTWISE, 1e-7) \
    X(SWIGLU_CLAMP,    "GLU",   ELEMENTWISE, 1e-7) \
    X(GEGLU_ERF,       "GLU",   ELEMENTWISE, 1e-7) \
    X(GEGLU_QUICK,     "GLU",   ELEMENTWISE, 2e-6) \
    X(NORM,            "",      ROWWISE,     1e-7) \
    X(RMS_NORM,        "",      ROWWISE,     1e-7) \
    X(L2_NORM,         "",      ROWWISE,     1e-7) \
    X(SOFT_MAX,        "",      ROWWISE,     1e-6) \
    X(ROPE,            "",      ROWWISE,     1e-7) \
    X(CUMSUM,          "",      ROWWISE,     1e-7) \
    X(GROUP_NORM,      "",      GENERAL,     1e-7) \
    X(SUM,             "",      GENERAL,     1e-7) \
    X(SUM_ROWS,        "",      GENERAL,     1e-7) \
    X(MEAN,            "",      GENERAL,     1e-7) \
    X(ARGMAX,          "",      GENERAL,     1e-7) \
    X(ARGSORT,         "",      GENERAL,     1e-7) \
    X(TOP_K,           "",      GENERAL,     1e-7) \
    X(REPEAT,          "",      GENERAL,     1e-7) \
    X(CONCAT,          "",      GENERAL,     1e-7) \
    X(PAD,             "",      GENERAL,     1e-7) \
    X(DIAG,            "",      GENERAL,     1e-7) \
    X(ACC,             "",      GENERAL,     1e-7) \
    X(SET,             "",      GENERAL,     1e-7) \
    X(GET_ROWS,        "",      GENERAL,     1e-7) \
    X(SET_ROWS,        "",      GENERAL,     1e-7) \
    X(SOLVE_TRI,       "",      GENERAL,     1e-6) \
    X(SSM_CONV,        "",      GENERAL,     1e-7) \
    X(SSM_SCAN,        "",      GENERAL,     2e-7) \
    X(GATED_DELTA_NET, "",      GENERAL,     1e-7) \
    X(MUL_MAT,         "",      GENERAL,     5e-4) \
    X(MUL_MAT_ID,      "",      GENERAL,     5e-4) \
    X(OUT_PROD,        "",      GENERAL,     5e-4) \
    X(FLASH_ATTN_EXT,  "",      GENERAL,     5e-4) \
    X(IM2COL,          "",      GENERAL,     5e-4) \
    X(CONV_2D,         "",      GENERAL,     5e-4) \
    X(RWKV_WKV7,       "",      GENERAL,     5e-3)

// Ops that only a ggml build can compute. X(name, class); their limit is that of an unknown op.
#define UF_GGML_ONLY_OPS(X) \
    X(DIAG_MASK_ZERO,          ELEMENTWISE) \
    X(SILU_BACK,               ELEMENTWISE) \
    X(OPT_STEP_SGD,            ELEMENTWISE) \
    X(RMS_NORM_BACK,           ROWWISE)     \
    X(SOFT_MAX_BACK,           ROWWISE)     \
    X(ROPE_BACK,               ROWWISE)     \
    X(ARANGE,                  GENERAL)     \
    X(TIMESTEP_EMBEDDING,      GENERAL)     \
    X(COUNT_EQUAL,             GENERAL)     \
    X(REPEAT_BACK,             GENERAL)     \
    X(GET_ROWS_BACK,           GENERAL)     \
    X(ROLL,                    GENERAL)     \
    X(PAD_REFLECT_1D,          GENERAL)     \
    X(UPSCALE,                 GENERAL)     \
    X(POOL_1D,                 GENERAL)     \
    X(POOL_2D,                 GENERAL)     \
    X(POOL_2D_BACK,            GENERAL)     \
    X(IM2COL_3D,               GENERAL)     \
    X(IM2COL_BACK,             GENERAL)     \
    X(COL2IM_1D,               GENERAL)     \
    X(CONV_2D_DW,              GENERAL)     \
    X(CONV_3D,                 GENERAL)     \
    X(CONV_TRANSPOSE_1D,       GENERAL)     \
    X(CONV_TRANSPOSE_2D,       GENERAL)     \
    X(WIN_PART,                GENERAL)     \
    X(WIN_UNPART,              GENERAL)     \
    X(GET_REL_POS,             GENERAL)     \
    X(ADD_REL_POS,             GENERAL)     \
    X(RWKV_WKV6,               GENERAL)     \
    X(GATED_LINEAR_ATTN,       GENERAL)     \
    X(LIGHTNING_INDEXER,       GENERAL)     \
    X(DSV4_HC_COMB,            GENERAL)     \
    X(DSV4_HC_PRE,             GENERAL)     \
    X(DSV4_HC_POST,            GENERAL)     \
    X(TOP_K_MASK,              GENERAL)     \
    X(CROSS_ENTROPY_LOSS,      GENERAL)     \
    X(CROSS_ENTROPY_LOSS_BACK, GENERAL)

typedef enum uf_op {
#define X(name, ...) UF_OP_##name,
    UF_OPS(X)
    UF_GGML_ONLY_OPS(X)
#undef X
    UF_OP_UNKNOWN, // a name that is in neither table: general, with a wide limit
} uf_op;
// clang-format on

typedef struct uf_op_info {
    const char *name, *family;
    uf_op_class class;
    double limit;
    bool ggml_only; // unfuse's own engines lack it
} uf_op_info;

const uf_op_info *uf_op_describe(uf_op op);
uf_op uf_op_find(const char *name);

#define UF_PI 3.14159265358979323846

#endif

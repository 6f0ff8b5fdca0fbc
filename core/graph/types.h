// The table of element types.
#ifndef UF_TYPES_H
#define UF_TYPES_H

#include <stdint.h>

// X(identifier, ggml's name, elements per block, bytes per block)
// clang-format off
#define UF_TYPES(X) \
    X(F32,    "f32",    1,   4)   \
    X(F16,    "f16",    1,   2)   \
    X(BF16,   "bf16",   1,   2)   \
    X(F64,    "f64",    1,   8)   \
    X(I8,     "i8",     1,   1)   \
    X(I16,    "i16",    1,   2)   \
    X(I32,    "i32",    1,   4)   \
    X(I64,    "i64",    1,   8)   \
    X(Q4_0,   "q4_0",   32,  18)  \
    X(Q4_1,   "q4_1",   32,  20)  \
    X(Q5_0,   "q5_0",   32,  22)  \
    X(Q5_1,   "q5_1",   32,  24)  \
    X(Q8_0,   "q8_0",   32,  34)  \
    X(Q2_K,   "q2_K",   256, 84)  \
    X(Q3_K,   "q3_K",   256, 110) \
    X(Q4_K,   "q4_K",   256, 144) \
    X(Q5_K,   "q5_K",   256, 176) \
    X(Q6_K,   "q6_K",   256, 210) \
    X(IQ4_NL, "iq4_nl", 32,  18)  \
    X(IQ4_XS, "iq4_xs", 256, 136) \
    X(MXFP4,  "mxfp4",  32,  17)  \
    X(TQ1_0,  "tq1_0",  256, 54)  \
    X(TQ2_0,  "tq2_0",  256, 66)  \
    X(Q1_0,   "q1_0",   128, 18)  \
    X(Q2_0,   "q2_0",   64,  18)  \
    X(F8_E4M3, "f8_e4m3", 1, 1)

typedef enum uf_type_id {
#define X(id, name, block, size) UF_TYPE_##id,
    UF_TYPES(X)
#undef X
    UF_TYPE_UNKNOWN,
} uf_type_id;
// clang-format on

// A type as a trace states it. Forks reuse names, so `id` is known only if the sizes agree too.
typedef struct uf_type {
    uf_type_id id;
    const char *name;
    uint32_t block, size; // elements and bytes per block; never 0
} uf_type;

uf_type uf_type_of(uf_type_id id);
// Keeps `name`.
uf_type uf_type_find(const char *name, uint32_t block, uint32_t size);

#endif

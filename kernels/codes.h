// The numbers that the kernels and the planner agree on. This file is both C and GLSL.
#ifndef UF_KERNEL_CODES_H
#define UF_KERNEL_CODES_H

// Ids of specialisation constants.
#define ID_THREADS 0
#define ID_OP 1
#define ID_FLAGS 2
#define ID_SIZE 3
#define ID_LANES 4
#define ID_FORMAT 16       // plus the binding
#define ID_VARIANT 100     // the mask
#define ID_VARIANT_BIT 101 // plus the bit: a constant whose name is the bit's

// A binding's format is TYPE | bytes per block << 8 | elements per block << 16, and this bit if its
// rows can be loaded four elements at a time.
#define FORMAT_WIDE 0x10000000

#define TYPE_F32 0
#define TYPE_F16 1
#define TYPE_BF16 2
#define TYPE_F64 3
#define TYPE_I8 4
#define TYPE_I16 5
#define TYPE_I32 6
#define TYPE_I64 7
#define TYPE_Q4_0 8
#define TYPE_Q4_1 9
#define TYPE_Q5_0 10
#define TYPE_Q5_1 11
#define TYPE_Q8_0 12
#define TYPE_Q2_K 13
#define TYPE_Q3_K 14
#define TYPE_Q4_K 15
#define TYPE_Q5_K 16
#define TYPE_Q6_K 17
#define TYPE_IQ4_NL 18
#define TYPE_IQ4_XS 19
#define TYPE_MXFP4 20
#define TYPE_TQ1_0 21
#define TYPE_TQ2_0 22
#define TYPE_Q1_0 23
#define TYPE_Q2_0 24
#define TYPE_F8_E4M3 25

// elementwise.comp: functions of one value.
#define OP_SQR 1
#define OP_SQRT 2
#define OP_LOG 3
#define OP_SIN 4
#define OP_COS 5
#define OP_SCALE 6
#define OP_CLAMP 7
#define OP_LEAKY_RELU 8
#define OP_ABS 9
#define OP_SGN 10
#define OP_NEG 11
#define OP_STEP 12
#define OP_TANH 13
#define OP_ELU 14
#define OP_RELU 15
#define OP_SIGMOID 16
#define OP_GELU 17
#define OP_GELU_QUICK 18
#define OP_GELU_ERF 19
#define OP_SILU 20
#define OP_HARDSWISH 21
#define OP_HARDSIGMOID 22
#define OP_EXP 23
#define OP_EXPM1 24
#define OP_SOFTPLUS 25
#define OP_XIELU 26
#define OP_FLOOR 27
#define OP_CEIL 28
#define OP_ROUND 29
#define OP_TRUNC 30
// Of a value and its place.
#define OP_FILL 31
#define OP_TRI 32
#define OP_DIAG_MASK_INF 33
// Of two values.
#define OP_ADD 40
#define OP_SUB 41
#define OP_MUL 42
#define OP_DIV 43
#define OP_SWIGLU_OAI 44
#define OP_SWIGLU_CLAMP 45

// rearrange.comp
#define OP_REPEAT 50
#define OP_CONCAT 51
#define OP_PAD 52
#define OP_DIAG 53
#define OP_SET 54
#define OP_ACC 55

// norm.comp
#define OP_NORM 60
#define OP_RMS_NORM 61
#define OP_L2_NORM 62
#define OP_GROUP_NORM 63

// reduce.comp
#define OP_SUM_ROWS 70
#define OP_MEAN 71
#define OP_ARGMAX 72
#define OP_CUMSUM 73
#define OP_SUM 74

// Bits of FLAGS. Each kernel says which it knows.
#define WITH_FACTOR 0x1
#define WITH_ADDEND 0x2
#define WITH_MASK 0x4
#define WITH_SINKS 0x8
#define WITH_IDS 0x10
#define WITH_SIGMOID 0x20
#define PER_CHANNEL 0x40
#define TILED 0x80
#define CIRCULAR 0x100
#define DESCENDING 0x200

// Sizes that both the shaders and their grids depend on.
#define PRODUCT_ROWS 4
#define TILE_ROWS 64
#define TILE_COLUMNS 32
#define TILE_DEPTH 16
#define TILE_THREADS 128
#define FWHT_ELEMENTS 512
#define ATTENTION_THREADS 128
#define ATTENTION_MAX_KEY 1024
#define CHAIN_ADDS 8
#define CHAIN_LAYOUTS 5

#endif

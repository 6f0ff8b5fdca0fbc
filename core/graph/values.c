#include "core/graph/values.h"

#include "core/graph/quants.h"

#include <math.h>
#include <string.h>

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Masks in place of branches let loops over halves vectorise.
static inline float widen_half(uint16_t half)
{
    int32_t magnitude = half & 0x7fff;
    uint32_t subnormal = 0U - (magnitude < 0x400), special = 0U - (magnitude >= 0x7c00);
    uint32_t rebiased = (((uint32_t)magnitude << 13) + (112U << 23)) | (special & 0x7f800000U);
    uint32_t tiny = bits_of((float)magnitude * 0x1p-24F);
    return float_of((uint32_t)(half & 0x8000) << 16 | (subnormal & tiny) | (~subnormal & rebiased));
}

float uf_half_to_float(uint16_t half)
{
    return widen_half(half);
}

// Drops the low `count` bits, rounding to nearest and ties to even.
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t uf_float_to_half(float value)
{
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 65520)
        return (uint16_t)(sign | 0x7c00);
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)lrintf(magnitude * 0x1p24F));
    return (uint16_t)(sign | round_off(bits_of(magnitude) - (112U << 23), 13));
}

static uint16_t float_to_bfloat(float value)
{
    return (uint16_t)(isnan(value) ? bits_of(value) >> 16 | 0x40 : round_off(bits_of(value), 16));
}

// Towards zero. C leaves a conversion out of range undefined, so this saturates; NaN gives 0.
static int64_t to_integer(double value, int64_t low, int64_t high)
{
    if (isnan(value))
        return 0;
    return value >= (double)high ? high : value <= (double)low ? low : (int64_t)value;
}

// X(type, how it is stored, the number that `x` stands for, what stands for the number `x`)
// clang-format off
#define SCALARS(X) \
    X(F32,  float,    x,                           (float)x)                            \
    X(F16,  uint16_t, widen_half(x),               uf_float_to_half((float)x))          \
    X(BF16, uint16_t, float_of((uint32_t)x << 16), float_to_bfloat((float)x))           \
    X(F64,  double,   x,                           x)                                   \
    X(I8,   int8_t,   x,                           to_integer(x, INT8_MIN, INT8_MAX))   \
    X(I16,  int16_t,  x,                           to_integer(x, INT16_MIN, INT16_MAX)) \
    X(I32,  int32_t,  x,                           to_integer(x, INT32_MIN, INT32_MAX)) \
    X(I64,  int64_t,  x,                           to_integer(x, INT64_MIN, INT64_MAX))
// clang-format on

#define X(id, stored, number, storage)                                                             \
    static void decode_##id(const uint8_t *restrict bytes, size_t count, double *restrict values)  \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            stored x;                                                                              \
            memcpy(&x, bytes + i * sizeof x, sizeof x);                                            \
            values[i] = (double)(number);                                                          \
        }                                                                                          \
    }                                                                                              \
    static void encode_##id(const double *restrict values, size_t count, uint8_t *restrict bytes)  \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            double x = values[i];                                                                  \
            stored element = (stored)(storage);                                                    \
            memcpy(bytes + i * sizeof element, &element, sizeof element);                          \
        }                                                                                          \
    }
SCALARS(X)
#undef X

static const struct {
    void (*decode)(const uint8_t *restrict bytes, size_t count, double *restrict values);
    void (*encode)(const double *restrict values, size_t count, uint8_t *restrict bytes);
} scalars[UF_TYPE_UNKNOWN + 1] = {
#define X(id, stored, number, storage) [UF_TYPE_##id] = {decode_##id, encode_##id},
    SCALARS(X)
#undef X
};

bool uf_decode(uf_type_id type, const void *bytes, size_t count, double *values)
{
    if (scalars[type].decode) {
        scalars[type].decode(bytes, count, values);
        return true;
    }
    const uf_block_codec *codec = uf_block_codec_of(type);
    if (!codec->decode)
        return false;
    uf_type layout = uf_type_of(type);
    for (size_t i = 0, blocks = count / layout.block; i < blocks; i++)
        codec->decode((const uint8_t *)bytes + i * layout.size, values + i * layout.block);
    return true;
}

bool uf_can_encode(uf_type_id type)
{
    return scalars[type].encode || uf_block_codec_of(type)->encode;
}

bool uf_encode(uf_type_id type, const double *values, size_t count, void *bytes)
{
    if (scalars[type].encode) {
        scalars[type].encode(values, count, bytes);
        return true;
    }
    const uf_block_codec *codec = uf_block_codec_of(type);
    if (!codec->encode)
        return false;
    uf_type layout = uf_type_of(type);
    for (size_t i = 0, blocks = count / layout.block; i < blocks; i++)
        codec->encode(values + i * layout.block, (uint8_t *)bytes + i * layout.size);
    return true;
}

uint64_t uf_row_offset(const uf_tensor *tensor, uint64_t row)
{
    uint64_t offset = 0;
    for (int d = 1; row && d < UF_MAX_DIMS; d++) {
        offset += row % (uint64_t)tensor->ne[d] * tensor->nb[d];
        row /= (uint64_t)tensor->ne[d];
    }
    return offset;
}

// How many elements of a row lie side by side: all of them, or one block.
static size_t run_length(const uf_tensor *tensor)
{
    return tensor->nb[0] == tensor->type.size ? (size_t)tensor->ne[0] : tensor->type.block;
}

bool uf_decode_row(const uf_tensor *tensor, const void *data, uint64_t row, double *values)
{
    const uint8_t *bytes = (const uint8_t *)data + uf_row_offset(tensor, row);
    size_t run = run_length(tensor);
    for (size_t i = 0, step = 0; i < (size_t)tensor->ne[0]; i += run, step++)
        if (!uf_decode(tensor->type.id, bytes + step * tensor->nb[0], run, values + i))
            return false;
    return true;
}

bool uf_encode_row(const uf_tensor *tensor, void *data, uint64_t row, const double *values)
{
    uint8_t *bytes = (uint8_t *)data + uf_row_offset(tensor, row);
    size_t run = run_length(tensor);
    for (size_t i = 0, step = 0; i < (size_t)tensor->ne[0]; i += run, step++)
        if (!uf_encode(tensor->type.id, values + i, run, bytes + step * tensor->nb[0]))
            return false;
    return true;
}

// Decoders are exact: a scale has 11 bits and its factors a few more. Encoders work in single
// precision on purpose, because the step that a value falls on must be the one that ggml picks.
#include "core/graph/quants.h"

#include "core/graph/values.h"

#include <math.h>
#include <string.h>

enum { SMALL = 32, HALF_SMALL = 16 };

static const double nonlinear_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
static const double e2m1_levels[16] = {0, 0.5,  1,  1.5,  2,  3,  4,  6,
                                       0, -0.5, -1, -1.5, -2, -3, -4, -6};

static double half_at(const uint8_t *bytes)
{
    return uf_half_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

static void put_half(uint8_t *bytes, float value)
{
    uint16_t half = uf_float_to_half(value);
    memcpy(bytes, &half, sizeof half);
}

static int bits(unsigned byte, int first, int count)
{
    return (int)(byte >> first & ((1U << count) - 1));
}

// 32 codes in 16 bytes: the low nibbles come first.
static void split_nibbles(const uint8_t *restrict bytes, uint8_t *restrict codes)
{
    for (int i = 0; i < HALF_SMALL; i++) {
        codes[i] = bytes[i] & 15;
        codes[i + HALF_SMALL] = bytes[i] >> 4;
    }
}

static void join_nibbles(const uint8_t *codes, uint8_t *bytes)
{
    for (int i = 0; i < HALF_SMALL; i++)
        bytes[i] = (uint8_t)((codes[i] & 15) | (codes[i + HALF_SMALL] & 15) << 4);
}

// Codes of 4 or 5 bits. The fifth bits, if any, lie in four bytes before the nibbles.
static void decode_linear(const uint8_t *restrict bytes, int width, double step, double base,
                          double *restrict values)
{
    uint8_t codes[SMALL];
    split_nibbles(bytes + (width == 5 ? 4 : 0), codes);
    if (width == 5)
        for (int i = 0; i < SMALL; i++)
            codes[i] |= (uint8_t)(bits(bytes[i / 8], i % 8, 1) << 4);
    for (int i = 0; i < SMALL; i++)
        values[i] = base + step * codes[i];
}

static void decode_levels(const uint8_t *bytes, const double *levels, double scale, double *values)
{
    for (int i = 0; i < HALF_SMALL; i++) {
        values[i] = scale * levels[bytes[i] & 15];
        values[i + HALF_SMALL] = scale * levels[bytes[i] >> 4];
    }
}

static void decode_q4_0(const uint8_t *restrict block, double *restrict values)
{
    double step = half_at(block);
    decode_linear(block + 2, 4, step, -8 * step, values);
}

static void decode_q4_1(const uint8_t *restrict block, double *restrict values)
{
    decode_linear(block + 4, 4, half_at(block), half_at(block + 2), values);
}

static void decode_q5_0(const uint8_t *restrict block, double *restrict values)
{
    double step = half_at(block);
    decode_linear(block + 2, 5, step, -16 * step, values);
}

static void decode_q5_1(const uint8_t *restrict block, double *restrict values)
{
    decode_linear(block + 4, 5, half_at(block), half_at(block + 2), values);
}

static void decode_q8_0(const uint8_t *restrict block, double *restrict values)
{
    double step = half_at(block);
    for (int i = 0; i < SMALL; i++)
        values[i] = step * (int8_t)block[2 + i];
}

// Two-bit codes of 256 elements: each run of 32 bytes holds four runs of 32 elements.
static int two_bit_code(const uint8_t *bytes, int run, int i)
{
    return bits(bytes[run / 4 * 32 + i], run % 4 * 2, 2);
}

// 16 bytes of (scale, minimum) nibbles, 64 of codes, then the halves that scale those nibbles.
static void decode_q2_k(const uint8_t *restrict block, double *restrict values)
{
    double unit = half_at(block + 80), unit_min = half_at(block + 82);
    for (int group = 0; group < 16; group++, values += 16) {
        double step = unit * (block[group] & 15), min = unit_min * (block[group] >> 4);
        for (int i = 0; i < 16; i++)
            values[i] = step * two_bit_code(block + 16, group / 2, group % 2 * 16 + i) - min;
    }
}

// 32 bytes of third bits, 64 of codes, 12 of six-bit scales, one half.
static void decode_q3_k(const uint8_t *restrict block, double *restrict values)
{
    double unit = half_at(block + 108);
    for (int group = 0; group < 16; group++, values += 16) {
        int scale = bits(block[96 + group % 8], group / 8 * 4, 4) |
                    bits(block[104 + group % 4], group / 4 * 2, 2) << 4;
        double step = unit * (scale - 32);
        int run = group / 2, start = group % 2 * 16;
        for (int i = 0; i < 16; i++)
            values[i] = step * (two_bit_code(block + 32, run, start + i) +
                                4 * bits(block[start + i], run, 1) - 4);
    }
}

// Of the eight six-bit scales (which = 0) or minima (1) in 12 bytes.
static int six_bit_field(const uint8_t *bytes, int which, int run)
{
    unsigned shared = bytes[4 * which + run % 4];
    return run < 4 ? bits(shared, 0, 6)
                   : bits(bytes[4 + run], 4 * which, 4) | bits(shared, 6, 2) << 4;
}

// Two halves and 12 bytes of scales come first in both Q4_K and Q5_K.
static void decode_with_minima(const uint8_t *restrict block, const uint8_t *restrict fifth_bits,
                               const uint8_t *restrict nibbles, double *restrict values)
{
    double unit = half_at(block), unit_min = half_at(block + 2);
    for (int run = 0; run < 8; run++, values += SMALL) {
        double step = unit * six_bit_field(block + 4, 0, run);
        double min = unit_min * six_bit_field(block + 4, 1, run);
        const uint8_t *low = nibbles + run / 2 * SMALL;
        for (int i = 0; i < SMALL; i++)
            values[i] =
                step * (bits(low[i], run % 2 * 4, 4) | bits(fifth_bits[i], run, 1) << 4) - min;
    }
}

static void decode_q4_k(const uint8_t *restrict block, double *restrict values)
{
    static const uint8_t none[SMALL];
    decode_with_minima(block, none, block + 16, values);
}

static void decode_q5_k(const uint8_t *restrict block, double *restrict values)
{
    decode_with_minima(block, block + 16, block + 48, values);
}

// 128 bytes of nibbles, 64 of two-bit tops, 16 signed scales, one half.
static void decode_q6_k(const uint8_t *restrict block, double *restrict values)
{
    double unit = half_at(block + 208);
    for (int group = 0; group < 16; group++, values += 16) {
        double step = unit * (int8_t)block[192 + group];
        int run = group / 2, start = group % 2 * 16;
        const uint8_t *low = block + run / 4 * 64 + run % 2 * 32 + start;
        for (int i = 0; i < 16; i++)
            values[i] = step * (bits(low[i], run % 4 / 2 * 4, 4) +
                                16 * two_bit_code(block + 128, run, start + i) - 32);
    }
}

static void decode_iq4_nl(const uint8_t *restrict block, double *restrict values)
{
    decode_levels(block + 2, nonlinear_levels, half_at(block), values);
}

// One half, the top two bits and then the low four of eight scales, 128 bytes of nibbles.
static void decode_iq4_xs(const uint8_t *restrict block, double *restrict values)
{
    double unit = half_at(block);
    for (int run = 0; run < 8; run++) {
        int scale = bits(block[4 + run / 2], run % 2 * 4, 4) |
                    bits(block[2 + run / 4], run % 4 * 2, 2) << 4;
        decode_levels(block + 8 + run * HALF_SMALL, nonlinear_levels, unit * (scale - 32),
                      values + run * SMALL);
    }
}

static void decode_mxfp4(const uint8_t *restrict block, double *restrict values)
{
    decode_levels(block + 1, e2m1_levels, ldexp(1, block[0] - 127), values);
}

// A byte is a fraction in base 3. Digit d of every byte comes before digit d + 1 of any.
static void decode_trits(const uint8_t *bytes, int count, int digits, double scale, double *values)
{
    for (int i = 0; i < count; i++) {
        unsigned fraction = bytes[i];
        for (int digit = 0; digit < digits; digit++) {
            fraction = (fraction & 255) * 3;
            values[digit * count + i] = scale * (bits(fraction, 8, 2) - 1);
        }
    }
}

static void decode_tq1_0(const uint8_t *restrict block, double *restrict values)
{
    double scale = half_at(block + 52);
    decode_trits(block, 32, 5, scale, values);
    decode_trits(block + 32, 16, 5, scale, values + 160);
    decode_trits(block + 48, 4, 4, scale, values + 240);
}

static void decode_tq2_0(const uint8_t *restrict block, double *restrict values)
{
    double scale = half_at(block + 64);
    for (int run = 0; run < 8; run++, values += SMALL)
        for (int i = 0; i < SMALL; i++)
            values[i] = scale * (two_bit_code(block, run, i) - 1);
}

static void decode_q1_0(const uint8_t *restrict block, double *restrict values)
{
    double scale = half_at(block);
    for (int i = 0; i < 128; i++)
        values[i] = scale * (2 * bits(block[2 + i / 8], i % 8, 1) - 1);
}

static void decode_q2_0(const uint8_t *restrict block, double *restrict values)
{
    double scale = half_at(block);
    for (int i = 0; i < 64; i++)
        values[i] = scale * (bits(block[2 + i / 4], i % 4 * 2, 2) - 1);
}

// A half with a shorter exponent and fraction. It has no infinity, and NaN is the largest code.
static void decode_f8_e4m3(const uint8_t *restrict block, double *restrict values)
{
    int magnitude = *block & 0x7f;
    uint16_t half = (uint16_t)((*block & 0x80) << 8 | magnitude << 7);
    *values = magnitude == 0x7f ? NAN : 256.0 * uf_half_to_float(half);
}

// The first value of the largest magnitude, with its sign.
static float extreme(const double *values)
{
    float found = 0;
    for (int i = 0; i < SMALL; i++)
        if (fabsf((float)values[i]) > fabsf(found))
            found = (float)values[i];
    return found;
}

static float reciprocal(float step)
{
    return step != 0 ? 1 / step : 0;
}

// Truncates into [low, high]; NaN gives `low`.
static int clamped(float value, int low, int high)
{
    return value >= (float)high ? high : value > (float)low ? (int)value : low;
}

static void encode_linear(const double *values, int width, float step, float origin, float bias,
                          uint8_t *bytes)
{
    uint8_t codes[SMALL];
    uint32_t fifth_bits = 0;
    float per_step = reciprocal(step);
    for (int i = 0; i < SMALL; i++) {
        float steps = ((float)values[i] - origin) * per_step;
        codes[i] = (uint8_t)clamped(steps + bias, 0, (1 << width) - 1);
        fifth_bits |= (uint32_t)(codes[i] >> 4) << i;
    }
    if (width == 5)
        memcpy(bytes, &fifth_bits, sizeof fifth_bits);
    join_nibbles(codes, bytes + (width == 5 ? 4 : 0));
}

// The extreme value lands on code 0, and zero on the middle code.
static void encode_centred(const double *values, int width, uint8_t *block)
{
    float middle = (float)(1 << (width - 1));
    float step = extreme(values) / -middle;
    put_half(block, step);
    encode_linear(values, width, step, 0, middle + 0.5F, block + 2);
}

static void encode_from_minimum(const double *values, int width, uint8_t *block)
{
    float low = INFINITY, high = -INFINITY;
    for (int i = 0; i < SMALL; i++) {
        low = fminf(low, (float)values[i]);
        high = fmaxf(high, (float)values[i]);
    }
    float step = (high - low) / (float)((1 << width) - 1);
    put_half(block, step);
    put_half(block + 2, low);
    encode_linear(values, width, step, low, 0.5F, block + 4);
}

static void encode_q4_0(const double *restrict values, uint8_t *restrict block)
{
    encode_centred(values, 4, block);
}

static void encode_q4_1(const double *restrict values, uint8_t *restrict block)
{
    encode_from_minimum(values, 4, block);
}

static void encode_q5_0(const double *restrict values, uint8_t *restrict block)
{
    encode_centred(values, 5, block);
}

static void encode_q5_1(const double *restrict values, uint8_t *restrict block)
{
    encode_from_minimum(values, 5, block);
}

static void encode_q8_0(const double *restrict values, uint8_t *restrict block)
{
    float step = fabsf(extreme(values)) / 127, per_step = reciprocal(step);
    put_half(block, step);
    for (int i = 0; i < SMALL; i++)
        block[2 + i] = (uint8_t)clamped(roundf((float)values[i] * per_step), -127, 127);
}

static uint8_t nearest_level(float value)
{
    uint8_t code = 0;
    while (code < 15 && 2.0 * value >= nonlinear_levels[code] + nonlinear_levels[code + 1])
        code++;
    return code;
}

// Codes are chosen with the extreme value on level 0. The scale is then the least-squares fit to
// them, with each value weighted by its square.
static void encode_iq4_nl(const double *restrict values, uint8_t *restrict block)
{
    uint8_t codes[SMALL];
    float per_step = reciprocal(extreme(values) / (float)nonlinear_levels[0]);
    double along = 0, length = 0;
    for (int i = 0; i < SMALL; i++) {
        codes[i] = nearest_level((float)values[i] * per_step);
        double level = nonlinear_levels[codes[i]], weight = values[i] * values[i];
        along += weight * level * values[i];
        length += weight * level * level;
    }
    put_half(block, length > 0 ? (float)(along / length) : 0);
    join_nibbles(codes, block + 2);
}

static const uf_block_codec codecs[UF_TYPE_UNKNOWN + 1] = {
    [UF_TYPE_Q4_0] = {decode_q4_0, encode_q4_0}, [UF_TYPE_Q4_1] = {decode_q4_1, encode_q4_1},
    [UF_TYPE_Q5_0] = {decode_q5_0, encode_q5_0}, [UF_TYPE_Q5_1] = {decode_q5_1, encode_q5_1},
    [UF_TYPE_Q8_0] = {decode_q8_0, encode_q8_0}, [UF_TYPE_IQ4_NL] = {decode_iq4_nl, encode_iq4_nl},
    [UF_TYPE_Q2_K] = {decode_q2_k, NULL},        [UF_TYPE_Q3_K] = {decode_q3_k, NULL},
    [UF_TYPE_Q4_K] = {decode_q4_k, NULL},        [UF_TYPE_Q5_K] = {decode_q5_k, NULL},
    [UF_TYPE_Q6_K] = {decode_q6_k, NULL},        [UF_TYPE_IQ4_XS] = {decode_iq4_xs, NULL},
    [UF_TYPE_MXFP4] = {decode_mxfp4, NULL},      [UF_TYPE_TQ1_0] = {decode_tq1_0, NULL},
    [UF_TYPE_TQ2_0] = {decode_tq2_0, NULL},      [UF_TYPE_Q1_0] = {decode_q1_0, NULL},
    [UF_TYPE_Q2_0] = {decode_q2_0, NULL},        [UF_TYPE_F8_E4M3] = {decode_f8_e4m3, NULL},
};

const uf_block_codec *uf_block_codec_of(uf_type_id type)
{
    return &codecs[type];
}

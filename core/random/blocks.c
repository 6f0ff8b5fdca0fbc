#include "core/random/blocks.h"

#include "core/base/hash.h"
#include "core/graph/values.h"

#include <math.h>
#include <string.h>

enum { MOST_PER_BLOCK = 256, LARGEST_HALF = 65504 };

typedef enum scale_form {
    HALF,
    HALF_AND_MINIMUM, // a second half scales the minima
    HALF_IN_NIBBLES,  // in the top four bits of four 16-bit words
    EXPONENT,         // one byte
    FOUR_E4M3,        // one byte for each quarter of the block
    NO_SCALE,         // the byte is an E4M3 number
} scale_form;

typedef struct layout {
    const char *name;
    uint32_t block, size;
    scale_form form;
    uint32_t scale_at;
    double rms; // of random codes under a scale of 1, for a type that cannot be decoded
    void (*legalize)(uint8_t *block, uint32_t size); // NULL if every code is legal
} layout;

// Two-bit codes stand for -1, 0 and 1. A quantiser does not write the fourth.
static void drop_fourth_code(uint8_t *block, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++)
        block[i] ^= (uint8_t)((block[i] & block[i] >> 1 & 0x55) << 1);
}

// A byte is five digits in base 3, as a fraction that is rounded up. The last four have only four.
static void round_to_trits(uint8_t *block, uint32_t size)
{
    for (uint32_t i = 0; i + 2 < size; i++) {
        unsigned digits = block[i] * 243U / 256;
        digits -= i + 6 >= size ? digits % 3 : 0;
        block[i] = (uint8_t)((digits * 256 + 242) / 243);
    }
}

static const layout layouts[] = {
    {"q2_K", 256, 84, HALF_AND_MINIMUM, 80, 0, NULL},
    {"q3_K", 256, 110, HALF, 108, 0, NULL},
    {"q4_K", 256, 144, HALF_AND_MINIMUM, 0, 0, NULL},
    {"q5_K", 256, 176, HALF_AND_MINIMUM, 0, 0, NULL},
    {"q6_K", 256, 210, HALF, 208, 0, NULL},
    {"iq4_xs", 256, 136, HALF, 0, 0, NULL},
    {"tq1_0", 256, 54, HALF, 52, 0, round_to_trits},
    {"tq2_0", 256, 66, HALF, 64, 0, drop_fourth_code},
    {"q1_0", 128, 18, HALF, 0, 0, NULL},
    {"q2_0", 64, 18, HALF, 0, 0, drop_fourth_code},
    {"mxfp4", 32, 17, EXPONENT, 0, 2.9, NULL},
    {"f8_e4m3", 1, 1, NO_SCALE, 0, 0.58, NULL},
    {"nvfp4", 64, 36, FOUR_E4M3, 0, 2.9, NULL},
    {"iq1_s", 256, 50, HALF, 0, 7.4, NULL},
    {"iq1_m", 256, 56, HALF_IN_NIBBLES, 48, 7.4, NULL},
    {"iq2_xxs", 256, 66, HALF, 0, 50, NULL},
    {"iq2_xs", 256, 74, HALF, 0, 50, NULL},
    {"iq2_s", 256, 82, HALF, 0, 50, NULL},
    {"iq3_xxs", 256, 98, HALF, 0, 145, NULL},
    {"iq3_s", 256, 110, HALF, 0, 140, NULL},
};

static const layout *layout_of(uf_type type)
{
    for (const layout *l = layouts; l < layouts + UF_COUNT(layouts); l++)
        if (strcmp(l->name, type.name) == 0 && l->block == type.block && l->size == type.size)
            return l;
    return NULL;
}

bool uf_has_random_blocks(uf_type type)
{
    return layout_of(type) != NULL;
}

static uint16_t finite_half(double value)
{
    return uf_float_to_half((float)fmax(-LARGEST_HALF, fmin(value, LARGEST_HALF)));
}

static void put_half(uint8_t *bytes, double value)
{
    uint16_t half = finite_half(value);
    memcpy(bytes, &half, sizeof half);
}

// E4M3 is a half without its top exponent bit and its low seven bits. Code 127 is NaN.
static uint8_t to_e4m3(double value)
{
    int magnitude = (finite_half(fabs(value) / 256) + 64) >> 7;
    return (uint8_t)(UF_MIN(magnitude, 126) | (value < 0 ? 128 : 0));
}

typedef struct moments {
    double mean, rms;
} moments;

static moments measure(uf_type type, const uint8_t *block)
{
    double values[MOST_PER_BLOCK], sum = 0, squares = 0;
    uf_decode(type.id, block, type.block, values);
    for (uint32_t i = 0; i < type.block; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    return (moments){sum / type.block, sqrt(squares / type.block)};
}

// A matrix whose mean is not 0 amplifies a constant input by the root of its row's length.
static double centring_minimum(uf_type type, uint8_t *block, uint8_t *scale)
{
    put_half(scale + 2, 0);
    double without = measure(type, block).mean;
    put_half(scale + 2, 1);
    double step = measure(type, block).mean - without;
    return step != 0 ? -without / step : 0;
}

static void fit_halves(const layout *l, uf_type type, double rms, uint8_t *block)
{
    uint8_t *scale = block + l->scale_at;
    double minimum = 0;
    put_half(scale, 1);
    if (l->form == HALF_AND_MINIMUM) {
        minimum = centring_minimum(type, block, scale);
        put_half(scale + 2, minimum);
    }
    double unscaled = l->rms > 0 ? l->rms : measure(type, block).rms;
    double factor = unscaled > 0 ? rms / unscaled : 0;
    put_half(scale, factor);
    if (l->form == HALF_AND_MINIMUM)
        put_half(scale + 2, factor * minimum);
}

static void set_scale(const layout *l, uf_type type, double rms, uint64_t *seed, uint8_t *block)
{
    uint8_t *scale = block + l->scale_at;
    switch (l->form) {
    case HALF:
    case HALF_AND_MINIMUM:
        fit_halves(l, type, rms, block);
        break;
    case HALF_IN_NIBBLES:
        for (int i = 0; i < 4; i++)
            scale[2 * i + 1] =
                (uint8_t)((scale[2 * i + 1] & 15) | (finite_half(rms / l->rms) >> 4 * i & 15) << 4);
        break;
    case EXPONENT:
        *scale = (uint8_t)fmax(2, fmin(127 + round(log2(rms / l->rms)), 250));
        break;
    case FOUR_E4M3:
        for (int i = 0; i < 4; i++) {
            uint8_t code = to_e4m3(rms / l->rms * (1 + uf_random_unit(seed) / 4));
            scale[i] = UF_MAX(code, 1);
        }
        break;
    case NO_SCALE:
        *scale = to_e4m3(rms / l->rms * uf_random_unit(seed));
        break;
    }
}

void uf_random_blocks(uf_type type, double rms, uint64_t seed, uint64_t count, uint8_t *blocks)
{
    const layout *l = layout_of(type);
    for (uint8_t *block = blocks; block < blocks + count * type.size; block += type.size) {
        for (uint32_t at = 0; at < type.size; at += sizeof(uint64_t)) {
            uint64_t codes = uf_random(&seed);
            memcpy(block + at, &codes, UF_MIN(sizeof codes, type.size - at));
        }
        if (l->legalize)
            l->legalize(block, type.size);
        // Scales differ, or a kernel could take another block's unnoticed.
        set_scale(l, type, rms * (1 + uf_random_unit(&seed) / 3), &seed, block);
    }
}

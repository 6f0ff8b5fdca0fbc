// Writes one block of the RESULT named `result`, rounding as ggml's copies do. The including kernel
// defines `float input_value(uint j)`, which gives value j of that block.

void put16(uint at, uint bits)
{
    result_halves[at / 2] = uint16_t(bits);
}

float inverse_or_zero(float x)
{
    return x != 0 ? 1 / x : 0;
}

uint nearest_iq4_level(float x)
{
    uint level = 0;
    [[unroll]] for (uint step = 8; step > 0; step /= 2) {
        vec2 around = look_up(IQ4_LEVELS, level + step - uvec4(1, 0, 0, 0)).xy;
        level += 2 * x >= around.x + around.y ? step : 0;
    }
    return level;
}

// The scale that fits IQ4_NL's levels best, with large values weighing most.
float fit_iq4_scale(float inverse)
{
    float across = 0, along = 0;
    [[dont_unroll]] for (uint j = 0; j < 32; j++) {
        float x = input_value(j);
        float level = look_up(IQ4_LEVELS, uvec4(nearest_iq4_level(x * inverse))).x;
        across += x * x * level * x;
        along += x * x * level * level;
    }
    return along > 0 ? across / along : 0;
}

const bool HAS_MINIMUM = result_type == TYPE_Q4_1 || result_type == TYPE_Q5_1;
const bool FIVE_BITS = result_type == TYPE_Q5_0 || result_type == TYPE_Q5_1;
const uint LEVELS = FIVE_BITS ? 32 : 16;

uint quantize(uint j, float least, float inverse)
{
    precise float x = (input_value(j) - (HAS_MINIMUM ? least : 0)) * inverse;
    if (result_type == TYPE_Q8_0)
        return uint(int(x + 0.49999997 * sign(x))) & 0xff;
    if (result_type == TYPE_IQ4_NL)
        return nearest_iq4_level(x);
    precise float shifted = x + (HAS_MINIMUM ? 0.5 : float(LEVELS / 2) + 0.5);
    return min(uint(max(shifted, 0)), LEVELS - 1);
}

void store_block(uint at)
{
    if (result_block == 1) {
        result_store(at, input_value(0));
        return;
    }
    float least = INFINITY, most = -INFINITY, extreme = 0;
    [[dont_unroll]] for (uint j = 0; j < 32; j++) {
        float x = input_value(j);
        least = min(least, x);
        most = max(most, x);
        extreme = abs(x) > abs(extreme) ? x : extreme;
    }
    precise float scale = result_type == TYPE_Q8_0     ? abs(extreme) / 127
                          : result_type == TYPE_IQ4_NL ? extreme / -127
                          : HAS_MINIMUM                ? (most - least) / float(LEVELS - 1)
                                                       : extreme / -float(LEVELS / 2);
    float inverse = inverse_or_zero(scale);
    put16(at, to_half(result_type == TYPE_IQ4_NL ? fit_iq4_scale(inverse) : scale));
    if (HAS_MINIMUM)
        put16(at + 2, to_half(least));

    uint fifth_bits = 0;
    [[dont_unroll]] for (uint j = 0; j < 16; j += 2) {
        uvec4 place = j + uvec4(0, 1, 16, 17), q;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            q[i] = quantize(place[i], least, inverse);
            fifth_bits |= (q[i] >> 4) << place[i];
        }
        if (result_type == TYPE_Q8_0) {
            put16(at + 2 + j, q.x | q.y << 8);
            put16(at + 18 + j, q.z | q.w << 8);
        } else {
            q &= 15;
            put16(at + result_size - 16 + j, q.x | q.z << 4 | q.y << 8 | q.w << 12);
        }
    }
    if (FIVE_BITS) {
        put16(at + result_size - 20, fifth_bits & 0xffff);
        put16(at + result_size - 18, fifth_bits >> 16);
    }
}

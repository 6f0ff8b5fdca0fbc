// Reads a SOURCE of any type. Include it once per tensor, after blocks.glsl, with OWN(name) defined
// as that tensor's prefix and the name, and OWN_SLOT as its binding.
//
// Drivers inline before they specialise, so each call of load4 or element adds to the time that a
// pipeline takes to compile. Use plain4 and load where the type cannot be quantised.

layout(binding = OWN_SLOT) readonly buffer OWN(x64) { uvec2 OWN(pairs)[]; };
layout(binding = OWN_SLOT) readonly buffer OWN(x128) { uvec4 OWN(quads)[]; };

uint OWN(u16)(uint at)
{
    return uint(OWN(halves)[at / 2]);
}

uint OWN(u8)(uint at)
{
    return (OWN(u16)(at) >> (at % 2 * 8)) & 0xff;
}

// At an even address. A block is only as aligned as its size is.
uint OWN(u32)(uint at)
{
    return OWN(size) % 4 == 0 ? OWN(words)[at / 4]
                              : uint(OWN(halves)[at / 2]) | uint(OWN(halves)[at / 2 + 1]) << 16;
}

float OWN(f16)(uint at)
{
    return from_half(OWN(u16)(at));
}

// A field of each of four bytes.
uvec4 OWN(fields)(uint at, uint shift, uint mask)
{
    return (split_bytes(OWN(u32)(at)) >> shift) & mask;
}

// Of 32 values in 16 bytes: the first half has the low nibbles.
uvec4 OWN(nibbles)(uint at, uint j)
{
    return OWN(fields)(at + j % 16, j / 16 % 2 * 4, 15);
}

// Of 256 values in 64 bytes: each run of 32 bytes holds 128 values.
uvec4 OWN(crumbs)(uint at, uint j)
{
    return OWN(fields)(at + j / 128 * 32 + j % 32, j / 32 % 4 * 2, 3);
}

// The one format whose blocks start at odd addresses too. Its scale is a power of two.
vec4 OWN(mxfp4)(uint at, uint j)
{
    uint e = OWN(u8)(at), from = at + 1 + j % 16, word = OWN(u32)(from);
    word = from % 2 == 0 ? word : word >> 8 | OWN(u16)(from + 3) << 24;
    return uintBitsToFloat(e < 2 ? 0x200000u << e : (e - 1) << 23) *
           look_up(FP4_LEVELS, (split_bytes(word) >> (j / 16 * 4)) & 15);
}

// Values j to j + 3 of a block of 32.
vec4 OWN(small_block)(uint at, uint j)
{
    const bool has_minimum = OWN(type) == TYPE_Q4_1 || OWN(type) == TYPE_Q5_1;
    const bool five_bits = OWN(type) == TYPE_Q5_0 || OWN(type) == TYPE_Q5_1;
    if (OWN(type) == TYPE_Q8_0)
        return OWN(f16)(at) * signed_bytes(OWN(u32)(at + 2 + j));
    if (OWN(type) == TYPE_MXFP4)
        return OWN(mxfp4)(at, j);

    uvec4 q = OWN(nibbles)(at + OWN(size) - 16, j);
    float scale = OWN(f16)(at);
    if (OWN(type) == TYPE_IQ4_NL)
        return scale * look_up(IQ4_LEVELS, q);
    if (five_bits)
        q |= ((uvec4(OWN(u32)(at + OWN(size) - 20)) >> (j + uvec4(0, 1, 2, 3))) & 1) << 4;
    if (has_minimum)
        return scale * vec4(q) + OWN(f16)(at + 2);
    return scale * (vec4(q) - (five_bits ? 16 : 8));
}

// Q4_K and Q5_K: eight parts, each with a scale and a minimum of six bits.
vec4 OWN(q45_k)(uint at, uint j)
{
    uint part = j / 32, shift = part % 4 * 8;
    uvec3 b = (uvec3(OWN(u32)(at + 4), OWN(u32)(at + 8), OWN(u32)(at + 12)) >> shift) & 0xff;
    uvec2 factors = part < 4 ? b.xy & 63 : uvec2(b.z & 15, b.z >> 4) | (b.xy >> 6) << 4;
    uvec4 q = OWN(fields)(at + OWN(size) - 128 + j / 64 * 32 + j % 32, part % 2 * 4, 15);
    if (OWN(type) == TYPE_Q5_K)
        q |= OWN(fields)(at + 16 + j % 32, part, 1) << 4;
    vec2 scaled = unpackHalf2x16(OWN(u32)(at)) * vec2(factors);
    return scaled.x * vec4(q) - scaled.y;
}

// TQ1_0: a byte is a fraction whose digits in base 3 are the values, in runs of 32, 16 and 4 bytes.
vec4 OWN(tq1)(uint at, uint j)
{
    uvec3 run = j < 160 ? uvec3(0, 0, 5) : j < 240 ? uvec3(160, 32, 4) : uvec3(240, 48, 2);
    uint digit = (j - run.x) >> run.z, place = (j - run.x) & ((1u << run.z) - 1);
    uint power = digit < 4 ? (0x1b090301u >> (digit * 8)) & 0xff : 81;
    uvec4 q = ((split_bytes(OWN(u32)(at + run.y + place)) * power) & 0xff) * 3 >> 8;
    return OWN(f16)(at + 52) * (vec4(q) - 1);
}

// Values j to j + 3 of a block of 256.
vec4 OWN(large_block)(uint at, uint j)
{
    uint part = j / 16;
    if (OWN(type) == TYPE_Q2_K) {
        uint b = OWN(u8)(at + part);
        vec2 scaled = unpackHalf2x16(OWN(u32)(at + 80)) * vec2(b & 15, b >> 4);
        return scaled.x * vec4(OWN(crumbs)(at + 16, j)) - scaled.y;
    }
    if (OWN(type) == TYPE_Q3_K) {
        uint low = (OWN(u8)(at + 96 + part % 8) >> (part / 8 * 4)) & 15;
        uint high = (OWN(u8)(at + 104 + part % 4) >> (part / 4 * 2)) & 3;
        uvec4 q = OWN(crumbs)(at + 32, j) | OWN(fields)(at + j % 32, j / 32, 1) << 2;
        return OWN(f16)(at + 108) * (float(low | high << 4) - 32) * (vec4(q) - 4);
    }
    if (OWN(type) == TYPE_Q6_K) {
        uvec4 q = OWN(fields)(at + j / 128 * 64 + j % 64, j / 64 % 2 * 4, 15) |
                  OWN(crumbs)(at + 128, j) << 4;
        return OWN(f16)(at + 208) * signed_bytes(OWN(u8)(at + 192 + part)).x * (vec4(q) - 32);
    }
    if (OWN(type) == TYPE_IQ4_XS) {
        uint low = (OWN(u32)(at + 4) >> (j / 32 * 4)) & 15;
        uint high = (OWN(u16)(at + 2) >> (j / 32 * 2)) & 3;
        return OWN(f16)(at) * (float(low | high << 4) - 32) *
               look_up(IQ4_LEVELS, OWN(nibbles)(at + 8 + j / 32 * 16, j));
    }
    if (OWN(type) == TYPE_TQ2_0)
        return OWN(f16)(at + 64) * (vec4(OWN(crumbs)(at, j)) - 1);
    if (OWN(type) == TYPE_TQ1_0)
        return OWN(tq1)(at, j);
    return OWN(q45_k)(at, j);
}

// Q1_0 and Q2_0: a scale, then codes of one or two bits in the order of the values.
vec4 OWN(packed_block)(uint at, uint j)
{
    const uint width = OWN(type) == TYPE_Q1_0 ? 1 : 2;
    uvec4 shifts = (j + uvec4(0, 1, 2, 3)) * width % 8;
    uvec4 q = (uvec4(OWN(u8)(at + 2 + j * width / 8)) >> shifts) & (2 * width - 1);
    return OWN(f16)(at) * (vec4(q) * (3 - width) - 1);
}

// Elements k to k + 3 of a row of `width` elements that lie `step` bytes apart. k is a multiple of
// 4 and less than `width`; what lies past the end reads as 0.
vec4 OWN(plain4)(uint row, uint step, uint k, uint width)
{
    uint at = row + k * step;
    if (OWN(wide) && OWN(type) == TYPE_F32)
        return uintBitsToFloat(OWN(quads)[at / 16]);
    if (OWN(wide)) {
        uvec2 bits = OWN(pairs)[at / 8];
        if (OWN(type) == TYPE_F16)
            return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
        return uintBitsToFloat((bits.xxyy << uvec4(16, 0, 16, 0)) & 0xffff0000u);
    }
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++)
        values[i] = OWN(load)(at + min(i, width - 1 - k) * step);
    return mix(vec4(0), values, lessThan(k + uvec4(0, 1, 2, 3), uvec4(width)));
}

// The same for any type; `step` is from block to block.
vec4 OWN(load4)(uint row, uint step, uint k, uint width)
{
    uint at = row + k / OWN(block) * step;
    return OWN(block) == 32    ? OWN(small_block)(at, k % 32)
           : OWN(block) == 256 ? OWN(large_block)(at, k % 256)
           : OWN(block) > 1    ? OWN(packed_block)(at, k % OWN(block))
                               : OWN(plain4)(row, step, k, width);
}

// Element k of a row.
float OWN(element)(uint row, uint step, uint k)
{
    return OWN(block) == 1 ? OWN(load)(row + k * step) : OWN(load4)(row, step, k & ~3u, ~0u)[k % 4];
}

#undef OWN
#undef OWN_SLOT

// What every kernel shares: specialisation constants, the grid, and access to tensors.
//
// A kernel declares its push constants as `p`, starting with COMMON_PUSH, and then each binding
// with SOURCE or RESULT. Addresses and strides are in bytes.
//
// A replacement (--kernel) gets the inputs of the source that it stands for:
// - Bindings: storage buffers in set 0, each from the aligned offset at or before its tensor to the
//   tensor's end. An absent operand repeats binding 0.
// - Push constants: COMMON_PUSH, then the rest of that source's Push block. `ne` are shapes, and
//   `nb` strides, which are 0 along a dimension of one element.
// - Specialisation constants, numbered in codes.h: threads per workgroup, the op, flags, a size
//   (of a state, or the number of ADDs), the threads that share a row, and each binding's format.
// - The grid that the source's first comment states.
// No kernel may depend on the subgroup size.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : require

#include "codes.h"

layout(local_size_x_id = ID_THREADS) in;
layout(constant_id = ID_OP) const uint OP = 0;
layout(constant_id = ID_FLAGS) const uint FLAGS = 0;
layout(constant_id = ID_SIZE) const uint SIZE = 1;
layout(constant_id = ID_LANES) const uint LANES = 1;

#define THREADS gl_WorkGroupSize.x
#define THREAD gl_LocalInvocationID.x
#define HAS(flag) ((FLAGS & flag) != 0)
#define INFINITY uintBitsToFloat(0x7f800000)

// A binding begins at an aligned offset. `starts` has a byte per binding: how far behind that the
// tensor's first element lies. `count` is the number of work items; the grid may have more.
#define COMMON_PUSH uvec3 starts; uint count

// A grid that is too long for one dimension is folded into two.
uint group_index()
{
    return gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x;
}

uint thread_index()
{
    return group_index() * THREADS + THREAD;
}

uvec4 coordinates(uint index, uvec4 ne)
{
    uint row = index / ne.x, plane = row / ne.y;
    return uvec4(index % ne.x, row % ne.y, plane % ne.z, plane / ne.z);
}

// The first element of a row.
uvec4 row_coordinates(uint row, uvec4 ne)
{
    return coordinates(row, uvec4(1, ne.yzw));
}

uint address(uvec4 i, uvec4 nb)
{
    return i.x * nb.x + i.y * nb.y + i.z * nb.z + i.w * nb.w;
}

uint shift_to_nearest_even(uint bits, uint shift)
{
    return (bits + (1u << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

// packHalf2x16 may round either way; ggml rounds to the nearest, ties to even.
uint to_half(float value)
{
    uint bits = floatBitsToUint(value), size = bits & 0x7fffffff, exponent = size >> 23;
    uint normal = min(shift_to_nearest_even(size - (112u << 23), 13), 0x7c00);
    uint tiny = shift_to_nearest_even((size & 0x7fffff) | 0x800000, clamp(126 - exponent, 1, 25));
    return ((bits >> 16) & 0x8000) | (size > 0x7f800000 ? 0x7e00 : exponent > 112 ? normal : tiny);
}

uint to_bfloat(float value)
{
    uint bits = floatBitsToUint(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? (bits >> 16) | 0x40 : shift_to_nearest_even(bits, 16);
}

float from_half(uint bits)
{
    return unpackHalf2x16(bits).x;
}

#define BINDING(slot, t, access) \
    layout(binding = slot) access buffer t##_32 { uint t##_words[]; }; \
    layout(binding = slot) access buffer t##_16 { uint16_t t##_halves[]; }; \
    layout(constant_id = ID_FORMAT + slot) const uint t##_format = 0x10400; \
    const uint t##_type = t##_format & 0xff; \
    const uint t##_size = (t##_format >> 8) & 0xff; \
    const uint t##_block = (t##_format >> 16) & 0xfff; \
    const bool t##_wide = (t##_format & FORMAT_WIDE) != 0; \
    uint t##_start() { return (p.starts[slot / 4] >> (slot % 4 * 8)) & 0xff; } \
    uint t##_at(uvec4 i, uvec4 nb) { return t##_start() + address(i, nb); }

// t_load reads an element of a type without blocks. t_index reads an I32 or I64, and gives all ones
// for one that does not fit.
#define SOURCE(slot, t) \
    BINDING(slot, t, readonly) \
    float t##_load(uint at) { \
        if (t##_type == TYPE_F16) return from_half(uint(t##_halves[at / 2])); \
        if (t##_type == TYPE_BF16) return uintBitsToFloat(uint(t##_halves[at / 2]) << 16); \
        if (t##_type == TYPE_I32) return float(int(t##_words[at / 4])); \
        return uintBitsToFloat(t##_words[at / 4]); \
    } \
    uint t##_index(uint at) { \
        if (t##_type == TYPE_I64 && t##_words[at / 4 + 1] != 0) return ~0u; \
        return t##_words[at / 4]; \
    }

#define RESULT(slot, t) \
    BINDING(slot, t, writeonly) \
    void t##_store(uint at, float value) { \
        if (t##_type == TYPE_F16) t##_halves[at / 2] = uint16_t(to_half(value)); \
        else if (t##_type == TYPE_BF16) t##_halves[at / 2] = uint16_t(to_bfloat(value)); \
        else if (t##_type == TYPE_I32) t##_words[at / 4] = uint(int(value)); \
        else t##_words[at / 4] = floatBitsToUint(value); \
    }

// Copies one block between tensors of one type, bit for bit.
#define MOVE(to, to_at, from, from_at) \
    if (to##_size % 4 == 0) { \
        for (uint w = 0; w < to##_size / 4; w++) \
            to##_words[(to_at) / 4 + w] = from##_words[(from_at) / 4 + w]; \
    } else { \
        for (uint w = 0; w < to##_size / 2; w++) \
            to##_halves[(to_at) / 2 + w] = uint16_t(uint(from##_halves[(from_at) / 2 + w])); \
    }

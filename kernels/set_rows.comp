#version 450
#extension GL_GOOGLE_include_directive : require
// Row (r, s, t) of a goes to row (ids[r, s, t], s, t) of the result, a thread per block of the
// result's type. `ids` repeats along s and t. A row whose index is outside the result is dropped.
#include "common.glsl"
#include "blocks.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 a_ne, a_nb, ids_ne, ids_nb, result_nb;
    uint first_row, rows; // the part of the result that is bound
} p;

SOURCE(0, a)
SOURCE(1, ids)
RESULT(2, result)

uint block_at;

float input_value(uint j)
{
    return a_load(block_at + j * p.a_nb.x);
}

#include "encode.glsl"

void main()
{
    if (thread_index() >= p.count)
        return;
    const uvec4 block = uvec4(result_block, 1, 1, 1);
    uvec4 i = coordinates(thread_index(), p.a_ne / block);
    uint row = ids_index(ids_at(uvec4(i.yzw, 0) % p.ids_ne, p.ids_nb)) - p.first_row;
    block_at = a_at(i * block, p.a_nb);
    if (row < p.rows)
        store_block(result_at(uvec4(i.x, row, i.zw), p.result_nb));
}

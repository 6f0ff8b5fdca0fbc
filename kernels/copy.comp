#version 450
#extension GL_GOOGLE_include_directive : require
// Copies elements in their logical order between any two shapes, a thread per block of the result.
#include "common.glsl"
#include "blocks.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 result_ne, result_nb, a_ne, a_nb;
} p;

SOURCE(0, a)
RESULT(1, result)

#define OWN(name) a_##name
#define OWN_SLOT 0
#include "decode.glsl"

float input_value(uint j)
{
    return a_load(a_at(coordinates(thread_index() * result_block + j, p.a_ne), p.a_nb));
}

#include "encode.glsl"

void main()
{
    if (thread_index() >= p.count)
        return;
    const uvec4 block = uvec4(result_block, 1, 1, 1);
    uint to = result_at(coordinates(thread_index(), p.result_ne / block), p.result_nb);
    if (a_type == result_type) {
        uint from = a_at(coordinates(thread_index(), p.a_ne / block), p.a_nb);
        MOVE(result, to, a, from)
    } else if (a_block > 1) {
        uvec4 i = coordinates(thread_index(), p.a_ne);
        result_store(to, a_element(a_at(uvec4(0, i.yzw), p.a_nb), p.a_nb.x, i.x));
    } else {
        store_block(to);
    }
}

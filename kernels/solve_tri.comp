#version 450
#extension GL_GOOGLE_include_directive : require
// Solves a x = b for a lower triangular a by forward substitution, a thread per column of x.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, b_nb;
} p;

SOURCE(0, a)
SOURCE(1, b)
BINDING(2, result, coherent)

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), uvec4(p.ne.x, 1, p.ne.zw));
    uint column = result_at(i, p.result_nb);
    for (; i.y < p.ne.y; i.y++) {
        uint row = a_at(uvec4(0, i.yzw), p.a_nb);
        float rest = b_load(b_at(i, p.b_nb));
        for (uint k = 0; k < i.y; k++)
            rest -= a_load(row + k * p.a_nb.x) *
                    uintBitsToFloat(result_words[(column + k * p.result_nb.y) / 4]);
        result_words[(column + i.y * p.result_nb.y) / 4] =
            floatBitsToUint(rest / a_load(row + i.y * p.a_nb.x));
    }
}

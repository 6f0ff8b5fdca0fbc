#version 450
#extension GL_GOOGLE_include_directive : require
// The indices that sort each row, a thread per element: an element's place is the number of those
// that come before it. Equal values keep their order. Flags: DESCENDING.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 a_ne, a_nb, result_nb;
    uint kept; // the length of a row of the result
} p;

SOURCE(0, a)
RESULT(1, result)

// Orders all bit patterns, so that the result is a permutation even of a row with NaNs.
uint key(uint row, uint k)
{
    uint bits = floatBitsToUint(a_load(row + min(k, p.a_ne.x - 1) * p.a_nb.x));
    uint rising = bits >= 0x80000000u ? -bits : bits | 0x80000000u;
    return HAS(DESCENDING) ? ~rising : rising;
}

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.a_ne);
    uint row = a_at(uvec4(0, i.yzw), p.a_nb), own = key(row, i.x), place = 0;
    for (uint first = 0; first < p.a_ne.x && place < p.kept; first += 8) {
        [[unroll]] for (uint e = 0; e < 8; e++) {
            uint k = first + e, other = key(row, k);
            place += uint(k < p.a_ne.x && other < own) + uint(k < i.x && other == own);
        }
    }
    if (place < p.kept)
        result_words[result_at(uvec4(place, i.yzw), p.result_nb) / 4] = i.x;
}

#version 450
#extension GL_GOOGLE_include_directive : require
// Each channel's row of a, convolved with its own taps, a thread per channel and token.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, taps_nb; // ne: channels, tokens, sequences
    uint tap_count;
} p;

SOURCE(0, a)
SOURCE(1, taps)
RESULT(2, result)

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne);
    uint window = a_at(i.yxzw, p.a_nb), own = taps_at(uvec4(0, i.x, 0, 0), p.taps_nb);
    float sum = 0;
    for (uint k = 0; k < p.tap_count; k++)
        sum += a_load(window + k * p.a_nb.x) * taps_load(own + k * p.taps_nb.x);
    result_store(result_at(i, p.result_nb), sum);
}

#version 450
#extension GL_GOOGLE_include_directive : require
// Rotary position embedding, a thread per pair of elements. OP is ggml's mode.
// WITH_FACTOR divides each frequency by its entry in `factors`.
#include "common.glsl"
#include "maths.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb;
    uvec4 sections;    // pairs that follow each of the four positions of a token
    uint pairs, first; // how many pairs turn, and the element where they start
    float log2_step;   // from one pair's frequency to the next
    float interpolation, extrapolation, magnitude, ramp_start, ramp_length; // YaRN
} p;

SOURCE(0, a)
SOURCE(1, positions)
SOURCE(2, factors)
RESULT(3, result)

const uint ADJACENT = 0, SECTIONS = 8, VISION = 24, INTERLEAVED = 40;

// Which of a token's positions turns a pair, and the number of its frequency.
uvec2 axis_and_step(uint pair)
{
    if ((OP & SECTIONS) == 0)
        return uvec2(0, pair);
    uvec4 s = p.sections, starts = uvec4(0, s.x, s.x + s.y, s.x + s.y + s.z);
    uint sector = pair % (starts.w + s.w);
    if (OP == INTERLEAVED)
        return uvec2(sector < 3 * s[sector % 3] ? sector % 3 : 3, pair);
    uint axis = uint(sector >= starts.y) + uint(sector >= starts.z) + uint(sector >= starts.w);
    return uvec2(axis, OP == VISION ? sector - starts[axis] : pair);
}

float angle_of(uint pair, uint token)
{
    uvec2 choice = axis_and_step(pair);
    float position = positions_load(positions_start() + (choice.x * p.ne.z + token) * 4);
    float angle = position * exp2(float(choice.y) * p.log2_step);
    if (HAS(WITH_FACTOR))
        angle /= factors_load(factors_start() + pair * factors_size);
    float ramp = 1 - clamp((float(pair) - p.ramp_start) / p.ramp_length, 0, 1);
    return wrap_angle(angle * mix(p.interpolation, 1, ramp * p.extrapolation));
}

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), uvec4(p.ne.x / 2, p.ne.yzw));
    uint pair = i.x;
    bool turns = pair < p.pairs;
    uvec2 k = p.first + (OP == ADJACENT ? 2 * pair + uvec2(0, 1) : pair + uvec2(0, p.pairs));
    if (!turns) {
        k = 2 * (pair - p.pairs) + uvec2(0, 1);
        k += uvec2(greaterThanEqual(k, uvec2(p.first))) * 2 * p.pairs;
    }
    uvec2 from = a_at(uvec4(0, i.yzw), p.a_nb) + k * p.a_nb.x;
    uvec2 to = result_at(uvec4(0, i.yzw), p.result_nb) + k * p.result_nb.x;

    vec2 x = vec2(a_load(from.x), a_load(from.y));
    if (turns) {
        float angle = angle_of(pair, i.z), c = cos(angle), s = sin(angle);
        x = p.magnitude * vec2(x.x * c - x.y * s, x.x * s + x.y * c);
    }
    result_store(to.x, x.x);
    result_store(to.y, x.y);
}

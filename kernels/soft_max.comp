#version 450
#extension GL_GOOGLE_include_directive : require
// softmax(a * scale + slope * mask), a workgroup per row. A head's sink joins the sum only.
// Flags: WITH_MASK, WITH_SINKS.
#include "common.glsl"
#include "group.glsl"
#include "maths.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, mask_ne, mask_nb;
    float scale, max_bias;
    uint first_head, heads; // dimension 2 may be a part of all heads
} p;

SOURCE(0, a)
SOURCE(1, mask)
SOURCE(2, sinks)
RESULT(3, result)

uint row, mask_row;
float slope;

float logit(uint k)
{
    precise float x = a_load(row + k * p.a_nb.x) * p.scale;
    if (HAS(WITH_MASK))
        x += slope * mask_load(mask_row + k * p.mask_nb.x);
    return x;
}

void main()
{
    if (group_index() >= p.count)
        return;
    uvec4 i = row_coordinates(group_index(), p.ne);
    row = a_at(i, p.a_nb);
    mask_row = mask_at(i % p.mask_ne, p.mask_nb);
    slope = alibi_slope(p.max_bias, p.first_head + i.z, p.heads);
    float sink = HAS(WITH_SINKS) ? sinks_load(sinks_start() + i.z * sinks_size) : -INFINITY;

    float most = sink, sum = 0;
    for (uint k = THREAD; k < p.ne.x; k += THREADS)
        most = max(most, logit(k));
    most = group_max(most);
    for (uint k = THREAD; k < p.ne.x; k += THREADS)
        sum += exp(logit(k) - most);
    sum = group_sum(sum) + (HAS(WITH_SINKS) ? exp(sink - most) : 0);

    uint to = result_at(i, p.result_nb);
    for (uint k = THREAD; k < p.ne.x; k += THREADS)
        result_store(to + k * p.result_nb.x, exp(logit(k) - most) / sum);
}

#version 450
#extension GL_GOOGLE_include_directive : require
// softmax(q k' * scale + slope * mask) v, a workgroup per query and head. Keys are taken a tile at
// a time, a thread each, and the running sums are rescaled whenever the largest logit grows.
// Flags: WITH_MASK, WITH_SINKS.
#include "common.glsl"
#include "blocks.glsl"
#include "group.glsl"
#include "maths.glsl"

// Each choice that might be faster or slower on some device is one bit, so that it can be checked
// and timed by itself. Quantised keys and values are always decoded four at a time.
layout(constant_id = ID_VARIANT) const uint VARIANT = 7;
layout(constant_id = ID_VARIANT_BIT + 0) const uint VECTOR_MULTIPLY = 1;
layout(constant_id = ID_VARIANT_BIT + 1) const uint VECTOR_MULTIPLY_ADD = 2;
layout(constant_id = ID_VARIANT_BIT + 2) const uint SKIP_MASKED_TILES = 4;

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne; // keys, queries, heads, batches
    uvec4 q_nb, k_nb, v_nb, mask_nb;
    // Two numbers of 16 bits each: the lengths of a key and a value; then dimensions 2 and 3 of
    // k, v and the mask.
    uint widths, k_ne, v_ne, mask_ne;
    float scale, max_bias, softcap;
} p;

SOURCE(0, q)
SOURCE(1, k)
SOURCE(2, v)
SOURCE(3, mask)
SOURCE(4, sinks)
RESULT(5, result)

#define OWN(name) k_##name
#define OWN_SLOT 1
#include "decode.glsl"
#define OWN(name) v_##name
#define OWN_SLOT 2
#include "decode.glsl"

shared vec4 query[ATTENTION_MAX_KEY / 4];
shared float weights[THREADS];
shared vec4 outputs[THREADS];

uvec2 two(uint packed)
{
    return uvec2(packed & 0xffff, packed >> 16);
}

float query_times(uint key)
{
    uint width = two(p.widths).x;
    float sum = 0;
    if ((VARIANT & VECTOR_MULTIPLY) != 0 || k_block > 1) {
        for (uint d = 0; d < width; d += 4)
            sum += dot(query[d / 4], k_load4(key, p.k_nb.x, d, width));
    } else {
        for (uint d = 0; d < width; d++)
            sum += query[d / 4][d % 4] * k_load(key + d * p.k_nb.x);
    }
    sum *= p.scale;
    return p.softcap != 0 ? p.softcap * precise_tanh(sum / p.softcap) : sum;
}

// Adds elements d to d + 3 of a value. A masked one may hold anything, so it counts as zeros.
vec4 add_value(vec4 sum, float weight, uint value, uint d)
{
    uint width = two(p.widths).y;
    vec4 more = sum;
    if ((VARIANT & VECTOR_MULTIPLY_ADD) != 0 || v_block > 1) {
        more += weight * v_load4(value, p.v_nb.x, d, width);
    } else {
        [[unroll]] for (uint e = 0; e < 4; e++)
            more[e] += weight * v_load(value + min(d + e, width - 1) * p.v_nb.x);
    }
    return weight != 0 ? more : sum;
}

void main()
{
    if (group_index() >= p.count)
        return;
    uvec4 i = row_coordinates(group_index(), p.ne);
    uvec2 width = two(p.widths);
    for (uint d = THREAD; d < (width.x + 3) / 4 * 4; d += THREADS)
        query[d / 4][d % 4] = d < width.x ? q_load(q_at(uvec4(d, i.yzw), p.q_nb)) : 0;
    barrier();

    uint keys = k_at(uvec4(0, 0, i.zw / (p.ne.zw / two(p.k_ne))), p.k_nb);
    uint values = v_at(uvec4(0, 0, i.zw / (p.ne.zw / two(p.v_ne))), p.v_nb);
    uint masks = mask_at(uvec4(0, i.y, i.zw % two(p.mask_ne)), p.mask_nb);
    float slope = alibi_slope(p.max_bias, i.z, p.ne.z);

    // For the values, threads form teams: a team shares out one value, four elements each.
    uint quads = (width.y + 3) / 4, teams = THREADS / quads;
    uint team = THREAD / quads, d = THREAD % quads * 4;

    float most = HAS(WITH_SINKS) ? sinks_load(sinks_start() + i.z * sinks_size) : -INFINITY;
    float total = HAS(WITH_SINKS) && THREAD == 0 ? 1 : 0;
    vec4 sum = vec4(0);
    for (uint first = 0; first < p.ne.x; first += THREADS) {
        uint key = first + THREAD;
        float logit = -INFINITY;
        if (key < p.ne.x)
            logit = HAS(WITH_MASK) ? slope * mask_load(masks + key * p.mask_nb.x) : 0;
        if (logit != -INFINITY)
            logit += query_times(keys + key * p.k_nb.y);

        float tile_most = group_max(isnan(logit) ? INFINITY : logit);
        float kept = tile_most > most ? exp(most - tile_most) : 1;
        most = max(most, tile_most);
        float weight = logit != -INFINITY ? exp(logit - most) : 0;
        total = total * kept + weight;
        sum *= kept;
        weights[THREAD] = weight;
        barrier();

        bool skipped = (VARIANT & SKIP_MASKED_TILES) != 0 && tile_most == -INFINITY;
        uint count = skipped || team >= teams ? 0 : min(THREADS, p.ne.x - first);
        for (uint j = team; j < count; j += teams)
            sum = add_value(sum, weights[j], values + (first + j) * p.v_nb.y, d);
    }

    outputs[THREAD] = sum;
    total = group_sum(total);
    uint to = result_start() + ((i.w * p.ne.y + i.y) * p.ne.z + i.z) * width.y * result_size;
    for (uint e = THREAD; e < width.y; e += THREADS) {
        float value = 0;
        for (uint t = 0; t < teams; t++)
            value += outputs[t * quads + e / 4][e % 4];
        result_store(to + e * result_size, total != 0 ? value / total : 0);
    }
}

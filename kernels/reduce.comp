#version 450
#extension GL_GOOGLE_include_directive : require
// Sums, running sums and the place of the largest value: a workgroup per row; SUM has just one.
#include "common.glsl"
#include "group.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 a_ne, a_nb, result_nb;
} p;

SOURCE(0, a)
RESULT(1, result)

shared float run_sums[THREADS];

// Each thread takes one run of the row, and starts from the sum of the runs before it.
void running_sum(uint row, uint to)
{
    uint run = (p.a_ne.x + THREADS - 1) / THREADS;
    uint first = THREAD * run, end = min(first + run, p.a_ne.x);
    float sum = 0;
    for (uint k = first; k < end; k++)
        sum += a_load(row + k * p.a_nb.x);
    run_sums[THREAD] = sum;
    barrier();
    sum = 0;
    for (uint t = 0; t < THREAD; t++)
        sum += run_sums[t];
    for (uint k = first; k < end; k++) {
        sum += a_load(row + k * p.a_nb.x);
        result_store(to + k * p.result_nb.x, sum);
    }
}

// The last of equal values wins, as on ggml's CPU backend.
float place_of_largest(uint row)
{
    float most = -INFINITY, place = 0;
    for (uint k = THREAD; k < p.a_ne.x; k += THREADS) {
        float x = a_load(row + k * p.a_nb.x);
        place = x >= most ? float(k) : place;
        most = max(most, x);
    }
    return group_max(group_max(most) == most ? place : 0);
}

float total(uint row)
{
    uint count = p.a_ne.x * (OP == OP_SUM ? p.a_ne.y * p.a_ne.z * p.a_ne.w : 1);
    float sum = 0;
    for (uint k = THREAD; k < count; k += THREADS)
        sum += a_load(OP == OP_SUM ? a_at(coordinates(k, p.a_ne), p.a_nb) : row + k * p.a_nb.x);
    return group_sum(sum) / (OP == OP_MEAN ? float(count) : 1);
}

void main()
{
    if (group_index() >= p.count)
        return;
    uvec4 i = row_coordinates(group_index(), p.a_ne);
    uint row = a_at(i, p.a_nb), to = result_at(OP == OP_ARGMAX ? i.yxzw : i, p.result_nb);
    if (OP == OP_CUMSUM) {
        running_sum(row, to);
    } else {
        float value = OP == OP_ARGMAX ? place_of_largest(row) : total(row);
        if (THREAD == 0)
            result_store(to, value);
    }
}

#version 450
#extension GL_GOOGLE_include_directive : require
// result = OP(a) * factor + addend, a workgroup per row. Factor and addend are broadcast.
// Flags: WITH_FACTOR, WITH_ADDEND.
#include "common.glsl"
#include "group.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, factor_ne, factor_nb, addend_ne;
    uvec3 addend_nb; // of dimensions 1 to 3: its rows are contiguous
    float epsilon;
} p;

SOURCE(0, a)
SOURCE(1, factor)
SOURCE(2, addend)
RESULT(3, result)

void main()
{
    if (group_index() >= p.count)
        return;
    uvec4 i = row_coordinates(group_index(), p.ne);
    uint row = a_at(i, p.a_nb), width = p.ne.x;
    if (OP == OP_GROUP_NORM) // the last group ends with its batch
        width = min(width, (p.a_nb.z - i.y * p.a_nb.y) / a_size);

    float mean = 0, squares = 0;
    if (OP == OP_NORM || OP == OP_GROUP_NORM) {
        for (uint k = THREAD; k < width; k += THREADS)
            mean += a_load(row + k * p.a_nb.x);
        mean = group_sum(mean) / float(width);
    }
    for (uint k = THREAD; k < width; k += THREADS) {
        float x = a_load(row + k * p.a_nb.x) - mean;
        squares += x * x;
    }
    squares = group_sum(squares);
    float scale = OP == OP_L2_NORM ? 1 / max(sqrt(squares), p.epsilon)
                                   : inversesqrt(squares / float(width) + p.epsilon);

    uint to = result_at(i, p.result_nb);
    uint factors = factor_at(i % p.factor_ne, p.factor_nb);
    uint addends = addend_at(i % p.addend_ne, uvec4(0, p.addend_nb));
    for (uint k = THREAD; k < width; k += THREADS) {
        precise float y = (a_load(row + k * p.a_nb.x) - mean) * scale;
        if (HAS(WITH_FACTOR))
            y *= factor_load(factors + k % p.factor_ne.x * p.factor_nb.x);
        if (HAS(WITH_ADDEND))
            y += addend_load(addends + k % p.addend_ne.x * addend_size);
        result_store(to + k * p.result_nb.x, y);
    }
}

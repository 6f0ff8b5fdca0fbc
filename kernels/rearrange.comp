#version 450
#extension GL_GOOGLE_include_directive : require
// Ops that take each element of the result from some place in a or b, a thread per element.
// Flags: CIRCULAR, for PAD.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_ne, a_nb, b_ne, b_nb;
    // CONCAT: where b starts. PAD: where a starts. SET and ACC: the offset of b's place in the
    // result, then the strides of that place, in rising order.
    uvec4 place;
} p;

SOURCE(0, a)
SOURCE(1, b)
RESULT(2, result)

// The element of b that lands on byte `at` of the result; outside b if there is none.
uvec4 element_landing_on(uint at)
{
    if (at < p.place.x)
        return p.b_ne;
    uint rest = at - p.place.x;
    uvec4 i;
    [[unroll]] for (uint d = 3; d > 0; d--) {
        i[d] = rest / p.place[d];
        rest %= p.place[d];
    }
    i.x = rest / result_size;
    return i;
}

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne), in_a = i, in_b = p.b_ne;
    if (OP == OP_REPEAT)
        in_a = i % p.a_ne;
    if (OP == OP_CONCAT)
        in_b = i - p.place;
    if (OP == OP_PAD)
        in_a = HAS(CIRCULAR) ? (i + p.a_ne - p.place % p.a_ne) % p.a_ne : i - p.place;
    if (OP == OP_DIAG)
        in_a = uvec4(i.x, i.x != i.y, i.zw);
    if (OP == OP_SET || OP == OP_ACC)
        in_b = element_landing_on(address(i, p.result_nb));

    const bool has_b = OP == OP_CONCAT || OP == OP_SET || OP == OP_ACC;
    uint to = result_at(i, p.result_nb), from_a = a_at(in_a, p.a_nb), from_b = b_at(in_b, p.b_nb);
    if (has_b && all(lessThan(in_b, p.b_ne))) {
        if (OP == OP_ACC) {
            result_store(to, a_load(from_a) + b_load(from_b));
        } else {
            MOVE(result, to, b, from_b)
        }
    } else if (has_b || all(lessThan(in_a, p.a_ne))) {
        MOVE(result, to, a, from_a)
    } else {
        result_store(to, 0);
    }
}

#version 450
#extension GL_GOOGLE_include_directive : require
// Adds to each row of a the row of b that `ids` names, a thread per element.
#include "common.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, b_nb, ids_nb;
    uint b_rows;
} p;

SOURCE(0, a)
SOURCE(1, b)
SOURCE(2, ids)
RESULT(3, result)

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne);
    uint row = ids_index(ids_at(uvec4(i.yz, 0, 0), p.ids_nb));
    if (row < p.b_rows)
        result_store(result_at(i, p.result_nb),
                     a_load(a_at(i, p.a_nb)) + b_load(b_at(uvec4(i.x, row, 0, 0), p.b_nb)));
}

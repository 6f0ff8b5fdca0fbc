#version 450
#extension GL_GOOGLE_include_directive : require
// Row (r, s, t) of the result is row (ids[r, s, t], s, t) of the table, a thread per element.
// A row whose index is outside the table is left as it is.
#include "common.glsl"
#include "blocks.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, table_nb, ids_nb;
    uint first_row, rows; // the part of the table that is bound
} p;

SOURCE(0, table)
SOURCE(1, ids)
RESULT(2, result)

#define OWN(name) table_##name
#define OWN_SLOT 0
#include "decode.glsl"

void main()
{
    if (thread_index() >= p.count)
        return;
    uvec4 i = coordinates(thread_index(), p.ne);
    uint row = ids_index(ids_at(uvec4(i.yzw, 0), p.ids_nb)) - p.first_row;
    if (row >= p.rows)
        return;
    uint from = table_at(uvec4(0, row, i.zw), p.table_nb), to = result_at(i, p.result_nb);
    if (table_type == result_type) {
        MOVE(result, to, table, from + i.x * p.table_nb.x)
    } else {
        result_store(to, table_element(from, p.table_nb.x, i.x));
    }
}

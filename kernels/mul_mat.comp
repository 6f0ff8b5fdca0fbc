#version 450
#extension GL_GOOGLE_include_directive : require
// result[m, n] = the dot product of row m of a and row n of b, for each matrix of a batch.
//
// A workgroup computes PRODUCT_ROWS elements of one column; with TILED, a tile of TILE_ROWS by
// TILE_COLUMNS. Without TILED, WITH_ADDEND adds c, and WITH_IDS takes a's matrix from c[n, batch]
// and leaves the column as it is if there is no such matrix.
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "common.glsl"
#include "blocks.glsl"

layout(push_constant) uniform Push {
    COMMON_PUSH;
    uvec4 ne, result_nb, a_nb, b_nb;
    uvec4 c_nb;                 // a stride of 0 broadcasts
    uvec2 sharing;              // how many matrices of b use one of a, in dimensions 2 and 3
    uint depth, b_rows;         // the length of a row; b's rows repeat if there are ids
    uint first_expert, experts; // the matrices of a that are bound
} p;

SOURCE(0, a)
SOURCE(1, b)
SOURCE(2, c)
RESULT(3, result)

#define OWN(name) a_##name
#define OWN_SLOT 0
#include "decode.glsl"
#define OWN(name) b_##name
#define OWN_SLOT 1
#include "decode.glsl"

void finish(uvec4 i, float sum)
{
    if (i.x < p.ne.x && i.y < p.ne.y)
        result_store(result_at(i, p.result_nb), sum);
}

// Eight Q8_0 weights from k on, times eight values. Every other block is only aligned to two bytes;
// three loads cover both cases without a branch.
float q8_dot(uint row, uint k, vec4 low, vec4 high)
{
    uint block = row + k / 32 * p.a_nb.x, at = block + 2 + k % 32;
    uvec2 words = uvec2(a_words[at / 4], a_words[at / 4 + 1]);
    uvec2 shifted = words >> 16 | uvec2(words.y, a_u16(at + 6)) << 16;
    words = at % 4 == 0 ? words : shifted;
    return a_f16(block) * (dot(signed_bytes(words.x), low) + dot(signed_bytes(words.y), high));
}

shared vec4 partials[THREADS];

void column_product()
{
    uvec4 i = coordinates(group_index(), uvec4((p.ne.x - 1) / PRODUCT_ROWS + 1, p.ne.yzw));
    i.x *= PRODUCT_ROWS;
    uvec2 matrix = i.zw / p.sharing;
    if (HAS(WITH_IDS)) {
        matrix.x = c_index(c_at(uvec4(i.yz, 0, 0), p.c_nb)) - p.first_expert;
        if (matrix.x >= p.experts)
            return;
    }
    uvec4 rows = a_at(uvec4(0, 0, matrix), p.a_nb) +
                 min(i.x + uvec4(0, 1, 2, 3), p.ne.x - 1) * p.a_nb.y;
    uint column = b_at(uvec4(0, i.y % p.b_rows, i.zw), p.b_nb);

    // Fetched now, so that the wait for it is hidden.
    uvec4 own = i + uvec4(THREAD, 0, 0, 0);
    bool adds = HAS(WITH_ADDEND) && THREAD < PRODUCT_ROWS && own.x < p.ne.x;
    float addend = adds ? c_load(c_at(own, p.c_nb)) : 0;

    const uint step = a_type == TYPE_Q8_0 ? 8 : 4;
    vec4 sums = vec4(0);
    for (uint k = THREAD * step; k < p.depth; k += THREADS * step) {
        vec4 x = b_plain4(column, p.b_nb.x, k, p.depth);
        if (a_type == TYPE_Q8_0) {
            vec4 next = b_plain4(column, p.b_nb.x, k + 4, p.depth);
            [[unroll]] for (uint r = 0; r < PRODUCT_ROWS; r++)
                sums[r] += q8_dot(rows[r], k, x, next);
        } else {
            [[unroll]] for (uint r = 0; r < PRODUCT_ROWS; r++)
                sums[r] += dot(a_load4(rows[r], p.a_nb.x, k, p.depth), x);
        }
    }

    sums = subgroupAdd(sums);
    if (subgroupElect())
        partials[gl_SubgroupID] = sums;
    barrier();
    if (THREAD < PRODUCT_ROWS) {
        sums = vec4(0);
        [[dont_unroll]] for (uint s = 0; s < gl_NumSubgroups; s++)
            sums += partials[s];
        finish(own, sums[THREAD] + addend);
    }
}

const uint QUADS = TILE_DEPTH / 4;
shared vec4 a_tile[HAS(TILED) ? QUADS * TILE_ROWS : 1];
shared vec4 b_tile[HAS(TILED) ? QUADS * TILE_COLUMNS : 1];

// Each thread loads four values of two rows of a and of one row of b.
void load_tiles(uvec4 corner, uint first)
{
    uint quad = THREAD % QUADS, line = THREAD / QUADS, k = first + quad * 4;
    [[dont_unroll]] for (uint m = line; m < TILE_ROWS; m += TILE_THREADS / QUADS) {
        uint row = a_at(uvec4(0, min(corner.x + m, p.ne.x - 1), corner.zw / p.sharing), p.a_nb);
        a_tile[quad * TILE_ROWS + m] = k < p.depth ? a_load4(row, p.a_nb.x, k, p.depth) : vec4(0);
    }
    uint row = b_at(uvec4(0, min(corner.y + line, p.ne.y - 1), corner.zw), p.b_nb);
    b_tile[quad * TILE_COLUMNS + line] =
        k < p.depth ? b_plain4(row, p.b_nb.x, k, p.depth) : vec4(0);
}

// A thread has four by four elements, spread evenly over the tile.
void tile_product()
{
    const uvec4 tile = uvec4(TILE_ROWS, TILE_COLUMNS, 1, 1);
    const uvec2 spread = tile.xy / 4;
    uvec4 corner = coordinates(group_index(), (p.ne - 1) / tile + 1) * tile;
    uvec2 own = uvec2(THREAD % spread.x, THREAD / spread.x);

    mat4 sums = mat4(0);
    for (uint first = 0; first < p.depth; first += TILE_DEPTH) {
        load_tiles(corner, first);
        barrier();
        [[dont_unroll]] for (uint quad = 0; quad < QUADS; quad++) {
            mat4 rows, columns;
            [[unroll]] for (uint e = 0; e < 4; e++) {
                rows[e] = a_tile[quad * TILE_ROWS + own.x + e * spread.x];
                columns[e] = b_tile[quad * TILE_COLUMNS + own.y + e * spread.y];
            }
            sums += transpose(rows) * columns;
        }
        barrier();
    }
    [[dont_unroll]] for (uint e = 0; e < 16; e++)
        finish(corner + uvec4(own + uvec2(e % 4, e / 4) * spread, 0, 0), sums[e / 4][e % 4]);
}

void main()
{
    if (group_index() >= p.count)
        return;
    if (HAS(TILED))
        tile_product();
    else
        column_product();
}

// How to draw a valid node of each op.
#include "tests/support/node_maker.h"

#include "core/graph/values.h"

#include <math.h>

#define F32 UF_TYPE_F32
#define I32 UF_TYPE_I32
#define ONE_OF(m, ...)                                                                             \
    ((const double[]){__VA_ARGS__}[maker_pick(m, 0, UF_COUNT(((const double[]){__VA_ARGS__})) - 1)])

// Short, odd, a power of two or longer than a workgroup; whole blocks of m->type.
static int64_t any_width(maker *m)
{
    int64_t block = uf_type_of(m->type).block;
    if (block > 1)
        return block * maker_pick(m, 1, block > 32 ? 3 : 12);
    int64_t kind = maker_pick(m, 0, 3);
    return kind == 0 ? 1 << maker_pick(m, 3, 8) : maker_pick(m, 4, kind == 1 ? 1100 : 70);
}

static maker_shape any_shape(maker *m)
{
    maker_shape shape = SHAPE(any_width(m));
    for (int d = 1; d < UF_MAX_DIMS; d++)
        shape.ne[d] = maker_pick(m, 1, 6 - d);
    return shape;
}

// With each dimension from `first` on multiplied by 1 or 2.
static maker_shape multiple_of(maker *m, maker_shape shape, int first)
{
    for (int d = first; d < UF_MAX_DIMS; d++)
        shape.ne[d] *= maker_pick(m, 1, 2);
    return shape;
}

static void unary(maker *m)
{
    maker_shape shape = any_shape(m);
    bool positive = m->op == UF_OP_SQRT || m->op == UF_OP_LOG;
    maker_layout layout = m->op == UF_OP_SCALE || m->op == UF_OP_FILL ? DENSE : SPACED;
    *maker_source(m, 0, m->type, shape, layout) = (maker_content){UNIFORM, positive ? 0.01 : -5, 5};
    maker_output(m, m->type, shape);
}

static void with_parameters(maker *m)
{
    unary(m);
    int first = m->op == UF_OP_XIELU, count = first ? 4 : m->op == UF_OP_SCALE ? 2 : 1;
    for (int i = first; i < first + count; i++)
        maker_real(m, i, (double)maker_pick(m, -20, 20) / 7);
}

static void clamp(maker *m)
{
    unary(m);
    maker_real(m, 0, ONE_OF(m, -1.5, 0.25, -INFINITY));
    maker_real(m, 1, ONE_OF(m, 0.5, 3, INFINITY));
}

static void binary(maker *m)
{
    maker_shape small = any_shape(m), shape = multiple_of(m, small, 0);
    maker_source(m, 0, m->type, shape, m->op == UF_OP_ADD1 ? DENSE : SHUFFLED);
    maker_source(m, 1, maker_coin(m) ? m->type : F32, m->op == UF_OP_ADD1 ? SHAPE(1) : small,
                 SHUFFLED)
        ->low = m->op == UF_OP_DIV ? 0.2 : -1;
    maker_output(m, m->type, shape);
}

static void add_id(maker *m)
{
    maker_shape shape = any_shape(m);
    shape.ne[3] = 1;
    maker_source(m, 0, F32, shape, SPACED);
    maker_source(m, 1, F32, SHAPE(shape.ne[0], 8), SPACED);
    *maker_source(m, 2, I32, SHAPE(shape.ne[1], shape.ne[2]), SPACED) =
        (maker_content){DISTINCT, 0, 8};
    maker_output(m, F32, shape);
}

static void gated(maker *m)
{
    maker_shape shape = any_shape(m), in = shape;
    bool limited = m->op == UF_OP_SWIGLU_OAI || m->op == UF_OP_SWIGLU_CLAMP;
    bool split = limited || maker_coin(m);
    in.ne[0] *= split ? 1 : 2;
    for (int slot = 0; slot <= split; slot++)
        *maker_source(m, slot, m->type, in, SPACED) = (maker_content){UNIFORM, -5, 5};
    maker_int(m, 1, !split && maker_coin(m));
    if (m->op == UF_OP_SWIGLU_OAI)
        maker_real(m, 2, 1.702);
    if (limited)
        maker_real(m, 3, ONE_OF(m, 2, 7));
    maker_output(m, m->type, shape);
}

static void triangle(maker *m)
{
    maker_shape shape = any_shape(m);
    shape.ne[0] = shape.ne[1] = maker_pick(m, 2, 40);
    maker_source(m, 0, F32, shape, DENSE);
    maker_int(m, 0, maker_pick(m, 0, 3));
    maker_output(m, F32, shape);
}

// Small values make epsilon matter.
static void norm(maker *m)
{
    maker_shape shape = any_shape(m);
    bool grouped = m->op == UF_OP_GROUP_NORM;
    double size = ONE_OF(m, 1, 1, 1e-2, 1e-5);
    *maker_source(m, 0, F32, shape, grouped ? DENSE : SHUFFLED) =
        (maker_content){UNIFORM, -size, 2 * size};
    if (grouped)
        maker_int(m, 0, maker_pick(m, 1, shape.ne[2]));
    maker_real(m, grouped, ONE_OF(m, 0, 1e-6, 1e-4, 0.1, 1));
    maker_output(m, F32, shape);
}

static void sum(maker *m)
{
    maker_shape shape = any_shape(m);
    maker_source(m, 0, F32, shape, SHUFFLED)->low = -0.5;
    shape.ne[0] = m->op == UF_OP_CUMSUM ? shape.ne[0] : 1;
    maker_output(m, F32, m->op == UF_OP_SUM ? SHAPE(1) : shape);
}

static void sort(maker *m)
{
    maker_shape shape = any_shape(m);
    if (m->op == UF_OP_ARGMAX)
        shape.ne[2] = shape.ne[3] = 1;
    *maker_source(m, 0, F32, shape, DENSE) = (maker_content){DISTINCT, 0, 2 * (double)shape.ne[0]};
    maker_int(m, 0, m->op == UF_OP_ARGSORT && maker_coin(m));
    if (m->op == UF_OP_TOP_K)
        shape.ne[0] = maker_pick(m, 1, UF_MIN(shape.ne[0], 40));
    maker_output(m, I32, m->op == UF_OP_ARGMAX ? SHAPE(shape.ne[1]) : shape);
}

// `scores` has the shape keys, queries, heads, sequences.
static void mask_and_sinks(maker *m, int slot, uf_type_id type, maker_shape scores)
{
    if (maker_pick(m, 0, 3)) {
        maker_shape shape = scores;
        shape.ne[1] += maker_pick(m, 0, 3);
        for (int d = 2; d < UF_MAX_DIMS; d++)
            shape.ne[d] = maker_pick(m, 0, 2) ? 1 : shape.ne[d];
        maker_source(m, slot, type, shape, DENSE)->data = MASK;
        maker_real(m, 1, ONE_OF(m, 0, 0, 8));
    }
    if (!maker_pick(m, 0, 2))
        maker_source(m, slot + 1, F32, SHAPE(scores.ne[2]), DENSE)->high = 5;
}

static void soft_max(maker *m)
{
    maker_shape shape = any_shape(m);
    shape.ne[2] = maker_pick(m, 1, 7);
    *maker_source(m, 0, F32, shape, DENSE) = (maker_content){UNIFORM, -8, 8};
    maker_real(m, 0, ONE_OF(m, 1, 0.125, 20));
    mask_and_sinks(m, 1, m->type, shape);
    maker_output(m, F32, shape);
}

static void attention(maker *m)
{
    int64_t depth = (int64_t)ONE_OF(m, 32, 64, 96, 128);
    int64_t width = maker_pick(m, 0, 3) ? depth : 64, keys = (int64_t)ONE_OF(m, 5, 64, 113, 256);
    int64_t queries = (int64_t)ONE_OF(m, 1, 3, 19), shared = maker_pick(m, 1, 2);
    int64_t heads = shared * maker_pick(m, 1, 3), sequences = maker_pick(m, 1, 2);
    maker_source(m, 0, F32, SHAPE(depth, queries, heads, sequences), SHUFFLED);
    bool listed = m->latest && maker_coin(m);
    int64_t rows = listed ? 2 * keys : keys, caches = listed ? 1 : sequences;
    maker_source(m, 1, m->type, SHAPE(depth, rows, shared, caches), SHUFFLED);
    maker_source(m, 2, m->type, SHAPE(width, rows, shared, caches), SHUFFLED);
    maker_real(m, 0, 4 / sqrt((double)depth));
    maker_real(m, 2, ONE_OF(m, 0, 0, 1.5));
    maker_int(m, 3, (int64_t)ONE_OF(m, 0, 10));
    if (listed) {
        maker_source(m, 3, UF_TYPE_F16, SHAPE(keys, queries, 1, sequences), DENSE)->data = MASK;
        *maker_source(m, 5, I32, SHAPE(keys, sequences), DENSE) =
            (maker_content){DISTINCT, 0, (double)rows};
    } else {
        mask_and_sinks(m, 3, UF_TYPE_F16, SHAPE(keys, queries, heads, sequences));
        maker_int(m, 4, m->latest ? keys : 0);
    }
    maker_output(m, F32, SHAPE(width, heads, queries, sequences));
}

static void rope(maker *m)
{
    maker_shape shape = any_shape(m);
    shape.ne[0] = 16 * maker_pick(m, 1, 8);
    int64_t mode = (int64_t)ONE_OF(m, 0, 2, 8, 24, 40), sectioned = mode & 8;
    int64_t dims = mode == 24 || maker_coin(m) ? shape.ne[0] / 2 : shape.ne[0];
    maker_source(m, 0, m->type, shape, SHUFFLED);
    *maker_source(m, 1, I32, SHAPE(shape.ne[2] * (sectioned ? 4 : 1)), DENSE) =
        (maker_content){UNIFORM, 0, 300};
    if (maker_coin(m))
        *maker_source(m, 2, F32, SHAPE(shape.ne[0] / 2), DENSE) = (maker_content){UNIFORM, 0.9, 4};
    maker_int(m, 1, dims);
    maker_int(m, 2, mode);
    maker_int(m, 4, (int64_t)ONE_OF(m, 0, 512, 4096));
    maker_real(m, 5, ONE_OF(m, 1e4, 1e6));
    maker_real(m, 6, ONE_OF(m, 1, 0.25));
    maker_real(m, 7, ONE_OF(m, 0, 1, 0.7));
    maker_real(m, 8, ONE_OF(m, 1, 1.4));
    maker_real(m, 9, 32);
    maker_real(m, 10, 1);
    if (m->latest && mode != 24)
        maker_int(m, 15, 2 * maker_pick(m, 0, (shape.ne[0] - dims) / 2));
    for (int axis = 0; sectioned && axis < 4; axis++)
        maker_int(m, 11 + axis, mode == 24 ? dims / 2 : maker_pick(m, axis < 3, dims / 4));
    maker_output(m, m->type, shape);
}

static void copy(maker *m)
{
    maker_shape shape = any_shape(m), out = shape;
    uf_type_id from = m->type, to = m->type;
    int64_t way = m->op == UF_OP_CPY ? maker_pick(m, 0, 2) : 0;
    if (way)
        *(way == 1 && uf_can_encode(to) ? &from : &to) = F32;
    bool blocks = uf_type_of(m->type).block > 1;
    // ggml's CPU copy overruns its output if it has to reshape strided blocks.
    if (m->op != UF_OP_DUP && !(blocks && from == to) && maker_coin(m))
        out = blocks ? SHAPE(shape.ne[0], shape.ne[2], shape.ne[3], shape.ne[1])
                     : SHAPE(shape.ne[1], shape.ne[0] * shape.ne[3], shape.ne[2]);
    *maker_source(m, 0, from, shape, blocks ? SPACED : SCATTERED) =
        (maker_content){UNIFORM, -90, 90};
    maker_output(m, to, out);
    if (m->op == UF_OP_CPY) {
        maker_source(m, 1, to, out, blocks ? DENSE : SHUFFLED);
        maker_output_in_place(m);
    }
}

static void repeat(maker *m)
{
    maker_shape shape = any_shape(m);
    maker_source(m, 0, m->type, shape, SHUFFLED)->high = 99;
    maker_output(m, m->type, multiple_of(m, shape, 0));
}

static void concat(maker *m)
{
    maker_shape shape = any_shape(m), other = shape;
    int64_t along = maker_pick(m, 0, 3);
    other.ne[along] = maker_pick(m, 1, 5);
    maker_source(m, 0, m->type, shape, SCATTERED)->high = 99;
    maker_source(m, 1, m->type, other, SCATTERED)->high = 99;
    shape.ne[along] += other.ne[along];
    maker_int(m, 0, along);
    maker_output(m, m->type, shape);
}

static void pad(maker *m)
{
    maker_shape shape = any_shape(m), out = shape;
    maker_source(m, 0, F32, shape, SHUFFLED);
    for (int side = 0; side < 8; side++) {
        int64_t more = maker_pick(m, 0, UF_MIN(shape.ne[side / 2], 2));
        maker_int(m, side, more);
        out.ne[side / 2] += more;
    }
    maker_int(m, 8, maker_coin(m));
    maker_output(m, F32, out);
}

static void diag(maker *m)
{
    maker_shape shape = any_shape(m);
    shape.ne[0] = shape.ne[1] = maker_pick(m, 2, 40);
    maker_source(m, 0, F32, SHAPE(shape.ne[0], 1, shape.ne[2], shape.ne[3]), DENSE);
    maker_output(m, F32, shape);
}

static void window(maker *m)
{
    maker_shape shape = any_shape(m), part;
    int64_t stride = sizeof(float), offset = 0;
    for (int d = 0; d < UF_MAX_DIMS; stride *= shape.ne[d++]) {
        // ggml's ACC refuses a window that reaches the last element.
        part.ne[d] = maker_pick(m, 1, shape.ne[d] - !d);
        offset += stride * maker_pick(m, 0, shape.ne[d] - !d - part.ne[d]);
        if (d)
            maker_int(m, d - 1, stride);
    }
    maker_int(m, 3, offset);
    maker_source(m, 1, F32, part, SPACED);
    maker_source(m, 0, F32, shape, DENSE);
    maker_output(m, F32, shape);
    if (maker_coin(m)) {
        maker_int(m, 4, 1);
        maker_output_in_place(m);
    }
}

static void get_rows(maker *m)
{
    maker_shape table = any_shape(m);
    int64_t count = maker_pick(m, 1, 6);
    maker_source(m, 0, m->type, table, SHUFFLED)->high = 99;
    *maker_source(m, 1, I32, SHAPE(count, table.ne[2], table.ne[3]), SHUFFLED) =
        (maker_content){UNIFORM, 0, (double)table.ne[1]};
    maker_output(m, m->type == I32 ? I32 : F32,
                 SHAPE(table.ne[0], count, table.ne[2], table.ne[3]));
}

static void set_rows(maker *m)
{
    maker_shape few = any_shape(m), shape = multiple_of(m, few, 2);
    maker_source(m, 0, F32, shape, SHUFFLED);
    shape.ne[1] += maker_pick(m, 0, 5);
    *maker_source(m, 1, maker_coin(m) ? I32 : UF_TYPE_I64, SHAPE(few.ne[1], few.ne[2], few.ne[3]),
                  SPACED) = (maker_content){DISTINCT, 0, (double)shape.ne[1]};
    maker_source(m, 2, m->type, shape, SHUFFLED);
    maker_output_in_place(m);
}

static void mul_mat(maker *m)
{
    maker_shape a = any_shape(m);
    a.ne[1] = maker_pick(m, 9, 70);
    a.ne[2] = UF_MIN(a.ne[2], 2);
    a.ne[3] = a.ne[3] == 3 ? 2 : 1;
    maker_shape b = multiple_of(m, a, 2);
    b.ne[1] = (int64_t)ONE_OF(m, 1, 1, 2, 5, 9, 53);
    maker_source(m, 0, m->type, a, SHUFFLED);
    maker_source(m, 1, m->type == UF_TYPE_F16 && maker_coin(m) ? m->type : F32, b, SHUFFLED);
    maker_int(m, 0, (int64_t)ONE_OF(m, 0, 10));
    if (m->latest)
        maker_int(m, 3, (int64_t)ONE_OF(m, 0, 10, 15, 20, 30));
    maker_output(m, F32, SHAPE(a.ne[1], b.ne[1], b.ne[2], b.ne[3]));
}

static void mul_mat_id(maker *m)
{
    int64_t depth = any_width(m), height = maker_pick(m, 9, 40), experts = maker_pick(m, 2, 6);
    int64_t used = maker_pick(m, 1, experts), tokens = (int64_t)ONE_OF(m, 1, 3, 17);
    maker_source(m, 0, m->type, SHAPE(depth, height, experts), DENSE);
    maker_source(m, 1, F32, SHAPE(depth, maker_coin(m) ? used : 1, tokens), SPACED);
    *maker_source(m, 2, I32, SHAPE(used, tokens), SPACED) =
        (maker_content){DISTINCT, 0, (double)experts};
    maker_output(m, F32, SHAPE(height, used, tokens));
}

static void out_prod(maker *m)
{
    maker_shape a = any_shape(m), b = multiple_of(m, a, 2);
    b.ne[0] = maker_pick(m, 1, 9);
    maker_source(m, 0, F32, a, SPACED);
    maker_source(m, 1, F32, b, SCATTERED);
    maker_output(m, F32, SHAPE(a.ne[0], b.ne[0], b.ne[2], b.ne[3]));
}

static void solve_tri(maker *m)
{
    maker_shape b = any_shape(m);
    b.ne[0] = maker_pick(m, 1, 64);
    b.ne[1] = maker_pick(m, 1, 64);
    *maker_source(m, 0, F32, SHAPE(b.ne[1], b.ne[1], b.ne[2], b.ne[3]), DENSE) =
        (maker_content){DOMINANT, -0.3, 0.3};
    maker_source(m, 1, F32, b, DENSE);
    maker_output(m, F32, b);
}

static void convolution(maker *m)
{
    bool planar = m->op == UF_OP_CONV_2D || maker_coin(m);
    int64_t filter[2], image[2], out[2], channels = maker_pick(m, 1, 4),
                                         images = maker_pick(m, 1, 2);
    for (int axis = 0; axis <= planar; axis++) {
        int64_t stride = maker_pick(m, 1, 3), padding = maker_pick(m, 0, 2);
        int64_t dilation = maker_pick(m, 1, 2);
        filter[axis] = maker_pick(m, 1, 4);
        image[axis] = maker_pick(m, 8, 20);
        out[axis] = (image[axis] + 2 * padding - dilation * (filter[axis] - 1) - 1) / stride + 1;
        maker_int(m, axis, stride);
        maker_int(m, 2 + axis, padding);
        maker_int(m, 4 + axis, dilation);
    }
    maker_source(m, 0, m->type,
                 planar ? SHAPE(filter[0], filter[1], channels, 3) : SHAPE(filter[0], channels, 3),
                 DENSE);
    maker_source(m, 1, F32,
                 planar ? SHAPE(image[0], image[1], channels, images)
                        : SHAPE(image[0], channels, images),
                 DENSE);
    maker_int(m, 6, m->op == UF_OP_IM2COL && planar);
    if (m->op == UF_OP_CONV_2D)
        maker_output(m, F32, SHAPE(out[0], out[1], 3, images));
    else
        maker_output(m, m->type,
                     planar ? SHAPE(filter[0] * filter[1] * channels, out[0], out[1], images)
                            : SHAPE(filter[0] * channels, out[0], images));
}

static void ssm_conv(maker *m)
{
    maker_shape out = any_shape(m);
    int64_t taps = maker_pick(m, 2, 5);
    maker_source(m, 0, F32, SHAPE(out.ne[1] + taps - 1, out.ne[0], out.ne[2]), DENSE);
    maker_source(m, 1, F32, SHAPE(taps, out.ne[0]), DENSE);
    maker_output(m, F32, SHAPE(out.ne[0], out.ne[1], out.ne[2]));
}

static void ssm_scan(maker *m)
{
    bool mamba2 = maker_coin(m);
    int64_t depth = mamba2 ? (int64_t)ONE_OF(m, 16, 128) : 16, width = mamba2 ? 16 : 1;
    int64_t groups = mamba2 ? maker_pick(m, 1, 2) : 1,
            heads = groups * maker_pick(m, 1, mamba2 ? 4 : 70);
    int64_t tokens = maker_pick(m, 1, 6), sequences = maker_pick(m, 1, 3);
    maker_source(m, 0, F32, SHAPE(depth, width, heads, 4), DENSE);
    maker_source(m, 1, F32, SHAPE(width, heads, tokens, sequences), DENSE);
    maker_source(m, 2, F32, SHAPE(heads, tokens, sequences), DENSE);
    maker_source(m, 3, F32, SHAPE(mamba2 ? 1 : depth, heads), DENSE)->high = 0;
    for (int slot = 4; slot <= 5; slot++)
        maker_source(m, slot, F32, SHAPE(depth, groups, tokens, sequences),
                     groups > 1 ? DENSE : SPACED);
    *maker_source(m, 6, I32, SHAPE(sequences), DENSE) = (maker_content){DISTINCT, 0, 4};
    int64_t snapshots = m->latest && mamba2 ? maker_pick(m, 1, tokens) : 1;
    maker_int(m, 0, m->latest ? snapshots : 0);
    maker_output(m, F32, SHAPE(width * heads * sequences * (tokens + snapshots * depth)));
}

// In the form of ggml v0.12, whose state source has the slots.
static void delta_net(maker *m)
{
    int64_t size = (int64_t)ONE_OF(m, 32, 64, 128), shared = maker_pick(m, 1, 2);
    int64_t heads = shared * maker_pick(m, 1, 2), tokens = maker_pick(m, 1, 5);
    int64_t sequences = maker_pick(m, 1, 2), slots = (int64_t)ONE_OF(m, 1, 1, 3);
    maker_shape keys = SHAPE(size, shared, tokens, maker_coin(m) ? sequences : 1);
    double unit = 1.7 / sqrt((double)size); // keys of about unit length keep the recurrence stable
    for (int slot = 0; slot <= 1; slot++)
        *maker_source(m, slot, F32, keys, SHUFFLED) = (maker_content){UNIFORM, -unit, unit};
    maker_source(m, 2, F32, SHAPE(size, heads, tokens, sequences), SHUFFLED);
    maker_source(m, 3, F32, SHAPE(maker_coin(m) ? size : 1, heads, tokens, sequences), DENSE)
        ->high = 0;
    maker_source(m, 4, F32, SHAPE(1, heads, tokens, sequences), DENSE)->low = 0;
    maker_source(m, 5, F32,
                 m->latest ? SHAPE(size, size, heads, sequences)
                           : SHAPE(size * size * heads, slots, sequences),
                 DENSE);
    maker_int(m, 0, m->latest ? slots : 0);
    maker_output(m, F32, SHAPE(size * heads, (tokens + slots * size) * sequences));
}

static void wkv(maker *m)
{
    int64_t size = 64, heads = maker_pick(m, 1, 3), sequences = maker_pick(m, 1, 2);
    int64_t tokens = sequences * maker_pick(m, 1, 4);
    for (int slot = 0; slot < 6; slot++)
        maker_source(m, slot, F32, SHAPE(size, heads, tokens), DENSE);
    maker_source(m, 6, F32, SHAPE(size * size * heads, sequences), DENSE);
    maker_output(m, F32, SHAPE(size * heads, tokens + size * sequences));
}

#define T(name) (1U << UF_TYPE_##name)
enum {
    SINGLE = T(F32),
    FLOATS = T(F32) | T(F16),
    CACHES = FLOATS | T(BF16) | T(Q4_0) | T(Q4_1) | T(Q5_0) | T(Q5_1) | T(Q8_0) | T(IQ4_NL),
    WEIGHTS = CACHES | T(Q2_K) | T(Q3_K) | T(Q4_K) | T(Q5_K) | T(Q6_K) | T(IQ4_XS) | T(MXFP4) |
              T(TQ1_0) | T(TQ2_0) | T(Q1_0) | T(Q2_0),
};

// Each row serves the ops from `first` to `last` in the order of UF_OPS. The first match counts.
static const struct {
    uf_op first, last;
    unsigned types;
    void (*draw)(maker *m);
} recipes[] = {
    {UF_OP_CPY, UF_OP_CPY, WEIGHTS | T(I32), copy},
    {UF_OP_DUP, UF_OP_CONT, FLOATS | T(BF16) | T(I32), copy},
    {UF_OP_ADD_ID, UF_OP_ADD_ID, SINGLE, add_id},
    {UF_OP_ADD, UF_OP_DIV, FLOATS, binary},
    {UF_OP_SQR, UF_OP_COS, FLOATS, unary},
    {UF_OP_CLAMP, UF_OP_CLAMP, FLOATS, clamp},
    {UF_OP_SCALE, UF_OP_FILL, SINGLE, with_parameters},
    {UF_OP_TRI, UF_OP_DIAG_MASK_INF, SINGLE, triangle},
    {UF_OP_XIELU, UF_OP_XIELU, FLOATS, with_parameters},
    {UF_OP_ABS, UF_OP_TRUNC, FLOATS, unary},
    {UF_OP_SWIGLU_OAI, UF_OP_SWIGLU_OAI, SINGLE, gated},
    {UF_OP_REGLU, UF_OP_GEGLU_QUICK, FLOATS, gated},
    {UF_OP_SOFT_MAX, UF_OP_SOFT_MAX, FLOATS, soft_max},
    {UF_OP_ROPE, UF_OP_ROPE, FLOATS, rope},
    {UF_OP_NORM, UF_OP_L2_NORM, SINGLE, norm},
    {UF_OP_GROUP_NORM, UF_OP_GROUP_NORM, SINGLE, norm},
    {UF_OP_CUMSUM, UF_OP_MEAN, SINGLE, sum},
    {UF_OP_ARGMAX, UF_OP_TOP_K, SINGLE, sort},
    {UF_OP_REPEAT, UF_OP_REPEAT, FLOATS | T(I32), repeat},
    {UF_OP_CONCAT, UF_OP_CONCAT, FLOATS | T(I32), concat},
    {UF_OP_PAD, UF_OP_PAD, SINGLE, pad},
    {UF_OP_DIAG, UF_OP_DIAG, SINGLE, diag},
    {UF_OP_ACC, UF_OP_SET, SINGLE, window},
    {UF_OP_GET_ROWS, UF_OP_GET_ROWS, WEIGHTS | T(F8_E4M3) | T(I32), get_rows},
    {UF_OP_SET_ROWS, UF_OP_SET_ROWS, CACHES, set_rows},
    {UF_OP_SOLVE_TRI, UF_OP_SOLVE_TRI, SINGLE, solve_tri},
    {UF_OP_SSM_CONV, UF_OP_SSM_CONV, SINGLE, ssm_conv},
    {UF_OP_SSM_SCAN, UF_OP_SSM_SCAN, SINGLE, ssm_scan},
    {UF_OP_GATED_DELTA_NET, UF_OP_GATED_DELTA_NET, SINGLE, delta_net},
    {UF_OP_MUL_MAT, UF_OP_MUL_MAT, WEIGHTS | T(F8_E4M3), mul_mat},
    {UF_OP_MUL_MAT_ID, UF_OP_MUL_MAT_ID, WEIGHTS | T(F8_E4M3), mul_mat_id},
    {UF_OP_OUT_PROD, UF_OP_OUT_PROD, SINGLE, out_prod},
    {UF_OP_FLASH_ATTN_EXT, UF_OP_FLASH_ATTN_EXT, CACHES, attention},
    {UF_OP_IM2COL, UF_OP_CONV_2D, FLOATS, convolution},
    {UF_OP_RWKV_WKV7, UF_OP_RWKV_WKV7, SINGLE, wkv},
};

bool maker_draw(maker *m)
{
    for (size_t i = 0; i < UF_COUNT(recipes); i++) {
        if (m->op < recipes[i].first || m->op > recipes[i].last)
            continue;
        if (!(recipes[i].types >> m->type & 1))
            return false;
        recipes[i].draw(m);
        return true;
    }
    return false;
}

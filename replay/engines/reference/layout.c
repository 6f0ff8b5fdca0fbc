// Ops that move elements. Between equal types they move bytes, so no bit changes.
#include "replay/engines/reference/op.h"

#include <string.h>

static bool same_type(const uf_tensor *a, const uf_tensor *b)
{
    return a->type.block == b->type.block && a->type.size == b->type.size &&
           strcmp(a->type.name, b->type.name) == 0;
}

static const char *check_conversion(const ref_call *call)
{
    const uf_tensor *from = call->src[0], *to = call->node;
    if (same_type(from, to))
        return NULL;
    REF_NEED(from->type.id != UF_TYPE_UNKNOWN, "the type of its source is not implemented");
    REF_NEED(uf_can_encode(to->type.id), "conversion to its type is not implemented");
    return NULL;
}

static void copy_blocks(uint8_t *to, uint64_t to_stride, const uint8_t *from, uint64_t from_stride,
                        uint64_t size, uint64_t count)
{
    if (to_stride == size && from_stride == size)
        memcpy(to, from, size * count);
    else
        for (uint64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride, from + i * from_stride, size);
}

// Puts a whole row of a source into the output, from element `i0` on.
static void move_row(ref_worker *worker, int slot, ref_coord from, int64_t i0, ref_coord to)
{
    const ref_call *call = worker->call;
    const uf_tensor *source = call->src[slot], *node = call->node;
    if (source->ne[0] == 0)
        return;
    if (same_type(source, node))
        copy_blocks(call->out + ref_offset(node, i0, to), node->nb[0],
                    call->in[slot] + ref_offset(source, 0, from), source->nb[0], node->type.size,
                    (uint64_t)source->ne[0] / node->type.block);
    else
        ref_store(call, i0, to, ref_row(worker, slot, from), source->ne[0]);
}

static void each_output_row(const ref_call *call, void (*run)(ref_worker *worker, uint64_t row))
{
    int64_t width = call->node->ne[0];
    ref_run_parallel(call,
                     (ref_work){run, uf_rows(call->node), 2.0 * (double)width, .scratch = width});
}

static const char *check_copy(const ref_call *call)
{
    REF_NEED(uf_elements(call->src[0]) == uf_elements(call->node), REF_BAD_SHAPES);
    return check_conversion(call);
}

// Elements pair up in row-major order, whatever the two shapes are.
static void copy_row(ref_worker *worker, uint64_t row)
{
    const ref_call *call = worker->call;
    const uf_tensor *source = call->src[0], *node = call->node;
    ref_coord to = ref_coord_of(node, row);
    bool bytes = same_type(source, node);
    for (int64_t done = 0, run; done < node->ne[0]; done += run) {
        int64_t element = (int64_t)row * node->ne[0] + done, i0 = element % source->ne[0];
        ref_coord from = ref_coord_of(source, (uint64_t)(element / source->ne[0]));
        run = UF_MIN(node->ne[0] - done, source->ne[0] - i0);
        if (bytes)
            copy_blocks(call->out + ref_offset(node, done, to), node->nb[0],
                        call->in[0] + ref_offset(source, i0, from), source->nb[0], node->type.size,
                        (uint64_t)run / node->type.block);
        else
            memcpy(worker->scratch + done, ref_row(worker, 0, from) + i0,
                   (size_t)run * sizeof(double));
    }
    if (!bytes)
        ref_store(call, 0, to, worker->scratch, node->ne[0]);
}

static void copy(const ref_call *call)
{
    each_output_row(call, copy_row);
}

static const char *check_repeat(const ref_call *call)
{
    REF_NEED(same_type(call->src[0], call->node), "its types differ");
    return ref_tiles(call->src[0], call->node) ? NULL : REF_BAD_SHAPES;
}

static void repeat_row(ref_worker *worker, uint64_t row)
{
    const int64_t *ne = worker->call->src[0]->ne;
    ref_coord to = ref_coord_of(worker->call->node, row);
    for (int64_t i0 = 0; i0 < worker->call->node->ne[0]; i0 += ne[0])
        move_row(worker, 0, (ref_coord){to.i1 % ne[1], to.i2 % ne[2], to.i3 % ne[3]}, i0, to);
}

static void repeat(const ref_call *call)
{
    each_output_row(call, repeat_row);
}

static const char *check_concat(const ref_call *call)
{
    const uf_tensor *a = call->src[0], *b = call->src[1], *node = call->node;
    int32_t along = node->params[0];
    REF_NEED(along >= 0 && along < UF_MAX_DIMS, REF_BAD_PARAMS);
    REF_NEED(same_type(a, node) && same_type(b, node), "its types differ");
    for (int d = 0; d < UF_MAX_DIMS; d++)
        REF_NEED(d == along ? a->ne[d] + b->ne[d] == node->ne[d]
                            : a->ne[d] == node->ne[d] && b->ne[d] == node->ne[d],
                 REF_BAD_SHAPES);
    return NULL;
}

static void concat_row(ref_worker *worker, uint64_t row)
{
    const ref_call *call = worker->call;
    int32_t along = call->node->params[0];
    int64_t split = call->src[0]->ne[along];
    ref_coord to = ref_coord_of(call->node, row);
    int64_t at[UF_MAX_DIMS] = {0, to.i1, to.i2, to.i3};
    if (along == 0) {
        move_row(worker, 0, to, 0, to);
        move_row(worker, 1, to, split, to);
    } else if (at[along] < split) {
        move_row(worker, 0, to, 0, to);
    } else {
        at[along] -= split;
        move_row(worker, 1, (ref_coord){at[1], at[2], at[3]}, 0, to);
    }
}

static void concat(const ref_call *call)
{
    each_output_row(call, concat_row);
}

enum { CIRCULAR = 8 };

// The parameters are the padding before and after each dimension.
static const char *check_pad(const ref_call *call)
{
    const int32_t *p = call->node->params;
    REF_NEED(p[CIRCULAR] == 0 || p[CIRCULAR] == 1, REF_BAD_PARAMS);
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        int64_t inner = call->src[0]->ne[d];
        REF_NEED(inner + p[2 * d] + p[2 * d + 1] == call->node->ne[d], REF_BAD_SHAPES);
        REF_NEED(!p[CIRCULAR] || (inner && p[2 * d] <= inner && p[2 * d] >= 0), REF_BAD_PARAMS);
    }
    return NULL;
}

// Where a coordinate of the output lies in the source, or -1.
static int64_t unpadded(const ref_call *call, int d, int64_t coordinate)
{
    int64_t inner = call->src[0]->ne[d], i = coordinate - call->node->params[2 * d];
    if (call->node->params[CIRCULAR])
        return (i + inner) % inner;
    return i >= 0 && i < inner ? i : -1;
}

static void pad_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    ref_coord from = {unpadded(call, 1, at.i1), unpadded(call, 2, at.i2), unpadded(call, 3, at.i3)};
    const double *x = from.i1 < 0 || from.i2 < 0 || from.i3 < 0 ? NULL : ref_row(worker, 0, from);
    for (int64_t i = 0; i < call->node->ne[0]; i++) {
        int64_t i0 = unpadded(call, 0, i);
        y[i] = x && i0 >= 0 ? x[i0] : 0;
    }
}

static const char *check_diag(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    REF_NEED(ne[0] == ne[1] && ref_has_shape(call->src[0], ne[0], 1, ne[2], ne[3]), REF_BAD_SHAPES);
    return NULL;
}

static void diag_row(ref_worker *worker, ref_coord at, double *y)
{
    memset(y, 0, (size_t)worker->call->node->ne[0] * sizeof *y);
    y[at.i1] = ref_row(worker, 0, at)[at.i1];
}

enum { WINDOW_OFFSET = 3 };

// ACC and SET treat a window of the output, with strides and an offset of its own, like source 1.
static const char *check_window(const ref_call *call)
{
    const uf_tensor *node = call->node, *part = call->src[1];
    REF_NEED(same_type(call->src[0], node) && same_type(part, node) && node->type.block == 1,
             "its types are not implemented");
    REF_NEED(uf_is_contiguous(node) && uf_is_contiguous(call->src[0]), "it is not contiguous");
    for (int i = 0; i <= WINDOW_OFFSET; i++)
        REF_NEED(node->params[i] >= 0 && node->params[i] % node->type.size == 0, REF_BAD_PARAMS);
    uint64_t end = (uint64_t)node->params[WINDOW_OFFSET] + (uint64_t)part->ne[0] * node->type.size;
    for (int d = 1; d < UF_MAX_DIMS; d++)
        end += (uint64_t)(part->ne[d] - 1) * (uint64_t)node->params[d - 1];
    REF_NEED(!uf_elements(part) || end <= uf_span(node), "its window lies outside it");
    return ref_check_same_shape(call);
}

static void fill_window(ref_worker *worker, uint64_t piece)
{
    (void)piece;
    const ref_call *call = worker->call;
    const uf_tensor *part = call->src[1];
    const int32_t *p = call->node->params;
    for (uint64_t row = 0; part->ne[0] && row < uf_rows(part); row++) {
        ref_coord at = ref_coord_of(part, row);
        uint8_t *to = call->out + p[WINDOW_OFFSET] + at.i1 * p[0] + at.i2 * p[1] + at.i3 * p[2];
        size_t count = (size_t)part->ne[0];
        if (call->node->op == UF_OP_SET) {
            copy_blocks(to, part->type.size, call->in[1] + ref_offset(part, 0, at), part->nb[0],
                        part->type.size, count);
            continue;
        }
        uf_decode(part->type.id, to, count, worker->scratch);
        ref_blend(worker->scratch, 1, ref_row(worker, 1, at), 1, part->ne[0]);
        uf_encode(part->type.id, worker->scratch, count, to);
    }
}

// Rows of a window may overlap, so one thread does them in order.
static void window(const ref_call *call)
{
    memcpy(call->out, call->in[0], uf_span(call->node));
    ref_run_parallel(call, (ref_work){fill_window, 1, .scratch = call->src[1]->ne[0]});
}

static const char *check_get_rows(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    const uf_tensor *table = call->src[0];
    REF_NEED(table->ne[0] == ne[0] && table->ne[2] == ne[2] && table->ne[3] >= ne[3] &&
                 ref_has_shape(call->src[1], ne[1], ne[2], ne[3], 1),
             REF_BAD_SHAPES);
    return NULL;
}

static int64_t source_rows(const ref_call *call)
{
    return call->src[0]->ne[1];
}

static void get_row(ref_worker *worker, uint64_t row)
{
    ref_coord to = ref_coord_of(worker->call->node, row);
    double index = ref_element(worker->call, 1, to.i1, (ref_coord){to.i2, to.i3, 0});
    move_row(worker, 0, (ref_coord){(int64_t)index, to.i2, to.i3}, 0, to);
}

static void get_rows(const ref_call *call)
{
    each_output_row(call, get_row);
}

static const char *check_set_rows(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    const uf_tensor *indices = call->src[1];
    REF_NEED(ref_has_shape(call->src[0], ne[0], indices->ne[0], ne[2], ne[3]) &&
                 ref_divides(indices->ne[1], ne[2]) && ref_divides(indices->ne[2], ne[3]) &&
                 indices->ne[3] == 1,
             REF_BAD_SHAPES);
    return NULL;
}

static int64_t output_rows(const ref_call *call)
{
    return call->node->ne[1];
}

// One thread to a plane, so that of two rows with one index the later always wins.
static void set_plane(ref_worker *worker, uint64_t plane)
{
    const ref_call *call = worker->call;
    const int64_t *ne = call->src[1]->ne;
    int64_t i2 = (int64_t)plane % call->node->ne[2], i3 = (int64_t)plane / call->node->ne[2];
    for (int64_t i = 0; i < ne[0]; i++) {
        double index = ref_element(call, 1, i, (ref_coord){i2 % ne[1], i3 % ne[2], 0});
        move_row(worker, 0, (ref_coord){i, i2, i3}, 0, (ref_coord){(int64_t)index, i2, i3});
    }
}

static void set_rows(const ref_call *call)
{
    const int64_t *ne = call->src[0]->ne;
    ref_run_parallel(call, (ref_work){set_plane, (uint64_t)(ne[2] * ne[3]),
                                      .cost = 4.0 * (double)(ne[0] * ne[1])});
}

const ref_op ref_layout_ops[] = {
    {UF_OP_DUP, 0, "aa", check_copy, .whole = copy},
    {UF_OP_CONT, 0, "aa", check_copy, .whole = copy},
    {UF_OP_CPY, 0, "aaX", check_copy, .whole = copy},
    {UF_OP_REPEAT, 0, "aaX", check_repeat, .whole = repeat},
    {UF_OP_CONCAT, 0x1, "aaa", check_concat, .whole = concat},
    {UF_OP_PAD, 0x1ff, "ff", check_pad, .row = pad_row},
    {UF_OP_DIAG, 0, "ff", check_diag, .row = diag_row},
    {UF_OP_ACC, 0x1f, "fff", check_window, .whole = window},
    {UF_OP_SET, 0x1f, "nnn", check_window, .whole = window},
    {UF_OP_GET_ROWS, 0, "nni", check_get_rows, .whole = get_rows, .bound = source_rows},
    {UF_OP_SET_ROWS, 0, "nflX", check_set_rows, .whole = set_rows, .bound = output_rows},
    {0},
};

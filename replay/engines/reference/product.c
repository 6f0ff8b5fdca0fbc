// Matrix products, triangular systems and convolutions.
#include "replay/engines/reference/op.h"

#include "core/base/containers.h"

#include <string.h>

// Columns that share one decoding of a weight row. Together they should fit a core's cache.
enum { BATCH = 32 };

// One row of the output: a matrix of source 0 times a row of source 1.
typedef struct column {
    uint64_t matrix, input, output;
} column;

typedef struct product {
    column *columns; // sorted by matrix
    size_t *starts;  // of the batches, and the end of the last
    uint64_t bands;  // per batch, of REF_DOTS weight rows each
} product;

static int by_matrix(const void *left, const void *right)
{
    const column *a = left, *b = right;
    if (a->matrix != b->matrix)
        return a->matrix < b->matrix ? -1 : 1;
    return (a->output > b->output) - (a->output < b->output);
}

static void multiply_band(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    const product *p = worker->context;
    uint64_t batch = piece / p->bands;
    const column *columns = p->columns + p->starts[batch];
    int64_t count = (int64_t)(p->starts[batch + 1] - p->starts[batch]);
    int64_t depth = call->src[0]->ne[0], height = call->node->ne[0];
    int64_t first = (int64_t)(piece % p->bands) * REF_DOTS, rows = UF_MIN(REF_DOTS, height - first);
    double *weights = worker->scratch, *inputs = weights + REF_DOTS * depth;
    if (worker->mark != batch + 1)
        for (int64_t c = 0; c < count; c++)
            uf_decode_row(call->src[1], call->in[1], columns[c].input, inputs + c * depth);
    worker->mark = batch + 1;
    for (int64_t r = 0; r < rows; r++)
        uf_decode_row(call->src[0], call->in[0],
                      columns->matrix * (uint64_t)height + (uint64_t)(first + r),
                      weights + r * depth);
    double sums[BATCH][REF_DOTS];
    ref_dots(weights, inputs, count, depth, sums);
    for (int64_t c = 0; c < count; c++)
        ref_store(call, first, ref_coord_of(call->node, columns[c].output), sums[c], rows);
}

static void multiply(const ref_call *call, column (*column_of)(const ref_call *call, uint64_t row))
{
    size_t count = uf_rows(call->node), widest = UF_MIN(count, (size_t)BATCH);
    product p = {uf_alloc(count, sizeof(column)),
                 .bands = ((uint64_t)call->node->ne[0] + REF_DOTS - 1) / REF_DOTS};
    for (size_t i = 0; i < count; i++)
        p.columns[i] = column_of(call, i);
    qsort(p.columns, count, sizeof(column), by_matrix);
    arrput(p.starts, 0);
    for (size_t i = 1; i <= count; i++)
        if (i == count || p.columns[i].matrix != p.columns[i - 1].matrix ||
            i - arrlast(p.starts) == BATCH)
            arrput(p.starts, i);
    uint64_t batches = arrlenu(p.starts) - 1, depth = (uint64_t)call->src[0]->ne[0];
    double cost = (double)(REF_DOTS * depth) * (2 + (double)count / (double)batches);
    ref_run_parallel(
        call, (ref_work){multiply_band, batches * p.bands, cost, (REF_DOTS + widest) * depth, &p});
    arrfree(p.starts);
    free(p.columns);
}

enum { ACCUMULATOR, HINT, ACTIVATIONS = 3 };
enum { HADAMARD = 1 };

// Precision and the hint choose a backend's method, not the result. Activations of 4 bits would
// change it by more than the op's limit.
static const char *check_method(const uf_tensor *node)
{
    int32_t least = node->params[ACTIVATIONS];
    REF_NEED(least == REF_BF16 || least == REF_8_BITS || !ref_check_accumulator(least),
             "its precision of activations is not implemented");
    REF_NEED(node->params[HINT] == 0 || node->params[HINT] == HADAMARD,
             "its hint is not implemented");
    return ref_check_accumulator(node->params[ACCUMULATOR]);
}

static const char *check_mul_mat(const ref_call *call)
{
    const int64_t *a = call->src[0]->ne, *b = call->src[1]->ne;
    REF_NEED(a[0] == b[0] && ref_divides(a[2], b[2]) && ref_divides(a[3], b[3]) &&
                 ref_has_shape(call->node, a[1], b[1], b[2], b[3]),
             REF_BAD_SHAPES);
    return check_method(call->node);
}

// Consecutive planes of the output share a plane of source 0.
static ref_coord shared_plane(const ref_call *call, ref_coord at)
{
    const int64_t *a = call->src[0]->ne, *ne = call->node->ne;
    return (ref_coord){0, at.i2 / (ne[2] / a[2]), at.i3 / (ne[3] / a[3])};
}

static column plain_column(const ref_call *call, uint64_t row)
{
    ref_coord plane = shared_plane(call, ref_coord_of(call->node, row));
    return (column){(uint64_t)(plane.i3 * call->src[0]->ne[2] + plane.i2), row, row};
}

static void mul_mat(const ref_call *call)
{
    multiply(call, plain_column);
}

static const char *check_mul_mat_id(const ref_call *call)
{
    const int64_t *a = call->src[0]->ne, *b = call->src[1]->ne, *ne = call->node->ne;
    REF_NEED(a[0] == b[0] && a[3] == 1 && b[3] == 1 && ref_divides(b[1], ne[1]) &&
                 ref_has_shape(call->node, a[1], ne[1], b[2], 1) &&
                 ref_has_shape(call->src[2], ne[1], b[2], 1, 1),
             REF_BAD_SHAPES);
    return check_method(call->node);
}

static int64_t expert_count(const ref_call *call)
{
    return call->src[0]->ne[2];
}

static column expert_column(const ref_call *call, uint64_t row)
{
    ref_coord at = ref_coord_of(call->node, row);
    int64_t inputs = call->src[1]->ne[1];
    return (column){(uint64_t)ref_element(call, 2, at.i1, (ref_coord){.i1 = at.i2}),
                    (uint64_t)(at.i2 * inputs + at.i1 % inputs), row};
}

static void mul_mat_id(const ref_call *call)
{
    multiply(call, expert_column);
}

static const char *check_out_prod(const ref_call *call)
{
    const int64_t *a = call->src[0]->ne, *b = call->src[1]->ne;
    REF_NEED(a[1] == b[1] && ref_divides(a[2], b[2]) && ref_divides(a[3], b[3]) &&
                 ref_has_shape(call->node, a[0], b[0], b[2], b[3]),
             REF_BAD_SHAPES);
    return NULL;
}

static void out_prod_row(ref_worker *worker, ref_coord at, double *y)
{
    const ref_call *call = worker->call;
    memset(y, 0, (size_t)call->node->ne[0] * sizeof *y);
    for (ref_coord a = shared_plane(call, at); a.i1 < call->src[0]->ne[1]; a.i1++)
        ref_blend(y, 1, ref_row(worker, 0, a),
                  ref_element(call, 1, at.i1, (ref_coord){a.i1, at.i2, at.i3}), call->node->ne[0]);
}

static const char *check_solve_tri(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    REF_NEED(uf_same_shape(call->src[1], call->node) &&
                 ref_has_shape(call->src[0], ne[1], ne[1], ne[2], ne[3]),
             REF_BAD_SHAPES);
    return NULL;
}

// A X = B by forward substitution. What lies above the diagonal of A has no effect.
static void solve_plane(ref_worker *worker, uint64_t plane)
{
    const ref_call *call = worker->call;
    int64_t width = call->node->ne[0], height = call->node->ne[1];
    for (ref_coord at = ref_coord_of(call->node, plane * (uint64_t)height); at.i1 < height;
         at.i1++) {
        const double *a = ref_row(worker, 0, at);
        double *x = worker->scratch + at.i1 * width;
        memcpy(x, ref_row(worker, 1, at), (size_t)width * sizeof *x);
        for (int64_t known = 0; known < at.i1; known++)
            ref_blend(x, 1, worker->scratch + known * width, -a[known], width);
        for (int64_t i = 0; i < width; i++)
            x[i] /= a[at.i1];
        ref_store(call, 0, at, x, width);
    }
}

static void solve_tri(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    ref_run_parallel(call,
                     (ref_work){solve_plane, (uint64_t)(ne[2] * ne[3]),
                                (double)(ne[0] * ne[1]) * (double)ne[1], .scratch = ne[0] * ne[1]});
}

// Each comes as a pair, for the two axes. Source 0 is the filter and source 1 the image.
enum { STRIDE = 0, PADDING = 2, DILATION = 4, PLANAR = 6 };

// How many places the filter takes along an axis; 0 if the parameters make no sense.
static int64_t placements(const ref_call *call, int axis)
{
    const int32_t *p = call->node->params + axis;
    if (p[STRIDE] < 1 || p[DILATION] < 1 || p[PADDING] < 0 || !uf_elements(call->src[0]))
        return 0;
    int64_t reach = p[DILATION] * (call->src[0]->ne[axis] - 1) + 1;
    int64_t room = call->src[1]->ne[axis] + 2 * (int64_t)p[PADDING] - reach;
    return room < 0 ? 0 : room / p[STRIDE] + 1;
}

// The image under the filter placed at (x, y), in the order of the filter's elements.
static void gather_patch(const ref_call *call, bool planar, int64_t x, int64_t y, int64_t image,
                         double *patch)
{
    const int32_t *p = call->node->params;
    const int64_t *filter = call->src[0]->ne, *size = call->src[1]->ne;
    for (int64_t channel = 0; channel < filter[planar ? 2 : 1]; channel++)
        for (int64_t dy = 0; dy < (planar ? filter[1] : 1); dy++) {
            int64_t iy = y * p[STRIDE + 1] + dy * p[DILATION + 1] - p[PADDING + 1];
            ref_coord row =
                planar ? (ref_coord){iy, channel, image} : (ref_coord){channel, image, 0};
            for (int64_t dx = 0; dx < filter[0]; dx++) {
                int64_t ix = x * p[STRIDE] + dx * p[DILATION] - p[PADDING];
                bool inside = ix >= 0 && ix < size[0] && row.i1 >= 0 && row.i1 < size[1];
                *patch++ = inside ? ref_element(call, 1, ix, row) : 0;
            }
        }
}

static const char *check_im2col(const ref_call *call)
{
    const int64_t *filter = call->src[0]->ne, *size = call->src[1]->ne;
    int32_t planar = call->node->params[PLANAR];
    REF_NEED(planar == 0 || planar == 1, REF_BAD_PARAMS);
    bool fits = planar ? filter[2] == size[2] &&
                             ref_has_shape(call->node, filter[0] * filter[1] * filter[2],
                                           placements(call, 0), placements(call, 1), size[3])
                       : filter[1] == size[1] && size[3] == 1 &&
                             ref_has_shape(call->node, filter[0] * filter[1], placements(call, 0),
                                           size[2], 1);
    return fits ? NULL : REF_BAD_SHAPES;
}

static void im2col_row(ref_worker *worker, ref_coord at, double *y)
{
    bool planar = worker->call->node->params[PLANAR];
    gather_patch(worker->call, planar, at.i1, planar ? at.i2 : 0, planar ? at.i3 : at.i2, y);
}

static const char *check_conv_2d(const ref_call *call)
{
    const int64_t *filter = call->src[0]->ne, *size = call->src[1]->ne;
    REF_NEED(filter[2] == size[2] && ref_has_shape(call->node, placements(call, 0),
                                                   placements(call, 1), filter[3], size[3]),
             REF_BAD_SHAPES);
    return NULL;
}

// Every channel of one pixel of the output. The context holds the filters, decoded.
static void convolve_pixel(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    const int64_t *ne = call->node->ne;
    const double *filters = worker->context;
    int64_t size = (int64_t)uf_elements(call->src[0]) / ne[2];
    int64_t x = (int64_t)piece % ne[0], line = (int64_t)piece / ne[0];
    ref_coord at = {line % ne[1], 0, line / ne[1]};
    gather_patch(call, true, x, at.i1, at.i3, worker->scratch);
    for (; at.i2 < ne[2]; at.i2++) {
        double sum = ref_dot(filters + at.i2 * size, worker->scratch, size);
        ref_store(call, x, at, &sum, 1);
    }
}

static void conv_2d(const ref_call *call)
{
    const uf_tensor *filter = call->src[0];
    uint64_t elements = uf_elements(filter), channels = (uint64_t)filter->ne[3];
    double *filters = uf_alloc(elements, sizeof *filters);
    for (uint64_t row = 0; row < uf_rows(filter); row++)
        uf_decode_row(filter, call->in[0], row, filters + row * (uint64_t)filter->ne[0]);
    ref_run_parallel(call, (ref_work){convolve_pixel, uf_elements(call->node) / channels,
                                      (double)elements, elements / channels, filters});
    free(filters);
}

const ref_op ref_product_ops[] = {
    {UF_OP_MUL_MAT, 0xb, "snn", check_mul_mat, .whole = mul_mat},
    {UF_OP_MUL_MAT_ID, 0x9, "snni", check_mul_mat_id, .whole = mul_mat_id, .bound = expert_count},
    {UF_OP_OUT_PROD, 0, "snf", check_out_prod, .row = out_prod_row},
    {UF_OP_SOLVE_TRI, 0, "sss", check_solve_tri, .whole = solve_tri},
    {UF_OP_IM2COL, 0x7f, "fxf", check_im2col, .row = im2col_row},
    {UF_OP_CONV_2D, 0x3f, "fff", check_conv_2d, .whole = conv_2d},
    {0},
};

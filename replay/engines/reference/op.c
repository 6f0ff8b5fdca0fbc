#include "replay/engines/reference/op.h"

#include "core/os/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64 };
// Handing work to other threads costs about as much as this many multiplications.
static const double worth_threads = 2e5;

bool ref_has_shape(const uf_tensor *tensor, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3)
{
    const int64_t *ne = tensor->ne;
    return ne[0] == ne0 && ne[1] == ne1 && ne[2] == ne2 && ne[3] == ne3;
}

bool ref_divides(int64_t part, int64_t whole)
{
    return part > 0 && whole % part == 0;
}

bool ref_tiles(const uf_tensor *part, const uf_tensor *whole)
{
    for (int d = 0; d < UF_MAX_DIMS; d++)
        if (!ref_divides(part->ne[d], whole->ne[d]))
            return false;
    return true;
}

const char *ref_check_same_shape(const ref_call *call)
{
    return uf_same_shape(call->node, call->src[0]) ? NULL : REF_BAD_SHAPES;
}

const char *ref_check_accumulator(int32_t precision)
{
    REF_NEED(precision == REF_ANY_PRECISION || precision == REF_F32 || precision == REF_F16,
             "its precision is not implemented");
    return NULL;
}

ref_coord ref_coord_of(const uf_tensor *tensor, uint64_t row)
{
    int64_t plane = (int64_t)row / tensor->ne[1];
    return (ref_coord){(int64_t)row % tensor->ne[1], plane % tensor->ne[2], plane / tensor->ne[2]};
}

uint64_t ref_offset(const uf_tensor *tensor, int64_t i0, ref_coord at)
{
    return (uint64_t)i0 / tensor->type.block * tensor->nb[0] + (uint64_t)at.i1 * tensor->nb[1] +
           (uint64_t)at.i2 * tensor->nb[2] + (uint64_t)at.i3 * tensor->nb[3];
}

const double *ref_row(ref_worker *worker, int slot, ref_coord at)
{
    const uf_tensor *source = worker->call->src[slot];
    const int64_t *ne = source->ne;
    uint64_t row = (uint64_t)((at.i3 % ne[3] * ne[2] + at.i2 % ne[2]) * ne[1] + at.i1 % ne[1]);
    if (worker->rows[slot] && worker->held[slot] == row)
        return worker->rows[slot];
    if (!worker->rows[slot])
        worker->rows[slot] = uf_alloc((size_t)ne[0], sizeof(double));
    worker->held[slot] = row;
    uf_decode_row(source, worker->call->in[slot], row, worker->rows[slot]);
    return worker->rows[slot];
}

double ref_element(const ref_call *call, int slot, int64_t i0, ref_coord at)
{
    double value;
    const uf_tensor *source = call->src[slot];
    uf_decode(source->type.id, call->in[slot] + ref_offset(source, i0, at), 1, &value);
    return value;
}

void ref_store(const ref_call *call, int64_t i0, ref_coord at, const double *values, int64_t count)
{
    const uf_tensor *node = call->node;
    int64_t run = node->nb[0] == node->type.size ? count : node->type.block;
    for (int64_t i = 0; i < count; i += run)
        uf_encode(node->type.id, values + i, (size_t)run, call->out + ref_offset(node, i0 + i, at));
}

typedef struct shared_work {
    const ref_call *call;
    ref_work work;
} shared_work;

static void run_pieces(void *context, size_t first, size_t end)
{
    const shared_work *shared = context;
    ref_worker worker = {.call = shared->call, .context = shared->work.context};
    // Aligned, since a vector that straddles two cache lines takes twice as long to load.
    double *memory = uf_alloc(shared->work.scratch + LINE / sizeof(double), sizeof(double));
    worker.scratch = memory + (LINE - (uintptr_t)memory % LINE) / sizeof(double);
    for (size_t piece = first; piece < end; piece++)
        shared->work.run(&worker, piece);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        free(worker.rows[slot]);
    free(memory);
}

void ref_run_parallel(const ref_call *call, ref_work work)
{
    shared_work shared = {call, work};
    if ((double)work.pieces * work.cost < worth_threads)
        run_pieces(&shared, 0, work.pieces);
    else
        uf_parallel_for(work.pieces, run_pieces, &shared);
}

// The three loops below are where a model's time goes.
#define HOT UF_MULTIVERSION("avx2", "default") static

enum { LANES = 4 };
typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));
#define AT(values) (*(const lanes *)(values))
#define TOTAL(sum) (((sum)[0] + (sum)[1]) + ((sum)[2] + (sum)[3]))

HOT double dot(const double *a, const double *b, int64_t count)
{
    lanes even = {0}, odd = {0};
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even += AT(a + i) * AT(b + i);
        odd += AT(a + i + LANES) * AT(b + i + LANES);
    }
    double sum = TOTAL(even) + TOTAL(odd);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// Adds to `sums`. The rows lie `stride` apart.
HOT void dots(const double *rows, int64_t stride, const double *b, int64_t count, double *sums)
{
    lanes s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lanes x = AT(b + i);
        s0 += AT(rows + i) * x;
        s1 += AT(rows + stride + i) * x;
        s2 += AT(rows + 2 * stride + i) * x;
        s3 += AT(rows + 3 * stride + i) * x;
    }
    sums[0] += TOTAL(s0);
    sums[1] += TOTAL(s1);
    sums[2] += TOTAL(s2);
    sums[3] += TOTAL(s3);
    for (; i < count; i++)
        for (int row = 0; row < REF_DOTS; row++)
            sums[row] += rows[row * stride + i] * b[i];
}

HOT void blend(double *y, double keep, const double *x, double weight, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        *(lanes *)(y + i) = keep * AT(y + i) + weight * AT(x + i);
    for (; i < count; i++)
        y[i] = keep * y[i] + weight * x[i];
}

// Clang cannot call a cloned function from another file by its plain name.
double ref_dot(const double *a, const double *b, int64_t count)
{
    return dot(a, b, count);
}

// A stretch of the rows stays in the first-level cache while all columns pass.
void ref_dots(const double *rows, const double *columns, int64_t column_count, int64_t depth,
              double (*sums)[REF_DOTS])
{
    enum { STRETCH = 512 };
    memset(sums, 0, (size_t)column_count * sizeof *sums);
    for (int64_t i = 0; i < depth; i += STRETCH)
        for (int64_t c = 0; c < column_count; c++)
            dots(rows + i, depth, columns + c * depth + i, UF_MIN(STRETCH, depth - i), sums[c]);
}

void ref_blend(double *restrict y, double keep, const double *restrict x, double weight,
               int64_t count)
{
    blend(y, keep, x, weight, count);
}

double ref_softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

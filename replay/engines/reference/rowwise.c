// Norms, sums and sorting.
#include "replay/engines/reference/op.h"

#include <math.h>
#include <stdlib.h>

static int64_t width(const ref_worker *worker)
{
    return worker->call->src[0]->ne[0];
}

static double total(const double *x, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i];
    return sum;
}

static double squared_distance(const double *x, double centre, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (x[i] - centre) * (x[i] - centre);
    return sum;
}

static void standardise(const double *x, double centre, double spread, int64_t count, double *y)
{
    for (int64_t i = 0; i < count; i++)
        y[i] = (x[i] - centre) / spread;
}

static const char *check_norm(const ref_call *call)
{
    return uf_param_float(call->node, 0) >= 0 ? ref_check_same_shape(call) : REF_BAD_PARAMS;
}

// NORM subtracts the mean, and RMS_NORM does not.
static void norm_row(ref_worker *worker, ref_coord at, double *y)
{
    const uf_tensor *node = worker->call->node;
    const double *x = ref_row(worker, 0, at);
    int64_t count = width(worker);
    double centre = node->op == UF_OP_NORM ? total(x, count) / (double)count : 0;
    double variance = squared_distance(x, centre, count) / (double)count;
    standardise(x, centre, sqrt(variance + uf_param_float(node, 0)), count, y);
}

// Epsilon is a floor on the length here, not a term under the root.
static void l2_norm_row(ref_worker *worker, ref_coord at, double *y)
{
    const double *x = ref_row(worker, 0, at);
    double length = sqrt(ref_dot(x, x, width(worker)));
    standardise(x, 0, fmax(length, uf_param_float(worker->call->node, 0)), width(worker), y);
}

static const char *check_group_norm(const ref_call *call)
{
    REF_NEED(call->node->params[0] > 0 && uf_param_float(call->node, 1) >= 0, REF_BAD_PARAMS);
    return ref_check_same_shape(call);
}

static int64_t ceiling_ratio(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

// Groups take equal numbers of planes, rounded up, so the last may be short.
static void norm_group(ref_worker *worker, uint64_t piece)
{
    const ref_call *call = worker->call;
    const int64_t *ne = call->node->ne;
    int64_t planes = ceiling_ratio(ne[2], call->node->params[0]);
    int64_t groups = ceiling_ratio(ne[2], planes), start = (int64_t)piece % groups * planes;
    uint64_t first = (uint64_t)(((int64_t)piece / groups * ne[2] + start) * ne[1]);
    uint64_t rows = (uint64_t)(UF_MIN(planes, ne[2] - start) * ne[1]);
    double count = (double)rows * (double)ne[0], mean = 0, variance = 0;
    for (uint64_t row = first; row < first + rows; row++)
        mean += total(ref_row(worker, 0, ref_coord_of(call->node, row)), ne[0]) / count;
    for (uint64_t row = first; row < first + rows; row++)
        variance +=
            squared_distance(ref_row(worker, 0, ref_coord_of(call->node, row)), mean, ne[0]) /
            count;
    double spread = sqrt(variance + uf_param_float(call->node, 1));
    for (uint64_t row = first; row < first + rows; row++) {
        ref_coord at = ref_coord_of(call->node, row);
        standardise(ref_row(worker, 0, at), mean, spread, ne[0], worker->scratch);
        ref_store(call, 0, at, worker->scratch, ne[0]);
    }
}

static void group_norm(const ref_call *call)
{
    const int64_t *ne = call->node->ne;
    int64_t planes = ceiling_ratio(ne[2], call->node->params[0]);
    ref_run_parallel(call, (ref_work){norm_group, (uint64_t)(ceiling_ratio(ne[2], planes) * ne[3]),
                                      16.0 * (double)(planes * ne[1] * ne[0]), .scratch = ne[0]});
}

static void cumsum_row(ref_worker *worker, ref_coord at, double *y)
{
    const double *x = ref_row(worker, 0, at);
    for (int64_t i = 0; i < width(worker); i++)
        y[i] = x[i] + (i ? y[i - 1] : 0);
}

static const char *check_row_total(const ref_call *call)
{
    const int64_t *ne = call->src[0]->ne;
    return ref_has_shape(call->node, 1, ne[1], ne[2], ne[3]) ? NULL : REF_BAD_SHAPES;
}

static void sum_row(ref_worker *worker, ref_coord at, double *y)
{
    *y = total(ref_row(worker, 0, at), width(worker));
}

static void mean_row(ref_worker *worker, ref_coord at, double *y)
{
    *y = total(ref_row(worker, 0, at), width(worker)) / (double)width(worker);
}

static const char *check_sum(const ref_call *call)
{
    return uf_elements(call->node) == 1 ? NULL : REF_BAD_SHAPES;
}

static void sum_all(ref_worker *worker, ref_coord at, double *y)
{
    (void)at;
    const uf_tensor *x = worker->call->src[0];
    *y = 0;
    for (uint64_t row = 0; x->ne[0] && row < uf_rows(x); row++)
        *y += total(ref_row(worker, 0, ref_coord_of(x, row)), x->ne[0]);
}

static const char *check_argmax(const ref_call *call)
{
    const uf_tensor *x = call->src[0];
    REF_NEED(x->ne[0] && x->ne[2] == 1 && x->ne[3] == 1, REF_BAD_SHAPES);
    return ref_has_shape(call->node, x->ne[1], 1, 1, 1) ? NULL : REF_BAD_SHAPES;
}

// Of equal values the last wins, as on ggml's CPU backend.
static void argmax_row(ref_worker *worker, ref_coord at, double *y)
{
    (void)at;
    for (int64_t row = 0; row < worker->call->node->ne[0]; row++) {
        const double *x = ref_row(worker, 0, (ref_coord){.i1 = row});
        int64_t best = 0;
        for (int64_t i = 1; i < width(worker); i++)
            if (x[i] >= x[best] || isnan(x[best]))
                best = i;
        y[row] = (double)best;
    }
}

static const char *check_argsort(const ref_call *call)
{
    REF_NEED(call->node->params[0] == 0 || call->node->params[0] == 1, REF_BAD_PARAMS);
    return ref_check_same_shape(call);
}

static const char *check_top_k(const ref_call *call)
{
    const int64_t *ne = call->src[0]->ne;
    int64_t k = call->node->ne[0];
    return k <= ne[0] && ref_has_shape(call->node, k, ne[1], ne[2], ne[3]) ? NULL : REF_BAD_SHAPES;
}

typedef struct ranked {
    double key;
    int64_t index;
} ranked;

static int by_key(const void *left, const void *right)
{
    const ranked *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

// ggml leaves the order of ties open, and for TOP_K all order. Here ties go by index, NaN comes
// last, and TOP_K descends.
static void sort_row(ref_worker *worker, ref_coord at, double *y)
{
    const uf_tensor *node = worker->call->node;
    const double *x = ref_row(worker, 0, at);
    double sign = node->op == UF_OP_TOP_K || node->params[0] ? -1 : 1;
    ranked *order = uf_alloc((size_t)width(worker), sizeof *order);
    for (int64_t i = 0; i < width(worker); i++)
        order[i] = (ranked){isnan(x[i]) ? INFINITY : sign * x[i], i};
    qsort(order, (size_t)width(worker), sizeof *order, by_key);
    for (int64_t i = 0; i < node->ne[0]; i++)
        y[i] = (double)order[i].index;
    free(order);
}

const ref_op ref_rowwise_ops[] = {
    {UF_OP_NORM, 0x1, "ff", check_norm, .row = norm_row},
    {UF_OP_RMS_NORM, 0x1, "ff", check_norm, .row = norm_row},
    {UF_OP_L2_NORM, 0x1, "ff", check_norm, .row = l2_norm_row},
    {UF_OP_GROUP_NORM, 0x3, "ff", check_group_norm, .whole = group_norm},
    {UF_OP_CUMSUM, 0, "ff", ref_check_same_shape, .row = cumsum_row},
    {UF_OP_SUM, 0, "ff", check_sum, .row = sum_all},
    {UF_OP_SUM_ROWS, 0, "ff", check_row_total, .row = sum_row},
    {UF_OP_MEAN, 0, "ff", check_row_total, .row = mean_row},
    {UF_OP_ARGMAX, 0, "if", check_argmax, .row = argmax_row},
    {UF_OP_ARGSORT, 0x1, "if", check_argsort, .row = sort_row},
    {UF_OP_TOP_K, 0, "if", check_top_k, .row = sort_row},
    {0},
};

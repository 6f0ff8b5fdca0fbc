#include "core/graph/compare.h"

#include "core/graph/values.h"
#include "core/os/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// One element alone is wrong at 20 times the error that the limit allows on average.
#define PEAK_OVER_LIMIT 400.0
#define NMSE_OVER_NOISE 8.0
#define PEAK_OVER_NOISE 16.0

// Rows are compared in bands, side by side. Their number depends on the tensor alone, so that every
// machine gets the same sums.
enum { MOST_BANDS = 64, LEAST_BAND_ELEMENTS = 8192 };

typedef struct rows {
    const uf_tensor *tensor;
    const uint8_t *sides[3];
    double *got, *expected, *before;
} rows;

static bool same_row(const rows *r, uint64_t row, int a, int b)
{
    const uf_tensor *t = r->tensor;
    uint64_t at = uf_row_offset(t, row), size = (uint64_t)t->ne[0] / t->type.block * t->type.size;
    return t->nb[0] == t->type.size && memcmp(r->sides[a] + at, r->sides[b] + at, size) == 0;
}

// A mask must come through, though a device may round it to the lowest finite half. No other value
// that is not finite is promised.
static bool is_lost_mask(double got, double expected)
{
    return expected == -INFINITY && isfinite(got) && got > -1e4;
}

// Decodes a row, and marks what does not count by a NaN in `expected`. False if nothing does.
static bool load_row(const rows *r, uint64_t row)
{
    if (r->sides[2] && same_row(r, row, 0, 2) && same_row(r, row, 1, 2))
        return false;
    if (!uf_decode_row(r->tensor, r->sides[0], row, r->got))
        return false;
    uf_decode_row(r->tensor, r->sides[1], row, r->expected);
    const double *got = r->got, *before = r->before;
    double *expected = r->expected;
    if (r->sides[2])
        uf_decode_row(r->tensor, r->sides[2], row, r->before);
    for (int64_t i = 0, width = r->tensor->ne[0]; i < width; i++)
        if ((r->sides[2] && got[i] == before[i] && expected[i] == before[i]) ||
            (!isfinite(expected[i]) && !is_lost_mask(got[i], expected[i])))
            expected[i] = NAN;
    return true;
}

static double row_energy(const rows *r, uint64_t *count)
{
    double sum = 0;
    uint64_t counted = 0;
    for (int64_t i = 0; i < r->tensor->ne[0]; i++) {
        if (isfinite(r->expected[i]))
            sum += r->expected[i] * r->expected[i];
        counted += !isnan(r->expected[i]);
    }
    *count += counted;
    return sum;
}

// Returns the row's sum of squared errors.
static double measure_row(const rows *r, uint64_t row, double mean_square, uf_tolerance tolerance,
                          uf_difference *d)
{
    uint64_t count = 0;
    double energy = row_energy(r, &count), sum = 0, largest = d->largest;
    double row_square = count ? energy / (double)count : 0;
    // Nearly all errors are too small to be wrong or the worst, whatever their element's size.
    double harmless = 0.99 * fmin(d->peak, tolerance.nmse) * fmax(mean_square, row_square);
    for (int64_t i = 0, width = r->tensor->ne[0]; i < width; i++) {
        double got = r->got[i], expected = r->expected[i], error = fabs(got - expected);
        bool matters = !(error * error < harmless);
        if (matters && (isnan(expected) || got == expected))
            continue;
        error = !matters || isfinite(got) ? error : INFINITY;
        sum += error * error;
        largest = UF_MAX(largest, error);
        if (!matters)
            continue;
        double relative =
            isinf(error) ? INFINITY
                         : error * error / UF_MAX(mean_square, row_square + expected * expected);
        uint64_t element = row * (uint64_t)width + (uint64_t)i;
        if (relative > tolerance.nmse && error > tolerance.floor) {
            d->first_wrong = d->wrong++ ? d->first_wrong : element;
            d->last_wrong = element;
        }
        if (relative > d->peak) {
            d->peak = relative;
            d->worst = element;
            d->got = got;
            d->expected = expected;
        }
    }
    d->largest = largest;
    return sum;
}

typedef struct band {
    double energy, error;
    uf_difference d;
} band;

typedef struct banded {
    rows rows; // without their values
    uf_tolerance tolerance;
    bool measuring; // the second pass, which needs the first one's mean square
    double mean_square;
    size_t count;
    band bands[MOST_BANDS];
} banded;

static void compare_bands(void *context, size_t first, size_t end)
{
    banded *all = context;
    rows r = all->rows;
    size_t width = (size_t)r.tensor->ne[0];
    r.got = uf_realloc(NULL, 3 * width * sizeof(double));
    r.expected = r.got + width;
    r.before = r.expected + width;
    for (uint64_t i = first, height = uf_rows(r.tensor); i < end; i++) {
        band b = all->bands[i];
        for (uint64_t row = height * i / all->count; row < height * (i + 1) / all->count; row++) {
            if (!all->measuring && load_row(&r, row))
                b.energy += row_energy(&r, &b.d.compared);
            if (all->measuring && !same_row(&r, row, 0, 1) && load_row(&r, row))
                b.error += measure_row(&r, row, all->mean_square, all->tolerance, &b.d);
        }
        all->bands[i] = b;
    }
    free(r.got);
}

static void add_band(uf_difference *d, const uf_difference *next)
{
    d->largest = fmax(d->largest, next->largest);
    d->first_wrong = d->wrong ? d->first_wrong : next->first_wrong;
    d->last_wrong = next->wrong ? next->last_wrong : d->last_wrong;
    d->wrong += next->wrong;
    if (next->peak > d->peak) {
        d->peak = next->peak;
        d->worst = next->worst;
        d->got = next->got;
        d->expected = next->expected;
    }
}

static double float_at(const uint8_t *row, size_t index)
{
    float value;
    memcpy(&value, row + index * sizeof value, sizeof value);
    return value;
}

static void survey_bands(void *context, size_t first, size_t end)
{
    banded *all = context;
    const rows *r = &all->rows;
    size_t width = (size_t)r->tensor->ne[0];
    for (uint64_t i = first, height = uf_rows(r->tensor); i < end; i++) {
        double energy = 0, error = 0, largest = 0;
        uint64_t compared = 0;
        for (uint64_t row = height * i / all->count; row < height * (i + 1) / all->count; row++) {
            uint64_t at = uf_row_offset(r->tensor, row);
            const uint8_t *gots = r->sides[0] + at, *expecteds = r->sides[1] + at;
            const uint8_t *befores = r->sides[2] ? r->sides[2] + at : NULL;
            for (size_t k = 0; k < width; k++) {
                double got = float_at(gots, k), expected = float_at(expecteds, k);
                if (befores && expected == float_at(befores, k) && got == expected)
                    continue;
                double apart = fabs(got - expected);
                energy += expected * expected;
                error += apart * apart;
                largest = apart > largest ? apart : largest;
                compared++;
            }
        }
        all->bands[i] = (band){energy, error, {.largest = largest, .compared = compared}};
    }
}

// Most results are rows of finite F32 values whose every error is far below the limit. One pass
// shows that. False for any other.
static bool compare_quickly(banded all, uf_difference *result)
{
    const uf_tensor *tensor = all.rows.tensor;
    if (tensor->type.id != UF_TYPE_F32 || tensor->nb[0] != sizeof(float))
        return false;
    uf_parallel_for(all.count, survey_bands, &all);
    uf_difference d = {0};
    double energy = 0, error = 0;
    for (const band *b = all.bands; b < all.bands + all.count; b++) {
        energy += b->energy;
        error += b->error;
        d.compared += b->d.compared;
        d.largest = fmax(d.largest, b->d.largest);
    }
    d.informative = energy > 0;
    if (error > 0) {
        d.nmse = error / energy;
        d.rms = sqrt(error / (double)d.compared);
        d.peak = d.largest * d.largest / (energy / (double)d.compared);
    }
    if (!isfinite(energy + error) || d.peak > all.tolerance.nmse / 4)
        return false;
    *result = d;
    return true;
}

uf_difference uf_compare(const uf_tensor *tensor, const void *got, const void *expected,
                         const void *before, uf_tolerance tolerance)
{
    uf_difference d = {0};
    if (uf_elements(tensor) == 0)
        return d;
    uint64_t worthwhile = UF_MIN(uf_elements(tensor) / LEAST_BAND_ELEMENTS, uf_rows(tensor));
    banded all = {{tensor, .sides = {got, expected, before}},
                  tolerance,
                  .count = UF_MAX(UF_MIN(worthwhile, (uint64_t)MOST_BANDS), 1)};
    if (compare_quickly(all, &d))
        return d;
    double energy = 0, error = 0;
    uf_parallel_for(all.count, compare_bands, &all);
    for (size_t i = 0; i < all.count; i++) {
        energy += all.bands[i].energy;
        d.compared += all.bands[i].d.compared;
    }
    if (d.compared) {
        all.measuring = true;
        all.mean_square = energy / (double)d.compared;
        uf_parallel_for(all.count, compare_bands, &all);
    }
    for (size_t i = 0; i < all.count; i++) {
        error += all.bands[i].error;
        add_band(&d, &all.bands[i].d);
    }
    d.informative = energy > 0;
    d.nmse = error > 0 ? error / energy : 0;
    d.rms = error > 0 ? sqrt(error / (double)d.compared) : 0;
    return d;
}

static int descending(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x < y) - (x > y);
}

// An index out of range, or given twice in a row, picks a NaN.
static float *picked_values(uf_arena *arena, const uf_tensor *indices, const void *data,
                            const uf_tensor *source, const void *values, bool ordered)
{
    uint64_t count = uf_elements(indices), per_row = count / uf_rows(source);
    double *picks = UF_NEW(arena, double, count), *row = UF_NEW(arena, double, source->ne[0]);
    float *picked = UF_NEW(arena, float, count);
    for (uint64_t i = 0; i < uf_rows(indices); i++)
        uf_decode_row(indices, data, i, picks + i * (uint64_t)indices->ne[0]);
    for (uint64_t r = 0; r < uf_rows(source); r++) {
        uf_decode_row(source, values, r, row);
        for (uint64_t i = r * per_row; i < (r + 1) * per_row; i++) {
            bool valid = picks[i] >= 0 && picks[i] < (double)source->ne[0];
            picked[i] = valid ? (float)row[(int64_t)picks[i]] : NAN;
            if (valid)
                row[(int64_t)picks[i]] = NAN;
        }
        if (!ordered)
            qsort(picked + r * per_row, per_row, sizeof *picked, descending);
    }
    return picked;
}

uf_difference uf_compare_picks(const uf_tensor *indices, const void *got, const void *expected,
                               const uf_tensor *source, const void *values, bool ordered,
                               uf_tolerance tolerance)
{
    uint64_t count = uf_elements(indices);
    if (count == 0 || uf_elements(source) == 0 || count % uf_rows(source) != 0)
        return uf_compare(indices, got, expected, NULL, tolerance);
    uf_arena arena = {0};
    uf_tensor flat = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, (int64_t)(count / uf_rows(source)),
                                    (int64_t)uf_rows(source), 1, 1);
    uf_difference d = uf_compare(
        &flat, picked_values(&arena, indices, got, source, values, ordered),
        picked_values(&arena, indices, expected, source, values, ordered), NULL, tolerance);
    uf_arena_free(&arena);
    return d;
}

// Two correct kernels may round a value to neighbouring steps of the output's type.
static uf_tolerance type_tolerance(uf_type type)
{
    if (type.id == UF_TYPE_F16)
        return (uf_tolerance){2e-6, 6.2e-5}; // devices may flush what is subnormal
    if (type.id == UF_TYPE_BF16)
        return (uf_tolerance){1e-4, 1e-30};
    if (type.block > 1)
        return (uf_tolerance){type.size >= type.block ? 2e-4 : 2e-2, 6.2e-5};
    return (uf_tolerance){0, 1e-30};
}

uf_tolerance uf_node_tolerance(const uf_graph *graph, int32_t index)
{
    const uf_tensor *node = &graph->tensors[index], *second = uf_source(graph, node, 1);
    uf_tolerance tolerance = {uf_op_describe(node->op)->limit, 0};
    // Kernels get these from exp() and a subtraction, so near zero their error is absolute.
    if (*node->family || node->op == UF_OP_LOG)
        tolerance.floor = 1e-6;
    // Vulkan promises no more of sin and cos.
    if (node->op == UF_OP_SIN || node->op == UF_OP_COS)
        tolerance.floor = 0x1p-11;
    // Sums kept in half precision lose more with every term.
    bool matrices = node->op == UF_OP_MUL_MAT ? node->ne[1] > 1 : node->op == UF_OP_MUL_MAT_ID;
    if (matrices && second)
        tolerance.nmse = fmax(tolerance.nmse, 1e-7 * (double)second->ne[0]);
    if (node->op == UF_OP_FLASH_ATTN_EXT && second)
        tolerance.nmse = fmax(tolerance.nmse, 2.5e-7 * (double)second->ne[1]);
    return uf_wider(tolerance, type_tolerance(node->type));
}

uf_tolerance uf_wider(uf_tolerance a, uf_tolerance b)
{
    return (uf_tolerance){fmax(a.nmse, b.nmse), fmax(a.floor, b.floor)};
}

bool uf_exceeds(const uf_difference *d, uf_tolerance tolerance, const uf_difference *noise)
{
    double nmse = fmax(tolerance.nmse, noise ? NMSE_OVER_NOISE * noise->nmse : 0);
    double peak = fmax(PEAK_OVER_LIMIT * tolerance.nmse, noise ? PEAK_OVER_NOISE * noise->peak : 0);
    return (d->nmse > nmse && d->rms > tolerance.floor) ||
           (d->peak > peak && d->largest > sqrt(PEAK_OVER_LIMIT) * tolerance.floor);
}

#include "core/memory/footprint.h"

// Steps for one question. Real layouts need about one for each row.
enum { MAX_EFFORT = 1 << 18 };

static void drop_dim(uf_footprint *footprint, int index)
{
    footprint->dims--;
    for (int d = index; d < footprint->dims; d++)
        footprint->dim[d] = footprint->dim[d + 1];
    footprint->dim[footprint->dims].count = footprint->dim[footprint->dims].stride = 0;
}

static void add_dim(uf_footprint *footprint, uint64_t count, uint64_t stride)
{
    if (count < 2 || stride == 0)
        return;
    int d = footprint->dims++;
    for (; d > 0 && footprint->dim[d - 1].stride > stride; d--)
        footprint->dim[d] = footprint->dim[d - 1];
    footprint->dim[d].count = count;
    footprint->dim[d].stride = stride;
}

uf_footprint uf_footprint_of(const uf_tensor *tensor)
{
    if (!tensor->buffer || uf_elements(tensor) == 0)
        return (uf_footprint){0};
    uf_footprint f = {.buffer = tensor->buffer, .offset = tensor->offset, .run = tensor->type.size};
    for (int d = 0; d < UF_MAX_DIMS; d++)
        add_dim(&f, (uint64_t)tensor->ne[d] / (d ? 1 : tensor->type.block), tensor->nb[d]);

    while (f.dims && f.dim[0].stride <= f.run) {
        f.run += (f.dim[0].count - 1) * f.dim[0].stride;
        drop_dim(&f, 0);
    }
    for (int d = 0; d + 1 < f.dims;) {
        uint64_t steps = f.dim[d + 1].stride / f.dim[d].stride;
        if (f.dim[d + 1].stride % f.dim[d].stride || steps > f.dim[d].count) {
            d++;
            continue;
        }
        f.dim[d].count += (f.dim[d + 1].count - 1) * steps;
        drop_dim(&f, d + 1);
    }
    return f;
}

uf_footprint uf_footprint_of_range(uf_range range)
{
    if (!range.buffer || !range.size)
        return (uf_footprint){0};
    return (uf_footprint){.buffer = range.buffer, .offset = range.offset, .run = range.size};
}

// The span of the innermost `dims` dimensions.
static uint64_t inner_span(const uf_footprint *footprint, int dims)
{
    uint64_t span = footprint->run;
    for (int d = 0; d < dims; d++)
        span += (footprint->dim[d].count - 1) * footprint->dim[d].stride;
    return span;
}

uf_range uf_footprint_span(const uf_footprint *footprint)
{
    return (uf_range){footprint->buffer, footprint->offset, inner_span(footprint, footprint->dims)};
}

uint64_t uf_footprint_bytes(const uf_footprint *footprint)
{
    uint64_t bytes = footprint->run;
    for (int d = 0; d < footprint->dims; d++)
        if (__builtin_mul_overflow(bytes, footprint->dim[d].count, &bytes))
            return UINT64_MAX;
    return bytes;
}

bool uf_footprint_equal(const uf_footprint *a, const uf_footprint *b)
{
    if (a->buffer != b->buffer || a->offset != b->offset || a->run != b->run || a->dims != b->dims)
        return false;
    for (int d = 0; d < a->dims; d++)
        if (a->dim[d].count != b->dim[d].count || a->dim[d].stride != b->dim[d].stride)
            return false;
    return true;
}

// Whether no two runs overlap or interleave, as in every layout but a sliding window.
static bool is_nested(const uf_footprint *footprint)
{
    for (int d = 1; d < footprint->dims; d++)
        if (footprint->dim[d].stride < inner_span(footprint, d))
            return false;
    return true;
}

// The start of the lowest run that ends after `from`, or UINT64_MAX.
static uint64_t find_run(const uf_footprint *f, int dims, uint64_t base, uint64_t from,
                         uint32_t *effort)
{
    if (dims == 0)
        return base + f->run > from ? base : UINT64_MAX;
    uint64_t inner = inner_span(f, dims - 1), stride = f->dim[dims - 1].stride, best = UINT64_MAX;
    uint64_t i = base + inner > from ? 0 : (from - base - inner) / stride + 1;
    for (; i < f->dim[dims - 1].count && base + i * stride < best && *effort < MAX_EFFORT; i++) {
        *effort += best != UINT64_MAX;
        uint64_t start = find_run(f, dims - 1, base + i * stride, from, effort);
        best = UF_MIN(best, start);
    }
    return best;
}

// Once the effort is spent, all that is left of the span counts as one run.
static bool next_run(const uf_footprint *f, uint64_t from, uf_range *run, uint32_t *effort)
{
    uint64_t end = f->offset + inner_span(f, f->dims);
    if (from >= end || !f->run)
        return false;
    uint64_t start = find_run(f, f->dims, f->offset, from, effort);
    if (++*effort < MAX_EFFORT)
        end = start + f->run;
    else
        start = f->offset;
    start = UF_MAX(start, from);
    *run = (uf_range){f->buffer, start, end - start};
    return true;
}

bool uf_footprint_next(const uf_footprint *footprint, uint64_t from, uf_range *run)
{
    uint32_t effort = 0;
    return next_run(footprint, from, run, &effort);
}

// How much of a period the footprint can reach, counted from its offset.
static uint64_t folded_span(const uf_footprint *footprint, uint64_t period)
{
    uint64_t span = footprint->run;
    for (int d = 0; d < footprint->dims; d++)
        span += (footprint->dim[d].count - 1) * (footprint->dim[d].stride % period);
    return span;
}

// Column slices of one matrix are told apart without walking its rows.
static bool apart_in_period(const uf_footprint *a, const uf_footprint *b)
{
    for (int d = 0; d < a->dims; d++) {
        uint64_t period = a->dim[d].stride;
        uint64_t gap = (b->offset % period + period - a->offset % period) % period;
        if (folded_span(a, period) <= gap && folded_span(b, period) <= period - gap)
            return true;
    }
    return false;
}

static uf_common_bytes walk_together(const uf_footprint *a, const uf_footprint *b)
{
    uf_common_bytes shared = {0};
    uf_range x, y;
    uint64_t at = UF_MAX(a->offset, b->offset);
    while (next_run(a, at, &x, &shared.effort) && next_run(b, x.offset, &y, &shared.effort)) {
        at = y.offset;
        if (at >= x.offset + x.size)
            continue;
        if (!shared.bytes)
            shared.span = (uf_range){a->buffer, at, 0};
        at = UF_MIN(x.offset + x.size, y.offset + y.size);
        shared.bytes += at - y.offset;
        shared.span.size = at - shared.span.offset;
    }
    shared.estimated = shared.bytes && shared.effort >= MAX_EFFORT;
    return shared;
}

uf_common_bytes uf_footprints_share(const uf_footprint *a, const uf_footprint *b)
{
    uf_range span_a = uf_footprint_span(a), span_b = uf_footprint_span(b);
    if (!uf_ranges_meet(span_a, span_b))
        return (uf_common_bytes){0};
    if (((!a->dims && uf_range_holds(span_a, span_b)) || uf_footprint_equal(a, b)) && is_nested(b))
        return (uf_common_bytes){.bytes = uf_footprint_bytes(b), .span = span_b};
    if (!b->dims && uf_range_holds(span_b, span_a) && is_nested(a))
        return (uf_common_bytes){.bytes = uf_footprint_bytes(a), .span = span_a};
    if (apart_in_period(a, b) || apart_in_period(b, a))
        return (uf_common_bytes){0};
    return walk_together(a, b);
}

bool uf_tensors_meet(const uf_tensor *a, const uf_tensor *b)
{
    if (!uf_ranges_meet(uf_tensor_range(a), uf_tensor_range(b)))
        return false;
    uf_footprint x = uf_footprint_of(a), y = uf_footprint_of(b);
    return uf_footprints_share(&x, &y).bytes > 0;
}

bool uf_tensors_coincide(const uf_tensor *a, const uf_tensor *b)
{
    if (a->buffer != b->buffer || a->offset != b->offset || a->type.size != b->type.size ||
        a->type.block != b->type.block || uf_elements(a) != uf_elements(b))
        return false;
    if (uf_is_contiguous(a) && uf_is_contiguous(b))
        return true;
    for (int d = 0; d < UF_MAX_DIMS; d++)
        if (a->ne[d] != b->ne[d] || (a->ne[d] > 1 && a->nb[d] != b->nb[d]))
            return false;
    return true;
}

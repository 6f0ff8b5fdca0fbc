#include "replay/tools/reduce/feeds.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/graph/values.h"
#include "core/memory/footprint.h"

#include <math.h>
#include <string.h>

enum { MOST_PER_BLOCK = 256, SAMPLED_BLOCKS = 4096, DRAWS = 2000 };

typedef struct value_range {
    double size; // of the largest finite value; 0 if all are zero
    bool positive, negative;
} value_range;

// A node of the part and the slot in which it reads a feed.
typedef struct reader {
    const uf_tensor *node;
    int slot;
    int64_t cursor;
} reader;

uint64_t uf_random_period(uf_type type)
{
    return type.block > 1 ? 61 : 1021;
}

static bool next_reader(const uf_graph *graph, int32_t value, reader *r)
{
    while (r->cursor < (int64_t)graph->node_count * UF_MAX_SOURCES) {
        r->node = &graph->tensors[r->cursor / UF_MAX_SOURCES];
        r->slot = (int)(r->cursor++ % UF_MAX_SOURCES);
        int32_t source = r->node->src[r->slot];
        if (source != UF_NO_TENSOR && uf_does_work(r->node) &&
            uf_behind_views(graph, source) == value)
            return true;
    }
    return false;
}

// The ops that pick slices of one source by the indices in another.
static const struct lookup {
    uf_op op;
    int table, indices, dim;
} lookups[] = {
    {UF_OP_GET_ROWS, 0, 1, 1}, {UF_OP_SET_ROWS, 2, 1, 1}, {UF_OP_MUL_MAT_ID, 0, 2, 2},
    {UF_OP_ADD_ID, 1, 2, 1},   {UF_OP_SSM_SCAN, 0, 6, 3},
};

static const struct lookup *lookup_of(const uf_tensor *node)
{
    for (size_t i = 0; i < UF_COUNT(lookups); i++)
        if (lookups[i].op == node->op && node->src[lookups[i].table] != UF_NO_TENSOR &&
            node->src[lookups[i].indices] != UF_NO_TENSOR)
            return &lookups[i];
    return NULL;
}

static value_range range_of(uf_type type, const uint8_t *real, uint64_t blocks)
{
    value_range p = {0};
    double values[MOST_PER_BLOCK];
    for (uint64_t i = 0; real && i < blocks; i += 1 + blocks / SAMPLED_BLOCKS) {
        uf_decode(type.id, real + i * type.size, type.block, values);
        for (uint32_t k = 0; k < type.block; k++)
            if (isfinite(values[k])) {
                p.size = fmax(p.size, fabs(values[k]));
                p.positive |= values[k] > 0;
                p.negative |= values[k] < 0;
            }
    }
    p.size = p.size > 0 ? exp2(round(log2(p.size))) : 0;
    return p;
}

// Draws raw blocks until one has about the right size, which needs no knowledge of the format.
static void draw_block(uf_type type, double size, uint64_t *seed, uint8_t *block)
{
    double values[MOST_PER_BLOCK];
    for (int draw = 0; draw < DRAWS; draw++) {
        for (uint32_t i = 0; i < type.size; i++)
            block[i] = (uint8_t)uf_random(seed);
        uf_decode(type.id, block, type.block, values);
        double largest = 0;
        for (uint32_t i = 0; i < type.block; i++)
            largest = isfinite(values[i]) ? fmax(largest, fabs(values[i])) : INFINITY;
        if (largest >= size / 2 && largest <= size * 2)
            return;
    }
    memset(block, 0, type.size);
}

static void random_numbers(uf_type type, value_range p, uint64_t seed, uint8_t *bytes,
                           uint64_t blocks)
{
    uint64_t period = uf_random_period(type);
    for (uint64_t i = 0; i < blocks && p.size > 0; i++) {
        uint8_t *block = bytes + i * type.size;
        if (i >= period) {
            memcpy(block, block - period * type.size, type.size);
        } else if (type.block > 1) {
            draw_block(type, p.size, &seed, block);
        } else {
            double value = uf_random_unit(&seed) * p.size;
            value = p.positive == p.negative ? value : copysign(value, p.positive ? 1 : -1);
            uf_encode(type.id, &value, 1, block);
        }
    }
}

// Counting keeps neighbours distinct, which SET_ROWS and the choice of experts rely on.
static void make_indices(const uf_graph *graph, int32_t value, uf_type type, uint8_t *bytes,
                         uint64_t count)
{
    int64_t bound = (int64_t)uf_random_period(type);
    bool bounded = false;
    for (reader r = {0}; next_reader(graph, value, &r);) {
        const struct lookup *lookup = lookup_of(r.node);
        if (!lookup || lookup->indices != r.slot)
            continue;
        int64_t slices = uf_source(graph, r.node, lookup->table)->ne[lookup->dim];
        bound = bounded ? UF_MIN(bound, slices) : slices;
        bounded = true;
    }
    for (uint64_t i = 0; i < count && bound > 0; i++) {
        double index = (double)((i + 1) % (uint64_t)bound);
        uf_encode(type.id, &index, 1, bytes + i * type.size);
    }
}

// A product with the Hadamard hint promises that very matrix.
static bool make_hadamard(const uf_graph *graph, int32_t value, uf_type type, uint8_t *bytes,
                          uint64_t count)
{
    reader r = {0};
    do {
        if (!next_reader(graph, value, &r))
            return false;
    } while (r.node->op != UF_OP_MUL_MAT || r.slot != 0 || r.node->params[1] != 1);
    uint64_t n = (uint64_t)uf_source(graph, r.node, 0)->ne[0];
    for (uint64_t i = 0; i < count && n && type.block == 1; i++) {
        double entry = (__builtin_parityll(i / n % n & i % n) ? -1 : 1) / sqrt((double)n);
        uf_encode(type.id, &entry, 1, bytes + i * type.size);
    }
    return true;
}

// A scheduler's copy has its readers on the other side.
static int32_t value_read(const uf_cut *cut, int32_t value)
{
    for (int32_t i = 0; i < cut->step.event_count && value != UF_NO_TENSOR; i++) {
        int32_t source = UF_NO_TENSOR, target = UF_NO_TENSOR;
        if (cut->step.events[i].kind == UF_EVENT_COPY)
            uf_copy_tensors(&cut->step, i, &source, &target);
        if (source != UF_NO_TENSOR && uf_behind_views(&cut->graph, source) == value)
            return target;
    }
    return value;
}

void *uf_feed_random(uf_arena *arena, const uf_cut *cut, size_t index, const void *real)
{
    const uf_event *write = &cut->step.events[cut->feeds[index].event];
    uf_type type = write->type;
    uint8_t *bytes = uf_arena_alloc(arena, write->range.size, 1);
    if (type.id == UF_TYPE_UNKNOWN)
        return bytes;
    uint64_t blocks = write->range.size / type.size;
    int32_t value = value_read(cut, cut->feeds[index].tensor);
    if (type.id == UF_TYPE_I32 || type.id == UF_TYPE_I64)
        make_indices(&cut->graph, value, type, bytes, blocks);
    else if (!make_hadamard(&cut->graph, value, type, bytes, blocks))
        random_numbers(type, real ? range_of(type, real, blocks) : (value_range){.size = 1},
                       (cut->step.number << 32) + index + 1, bytes, blocks);
    return bytes;
}

// Copies the bytes of a tensor from one image of `range` to another.
static void copy_tensor(const uf_tensor *tensor, uf_range range, const uint8_t *from, uint8_t *to)
{
    uf_footprint footprint = uf_footprint_of(tensor);
    for (uf_range run = {0}; uf_footprint_next(&footprint, run.offset + run.size, &run);)
        if (uf_range_holds(range, run))
            memcpy(to + (run.offset - range.offset), from + (run.offset - range.offset), run.size);
}

// Copies only the slices that a lookup picks. False unless its indices are fed too.
static bool copy_picked(const uf_cut *cut, const void *const *bytes, const reader *r, size_t index,
                        uint8_t *to)
{
    const struct lookup *lookup = lookup_of(r->node);
    if (!lookup || lookup->table != r->slot)
        return false;
    const uf_tensor *indices = uf_source(&cut->graph, r->node, lookup->indices);
    int32_t value = uf_behind_views(&cut->graph, r->node->src[lookup->indices]);
    size_t fed = 0;
    while (fed < arrlenu(cut->feeds) && cut->feeds[fed].tensor != value)
        fed++;
    if (fed == arrlenu(cut->feeds) || indices->type.id != UF_TYPE_I32)
        return false;
    uf_range all = cut->step.events[cut->feeds[fed].event].range;
    if (!uf_range_holds(all, uf_tensor_range(indices)))
        return false;
    const uf_tensor *table = uf_source(&cut->graph, r->node, r->slot);
    for (uint64_t i = 0; i < uf_elements(indices); i++) {
        uint64_t width = (uint64_t)indices->ne[0];
        uint64_t at = uf_row_offset(indices, i / width) + i % width * indices->nb[0];
        int32_t picked;
        memcpy(&picked, (const uint8_t *)bytes[fed] + (indices->offset - all.offset) + at, 4);
        uf_tensor slice = *table;
        slice.ne[lookup->dim] = picked >= 0 && picked < table->ne[lookup->dim];
        slice.offset += (uint64_t)picked * table->nb[lookup->dim];
        copy_tensor(&slice, cut->step.events[cut->feeds[index].event].range, bytes[index], to);
    }
    return true;
}

static const void *only_what_is_read(uf_arena *arena, const uf_cut *cut, const void *const *bytes,
                                     size_t index)
{
    int32_t value = cut->feeds[index].tensor;
    uf_range range = cut->step.events[cut->feeds[index].event].range;
    if (value == UF_NO_TENSOR || value_read(cut, value) != value)
        return bytes[index];
    uint8_t *kept = uf_arena_alloc(arena, range.size, 1);
    for (reader r = {0}; next_reader(&cut->graph, value, &r);)
        if (!copy_picked(cut, bytes, &r, index, kept))
            copy_tensor(uf_source(&cut->graph, r.node, r.slot), range, bytes[index], kept);
    return kept;
}

void uf_feeds_attach(uf_arena *arena, uf_cut *cut, const void *const *bytes)
{
    for (size_t i = 0; i < arrlenu(cut->feeds); i++)
        cut->step.events[cut->feeds[i].event].data =
            (uf_data){UF_BYTES_STORED, .bytes = only_what_is_read(arena, cut, bytes, i)};
}

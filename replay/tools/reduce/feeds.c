#include "replay/tools/reduce/feeds.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/graph/values.h"
#include "core/memory/footprint.h"
#include "core/random/needs.h"

#include <math.h>
#include <string.h>

enum { MOST_PER_BLOCK = 256, SAMPLED_BLOCKS = 4096 };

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

static value_range range_of(uf_type type, const uint8_t *real, uint64_t blocks)
{
    value_range p = {0};
    double values[MOST_PER_BLOCK];
    for (uint64_t i = 0; i < blocks; i += 1 + blocks / SAMPLED_BLOCKS) {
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

static uf_recipe numbers_like(uf_type type, const uint8_t *real, uint64_t blocks)
{
    if (!real || type.id == UF_TYPE_UNKNOWN)
        return uf_default_recipe(type);
    value_range p = range_of(type, real, blocks);
    return (uf_recipe){.low = p.negative ? -p.size : 0, .high = p.positive ? p.size : 0};
}

// Counting keeps neighbours distinct, which SET_ROWS and the choice of experts rely on.
static uf_recipe indices_for(const uf_graph *graph, int32_t value, uf_type type)
{
    int64_t bound = (int64_t)uf_random_period(type);
    bool bounded = false;
    for (reader r = {0}; next_reader(graph, value, &r);) {
        const uf_lookup *lookup = uf_lookup_of(r.node);
        if (!lookup || lookup->indices != r.slot)
            continue;
        int64_t slices = uf_source(graph, r.node, lookup->table)->ne[lookup->dim];
        bound = bounded ? UF_MIN(bound, slices) : slices;
        bounded = true;
    }
    return (uf_recipe){UF_RECIPE_INDICES, .start = 1, .bound = (uint64_t)UF_MAX(bound, 1)};
}

// A product with the Hadamard hint promises that very matrix.
static void heed_hadamard_hint(const uf_graph *graph, int32_t value, uf_recipe *recipe)
{
    for (reader r = {0}; next_reader(graph, value, &r);) {
        uint64_t n = (uint64_t)uf_source(graph, r.node, r.slot)->ne[0];
        if (r.slot == 0 && n && uf_has_hadamard_hint(r.node))
            *recipe = (uf_recipe){UF_RECIPE_HADAMARD, .columns = n, .rows = n};
    }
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
    int32_t value = value_read(cut, cut->feeds[index].tensor);
    uf_recipe recipe = type.id == UF_TYPE_I32 || type.id == UF_TYPE_I64
                           ? indices_for(&cut->graph, value, type)
                           : numbers_like(type, real, write->range.size / type.size);
    heed_hadamard_hint(&cut->graph, value, &recipe);
    recipe.seed = uf_hash_more(cut->step.number, &(uint64_t){index}, sizeof(uint64_t));
    recipe.compact = true;
    uf_make_up(&recipe, type, 0, write->range.size, bytes);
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
    const uf_lookup *lookup = uf_lookup_of(r->node);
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

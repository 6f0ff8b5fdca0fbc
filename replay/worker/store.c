#include "replay/worker/store.h"

#include "core/base/hash.h"
#include "core/graph/values.h"

#include <math.h>
#include <string.h>

static uf_held *find_held(const uf_store *store, int32_t tensor)
{
    int32_t owner = uf_owner(store->graph, tensor);
    for (size_t i = 0; i < store->count; i++)
        if (store->held[i].owner == owner &&
            store->held[i].range.buffer == store->graph->tensors[tensor].buffer)
            return &store->held[i];
    return NULL;
}

static void include(uf_store *store, int32_t tensor, bool written)
{
    uf_range range = uf_tensor_range(&store->graph->tensors[tensor]);
    if (range.size == 0)
        return;
    uf_held *held = find_held(store, tensor);
    if (!held) {
        held = &store->held[store->count++];
        *held = (uf_held){.owner = uf_owner(store->graph, tensor), .range = range};
    }
    uint64_t end = UF_MAX(held->range.offset + held->range.size, range.offset + range.size);
    held->range.offset = UF_MIN(held->range.offset, range.offset);
    held->range.size = end - held->range.offset;
    held->written = held->written || written;
}

bool uf_store_read(uf_arena *arena, uf_engine *engine, const uf_slice *nodes, uf_store *store,
                   uf_error *error)
{
    size_t most = (size_t)nodes->count * (1 + UF_MAX_SOURCES);
    *store = (uf_store){nodes->graph, UF_NEW(arena, uf_held, most), 0};
    for (int32_t i = nodes->first; i < nodes->first + nodes->count; i++) {
        const uf_tensor *node = &nodes->graph->tensors[i];
        if (!uf_does_work(node))
            continue;
        include(store, i, true);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (node->src[slot] != UF_NO_TENSOR)
                include(store, node->src[slot], uf_writes_source(node, slot));
    }
    for (uf_held *held = store->held; held < store->held + store->count; held++) {
        held->bytes = uf_arena_alloc(arena, 1, held->range.size);
        if (!engine->calls->read(engine, held->range, held->bytes, error))
            return false;
    }
    return true;
}

uf_store uf_store_fork(uf_arena *arena, const uf_store *store)
{
    uf_store fork = *store;
    fork.held = uf_arena_copy(arena, store->held, store->count * sizeof *store->held);
    for (uf_held *held = fork.held; held < fork.held + fork.count; held++)
        if (held->written)
            held->bytes = uf_arena_copy(arena, held->bytes, held->range.size);
    return fork;
}

uint8_t *uf_store_at(const uf_store *store, int32_t tensor)
{
    static uint8_t nothing[1];
    uf_range range = uf_tensor_range(&store->graph->tensors[tensor]);
    const uf_held *held = range.size ? find_held(store, tensor) : NULL;
    return held ? held->bytes + (range.offset - held->range.offset) : nothing;
}

static void link_specimen(uf_specimen *specimen)
{
    specimen->graph.tensors = specimen->tensors;
    specimen->graph.program_order = &specimen->order;
}

uf_specimen *uf_specimen_of(uf_arena *arena, const uf_store *store, int32_t node)
{
    uf_specimen *s = UF_NEW(arena, uf_specimen, 1);
    s->graph.node_count = s->graph.tensor_count = 1;
    s->tensors[0] = store->graph->tensors[node];
    s->tensors[0].root = UF_NO_TENSOR;
    s->data[0] = uf_store_at(store, node);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t source = s->tensors[0].src[slot];
        if (source == UF_NO_TENSOR)
            continue;
        int32_t at = s->tensors[0].src[slot] = s->graph.tensor_count++;
        const uf_tensor *original = &store->graph->tensors[source];
        uf_tensor *leaf = &s->tensors[at];
        *leaf = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 0, 0, 0, 0);
        leaf->name = original->name;
        leaf->type = original->type;
        leaf->buffer = original->buffer;
        leaf->offset = original->offset;
        leaf->uses = 1;
        memcpy(leaf->ne, original->ne, sizeof leaf->ne);
        memcpy(leaf->nb, original->nb, sizeof leaf->nb);
        const uf_held *held = find_held(store, source);
        s->data[at] = uf_store_at(store, source);
        s->resident[at] = held && !held->written;
    }
    link_specimen(s);
    return s;
}

uf_specimen *uf_specimen_copy(uf_arena *arena, const uf_specimen *specimen)
{
    uf_specimen *copy = uf_arena_copy(arena, specimen, sizeof *specimen);
    link_specimen(copy);
    return copy;
}

// Twice the largest error of the rounding in question.
typedef struct blur {
    double relative, absolute;
    int64_t block; // if not 0, `relative` is of the largest magnitude among this many elements
} blur;

// Products convert their activations to suit the other operand: to 8 bits a block, or to 16.
static blur blur_for(const uf_specimen *s, int slot)
{
    const uf_tensor *node = &s->tensors[0];
    bool product =
        node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID || node->op == UF_OP_OUT_PROD;
    bool attention = node->op == UF_OP_FLASH_ATTN_EXT;
    if (!product && !attention)
        return (blur){0x1p-20, 0, 0};
    const uf_tensor *other = uf_source(&s->graph, node, product ? 0 : 1);
    if (slot != (product ? 1 : 0) || !other)
        return (blur){0};
    if (other->type.block > 1)
        return (blur){1.0 / 127, 0, other->type.block};
    return (blur){other->type.id == UF_TYPE_BF16 ? 0x1p-7 : 0x1p-10, 0x1p-24, 0};
}

static void blur_row(double *row, int64_t width, blur amount, uint64_t *seed)
{
    int64_t block = amount.block ? amount.block : 1;
    for (int64_t start = 0; start < width; start += block) {
        int64_t end = UF_MIN(width, start + block);
        double largest = 0;
        for (int64_t i = start; i < end; i++)
            largest = isfinite(row[i]) ? fmax(largest, fabs(row[i])) : largest;
        for (int64_t i = start; i < end && largest > 0; i++)
            row[i] += (largest * amount.relative + amount.absolute) * uf_random_unit(seed);
    }
}

uf_specimen *uf_specimen_blur(uf_arena *arena, const uf_specimen *specimen, uint64_t *seed)
{
    uf_specimen *s = uf_specimen_copy(arena, specimen);
    uf_tensor *node = &s->tensors[0];
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t at = node->src[slot];
        blur amount = blur_for(s, slot);
        // A source that shares the output's memory is its target, or is changed in place.
        if (at == UF_NO_TENSOR || amount.relative == 0 || s->tensors[at].type.id != UF_TYPE_F32 ||
            s->data[at] == s->data[0] || uf_elements(&s->tensors[at]) == 0)
            continue;
        const uf_tensor *source = &s->tensors[at];
        uint8_t *data = uf_arena_copy(arena, s->data[at], uf_span(source));
        double *row = UF_NEW(arena, double, source->ne[0]);
        for (uint64_t r = 0; r < uf_rows(source); r++) {
            uf_decode_row(source, data, r, row);
            blur_row(row, source->ne[0], amount, seed);
            uf_encode_row(source, data, r, row);
        }
        s->data[at] = data;
        s->resident[at] = false;
    }
    // An angle in single precision is off in proportion to the position.
    if (node->op == UF_OP_ROPE) {
        enum { FREQUENCY_SCALE = 6 };
        float scale = uf_param_float(node, FREQUENCY_SCALE) * (1 + 0x1p-21F);
        memcpy(&node->params[FREQUENCY_SCALE], &scale, sizeof scale);
    }
    return s;
}

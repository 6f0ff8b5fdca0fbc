#include "core/random/stand_ins.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/random/needs.h"

#include <string.h>

// A leaf that some graph reads.
typedef struct leaf {
    uf_range range;
    uf_type type;
    const char *name;
    uf_recipe recipe;
} leaf;

struct uf_stand_ins {
    uf_trace *trace;

    // Of the step that is being played.
    uf_arena step_arena;
    leaf *leaves;
    bool started;
    uint64_t number, cached;

    // Weights are uploaded long before the graph that reads them. These are the leaves outside
    // compute buffers of the steps before `scanned`, by address.
    uf_arena arena;
    struct {
        uint64_t key;
        leaf value;
    } * lasting;
    uint64_t scanned, scanned_hash;
};

bool uf_takes_stand_in(const uf_catalog *catalog, const uf_event *write)
{
    const uf_buffer *buffer = uf_find_buffer(catalog, write->range.buffer);
    return write->data.kind == UF_BYTES_MODEL || write->data.kind == UF_BYTES_ABSENT ||
           (write->data.kind == UF_BYTES_STORED && buffer && buffer->usage == UF_USAGE_WEIGHTS);
}

uf_stand_ins *uf_stand_ins_open(uf_trace *trace)
{
    uf_stand_ins *s = uf_alloc(1, sizeof *s);
    s->trace = trace;
    return s;
}

void uf_stand_ins_close(uf_stand_ins *stand_ins)
{
    if (!stand_ins)
        return;
    arrfree(stand_ins->leaves);
    hmfree(stand_ins->lasting);
    uf_arena_free(&stand_ins->step_arena);
    uf_arena_free(&stand_ins->arena);
    free(stand_ins);
}

// The targets of copies come last: they may share an address with an input.
static void list_leaves(uf_arena *arena, const uf_step *step, uint64_t *cached, leaf **leaves)
{
    const uf_graph *graph = step->graph;
    const uf_need *needs = uf_find_needs(arena, step, cached);
    for (int copied = 0; copied < 2; copied++) {
        for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
            const uf_tensor *tensor = &graph->tensors[i];
            if (needs[i].kind == UF_NEED_UNREAD || needs[i].copied != copied ||
                tensor->root != UF_NO_TENSOR || !uf_span(tensor))
                continue;
            leaf found = {uf_tensor_range(tensor), tensor->type, tensor->name, needs[i].recipe};
            found.recipe.seed = uf_hash_more(step->number, &i, sizeof i);
            arrput(*leaves, found);
        }
    }
}

static void enter_step(uf_stand_ins *s, const uf_step *step)
{
    if (s->started && s->number == step->number)
        return;
    // Each graph before a late start has put at least one token in the cache.
    s->cached = s->started ? s->cached : step->number;
    s->started = true;
    s->number = step->number;
    uf_arena_free(&s->step_arena);
    arrclear(s->leaves);
    list_leaves(&s->step_arena, step, &s->cached, &s->leaves);
}

static bool is_lasting(const uf_stand_ins *s, uint32_t id)
{
    const uf_buffer *buffer = uf_find_buffer(uf_trace_catalog(s->trace), id);
    return buffer && buffer->usage != UF_USAGE_COMPUTE;
}

static void keep_lasting(uf_stand_ins *s, leaf found)
{
    uint64_t key = uf_hash_more(found.range.buffer, &found.range.offset, sizeof found.range.offset);
    if (!is_lasting(s, found.range.buffer) || hmgeti(s->lasting, key) >= 0)
        return;
    found.name = uf_arena_text(&s->arena, found.name);
    found.type.name = uf_arena_text(&s->arena, found.type.name);
    hmput(s->lasting, key, found);
}

// False at the end of the trace, or at damage, which the player will report in its turn.
static bool scan_next_step(uf_stand_ins *s)
{
    uf_step step = {0};
    uf_error ignored;
    bool read = s->scanned < uf_trace_catalog(s->trace)->step_count &&
                uf_trace_step(s->trace, s->scanned++, &step, &ignored);
    if (read && step.graph->hash != s->scanned_hash) {
        uf_arena arena = {0};
        leaf *leaves = NULL;
        list_leaves(&arena, &step, &(uint64_t){0}, &leaves);
        for (size_t i = 0; i < arrlenu(leaves); i++)
            keep_lasting(s, leaves[i]);
        s->scanned_hash = step.graph->hash;
        arrfree(leaves);
        uf_arena_free(&arena);
    }
    uf_step_free(&step);
    return read;
}

// The leaf of which the range is a part. Where several share the bytes, the name tells which is
// meant.
static const leaf *find_leaf(uf_stand_ins *s, uf_range range, const char *name)
{
    const leaf *found = NULL;
    for (const leaf *l = s->leaves; l < s->leaves + arrlenu(s->leaves); l++)
        if (uf_range_holds(l->range, range) &&
            (!found || (strcmp(l->name, name) == 0 && strcmp(found->name, name) != 0)))
            found = l;
    if (found || !is_lasting(s, range.buffer))
        return found;
    size_t next = 0;
    do {
        for (; next < hmlenu(s->lasting); next++)
            if (uf_range_holds(s->lasting[next].value.range, range))
                return &s->lasting[next].value;
    } while (scan_next_step(s));
    return NULL;
}

// Fills the bytes that `range` has in common with the leaf.
static bool fill_part(const leaf *l, uf_range range, uint8_t *bytes, uf_error *error)
{
    if (!uf_ranges_meet(l->range, range))
        return true;
    uint64_t start = UF_MAX(l->range.offset, range.offset);
    uint64_t end = UF_MIN(l->range.offset + l->range.size, range.offset + range.size);
    return uf_make_up(&l->recipe, l->type, start - l->range.offset, end - start,
                      bytes + (start - range.offset)) ||
           uf_fail(error, UF_CANNOT_RUN,
                   "--random-weights cannot make up '%s', since the layout of its type %s is "
                   "unknown; replay with the real data",
                   l->name, l->type.name);
}

// A program may fill a tensor of its own, and copy that to the one in the graph.
static const leaf *follow_copy(uf_stand_ins *s, const uf_step *step, const uf_event *write,
                               uf_range *piece)
{
    for (const uf_event *copy = write + 1; copy < step->events + step->event_count; copy++) {
        if (copy->kind != UF_EVENT_COPY ||
            !uf_range_holds((uf_range){copy->other.buffer, copy->other.offset, copy->range.size},
                            write->range))
            continue;
        uf_range target = {copy->range.buffer,
                           copy->range.offset + (write->range.offset - copy->other.offset),
                           write->range.size};
        const leaf *found = find_leaf(s, target, copy->name);
        if (found)
            *piece = (uf_range){target.buffer,
                                target.offset + (piece->offset - write->range.offset), piece->size};
        return found;
    }
    return NULL;
}

// One write may span several tensors, or none that a graph reads.
static bool fill_unmatched(uf_stand_ins *s, const uf_event *write, uf_range piece, uint8_t *bytes,
                           uf_error *error)
{
    uf_recipe recipe = uf_default_recipe(write->type);
    recipe.compact = true;
    // Where a write starts within a block is unknown, and a block of zeros is always legal.
    if (write->type.block == 1)
        uf_make_up(&recipe, write->type, piece.offset - write->range.offset, piece.size, bytes);
    else
        memset(bytes, 0, piece.size);
    bool ok = true;
    for (size_t i = 0; ok && i < hmlenu(s->lasting); i++)
        ok = fill_part(&s->lasting[i].value, piece, bytes, error);
    for (size_t i = arrlenu(s->leaves); ok && i-- > 0;)
        ok = fill_part(&s->leaves[i], piece, bytes, error);
    return ok;
}

bool uf_stand_in(uf_stand_ins *stand_ins, const uf_step *step, const uf_event *write,
                 uf_range piece, void *bytes, uf_error *error)
{
    enter_step(stand_ins, step);
    const leaf *found = find_leaf(stand_ins, write->range, write->name);
    found = found ? found : follow_copy(stand_ins, step, write, &piece);
    return found ? fill_part(found, piece, bytes, error)
                 : fill_unmatched(stand_ins, write, piece, bytes, error);
}

// Classifies each pair of values that hold the same bytes, one after the other.
#include "core/memory/builder.h"
#include "core/report/report.h"

#include <string.h>

// Which value last held the bytes [start, end) of a buffer. A list of them is sorted.
typedef struct occupant {
    uint32_t buffer;
    int32_t value;
    uint64_t start, end;
} occupant;

typedef struct classifier {
    uf_builder *b;
    struct {
        uint64_t key;
        bool value;
    } * pairs;
    occupant *occupants;
} classifier;

// The first class that a pair gets stands.
static void add(classifier *c, uf_overlap overlap)
{
    uint64_t pair = (uint64_t)UF_MIN(overlap.earlier, overlap.later) << 32 |
                    (uint32_t)UF_MAX(overlap.earlier, overlap.later);
    if (overlap.earlier == overlap.later || !overlap.bytes.bytes || hmget(c->pairs, pair))
        return;
    hmput(c->pairs, pair, true);
    arrput(c->b->overlaps, overlap);
}

static void add_harmful(classifier *c, const uf_hazard *hazard)
{
    const uf_builder *b = c->b;
    if (hazard->kind == UF_HAZARD_UNWRITTEN || hazard->kind == UF_HAZARD_SCRATCH)
        return;
    const uf_access *cause = &b->accesses[hazard->cause], *victim = &b->accesses[hazard->victim];
    int32_t from = b->actions[cause->action].first, to = b->actions[victim->action].last;
    if (cause->write && !hazard->unknown_op && uf_overlap_is_certain(cause, victim, hazard->bytes))
        add(c, (uf_overlap){UF_OVERLAP_HARMFUL, victim->value, cause->value, hazard->bytes,
                            UF_MIN(from, to), UF_MAX(from, to), ""});
}

static void add_blocked(classifier *c, const uf_blocked *blocked)
{
    uf_builder *b = c->b;
    int32_t earlier = b->memory->value_of[blocked->source];
    int32_t later = b->memory->value_of[blocked->output];
    if (earlier == UF_NO_VALUE || later == UF_NO_VALUE)
        return;
    uf_common_bytes shared =
        uf_shared_bytes(&b->budget, &b->values[earlier].bytes, &b->values[later].bytes);
    add(c, (uf_overlap){UF_OVERLAP_BLOCKED, earlier, later, shared, blocked->first,
                        blocked->first + blocked->count - 1,
                        uf_join_ops(b->arena, b->graph, blocked->first, blocked->count)});
}

static size_t first_ending_after(const occupant *occupants, uint32_t buffer, uint64_t offset)
{
    size_t low = 0, high = arrlenu(occupants);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const occupant *h = &occupants[middle];
        if (h->buffer != buffer ? h->buffer > buffer : h->end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void replace(classifier *c, size_t first, size_t end, const occupant *with, size_t count)
{
    size_t tail = arrlenu(c->occupants) - end;
    if (first + count > end)
        (void)arraddnptr(c->occupants, first + count - end);
    if (first + count != end)
        memmove(c->occupants + first + count, c->occupants + end, tail * sizeof(occupant));
    memcpy(c->occupants + first, with, count * sizeof(occupant));
    arrsetlen(c->occupants, first + count + tail);
    c->b->budget -= (int64_t)(tail / 64);
}

static void take_over(classifier *c, int32_t index)
{
    uf_builder *b = c->b;
    const uf_value *value = &b->values[index];
    uf_range span = uf_footprint_span(&value->bytes);
    occupant own = {span.buffer, index, span.offset, span.offset + span.size}, pieces[3];
    size_t first = first_ending_after(c->occupants, own.buffer, own.start), end = first, count = 0;
    for (; end < arrlenu(c->occupants) && c->occupants[end].buffer == own.buffer &&
           c->occupants[end].start < own.end;
         end++) {
        const uf_value *earlier = &b->values[c->occupants[end].value];
        add(c, (uf_overlap){UF_OVERLAP_SAFE_REUSE, c->occupants[end].value, index,
                            uf_shared_bytes(&b->budget, &earlier->bytes, &value->bytes),
                            UF_MIN(earlier->fused_dies, value->born), value->born, ""});
    }
    if (end > first && c->occupants[first].start < own.start) {
        pieces[count] = c->occupants[first];
        pieces[count++].end = own.start;
    }
    pieces[count++] = own;
    if (end > first && c->occupants[end - 1].end > own.end) {
        pieces[count] = c->occupants[end - 1];
        pieces[count++].start = own.end;
    }
    replace(c, first, end, pieces, count);
}

// The positions 0 to count - 1, stably sorted by `times`, none of which exceeds `last`.
static int32_t *in_time_order(uf_builder *b, const int32_t *times, int32_t count, int32_t last)
{
    int32_t *order = UF_NEW(&b->temporary, int32_t, count);
    int32_t *start = UF_NEW(&b->temporary, int32_t, (size_t)last + 2);
    for (int32_t i = 0; i < count; i++)
        start[times[i] + 1]++;
    for (int32_t t = 0; t <= last; t++)
        start[t + 1] += start[t];
    for (int32_t i = 0; i < count; i++)
        order[start[times[i]]++] = i;
    return order;
}

static void add_reuse(classifier *c)
{
    uf_builder *b = c->b;
    int32_t count = (int32_t)arrlen(b->values), *times = UF_NEW(&b->temporary, int32_t, count);
    for (int32_t v = 0; v < count; v++)
        times[v] = 2 * b->values[v].born + (b->values[v].state != UF_VALUE_GIVEN);
    const int32_t *order = in_time_order(b, times, count, 2 * b->graph->node_count + 1);
    for (int32_t i = 0; i < count && b->budget >= 0; i++) {
        const uf_value *value = &b->values[order[i]];
        if (value->owner == value->tensor && !value->persistent &&
            value->state != UF_VALUE_UNWRITTEN)
            take_over(c, order[i]);
    }
}

static void sort_overlaps(uf_builder *b)
{
    int32_t count = (int32_t)arrlen(b->overlaps), *times = UF_NEW(&b->temporary, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        times[i] = b->overlaps[i].first;
    const int32_t *order = in_time_order(b, times, count, b->graph->node_count);
    const uf_overlap *unsorted =
        uf_arena_copy(&b->temporary, b->overlaps, (size_t)count * sizeof(uf_overlap));
    for (int32_t i = 0; i < count; i++)
        b->overlaps[i] = unsorted[order[i]];
}

void uf_classify_overlaps(uf_builder *b)
{
    classifier c = {.b = b};
    arrsetcap(c.occupants, 64);
    for (ptrdiff_t i = 0; i < arrlen(b->hazards); i++)
        add_harmful(&c, &b->hazards[i]);
    for (int32_t i = 0; i < b->attribution->blocked_count; i++)
        add_blocked(&c, &b->attribution->blocked[i]);
    for (ptrdiff_t i = 0; i < arrlen(b->within); i++)
        add(&c, b->within[i]);
    add_reuse(&c);
    sort_overlaps(b);
    hmfree(c.pairs);
    arrfree(c.occupants);
}

const char *uf_overlap_class_name(uf_overlap_class class)
{
    static const char *const names[] = {
#define X(id, name) name,
        UF_OVERLAP_CLASSES(X)
#undef X
    };
    return names[class];
}

#include "replay/tools/show/uploads.h"

#include "core/trace/bytes.h"

#include <string.h>

typedef struct search {
    const uf_upload_query *query;
    uf_bytes *source;
    uint8_t *bytes; // NULL until the first write
    bool computed;  // some of them are not from a write
    bool arrived;
} search;

static bool computes(const uf_graph *graph, int32_t index, uf_range range)
{
    const uf_tensor *node = &graph->tensors[index];
    bool writes = uf_ranges_meet(uf_tensor_range(node), range);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        writes |= node->src[slot] != UF_NO_TENSOR && uf_writes_source(node, slot) &&
                  uf_ranges_meet(uf_tensor_range(uf_source(graph, node, slot)), range);
    return writes && uf_does_work(node);
}

static bool take_write(uf_arena *arena, search *s, const uf_event *write, uf_error *error)
{
    uf_range wanted = s->query->range, given = write->range;
    bool whole = uf_range_holds(given, wanted);
    if (write->data.kind == UF_BYTES_ABSENT || (s->computed && !whole)) {
        s->computed = true;
        return true;
    }
    const uint8_t *bytes = NULL;
    if (write->data.kind != UF_BYTES_FILL && !(bytes = uf_bytes_get(s->source, write, error)))
        return false;
    uint64_t from = UF_MAX(wanted.offset, given.offset);
    uint64_t size = UF_MIN(wanted.offset + wanted.size, given.offset + given.size) - from;
    s->bytes = s->bytes ? s->bytes : uf_arena_alloc(arena, 1, wanted.size);
    s->computed = false;
    if (bytes)
        memcpy(s->bytes + (from - wanted.offset), bytes + (from - given.offset), size);
    else
        memset(s->bytes + (from - wanted.offset), write->data.fill, size);
    return true;
}

static bool take_step(uf_arena *arena, search *s, const uf_step *step, bool last, uf_error *error)
{
    uf_range wanted = s->query->range;
    for (const uf_event *e = step->events; !s->arrived && e < step->events + step->event_count;
         e++) {
        if (e->kind == UF_EVENT_SPLIT) {
            s->arrived = last && s->query->node < e->first + e->count;
            for (int32_t i = e->first; i < (s->arrived ? s->query->node : e->first + e->count); i++)
                s->computed = s->computed || computes(step->graph, i, wanted);
        } else if (e->kind == UF_EVENT_WRITE) {
            if (uf_ranges_meet(e->range, wanted) && !take_write(arena, s, e, error))
                return false;
        } else {
            s->computed |= (e->kind == UF_EVENT_COPY && uf_ranges_meet(e->range, wanted)) ||
                           (e->kind == UF_EVENT_READ && uf_ranges_meet(e->other, wanted));
        }
    }
    return true;
}

bool uf_find_uploaded(uf_arena *arena, const uf_upload_query *query, const uint8_t **bytes,
                      uf_error *error)
{
    search s = {query, .source = uf_bytes_open(query->trace, query->model)};
    uf_step step = {0};
    bool ok = true;
    for (uint64_t i = 0; ok && i <= query->step; i++)
        ok = uf_trace_step(query->trace, i, &step, error) &&
             take_step(arena, &s, &step, i == query->step, error);
    *bytes = s.arrived && !s.computed ? s.bytes : NULL;
    uf_step_free(&step);
    uf_bytes_close(s.source);
    return ok;
}

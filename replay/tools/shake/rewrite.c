#include "replay/tools/shake/rewrite.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/os/file.h"
#include "core/trace/writer.h"
#include "replay/tools/shake/layout.h"

#include <inttypes.h>
#include <string.h>

// NaN as a float of any width.
enum { POISON = 0xff, LEAST_ALIGNMENT = 16 };

typedef struct rewriter {
    uf_trace *source;
    const uf_catalog *catalog;
    uf_writer *writer;
    const uf_backend_profile *profile;
    uint64_t seed, moved;
    // Ranges whose bytes pass from one step to another. Whatever meets one stays where it is.
    struct {
        uint64_t key;
        uf_range value;
    } * carried;
    // The new buffer. It is large enough for every graph and never freed: ggml's recycled
    // descriptor sets go on naming a buffer that is gone, and lavapipe follows them.
    uf_buffer new_buffer;
    bool allocated;
    uint32_t *busy; // stb_ds array: the backends of the step before
} rewriter;

// Which tensors a step's transfers are for.
typedef struct transfers {
    int32_t *reads, *writes; // per event: the owner of its source and of its target, or none
    uint64_t *written;       // per tensor: bytes
} transfers;

static uf_range *source_of(uf_event *event)
{
    return event->kind == UF_EVENT_READ   ? &event->range
           : event->kind == UF_EVENT_COPY ? &event->other
                                          : NULL;
}

static uf_range *target_of(uf_event *event)
{
    return event->kind == UF_EVENT_READ                                    ? &event->other
           : event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_COPY ? &event->range
                                                                           : NULL;
}

// Only an event's own range is sure to have its size.
static uf_range sized(const uf_event *event, const uf_range *range)
{
    return (uf_range){range->buffer, range->offset, event->range.size};
}

static bool owns(const uf_graph *graph, int32_t tensor, uf_range range)
{
    return graph->tensors[tensor].root == UF_NO_TENSOR && range.size &&
           uf_range_holds(uf_tensor_range(&graph->tensors[tensor]), range);
}

// Leaves of different splits may share an address; a write is for the one that is read next.
static int32_t find_target(const uf_graph *graph, int32_t done, uf_range range)
{
    for (int32_t i = done; i < graph->node_count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(&graph->tensors[i]); slot++) {
            int32_t source = graph->tensors[i].src[slot];
            int32_t owner = source == UF_NO_TENSOR ? i : uf_owner(graph, source);
            if (owner >= graph->node_count && owns(graph, owner, range))
                return owner;
        }
    return UF_NO_TENSOR;
}

// A read is for the last node that wrote there, or else for a leaf.
static int32_t find_source(const uf_graph *graph, int32_t done, uf_range range)
{
    for (int32_t i = done - 1; i >= 0; i--)
        if (graph->tensors[i].root == UF_NO_TENSOR &&
            uf_ranges_meet(uf_tensor_range(&graph->tensors[i]), range))
            return owns(graph, i, range) ? i : UF_NO_TENSOR;
    for (int32_t i = graph->node_count; done > 0 && i < graph->tensor_count; i++)
        if (owns(graph, i, range))
            return i;
    return UF_NO_TENSOR;
}

static bool is_on_device(const uf_catalog *catalog, uint32_t id)
{
    const uf_buffer *buffer = uf_find_buffer(catalog, id);
    return buffer && !buffer->host && buffer->usage != UF_USAGE_WEIGHTS;
}

static transfers match_transfers(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    transfers t = {UF_NEW(arena, int32_t, step->event_count),
                   UF_NEW(arena, int32_t, step->event_count),
                   UF_NEW(arena, uint64_t, graph->tensor_count)};
    int32_t done = 0;
    for (int32_t i = 0; i < step->event_count; i++) {
        uf_event *event = &step->events[i];
        const uf_range *from = source_of(event), *to = target_of(event);
        done = event->kind == UF_EVENT_SPLIT ? event->first + event->count : done;
        t.reads[i] = from && is_on_device(catalog, from->buffer)
                         ? find_source(graph, done, sized(event, from))
                         : UF_NO_TENSOR;
        t.writes[i] = to && is_on_device(catalog, to->buffer)
                          ? find_target(graph, done, sized(event, to))
                          : UF_NO_TENSOR;
        if (t.writes[i] != UF_NO_TENSOR)
            t.written[t.writes[i]] += event->range.size;
    }
    return t;
}

// Whether a tensor gets all of its bytes within its step.
static bool is_fresh(const uf_graph *graph, const transfers *t, int32_t index)
{
    const uf_tensor *tensor = &graph->tensors[index];
    return index < graph->node_count ? uf_does_work(tensor) : t->written[index] == uf_span(tensor);
}

static void carry(rewriter *r, uf_range range)
{
    uint64_t fields[] = {range.buffer, range.offset, range.size};
    if (range.size && is_on_device(r->catalog, range.buffer))
        hmput(r->carried, uf_hash(fields, sizeof fields), range);
}

static bool scan_step(rewriter *r, uf_arena *arena, uf_step *step, uf_error *error)
{
    const uf_graph *graph = step->graph;
    transfers t = match_transfers(arena, r->catalog, step);
    (void)error;
    for (int32_t i = 0; i < graph->node_count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(&graph->tensors[i]); slot++) {
            int32_t source = graph->tensors[i].src[slot];
            if (source != UF_NO_TENSOR && !is_fresh(graph, &t, uf_owner(graph, source)))
                carry(r, uf_tensor_range(&graph->tensors[uf_owner(graph, source)]));
        }
    for (int32_t i = 0; i < step->event_count; i++)
        if (source_of(&step->events[i]) && t.reads[i] == UF_NO_TENSOR)
            carry(r, sized(&step->events[i], source_of(&step->events[i])));
    return true;
}

static bool is_movable(rewriter *r, const uf_graph *graph, const transfers *t, int32_t index)
{
    const uf_tensor *tensor = &graph->tensors[index];
    uf_range range = uf_tensor_range(tensor);
    if (tensor->root != UF_NO_TENSOR || !range.size || !is_on_device(r->catalog, range.buffer) ||
        !is_fresh(graph, t, index))
        return false;
    const uf_buffer *buffer = uf_find_buffer(r->catalog, range.buffer);
    if (!uf_range_holds((uf_range){buffer->id, 0, buffer->size}, range))
        return false;
    for (ptrdiff_t i = 0; i < hmlen(r->carried); i++)
        if (uf_ranges_meet(r->carried[i].value, range))
            return false;
    if (!r->new_buffer.type) {
        r->new_buffer = *buffer;
        r->new_buffer.id = r->catalog->buffers[r->catalog->buffer_count - 1].id + 1;
        r->new_buffer.size = 0;
        r->new_buffer.usage = UF_USAGE_COMPUTE;
    }
    return strcmp(buffer->type, r->new_buffer.type) == 0;
}

static uf_event event_on(const uf_step *step, uf_event_kind kind, uint32_t buffer)
{
    return (uf_event){.kind = kind, .graph = step->number, .name = "", .range.buffer = buffer};
}

// The new layout shares bytes that the recorded one did not, so the last graph must have ended.
static void prepare_buffer(rewriter *r, const uf_step *step, uint64_t size, uf_event **events)
{
    for (size_t i = 0; i < arrlenu(r->busy); i++) {
        arrput(*events, event_on(step, UF_EVENT_SYNC, 0));
        arrlast(*events).backend = r->busy[i];
    }
    arrclear(r->busy);
    if (size && !r->allocated) {
        r->allocated = true;
        uf_write_buffer(r->writer, &r->new_buffer);
        arrput(*events, event_on(step, UF_EVENT_ALLOC, r->new_buffer.id));
        arrput(*events, event_on(step, UF_EVENT_USAGE, r->new_buffer.id));
        arrlast(*events).usage = UF_USAGE_COMPUTE;
    }
    uf_event poison = event_on(step, UF_EVENT_WRITE, r->new_buffer.id);
    poison.range.size = size;
    poison.name = "poison";
    poison.type = uf_type_of(UF_TYPE_I8);
    poison.data = (uf_data){.kind = UF_BYTES_FILL, .fill = POISON};
    if (size)
        arrput(*events, poison);
}

static void follow(uf_range *range, const uf_graph *from, const uf_graph *to, int32_t owner)
{
    if (owner != UF_NO_TENSOR) {
        range->buffer = to->tensors[owner].buffer;
        range->offset += to->tensors[owner].offset - from->tensors[owner].offset;
    }
}

static void add_events(rewriter *r, const uf_step *step, const transfers *t, const uf_graph *shaken,
                       uf_event **events)
{
    for (int32_t i = 0; i < step->event_count; i++) {
        uf_event event = step->events[i];
        const uf_buffer *buffer = uf_find_buffer(r->catalog, event.range.buffer);
        if (event.kind == UF_EVENT_SUBMIT || event.kind == UF_EVENT_WAIT ||
            (buffer && buffer->scratch))
            continue;
        follow(source_of(&event), step->graph, shaken, t->reads[i]);
        follow(target_of(&event), step->graph, shaken, t->writes[i]);
        if (event.kind == UF_EVENT_SPLIT && !uf_find_backend(r->catalog, event.backend)->host &&
            (!arrlenu(r->busy) || arrlast(r->busy) != event.backend))
            arrput(r->busy, event.backend);
        arrput(*events, event);
    }
}

typedef struct drawn {
    transfers transfers;
    bool *movable;
    uint64_t *offsets, size;
} drawn;

static drawn draw(rewriter *r, uf_arena *arena, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    drawn d = {match_transfers(arena, r->catalog, step), UF_NEW(arena, bool, graph->tensor_count),
               UF_NEW(arena, uint64_t, graph->tensor_count), 0};
    bool *kept = UF_NEW(arena, bool, graph->tensor_count);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        d.movable[i] = is_movable(r, graph, &d.transfers, i);
    for (int32_t i = 0; i < step->event_count; i++)
        if (d.transfers.reads[i] != UF_NO_TENSOR)
            kept[d.transfers.reads[i]] = true;
    uf_shuffle shuffle = {graph,
                          uf_attribute(arena, r->catalog, step),
                          d.movable,
                          kept,
                          UF_MAX(r->new_buffer.alignment, LEAST_ALIGNMENT),
                          r->seed,
                          r->profile};
    d.size = uf_draw_layout(&shuffle, d.offsets);
    return d;
}

static bool measure_step(rewriter *r, uf_arena *arena, uf_step *step, uf_error *error)
{
    uint64_t size = draw(r, arena, step).size;
    (void)error;
    r->new_buffer.size = UF_MAX(r->new_buffer.size, size);
    return true;
}

static bool rewrite_step(rewriter *r, uf_arena *arena, uf_step *step, uf_error *error)
{
    const uf_graph *graph = step->graph;
    drawn d = draw(r, arena, step);
    uf_event *events = NULL;
    prepare_buffer(r, step, d.size, &events);

    uf_graph *shaken = uf_graph_copy(arena, graph);
    shaken->hash = 0;
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        int32_t owner = uf_owner(graph, i);
        r->moved += d.movable[i];
        if (d.movable[owner]) {
            shaken->tensors[i].buffer = r->new_buffer.id;
            shaken->tensors[i].offset += d.offsets[owner] - graph->tensors[owner].offset;
        }
    }
    add_events(r, step, &d.transfers, shaken, &events);
    uf_step result = {.number = step->number,
                      .graph = shaken,
                      .events = events,
                      .event_count = (int32_t)arrlen(events),
                      .finished = step->finished};
    bool ok = uf_write_step(r->writer, &result, r->source, error);
    arrfree(events);
    return ok;
}

static bool each_step(rewriter *r, uint64_t last,
                      bool (*visit)(rewriter *, uf_arena *, uf_step *, uf_error *), uf_error *error)
{
    uf_step step = {0};
    bool ok = true;
    for (uint64_t index = 0; ok && index <= last; index++) {
        uf_arena arena = {0};
        ok = uf_trace_step(r->source, index, &step, error) && visit(r, &arena, &step, error);
        uf_arena_free(&arena);
    }
    uf_step_free(&step);
    return ok;
}

const char *uf_shaken_parent(uf_arena *arena, const uf_trace *source, uint64_t seed)
{
    return uf_arena_printf(arena, "%s, shaken with seed %" PRIu64,
                           uf_base_name(uf_trace_catalog(source)->path), seed);
}

bool uf_shake_trace(uf_trace *source, const uf_backend_profile *profile, uint64_t last,
                    uint64_t seed, const char *path, uint64_t *moved, uf_error *error)
{
    uf_arena arena = {0};
    rewriter r = {
        .source = source, .catalog = uf_trace_catalog(source), .profile = profile, .seed = seed};
    uf_catalog catalog = *r.catalog;
    uf_backend *backends = UF_NEW(&arena, uf_backend, catalog.backend_count);
    for (uint32_t i = 0; i < catalog.backend_count; i++) {
        backends[i] = catalog.backends[i];
        backends[i].observed = false;
    }
    catalog.backends = backends;
    catalog.pipeline_count = 0;
    catalog.header.shaders = false;
    catalog.header.parent = uf_shaken_parent(&arena, source, seed);
    r.writer = uf_writer_open(path, &catalog.header, error);
    bool ok = r.writer && uf_write_catalog(r.writer, &catalog, source, error) &&
              each_step(&r, last, scan_step, error) && each_step(&r, last, measure_step, error) &&
              each_step(&r, last, rewrite_step, error) && uf_writer_finish(r.writer, error);
    *moved = r.moved;
    uf_writer_close(r.writer);
    hmfree(r.carried);
    arrfree(r.busy);
    uf_arena_free(&arena);
    return ok;
}

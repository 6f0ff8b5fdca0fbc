// Gathers the events of one step from the log.
#include "core/base/containers.h"
#include "core/trace/reader_internal.h"
#include "core/trace/records.h"

#include <inttypes.h>
#include <string.h>

struct uf_cache_ref {
    struct uf_cache_ref *next;
    uf_cached *cached;
    uf_event *event; // the BEGIN, END or SUBMIT that refers to it
};

typedef struct step_reader {
    uf_trace *trace;
    uf_step *step;
    uf_extent extent;
    uint32_t inside, outside; // events found so far
    size_t memory;
    uf_error *error;
} step_reader;

void uf_step_free(uf_step *step)
{
    for (struct uf_cache_ref *ref = step->cache_refs; ref; ref = ref->next)
        ref->cached->ref_count--;
    uf_arena_free(&step->arena);
    *step = (uf_step){0};
}

static bool load_page(uf_trace *trace, uint64_t number, uf_error *error)
{
    uint64_t at = trace->index.pages[number], type = 0;
    if (trace->page_at == at)
        return true;
    if (!trace->page)
        trace->page = uf_alloc(UF_PAGE_STEPS, sizeof *trace->page);
    trace->page_at = trace->log_at = 0;
    uf_frame frame;
    uf_codec codec;
    if (!uf_frames_expect(&trace->frames, at, UF_FRAME_PAGE, &frame, error) ||
        !uf_frames_records(&trace->frames, &frame, &trace->log, NULL, &codec, error))
        return false;
    uf_codec_require(&codec, uf_record_next(&codec, &type) && type == UF_RECORD_PAGE,
                     "a page of the index lacks its record");
    uint64_t left = trace->index.step_count - number * UF_PAGE_STEPS;
    uf_code_page(&codec, trace->page, UF_MIN(left, (uint64_t)UF_PAGE_STEPS));
    if (!uf_codec_ok(&codec))
        return uf_frames_refuse(&trace->frames, at, codec.problem, error);
    trace->page_at = at;
    return true;
}

static bool find_extent(uf_trace *trace, uint64_t index, uf_extent *extent, uf_error *error)
{
    if (index >= trace->index.step_count)
        return uf_fail(error, UF_BAD_INPUT, "%s holds only %" PRIu64 " graphs", trace->frames.path,
                       trace->index.step_count);
    if (trace->index.pages && !load_page(trace, index / UF_PAGE_STEPS, error))
        return false;
    *extent = trace->index.pages ? trace->page[index % UF_PAGE_STEPS] : trace->index.extents[index];
    return true;
}

static bool wants_more(const step_reader *g)
{
    return g->inside < g->extent.inside || g->outside < g->extent.before + g->extent.after;
}

// Where an event goes in the step, or NULL if it is another step's.
static uf_event *slot_for(step_reader *g, const uf_event *event)
{
    const uf_extent *extent = &g->extent;
    if (event->in_graph)
        return event->graph == g->step->number && g->inside < extent->inside
                   ? &g->step->events[extent->before + g->inside++]
                   : NULL;
    if (g->outside == extent->before + extent->after)
        return NULL;
    uint32_t position = g->outside++;
    return &g->step->events[position < extent->before ? position : position + extent->inside];
}

static void check_ids(uf_codec *codec, const uf_catalog *catalog, const uf_event *event)
{
    uf_require_declared(codec, "backend", event->backend, uf_find_backend(catalog, event->backend));
    uf_require_declared(codec, "buffer", event->range.buffer,
                        uf_find_buffer(catalog, event->range.buffer));
    uf_require_declared(codec, "buffer", event->other.buffer,
                        uf_find_buffer(catalog, event->other.buffer));
    uf_require_declared(codec, "model", event->data.model,
                        uf_find_model(catalog, event->data.model));
}

// The scan has enforced most of this, but an index may claim anything.
static void check_place(step_reader *g, uf_codec *codec, const uf_event *event)
{
    uf_step *step = g->step;
    bool structural = event->kind >= UF_EVENT_BEGIN && event->kind <= UF_EVENT_END;
    bool first = event->in_graph && g->inside == 1;
    uf_codec_require(codec,
                     event->in_graph ? !step->finished && first == (event->kind == UF_EVENT_BEGIN)
                                     : !structural,
                     "the index does not match the events");
    step->finished |= event->kind == UF_EVENT_END;
    if (event->kind == UF_EVENT_SPLIT || event->kind == UF_EVENT_SPLIT_END)
        uf_codec_require(codec,
                         step->graph && event->first + event->count <= step->graph->node_count,
                         "a split has nodes that its graph lacks");
}

static bool reference_content(step_reader *g, uf_event *event, uf_blob content)
{
    uf_trace *trace = g->trace;
    uint32_t kind = event->kind == UF_EVENT_SUBMIT ? UF_FRAME_COMMANDS : UF_FRAME_GRAPH;
    uf_cached *cached = uf_cache_get(&trace->cache, &trace->frames, &trace->declared.catalog,
                                     content.at, kind, g->error);
    if (!cached)
        return false;
    struct uf_cache_ref *ref = UF_NEW(&g->step->arena, struct uf_cache_ref, 1);
    *ref = (struct uf_cache_ref){g->step->cache_refs, cached, event};
    g->step->cache_refs = ref;
    cached->ref_count++;
    g->memory += cached->memory;
    if (kind == UF_FRAME_GRAPH) {
        if (g->step->graph && g->step->graph->node_count != cached->graph.node_count)
            return uf_frames_refuse(&trace->frames, content.at,
                                    "a graph ends with another number of nodes", g->error);
        g->step->graph = &cached->graph;
    } else {
        event->count = cached->command_count;
        event->hash = cached->hash;
        g->step->command_count += cached->command_count;
    }
    return true;
}

static bool read_event(step_reader *g, uf_codec *codec, uf_event *event)
{
    uf_blob content = {0};
    uf_code_event(codec, event, &content);
    event->graph = g->step->number;
    check_ids(codec, &g->trace->declared.catalog, event);
    check_place(g, codec, event);
    if (event->kind == UF_EVENT_SUBMIT)
        event->count = 0;
    bool has_content = event->kind == UF_EVENT_BEGIN || event->kind == UF_EVENT_END ||
                       event->kind == UF_EVENT_SUBMIT;
    if (has_content && content.at && uf_codec_ok(codec) && !reference_content(g, event, content))
        return false;
    if (g->step->command_count > UF_MAX_STEP_COMMANDS)
        uf_codec_fail(codec, "the limit on commands in a step is %d, and it has more",
                      UF_MAX_STEP_COMMANDS);
    uf_codec_limit_memory(codec, g->memory);
    return true;
}

static bool read_log(step_reader *g, const uf_frame *frame, uint32_t skip)
{
    uf_trace *trace = g->trace;
    uf_codec codec;
    if (trace->log_at == frame->at) {
        codec = uf_codec_reader(trace->log, frame->size, &g->step->arena);
    } else {
        trace->log_at = 0;
        if (!uf_frames_records(&trace->frames, frame, &trace->log, &g->step->arena, &codec,
                               g->error))
            return false;
        trace->log_at = frame->at;
    }
    uint32_t seen = 0;
    for (uint64_t type; wants_more(g) && uf_record_next(&codec, &type);) {
        if (type > UF_RECORD_REMARK && !uf_is_event_record(type))
            uf_record_skip(&codec, type);
        if (!uf_is_event_record(type) || seen++ < skip)
            continue;
        uf_event event = {.kind = (uf_event_kind)(type - UF_RECORD_EVENT)};
        uf_code_event_place(&codec, &event);
        uf_event *slot = slot_for(g, &event);
        if (!slot)
            continue;
        *slot = event;
        if (!read_event(g, &codec, slot))
            return false;
    }
    g->memory += codec.memory;
    return uf_codec_ok(&codec) ||
           uf_frames_refuse(&trace->frames, frame->at, codec.problem, g->error);
}

static bool gather(step_reader *g)
{
    uf_frames *frames = &g->trace->frames;
    uint32_t skip = g->extent.skip;
    uf_frame frame = {0};
    for (uint64_t at = g->extent.at; wants_more(g) && frame.kind != UF_FRAME_END;
         at = uf_frame_end(&frame)) {
        if (!uf_frames_label(frames, at, &frame, g->error))
            return false;
        if (frame.kind != UF_FRAME_LOG)
            continue;
        if (!read_log(g, &frame, skip))
            return false;
        skip = 0;
    }
    return (!wants_more(g) && g->step->graph) ||
           uf_frames_refuse(frames, g->extent.at, "the index does not match the events", g->error);
}

// In the order of the step's events, which with several threads is not the order of the file.
static void lay_out_commands(uf_step *step)
{
    int32_t first = 0;
    for (uf_event *event = step->events; event < step->events + step->event_count; event++) {
        if (event->kind == UF_EVENT_SUBMIT) {
            event->first = first;
            first += event->count;
        }
    }
    step->commands = UF_NEW(&step->arena, uf_command, step->command_count);
    for (const struct uf_cache_ref *ref = step->cache_refs; ref; ref = ref->next)
        if (ref->cached->command_count)
            memcpy(step->commands + ref->event->first, ref->cached->commands,
                   ref->cached->command_count * sizeof(uf_command));
}

bool uf_trace_step(uf_trace *trace, uint64_t index, uf_step *step, uf_error *error)
{
    uf_step_free(step);
    step_reader g = {.trace = trace, .step = step, .error = error};
    if (!find_extent(trace, index, &g.extent, error))
        return false;
    step->number = uf_trace_number(trace, index);
    step->event_count = (int32_t)(g.extent.before + g.extent.inside + g.extent.after);
    step->events = UF_NEW(&step->arena, uf_event, step->event_count);
    if (!gather(&g)) {
        uf_step_free(step);
        return false;
    }
    lay_out_commands(step);
    return true;
}

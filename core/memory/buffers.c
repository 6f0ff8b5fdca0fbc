#include "core/memory/buffers.h"

#include "core/base/containers.h"
#include "core/report/report.h"

typedef struct survey {
    const uf_catalog *catalog;
    uf_buffer_query query;
    uf_buffer_reports *reports;
    uf_step step;
    uint64_t index, address_peak;
    struct {
        uint64_t key;
        bool value;
    } * seen; // hashes of graphs
} survey;

static uf_buffer_report *report_of(const survey *s, const uf_buffer *buffer)
{
    return &s->reports->list[buffer - s->catalog->buffers];
}

static void take_peak(const survey *s, uf_buffer_report *report, const uf_occupancy *occupancy,
                      uf_arena *temporary)
{
    const uf_graph *graph = s->step.graph;
    uf_arena *arena = &report->arena;
    uf_arena_free(arena);
    const uf_tenant *tenants =
        uf_live_tenants(temporary, occupancy, occupancy->peak.node, &report->tensor_count);
    uf_peak_tensor *tensors = UF_NEW(arena, uf_peak_tensor, report->tensor_count);
    for (int32_t i = 0; i < report->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[tenants[i].tensor];
        tensors[i] = (uf_peak_tensor){uf_arena_text(arena, tensor->name),
                                      uf_arena_text(arena, tensor->op_name),
                                      uf_tensor_label(arena, graph, tenants[i].tensor), tenants[i]};
    }
    report->tensors = tensors;
    report->peak = occupancy->peak;
    report->peak_graph = s->step.number;
    report->peak_label = uf_tensor_label(arena, graph, occupancy->peak.node);
}

static void look_for_address(survey *s, const uf_occupancy *occupancy)
{
    for (int32_t i = 0; i < occupancy->tenant_count && occupancy->peak.bytes > s->address_peak; i++)
        if (uf_ranges_meet(occupancy->tenants[i].bytes, s->query.address)) {
            s->address_peak = occupancy->peak.bytes;
            s->reports->address_index = s->index;
        }
}

// Lifetimes do not depend on the commands, which take most of the time to follow.
static const uf_memory *model_without_commands(const survey *s, uf_arena *arena)
{
    uf_step *step = UF_NEW(arena, uf_step, 1);
    *step = (uf_step){s->step.number, s->step.graph, .finished = s->step.finished,
                      .events = UF_NEW(arena, uf_event, s->step.event_count)};
    for (int32_t i = 0; i < s->step.event_count; i++)
        if (s->step.events[i].kind != UF_EVENT_SUBMIT)
            step->events[step->event_count++] = s->step.events[i];
    return uf_memory_build(arena, s->catalog, step);
}

static void measure_graph(survey *s, bool counts)
{
    uf_arena arena = {0};
    uf_occupancies all = uf_measure_occupancy(&arena, model_without_commands(s, &arena));
    for (const uf_occupancy *o = all.list; o < all.list + all.count; o++) {
        uf_buffer_report *report = report_of(s, o->buffer);
        bool oversized = uf_is_oversized(o);
        if (!report->filled && !oversized) {
            report->filled = true;
            report->filled_by = s->step.number;
        }
        if (!counts)
            continue;
        report->oversized = oversized && (s->query.one_graph || !report->filled);
        report->high_water = UF_MAX(report->high_water, o->high_water);
        if (o->peak.bytes > report->peak.bytes)
            take_peak(s, report, o, &arena);
        report->allocated = true;
        if (o->buffer->id == s->query.address.buffer)
            look_for_address(s, o);
    }
    uf_arena_free(&arena);
}

// Up to the end of the chosen graph.
static void follow_allocations(survey *s)
{
    for (const uf_event *e = s->step.events; e < s->step.events + s->step.event_count; e++) {
        if (e->kind == UF_EVENT_END && s->index == s->query.index)
            return;
        const uf_buffer *buffer = e->kind == UF_EVENT_ALLOC || e->kind == UF_EVENT_FREE
                                      ? uf_find_buffer(s->catalog, e->range.buffer)
                                      : NULL;
        if (buffer)
            report_of(s, buffer)->allocated = e->kind == UF_EVENT_ALLOC;
    }
}

bool uf_report_buffers(uf_trace *trace, uf_buffer_query query, uf_buffer_reports *reports,
                       uf_error *error)
{
    survey s = {.catalog = uf_trace_catalog(trace), .query = query, .reports = reports};
    reports->count = s.catalog->buffer_count;
    reports->list = uf_alloc((size_t)reports->count + 1, sizeof *reports->list);
    reports->address_index = query.index;
    for (uint32_t i = 0; i < reports->count; i++)
        reports->list[i] =
            (uf_buffer_report){&s.catalog->buffers[i], .allocated = !query.one_graph};
    for (; s.index < s.catalog->step_count && uf_trace_step(trace, s.index, &s.step, error);
         s.index++) {
        bool chosen = query.one_graph && s.index == query.index;
        if (query.one_graph && s.index <= query.index)
            follow_allocations(&s);
        if (chosen || hmgeti(s.seen, s.step.graph->hash) < 0)
            measure_graph(&s, chosen || !query.one_graph);
        hmput(s.seen, s.step.graph->hash, true);
    }
    hmfree(s.seen);
    uf_step_free(&s.step);
    return s.index == s.catalog->step_count;
}

void uf_buffer_reports_free(uf_buffer_reports *reports)
{
    for (uint32_t i = 0; i < reports->count; i++)
        uf_arena_free(&reports->list[i].arena);
    free(reports->list);
}

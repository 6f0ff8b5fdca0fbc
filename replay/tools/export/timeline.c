// A trace holds no clock, so time here is logical: a microsecond for each thing that happened.
#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/stream.h"
#include "core/report/output.h"
#include "replay/tools/export/export.h"

#include <inttypes.h>
#include <string.h>

typedef enum track { GRAPHS = 1, FINDINGS, HOST, NODES, COMMANDS, TRACK_END } track;

typedef struct timeline {
    uf_arena arena; // for one graph
    uf_output *output;
    uf_error *error;
    bool ok;
    const char *separator;
    const uf_catalog *catalog;
    uf_report report;
    uf_step step;
    const uf_attribution *attribution;
    int64_t now;
    int64_t *node_time; // per node, or 0
} timeline;

static void append(timeline *p, const char *text)
{
    p->ok = p->ok && uf_output_append(p->output, text, strlen(text), p->error);
}

static void emit(timeline *p, json_t *event)
{
    char *text = json_dumps(event, JSON_COMPACT);
    append(p, p->separator);
    append(p, text ? text : "{}");
    p->separator = ",\n";
    free(text);
    json_decref(event);
}

// Takes over `details`, which may be NULL.
static void slice(timeline *p, track where, const char *name, int64_t start, int64_t end,
                  json_t *details)
{
    emit(p, json_pack("{ss so si si sI sI so*}", "ph", "X", "name", uf_json_text(name), "pid", 1,
                      "tid", (int)where, "ts", (json_int_t)start, "dur",
                      (json_int_t)UF_MAX(end - start, 1), "args", details));
}

static void tick(timeline *p, track where, const char *name, json_t *details)
{
    slice(p, where, name, p->now, p->now + 1, details);
    p->now++;
}

static json_t *describe_nodes(timeline *p, const int32_t *nodes, int32_t count, const char **ops)
{
    json_t *labels = json_array();
    *ops = "";
    for (int32_t k = 0; k < count; k++) {
        *ops = uf_text_append(&p->arena, *ops, "+", p->step.graph->tensors[nodes[k]].op_name);
        json_array_append_new(labels,
                              uf_json_text(uf_tensor_label(&p->arena, p->step.graph, nodes[k])));
        p->node_time[nodes[k]] = p->now;
    }
    return json_pack("{so}", "nodes", labels);
}

// A group spans its commands, as far as they follow each other.
static void write_group(timeline *p, int32_t command, int32_t end)
{
    const uf_served *served = p->attribution->served;
    const uf_group *group = &p->attribution->groups[served[command].group];
    int32_t last = command;
    for (int32_t i = command; i < end; i++) {
        if (served[i].group == served[command].group)
            last = i;
        else if (served[i].role != UF_ROLE_UPKEEP)
            break;
    }
    const char *ops;
    json_t *details = describe_nodes(p, group->nodes, group->node_count, &ops);
    json_object_set_new(details, "fused", json_boolean(group->fused));
    slice(p, NODES, ops, p->now, p->now + last - command + 1, details);
}

static void write_submission(timeline *p, const uf_event *submit)
{
    static const char *const kinds[] = {"dispatch", "copy", "fill", "barrier", "other"};
    int32_t current = UF_NO_GROUP, end = submit->first + submit->count;
    for (int32_t i = submit->first; i < end; i++) {
        const uf_command *command = &p->step.commands[i];
        const uf_served *served = &p->attribution->served[i];
        const uf_pipeline *pipeline = uf_find_pipeline(p->catalog, command->pipeline);
        if (served->group != UF_NO_GROUP && served->group != current)
            write_group(p, i, end);
        current = served->role == UF_ROLE_UPKEEP ? current : served->group;
        tick(
            p, COMMANDS, pipeline && *pipeline->name ? pipeline->name : kinds[command->kind],
            json_pack("{si sb}", "command", i, "attributed", served->role != UF_ROLE_UNATTRIBUTED));
    }
}

static void write_split(timeline *p, const uf_event *split)
{
    const uf_backend *backend = uf_find_backend(p->catalog, split->backend);
    tick(p, HOST, uf_arena_printf(&p->arena, "split on %s", backend ? backend->name : "?"),
         json_pack("{si si}", "first", split->first, "nodes", split->count));
    for (int32_t i = split->first; backend && !backend->observed && i < split->first + split->count;
         i++) {
        if (!uf_does_work(&p->step.graph->tensors[i]))
            continue;
        const char *ops;
        json_t *details = describe_nodes(p, &i, 1, &ops);
        tick(p, backend->host ? HOST : NODES, ops, details);
    }
}

static void write_event(timeline *p, const uf_event *event)
{
    static const char *const verbs[] = {
        [UF_EVENT_WRITE] = "write", [UF_EVENT_READ] = "read", [UF_EVENT_COPY] = "copy"};
    if (event->kind == UF_EVENT_SUBMIT)
        write_submission(p, event);
    else if (event->kind == UF_EVENT_SPLIT)
        write_split(p, event);
    else if (event->kind == UF_EVENT_SYNC)
        tick(p, HOST, "wait", NULL);
    else if (event->kind < UF_COUNT(verbs) && verbs[event->kind])
        tick(p, HOST, uf_arena_printf(&p->arena, "%s %s", verbs[event->kind], event->name),
             json_pack("{sI sI sI sb}", "buffer", (json_int_t)event->range.buffer, "offset",
                       (json_int_t)event->range.offset, "bytes", (json_int_t)event->range.size,
                       "async", event->async));
}

static void write_step(timeline *p)
{
    const uf_graph *graph = p->step.graph;
    int64_t start = p->now;
    p->attribution = uf_attribute(&p->arena, p->catalog, &p->step);
    p->node_time = UF_NEW(&p->arena, int64_t, graph->node_count);
    for (int32_t i = 0; i < p->step.event_count; i++)
        write_event(p, &p->step.events[i]);
    slice(p, GRAPHS, uf_arena_printf(&p->arena, "graph %" PRIu64, p->step.number), start, p->now++,
          json_pack("{si sb}", "nodes", graph->node_count, "finished", p->step.finished));
    for (size_t i = 0; i < arrlenu(p->report.findings); i++) {
        const uf_finding *finding = &p->report.findings[i];
        int64_t time = start;
        if (finding->graph != p->step.number)
            continue;
        for (size_t k = 0; k < arrlenu(finding->nodes); k++)
            if (finding->nodes[k].index >= 0 && finding->nodes[k].index < graph->node_count)
                time = UF_MAX(time, p->node_time[finding->nodes[k].index]);
        slice(p, FINDINGS, uf_kind_name(finding->kind), time, time + 1,
              json_pack("{so}", "message", uf_json_text(finding->message)));
    }
    uf_arena_free(&p->arena);
}

static void write_timeline_events(timeline *p, uf_trace *trace, uf_window graphs)
{
    static const char *const names[] = {"", "graphs", "findings", "host", "nodes", "GPU commands"};
    append(p, "{\"traceEvents\":[\n");
    emit(p, json_pack("{ss ss si s{ss}}", "ph", "M", "name", "process_name", "pid", 1, "args",
                      "name", "unfuse (logical time, not measured)"));
    for (int i = GRAPHS; i < TRACK_END; i++)
        emit(p, json_pack("{ss ss si si s{ss}}", "ph", "M", "name", "thread_name", "pid", 1, "tid",
                          i, "args", "name", names[i]));
    for (uint64_t i = 0; p->ok && i < p->catalog->step_count; i++) {
        uint64_t number = uf_trace_number(trace, i);
        if (graphs.limited && (number < graphs.first || number > graphs.last))
            continue;
        p->ok = uf_trace_step(trace, i, &p->step, p->error);
        if (p->ok)
            write_step(p);
    }
    append(p, "\n]}\n");
    if (p->ok && p->now == 0)
        p->ok = uf_fail(p->error, UF_BAD_INPUT, "%s holds no such graph", p->catalog->path);
}

bool uf_export_timeline(const char *trace, uf_window graphs, const char *output, uf_error *error)
{
    uf_trace *opened = uf_trace_open(trace, UF_OPEN_VERIFY, error);
    if (!opened)
        return false;
    timeline p = {.error = error, .separator = "", .catalog = uf_trace_catalog(opened)};
    p.ok = (p.output = uf_output_open(output, error)) && uf_check(opened, &p.report, error);
    if (p.ok)
        write_timeline_events(&p, opened, graphs);
    p.ok = p.ok && uf_output_publish(p.output, NULL, error);
    uf_output_close(p.output, false);
    uf_report_free(&p.report);
    uf_step_free(&p.step);
    uf_trace_close(opened);
    return p.ok;
}

#include "cli/cli.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/memory/buffers.h"
#include "core/memory/describe.h"
#include "core/memory/history.h"

#include <inttypes.h>

enum { LISTED_TENSORS = 8 };

typedef struct values {
    cli_number graph;
    const char *at;
} values;

typedef struct answer {
    uf_arena *arena;
    const uf_catalog *catalog;
    uf_buffer_query query;
    uf_buffer_reports reports;
    // With --at:
    uf_step step;
    const uf_memory *memory;
    uf_history history;
} answer;

static uint64_t left_of(uint64_t all, uint64_t part)
{
    return all > part ? all - part : 0;
}

static const char *visitor(const answer *a, const uf_visit *visit)
{
    return uf_arena_printf(a->arena, "%s%s", uf_describe_action(a->arena, a->memory, visit->action),
                           uf_describe_kernel(a->arena, a->memory, visit->action));
}

static json_t *json_tenant(const char *name, const char *op, const uf_tenant *t)
{
    return json_pack("{so so si sI sI si si sb}", "name", uf_json_text(name), "op",
                     uf_json_text(op), "index", t->tensor, "offset", (json_int_t)t->bytes.offset,
                     "size", (json_int_t)t->bytes.size, "first", t->first, "last", t->last, "kept",
                     t->kept);
}

static json_t *json_peak(const uf_buffer_report *r)
{
    if (!r->peak.bytes)
        return json_null();
    json_t *tensors = json_array();
    for (const uf_peak_tensor *t = r->tensors; t < r->tensors + r->tensor_count; t++)
        json_array_append_new(tensors, json_tenant(t->name, t->op, &t->tenant));
    return json_pack("{sI si so}", "graph", (json_int_t)r->peak_graph, "node", r->peak.node,
                     "tensors", tensors);
}

static json_t *json_buffer(const uf_buffer_report *r)
{
    const uf_buffer *b = r->buffer;
    return json_pack(
        "{sI so ss sI sI sI so sb so so}", "id", (json_int_t)b->id, "type", uf_json_text(b->type),
        "use", uf_buffer_use(b), "size", (json_int_t)b->size, "peak_live",
        (json_int_t)r->peak.bytes, "high_water", (json_int_t)r->high_water, "waste",
        r->peak.bytes ? json_integer((json_int_t)left_of(b->size, r->peak.bytes)) : json_null(),
        "reserved_for_larger_graph", r->oversized, "sized_for_graph",
        r->filled && b->usage == UF_USAGE_COMPUTE ? json_integer((json_int_t)r->filled_by)
                                                  : json_null(),
        "peak", json_peak(r));
}

static json_t *json_stay(const answer *a, const uf_stay *stay)
{
    const uf_tensor *tensor = &a->step.graph->tensors[stay->tenant->tensor];
    json_t *object = json_tenant(tensor->name, tensor->op_name, stay->tenant);
    json_t *writers = json_array(), *readers = json_array();
    for (int32_t i = 0; i < stay->visit_count; i++) {
        const uf_visit *v = &stay->visits[i];
        json_array_append_new(v->write ? writers : readers,
                              json_pack("{so so sb}", "node",
                                        v->node < 0 ? json_null() : json_integer(v->node), "by",
                                        uf_json_text(visitor(a, v)), "certain", !v->maybe));
    }
    json_object_update_new(object, json_pack("{so so}", "writers", writers, "readers", readers));
    return object;
}

static json_t *to_json(const answer *a)
{
    json_t *buffers = json_array(), *object = json_pack("{so}", "buffers", buffers);
    for (uint32_t i = 0; i < a->reports.count; i++)
        if (a->reports.list[i].allocated)
            json_array_append_new(buffers, json_buffer(&a->reports.list[i]));
    if (!a->memory)
        return object;
    json_t *tenants = json_array();
    for (int32_t i = 0; i < a->history.count; i++)
        json_array_append_new(tenants, json_stay(a, &a->history.stays[i]));
    json_object_update_new(
        object, json_pack("{sI so}", "graph", (json_int_t)a->step.number, "tenants", tenants));
    return object;
}

static const char *size(const answer *a, uint64_t bytes)
{
    return uf_text_size(a->arena, bytes);
}

static const char *lifetime(const answer *a, const uf_tenant *t)
{
    return t->kept ? uf_arena_printf(a->arena, "from node %d on", t->first)
                   : uf_arena_printf(a->arena, "nodes %d to %d", t->first, t->last);
}

static void print_peak(const answer *a, const uf_buffer_report *r)
{
    uint64_t rest = 0;
    for (int32_t i = 0; i < r->tensor_count; i++) {
        const uf_tenant *t = &r->tensors[i].tenant;
        if (i >= LISTED_TENSORS) {
            rest += t->bytes.size;
            continue;
        }
        printf("%26s  at %-14s %s", size(a, t->bytes.size),
               uf_arena_printf(a->arena, "%" PRIu32 ":%" PRIu64, t->bytes.buffer, t->bytes.offset),
               r->tensors[i].label);
        printf(t->first || !t->kept ? ", %s\n" : "\n", lifetime(a, t));
    }
    if (rest)
        printf("%26s  in %d more\n", size(a, rest), r->tensor_count - LISTED_TENSORS);
}

static void print_reservation(const uf_buffer_report *r)
{
    if (!r->oversized)
        return;
    if (r->filled)
        printf("  The size was reserved for a larger graph: graph %" PRIu64 " needs it.\n",
               r->filled_by);
    else
        puts("  The size was reserved for a larger graph than any in this trace. llama.cpp\n"
             "  plans sizes and offsets for a full micro-batch and context: see its -ub and -c.");
}

static void print_buffer(const answer *a, const uf_buffer_report *r)
{
    const uf_buffer *b = r->buffer;
    uint64_t waste = left_of(b->size, r->peak.bytes), above = left_of(b->size, r->high_water);
    printf("%s, %s\n", uf_describe_buffer(a->arena, a->catalog, b->id), uf_buffer_use(b));
    printf("  size        %12s\n", size(a, b->size));
    printf("  highest used%12s\n", size(a, r->high_water));
    printf("  waste       %12s", size(a, waste));
    if (waste)
        printf("  %.0f%%: %s above the highest byte used, %s in gaps at the peak",
               100.0 * (double)waste / (double)b->size, size(a, above),
               size(a, left_of(waste, above)));
    printf("\n  peak live   %12s  in graph %" PRIu64, size(a, r->peak.bytes), r->peak_graph);
    if (b->usage == UF_USAGE_COMPUTE || r->peak.node)
        printf(" at %s", r->peak_label);
    puts(":");
    print_peak(a, r);
    print_reservation(r);
    putchar('\n');
}

// Compute buffers first, and the largest first.
static int by_interest(const void *left, const void *right)
{
    const uf_buffer *a = ((const uf_buffer_report *)left)->buffer;
    const uf_buffer *b = ((const uf_buffer_report *)right)->buffer;
    if ((a->usage == UF_USAGE_COMPUTE) != (b->usage == UF_USAGE_COMPUTE))
        return a->usage == UF_USAGE_COMPUTE ? -1 : 1;
    return a->size != b->size ? (a->size < b->size ? 1 : -1) : (a->id > b->id) - (a->id < b->id);
}

static void print_buffers(answer *a)
{
    uf_buffer_report *list = a->reports.list, *end = list + a->reports.count;
    qsort(list, a->reports.count, sizeof *list, by_interest);
    for (const uf_buffer_report *r = list; r < end; r++)
        if (r->peak.bytes)
            print_buffer(a, r);
    const char *title = a->query.one_graph ? "buffers without a tensor of this graph\n"
                                           : "buffers without a tensor of any graph\n";
    for (const uf_buffer_report *r = list; r < end; r++) {
        if (r->peak.bytes || !r->allocated)
            continue;
        printf("%s%14s  %s, %s\n", title, size(a, r->buffer->size),
               uf_describe_buffer(a->arena, a->catalog, r->buffer->id),
               r->buffer->scratch ? "the backend's own" : uf_buffer_use(r->buffer));
        title = "";
    }
}

static void print_stay(const answer *a, const uf_stay *stay)
{
    const uf_tenant *t = stay->tenant;
    const char *unwritten = uf_describe_unwritten(a->memory, t);
    printf("\n%-20s%s, %s at %" PRIu64 "\n", lifetime(a, t),
           uf_tensor_label(a->arena, a->step.graph, t->tensor), size(a, t->bytes.size),
           t->bytes.offset);
    if (*unwritten)
        printf("%20s%s\n", "", unwritten);
    for (int32_t i = 0; i < stay->visit_count; i++) {
        const uf_visit *v = &stay->visits[i];
        printf("%20s%s%s by %s\n", "", v->maybe ? "possibly " : "", v->write ? "written" : "read",
               visitor(a, v));
    }
}

static void print_history(const answer *a)
{
    printf("byte %" PRIu64 " of %s has %d tenant%s in ", a->query.address.offset,
           uf_describe_buffer(a->arena, a->catalog, a->query.address.buffer), a->history.count,
           uf_plural((uint64_t)a->history.count));
    bool others = !a->query.one_graph && a->catalog->step_count > 1;
    if (others && !a->history.count)
        puts("all graphs");
    else
        printf("graph %" PRIu64 "%s\n", a->step.number, others ? "; --graph picks another" : "");
    for (int32_t i = 0; i < a->history.count; i++)
        print_stay(a, &a->history.stays[i]);
}

static bool find_answer(answer *a, uf_trace *trace, const values *v, uf_error *error)
{
    if (!a->catalog->step_count)
        return uf_fail(error, UF_BAD_INPUT, "%s holds no graph", a->catalog->path);
    a->query.one_graph = v->graph.given;
    if ((v->graph.given && !uf_trace_find(trace, v->graph.value, &a->query.index, error)) ||
        (v->at && !uf_parse_address(a->catalog, v->at, &a->query.address, error)) ||
        !uf_report_buffers(trace, a->query, &a->reports, error) ||
        (v->at && !uf_trace_step(trace, a->reports.address_index, &a->step, error)))
        return false;
    if (v->at) {
        a->memory = uf_memory_build(a->arena, a->catalog, &a->step);
        uf_occupancies all = uf_measure_occupancy(a->arena, a->memory);
        a->history = uf_history_at(a->arena, a->memory, &all, a->query.address.buffer,
                                   a->query.address.offset);
    }
    return true;
}

static int run(cli_call *call, uf_error *error)
{
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_VERIFY, error);
    if (!trace)
        return error->status;
    answer a = {.arena = &call->arena, .catalog = uf_trace_catalog(trace)};
    if (*a.catalog->damage)
        cli_warn("%s", a.catalog->damage);
    if (find_answer(&a, trace, call->values, error)) {
        if (call->json)
            cli_print_json(to_json(&a));
        else if (a.memory)
            print_history(&a);
        else
            print_buffers(&a);
    }
    uf_buffer_reports_free(&a.reports);
    uf_step_free(&a.step);
    uf_trace_close(trace);
    return error->status;
}

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "only this graph"},
    {"--at", 0, CLI_TEXT, offsetof(values, at), "BUFFER:OFFSET",
     "list the tensors at this address, with their writers and readers"},
    {0},
};

static const cli_command command = {
    .name = "memory",
    .usage = "TRACE [--graph N] [--at BUFFER:OFFSET]",
    .summary = "Show why each buffer is as large as it is, and who shares an address",
    .example = "unfuse memory run.uft --graph 1 --at 5:4096",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .run = run,
};
CLI_REGISTER(command, 3)

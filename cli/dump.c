#include "cli/cli.h"
#include "core/attribution/bindings.h"
#include "core/attribution/missed.h"
#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

typedef struct values {
    cli_number graph;
    bool bindings;
} values;

typedef struct dumper {
    uf_arena arena; // for one graph
    const uf_catalog *catalog;
    uf_step step;
    const uf_attribution *attribution;
    uf_misses missed;
    bool bindings;
    int32_t next_node, next_miss;
    int32_t *program_index; // per node: its index before the graph was reordered
} dumper;

static const char *const roles[] = {"unattributed", "compute",  "prepare",
                                    "repeat",       "transfer", "upkeep"};
static const char *const command_kinds[] = {"dispatch", "copy", "fill", "barrier", "other"};

static const char *kernel_name(dumper *d, const uf_command *command)
{
    const uf_pipeline *pipeline = uf_find_pipeline(d->catalog, command->pipeline);
    return pipeline && *pipeline->name
               ? pipeline->name
               : uf_arena_printf(&d->arena, "pipeline %" PRIu32, command->pipeline);
}

static const char *backend_name(const dumper *d, uint32_t id)
{
    const uf_backend *backend = uf_find_backend(d->catalog, id);
    return backend ? backend->name : "";
}

static const char *range_text(dumper *d, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(d->catalog, range.buffer);
    if (!buffer)
        return "-";
    return uf_arena_printf(&d->arena, "%s%" PRIu32 ":%" PRIu64 "+%" PRIu64,
                           buffer->scratch ? "scratch " : "", range.buffer, range.offset,
                           range.size);
}

static const char *shape(dumper *d, const uf_tensor *tensor)
{
    int dims = UF_MAX_DIMS;
    while (dims > 1 && tensor->ne[dims - 1] == 1)
        dims--;
    const char *text = tensor->type.name;
    for (int i = 0; i < dims; i++)
        text = uf_arena_printf(&d->arena, "%s%c%" PRId64 "%s", text, i ? ',' : '[', tensor->ne[i],
                               i + 1 < dims ? "" : "]");
    return text;
}

// Draws a bracket around the nodes of a fused group.
static char bracket(const dumper *d, int32_t node)
{
    const uf_attribution *a = d->attribution;
    int32_t working = node;
    while (working > 0 && a->group_of[working] == UF_NO_GROUP && node - working < 8)
        working--;
    if (a->group_of[working] == UF_NO_GROUP || !a->groups[a->group_of[working]].fused)
        return ' ';
    const uf_group *group = &a->groups[a->group_of[working]];
    for (int32_t k = 0; k < group->node_count; k++)
        if (group->nodes[k] == node)
            return "/|\\"[k == 0 ? 0 : k + 1 < group->node_count ? 1 : 2];
    return ' ';
}

static void print_annotations(dumper *d, int32_t index)
{
    const uf_attribution *a = d->attribution;
    const uf_tensor *node = &d->step.graph->tensors[index];
    const uf_backend *backend = uf_find_backend(d->catalog, a->backend_of[index]);
    if (a->group_of[index] != UF_NO_GROUP) {
        const uf_group *group = &a->groups[a->group_of[index]];
        if (group->elided_copy == index)
            printf("  [elided: written by #%" PRId32 "]", group->main_command);
    } else if (uf_does_work(node) && backend && backend->observed) {
        fputs("  [NO COMMAND]", stdout);
    }
    putchar('\n');
    for (; d->next_miss < d->missed.count && d->missed.list[d->next_miss].nodes[0] == index;
         d->next_miss++) {
        const uf_miss *miss = &d->missed.list[d->next_miss];
        printf("%10s%s is %s%s\n", "", uf_miss_ops(&d->arena, d->step.graph, miss),
               miss->obstacle == UF_OBSTACLE_OVERLAP ? "" : "not fused; ",
               uf_miss_reason(&d->arena, d->catalog, d->step.graph, miss));
    }
}

static void print_nodes_before(dumper *d, int32_t end)
{
    const uf_graph *graph = d->step.graph;
    for (; d->next_node < end; d->next_node++) {
        const uf_tensor *node = &graph->tensors[d->next_node];
        printf("%5" PRId32 " %c %-15s %-28s %-20s %-20s", d->next_node, bracket(d, d->next_node),
               node->op_name, node->name, shape(d, node), range_text(d, uf_tensor_range(node)));
        const char *lead = " <- ";
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            int32_t source = node->src[slot];
            if (source >= graph->node_count && *graph->tensors[source].name)
                printf("%s'%s'", lead, graph->tensors[source].name);
            else if (source != UF_NO_TENSOR)
                printf("%s%s%" PRId32, lead, source < graph->node_count ? "" : "leaf ", source);
            lead = source == UF_NO_TENSOR ? lead : ", ";
        }
        print_annotations(d, d->next_node);
    }
}

static void print_dispatch(dumper *d, const uf_command *command, const uf_served *served)
{
    printf("%s (%" PRIu32 ",%" PRIu32 ",%" PRIu32 ")", kernel_name(d, command), command->groups[0],
           command->groups[1], command->groups[2]);
    if (served->role == UF_ROLE_PREPARE)
        fputs("  [prepares scratch]", stdout);
    if (served->role == UF_ROLE_REPEAT)
        printf("  [REPEATS node %" PRId32 "]", served->node);
}

static void print_bindings(dumper *d, int32_t index)
{
    uf_command_accesses accesses;
    uf_accesses_of(d->catalog, &d->step.commands[index], d->attribution->kernels[index], &accesses);
    for (uint32_t i = 0; i < accesses.count; i++) {
        const uf_command_access *a = &accesses.slots[i];
        const char *names =
            uf_bound_names(&d->arena, &d->step, d->attribution, index, &accesses, i);
        printf("%20" PRIu32 " %c%c %s%s%s%s\n", i, a->reads ? 'r' : '-', a->writes ? 'w' : '-',
               range_text(d, a->range), a->extent_known ? "" : " or more", *names ? "  " : "",
               names);
    }
}

static void print_command(dumper *d, int32_t index)
{
    const uf_command *command = &d->step.commands[index];
    const uf_served *served = &d->attribution->served[index];
    printf("%10s#%-5" PRId32 " ", "", index);
    if (command->kind == UF_COMMAND_DISPATCH) {
        print_dispatch(d, command, served);
    } else {
        fputs(command_kinds[command->kind], stdout);
        for (uint32_t i = 0; i < command->range_count; i++)
            printf("%s%s", i && command->kind == UF_COMMAND_COPY ? " -> " : " ",
                   range_text(d, command->ranges[i]));
    }
    bool unmatched = served->role == UF_ROLE_UNATTRIBUTED;
    puts(unmatched ? "  [NOT MATCHED TO A NODE]" : "");
    if (command->kind == UF_COMMAND_DISPATCH && (d->bindings || unmatched))
        print_bindings(d, index);
}

static void print_stream(dumper *d, const uf_event *submit)
{
    const uf_event *before = submit - 1;
    bool changes = submit > d->step.events && before->kind == UF_EVENT_SUBMIT &&
                   before->queue != submit->queue;
    if (!uf_profile_of_submission(d->catalog, submit)->in_order ||
        !(changes || submit->after_count))
        return;
    printf("      stream %" PRIu32, submit->queue);
    for (uint32_t i = 0; i < submit->after_count; i++)
        printf("%s %" PRIu32, i ? "," : " waits for stream", submit->after[i].queue);
    putchar('\n');
}

// Each command follows the nodes that it serves.
static void print_submission(dumper *d, const uf_event *submit)
{
    print_stream(d, submit);
    for (int32_t i = submit->first; i < submit->first + submit->count; i++) {
        int32_t index = d->attribution->served[i].group;
        if (index != UF_NO_GROUP) {
            const uf_group *group = &d->attribution->groups[index];
            int32_t last = group->node_count - 1;
            if (last && group->nodes[last] != group->nodes[last - 1] + 1)
                last--;
            print_nodes_before(d, group->nodes[last] + 1);
        }
        print_command(d, i);
    }
}

static void print_transfer(dumper *d, const char *verb, const uf_event *event)
{
    printf("      %s%s '%s' ",
           event->direct  ? "direct "
           : event->async ? "async "
                          : "",
           verb, event->name);
    if (event->kind == UF_EVENT_COPY)
        printf("%s -> ", range_text(d, event->other));
    puts(range_text(d, event->range));
}

static void print_event(dumper *d, const uf_event *event, int32_t *split_end)
{
    switch (event->kind) {
    case UF_EVENT_SPLIT:
        print_nodes_before(d, event->first);
        *split_end = event->first + event->count;
        printf("  split on %s, %" PRId32 " node%s\n", backend_name(d, event->backend), event->count,
               uf_plural((uint64_t)event->count));
        break;
    case UF_EVENT_SPLIT_END:
        print_nodes_before(d, *split_end);
        break;
    case UF_EVENT_SUBMIT:
        print_submission(d, event);
        break;
    case UF_EVENT_WRITE:
    case UF_EVENT_READ:
    case UF_EVENT_COPY:
        print_transfer(d,
                       event->kind == UF_EVENT_COPY   ? "copy"
                       : event->kind == UF_EVENT_READ ? "read"
                                                      : "write",
                       event);
        break;
    case UF_EVENT_SYNC:
        printf("      wait for %s%s\n", event->async ? "an event of " : "",
               backend_name(d, event->backend));
        break;
    default:
        break;
    }
}

static void print_step(dumper *d)
{
    const uf_step *step = &d->step;
    printf("graph %" PRIu64 ": %" PRId32 " node%s, %" PRId32 " command%s, %" PRId32
           " not matched to a node%s\n",
           step->number, step->graph->node_count, uf_plural((uint64_t)step->graph->node_count),
           step->command_count, uf_plural((uint64_t)step->command_count),
           d->attribution->unattributed, step->finished ? "" : "; it never finished");
    int32_t split_end = 0;
    d->next_node = d->next_miss = 0;
    for (int32_t i = 0; i < step->event_count; i++)
        print_event(d, &step->events[i], &split_end);
    print_nodes_before(d, step->graph->node_count);
}

static json_t *json_index(int32_t index)
{
    return index < 0 ? json_null() : json_integer(index);
}

static json_t *json_indices(const int32_t *indices, int32_t count)
{
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(array, json_index(indices[i]));
    return array;
}

static json_t *json_range(uf_range range)
{
    return json_pack("{sI sI sI}", "buffer", (json_int_t)range.buffer, "offset",
                     (json_int_t)range.offset, "size", (json_int_t)range.size);
}

static json_t *json_tensor(const dumper *d, int32_t index)
{
    const uf_tensor *t = &d->step.graph->tensors[index];
    int32_t sources = UF_MAX_SOURCES;
    while (sources && t->src[sources - 1] == UF_NO_TENSOR)
        sources--;
    json_t *ne = json_array(), *nb = json_array();
    for (int i = 0; i < UF_MAX_DIMS; i++) {
        json_array_append_new(ne, json_integer(t->ne[i]));
        json_array_append_new(nb, json_integer((json_int_t)t->nb[i]));
    }
    json_t *object = json_pack(
        "{si so so so so so so so si}", "index", index, "name", uf_json_text(t->name), "op",
        uf_json_text(t->op_name), "type", uf_json_text(t->type.name), "ne", ne, "nb", nb, "sources",
        json_indices(t->src, sources), "view_of", json_index(t->root), "uses", t->uses);
    json_object_update_new(object, json_range(uf_tensor_range(t)));
    if (index < d->step.graph->node_count)
        json_object_update_new(
            object, json_pack("{si so so}", "program_index", d->program_index[index], "backend",
                              uf_json_text(backend_name(d, d->attribution->backend_of[index])),
                              "group", json_index(d->attribution->group_of[index])));
    return object;
}

static json_t *json_command(dumper *d, int32_t index)
{
    const uf_command *command = &d->step.commands[index];
    const uf_served *served = &d->attribution->served[index];
    json_t *ranges = json_array();
    for (uint32_t i = 0; i < command->range_count; i++)
        json_array_append_new(ranges, json_range(command->ranges[i]));
    json_t *object =
        json_pack("{si ss ss so so}", "index", index, "kind", command_kinds[command->kind], "role",
                  roles[served->role], "group", json_index(served->group), "ranges", ranges);
    if (command->kind == UF_COMMAND_DISPATCH)
        json_object_update_new(
            object, json_pack("{so s[III]}", "kernel", uf_json_text(kernel_name(d, command)),
                              "workgroups", (json_int_t)command->groups[0],
                              (json_int_t)command->groups[1], (json_int_t)command->groups[2]));
    return object;
}

static json_t *json_group(dumper *d, const uf_group *g)
{
    return json_pack("{so so so so sb so}", "nodes", json_indices(g->nodes, g->node_count),
                     "outputs", json_indices(g->outputs, g->output_count), "commands",
                     json_indices(g->commands, g->command_count), "kernel",
                     uf_json_text(kernel_name(d, &d->step.commands[g->main_command])), "fused",
                     g->fused, "elided_copy", json_index(g->elided_copy));
}

static json_t *json_missed(dumper *d)
{
    json_t *array = json_array();
    for (int32_t i = 0; i < d->missed.count; i++) {
        const uf_miss *miss = &d->missed.list[i];
        json_t *ops = json_array();
        for (int32_t k = 0; k < miss->count; k++)
            json_array_append_new(ops,
                                  uf_json_text(d->step.graph->tensors[miss->nodes[k]].op_name));
        const char *reason = uf_miss_reason(&d->arena, d->catalog, d->step.graph, miss);
        json_array_append_new(array, json_pack("{ss so so so}", "name", miss->name, "ops", ops,
                                               "nodes", json_indices(miss->nodes, miss->count),
                                               "reason", uf_json_text(reason)));
    }
    return array;
}

static json_t *json_step(dumper *d)
{
    const uf_graph *graph = d->step.graph;
    const uf_attribution *a = d->attribution;
    json_t *nodes = json_array(), *leaves = json_array(), *commands = json_array();
    json_t *groups = json_array(), *blocked = json_array();
    d->program_index = UF_NEW(&d->arena, int32_t, graph->node_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        d->program_index[graph->program_order[i]] = i;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        json_array_append_new(i < graph->node_count ? nodes : leaves, json_tensor(d, i));
    for (int32_t i = 0; i < d->step.command_count; i++)
        json_array_append_new(commands, json_command(d, i));
    for (int32_t i = 0; i < a->group_count; i++)
        json_array_append_new(groups, json_group(d, &a->groups[i]));
    for (const uf_blocked *b = a->blocked; b && b < a->blocked + a->blocked_count; b++)
        json_array_append_new(blocked, json_pack("{ss si si si si}", "name", b->name, "first",
                                                 b->first, "count", b->count, "output", b->output,
                                                 "source", b->source));
    return json_pack("{sI sb so so so so so so}", "graph", (json_int_t)d->step.number, "finished",
                     d->step.finished, "nodes", nodes, "leaves", leaves, "commands", commands,
                     "groups", groups, "blocked", blocked, "missed", json_missed(d));
}

// JSON is written a graph at a time, because a whole trace may not fit in memory.
static bool dump_steps(dumper *d, uf_trace *trace, uint64_t first, uint64_t end, bool json,
                       uf_error *error)
{
    bool ok = true;
    if (json)
        fputs("{\"graphs\": [\n", stdout);
    for (uint64_t i = first; i < end && !ferror(stdout); i++) {
        ok = uf_trace_step(trace, i, &d->step, error);
        if (!ok)
            break;
        d->attribution = uf_attribute(&d->arena, d->catalog, &d->step);
        d->missed = uf_find_missed(&d->arena, d->catalog, &d->step, d->attribution);
        if (i > first)
            fputs(json ? ",\n" : "\n", stdout);
        if (json) {
            json_t *object = json_step(d);
            json_dumpf(object, stdout, 0);
            json_decref(object);
        } else {
            print_step(d);
        }
        uf_arena_free(&d->arena);
    }
    if (json)
        fputs("\n]}\n", stdout);
    return ok;
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    uf_trace *trace = uf_trace_open(call->trace, UF_OPEN_VERIFY, error);
    if (!trace)
        return error->status;
    dumper d = {.catalog = uf_trace_catalog(trace), .bindings = v->bindings};
    uint64_t first = 0;
    if (*d.catalog->damage)
        cli_warn("%s", d.catalog->damage);
    if (!v->graph.given || uf_trace_find(trace, v->graph.value, &first, error))
        dump_steps(&d, trace, first, v->graph.given ? first + 1 : d.catalog->step_count, call->json,
                   error);
    uf_step_free(&d.step);
    uf_trace_close(trace);
    return error->status;
}

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "only this graph"},
    {"--bindings", 0, CLI_FLAG, offsetof(values, bindings), NULL, "each dispatch's bindings too"},
    {0},
};

static const cli_command command = {
    .name = "dump",
    .usage = "TRACE",
    .summary = "List the nodes of each graph beside the commands that computed them",
    .example = "unfuse dump run.uft --graph 1",
    .options = options,
    .values_size = sizeof(values),
    .has_json = true,
    .run = run,
};
CLI_REGISTER(command, 3)

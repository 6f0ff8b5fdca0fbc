// How findings speak of tensors, actions and bytes.
#include "core/check/context.h"

#include <inttypes.h>

const char *uf_say(uf_check_context *inquiry, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = uf_arena_vprintf(&inquiry->found.arena, format, args);
    va_end(args);
    return text;
}

const char *uf_say_tensor(uf_check_context *inquiry, const uf_graph *graph, int32_t tensor)
{
    const char *name = graph->tensors[tensor].name;
    return *name ? uf_say(inquiry, "'%s'", name)
                 : uf_say(inquiry, "%s %d", tensor < graph->node_count ? "node" : "leaf", tensor);
}

static const char *say_transfer(uf_check_context *inquiry, const uf_memory *memory,
                                const uf_transfer *transfer)
{
    static const char *const nouns[] = {"upload", "download", "copy"};
    const uf_event *event = &memory->step->events[transfer->event];
    const uf_action *action = &memory->actions[transfer->action];
    const char *what = action->access_count
                           ? uf_say_tensor(inquiry, memory->step->graph,
                                           memory->accesses[action->first_access].tensor)
                           : uf_say(inquiry, "'%s'", event->name);
    if (!action->access_count && !*event->name)
        return uf_say(inquiry, "a %s of the host", event->kind == UF_EVENT_READ ? "read" : "write");
    if (event->direct)
        return uf_say(inquiry, "the program's store to %s", what);
    const uf_buffer *buffer = uf_find_buffer(memory->catalog, event->range.buffer);
    if (event->kind != UF_EVENT_COPY && buffer && buffer->host && !transfer->async)
        return uf_say(inquiry, "the program's access to %s", what);
    return uf_say(inquiry, "the %s%s of %s", transfer->async ? "asynchronous " : "",
                  nouns[transfer->kind], what);
}

const char *uf_say_action(uf_check_context *inquiry, const uf_memory *memory, int32_t action)
{
    const uf_action *a = &memory->actions[action];
    const uf_graph *graph = memory->step->graph;
    if (a->actor == UF_BY_TRANSFER)
        return say_transfer(inquiry, memory, &memory->transfers[a->transfer]);
    if (a->actor == UF_BY_PROGRAM)
        return "the program";
    const char *ops = "";
    int32_t last = a->nodes[0], working = 0;
    for (int32_t k = 0; k < a->node_count; k++) {
        if (!uf_does_work(&graph->tensors[a->nodes[k]]))
            continue;
        last = a->nodes[k];
        ops = uf_say(inquiry, "%s%s%s", ops, working++ ? "+" : "", graph->tensors[last].op_name);
    }
    if (working < 2)
        return uf_tensor_label(&inquiry->found.arena, graph, last);
    const char *name = graph->tensors[last].name;
    return uf_say(inquiry, "fused %s%s (nodes %d %s %d)", ops,
                  *name ? uf_say(inquiry, " '%s'", name) : "", a->nodes[0],
                  last > a->last || a->node_count == 2 ? "and" : "to", last);
}

const char *uf_kernel_name(const uf_memory *memory, int32_t command)
{
    if (command == UF_NO_INDEX || !memory->kernels[command])
        return "";
    return uf_find_pipeline(memory->catalog, memory->step->commands[command].pipeline)->name;
}

const char *uf_say_kernel(uf_check_context *inquiry, const uf_memory *memory, int32_t action)
{
    int32_t group = memory->actions[action].group;
    const char *name =
        group == UF_NO_GROUP
            ? ""
            : uf_kernel_name(memory, memory->attribution->groups[group].main_command);
    return *name ? uf_say(inquiry, " in kernel %s", name) : "";
}

const char *uf_say_bytes(uf_check_context *inquiry, uf_common_bytes bytes)
{
    const char *span = uf_say(inquiry, "bytes %" PRIu64 " to %" PRIu64, bytes.span.offset,
                              bytes.span.offset + bytes.span.size - 1);
    return bytes.bytes < bytes.span.size ? uf_say(inquiry, "%" PRIu64 " of %s", bytes.bytes, span)
                                         : span;
}

const char *uf_say_buffer(uf_check_context *inquiry, uint32_t buffer)
{
    const uf_buffer *found = uf_find_buffer(inquiry->memory->catalog, buffer);
    return uf_say(inquiry, "buffer %" PRIu32 " (%s)", found && found->alias ? found->alias : buffer,
                  found && *found->type ? found->type : "scratch");
}

const char *uf_say_layout(uf_check_context *inquiry, const uf_graph *graph, int32_t tensor)
{
    const uf_tensor *t = &graph->tensors[tensor];
    uf_footprint bytes = uf_footprint_of(t);
    const char *view = t->root == UF_NO_TENSOR
                           ? ""
                           : uf_say(inquiry, ", inside %s", uf_say_tensor(inquiry, graph, t->root));
    return uf_say(
        inquiry, "%s is %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "] at %s of %s%s",
        uf_say_tensor(inquiry, graph, tensor), t->type.name, t->ne[0], t->ne[1], t->ne[2], t->ne[3],
        uf_say_bytes(inquiry,
                     (uf_common_bytes){uf_footprint_bytes(&bytes), .span = uf_tensor_range(t)}),
        uf_say_buffer(inquiry, t->buffer), view);
}

const char *uf_say_party(uf_check_context *inquiry, const uf_party *party)
{
    const uf_memory *memory = party->memory;
    const uf_touch *touch = party->touch;
    const char *when = party->graph == inquiry->step->number
                           ? ""
                           : uf_say(inquiry, " of graph %" PRIu64, party->graph);
    const char *verb = touch->write ? "writes" : "reads";
    if (touch->action == UF_NO_INDEX)
        return touch->command == UF_NO_INDEX
                   ? "the program frees"
                   : uf_say(inquiry, "command %d%s %s", touch->command, when, verb);
    const char *kernel = uf_kernel_name(memory, touch->command);
    const char *where = memory->actions[touch->action].actor == UF_BY_HOST ? " on the host"
                        : *kernel ? uf_say(inquiry, " in kernel %s", kernel)
                                  : "";
    return uf_say(inquiry, "%s%s%s %s", uf_say_action(inquiry, memory, touch->action), when, where,
                  verb);
}

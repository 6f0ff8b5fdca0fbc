#include "core/memory/describe.h"

#include "core/base/text.h"
#include "core/report/report.h"

#include <inttypes.h>

const char *uf_describe_tensor(uf_arena *arena, const uf_graph *graph, int32_t tensor)
{
    const char *name = graph->tensors[tensor].name;
    return *name ? uf_arena_printf(arena, "'%s'", name)
                 : uf_arena_printf(arena, "%s %d", tensor < graph->node_count ? "node" : "leaf",
                                   tensor);
}

static const char *describe_transfer(uf_arena *arena, const uf_memory *memory,
                                     const uf_transfer *transfer)
{
    static const char *const nouns[] = {"upload", "download", "copy"};
    const uf_event *event = &memory->step->events[transfer->event];
    const uf_action *action = &memory->actions[transfer->action];
    const char *what = action->access_count
                           ? uf_describe_tensor(arena, memory->step->graph,
                                                memory->accesses[action->first_access].tensor)
                           : uf_arena_printf(arena, "'%s'", event->name);
    if (!action->access_count && !*event->name)
        return uf_arena_printf(arena, "a %s by the host",
                               event->kind == UF_EVENT_READ ? "read" : "write");
    if (event->direct)
        return uf_arena_printf(arena, "the program's store to %s", what);
    const uf_buffer *buffer = uf_find_buffer(memory->catalog, event->range.buffer);
    if (event->kind != UF_EVENT_COPY && buffer && buffer->host && !transfer->async)
        return uf_arena_printf(arena, "the program's access to %s", what);
    return uf_arena_printf(arena, "the %s%s of %s", transfer->async ? "asynchronous " : "",
                           nouns[transfer->kind], what);
}

const char *uf_describe_action(uf_arena *arena, const uf_memory *memory, int32_t action)
{
    const uf_action *a = &memory->actions[action];
    const uf_graph *graph = memory->step->graph;
    if (a->actor == UF_BY_TRANSFER)
        return describe_transfer(arena, memory, &memory->transfers[a->transfer]);
    if (a->actor == UF_BY_PROGRAM)
        return "the program";
    // A fusion is spelled with its views, but those before an elided copy are no part of it.
    bool with_views = a->group != UF_NO_GROUP && a->node_count <= UF_MAX_FUSED &&
                      memory->attribution->groups[a->group].elided_copy == UF_NO_TENSOR;
    const char *ops = "";
    int32_t last = a->nodes[0], working = 0;
    for (int32_t k = 0; k < a->node_count; k++) {
        const uf_tensor *node = &graph->tensors[a->nodes[k]];
        if (uf_does_work(node)) {
            last = a->nodes[k];
            working++;
        }
        if (uf_does_work(node) || with_views)
            ops = uf_text_append(arena, ops, "+", node->op_name);
    }
    if (working < 2)
        return uf_tensor_label(arena, graph, last);
    const char *name = graph->tensors[last].name;
    return uf_arena_printf(arena, "fused %s%s (nodes %d %s %d)", ops,
                           *name ? uf_arena_printf(arena, " '%s'", name) : "", a->nodes[0],
                           last > a->last || a->node_count == 2 ? "and" : "to", last);
}

const char *uf_kernel_name(const uf_memory *memory, int32_t command)
{
    if (command == UF_NO_INDEX || !memory->kernels[command])
        return "";
    return memory->kernels[command]->pipeline->name;
}

const char *uf_describe_kernel(uf_arena *arena, const uf_memory *memory, int32_t action)
{
    int32_t group = memory->actions[action].group;
    const char *name =
        group == UF_NO_GROUP
            ? ""
            : uf_kernel_name(memory, memory->attribution->groups[group].main_command);
    return *name ? uf_arena_printf(arena, " in kernel %s", name) : "";
}

const char *uf_describe_bytes(uf_arena *arena, uf_common_bytes bytes)
{
    const char *part = bytes.bytes < bytes.span.size
                           ? uf_arena_printf(arena, "%" PRIu64 " of the ", bytes.bytes)
                           : "";
    return uf_arena_printf(arena, "%sbytes %" PRIu64 " to %" PRIu64, part, bytes.span.offset,
                           bytes.span.offset + bytes.span.size - 1);
}

const char *uf_describe_buffer(uf_arena *arena, const uf_catalog *catalog, uint32_t buffer)
{
    const uf_buffer *found = uf_find_buffer(catalog, buffer);
    return uf_arena_printf(arena, "buffer %" PRIu32 " (%s)",
                           found && found->alias ? found->alias : buffer,
                           found && *found->type ? found->type : "scratch");
}

const char *uf_buffer_use(const uf_buffer *buffer)
{
    static const char *const usages[] = {"other", "weights", "compute"};
    return buffer->scratch ? "scratch" : usages[buffer->usage];
}

const char *uf_describe_layout(uf_arena *arena, const uf_catalog *catalog, const uf_graph *graph,
                               int32_t tensor)
{
    const uf_tensor *t = &graph->tensors[tensor];
    uf_footprint bytes = uf_footprint_of(t);
    const char *view =
        t->root == UF_NO_TENSOR
            ? ""
            : uf_arena_printf(arena, ", inside %s", uf_describe_tensor(arena, graph, t->root));
    return uf_arena_printf(
        arena, "%s is %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "] at %s of %s%s",
        uf_describe_tensor(arena, graph, tensor), t->type.name, t->ne[0], t->ne[1], t->ne[2],
        t->ne[3],
        uf_describe_bytes(
            arena, (uf_common_bytes){uf_footprint_bytes(&bytes), .span = uf_tensor_range(t)}),
        uf_describe_buffer(arena, catalog, t->buffer), view);
}

const char *uf_describe_race_side(uf_arena *arena, const uf_race_side *side, uint64_t graph)
{
    const uf_memory *memory = side->memory;
    const uf_touch *touch = side->touch;
    const char *when =
        side->graph == graph ? "" : uf_arena_printf(arena, " of graph %" PRIu64, side->graph);
    const char *verb = touch->write ? "writes" : "reads";
    if (touch->action == UF_NO_INDEX)
        return touch->command == UF_NO_INDEX
                   ? "the program frees"
                   : uf_arena_printf(arena, "command %d%s %s", touch->command, when, verb);
    const char *kernel = uf_kernel_name(memory, touch->command);
    const char *where = memory->actions[touch->action].actor == UF_BY_HOST ? " on the host"
                        : *kernel ? uf_arena_printf(arena, " in kernel %s", kernel)
                                  : "";
    return uf_arena_printf(arena, "%s%s%s %s", uf_describe_action(arena, memory, touch->action),
                           when, where, verb);
}

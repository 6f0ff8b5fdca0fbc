#include "viewer/scene/describe.h"

#include "core/attribution/bindings.h"
#include "core/base/text.h"
#include "core/report/report.h"
#include "viewer/scene/highlight.h"
#include "viewer/scene/query.h"

#include <inttypes.h>

typedef struct writer {
    uf_arena *arena;
    const vw_scene *scene;
    const uf_memory *memory;
    const uf_graph *graph;
    vw_description out;
} writer;

static UF_PRINTF(3, 4) void add(writer *w, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (w->out.count < (int)UF_COUNT(w->out.properties))
        w->out.properties[w->out.count++] =
            (vw_property){label, uf_arena_vprintf(w->arena, format, args)};
    va_end(args);
}

const char *vw_buffer_name(uf_arena *arena, const uf_buffer *buffer)
{
    static const char *const usages[] = {
        [UF_USAGE_ANY] = "", [UF_USAGE_WEIGHTS] = " weights", [UF_USAGE_COMPUTE] = " compute"};
    return buffer->scratch ? "scratch"
                           : uf_arena_printf(arena, "%s%s", buffer->type, usages[buffer->usage]);
}

static const char *place(writer *w, uf_range range)
{
    if (!range.buffer || !range.size)
        return "none";
    return uf_arena_printf(w->arena, "%" PRIu64 "–%" PRIu64 " of buffer %u", range.offset,
                           range.offset + range.size - 1, range.buffer);
}

static void add_bindings(writer *w, int32_t index)
{
    const uf_command *command = &w->memory->step->commands[index];
    uf_command_accesses accesses;
    uf_memory_accesses(w->memory, index, &accesses);
    for (uint32_t slot = 0; slot < accesses.count; slot++) {
        const char *label = slot ? "to" : command->kind == UF_COMMAND_COPY ? "from" : "range";
        if (command->kind == UF_COMMAND_DISPATCH)
            label = uf_arena_printf(w->arena, "bind %u%s", slot,
                                    accesses.slots[slot].writes ? " w" : "");
        const char *names = uf_bound_names(w->arena, w->memory->step, w->memory->attribution, index,
                                           &accesses, slot);
        add(w, label, "%s%s%s", names, *names ? ": " : "", place(w, command->ranges[slot]));
    }
}

static void add_life(writer *w, const uf_value *value)
{
    static const char *const states[] = {
        [UF_VALUE_UNWRITTEN] = "never written: inside a fusion",
        [UF_VALUE_ELIDED] = "written by its producer, with no copy",
        [UF_VALUE_MISSING] = "no command did its work",
    };
    if (states[value->state])
        add(w, "state", "%s", states[value->state]);
    if (value->persistent)
        add(w, "lifetime", "beyond the graph");
    else if (value->fused_dies > value->dies)
        add(w, "lifetime", "nodes %d–%d; fused, until %d", value->born, value->dies,
            value->fused_dies);
    else
        add(w, "lifetime", "nodes %d–%d", value->born, value->dies);
}

static void add_misses(writer *w, int32_t node)
{
    for (int32_t i = 0; i < w->scene->missed.count; i++) {
        const uf_miss *miss = &w->scene->missed.list[i];
        for (int32_t k = 0; k < miss->count; k++)
            if (miss->nodes[k] == node)
                add(w, "not fused", "%s: %s", uf_miss_ops(w->arena, w->graph, miss),
                    uf_miss_reason(w->arena, w->memory->catalog, w->graph, miss));
    }
}

static void describe_tensor(writer *w, int32_t index)
{
    const uf_tensor *t = &w->graph->tensors[index];
    w->out.title = *t->name ? t->name : uf_tensor_label(w->arena, w->graph, index);
    if (index >= w->graph->node_count)
        add(w, "op", "%s", t->op == UF_OP_NONE ? "none: a leaf" : t->op_name);
    else if (w->memory->program_position[index] == index)
        add(w, "op", "%s, node %d", t->op_name, index);
    else
        add(w, "op", "%s, node %d (program: %d)", t->op_name, index,
            w->memory->program_position[index]);
    add(w, "shape", "%s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]", t->type.name,
        t->ne[0], t->ne[1], t->ne[2], t->ne[3]);
    add(w, "strides", "[%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", t->nb[0], t->nb[1],
        t->nb[2], t->nb[3]);
    add(w, "bytes", "%s", place(w, uf_tensor_range(t)));
    add(w, "size", "%s", uf_text_size(w->arena, uf_span(t)));
    if (t->root != UF_NO_TENSOR)
        add(w, "view of", "%s", vw_short_name(w->arena, w->graph, t->root));
    if (w->memory->value_of[index] != UF_NO_VALUE)
        add_life(w, &w->memory->values[w->memory->value_of[index]]);
    add_misses(w, index);
    int32_t command = vw_command_of(w->memory, index);
    const uf_backend *backend =
        index < w->graph->node_count
            ? uf_find_backend(w->memory->catalog, w->memory->attribution->backend_of[index])
            : NULL;
    if (command != VW_NONE) {
        add(w, "kernel", "%s", vw_command_name(w->memory, command));
        add_bindings(w, command);
    } else if (backend && uf_does_work(t)) {
        add(w, "runs on", "%s", backend->name);
    }
}

static void describe_command(writer *w, int32_t index)
{
    static const char *const roles[] = {
        [UF_ROLE_UNATTRIBUTED] = "belongs to no known node",
        [UF_ROLE_COMPUTE] = "computes",
        [UF_ROLE_PREPARE] = "fills a temporary buffer",
        [UF_ROLE_REPEAT] = "computes a node again",
        [UF_ROLE_TRANSFER] = "a transfer",
        [UF_ROLE_UPKEEP] = "backend housekeeping",
    };
    const uf_command *command = &w->memory->step->commands[index];
    const uf_served *served = &w->memory->attribution->served[index];
    w->out.title = vw_command_name(w->memory, index);
    add(w, "command", "%d: %s", index, roles[served->role]);
    if (served->node != UF_NO_TENSOR)
        add(w, "for", "%s", uf_tensor_label(w->arena, w->graph, served->node));
    if (command->kind == UF_COMMAND_DISPATCH)
        add(w, "groups", "%u × %u × %u", command->groups[0], command->groups[1],
            command->groups[2]);
    if (command->kind == UF_COMMAND_BARRIER)
        add(w, "access", "0x%x before 0x%x", command->barrier.source_access,
            command->barrier.target_access);
    add_bindings(w, index);
}

static void describe_overlap(writer *w, const uf_overlap *overlap)
{
    w->out.title = uf_arena_printf(w->arena, "overlap: %s", uf_overlap_class_name(overlap->class));
    add(w, "earlier", "%s",
        uf_tensor_label(w->arena, w->graph, w->memory->values[overlap->earlier].tensor));
    add(w, "later", "%s",
        uf_tensor_label(w->arena, w->graph, w->memory->values[overlap->later].tensor));
    add(w, "bytes", "%s", place(w, overlap->bytes.span));
    add(w, "shared", "%s%" PRIu64 " bytes", overlap->bytes.estimated ? "at most " : "",
        overlap->bytes.bytes);
    if (*overlap->fusion)
        add(w, "fusion", "%s",
            vw_ops_of_nodes(w->arena, w->graph, overlap->first,
                            overlap->last - overlap->first + 1));
}

static void add_live_tensors(writer *w, const uf_occupancy *occupancy, int32_t node)
{
    enum { LISTED = 6 };
    int32_t count;
    const uf_tenant *live = uf_live_tenants(w->arena, occupancy, node, &count);
    uint64_t bytes = uf_live_bytes_at(occupancy, node);
    add(w, uf_arena_printf(w->arena, "buffer %u", occupancy->buffer->id), "%s of %s%s",
        uf_text_size(w->arena, bytes), uf_text_size(w->arena, occupancy->buffer->size),
        bytes == occupancy->peak.bytes ? ", its peak" : "");
    for (int32_t i = 0; i < UF_MIN(count, LISTED); i++)
        add(w, "", "%s  %s", uf_text_size(w->arena, live[i].bytes.size),
            vw_short_name(w->arena, w->graph, live[i].tensor));
    if (count > LISTED)
        add(w, "", "and %d more", count - LISTED);
}

// Of the compute buffers, or of all if the graph has none.
static void describe_live_bytes(writer *w, int32_t node)
{
    const uf_occupancies *all = &w->scene->occupancies;
    w->out.title = uf_arena_printf(w->arena, "live at node %d", node);
    for (int others = 0; others < 2 && !w->out.count; others++)
        for (int32_t i = 0; i < all->count; i++)
            if (others || all->list[i].buffer->usage == UF_USAGE_COMPUTE)
                add_live_tensors(w, &all->list[i], node);
}

vw_description vw_describe(uf_arena *arena, const vw_scene *scene, vw_item item)
{
    writer w = {arena, scene, scene->memory, scene->graph, {.title = ""}};
    if (item.kind == VW_TENSOR)
        describe_tensor(&w, item.index);
    else if (item.kind == VW_COMMAND)
        describe_command(&w, item.index);
    else if (item.kind == VW_OVERLAP)
        describe_overlap(&w, &scene->memory->overlaps[item.index]);
    else if (item.kind == VW_LIVE_BYTES)
        describe_live_bytes(&w, item.index);
    return w.out;
}

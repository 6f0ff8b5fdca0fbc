// Lists who reads and writes which tensor, in the order in which that was issued.
#include "core/memory/builder.h"

// An action of a split before it has its place. Commands give the order where there are any.
typedef struct entry {
    int32_t command, node;
} entry;

static int32_t start_action(uf_builder *b, uf_actor actor, int32_t event, int32_t time)
{
    uf_action action = {actor,
                        event,
                        UF_NO_GROUP,
                        UF_NO_INDEX,
                        .first = time,
                        .last = time,
                        .first_access = (int32_t)arrlen(b->accesses)};
    arrput(b->actions, action);
    return (int32_t)arrlen(b->actions) - 1;
}

static void add_access(uf_builder *b, uf_access access)
{
    access.action = (int32_t)arrlen(b->actions) - 1;
    access.value = b->memory->value_of[access.tensor];
    if (access.value == UF_NO_VALUE || !access.bytes.run)
        return;
    access.partial = access.write && b->values[access.value].partial;
    arrput(b->accesses, access);
    b->actions[access.action].access_count++;
}

static uf_access whole(const uf_builder *b, int32_t node, int32_t tensor, bool write)
{
    return (uf_access){uf_footprint_of(&b->graph->tensors[tensor]), .node = node, .tensor = tensor,
                       .write = write};
}

static bool is_computed(const uf_builder *b, int32_t node)
{
    int32_t value = b->memory->value_of[node];
    return value != UF_NO_VALUE && b->values[value].tensor == node &&
           b->values[value].state != UF_VALUE_GIVEN;
}

// What one node of an action hands to a later one never passes through memory.
static void add_reads(uf_builder *b, int32_t node)
{
    const uf_tensor *tensor = &b->graph->tensors[node];
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t source = tensor->src[slot];
        if (source == UF_NO_TENSOR || source == node || !uf_reads_source(tensor, slot) ||
            b->memory->value_of[source] == UF_NO_VALUE)
            continue;
        int32_t producer = b->values[b->memory->value_of[source]].tensor;
        if (producer < node && b->action_of[producer] == b->action_of[node])
            continue;
        uf_access access = whole(b, node, source, false);
        access.slot = slot;
        access.picks = tensor->op == UF_OP_GET_ROWS && slot == 0;
        add_access(b, access);
    }
}

// The part of a producer's output that goes to the target of its elided copy instead. A delta net
// sends all of its state tail there, however much of it the copy asked for.
static uf_range diverted(const uf_builder *b, const uf_group *group, int32_t output)
{
    if (group->elided_copy == UF_NO_TENSOR || group->elided_copy == output)
        return (uf_range){0};
    const uf_tensor *node = &b->graph->tensors[output];
    int32_t source = b->graph->tensors[group->elided_copy].src[0];
    if (source == UF_NO_TENSOR || b->memory->value_of[source] != b->memory->value_of[output])
        return (uf_range){0};
    uf_range all = uf_tensor_range(node), hole = uf_tensor_range(&b->graph->tensors[source]);
    const uf_tensor *v = node->op == UF_OP_GATED_DELTA_NET ? uf_source(b->graph, node, 2) : NULL;
    if (v && uf_elements(v) < all.size / sizeof(float)) {
        uint64_t head = uf_elements(v) * sizeof(float);
        hole = (uf_range){all.buffer, all.offset + head, all.size - head};
    }
    return uf_is_contiguous(node) && uf_range_holds(all, hole) ? hole : (uf_range){0};
}

static void add_group_write(uf_builder *b, const uf_group *group, int32_t output)
{
    int32_t value = b->memory->value_of[output];
    if (value == UF_NO_VALUE || b->values[value].state == UF_VALUE_GIVEN)
        return;
    b->values[value].state = output == group->elided_copy ? UF_VALUE_ELIDED : UF_VALUE_WRITTEN;
    uf_access access = whole(b, b->values[value].tensor, output, true);
    uf_range all = uf_footprint_span(&access.bytes), hole = diverted(b, group, output);
    if (hole.size) {
        access.bytes =
            uf_footprint_of_range((uf_range){all.buffer, all.offset, hole.offset - all.offset});
        add_access(b, access);
        uint64_t end = hole.offset + hole.size;
        access.bytes =
            uf_footprint_of_range((uf_range){all.buffer, end, all.offset + all.size - end});
    }
    add_access(b, access);
}

static void add_group(uf_builder *b, int32_t event, int32_t index)
{
    const uf_group *group = &b->attribution->groups[index];
    int32_t id = start_action(b, UF_BY_COMMANDS, event, group->nodes[0]);
    uf_action *action = &b->actions[id];
    action->group = index;
    action->nodes = group->nodes;
    action->node_count = group->node_count;
    for (int32_t k = 0; k < group->node_count; k++) {
        int32_t node = group->nodes[k];
        action->last = node == action->last + 1 ? node : action->last;
        if (b->attribution->group_of[node] != index || !is_computed(b, node))
            continue;
        b->action_of[node] = id;
        b->values[b->memory->value_of[node]].state = UF_VALUE_UNWRITTEN;
        add_reads(b, node);
    }
    for (int32_t k = 0; k < group->output_count; k++)
        add_group_write(b, group, group->outputs[k]);
}

static void add_node(uf_builder *b, int32_t event, int32_t node, uf_actor actor)
{
    int32_t id = b->action_of[node] = start_action(b, actor, event, node);
    b->actions[id].nodes = uf_arena_copy(b->arena, &node, sizeof node);
    b->actions[id].node_count = 1;
    if (actor != UF_BY_NO_COMMAND)
        b->values[b->memory->value_of[node]].state = UF_VALUE_WRITTEN;
    add_reads(b, node);
    add_access(b, whole(b, node, node, true));
}

// The command with which a group first writes its outputs.
static int32_t writing_command(const uf_builder *b, int32_t index)
{
    const uf_group *group = &b->attribution->groups[index];
    for (int32_t k = 0; k < group->command_count; k++)
        if (b->attribution->served[group->commands[k]].role == UF_ROLE_COMPUTE)
            return group->commands[k];
    return group->main_command;
}

static int by_command(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    return x->command != y->command ? x->command - y->command : x->node - y->node;
}

static entry *order_split(uf_builder *b, const uf_event *split)
{
    entry *entries = NULL;
    bool sorted = true;
    int32_t command = 0;
    for (int32_t node = split->first; node < split->first + split->count && --b->budget >= 0;
         node++) {
        int32_t group = b->attribution->group_of[node];
        if (b->action_of[node] != UF_NO_INDEX || !is_computed(b, node))
            continue;
        if (group != UF_NO_GROUP) {
            if (node != b->attribution->groups[group].nodes[0] &&
                is_computed(b, b->attribution->groups[group].nodes[0]))
                continue;
            sorted &= writing_command(b, group) >= command;
            command = writing_command(b, group);
        }
        arrput(entries, ((entry){command, node}));
    }
    if (!sorted)
        qsort(entries, arrlenu(entries), sizeof *entries, by_command);
    return entries;
}

static void add_split(uf_builder *b, int32_t event)
{
    const uf_event *split = &b->step->events[event];
    const uf_backend *backend = uf_find_backend(b->catalog, split->backend);
    uf_actor lone = backend && backend->host       ? UF_BY_HOST
                    : backend && backend->observed ? UF_BY_NO_COMMAND
                                                   : UF_BY_UNKNOWN;
    entry *entries = order_split(b, split);
    for (ptrdiff_t i = 0; i < arrlen(entries); i++) {
        int32_t node = entries[i].node, group = b->attribution->group_of[node];
        if (b->action_of[node] != UF_NO_INDEX)
            continue;
        if (group != UF_NO_GROUP)
            add_group(b, event, group);
        else
            add_node(b, event, node, lone);
    }
    arrfree(entries);
}

static void add_transfer(uf_builder *b, int32_t index)
{
    uf_transfer *transfer = &b->transfers[index];
    transfer->action = start_action(b, UF_BY_TRANSFER, transfer->event, transfer->issued);
    b->actions[transfer->action].transfer = index;
    // What was only seen in host memory may have been there for long, or be dead by now.
    if (b->step->events[transfer->event].direct)
        return;
    for (int end = 0; end < 2; end++) {
        int32_t tensor = b->ends[index][end];
        uf_range range = end ? transfer->target : transfer->source;
        if (tensor == UF_NO_TENSOR)
            continue;
        uf_access access = whole(b, UF_NO_TENSOR, tensor, end);
        if (range.size < uf_span(&b->graph->tensors[tensor])) {
            if (access.bytes.dims && !end)
                continue;
            access.bytes = uf_footprint_of_range(range);
        }
        add_access(b, access);
    }
}

// After the graph, the program may read its outputs, the last node and the weights.
static void add_final_reads(uf_builder *b, int32_t event)
{
    const uf_graph *graph = b->graph;
    int32_t last = graph->node_count ? graph->program_order[graph->node_count - 1] : UF_NO_TENSOR;
    start_action(b, UF_BY_PROGRAM, event, graph->node_count);
    for (ptrdiff_t v = 0; v < arrlen(b->values); v++) {
        const uf_value *value = &b->values[v];
        const uf_tensor *tensor = &graph->tensors[value->tensor];
        const uf_buffer *buffer = uf_find_buffer(b->catalog, tensor->buffer);
        bool needed = value->state == UF_VALUE_GIVEN
                          ? buffer && buffer->usage == UF_USAGE_WEIGHTS
                          : (tensor->flags & UF_FLAG_OUTPUT && value->owner == value->tensor) ||
                                value->tensor == last || value->state == UF_VALUE_ELIDED;
        if (needed && (value->state != UF_VALUE_ELIDED || value->persistent))
            add_access(b, whole(b, UF_NO_TENSOR, value->tensor, false));
    }
}

static bool may_have_written(uf_builder *b, int32_t index, const uf_action *first, int32_t count)
{
    uf_command_accesses accesses;
    uf_memory_accesses(b->memory, index, &accesses);
    // A batched product writes what the launch before it has listed, and neither does anything
    // alone.
    const uf_kernel *kernel = b->memory->kernels[index];
    const uf_kernel *next =
        index + 1 < b->step->command_count ? b->memory->kernels[index + 1] : NULL;
    if (kernel && (kernel->lists_operands ? !next || !next->pipeline->uses_addresses
                                          : kernel->in_parts && kernel->pipeline->uses_addresses))
        return false;
    for (const uf_command_access *a = accesses.slots; a < accesses.slots + accesses.count; a++) {
        if (!a->writes)
            continue;
        // A kernel that is known, and wrote only scratch, has lost the pass that would finish it.
        if (a->scratch && !(kernel && kernel->known))
            return true;
        for (int32_t k = 0; k < count; k++)
            if (--b->budget < 0 ||
                uf_may_reach(a, uf_tensor_range(&b->graph->tensors[first[k].first])))
                return true;
    }
    return accesses.incomplete;
}

// Nodes without a command may still have run: an unattributed command near them may have done
// their work, or the recording may be incomplete.
static bool may_have_run(uf_builder *b, int32_t first, int32_t end, int32_t after, int32_t before)
{
    if (!b->step->finished || b->budget < 0)
        return true;
    for (int32_t c = after + 1; c < before; c++)
        if (--b->budget < 0 || (b->attribution->served[c].role == UF_ROLE_UNATTRIBUTED &&
                                may_have_written(b, c, &b->actions[first], end - first)))
            return true;
    return false;
}

static void mark_unknown_nodes(uf_builder *b)
{
    bool failed = false;
    for (int32_t e = 0; e < b->step->event_count; e++)
        failed |= b->step->events[e].failed;
    int32_t count = (int32_t)arrlen(b->actions), after = UF_NO_INDEX;
    for (int32_t first = 0, end; first < count; first = UF_MAX(end, first + 1)) {
        for (end = first; end < count && b->actions[end].actor == UF_BY_NO_COMMAND;)
            end++;
        if (b->actions[first].actor == UF_BY_COMMANDS)
            after = writing_command(b, b->actions[first].group);
        if (end == first)
            continue;
        int32_t before = end < count && b->actions[end].actor == UF_BY_COMMANDS
                             ? writing_command(b, b->actions[end].group)
                             : b->step->command_count;
        if (failed || may_have_run(b, first, end, after, before))
            for (int32_t i = first; i < end; i++)
                b->actions[i].actor = UF_BY_UNKNOWN;
    }
}

void uf_list_actions(uf_builder *b)
{
    b->action_of = uf_no_index_array(b, b->graph->node_count);
    bool ended = false;
    for (int32_t e = 0, transfer = 0; e < b->step->event_count; e++) {
        const uf_event *event = &b->step->events[e];
        if (transfer < arrlen(b->transfers) && b->transfers[transfer].event == e)
            add_transfer(b, transfer++);
        if (event->kind == UF_EVENT_SPLIT)
            add_split(b, e);
        if (event->kind == UF_EVENT_END && !event->failed && !ended)
            add_final_reads(b, e);
        ended |= event->kind == UF_EVENT_END;
    }
    mark_unknown_nodes(b);
}

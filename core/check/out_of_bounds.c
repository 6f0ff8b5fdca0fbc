// An access outside its tensor or buffer.
#include "core/check/context.h"

#include <inttypes.h>

static uf_range whole_buffer(const uf_check_context *q, uint32_t id)
{
    const uf_buffer *buffer = uf_find_buffer(q->memory->catalog, id);
    return (uf_range){id, 0, buffer ? buffer->size : 0};
}

static void accuse(uf_check_context *q, int32_t action, const char *deed, uf_range range,
                   uf_range limit, const char *limit_name)
{
    uint64_t end = range.offset + range.size, limit_end = limit.offset + limit.size;
    uf_range outside = {range.buffer, range.offset, range.size};
    if (range.buffer == limit.buffer && range.offset >= limit.offset && range.offset < limit_end)
        outside = (uf_range){range.buffer, limit_end, end - limit_end};
    else if (range.buffer == limit.buffer && range.offset < limit.offset)
        outside.size = UF_MIN(range.size, limit.offset - range.offset);
    const char *cause =
        uf_say(q, "%s at %s, outside %s", deed,
               uf_say_bytes(q, (uf_common_bytes){outside.size, .span = outside}), limit_name);
    uf_finding *finding =
        uf_accuse(q, UF_OUT_OF_BOUNDS, (uf_blame){action, UF_NO_INDEX}, outside, "%s", cause);
    finding->cause = cause;
    uf_finding_evidence(&q->found, finding,
                        "it reaches %" PRIu64 " bytes from %" PRIu64 "; %s has %" PRIu64
                        " bytes from %" PRIu64,
                        range.size, range.offset, limit_name, limit.size, limit.offset);
    uf_advise_dump(q, finding);
}

static const char *say_deed(uf_check_context *q, const uf_access *access)
{
    return uf_say(q, "%s%s %s %s", uf_say_action(q, q->memory, access->action),
                  uf_say_kernel(q, q->memory, access->action), access->write ? "writes" : "reads",
                  uf_say_tensor(q, q->graph, access->tensor));
}

// The stretch of a tensor's buffer that the group's bindings reach, from those that start at it.
// A kernel that has device addresses needs no binding.
static bool bound_range(uf_check_context *q, const uf_access *access, uf_range *bound)
{
    const uf_memory *memory = q->memory;
    const uf_group *group = &memory->attribution->groups[memory->actions[access->action].group];
    uf_range span = uf_footprint_span(&access->bytes);
    uint64_t end = 0;
    for (int32_t k = 0; k < group->command_count; k++) {
        const uf_command *command = &memory->step->commands[group->commands[k]];
        if (uf_goes_by_address(memory, group->commands[k]) ||
            (q->budget -= command->range_count) < 0)
            return false;
        for (uint32_t slot = 0; slot < command->range_count; slot++)
            if (uf_ranges_meet(command->ranges[slot], span))
                end = UF_MAX(end, command->ranges[slot].offset + command->ranges[slot].size);
    }
    *bound = (uf_range){span.buffer, span.offset, end - span.offset};
    return end > 0 && !access->unbound;
}

static void check_access(uf_check_context *q, const uf_access *access)
{
    const uf_tensor *tensor = &q->graph->tensors[access->tensor];
    uf_range span = uf_footprint_span(&access->bytes), limit = whole_buffer(q, span.buffer);
    if (!uf_range_holds(limit, span)) {
        accuse(q, access->action, say_deed(q, access), span, limit, uf_say_buffer(q, span.buffer));
        return;
    }
    limit = tensor->root == UF_NO_TENSOR ? span : uf_tensor_range(&q->graph->tensors[tensor->root]);
    if (!uf_range_holds(limit, span))
        accuse(q, access->action, say_deed(q, access), span, limit,
               uf_say_tensor(q, q->graph, tensor->root));
    else if (q->memory->actions[access->action].actor == UF_BY_COMMANDS &&
             bound_range(q, access, &limit) && !uf_range_holds(limit, span))
        accuse(q, access->action, say_deed(q, access), span, limit, "its binding");
}

static void check_range(uf_check_context *q, int32_t action, int32_t command, uf_range range)
{
    uf_range limit = whole_buffer(q, range.buffer);
    if (!range.buffer || !range.size || uf_range_holds(limit, range) || !uf_has_room(q))
        return;
    const char *who = action == UF_NO_INDEX ? uf_say(q, "command %d", command)
                                            : uf_say_action(q, q->memory, action);
    accuse(q, action, uf_say(q, "%s has a range", who), range, limit,
           uf_say_buffer(q, range.buffer));
}

void uf_check_out_of_bounds(uf_check_context *q)
{
    const uf_memory *memory = q->memory;
    for (int32_t i = 0; i < memory->access_count && uf_has_room(q); i++)
        if (memory->actions[memory->accesses[i].action].node_count)
            check_access(q, &memory->accesses[i]);
    for (int32_t t = 0; t < memory->transfer_count; t++) {
        check_range(q, memory->transfers[t].action, UF_NO_INDEX, memory->transfers[t].source);
        check_range(q, memory->transfers[t].action, UF_NO_INDEX, memory->transfers[t].target);
    }
    // A padded binding is no access, but all of a copy or a fill is.
    for (int32_t t = 0; t < memory->touch_count; t++) {
        const uf_touch *touch = &memory->touches[t];
        if (touch->command != UF_NO_INDEX && (!memory->kernels[touch->command] || touch->scratch))
            check_range(q, touch->action, touch->command, touch->span);
    }
}

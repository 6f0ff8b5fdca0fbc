// An access outside its tensor or buffer.
#include "core/check/context.h"

#include <inttypes.h>

static uf_range whole_buffer(const uf_check_context *ctx, uint32_t id)
{
    const uf_buffer *buffer = uf_find_buffer(ctx->memory->catalog, id);
    return (uf_range){id, 0, buffer ? buffer->size : 0};
}

static void report(uf_check_context *ctx, int32_t action, const char *what, uf_range range,
                   uf_range limit, const char *limit_name, uf_component component)
{
    uint64_t end = range.offset + range.size, limit_end = limit.offset + limit.size;
    uf_range outside = {range.buffer, range.offset, range.size};
    if (range.buffer == limit.buffer && range.offset >= limit.offset && range.offset < limit_end)
        outside = (uf_range){range.buffer, limit_end, end - limit_end};
    else if (range.buffer == limit.buffer && range.offset < limit.offset)
        outside.size = UF_MIN(range.size, limit.offset - range.offset);
    const char *cause = uf_arena_printf(
        ctx->arena, "%s at %s, outside %s", what,
        uf_describe_bytes(ctx->arena, (uf_common_bytes){outside.size, .span = outside}),
        limit_name);
    uf_finding *finding = uf_add_finding(ctx, UF_OUT_OF_BOUNDS, (uf_involved){action, UF_NO_INDEX},
                                         outside, "%s", cause);
    finding->cause = cause;
    finding->component = component;
    uf_finding_evidence(&ctx->found, finding,
                        "it reaches %" PRIu64 " bytes from %" PRIu64 "; %s has %" PRIu64
                        " bytes from %" PRIu64,
                        range.size, range.offset, limit_name, limit.size, limit.offset);
    uf_suggest_dump(ctx, finding);
}

static const char *describe_access(uf_check_context *ctx, const uf_access *access)
{
    return uf_arena_printf(ctx->arena, "%s%s %s %s",
                           uf_describe_action(ctx->arena, ctx->memory, access->action),
                           uf_describe_kernel(ctx->arena, ctx->memory, access->action),
                           access->write ? "writes" : "reads",
                           uf_describe_tensor(ctx->arena, ctx->graph, access->tensor));
}

// The part of a tensor's buffer that the group's bindings reach, from those that start at it.
// False if nothing limits the access: the kernel has device addresses, or a pointer to the tensor.
static bool bound_range(uf_check_context *ctx, const uf_access *access, uf_range *bound)
{
    const uf_memory *memory = ctx->memory;
    const uf_group *group = &memory->attribution->groups[memory->actions[access->action].group];
    uf_range span = uf_footprint_span(&access->bytes);
    uint64_t end = 0;
    for (int32_t k = 0; k < group->command_count; k++) {
        uf_command_accesses made;
        uf_memory_accesses(memory, group->commands[k], &made);
        if (made.incomplete || (ctx->budget -= made.count) < 0)
            return false;
        for (const uf_command_access *a = made.slots; a < made.slots + made.count; a++) {
            if (!uf_may_reach(a, span) || (a->writes && !a->reads && !access->write))
                continue;
            if (!a->extent_known)
                return false;
            end = UF_MAX(end, a->range.offset + a->range.size);
        }
    }
    *bound = (uf_range){span.buffer, span.offset, end - span.offset};
    return end > 0 && !access->unbound;
}

// The pointer through which a launch writes instead of one to the start of `output`; or buffer 0.
static uf_range stray_pointer(uf_check_context *ctx, const uf_group *group, int32_t command,
                              int32_t output)
{
    const uf_tensor *tensors = ctx->graph->tensors;
    uf_command_accesses made;
    uf_memory_accesses(ctx->memory, command, &made);
    uf_range stray = {0};
    for (const uf_command_access *a = made.slots; a < made.slots + made.count; a++) {
        if (!a->writes || a->scratch)
            continue;
        int32_t at = UF_NO_TENSOR;
        for (int32_t k = 0; k < group->output_count && at != output; k++)
            if (tensors[group->outputs[k]].buffer == a->range.buffer &&
                tensors[group->outputs[k]].offset == a->range.offset)
                at = group->outputs[k];
        if (at == output)
            return (uf_range){0};
        if (at == UF_NO_TENSOR && !stray.buffer)
            stray = a->range;
    }
    return stray;
}

// A kernel that takes pointers stores its whole result from where it is told to. Of those that do
// a part each, one must start at the beginning. True if nothing is left to check.
static bool check_pointers(uf_check_context *ctx, const uf_access *access)
{
    const uf_memory *memory = ctx->memory;
    const uf_group *group = &memory->attribution->groups[memory->actions[access->action].group];
    const uf_tensor *tensor = &ctx->graph->tensors[access->tensor];
    uf_range result = uf_tensor_range(tensor), stray = {0};
    for (int32_t k = 0; k < group->command_count && --ctx->budget >= 0; k++) {
        const uf_kernel *kernel = memory->kernels[group->commands[k]];
        if (!kernel || !kernel->known || !kernel->profile->pointer_arguments ||
            (memory->attribution->served[group->commands[k]].role != UF_ROLE_COMPUTE &&
             !kernel->lists_operands))
            continue;
        if (tensor->op == UF_OP_SET && tensor->root != UF_NO_TENSOR)
            return true; // in place, it writes only a part
        uf_range pointer = stray_pointer(ctx, group, group->commands[k], access->tensor);
        if (kernel->in_parts && !pointer.buffer && !kernel->pipeline->uses_addresses)
            return false;
        stray = stray.buffer ? stray : pointer;
    }
    if (stray.buffer)
        report(ctx, access->action, describe_access(ctx, access),
               (uf_range){stray.buffer, stray.offset, result.size}, result, "that tensor",
               UF_IN_KERNEL);
    return stray.buffer;
}

static void check_access(uf_check_context *ctx, const uf_access *access)
{
    const uf_tensor *tensor = &ctx->graph->tensors[access->tensor];
    uf_range span = uf_footprint_span(&access->bytes), limit = whole_buffer(ctx, span.buffer);
    if (!uf_range_holds(limit, span)) {
        report(ctx, access->action, describe_access(ctx, access), span, limit,
               uf_describe_buffer(ctx->arena, ctx->memory->catalog, span.buffer),
               uf_is_scheduled(ctx->step) ? UF_IN_ALLOCATOR : UF_IN_PROGRAM);
        return;
    }
    if (access->write && ctx->memory->actions[access->action].actor == UF_BY_COMMANDS &&
        check_pointers(ctx, access))
        return;
    limit =
        tensor->root == UF_NO_TENSOR ? span : uf_tensor_range(&ctx->graph->tensors[tensor->root]);
    if (!uf_range_holds(limit, span))
        report(ctx, access->action, describe_access(ctx, access), span, limit,
               uf_describe_tensor(ctx->arena, ctx->graph, tensor->root), UF_IN_PROGRAM);
    else if (ctx->memory->actions[access->action].actor == UF_BY_COMMANDS &&
             bound_range(ctx, access, &limit) && !uf_range_holds(limit, span))
        report(ctx, access->action, describe_access(ctx, access), span, limit, "its binding",
               UF_IN_KERNEL);
}

static void check_range(uf_check_context *ctx, int32_t action, int32_t command, uf_range range)
{
    uf_range limit = whole_buffer(ctx, range.buffer);
    if (!range.buffer || !range.size || uf_range_holds(limit, range) || !uf_has_room(ctx))
        return;
    const char *who = action == UF_NO_INDEX ? uf_arena_printf(ctx->arena, "command %d", command)
                                            : uf_describe_action(ctx->arena, ctx->memory, action);
    report(ctx, action, uf_arena_printf(ctx->arena, "%s has a range", who), range, limit,
           uf_describe_buffer(ctx->arena, ctx->memory->catalog, range.buffer),
           command == UF_NO_INDEX ? UF_IN_PROGRAM : UF_IN_KERNEL);
}

void uf_check_out_of_bounds(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    for (int32_t i = 0; i < memory->access_count && uf_has_room(ctx); i++)
        if (memory->actions[memory->accesses[i].action].node_count)
            check_access(ctx, &memory->accesses[i]);
    for (int32_t t = 0; t < memory->transfer_count; t++) {
        check_range(ctx, memory->transfers[t].action, UF_NO_INDEX, memory->transfers[t].source);
        check_range(ctx, memory->transfers[t].action, UF_NO_INDEX, memory->transfers[t].target);
    }
    // A padded binding is no access, but all of a copy or a fill is.
    for (int32_t t = 0; t < memory->touch_count; t++) {
        const uf_touch *touch = &memory->touches[t];
        if (touch->command != UF_NO_INDEX && (!memory->kernels[touch->command] || touch->scratch))
            check_range(ctx, touch->action, touch->command, touch->span);
    }
}

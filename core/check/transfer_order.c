// A queued upload, download or copy runs on the wrong side of a kernel that uses the same bytes.
#include "core/check/context.h"

static bool is_kernel(const uf_memory *memory, const uf_touch *touch)
{
    return touch->command != UF_NO_INDEX && touch->access != UF_NO_INDEX && !touch->scratch &&
           memory->actions[touch->action].actor == UF_BY_COMMANDS;
}

// The transfer that `touch` carries out, if it had been left in a queue; else NULL.
static const uf_transfer *queued_transfer(const uf_memory *memory, const uf_touch *touch)
{
    if (touch->command == UF_NO_INDEX || touch->action == UF_NO_INDEX ||
        memory->actions[touch->action].actor != UF_BY_TRANSFER)
        return NULL;
    const uf_transfer *transfer = &memory->transfers[memory->actions[touch->action].transfer];
    uf_range own = touch->write ? transfer->target : transfer->source;
    return transfer->async && touch->event > transfer->event && uf_range_holds(own, touch->span)
               ? transfer
               : NULL;
}

// A submission may wait for one that is made after it.
static bool waits_for(const uf_event *submit, const uf_event *other)
{
    for (uint32_t i = 0; i < submit->after_count; i++)
        if (submit->after[i].queue == other->queue && submit->after[i].serial >= other->serial)
            return true;
    return false;
}

static void report(uf_check_context *ctx, const uf_touch *moved, const uf_touch *kernel,
                   uf_common_bytes bytes)
{
    const uf_memory *memory = ctx->memory;
    bool late = moved->command > kernel->command;
    const char *transfer = uf_describe_action(ctx->arena, memory, moved->action);
    const char *cause = uf_arena_printf(
        ctx->arena, "%s%s %s %s at %s of %s %s %s has run, though that was queued %s",
        uf_describe_action(ctx->arena, memory, kernel->action),
        uf_describe_kernel(ctx->arena, memory, kernel->action), kernel->write ? "writes" : "reads",
        uf_describe_tensor(ctx->arena, ctx->graph, memory->accesses[kernel->access].tensor),
        uf_describe_bytes(ctx->arena, bytes),
        uf_describe_buffer(ctx->arena, memory->catalog, bytes.span.buffer),
        late ? "before" : "after", transfer, late ? "first" : "later");
    uf_finding *finding = uf_add_finding(
        ctx, UF_STALE_READ, (uf_involved){kernel->action, moved->action}, bytes.span, "%s", cause);
    finding->cause = cause;
    finding->component = UF_IN_SYNCHRONIZATION;
    uf_finding_evidence(&ctx->found, finding,
                        "the transfer is command %d and the kernel is command %d: the backend "
                        "submits them in the wrong order",
                        moved->command, kernel->command);
    uf_add_layout(ctx, finding, memory->accesses[kernel->access].tensor);
    uf_suggest_dump(ctx, finding);
}

// `first` was submitted before `second`, and asked for after it.
static bool check_pair(uf_check_context *ctx, const uf_touch *first, const uf_touch *second)
{
    const uf_memory *memory = ctx->memory;
    const uf_event *events = ctx->step->events;
    const uf_touch *kernel = is_kernel(memory, first) ? first : second;
    if (first->action < second->action || !(first->write || second->write) ||
        !uf_ranges_meet(first->span, second->span) ||
        waits_for(&events[first->event], &events[second->event]))
        return false;
    uf_common_bytes bytes = uf_shared_bytes(&ctx->budget, first->bytes, second->bytes);
    if (!bytes.bytes || !uf_overlap_is_certain(&memory->accesses[kernel->access], NULL, bytes))
        return false;
    report(ctx, kernel == first ? second : first, kernel, bytes);
    return true;
}

// Looks among the kernels that were submitted between the request and the transfer's command.
static void check_late(uf_check_context *ctx, const uf_touch *moved, const uf_transfer *transfer)
{
    const uf_touch *touch = moved;
    while (touch > ctx->memory->touches && touch[-1].event > transfer->event && --ctx->budget >= 0)
        touch--;
    for (; touch < moved; touch++)
        if (is_kernel(ctx->memory, touch) && check_pair(ctx, touch, moved))
            return;
}

void uf_check_transfer_order(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    const uf_touch *end = memory->touches + memory->touch_count;
    int32_t earliest = INT32_MAX; // of the kernels' actions that are submitted later
    for (int32_t i = memory->touch_count - 1; i >= 0 && uf_has_room(ctx); i--) {
        const uf_touch *moved = &memory->touches[i];
        const uf_transfer *transfer = queued_transfer(memory, moved);
        if (is_kernel(memory, moved))
            earliest = UF_MIN(earliest, moved->action);
        if (!transfer)
            continue;
        check_late(ctx, moved, transfer);
        for (const uf_touch *touch = moved + 1;
             earliest < moved->action && touch < end && --ctx->budget >= 0; touch++)
            if (is_kernel(memory, touch) && check_pair(ctx, moved, touch))
                break;
    }
}

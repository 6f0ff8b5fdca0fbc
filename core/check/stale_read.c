// A reader finds bytes that were never written, or were overwritten too early.
#include "core/base/text.h"
#include "core/check/context.h"

#include <inttypes.h>

enum { MAX_NAMED = 16 };

// Actions [first, end) have no command.
static void report_missing(uf_check_context *ctx, int32_t first, int32_t end)
{
    const uf_memory *memory = ctx->memory;
    int32_t node = memory->actions[end - 1].first;
    const uf_value *value = &memory->values[memory->value_of[node]];
    const char *reader = value->reader_count
                             ? uf_tensor_label(ctx->arena, ctx->graph, value->readers[0])
                             : "the program";
    uf_common_bytes bytes = {uf_footprint_bytes(&value->bytes),
                             .span = uf_footprint_span(&value->bytes)};
    const char *cause = uf_arena_printf(ctx->arena, "no command computes %s",
                                        uf_describe_action(ctx->arena, memory, end - 1));
    uf_finding *finding = uf_add_finding(
        ctx, UF_STALE_READ, (uf_involved){end - 1, first}, bytes.span,
        "%s, so %s finds %s of %s unwritten", cause, reader, uf_describe_bytes(ctx->arena, bytes),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, bytes.span.buffer));
    finding->cause = cause;
    for (int32_t action = UF_MAX(first, end - MAX_NAMED); action < end; action++)
        uf_name_action(ctx, finding, action);
    if (value->reader_count)
        uf_name_tensor(ctx, finding, value->readers[0]);
    if (end - first > 1)
        uf_finding_evidence(&ctx->found, finding, "%d nodes in a row have no command, from %s on",
                            end - first, uf_describe_action(ctx->arena, memory, first));
    uf_suggest_dump(ctx, finding);
}

static int32_t action_of_group(const uf_memory *memory, int32_t group, int32_t before)
{
    while (--before >= 0 && memory->actions[before].group != group)
        ;
    return before;
}

static void report_unwritten(uf_check_context *ctx, const uf_hazard *hazard)
{
    const uf_memory *memory = ctx->memory;
    const uf_access *read = &memory->accesses[hazard->victim];
    const uf_value *value = &memory->values[read->value];
    int32_t producer = action_of_group(memory, value->group, read->action);
    if (producer == UF_NO_INDEX)
        return;
    const char *source = uf_describe_tensor(ctx->arena, ctx->graph, value->tensor);
    const char *reader = uf_describe_action(ctx->arena, memory, read->action);
    uf_finding *finding = uf_add_finding(
        ctx, UF_STALE_READ, (uf_involved){producer, read->action}, hazard->bytes.span,
        "%s reads %s at %s of %s, which %s%s never writes", reader, source,
        uf_describe_bytes(ctx->arena, hazard->bytes),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, hazard->bytes.span.buffer),
        uf_describe_action(ctx->arena, memory, producer),
        uf_describe_kernel(ctx->arena, memory, producer));
    finding->cause = uf_arena_printf(ctx->arena, "%s reads %s at %s, which are never written",
                                     reader, source, uf_describe_bytes(ctx->arena, hazard->bytes));
    uf_name_action(ctx, finding, read->action);
    uf_add_layout(ctx, finding, read->tensor);
    int32_t copy = memory->attribution->groups[value->group].elided_copy;
    if (copy != UF_NO_TENSOR)
        uf_finding_evidence(&ctx->found, finding, "those bytes go straight to the target of %s",
                            uf_tensor_label(ctx->arena, ctx->graph, copy));
    else
        uf_finding_evidence(&ctx->found, finding,
                            "the fused kernel never stores that intermediate result");
    uf_suggest_picture(ctx, finding);
}

static bool is_unfused(const uf_memory *memory, const uf_hazard *hazard)
{
    int32_t group = memory->actions[memory->accesses[hazard->cause].action].group;
    return group == UF_NO_GROUP || !memory->attribution->groups[group].fused;
}

static void report_overwritten(uf_check_context *ctx, const uf_hazard *hazard,
                               uf_common_bytes bytes)
{
    const uf_memory *memory = ctx->memory;
    const uf_access *write = &memory->accesses[hazard->cause];
    const uf_access *victim = &memory->accesses[hazard->victim];
    const char *lost = uf_describe_tensor(ctx->arena, ctx->graph, victim->tensor);
    const char *output = uf_describe_tensor(ctx->arena, ctx->graph, write->tensor);
    const char *when = hazard->kind == UF_HAZARD_SELF
                           ? "while it still reads them"
                           : uf_arena_printf(ctx->arena, "before %s has %s them",
                                             uf_describe_action(ctx->arena, memory, victim->action),
                                             victim->write ? "written" : "read");
    uf_finding *finding = uf_add_finding(
        ctx, UF_STALE_READ, (uf_involved){write->action, victim->action}, bytes.span,
        "%s%s overwrites %s at %s of %s %s", uf_describe_action(ctx->arena, memory, write->action),
        uf_describe_kernel(ctx->arena, memory, write->action), lost,
        uf_describe_bytes(ctx->arena, bytes),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, bytes.span.buffer), when);
    finding->cause = uf_arena_printf(ctx->arena, "%s overwrites %s at %s %s", output, lost,
                                     uf_describe_bytes(ctx->arena, bytes), when);
    finding->title =
        uf_arena_printf(ctx->arena, "%s is overwritten while it is still needed", lost);
    if (hazard->kind != UF_HAZARD_EARLY)
        finding->placement = UF_PLACEMENT_AT_FAULT;
    // A fused kernel writes earlier than the allocator assumes, unless the program is the reader.
    if (hazard->kind != UF_HAZARD_EARLY && (is_unfused(memory, hazard) || victim->node < 0))
        finding->component = uf_is_scheduled(ctx->step) ? UF_IN_ALLOCATOR : UF_IN_PROGRAM;
    uf_name_action(ctx, finding, victim->action);
    uf_add_layout(ctx, finding, write->tensor);
    uf_add_layout(ctx, finding, victim->tensor);
    if (hazard->kind == UF_HAZARD_EARLY)
        uf_finding_evidence(
            &ctx->found, finding,
            "%s is fused into the node that computes its source, so it takes effect at node %d",
            uf_tensor_label(ctx->arena, ctx->graph, write->node),
            memory->actions[write->action].first);
    uf_suggest_picture(ctx, finding);
}

static void report_scratch(uf_check_context *ctx, const uf_hazard *hazard)
{
    const uf_memory *memory = ctx->memory;
    const uf_touch *read = &memory->touches[hazard->victim];
    const char *holds =
        hazard->cause == UF_NO_INDEX
            ? "no command of this graph has written yet"
            : uf_arena_printf(
                  ctx->arena, "holds what %s left there",
                  uf_describe_action(ctx->arena, memory, memory->touches[hazard->cause].action));
    const char *cause = uf_arena_printf(
        ctx->arena, "it reads scratch from byte %" PRIu64 " of %s, which %s", read->span.offset,
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, read->span.buffer), holds);
    uf_finding *finding =
        uf_add_finding(ctx, UF_STALE_READ, (uf_involved){read->action, UF_NO_INDEX}, read->span,
                       "%s%s runs without the pass that prepares its scratch buffer: %s",
                       uf_describe_action(ctx->arena, memory, read->action),
                       uf_describe_kernel(ctx->arena, memory, read->action), cause);
    finding->cause = cause;
    finding->component = UF_IN_KERNEL;
    finding->title = "a kernel reads a scratch buffer that was not prepared for it";
    uf_suggest_dump(ctx, finding);
}

// How many dispatches a group must have, or 0 if that is open. Tokens count only where the shape of
// the dispatch shows that it can do no more than one.
static int64_t expected_dispatches(uf_check_context *ctx, const uf_group *group,
                                   const uf_kernel *kernel)
{
    const uf_tensor *ids = uf_source(ctx->graph, &ctx->graph->tensors[group->nodes[0]], 2);
    const uint32_t *shape = ctx->memory->step->commands[group->main_command].groups;
    bool by_token = kernel->per_token && ids && shape[1] == ids->ne[0] && shape[2] == 1;
    return by_token ? ids->ne[1] : kernel->passes;
}

// What shows that a group of kernels that take pointers lacks a launch, or NULL.
static const char *missing_launch(const uf_memory *memory, const uf_group *group)
{
    int32_t last = group->commands[group->command_count - 1];
    const uf_kernel *main = memory->kernels[group->main_command], *kernel = memory->kernels[last];
    if (!main->profile->pointer_arguments || !main->known)
        return NULL;
    if (!main->op_count)
        return "only the kernels that prepare or finish its work were launched";
    // Older builds hand out that scratch whether it is needed or not.
    if (!kernel || !kernel->leaves_remainder || !uf_is_ggml_since(&memory->catalog->build, "0.9.5"))
        return NULL;
    uf_command_accesses made;
    uf_memory_accesses(memory, last, &made);
    for (uint32_t i = 0; i < made.count; i++)
        if (made.slots[i].scratch && made.slots[i].writes)
            return "no kernel adds the partial results that it leaves in scratch";
    return NULL;
}

static void check_dispatches(uf_check_context *ctx, int32_t index)
{
    const uf_memory *memory = ctx->memory;
    const uf_group *group = &memory->attribution->groups[memory->actions[index].group];
    const uf_kernel *kernel = memory->kernels[group->main_command];
    if (!kernel || !memory->step->finished || memory->attribution->unattributed)
        return;
    int64_t expected = expected_dispatches(ctx, group, kernel);
    int32_t count = 0, last = group->nodes[group->node_count - 1];
    for (int32_t k = 0; k < group->command_count; k++) {
        uf_role role = memory->attribution->served[group->commands[k]].role;
        count += role == UF_ROLE_COMPUTE || (role == UF_ROLE_PREPARE && kernel->multi_pass);
    }
    const char *cause = missing_launch(memory, group);
    if (count >= expected && !cause)
        return;
    if (!cause)
        cause = uf_arena_printf(ctx->arena, "it has dispatches for only %d of its %" PRId64 " %s",
                                count, expected, kernel->multi_pass ? "passes" : "tokens");
    uf_finding *finding = uf_add_finding(ctx, UF_STALE_READ, (uf_involved){index, UF_NO_INDEX},
                                         uf_tensor_range(&ctx->graph->tensors[last]),
                                         "%s%s leaves its result unfinished: %s",
                                         uf_describe_action(ctx->arena, memory, index),
                                         uf_describe_kernel(ctx->arena, memory, index), cause);
    finding->cause = cause;
    finding->component = UF_IN_KERNEL;
    finding->title = "a kernel leaves its result unfinished";
    uf_add_layout(ctx, finding, last);
    uf_suggest_dump(ctx, finding);
}

// Between queues that run side by side, the order of submission decides nothing.
static bool is_race(const uf_check_context *ctx, const uf_hazard *hazard)
{
    int32_t victim = ctx->memory->accesses[hazard->victim].action;
    for (size_t i = 0; i < ctx->race_count; i++) {
        const uf_race *race = &ctx->races[i];
        if (race->missing == UF_MISSING_SYNC_SEMAPHORE &&
            race->earlier.graph == race->later.graph && race->later.touch->action == victim &&
            uf_ranges_meet(race->bytes.span, hazard->bytes.span))
            return true;
    }
    return false;
}

void uf_check_stale_read(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    for (int32_t first = 0, end; first < memory->action_count; first = end + 1) {
        for (end = first;
             end < memory->action_count && memory->actions[end].actor == UF_BY_NO_COMMAND;)
            end++;
        if (end > first && uf_has_room(ctx))
            report_missing(ctx, first, end);
    }
    for (int32_t a = 0; a < memory->action_count; a++)
        if (memory->actions[a].actor == UF_BY_COMMANDS && uf_has_room(ctx))
            check_dispatches(ctx, a);
    for (int32_t i = 0; i < memory->hazard_count && uf_has_room(ctx); i++) {
        const uf_hazard *hazard = &memory->hazards[i];
        bool overwrites = hazard->kind == UF_HAZARD_CLOBBERED || hazard->kind == UF_HAZARD_EARLY ||
                          (hazard->kind == UF_HAZARD_SELF && is_unfused(memory, hazard));
        uf_common_bytes bytes;
        if (hazard->kind == UF_HAZARD_UNWRITTEN)
            report_unwritten(ctx, hazard);
        else if (hazard->kind == UF_HAZARD_SCRATCH)
            report_scratch(ctx, hazard);
        else if (overwrites && !is_race(ctx, hazard) &&
                 uf_hazard_holds(ctx, hazard, UF_STALE_READ, &bytes))
            report_overwritten(ctx, hazard, bytes);
    }
}

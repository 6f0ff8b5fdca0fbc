// A node's work was done by two commands.
#include "core/check/context.h"

static const char *describe_command(uf_check_context *ctx, int32_t command)
{
    const char *name = uf_kernel_name(ctx->memory, command);
    return *name ? uf_arena_printf(ctx->arena, "%s (command %d)", name, command)
                 : uf_arena_printf(ctx->arena, "command %d", command);
}

// The ops of the group that command `again` leaves out: all that the first command had to do.
static const char *ops_left(uf_check_context *ctx, const uf_action *action, int32_t again)
{
    const uf_kernel *kernel = ctx->memory->kernels[again];
    int32_t node = ctx->memory->attribution->served[again].node, last = action->node_count - 1;
    while (last > 0 && action->nodes[last] != node)
        last--;
    int32_t covered = kernel && kernel->op_count ? kernel->op_count : 1;
    const char *ops = "";
    for (int32_t k = last; k >= 0; k--) {
        const uf_tensor *tensor = &ctx->graph->tensors[action->nodes[k]];
        if (uf_does_work(tensor) && covered-- <= 0)
            ops = uf_arena_printf(ctx->arena, "%s%s%s", tensor->op_name, *ops ? "+" : "", ops);
    }
    return ops;
}

static void report(uf_check_context *ctx, int32_t index, int32_t again)
{
    const uf_memory *memory = ctx->memory;
    const uf_action *action = &memory->actions[index];
    int32_t first = memory->attribution->groups[action->group].main_command;
    if (again && memory->kernels[again] && memory->kernels[again] == memory->kernels[again - 1] &&
        memory->kernels[again]->profile->pointer_arguments)
        first = again - 1;
    int32_t node = memory->attribution->served[again].node;
    const char *label = uf_tensor_label(ctx->arena, ctx->graph, node);
    bool same_kernel = ctx->step->commands[first].pipeline == ctx->step->commands[again].pipeline;
    const char *expected = same_kernel ? "" : ops_left(ctx, action, again), *cause;
    if (*expected) {
        bool transform = memory->kernels[first] && memory->kernels[first]->hadamard;
        cause = uf_arena_printf(
            ctx->arena, "the fused %s %s ran instead of a plain %s, and %s then computes %s again",
            transform ? "transform" : "kernel", describe_command(ctx, first), expected,
            describe_command(ctx, again), label);
    } else {
        cause = uf_arena_printf(ctx->arena, "%s is computed twice, by %s and by %s",
                                same_kernel ? uf_describe_action(ctx->arena, memory, index) : label,
                                describe_command(ctx, first), describe_command(ctx, again));
    }
    uf_range bytes = uf_tensor_range(&ctx->graph->tensors[node]);
    uf_finding *finding =
        uf_add_finding(ctx, UF_DOUBLE_RUN, (uf_involved){index, UF_NO_INDEX}, bytes, "%s", cause);
    finding->cause = cause;
    uf_add_layout(ctx, finding, node);
    if (*expected)
        uf_finding_evidence(
            &ctx->found, finding,
            "the backend seems to have cancelled the fusion but still run its kernel");
    uf_suggest_dump(ctx, finding);
}

void uf_check_double_run(uf_check_context *ctx)
{
    const uf_attribution *attribution = ctx->memory->attribution;
    for (int32_t a = 0; a < ctx->memory->action_count && uf_has_room(ctx); a++) {
        if (ctx->memory->actions[a].actor != UF_BY_COMMANDS)
            continue;
        const uf_group *group = &attribution->groups[ctx->memory->actions[a].group];
        int32_t k = 0;
        while (k < group->command_count &&
               attribution->served[group->commands[k]].role != UF_ROLE_REPEAT)
            k++;
        if (k < group->command_count)
            report(ctx, a, group->commands[k]);
    }
}

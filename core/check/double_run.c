// A node's work was done by two commands.
#include "core/check/context.h"

static const char *say_command(uf_check_context *q, int32_t command)
{
    const char *name = uf_kernel_name(q->memory, command);
    return *name ? uf_say(q, "%s (command %d)", name, command) : uf_say(q, "command %d", command);
}

// The ops of the group that command `again` leaves out: all that the first command had to do.
static const char *ops_left(uf_check_context *q, const uf_action *action, int32_t again)
{
    const uf_kernel *kernel = q->memory->kernels[again];
    int32_t node = q->memory->attribution->served[again].node, last = action->node_count - 1;
    while (last > 0 && action->nodes[last] != node)
        last--;
    int32_t covered = kernel && kernel->op_count ? kernel->op_count : 1;
    const char *ops = "";
    for (int32_t k = last; k >= 0; k--) {
        const uf_tensor *tensor = &q->graph->tensors[action->nodes[k]];
        if (uf_does_work(tensor) && covered-- <= 0)
            ops = uf_say(q, "%s%s%s", tensor->op_name, *ops ? "+" : "", ops);
    }
    return ops;
}

static void accuse(uf_check_context *q, int32_t index, int32_t again)
{
    const uf_memory *memory = q->memory;
    const uf_action *action = &memory->actions[index];
    int32_t first = memory->attribution->groups[action->group].main_command;
    int32_t node = memory->attribution->served[again].node;
    const char *label = uf_tensor_label(&q->found.arena, q->graph, node);
    bool same_kernel = q->step->commands[first].pipeline == q->step->commands[again].pipeline;
    const char *due = same_kernel ? "" : ops_left(q, action, again), *cause;
    if (*due) {
        bool transform = memory->kernels[first] && memory->kernels[first]->hadamard;
        cause = uf_say(q, "the fused %s %s ran where a plain %s was due, and %s then does %s again",
                       transform ? "transform" : "kernel", say_command(q, first), due,
                       say_command(q, again), label);
    } else {
        cause = uf_say(q, "%s is computed twice, by %s and by %s",
                       same_kernel ? uf_say_action(q, memory, index) : label, say_command(q, first),
                       say_command(q, again));
    }
    uf_range bytes = uf_tensor_range(&q->graph->tensors[node]);
    uf_finding *finding =
        uf_accuse(q, UF_DOUBLE_RUN, (uf_blame){index, UF_NO_INDEX}, bytes, "%s", cause);
    finding->cause = cause;
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, node));
    if (*due)
        uf_finding_evidence(&q->found, finding,
                            "that is what a fusion looks like when it is cancelled only in part");
    uf_advise_dump(q, finding);
}

void uf_check_double_run(uf_check_context *q)
{
    const uf_attribution *attribution = q->memory->attribution;
    for (int32_t a = 0; a < q->memory->action_count && uf_has_room(q); a++) {
        if (q->memory->actions[a].actor != UF_BY_COMMANDS)
            continue;
        const uf_group *group = &attribution->groups[q->memory->actions[a].group];
        int32_t k = 0;
        while (k < group->command_count &&
               attribution->served[group->commands[k]].role != UF_ROLE_REPEAT)
            k++;
        if (k < group->command_count)
            accuse(q, a, group->commands[k]);
    }
}

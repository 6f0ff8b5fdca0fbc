// A fused command writes bytes that it still has to read.
#include "core/check/context.h"

#include <inttypes.h>

// The backend that made the action's fusion without looking for overlaps, or NULL.
static const char *unguarded_on(const uf_check_context *ctx, int32_t index)
{
    const uf_action *action = &ctx->memory->actions[index];
    const uf_group *group = &ctx->memory->attribution->groups[action->group];
    const uf_backend_profile *profile = ctx->memory->kernels[group->main_command]->profile;
    uf_site site;
    return uf_site_of(profile, ctx->graph, action->first, action->last - action->first + 1,
                      &site) &&
                   site.rule->unguarded
               ? profile->registry
               : NULL;
}

static void report(uf_check_context *ctx, const uf_access *write, const uf_access *read,
                   uf_common_bytes bytes)
{
    const char *output = uf_describe_tensor(ctx->arena, ctx->graph, write->tensor);
    const char *input = uf_describe_tensor(ctx->arena, ctx->graph, read->tensor);
    uf_finding *finding = uf_add_finding(
        ctx, UF_FUSION_OVERLAP, (uf_involved){write->action, UF_NO_INDEX}, bytes.span,
        "%s%s writes %s over %s, which it still has to read, at %s of %s",
        uf_describe_action(ctx->arena, ctx->memory, write->action),
        uf_describe_kernel(ctx->arena, ctx->memory, write->action), output, input,
        uf_describe_bytes(ctx->arena, bytes),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, bytes.span.buffer));
    finding->cause = uf_arena_printf(ctx->arena, "its output %s overlaps %s at %s", output, input,
                                     uf_describe_bytes(ctx->arena, bytes));
    finding->placement = UF_PLACEMENT_AT_FAULT;
    uf_add_layout(ctx, finding, write->tensor);
    uf_add_layout(ctx, finding, read->tensor);
    bool exact = uf_tensors_coincide(&ctx->graph->tensors[write->tensor],
                                     &ctx->graph->tensors[read->tensor]);
    uf_finding_evidence(&ctx->found, finding, "%s reads %s, and %s",
                        uf_tensor_label(ctx->arena, ctx->graph, read->node), input,
                        exact ? "each output element needs input elements that others overwrite"
                              : "the overlap is not an exact in-place one");
    const char *backend = unguarded_on(ctx, write->action);
    if (backend)
        uf_finding_evidence(&ctx->found, finding,
                            "ggml's %s backend has no overlap guard for this fusion", backend);
    else if (ctx->graph->tensors[read->tensor].op == UF_OP_NONE)
        uf_finding_evidence(&ctx->found, finding,
                            "%s is a leaf, and ggml's overlap guard ignores leaves", input);
    uf_suggest_replay(ctx, finding);
}

// A kernel that was given another tensor in place of a source cannot be harmed by an overlap there.
static bool may_read(uf_check_context *ctx, const uf_group *group, const uf_access *read)
{
    for (int32_t k = 0; k < group->command_count; k++) {
        uf_command_accesses made;
        uf_memory_accesses(ctx->memory, group->commands[k], &made);
        if (made.incomplete || (ctx->budget -= made.count) < 0)
            return true;
        for (const uf_command_access *a = made.slots; a < made.slots + made.count; a++)
            if (a->reads && (a->scratch || uf_may_reach(a, uf_footprint_span(&read->bytes))))
                return true;
    }
    uf_note_once(ctx, "unread", "",
                 "in graph %" PRIu64 ", %s%s is not given its source %s, so it may compute from "
                 "another tensor",
                 ctx->step->number, uf_describe_action(ctx->arena, ctx->memory, read->action),
                 uf_describe_kernel(ctx->arena, ctx->memory, read->action),
                 uf_describe_tensor(ctx->arena, ctx->graph, read->tensor));
    return false;
}

void uf_check_fusion_overlap(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    for (int32_t i = 0, last = UF_NO_INDEX; i < memory->hazard_count; i++) {
        const uf_hazard *hazard = &memory->hazards[i];
        if (hazard->kind != UF_HAZARD_SELF)
            continue;
        const uf_access *write = &memory->accesses[hazard->cause];
        int32_t group = memory->actions[write->action].group;
        uf_common_bytes bytes;
        if (group == UF_NO_GROUP || !memory->attribution->groups[group].fused ||
            write->action == last || !uf_hazard_holds(ctx, hazard, UF_FUSION_OVERLAP, &bytes) ||
            !may_read(ctx, &memory->attribution->groups[group], &memory->accesses[hazard->victim]))
            continue;
        report(ctx, write, &memory->accesses[hazard->victim], bytes);
        last = write->action;
    }
}

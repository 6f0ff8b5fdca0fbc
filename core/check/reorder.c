// Nodes ran in an order that breaks a dependency of the graph as the program built it.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/context.h"

#include <inttypes.h>

static void report(uf_check_context *ctx, const uf_access *early, const uf_access *late,
                   uf_common_bytes bytes)
{
    const uf_memory *memory = ctx->memory;
    const char *owner =
        uf_describe_tensor(ctx->arena, ctx->graph, memory->values[early->value].owner);
    const char *moved = uf_tensor_label(ctx->arena, ctx->graph, early->node);
    const char *overtaken = uf_tensor_label(ctx->arena, ctx->graph, late->node);
    const char *cause = uf_arena_printf(ctx->arena, "%s %s %s at %s before %s has %s them", moved,
                                        early->write ? "writes" : "reads", owner,
                                        uf_describe_bytes(ctx->arena, bytes), overtaken,
                                        late->write ? "written" : "read");
    uf_finding *finding =
        uf_add_finding(ctx, UF_REORDER, (uf_involved){early->action, late->action}, bytes.span,
                       "%s, though the graph was built in the opposite order", cause);
    finding->cause = cause;
    uf_name_action(ctx, finding, late->action);
    uf_finding_evidence(&ctx->found, finding,
                        "before the graph was reordered, %s was node %d and %s was node %d",
                        overtaken, memory->program_position[late->node], moved,
                        memory->program_position[early->node]);
    uf_add_layout(ctx, finding, early->tensor);
    if (late->tensor != early->tensor)
        uf_add_layout(ctx, finding, late->tensor);
    if (early->node > late->node)
        uf_finding_evidence(&ctx->found, finding,
                            "the nodes are in order, but their commands are not");
    uf_suggest_picture(ctx, finding);
}

static void note_latent(uf_check_context *ctx, const uf_access *early, const uf_access *late)
{
    uf_note_once(
        ctx, "latent", "",
        "latent reorder, first in graph %" PRIu64
        ": %s runs before %s, though the graph was built in the opposite order; "
        "that does no harm only because %s still held the zeros that it is cleared to",
        ctx->step->number, uf_tensor_label(ctx->arena, ctx->graph, early->node),
        uf_tensor_label(ctx->arena, ctx->graph, late->node),
        uf_describe_tensor(ctx->arena, ctx->graph, ctx->memory->values[early->value].owner));
}

void uf_check_reorder(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    for (int32_t i = 0, next_harmless = 0; i < memory->hazard_count; i++) {
        const uf_hazard *hazard = &memory->hazards[i];
        bool harmless = next_harmless < arrlen(ctx->harmless) && ctx->harmless[next_harmless] == i;
        next_harmless += harmless;
        uf_common_bytes bytes;
        if (hazard->kind != UF_HAZARD_INVERTED || !uf_hazard_holds(ctx, hazard, UF_REORDER, &bytes))
            continue;
        const uf_access *early = &memory->accesses[hazard->cause];
        const uf_access *late = &memory->accesses[hazard->victim];
        if (harmless)
            note_latent(ctx, early, late);
        else
            report(ctx, early, late, bytes);
    }
}

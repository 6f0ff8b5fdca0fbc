// Notes on what the other checks could not see, and so can neither report nor rule out.
#include "core/base/text.h"
#include "core/check/context.h"
#include "core/memory/aliasing.h"

#include <inttypes.h>

static void note_unknown_ops(uf_check_context *ctx)
{
    for (int32_t node = 0; node < ctx->graph->node_count; node++) {
        const uf_tensor *tensor = &ctx->graph->tensors[node];
        if (tensor->op == UF_OP_UNKNOWN && uf_does_work(tensor))
            uf_gap_once(ctx, UF_GAP_LIMIT, "op", tensor->op_name,
                        "op %s is unknown, so unfuse assumes that it reads all of its sources "
                        "and writes all of its result",
                        tensor->op_name);
    }
}

static void note_commands(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    for (int32_t c = 0; c < memory->step->command_count; c++) {
        const char *name = uf_kernel_name(memory, c);
        if (memory->kernels[c] && !memory->kernels[c]->known)
            uf_gap_once(ctx, UF_GAP_LIMIT, "kernel", name,
                        "%s is unknown, so unfuse infers what it does from its bindings alone",
                        *name ? uf_arena_printf(ctx->arena, "kernel %s", name)
                              : "a kernel without a name");
    }
    int32_t count = memory->attribution->unattributed;
    if (count)
        uf_gap_once(ctx,
                    count * 2 > memory->step->command_count ? UF_GAP_INCONCLUSIVE : UF_GAP_LIMIT,
                    "unattributed", "",
                    "%d command%s of graph %" PRIu64
                    " could not be matched to a node; the memory accesses of an unmatched "
                    "dispatch are not checked",
                    count, uf_plural((uint64_t)count), ctx->step->number);
}

static void note_unsafe_sites(uf_check_context *ctx, const uf_event *split,
                              const uf_backend *backend)
{
    const uf_backend_profile *profile = uf_profile_of_backend(ctx->memory->catalog, backend->id);
    int32_t end = split->first + split->count, output, source;
    for (int32_t node = split->first; node < end && (ctx->budget -= 16) >= 0; node++) {
        uf_site site;
        if (!uf_site_at(profile, ctx->graph, node, end, NULL, &site))
            continue;
        node += site.count - 1;
        if (!uf_fusion_would_harm(profile, ctx->graph, &site, &output, &source))
            continue;
        uf_footprint a = uf_footprint_of(&ctx->graph->tensors[output]);
        uf_footprint b = uf_footprint_of(&ctx->graph->tensors[source]);
        uf_note_once(ctx, backend->name, site.rule->name,
                     "%s would be unsafe if %s fused it, first at nodes %d to %d of graph %" PRIu64
                     ": its output %s overlaps %s at %s",
                     uf_join_ops(ctx->arena, ctx->graph, site.first, site.count), backend->name,
                     site.first, site.first + site.count - 1, ctx->step->number,
                     uf_describe_tensor(ctx->arena, ctx->graph, output),
                     uf_describe_tensor(ctx->arena, ctx->graph, source),
                     uf_describe_bytes(ctx->arena, uf_shared_bytes(&ctx->budget, &a, &b)));
    }
}

// Most graphs start with a lookup on the host, where there is nothing to fuse.
static bool has_work_to_fuse(uf_check_context *ctx, const uf_event *split)
{
    int working = 0;
    for (int32_t k = 0; k < split->count && working < 2 && --ctx->budget >= 0; k++)
        working += uf_does_work(&ctx->graph->tensors[split->first + k]);
    return working == 2;
}

static void note_unobserved(uf_check_context *ctx)
{
    for (int32_t e = 0; e < ctx->step->event_count; e++) {
        const uf_event *split = &ctx->step->events[e];
        const uf_backend *backend = uf_find_backend(ctx->memory->catalog, split->backend);
        if (split->kind != UF_EVENT_SPLIT || !backend || backend->observed ||
            !has_work_to_fuse(ctx, split))
            continue;
        uf_gap_once(ctx, UF_GAP_LIMIT, "unobserved", backend->name,
                    "unfuse cannot see which nodes %s fuses, so only their order and memory "
                    "layout are checked",
                    backend->name);
        note_unsafe_sites(ctx, split, backend);
    }
}

void uf_check_confidence(uf_check_context *ctx)
{
    if (!ctx->new_model)
        return;
    bool failed = false;
    for (int32_t e = 0; e < ctx->step->event_count; e++)
        failed |= ctx->step->events[e].failed;
    if (uf_is_unplanned(ctx->step))
        uf_gap_once(ctx, UF_GAP_INCONCLUSIVE, "unplanned", "",
                    "ggml aborted while it planned graph %" PRIu64
                    "; 'unfuse replay --ggml DIR' looks for the cause",
                    ctx->step->number);
    else if (!ctx->step->finished || failed)
        uf_gap_once(ctx, UF_GAP_LIMIT, "unfinished", "",
                    "graph %" PRIu64 " %s, so its nodes that have no command are not reported",
                    ctx->step->number, failed ? "reported an error" : "did not finish");
    note_unknown_ops(ctx);
    note_commands(ctx);
    note_unobserved(ctx);
}

// A node is handed to a backend that cannot reach the buffer of its result or of a source.
#include "core/base/text.h"
#include "core/check/context.h"

#include <string.h>

// Other backends, such as Metal, can use the host's memory or each other's.
static bool is_device_name(const char *name)
{
    return uf_starts_with(name, "Vulkan") || uf_starts_with(name, "CUDA");
}

// Pinned memory is in reach of CUDA, and of Vulkan on an integrated GPU: there it counts only if
// the run stopped without a command for the node.
static bool is_foreign(const uf_backend *backend, const uf_buffer *buffer, bool stopped)
{
    if (backend->host)
        return !buffer->host && is_device_name(buffer->type);
    if (!is_device_name(backend->name))
        return false;
    if (uf_starts_with(buffer->type, "CPU"))
        return true;
    if (!uf_starts_with(backend->name, "Vulkan"))
        return false;
    return buffer->host ? stopped
                        : is_device_name(buffer->device_name) &&
                              strcmp(buffer->device_name, backend->name) != 0;
}

static void report(uf_check_context *ctx, const uf_access *access, const uf_backend *backend)
{
    uf_range bytes = uf_footprint_span(&access->bytes);
    const char *cause = uf_arena_printf(
        ctx->arena, "%s runs on %s but %s %s in %s, which that backend cannot reach",
        uf_tensor_label(ctx->arena, ctx->graph, access->node), backend->name,
        access->write ? "writes to" : "reads",
        uf_describe_tensor(ctx->arena, ctx->graph, uf_owner(ctx->graph, access->tensor)),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, bytes.buffer));
    uf_finding *finding = uf_add_finding(
        ctx, UF_OUT_OF_BOUNDS, (uf_involved){access->action, UF_NO_INDEX}, bytes, "%s", cause);
    finding->cause = cause;
    finding->placement = UF_PLACEMENT_AT_FAULT;
    finding->component = uf_is_scheduled(ctx->step) ? UF_IN_SCHEDULER : UF_IN_PROGRAM;
    uf_add_layout(ctx, finding, access->tensor);
    if (uf_is_scheduled(ctx->step)) {
        finding->source =
            (uf_source_place){"ggml/src/ggml-backend.cpp", "ggml_backend_sched_split_graph"};
        uf_finding_evidence(&ctx->found, finding,
                            "the scheduler copies sources between backends, but a view stays in "
                            "the buffer of its owner");
    }
    uf_suggest_dump(ctx, finding);
}

void uf_check_foreign_buffer(uf_check_context *ctx)
{
    const uf_memory *memory = ctx->memory;
    bool *reported = NULL; // per owner: its other users have the same cause
    for (int32_t i = 0; i < memory->access_count && uf_has_room(ctx); i++) {
        const uf_access *access = &memory->accesses[i];
        if (access->node == UF_NO_TENSOR)
            continue;
        const uf_backend *backend =
            uf_find_backend(memory->catalog, memory->attribution->backend_of[access->node]);
        const uf_buffer *buffer = uf_find_buffer(memory->catalog, access->bytes.buffer);
        bool stopped =
            !ctx->step->finished && memory->actions[access->action].actor != UF_BY_COMMANDS;
        if (!backend || !buffer || !is_foreign(backend, buffer, stopped))
            continue;
        int32_t owner = uf_owner(ctx->graph, access->tensor);
        reported = reported ? reported : UF_NEW(ctx->arena, bool, ctx->graph->tensor_count);
        if (!reported[owner])
            report(ctx, access, backend);
        reported[owner] = true;
    }
}

#include "core/backends/profile.h"
#include "core/base/containers.h"

uf_kernel uf_kernel_describe(const uf_backend_profile *profile, const char *name)
{
    static const uf_op nothing[] = {UF_OP_NONE};
    uf_kernel kernel = {0};
    if (!profile->read_kernel_name || !profile->read_kernel_name(name, &kernel))
        return (uf_kernel){.profile = profile, .may_fuse = nothing, .by_address = true};
    kernel.profile = profile;
    kernel.known = true;
    while (kernel.op_count < UF_MAX_FUSED && kernel.ops[kernel.op_count] != UF_OP_NONE)
        kernel.op_count++;
    if (!kernel.may_fuse)
        kernel.may_fuse = nothing;
    return kernel;
}

static const uf_pipeline *pipeline_of(const uf_catalog *catalog, const uf_command *command,
                                      bool copies_compute)
{
    static const uf_pipeline copy = {
        .name = "cudaMemcpyAsync", .entry = "", .readable = 1, .writable = 2};
    if (command->kind == UF_COMMAND_COPY && copies_compute)
        return &copy;
    return command->kind == UF_COMMAND_DISPATCH ? uf_find_pipeline(catalog, command->pipeline)
                                                : NULL;
}

const uf_kernel **uf_step_kernels(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_kernel **kernels = UF_NEW(arena, const uf_kernel *, step->command_count);
    struct {
        uint32_t key;
        const uf_kernel *value;
    } *by_pipeline = NULL;
    bool in_split = false;
    for (int32_t e = 0; e < step->event_count; e++) {
        const uf_event *submit = &step->events[e];
        if (submit->kind == UF_EVENT_SPLIT || submit->kind == UF_EVENT_SPLIT_END)
            in_split = submit->kind == UF_EVENT_SPLIT;
        if (submit->kind != UF_EVENT_SUBMIT)
            continue;
        const uf_backend_profile *profile = uf_profile_of_submission(catalog, submit);
        for (int32_t i = submit->first; i < submit->first + submit->count; i++) {
            const uf_pipeline *pipeline =
                pipeline_of(catalog, &step->commands[i], in_split && profile->pointer_arguments);
            if (!pipeline)
                continue;
            kernels[i] = hmget(by_pipeline, pipeline->id);
            if (kernels[i])
                continue;
            uf_kernel kernel = uf_kernel_describe(profile, pipeline->name);
            kernel.pipeline = pipeline;
            kernels[i] = uf_arena_copy(arena, &kernel, sizeof kernel);
            hmput(by_pipeline, pipeline->id, kernels[i]);
        }
    }
    hmfree(by_pipeline);
    return kernels;
}

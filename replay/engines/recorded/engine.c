// Runs the commands that the recorded program gave its GPU, and its host's nodes in our own C.
#include "core/base/containers.h"
#include "replay/engines/builtin/builtin.h"
#include "replay/engines/common/host_buffers.h"
#include "replay/engines/recorded/relocation.h"
#include "replay/engines/recorded/selection.h"
#include "replay/engines/recorded/shaders.h"
#include "replay/engines/reference/reference.h"

#include <string.h>

// A run alternates between few graphs: a prompt's, a token's, and those of its other contexts.
enum { CACHED_STEPS = 8 };

typedef struct cached_slice {
    int32_t *commands; // stb_ds array of indices
    uf_plan *plan;     // NULL until it has run
} cached_slice;

typedef struct cached_step {
    uint64_t key;
    uf_arena arena;
    uf_selector selector;
    struct {
        uint64_t key; // first node and count
        cached_slice value;
    } * slices;
} cached_step;

typedef struct recorded_engine {
    uf_engine base;
    const uf_catalog *catalog;
    uf_gpu *gpu;
    uf_shaders *shaders;
    uf_arena arena;
    uf_host_buffers host;
    cached_step steps[CACHED_STEPS];
    size_t next_step;
    bool timestamps;
    uf_timing *times;
} recorded_engine;

static void release(uf_engine *base, uint32_t buffer)
{
    recorded_engine *engine = (recorded_engine *)base;
    uf_host_release(&engine->host, buffer);
    uf_gpu_release(engine->gpu, buffer);
}

static bool alloc(uf_engine *base, const uf_buffer *buffer, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    if (buffer->scratch)
        return true;
    release(base, buffer->id);
    if (!buffer->host)
        return uf_gpu_alloc(engine->gpu, buffer->id, buffer->size, error);
    if (!buffer->device)
        return uf_host_alloc(&engine->host, buffer, NULL, error);
    void *pinned = uf_gpu_alloc_pinned(engine->gpu, buffer->id, buffer->size, error);
    return pinned && uf_host_alloc(&engine->host, buffer, pinned, error);
}

static bool wait_for_device(uf_engine *base, uf_error *error)
{
    return uf_gpu_wait(((recorded_engine *)base)->gpu, error);
}

static bool write_range(uf_engine *base, uf_range range, const void *bytes, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    uint8_t *target = uf_host_address(&engine->host, range);
    if (!target)
        return uf_gpu_write(engine->gpu, range, bytes, error);
    return wait_for_device(base, error) && memcpy(target, bytes, range.size);
}

static bool read_range(uf_engine *base, uf_range range, void *bytes, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    const uint8_t *source = uf_host_address(&engine->host, range);
    if (!source)
        return uf_gpu_read(engine->gpu, range, bytes, error);
    return wait_for_device(base, error) && memcpy(bytes, source, range.size);
}

typedef struct host_graph {
    uf_host_buffers *buffers;
    const uf_graph *graph;
} host_graph;

static void *locate(void *context, int32_t tensor)
{
    const host_graph *host = context;
    return uf_host_address(host->buffers, uf_tensor_range(&host->graph->tensors[tensor]));
}

static void free_cached_step(cached_step *cached)
{
    for (ptrdiff_t i = 0; i < hmlen(cached->slices); i++) {
        uf_plan_free(cached->slices[i].value.plan);
        arrfree(cached->slices[i].value.commands);
    }
    hmfree(cached->slices);
    uf_arena_free(&cached->arena);
    *cached = (cached_step){0};
}

static cached_step *get_cached_step(recorded_engine *engine, const uf_step *step)
{
    uint64_t key = step->graph->hash ? uf_step_key(step) : 0;
    for (size_t i = 0; key && i < CACHED_STEPS; i++)
        if (engine->steps[i].key == key)
            return &engine->steps[i];
    cached_step *cached = &engine->steps[engine->next_step++ % CACHED_STEPS];
    free_cached_step(cached);
    cached->key = key;
    cached->selector = uf_selector_make(&cached->arena, engine->catalog, step);
    return cached;
}

static bool check_command(recorded_engine *engine, const uf_command *command, uf_error *error)
{
    if (command->kind == UF_COMMAND_OTHER)
        return uf_fail(error, UF_CANNOT_RUN,
                       "the program used a kind of Vulkan command that unfuse does not record");
    if (command->kind != UF_COMMAND_DISPATCH)
        return true;
    const uf_pipeline *pipeline = uf_find_pipeline(engine->catalog, command->pipeline);
    if (!pipeline)
        return uf_fail(error, UF_CANNOT_RUN, "a dispatch has no recorded pipeline");
    if (!uf_gpu_check_limits(engine->gpu, command, error))
        return uf_fail(error, error->status, "%s cannot run %s: %s", engine->base.device,
                       pipeline->name, error->message);
    return uf_shaders_check(engine->shaders, pipeline, command, error);
}

// NULL if the slice cannot run. Also gives the step that it belongs to.
static cached_slice *get_cached_slice(recorded_engine *engine, const uf_slice *slice,
                                      cached_step **step, uf_error *error)
{
    const uf_backend *backend = uf_find_backend(engine->catalog, slice->backend);
    if (!slice->step || slice->first + slice->count > slice->step->graph->node_count ||
        (backend && !backend->observed)) {
        uf_error_set(error, UF_CANNOT_RUN, "the trace has no commands of %s",
                     backend ? backend->name : "this graph");
        return NULL;
    }
    cached_step *cached = *step = get_cached_step(engine, slice->step);
    uint64_t key = (uint64_t)slice->first << 32 | (uint32_t)slice->count;
    if (hmgeti(cached->slices, key) < 0) {
        cached_slice fresh = {0};
        bool ok = uf_select(&cached->selector, slice, &fresh.commands, error);
        for (size_t i = 0; ok && i < arrlenu(fresh.commands); i++)
            ok = check_command(engine, &slice->step->commands[fresh.commands[i]], error);
        if (!ok) {
            arrfree(fresh.commands);
            return NULL;
        }
        hmput(cached->slices, key, fresh);
    }
    return &hmgetp(cached->slices, key)->value;
}

static bool is_on_host(const recorded_engine *engine, const uf_slice *slice)
{
    const uf_backend *backend = uf_find_backend(engine->catalog, slice->backend);
    return backend && backend->host;
}

static bool supports(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    cached_step *step;
    if (!is_on_host(engine, slice))
        return get_cached_slice(engine, slice, &step, error);
    return uf_reference_supports_all(slice->graph, slice->first, slice->count, error);
}

// A backend makes its scratch in the middle of a split, which we run in one piece. So scratch is
// made when commands need it, whatever the events say; that also spares the staging buffers.
static bool make_scratch(recorded_engine *engine, const uf_step *step, const int32_t *chosen,
                         uf_error *error)
{
    for (size_t i = 0; i < arrlenu(chosen); i++) {
        const uf_command *command = &step->commands[chosen[i]];
        for (uint32_t k = 0; k < command->range_count; k++) {
            const uf_buffer *buffer = uf_find_buffer(engine->catalog, command->ranges[k].buffer);
            if (buffer && buffer->scratch && !uf_gpu_buffer_size(engine->gpu, buffer->id) &&
                !uf_gpu_alloc(engine->gpu, buffer->id, buffer->size, error))
                return false;
        }
    }
    return true;
}

static uf_plan *prepare(recorded_engine *engine, const uf_step *step, const int32_t *chosen,
                        uf_error *error)
{
    uf_command *commands = uf_alloc(arrlenu(chosen), sizeof *commands);
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(chosen); i++) {
        uf_command *command = &commands[i];
        *command = step->commands[chosen[i]];
        if (command->kind == UF_COMMAND_DISPATCH) {
            const uf_pipeline *pipeline = uf_find_pipeline(engine->catalog, command->pipeline);
            command->pipeline = uf_shaders_get(engine->shaders, pipeline, error);
            ok = command->pipeline;
        }
    }
    uf_timestamps timestamp_mode = engine->timestamps ? UF_TIMESTAMPS_EACH : UF_TIMESTAMPS_NONE;
    uf_plan *plan =
        ok ? uf_plan_prepare(engine->gpu, commands, arrlenu(chosen), timestamp_mode, error) : NULL;
    free(commands);
    return plan;
}

static bool collect_times(recorded_engine *engine, const uf_step *step, const uf_selector *selector,
                          const cached_slice *cached, uf_error *error)
{
    double whole, *each = uf_alloc(arrlenu(cached->commands), sizeof *each);
    bool ok = uf_plan_times(cached->plan, &whole, each, error);
    for (size_t i = 0; ok && i < arrlenu(cached->commands); i++) {
        int32_t index = cached->commands[i], group = selector->attribution->served[index].group;
        if (step->commands[index].kind != UF_COMMAND_DISPATCH)
            continue;
        uf_timing timing = {uf_find_pipeline(engine->catalog, step->commands[index].pipeline)->name,
                            selector->anchors[index], 1, each[i]};
        if (group != UF_NO_GROUP) {
            const uf_group *served = &selector->attribution->groups[group];
            timing.count = served->nodes[served->node_count - 1] - timing.first + 1;
        }
        arrput(engine->times, timing);
    }
    free(each);
    return ok;
}

static bool run_relocated(recorded_engine *engine, const uf_slice *slice, const int32_t *chosen,
                          uf_error *error)
{
    uf_arena arena = {0};
    const uf_step *step = uf_relocate(&arena, engine->catalog, slice, chosen, error);
    uf_plan *plan = step ? prepare(engine, step, chosen, error) : NULL;
    bool ok = plan && uf_plan_submit(plan, error) && uf_gpu_wait(engine->gpu, error);
    uf_plan_free(plan);
    uf_arena_free(&arena);
    return ok;
}

static bool run(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    if (is_on_host(engine, slice)) {
        bool ok = wait_for_device(base, error);
        for (int32_t i = slice->first; ok && i < slice->first + slice->count; i++)
            ok = !uf_does_work(&slice->graph->tensors[i]) ||
                 uf_reference_compute_at(slice->graph, i, true, locate,
                                         &(host_graph){&engine->host, slice->graph}, error);
        return ok;
    }
    cached_step *step;
    cached_slice *cached = get_cached_slice(engine, slice, &step, error);
    if (!cached || !arrlenu(cached->commands))
        return cached;
    if (!make_scratch(engine, slice->step, cached->commands, error))
        return false;
    if (slice->graph != slice->step->graph)
        return run_relocated(engine, slice, cached->commands, error);
    if (!cached->plan)
        cached->plan = prepare(engine, slice->step, cached->commands, error);
    return cached->plan && uf_plan_submit(cached->plan, error) &&
           (!engine->timestamps ||
            collect_times(engine, slice->step, &step->selector, cached, error));
}

static bool take_times(uf_engine *base, uf_timing **times, uf_error *error)
{
    recorded_engine *engine = (recorded_engine *)base;
    for (size_t i = 0; i < arrlenu(engine->times); i++)
        arrput(*times, engine->times[i]);
    arrclear(engine->times);
    return wait_for_device(base, error);
}

static void close_engine(uf_engine *base)
{
    recorded_engine *engine = (recorded_engine *)base;
    for (size_t i = 0; i < CACHED_STEPS; i++)
        free_cached_step(&engine->steps[i]);
    uf_host_release_all(&engine->host);
    arrfree(engine->times);
    uf_shaders_close(engine->shaders);
    uf_gpu_close(engine->gpu);
    uf_arena_free(&engine->arena);
    free(engine);
}

static const uf_engine_calls calls = {
    .close = close_engine,
    .alloc = alloc,
    .release = release,
    .write = write_range,
    .read = read_range,
    .supports = supports,
    .run = run,
    .wait = wait_for_device,
    .take_times = take_times,
};

// The commands of several devices run on one, which works if they are of one model.
static const uf_device *find_device(const uf_catalog *catalog, uf_error *error)
{
    const uf_device *first = NULL;
    for (uint32_t i = 0; i < catalog->pipeline_count; i++) {
        const uf_device *device = uf_find_device(catalog, catalog->pipelines[i].device);
        first = first ? first : device;
        if (device && strcmp(device->name, first->name) != 0) {
            uf_error_set(error, UF_CANNOT_RUN,
                         "the commands were for two kinds of device, %s and %s", first->name,
                         device->name);
            return NULL;
        }
    }
    if (first && !first->api_version) {
        uf_error_set(error, UF_CANNOT_RUN, "CUDA kernels run only inside ggml, with --ggml DIR");
        return NULL;
    }
    if (!first)
        uf_error_set(error, UF_CANNOT_RUN, "the trace has no Vulkan commands");
    else if (!catalog->header.shaders)
        uf_error_set(error, UF_CANNOT_RUN, "the trace was recorded without shaders");
    return catalog->header.shaders ? first : NULL;
}

static bool check_compatible(const uf_gpu_info *ours, const uf_device *recorded,
                             const uf_engine_setup *setup, uf_error *error)
{
    // ggml builds the size into its kernels, also where it does not require it.
    if (ours->subgroup_size != recorded->subgroup_size &&
        strcmp(uf_trace_catalog(setup->trace)->build.name, "ggml") == 0)
        return uf_fail(error, UF_CANNOT_RUN, "the kernels are for subgroups of size %u; %s has %u",
                       recorded->subgroup_size, ours->name, ours->subgroup_size);
    for (uint32_t i = 0; setup->report && i < recorded->feature_count; i++)
        if (!recorded->features[i].count)
            uf_report_note(
                setup->report,
                "the recorded device was created with VkStructureType %u, which is unknown "
                "and left out",
                recorded->features[i].structure_type);
    return true;
}

uf_engine *uf_recorded_engine_open(const uf_engine_setup *setup, uf_error *error)
{
    if (setup->unfused) {
        uf_error_set(error, UF_CANNOT_RUN, "recorded commands cannot run unfused");
        return NULL;
    }
    recorded_engine *engine = uf_alloc(1, sizeof *engine);
    *engine = (recorded_engine){.base = {&calls, UF_ENGINE_RECORDED, ""},
                                .catalog = uf_trace_catalog(setup->trace),
                                .timestamps = setup->timestamps};
    uf_gpu_setup device = {setup->options, .recorded = find_device(engine->catalog, error)};
    device.swaps = device.recorded ? uf_setup_swaps(&engine->arena, setup, error) : NULL;
    engine->gpu = device.swaps ? uf_gpu_open(&device, error) : NULL;
    if (!engine->gpu ||
        !check_compatible(uf_gpu_describe(engine->gpu), device.recorded, setup, error)) {
        close_engine(&engine->base);
        return NULL;
    }
    engine->base.device = uf_gpu_describe(engine->gpu)->name;
    engine->shaders = uf_shaders_open(engine->gpu, setup);
    return &engine->base;
}

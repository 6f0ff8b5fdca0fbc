// The `ggml` engine: recorded graphs, at their recorded offsets, inside a user's build.
#include "core/base/text.h"
#include "core/os/system.h"
#include "replay/engines/ggml/internal.h"

#include <string.h>

enum { MOST_RETIRED_GRAPHS = 32 };

static void free_retired(uf_ggml_engine *engine)
{
    for (size_t i = 0; i < hmlenu(engine->instances); i++)
        if (engine->instances[i].busy)
            return;
    while (arrlenu(engine->retired))
        uf_rebuilt_free(arrpop(engine->retired));
}

void uf_ggml_sync(uf_ggml_engine *engine, uint32_t backend)
{
    uf_ggml_instance *instance = hmgetp_null(engine->instances, backend);
    if (!instance)
        return;
    engine->build.abi.backend_synchronize(instance->backend);
    instance->busy = false;
    for (size_t i = arrlenu(engine->reads); i-- > 0;) {
        const uf_ggml_pending_read *read = &engine->reads[i];
        if (read->backend != backend)
            continue;
        if (read->target)
            memcpy(read->bytes, read->target, read->size);
        arrdel(engine->reads, i);
    }
}

void uf_ggml_sync_all(uf_ggml_engine *engine)
{
    for (size_t i = 0; i < hmlenu(engine->instances); i++)
        if (engine->instances[i].busy)
            uf_ggml_sync(engine, engine->instances[i].key);
}

static void retire(uf_ggml_engine *engine, uf_rebuilt *rebuilt)
{
    if (rebuilt)
        arrput(engine->retired, rebuilt);
}

void uf_ggml_drop_graphs(uf_ggml_engine *engine)
{
    uf_ggml_sync_all(engine);
    retire(engine, engine->current);
    engine->current = NULL;
    free_retired(engine);
}

void uf_ggml_drop_backends(uf_ggml_engine *engine)
{
    uf_ggml_drop_graphs(engine);
    uf_ggml_rescheduler_free(engine);
    for (size_t i = 0; i < hmlenu(engine->instances); i++)
        engine->build.backend_free(engine->instances[i].backend);
    hmfree(engine->instances);
}

static uf_rebuilt *rebuild(uf_ggml_engine *engine, const uf_graph *graph, uf_error *error)
{
    return uf_rebuild(&engine->build, graph, engine->catalog ? &engine->catalog->build : NULL,
                      engine->setup.options, error);
}

uf_rebuilt *uf_ggml_placed_graph(uf_ggml_engine *engine, const uf_graph *graph, uf_error *error)
{
    if (graph->hash && engine->current && engine->current->hash == graph->hash)
        return engine->current;
    if (arrlenu(engine->retired) >= MOST_RETIRED_GRAPHS)
        uf_ggml_sync_all(engine);
    free_retired(engine);
    uf_rebuilt *rebuilt = rebuild(engine, graph, error);
    if (!rebuilt)
        return NULL;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        uf_ggml_place(engine, graph, rebuilt->tensors, i);
    retire(engine, graph->hash ? engine->current : rebuilt);
    if (graph->hash)
        engine->current = rebuilt;
    return rebuilt;
}

static bool write_range(uf_engine *base, uf_range range, const void *bytes, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    (void)error;
    uf_ggml_sync_all(engine);
    uf_ggml_invalidate_repacked(engine, range.buffer);
    engine->build.backend_tensor_set(
        uf_ggml_raw_tensor(engine, 0, range, "", uf_type_of(UF_TYPE_I8)), bytes, 0, range.size);
    return true;
}

// Kernels assert the device's alignment, and a layout from another device need not have it.
static bool check_alignment(uf_ggml_engine *engine, gg_device *device, const uf_graph *graph,
                            int32_t node, uf_error *error)
{
    const uf_ggml_build *build = &engine->build;
    if (device == engine->cpu || !graph->hash || engine->setup.options->reschedule)
        return true;
    size_t needed = build->abi.backend_buft_get_alignment(build->backend_dev_buffer_type(device));
    const uf_tensor *owner = &graph->tensors[uf_owner(graph, node)];
    const uf_buffer *buffer =
        engine->catalog ? uf_find_buffer(engine->catalog, owner->buffer) : NULL;
    return !buffer || buffer->alignment >= needed || owner->offset % needed == 0 ||
           uf_fail(error, UF_CANNOT_RUN,
                   "%s needs tensors aligned to %zu bytes, and '%s' is not; try --reschedule",
                   build->abi.backend_dev_name(device), needed, owner->name);
}

// A direct compute never asks, and Vulkan skips an op that it does not know without a word.
static bool supports(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    gg_device *device = uf_ggml_device_for_backend(engine, slice->backend);
    uf_rebuilt *rebuilt = rebuild(engine, slice->graph, error);
    bool ok = rebuilt != NULL;
    for (int32_t i = slice->first; ok && i < slice->first + slice->count; i++) {
        const uf_tensor *node = &slice->graph->tensors[i];
        if (!uf_does_work(node))
            continue;
        const uf_tensor *source = uf_source(slice->graph, node, 0);
        ok = check_alignment(engine, device, slice->graph, i, error) &&
             (engine->build.backend_dev_supports_op(device, rebuilt->tensors[i]) ||
              uf_fail(error, UF_CANNOT_RUN, "%s of ggml %s cannot run %s on %s, as '%s' needs",
                      engine->build.abi.backend_dev_name(device), engine->build.version,
                      node->op_name, (source ? source : node)->type.name, node->name));
    }
    uf_rebuilt_free(rebuilt);
    return ok;
}

bool uf_ggml_compute(uf_ggml_engine *engine, const uf_slice *slice, uf_error *error)
{
    uf_rebuilt *rebuilt = uf_ggml_placed_graph(engine, slice->graph, error);
    uf_ggml_instance *instance =
        rebuilt ? uf_ggml_instance_for(engine, slice->backend, error) : NULL;
    if (!instance)
        return false;
    // Like the scheduler's splits: a window on the node list, with the whole graph's use counts.
    struct {
        gg_graph graph;
        gg_graph_room room;
    } split = {.graph = rebuilt->graph};
    split.graph.capacity = split.graph.leaf_count = 0;
    split.graph.leaves = NULL;
    uf_slice part = *slice;
    int status;
    do {
        part.count = slice->first + slice->count - part.first;
        part.count = uf_ggml_nodes_at_once(engine, instance, &part);
        uf_ggml_set_threads(engine, instance, &part);
        split.graph.nodes = rebuilt->graph.nodes + part.first;
        split.graph.node_count = part.count;
        status = engine->build.backend_graph_compute_async(instance->backend, &split.graph,
                                                           GG_UNKNOWN_BATCH_SIZE);
        part.first += part.count;
    } while (status == 0 && part.first < slice->first + slice->count);
    instance->busy = instance->device != engine->cpu;
    return status == 0 || uf_fail(error, UF_FOUND, "ggml returned status %d", status);
}

static bool run(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    return (engine->setup.timestamps ? uf_ggml_compute_timed : uf_ggml_compute)(engine, slice,
                                                                                error);
}

static bool wait_for_all(uf_engine *base, uf_error *error)
{
    (void)error;
    uf_ggml_sync_all((uf_ggml_engine *)base);
    return true;
}

static const char *version(uf_engine *base)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    return uf_arena_printf(&engine->arena, "%s %s", engine->build.version, engine->build.commit);
}

static void close_engine(uf_engine *base)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    uf_ggml_drop_backends(engine);
    while (hmlenu(engine->memory))
        uf_ggml_release(base, engine->memory[0].key);
    if (engine->pinned)
        engine->build.backend_buffer_free(engine->pinned);
    hmfree(engine->memory);
    arrfree(engine->retired);
    arrfree(engine->reads);
    arrfree(engine->times);
    uf_ggml_build_free(&engine->build);
    uf_arena_free(&engine->arena);
    free(engine);
}

static const uf_engine_calls calls = {
    .close = close_engine,
    .alloc = uf_ggml_alloc,
    .release = uf_ggml_release,
    .write = write_range,
    .read = uf_ggml_read,
    .supports = supports,
    .run = run,
    .wait = wait_for_all,
    .event = uf_ggml_event,
    .take_times = uf_ggml_take_times,
    .version = version,
};

// Pieces of graphs pass through the same addresses, and a cache that compares too few of their
// properties would run one in place of another.
static void turn_off_launch_caches(void)
{
    for (const uf_backend_profile *const *p = uf_backend_profiles; *p; p++)
        if ((*p)->launch_cache_switch)
            uf_set_variable((*p)->launch_cache_switch, "1");
}

uf_engine *uf_ggml_engine_open(const uf_engine_setup *setup, uf_error *error)
{
    uf_ggml_engine *engine = uf_alloc(1, sizeof *engine);
    engine->base = (uf_engine){&calls, UF_ENGINE_GGML, ""};
    engine->setup = *setup;
    engine->catalog = setup->trace ? uf_trace_catalog(setup->trace) : NULL;
    if (!setup->options->ggml) {
        uf_error_set(error, UF_BAD_INPUT, "the ggml engine needs --ggml DIR");
        goto error;
    }
    if (setup->repeating)
        turn_off_launch_caches();
    const char *library = uf_ggml_find(&engine->arena, setup->options->ggml, error);
    if (!library || !uf_ggml_find_recorded_gpu(engine, error) ||
        !uf_ggml_expose_vulkan_device(engine, library, error) ||
        !uf_ggml_load(&engine->build, library, error) || !uf_ggml_choose_devices(engine, error))
        goto error;
    for (size_t i = 0; i < UF_COUNT(engine->raw); i++)
        engine->raw[i] = uf_arena_alloc(&engine->arena, 1, engine->build.abi.tensor_size);
    return &engine->base;

error:
    close_engine(&engine->base);
    return NULL;
}

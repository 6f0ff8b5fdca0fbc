// Which of this build's devices, buffer types and backends stand in for the recorded ones.
#include "core/base/text.h"
#include "replay/engines/ggml/internal.h"

#include <string.h>

enum { MOST_DEVICES = 64 };

bool uf_ggml_find_recorded_gpu(uf_ggml_engine *engine, uf_error *error)
{
    const uf_catalog *catalog = engine->catalog;
    for (uint32_t i = 0; catalog && i < catalog->backend_count && !engine->recorded_gpu; i++)
        if (!catalog->backends[i].host)
            engine->recorded_gpu = &catalog->backends[i];
    uf_step step = {0};
    uf_error damage;
    bool used = !catalog;
    for (uint64_t i = 0; engine->recorded_gpu && !used && i < catalog->step_count &&
                         uf_trace_step(engine->setup.trace, i, &step, &damage);
         i++) {
        for (int32_t e = 0; e < step.event_count && !used; e++) {
            const uf_backend *backend = uf_find_backend(catalog, step.events[e].backend);
            used = (step.events[e].kind == UF_EVENT_SPLIT || !step.finished) && backend &&
                   !backend->host;
            engine->recorded_gpu = used ? backend : engine->recorded_gpu;
        }
    }
    uf_step_free(&step);
    engine->uses_main = used;

    const uf_replay_options *options = engine->setup.options;
    if (!used && options->device)
        uf_report_note(engine->setup.report,
                       "every graph of this trace ran on the CPU, so --device has no effect");
    return used || !options->backend || uf_same_name(options->backend, "CPU") ||
           uf_fail(error, UF_BAD_INPUT,
                   "every graph of this trace ran on the CPU, and --backend only replaces a GPU, "
                   "so %s would run nothing; record the program on that device",
                   options->backend);
}

bool uf_ggml_parse_device(const char *text, uint32_t count, uint32_t *index, uf_error *error)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (end == text || *end || *text == '-')
        return uf_fail(error, UF_BAD_INPUT, "--device takes a number, not '%s'", text);
    *index = (uint32_t)value;
    return value < count ||
           uf_fail(error, UF_BAD_INPUT, "there is no device %s: this machine has %u, from 0", text,
                   count);
}

static const char *registry_of(const uf_ggml_engine *engine, gg_device *device)
{
    const gg_abi *abi = &engine->build.abi;
    return abi->backend_reg_name(abi->backend_dev_backend_reg(device));
}

const uf_backend_profile *uf_ggml_profile(const uf_ggml_engine *engine, gg_device *device)
{
    return uf_profile_named(registry_of(engine, device));
}

static bool is_host(const uf_ggml_engine *engine, gg_device *device)
{
    int type = engine->build.abi.backend_dev_type(device);
    return type == GG_DEVICE_CPU || type == GG_DEVICE_ACCELERATOR;
}

// The devices that have this name or whose backend has; any that is not the host's for NULL.
static uint32_t find_devices(const uf_ggml_engine *engine, const char *name,
                             gg_device *found[MOST_DEVICES])
{
    uint32_t count = 0;
    found[0] = NULL;
    for (size_t i = 0; i < arrlenu(engine->build.devices) && count < MOST_DEVICES; i++) {
        gg_device *device = engine->build.devices[i];
        if (name ? uf_same_name(engine->build.abi.backend_dev_name(device), name) ||
                       uf_same_name(registry_of(engine, device), name)
                 : !is_host(engine, device))
            found[count++] = device;
    }
    return count;
}

static gg_device *find_device(const uf_ggml_engine *engine, const char *name)
{
    gg_device *found[MOST_DEVICES];
    find_devices(engine, name, found);
    return found[0];
}

static const char *list_devices(uf_ggml_engine *engine)
{
    const char *list = "";
    for (size_t i = 0; i < arrlenu(engine->build.devices); i++)
        list = uf_text_append(&engine->arena, list, ", ",
                              engine->build.abi.backend_dev_name(engine->build.devices[i]));
    return *list ? list : "none";
}

// Names such as Vulkan0 only count what a process sees; the description tells which device it is.
static gg_device *best_match(const uf_ggml_engine *engine, const uf_backend *recorded,
                             gg_device *const *devices, uint32_t count)
{
    const gg_abi *abi = &engine->build.abi;
    gg_device *best = NULL;
    int best_score = -1;
    for (uint32_t i = 0; i < count; i++) {
        bool same = strcmp(abi->backend_dev_description(devices[i]), recorded->description) == 0;
        int score = 4 * same + 2 * (abi->backend_dev_type(devices[i]) == GG_DEVICE_GPU) +
                    (strcmp(abi->backend_dev_name(devices[i]), recorded->name) == 0);
        best = score > best_score ? devices[i] : best;
        best_score = UF_MAX(best_score, score);
    }
    return best;
}

// A program that used several GPUs gets as many, unless the user picked one.
static gg_device *device_for_name(uf_ggml_engine *engine, const char *name)
{
    const uf_replay_options *options = engine->setup.options;
    if (options->backend || options->device || !engine->recorded_gpu ||
        strcmp(name, engine->recorded_gpu->name) == 0)
        return engine->main;
    gg_device *found[MOST_DEVICES];
    for (uint32_t i = 0; i < engine->catalog->backend_count; i++) {
        const uf_backend *recorded = &engine->catalog->backends[i];
        uint32_t count =
            strcmp(recorded->name, name) == 0 ? find_devices(engine, recorded->registry, found) : 0;
        if (count)
            return best_match(engine, recorded, found, count);
    }
    return engine->main;
}

// Within one backend; whoever changes the backend knows that the device is another.
static void note_other_devices(uf_ggml_engine *engine)
{
    for (uint32_t i = 0; engine->catalog && i < engine->catalog->backend_count; i++) {
        const uf_backend *recorded = &engine->catalog->backends[i];
        gg_device *device = uf_ggml_device_for_backend(engine, recorded->id);
        const char *description = engine->build.abi.backend_dev_description(device);
        if (!recorded->host && *recorded->description &&
            strcmp(description, recorded->description) != 0 &&
            strcmp(registry_of(engine, device), recorded->registry) == 0)
            uf_report_limit(engine->setup.report,
                            "recorded on %s, but replayed on %s, where ggml may pick other kernels",
                            recorded->description, description);
    }
}

bool uf_ggml_choose_devices(uf_ggml_engine *engine, uf_error *error)
{
    const uf_replay_options *options = engine->setup.options;
    const uf_backend *recorded = engine->recorded_gpu;
    engine->cpu = find_device(engine, "CPU");
    if (!engine->cpu)
        return uf_fail(error, UF_CANNOT_RUN, "this ggml has no CPU backend that runs here");

    const char *wanted = options->backend  ? options->backend
                         : recorded        ? recorded->registry
                         : engine->catalog ? "CPU"
                                           : NULL;
    gg_device *found[MOST_DEVICES];
    uint32_t count = find_devices(engine, wanted, found), index = 0;
    if (count == 0 && !options->backend && recorded && (count = find_devices(engine, NULL, found)))
        uf_report_limit(engine->setup.report, "this ggml has no %s device; %s is used instead",
                        wanted, engine->build.abi.backend_dev_name(found[0]));
    if (count == 0)
        return uf_fail(error, UF_CANNOT_RUN,
                       "this ggml has no %s device here (it has: %s); --backend picks another",
                       wanted ? wanted : "GPU", list_devices(engine));
    if (options->device && !uf_ggml_is_vulkan(registry_of(engine, found[0])) &&
        !uf_ggml_parse_device(options->device, count, &index, error))
        return false;
    engine->main =
        recorded && !options->device ? best_match(engine, recorded, found, count) : found[index];
    engine->base.device =
        engine->build.abi.backend_dev_description(engine->uses_main ? engine->main : engine->cpu);
    if (engine->uses_main)
        note_other_devices(engine);
    return true;
}

gg_device *uf_ggml_device_for_backend(uf_ggml_engine *engine, uint32_t backend)
{
    const uf_backend *recorded = engine->catalog ? uf_find_backend(engine->catalog, backend) : NULL;
    if (backend == UF_BACKEND_REFERENCE)
        return engine->cpu;
    if (!recorded)
        return engine->main;
    if (!recorded->host)
        return device_for_name(engine, recorded->name);
    gg_device *same = find_device(engine, recorded->name);
    return same && is_host(engine, same) ? same : engine->cpu;
}

gg_device *uf_ggml_device_for_buffer(uf_ggml_engine *engine, const uf_buffer *buffer)
{
    if (buffer->host || uf_starts_with(buffer->type, "CPU") ||
        strcmp(buffer->device_name, "CPU") == 0)
        return engine->cpu;
    return device_for_name(engine, buffer->device_name);
}

gg_buffer_type *uf_ggml_type_for_buffer(uf_ggml_engine *engine, const uf_buffer *buffer)
{
    // Pinned memory decides whether an upload is asynchronous.
    bool pinned = buffer->host && (buffer->device || strstr(buffer->type, "_Host"));
    gg_buffer_type *type = pinned ? engine->build.backend_dev_host_buffer_type(engine->main) : NULL;
    return type ? type
                : engine->build.backend_dev_buffer_type(uf_ggml_device_for_buffer(engine, buffer));
}

uf_function uf_ggml_extension(uf_ggml_engine *engine, gg_device *device, const char *name)
{
    gg_registry *registry = engine->build.abi.backend_dev_backend_reg(device);
    return engine->build.backend_reg_get_proc_address(registry, name);
}

gg_buffer_type *uf_ggml_repacking_type(uf_ggml_engine *engine, const char *name)
{
    typedef gg_buffer_type **lister(gg_device *);
    lister *list =
        (lister *)uf_ggml_extension(engine, engine->cpu, "ggml_backend_dev_get_extra_bufts");
    for (gg_buffer_type **type = list ? list(engine->cpu) : NULL; type && *type; type++)
        if (strcmp(engine->build.abi.backend_buft_name(*type), name) == 0)
            return *type;
    return NULL;
}

uf_ggml_instance *uf_ggml_instance_for(uf_ggml_engine *engine, uint32_t backend, uf_error *error)
{
    if (hmgeti(engine->instances, backend) < 0) {
        uf_ggml_instance fresh = {backend, .device = uf_ggml_device_for_backend(engine, backend)};
        fresh.backend = engine->build.backend_dev_init(fresh.device, NULL);
        if (!fresh.backend) {
            uf_error_set(error, UF_CANNOT_RUN, "ggml cannot start %s",
                         engine->build.abi.backend_dev_name(fresh.device));
            return NULL;
        }
        uf_function set = uf_ggml_extension(engine, fresh.device, "ggml_backend_cpu_set_use_ref");
        if (set && backend == UF_BACKEND_REFERENCE)
            ((void (*)(gg_backend *, bool))set)(fresh.backend, true);
        hmputs(engine->instances, fresh);
    }
    return hmgetp(engine->instances, backend);
}

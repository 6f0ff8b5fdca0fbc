// The builtin engine: graphs on our own kernels. Every split runs on the one device.
#include "replay/engines/builtin/builtin.h"

#include "core/base/containers.h"
#include "kernels/variants.h"
#include "replay/engines/builtin/tracer.h"

#include <inttypes.h>

// Attention's graphs change as the context grows, so their number is unbounded.
enum { MOST_CACHED = 256 };

typedef struct plan_key {
    uint64_t graph;
    int32_t first, count;
} plan_key;

typedef struct prepared {
    uf_command_list command_list;
    uf_plan *plan; // NULL if there is nothing to do
} prepared;

typedef struct builtin {
    uf_engine base;
    uf_arena arena;
    uf_report *report;
    bool unfused;
    bool timestamps;
    uf_swap *swaps;
    uf_planner planner;
    uf_tracer *tracer;
    struct {
        plan_key key;
        prepared value;
    } * cache;          // an stb_ds map
    prepared transient; // the last plan of a graph without a hash
    uf_timing *times;
    struct {
        char *key;
        bool value;
    } * kernel_names; // keeps the names in `times` alive
    uf_fusion_counts counts;
} builtin;

static builtin *self(uf_engine *engine)
{
    return (builtin *)engine;
}

uf_planner *uf_builtin_planner(uf_engine *engine)
{
    return &self(engine)->planner;
}

static void free_prepared(prepared *entry)
{
    uf_plan_free(entry->plan);
    uf_command_list_free(&entry->command_list);
    *entry = (prepared){0};
}

static void empty_cache(builtin *b)
{
    for (size_t i = 0; i < hmlenu(b->cache); i++)
        free_prepared(&b->cache[i].value);
    hmfree(b->cache);
}

static void note_counts(builtin *b)
{
    const char *list = "";
    for (int i = 0; i < UF_FUSION_COUNT; i++) {
        uint64_t fired = b->counts.fired[i], blocked = b->counts.blocked[i];
        if (fired || blocked)
            list = uf_arena_printf(&b->arena, "%s%s%s %" PRIu64, list, *list ? ", " : "",
                                   uf_builtin_fusion_name((uf_builtin_fusion)i), fired);
        if (blocked)
            list = uf_arena_printf(&b->arena, "%s (%" PRIu64 " blocked)", list, blocked);
    }
    if (*list && b->report)
        uf_report_note(b->report, "fusions of the builtin engine: %s", list);
    // Unfused, it may be running beside recorded commands that the swap was meant for.
    const char *unused = b->planner.gpu && !b->unfused ? uf_gpu_unused_swap(b->planner.gpu) : NULL;
    if (unused && b->report)
        uf_report_note(
            b->report,
            "with fusion on, the builtin engine never dispatched %s, which --kernel replaces",
            unused);
}

static void close_engine(uf_engine *engine)
{
    builtin *b = self(engine);
    note_counts(b);
    empty_cache(b);
    free_prepared(&b->transient);
    uf_gpu_close(b->planner.gpu);
    uf_tracer_close(b->tracer);
    hmfree(b->planner.pipelines);
    arrfree(b->times);
    shfree(b->kernel_names);
    uf_arena_free(&b->arena);
    free(b);
}

static bool wait_for_device(uf_engine *engine, uf_error *error)
{
    if (!uf_gpu_wait(self(engine)->planner.gpu, error))
        return false;
    uf_tracer_idle(self(engine)->tracer);
    return true;
}

static void release_buffer(uf_engine *engine, uint32_t buffer)
{
    // A lost device shows again in the next call that can fail.
    wait_for_device(engine, &(uf_error){0});
    uf_tracer_release(self(engine)->tracer, buffer);
    uf_gpu_release(self(engine)->planner.gpu, buffer);
}

static bool alloc_buffer(uf_engine *engine, const uf_buffer *buffer, uf_error *error)
{
    builtin *b = self(engine);
    if (buffer->scratch) // which serves only the recorded commands
        return true;
    release_buffer(engine, buffer->id);
    uf_gpu *gpu = b->planner.gpu;
    uf_buffer padded = *buffer;
    bool mapped;
    if (!uf_gpu_reserve(gpu, buffer->id, buffer->size, &mapped, error))
        return false;
    padded.size = uf_gpu_buffer_size(gpu, buffer->id);
    uf_tracer_alloc(b->tracer, &padded, uf_gpu_buffer_handle(gpu, buffer->id), !mapped);
    return uf_gpu_clear(gpu, buffer->id, error);
}

static bool write_bytes(uf_engine *engine, uf_range range, const void *bytes, uf_error *error)
{
    if (!wait_for_device(engine, error))
        return false;
    uf_tracer_write(self(engine)->tracer, range, bytes);
    return uf_gpu_write(self(engine)->planner.gpu, range, bytes, error);
}

static bool read_bytes(uf_engine *engine, uf_range range, void *bytes, uf_error *error)
{
    if (!wait_for_device(engine, error))
        return false;
    uf_tracer_read(self(engine)->tracer, range, bytes);
    bool ok = uf_gpu_read(self(engine)->planner.gpu, range, bytes, error);
    uf_tracer_idle(self(engine)->tracer);
    return ok;
}

static bool copy_bytes(uf_engine *engine, uf_range from, uf_range to, uf_error *error)
{
    uf_command copy = {.kind = UF_COMMAND_COPY, .ranges = (uf_range[]){from, to}, .range_count = 2};
    if (!wait_for_device(engine, error))
        return false;
    uf_tracer_copy(self(engine)->tracer, from, to);
    return uf_gpu_run(self(engine)->planner.gpu, &copy, 1, error) && wait_for_device(engine, error);
}

// What the scheduler moves between backends stays on the device, and a recording shows it as a
// copy.
static bool handle_event(uf_engine *engine, const uf_step *step, const uf_event *event, void *bytes,
                         bool *done, uf_error *error)
{
    uf_range other = {event->other.buffer, event->other.offset, event->range.size};
    uf_tracer_event(self(engine)->tracer, step, event);
    *done = (event->kind == UF_EVENT_COPY || event->kind == UF_EVENT_READ) && other.buffer &&
            !uf_ranges_meet(event->range, other);
    if (!*done)
        return true;
    if (event->kind == UF_EVENT_COPY)
        return copy_bytes(engine, other, event->range, error);
    return copy_bytes(engine, event->range, other, error) &&
           read_bytes(engine, event->range, bytes, error);
}

static bool supports(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return uf_planner_supports(&self(engine)->planner, slice, error);
}

static bool make_plan(builtin *b, prepared *entry, uf_error *error)
{
    size_t count = arrlenu(entry->command_list.commands);
    if (count)
        entry->plan =
            uf_plan_prepare(b->planner.gpu, entry->command_list.commands, count,
                            b->timestamps ? UF_TIMESTAMPS_EACH : UF_TIMESTAMPS_NONE, error);
    return !count || entry->plan;
}

static bool prepare(builtin *b, const uf_slice *slice, prepared *entry, uf_error *error)
{
    if (uf_planner_plan(&b->planner, slice, &entry->command_list, error) &&
        make_plan(b, entry, error))
        return true;
    free_prepared(entry);
    return false;
}

static const prepared *plan_for(builtin *b, const uf_slice *slice, uf_error *error)
{
    plan_key key = {slice->graph->hash, slice->first, slice->count};
    if (!key.graph) {
        free_prepared(&b->transient);
        return prepare(b, slice, &b->transient, error) ? &b->transient : NULL;
    }
    if (hmgeti(b->cache, key) < 0) {
        prepared entry = {0};
        if (!prepare(b, slice, &entry, error))
            return NULL;
        if (hmlenu(b->cache) >= MOST_CACHED)
            empty_cache(b);
        hmput(b->cache, key, entry);
    }
    return &hmgetp(b->cache, key)->value;
}

static bool collect_times(builtin *b, const prepared *entry, uf_error *error)
{
    size_t count = arrlenu(entry->command_list.commands);
    double whole, *each = uf_alloc(count, sizeof *each);
    bool ok = uf_plan_times(entry->plan, &whole, each, error);
    for (size_t i = 0; ok && i < count; i++) {
        uf_timing timing = entry->command_list.served[i];
        if (!timing.kernel)
            continue;
        shput(b->kernel_names, timing.kernel, true);
        timing.kernel = shgetp(b->kernel_names, timing.kernel)->key;
        timing.seconds = each[i];
        arrput(b->times, timing);
    }
    free(each);
    return ok;
}

static bool submit(builtin *b, const uf_slice *slice, const prepared *entry, uf_error *error)
{
    for (int i = 0; i < UF_FUSION_COUNT; i++) {
        b->counts.fired[i] += entry->command_list.counts.fired[i];
        b->counts.blocked[i] += entry->command_list.counts.blocked[i];
    }
    uf_tracer_split(b->tracer, slice);
    bool ok = !entry->plan || (uf_plan_submit(entry->plan, error) &&
                               (!b->timestamps || collect_times(b, entry, error)));
    uf_tracer_split_end(b->tracer, ok);
    return ok;
}

static bool run_slice(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    const prepared *entry = plan_for(self(engine), slice, error);
    return entry && submit(self(engine), slice, entry, error);
}

bool uf_builtin_run_commands(uf_engine *engine, const uf_slice *slice,
                             uf_command_list *command_list, uf_error *error)
{
    builtin *b = self(engine);
    free_prepared(&b->transient);
    b->transient.command_list = *command_list;
    *command_list = (uf_command_list){0};
    return make_plan(b, &b->transient, error) && submit(b, slice, &b->transient, error);
}

static bool take_times(uf_engine *engine, uf_timing **times, uf_error *error)
{
    builtin *b = self(engine);
    for (size_t i = 0; i < arrlenu(b->times); i++)
        arrput(*times, b->times[i]);
    arrclear(b->times);
    return wait_for_device(engine, error);
}

static const uf_engine_calls calls = {
    .close = close_engine,
    .alloc = alloc_buffer,
    .release = release_buffer,
    .write = write_bytes,
    .read = read_bytes,
    .supports = supports,
    .run = run_slice,
    .wait = wait_for_device,
    .event = handle_event,
    .take_times = take_times,
};

static bool open_device(builtin *b, const uf_engine_setup *setup, bool staged, uf_error *error)
{
    // VK_SUBGROUP_FEATURE_BASIC_BIT, _ARITHMETIC_BIT and _SHUFFLE_BIT.
    enum { SUBGROUP_OPERATIONS = 0x1 | 0x4 | 0x10 };
    uf_planner *planner = &b->planner;
    planner->gpu = uf_gpu_open(
        &(uf_gpu_setup){.options = setup->options, .swaps = b->swaps, .staged = staged}, error);
    if (!planner->gpu)
        return false;
    planner->device = *uf_gpu_describe(planner->gpu);
    b->base.device = planner->device.name;
    if (!planner->device.storage16)
        return uf_fail(error, UF_CANNOT_RUN, "%s lacks storageBuffer16BitAccess", b->base.device);
    if (~planner->device.subgroup_operations & SUBGROUP_OPERATIONS)
        return uf_fail(error, UF_CANNOT_RUN, "%s lacks subgroup arithmetic or shuffles",
                       b->base.device);
    b->tracer = uf_tracer_open(b->base.device, planner->device.offset_alignment);
    return true;
}

static bool read_options(builtin *b, const uf_replay_options *options, uf_error *error)
{
    uf_planner *planner = &b->planner;
    planner->fusion_options.extra_uses = options->unfused_nodes;
    planner->fusion_options.extra_use_count = options->unfused_node_count;
    return uf_builtin_fusions_parse(options->no_fuse, &planner->fusion_options.disabled, error) &&
           (!options->variant ||
            uf_variant_parse(&b->arena, options->variant, b->swaps, &planner->variant_kernel,
                             &planner->variant_mask, error));
}

uf_engine *uf_builtin_open(const uf_engine_setup *setup, bool staged, uf_error *error)
{
    builtin *b = uf_alloc(1, sizeof *b);
    b->base = (uf_engine){.calls = &calls, .id = UF_ENGINE_BUILTIN};
    b->unfused = setup->unfused;
    b->report = setup->repeating ? NULL : setup->report;
    b->timestamps = setup->timestamps;
    b->planner.fusion_options =
        (uf_fusion_options){&b->planner.device, setup->unfused ? UINT32_MAX : 0, NULL, 0};
    b->planner.log = setup->options && setup->options->verbose && !setup->repeating ? stderr : NULL;
    sh_new_arena(b->kernel_names);
    b->swaps = uf_setup_swaps(&b->arena, setup, error);
    if (b->swaps && (!setup->options || read_options(b, setup->options, error)) &&
        open_device(b, setup, staged, error))
        return &b->base;
    close_engine(&b->base);
    return NULL;
}

uf_engine *uf_builtin_engine_open(const uf_engine_setup *setup, uf_error *error)
{
    return uf_builtin_open(setup, false, error);
}

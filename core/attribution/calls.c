#include "core/attribution/calls.h"

#include "core/base/containers.h"
#include "core/base/hash.h"

// A backend has a handful of scratch buffers, so few writes to them are live at once.
enum { MAX_LIVE_WRITES = 64 };

typedef struct dispatch {
    const uf_kernel *kernel;
    int32_t named_by;
    uf_argument *arguments;
    int32_t argument_count;
    int32_t call;     // if it writes a tensor
    int32_t taken_by; // the first dispatch to read the scratch that it wrote, or to add to it
} dispatch;

typedef struct scratch_write {
    uf_range range;
    int32_t writer;
} scratch_write;

typedef struct gatherer {
    uf_arena *arena;
    const uf_catalog *catalog;
    const uf_step *step;
    const int32_t *commands;
    dispatch *dispatches;
    scratch_write *live;
    struct {
        uint64_t key;
        int32_t value;
    } * latest; // call, by the hash of its dispatch
    uf_kernel_calls result;
} gatherer;

uint64_t uf_hash_dispatch(const uf_command *command)
{
    uint64_t hash = uf_hash_more(command->pipeline, command->groups, sizeof command->groups);
    for (uint32_t i = 0; i < command->range_count; i++) {
        const uf_range *range = &command->ranges[i];
        uint64_t words[] = {range->buffer, range->offset, range->size};
        hash = uf_hash_more(hash, words, sizeof words);
    }
    return command->push_size ? uf_hash_more(hash, command->push, command->push_size) : hash;
}

// Takes over the tensor inputs of whoever filled the scratch that dispatch `at` reads.
static void inherit(gatherer *g, int32_t at, uf_range range, uf_kernel_call *call)
{
    dispatch *reader = &g->dispatches[at];
    for (ptrdiff_t i = arrlen(g->live) - 1; i >= 0; i--) {
        dispatch *writer = &g->dispatches[g->live[i].writer];
        if (!uf_ranges_meet(g->live[i].range, range))
            continue;
        if (writer->call != UF_NO_CALL) {
            if (g->live[i].range.offset == range.offset && call->fed_by == UF_NO_CALL)
                call->fed_by = writer->call;
            continue;
        }
        if (writer->taken_by == UF_NO_CALL)
            writer->taken_by = at;
        if (reader->kernel->known && !reader->kernel->op_count && writer->kernel->op_count) {
            reader->kernel = writer->kernel;
            reader->named_by = writer->named_by;
        }
        for (int32_t k = 0; k < writer->argument_count; k++)
            if (reader->argument_count < UF_MAX_ARGUMENTS) {
                reader->arguments[reader->argument_count] = writer->arguments[k];
                reader->arguments[reader->argument_count++].optional = true;
            }
    }
}

static void note_scratch_write(gatherer *g, int32_t at, uf_range range)
{
    uint32_t pipeline = g->step->commands[g->commands[at]].pipeline;
    for (ptrdiff_t i = arrlen(g->live) - 1; i >= 0; i--) {
        int32_t earlier = g->live[i].writer;
        if (!uf_ranges_meet(g->live[i].range, range))
            continue;
        // A product that is too large for one dispatch fills its scratch in several.
        if (g->dispatches[earlier].taken_by == UF_NO_CALL && earlier != at &&
            g->step->commands[g->commands[earlier]].pipeline == pipeline)
            g->dispatches[earlier].taken_by = at;
        arrdel(g->live, i);
    }
    if (arrlen(g->live) == MAX_LIVE_WRITES)
        arrdel(g->live, 0);
    arrput(g->live, ((scratch_write){range, at}));
}

static void add_call(gatherer *g, int32_t at, uf_kernel_call call)
{
    dispatch *d = &g->dispatches[at];
    uint64_t hash = uf_hash_dispatch(&g->step->commands[g->commands[at]]);
    d->call = g->result.count++;
    call.command = g->commands[at];
    call.named_by = d->named_by;
    call.kernel = d->kernel;
    call.arguments = d->arguments;
    call.argument_count = d->argument_count;
    call.duplicate = hmget(g->latest, hash);
    hmput(g->latest, hash, d->call);
    g->result.calls[d->call] = call;
}

static void gather(gatherer *g, int32_t at)
{
    const uf_command *command = &g->step->commands[g->commands[at]];
    dispatch *d = &g->dispatches[at];
    const uf_device *device = uf_find_device(g->catalog, d->kernel->pipeline->device);
    uf_command_accesses accesses;
    uf_accesses_of(g->catalog, command, d->kernel, &accesses);
    const uf_command_access *first = accesses.slots, *end = first + accesses.count;
    uf_kernel_call call = {.alignment = accesses.alignment, .fed_by = UF_NO_CALL};
    uf_argument arguments[UF_MAX_ARGUMENTS];
    d->arguments = arguments;
    bool writes_scratch = false, writes_tensor = false;
    for (const uf_command_access *a = first; a < end; a++) {
        call.uses_scratch |= a->scratch;
        *(a->scratch ? &writes_scratch : &writes_tensor) |= a->writes;
        if (a->scratch || !(a->reads || a->writes))
            continue;
        uf_range range = a->range;
        bool open = a->extent_known &&
                    (range.offset + range.size >= uf_find_buffer(g->catalog, range.buffer)->size ||
                     (device && range.size == device->max_binding_size));
        // Some kernels fill their spare slots with the whole buffer of the first binding.
        bool padding = open && a > first && !range.offset && range.buffer == first->range.buffer;
        arguments[d->argument_count++] =
            (uf_argument){range, a->reads, a->writes, a->extent_known, open, padding};
    }
    for (const uf_command_access *a = first; a < end; a++)
        if (a->scratch && a->reads)
            inherit(g, at, a->range, &call);
    d->arguments =
        uf_arena_copy(g->arena, arguments, (size_t)d->argument_count * sizeof *arguments);
    if (writes_tensor || !writes_scratch)
        add_call(g, at, call);
    for (const uf_command_access *a = first; a < end; a++)
        if (a->scratch && a->writes)
            note_scratch_write(g, at, a->range);
}

uf_kernel_calls uf_gather_calls(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                                const uf_kernel *const *kernels, const int32_t *dispatches,
                                int32_t count)
{
    gatherer g = {arena, catalog, step, dispatches, .dispatches = UF_NEW(arena, dispatch, count)};
    g.result.calls = UF_NEW(arena, uf_kernel_call, count);
    g.result.call_of = UF_NEW(arena, int32_t, step->command_count);
    hmdefault(g.latest, UF_NO_CALL);
    for (int32_t i = 0; i < count; i++) {
        g.dispatches[i] = (dispatch){.kernel = kernels[dispatches[i]],
                                     .named_by = dispatches[i],
                                     .call = UF_NO_CALL,
                                     .taken_by = UF_NO_CALL};
        if (g.dispatches[i].kernel)
            gather(&g, i);
    }
    for (int32_t i = 0; i < step->command_count; i++)
        g.result.call_of[i] = UF_NO_CALL;
    for (int32_t i = count - 1; i >= 0; i--) {
        dispatch *d = &g.dispatches[i];
        if (d->call == UF_NO_CALL && d->taken_by != UF_NO_CALL)
            d->call = g.dispatches[d->taken_by].call;
        g.result.call_of[dispatches[i]] = d->call;
    }
    arrfree(g.live);
    hmfree(g.latest);
    return g.result;
}

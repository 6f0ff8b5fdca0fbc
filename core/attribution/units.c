#include "core/attribution/units.h"

#include "core/base/containers.h"
#include "core/base/hash.h"

// A backend has a handful of scratch buffers, so few writes to them are live at once.
enum { MAX_LIVE_WRITES = 64 };

typedef struct dispatch {
    const uf_kernel *kernel;
    int32_t named_by;
    uf_evidence *evidence;
    int32_t evidence_count;
    int32_t unit;     // if it writes a tensor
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
    uf_kernel **kernels; // per pipeline of the catalog, described at first use
    scratch_write *live;
    struct {
        uint64_t key;
        int32_t value;
    } * latest; // unit, by the hash of its dispatch
    uf_units result;
} gatherer;

static const uf_kernel *kernel_of(gatherer *g, const uf_pipeline *pipeline)
{
    uf_kernel **kernel = &g->kernels[pipeline - g->catalog->pipelines];
    if (!*kernel) {
        *kernel = UF_NEW(g->arena, uf_kernel, 1);
        **kernel = uf_kernel_describe(pipeline->name);
    }
    return *kernel;
}

static uint64_t hash_dispatch(const uf_command *command)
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
static void inherit(gatherer *g, int32_t at, uf_range range, uf_unit *unit)
{
    dispatch *reader = &g->dispatches[at];
    for (ptrdiff_t i = arrlen(g->live) - 1; i >= 0; i--) {
        dispatch *writer = &g->dispatches[g->live[i].writer];
        if (!uf_ranges_meet(g->live[i].range, range))
            continue;
        if (writer->unit != UF_NO_UNIT) {
            if (g->live[i].range.offset == range.offset && unit->fed_by == UF_NO_UNIT)
                unit->fed_by = writer->unit;
            continue;
        }
        if (writer->taken_by == UF_NO_UNIT)
            writer->taken_by = at;
        if (reader->kernel->known && !reader->kernel->op_count && writer->kernel->op_count) {
            reader->kernel = writer->kernel;
            reader->named_by = writer->named_by;
        }
        for (int32_t k = 0; k < writer->evidence_count; k++)
            if (reader->evidence_count < UF_MAX_EVIDENCE) {
                reader->evidence[reader->evidence_count] = writer->evidence[k];
                reader->evidence[reader->evidence_count++].optional = true;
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
        if (g->dispatches[earlier].taken_by == UF_NO_UNIT && earlier != at &&
            g->step->commands[g->commands[earlier]].pipeline == pipeline)
            g->dispatches[earlier].taken_by = at;
        arrdel(g->live, i);
    }
    if (arrlen(g->live) == MAX_LIVE_WRITES)
        arrdel(g->live, 0);
    arrput(g->live, ((scratch_write){range, at}));
}

static void add_unit(gatherer *g, int32_t at, uf_unit unit)
{
    dispatch *d = &g->dispatches[at];
    uint64_t hash = hash_dispatch(&g->step->commands[g->commands[at]]);
    d->unit = g->result.count++;
    unit.command = g->commands[at];
    unit.named_by = d->named_by;
    unit.kernel = d->kernel;
    unit.evidence = d->evidence;
    unit.evidence_count = d->evidence_count;
    unit.twin = hmget(g->latest, hash);
    hmput(g->latest, hash, d->unit);
    g->result.units[d->unit] = unit;
}

static void gather(gatherer *g, int32_t at, const uf_pipeline *pipeline)
{
    const uf_command *command = &g->step->commands[g->commands[at]];
    const uf_device *device = uf_find_device(g->catalog, pipeline->device);
    uf_evidence evidence[UF_MAX_EVIDENCE];
    dispatch *d = &g->dispatches[at];
    d->kernel = kernel_of(g, pipeline);
    d->evidence = evidence;
    uint32_t reads = uf_kernel_reads(d->kernel, pipeline, command);
    uint32_t writes = uf_kernel_writes(d->kernel, pipeline, command), scratch = 0;
    uint32_t slots = UF_MIN(command->range_count, (uint32_t)UF_MAX_BINDINGS);
    for (uint32_t i = 0; i < slots; i++) {
        uf_range range = command->ranges[i];
        const uf_buffer *buffer = uf_find_buffer(g->catalog, range.buffer);
        if (!buffer || !((reads | writes) >> i & 1))
            continue;
        if (buffer->scratch) {
            scratch |= 1U << i;
            continue;
        }
        bool open = range.offset + range.size >= buffer->size ||
                    (device && range.size == device->max_binding_size);
        bool origin = open && i > 0 && !range.offset && range.buffer == command->ranges[0].buffer;
        evidence[d->evidence_count++] =
            (uf_evidence){range, reads >> i & 1, writes >> i & 1, open, origin};
    }

    uf_unit unit = {.alignment = device ? UF_MAX(device->offset_alignment, 1) : 1,
                    .fed_by = UF_NO_UNIT,
                    .uses_scratch = scratch != 0};
    for (uint32_t i = 0; i < slots; i++)
        if ((scratch & reads) >> i & 1)
            inherit(g, at, command->ranges[i], &unit);
    d->evidence = uf_arena_copy(g->arena, evidence, (size_t)d->evidence_count * sizeof *evidence);
    if (!writes || (writes & ~scratch))
        add_unit(g, at, unit);
    for (uint32_t i = 0; i < slots; i++)
        if ((scratch & writes) >> i & 1)
            note_scratch_write(g, at, command->ranges[i]);
}

uf_units uf_gather_units(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                         const int32_t *dispatches, int32_t count)
{
    gatherer g = {arena, catalog, step, dispatches, .dispatches = UF_NEW(arena, dispatch, count)};
    g.kernels = UF_NEW(arena, uf_kernel *, catalog->pipeline_count);
    g.result.units = UF_NEW(arena, uf_unit, count);
    g.result.unit_of = UF_NEW(arena, int32_t, step->command_count);
    hmdefault(g.latest, UF_NO_UNIT);
    for (int32_t i = 0; i < count; i++) {
        g.dispatches[i] =
            (dispatch){.named_by = dispatches[i], .unit = UF_NO_UNIT, .taken_by = UF_NO_UNIT};
        const uf_pipeline *pipeline =
            uf_find_pipeline(catalog, step->commands[dispatches[i]].pipeline);
        if (pipeline)
            gather(&g, i, pipeline);
    }
    for (int32_t i = 0; i < step->command_count; i++)
        g.result.unit_of[i] = UF_NO_UNIT;
    for (int32_t i = count - 1; i >= 0; i--) {
        dispatch *d = &g.dispatches[i];
        if (d->unit == UF_NO_UNIT && d->taken_by != UF_NO_UNIT)
            d->unit = g.dispatches[d->taken_by].unit;
        g.result.unit_of[dispatches[i]] = d->unit;
    }
    arrfree(g.live);
    hmfree(g.latest);
    return g.result;
}

// usage: mutate_traces SEED MUTANTS_PER_GRAPH TRACE...
// Breaks one thing at a time in healthy traces, and compares the checker's verdict on each mutant
// with that of a byte-by-byte simulation. Prints the disagreements, then the counts as JSON.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/check/check.h"
#include "tests/support/simulation.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct mutant {
    uf_arena arena;
    uint64_t *seed;
    const uf_catalog *catalog;
    const uf_step *healthy;
    const uf_attribution *attribution;
    const simulation *sim;
    uf_graph *layout;
    int32_t *run_order; // healthy indices
    sim_command *commands;
    const char *change;
} mutant;

static int32_t pick(mutant *m, int64_t count)
{
    return (int32_t)(uf_random(m->seed) % (uint64_t)UF_MAX(count, 1));
}

static sim_command barrier_in(int32_t submit)
{
    return (sim_command){
        {UF_COMMAND_BARRIER, .barrier = {0x1800, 0x1800, 0x1860, 0x1860}}, -1, submit};
}

static int32_t pick_command(mutant *m, uf_command_kind kind)
{
    int32_t at = pick(m, arrlen(m->commands));
    if (m->commands[at].command.kind != kind)
        return -1;
    const uf_pipeline *pipeline = uf_find_pipeline(m->catalog, m->commands[at].command.pipeline);
    m->change = uf_arena_printf(&m->arena, "command %d %s", at, pipeline ? pipeline->name : "");
    return at;
}

static bool drop_command(mutant *m, uf_command_kind kind)
{
    int32_t at = pick_command(m, kind);
    if (at >= 0)
        arrdel(m->commands, at);
    return at >= 0;
}

static bool drop_barrier(mutant *m)
{
    return drop_command(m, UF_COMMAND_BARRIER);
}

static bool drop_dispatch(mutant *m)
{
    return drop_command(m, UF_COMMAND_DISPATCH);
}

static bool double_dispatch(mutant *m)
{
    int32_t at = pick_command(m, UF_COMMAND_DISPATCH);
    if (at < 0)
        return false;
    sim_command twin = m->commands[at];
    arrins(m->commands, at + 1, twin);
    if (pick(m, 2))
        arrins(m->commands, at + 1, barrier_in(twin.submit));
    return true;
}

static bool same_split(const uf_step *step, int32_t first, int32_t last)
{
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if (e->kind == UF_EVENT_SPLIT && first >= e->first && last < e->first + e->count)
            return true;
    return false;
}

// Moves a group behind the next, with its commands, and fences both so that only the order counts.
static bool swap_nodes(mutant *m)
{
    const uf_group *a = &m->attribution->groups[pick(m, m->attribution->group_count - 1)],
                   *b = a + 1;
    int32_t first = a->nodes[0], last = b->nodes[b->node_count - 1];
    if (!same_split(m->healthy, first, last))
        return false;
    for (int32_t i = 0; i <= last - first; i++)
        m->run_order[first + i] = first + (i + a->node_count) % (last - first + 1);

    int32_t from = a->commands[0], end = b->commands[b->command_count - 1] + 1;
    int32_t submit = m->commands[end - 1].submit;
    sim_command *swapped = NULL;
    for (int32_t c = 0; c < from; c++)
        arrput(swapped, m->commands[c]);
    for (const uf_group *group = b; group; group = group == b ? a : NULL) {
        arrput(swapped, barrier_in(submit));
        for (int32_t c = group->commands[0]; c <= group->commands[group->command_count - 1]; c++) {
            arrput(swapped, m->commands[c]);
            arrlast(swapped).submit = submit;
        }
    }
    arrput(swapped, barrier_in(submit));
    for (int32_t c = end; c < arrlen(m->commands); c++)
        arrput(swapped, m->commands[c]);
    arrfree(m->commands);
    m->commands = swapped;
    m->change =
        uf_arena_printf(&m->arena, "nodes %d to %d, commands %d to %d", first, last, from, end - 1);
    return true;
}

// Whether a binding starts at one of the tensors; `owned` then says whether `node` owns that.
static bool starts_at(const mutant *m, uf_range range, const int32_t *tensors, int32_t node,
                      bool *owned)
{
    const uf_graph *graph = m->healthy->graph;
    for (; *tensors != UF_NO_TENSOR; tensors++) {
        const uf_tensor *t = &graph->tensors[*tensors];
        uint64_t alignment = m->catalog->devices[0].offset_alignment;
        if (t->buffer == range.buffer && t->offset - t->offset % alignment == range.offset) {
            *owned = uf_owner(graph, *tensors) == node;
            return true;
        }
    }
    return false;
}

static void rebind(mutant *m, sim_command *c, int32_t node, uint64_t shift)
{
    const uf_pipeline *pipeline = uf_find_pipeline(m->catalog, c->command.pipeline);
    uf_kernel kernel = uf_kernel_describe(&uf_vulkan_profile, pipeline->name);
    kernel.pipeline = pipeline;
    uf_command_accesses accesses;
    uf_accesses_of(m->catalog, &c->command, &kernel, &accesses);
    uf_range *ranges =
        uf_arena_copy(&m->arena, c->command.ranges, c->command.range_count * sizeof *ranges);
    for (uint32_t slot = 0; slot < accesses.count; slot++) {
        bool written = accesses.slots[slot].writes, owned = false;
        if (!starts_at(m, ranges[slot], sim_tensors(m->sim, c->origin, written), node, &owned))
            starts_at(m, ranges[slot], sim_tensors(m->sim, c->origin, !written), node, &owned);
        if (!owned)
            continue;
        uint64_t size = uf_find_buffer(m->catalog, ranges[slot].buffer)->size;
        bool open = ranges[slot].offset + ranges[slot].size == size;
        ranges[slot].offset += shift;
        ranges[slot].size -=
            open && size - ranges[slot].offset > uf_span(&m->layout->tensors[node]) ? shift : 0;
    }
    c->command.ranges = ranges;
}

static bool is_transferred(const uf_step *step, const uf_tensor *tensor)
{
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if ((e->kind == UF_EVENT_READ && uf_ranges_meet(e->range, uf_tensor_range(tensor))) ||
            (e->kind == UF_EVENT_COPY && uf_ranges_meet(e->other, uf_tensor_range(tensor))))
            if (strstr(e->name, tensor->name))
                return true;
    return false;
}

// Puts an output on, or a little before or after, an input of its own group or of one soon after.
static bool shift_output(mutant *m)
{
    const uf_attribution *attribution = m->attribution;
    int32_t at = pick(m, attribution->group_count), other = at + pick(m, 2) * pick(m, 4);
    const uf_group *group = &attribution->groups[at];
    int32_t node = uf_owner(m->layout, group->outputs[pick(m, group->output_count)]);
    if (other >= attribution->group_count || node < group->nodes[0] ||
        node >= m->layout->node_count)
        return false;
    const int32_t *inputs = sim_tensors(m->sim, attribution->groups[other].commands[0], false);
    int32_t count = 0;
    while (inputs[count] != UF_NO_TENSOR)
        count++;
    const uf_tensor *output = &m->healthy->graph->tensors[node];
    const uf_tensor *input = count ? &m->layout->tensors[inputs[pick(m, count)]] : NULL;
    if (!input || input->buffer != output->buffer || is_transferred(m->healthy, output))
        return false;

    uint64_t alignment = m->catalog->devices[0].offset_alignment, size = uf_span(output);
    uint64_t places[] = {input->offset,
                         input->offset + alignment * (1 + (uint64_t)pick(m, 4)),
                         input->offset - alignment * (1 + (uint64_t)pick(m, 4)),
                         input->offset + uf_span(input) - 1,
                         input->offset - size + alignment,
                         sim_used(m->sim, output->buffer) + alignment};
    uint64_t offset = places[pick(m, UF_COUNT(places))] / alignment * alignment;
    uint64_t room = sim_room(m->sim, output->buffer);
    if (offset == output->offset || offset > room || size > room - offset)
        return false;
    for (int32_t i = 0; i < m->layout->tensor_count; i++)
        if (uf_owner(m->layout, i) == node)
            m->layout->tensors[i].offset += offset - output->offset;
    for (ptrdiff_t c = 0; c < arrlen(m->commands); c++)
        if (m->commands[c].command.kind == UF_COMMAND_DISPATCH)
            rebind(m, &m->commands[c], node, offset - output->offset);
    m->change = uf_arena_printf(&m->arena, "node %d %s from %" PRIu64 " to %" PRIu64, node,
                                output->op_name, output->offset, offset);
    return true;
}

static struct mutation {
    const char *name;
    bool (*apply)(mutant *m);
    int harmful, harmless, missed, false_alarms, kinds[UF_KIND_COUNT];
} mutations[] = {
    {"drop_barrier", .apply = drop_barrier},       {"drop_dispatch", .apply = drop_dispatch},
    {"double_dispatch", .apply = double_dispatch}, {"swap_nodes", .apply = swap_nodes},
    {"shift_output", .apply = shift_output},
};

static uf_graph *reordered_graph(mutant *m)
{
    const uf_graph *layout = m->layout;
    uf_graph *graph = uf_graph_copy(&m->arena, layout);
    int32_t *now = UF_NEW(&m->arena, int32_t, layout->tensor_count + 1) + 1;
    for (int32_t i = -1; i < layout->tensor_count; i++)
        now[i >= 0 && i < layout->node_count ? m->run_order[i] : i] = i;
    for (int32_t i = 0; i < layout->tensor_count; i++) {
        uf_tensor *tensor = &graph->tensors[now[i]];
        *tensor = layout->tensors[i];
        tensor->root = now[tensor->root];
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            tensor->src[slot] = now[tensor->src[slot]];
    }
    for (int32_t i = 0; i < layout->node_count; i++)
        graph->program_order[i] = now[layout->program_order[i]];
    graph->hash = 0;
    return graph;
}

static uf_step to_step(mutant *m)
{
    uf_step step = *m->healthy;
    step.graph = reordered_graph(m);
    step.events =
        uf_arena_copy(&m->arena, step.events, (size_t)step.event_count * sizeof(uf_event));
    step.commands = UF_NEW(&m->arena, uf_command, arrlenu(m->commands));
    step.command_count = 0;
    for (int32_t e = 0; e < step.event_count; e++) {
        if (step.events[e].kind != UF_EVENT_SUBMIT)
            continue;
        step.events[e].first = step.command_count;
        for (; step.command_count < arrlen(m->commands) &&
               m->commands[step.command_count].submit == e;
             step.command_count++)
            step.commands[step.command_count] = m->commands[step.command_count].command;
        step.events[e].count = step.command_count - step.events[e].first;
    }
    return step;
}

static void start(mutant *m)
{
    const uf_step *step = m->healthy;
    uf_arena_free(&m->arena);
    m->layout = uf_graph_copy(&m->arena, step->graph);
    m->run_order = UF_NEW(&m->arena, int32_t, step->graph->node_count);
    for (int32_t i = 0; i < step->graph->node_count; i++)
        m->run_order[i] = i;
    arrclear(m->commands);
    for (int32_t e = 0; e < step->event_count; e++)
        for (int32_t k = 0; step->events[e].kind == UF_EVENT_SUBMIT && k < step->events[e].count;
             k++) {
            int32_t c = step->events[e].first + k;
            arrput(m->commands, ((sim_command){step->commands[c], c, e}));
        }
}

static void judge(mutant *m, simulation *sim, struct mutation *mutation)
{
    const char *harm = sim_harm(sim, m->layout, m->commands, arrlenu(m->commands));
    uf_step step = to_step(m);
    uf_report report = {0};
    uf_check_step(m->catalog, &step, &report);
    const uf_finding *found = arrlen(report.findings) ? report.findings : NULL;
    ++*(harm ? &mutation->harmful : &mutation->harmless);
    if (found)
        mutation->kinds[found->kind]++;
    if (!harm != !found) {
        ++*(harm ? &mutation->missed : &mutation->false_alarms);
        fprintf(stderr, "%s graph %" PRIu64 ": %s, %s: %s: %s\n", m->catalog->path, step.number,
                mutation->name, m->change, harm ? "missed" : "false alarm",
                harm ? harm : found->message);
    }
    uf_report_free(&report);
}

static bool mutate_step(const uf_catalog *catalog, const uf_step *step, uint64_t *seed, long count)
{
    uf_arena arena = {0};
    mutant m = {.seed = seed, .catalog = catalog, .healthy = step};
    m.attribution = uf_attribute(&arena, catalog, step);
    const char *harm = m.attribution->unattributed ? "a command is unattributed" : NULL;
    uf_report report = {0};
    uf_check_step(catalog, step, &report);
    harm = arrlen(report.findings) ? report.findings[0].message : harm;
    if (!harm && m.attribution->group_count > 1) {
        simulation *sim = sim_open(catalog, step, m.attribution);
        m.sim = sim;
        start(&m);
        harm = sim_learn(sim, m.commands, arrlenu(m.commands));
        for (long made = 0, tries = 0; !harm && made < count && tries < 100 * count; tries++) {
            struct mutation *mutation = &mutations[(size_t)made % UF_COUNT(mutations)];
            if (!mutation->apply(&m))
                continue;
            judge(&m, sim, mutation);
            start(&m);
            made++;
        }
        sim_close(sim);
    }
    if (harm)
        fprintf(stderr, "%s graph %" PRIu64 " is not healthy: %s\n", catalog->path, step->number,
                harm);
    uf_report_free(&report);
    arrfree(m.commands);
    uf_arena_free(&m.arena);
    uf_arena_free(&arena);
    return !harm;
}

// The simulation needs the indices of SET_ROWS, which may lie in blobs. It knows no other values,
// so the checker is not told them either.
static bool prepare_data(uf_trace *trace, uf_step *step, uf_error *error)
{
    for (uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->type.id != UF_TYPE_I64)
            e->data.kind = UF_BYTES_ABSENT;
        if (e->kind != UF_EVENT_WRITE || e->type.id != UF_TYPE_I64 || !e->data.blob.at)
            continue;
        void *bytes = uf_arena_alloc(&step->arena, 1, e->data.blob.size);
        e->data.bytes = bytes;
        if (!uf_trace_read_blob(trace, e->data.blob, bytes, error))
            return false;
    }
    return true;
}

// Takes each distinct graph once.
static bool mutate_trace(const char *path, uint64_t *seed, long count)
{
    uf_error error = {0};
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, &error);
    uf_step step = {0};
    bool ok = trace;
    for (uint64_t i = 0, last = 0; ok && i < uf_trace_catalog(trace)->step_count; i++) {
        ok = uf_trace_step(trace, i, &step, &error) && prepare_data(trace, &step, &error) &&
             (step.graph->hash == last || mutate_step(uf_trace_catalog(trace), &step, seed, count));
        last = ok ? step.graph->hash : 0;
    }
    if (error.status != UF_OK)
        fprintf(stderr, "%s\n", error.message);
    uf_step_free(&step);
    if (trace)
        uf_trace_close(trace);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: mutate_traces SEED MUTANTS_PER_GRAPH TRACE...\n", stderr);
        return UF_BAD_INPUT;
    }
    uint64_t seed = strtoull(argv[1], NULL, 10);
    bool ok = true;
    for (int i = 3; i < argc; i++)
        ok &= mutate_trace(argv[i], &seed, strtol(argv[2], NULL, 10));
    for (size_t i = 0; i < UF_COUNT(mutations); i++) {
        const struct mutation *t = &mutations[i];
        printf("%s\"%s\": {\"harmful\": %d, \"harmless\": %d, \"missed\": %d, \"false_alarms\": %d",
               i ? ",\n " : "{", t->name, t->harmful, t->harmless, t->missed, t->false_alarms);
        for (uf_kind kind = 0; kind < UF_KIND_COUNT; kind++)
            if (t->kinds[kind])
                printf(", \"%s\": %d", uf_kind_name(kind), t->kinds[kind]);
        putchar('}');
        ok &= !t->missed && !t->false_alarms;
    }
    puts("}");
    return !ok;
}

#include "replay/worker/diff/piece.h"

#include "core/base/containers.h"
#include "core/graph/compare.h"

#include <math.h>
#include <string.h>

// A tensor as this side has it, and as the other side had it.
typedef struct value {
    int32_t tensor;
    uint8_t *own, *other;
} value;

typedef struct piece {
    uf_piece_runner *runner;
    uf_slice nodes;
    uf_arena arena;
    value *inputs; // stb_ds array
    uf_error *error;
} piece;

static uf_range range_of(const piece *p, int32_t tensor)
{
    return uf_tensor_range(&p->nodes.graph->tensors[tensor]);
}

static uint8_t *read_tensor(piece *p, int32_t tensor)
{
    uf_engine *engine = p->runner->engine;
    uint8_t *bytes = uf_arena_alloc(&p->arena, 1, range_of(p, tensor).size);
    return engine->calls->read(engine, range_of(p, tensor), bytes, p->error) ? bytes : NULL;
}

// The first side saves its own bytes, and the second gets those beside its own.
static bool exchange(piece *p, value *v)
{
    uf_value_file *file = p->runner->values;
    uint64_t size = range_of(p, v->tensor).size;
    if (!(v->own = read_tensor(p, v->tensor)))
        return false;
    if (!p->runner->worker->job.diff.compare)
        return uf_value_file_put(file, v->own, size, p->error);
    return (v->other = uf_value_file_next(&p->arena, file, size, p->error));
}

// Weights are the same on both sides, unless the graph changes them.
static bool is_constant(const piece *p, const uf_tensor *tensor)
{
    const uf_buffer *buffer =
        uf_find_buffer(uf_trace_catalog(p->runner->worker->trace), tensor->buffer);
    uf_slice all = {p->nodes.graph, .count = p->nodes.graph->node_count};
    return buffer && buffer->usage == UF_USAGE_WEIGHTS &&
           !uf_slice_writes(&all, uf_tensor_range(tensor));
}

static const value *input_holding(const piece *p, int32_t tensor)
{
    for (size_t i = 0; i < arrlenu(p->inputs); i++)
        if (uf_range_holds(range_of(p, p->inputs[i].tensor), range_of(p, tensor)))
            return &p->inputs[i];
    return NULL;
}

static bool exchange_inputs(piece *p)
{
    const uf_graph *graph = p->nodes.graph;
    int32_t first = p->nodes.first, end = first + p->nodes.count;
    for (int32_t node = first; node < end; node++) {
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(&graph->tensors[node]); slot++) {
            value input = {.tensor = graph->tensors[node].src[slot]};
            if (input.tensor == UF_NO_TENSOR)
                continue;
            int32_t owner = uf_owner(graph, input.tensor);
            bool made_here = owner >= first && owner < end && uf_does_work(&graph->tensors[owner]);
            if (made_here || range_of(p, input.tensor).size == 0 ||
                input_holding(p, input.tensor) || is_constant(p, &graph->tensors[input.tensor]))
                continue;
            if (!exchange(p, &input))
                return false;
            arrput(p->inputs, input);
        }
    }
    return true;
}

static bool inputs_differ(const piece *p)
{
    for (const value *v = p->inputs; v && v < p->inputs + arrlen(p->inputs); v++)
        if (v->other && memcmp(v->own, v->other, range_of(p, v->tensor).size) != 0)
            return true;
    return false;
}

static bool write_inputs(piece *p, bool others)
{
    uf_engine *engine = p->runner->engine;
    for (const value *v = p->inputs; v < p->inputs + arrlen(p->inputs); v++)
        if (!engine->calls->write(engine, range_of(p, v->tensor), others ? v->other : v->own,
                                  p->error))
            return false;
    return true;
}

static bool run_nodes(piece *p)
{
    uf_worker_announce(p->runner->worker, p->runner->step_index, p->nodes.first, p->nodes.count);
    return uf_engine_run(p->runner->engine, &p->nodes, p->error);
}

// uf_compare passes over a NaN that is expected, but here either side may be the wrong one.
static uf_difference compare(const uf_tensor *tensor, const uint8_t *own, const uint8_t *other,
                             const uint8_t *before, uf_tolerance tolerance)
{
    if (memcmp(own, other, uf_span(tensor)) == 0)
        return (uf_difference){0};
    uf_difference reverse = uf_compare(tensor, other, own, before, tolerance);
    return isinf(reverse.largest) ? reverse : uf_compare(tensor, own, other, before, tolerance);
}

// What the other side had in a cache before the piece wrote to a part of it, or NULL.
static const uint8_t *earlier_bytes(const piece *p, int32_t tensor)
{
    const uf_graph *graph = p->nodes.graph;
    const value *input = input_holding(p, tensor);
    return input && uf_owner(graph, input->tensor) == uf_owner(graph, tensor)
               ? input->other + (range_of(p, tensor).offset - range_of(p, input->tensor).offset)
               : NULL;
}

static void measure(piece *p, const value *output, const uint8_t *isolated)
{
    const uf_graph *graph = p->nodes.graph;
    const uf_tensor *tensor = &graph->tensors[output->tensor];
    int32_t first = p->nodes.first, end = first + p->nodes.count;
    uf_tolerance tolerance = {0};
    for (int32_t node = first; node < end; node++)
        if (uf_does_work(&graph->tensors[node]))
            tolerance = uf_wider(tolerance, uf_node_tolerance(graph, node));
    uf_difference accumulated = compare(tensor, output->own, output->other, NULL, tolerance);
    uf_difference alone =
        compare(tensor, isolated, output->other, earlier_bytes(p, output->tensor), tolerance);

    int32_t producer = uf_behind_views(graph, output->tensor);
    uf_node_difference found = {p->nodes.step->number, first, p->nodes.count,
                                producer >= first && producer < end ? producer : end - 1,
                                .suspect = uf_exceeds(&alone, tolerance, NULL)};
    uf_op op = graph->tensors[found.node].op;
    if (op == UF_OP_ARGSORT || op == UF_OP_TOP_K || op == UF_OP_ARGMAX) {
        found.other_indices = accumulated.largest > 0;
    } else {
        found.accumulated = accumulated.nmse;
        found.isolated = alone.nmse;
    }
    arrput(p->runner->differences, found);
}

// The run on the other side's inputs comes first, so that this side's own results remain.
static bool run_piece(piece *p, const int32_t *outputs)
{
    uint8_t **isolated = UF_NEW(&p->arena, uint8_t *, arrlenu(outputs));
    if (!exchange_inputs(p))
        return false;
    if (inputs_differ(p)) {
        if (!write_inputs(p, true) || !run_nodes(p))
            return false;
        for (size_t i = 0; i < arrlenu(outputs); i++)
            if (!(isolated[i] = read_tensor(p, outputs[i])))
                return false;
        if (!write_inputs(p, false))
            return false;
    }
    if (!run_nodes(p))
        return false;
    for (size_t i = 0; i < arrlenu(outputs); i++) {
        value output = {.tensor = outputs[i]};
        if (!exchange(p, &output))
            return false;
        if (output.other)
            measure(p, &output, isolated[i] ? isolated[i] : output.own);
    }
    return true;
}

// Raises reach[i] to the end of the nodes that one side may fuse with node split->first + i.
static void mark_fusions(const uf_piece_runner *runner, const uf_slice *split,
                         const uf_observation *seen, int32_t *reach)
{
    int32_t end = split->first + split->count;
    // The CPU's fusions are known. Whole chains would hide most nodes.
    if (seen->attribution &&
        uf_profile_of_backend(seen->catalog, seen->attribution->backend_of[split->first]) ==
            &uf_cpu_profile) {
        uf_site site;
        for (int32_t i = 0; i < split->count; i++)
            if (uf_site_at(&uf_cpu_profile, split->graph, split->first + i, end, NULL, &site))
                reach[i] = UF_MAX(reach[i], site.first + site.count);
        return;
    }
    uf_group_span *spans = uf_partition_split(&runner->readers, split, seen);
    for (size_t i = 0; i < arrlenu(spans); i++) {
        int32_t *slot = &reach[spans[i].first - split->first];
        *slot = UF_MAX(*slot, spans[i].first + spans[i].count);
    }
    arrfree(spans);
}

bool uf_run_in_pieces(uf_piece_runner *runner, const uf_slice *split, uf_error *error)
{
    if (split->count == 0)
        return true;
    int32_t *reach = uf_alloc((size_t)split->count, sizeof *reach);
    mark_fusions(runner, split, &runner->seen[0], reach);
    mark_fusions(runner, split, &runner->seen[1], reach);
    bool ok = true;
    for (int32_t first = split->first, end; ok && first < split->first + split->count;
         first = end) {
        end = first + 1;
        if (!uf_does_work(&split->graph->tensors[first]))
            continue;
        for (int32_t node = first; node < end; node++)
            end = UF_MAX(end, reach[node - split->first]);
        piece p = {runner, *split, .error = error};
        p.nodes.first = first;
        p.nodes.count = end - first;
        int32_t *outputs = uf_live_outputs(&runner->readers, first, end - first);
        ok = run_piece(&p, outputs);
        arrfree(outputs);
        arrfree(p.inputs);
        uf_arena_free(&p.arena);
    }
    free(reach);
    return ok;
}

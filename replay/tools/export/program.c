#include "replay/tools/export/program.h"

#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/memory/footprint.h"

#include <string.h>

typedef struct builder {
    uf_program *program;
    const uf_catalog *catalog;
    const uf_step *step;
    int32_t first_node; // of this step
    int32_t *indices;   // per tensor of this step: its index in the program
} builder;

// The tensor of an earlier graph that a given one of this graph is, or UF_NO_TENSOR.
static int32_t find_earlier(const builder *b, const uf_tensor *tensor, int32_t known)
{
    const uf_graph *all = &b->program->graph;
    for (int32_t i = known - 1; i >= 0; i--) {
        const uf_tensor *earlier = &all->tensors[i];
        if ((i < b->first_node || i >= all->node_count) &&
            b->program->roles[i].copy_of == UF_NO_TENSOR && earlier->op == tensor->op &&
            (earlier->root == UF_NO_TENSOR) == (tensor->root == UF_NO_TENSOR) &&
            strcmp(earlier->name, tensor->name) == 0 && earlier->type.id == tensor->type.id &&
            uf_same_shape(earlier, tensor) && uf_tensors_coincide(earlier, tensor))
            return i;
    }
    return UF_NO_TENSOR;
}

static int32_t index_of(const builder *b, int32_t index)
{
    return index == UF_NO_TENSOR ? index : b->indices[index];
}

// Per tensor of the step: the one of which the scheduler made it a copy, or UF_NO_TENSOR.
static int32_t *find_originals(uf_arena *arena, const uf_step *step)
{
    int32_t *originals = UF_NEW(arena, int32_t, step->graph->tensor_count);
    for (int32_t i = 0; i < step->graph->tensor_count; i++)
        originals[i] =
            uf_stopped_between_splits(step) ? uf_original_of(step->graph, i) : UF_NO_TENSOR;
    for (int32_t i = 0; i < step->event_count; i++) {
        int32_t source = UF_NO_TENSOR, target = UF_NO_TENSOR;
        if (step->events[i].kind == UF_EVENT_COPY && step->events[i].in_graph)
            uf_copy_tensors(step, i, &source, &target);
        if (target >= step->graph->node_count)
            originals[target] = source;
    }
    return originals;
}

// A scheduler's copy is never shared: in each graph it stands for another value.
static void add_tensors(builder *b)
{
    uf_graph *all = &b->program->graph;
    const uf_graph *graph = b->step->graph;
    const int32_t *originals = find_originals(&b->program->arena, b->step);
    int32_t known = all->tensor_count;
    b->indices = UF_NEW(&b->program->arena, int32_t, graph->tensor_count);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        int32_t index = i < graph->node_count ? b->first_node + i : UF_NO_TENSOR;
        if (index == UF_NO_TENSOR && originals[i] == UF_NO_TENSOR)
            index = find_earlier(b, &graph->tensors[i], known);
        b->indices[i] = index == UF_NO_TENSOR ? all->tensor_count++ : index;
    }
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        if (i >= graph->node_count && b->indices[i] < known)
            continue;
        uf_tensor tensor = graph->tensors[i];
        tensor.root = index_of(b, tensor.root);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if ((tensor.src[slot] = index_of(b, tensor.src[slot])) != UF_NO_TENSOR)
                b->program->roles[tensor.src[slot]].is_read = true;
        all->tensors[b->indices[i]] = tensor;
        b->program->roles[b->indices[i]].copy_of = index_of(b, originals[i]);
        b->program->roles[b->indices[i]].is_result =
            i < graph->node_count && (tensor.flags & UF_FLAG_OUTPUT);
    }
    for (int32_t i = 0; i < graph->node_count; i++)
        all->program_order[b->first_node + i] = b->indices[graph->program_order[i]];
}

// The tensor that a transfer is meant for: by name if possible, else the latest that holds it.
static int32_t tensor_of(const uf_program *program, const uf_event *transfer, int32_t first,
                         int32_t end)
{
    int32_t found = UF_NO_TENSOR, best = 0;
    for (int32_t i = first; i < end && transfer->range.size; i++) {
        const uf_tensor *tensor = &program->graph.tensors[i];
        int32_t rank = 1 + (strcmp(tensor->name, transfer->name) == 0);
        if (rank >= best && uf_range_holds(uf_tensor_range(tensor), transfer->range)) {
            found = i;
            best = rank;
        }
    }
    return found;
}

static bool is_read_early(const uf_program *program, int32_t result)
{
    for (const uf_action *action = program->actions;
         action < program->actions + arrlen(program->actions); action++)
        if (action->kind == UF_ACTION_READ && action->tensor == result)
            return true;
    return false;
}

// Deals with the results of earlier graphs that are about to be overwritten. Waiting for one before
// a transfer would hide the race, so it is given up.
static void save_results(builder *b, uf_range written, bool can_wait)
{
    uf_program *program = b->program;
    for (int32_t i = 0; i < b->first_node; i++) {
        if (!program->roles[i].is_result || is_read_early(program, i) ||
            !uf_ranges_meet(uf_tensor_range(&program->graph.tensors[i]), written))
            continue;
        program->roles[i].is_result = can_wait;
        if (can_wait) {
            arrput(program->actions, ((uf_action){.kind = UF_ACTION_WAIT}));
            arrput(program->actions, ((uf_action){UF_ACTION_READ, .tensor = i}));
        }
    }
}

static void add_split(builder *b, const uf_event *split)
{
    int32_t first = b->first_node + split->first, last = first + split->count - 1;
    for (int32_t i = first; i <= last; i++) {
        const uf_tensor *node = &b->program->graph.tensors[i];
        b->program->roles[i].backend = uf_find_backend(b->catalog, split->backend);
        // State is meant to be written again.
        if (uf_does_work(node) && node->root == UF_NO_TENSOR)
            save_results(b, uf_tensor_range(node), true);
    }
    arrput(b->program->actions, ((uf_action){UF_ACTION_COMPUTE, first, last, split}));
}

static void add_copy(builder *b, int32_t index)
{
    int32_t source, target;
    uf_copy_tensors(b->step, index, &source, &target);
    if (source == UF_NO_TENSOR || target == UF_NO_TENSOR)
        return;
    const uf_event *copy = &b->step->events[index];
    save_results(b, copy->range, false);
    arrput(b->program->actions,
           ((uf_action){UF_ACTION_COPY, b->indices[target], b->indices[source], copy}));
}

static void add_write(builder *b, const uf_event *write)
{
    uf_program *program = b->program;
    int32_t tensor =
        tensor_of(program, write, program->graph.node_count, program->graph.tensor_count);
    if (tensor == UF_NO_TENSOR)
        return;
    // Each graph brings its own values for what they share; the last to be written are enough.
    for (ptrdiff_t i = arrlen(program->actions) - 1;
         i >= 0 && program->actions[i].kind == UF_ACTION_WRITE && b->step == program->steps &&
         !write->in_graph;
         i--)
        if (program->actions[i].tensor == tensor &&
            uf_range_holds(write->range, program->actions[i].event->range))
            arrdel(program->actions, i);
    save_results(b, write->range, false);
    arrput(program->actions, ((uf_action){UF_ACTION_WRITE, tensor, .event = write}));
}

// The reads that have a result only collect the outputs at the end; the others are part of a race.
static void add_read(builder *b, const uf_event *read)
{
    const uf_step *step = b->step;
    int32_t node = tensor_of(b->program, read, 0, b->first_node + step->graph->node_count);
    if (node == UF_NO_TENSOR || read->async ||
        (read + 1 < step->events + step->event_count && read[1].kind == UF_EVENT_RESULT))
        return;
    b->program->roles[node].is_result = true;
    arrput(b->program->actions, ((uf_action){UF_ACTION_READ, node, .event = read}));
}

static void add_event(builder *b, int32_t index)
{
    const uf_event *event = &b->step->events[index];
    const uf_backend *backend = uf_find_backend(b->catalog, event->backend);
    if (event->kind == UF_EVENT_BEGIN && b->step == b->program->steps)
        b->program->setup_count = arrlenu(b->program->actions);
    else if (event->kind == UF_EVENT_SPLIT && event->count)
        add_split(b, event);
    else if (event->kind == UF_EVENT_COPY)
        add_copy(b, index);
    else if (event->kind == UF_EVENT_WRITE)
        add_write(b, event);
    else if (event->kind == UF_EVENT_READ)
        add_read(b, event);
    else if (event->kind == UF_EVENT_SYNC && !(backend && backend->host))
        arrput(b->program->actions, ((uf_action){UF_ACTION_WAIT, .event = event}));
}

static void build(uf_program *program, const uf_catalog *catalog, int32_t capacity)
{
    uf_graph *all = &program->graph;
    all->tensor_count = all->node_count;
    all->tensors = UF_NEW(&program->arena, uf_tensor, capacity);
    all->program_order = UF_NEW(&program->arena, int32_t, all->node_count);
    program->roles = UF_NEW(&program->arena, uf_tensor_role, capacity);
    // The first step writes the given values of all, so every tensor has to be known by then.
    builder *builders = UF_NEW(&program->arena, builder, program->step_count);
    int32_t first_node = 0;
    for (size_t i = 0; i < program->step_count; i++) {
        builders[i] = (builder){program, catalog, &program->steps[i], .first_node = first_node};
        add_tensors(&builders[i]);
        first_node += program->steps[i].graph->node_count;
    }
    for (size_t i = 0; i < program->step_count; i++)
        for (int32_t k = 0; k < program->steps[i].event_count; k++)
            add_event(&builders[i], k);
}

bool uf_program_read(uf_trace *trace, uf_program *program, uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    int32_t capacity = 0;
    program->step_count = (size_t)catalog->step_count;
    program->steps = UF_NEW(&program->arena, uf_step, program->step_count);
    for (size_t i = 0; i < program->step_count; i++) {
        if (!uf_trace_step(trace, i, &program->steps[i], error))
            return false;
        program->graph.node_count += program->steps[i].graph->node_count;
        capacity += program->steps[i].graph->tensor_count;
    }
    build(program, catalog, capacity);
    return true;
}

void uf_program_free(uf_program *program)
{
    for (size_t i = 0; i < program->step_count; i++)
        uf_step_free(&program->steps[i]);
    arrfree(program->actions);
    uf_arena_free(&program->arena);
}

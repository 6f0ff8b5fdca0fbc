#include "replay/tools/export/program.h"

#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "core/memory/footprint.h"

#include <string.h>

typedef struct teller {
    uf_program *story;
    const uf_catalog *catalog;
    const uf_step *step;
    int32_t first_node; // of this step
    int32_t *places;    // per tensor of this step: its index in the story
} teller;

// The tensor of an earlier graph that a given one of this graph is, or UF_NO_TENSOR.
static int32_t find_earlier(const teller *t, const uf_tensor *tensor, int32_t known)
{
    const uf_graph *all = &t->story->graph;
    for (int32_t i = known - 1; i >= 0; i--) {
        const uf_tensor *earlier = &all->tensors[i];
        if ((i < t->first_node || i >= all->node_count) &&
            t->story->characters[i].copy_of == UF_NO_TENSOR && earlier->op == tensor->op &&
            (earlier->root == UF_NO_TENSOR) == (tensor->root == UF_NO_TENSOR) &&
            strcmp(earlier->name, tensor->name) == 0 && earlier->type.id == tensor->type.id &&
            uf_same_shape(earlier, tensor) && uf_tensors_coincide(earlier, tensor))
            return i;
    }
    return UF_NO_TENSOR;
}

static int32_t place_of(const teller *t, int32_t index)
{
    return index == UF_NO_TENSOR ? index : t->places[index];
}

// Per tensor of the step: the one of which the scheduler made it a copy, or UF_NO_TENSOR.
static int32_t *find_originals(uf_arena *arena, const uf_step *step)
{
    int32_t *originals = UF_NEW(arena, int32_t, step->graph->tensor_count);
    for (int32_t i = 0; i < step->graph->tensor_count; i++)
        originals[i] = UF_NO_TENSOR;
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
static void add_tensors(teller *t)
{
    uf_graph *all = &t->story->graph;
    const uf_graph *graph = t->step->graph;
    const int32_t *originals = find_originals(&t->story->arena, t->step);
    int32_t known = all->tensor_count;
    t->places = UF_NEW(&t->story->arena, int32_t, graph->tensor_count);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        int32_t place = i < graph->node_count ? t->first_node + i : UF_NO_TENSOR;
        if (place == UF_NO_TENSOR && originals[i] == UF_NO_TENSOR)
            place = find_earlier(t, &graph->tensors[i], known);
        t->places[i] = place == UF_NO_TENSOR ? all->tensor_count++ : place;
    }
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        if (i >= graph->node_count && t->places[i] < known)
            continue;
        uf_tensor tensor = graph->tensors[i];
        tensor.root = place_of(t, tensor.root);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if ((tensor.src[slot] = place_of(t, tensor.src[slot])) != UF_NO_TENSOR)
                t->story->characters[tensor.src[slot]].is_read = true;
        all->tensors[t->places[i]] = tensor;
        t->story->characters[t->places[i]].copy_of = place_of(t, originals[i]);
        t->story->characters[t->places[i]].is_result =
            i < graph->node_count && (tensor.flags & UF_FLAG_OUTPUT);
    }
    for (int32_t i = 0; i < graph->node_count; i++)
        all->program_order[t->first_node + i] = t->places[graph->program_order[i]];
}

// The tensor that a transfer is meant for: by name if possible, else the latest that holds it.
static int32_t tensor_of(const uf_program *story, const uf_event *transfer, int32_t first,
                         int32_t end)
{
    int32_t found = UF_NO_TENSOR, best = 0;
    for (int32_t i = first; i < end && transfer->range.size; i++) {
        const uf_tensor *tensor = &story->graph.tensors[i];
        int32_t rank = 1 + (strcmp(tensor->name, transfer->name) == 0);
        if (rank >= best && uf_range_holds(uf_tensor_range(tensor), transfer->range)) {
            found = i;
            best = rank;
        }
    }
    return found;
}

static bool is_taken(const uf_program *story, int32_t result)
{
    for (const uf_deed *deed = story->deeds; deed < story->deeds + arrlen(story->deeds); deed++)
        if (deed->kind == UF_DEED_READ && deed->tensor == result)
            return true;
    return false;
}

// Deals with the results of earlier graphs that are about to be overwritten. Waiting for one before
// a transfer would hide the race, so it is given up.
static void save_results(teller *t, uf_range written, bool can_wait)
{
    uf_program *story = t->story;
    for (int32_t i = 0; i < t->first_node; i++) {
        if (!story->characters[i].is_result || is_taken(story, i) ||
            !uf_ranges_meet(uf_tensor_range(&story->graph.tensors[i]), written))
            continue;
        story->characters[i].is_result = can_wait;
        if (can_wait) {
            arrput(story->deeds, ((uf_deed){.kind = UF_DEED_WAIT}));
            arrput(story->deeds, ((uf_deed){UF_DEED_READ, .tensor = i}));
        }
    }
}

static void tell_split(teller *t, const uf_event *split)
{
    int32_t first = t->first_node + split->first, last = first + split->count - 1;
    for (int32_t i = first; i <= last; i++) {
        const uf_tensor *node = &t->story->graph.tensors[i];
        t->story->characters[i].backend = uf_find_backend(t->catalog, split->backend);
        // State is meant to be written again.
        if (uf_does_work(node) && node->root == UF_NO_TENSOR)
            save_results(t, uf_tensor_range(node), true);
    }
    arrput(t->story->deeds, ((uf_deed){UF_DEED_COMPUTE, first, last, split}));
}

static void tell_copy(teller *t, int32_t index)
{
    int32_t source, target;
    uf_copy_tensors(t->step, index, &source, &target);
    if (source == UF_NO_TENSOR || target == UF_NO_TENSOR)
        return;
    const uf_event *copy = &t->step->events[index];
    save_results(t, copy->range, false);
    arrput(t->story->deeds, ((uf_deed){UF_DEED_COPY, t->places[target], t->places[source], copy}));
}

static void tell_write(teller *t, const uf_event *write)
{
    uf_program *story = t->story;
    int32_t tensor = tensor_of(story, write, story->graph.node_count, story->graph.tensor_count);
    if (tensor == UF_NO_TENSOR)
        return;
    // Each graph brings its own values for what they share; the last to be written are enough.
    for (ptrdiff_t i = arrlen(story->deeds) - 1; i >= 0 && story->deeds[i].kind == UF_DEED_WRITE &&
                                                 t->step == story->steps && !write->in_graph;
         i--)
        if (story->deeds[i].tensor == tensor &&
            uf_range_holds(write->range, story->deeds[i].event->range))
            arrdel(story->deeds, i);
    save_results(t, write->range, false);
    arrput(story->deeds, ((uf_deed){UF_DEED_WRITE, tensor, .event = write}));
}

// The reads that have a result only collect the outputs at the end; the others are part of a race.
static void tell_read(teller *t, const uf_event *read)
{
    const uf_step *step = t->step;
    int32_t node = tensor_of(t->story, read, 0, t->first_node + step->graph->node_count);
    if (node == UF_NO_TENSOR || read->async ||
        (read + 1 < step->events + step->event_count && read[1].kind == UF_EVENT_RESULT))
        return;
    t->story->characters[node].is_result = true;
    arrput(t->story->deeds, ((uf_deed){UF_DEED_READ, node, .event = read}));
}

static void tell_event(teller *t, int32_t index)
{
    const uf_event *event = &t->step->events[index];
    const uf_backend *backend = uf_find_backend(t->catalog, event->backend);
    if (event->kind == UF_EVENT_BEGIN && t->step == t->story->steps)
        t->story->opening = arrlenu(t->story->deeds);
    else if (event->kind == UF_EVENT_SPLIT && event->count)
        tell_split(t, event);
    else if (event->kind == UF_EVENT_COPY)
        tell_copy(t, index);
    else if (event->kind == UF_EVENT_WRITE)
        tell_write(t, event);
    else if (event->kind == UF_EVENT_READ)
        tell_read(t, event);
    else if (event->kind == UF_EVENT_SYNC && !(backend && backend->host))
        arrput(t->story->deeds, ((uf_deed){UF_DEED_WAIT, .event = event}));
}

static void tell(uf_program *story, const uf_catalog *catalog, int32_t room)
{
    uf_graph *all = &story->graph;
    all->tensor_count = all->node_count;
    all->tensors = UF_NEW(&story->arena, uf_tensor, room);
    all->program_order = UF_NEW(&story->arena, int32_t, all->node_count);
    story->characters = UF_NEW(&story->arena, uf_character, room);
    // The first step writes the given values of all, so every tensor has to be known by then.
    teller *tellers = UF_NEW(&story->arena, teller, story->step_count);
    int32_t first_node = 0;
    for (size_t i = 0; i < story->step_count; i++) {
        tellers[i] = (teller){story, catalog, &story->steps[i], .first_node = first_node};
        add_tensors(&tellers[i]);
        first_node += story->steps[i].graph->node_count;
    }
    for (size_t i = 0; i < story->step_count; i++)
        for (int32_t k = 0; k < story->steps[i].event_count; k++)
            tell_event(&tellers[i], k);
}

bool uf_program_read(uf_trace *trace, uf_program *story, uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    int32_t room = 0;
    story->step_count = (size_t)catalog->step_count;
    story->steps = UF_NEW(&story->arena, uf_step, story->step_count);
    for (size_t i = 0; i < story->step_count; i++) {
        if (!uf_trace_step(trace, i, &story->steps[i], error))
            return false;
        story->graph.node_count += story->steps[i].graph->node_count;
        room += story->steps[i].graph->tensor_count;
    }
    tell(story, catalog, room);
    return true;
}

void uf_program_free(uf_program *story)
{
    for (size_t i = 0; i < story->step_count; i++)
        uf_step_free(&story->steps[i]);
    arrfree(story->deeds);
    uf_arena_free(&story->arena);
}

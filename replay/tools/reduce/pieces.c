#include "replay/tools/reduce/pieces.h"

#include "core/base/containers.h"

#include <string.h>

// How far the optimiser of ggml's Vulkan backend looks ahead.
enum { LOOK_AHEAD = 20 };

typedef struct lister {
    const uf_selection *selection;
    const uf_graph *graph;
    uf_piece **pieces;
    uf_rank *ranks; // per node
    uf_range raced; // the bytes of a race, if that is the finding
    int32_t
        copied; // the target of a likely transfer that has no reader among the likely pieces yet
} lister;

// A rescheduled replay numbers the nodes anew, so a name counts too.
static bool is_named(const uf_finding *finding, const uf_graph *graph, int32_t index)
{
    for (size_t i = 0; finding && i < arrlenu(finding->nodes); i++) {
        const uf_named_node *node = &finding->nodes[i];
        bool in_place = node->index >= 0 && node->index < graph->tensor_count &&
                        strcmp(graph->tensors[node->index].name, node->name) == 0;
        if (in_place ? node->index == index : strcmp(graph->tensors[index].name, node->name) == 0)
            return true;
    }
    return false;
}

static bool touches(const uf_graph *graph, const uf_tensor *node, uf_range bytes)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR &&
            uf_ranges_meet(uf_tensor_range(uf_source(graph, node, slot)), bytes))
            return true;
    return uf_ranges_meet(uf_tensor_range(node), bytes);
}

// A finding names nodes of its own graph only.
static void rank_nodes(lister *l, const uf_target *target, bool has_finding)
{
    for (int32_t i = 0; i < l->graph->node_count; i++) {
        const uf_tensor *node = &l->graph->tensors[i];
        if (has_finding &&
            (is_named(target->checked, l->graph, i) || is_named(target->replayed, l->graph, i)))
            l->ranks[i] = UF_NAMED;
        else if (!uf_does_work(node))
            l->ranks[i] = UF_IDLE;
        else
            l->ranks[i] =
                !has_finding && touches(l->graph, node, l->raced) ? UF_LIKELY : UF_WORKING;
    }
}

bool uf_keeps_context(const uf_target *target)
{
    const uf_finding *finding = uf_target_finding(target);
    return finding && finding->kind == UF_REORDER && !target->asks_scheduler;
}

// Whether an optimiser moves a node depends on its neighbours. With no build to ask, all within
// its look-ahead stay.
static void name_context(lister *l)
{
    int32_t last = -1;
    for (int32_t position = 0; position < l->graph->node_count; position++)
        last = l->ranks[l->graph->program_order[position]] == UF_NAMED ? position : last;
    int32_t first = 0;
    while (first < last && l->ranks[l->graph->program_order[first]] != UF_NAMED)
        first++;
    for (int32_t position = UF_MAX(first - LOOK_AHEAD, 0); position <= last; position++)
        l->ranks[l->graph->program_order[position]] = UF_NAMED;
}

// A transfer has a tensor to go to only if something reads that.
static bool reads_copy(const lister *l, int32_t node)
{
    for (int slot = 0; slot < UF_MAX_SOURCES && l->copied != UF_NO_TENSOR; slot++)
        if (l->graph->tensors[node].src[slot] == l->copied)
            return true;
    return false;
}

static void list_nodes(lister *l, const uf_event *split)
{
    const uf_attribution *attribution = l->selection->attribution;
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        int32_t index = attribution->group_of[i];
        const uf_group *group = index == UF_NO_GROUP ? NULL : &attribution->groups[index];
        if (group && group->nodes[0] != i)
            continue;
        uf_piece piece = {&l->selection->nodes[i], UF_IDLE};
        for (int32_t k = 0; k < (group ? group->node_count : 1); k++) {
            int32_t node = group ? group->nodes[k] : i;
            piece.rank = UF_MIN(piece.rank, l->ranks[node]);
            if (l->ranks[node] != UF_IDLE && reads_copy(l, node)) {
                piece.rank = UF_MIN(piece.rank, UF_LIKELY);
                l->copied = UF_NO_TENSOR;
            }
        }
        arrput(*l->pieces, piece);
    }
}

// Whether an event is a transfer that the graph makes, or that may overlap with it in time.
static bool is_concurrent_transfer(const uf_event *event)
{
    if (event->kind == UF_EVENT_COPY)
        return event->in_graph || event->async;
    if (event->kind == UF_EVENT_WRITE)
        return event->async || (event->in_graph && !event->direct);
    return event->kind == UF_EVENT_READ && (event->async || event->in_graph);
}

// `late`: a graph has begun before this event, and may still be at work.
static void list_event(lister *l, int32_t index, bool late)
{
    const uf_event *event = &l->selection->step->events[index];
    bool stores = event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_COPY;
    bool likely =
        event->kind == UF_EVENT_FREE
            ? l->raced.size && event->range.buffer == l->raced.buffer
            : (stores || event->kind == UF_EVENT_READ) && (uf_ranges_meet(l->raced, event->range) ||
                                                           uf_ranges_meet(l->raced, event->other));
    if (!is_concurrent_transfer(event) && !(late && (likely || stores)))
        return;
    int32_t source;
    if (likely && event->kind == UF_EVENT_COPY)
        uf_copy_tensors(l->selection->step, index, &source, &l->copied);
    for (int32_t i = l->graph->node_count;
         likely && event->kind == UF_EVENT_WRITE && i < l->graph->tensor_count; i++)
        if (uf_ranges_meet(uf_tensor_range(&l->graph->tensors[i]), event->range))
            l->copied = i;
    arrput(*l->pieces, ((uf_piece){&l->selection->events[index], likely ? UF_LIKELY : UF_WORKING}));
}

void uf_list_pieces(const uf_selection *selection, const uf_target *target, bool follows,
                    uf_piece **pieces)
{
    const uf_step *step = selection->step;
    const uf_finding *finding = target->checked ? target->checked : target->replayed;
    lister l = {selection, step->graph, pieces,
                uf_alloc((size_t)step->graph->node_count, sizeof(uf_rank)), .copied = UF_NO_TENSOR};
    if (uf_is_race(finding))
        l.raced = finding->bytes;
    rank_nodes(&l, target, finding && finding->graph == step->number);
    if (uf_keeps_context(target))
        name_context(&l);
    bool late = follows;
    for (int32_t i = 0; i < step->event_count; i++) {
        if (step->events[i].kind == UF_EVENT_SPLIT)
            list_nodes(&l, &step->events[i]);
        late |= step->events[i].kind == UF_EVENT_END;
        list_event(&l, i, late);
    }
    // A scheduler dies over nodes that no backend has seen yet.
    if (target->replayed && target->replayed->kind == UF_CRASH && !target->checked) {
        int32_t first = uf_first_unreached(step);
        list_nodes(&l, &(uf_event){.first = first, .count = step->graph->node_count - first});
    }
    for (int32_t i = 0; i < step->command_count; i++)
        if (selection->attribution->served[i].role == UF_ROLE_UNATTRIBUTED)
            arrput(*pieces, ((uf_piece){&selection->commands[i], UF_WORKING}));
    free(l.ranks);
}

// How far a graph got.
#include "core/attribution/attribution.h"

int32_t uf_first_unreached(const uf_step *step)
{
    int32_t end = step->finished ? step->graph->node_count : 0;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if (e->kind == UF_EVENT_SPLIT)
            end = UF_MAX(end, e->first + e->count);
    return end;
}

static bool lacks_memory(const uf_tensor *tensor)
{
    return tensor && !tensor->buffer && uf_span(tensor) > 0;
}

bool uf_is_unplanned(const uf_step *step)
{
    const uf_graph *graph = step->graph;
    if (step->finished || !uf_is_scheduled(step) || uf_first_unreached(step) > 0)
        return false;
    for (const uf_tensor *node = graph->tensors; node < graph->tensors + graph->node_count; node++)
        for (int slot = -1; slot < UF_MAX_SOURCES; slot++)
            if (lacks_memory(slot < 0 ? node : uf_source(graph, node, slot)))
                return true;
    return false;
}

bool uf_is_scheduled(const uf_step *step)
{
    for (int32_t i = 0; i < step->event_count; i++)
        if (step->events[i].kind == UF_EVENT_BEGIN)
            return step->events[i].scheduled;
    return false;
}

bool uf_stopped_between_splits(const uf_step *step)
{
    bool inside = false;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if (e->kind == UF_EVENT_SPLIT || e->kind == UF_EVENT_SPLIT_END)
            inside = e->kind == UF_EVENT_SPLIT;
    return !inside && !step->finished;
}

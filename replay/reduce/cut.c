#include "replay/reduce/cutter.h"

bool uf_is_optional_event(const uf_event *event)
{
    if (event->kind == UF_EVENT_COPY)
        return event->in_graph || event->async;
    if (event->kind == UF_EVENT_WRITE)
        return event->async || (event->in_graph && !event->direct);
    return event->kind == UF_EVENT_READ && (event->async || event->in_graph);
}

static int32_t *place_events(uf_arena *arena, const uf_step *step)
{
    int32_t *nodes = UF_NEW(arena, int32_t, step->event_count), next = 0;
    for (int32_t i = 0; i < step->event_count; i++) {
        nodes[i] = next;
        if (step->events[i].kind == UF_EVENT_SPLIT)
            next = step->events[i].first + step->events[i].count;
    }
    return nodes;
}

void uf_cut_make(const uf_selection *selection, uf_cut *cut)
{
    *cut = (uf_cut){0};
    uf_arena *arena = &cut->arena;
    const uf_step *whole = selection->step;
    const uf_catalog *catalog = selection->catalog;
    size_t tensors = (size_t)whole->graph->tensor_count;
    uf_cutter cutter = {
        .selection = selection,
        .whole = whole,
        .cut = cut,
        .is_node = UF_NEW(arena, bool, tensors),
        .is_used = UF_NEW(arena, bool, tensors),
        .has_command = UF_NEW(arena, bool, whole->command_count),
        .tensors = uf_arena_copy(arena, whole->graph->tensors, tensors * sizeof(uf_tensor)),
        .buffers =
            uf_arena_copy(arena, catalog->buffers, catalog->buffer_count * sizeof(uf_buffer)),
        .new_index = UF_NEW(arena, int32_t, tensors),
        .event_node = place_events(arena, whole),
    };
    cut->step = (uf_step){.graph = &cut->graph, .finished = whole->finished};
    uf_cut_graph(&cutter);
    uf_cut_events(&cutter);
    uf_cut_layout(&cutter);
}

void uf_cut_free(uf_cut *cut)
{
    arrfree(cut->step.events);
    arrfree(cut->step.commands);
    arrfree(cut->feeds);
    uf_arena_free(&cut->arena);
}

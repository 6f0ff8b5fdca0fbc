#include "core/trace/writer.h"
#include "replay/tools/reduce/cutter.h"

#include <string.h>

uf_selection uf_selection_make(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    return (uf_selection){
        .step = step,
        .attribution = uf_attribute(arena, catalog, step),
        .nodes = UF_NEW(arena, bool, step->graph->node_count),
        .events = UF_NEW(arena, bool, step->event_count),
        .commands = UF_NEW(arena, bool, step->command_count),
    };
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

static bool any_of(const bool *flags, int32_t count)
{
    return count && memchr(flags, true, (size_t)count);
}

static bool is_empty(const uf_selection *s)
{
    return !any_of(s->nodes, s->step->graph->node_count) &&
           !any_of(s->events, s->step->event_count) && !any_of(s->commands, s->step->command_count);
}

static void cut_step(uf_excerpt *excerpt, uf_cut *cut, const uf_catalog *catalog,
                     uf_buffer *buffers)
{
    uf_arena *arena = &excerpt->arena;
    const uf_step *whole = cut->selection->step;
    size_t tensors = (size_t)whole->graph->tensor_count;
    uf_cutter cutter = {
        .selection = cut->selection,
        .whole = whole,
        .catalog = catalog,
        .arena = arena,
        .first = excerpt->cuts,
        .cut = cut,
        .is_last = cut == excerpt->cuts + excerpt->count - 1,
        .is_node = UF_NEW(arena, bool, tensors),
        .is_used = UF_NEW(arena, bool, tensors),
        .has_command = UF_NEW(arena, bool, whole->command_count),
        .tensors = uf_arena_copy(arena, whole->graph->tensors, tensors * sizeof(uf_tensor)),
        .buffers = buffers,
        .new_index = UF_NEW(arena, int32_t, tensors),
        .event_node = place_events(arena, whole),
    };
    cut->step = (uf_step){
        .number = (uint64_t)(cut - excerpt->cuts), &cut->graph, .finished = whole->finished};
    uf_cut_graph(&cutter);
    uf_cut_events(&cutter);
}

void uf_excerpt_make(const uf_catalog *catalog, const uf_selection *selections, size_t count,
                     bool pack, uf_excerpt *excerpt)
{
    for (; count > 1 && is_empty(selections); count--)
        selections++;
    while (count > 1 && is_empty(&selections[count - 1]))
        count--;
    *excerpt = (uf_excerpt){.count = count};
    excerpt->cuts = UF_NEW(&excerpt->arena, uf_cut, count);
    uf_buffer *buffers =
        uf_arena_copy(&excerpt->arena, catalog->buffers, catalog->buffer_count * sizeof *buffers);
    for (size_t i = 0; i < count; i++) {
        excerpt->cuts[i].selection = &selections[i];
        cut_step(excerpt, &excerpt->cuts[i], catalog, buffers);
    }
    uf_cut_layout(excerpt, catalog, buffers, pack);
}

// Where the feeds of two steps share bytes, those of the earlier step are the ones to start from.
static void write_initial_state(uf_writer *writer, const uf_excerpt *excerpt)
{
    for (uint32_t i = 0; i < excerpt->catalog.buffer_count; i++) {
        const uf_buffer *buffer = &excerpt->catalog.buffers[i];
        uf_range all = {buffer->id, 0, buffer->size};
        uf_write_event(writer, &(uf_event){UF_EVENT_ALLOC, .range = all}, (uf_blob){0});
        uf_write_event(writer, &(uf_event){UF_EVENT_USAGE, .range = all, .usage = buffer->usage},
                       (uf_blob){0});
    }
    for (size_t k = excerpt->count; k-- > 0;)
        for (int32_t i = 0; i < excerpt->cuts[k].added; i++)
            uf_write_event(writer, &excerpt->cuts[k].step.events[i], (uf_blob){0});
}

bool uf_excerpt_write(const uf_excerpt *excerpt, uf_trace *source, const char *path,
                      uf_error *error)
{
    uf_writer *writer = uf_writer_open(path, &excerpt->catalog.header, error);
    bool ok = writer && uf_write_catalog(writer, &excerpt->catalog, source, error);
    if (ok)
        write_initial_state(writer, excerpt);
    for (size_t i = 0; ok && i < excerpt->count; i++) {
        uf_step rest = excerpt->cuts[i].step;
        rest.events += excerpt->cuts[i].added;
        rest.event_count -= excerpt->cuts[i].added;
        ok = uf_write_step(writer, &rest, source, error);
    }
    ok = ok && uf_writer_finish(writer, error);
    uf_writer_close(writer);
    return ok;
}

void uf_excerpt_free(uf_excerpt *excerpt)
{
    for (uf_cut *cut = excerpt->cuts; cut < excerpt->cuts + excerpt->count; cut++) {
        arrfree(cut->step.events);
        arrfree(cut->step.commands);
        arrfree(cut->feeds);
    }
    uf_arena_free(&excerpt->arena);
}

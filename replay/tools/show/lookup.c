#include "replay/tools/show/lookup.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

static bool is_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

// An stb_ds array.
static int32_t *matching(const uf_graph *graph, const char *name,
                         bool (*matches)(const char *, const char *))
{
    int32_t *found = NULL;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (matches(graph->tensors[i].name, name))
            arrput(found, i);
    return found;
}

// Those that contain the longest part of `name` that any does; at worst, all.
static int32_t *similar(uf_arena *arena, const uf_graph *graph, const char *name)
{
    enum { LONGEST_NAME = 64 };
    int length = (int)uf_length_within(name, LONGEST_NAME);
    for (int size = length; size > 0; size--) {
        for (int start = 0; start + size <= length; start += UF_MAX(length - size, 1)) {
            int32_t *found = matching(graph, uf_arena_printf(arena, "%.*s", size, name + start),
                                      uf_name_contains);
            if (found)
                return found;
        }
    }
    return matching(graph, "", uf_starts_with);
}

static const char *list(uf_arena *arena, const uf_graph *graph, const int32_t *candidates)
{
    enum { ROOM = 700 }; // of an error's message
    const char *text = "";
    size_t count = 0;
    for (; count < arrlenu(candidates) && strlen(text) < ROOM; count++) {
        const uf_tensor *tensor = &graph->tensors[candidates[count]];
        text = uf_arena_printf(arena, "%s\n  --node %-4d %s '%.64s'", text, candidates[count],
                               candidates[count] < graph->node_count ? tensor->op_name : "leaf",
                               tensor->name);
    }
    return count == arrlenu(candidates)
               ? text
               : uf_arena_printf(arena, "%s\n  and %zu more; 'unfuse dump' lists all", text,
                                 arrlenu(candidates) - count);
}

bool uf_look_up_tensor(const uf_step *step, const char *name, int32_t *index, uf_error *error)
{
    const uf_graph *graph = step->graph;
    uf_arena arena = {0};
    name = uf_text_clean(&arena, name);
    int32_t *found = matching(graph, name, is_equal);
    found = found ? found : matching(graph, name, uf_same_name);
    size_t count = arrlenu(found);
    found = found ? found : similar(&arena, graph, name);
    if (count == 1)
        *index = found[0];
    else if (count)
        uf_error_set(error, UF_BAD_INPUT,
                     "%zu tensors of graph %" PRIu64 " are called '%.64s'; choose one:%s", count,
                     step->number, name, list(&arena, graph, found));
    else
        uf_error_set(error, UF_BAD_INPUT,
                     "no tensor of graph %" PRIu64 " is called '%.64s'; the nearest are:%s",
                     step->number, name, list(&arena, graph, found));
    arrfree(found);
    uf_arena_free(&arena);
    return count == 1;
}

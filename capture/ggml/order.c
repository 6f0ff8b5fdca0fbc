// Program order. A backend's optimiser permutes its split of the node array in place, long before
// the graph is computed, so each permutation is kept under the place of that split.
#include "capture/ggml/shim.h"

// Nothing tells us when a graph goes. Beyond this many nodes, the oldest splits are forgotten.
enum { MAX_REMEMBERED_NODES = 1 << 20 };

typedef struct reordering {
    uintptr_t at; // the split's part of the node array, which may be gone
    size_t count;
    gg_tensor **after;
    int32_t *order; // indices into `after`, in program order
} reordering;

static reordering *reorderings; // oldest first
static uint64_t splits_prepared;

uint64_t shim_splits_prepared(void)
{
    return splits_prepared;
}

static uintptr_t end_of(const reordering *split)
{
    return split->at + split->count * sizeof(gg_tensor *);
}

static void forget(size_t index)
{
    free(reorderings[index].after);
    free(reorderings[index].order);
    arrdel(reorderings, index);
}

// Where each of `before` went. False if the optimiser did more than permute.
static bool find_places(gg_tensor *const *before, gg_tensor *const *after, size_t count,
                        int32_t *places)
{
    bool *taken = uf_alloc(count, sizeof *taken), ok = true;
    // Nodes move only a short way, so a search from the first free place is a short one.
    for (size_t i = 0, first_free = 0; ok && i < count; i++) {
        size_t place = first_free;
        while (place < count && (taken[place] || after[place] != before[i]))
            place++;
        ok = place < count;
        if (ok)
            taken[place] = true;
        places[i] = (int32_t)place;
        while (first_free < count && taken[first_free])
            first_free++;
    }
    free(taken);
    return ok;
}

void shim_note_order(const gg_graph *graph, gg_tensor *const *before, size_t count_before)
{
    size_t count = (size_t)graph->node_count, bytes = count * sizeof *before;
    reordering made = {(uintptr_t)graph->nodes, count, uf_alloc(count, sizeof *before),
                       uf_alloc(count, sizeof(int32_t))};
    int32_t *places = uf_alloc(count, sizeof *places);
    memcpy(made.after, graph->nodes, bytes);
    bool permuted = count == count_before && find_places(before, made.after, count, places);
    if (!permuted)
        rec_note("a backend's optimiser replaced nodes, so their program order is unknown");
    for (size_t i = 0; i < count; i++)
        made.order[i] = permuted ? places[i] : (int32_t)i;

    size_t newer_nodes = 0;
    for (size_t i = arrlenu(reorderings); i-- > 0;) {
        const reordering *old = &reorderings[i];
        bool apart = old->at >= end_of(&made) || made.at >= end_of(old);
        if (apart && newer_nodes <= MAX_REMEMBERED_NODES) {
            newer_nodes += old->count;
            continue;
        }
        // The same nodes again: what the optimiser was given is its own earlier result.
        if (permuted && old->at == made.at && old->count == count &&
            memcmp(old->after, before, bytes) == 0)
            for (size_t n = 0; n < count; n++)
                made.order[n] = places[old->order[n]];
        forget(i);
    }
    free(places);
    arrput(reorderings, made);
    splits_prepared++;
}

bool shim_program_order(const gg_graph *graph, int32_t *order)
{
    bool seen = false;
    uintptr_t start = (uintptr_t)graph->nodes, end = (uintptr_t)(graph->nodes + graph->node_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        order[i] = i;
    for (size_t i = 0; i < arrlenu(reorderings); i++) {
        const reordering *split = &reorderings[i];
        if (split->at < start || end_of(split) > end)
            continue;
        size_t first = (split->at - start) / sizeof *graph->nodes;
        if (memcmp(split->after, graph->nodes + first, split->count * sizeof *graph->nodes) != 0)
            continue;
        seen = true;
        for (size_t n = 0; n < split->count; n++)
            order[first + n] = (int32_t)first + split->order[n];
    }
    return seen;
}

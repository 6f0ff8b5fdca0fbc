#include "replay/tools/diff/changes.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "replay/tools/diff/dispatches.h"

#include <inttypes.h>
#include <string.h>

typedef enum aspect { PROGRAM, ORDER, SPLITS, LAYOUT, ASPECTS } aspect;

struct uf_change_finder {
    bool by_position; // the traces have no graph number in common
    uf_dispatch_counts dispatches;
    struct {
        uint64_t key;   // of two graphs
        unsigned value; // a bit for each aspect in which they differ
    } * known;
    struct {
        uint32_t key;
        bool value;
    } * used_backends[2];
    int32_t threads[2]; // the most that computed on the host
    const char *first[ASPECTS];
    uint64_t graphs[ASPECTS];
};

void uf_diff_change(uf_diff *diff, const char *what, const char *format, ...)
{
    uf_arena *arena = &diff->report.arena;
    va_list args;
    va_start(args, format);
    uf_change change = {what, uf_text_clean(arena, uf_arena_vprintf(arena, format, args))};
    va_end(args);
    arrput(diff->changes, change);
}

// Keeps the words for the first graph that differs in an aspect. Returns the aspect's bit.
static UF_PRINTF(3, 4) unsigned differ(uf_step_pairs *p, aspect how, const char *format, ...)
{
    uf_arena *arena = &p->diff->report.arena;
    va_list args;
    va_start(args, format);
    if (!p->finder->first[how])
        p->finder->first[how] =
            uf_arena_printf(arena, "in graph %" PRIu64 ", %s", p->steps[0].number,
                            uf_arena_vprintf(arena, format, args));
    va_end(args);
    return 1U << how;
}

static const char *describe(uf_arena *arena, const uf_graph *graph, int32_t position)
{
    if (position >= graph->node_count)
        return "nothing";
    const uf_tensor *node = &graph->tensors[graph->program_order[position]];
    return uf_arena_printf(arena, "%s, %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]",
                           uf_tensor_label(arena, graph, graph->program_order[position]),
                           node->type.name, node->ne[0], node->ne[1], node->ne[2], node->ne[3]);
}

// Backends reorder nodes, so the program's order tells which node is which.
static unsigned compare_programs(uf_step_pairs *p, uf_arena *arena)
{
    const uf_graph *a = p->steps[0].graph, *b = p->steps[1].graph;
    int32_t common = UF_MIN(a->node_count, b->node_count), at = 0;
    for (; at < common; at++) {
        const uf_tensor *x = &a->tensors[a->program_order[at]];
        const uf_tensor *y = &b->tensors[b->program_order[at]];
        if (strcmp(x->op_name, y->op_name) != 0 || strcmp(x->type.name, y->type.name) != 0 ||
            !uf_same_shape(x, y))
            break;
        if (uf_does_work(x) && memcmp(x->params, y->params, sizeof x->params) != 0)
            return differ(p, PROGRAM, "%s has other parameters", describe(arena, a, at));
    }
    if (at == a->node_count && at == b->node_count)
        return 0;
    return differ(p, PROGRAM, "of %d and %d nodes, A has %s where B has %s", a->node_count,
                  b->node_count, describe(arena, a, at), describe(arena, b, at));
}

static unsigned compare_places(uf_step_pairs *p, uf_arena *arena)
{
    const uf_graph *a = p->steps[0].graph, *b = p->steps[1].graph;
    unsigned found = 0;
    for (int32_t at = 0; at < a->node_count; at++) {
        int32_t x = a->program_order[at], y = b->program_order[at];
        if (!uf_does_work(&a->tensors[x]))
            continue;
        if (x != y && !(found >> ORDER & 1))
            found |= differ(p, ORDER, "%s of A is node %d of B", uf_tensor_label(arena, a, x), y);
        if (a->tensors[x].offset != b->tensors[y].offset && !(found >> LAYOUT & 1))
            found |=
                differ(p, LAYOUT, "%s lies at offset %" PRIu64 " in A and %" PRIu64 " in B",
                       uf_tensor_label(arena, a, x), a->tensors[x].offset, b->tensors[y].offset);
    }
    return found;
}

// "2 splits (nodes: 1 on CPU, 79 on Vulkan0)", with the first few. `cuts` is a hash of their sizes.
static const char *list_splits(uf_step_pairs *p, uf_arena *arena, int side, uint64_t *cuts)
{
    enum { MOST_LISTED = 6 };
    const uf_step *step = &p->steps[side];
    const char *list = "";
    uint64_t count = 0;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        const uf_backend *backend =
            event->kind == UF_EVENT_SPLIT
                ? uf_find_backend(uf_trace_catalog(p->traces[side]), event->backend)
                : NULL;
        if (!backend)
            continue;
        hmput(p->finder->used_backends[side], backend->id, true);
        p->finder->threads[side] = UF_MAX(p->finder->threads[side], event->threads);
        *cuts = uf_hash_more(*cuts, &event->count, sizeof event->count);
        if (count++ < MOST_LISTED)
            list = uf_arena_printf(arena, "%s%s%d on %s", list, *list ? ", " : "", event->count,
                                   backend->name);
    }
    return uf_arena_printf(arena, "%" PRIu64 " split%s (nodes: %s%s)", count, uf_plural(count),
                           list, count > MOST_LISTED ? ", ..." : "");
}

static void compare_steps(uf_step_pairs *p)
{
    uf_change_finder *f = p->finder;
    uf_arena arena = {0};
    uint64_t key = uf_hash_more(p->steps[0].graph->hash, &p->steps[1].graph->hash, sizeof key);
    if (hmgeti(f->known, key) < 0) {
        unsigned found = compare_programs(p, &arena);
        found = found ? found : compare_places(p, &arena);
        hmput(f->known, key, found);
    }
    unsigned found = hmget(f->known, key);
    p->same_program = !(found >> PROGRAM & 1);
    uint64_t cuts[2] = {0};
    const char *splits[] = {list_splits(p, &arena, 0, &cuts[0]),
                            list_splits(p, &arena, 1, &cuts[1])};
    if (p->same_program && cuts[0] != cuts[1])
        found |= differ(p, SPLITS, "A has %s and B has %s", splits[0], splits[1]);
    for (aspect how = 0; how < ASPECTS; how++)
        f->graphs[how] += found >> how & 1;
    for (int side = 0; side < 2; side++)
        uf_count_dispatches(&f->dispatches, side, uf_trace_catalog(p->traces[side]),
                            &p->steps[side]);
    uf_arena_free(&arena);
}

static uint64_t step_count(const uf_step_pairs *p, int side)
{
    return uf_trace_catalog(p->traces[side])->step_count;
}

static uint64_t last_number(const uf_step_pairs *p, int side)
{
    return uf_trace_number(p->traces[side], step_count(p, side) - 1);
}

bool uf_step_pairs_next(uf_step_pairs *p, uf_error *error)
{
    if (!step_count(p, 0) || !step_count(p, 1))
        return false;
    if (!p->finder) {
        p->finder = uf_alloc(1, sizeof *p->finder);
        p->finder->by_position = last_number(p, 0) < uf_trace_number(p->traces[1], 0) ||
                                 last_number(p, 1) < uf_trace_number(p->traces[0], 0);
    }
    while (p->next[0] < step_count(p, 0) && p->next[1] < step_count(p, 1)) {
        uint64_t a = uf_trace_number(p->traces[0], p->next[0]);
        uint64_t b = p->finder->by_position ? a : uf_trace_number(p->traces[1], p->next[1]);
        p->next[0] += a <= b;
        p->next[1] += b <= a;
        if (a != b || (p->window.limited && (a < p->window.first || a > p->window.last)))
            continue;
        for (int side = 0; side < 2; side++)
            if (!uf_trace_step(p->traces[side], p->next[side] - 1, &p->steps[side], error))
                return false;
        p->steps[1].number = a;
        p->diff->graphs++;
        compare_steps(p);
        return true;
    }
    return false;
}

static const char *build_of(uf_step_pairs *p, int side)
{
    const uf_build *build = &uf_trace_catalog(p->traces[side])->build;
    return uf_arena_printf(&p->diff->report.arena, "%s %s %s", build->name, build->version,
                           build->commit);
}

static const char *library_of(uf_step_pairs *p, int side)
{
    return uf_trace_catalog(p->traces[side])->build.library;
}

static const char *devices_of(uf_step_pairs *p, int side)
{
    enum { MOST_LISTED = 16 };
    const uf_catalog *catalog = uf_trace_catalog(p->traces[side]);
    uf_arena *arena = &p->diff->report.arena;
    const char *list = "";
    for (size_t i = 0; i < UF_MIN(hmlenu(p->finder->used_backends[side]), MOST_LISTED); i++) {
        const uf_backend *backend = uf_find_backend(catalog, p->finder->used_backends[side][i].key);
        const char *item = uf_arena_printf(arena, "%s (%s)", backend->name, backend->description);
        if (!strstr(list, item))
            list = uf_text_append(arena, list, " + ", item);
    }
    return list;
}

static const char *driver_of(uf_step_pairs *p, int side)
{
    const uf_catalog *catalog = uf_trace_catalog(p->traces[side]);
    return catalog->device_count ? catalog->devices[0].driver : "";
}

static const char *range_of(uf_step_pairs *p, int side)
{
    const uf_step *step = &p->steps[side];
    return uf_arena_printf(&p->diff->report.arena, "%" PRIu64 " to %" PRIu64 "%s",
                           uf_trace_number(p->traces[side], 0), last_number(p, side),
                           step->graph && !step->finished ? " (unfinished)" : "");
}

// False if they are equal, or if one is not known.
static bool compare_texts(uf_step_pairs *p, const char *what,
                          const char *(*text_of)(uf_step_pairs *, int))
{
    const char *a = text_of(p, 0), *b = text_of(p, 1);
    if (!*a || !*b || strcmp(a, b) == 0)
        return false;
    uf_diff_change(p->diff, what, "%s in A, %s in B", a, b);
    return true;
}

static void list_switches(uf_step_pairs *p, int side)
{
    enum { MOST_COMPARED = 256 };
    const uf_header *own = &uf_trace_catalog(p->traces[side])->header;
    const uf_header *other = &uf_trace_catalog(p->traces[!side])->header;
    for (uint32_t i = 0; i < UF_MIN(own->switch_count, MOST_COMPARED); i++) {
        bool shared = false;
        for (uint32_t k = 0; k < other->switch_count; k++)
            shared |= strcmp(own->switches[i], other->switches[k]) == 0;
        if (!shared)
            uf_diff_change(p->diff, "switches", "%s only in %c", own->switches[i], 'A' + side);
    }
}

void uf_step_pairs_finish(uf_step_pairs *p)
{
    static const char *const names[ASPECTS] = {"graphs", "order", "splits", "layout"};
    uf_change_finder *f = p->finder;
    if (!f)
        return;
    if (!compare_texts(p, "build", build_of))
        compare_texts(p, "build", library_of);
    compare_texts(p, "device", devices_of);
    compare_texts(p, "driver", driver_of);
    if (f->threads[0] != f->threads[1] && f->threads[0] && f->threads[1])
        uf_diff_change(p->diff, "threads", "%d in A, %d in B", f->threads[0], f->threads[1]);
    list_switches(p, 0);
    list_switches(p, 1);
    compare_texts(p, "graphs", range_of);
    if (f->by_position)
        uf_report_note(&p->diff->report, "the traces have no graph number in common, so their "
                                         "graphs are paired in order, under A's numbers");
    for (aspect how = 0; how < ASPECTS; how++)
        if (f->graphs[how])
            uf_diff_change(p->diff, names[how], "%s; %" PRIu64 " of %" PRIu64 " graphs differ",
                           f->first[how], f->graphs[how], p->diff->graphs);
    uf_list_dispatch_changes(&f->dispatches, p->diff);
}

void uf_step_pairs_close(uf_step_pairs *p)
{
    if (p->finder) {
        uf_dispatch_counts_free(&p->finder->dispatches);
        hmfree(p->finder->known);
        hmfree(p->finder->used_backends[0]);
        hmfree(p->finder->used_backends[1]);
        free(p->finder);
    }
    for (int side = 0; side < 2; side++) {
        uf_step_free(&p->steps[side]);
        if (p->traces[side])
            uf_trace_close(p->traces[side]);
    }
}

#include "replay/tools/reduce/reduce.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "replay/tools/reduce/feeds.h"
#include "replay/tools/reduce/fetch.h"
#include "replay/tools/reduce/pieces.h"

#include <inttypes.h>
#include <string.h>

// The search settles for what it has after this many attempts: with a replay each, or without.
enum { MOST_REPLAYED = 300, MOST_CHECKED = 3000 };

typedef struct reducer {
    const uf_reduce_setup *setup;
    uf_reduction *result;
    uf_arena arena;
    uf_trace *trace;
    uf_predicate oracle;
    uf_fetcher fetcher;
    uf_step steps[UF_MOST_GRAPHS];
    uf_selection selections[UF_MOST_GRAPHS];
    size_t count;   // of those that are in use
    uint64_t index; // of the finding's step
    bool pack;
    uf_piece *pieces; // an stb_ds array, in run order
    bool real;        // feeds take the recorded run's values, unless `invented`
    bool *invented;   // per feed of the final selection, or NULL
    size_t feed_count;
    const char *path; // of the latest attempt
    uf_error failure; // that ends the search
} reducer;

static bool is_zero(const uint8_t *bytes, uint64_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void note_user_data(uf_reduction *result, const char *name)
{
    for (size_t i = 0; i < arrlenu(result->user_data); i++)
        if (strcmp(result->user_data[i], name) == 0)
            return;
    arrput(result->user_data, uf_arena_text(&result->report.arena, name));
}

static bool fill_feeds(reducer *r, uf_excerpt *excerpt, uf_cut *cut, uf_error *error)
{
    const void **bytes = UF_NEW(&excerpt->arena, const void *, arrlenu(cut->feeds));
    if (r->real && !uf_fetch_feeds(&excerpt->arena, &r->fetcher, cut, bytes, error))
        return false;
    for (size_t i = 0; i < arrlenu(cut->feeds); i++, r->feed_count++) {
        const uf_event *write = &cut->step.events[cut->feeds[i].event];
        const uf_buffer *buffer = uf_find_buffer(&excerpt->catalog, write->range.buffer);
        if (!buffer || write->range.size > buffer->size)
            return uf_fail(error, UF_BAD_INPUT, "'%s' is larger than its buffer", write->name);
        if (!bytes[i] || (r->invented && r->invented[r->feed_count]))
            bytes[i] = uf_feed_invent(&excerpt->arena, cut, i, bytes[i]);
        else if (!is_zero(bytes[i], write->range.size))
            note_user_data(r->result, write->name);
    }
    uf_feeds_attach(&excerpt->arena, cut, bytes);
    return true;
}

// The command line is left out: it holds the prompt.
static void edit_header(const reducer *r, uf_arena *arena, uf_header *header)
{
    const char **program = UF_NEW(arena, const char *, 1);
    header->argc = UF_MIN(header->argc, 1U);
    *program = header->argc ? uf_base_name(header->argv[0]) : "";
    header->argv = program;
    header->data = UF_DATA_ALL;
    header->parent =
        uf_arena_printf(arena, UF_REDUCED_FROM "%s of %s", uf_reduction_graphs(arena, r->result),
                        uf_text_clean(arena, uf_base_name(r->setup->trace)));
    const uf_finding *held = uf_predicate_finding(&r->oracle);
    if (held)
        header->parent =
            uf_arena_printf(arena, "%s, for its %s%s%s", header->parent, uf_kind_name(held->kind),
                            held->nodes ? " at " : "", uf_finding_ops(arena, held));
    if (r->oracle.rescheduled || uf_keeps_context(&r->oracle))
        header->parent = uf_arena_printf(arena, "%s" UF_VIA_SCHEDULER, header->parent);
}

static void count_nodes(uf_reduction *result, const uf_excerpt *excerpt)
{
    result->graphs = (uint32_t)excerpt->count;
    result->first_graph = excerpt->cuts->selection->step->number;
    result->nodes = result->nodes_before = 0;
    for (const uf_cut *cut = excerpt->cuts; cut < excerpt->cuts + excerpt->count; cut++) {
        result->last_graph = cut->selection->step->number;
        result->nodes += cut->graph.node_count;
        result->nodes_before += cut->selection->step->graph->node_count;
    }
}

static bool write_selection(reducer *r, uf_error *error)
{
    uf_excerpt excerpt;
    uf_excerpt_make(uf_trace_catalog(r->trace), r->selections, r->count, r->pack, &excerpt);
    count_nodes(r->result, &excerpt);
    edit_header(r, &excerpt.arena, &excerpt.catalog.header);
    arrclear(r->result->user_data);
    r->feed_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < excerpt.count; i++)
        ok = fill_feeds(r, &excerpt, &excerpt.cuts[i], error);
    ok = ok && uf_excerpt_write(&excerpt, r->trace, r->path, error);
    uf_excerpt_free(&excerpt);
    return ok;
}

static bool still_fails(reducer *r)
{
    r->result->attempts++;
    return r->failure.status == UF_OK && write_selection(r, &r->failure) &&
           uf_predicate_ask(&r->oracle, r->path);
}

// Selects the pieces up to a rank, and counts them.
static size_t select_pieces(reducer *r, uf_rank rank)
{
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(r->pieces); i++)
        count += *r->pieces[i].flag = r->pieces[i].rank <= rank;
    return count;
}

// Works on these steps from now on.
static bool load_steps(reducer *r, uint64_t first, size_t count, uf_error *error)
{
    arrclear(r->pieces);
    for (r->count = 0; r->count < count; r->count++) {
        uf_step *step = &r->steps[r->count];
        if (!uf_trace_step(r->trace, first + r->count, step, error))
            return false;
        r->selections[r->count] = uf_selection_make(&r->arena, uf_trace_catalog(r->trace), step);
        uf_list_pieces(&r->selections[r->count], &r->oracle, r->count > 0, &r->pieces);
    }
    return true;
}

// Takes in more of the steps before the finding's; false if there are none. A race may be named
// after its earlier side, so it gets the next step too.
static bool widen(reducer *r)
{
    size_t after = uf_is_race(uf_predicate_finding(&r->oracle)) &&
                   r->index + 1 < uf_trace_catalog(r->trace)->step_count;
    size_t before = (size_t)UF_MIN(r->index, UF_MIN(2 * r->count, UF_MOST_GRAPHS - after) - 1);
    return r->failure.status == UF_OK && before + 1 + after > r->count &&
           load_steps(r, r->index - before, before + 1 + after, &r->failure);
}

static bool may_go_on(const reducer *r)
{
    bool replays = r->oracle.rescheduled || uf_predicate_needs_values(&r->oracle);
    return r->failure.status == UF_OK &&
           r->result->attempts < (replays ? MOST_REPLAYED : MOST_CHECKED);
}

static void set_flags(bool **flags, size_t count, bool value)
{
    for (size_t i = 0; i < count; i++)
        *flags[i] = value;
}

// Leaves out halves, then quarters and so on down to single pieces, from the end: what comes after
// a fault seldom matters.
static void shrink(reducer *r)
{
    bool **kept = NULL;
    for (size_t i = 0; i < arrlenu(r->pieces); i++)
        if (*r->pieces[i].flag && r->pieces[i].rank != UF_NAMED)
            arrput(kept, r->pieces[i].flag);
    for (size_t width = SIZE_MAX; width > 1;) {
        width = (UF_MIN(width, arrlenu(kept)) + 1) / 2;
        for (size_t end = arrlenu(kept); end > 0 && may_go_on(r);) {
            size_t count = UF_MIN(width, end);
            end -= count;
            set_flags(kept + end, count, false);
            if (still_fails(r))
                arrdeln(kept, end, count);
            else
                set_flags(kept + end, count, true);
        }
    }
    arrfree(kept);
    if (!may_go_on(r))
        uf_report_note(&r->result->report, "the search stopped early; fewer nodes may do");
}

// The pieces that the finding points to are usually enough, which spares the search.
static bool fails_with_some_rank(reducer *r)
{
    uf_rank last = r->oracle.rescheduled ? UF_IDLE : UF_WORKING;
    size_t tried = 0;
    for (uf_rank rank = UF_SUSPECT; rank <= last; rank++) {
        size_t count = select_pieces(r, rank);
        if (count > tried && still_fails(r))
            return true;
        tried = count;
    }
    return false;
}

// Packed buffers make every attempt cheaper; only a fault of large offsets needs them whole.
static bool fails_in_some_layout(reducer *r)
{
    r->pack = true;
    if (fails_with_some_rank(r))
        return true;
    r->pack = false;
    return fails_with_some_rank(r);
}

static bool came_through_scheduler(const uf_step *step)
{
    for (int32_t i = 0; i < step->event_count; i++)
        if (step->events[i].kind == UF_EVENT_BEGIN)
            return step->events[i].scheduled;
    return false;
}

// Tries the guilty graph through the scheduler, then as recorded, then behind more and more graphs.
static bool find_start(reducer *r)
{
    r->pack = true;
    bool asks = r->oracle.asks_scheduler && came_through_scheduler(r->steps);
    r->oracle.rescheduled = asks;
    if (r->oracle.rescheduled && fails_with_some_rank(r))
        return true;
    r->oracle.rescheduled = false;
    while (!fails_in_some_layout(r))
        if (!widen(r))
            return false;
    if (asks && r->count == 1)
        uf_report_note(&r->result->report,
                       "the scheduler does not bring the fault about from this graph alone, so "
                       "the result shows it in the recorded layout only");
    return true;
}

static void try_random_data(reducer *r)
{
    if (!write_selection(r, &r->failure))
        return;
    size_t count = r->feed_count;
    r->invented = memset(UF_NEW(&r->arena, bool, count), true, count);
    if (still_fails(r))
        return;
    memset(r->invented, false, count);
    for (size_t i = 0; i < count && count > 1 && may_go_on(r); i++) {
        r->invented[i] = true;
        r->invented[i] = still_fails(r);
    }
}

// A replay that could not run has not cleared the trace, and the user needs to know why.
static bool check_replays(const reducer *r, uf_error *error)
{
    return r->oracle.trouble.status == UF_OK ||
           uf_fail(error, UF_CANNOT_RUN, "the reduced trace cannot be replayed: %s",
                   r->oracle.trouble.message);
}

static bool search(reducer *r, uf_error *error)
{
    bool fails = find_start(r);
    if (fails)
        shrink(r);
    if (fails && r->real && !r->setup->keep_data)
        try_random_data(r);
    if (r->failure.status != UF_OK) {
        *error = r->failure;
        return false;
    }
    const uf_finding *finding = uf_predicate_finding(&r->oracle);
    if (fails && uf_keeps_context(&r->oracle))
        uf_report_note(&r->result->report,
                       "the nodes that may have led the optimiser astray were kept; with --ggml "
                       "DIR they are reduced too, and the result is tried on that optimiser");
    return fails || (check_replays(r, error) &&
                     uf_fail(error, UF_CANNOT_RUN,
                             "the %s of graph %" PRIu64 " does not show in a trace of %s alone; "
                             "'unfuse record --graphs A-B' keeps more graphs",
                             uf_kind_name(finding->kind), finding->graph,
                             uf_reduction_graphs(&r->arena, r->result)));
}

static bool choose_step(reducer *r, uf_error *error)
{
    const uf_finding *finding = uf_predicate_finding(&r->oracle);
    const uf_window *window = &r->setup->options.graphs;
    if (!finding && (!r->setup->keep_healthy || uf_trace_catalog(r->trace)->step_count == 0))
        return uf_fail(error, UF_BAD_INPUT,
                       "no fault was found in %s, so there is nothing to reduce", r->setup->trace);
    r->real = uf_predicate_needs_values(&r->oracle) || r->setup->keep_data;
    if ((finding || window->limited) &&
        !uf_trace_find(r->trace, finding ? finding->graph : window->first, &r->index, error))
        return false;
    r->result->graph = uf_trace_number(r->trace, r->index);
    return load_steps(r, r->index, 1, error);
}

static bool publish(reducer *r, uf_error *error)
{
    uf_reduction *result = r->result;
    if (!write_selection(r, error))
        return false;
    if (uf_predicate_finding(&r->oracle)) {
        uf_predicate_verify(&r->oracle, r->path, result);
        if (result->shown == 0)
            return check_replays(r, error) &&
                   uf_fail(error, UF_CANNOT_RUN,
                           "the reduced trace did not show the fault in %" PRIu32
                           " fresh run%s, so it was not kept",
                           result->chances, uf_plural(result->chances));
        result->report.findings->next = "";
    }
    uf_mapping file = {0};
    bool ok = uf_map_file(r->path, &file, error) &&
              uf_write_file(r->setup->output, file.data, file.size, error);
    result->size = file.size;
    uf_unmap_file(&file);
    return ok;
}

static bool reduce(reducer *r, const char *folder, uf_error *error)
{
    r->fetcher = (uf_fetcher){r->setup->trace, &r->setup->options, folder};
    r->path = uf_arena_printf(&r->arena, "%s/attempt.uft", folder);
    if (!uf_predicate_open(&r->oracle, r->setup, folder, &r->result->report, error) ||
        !choose_step(r, error))
        return false;
    if (uf_predicate_finding(&r->oracle))
        return search(r, error) && publish(r, error);
    r->pack = true;
    select_pieces(r, UF_WORKING);
    return publish(r, error);
}

bool uf_reduce(const uf_reduce_setup *setup, uf_reduction *result, uf_error *error)
{
    if (uf_same_file(setup->trace, setup->output))
        return uf_fail(error, UF_BAD_INPUT, "%s is the trace itself; choose another output",
                       setup->output);
    reducer r = {setup, result, .trace = uf_trace_open(setup->trace, UF_OPEN_VERIFY, error)};
    if (!r.trace)
        return false;
    const char *parent = uf_dir_name(&r.arena, setup->output), *folder = NULL;
    if (!uf_is_dir(parent) || uf_is_dir(setup->output))
        uf_error_set(error, UF_BAD_INPUT, "cannot write %s: %s", setup->output,
                     uf_is_dir(parent) ? "it is a folder" : "there is no such folder");
    else
        folder = uf_make_temp_dir(&r.arena, error);
    bool ok = folder && reduce(&r, folder, error);
    if (folder)
        uf_remove_tree(folder);
    uf_predicate_close(&r.oracle);
    arrfree(r.pieces);
    for (size_t i = 0; i < UF_MOST_GRAPHS; i++)
        uf_step_free(&r.steps[i]);
    uf_trace_close(r.trace);
    uf_arena_free(&r.arena);
    return ok;
}

void uf_reduction_free(uf_reduction *result)
{
    arrfree(result->user_data);
    uf_report_free(&result->report);
    *result = (uf_reduction){0};
}

const char *uf_reduction_graphs(uf_arena *arena, const uf_reduction *result)
{
    return result->graphs > 1 ? uf_arena_printf(arena, "graphs %" PRIu64 " to %" PRIu64,
                                                result->first_graph, result->last_graph)
                              : uf_arena_printf(arena, "graph %" PRIu64, result->graph);
}

const char *uf_reduction_privacy(uf_arena *arena, const uf_reduction *result)
{
    if (arrlen(result->user_data) == 0)
        return "None of your data is left: every value is seeded random data or zero.";
    const char *text = "Your data is left in ";
    for (size_t i = 0; i < arrlenu(result->user_data); i++)
        text = uf_arena_printf(arena, "%s%s'%s'", text, i ? ", " : "", result->user_data[i]);
    return uf_arena_printf(arena, "%s.", text);
}

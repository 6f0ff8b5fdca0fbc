#include "replay/tools/reduce/reduce.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "replay/tools/reduce/feeds.h"
#include "replay/tools/reduce/fetch.h"
#include "replay/tools/reduce/pieces.h"
#include "replay/verdict/minimize.h"

#include <inttypes.h>
#include <string.h>

// The search settles for what it has after this many attempts: with a replay each, or without.
enum { MOST_REPLAYED = 300, MOST_CHECKED = 3000 };

typedef struct reducer {
    const uf_reduce_setup *setup;
    uf_reduction *result;
    uf_arena arena;
    uf_trace *trace;
    uf_target target;
    uf_fetcher fetcher;
    uf_step steps[UF_MOST_GRAPHS];
    uf_selection selections[UF_MOST_GRAPHS];
    size_t count;   // of those that are in use
    uint64_t index; // of the finding's step
    bool pack;
    uf_piece *pieces; // an stb_ds array, in run order
    bool real;        // feeds take the recorded run's values, unless `randomised`
    bool *randomised; // per feed of the final selection, or NULL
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

// What is computed from recorded inputs can give them away, whatever the weights.
static bool is_made_up(const reducer *r, const uf_buffer *buffer)
{
    return r->setup->options.random_weights &&
           (buffer->usage == UF_USAGE_WEIGHTS ||
            uf_trace_catalog(r->trace)->header.data == UF_DATA_NONE);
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
        if (!bytes[i] || (r->randomised && r->randomised[r->feed_count]))
            bytes[i] = uf_feed_random(&excerpt->arena, cut, i, bytes[i]);
        else if (!is_made_up(r, buffer) && !is_zero(bytes[i], write->range.size))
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
    const uf_finding *held = uf_target_finding(&r->target);
    if (held)
        header->parent =
            uf_arena_printf(arena, "%s, where %s", header->parent, uf_finding_title(arena, held));
    if (r->target.rescheduled || uf_keeps_context(&r->target))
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
           uf_target_occurs(&r->target, r->path);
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
        uf_list_pieces(&r->selections[r->count], &r->target, r->count > 0, &r->pieces);
    }
    return true;
}

// Takes in more of the steps before the finding's; false if there are none. A race may be named
// after its earlier side, so it gets the next step too.
static bool widen(reducer *r)
{
    size_t after = uf_is_race(uf_target_finding(&r->target)) &&
                   r->index + 1 < uf_trace_catalog(r->trace)->step_count;
    size_t before = (size_t)UF_MIN(r->index, UF_MIN(2 * r->count, UF_MOST_GRAPHS - after) - 1);
    return r->failure.status == UF_OK && before + 1 + after > r->count &&
           load_steps(r, r->index - before, before + 1 + after, &r->failure);
}

static bool has_attempts_left(const reducer *r)
{
    bool replays = r->target.rescheduled || uf_target_needs_values(&r->target);
    return r->failure.status == UF_OK &&
           r->result->attempts < (replays ? MOST_REPLAYED : MOST_CHECKED);
}

static void select_set(reducer *r, const int32_t *set)
{
    select_pieces(r, UF_NAMED);
    for (size_t i = 0; i < arrlenu(set); i++)
        *r->pieces[set[i]].flag = true;
}

static bool fails_with(void *context, const int32_t *set)
{
    reducer *r = context;
    select_set(r, set);
    return has_attempts_left(r) && still_fails(r);
}

// Pieces are in run order, so the last go first: what comes after a fault seldom matters.
static void shrink(reducer *r)
{
    int32_t *kept = NULL;
    for (int32_t i = 0; i < arrlen(r->pieces); i++)
        if (*r->pieces[i].flag && r->pieces[i].rank != UF_NAMED)
            arrput(kept, i);
    uf_predicate_in_doubt(&r->target.predicate);
    do
        uf_minimize(&kept, fails_with, r);
    while (uf_predicate_in_doubt(&r->target.predicate));
    select_set(r, kept);
    arrfree(kept);
    if (!has_attempts_left(r))
        uf_report_note(&r->result->report,
                       "the search reached its limit of attempts; fewer nodes may be enough");
}

// The pieces that the finding points to are usually enough, which spares the search.
static bool fails_with_some_rank(reducer *r)
{
    uf_rank last = r->target.rescheduled ? UF_IDLE : UF_WORKING;
    size_t tried = 0;
    for (uf_rank rank = UF_LIKELY; rank <= last; rank++) {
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

// Tries the finding's graph through the scheduler, then as recorded, then behind more and more
// graphs.
static bool find_start(reducer *r)
{
    r->pack = true;
    bool asks = r->target.asks_scheduler && uf_is_scheduled(r->steps);
    r->target.rescheduled = asks;
    if (r->target.rescheduled && fails_with_some_rank(r))
        return true;
    r->target.rescheduled = false;
    while (!fails_in_some_layout(r))
        if (!widen(r))
            return false;
    if (asks && r->count == 1)
        uf_report_note(&r->result->report,
                       "the scheduler does not cause the fault with this graph alone, so "
                       "the result shows it in the recorded layout only");
    return true;
}

static void try_random_data(reducer *r)
{
    if (!write_selection(r, &r->failure))
        return;
    size_t count = r->feed_count;
    r->randomised = memset(UF_NEW(&r->arena, bool, count), true, count);
    if (still_fails(r))
        return;
    memset(r->randomised, false, count);
    for (size_t i = 0; i < count && count > 1 && has_attempts_left(r); i++) {
        r->randomised[i] = true;
        r->randomised[i] = still_fails(r);
    }
}

// A replay that could not run has not cleared the trace, and the user needs to know why.
static bool check_replays(const reducer *r, uf_error *error)
{
    return r->target.failure.status == UF_OK ||
           uf_fail(error, UF_CANNOT_RUN, "the reduced trace cannot be replayed: %s",
                   r->target.failure.message);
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
    const uf_finding *finding = uf_target_finding(&r->target);
    if (fails && uf_keeps_context(&r->target))
        uf_report_note(
            &r->result->report,
            "nearby nodes were kept, since they may affect how the graph optimiser "
            "reorders; with --ggml DIR they are reduced too, using that build's optimiser");
    return fails || (check_replays(r, error) &&
                     uf_fail(error, UF_CANNOT_RUN,
                             "the %s of graph %" PRIu64 " does not show in a trace of %s alone; "
                             "'unfuse record --graphs A-B' keeps more graphs",
                             uf_kind_name(finding->kind), finding->graph,
                             uf_reduction_graphs(&r->arena, r->result)));
}

static bool choose_step(reducer *r, uf_error *error)
{
    const uf_finding *finding = uf_target_finding(&r->target);
    const uf_window *window = &r->setup->options.graphs;
    if (!finding && (!r->setup->keep_healthy || uf_trace_catalog(r->trace)->step_count == 0))
        return uf_fail(error, UF_BAD_INPUT,
                       "no fault was found in %s, so there is nothing to reduce", r->setup->trace);
    r->real = uf_target_needs_values(&r->target) || r->setup->keep_data;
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
    if (uf_target_finding(&r->target)) {
        uf_target_verify(&r->target, r->path, result);
        if (result->rate.shown == 0)
            return check_replays(r, error) &&
                   uf_fail(error, UF_CANNOT_RUN,
                           "the reduced trace did not show the fault in %" PRIu32
                           " fresh run%s, so it was not kept",
                           result->rate.runs, uf_plural(result->rate.runs));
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
    uf_report_made_up(&r->result->report, r->setup->options.random_weights);
    r->fetcher = (uf_fetcher){r->setup->trace, &r->setup->options, folder};
    r->path = uf_arena_printf(&r->arena, "%s/attempt.uft", folder);
    if (!uf_target_open(&r->target, r->setup, folder, &r->result->report, error) ||
        !choose_step(r, error))
        return false;
    if (uf_target_finding(&r->target))
        return search(r, error) && publish(r, error);
    r->pack = true;
    select_pieces(r, UF_WORKING);
    return publish(r, error);
}

bool uf_reduce(const uf_reduce_setup *setup, uf_reduction *result, uf_error *error)
{
    reducer r = {setup, result, .trace = uf_trace_open(setup->trace, UF_OPEN_VERIFY, error)};
    if (!r.trace)
        return false;
    const char *folder = uf_make_temp_dir(&r.arena, error);
    bool ok = folder && reduce(&r, folder, error);
    if (folder)
        uf_remove_tree(folder);
    uf_target_close(&r.target);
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

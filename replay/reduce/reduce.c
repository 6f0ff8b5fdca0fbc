#include "replay/reduce/reduce.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/trace/writer.h"
#include "replay/reduce/feeds.h"
#include "replay/reduce/fetch.h"
#include "replay/reduce/oracle.h"

#include <inttypes.h>
#include <string.h>

// The search settles for what it has after this many attempts: with a replay each, or without.
enum { MOST_REPLAYED = 300, MOST_CHECKED = 3000 };
// How far the optimiser of ggml's Vulkan backend looks ahead.
enum { LOOK_AHEAD = 20 };

// The least that can be left out: a group of nodes, a transfer, or a stray command.
typedef struct piece {
    bool *flag;   // in the selection
    bool suspect; // the finding points to it
    bool named;   // it has to stay, as the finding's nodes do
    int32_t node; // its first, or UF_NO_TENSOR
} piece;

typedef struct reducer {
    const uf_reduce_setup *setup;
    uf_reduction *result;
    uf_arena arena;
    uf_trace *trace;
    uf_step step;
    uf_oracle oracle;
    uf_fetcher fetcher;
    uf_selection selection;
    piece *pieces;  // an stb_ds array, in run order
    bool real;      // feeds take the recorded run's values, unless `invented`
    bool *invented; // per feed of the final selection, or NULL
    size_t feed_count;
    bool keeps_context; // see keep_context
    const char *path;   // of the latest attempt
    uf_error failure;   // that ends the search
} reducer;

static bool is_zero(const uint8_t *bytes, uint64_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static bool fill_feeds(reducer *r, uf_cut *cut, uf_error *error)
{
    r->feed_count = arrlenu(cut->feeds);
    const void **bytes = UF_NEW(&cut->arena, const void *, r->feed_count);
    if (r->real && !uf_fetch_feeds(&r->fetcher, cut, bytes, error))
        return false;
    arrclear(r->result->user_data);
    for (size_t i = 0; i < r->feed_count; i++) {
        const uf_event *write = &cut->step.events[cut->feeds[i].event];
        const uf_buffer *buffer = uf_find_buffer(&cut->catalog, write->range.buffer);
        if (write->range.size > buffer->size)
            return uf_fail(error, UF_BAD_INPUT, "'%s' is larger than its buffer", write->name);
        if (!bytes[i] || (r->invented && r->invented[i]))
            bytes[i] = uf_feed_invent(&cut->arena, cut, i, bytes[i]);
        else if (!is_zero(bytes[i], write->range.size))
            arrput(r->result->user_data, uf_arena_text(&r->result->report.arena, write->name));
    }
    uf_feeds_attach(cut, bytes);
    return true;
}

// The command line is left out: it holds the prompt.
static uf_header make_header(reducer *r, uf_arena *arena)
{
    uf_header header = r->selection.catalog->header;
    const char **program = UF_NEW(arena, const char *, 1);
    header.argc = UF_MIN(header.argc, 1U);
    *program = header.argc ? uf_base_name(header.argv[0]) : "";
    header.argv = program;
    header.data = UF_DATA_ALL;
    header.parent =
        uf_arena_printf(arena, UF_REDUCED_FROM "graph %" PRIu64 " of %s", r->step.number,
                        uf_text_clean(arena, uf_base_name(r->setup->trace)));
    const uf_finding *held = uf_oracle_finding(&r->oracle);
    if (held)
        header.parent =
            uf_arena_printf(arena, "%s, for its %s%s%s", header.parent, uf_kind_name(held->kind),
                            held->nodes ? " at " : "", uf_finding_ops(arena, held));
    if (r->oracle.rescheduled || r->keeps_context)
        header.parent = uf_arena_printf(arena, "%s" UF_VIA_SCHEDULER, header.parent);
    return header;
}

static bool write_selection(reducer *r, uf_error *error)
{
    uf_cut cut;
    uf_cut_make(&r->selection, &cut);
    r->result->nodes = cut.graph.node_count;
    uf_header header = make_header(r, &cut.arena);
    uf_writer *writer = fill_feeds(r, &cut, error) ? uf_writer_open(r->path, &header, error) : NULL;
    bool ok = writer && uf_write_catalog(writer, &cut.catalog, r->trace, error) &&
              uf_write_step(writer, &cut.step, r->trace, error) && uf_writer_finish(writer, error);
    uf_writer_close(writer);
    uf_cut_free(&cut);
    return ok;
}

static bool still_fails(reducer *r)
{
    r->result->attempts++;
    return r->failure.status == UF_OK && write_selection(r, &r->failure) &&
           uf_oracle_ask(&r->oracle, r->path);
}

// A rescheduled replay numbers the nodes anew, so a name counts too.
static bool is_named(const uf_finding *finding, const uf_graph *graph, int32_t index)
{
    for (size_t i = 0; finding && index != UF_NO_TENSOR && i < arrlenu(finding->nodes); i++) {
        const uf_named_node *node = &finding->nodes[i];
        bool in_place = node->index >= 0 && node->index < graph->tensor_count &&
                        strcmp(graph->tensors[node->index].name, node->name) == 0;
        if (in_place ? node->index == index : strcmp(graph->tensors[index].name, node->name) == 0)
            return true;
    }
    return false;
}

static bool is_suspect(const reducer *r, int32_t tensor)
{
    return is_named(r->oracle.proof, r->step.graph, tensor) ||
           is_named(r->oracle.symptom, r->step.graph, tensor);
}

// The scheduler makes a copy only if something reads it.
static bool reads_tensor(const uf_tensor *node, int32_t tensor)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] == tensor && tensor != UF_NO_TENSOR)
            return true;
    return false;
}

// `copied` is the target of a suspect copy that has no reader among the suspects yet.
static void list_nodes(reducer *r, const uf_event *split, int32_t *copied)
{
    const uf_attribution *attribution = r->selection.attribution;
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        int32_t index = attribution->group_of[i];
        const uf_group *group = index == UF_NO_GROUP ? NULL : &attribution->groups[index];
        if (group ? group->nodes[0] != i : !uf_does_work(&r->step.graph->tensors[i]))
            continue;
        piece p = {.flag = &r->selection.nodes[i], .node = i};
        for (int32_t k = 0; k < (group ? group->node_count : 1); k++) {
            int32_t node = group ? group->nodes[k] : i;
            p.named |= is_suspect(r, node);
            if (reads_tensor(&r->step.graph->tensors[node], *copied)) {
                p.suspect = true;
                *copied = UF_NO_TENSOR;
            }
        }
        p.suspect |= p.named;
        arrput(r->pieces, p);
    }
}

static void list_pieces(reducer *r)
{
    const uf_finding *finding = r->oracle.proof ? r->oracle.proof : r->oracle.symptom;
    bool races = finding && (finding->kind == UF_HOST_RACE || finding->kind == UF_MISSING_BARRIER);
    int32_t source, copied = UF_NO_TENSOR;
    for (int32_t i = 0; i < r->step.event_count; i++) {
        const uf_event *event = &r->step.events[i];
        if (event->kind == UF_EVENT_SPLIT)
            list_nodes(r, event, &copied);
        if (!uf_is_optional_event(event))
            continue;
        bool suspect = races && (uf_ranges_meet(finding->bytes, event->range) ||
                                 uf_ranges_meet(finding->bytes, event->other));
        if (suspect && event->kind == UF_EVENT_COPY)
            uf_copy_tensors(&r->step, i, &source, &copied);
        arrput(r->pieces, ((piece){&r->selection.events[i], suspect, .node = UF_NO_TENSOR}));
    }
    for (int32_t i = 0; i < r->step.command_count; i++)
        if (r->selection.attribution->served[i].role == UF_ROLE_UNATTRIBUTED)
            arrput(r->pieces, ((piece){&r->selection.commands[i], .node = UF_NO_TENSOR}));
}

// Whether an optimiser moves a node depends on its neighbours. With no build to ask, those stay
// that it could have had in view.
static void keep_context(reducer *r)
{
    const uf_graph *graph = r->step.graph;
    int32_t *place = UF_NEW(&r->arena, int32_t, graph->node_count), first = INT32_MAX, last = 0;
    for (int32_t i = 0; i < graph->node_count; i++) {
        place[graph->program_order[i]] = i;
        if (is_suspect(r, graph->program_order[i])) {
            first = UF_MIN(first, i);
            last = i;
        }
    }
    for (piece *p = r->pieces; p < r->pieces + arrlen(r->pieces); p++)
        if (p->node != UF_NO_TENSOR && place[p->node] >= first - LOOK_AHEAD &&
            place[p->node] <= last)
            p->suspect = p->named = true;
    // Views count towards the distance too.
    for (int32_t i = UF_MAX(first - LOOK_AHEAD, 0); i <= last; i++)
        r->selection.nodes[graph->program_order[i]] = true;
    r->keeps_context = true;
    uf_report_note(&r->result->report,
                   "the nodes that may have led the optimiser astray were kept; with --ggml DIR "
                   "they are reduced too, and the result is tried on that optimiser");
}

static bool select_pieces(reducer *r, bool all)
{
    bool any = false;
    for (size_t i = 0; i < arrlenu(r->pieces); i++)
        any |= *r->pieces[i].flag = all || r->pieces[i].suspect;
    return any;
}

static bool may_go_on(const reducer *r)
{
    bool replays = r->oracle.rescheduled || uf_oracle_needs_values(&r->oracle);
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
        if (*r->pieces[i].flag && !r->pieces[i].named)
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

// The nodes that the finding names are usually enough, which spares the search.
static bool find_start(reducer *r)
{
    for (;;) {
        if ((select_pieces(r, false) && still_fails(r)) ||
            (select_pieces(r, true) && still_fails(r)))
            return true;
        if (!r->oracle.rescheduled)
            return false;
        r->oracle.rescheduled = false;
        uf_report_note(&r->result->report,
                       "the scheduler does not bring the fault about from this graph alone, so "
                       "the result shows it in the recorded layout only");
    }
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

static bool search(reducer *r, uf_error *error)
{
    // Packed buffers make every attempt cheaper; only a fault of large offsets needs them whole.
    r->selection.pack = true;
    bool fails = find_start(r);
    if (!fails) {
        r->selection.pack = false;
        fails = find_start(r);
    }
    if (fails)
        shrink(r);
    if (fails && r->real && !r->setup->keep_data)
        try_random_data(r);
    if (r->failure.status != UF_OK) {
        *error = r->failure;
        return false;
    }
    const uf_finding *finding = uf_oracle_finding(&r->oracle);
    return fails || uf_fail(error, UF_CANNOT_RUN,
                            "the %s of graph %" PRIu64 " does not show when that graph runs "
                            "alone; 'unfuse record --graphs A-B' keeps a few graphs",
                            uf_kind_name(finding->kind), finding->graph);
}

static bool load_step(reducer *r, uf_error *error)
{
    const uf_finding *finding = uf_oracle_finding(&r->oracle);
    const uf_window *window = &r->setup->options.graphs;
    const uf_catalog *catalog = uf_trace_catalog(r->trace);
    if (!finding && (!r->setup->keep_healthy || catalog->step_count == 0))
        return uf_fail(error, UF_BAD_INPUT,
                       "no fault was found in %s, so there is nothing to reduce", r->setup->trace);
    if (((finding || window->limited) &&
         !uf_trace_find(r->trace, finding ? finding->graph : window->first, &r->fetcher.step,
                        error)) ||
        !uf_trace_step(r->trace, r->fetcher.step, &r->step, error))
        return false;
    r->selection = (uf_selection){
        .catalog = catalog,
        .step = &r->step,
        .attribution = uf_attribute(&r->arena, catalog, &r->step),
        .nodes = UF_NEW(&r->arena, bool, r->step.graph->node_count),
        .events = UF_NEW(&r->arena, bool, r->step.event_count),
        .commands = UF_NEW(&r->arena, bool, r->step.command_count),
    };
    r->real = uf_oracle_needs_values(&r->oracle) || r->setup->keep_data;
    r->result->graph = r->step.number;
    r->result->nodes_before = r->step.graph->node_count;
    list_pieces(r);
    if (finding && finding->kind == UF_REORDER && !r->oracle.rescheduled)
        keep_context(r);
    return true;
}

static bool publish(reducer *r, uf_error *error)
{
    uf_reduction *result = r->result;
    if (!write_selection(r, error))
        return false;
    if (uf_oracle_finding(&r->oracle)) {
        uf_oracle_verify(&r->oracle, r->path, result);
        if (result->shown == 0)
            return uf_fail(error, UF_CANNOT_RUN,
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
    r->fetcher = (uf_fetcher){r->setup->trace, &r->setup->options, 0, folder};
    r->path = uf_arena_printf(&r->arena, "%s/attempt.uft", folder);
    if (!uf_oracle_open(&r->oracle, r->setup, folder, &r->result->report, error) ||
        !load_step(r, error))
        return false;
    if (uf_oracle_finding(&r->oracle))
        return search(r, error) && publish(r, error);
    r->selection.pack = select_pieces(r, true);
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
    uf_oracle_close(&r.oracle);
    arrfree(r.pieces);
    uf_step_free(&r.step);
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

const char *uf_reduction_privacy(uf_arena *arena, const uf_reduction *result)
{
    if (arrlen(result->user_data) == 0)
        return "None of your data is left: every value is seeded random data or zero.";
    const char *text = "Your data is left in ";
    for (size_t i = 0; i < arrlenu(result->user_data); i++)
        text = uf_arena_printf(arena, "%s%s'%s'", text, i ? ", " : "", result->user_data[i]);
    return uf_arena_printf(arena, "%s.", text);
}

// The diff of two recordings, in one pass over both. Nothing runs.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "replay/tools/diff/inputs.h"
#include "replay/tools/diff/outputs.h"

#include <inttypes.h>
#include <string.h>

// A read's result may be recorded after later graphs have begun, but not after this many.
enum { LONGEST_WAIT = 8 };

typedef struct awaited_read {
    uint64_t key; // the serial
    size_t graph; // index into `waiting`
    uf_output output;
} awaited_read;

// The outputs of a graph that have got their results, as stb_ds arrays.
typedef struct waiting_graph {
    uf_output *outputs[2];
} waiting_graph;

typedef struct walk {
    uf_step_pairs pairs;
    uf_input_comparison inputs;
    uf_output_comparison outputs;
    uint64_t last_steps[2]; // that were compared
    awaited_read *reads[2]; // maps
    waiting_graph waiting[LONGEST_WAIT];
} walk;

static void collect_outputs(walk *w, int side, size_t slot)
{
    const uf_step *step = &w->pairs.steps[side];
    w->last_steps[side] = w->pairs.next[side] - 1;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        if (event->kind == UF_EVENT_READ && uf_is_output(event))
            hmputs(w->reads[side],
                   ((awaited_read){event->serial, slot, uf_output_of(step, event)}));
        awaited_read *read =
            event->kind == UF_EVENT_RESULT ? hmgetp_null(w->reads[side], event->serial) : NULL;
        if (!read)
            continue;
        uf_output_set_result(&read->output, event);
        // A derived trace reads results that no run has seen.
        if (event->hash || event->sample_count)
            arrput(w->waiting[read->graph].outputs[side], read->output);
        (void)hmdel(w->reads[side], event->serial);
    }
}

static void compare_waiting(walk *w, size_t slot)
{
    uf_output **outputs = w->waiting[slot].outputs;
    uf_compare_outputs(&w->outputs, (const uf_output *[]){outputs[0], outputs[1]},
                       (size_t[]){arrlenu(outputs[0]), arrlenu(outputs[1])});
    for (int side = 0; side < 2; side++) {
        arrfree(outputs[side]);
        for (size_t i = hmlenu(w->reads[side]); i-- > 0;)
            if (w->reads[side][i].graph == slot) {
                uint64_t serial = w->reads[side][i].key;
                (void)hmdel(w->reads[side], serial);
            }
    }
}

static bool walk_graphs(walk *w, uf_error *error)
{
    size_t slot = 0;
    for (; uf_step_pairs_next(&w->pairs, error) && uf_compare_inputs(&w->inputs, &w->pairs, error);
         slot = (slot + 1) % LONGEST_WAIT) {
        compare_waiting(w, slot);
        collect_outputs(w, 0, slot);
        collect_outputs(w, 1, slot);
    }
    for (size_t i = 0; i < LONGEST_WAIT; i++)
        compare_waiting(w, (slot + i) % LONGEST_WAIT);
    return error->status == UF_OK;
}

static bool has_finding(const uf_report *report, const uf_finding *finding)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        if (uf_finding_same(&report->findings[i], finding))
            return true;
    return false;
}

// Goes on the end of the conclusion. Nothing has run, so the fault is not called the cause.
static void mention(uf_diff *diff, const uf_finding *finding, const char *sides)
{
    if (diff->outputs == UF_DIFFERS && finding->graph == diff->graph)
        diff->node = uf_last_node_of(finding);
    uf_diff_conclude(diff, "%.*s; graph %" PRIu64 " of %s has a fault (%s).",
                     (int)strlen(diff->conclusion) - 1, diff->conclusion, finding->graph, sides,
                     uf_kind_name(finding->kind));
}

// What `check` finds on one side is a difference. What it finds on both matters if the runs part.
static bool add_static_findings(walk *w, bool shared_too, uf_error *error)
{
    uf_diff *diff = w->pairs.diff;
    uf_report reports[2] = {0};
    bool ok = uf_check(w->pairs.traces[0], &reports[0], error) &&
              uf_check(w->pairs.traces[1], &reports[1], error);
    for (int side = 0; ok && side < 2; side++) {
        uint64_t last = uf_trace_number(w->pairs.traces[side], w->last_steps[side]);
        for (size_t i = 0; i < arrlenu(reports[side].findings); i++) {
            const uf_finding *finding = &reports[side].findings[i];
            bool both = has_finding(&reports[!side], finding);
            if (finding->graph > last || (both && (side == 1 || !shared_too)))
                continue;
            uf_finding *kept = uf_report_adopt(&diff->report, finding);
            const char *sides = both ? "both" : side ? "B" : "A";
            uf_finding_evidence(&diff->report, kept, "'unfuse check' finds this in %s%s", sides,
                                both ? "" : " only");
            if (arrlenu(diff->report.findings) == 1)
                mention(diff, kept, sides);
        }
    }
    uf_report_free(&reports[0]);
    uf_report_free(&reports[1]);
    return ok;
}

// From the graph in which the inputs part, the outputs may be anything.
static void conclude_other_inputs(walk *w)
{
    uf_diff *diff = w->pairs.diff;
    const uf_output_comparison *c = &w->outputs;
    bool after_rounding = c->latest_inexact && w->inputs.token_count > 0;
    diff->tokens = c->latest.known ? c->latest : diff->tokens;
    if (after_rounding && c->latest.near_tie) {
        uf_conclude_rounding(diff);
        return;
    }
    diff->parted = true;
    diff->graph = diff->input.graph;
    if (after_rounding && !c->latest.known && w->inputs.token_count <= c->latest_rows) {
        uf_diff_conclude(diff,
                         "The outputs differ by rounding only until graph %" PRIu64 " gets another "
                         "token, probably from a near tie; a trace lacks the top tokens to tell.",
                         diff->graph);
        return;
    }
    diff->outputs = UF_MAX(diff->outputs, c->after);
    uf_diff_conclude(diff, "The program gives graph %" PRIu64 " other inputs%s: %s.", diff->graph,
                     c->latest.known && !c->latest.flipped && w->inputs.token_count > 0
                         ? " although the top token before it is the same, as sampling or another "
                           "prompt would"
                         : "",
                     diff->input.text);
}

static bool lacks_data(const walk *w)
{
    return uf_trace_catalog(w->pairs.traces[0])->header.data == UF_DATA_NONE ||
           uf_trace_catalog(w->pairs.traces[1])->header.data == UF_DATA_NONE;
}

// Other kernels pick another expert now and then, while a faulty one is off for most tokens.
static bool looks_rerouted(const walk *w)
{
    const uf_output_comparison *c = &w->outputs;
    const uf_diff *diff = w->pairs.diff;
    return c->rerouted && !c->unexplained && c->close >= c->rerouted && !w->inputs.weights &&
           uf_diff_has_changes(diff) && (!diff->input.text || c->latest.flipped);
}

static void conclude(walk *w)
{
    uf_diff *diff = w->pairs.diff;
    if (diff->outputs == UF_DIFFERS && !w->inputs.weights)
        uf_report_note(&diff->report, "to tell a faulty node from rounding, give diff one of the "
                                      "traces with --ggml and --against");
    if (looks_rerouted(w)) {
        diff->outputs = UF_CLOSE;
        diff->parted = true;
        diff->graph = diff->far.graph;
        uf_diff_conclude(diff,
                         "%" PRIu64 " of %" PRIu64 " outputs differ by rounding only; in graph "
                         "%" PRIu64 " %s, as when rounding flips a near tie between experts.",
                         w->outputs.close, w->outputs.close + w->outputs.rerouted, diff->graph,
                         diff->far.text);
    } else if (diff->outputs == UF_DIFFERS) {
        diff->parted = true;
        diff->graph = diff->far.graph;
        uf_diff_conclude(diff, "The runs part in graph %" PRIu64 ", where %s%s.", diff->graph,
                         diff->far.text, w->inputs.weights ? "; their weights differ" : "");
    } else if (diff->input.text) {
        conclude_other_inputs(w);
    } else if (diff->outputs == UF_UNKNOWN) {
        uf_diff_conclude(diff, "No output was compared, since no graph has one in both traces%s.",
                         lacks_data(w) ? " (--data none keeps none)" : "");
    } else {
        uf_conclude_rounding(diff);
    }
    if (diff->inexact.text)
        uf_report_unexamined(&diff->report, UF_GAP_LIMIT,
                             "a recording keeps %d words of an output, so each NMSE is an estimate",
                             UF_MAX_SAMPLES);
}

static bool finish(walk *w, uf_error *error)
{
    uf_diff *diff = w->pairs.diff;
    uint64_t weights = w->inputs.weights;
    uf_step_pairs_finish(&w->pairs);
    if (weights)
        uf_diff_change(diff, "weights", "%s; %" PRIu64 " upload%s of weights differ%s",
                       w->inputs.first_weight, weights, uf_plural(weights),
                       weights == 1 ? "s" : "");
    conclude(w);
    bool varies = diff->inexact.text && !uf_diff_has_changes(diff);
    if (varies)
        uf_report_note(&diff->report, "the runs are alike in all that was recorded but their "
                                      "results, so those may vary from run to run");
    return diff->outputs == UF_EXACT ||
           add_static_findings(w, varies || diff->outputs == UF_DIFFERS, error);
}

static bool open_side(walk *w, int side, const char *path, uf_error *error)
{
    uf_diff *diff = w->pairs.diff;
    uf_trace *trace = w->pairs.traces[side] = uf_trace_open(path, UF_OPEN_VERIFY, error);
    if (!trace)
        return false;
    const uf_catalog *catalog = uf_trace_catalog(trace);
    w->inputs.bytes[side] = uf_bytes_open(trace, NULL);
    diff->sides[side] = uf_text_clean(&diff->report.arena, path);
    if (catalog->step_count == 0)
        return uf_fail(error, UF_BAD_INPUT, "%s holds no graph%s%s", path,
                       *catalog->damage ? ": " : "", catalog->damage);
    uf_report missing = {0};
    uf_note_missing_parts(trace, &missing);
    for (size_t i = 0; i < arrlenu(missing.unexamined); i++)
        uf_report_unexamined(&diff->report, missing.unexamined[i].kind, "in %c, %s", 'A' + side,
                             missing.unexamined[i].text);
    uf_report_free(&missing);
    return true;
}

bool uf_diff_recordings(const char *const paths[2], uf_window window, uf_diff *diff,
                        uf_error *error)
{
    walk w = {.pairs = {.window = window, .diff = diff}, .outputs = {.diff = diff}};
    bool ok = open_side(&w, 0, paths[0], error) && open_side(&w, 1, paths[1], error) &&
              walk_graphs(&w, error) &&
              (diff->graphs || uf_fail(error, UF_BAD_INPUT, "the traces have no graph in common%s",
                                       window.limited ? " within --graphs" : "")) &&
              finish(&w, error);
    for (int side = 0; side < 2; side++) {
        uf_bytes_close(w.inputs.bytes[side]);
        hmfree(w.reads[side]);
    }
    uf_step_pairs_close(&w.pairs);
    return ok;
}

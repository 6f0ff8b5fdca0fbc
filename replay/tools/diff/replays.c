// The diff of one recording on two builds or backends. Each side runs whole, which shows its
// outputs and its fusions, and then with some graphs in pieces, which shows the error of each node.
#include "replay/tools/diff/replays.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "replay/protocol/ggml_folder.h"
#include "replay/protocol/switches.h"
#include "replay/tools/diff/changes.h"
#include "replay/tools/diff/outputs.h"
#include "replay/verdict/job.h"
#include "replay/verdict/verdict.h"

#include <inttypes.h>
#include <string.h>

// Besides those where the outputs part, distinct graphs run in pieces within these limits.
enum { MOST_GRAPHS = 8 };
#define MOST_VALUE_BYTES ((uint64_t)1 << 30)

static bool names_backend(const char *word)
{
    static const char *const names[] = {"CPU",       "Vulkan",   "CUDA",    "ROCm",   "HIP",
                                        "MUSA",      "Metal",    "MTL",     "SYCL",   "BLAS",
                                        "CANN",      "RPC",      "HTP",     "zDNN",   "OpenCL",
                                        "GPUOpenCL", "OpenVINO", "Hexagon", "WebGPU", "ZenDNN"};
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (uf_name_starts_with(word, names[i])) {
            const char *rest = word + strlen(names[i]);
            if (!rest[strspn(rest, "0123456789")])
                return true;
        }
    return false;
}

static bool choose_sides(uf_replay_pair *p, const char *against, uf_error *error)
{
    uf_replay_options *a = &p->options[0], *b = &p->options[1];
    uf_arena *arena = &p->diff->report.arena;
    uf_engine_id engine;
    if (!a->ggml || (a->engine && a->engine != UF_ENGINE_GGML))
        return uf_fail(error, UF_BAD_INPUT, "--against needs --ggml DIR, and the ggml engine");
    if (a->reschedule)
        return uf_fail(error, UF_BAD_INPUT,
                       "both sides must run the same nodes in the same order; to compare two "
                       "schedulers, record the program on each build and diff the recordings");
    a->keep_schedule = true;
    *b = *a;
    // A build may lie in a folder called "cuda".
    if (names_backend(against) &&
        !(uf_is_dir(against) && uf_ggml_find(arena, against, &(uf_error){0}))) {
        p->other_backend = true;
        b->backend = against;
        b->device = NULL;
    } else if (uf_is_dir(against) || uf_is_file(against)) {
        b->ggml = against;
    } else {
        return uf_fail(error, UF_BAD_INPUT,
                       "--against takes a ggml build or a backend such as CPU, and '%s' is neither",
                       against);
    }
    for (int side = 0; side < 2; side++) {
        const uf_replay_options *options = &p->options[side];
        if (!uf_ggml_find(arena, options->ggml, error))
            return false;
        p->diff->sides[side] = uf_text_clean(
            arena, uf_arena_printf(arena, "%s%s%s", options->ggml, options->backend ? " on " : "",
                                   options->backend ? options->backend : ""));
    }
    return uf_replay_admits(p->trace, a, &engine, error);
}

static const char *temporary(uf_replay_pair *p, const char *name, int side)
{
    return uf_arena_printf(&p->diff->report.arena, "%s/%s-%c", p->folder, name, 'a' + side);
}

static bool run_side(uf_replay_pair *p, int side, uf_job *job, uf_diff_result *result,
                     uf_error *error)
{
    uf_outcome outcome;
    job->kind = UF_JOB_DIFF;
    job->trace = p->path;
    job->options = &p->options[side];
    job->engine = UF_ENGINE_GGML;
    if (!uf_job_run(job, &p->diff->report, &outcome, error)) {
        uf_error_set(error, error->status, "%s: %s", p->diff->sides[side], error->message);
        return false;
    }
    if (outcome.crashed) {
        p->crash = uf_arena_printf(&p->diff->report.arena, "%c %s", 'A' + side, outcome.how);
        p->crash_graph = uf_trace_number(p->trace, outcome.step);
    }
    *result = outcome.result.diff;
    return true;
}

static bool map_outputs(const char *path, uf_mapping *file, const uf_output **outputs,
                        size_t *count, uf_error *error)
{
    bool ok = uf_map_file(path, file, error);
    *outputs = (const uf_output *)file->data;
    *count = file->size / sizeof **outputs;
    return ok;
}

// Both sides played the same reads, so their outputs pair up one by one.
static bool compare_outputs(uf_replay_pair *p, uf_error *error)
{
    uf_mapping files[2] = {0};
    const uf_output *outputs[2];
    size_t counts[2];
    bool ok = map_outputs(temporary(p, "whole", 0), &files[0], &outputs[0], &counts[0], error) &&
              map_outputs(temporary(p, "whole", 1), &files[1], &outputs[1], &counts[1], error);
    uf_output_comparison comparison = {.diff = p->diff};
    for (size_t i = 0; ok && i < UF_MIN(counts[0], counts[1]); i++)
        uf_compare_outputs(&comparison, (const uf_output *[]){outputs[0] + i, outputs[1] + i},
                           (size_t[]){1, 1});
    uf_unmap_file(&files[0]);
    uf_unmap_file(&files[1]);
    return ok;
}

static bool list_changes(uf_replay_pair *p, uf_error *error)
{
    uf_step_pairs pairs = {.window = p->options[0].graphs, .diff = p->diff};
    bool ok = true;
    for (int side = 0; ok && side < 2; side++)
        ok = (pairs.traces[side] =
                  uf_trace_open(temporary(p, "commands", side), UF_OPEN_QUICK, error));
    while (ok && uf_step_pairs_next(&pairs, error))
        continue;
    uf_step_pairs_finish(&pairs);
    uf_step_pairs_close(&pairs);
    return error->status == UF_OK;
}

// B runs first, so that a mistake in --against shows soon.
static bool run_whole(uf_replay_pair *p, uf_error *error)
{
    uf_diff_result ignored;
    for (int side = 1; side >= 0 && !p->crash; side--) {
        uf_job job = {.diff = {.outputs = temporary(p, "whole", side)},
                      .observe = temporary(p, "commands", side),
                      .activity = side ? "running B" : "running A"};
        if (!run_side(p, side, &job, &ignored, error))
            return false;
    }
    return p->crash || (compare_outputs(p, error) && list_changes(p, error));
}

static uint64_t value_bytes(const uf_graph *graph)
{
    uint64_t sum = 0;
    for (int32_t i = 0; i < graph->node_count; i++)
        if (uf_does_work(&graph->tensors[i]))
            sum = UF_MIN(sum + uf_span(&graph->tensors[i]), 2 * MOST_VALUE_BYTES);
    return sum;
}

static bool is_required(const uf_diff *diff, uint64_t graph)
{
    if (diff->far.text || diff->tokens.flipped)
        return (diff->far.text && graph == diff->far.graph) ||
               (diff->tokens.flipped && graph == diff->tokens.graph);
    return diff->worst.text && graph == diff->worst.graph;
}

// Appends to an stb_ds array.
static bool choose_graphs(uf_replay_pair *p, uint64_t **graphs, uf_error *error)
{
    const uf_window *window = &p->options[0].graphs;
    uint64_t hashes[MOST_GRAPHS], bytes = 0;
    size_t distinct = 0;
    uf_step step = {0};
    bool ok = true;
    for (uint64_t i = 0, last = uf_last_step(p->trace, &p->options[0]); ok && i <= last; i++) {
        uint64_t number = uf_trace_number(p->trace, i);
        if (window->limited && number < window->first)
            continue;
        bool fresh = distinct < MOST_GRAPHS && (ok = uf_trace_step(p->trace, i, &step, error));
        for (size_t k = 0; fresh && k < distinct; k++)
            fresh = hashes[k] != step.graph->hash;
        if (fresh)
            hashes[distinct++] = step.graph->hash;
        bool only_chance = !p->diff->worst.text && !*graphs;
        bool fits = fresh && (only_chance || bytes + value_bytes(step.graph) <= MOST_VALUE_BYTES);
        bytes += fits ? value_bytes(step.graph) : 0;
        if (fits || is_required(p->diff, number))
            arrput(*graphs, number);
    }
    uf_step_free(&step);
    return ok;
}

static bool name_nodes(uf_replay_pair *p, uf_diff_result result, uf_error *error)
{
    uf_arena *arena = &p->diff->report.arena;
    uf_step step = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < result.node_count; i++) {
        const uf_node_difference *d = &result.nodes[i];
        uint64_t index;
        if (!step.graph || step.number != d->graph)
            ok = uf_trace_find(p->trace, d->graph, &index, error) &&
                 uf_trace_step(p->trace, index, &step, error);
        if (!ok)
            break;
        const uf_tensor *node = &step.graph->tensors[d->node];
        uf_named_node named = {d->node, uf_arena_text(arena, node->name),
                               uf_arena_text(arena, node->op_name)};
        arrput(p->diff->nodes, ((uf_named_difference){
                                   *d, named, uf_join_ops(arena, step.graph, d->first, d->count)}));
    }
    uf_step_free(&step);
    return ok;
}

// The proof that looking has changed nothing.
static bool check_reproducible(uf_replay_pair *p, int side, uf_error *error)
{
    uf_mapping files[2] = {0};
    const uf_output *whole, *pieces;
    size_t counts[2];
    bool ok = map_outputs(temporary(p, "whole", side), &files[0], &whole, &counts[0], error) &&
              map_outputs(temporary(p, "pieces", side), &files[1], &pieces, &counts[1], error);
    for (size_t i = 0; ok && i < UF_MIN(counts[0], counts[1]); i++) {
        if (whole[i].sketch.hash == pieces[i].sketch.hash)
            continue;
        double nmse = uf_sketch_distance(&pieces[i].sketch, &whole[i].sketch);
        uf_report_note(&p->diff->report,
                       "run node by node, %c gives other bits than run whole, first in graph "
                       "%" PRIu64 " by an NMSE of %.2g; its results may vary from run to run",
                       'A' + side, whole[i].sketch.graph, nmse);
        p->reproducible = p->reproducible && nmse <= UF_ROUNDING_NMSE;
        break;
    }
    uf_unmap_file(&files[0]);
    uf_unmap_file(&files[1]);
    return ok;
}

static bool run_in_pieces(uf_replay_pair *p, uf_error *error)
{
    uint64_t *graphs = NULL;
    uf_diff_result result = {0};
    bool ok = choose_graphs(p, &graphs, error);
    uf_window windows[] = {p->options[0].graphs, p->options[1].graphs};
    for (int side = 1; ok && graphs && side >= 0 && !p->crash; side--) {
        uf_job job = {.diff = {temporary(p, "pieces", side),
                               graphs,
                               arrlenu(graphs),
                               {temporary(p, "commands", 0), temporary(p, "commands", 1)},
                               temporary(p, "values", 1),
                               .compare = side == 0},
                      .activity = side ? "running B node by node" : "running A node by node"};
        p->options[side].graphs =
            (uf_window){true, windows[side].limited ? windows[side].first : 0, arrlast(graphs)};
        ok = run_side(p, side, &job, &result, error) &&
             (p->crash || check_reproducible(p, side, error));
        p->options[side].graphs = windows[side];
    }
    if (arrlenu(graphs) < p->diff->graphs)
        uf_report_unexamined(&p->diff->report, UF_GAP_LIMIT,
                             "%zu of %" PRIu64 " graphs were compared node by node, and the others "
                             "by their outputs; --graphs picks others",
                             arrlenu(graphs), p->diff->graphs);
    arrfree(graphs);
    return ok && name_nodes(p, result, error);
}

static void note_circumstances(uf_replay_pair *p)
{
    uf_report *report = &p->diff->report;
    uf_note_missing_parts(p->trace, report);
    uf_report_made_up(report, p->options[0].random_weights);
    uf_name_overrides(&uf_trace_catalog(p->trace)->header, report);
    for (size_t i = 0; i < arrlenu(report->overrides); i++)
        uf_report_note(report, "both sides ran with %s from the environment", report->overrides[i]);
    if (!p->crash && !uf_diff_has_changes(p->diff))
        uf_report_note(report, "both sides ran the same build on the same devices, so this only "
                               "shows whether results repeat");
}

bool uf_diff_replays(const char *trace, const uf_replay_options *options, const char *against,
                     uf_diff *diff, uf_error *error)
{
    uf_replay_pair p = {trace, .options = {*options}, .diff = diff, .reproducible = true};
    bool ok = (p.trace = uf_trace_open(trace, UF_OPEN_VERIFY, error)) &&
              choose_sides(&p, against, error) &&
              (p.folder = uf_make_temp_dir(&diff->report.arena, error)) && run_whole(&p, error) &&
              (p.crash || run_in_pieces(&p, error));
    if (p.folder)
        uf_remove_tree(p.folder);
    ok = ok && uf_judge_replays(&p, error);
    if (ok)
        note_circumstances(&p);
    if (p.trace)
        uf_trace_close(p.trace);
    return ok;
}

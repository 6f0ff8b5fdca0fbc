#include "replay/worker/judge.h"

#include "core/base/containers.h"
#include "core/graph/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The state of judging one unit.
typedef struct trial {
    uf_judge *judge;
    const uf_judged_group *unit;
    uf_slice slice;
    const char *circumstance;
    uf_arena arena;
    uf_store before;
    bool guilty, proven;
    uf_error *error;
} trial;

static const uf_tensor *tensor_at(const trial *t, int32_t index)
{
    return &t->slice.graph->tensors[index];
}

// A few elements give a poor estimate of noise, so they get more draws.
static int noise_draws(const uf_difference *d)
{
    return (int)UF_MAX(3, 32 / UF_MAX(d->compared / 8, 1));
}

static void add_noise(uf_difference *noise, const uf_difference *draw, int draws)
{
    if (!isfinite(draw->nmse))
        return;
    noise->nmse += draw->nmse / draws;
    noise->peak = fmax(noise->peak, draw->peak);
}

static bool picks_indices(const uf_tensor *node)
{
    return (node->op == UF_OP_ARGSORT || node->op == UF_OP_TOP_K || node->op == UF_OP_ARGMAX) &&
           node->src[0] != UF_NO_TENSOR;
}

// A gap in what can be judged is a note. Anything else ends the task.
static bool note_gap(trial *t, int32_t node, const char *what)
{
    if (t->error->status != UF_CANNOT_RUN)
        return false;
    uf_report_note(&t->judge->task->report, "%s was not compared with %s, which cannot run it",
                   tensor_at(t, node)->op_name, what);
    *t->error = (uf_error){0};
    return true;
}

static void keep_error(const trial *t, int32_t node, bool fused, const uf_difference *d)
{
    if (t->judge->keeps_errors && !t->circumstance)
        arrput(t->judge->node_errors,
               ((uf_node_error){t->slice.step->number, node, fused, d->nmse}));
}

static const char *coordinates(trial *t, const uf_tensor *tensor, uint64_t element)
{
    int dims = UF_MAX_DIMS;
    while (dims > 1 && tensor->ne[dims - 1] == 1)
        dims--;
    const char *text = "";
    for (int d = 0; d < dims; element /= (uint64_t)tensor->ne[d++])
        text = uf_arena_printf(&t->arena, "%s%s%" PRIu64, text, d ? ", " : "",
                               element % (uint64_t)tensor->ne[d]);
    return text;
}

// Blames nodes [first, first + count) for a difference in `output`.
static void convict(trial *t, int32_t first, int32_t count, int32_t output, const uf_difference *d,
                    uf_tolerance tolerance)
{
    uf_report *report = &t->judge->task->report;
    const uf_graph *graph = t->slice.graph;
    const uf_tensor *tensor = tensor_at(t, output);
    bool fused = count > 1, as_run = fused || t->unit->working == 1;
    const char *kernel = as_run ? t->unit->kernel : "";
    uf_finding *finding = uf_report_add(
        report, fused ? UF_FUSION_MISMATCH : UF_KERNEL_MISMATCH, t->slice.step->number,
        "%s differs from %s by %s, in %" PRIu64 " of %" PRIu64 " elements",
        uf_unit_label(&t->arena, graph, &(uf_judged_group){first, count, .kernel = kernel}),
        fused ? "unfused" : "the reference",
        isfinite(d->nmse) ? uf_arena_printf(&t->arena, "an NMSE of %.3g", d->nmse)
                          : "an NMSE without bound",
        d->wrong, d->compared);
    for (int32_t i = first; i < first + count; i++)
        uf_finding_node(report, finding, graph, i);
    finding->kernel = uf_arena_text(&report->arena, kernel);
    finding->bytes = uf_tensor_range(tensor);
    finding->error = d->nmse;
    uf_finding_evidence(report, finding, "wrong elements of %s: from [%s] to [%s]",
                        uf_tensor_label(&t->arena, graph, output),
                        coordinates(t, tensor, d->first_wrong),
                        coordinates(t, tensor, d->last_wrong));
    uf_finding_evidence(report, finding, "the worst is [%s]: %.7g where %.7g is right",
                        coordinates(t, tensor, d->worst), d->got, d->expected);
    uf_finding_evidence(report, finding,
                        "both sides had the same inputs; a healthy kernel stays under %.1g",
                        tolerance.nmse);
    if (!as_run)
        uf_finding_evidence(report, finding,
                            "this is the node run alone; in the graph it may fuse");
    if (t->circumstance)
        uf_finding_evidence(report, finding, "%s", t->circumstance);
    t->guilty = true;
    t->judge->findings++;
}

static uf_difference compare_node(const uf_specimen *s, const uint8_t *got, const uint8_t *expected,
                                  uf_tolerance tolerance)
{
    const uf_tensor *node = &s->tensors[0];
    if (picks_indices(node))
        return uf_compare_picks(node, got, expected, &s->tensors[node->src[0]],
                                s->data[node->src[0]], node->op != UF_OP_TOP_K, tolerance);
    return uf_compare(node, got, expected, s->data[0], tolerance);
}

// What a kernel makes of a NaN is its own affair.
static bool has_nan_input(const uf_specimen *s)
{
    for (int32_t i = 1; i < s->graph.tensor_count; i++)
        if (s->data[i] != s->data[0] && uf_has_nan(&s->tensors[i], s->data[i]))
            return true;
    return false;
}

// Clears a large product cheaply. What it cannot clear is computed in full.
static bool passes_folded(trial *t, int32_t node, const uf_specimen *s, const uint8_t *got,
                          uf_tolerance tolerance)
{
    uf_error ignored;
    const uf_specimen *folded = uf_fold_product(&t->arena, s, &got);
    const uint8_t *expected =
        folded ? uf_node_runner_reference(&t->arena, &t->judge->reference, folded, &ignored) : NULL;
    if (!expected)
        return false;
    uf_difference d = compare_node(folded, got, expected, tolerance), doubted = d;
    doubted.nmse *= 2;
    doubted.peak *= UF_FOLDED_COLUMNS;
    if (!d.informative || uf_exceeds(&doubted, tolerance, NULL))
        return false;
    keep_error(t, node, false, &d);
    t->proven = true;
    return true;
}

// Holds one node's result against the reference, and replaces it if it is wrong.
static bool judge_kernel(trial *t, int32_t node, const uf_specimen *s, const uint8_t **result)
{
    uf_node_runner *reference = &t->judge->reference;
    uf_tolerance tolerance = uf_node_tolerance(&s->graph, 0);
    if (t->guilty || passes_folded(t, node, s, *result, tolerance))
        return true;
    const uint8_t *expected = uf_node_runner_reference(&t->arena, reference, s, t->error);
    if (!expected)
        return note_gap(t, node, "the reference");
    uf_difference d = compare_node(s, *result, expected, tolerance), noise = {0};
    keep_error(t, node, false, &d);
    t->proven = t->proven || d.informative;
    if (!uf_exceeds(&d, tolerance, NULL) || has_nan_input(s))
        return true;

    uint64_t seed = 0;
    for (int draw = 0, draws = noise_draws(&d); draw < draws; draw++) {
        uf_task_announce(t->judge->task, t->judge->step_index, 0, 0);
        const uf_specimen *blurred = uf_specimen_blur(&t->arena, s, &seed);
        const uint8_t *other = uf_node_runner_reference(&t->arena, reference, blurred, t->error);
        if (!other)
            return note_gap(t, node, "the reference");
        uf_difference drawn = compare_node(s, other, expected, tolerance);
        add_noise(&noise, &drawn, draws);
    }
    if (uf_exceeds(&d, tolerance, &noise)) {
        convict(t, node, 1, node, &d, tolerance);
        *result = expected;
    }
    return true;
}

static const uint8_t *run_alone(trial *t, int32_t node, const uf_specimen *s)
{
    uf_judge *judge = t->judge;
    uf_node_runner *bench = &judge->unfused[judge->on_host];
    uf_task_announce(judge->task, judge->step_index, bench->is_subject ? node : 0,
                     bench->is_subject);
    const uint8_t *result =
        bench->engine
            ? uf_node_runner_run(&t->arena, bench, s, t->slice.backend, t->slice.threads, t->error)
            : NULL;
    if (result || (bench->engine && t->error->status != UF_CANNOT_RUN))
        return result;
    *t->error = (uf_error){0};
    return uf_node_runner_reference(&t->arena, &judge->reference, s, t->error);
}

// Runs the unit node by node. With a seed, on blurred inputs, and only to measure noise.
static bool run_unfused(trial *t, uf_store *store, uint64_t *seed, int32_t *failed)
{
    *store = uf_store_fork(&t->arena, &t->before);
    for (int32_t node = t->slice.first; node < t->slice.first + t->slice.count; node++) {
        if (!uf_does_work(tensor_at(t, node)))
            continue;
        uf_specimen *s = uf_specimen_of(&t->arena, store, node);
        // Noise is measured after the subject has run, and that may have overwritten inputs.
        if (seed) {
            s = uf_specimen_blur(&t->arena, s, seed);
            memset(s->resident, 0, sizeof s->resident);
        }
        *failed = node;
        const uint8_t *result = run_alone(t, node, s);
        if (!result ||
            (!seed && t->judge->unfused[0].is_subject && !judge_kernel(t, node, s, &result)))
            return false;
        memcpy(uf_store_at(store, node), result, uf_span(tensor_at(t, node)));
    }
    return true;
}

static uint8_t *read_output(trial *t, int32_t index)
{
    uf_engine *subject = t->judge->subject;
    uf_range range = uf_tensor_range(tensor_at(t, index));
    uint8_t *bytes = uf_arena_alloc(&t->arena, 1, range.size);
    if (!subject->calls->read(subject, range, bytes, t->error))
        return NULL;
    if (t->judge->custody)
        uf_live_values_keep(t->judge->custody, index, t->slice.first + t->slice.count, bytes);
    return bytes;
}

static bool write_tensor(trial *t, int32_t index, const uint8_t *bytes)
{
    uf_engine *subject = t->judge->subject;
    return subject->calls->write(subject, uf_tensor_range(tensor_at(t, index)), bytes, t->error);
}

// The node of the unit whose indices `output` holds, or NULL.
static const uf_tensor *picker_of(const trial *t, int32_t output)
{
    int32_t index = uf_behind_views(t->slice.graph, output);
    const uf_tensor *node = tensor_at(t, index);
    return index >= t->slice.first && index < t->slice.first + t->slice.count && picks_indices(node)
               ? node
               : NULL;
}

static uf_difference compare_output(const trial *t, int32_t output, const uint8_t *got,
                                    const uf_store *unfused, uf_tolerance tolerance)
{
    const uf_tensor *picker = picker_of(t, output);
    const uint8_t *expected = uf_store_at(unfused, output);
    if (picker)
        return uf_compare_picks(tensor_at(t, output), got, expected, tensor_at(t, picker->src[0]),
                                uf_store_at(unfused, picker->src[0]), picker->op != UF_OP_TOP_K,
                                tolerance);
    return uf_compare(tensor_at(t, output), got, expected, uf_store_at(&t->before, output),
                      tolerance);
}

static bool unit_has_nan_input(trial *t, const uf_store *unfused)
{
    for (int32_t node = t->slice.first; node < t->slice.first + t->slice.count; node++)
        if (uf_does_work(tensor_at(t, node)) &&
            has_nan_input(uf_specimen_of(&t->arena, unfused, node)))
            return true;
    return false;
}

// `tie` is set once the two sides have picked different but equally good indices. What follows
// from those is then not comparable.
static bool judge_output(trial *t, int32_t output, const uf_store *unfused, uf_tolerance tolerance,
                         bool *tie)
{
    const uint8_t *got = read_output(t, output);
    if (!got)
        return false;
    uf_difference d = compare_output(t, output, got, unfused, tolerance), noise = {0};
    keep_error(t,
               output < t->slice.first + t->slice.count ? output : uf_owner(t->slice.graph, output),
               true, &d);
    t->proven = t->proven || d.informative;
    if (picker_of(t, output))
        *tie = uf_compare(tensor_at(t, output), got, uf_store_at(unfused, output), NULL, tolerance)
                   .largest > 0;
    if (!uf_exceeds(&d, tolerance, NULL) || unit_has_nan_input(t, unfused))
        return true;

    uint64_t seed = 0;
    for (int draw = 0, draws = noise_draws(&d); draw < draws; draw++) {
        uf_store blurred;
        int32_t failed;
        if (!run_unfused(t, &blurred, &seed, &failed))
            return note_gap(t, failed, "the unfused engine");
        uf_difference drawn =
            compare_output(t, output, uf_store_at(&blurred, output), unfused, tolerance);
        add_noise(&noise, &drawn, draws);
    }
    if (uf_exceeds(&d, tolerance, &noise))
        convict(t, t->slice.first, t->slice.count, output, &d, tolerance);
    return true;
}

static bool judge_outputs(trial *t, const uf_store *unfused)
{
    uf_tolerance tolerance = {0};
    for (int32_t node = t->slice.first; node < t->slice.first + t->slice.count; node++)
        if (uf_does_work(tensor_at(t, node)))
            tolerance = uf_wider(tolerance, uf_node_tolerance(t->slice.graph, node));
    int32_t *outputs = uf_live_outputs(t->judge->readers, t->slice.first, t->slice.count);
    bool ok = true, tie = false;
    for (size_t i = 0; ok && !t->guilty && !tie && i < arrlenu(outputs); i++)
        ok = judge_output(t, outputs[i], unfused, tolerance, &tie);
    for (size_t i = 0; ok && t->guilty && i < arrlenu(outputs); i++)
        ok = write_tensor(t, outputs[i], uf_store_at(unfused, outputs[i]));
    arrfree(outputs);
    return ok;
}

static bool judge_single(trial *t)
{
    int32_t node = t->slice.first;
    uf_specimen *s = uf_specimen_of(&t->arena, &t->before, node);
    const uint8_t *result = read_output(t, node);
    return result && judge_kernel(t, node, s, &result) &&
           (!t->guilty || write_tensor(t, node, result));
}

static bool hold_trial(trial *t, uf_unit_runner *run, void *context)
{
    uf_judge *judge = t->judge;
    if (!uf_store_read(&t->arena, judge->subject, &t->slice, &t->before, t->error))
        return false;
    for (size_t i = 0; judge->custody && i < t->before.count; i++) {
        const uf_held *held = &t->before.held[i];
        uf_live_values_inspect(judge->custody, held->owner, t->slice.first, held->range,
                               held->bytes);
    }
    // Unfused first: if that crashes, one node is to blame and not the fusion.
    uf_store unfused;
    int32_t failed = t->slice.first;
    bool several = t->unit->working > 1;
    bool comparable = several && run_unfused(t, &unfused, NULL, &failed);
    if (several && !comparable && !note_gap(t, failed, "the unfused engine"))
        return false;

    uf_task_announce(judge->task, judge->step_index, t->slice.first, t->slice.count);
    if (!run(context, &t->slice, t->error))
        return false;
    if (judge->custody)
        uf_live_values_release(judge->custody, &t->slice);
    return several ? !comparable || judge_outputs(t, &unfused) : judge_single(t);
}

bool uf_judge_unit(uf_judge *judge, const uf_judged_group *unit, uf_unit_runner *run, void *context,
                   const char *circumstance, uf_error *error)
{
    trial t = {judge, unit, *judge->split, circumstance, .error = error};
    t.slice.first = unit->first;
    t.slice.count = unit->count;
    bool ok = hold_trial(&t, run, context);
    if (!circumstance) {
        judge->judged++;
        judge->unproven += !t.proven;
    }
    uf_arena_free(&t.arena);
    return ok;
}

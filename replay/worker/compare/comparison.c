#include "replay/worker/compare/comparison.h"

#include "core/base/containers.h"
#include "core/graph/bulk.h"
#include "core/graph/non_finite.h"
#include "replay/worker/compare/mismatch.h"

#include <math.h>
#include <string.h>

// The state of comparing one group.
typedef struct group_state {
    uf_comparison *comparison;
    const uf_group_span *group;
    uf_slice slice;
    const char *condition;
    uf_arena arena;
    uf_snapshot before;
    bool mismatch, conclusive;
    uf_error *error;
} group_state;

static const uf_tensor *tensor_at(const group_state *g, int32_t index)
{
    return &g->slice.graph->tensors[index];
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

static bool selects_indices(const uf_tensor *node)
{
    return (node->op == UF_OP_ARGSORT || node->op == UF_OP_TOP_K || node->op == UF_OP_ARGMAX) &&
           node->src[0] != UF_NO_TENSOR;
}

// An op that one side cannot run is a note. Any other error ends the job.
static bool note_unsupported(group_state *g, int32_t node, const char *what)
{
    if (g->error->status != UF_CANNOT_RUN)
        return false;
    uf_report_limit(&g->comparison->worker->report,
                    "%s was not compared with %s, which cannot run it", tensor_at(g, node)->op_name,
                    what);
    *g->error = (uf_error){0};
    return true;
}

static void keep_error(const group_state *g, int32_t node, bool fused, const uf_difference *d)
{
    if (g->comparison->keeps_errors && !g->condition)
        arrput(g->comparison->node_errors,
               ((uf_node_error){g->slice.step->number, node, fused, d->nmse}));
}

static void report_mismatch(group_state *g, const uf_mismatch *mismatch)
{
    uf_report_mismatch(&g->comparison->worker->report, &g->slice, mismatch);
    g->mismatch = true;
    g->comparison->findings++;
}

// Such values are left out of a comparison, so only then need the bytes be searched.
static void watch_non_finite(group_state *g, const uf_tensor *tensor, const uint8_t *got,
                             const uint8_t *expected, const uf_difference *d)
{
    uf_comparison *comparison = g->comparison;
    if (d->compared >= uf_elements(tensor) || comparison->hidden.seen ||
        !uf_holds_spoiled(tensor, expected))
        return;
    uf_first_spoiled *first =
        uf_holds_spoiled(tensor, got) ? &comparison->spoiled : &comparison->hidden;
    if (!first->seen)
        *first = (uf_first_spoiled){true, g->slice.step->number};
}

static uf_difference compare_node(const uf_isolated_node *isolated, const uint8_t *got,
                                  const uint8_t *expected, uf_tolerance tolerance)
{
    const uf_tensor *node = &isolated->tensors[0];
    if (selects_indices(node))
        return uf_compare_picks(node, got, expected, &isolated->tensors[node->src[0]],
                                isolated->data[node->src[0]], node->op != UF_OP_TOP_K, tolerance);
    return uf_compare(node, got, expected, isolated->data[0], tolerance);
}

// Kernels need not agree on what a NaN or an infinity gives.
static bool has_spoiled_input(const uf_isolated_node *isolated)
{
    const uf_tensor *node = &isolated->tensors[0];
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR && uf_reads_source(node, slot) &&
            uf_holds_spoiled(&isolated->tensors[node->src[slot]], isolated->data[node->src[slot]]))
            return true;
    return false;
}

// A cheap test of a large matrix product. One that does not pass it is computed in full.
static bool passes_folded(group_state *g, int32_t node, const uf_isolated_node *isolated,
                          const uint8_t *got, uf_tolerance tolerance)
{
    uf_error ignored;
    const uf_isolated_node *folded = uf_fold_product(&g->arena, isolated, &got);
    const uint8_t *expected =
        folded ? uf_node_runner_reference(&g->arena, &g->comparison->reference, folded, &ignored)
               : NULL;
    if (!expected)
        return false;
    uf_difference d = compare_node(folded, got, expected, tolerance), with_margin = d;
    with_margin.nmse *= 2;
    with_margin.peak *= UF_FOLDED_COLUMNS;
    watch_non_finite(g, &folded->tensors[0], got, expected, &d);
    if (!d.informative || uf_exceeds(&with_margin, tolerance, NULL))
        return false;
    keep_error(g, node, false, &d);
    g->conclusive = true;
    return true;
}

// What another run of a wrong group is compared with.
typedef struct standard {
    const group_state *g;
    const uf_mismatch *mismatch;
    const uf_difference *noise;
    const uf_isolated_node *isolated; // with `expected`, for a single node
    const uint8_t *expected;
    const uf_snapshot *unfused; // for several
} standard;

static uf_difference compare_output(const group_state *g, int32_t output, const uint8_t *got,
                                    const uf_snapshot *unfused, uf_tolerance tolerance);

static bool is_wrong(void *context, const uint8_t *result)
{
    const standard *s = context;
    uf_tolerance tolerance = s->mismatch->tolerance;
    uf_difference d = s->unfused
                          ? compare_output(s->g, s->mismatch->output, result, s->unfused, tolerance)
                          : compare_node(s->isolated, result, s->expected, tolerance);
    return uf_exceeds(&d, tolerance, s->noise);
}

// For a group that was wrong where the allocator put it.
static void report_as_run(group_state *g, uf_mismatch mismatch, standard right)
{
    right.g = g;
    right.mismatch = &mismatch;
    mismatch.blamed = *g->group;
    mismatch.condition = g->condition;
    if (!g->condition)
        mismatch.overlap = uf_test_overlap(g->comparison, &g->slice, &g->before, mismatch.output,
                                           is_wrong, &right);
    report_mismatch(g, &mismatch);
}

// Compares one node's result with the reference, and replaces it if it is wrong.
static bool check_kernel(group_state *g, int32_t node, const uf_isolated_node *isolated,
                         const uint8_t **result)
{
    uf_node_runner *reference = &g->comparison->reference;
    uf_tolerance tolerance = uf_node_tolerance(&isolated->graph, 0);
    if (g->mismatch || passes_folded(g, node, isolated, *result, tolerance))
        return true;
    const uint8_t *expected = uf_node_runner_reference(&g->arena, reference, isolated, g->error);
    if (!expected)
        return note_unsupported(g, node, "the reference");
    uf_difference d = compare_node(isolated, *result, expected, tolerance), noise = {0};
    keep_error(g, node, false, &d);
    watch_non_finite(g, &isolated->tensors[0], *result, expected, &d);
    g->conclusive = g->conclusive || d.informative;
    if (!uf_exceeds(&d, tolerance, NULL) || has_spoiled_input(isolated))
        return true;

    uint64_t seed = 0;
    for (int draw = 0, draws = noise_draws(&d); draw < draws; draw++) {
        uf_worker_announce(g->comparison->worker, g->comparison->step_index, 0, 0);
        const uf_isolated_node *perturbed = uf_isolated_node_perturb(&g->arena, isolated, &seed);
        const uint8_t *other = uf_node_runner_reference(&g->arena, reference, perturbed, g->error);
        if (!other)
            return note_unsupported(g, node, "the reference");
        uf_difference drawn = compare_node(isolated, other, expected, tolerance);
        add_noise(&noise, &drawn, draws);
    }
    if (!uf_exceeds(&d, tolerance, &noise))
        return true;
    uf_mismatch mismatch = {{node, 1, 1, .kernel = ""},
                            node,
                            d,
                            tolerance,
                            .condition = "the node was run alone; in the graph it may be fused"};
    if (g->group->working == 1)
        report_as_run(g, mismatch,
                      (standard){.noise = &noise, .isolated = isolated, .expected = expected});
    else
        report_mismatch(g, &mismatch);
    *result = expected;
    return true;
}

static const uint8_t *run_alone(group_state *g, int32_t node, const uf_isolated_node *isolated)
{
    uf_comparison *comparison = g->comparison;
    uf_node_runner *runner = &comparison->unfused[comparison->on_host];
    uf_worker_announce(comparison->worker, comparison->step_index, runner->under_test ? node : 0,
                       runner->under_test);
    const uint8_t *result = runner->engine
                                ? uf_node_runner_run(&g->arena, runner, isolated, g->slice.backend,
                                                     g->slice.threads, g->error)
                                : NULL;
    if (result || (runner->engine && g->error->status != UF_CANNOT_RUN))
        return result;
    *g->error = (uf_error){0};
    return uf_node_runner_reference(&g->arena, &comparison->reference, isolated, g->error);
}

// Runs the group node by node. With a seed, on perturbed inputs, and only to measure noise.
static bool run_unfused(group_state *g, uf_snapshot *snapshot, uint64_t *seed, int32_t *failed)
{
    *snapshot = uf_snapshot_fork(&g->arena, &g->before);
    for (int32_t node = g->slice.first; node < g->slice.first + g->slice.count; node++) {
        if (!uf_does_work(tensor_at(g, node)))
            continue;
        uf_isolated_node *isolated = uf_isolate_node(&g->arena, snapshot, node);
        // Noise is measured after the fused run, and that may have overwritten inputs.
        if (seed) {
            isolated = uf_isolated_node_perturb(&g->arena, isolated, seed);
            memset(isolated->resident, 0, sizeof isolated->resident);
        }
        *failed = node;
        const uint8_t *result = run_alone(g, node, isolated);
        if (!result || (!seed && g->comparison->unfused[0].under_test &&
                        !check_kernel(g, node, isolated, &result)))
            return false;
        uf_bulk_copy(uf_snapshot_at(snapshot, node), result, uf_span(tensor_at(g, node)));
    }
    return true;
}

static uint8_t *read_output(group_state *g, int32_t index)
{
    uf_engine *engine = g->comparison->engine;
    uf_range range = uf_tensor_range(tensor_at(g, index));
    uint8_t *bytes = uf_arena_reserve(&g->arena, range.size);
    if (!engine->calls->read(engine, range, bytes, g->error))
        return NULL;
    if (g->comparison->live)
        uf_live_values_keep(g->comparison->live, index, g->slice.first + g->slice.count, bytes);
    return bytes;
}

static bool write_tensor(group_state *g, int32_t index, const uint8_t *bytes)
{
    uf_engine *engine = g->comparison->engine;
    return engine->calls->write(engine, uf_tensor_range(tensor_at(g, index)), bytes, g->error);
}

// The node of the group whose indices `output` holds, or NULL.
static const uf_tensor *selector_of(const group_state *g, int32_t output)
{
    int32_t index = uf_behind_views(g->slice.graph, output);
    const uf_tensor *node = tensor_at(g, index);
    return index >= g->slice.first && index < g->slice.first + g->slice.count &&
                   selects_indices(node)
               ? node
               : NULL;
}

static uf_difference compare_output(const group_state *g, int32_t output, const uint8_t *got,
                                    const uf_snapshot *unfused, uf_tolerance tolerance)
{
    const uf_tensor *selector = selector_of(g, output);
    const uint8_t *expected = uf_snapshot_at(unfused, output);
    if (selector)
        return uf_compare_picks(tensor_at(g, output), got, expected, tensor_at(g, selector->src[0]),
                                uf_snapshot_at(unfused, selector->src[0]),
                                selector->op != UF_OP_TOP_K, tolerance);
    return uf_compare(tensor_at(g, output), got, expected, uf_snapshot_at(&g->before, output),
                      tolerance);
}

static bool group_has_spoiled_input(group_state *g, const uf_snapshot *unfused)
{
    for (int32_t node = g->slice.first; node < g->slice.first + g->slice.count; node++)
        if (uf_does_work(tensor_at(g, node)) &&
            has_spoiled_input(uf_isolate_node(&g->arena, unfused, node)))
            return true;
    return false;
}

// `tie` is set once the two sides have picked different but equally good indices. What follows
// from those is then not comparable.
static bool check_output(group_state *g, int32_t output, const uf_snapshot *unfused,
                         uf_tolerance tolerance, bool *tie)
{
    const uint8_t *got = read_output(g, output);
    if (!got)
        return false;
    uf_difference d = compare_output(g, output, got, unfused, tolerance), noise = {0};
    keep_error(g,
               output < g->slice.first + g->slice.count ? output : uf_owner(g->slice.graph, output),
               true, &d);
    watch_non_finite(g, tensor_at(g, output), got, uf_snapshot_at(unfused, output), &d);
    g->conclusive = g->conclusive || d.informative;
    if (selector_of(g, output))
        *tie =
            uf_compare(tensor_at(g, output), got, uf_snapshot_at(unfused, output), NULL, tolerance)
                .largest > 0;
    if (!uf_exceeds(&d, tolerance, NULL) || group_has_spoiled_input(g, unfused))
        return true;

    uint64_t seed = 0;
    for (int draw = 0, draws = noise_draws(&d); draw < draws; draw++) {
        uf_snapshot perturbed;
        int32_t failed;
        if (!run_unfused(g, &perturbed, &seed, &failed))
            return note_unsupported(g, failed, "the unfused engine");
        uf_difference drawn =
            compare_output(g, output, uf_snapshot_at(&perturbed, output), unfused, tolerance);
        add_noise(&noise, &drawn, draws);
    }
    if (!uf_exceeds(&d, tolerance, &noise))
        return true;
    if (g->group->guessed && !g->condition &&
        !uf_narrow_chain(g->comparison, &g->slice, &g->before, &g->mismatch, g->error))
        return false;
    if (!g->mismatch)
        report_as_run(g, (uf_mismatch){.output = output, .difference = d, .tolerance = tolerance},
                      (standard){.noise = &noise, .unfused = unfused});
    return true;
}

static bool check_outputs(group_state *g, const uf_snapshot *unfused)
{
    uf_tolerance tolerance = {0};
    for (int32_t node = g->slice.first; node < g->slice.first + g->slice.count; node++)
        if (uf_does_work(tensor_at(g, node)))
            tolerance = uf_wider(tolerance, uf_node_tolerance(g->slice.graph, node));
    int32_t *outputs = uf_live_outputs(g->comparison->readers, g->slice.first, g->slice.count);
    bool ok = true, tie = false;
    for (size_t i = 0; ok && !g->mismatch && !tie && i < arrlenu(outputs); i++)
        ok = check_output(g, outputs[i], unfused, tolerance, &tie);
    for (size_t i = 0; ok && g->mismatch && i < arrlenu(outputs); i++)
        ok = write_tensor(g, outputs[i], uf_snapshot_at(unfused, outputs[i]));
    arrfree(outputs);
    return ok;
}

static bool check_single_node(group_state *g)
{
    int32_t node = g->slice.first;
    uf_isolated_node *isolated = uf_isolate_node(&g->arena, &g->before, node);
    const uint8_t *result = read_output(g, node);
    return result && check_kernel(g, node, isolated, &result) &&
           (!g->mismatch || write_tensor(g, node, result));
}

static bool run_and_compare(group_state *g, uf_group_runner *run, void *context)
{
    uf_comparison *comparison = g->comparison;
    if (!uf_snapshot_read(&g->arena, comparison->engine, &g->slice, &g->before, g->error))
        return false;
    for (size_t i = 0; comparison->live && i < g->before.count; i++) {
        const uf_host_copy *copy = &g->before.copies[i];
        uf_live_values_verify(comparison->live, copy->owner, g->slice.first, copy->range,
                              copy->bytes);
    }
    // Unfused first: if that crashes, one node is to blame and not the fusion.
    uf_snapshot unfused;
    int32_t failed = g->slice.first;
    bool several = g->group->working > 1;
    bool comparable = several && run_unfused(g, &unfused, NULL, &failed);
    if (several && !comparable && !note_unsupported(g, failed, "the unfused engine"))
        return false;

    uf_worker_announce(comparison->worker, comparison->step_index, g->slice.first, g->slice.count);
    if (!run(context, &g->slice, g->error))
        return false;
    if (comparison->live)
        uf_live_values_release(comparison->live, &g->slice);
    return several ? !comparable || check_outputs(g, &unfused) : check_single_node(g);
}

bool uf_compare_group(uf_comparison *comparison, const uf_group_span *group, uf_group_runner *run,
                      void *context, const char *condition, uf_error *error)
{
    group_state g = {comparison,        group,         *comparison->split, condition,
                     comparison->spare, .error = error};
    comparison->spare = (uf_arena){0};
    g.slice.first = group->first;
    g.slice.count = group->count;
    bool ok = run_and_compare(&g, run, context);
    if (!condition) {
        comparison->compared++;
        comparison->inconclusive += !g.conclusive;
    }
    uf_arena_reuse(&g.arena);
    uf_arena_free(&comparison->spare);
    comparison->spare = g.arena;
    return ok;
}

#include "replay/worker/compare/experiments.h"

// A race may be won by chance.
enum { RUNS_APART = 2 };

static bool is_overwritten(const uf_snapshot *before, const uf_host_copy *copy)
{
    for (size_t i = 0; i < before->count; i++)
        if (before->copies[i].written && uf_ranges_meet(before->copies[i].range, copy->range))
            return true;
    return false;
}

static bool restore(uf_engine *engine, const uf_snapshot *before, uf_error *error)
{
    for (const uf_host_copy *copy = before->copies; copy < before->copies + before->count; copy++)
        if (is_overwritten(before, copy) &&
            !engine->calls->write(engine, copy->range, copy->bytes, error))
            return false;
    return true;
}

static bool run_part(void *engine, const uf_slice *part, uf_error *error)
{
    return uf_engine_run(engine, part, error);
}

// The part that starts at node `first` and has so many nodes that do work, or as many as are left.
static uf_group_span part_from(const uf_slice *chain, int32_t first, int32_t working)
{
    uf_group_span part = {first, .kernel = ""};
    for (; part.working < working && first + part.count < chain->first + chain->count; part.count++)
        part.working += uf_does_work(&chain->graph->tensors[first + part.count]);
    return part;
}

static bool compare_part(uf_comparison *trial, const uf_slice *chain, const uf_snapshot *before,
                         const uf_group_span *part, uf_error *error)
{
    bool ok = restore(trial->engine, before, error);
    uf_slice one = *chain;
    for (one.count = 1; ok && one.first < part->first; one.first++)
        ok = !uf_does_work(&chain->graph->tensors[one.first]) ||
             uf_engine_run(trial->engine, &one, error);
    return ok && uf_compare_group(trial, part, run_part, trial->engine, NULL, error);
}

bool uf_narrow_chain(uf_comparison *comparison, const uf_slice *chain, const uf_snapshot *before,
                     bool *found, uf_error *error)
{
    const uf_comparison outer = *comparison;
    comparison->keeps_errors = false;
    comparison->live = NULL;
    int32_t all = part_from(chain, chain->first, INT32_MAX).working;
    bool ok = true;
    *found = false;
    for (int32_t working = 1; ok && !*found && working < all; working++) {
        for (int32_t i = chain->first; ok && !*found && i < chain->first + chain->count; i++) {
            uf_group_span part = part_from(chain, i, working);
            if (uf_does_work(&chain->graph->tensors[i]) && part.working == working)
                ok = compare_part(comparison, chain, before, &part, error);
            *found = comparison->findings > outer.findings;
        }
    }
    comparison->keeps_errors = outer.keeps_errors;
    comparison->live = outer.live;
    comparison->compared = outer.compared;
    comparison->inconclusive = outer.inconclusive;
    return ok;
}

// Prefers the group's output and a source from outside, since a fused kernel stores nothing
// between.
static uf_overlap_test find_overlap(const uf_slice *group, const uf_snapshot *before,
                                    int32_t output)
{
    uf_overlap_test test = {UF_PLACEMENT_UNTESTED, UF_NO_TENSOR, UF_NO_TENSOR};
    const uf_host_copy *end = before->copies + before->count;
    int best = 0;
    for (const uf_host_copy *result = before->copies; result < end; result++) {
        bool is_own = uf_is_own_result(group, result);
        for (const uf_host_copy *other = before->copies; is_own && other < end; other++) {
            int rank = 1 + 2 * !other->written + (result->owner == uf_owner(group->graph, output));
            if (other == result || rank <= best || !uf_ranges_meet(result->range, other->range))
                continue;
            best = rank;
            test.result = result->owner;
            test.source = other->owner;
        }
    }
    return test;
}

uf_overlap_test uf_test_overlap(uf_comparison *comparison, const uf_slice *group,
                                const uf_snapshot *before, int32_t output,
                                uf_result_judge *is_wrong, void *context)
{
    uf_overlap_test test = find_overlap(group, before, output);
    uf_engine *engine = comparison->engine;
    uf_arena arena = {0};
    uf_error error;
    for (int run = 0; test.result != UF_NO_TENSOR && run < RUNS_APART &&
                      test.placement != UF_PLACEMENT_IRRELEVANT;
         run++) {
        uf_worker_announce(comparison->worker, comparison->step_index, group->first, group->count);
        const uf_graph *moved =
            restore(engine, before, &error)
                ? uf_node_runner_run_apart(&arena, &comparison->apart[comparison->on_host], group,
                                           before, &error)
                : NULL;
        uf_range range = uf_tensor_range(&(moved ? moved : group->graph)->tensors[output]);
        uint8_t *result = uf_arena_alloc(&arena, 1, range.size);
        if (!moved || !engine->calls->read(engine, range, result, &error))
            break;
        test.placement =
            is_wrong(context, result) ? UF_PLACEMENT_IRRELEVANT : UF_PLACEMENT_CONFIRMED;
    }
    uf_arena_free(&arena);
    return test;
}

#include "replay/worker/compare/split.h"

#include "core/base/containers.h"
#include "core/graph/bulk.h"
#include "core/graph/compare.h"
#include "core/os/system.h"
#include "replay/worker/compare/wild_write.h"

#include <inttypes.h>

// The same kernels on the same bytes give the same bits. Below this NMSE, a split that gives other
// results when run at once has only picked another kernel for some node.
#define OTHER_KERNEL 1e-9
// Atomic sums and the rounding that they flip stay below this.
#define RUN_TO_RUN 1e-3
// Running every prefix takes quadratic time.
#define PREFIX_SECONDS 120

typedef struct saved {
    uf_range range;
    uint8_t *bytes;
} saved;

typedef struct split_state {
    uf_comparison *comparison;
    uf_arena arena;
    uf_group_span *groups;
    int32_t *outputs;
    saved *inputs; // those that the split overwrites
    uf_live_values live;
    uf_error *error;
} split_state;

// What the range holds, until the next call or the next group. NULL on failure.
static const uint8_t *peek(split_state *s, uf_range range)
{
    uf_engine *engine = s->comparison->engine;
    uf_arena_reuse(&s->comparison->spare);
    uint8_t *bytes = uf_arena_reserve(&s->comparison->spare, range.size);
    return engine->calls->read(engine, range, bytes, s->error) ? bytes : NULL;
}

// Caches are large, so the copy shares its bytes with `like`, which may be NULL, if it equals that.
static bool save(split_state *s, uf_range range, const saved *like, saved *copy)
{
    uf_engine *engine = s->comparison->engine;
    if (!like) {
        *copy = (saved){range, uf_arena_reserve(&s->arena, range.size)};
        return engine->calls->read(engine, range, copy->bytes, s->error);
    }
    const uint8_t *bytes = peek(s, range);
    *copy = *like;
    if (bytes && !uf_bulk_equal(bytes, like->bytes, range.size))
        copy->bytes = uf_bulk_clone(&s->arena, bytes, range.size);
    return bytes != NULL;
}

// A wild write stays within the buffers that a kernel writes, which leaves the weights out.
static bool watch_input(split_state *s, int32_t index)
{
    const uf_slice *split = s->comparison->split;
    uf_range range = uf_tensor_range(&split->graph->tensors[index]);
    if (!uf_live_values_wants(&s->live, index, split->first) ||
        !uf_slice_writes(split, (uf_range){range.buffer, 0, UINT64_MAX}))
        return true;
    const uint8_t *bytes = peek(s, range);
    if (bytes)
        uf_live_values_keep(&s->live, index, split->first, bytes);
    return bytes != NULL;
}

static bool save_input(split_state *s, int32_t index)
{
    const uf_slice *split = s->comparison->split;
    int32_t owner = uf_owner(split->graph, index);
    uf_range range = uf_tensor_range(&split->graph->tensors[index]);
    bool made_here = owner >= split->first && owner < split->first + split->count &&
                     uf_does_work(&split->graph->tensors[owner]);
    if (made_here)
        return true;
    if (!watch_input(s, index))
        return false;
    if (!uf_slice_writes(split, range))
        return true;
    for (size_t i = 0; i < arrlenu(s->inputs); i++)
        if (uf_range_holds(s->inputs[i].range, range))
            return true;
    return save(s, range, NULL, arraddnptr(s->inputs, 1));
}

static bool save_inputs(split_state *s)
{
    const uf_slice *split = s->comparison->split;
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        const uf_tensor *node = &split->graph->tensors[i];
        for (int slot = -1; slot < UF_MAX_SOURCES && uf_does_work(node); slot++) {
            int32_t used = slot < 0 ? i : node->src[slot];
            if (used != UF_NO_TENSOR && !save_input(s, used))
                return false;
        }
    }
    return true;
}

static bool restore_inputs(split_state *s)
{
    uf_engine *engine = s->comparison->engine;
    for (size_t i = 0; i < arrlenu(s->inputs); i++)
        if (!engine->calls->write(engine, s->inputs[i].range, s->inputs[i].bytes, s->error))
            return false;
    return true;
}

static bool run_group(void *context, const uf_slice *group, uf_error *error)
{
    return uf_engine_run(((split_state *)context)->comparison->engine, group, error);
}

// Runs the split from its start to the end of the group.
static bool run_prefix(void *context, const uf_slice *group, uf_error *error)
{
    split_state *s = context;
    uf_slice prefix = *s->comparison->split;
    prefix.count = group->first + group->count - prefix.first;
    return restore_inputs(s) && uf_engine_run(s->comparison->engine, &prefix, error);
}

static bool run_at_once(split_state *s)
{
    const uf_slice *split = s->comparison->split;
    uf_worker_announce(s->comparison->worker, s->comparison->step_index, split->first,
                       split->count);
    return run_prefix(s, split, s->error);
}

static saved *save_outputs(split_state *s, const saved *like)
{
    saved *copies = UF_NEW(&s->arena, saved, arrlenu(s->outputs));
    for (size_t i = 0; i < arrlenu(s->outputs); i++)
        if (!save(s, uf_tensor_range(&s->comparison->split->graph->tensors[s->outputs[i]]),
                  like ? &like[i] : NULL, &copies[i]))
            return NULL;
    return copies;
}

// The first output whose NMSE between two runs is above the limit, or UF_NO_TENSOR.
static int32_t first_differing(const split_state *s, const saved *one, const saved *other,
                               double limit, double *nmse)
{
    for (size_t i = 0; i < arrlenu(s->outputs); i++) {
        const uf_tensor *tensor = &s->comparison->split->graph->tensors[s->outputs[i]];
        if (one[i].bytes == other[i].bytes ||
            uf_bulk_equal(one[i].bytes, other[i].bytes, one[i].range.size))
            continue;
        *nmse = uf_compare(tensor, one[i].bytes, other[i].bytes, NULL, (uf_tolerance){0}).nmse;
        if (*nmse > limit)
            return s->outputs[i];
    }
    return UF_NO_TENSOR;
}

// For faults that depend on position or on what ran before: each group runs after all that
// precedes it, and its inputs are what the previous prefix left.
static bool compare_prefixes(split_state *s)
{
    uf_comparison *comparison = s->comparison;
    uint64_t findings = comparison->findings;
    double deadline = uf_now() + PREFIX_SECONDS;
    bool ok = restore_inputs(s);
    for (size_t i = 0; ok && comparison->findings == findings && i < arrlenu(s->groups); i++) {
        if (uf_now() > deadline) {
            uf_report_limit(&comparison->worker->report,
                            "graph %" PRIu64 " gives other results when run at once than node by "
                            "node; the search for the cause timed out at node %d",
                            comparison->split->step->number, s->groups[i].first);
            break;
        }
        ok = uf_compare_group(
            comparison, &s->groups[i], run_prefix, s,
            "it is correct when run alone, and wrong when run after the preceding nodes", s->error);
    }
    return ok && run_at_once(s);
}

static void report_nondeterminism(const split_state *s, int32_t output, double nmse)
{
    const uf_slice *split = s->comparison->split;
    uf_report *report = &s->comparison->worker->report;
    uf_finding *finding =
        uf_report_add(report, UF_NONDETERMINISTIC, split->step->number,
                      "%s differs by an NMSE of %.3g between two runs from the same inputs",
                      uf_tensor_label(&report->arena, split->graph, output), nmse);
    uf_finding_node(report, finding, split->graph, output);
    uf_finding_evidence(
        report, finding,
        "every node is correct when the CPU waits for it to finish, which suggests a race");
    finding->bytes = uf_tensor_range(&split->graph->tensors[output]);
    finding->error = nmse;
    s->comparison->findings++;
}

static bool compare_at_once(split_state *s, const saved *stepwise)
{
    const saved *once = run_at_once(s) ? save_outputs(s, stepwise) : NULL;
    const saved *twice = once && run_at_once(s) ? save_outputs(s, once) : NULL;
    if (!twice)
        return false;
    double nmse = 0;
    if (first_differing(s, once, stepwise, OTHER_KERNEL, &nmse) == UF_NO_TENSOR &&
        first_differing(s, twice, stepwise, OTHER_KERNEL, &nmse) == UF_NO_TENSOR)
        return true;
    // Prefixes of a nondeterministic run disagree about the inputs, and would blame the wrong node.
    if (first_differing(s, twice, once, OTHER_KERNEL, &nmse) == UF_NO_TENSOR)
        return compare_prefixes(s);
    int32_t varying = first_differing(s, twice, once, RUN_TO_RUN, &nmse);
    if (varying != UF_NO_TENSOR)
        report_nondeterminism(s, varying, nmse);
    else
        uf_report_note(&s->comparison->worker->report,
                       "some graphs vary from run to run, by no more than rounding explains");
    return true;
}

// Every group is correct by itself. What is left is what they do to each other.
static bool check_interactions(split_state *s)
{
    const uf_slice *split = s->comparison->split;
    // The outputs can be as large as all that the largest group needed.
    uf_arena_free(&s->comparison->spare);
    const saved *stepwise = save_outputs(s, NULL);
    if (!stepwise)
        return false;
    for (size_t i = 0; i < arrlenu(s->outputs); i++)
        uf_live_values_verify(&s->live, uf_owner(split->graph, s->outputs[i]),
                              split->first + split->count, stepwise[i].range, stepwise[i].bytes);
    if (!s->live.clobbered.bytes)
        return compare_at_once(s, stepwise);
    return restore_inputs(s) &&
           uf_find_wild_write(s->comparison, s->groups, &s->live.clobbered, s->error);
}

bool uf_compare_split(uf_comparison *comparison, const uf_observation *seen, uf_error *error)
{
    const uf_slice *split = comparison->split;
    split_state s = {
        .comparison = comparison,
        .groups = uf_partition_split(comparison->readers, split, seen),
        .outputs = uf_live_outputs(comparison->readers, split->first, split->count),
        .error = error,
    };
    uint64_t findings = comparison->findings;
    s.live = uf_live_values_make(split, s.outputs);
    comparison->live = &s.live;
    // Groups first: a whole run would leave right answers in the bytes that a group fails to write.
    bool ok = save_inputs(&s);
    for (size_t i = 0; ok && i < arrlenu(s.groups); i++)
        ok = uf_compare_group(comparison, &s.groups[i], run_group, &s, NULL, error);
    comparison->live = NULL;
    if (ok && comparison->findings == findings && arrlenu(s.groups))
        ok = check_interactions(&s);
    uf_live_values_free(&s.live);
    arrfree(s.groups);
    arrfree(s.outputs);
    arrfree(s.inputs);
    uf_arena_free(&s.arena);
    return ok;
}

#include "replay/worker/split.h"

#include "core/base/containers.h"
#include "core/graph/compare.h"
#include "core/os/system.h"
#include "replay/worker/wild_write.h"

#include <inttypes.h>
#include <string.h>

// The same kernels on the same bytes give the same bits. Below this NMSE, a split that ends
// differently in one piece has only picked another kernel for some node.
#define OTHER_KERNEL 1e-9
// Atomic sums and the rounding that they flip stay below this.
#define RUN_TO_RUN 1e-3
// Running every prefix takes quadratic time.
#define PREFIX_SECONDS 120

typedef struct saved {
    uf_range range;
    uint8_t *bytes;
} saved;

typedef struct examination {
    uf_judge *judge;
    uf_arena arena;
    uf_judged_group *units;
    int32_t *outputs;
    saved *inputs; // those that the split overwrites
    uf_live_values custody;
    uf_error *error;
} examination;

static bool save(examination *e, uf_range range, saved *copy)
{
    uf_engine *subject = e->judge->subject;
    *copy = (saved){range, uf_arena_alloc(&e->arena, 1, range.size)};
    return subject->calls->read(subject, range, copy->bytes, e->error);
}

// A kernel's reach ends with the buffers that it writes, which leaves the weights out.
static bool watch_input(examination *e, int32_t index)
{
    const uf_slice *split = e->judge->split;
    uf_range range = uf_tensor_range(&split->graph->tensors[index]);
    if (!uf_live_values_wants(&e->custody, index, split->first) ||
        !uf_slice_writes(split, (uf_range){range.buffer, 0, UINT64_MAX}))
        return true;
    saved copy;
    if (!save(e, range, &copy))
        return false;
    uf_live_values_keep(&e->custody, index, split->first, copy.bytes);
    return true;
}

static bool save_input(examination *e, int32_t index)
{
    const uf_slice *split = e->judge->split;
    int32_t owner = uf_owner(split->graph, index);
    uf_range range = uf_tensor_range(&split->graph->tensors[index]);
    bool made_here = owner >= split->first && owner < split->first + split->count &&
                     uf_does_work(&split->graph->tensors[owner]);
    if (made_here)
        return true;
    if (!watch_input(e, index))
        return false;
    if (!uf_slice_writes(split, range))
        return true;
    for (size_t i = 0; i < arrlenu(e->inputs); i++)
        if (uf_range_holds(e->inputs[i].range, range))
            return true;
    return save(e, range, arraddnptr(e->inputs, 1));
}

static bool save_inputs(examination *e)
{
    const uf_slice *split = e->judge->split;
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        const uf_tensor *node = &split->graph->tensors[i];
        for (int slot = -1; slot < UF_MAX_SOURCES && uf_does_work(node); slot++) {
            int32_t used = slot < 0 ? i : node->src[slot];
            if (used != UF_NO_TENSOR && !save_input(e, used))
                return false;
        }
    }
    return true;
}

static bool restore_inputs(examination *e)
{
    uf_engine *subject = e->judge->subject;
    for (size_t i = 0; i < arrlenu(e->inputs); i++)
        if (!subject->calls->write(subject, e->inputs[i].range, e->inputs[i].bytes, e->error))
            return false;
    return true;
}

static bool run_unit(void *context, const uf_slice *unit, uf_error *error)
{
    return uf_engine_run(((examination *)context)->judge->subject, unit, error);
}

// Runs the split from its start to the end of the unit.
static bool run_prefix(void *context, const uf_slice *unit, uf_error *error)
{
    examination *e = context;
    uf_slice prefix = *e->judge->split;
    prefix.count = unit->first + unit->count - prefix.first;
    return restore_inputs(e) && uf_engine_run(e->judge->subject, &prefix, error);
}

static bool run_whole(examination *e)
{
    const uf_slice *split = e->judge->split;
    uf_task_announce(e->judge->task, e->judge->step_index, split->first, split->count);
    return run_prefix(e, split, e->error);
}

static saved *save_outputs(examination *e)
{
    saved *copies = UF_NEW(&e->arena, saved, arrlenu(e->outputs));
    for (size_t i = 0; i < arrlenu(e->outputs); i++)
        if (!save(e, uf_tensor_range(&e->judge->split->graph->tensors[e->outputs[i]]), &copies[i]))
            return NULL;
    return copies;
}

// The first output whose NMSE between two runs is above the limit, or UF_NO_TENSOR.
static int32_t first_apart(const examination *e, const saved *one, const saved *other, double limit,
                           double *nmse)
{
    for (size_t i = 0; i < arrlenu(e->outputs); i++) {
        const uf_tensor *tensor = &e->judge->split->graph->tensors[e->outputs[i]];
        if (memcmp(one[i].bytes, other[i].bytes, one[i].range.size) == 0)
            continue;
        *nmse = uf_compare(tensor, one[i].bytes, other[i].bytes, NULL, (uf_tolerance){0}).nmse;
        if (*nmse > limit)
            return e->outputs[i];
    }
    return UF_NO_TENSOR;
}

// For faults that depend on position or on what ran before: each unit runs behind all that
// precedes it, and its inputs are what the previous prefix left.
static bool judge_prefixes(examination *e)
{
    uf_judge *judge = e->judge;
    uint64_t findings = judge->findings;
    double deadline = uf_now() + PREFIX_SECONDS;
    bool ok = restore_inputs(e);
    for (size_t i = 0; ok && judge->findings == findings && i < arrlenu(e->units); i++) {
        if (uf_now() > deadline) {
            uf_report_note(&judge->task->report,
                           "graph %" PRIu64 " ends differently in one piece than node by node, and "
                           "the search for the reason was stopped at node %d",
                           judge->split->step->number, e->units[i].first);
            break;
        }
        ok = uf_judge_unit(judge, &e->units[i], run_prefix, e,
                           "it is right when run alone, and wrong behind the nodes before it",
                           e->error);
    }
    return ok && run_whole(e);
}

static void report_unsteady(const examination *e, int32_t output, double nmse)
{
    const uf_slice *split = e->judge->split;
    uf_report *report = &e->judge->task->report;
    uf_finding *finding =
        uf_report_add(report, UF_NONDETERMINISTIC, split->step->number,
                      "%s differs by an NMSE of %.3g between two runs from the same inputs",
                      uf_tensor_label(&report->arena, split->graph, output), nmse);
    uf_finding_node(report, finding, split->graph, output);
    uf_finding_evidence(report, finding,
                        "every node is right when the host waits after it, which points at a race");
    finding->bytes = uf_tensor_range(&split->graph->tensors[output]);
    finding->error = nmse;
    e->judge->findings++;
}

static bool judge_in_one_piece(examination *e, const saved *stepwise)
{
    const saved *once = run_whole(e) ? save_outputs(e) : NULL;
    const saved *twice = once && run_whole(e) ? save_outputs(e) : NULL;
    if (!twice)
        return false;
    double nmse = 0;
    if (first_apart(e, once, stepwise, OTHER_KERNEL, &nmse) == UF_NO_TENSOR &&
        first_apart(e, twice, stepwise, OTHER_KERNEL, &nmse) == UF_NO_TENSOR)
        return true;
    // Prefixes of an unsteady run disagree about the inputs, and would blame an innocent node.
    if (first_apart(e, twice, once, OTHER_KERNEL, &nmse) == UF_NO_TENSOR)
        return judge_prefixes(e);
    int32_t unsteady = first_apart(e, twice, once, RUN_TO_RUN, &nmse);
    if (unsteady != UF_NO_TENSOR)
        report_unsteady(e, unsteady, nmse);
    else
        uf_report_note(&e->judge->task->report,
                       "results vary from run to run, but by no more than rounding explains");
    return true;
}

// Every unit is right by itself. What is left is what they do to each other.
static bool judge_together(examination *e)
{
    const uf_slice *split = e->judge->split;
    const saved *stepwise = save_outputs(e);
    if (!stepwise)
        return false;
    for (size_t i = 0; i < arrlenu(e->outputs); i++)
        uf_live_values_inspect(&e->custody, uf_owner(split->graph, e->outputs[i]),
                               split->first + split->count, stepwise[i].range, stepwise[i].bytes);
    if (!e->custody.harmed.bytes)
        return judge_in_one_piece(e, stepwise);
    return restore_inputs(e) &&
           uf_find_wild_write(e->judge, e->units, &e->custody.harmed, e->error);
}

bool uf_judge_split(uf_judge *judge, const uf_observation *seen, uf_error *error)
{
    const uf_slice *split = judge->split;
    examination e = {
        .judge = judge,
        .units = uf_cut_units(judge->readers, split, seen),
        .outputs = uf_live_outputs(judge->readers, split->first, split->count),
        .error = error,
    };
    uint64_t findings = judge->findings;
    e.custody = uf_live_values_make(split, e.outputs);
    judge->custody = &e.custody;
    // Units first: a whole run would leave right answers in the bytes that a unit fails to write.
    bool ok = save_inputs(&e);
    for (size_t i = 0; ok && i < arrlenu(e.units); i++)
        ok = uf_judge_unit(judge, &e.units[i], run_unit, &e, NULL, error);
    judge->custody = NULL;
    if (ok && judge->findings == findings && arrlenu(e.units))
        ok = judge_together(&e);
    uf_live_values_free(&e.custody);
    arrfree(e.units);
    arrfree(e.outputs);
    arrfree(e.inputs);
    uf_arena_free(&e.arena);
    return ok;
}

#include "replay/verdict/crash.h"

#include "core/attribution/attribution.h"
#include "core/base/containers.h"

#include <string.h>

enum { MOST_NAMED_NODES = 32 };

typedef struct crash_search {
    uf_job probe;
    uf_trace *trace;
    const uf_outcome *original;
    uf_report scratch; // what the probes note, and the evidence
    // The fewest nodes that are known to crash.
    uint64_t step;
    int32_t first, end;
    bool recurs;
    uf_placement placement;
    uf_component component;
    const char **evidence; // an stb_ds array
} crash_search;

typedef enum probe_result { FINISHES, CRASHES_ALIKE, FAILS_OTHERWISE } probe_result;

static probe_result run_job(crash_search *c, const uf_job *job, uf_outcome *outcome)
{
    if (!uf_job_run(job, &c->scratch, outcome, &(uf_error){0}))
        return FAILS_OTHERWISE;
    if (!outcome->crashed)
        return FINISHES;
    return strcmp(outcome->signature, c->original->signature) == 0 ? CRASHES_ALIKE
                                                                   : FAILS_OTHERWISE;
}

static probe_result run_probe(crash_search *c, uf_job job, uf_probe_mode mode, int32_t first,
                              int32_t end, uf_outcome *outcome)
{
    job.probe.graph = uf_trace_number(c->trace, c->step);
    job.probe.mode = mode;
    job.probe.first = first;
    job.probe.end = end;
    return run_job(c, &job, outcome);
}

// If the crash recurs, takes the nodes that were running then.
static bool narrow(crash_search *c, uf_probe_mode mode, int32_t first, int32_t end)
{
    uf_outcome outcome;
    if (run_probe(c, c->probe, mode, first, end, &outcome) != CRASHES_ALIKE)
        return false;
    c->step = outcome.step;
    c->first = outcome.first;
    c->end = outcome.first + outcome.count;
    return c->recurs = true;
}

// A fusion needs all its nodes in one request, so a crash goes away at the edges of its group.
static void halve(crash_search *c)
{
    for (int32_t safe = c->first; c->end - safe > 1;) {
        int32_t middle = safe + (c->end - safe) / 2;
        if (!narrow(c, UF_PROBE_TOGETHER, c->first, middle))
            safe = middle;
    }
    // Groups are short, so their start is looked for from the end.
    int32_t safe = c->end;
    for (int32_t length = 2; safe - c->first > 1; length *= 2) {
        int32_t middle = UF_MAX(c->end - length, c->first + (safe - c->first) / 2);
        middle = UF_MIN(middle, safe - 1);
        int32_t first = c->first;
        if (!narrow(c, UF_PROBE_TOGETHER, middle, c->end) || c->first == first)
            safe = middle;
    }
}

static void test_fusion(crash_search *c)
{
    uf_job unfused = c->probe;
    unfused.engine = uf_engines[unfused.engine].unfused;
    unfused.unfused = true;
    probe_result result = c->probe.unfused ? CRASHES_ALIKE
                                           : run_probe(c, unfused, UF_PROBE_TOGETHER, c->first,
                                                       c->end, &(uf_outcome){0});
    if (result == FINISHES) {
        c->component = UF_IN_FUSION;
        arrput(c->evidence, "it needs fusion: with fusion off, the same nodes finish");
    } else {
        arrput(c->evidence, result == CRASHES_ALIKE
                                ? "it does not need fusion, but the nodes must run in one request"
                                : "whether it needs fusion is unknown: the unfused run fails in "
                                  "another way");
    }
}

static void test_placement(crash_search *c)
{
    probe_result result =
        run_probe(c, c->probe, UF_PROBE_APART, c->first, c->end, &(uf_outcome){0});
    c->placement = result == FINISHES        ? UF_PLACEMENT_CONFIRMED
                   : result == CRASHES_ALIKE ? UF_PLACEMENT_IRRELEVANT
                                             : UF_PLACEMENT_UNTESTED;
    if (result == FINISHES)
        arrput(c->evidence, "it depends on the layout: with memory of its own for each result, "
                            "there is no crash");
}

static void search(crash_search *c)
{
    // Each further hang costs a timeout, and each lost device a reset.
    const char *signature = c->original->signature;
    bool cheap = c->original->signalled && !strstr(signature, "DeviceLost");
    bool can_cut = !uf_engines[c->probe.engine].replays_commands;
    uint64_t announced = c->step;
    // A device may die while the host is already a graph further.
    if (can_cut && narrow(c, UF_PROBE_ONE_BY_ONE, 0, c->end) && c->step != announced)
        narrow(c, UF_PROBE_ONE_BY_ONE, 0, c->end);
    if (c->recurs && c->end - c->first == 1) {
        c->component = UF_IN_KERNEL;
        arrput(c->evidence, "it does not need fusion: the node crashes when it runs alone");
    } else {
        if (!narrow(c, UF_PROBE_BY_GROUPS, 0, c->end) && cheap)
            narrow(c, UF_PROBE_TOGETHER, 0, c->end);
        if (!c->recurs) {
            arrput(c->evidence, "it did not recur when the host waited for each part of the graph");
            return;
        }
        if (cheap && can_cut)
            halve(c);
        c->component = c->end - c->first == 1 ? UF_IN_KERNEL : UF_IN_UNKNOWN;
        if (c->end - c->first > 1)
            test_fusion(c);
    }
    if (cheap)
        test_placement(c);
}

static uf_finding *add_crash(uf_report *report, uint64_t graph, const char *where,
                             const uf_job *job, const uf_outcome *outcome)
{
    uf_finding *finding = uf_report_add(report, UF_CRASH, graph, "%s, the %s engine %s", where,
                                        uf_engines[job->engine].name, outcome->how);
    finding->signature = uf_arena_text(&report->arena, outcome->signature);
    if (outcome->remains.reason)
        finding->source = outcome->remains.source;
    return finding;
}

static const char *describe_nodes(uf_arena *arena, const uf_graph *graph, int32_t first,
                                  int32_t end)
{
    if (end - first == 1)
        return uf_arena_printf(arena, "in %s", uf_tensor_label(arena, graph, first));
    if (end - first > MOST_NAMED_NODES)
        return uf_arena_printf(arena, "in nodes %d to %d", first, end - 1);
    return uf_arena_printf(arena, "in %s (nodes %d to %d)",
                           uf_join_ops(arena, graph, first, end - first), first, end - 1);
}

static bool report_in_nodes(crash_search *c, uf_report *report, uf_error *error)
{
    search(c);
    uf_step step = {0};
    if (!uf_trace_step(c->trace, c->step, &step, error))
        return false;
    int32_t first = UF_MAX(c->first, 0), end = UF_MIN(c->end, step.graph->node_count);
    uf_finding *finding =
        add_crash(report, step.number, describe_nodes(&report->arena, step.graph, first, end),
                  &c->probe, c->original);
    for (int32_t i = first; i < end && end - first <= MOST_NAMED_NODES; i++)
        uf_finding_node(report, finding, step.graph, i);
    finding->component = c->component;
    finding->placement = c->placement;
    if (c->probe.unfused)
        uf_finding_evidence(report, finding, "this happens only with fusion off");
    for (size_t i = 0; i < arrlenu(c->evidence); i++)
        uf_finding_evidence(report, finding, "%s", c->evidence[i]);
    uf_step_free(&step);
    return true;
}

// Gives the scheduler fewer and fewer nodes. Returns the last of the fewest that it dies over.
static int32_t find_unplannable(crash_search *c, const uf_graph *graph)
{
    uf_replay_options options = *c->probe.options;
    uf_job job = {UF_JOB_WHOLE, c->probe.trace, &options, c->probe.engine,
                  .activity = c->probe.activity};
    int32_t safe = 0, fatal = graph->node_count;
    while (fatal - safe > 1) {
        options.planned_nodes = safe + (fatal - safe) / 2;
        bool alike = run_job(c, &job, &(uf_outcome){0}) == CRASHES_ALIKE;
        *(alike ? &fatal : &safe) = options.planned_nodes;
    }
    return fatal ? graph->program_order[fatal - 1] : 0;
}

// `step` is NULL if the graph never got as far as running.
static void report_in_scheduler(crash_search *c, uint64_t graph, const uf_step *step,
                                uf_report *report)
{
    bool planning = !step || uf_is_unplanned(step);
    int32_t next = step ? uf_first_unreached(step) : 0, count = step ? step->graph->node_count : 0;
    while (next < count && uf_is_view(&step->graph->tensors[next]))
        next++;
    if (step && planning)
        next = find_unplannable(c, step->graph);
    const char *where = next < count
                            ? uf_arena_printf(&report->arena, "while the scheduler %s %s",
                                              planning ? "planned" : "prepared the inputs of",
                                              uf_tensor_label(&report->arena, step->graph, next))
                        : step ? "after the scheduler's last split"
                               : "while the scheduler planned the graph";
    uf_finding *finding = add_crash(report, graph, where, &c->probe, c->original);
    if (next < count) {
        uf_finding_node(report, finding, step->graph, next);
        finding->title = uf_arena_printf(&report->arena, "the scheduler crashes %s %s",
                                         planning ? "while it plans" : "just before",
                                         step->graph->tensors[next].op_name);
    }
    bool allocating = strstr(finding->source.file, "ggml-alloc");
    finding->component = allocating ? UF_IN_ALLOCATOR : UF_IN_SCHEDULER;
    // The assertion is often in a function that only notices what the scheduler has asked for.
    if (!allocating)
        finding->source = (uf_source_place){"ggml/src/ggml-backend.cpp",
                                            planning ? "ggml_backend_sched_split_graph"
                                                     : "ggml_backend_sched_compute_splits"};
    uf_finding_evidence(report, finding, "it does not need fusion: no backend was computing");
}

// The recording of a rescheduled run has the new layout, and shows who was at work.
static bool report_rescheduled(crash_search *c, const uf_step *recorded, const char *observed,
                               uf_report *report, uf_error *error)
{
    uf_error ignored;
    uint64_t graph = recorded->number;
    uf_step step = {0};
    uf_replay_options options = *c->probe.options;
    options.reschedule = false;
    c->trace = uf_trace_open(observed, UF_OPEN_QUICK, &ignored);
    bool began = c->trace && uf_trace_find(c->trace, graph, &c->step, &ignored) &&
                 uf_trace_step(c->trace, c->step, &step, &ignored);
    bool ok = true;
    if (began && !uf_stopped_between_splits(&step)) {
        c->probe.trace = c->probe.probe.commands = observed;
        c->probe.options = &options;
        c->first = 0;
        c->end = uf_first_unreached(&step);
        ok = report_in_nodes(c, report, error);
    } else if (uf_is_unplanned(recorded)) {
        report_in_scheduler(c, graph, recorded, report);
    } else {
        report_in_scheduler(c, graph, began && !uf_is_unplanned(&step) ? &step : NULL, report);
    }
    uf_step_free(&step);
    if (c->trace)
        uf_trace_close(c->trace);
    return ok;
}

bool uf_report_crash(const uf_job *job, const uf_outcome *outcome, const char *commands,
                     uf_report *report, uf_error *error)
{
    uf_trace *trace = uf_trace_open(job->trace, UF_OPEN_QUICK, error);
    if (!trace)
        return false;
    crash_search c = {
        .probe = {UF_JOB_PROBE, job->trace, job->options, job->engine, job->unfused,
                  .probe.commands = commands, .activity = "looking for the crash"},
        .trace = trace,
        .original = outcome,
        .step = outcome->step,
        .first = outcome->first,
        .end = outcome->first + outcome->count,
    };
    uf_step step = {0};
    bool ok = uf_trace_step(trace, outcome->step, &step, error) &&
              (job->options->reschedule ? report_rescheduled(&c, &step, job->observe, report, error)
                                        : report_in_nodes(&c, report, error));
    uf_finding *finding = ok ? &arrlast(report->findings) : NULL;
    if (ok && !step.finished)
        uf_finding_evidence(report, finding, "the recorded program stopped in this graph too");
    for (int i = 0; ok && outcome->remains.frames && outcome->remains.frames[i]; i++)
        uf_finding_evidence(report, finding, "#%d %s", i, outcome->remains.frames[i]);
    uf_step_free(&step);
    uf_trace_close(trace);
    arrfree(c.evidence);
    uf_report_free(&c.scratch);
    return ok;
}

#include "replay/verdict/stages.h"

#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/protocol/sketch.h"
#include "replay/verdict/crash.h"
#include "replay/verdict/non_finite.h"
#include "replay/verdict/one_by_one.h"
#include "replay/verdict/shares.h"

#include <inttypes.h>
#include <string.h>

// Fused and unfused outputs that differ by more than this NMSE get their graph examined.
#define NOTABLE_NMSE 1e-6
// Validation makes a run many times slower, and has nothing new to say about a repeated graph.
enum { MOST_VALIDATED_GRAPHS = 32 };

static const char *temporary(uf_stages *s, const char *name)
{
    return uf_arena_printf(&s->verdict->report.arena, "%s/%s", s->verdict->folder, name);
}

static uf_job job_for(const uf_stages *s, uf_job_kind kind, const char *activity)
{
    return (uf_job){.kind = kind,
                    .trace = s->path,
                    .options = s->options,
                    .engine = s->engine,
                    .activity = activity};
}

static const char *commands_of(const uf_stages *s)
{
    return uf_engines[s->engine].replays_commands ? s->path : s->verdict->observed;
}

// Like uf_job_run, but takes the result of the same run if that was made ahead and went well.
static bool take_or_run(uf_stages *s, const uf_job *job, uf_report *report, uf_outcome *outcome,
                        uf_error *error)
{
    const uf_attempt *made = NULL;
    for (const uf_attempt *a = s->ahead; a && a < s->ahead + arrlenu(s->ahead); a++)
        if (a->job.engine == job->engine && a->job.unfused == job->unfused &&
            a->job.whole.skip_repeats == job->whole.skip_repeats)
            made = a;
    if (made && made->ok && !made->outcome.crashed) {
        for (size_t i = 0; i < arrlenu(made->report.findings); i++)
            uf_report_adopt(report, &made->report.findings[i]);
        uf_report_adopt_notes(report, &made->report);
        *outcome = made->outcome;
        return uf_validation_gather(&s->validation, made->job.environment, error);
    }
    if (!uf_job_run(job, report, outcome, error))
        return false;
    if (made && made->outcome.crashed && !outcome->crashed)
        uf_report_unexamined(
            &s->measured, UF_GAP_INCONCLUSIVE,
            "in graph %" PRIu64 ", a run beside others %s; alone it finished, so "
            "the cause is timing or a shared resource (--jobs 1 runs one at a time)",
            uf_trace_number(s->trace, made->outcome.step), made->outcome.how);
    return true;
}

static bool run_job(uf_stages *s, const uf_job *job, uf_whole_result *result, uf_error *error)
{
    uf_outcome outcome;
    if (!take_or_run(s, job, &s->measured, &outcome, error))
        return false;
    if (job->observe && !job->options->reschedule && uf_is_file(job->observe))
        s->verdict->observed = job->observe;
    *result = outcome.result.whole;
    s->crashed |= outcome.crashed;
    return !outcome.crashed || uf_report_crash(job, &outcome, job->unfused ? NULL : commands_of(s),
                                               &s->measured, error);
}

static uf_engine_used engine_used(uf_stages *s, uf_engine_id engine, const uf_whole_result *result)
{
    uf_arena *arena = &s->verdict->report.arena;
    return (uf_engine_used){engine, s->crashed ? NULL : uf_arena_text(arena, result->device),
                            s->crashed ? NULL : uf_arena_text(arena, result->version)};
}

static bool is_long(const uf_stages *s)
{
    return uf_last_step(s->trace, s->options) >= MOST_VALIDATED_GRAPHS;
}

static uf_job whole_job(uf_stages *s, bool unfused)
{
    uf_job job = job_for(s, UF_JOB_WHOLE, unfused ? "running unfused" : "running fused");
    job.engine = unfused ? uf_engines[s->engine].unfused : s->engine;
    job.unfused = unfused;
    job.whole.sketches = temporary(s, unfused ? "unfused.sketches" : "fused.sketches");
    job.environment = is_long(s) ? NULL : s->validation.environment;
    if (!unfused && uf_engines[s->engine].observable)
        job.observe = temporary(s, "observed.uft");
    return job;
}

// A long trace gets a second run for the validation layer, of each distinct graph only.
static bool needs_sample(const uf_stages *s)
{
    return is_long(s) && s->validation.path;
}

static uf_job sample_job(const uf_stages *s, const uf_job *whole)
{
    uf_job sample =
        job_for(s, UF_JOB_WHOLE, whole->unfused ? "validating unfused" : "validating fused");
    sample.engine = whole->engine;
    sample.unfused = whole->unfused;
    sample.environment = s->validation.environment;
    sample.whole.skip_repeats = true;
    return sample;
}

static bool run_validated(uf_stages *s, const uf_job *job, uf_whole_result *result, uf_error *error)
{
    if (!run_job(s, job, result, error))
        return false;
    if (s->crashed || !needs_sample(s))
        return true;
    uf_job sample = sample_job(s, job);
    // Its notes would count a sample as if it were the run.
    uf_report notes = {0};
    uf_outcome outcome;
    bool ok = take_or_run(s, &sample, &notes, &outcome, error);
    if (ok && outcome.crashed)
        uf_report_limit(&s->measured, "validation is incomplete: under the layer, the run %s",
                        outcome.how);
    uf_report_free(&notes);
    return ok;
}

static bool run_fused(uf_stages *s, uf_error *error)
{
    uf_job job = whole_job(s, false);
    uf_whole_result result;
    if (!run_validated(s, &job, &result, error))
        return false;
    s->verdict->fused = engine_used(s, s->engine, &result);
    s->verdict->reproduced = result.reproduced;
    s->verdict->differs_at = result.differs_at;
    s->spoiled = result.spoiled;
    if (result.reproduced == UF_DIFFERS)
        s->differing[s->differing_count++] = result.differs_at;
    return true;
}

static void compare_outputs(uf_stages *s, const uf_sketch *fused, const uf_sketch *unfused,
                            size_t count)
{
    uf_verdict *verdict = s->verdict;
    uint64_t last = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        double distance = uf_sketch_distance(&fused[i], &unfused[i]);
        if (distance > NOTABLE_NMSE && fused[i].graph != last &&
            s->differing_count < UF_MOST_DIFFERING) {
            last = fused[i].graph;
            s->differing[s->differing_count++] = last;
        }
        if (distance > verdict->fused_nmse) {
            verdict->fused_nmse = distance;
            verdict->fused_nmse_graph = fused[i].graph;
        }
    }
    if (verdict->fused_nmse > NOTABLE_NMSE)
        s->differing[s->differing_count++] = verdict->fused_nmse_graph;
    verdict->outputs_compared = count > 0;
}

static bool run_unfused(uf_stages *s, uf_error *error)
{
    uf_job job = whole_job(s, true);
    uf_whole_result result;
    if (!run_validated(s, &job, &result, error))
        return false;
    s->verdict->unfused = engine_used(s, job.engine, &result);
    uf_mapping fused = {0}, unfused = {0};
    bool ok = s->crashed || (uf_map_file(temporary(s, "fused.sketches"), &fused, error) &&
                             uf_map_file(job.whole.sketches, &unfused, error));
    compare_outputs(s, (const uf_sketch *)fused.data, (const uf_sketch *)unfused.data,
                    UF_MIN(fused.size, unfused.size) / sizeof(uf_sketch));
    uf_unmap_file(&fused);
    uf_unmap_file(&unfused);
    return ok;
}

// Turns "cannot run" into a note, where there is another way.
static bool downgrade_to_note(uf_stages *s, const char *consequence, uf_error *error)
{
    if (error->status != UF_CANNOT_RUN)
        return false;
    uf_report_limit(&s->measured, "%s: %s", consequence, error->message);
    // With more memory, what was asked for would have run.
    if (strstr(error->message, "out of memory") || strstr(error->message, "OUT_OF_"))
        uf_report_unexamined(&s->measured, UF_GAP_INCONCLUSIVE, "%s: %s", consequence,
                             error->message);
    *error = (uf_error){0};
    return true;
}

// The runs do not depend on each other. Their results are still taken in order, so that the verdict
// is the same as if they had run one by one.
static void run_ahead(uf_stages *s)
{
    size_t width = uf_side_by_side_width(s->trace, s->options, s->engine);
    if (width == 1)
        return;
    for (int unfused = 0; unfused <= uf_engines[s->engine].fuses; unfused++)
        arrput(s->ahead, ((uf_attempt){.job = whole_job(s, unfused)}));
    for (size_t i = 0, count = arrlenu(s->ahead); needs_sample(s) && i < count; i++) {
        uf_attempt sample = {.job = sample_job(s, &s->ahead[i].job)};
        arrput(s->ahead, sample);
    }
    for (size_t i = 0; i < arrlenu(s->ahead); i++)
        if (s->ahead[i].job.environment)
            s->ahead[i].job.environment =
                uf_validation_apart(&s->verdict->report.arena, &s->validation, i);
    uf_run_side_by_side(s->ahead, arrlenu(s->ahead), width);
}

static bool run_whole(uf_stages *s, uf_error *error)
{
    if (!run_fused(s, error)) {
        if (!uf_engines[s->engine].replays_commands ||
            !downgrade_to_note(
                s, "the builtin kernels are used, since the recorded commands cannot run", error))
            return false;
        s->engine = uf_engines[s->engine].unfused;
        s->fell_back = true;
        if (!run_fused(s, error))
            return false;
    }
    return s->crashed || !uf_engines[s->engine].fuses || run_unfused(s, error) ||
           (uf_engines[s->engine].replays_commands &&
            downgrade_to_note(s, "the graphs could not be run unfused as a whole", error));
}

bool uf_run_first_stage(uf_stages *s, uf_error *error)
{
    run_ahead(s);
    bool ok = run_whole(s, error);
    for (size_t i = 0; i < arrlenu(s->ahead); i++)
        uf_report_free(&s->ahead[i].report);
    arrfree(s->ahead);
    return ok && uf_compare_one_by_one(s, temporary(s, "fused.sketches"), error);
}

static bool compare_groups(uf_stages *s, uf_error *error)
{
    uf_job job = job_for(s, UF_JOB_COMPARE, "comparing node by node");
    job.compare =
        (uf_compare_arguments){commands_of(s), s->differing, .graph_count = s->differing_count};
    uf_outcome outcome;
    bool ok = uf_compare_in_shares(s->trace, &job, &s->measured, &outcome) ||
              uf_job_run(&job, &s->measured, &outcome, error);
    // The same nodes have run fused and unfused without a crash, so this one is not the build's.
    if (ok && outcome.crashed)
        return uf_fail(error, UF_CANNOT_RUN,
                       "the fused and unfused runs finished, but at node %d of graph %" PRIu64
                       " the node-by-node comparison %s",
                       outcome.first, uf_trace_number(s->trace, outcome.step), outcome.how);
    if (!ok)
        return false;

    uf_compare_result *examined = &s->verdict->examined;
    *examined = outcome.result.compare;
    examined->node_errors = uf_arena_copy(&s->verdict->report.arena, examined->node_errors,
                                          examined->node_error_count * sizeof(uf_node_error));
    s->verdict->groups_compared = true;
    return true;
}

bool uf_run_second_stage(uf_stages *s, uf_error *error)
{
    if (s->crashed)
        return true;
    uf_report from_outputs = {0}, from_groups = {0};
    uint64_t first = UINT64_MAX;
    if (s->spoiled.seen) {
        uf_find_non_finite(s, s->spoiled.graph, false, &from_outputs);
        first = from_outputs.findings ? from_outputs.findings->graph : s->spoiled.graph;
        s->differing[s->differing_count++] = first;
    }
    bool ok = !uf_engines[s->engine].fuses || compare_groups(s, error);
    // A kernel may turn them into finite garbage before they reach an output.
    const uf_compare_result *examined = &s->verdict->examined;
    bool hidden =
        examined->hidden.seen && (examined->hidden.graph < first || !from_outputs.findings);
    if (examined->spoiled.seen && examined->spoiled.graph < first &&
        !(hidden && examined->hidden.graph <= examined->spoiled.graph))
        uf_find_non_finite(s, examined->spoiled.graph, false, &from_groups);
    if (hidden && !from_groups.findings)
        uf_find_non_finite(s, examined->hidden.graph, true, &from_groups);
    uf_settle_non_finite(s,
                         from_groups.findings || !s->spoiled.seen ? &from_groups : &from_outputs);
    uf_report_free(&from_outputs);
    uf_report_free(&from_groups);
    return ok;
}

// The layer names neither nodes nor, mostly, the kernel. So the graph runs again group by group.
static void place_in_graph(uf_stages *s, uint64_t graph, bool unfused)
{
    enum { LOG = 100 }; // beyond those of the runs that were made ahead
    uf_report *report = &s->verdict->report, notes = {0};
    uf_job job = whole_job(s, unfused);
    uf_outcome outcome;
    uf_error ignored;
    const char *commands = commands_of(s);
    if (unfused) {
        job.whole = (uf_whole_arguments){0};
        job.environment = NULL;
        commands = job.observe = temporary(s, "unfused.uft");
        if (!uf_is_file(commands))
            uf_job_run(&job, &notes, &outcome, &ignored);
    }
    job.kind = UF_JOB_PROBE;
    job.probe = (uf_probe_arguments){graph, 0, INT32_MAX, UF_PROBE_BY_GROUPS, commands};
    job.observe = NULL;
    job.environment = uf_validation_apart(&report->arena, &s->validation, LOG);
    job.activity = "looking for the validation error";
    uf_job_run(&job, &notes, &outcome, &ignored);
    uf_step step = {0};
    uint64_t index;
    if (uf_trace_find(s->trace, graph, &index, &ignored) &&
        uf_trace_step(s->trace, index, &step, &ignored))
        uf_validation_place(job.environment, &step, report);
    uf_step_free(&step);
    uf_report_free(&notes);
}

void uf_place_validation_findings(uf_stages *s)
{
    const uf_report *report = &s->verdict->report;
    for (int unfused = 0; unfused <= (s->verdict->unfused.engine != UF_ENGINE_NONE); unfused++) {
        uint64_t tried = UINT64_MAX;
        for (size_t i = 0; i < arrlenu(report->findings); i++) {
            const uf_finding *finding = &report->findings[i];
            if (finding->kind == UF_VALIDATION && !finding->nodes && finding->graph != tried)
                place_in_graph(s, tried = finding->graph, unfused);
        }
    }
}

bool uf_run_rescheduled(uf_stages *s, const char *output, uf_whole_result *result, uf_error *error)
{
    uf_replay_options options = *s->options;
    options.reschedule = true;
    uf_job job = job_for(s, UF_JOB_WHOLE, "rescheduling");
    job.options = &options;
    job.observe = output;
    job.observe_data = true;
    return run_job(s, &job, result, error);
}

#include "replay/verdict/stages.h"

#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/worker/whole.h"

#include <inttypes.h>
#include <string.h>

// Reads that are closer than this between fused and unfused do not single their graph out.
#define SUSPICIOUS 1e-6
// Once two runs have parted, every later graph differs too; the first few hold the cause.
enum { MOST_SUSPECTS = 8 };
// Validation makes a run many times slower, and has nothing new to say about a repeated graph.
enum { MOST_VALIDATED_GRAPHS = 32 };

static const char *temporary(uf_stages *s, const char *name)
{
    return uf_arena_printf(&s->verdict->report.arena, "%s/%s", s->verdict->folder, name);
}

static uf_job job_for(const uf_stages *s, const char *task, const char *activity)
{
    return (uf_job){.task = task,
                    .trace = s->path,
                    .options = s->options,
                    .engine = s->engine,
                    .folder = s->verdict->folder,
                    .activity = activity};
}

static const char *commands_of(const uf_stages *s)
{
    return uf_engines[s->engine].replays_commands ? s->path : s->verdict->observed;
}

// Reruns the graph unit by unit, to narrow the place down. True if it crashed again.
static bool pinpoint(uf_stages *s, const uf_job *crashed, uf_outcome *place)
{
    uf_job job = job_for(s, "locate", "looking for the crash");
    job.engine = crashed->engine;
    job.unfused = crashed->unfused;
    job.companion = job.unfused ? NULL : commands_of(s);
    job.arguments = json_pack("{sI}", "only", (json_int_t)uf_trace_number(s->trace, place->step));
    uf_outcome again;
    uf_error ignored;
    bool crashed_again = uf_job_run(&job, &s->measured, &again, &ignored) && again.crashed;
    if (crashed_again)
        *place = again;
    json_decref(again.result);
    json_decref(job.arguments);
    return crashed_again;
}

static bool report_crash(uf_stages *s, const uf_job *job, uf_outcome place, uf_error *error)
{
    enum { MOST_NAMED_NODES = 32 };
    bool narrowed = place.count == 1 || (!job->options->reschedule && pinpoint(s, job, &place));
    uf_step step = {0};
    if (!uf_trace_step(s->trace, place.step, &step, error))
        return false;
    uf_arena *arena = &s->measured.arena;
    int32_t first = UF_MAX(place.first, 0),
            end = UF_MIN(first + place.count, step.graph->node_count);
    const char *where = end - first == 1 ? uf_tensor_label(arena, step.graph, first)
                                         : uf_arena_printf(arena, "nodes %d to %d", first, end - 1);
    uf_finding *finding =
        uf_report_add(&s->measured, UF_CRASH, step.number, "in %s, the %s engine %s", where,
                      uf_engines[job->engine].name, place.how);
    for (int32_t i = first; i < end && end - first <= MOST_NAMED_NODES; i++)
        uf_finding_node(&s->measured, finding, step.graph, i);
    if (job->unfused)
        uf_finding_evidence(&s->measured, finding, "this happens only with fusion off");
    if (!narrowed && !job->options->reschedule)
        uf_finding_evidence(&s->measured, finding, "it did not happen again node by node");
    if (!step.finished)
        uf_finding_evidence(&s->measured, finding,
                            "the recorded program stopped in this graph too");
    uf_step_free(&step);
    s->crashed = true;
    return true;
}

// `result` is NULL after a crash.
static bool run_job(uf_stages *s, const uf_job *job, json_t **result, uf_error *error)
{
    uf_outcome outcome;
    *result = NULL;
    if (!uf_job_run(job, &s->measured, &outcome, error))
        return false;
    if (job->observe && !job->options->reschedule && uf_is_file(job->observe))
        s->verdict->observed = job->observe;
    *result = outcome.result;
    return !outcome.crashed || report_crash(s, job, outcome, error);
}

static void describe_run(uf_stages *s, const char *role, uf_engine_id engine, json_t *result)
{
    json_object_set_new(json_object_get(s->verdict->details, "engines"), role,
                        json_pack("{ss sO* sO*}", "engine", uf_engines[engine].name, "device",
                                  json_object_get(result, "device"), "version",
                                  json_object_get(result, "version")));
}

static bool is_long(const uf_stages *s)
{
    return uf_last_step(s->trace, s->options) >= MOST_VALIDATED_GRAPHS;
}

// A long trace gets a second run for the validation layer, of each distinct graph only.
static bool run_validated(uf_stages *s, uf_job *job, json_t **result, uf_error *error)
{
    job->environment = is_long(s) ? NULL : s->validation.environment;
    if (!run_job(s, job, result, error))
        return false;
    if (!*result || !is_long(s) || !s->validation.path)
        return true;
    uf_job sample = job_for(s, "whole", "validating");
    sample.engine = job->engine;
    sample.unfused = job->unfused;
    sample.environment = s->validation.environment;
    sample.arguments = json_pack("{sb}", "sample", true);
    // Its notes would count a sample as if it were the run.
    uf_report notes = {0};
    uf_outcome outcome;
    bool ok = uf_job_run(&sample, &notes, &outcome, error);
    if (ok && outcome.crashed)
        uf_report_note(&s->measured, "validation is incomplete: under the layer, the run %s",
                       outcome.how);
    if (!ok)
        json_decref(*result);
    json_decref(outcome.result);
    json_decref(sample.arguments);
    uf_report_free(&notes);
    return ok;
}

static bool run_fused(uf_stages *s, uf_error *error)
{
    uf_job job = job_for(s, "whole", "running fused");
    job.companion = temporary(s, "fused.sketches");
    bool observable = uf_engines[s->engine].observable;
    job.observe = observable ? temporary(s, "observed.uft") : NULL;
    json_t *result;
    if (!run_validated(s, &job, &result, error))
        return false;
    describe_run(s, "fused", s->engine, result);
    s->verdict->reproduced = (uf_reproduced)uf_json_count_in(result, "reproduced");
    json_t *differs_at = json_object_get(result, "differs_at");
    if (differs_at) {
        json_array_append(s->suspects, differs_at);
        json_object_set(s->verdict->details, "differs_at", differs_at);
    }
    json_decref(result);
    return true;
}

static void compare_reads(uf_stages *s, const uf_sketch *fused, const uf_sketch *unfused,
                          size_t count)
{
    uint64_t last = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        double distance = uf_sketch_distance(&fused[i], &unfused[i]);
        if (distance > SUSPICIOUS && fused[i].graph != last &&
            json_array_size(s->suspects) < MOST_SUSPECTS) {
            last = fused[i].graph;
            json_array_append_new(s->suspects, json_integer((json_int_t)last));
        }
        if (distance > s->drift) {
            s->drift = distance;
            s->drift_graph = fused[i].graph;
        }
    }
    if (s->drift > SUSPICIOUS)
        json_array_append_new(s->suspects, json_integer((json_int_t)s->drift_graph));
    if (count)
        json_object_set_new(s->verdict->details, "fused_nmse", uf_json_number(s->drift));
}

static bool run_unfused(uf_stages *s, uf_error *error)
{
    uf_job job = job_for(s, "whole", "running unfused");
    job.engine = uf_engines[s->engine].unfused;
    job.unfused = true;
    job.companion = temporary(s, "unfused.sketches");
    json_t *result;
    if (!run_validated(s, &job, &result, error))
        return false;
    describe_run(s, "unfused", job.engine, result);
    uf_mapping fused = {0}, unfused = {0};
    bool ok = !result || (uf_map_file(temporary(s, "fused.sketches"), &fused, error) &&
                          uf_map_file(job.companion, &unfused, error));
    compare_reads(s, (const uf_sketch *)fused.data, (const uf_sketch *)unfused.data,
                  UF_MIN(fused.size, unfused.size) / sizeof(uf_sketch));
    uf_unmap_file(&fused);
    uf_unmap_file(&unfused);
    json_decref(result);
    return ok;
}

// Turns "cannot run" into a note, where there is another way.
static bool excuse(uf_stages *s, const char *consequence, uf_error *error)
{
    if (error->status != UF_CANNOT_RUN)
        return false;
    uf_report_note(&s->measured, "%s: %s", consequence, error->message);
    *error = (uf_error){0};
    return true;
}

bool uf_run_first_stage(uf_stages *s, uf_error *error)
{
    if (!run_fused(s, error)) {
        if (!uf_engines[s->engine].replays_commands ||
            !excuse(s, "builtin runs in place of the recorded commands", error))
            return false;
        s->engine = uf_engines[s->engine].unfused;
        s->fell_back = true;
        if (!run_fused(s, error))
            return false;
    }
    return s->crashed || !uf_engines[s->engine].fuses || run_unfused(s, error) ||
           (uf_engines[s->engine].replays_commands &&
            excuse(s, "there was no whole unfused run", error));
}

bool uf_run_second_stage(uf_stages *s, uf_error *error)
{
    if (s->crashed || !uf_engines[s->engine].fuses)
        return true;
    uf_job job = job_for(s, "locate", "comparing node by node");
    job.companion = commands_of(s);
    job.arguments = json_pack("{sO}", "graphs", s->suspects);
    uf_outcome outcome;
    bool ok = uf_job_run(&job, &s->measured, &outcome, error);
    json_decref(job.arguments);
    // The same nodes have run fused and unfused without a crash, so this one is not the build's.
    if (ok && outcome.crashed)
        return uf_fail(error, UF_CANNOT_RUN,
                       "the whole runs went through, but at node %d of graph %" PRIu64
                       " the comparison node by node %s",
                       outcome.first, uf_trace_number(s->trace, outcome.step), outcome.how);
    if (!ok)
        return false;

    json_t *result = outcome.result;
    json_t *details = s->verdict->details;
    json_object_set_new(json_object_get(details, "engines"), "reference",
                        json_pack("{ss ss}", "engine", "reference", "device", "CPU"));
    json_object_set(details, "node_errors", json_object_get(result, "node_errors"));
    json_object_del(result, "node_errors");
    json_object_set_new(details, "examined", result);
    return true;
}

bool uf_run_rescheduled(uf_stages *s, const char *output, bool with_data, json_t **result,
                        uf_error *error)
{
    uf_replay_options options = *s->options;
    options.reschedule = true;
    uf_job job = job_for(s, "whole", "rescheduling");
    job.options = &options;
    job.observe = output;
    job.observe_data = with_data;
    return run_job(s, &job, result, error);
}

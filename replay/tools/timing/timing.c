// Chooses the graphs, starts the workers and gathers their times.
//
// ggml cannot be asked for the time of a dispatch without changing what it dispatches. So a build
// first runs the trace under our recorder, and the recorded engine then times those very commands.
// CUDA's kernels stay inside the build, which then computes each group that was seen on its own.
#include "replay/tools/timing/timing.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "replay/tools/timing/measure.h"
#include "replay/verdict/job.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_GRAPHS = 4 };
// Sides share a worker, and so take turns run by run, while their buffers together are no larger.
#define SHARED_BYTES (UINT64_C(4) << 30)

typedef struct candidate {
    uint64_t number, runs;
} candidate;

typedef struct session {
    uf_arena *arena;
    uf_trace *trace;
    const char *folder;
    uf_report *report;
    uint64_t graphs[MAX_GRAPHS]; // the numbers of those that are timed
    size_t graph_count;
    size_t count;
    uf_job *jobs;
    uf_profile *profiles;
    uf_measure **dispatches;
    bool in_builds; // a side is timed inside its build, of which a process can hold only one
} session;

static int most_runs_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->runs != b->runs)
        return a->runs > b->runs ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

static int by_number(const void *a, const void *b)
{
    return ((const candidate *)a)->number < ((const candidate *)b)->number ? -1 : 1;
}

static bool list_graphs(uf_trace *trace, uf_window window, candidate **candidates, uf_error *error)
{
    struct {
        uint64_t key;
        candidate value;
    } *distinct = NULL;
    uf_step step = {0};
    bool ok = true;
    for (uint64_t i = 0; ok && i < uf_trace_catalog(trace)->step_count; i++) {
        uint64_t number = uf_trace_number(trace, i);
        if (window.limited && (number < window.first || number > window.last))
            continue;
        ok = uf_trace_step(trace, i, &step, error);
        if (!ok || !step.finished)
            continue;
        candidate seen = hmget(distinct, step.graph->hash);
        hmput(distinct, step.graph->hash,
              ((candidate){seen.runs ? seen.number : number, seen.runs + 1}));
    }
    for (ptrdiff_t i = 0; i < hmlen(distinct); i++)
        arrput(*candidates, distinct[i].value);
    uf_step_free(&step);
    hmfree(distinct);
    return ok;
}

static bool choose_graphs(session *s, uf_window window, uf_error *error)
{
    candidate *candidates = NULL;
    bool ok = list_graphs(s->trace, window, &candidates, error);
    size_t count = arrlenu(candidates), kept = UF_MIN(count, MAX_GRAPHS);
    if (ok && !count)
        ok = uf_fail(error, UF_BAD_INPUT, "the trace has no finished graph%s to time",
                     window.limited ? " with those numbers" : "");
    if (ok) {
        qsort(candidates, count, sizeof *candidates, most_runs_first);
        qsort(candidates, kept, sizeof *candidates, by_number);
        for (size_t i = 0; i < kept; i++)
            s->graphs[s->graph_count++] = candidates[i].number;
    }
    if (count > kept)
        uf_report_note(s->report,
                       "the %zu most frequent of %zu distinct graphs were timed; --graphs picks "
                       "others",
                       kept, count);
    arrfree(candidates);
    return ok;
}

static bool run_job(session *s, const uf_job *job, uf_outcome *outcome, uf_error *error)
{
    return uf_job_run(job, s->report, outcome, error) &&
           (!outcome->crashed ||
            uf_fail(error, UF_CANNOT_RUN,
                    "nothing can be timed, since the run crashed (%s); replay it without --time",
                    outcome->how));
}

static bool prepare_side(session *s, size_t index, const uf_time_side *side, uf_error *error)
{
    uf_replay_options *options = uf_arena_copy(s->arena, &side->options, sizeof *options);
    options->no_validation = true;
    options->graphs = (uf_window){true, 0, s->graphs[s->graph_count - 1]};
    if (!options->engine && (options->no_fuse || options->variant))
        options->engine = UF_ENGINE_BUILTIN;
    uf_job *job = &s->jobs[index];
    *job = (uf_job){.kind = UF_JOB_TIME,
                    .trace = uf_trace_catalog(s->trace)->path,
                    .options = options,
                    .engine = options->engine,
                    .unfused = side->unfused};
    if (options->engine ? !uf_engines[options->engine].uses_build : !options->ggml)
        return true;

    uf_job observe = *job;
    observe.kind = UF_JOB_WHOLE;
    observe.engine = s->profiles[index].engine = UF_ENGINE_GGML;
    observe.observe = uf_arena_printf(s->arena, "%s/side-%zu.uft", s->folder, index);
    observe.observe_data = observe.observe_shaders = true;
    observe.activity = "observing the build";
    uf_outcome outcome;
    bool ok = run_job(s, &observe, &outcome, error);
    // The index was one of ggml's. The engine finds the observed device by its identity.
    options->device = options->backend = NULL;
    job->trace = observe.observe;
    if (ok && uf_profile_with_launches(job->trace)) {
        s->in_builds = true;
        job->engine = UF_ENGINE_GGML;
        options->reschedule = false;
        return true;
    }
    options->ggml = NULL;
    job->engine = UF_ENGINE_RECORDED;
    job->unfused = false;
    return ok;
}

static bool take_side(session *s, size_t side, int round, const uf_side_times *times,
                      uf_error *error)
{
    uf_profile *profile = &s->profiles[side];
    if (!profile->engine)
        profile->engine = times->engine;
    profile->device = uf_arena_text(s->arena, times->device);
    for (size_t i = 0; round == 0 && i < times->dispatch_count; i++) {
        const uf_dispatch_times *timed = &times->dispatches[i];
        uf_measure dispatch = {.graph = timed->graph,
                               .name = uf_arena_text(s->arena, timed->kernel),
                               .first = timed->first,
                               .count = timed->count,
                               .dispatches = 1};
        arrput(s->dispatches[side], dispatch);
    }
    if (!times->dispatch_count || times->dispatch_count != arrlenu(s->dispatches[side]))
        return uf_fail(error, UF_CANNOT_RUN, "%s has no steady list of GPU dispatches to time",
                       uf_engines[profile->engine].name);
    for (size_t i = 0; i < times->dispatch_count; i++)
        memcpy(s->dispatches[side][i].runs[round], times->dispatches[i].seconds,
               sizeof times->dispatches[i].seconds);
    return true;
}

// Odd rounds go backwards, so that no side gains from its place.
static size_t side_at(const session *s, int round, size_t place)
{
    return round % 2 ? s->count - 1 - place : place;
}

static bool run_round(session *s, int round, size_t first, size_t end, uf_error *error)
{
    uf_job *sides = UF_NEW(s->arena, uf_job, end - first);
    for (size_t place = first; place < end; place++)
        sides[place - first] = s->jobs[side_at(s, round, place)];
    uf_job job = sides[0];
    job.time = (uf_time_arguments){sides, end - first, s->graphs, s->graph_count};
    job.activity = "timing";
    uf_outcome outcome;
    bool ok = run_job(s, &job, &outcome, error);
    for (size_t place = first; ok && place < end; place++)
        ok = take_side(s, side_at(s, round, place), round,
                       &outcome.result.time.sides[place - first], error);
    return ok;
}

static size_t sides_per_worker(const uf_catalog *catalog)
{
    uint64_t bytes = 1;
    for (uint32_t i = 0; i < catalog->buffer_count; i++)
        bytes += catalog->buffers[i].host ? 0 : UF_MIN(catalog->buffers[i].size, SHARED_BYTES);
    return UF_MAX(SHARED_BYTES / bytes, 1);
}

static bool make_profiles(session *s, uf_error *error)
{
    uf_step step = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < s->graph_count; i++) {
        uint64_t index;
        ok = uf_trace_find(s->trace, s->graphs[i], &index, error) &&
             uf_trace_step(s->trace, index, &step, error);
        if (ok)
            uf_add_graph(s->arena, step.number, step.graph, s->dispatches, s->profiles, s->count);
    }
    uf_step_free(&step);
    return ok;
}

static bool measure(session *s, const uf_time_side *sides, uf_error *error)
{
    if (!choose_graphs(s, sides[0].options.graphs, error))
        return false;
    for (size_t i = 0; i < s->count; i++) {
        s->profiles[i] = (uf_profile){.total.name = ""};
        if (!prepare_side(s, i, &sides[i], error))
            return false;
    }
    size_t together = s->in_builds ? 1 : sides_per_worker(uf_trace_catalog(s->trace));
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (size_t first = 0; first < s->count; first += together)
            if (!run_round(s, round, first, UF_MIN(first + together, s->count), error))
                return false;
    return make_profiles(s, error);
}

bool uf_time(uf_arena *arena, const char *trace, const uf_time_side *sides, size_t side_count,
             uf_profile *profiles, uf_report *report, uf_error *error)
{
    session s = {.arena = arena,
                 .trace = uf_trace_open(trace, UF_OPEN_QUICK, error),
                 .report = report,
                 .count = side_count,
                 .jobs = UF_NEW(arena, uf_job, side_count),
                 .profiles = profiles,
                 .dispatches = UF_NEW(arena, uf_measure *, side_count)};
    s.folder = s.trace ? uf_make_temp_dir(arena, error) : NULL;
    bool ok = s.folder && measure(&s, sides, error);
    for (size_t i = 0; i < side_count; i++)
        arrfree(s.dispatches[i]);
    if (s.folder)
        uf_remove_tree(s.folder);
    if (s.trace)
        uf_trace_close(s.trace);
    return ok;
}

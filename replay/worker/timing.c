// The timing job: loads every side, and then runs their graphs in turns.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "replay/worker/jobs.h"

enum { WARM_RUNS = 2, WARM_UP = -1 /* in place of the number of a timed run */ };
// A GPU raises its clock only under load.
#define WARM_SECONDS 0.1

typedef struct saved_input {
    uf_range range;
    void *bytes;
} saved_input;

// A device's split of a timed graph, with what it takes to run it again.
typedef struct timed_split {
    uf_slice slice;
    saved_input *inputs; // stb_ds array
} timed_split;

typedef struct side {
    uf_worker worker;
    uf_arena arena;
    uf_engine *engine;
    uf_engine_calls calls;
    uf_step *steps; // the timed ones
    size_t step_count;
    const uf_step *playing;        // one of `steps`, or NULL while another step is played
    timed_split *splits;           // stb_ds array
    uf_dispatch_times *dispatches; // stb_ds array
} side;

// Whether running the slice, or another graph, may overwrite an input.
static bool may_be_overwritten(const uf_catalog *catalog, const uf_slice *slice, uf_range input)
{
    const uf_buffer *buffer = uf_find_buffer(catalog, input.buffer);
    if (!buffer || !input.size || buffer->usage != UF_USAGE_ANY)
        return buffer && input.size && buffer->usage == UF_USAGE_COMPUTE;
    for (int32_t i = slice->first; i < slice->first + slice->count; i++) {
        const uf_tensor *node = &slice->graph->tensors[i];
        if (node->root == UF_NO_TENSOR && uf_ranges_meet(uf_tensor_range(node), input))
            return true;
    }
    return false;
}

static bool save_inputs(side *s, timed_split *split, uf_error *error)
{
    const uf_slice *slice = &split->slice;
    const uf_graph *graph = slice->graph;
    bool *seen = UF_NEW(&s->arena, bool, graph->tensor_count);
    for (int32_t i = slice->first; i < slice->first + slice->count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(&graph->tensors[i]); slot++) {
            int32_t source = graph->tensors[i].src[slot];
            if (source == UF_NO_TENSOR || seen[source])
                continue;
            seen[source] = true;
            int32_t owner = uf_owner(graph, source);
            saved_input input = {uf_tensor_range(&graph->tensors[source]), NULL};
            if ((owner >= slice->first && owner < slice->first + slice->count) ||
                !may_be_overwritten(uf_trace_catalog(s->worker.trace), slice, input.range))
                continue;
            input.bytes = uf_arena_alloc(&s->arena, input.range.size, 1);
            arrput(split->inputs, input);
            if (!s->calls.read(s->engine, input.range, input.bytes, error))
                return false;
        }
    return true;
}

// Graphs that are not timed are not computed: what a cache holds does not change a kernel's time.
static bool run_split(void *context, const uf_slice *slice, uf_error *error)
{
    side *s = context;
    if (!s->playing)
        return true;
    if (!s->calls.supports(s->engine, slice, error))
        return false;
    if (!uf_find_backend(uf_trace_catalog(s->worker.trace), slice->backend)->host) {
        timed_split split = {*slice, NULL};
        split.slice.step = s->playing;
        split.slice.graph = s->playing->graph;
        arrput(s->splits, split);
        if (!save_inputs(s, &arrlast(s->splits), error))
            return false;
    }
    return s->calls.run(s->engine, slice, error);
}

static void keep_buffer(uf_engine *engine, uint32_t buffer)
{
    (void)engine, (void)buffer;
}

static bool play(side *s, const uf_time_arguments *asked, uf_error *error)
{
    uf_player *player =
        uf_worker_open_player(&s->worker, s->engine, &(uf_player_hooks){s, .split = run_split});
    s->steps = UF_NEW(&s->arena, uf_step, asked->graph_count);
    bool ok = true;
    for (uint64_t next = 0, timed; ok && s->step_count < asked->graph_count; next++) {
        uint64_t number = asked->graphs[s->step_count];
        uf_step *step = &s->steps[s->step_count++];
        ok = uf_trace_find(s->worker.trace, number, &timed, error) &&
             uf_trace_step(s->worker.trace, timed, step, error);
        for (s->playing = NULL; ok && next < timed; next++)
            ok = uf_player_step(player, next, error);
        // From the first timed graph on, buffers stay: it is run again after the trace is over.
        s->calls.release = keep_buffer;
        s->playing = step;
        ok = ok && uf_player_step(player, next, error);
    }
    uf_player_close(player);
    return ok;
}

static void unload(side *s)
{
    if (s->engine)
        s->calls.close(s->engine);
    for (size_t i = 0; i < arrlenu(s->splits); i++)
        arrfree(s->splits[i].inputs);
    arrfree(s->splits);
    for (size_t i = 0; i < s->step_count; i++)
        uf_step_free(&s->steps[i]);
    uf_arena_free(&s->arena);
    s->engine = NULL;
    s->step_count = 0;
}

static bool load(side *s, uf_engine_id engine, const uf_time_arguments *asked, uf_error *error)
{
    s->engine = uf_worker_open_engine(&s->worker, engine, s->worker.job.unfused, true, error);
    if (!s->engine)
        return false;
    s->calls = *s->engine->calls;
    s->engine->calls = &s->calls;
    if (!s->calls.take_times)
        return uf_fail(error, UF_BAD_INPUT, "the %s engine has no GPU times",
                       uf_engines[engine].name);
    uf_timing *first_times = NULL;
    bool ok = play(s, asked, error) && s->calls.take_times(s->engine, &first_times, error);
    arrfree(first_times);
    return ok;
}

static bool open_side(side *s, const uf_time_arguments *asked, uf_error *error)
{
    const uf_job *job = &s->worker.job;
    s->worker.trace = uf_trace_open(job->trace, UF_OPEN_QUICK, error);
    if (!s->worker.trace)
        return false;
    if (job->engine || job->unfused)
        return load(s, job->engine ? job->engine : UF_ENGINE_BUILTIN, asked, error);
    bool loaded = load(s, UF_ENGINE_RECORDED, asked, error);
    if (loaded || error->status != UF_CANNOT_RUN)
        return loaded;
    uf_report_note(&s->worker.report,
                   "the builtin kernels are timed, since the recorded commands cannot run: %s",
                   error->message);
    *error = (uf_error){0};
    unload(s);
    return load(s, UF_ENGINE_BUILTIN, asked, error);
}

static void keep_time(side *s, size_t index, int run, uint64_t graph, const uf_timing *time)
{
    if (index == arrlenu(s->dispatches))
        arrput(s->dispatches,
               ((uf_dispatch_times){
                   graph, uf_text_clean(&s->arena, time->kernel), time->first, time->count, {0}}));
    s->dispatches[index].seconds[run] = time->seconds;
}

static bool run_once(side *s, int run, uf_error *error)
{
    uf_timing *times = NULL;
    size_t kept = 0;
    bool ok = true;
    uf_worker_announce(&s->worker, uf_trace_catalog(s->worker.trace)->step_count - 1, 0, 0);
    for (const timed_split *split = s->splits; ok && split < s->splits + arrlen(s->splits);
         split++) {
        for (size_t i = 0; ok && i < arrlenu(split->inputs); i++)
            ok = s->calls.write(s->engine, split->inputs[i].range, split->inputs[i].bytes, error);
        ok = ok && s->calls.run(s->engine, &split->slice, error) &&
             s->calls.take_times(s->engine, &times, error);
        for (size_t i = 0; run != WARM_UP && i < arrlenu(times); i++)
            keep_time(s, kept++, run, split->slice.step->number, &times[i]);
        arrclear(times);
    }
    arrfree(times);
    return ok;
}

static bool run_in_turns(side *sides, size_t count, uf_error *error)
{
    double start = uf_now();
    for (int run = 0; run < WARM_RUNS || uf_now() - start < WARM_SECONDS; run++)
        for (size_t i = 0; i < count; i++)
            if (!run_once(&sides[i], WARM_UP, error))
                return false;
    // Always in one order, so that no side ever finds its own data in the caches.
    for (int run = 0; run < UF_TIME_RUNS; run++)
        for (size_t i = 0; i < count; i++)
            if (!run_once(&sides[i], run, error))
                return false;
    return true;
}

static uf_side_times times_of(uf_arena *arena, const side *s)
{
    size_t count = arrlenu(s->dispatches);
    uf_dispatch_times *dispatches = uf_arena_copy(arena, s->dispatches, count * sizeof *dispatches);
    for (size_t i = 0; i < count; i++)
        dispatches[i].kernel = uf_arena_text(arena, dispatches[i].kernel);
    return (uf_side_times){s->engine->id, uf_text_clean(arena, s->engine->device), dispatches,
                           count};
}

bool uf_run_time_job(uf_worker *worker, uf_error *error)
{
    const uf_time_arguments *asked = &worker->job.time;
    size_t count = asked->side_count;
    side *sides = UF_NEW(&worker->arena, side, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        sides[i].worker.job = asked->sides[i];
        ok = open_side(&sides[i], asked, error);
    }
    ok = ok && run_in_turns(sides, count, error);

    uf_side_times *times = UF_NEW(&worker->arena, uf_side_times, count);
    worker->result.time = (uf_time_result){times, count};
    for (side *s = sides; s < sides + count; s++) {
        if (ok)
            times[s - sides] = times_of(&worker->arena, s);
        unload(s);
        arrfree(s->dispatches);
        uf_report_free(&s->worker.report);
        if (s->worker.trace)
            uf_trace_close(s->worker.trace);
    }
    return ok;
}

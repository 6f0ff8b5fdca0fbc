// The diff job: plays the trace on one side, some graphs in pieces, and saves its outputs.
#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/protocol/run_output.h"
#include "replay/worker/diff/piece.h"
#include "replay/worker/jobs.h"

typedef struct observed_side {
    uf_trace *trace;
    uf_step step;
} observed_side;

typedef struct job_state {
    uf_piece_runner runner;
    observed_side sides[2];
    const uf_step *step;
    size_t next_graph; // among those that run in pieces
    bool in_pieces;
    uf_arena arena; // of the step
    struct {
        uint64_t key;
        bool value;
    } * supported_hashes;
    struct {
        uint64_t key; // the serial of a read
        uf_output value;
    } * awaited;
    uf_output *outputs;
} job_state;

static uf_observation observe(job_state *s, observed_side *side)
{
    uf_error ignored;
    uint64_t index;
    if (!side->trace || !uf_trace_find(side->trace, s->step->number, &index, &ignored) ||
        !uf_trace_step(side->trace, index, &side->step, &ignored) || !side->step.finished ||
        side->step.graph->node_count != s->step->graph->node_count)
        return (uf_observation){0};
    const uf_catalog *catalog = uf_trace_catalog(side->trace);
    return (uf_observation){catalog, &side->step, uf_attribute(&s->arena, catalog, &side->step)};
}

static bool begin_step(void *context, const uf_step *step, uf_error *error)
{
    job_state *s = context;
    const uf_job *job = &s->runner.worker->job;
    uf_engine *engine = s->runner.engine;
    bool known = hmgeti(s->supported_hashes, step->graph->hash) >= 0;
    bool counts = !job->options->graphs.limited || step->number >= job->options->graphs.first;
    hmput(s->supported_hashes, step->graph->hash, true);
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        uf_slice split = uf_split_slice(step, event);
        if (event->kind == UF_EVENT_SPLIT && !known &&
            !engine->calls->supports(engine, &split, error))
            return false;
        if (event->kind == UF_EVENT_READ && counts && uf_is_output(event))
            hmput(s->awaited, event->serial, uf_output_of(step, event));
    }
    s->step = step;
    while (s->next_graph < job->diff.graph_count && job->diff.graphs[s->next_graph] < step->number)
        s->next_graph++;
    s->in_pieces =
        s->next_graph < job->diff.graph_count && job->diff.graphs[s->next_graph] == step->number;
    if (s->in_pieces) {
        uf_arena_free(&s->arena);
        s->runner.readers = uf_list_readers(&s->arena, step->graph);
        for (int side = 0; side < 2; side++)
            s->runner.seen[side] = observe(s, &s->sides[side]);
    }
    return true;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    job_state *s = context;
    return s->in_pieces ? uf_run_in_pieces(&s->runner, split, error)
                        : s->runner.engine->calls->run(s->runner.engine, split, error);
}

static void take_result(void *context, const uf_event *read, const void *bytes,
                        const uf_event *recorded)
{
    job_state *s = context;
    (void)recorded;
    ptrdiff_t at = hmgeti(s->awaited, read->serial);
    if (at < 0 || s->awaited[at].value.size != read->range.size)
        return;
    uf_output_set_bytes(&s->awaited[at].value, bytes);
    arrput(s->outputs, s->awaited[at].value);
    (void)hmdel(s->awaited, read->serial);
}

static bool play(job_state *s, uf_error *error)
{
    uf_piece_runner *runner = &s->runner;
    uf_worker *worker = runner->worker;
    uf_player_hooks hooks = {s, .split = run_split, .begin = begin_step, .result = take_result};
    uf_player *player = uf_worker_open_player(worker, runner->engine, &hooks);
    uint64_t last = uf_last_step(worker->trace, worker->job.options);
    bool ok = true;
    for (; ok && runner->step_index <= last; runner->step_index++)
        ok = uf_player_step(player, runner->step_index, error);
    ok = ok && runner->engine->calls->wait(runner->engine, error);
    uf_player_close(player);
    uf_worker_announce(worker, last, 0, 0);
    return ok;
}

bool uf_run_diff_job(uf_worker *worker, uf_error *error)
{
    const uf_diff_arguments *asked = &worker->job.diff;
    job_state s = {.runner = {.worker = worker}};
    uf_error ignored;
    for (int side = 0; side < 2; side++)
        if (asked->commands[side])
            s.sides[side].trace = uf_trace_open(asked->commands[side], UF_OPEN_QUICK, &ignored);
    bool ok = (!asked->values ||
               (s.runner.values = uf_value_file_open(asked->values, asked->compare, error))) &&
              (s.runner.engine =
                   uf_worker_open_engine(worker, worker->job.engine, false, false, error)) &&
              play(&s, error) &&
              uf_write_file(asked->outputs, s.outputs ? (const void *)s.outputs : "",
                            arrlenu(s.outputs) * sizeof *s.outputs, error);
    size_t count = arrlenu(s.runner.differences);
    worker->result.diff = (uf_diff_result){
        uf_arena_copy(&worker->arena, s.runner.differences, count * sizeof(uf_node_difference)),
        count};

    if (s.runner.engine)
        s.runner.engine->calls->close(s.runner.engine);
    uf_value_file_close(s.runner.values);
    for (int side = 0; side < 2; side++) {
        uf_step_free(&s.sides[side].step);
        if (s.sides[side].trace)
            uf_trace_close(s.sides[side].trace);
    }
    arrfree(s.runner.differences);
    arrfree(s.outputs);
    hmfree(s.awaited);
    hmfree(s.supported_hashes);
    uf_arena_free(&s.arena);
    return ok;
}

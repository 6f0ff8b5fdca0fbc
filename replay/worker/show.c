// The show job: replays up to a point of a graph, and saves a tensor's bytes.
#include "core/os/file.h"
#include "replay/worker/compare/node_runner.h"
#include "replay/worker/jobs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct show_run {
    uf_worker *worker;
    uf_engine *engine;
    uint64_t step, wanted_step;
    uint64_t supported; // the hash of the last graph that the engine was found to support
    bool saved;
} show_run;

static bool run_nodes(show_run *s, uf_slice nodes, int32_t first, int32_t end, uf_error *error)
{
    nodes.first = first;
    nodes.count = end - first;
    if (nodes.count <= 0)
        return true;
    uf_worker_announce(s->worker, s->step, nodes.first, nodes.count);
    return s->engine->calls->supports(s->engine, &nodes, error) &&
           uf_engine_run(s->engine, &nodes, error);
}

static bool save(show_run *s, const uf_graph *graph, uf_error *error)
{
    const uf_show_arguments *asked = &s->worker->job.show;
    uf_range range = uf_tensor_range(&graph->tensors[asked->tensor]);
    void *bytes = uf_alloc(1, range.size);
    s->saved = s->engine->calls->read(s->engine, range, bytes, error) &&
               uf_write_file(asked->path, bytes, range.size, error);
    free(bytes);
    return s->saved;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    show_run *s = context;
    const uf_show_arguments *asked = &s->worker->job.show;
    if (s->saved)
        return true;
    if (s->step != s->wanted_step || asked->node >= split->first + split->count)
        return (split->graph->hash == s->supported ||
                s->engine->calls->supports(s->engine, split, error)) &&
               s->engine->calls->run(s->engine, split, error);
    int32_t together = UF_MAX(asked->together, split->first);
    if (!run_nodes(s, *split, split->first, together, error))
        return false;
    for (int32_t i = together; i < asked->end; i++)
        if (uf_does_work(&split->graph->tensors[i]) && !run_nodes(s, *split, i, i + 1, error))
            return false;
    return save(s, split->graph, error);
}

static bool play(show_run *s, uf_error *error)
{
    uf_worker *worker = s->worker;
    uf_player *player =
        uf_worker_open_player(worker, s->engine, &(uf_player_hooks){s, .split = run_split});
    uf_step played = {0};
    bool ok = true;
    for (; ok && s->step <= s->wanted_step; s->step++) {
        ok = uf_player_step(player, s->step, error) &&
             uf_trace_step(worker->trace, s->step, &played, error);
        s->supported = ok ? played.graph->hash : 0;
    }
    uf_step_free(&played);
    uf_player_close(player);
    return s->saved ||
           (ok && uf_fail(error, UF_CANNOT_RUN,
                          "the recorded program stopped before node %d of graph %" PRIu64,
                          worker->job.show.node, worker->job.show.graph));
}

// GET_ROWS of all rows, on the build's CPU backend.
static bool decode(show_run *s, const uf_tensor *tensor, uf_error *error)
{
    uf_arena *arena = &s->worker->arena;
    const char *path = s->worker->job.show.path;
    const int64_t *ne = tensor->ne;
    uf_isolated_node rows = {
        .graph = {.tensor_count = 3, .node_count = 1},
        .tensors = {uf_tensor_make(UF_OP_GET_ROWS, UF_TYPE_F32, ne[0], ne[1], ne[2], ne[3]),
                    uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, ne[0], ne[1], ne[2], ne[3]),
                    uf_tensor_make(UF_OP_NONE, UF_TYPE_I32, ne[1], ne[2], ne[3], 1)}};
    rows.tensors[0].src[0] = 1;
    rows.tensors[0].src[1] = 2;
    rows.tensors[1].type = tensor->type;
    memcpy(rows.tensors[1].nb, tensor->nb, sizeof tensor->nb);
    if (!(rows.data[1] = (const uint8_t *)uf_read_file(arena, path, NULL, error)))
        return false;
    int32_t *indices = UF_NEW(arena, int32_t, uf_rows(tensor));
    for (uint64_t i = 0; i < uf_rows(tensor); i++)
        indices[i] = (int32_t)(i % (uint64_t)ne[1]);
    rows.data[2] = (const uint8_t *)indices;
    rows.data[0] = uf_arena_alloc(arena, 1, uf_span(&rows.tensors[0]));
    uf_node_runner runner = {s->engine, UINT32_MAX, .host = true};
    const uint8_t *floats =
        uf_node_runner_run(arena, &runner, &rows, UF_BACKEND_REFERENCE, 0, error);
    return floats && uf_write_file(path, floats, uf_span(&rows.tensors[0]), error);
}

bool uf_run_show_job(uf_worker *worker, uf_error *error)
{
    const uf_job *job = &worker->job;
    show_run s = {.worker = worker};
    if (!uf_trace_find(worker->trace, job->show.graph, &s.wanted_step, error) ||
        !(s.engine = uf_worker_open_engine(worker, job->engine, job->unfused, false, error)))
        return false;
    uf_step step = {0};
    bool ok = job->show.decode ? uf_trace_step(worker->trace, s.wanted_step, &step, error) &&
                                     decode(&s, &step.graph->tensors[job->show.tensor], error)
                               : play(&s, error);
    uf_step_free(&step);
    uf_worker_announce(worker, s.wanted_step, 0, 0);
    s.engine->calls->close(s.engine);
    return ok;
}

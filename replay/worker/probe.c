// The probe job: runs some nodes of one graph in a given way, to see whether a crash or a
// validation message comes with them.
#include "core/base/containers.h"
#include "replay/worker/compare/node_runner.h"
#include "replay/worker/compare/partition.h"
#include "replay/worker/jobs.h"
#include "replay/worker/validation.h"

typedef struct probe_state {
    uf_worker *worker;
    const uf_probe_arguments *asked;
    uf_engine *engine;
    uint64_t step, wanted_step;
    uf_arena arena;
    uf_trace *commands;
    uf_step observed;
} probe_state;

static uf_slice part_of(const uf_slice *split, int32_t first, int32_t end)
{
    uf_slice part = *split;
    part.first = UF_MAX(first, split->first);
    part.count = UF_MAX(UF_MIN(end, split->first + split->count) - part.first, 0);
    return part;
}

static bool run_together(probe_state *s, const uf_slice *nodes, const char *kernel, uf_error *error)
{
    uf_worker_announce(s->worker, s->step, nodes->first, nodes->count);
    uf_validation_mark_nodes(nodes->first, nodes->count, kernel);
    bool ok = uf_engine_run(s->engine, nodes, error);
    uf_validation_mark_nodes(0, 0, "");
    return ok;
}

// A backend may also fail on a node that has nothing to compute.
static bool run_one_by_one(probe_state *s, const uf_slice *nodes, uf_error *error)
{
    for (int32_t i = nodes->first; i < nodes->first + nodes->count; i++) {
        uf_slice one = part_of(nodes, i, i + 1);
        if (!uf_is_view(&nodes->graph->tensors[i]) && !run_together(s, &one, "", error))
            return false;
    }
    return true;
}

static uf_observation observe(probe_state *s, const uf_graph *graph)
{
    uf_error ignored;
    uint64_t index;
    if (!s->commands || !uf_trace_find(s->commands, s->asked->graph, &index, &ignored) ||
        !uf_trace_step(s->commands, index, &s->observed, &ignored) ||
        s->observed.graph->node_count != graph->node_count ||
        !(s->observed.finished || uf_engines[s->engine->id].replays_commands))
        return (uf_observation){0};
    const uf_catalog *catalog = uf_trace_catalog(s->commands);
    return (uf_observation){catalog, &s->observed, uf_attribute(&s->arena, catalog, &s->observed)};
}

static bool run_by_groups(probe_state *s, const uf_slice *nodes, uf_error *error)
{
    uf_readers readers = uf_list_readers(&s->arena, nodes->graph);
    uf_observation seen = observe(s, nodes->graph);
    uf_group_span *groups = uf_partition_split(&readers, nodes, &seen);
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(groups); i++) {
        uf_slice group = part_of(nodes, groups[i].first, groups[i].first + groups[i].count);
        ok = run_together(s, &group, groups[i].kernel, error);
    }
    arrfree(groups);
    return ok;
}

// A single node takes its sources along, and the tensor that it writes into.
static bool run_apart(probe_state *s, const uf_slice *nodes, uf_error *error)
{
    const uf_backend *backend = uf_find_backend(uf_trace_catalog(s->worker->trace), nodes->backend);
    uf_node_runner runner = {s->engine, UINT32_MAX, .host = backend && backend->host};
    uf_snapshot before;
    if (!uf_snapshot_read(&s->arena, s->engine, nodes, &before, error))
        return false;
    uf_worker_announce(s->worker, s->step, nodes->first, nodes->count);
    if (nodes->count > 1)
        return uf_node_runner_run_apart(&s->arena, &runner, nodes, &before, error);
    return uf_node_runner_run(&s->arena, &runner, uf_isolate_node(&s->arena, &before, nodes->first),
                              nodes->backend, nodes->threads, error);
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    probe_state *s = context;
    if (s->step != s->wanted_step || split->first + split->count <= s->asked->first)
        return uf_engine_run(s->engine, split, error);
    uf_slice before = part_of(split, 0, s->asked->first);
    uf_slice nodes = part_of(split, s->asked->first, s->asked->end);
    if (nodes.count == 0)
        return true;
    if (before.count && !run_together(s, &before, "", error))
        return false;
    switch (s->asked->mode) {
    case UF_PROBE_ONE_BY_ONE:
        return run_one_by_one(s, &nodes, error);
    case UF_PROBE_BY_GROUPS:
        return run_by_groups(s, &nodes, error);
    case UF_PROBE_APART:
        return run_apart(s, &nodes, error);
    default:
        return run_together(s, &nodes, "", error);
    }
}

bool uf_run_probe_job(uf_worker *worker, uf_error *error)
{
    const uf_job *job = &worker->job;
    probe_state s = {worker, .asked = &job->probe};
    if (!uf_trace_find(worker->trace, s.asked->graph, &s.wanted_step, error) ||
        !(s.engine = uf_worker_open_engine(worker, job->engine, job->unfused, false, error)))
        return false;
    if (s.asked->commands)
        s.commands = uf_trace_open(s.asked->commands, UF_OPEN_QUICK, &(uf_error){0});
    uf_player *player =
        uf_worker_open_player(worker, s.engine, &(uf_player_hooks){&s, .split = run_split});
    bool ok = true;
    for (; ok && s.step <= s.wanted_step; s.step++)
        ok = uf_player_step(player, s.step, error);
    uf_player_close(player);
    uf_worker_announce(worker, s.wanted_step, 0, 0);
    s.engine->calls->close(s.engine);
    uf_step_free(&s.observed);
    if (s.commands)
        uf_trace_close(s.commands);
    uf_arena_free(&s.arena);
    return ok;
}

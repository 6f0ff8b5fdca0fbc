// The comparison job: picks the graphs to examine, and plays the trace up to the last of them.
#include "core/base/containers.h"
#include "replay/worker/compare/split.h"
#include "replay/worker/jobs.h"

#include <string.h>

enum { GRAPHS_WITH_NODE_ERRORS = 16 };

typedef struct job_state {
    uf_comparison comparison;
    const uf_catalog *catalog;
    uint64_t last_index;
    struct {
        uint64_t key;
        bool value;
    } * examined_hashes;
    uint64_t examined, required_count;

    // The current step.
    bool examining;
    uf_arena arena;
    uf_readers readers;
    uf_trace *observed;
    uf_step observed_step;
    uf_observation seen;
} job_state;

static bool is_asked_for(const uf_job *job, const uf_step *step)
{
    return !job->options->graphs.limited || step->number >= job->options->graphs.first;
}

static bool is_required(job_state *s, const uf_step *step)
{
    const uf_compare_arguments *asked = &s->comparison.worker->job.compare;
    for (size_t i = 0; i < asked->graph_count; i++)
        if (asked->graphs[i] == step->number)
            return true;
    if (asked->is_share)
        return false;
    // The last graph has the fullest caches and the highest positions.
    return hmgeti(s->examined_hashes, step->graph->hash) < 0 ||
           s->comparison.step_index == s->last_index;
}

static void observe(job_state *s, const uf_step *step)
{
    uf_error ignored;
    uint64_t index;
    s->seen = (uf_observation){0};
    if (!s->observed || !uf_trace_find(s->observed, step->number, &index, &ignored) ||
        !uf_trace_step(s->observed, index, &s->observed_step, &ignored) ||
        !s->observed_step.finished || s->observed_step.graph->node_count != step->graph->node_count)
        return;
    const uf_catalog *catalog = uf_trace_catalog(s->observed);
    s->seen = (uf_observation){catalog, &s->observed_step,
                               uf_attribute(&s->arena, catalog, &s->observed_step)};
}

static bool begin_step(void *context, const uf_step *step, uf_error *error)
{
    job_state *s = context;
    (void)error;
    bool required = is_required(s, step);
    const uf_job *job = &s->comparison.worker->job;
    bool cheap = s->comparison.compared < UF_CHEAP_GROUPS && !job->compare.is_share;
    s->examining = is_asked_for(job, step) && (required || cheap);
    if (!s->examining)
        return true;
    hmput(s->examined_hashes, step->graph->hash, true);
    s->examined++;
    s->required_count += required;
    s->comparison.keeps_errors = s->required_count <= GRAPHS_WITH_NODE_ERRORS;
    uf_arena_free(&s->arena);
    s->readers = uf_list_readers(&s->arena, step->graph);
    observe(s, step);
    return true;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    job_state *s = context;
    uf_engine *engine = s->comparison.engine;
    const uf_backend *backend = uf_find_backend(s->catalog, split->backend);
    bool on_host = backend && backend->host;
    // The recorded engine has no commands for the host's splits; the reference itself runs them.
    if (!s->examining || (on_host && !s->comparison.unfused[0].under_test))
        return engine->calls->run(engine, split, error);
    s->comparison.split = split;
    s->comparison.on_host = on_host;
    return uf_compare_split(&s->comparison, &s->seen, error);
}

// The engine under test also runs the single nodes, unless it can only repeat what was recorded.
// Returns the engine that was opened for them otherwise, or NULL.
static uf_engine *set_up_runners(uf_comparison *comparison)
{
    uf_engine *engine = comparison->engine, *alone = engine, *own = NULL;
    const uf_engine_info *info = &uf_engines[engine->id];
    if (info->unfused != engine->id) {
        uf_error why;
        alone = own = uf_worker_open_engine(comparison->worker, info->unfused, true, false, &why);
        if (!own)
            uf_report_note(
                &comparison->worker->report,
                "unfused nodes run on the CPU reference, since the builtin engine cannot start: %s",
                why.message);
    }
    for (uint32_t host = 0; host < 2; host++) {
        comparison->unfused[host] =
            (uf_node_runner){alone, UINT32_MAX - host, host, alone == engine, 0};
        comparison->apart[host] = (uf_node_runner){engine, UINT32_MAX - 3 - host, host, true, 0};
    }
    if (info->uses_build)
        comparison->reference = (uf_node_runner){engine, UINT32_MAX - 2, true, false, 0};
    return own;
}

bool uf_run_compare_job(uf_worker *worker, uf_error *error)
{
    uf_engine *engine =
        uf_worker_open_engine(worker, worker->job.engine, worker->job.unfused, false, error);
    if (!engine)
        return false;
    uf_error ignored;
    job_state s = {
        .comparison = {.worker = worker, .engine = engine},
        .catalog = uf_trace_catalog(worker->trace),
        .last_index = uf_last_step(worker->trace, worker->job.options),
        .observed = worker->job.compare.commands
                        ? uf_trace_open(worker->job.compare.commands, UF_OPEN_QUICK, &ignored)
                        : NULL,
    };
    const uf_compare_arguments *asked = &worker->job.compare;
    if (asked->is_share)
        uf_trace_find(worker->trace, asked->graphs[asked->graph_count - 1], &s.last_index,
                      &ignored);
    s.comparison.readers = &s.readers;
    uf_engine *own = set_up_runners(&s.comparison);

    uf_player_hooks hooks = {&s, .split = run_split, .begin = begin_step};
    uf_player *player = uf_worker_open_player(worker, engine, &hooks);
    bool ok = true;
    for (; ok && s.comparison.step_index <= s.last_index; s.comparison.step_index++)
        ok = uf_player_step(player, s.comparison.step_index, error);
    size_t count = arrlenu(s.comparison.node_errors);
    worker->result.compare = (uf_compare_result){
        s.examined,
        s.comparison.compared,
        s.comparison.inconclusive,
        uf_arena_copy(&worker->arena, s.comparison.node_errors, count * sizeof(uf_node_error)),
        count,
        s.comparison.spoiled,
        s.comparison.hidden};
    arrfree(s.comparison.node_errors);
    uf_arena_free(&s.comparison.spare);

    uf_player_close(player);
    uf_worker_announce(worker, s.last_index, 0, 0);
    if (own)
        own->calls->close(own);
    engine->calls->close(engine);
    uf_step_free(&s.observed_step);
    if (s.observed)
        uf_trace_close(s.observed);
    uf_arena_free(&s.arena);
    hmfree(s.examined_hashes);
    return ok;
}

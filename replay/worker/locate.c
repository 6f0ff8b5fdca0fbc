// The comparison job: picks the graphs to examine, and plays the trace up to the last of them.
#include "core/base/containers.h"
#include "replay/worker/jobs.h"
#include "replay/worker/split.h"

#include <string.h>

enum { GRAPHS_WITH_NODE_ERRORS = 16 };
// A kernel may be wrong on rare values only. So repeats of a graph are examined too, for as long as
// fewer units than this have been.
enum { CHEAP_UNITS = 512 };

typedef struct locator {
    uf_judge judge;
    const uf_catalog *catalog;
    uint64_t last_index;
    struct {
        uint64_t key;
        bool value;
    } * examined_hashes;
    uint64_t examined, singled_out;

    // The step at hand.
    bool examining;
    uf_arena arena;
    uf_readers readers;
    uf_trace *observed;
    uf_step observed_step;
    uf_observation seen;
} locator;

static bool is_asked_for(const uf_job *job, const uf_step *step)
{
    if (job->compare.only)
        return job->compare.graphs[0] == step->number;
    return !job->options->graphs.limited || step->number >= job->options->graphs.first;
}

static bool stands_out(locator *l, const uf_step *step)
{
    const uf_compare_arguments *asked = &l->judge.task->job.compare;
    for (size_t i = 0; i < asked->graph_count; i++)
        if (asked->graphs[i] == step->number)
            return true;
    // The last graph has the fullest caches and the highest positions.
    return hmgeti(l->examined_hashes, step->graph->hash) < 0 ||
           l->judge.step_index == l->last_index;
}

static void observe(locator *l, const uf_step *step)
{
    uf_error ignored;
    uint64_t index;
    l->seen = (uf_observation){0};
    if (!l->observed || !uf_trace_find(l->observed, step->number, &index, &ignored) ||
        !uf_trace_step(l->observed, index, &l->observed_step, &ignored) ||
        !l->observed_step.finished || l->observed_step.graph->node_count != step->graph->node_count)
        return;
    const uf_catalog *catalog = uf_trace_catalog(l->observed);
    l->seen = (uf_observation){catalog, &l->observed_step,
                               uf_attribute(&l->arena, catalog, &l->observed_step)};
}

static bool begin_step(void *context, const uf_step *step, uf_error *error)
{
    locator *l = context;
    (void)error;
    bool outstanding = stands_out(l, step);
    l->examining =
        is_asked_for(&l->judge.task->job, step) && (outstanding || l->judge.judged < CHEAP_UNITS);
    if (!l->examining)
        return true;
    hmput(l->examined_hashes, step->graph->hash, true);
    l->examined++;
    l->singled_out += outstanding;
    l->judge.keeps_errors = l->singled_out <= GRAPHS_WITH_NODE_ERRORS;
    uf_arena_free(&l->arena);
    l->readers = uf_list_readers(&l->arena, step->graph);
    observe(l, step);
    return true;
}

static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    locator *l = context;
    uf_engine *subject = l->judge.subject;
    const uf_backend *backend = uf_find_backend(l->catalog, split->backend);
    bool on_host = backend && backend->host;
    // The recorded engine has no commands for the host's splits; they are the reference's own work.
    if (!l->examining || (on_host && !l->judge.unfused[0].is_subject))
        return subject->calls->run(subject, split, error);
    l->judge.split = split;
    l->judge.on_host = on_host;
    return uf_judge_split(&l->judge, &l->seen, error);
}

// The subject runs nodes alone itself, unless it can only repeat what was recorded.
static uf_engine *set_up_benches(uf_judge *judge)
{
    uf_engine *subject = judge->subject, *alone = subject, *own = NULL;
    const uf_engine_info *info = &uf_engines[subject->id];
    if (info->unfused != subject->id) {
        uf_error why;
        alone = own = uf_task_engine(judge->task, info->unfused, true, false, &why);
        if (!own)
            uf_report_note(&judge->task->report, "the reference stands in for builtin: %s",
                           why.message);
    }
    for (uint32_t host = 0; host < 2; host++)
        judge->unfused[host] =
            (uf_node_runner){alone, UINT32_MAX - host, host, alone == subject, 0};
    if (info->uses_build)
        judge->reference = (uf_node_runner){subject, UINT32_MAX - 2, true, false, 0};
    return own;
}

static uint64_t last_step(const uf_task *task)
{
    uf_error ignored;
    uint64_t index = uf_last_step(task->trace, task->job.options);
    if (task->job.compare.only)
        uf_trace_find(task->trace, task->job.compare.graphs[0], &index, &ignored);
    return index;
}

bool uf_run_compare_job(uf_task *task, uf_error *error)
{
    uf_engine *subject = uf_task_engine(task, task->job.engine, task->job.unfused, false, error);
    if (!subject)
        return false;
    uf_error ignored;
    locator l = {
        .judge = {.task = task, .subject = subject},
        .catalog = uf_trace_catalog(task->trace),
        .last_index = last_step(task),
        .observed = task->job.compare.commands
                        ? uf_trace_open(task->job.compare.commands, UF_OPEN_QUICK, &ignored)
                        : NULL,
    };
    l.judge.readers = &l.readers;
    uf_engine *own = set_up_benches(&l.judge);

    uf_player_hooks hooks = {&l, .split = run_split, .begin = begin_step};
    uf_player *player = uf_task_player(task, subject, &hooks);
    bool ok = true;
    for (; ok && l.judge.step_index <= l.last_index; l.judge.step_index++)
        ok = uf_player_step(player, l.judge.step_index, error);
    size_t count = arrlenu(l.judge.node_errors);
    task->result.compare = (uf_compare_result){
        l.examined, l.judge.judged, l.judge.unproven,
        uf_arena_copy(&task->arena, l.judge.node_errors, count * sizeof(uf_node_error)), count};
    arrfree(l.judge.node_errors);

    uf_player_close(player);
    uf_task_announce(task, l.last_index, 0, 0);
    if (own)
        own->calls->close(own);
    subject->calls->close(subject);
    uf_step_free(&l.observed_step);
    if (l.observed)
        uf_trace_close(l.observed);
    uf_arena_free(&l.arena);
    hmfree(l.examined_hashes);
    return ok;
}

#include "replay/tools/reduce/predicate.h"

#include "core/base/containers.h"
#include "core/check/check.h"
#include "replay/verdict/job.h"
#include "replay/verdict/verdict.h"

#include <string.h>

enum { FIRST_LOOKS = 3, FLAKY_TRIES = 5, STEADY_RUNS = 2, FLAKY_RUNS = 8 };
// A symptom that showed at first sight may still be flaky, so the first misses are tried again.
enum { DOUBTS = 4, DOUBTS_PER_MISS = 2 };

static const uf_finding *find_same(const uf_report *report, const uf_finding *finding)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        if (uf_finding_same(&report->findings[i], finding))
            return &report->findings[i];
    return NULL;
}

static bool check_file(const char *path, uf_report *report, uf_error *error)
{
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, error);
    if (!trace)
        return false;
    bool ok = uf_check(trace, report, error);
    uf_trace_close(trace);
    return ok;
}

static bool is_schedulers(const uf_finding *finding)
{
    return finding && (finding->kind == UF_REORDER || finding->kind == UF_HOST_RACE);
}

bool uf_is_race(const uf_finding *finding)
{
    return finding && (finding->kind == UF_HOST_RACE || finding->kind == UF_MISSING_BARRIER);
}

static bool names_node(const uf_finding *finding, const uf_named_node *node)
{
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        if (finding->nodes[i].index == node->index && strcmp(finding->nodes[i].op, node->op) == 0)
            return true;
    return false;
}

// The first proof among the graphs to judge; given a symptom, the first that shares a node with it.
static const uf_finding *pick_proof(const uf_report *proven, const uf_window *window,
                                    const uf_finding *symptom)
{
    for (size_t at = 0; at < arrlenu(proven->findings); at++) {
        const uf_finding *f = &proven->findings[at];
        bool fits = !symptom &&
                    (!window->limited || (f->graph >= window->first && f->graph <= window->last));
        for (size_t i = 0; symptom && f->graph == symptom->graph && i < arrlenu(f->nodes); i++)
            fits |= names_node(symptom, &f->nodes[i]);
        if (fits)
            return f;
    }
    return NULL;
}

static bool find_symptom(uf_predicate *oracle, const uf_reduce_setup *setup, uint32_t looks,
                         uf_error *error)
{
    if (setup->finding)
        uf_report_adopt(&oracle->held, setup->finding);
    for (uint32_t look = 0; look < looks && !oracle->held.findings; look++) {
        uf_verdict verdict;
        if (!uf_replay(setup->trace, &setup->options, &verdict, error))
            return false;
        if (arrlen(verdict.report.findings)) {
            uf_report_adopt(&oracle->held, verdict.report.findings);
            oracle->tries = look ? FLAKY_TRIES : 1;
        }
        uf_verdict_free(&verdict);
    }
    return true;
}

static bool asks_for_replay(const uf_replay_options *options)
{
    return options->ggml || options->engine || options->kernels || options->variant;
}

bool uf_predicate_open(uf_predicate *oracle, const uf_reduce_setup *setup, const char *folder,
                       uf_report *notes, uf_error *error)
{
    *oracle =
        (uf_predicate){.options = setup->options, .folder = folder, .doubts = DOUBTS, .tries = 1};
    uf_report proven = {0};
    bool ok = check_file(setup->trace, &proven, error);
    const uf_finding *proof = pick_proof(&proven, &setup->options.graphs, NULL);
    if (ok &&
        (setup->finding || asks_for_replay(&setup->options) || (!proof && !setup->keep_healthy)))
        ok = find_symptom(oracle, setup, proof ? 1 : FIRST_LOOKS, error);
    bool shows = arrlen(oracle->held.findings) > 0;
    if (shows)
        proof = pick_proof(&proven, &setup->options.graphs, oracle->held.findings);
    else if (ok && proof && asks_for_replay(&setup->options))
        uf_report_note(notes, "the replay found nothing, so the finding of 'unfuse check' is held");
    oracle->proof = proof ? uf_report_adopt(&oracle->held, proof) : NULL;
    oracle->symptom = shows ? oracle->held.findings : NULL;
    oracle->asks_scheduler = setup->options.ggml && is_schedulers(oracle->symptom);
    if (shows && oracle->symptom->kind == UF_NONDETERMINISTIC)
        oracle->tries = FLAKY_TRIES;
    oracle->options.graphs = (uf_window){0};
    oracle->options.model = NULL;
    oracle->options.no_validation |= !shows || oracle->symptom->kind != UF_VALIDATION;
    uf_report_free(&proven);
    return ok;
}

void uf_predicate_close(uf_predicate *oracle)
{
    uf_report_free(&oracle->held);
}

const uf_finding *uf_predicate_finding(const uf_predicate *oracle)
{
    return oracle->symptom ? oracle->symptom : oracle->proof;
}

bool uf_predicate_needs_values(const uf_predicate *oracle)
{
    return oracle->symptom && !(oracle->proof && uf_finding_same(oracle->symptom, oracle->proof));
}

static bool proves(const char *path, const uf_finding *proof)
{
    uf_report report = {0};
    uf_error error;
    bool found = check_file(path, &report, &error) && find_same(&report, proof);
    uf_report_free(&report);
    return found;
}

// One worker is enough to see what the scheduler makes of a graph.
static bool recurs_rescheduled(uf_predicate *oracle, const char *path)
{
    uf_arena arena = {0};
    uf_replay_options options = oracle->options;
    options.reschedule = true;
    uf_job job = {
        .kind = UF_JOB_WHOLE, .trace = path, .options = &options, .engine = UF_ENGINE_GGML};
    job.observe = uf_arena_printf(&arena, "%s/rescheduled.uft", oracle->folder);
    job.activity = "rescheduling";
    uf_report report = {0};
    uf_outcome outcome = {0};
    uf_error error;
    bool recurs = uf_job_run(&job, &report, &outcome, &error) && !outcome.crashed &&
                  proves(job.observe, oracle->symptom);
    uf_report_free(&report);
    uf_arena_free(&arena);
    return recurs;
}

// `into` may be NULL.
static bool replay_shows(uf_predicate *oracle, const char *path, uf_report *into)
{
    uf_verdict verdict;
    oracle->trouble = (uf_error){0};
    if (!uf_replay(path, &oracle->options, &verdict, &oracle->trouble))
        return false;
    const uf_finding *found = find_same(&verdict.report, oracle->symptom);
    bool shows = found != NULL;
    if (shows && into && !arrlen(into->findings))
        uf_report_adopt(into, found);
    uf_verdict_free(&verdict);
    return shows;
}

bool uf_predicate_ask(uf_predicate *oracle, const char *path)
{
    if (oracle->proof && !proves(path, oracle->proof))
        return false;
    if (oracle->rescheduled)
        return recurs_rescheduled(oracle, path);
    if (!uf_predicate_needs_values(oracle))
        return true;
    for (uint32_t i = 0; i < oracle->tries; i++)
        if (replay_shows(oracle, path, NULL))
            return true;
    for (int i = 0; i < DOUBTS_PER_MISS && oracle->tries == 1 && oracle->doubts; i++) {
        oracle->doubts--;
        if (replay_shows(oracle, path, NULL)) {
            oracle->tries = FLAKY_TRIES;
            return true;
        }
    }
    return false;
}

static bool worker_proves(const uf_predicate *oracle, const char *path, uf_report *into)
{
    uf_job job = {.kind = UF_JOB_CHECK,
                  .trace = path,
                  .options = &oracle->options,
                  .engine = UF_ENGINE_REFERENCE};
    job.activity = "verifying";
    uf_report report = {0};
    uf_outcome outcome = {0};
    uf_error error;
    const uf_finding *found =
        uf_job_run(&job, &report, &outcome, &error) ? find_same(&report, oracle->proof) : NULL;
    bool shows = found != NULL;
    if (shows && into)
        uf_report_adopt(into, found);
    uf_report_free(&report);
    return shows;
}

void uf_predicate_verify(uf_predicate *oracle, const char *path, uf_reduction *result)
{
    uf_report *into = &result->report;
    bool proven = !oracle->proof ||
                  worker_proves(oracle, path, uf_predicate_needs_values(oracle) ? NULL : into);
    if (!oracle->symptom || !proven) {
        result->chances = 1;
        result->shown = proven;
        return;
    }
    result->shown = result->chances = 0;
    uint32_t steady = uf_predicate_needs_values(oracle) ? STEADY_RUNS : 1;
    while (result->chances <
           (oracle->tries == 1 && result->shown == result->chances ? steady : FLAKY_RUNS)) {
        result->shown += replay_shows(oracle, path, into);
        result->chances++;
    }
}

#include "replay/verdict/predicate.h"

#include "core/base/containers.h"

#include <math.h>
#include <string.h>

enum { RUNS_FOR_A_RATE = 8, MOST_RUNS = 20 };
// The accepted chance that a flaky finding hides in every run of a trial.
static const double risk = 0.01;

const char *uf_fault_name(uf_arena *arena, const uf_finding *finding)
{
    return uf_arena_printf(arena, "fault in which %s", uf_finding_title(arena, finding));
}

bool uf_is_race(const uf_finding *finding)
{
    return finding && (finding->kind == UF_HOST_RACE || finding->kind == UF_MISSING_BARRIER);
}

bool uf_is_scheduling_fault(const uf_finding *finding)
{
    if (!finding || finding->kind == UF_CRASH)
        return false;
    return finding->kind == UF_REORDER || finding->kind == UF_HOST_RACE ||
           finding->component == UF_IN_ALLOCATOR || finding->component == UF_IN_SCHEDULER;
}

const uf_finding *uf_same_finding_in(const uf_report *report, const uf_finding *finding)
{
    for (ptrdiff_t i = 0; finding && i < arrlen(report->findings); i++)
        if (uf_finding_same(&report->findings[i], finding))
            return &report->findings[i];
    return NULL;
}

const uf_verdict *uf_trial_showing(const uf_trial *trial, const uf_finding *finding,
                                   const uf_finding **found)
{
    for (ptrdiff_t i = 0; i < arrlen(trial->verdicts); i++) {
        const uf_finding *same = uf_same_finding_in(&trial->verdicts[i].report, finding);
        if (same && found)
            *found = same;
        if (same)
            return &trial->verdicts[i];
    }
    return NULL;
}

uf_rate uf_trial_rate(const uf_trial *trial, const uf_finding *finding)
{
    uf_rate rate = {0};
    for (; rate.runs < arrlenu(trial->verdicts); rate.runs++)
        rate.shown += uf_same_finding_in(&trial->verdicts[rate.runs].report, finding) != NULL;
    return rate;
}

const uf_finding *uf_predicate_finding(const uf_predicate *predicate)
{
    return arrlen(predicate->report->findings) ? predicate->report->findings : NULL;
}

uf_rate uf_predicate_rate(const uf_predicate *predicate)
{
    uf_rate rate = predicate->earlier;
    for (ptrdiff_t i = 0; i < arrlen(predicate->trials); i++) {
        uf_rate own = uf_trial_rate(predicate->trials[i], uf_predicate_finding(predicate));
        rate.shown += own.shown;
        rate.runs += own.shown ? own.runs : 0;
    }
    return rate;
}

static bool is_flaky(const uf_predicate *predicate)
{
    const uf_finding *finding = uf_predicate_finding(predicate);
    uf_rate rate = uf_predicate_rate(predicate);
    return rate.shown < rate.runs || (rate.shown && finding->kind == UF_NONDETERMINISTIC);
}

// How many runs without the finding make it absent.
static uint32_t runs_needed(const uf_predicate *predicate)
{
    uf_rate rate = uf_predicate_rate(predicate);
    if (!is_flaky(predicate))
        return rate.shown < UF_CONFIRM_RUNS ? UF_CONFIRM_RUNS : 1;
    // One more miss than was seen, since a rate from few runs is easily too high.
    double misses = 1 - rate.shown / (rate.runs + 1.0);
    return (uint32_t)fmin(MOST_RUNS, ceil(log(risk) / log(misses)));
}

void uf_predicate_clear(uf_predicate *predicate)
{
    if (predicate->trials)
        predicate->earlier = uf_predicate_rate(predicate);
    for (ptrdiff_t i = 0; i < arrlen(predicate->trials); i++) {
        uf_trial *trial = predicate->trials[i];
        for (ptrdiff_t run = 0; run < arrlen(trial->verdicts); run++)
            uf_verdict_free(&trial->verdicts[run]);
        arrfree(trial->verdicts);
    }
    arrfree(predicate->trials);
    arrfree(predicate->skipped);
}

uf_trial *uf_predicate_trial(uf_predicate *predicate, const char *label,
                             const uf_replay_options *options)
{
    for (ptrdiff_t i = 0; i < arrlen(predicate->trials); i++)
        if (strcmp(predicate->trials[i]->label, label) == 0)
            return predicate->trials[i];
    uf_trial *trial = UF_NEW(&predicate->report->arena, uf_trial, 1);
    trial->label = uf_arena_text(&predicate->report->arena, label);
    trial->options = *options;
    trial->trace = predicate->trace;
    arrput(predicate->trials, trial);
    return trial;
}

// A crash says nothing about another fault, unless that had shown by then.
static bool check_crash(const uf_predicate *predicate, const uf_report *report, uf_error *error)
{
    const uf_finding *fixed = uf_predicate_finding(predicate);
    if (fixed ? uf_same_finding_in(report, fixed) != NULL : !predicate->skips_crashes)
        return true;
    for (ptrdiff_t i = 0; i < arrlen(report->findings); i++)
        if (report->findings[i].kind == UF_CRASH)
            return uf_fail(error, UF_CANNOT_RUN, "%s", report->findings[i].message);
    return true;
}

static const char *describe_run(const uf_predicate *predicate, const uf_report *report)
{
    uf_arena *arena = &predicate->report->arena;
    const uf_finding *fixed = uf_predicate_finding(predicate);
    const uf_finding *same = uf_same_finding_in(report, fixed);
    if (!arrlen(report->findings))
        return "no fault";
    const char *first = uf_finding_title(arena, same ? same : report->findings);
    return same || !fixed ? first : uf_arena_printf(arena, "only another fault: %s", first);
}

static bool run_once(uf_predicate *predicate, uf_trial *trial, uf_window graphs, uf_error *error)
{
    uf_replay_options options = trial->options;
    options.graphs = graphs;
    uf_verdict verdict = {0};
    predicate->replays++;
    bool ran = (predicate->replay ? predicate->replay : uf_replay)(trial->trace, &options, &verdict,
                                                                   error);
    bool ok = ran && check_crash(predicate, &verdict.report, error);
    if (predicate->progress)
        predicate->progress(trial->label, ok    ? describe_run(predicate, &verdict.report)
                                          : ran ? "skipped, because the replay crashes"
                                                : "skipped, because the replay cannot run");
    if (ok)
        arrput(trial->verdicts, verdict);
    else
        uf_verdict_free(&verdict);
    return ok;
}

void uf_predicate_skip(uf_predicate *predicate, uf_trial *trial)
{
    if (!trial->skipped)
        arrput(predicate->skipped, trial);
    trial->skipped = true;
}

bool uf_predicate_run(uf_predicate *predicate, uf_trial *trial, uint32_t runs)
{
    uf_error error;
    while (!trial->failure.status && arrlenu(trial->verdicts) < runs)
        if (!run_once(predicate, trial, predicate->graphs, &error))
            trial->failure = error;
    if (trial->failure.status)
        uf_predicate_skip(predicate, trial);
    return !trial->failure.status;
}

const uf_finding *uf_predicate_find_any(uf_predicate *predicate, uf_trial *trial, uint32_t runs)
{
    for (uint32_t run = 0; run < runs && uf_predicate_run(predicate, trial, run + 1); run++)
        if (arrlen(trial->verdicts[run].report.findings))
            return trial->verdicts[run].report.findings;
    return NULL;
}

uf_rate uf_predicate_measure(uf_predicate *predicate, uf_trial *trial, uint32_t runs)
{
    uf_predicate_run(predicate, trial, runs);
    uf_rate rate = uf_trial_rate(trial, uf_predicate_finding(predicate));
    if (rate.shown < rate.runs || is_flaky(predicate))
        uf_predicate_run(predicate, trial, RUNS_FOR_A_RATE);
    predicate->in_doubt |= is_flaky(predicate);
    return uf_trial_rate(trial, uf_predicate_finding(predicate));
}

// A miss or a failure here is not counted: the window may have caused it.
bool uf_predicate_narrow(uf_predicate *predicate, uf_trial *trial, uint64_t first, uint64_t last)
{
    uf_window graphs = {true, first, last};
    if (trial->failure.status || !run_once(predicate, trial, graphs, &(uf_error){0}))
        return false;
    if (uf_same_finding_in(&arrlast(trial->verdicts).report, uf_predicate_finding(predicate))) {
        predicate->graphs = graphs;
        return true;
    }
    uf_verdict missed = arrpop(trial->verdicts);
    uf_verdict_free(&missed);
    return false;
}

static uf_answer ask(uf_predicate *predicate, uf_trial *trial, uint32_t least_runs)
{
    const uf_finding *finding = uf_predicate_finding(predicate);
    uint32_t needed = runs_needed(predicate);
    while (!uf_trial_showing(trial, finding, NULL) &&
           arrlenu(trial->verdicts) < UF_MAX(least_runs, needed))
        if (!uf_predicate_run(predicate, trial, (uint32_t)arrlen(trial->verdicts) + 1))
            return UF_UNUSABLE;
    bool present = uf_trial_showing(trial, finding, NULL) != NULL;
    predicate->in_doubt |= (present && trial->answered_absent) || runs_needed(predicate) > needed;
    trial->answered_absent = !present;
    return present ? UF_PRESENT : UF_GONE;
}

uf_answer uf_predicate_ask(uf_predicate *predicate, uf_trial *trial)
{
    if (trial->failure.status && !uf_trial_showing(trial, uf_predicate_finding(predicate), NULL))
        return UF_UNUSABLE;
    return ask(predicate, trial, 1);
}

uf_answer uf_predicate_confirm(uf_predicate *predicate, uf_trial *trial)
{
    bool usable = !trial->failure.status;
    uf_answer answer = ask(predicate, trial, UF_CONFIRM_RUNS);
    predicate->in_doubt |= usable && answer == UF_UNUSABLE;
    return answer;
}

bool uf_predicate_in_doubt(uf_predicate *predicate)
{
    bool in_doubt = predicate->in_doubt;
    predicate->in_doubt = false;
    return in_doubt;
}

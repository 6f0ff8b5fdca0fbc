#include "replay/tools/bisect/search.h"

#include <math.h>
#include <string.h>

enum { RUNS_FOR_A_RATE = 8, MOST_RUNS = 20 };
// The accepted chance that a flaky finding hides in every run of a trial.
static const double risk = 0.01;

bool uf_search_open(uf_search *hunt, const uf_bisect_setup *setup, uf_bisection *result,
                    uf_error *error)
{
    *hunt = (uf_search){setup,
                        result,
                        &result->report.arena,
                        .graphs = setup->options.graphs,
                        .crash_is_fault = true,
                        .needed = 1};
    result->conclusion = "";
    result->details = json_object();
    hunt->trace = uf_trace_open(setup->trace, UF_OPEN_QUICK, error);
    return hunt->trace != NULL;
}

const uf_finding *uf_search_finding(const uf_search *hunt)
{
    return arrlen(hunt->result->report.findings) ? hunt->result->report.findings : NULL;
}

static const uf_finding *find_same(const uf_verdict *verdict, const uf_finding *finding)
{
    for (ptrdiff_t i = 0; finding && i < arrlen(verdict->report.findings); i++)
        if (uf_finding_same(&verdict->report.findings[i], finding))
            return &verdict->report.findings[i];
    return NULL;
}

const uf_verdict *uf_trial_showing(const uf_trial *trial, const uf_finding *finding,
                                   const uf_finding **found)
{
    for (ptrdiff_t i = 0; i < arrlen(trial->verdicts); i++) {
        const uf_finding *same = find_same(&trial->verdicts[i], finding);
        if (same && found)
            *found = same;
        if (same)
            return &trial->verdicts[i];
    }
    return NULL;
}

static uint32_t hits(const uf_search *hunt, const uf_trial *trial)
{
    uint32_t count = 0;
    for (ptrdiff_t i = 0; i < arrlen(trial->verdicts); i++)
        count += find_same(&trial->verdicts[i], uf_search_finding(hunt)) != NULL;
    return count;
}

// The rate is taken over all trials that are known to have the fault.
static void update_rate(uf_search *hunt)
{
    uf_bisection *result = hunt->result;
    result->shown = result->chances = 0;
    for (ptrdiff_t i = 0; i < arrlen(hunt->trials); i++) {
        uint32_t count = hits(hunt, hunt->trials[i]);
        result->shown += count;
        result->chances += count ? (uint32_t)arrlen(hunt->trials[i]->verdicts) : 0;
    }
    if (result->shown == result->chances)
        return;
    // One more miss than was seen, since a rate from few runs is easily too high.
    double misses = 1 - result->shown / (result->chances + 1.0);
    uint32_t needed = (uint32_t)fmin(MOST_RUNS, ceil(log(risk) / log(misses)));
    hunt->unsettled |= needed > hunt->needed;
    hunt->needed = UF_MAX(hunt->needed, needed);
}

static void free_trial(uf_trial *trial)
{
    for (ptrdiff_t i = 0; i < arrlen(trial->verdicts); i++)
        uf_verdict_free(&trial->verdicts[i]);
    arrfree(trial->verdicts);
}

void uf_search_close(uf_search *hunt)
{
    update_rate(hunt);
    json_t *trials = json_array();
    for (ptrdiff_t i = 0; i < arrlen(hunt->trials); i++) {
        uf_trial *trial = hunt->trials[i];
        if (trial->verdicts)
            json_array_append_new(
                trials, json_pack("{so si si}", "name", uf_json_text(trial->label), "runs",
                                  (int)arrlen(trial->verdicts), "shown", (int)hits(hunt, trial)));
        free_trial(trial);
    }
    json_object_set_new(hunt->result->details, "trials", trials);
    arrfree(hunt->trials);
    if (hunt->trace)
        uf_trace_close(hunt->trace);
}

void uf_bisection_free(uf_bisection *result)
{
    arrfree(result->evidence);
    arrfree(result->culprits);
    arrfree(result->skipped);
    json_decref(result->details);
    uf_report_free(&result->report);
    *result = (uf_bisection){0};
}

uf_trial *uf_search_trial(uf_search *hunt, const char *label, const uf_replay_options *options)
{
    for (ptrdiff_t i = 0; i < arrlen(hunt->trials); i++)
        if (strcmp(hunt->trials[i]->label, label) == 0)
            return hunt->trials[i];
    uf_trial *trial = UF_NEW(hunt->arena, uf_trial, 1);
    trial->label = uf_arena_text(hunt->arena, label);
    trial->options = *options;
    arrput(hunt->trials, trial);
    return trial;
}

// A crash says nothing about another fault, unless that had shown by then.
static const uf_finding *spoiling_crash(const uf_search *hunt, const uf_verdict *verdict)
{
    const uf_finding *held = uf_search_finding(hunt);
    if (held ? find_same(verdict, held) != NULL : hunt->crash_is_fault)
        return NULL;
    for (ptrdiff_t i = 0; i < arrlen(verdict->report.findings); i++)
        if (verdict->report.findings[i].kind == UF_CRASH)
            return &verdict->report.findings[i];
    return NULL;
}

static const char *describe_run(uf_search *hunt, const uf_verdict *verdict)
{
    const uf_finding *held = uf_search_finding(hunt), *same = find_same(verdict, held);
    if (!arrlen(verdict->report.findings))
        return "nothing found";
    const char *first = uf_search_fault(hunt, same ? same : verdict->report.findings);
    return same || !held ? first : uf_arena_printf(hunt->arena, "only another fault, %s", first);
}

static void run_once(uf_search *hunt, uf_trial *trial)
{
    const uf_bisect_setup *setup = hunt->setup;
    const char *trace = trial->trace ? trial->trace : setup->trace;
    uf_replay_options options = trial->options;
    options.graphs = hunt->graphs;
    uf_verdict verdict = {0};
    uf_error error;
    hunt->result->replays++;
    bool ran = (setup->replay ? setup->replay : uf_replay)(trace, &options, &verdict, &error);
    const uf_finding *crash = ran ? spoiling_crash(hunt, &verdict) : NULL;
    if (crash)
        uf_error_set(&error, UF_CANNOT_RUN, "%s", crash->message);
    if (setup->progress)
        setup->progress(trial->label, ran && !crash ? describe_run(hunt, &verdict) : "skipped");
    if (ran && !crash) {
        arrput(trial->verdicts, verdict);
        return;
    }
    trial->failure = error;
    uf_verdict_free(&verdict);
}

void uf_search_skip(uf_search *hunt, uf_trial *trial)
{
    if (!trial->listed)
        arrput(hunt->result->skipped, ((uf_skipped){trial->label, trial->failure.message}));
    trial->listed = true;
}

bool uf_search_run(uf_search *hunt, uf_trial *trial, uint32_t runs)
{
    while (!trial->failure.status && arrlenu(trial->verdicts) < runs)
        run_once(hunt, trial);
    if (trial->failure.status)
        uf_search_skip(hunt, trial);
    return !trial->failure.status;
}

// A run that misses the finding here is not counted: the window may be to blame.
static bool shows_within(uf_search *hunt, uf_trial *trial, uint64_t first, uint64_t last)
{
    hunt->graphs = (uf_window){true, first, last};
    run_once(hunt, trial);
    if (!trial->failure.status && find_same(&arrlast(trial->verdicts), uf_search_finding(hunt)))
        return true;
    if (!trial->failure.status) {
        uf_verdict missed = arrpop(trial->verdicts);
        uf_verdict_free(&missed);
    }
    trial->failure.status = UF_OK;
    return false;
}

// Judging one graph is quicker, but a race may need the neighbours to be judged too.
static void narrow_to_graph(uf_search *hunt, uf_trial *trial, uint64_t graph)
{
    uint64_t steps = uf_trace_catalog(hunt->trace)->step_count;
    if (steps < 2 || trial->failure.status || shows_within(hunt, trial, graph, graph))
        return;
    if (steps < 4 || !shows_within(hunt, trial, graph - (graph > 0), graph + 1))
        hunt->graphs = hunt->setup->options.graphs;
}

void uf_search_hold(uf_search *hunt, uf_trial *trial, const uf_finding *finding)
{
    narrow_to_graph(hunt, trial, uf_report_adopt(&hunt->result->report, finding)->graph);
    uf_search_run(hunt, trial, UF_HUNT_REPEATS);
    if (hits(hunt, trial) < arrlenu(trial->verdicts))
        uf_search_run(hunt, trial, RUNS_FOR_A_RATE);
    update_rate(hunt);
}

void uf_search_release(uf_search *hunt)
{
    if (uf_search_finding(hunt))
        uf_report_remove(&hunt->result->report, 0);
    hunt->graphs = hunt->setup->options.graphs;
    hunt->needed = 1;
}

bool uf_search_start(uf_search *hunt, uf_trial *trial, uf_error *error)
{
    const uf_finding *given = hunt->setup->finding;
    if (given) {
        uf_verdict known = {0};
        uf_report_adopt(&known.report, given);
        arrput(trial->verdicts, known);
    }
    for (uint32_t runs = 1; runs <= UF_HUNT_REPEATS; runs++) {
        if (!uf_search_run(hunt, trial, runs)) {
            *error = trial->failure;
            return false;
        }
        const uf_report *report = &arrlast(trial->verdicts).report;
        if (arrlen(report->findings)) {
            uf_search_hold(hunt, trial, report->findings);
            return true;
        }
    }
    uf_search_conclude(hunt, "%d replays found no fault, so there is nothing to bisect.",
                       UF_HUNT_REPEATS);
    return true;
}

static uf_answer ask(uf_search *hunt, uf_trial *trial, uint32_t runs)
{
    while (!hits(hunt, trial) && arrlenu(trial->verdicts) < UF_MAX(runs, hunt->needed))
        if (!uf_search_run(hunt, trial, (uint32_t)arrlen(trial->verdicts) + 1))
            return UF_UNUSABLE;
    bool present = hits(hunt, trial) > 0;
    hunt->unsettled |= present && trial->absolved;
    trial->absolved = !present;
    update_rate(hunt);
    return present ? UF_PRESENT : UF_GONE;
}

uf_answer uf_search_ask(uf_search *hunt, uf_trial *trial)
{
    return trial->failure.status && !hits(hunt, trial) ? UF_UNUSABLE : ask(hunt, trial, 1);
}

uf_answer uf_search_confirm(uf_search *hunt, uf_trial *trial)
{
    bool usable = !trial->failure.status;
    uf_answer answer = ask(hunt, trial, UF_HUNT_REPEATS);
    hunt->unsettled |= usable && answer == UF_UNUSABLE;
    return answer;
}

bool uf_search_again(uf_search *hunt)
{
    bool again = hunt->unsettled;
    hunt->unsettled = false;
    return again;
}

void uf_search_note_others(uf_search *hunt, const uf_trial *trial)
{
    for (ptrdiff_t run = 0; run < arrlen(trial->verdicts); run++) {
        const uf_finding *findings = trial->verdicts[run].report.findings;
        for (ptrdiff_t i = 0; i < arrlen(findings); i++)
            if (!uf_search_finding(hunt) || !uf_finding_same(&findings[i], uf_search_finding(hunt)))
                uf_report_note(&hunt->result->report, "%s has another fault: %s", trial->label,
                               uf_search_fault(hunt, &findings[i]));
    }
}

bool uf_search_blame(uf_search *hunt, const char *name)
{
    for (ptrdiff_t i = 0; i < arrlen(hunt->result->culprits); i++)
        if (strcmp(hunt->result->culprits[i], name) == 0)
            return false;
    arrput(hunt->result->culprits, uf_arena_text(hunt->arena, name));
    return true;
}

void uf_search_conclude(uf_search *hunt, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    hunt->result->conclusion = uf_arena_vprintf(hunt->arena, format, args);
    va_end(args);
}

void uf_search_evidence(uf_search *hunt, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    arrput(hunt->result->evidence, uf_arena_vprintf(hunt->arena, format, args));
    va_end(args);
}

const char *uf_search_fault(uf_search *hunt, const uf_finding *finding)
{
    return uf_arena_printf(hunt->arena, "%s%s%s", uf_kind_name(finding->kind),
                           arrlen(finding->nodes) ? " at " : "",
                           uf_finding_ops(hunt->arena, finding));
}

const char *uf_search_join(uf_search *hunt, const char *const *words, const char *separator)
{
    const char *text = "";
    for (ptrdiff_t i = 0; i < arrlen(words); i++)
        text = uf_arena_printf(hunt->arena, "%s%s%s", text, i ? separator : "", words[i]);
    return text;
}

#include "replay/tools/bisect/search.h"

#include "core/base/text.h"
#include "core/check/check.h"

#include <string.h>

bool uf_search_open(uf_search *search, const uf_bisect_setup *setup, uf_bisection *result,
                    uf_error *error)
{
    *search = (uf_search){setup, result, &result->report.arena,
                          .predicate = {&result->report, setup->trace, setup->options.graphs,
                                        .progress = setup->progress, .replay = setup->replay}};
    result->conclusion = "";
    uf_report_made_up(&result->report, setup->options.random_weights);
    result->details = json_object();
    search->trace = uf_trace_open(setup->trace, UF_OPEN_QUICK, error);
    return search->trace != NULL;
}

const uf_finding *uf_search_finding(const uf_search *search)
{
    return uf_predicate_finding(&search->predicate);
}

void uf_search_close(uf_search *search)
{
    uf_predicate *predicate = &search->predicate;
    uf_bisection *result = search->result;
    json_t *trials = json_array();
    for (ptrdiff_t i = 0; i < arrlen(predicate->trials); i++) {
        const uf_trial *trial = predicate->trials[i];
        uf_rate rate = uf_trial_rate(trial, uf_search_finding(search));
        if (trial->verdicts)
            json_array_append_new(trials,
                                  json_pack("{so si si}", "name", uf_json_text(trial->label),
                                            "runs", (int)rate.runs, "shown", (int)rate.shown));
    }
    json_object_set_new(result->details, "trials", trials);
    for (ptrdiff_t i = 0; i < arrlen(predicate->skipped); i++)
        arrput(result->skipped, ((uf_skipped){predicate->skipped[i]->label,
                                              predicate->skipped[i]->failure.message}));
    result->rate = uf_predicate_rate(predicate);
    result->replays += predicate->replays;
    uf_predicate_clear(predicate);
    if (search->trace) {
        uf_locate_findings(search->trace, &result->report);
        uf_trace_close(search->trace);
    }
}

void uf_bisection_free(uf_bisection *result)
{
    arrfree(result->evidence);
    arrfree(result->culprits);
    arrfree(result->skipped);
    arrfree(result->timings);
    json_decref(result->details);
    uf_report_free(&result->report);
    *result = (uf_bisection){0};
}

void uf_search_hold(uf_search *search, uf_trial *trial, const uf_finding *finding)
{
    uint64_t graph = uf_report_adopt(&search->result->report, finding)->graph;
    uint64_t steps = uf_trace_catalog(search->trace)->step_count;
    // Judging one graph is quicker, but a race may need the neighbours to be judged too.
    if (steps > 1 && !uf_predicate_narrow(&search->predicate, trial, graph, graph) && steps > 3)
        uf_predicate_narrow(&search->predicate, trial, graph - (graph > 0), graph + 1);
    uf_predicate_measure(&search->predicate, trial, UF_CONFIRM_RUNS);
}

void uf_search_release(uf_search *search)
{
    if (uf_search_finding(search))
        uf_report_remove(&search->result->report, 0);
    search->predicate.graphs = search->setup->options.graphs;
}

bool uf_search_start(uf_search *search, uf_trial *trial, uf_error *error)
{
    if (search->setup->finding) {
        uf_verdict known = {0};
        uf_report_adopt(&known.report, search->setup->finding);
        arrput(trial->verdicts, known);
    }
    const uf_finding *finding = uf_predicate_find_any(&search->predicate, trial, UF_CONFIRM_RUNS);
    if (trial->failure.status) {
        *error = trial->failure;
        return false;
    }
    const char *doubt = finding ? NULL : uf_report_doubt(&arrlast(trial->verdicts).report);
    if (doubt)
        return uf_fail(error, UF_CANNOT_RUN, "the replay is inconclusive: %s", doubt);
    if (finding)
        uf_search_hold(search, trial, finding);
    else
        uf_search_conclude(search, "%d replays found no fault, so there is nothing to bisect.",
                           UF_CONFIRM_RUNS);
    return true;
}

void uf_search_note_others(uf_search *search, const uf_trial *trial)
{
    for (ptrdiff_t run = 0; run < arrlen(trial->verdicts); run++) {
        const uf_finding *findings = trial->verdicts[run].report.findings;
        for (ptrdiff_t i = 0; i < arrlen(findings); i++)
            if (!uf_search_finding(search) ||
                !uf_finding_same(&findings[i], uf_search_finding(search)))
                uf_report_note(&search->result->report, "%s has another fault: %s", trial->label,
                               uf_finding_title(search->arena, &findings[i]));
    }
}

bool uf_search_blame(uf_search *search, const char *name)
{
    for (ptrdiff_t i = 0; i < arrlen(search->result->culprits); i++)
        if (strcmp(search->result->culprits[i], name) == 0)
            return false;
    arrput(search->result->culprits, uf_arena_text(search->arena, name));
    return true;
}

void uf_search_conclude(uf_search *search, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    search->result->conclusion = uf_arena_vprintf(search->arena, format, args);
    va_end(args);
}

void uf_search_evidence(uf_search *search, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    arrput(search->result->evidence, uf_arena_vprintf(search->arena, format, args));
    va_end(args);
}

const char *uf_search_join(uf_search *search, const char *const *words, const char *separator)
{
    const char *text = "";
    for (ptrdiff_t i = 0; i < arrlen(words); i++)
        text = uf_text_append(search->arena, text, separator, words[i]);
    return text;
}

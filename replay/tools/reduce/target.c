#include "replay/tools/reduce/target.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/check/check.h"
#include "replay/verdict/job.h"

#include <string.h>

enum { VERIFY_RUNS = 2 };

static bool check_file(const char *path, uf_report *report, uf_error *error)
{
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, error);
    if (!trace)
        return false;
    bool ok = uf_check(trace, report, error);
    uf_trace_close(trace);
    return ok;
}

static bool names_node(const uf_finding *finding, const uf_named_node *node)
{
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        if (finding->nodes[i].index == node->index && strcmp(finding->nodes[i].op, node->op) == 0)
            return true;
    return false;
}

// The first finding within the window; given a replayed one, the first that shares a node with it.
static const uf_finding *pick_checked(const uf_report *report, const uf_window *window,
                                      const uf_finding *replayed)
{
    for (size_t at = 0; at < arrlenu(report->findings); at++) {
        const uf_finding *f = &report->findings[at];
        bool fits = !replayed &&
                    (!window->limited || (f->graph >= window->first && f->graph <= window->last));
        for (size_t i = 0; replayed && f->graph == replayed->graph && i < arrlenu(f->nodes); i++)
            fits |= names_node(replayed, &f->nodes[i]);
        if (fits)
            return f;
    }
    return NULL;
}

// Makes the setup's finding, or else the first of a replay, the predicate's fixed one.
static bool find_replayed(uf_target *target, const uf_reduce_setup *setup, uint32_t runs,
                          uf_error *error)
{
    uf_predicate *predicate = &target->predicate;
    if (setup->finding) {
        uf_report_adopt(&target->held, setup->finding);
        predicate->earlier = (uf_rate){1, 1};
        return true;
    }
    uf_trial *trial = uf_predicate_trial(predicate, "the whole trace", &setup->options);
    const uf_finding *finding = uf_predicate_find_any(predicate, trial, runs);
    if (finding)
        uf_report_adopt(&target->held, finding);
    if (trial->failure.status)
        *error = trial->failure;
    uf_predicate_clear(predicate);
    return !trial->failure.status;
}

static bool asks_for_replay(const uf_replay_options *options)
{
    return options->ggml || options->engine || options->kernels || options->variant;
}

bool uf_target_open(uf_target *target, const uf_reduce_setup *setup, const char *folder,
                    uf_report *notes, uf_error *error)
{
    *target =
        (uf_target){.predicate = {&target->held, setup->trace, .graphs = setup->options.graphs},
                    .options = setup->options,
                    .folder = folder};
    uf_report report = {0};
    bool ok = check_file(setup->trace, &report, error);
    const uf_finding *checked = pick_checked(&report, &setup->options.graphs, NULL);
    if (ok &&
        (setup->finding || asks_for_replay(&setup->options) || (!checked && !setup->keep_healthy)))
        ok = find_replayed(target, setup, checked ? 1 : UF_CONFIRM_RUNS, error);
    bool shows = arrlen(target->held.findings) > 0;
    if (shows)
        checked = pick_checked(&report, &setup->options.graphs, target->held.findings);
    else if (ok && checked && asks_for_replay(&setup->options))
        uf_report_note(notes, "the replay found nothing, so the finding of 'unfuse check' is used");
    target->checked = checked ? uf_report_adopt(&target->held, checked) : NULL;
    target->replayed = shows ? target->held.findings : NULL;
    target->needs_streams = shows && target->replayed->kind == UF_MISSING_BARRIER &&
                            setup->options.ggml && uf_profile_with_launches(setup->trace);
    target->asks_scheduler = setup->options.ggml && uf_is_scheduling_fault(target->replayed);
    target->predicate.graphs = target->options.graphs = (uf_window){0};
    target->options.model = NULL;
    target->options.random_weights = false;
    target->options.no_validation |= !shows || target->replayed->kind != UF_VALIDATION;
    uf_report_free(&report);
    return ok;
}

void uf_target_close(uf_target *target)
{
    uf_report_free(&target->held);
}

const uf_finding *uf_target_finding(const uf_target *target)
{
    return target->replayed ? target->replayed : target->checked;
}

bool uf_target_needs_values(const uf_target *target)
{
    return target->replayed && (target->needs_streams || !target->checked ||
                                !uf_finding_same(target->replayed, target->checked));
}

static bool check_finds(const char *path, const uf_finding *finding)
{
    uf_report report = {0};
    uf_error error;
    bool found = check_file(path, &report, &error) && uf_same_finding_in(&report, finding);
    uf_report_free(&report);
    return found;
}

// One worker is enough to see what the scheduler makes of a graph.
static bool recurs_rescheduled(uf_target *target, const char *path)
{
    uf_arena arena = {0};
    uf_replay_options options = target->options;
    options.reschedule = true;
    uf_job job = {
        .kind = UF_JOB_WHOLE, .trace = path, .options = &options, .engine = UF_ENGINE_GGML};
    job.observe = uf_arena_printf(&arena, "%s/rescheduled.uft", target->folder);
    job.activity = "rescheduling";
    uf_report report = {0};
    uf_outcome outcome = {0};
    uf_error error;
    bool recurs = uf_job_run(&job, &report, &outcome, &error) && !outcome.crashed &&
                  check_finds(job.observe, target->replayed);
    uf_report_free(&report);
    uf_arena_free(&arena);
    return recurs;
}

// The file at `path` changes from one question to the next, so each has a trial of its own.
static uf_trial *begin_trial(uf_target *target, const char *path)
{
    target->predicate.trace = path;
    return uf_predicate_trial(&target->predicate, "a reduced trace", &target->options);
}

static void end_trial(uf_target *target, const uf_trial *trial)
{
    target->failure = trial->failure;
    uf_predicate_clear(&target->predicate);
}

bool uf_target_occurs(uf_target *target, const char *path)
{
    if (target->checked && !check_finds(path, target->checked))
        return false;
    if (target->rescheduled)
        return recurs_rescheduled(target, path);
    if (!uf_target_needs_values(target))
        return true;
    uf_trial *trial = begin_trial(target, path);
    bool present = uf_predicate_ask(&target->predicate, trial) == UF_PRESENT;
    // The rate is cheaper to measure here than on the whole trace.
    if (present && target->predicate.earlier.runs < UF_CONFIRM_RUNS)
        uf_predicate_measure(&target->predicate, trial, UF_CONFIRM_RUNS - 1);
    end_trial(target, trial);
    return present;
}

static bool worker_finds(const uf_target *target, const char *path, uf_report *into)
{
    uf_job job = {.kind = UF_JOB_CHECK,
                  .trace = path,
                  .options = &target->options,
                  .engine = UF_ENGINE_REFERENCE};
    job.activity = "verifying";
    uf_report report = {0};
    uf_outcome outcome = {0};
    uf_error error;
    const uf_finding *found = uf_job_run(&job, &report, &outcome, &error)
                                  ? uf_same_finding_in(&report, target->checked)
                                  : NULL;
    bool shows = found != NULL;
    if (shows && into)
        uf_report_adopt(into, found);
    uf_report_free(&report);
    return shows;
}

void uf_target_verify(uf_target *target, const char *path, uf_reduction *result)
{
    uf_report *into = &result->report;
    bool confirmed = !target->checked ||
                     worker_finds(target, path, uf_target_needs_values(target) ? NULL : into);
    if (!target->replayed || !confirmed) {
        result->rate = (uf_rate){confirmed, 1};
        return;
    }
    uf_trial *trial = begin_trial(target, path);
    result->rate = uf_predicate_measure(&target->predicate, trial,
                                        uf_target_needs_values(target) ? VERIFY_RUNS : 1);
    const uf_finding *found;
    if (uf_trial_showing(trial, target->replayed, &found) && !arrlen(into->findings))
        uf_report_adopt(into, found);
    end_trial(target, trial);
}

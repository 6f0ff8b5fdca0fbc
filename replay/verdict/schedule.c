#include "replay/verdict/schedule.h"

#include "core/attribution/attribution.h"
#include "core/base/containers.h"
#include "replay/verdict/gaps.h"
#include "replay/verdict/predicate.h"
#include "replay/verdict/static_checks.h"

#include <inttypes.h>
#include <string.h>

static const char *temporary(const uf_stages *s)
{
    return uf_arena_printf(&s->verdict->report.arena, "%s/scheduler-check.uft", s->verdict->folder);
}

static bool can_be_retried(const uf_stages *s, const uf_finding *finding)
{
    return uf_is_scheduling_fault(finding) && uf_was_scheduled(s->trace, finding->graph);
}

// A new order numbers the nodes anew.
static bool has_same_nodes(const uf_finding *a, const uf_finding *b)
{
    size_t shared = 0;
    for (size_t i = 0; i < arrlenu(a->nodes); i++) {
        bool found = false;
        for (size_t k = 0; k < arrlenu(b->nodes); k++)
            found |= strcmp(a->nodes[i].name, b->nodes[k].name) == 0 &&
                     strcmp(a->nodes[i].op, b->nodes[k].op) == 0;
        shared += found;
    }
    return a->kind == b->kind && shared == arrlenu(a->nodes) && shared == arrlenu(b->nodes);
}

static bool is_in(const uf_report *report, const uf_finding *finding)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        if (has_same_nodes(&report->findings[i], finding))
            return true;
    return false;
}

// The order follows from the graph alone. The layout also depends on the allocator's past, which a
// trace lacks, so a fault in it may well come back at other tensors.
static const char *recurrence(const uf_finding *finding, const uf_report *recorded,
                              const uf_report *again)
{
    if (is_in(again, finding))
        return "it recurs when this build's own scheduler plans the graph";
    for (size_t i = 0; finding->kind != UF_REORDER && i < arrlenu(again->findings); i++)
        if (again->findings[i].kind == finding->kind && !is_in(recorded, &again->findings[i]))
            return "it recurs at other tensors when this build's own scheduler plans the graph";
    return NULL;
}

static void sort_faults(uf_stages *s, uf_report *checked, const uf_report *again, uf_report *fixed)
{
    uf_report recorded = {0};
    for (size_t i = 0; i < arrlenu(checked->findings); i++)
        uf_report_adopt(&recorded, &checked->findings[i]);
    for (size_t i = arrlenu(checked->findings); i-- > 0;) {
        uf_finding *finding = &checked->findings[i];
        if (!can_be_retried(s, finding))
            continue;
        const char *how = recurrence(finding, &recorded, again);
        if (how) {
            uf_finding_evidence(checked, finding, "%s", how);
            uf_finding_evidence(checked, finding,
                                "the graph itself is the recorded one, so a fix in how it is built "
                                "shows only in a new recording");
        } else {
            uf_report_adopt(fixed, finding);
            uf_report_remove(checked, i);
        }
    }
    for (size_t i = 0;
         arrlenu(fixed->findings) && arrlenu(checked->findings) && i < arrlenu(again->findings);
         i++) {
        const uf_finding *finding = &again->findings[i];
        if (finding->kind == UF_REORDER && !is_in(&recorded, finding))
            uf_finding_evidence(checked, uf_report_adopt(checked, finding),
                                "it comes only when this build's own scheduler plans the graph");
    }
    uf_report_free(&recorded);
}

bool uf_judge_schedule(uf_stages *s, uf_report *checked, uf_report *fixed, uf_error *error)
{
    if (!uf_engines[s->engine].uses_build || s->options->keep_schedule ||
        (!s->crashed && uf_is_recorded_setup(s)))
        return true;
    bool any = false;
    for (size_t i = 0; i < arrlenu(checked->findings); i++) {
        uf_finding *finding = &checked->findings[i];
        any |= can_be_retried(s, finding);
        if (!can_be_retried(s, finding) &&
            (uf_is_scheduling_fault(finding) || finding->component == UF_IN_PROGRAM))
            uf_finding_evidence(checked, finding,
                                "this is the recorded program's own order and layout, so replay "
                                "cannot show whether this build has a fix; record again with it");
    }
    if (!any)
        return true;
    uf_replay_options options = *s->options;
    options.reschedule = true;
    uf_job job = {UF_JOB_WHOLE,
                  s->path,
                  &options,
                  s->engine,
                  .observe = temporary(s),
                  .activity = "rescheduling"};
    uf_report again = {0}, notes = {0};
    uf_outcome outcome;
    bool ok =
        uf_job_run(&job, &notes, &outcome, error) &&
        (outcome.crashed || uf_check_commands(job.observe, NULL, &options.graphs, &again, error));
    if (ok && !outcome.crashed)
        sort_faults(s, checked, &again, fixed);
    else if (ok && !s->crashed)
        uf_report_unexamined(
            checked, UF_GAP_LIMIT,
            "it is unknown whether this build's own scheduler repeats the recorded "
            "faults: in graph %" PRIu64 " it %s; --reschedule tells more",
            uf_trace_number(s->trace, outcome.step), outcome.how);
    uf_report_free(&again);
    uf_report_free(&notes);
    return ok;
}

static bool finish_rescheduled(uf_stages *s, const uf_step *step, uf_error *error)
{
    if (!uf_run_rescheduled(s, temporary(s), &(uf_whole_result){0}, error)) {
        if (error->status != UF_CANNOT_RUN)
            return false;
        uf_report_unexamined(&s->measured, UF_GAP_INCONCLUSIVE,
                             "graph %" PRIu64 " could not be run to its end: %s", step->number,
                             error->message);
        *error = (uf_error){0};
    } else if (!s->crashed && uf_is_unplanned(step)) {
        uf_report_unexamined(&s->measured,
                             uf_is_recorded_setup(s) ? UF_GAP_INCONCLUSIVE : UF_GAP_LIMIT,
                             "ggml aborted while it planned graph %" PRIu64
                             ", but not in this replay, which lacks any backends that the program "
                             "chose for tensors itself",
                             step->number);
    } else if (!s->crashed) {
        uf_report_note(&s->measured,
                       "the recorded program stopped in graph %" PRIu64
                       ", which this build's scheduler runs to its end",
                       step->number);
    }
    return true;
}

bool uf_try_unfinished_graph(uf_stages *s, uf_error *error)
{
    uint64_t last = uf_last_step(s->trace, s->options);
    uf_step step = {0};
    if (s->options->keep_schedule || s->crashed)
        return true;
    bool ok = uf_trace_step(s->trace, last, &step, error);
    if (ok && !step.finished) {
        if (uf_engines[s->engine].uses_build && uf_is_scheduled(&step))
            ok = finish_rescheduled(s, &step, error);
        else if (uf_first_unreached(&step) < step.graph->node_count)
            // Any program that is killed leaves such a graph, but the finished ones then make a
            // verdict.
            uf_report_unexamined(&s->measured, last ? UF_GAP_LIMIT : UF_GAP_INCONCLUSIVE,
                                 "the program stopped before node %d of graph %" PRIu64
                                 ", and only --ggml DIR runs the rest",
                                 uf_first_unreached(&step), step.number);
    }
    uf_step_free(&step);
    return ok;
}

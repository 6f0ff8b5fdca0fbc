#include "replay/verdict/non_finite.h"

#include "core/attribution/attribution.h"
#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

static bool scan(uf_job *job, uf_report *report, uf_outcome *outcome, uf_error *error)
{
    if (uf_job_run(job, report, outcome, error))
        return !outcome->crashed || uf_fail(error, UF_CANNOT_RUN, "the search %s", outcome->how);
    if (job->engine != UF_ENGINE_BUILTIN)
        return false;
    job->engine = UF_ENGINE_REFERENCE;
    return scan(job, report, outcome, error);
}

void uf_find_non_finite(const uf_stages *s, uint64_t graph, bool operands, uf_report *found)
{
    uf_job job = {UF_JOB_SCAN, s->path,
                  s->options,  uf_engines[s->engine].unfused,
                  true,        .activity = "looking for NaNs and infinities"};
    uint64_t start = uf_trace_number(s->trace, 0);
    start = s->options->graphs.limited ? UF_MAX(start, s->options->graphs.first) : start;
    for (uint64_t back = 0;; back = 2 * back + 1) {
        job.scan = (uf_scan_arguments){graph - UF_MIN(back, graph - UF_MIN(start, graph)), graph,
                                       operands};
        uf_outcome outcome;
        uf_error error;
        uf_report_free(found);
        if (!scan(&job, found, &outcome, &error)) {
            uf_report_unexamined(found, UF_GAP_INCONCLUSIVE,
                                 "graph %" PRIu64 " has NaNs or infinities of unknown origin: %s",
                                 graph, error.message);
            return;
        }
        if (!outcome.result.scan.inherited || job.scan.first <= start)
            return;
    }
}

static bool names_node(const uf_finding *finding, const uf_named_node *node)
{
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        if (finding->nodes[i].index == node->index)
            return true;
    return false;
}

static bool is_wrong_result(const uf_finding *finding)
{
    return finding->error > 0;
}

// The comparison replaces each wrong result with the right one. If that has done away with the
// non-finite values too, the first wrong result is their cause.
static uf_finding *cause_of(const uf_stages *s, const uf_finding *entry)
{
    bool cured = s->verdict->groups_compared && !s->verdict->examined.spoiled.seen &&
                 !s->verdict->examined.hidden.seen;
    for (size_t i = 0; i < arrlenu(s->measured.findings); i++) {
        uf_finding *f = &s->measured.findings[i];
        if (is_wrong_result(f) && f->graph <= entry->graph && f->kind != UF_NONDETERMINISTIC &&
            (cured || (f->graph == entry->graph && names_node(f, entry->nodes))))
            return f;
    }
    return NULL;
}

static bool is_entry(const uf_graph *graph, int32_t index, const uf_named_node *entry, bool same)
{
    const uf_tensor *tensor = &graph->tensors[index];
    return same ? index == entry->index
                : strcmp(tensor->name, entry->name) == 0 && strcmp(tensor->op_name, entry->op) == 0;
}

// Whether the values that entered there flow into the finding's nodes. In a later graph they may
// also come out of any state.
static bool is_downstream(uf_trace *trace, const uf_finding *entry, const uf_finding *finding)
{
    uf_step step = {0};
    uint64_t index;
    if (finding->graph < entry->graph || !finding->nodes ||
        !uf_trace_find(trace, finding->graph, &index, &(uf_error){0}) ||
        !uf_trace_step(trace, index, &step, &(uf_error){0}))
        return false;
    const uf_graph *graph = step.graph;
    bool same = finding->graph == entry->graph;
    bool *fed = UF_NEW(&step.arena, bool, (size_t)graph->tensor_count), reached = false;
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        int32_t owner = uf_owner(graph, i);
        fed[owner] |= is_entry(graph, i, entry->nodes, same) ||
                      (!same && owner >= graph->node_count && i < graph->node_count &&
                       uf_does_work(&graph->tensors[i]));
    }
    for (int32_t i = 0; i < graph->node_count && i <= arrlast(finding->nodes).index; i++) {
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            int32_t source = graph->tensors[i].src[slot];
            if (source == UF_NO_TENSOR || !fed[uf_holder(graph, source)])
                continue;
            fed[uf_owner(graph, i)] = true;
            reached |= i >= finding->nodes[0].index;
        }
    }
    uf_step_free(&step);
    return reached;
}

// Kernels clamp and convert such values each in their own way, so what follows is not their fault.
// Returns the ops of the first finding that was removed, or NULL.
static const char *drop_consequences(uf_stages *s, const uf_finding *entry)
{
    uf_report *report = &s->measured;
    const char *first = NULL;
    for (size_t i = arrlenu(report->findings); i-- > 0;) {
        if (is_wrong_result(&report->findings[i]) &&
            is_downstream(s->trace, entry, &report->findings[i])) {
            first = uf_finding_ops(&report->arena, &report->findings[i]);
            uf_report_remove(report, i);
        }
    }
    return first;
}

static void add_entry(uf_stages *s, const uf_finding *entry)
{
    uf_report *report = &s->measured;
    const char *dropped = drop_consequences(s, entry);
    if (s->options->random_weights) {
        uf_report_note(report, "with these random weights, in graph %" PRIu64 " %s", entry->graph,
                       entry->message);
        return;
    }
    uf_finding *adopted = uf_report_adopt(report, entry);
    if (dropped)
        uf_finding_evidence(
            report, adopted,
            "results that follow from them differ from the reference, first that of %s", dropped);
    for (; adopted > report->findings && adopted[-1].graph > entry->graph; adopted--) {
        uf_finding later = adopted[-1];
        adopted[-1] = *adopted;
        *adopted = later;
    }
}

void uf_settle_non_finite(uf_stages *s, const uf_report *found)
{
    uf_report *report = &s->measured;
    uf_report_adopt_notes(report, found);
    for (size_t i = 0; i < arrlenu(found->findings); i++) {
        const uf_finding *entry = &found->findings[i];
        uf_finding *cause = cause_of(s, entry);
        if (cause && !names_node(cause, entry->nodes))
            uf_finding_evidence(report, cause, "as a result, in graph %" PRIu64 " %s", entry->graph,
                                entry->message);
        else if (!cause)
            add_entry(s, entry);
    }
}

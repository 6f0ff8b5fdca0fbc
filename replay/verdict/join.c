#include "replay/verdict/join.h"

#include "core/base/containers.h"

#include <string.h>

static bool is_mismatch(const uf_finding *finding)
{
    return finding->kind == UF_FUSION_MISMATCH || finding->kind == UF_KERNEL_MISMATCH ||
           (finding->kind == UF_NON_FINITE && finding->component == UF_IN_KERNEL);
}

static bool share_a_node(const uf_finding *a, const uf_finding *b)
{
    // Each side names the first graph in which it saw the fault, and those may differ.
    bool same_graph = a->graph == b->graph;
    for (size_t i = 0; i < arrlenu(a->nodes); i++)
        for (size_t k = 0; k < arrlenu(b->nodes); k++)
            if (strcmp(a->nodes[i].op, b->nodes[k].op) == 0 &&
                strcmp(a->nodes[i].name, b->nodes[k].name) == 0 &&
                (a->nodes[i].index == b->nodes[k].index || (!same_graph && *a->nodes[i].name)))
                return true;
    return false;
}

static bool is_ruled_out(const uf_finding *static_finding, const uf_finding *symptom)
{
    return static_finding->placement == UF_PLACEMENT_AT_FAULT &&
           symptom->placement == UF_PLACEMENT_IRRELEVANT && share_a_node(static_finding, symptom);
}

static bool belongs_with(const uf_finding *static_finding, const uf_finding *symptom)
{
    bool in_the_kernel =
        static_finding->kind == UF_FUSION_OVERLAP || static_finding->kind == UF_STALE_READ ||
        static_finding->kind == UF_DOUBLE_RUN || static_finding->kind == UF_OUT_OF_BOUNDS;
    bool at_nodes =
        is_mismatch(symptom) || symptom->kind == UF_CRASH || symptom->kind == UF_OUT_OF_BOUNDS;
    return in_the_kernel && at_nodes && !is_ruled_out(static_finding, symptom) &&
           share_a_node(static_finding, symptom);
}

// Whether the symptom went away in a run without the static finding: one with the results moved
// apart, or for a fault of the fusion's own making, one without the fusion.
static bool is_tested_cause(const uf_finding *static_finding, const uf_finding *symptom)
{
    if (static_finding->placement == UF_PLACEMENT_AT_FAULT)
        return symptom->placement == UF_PLACEMENT_CONFIRMED;
    return static_finding->component == UF_IN_FUSION && symptom->component == UF_IN_FUSION;
}

// Outputs that change once launches cannot overlap, and are steady then, prove a race. The search
// by groups may see it again, as a tensor that varies. Only that finding names a node.
static bool is_same_race(const uf_finding *of_the_run, const uf_finding *symptom)
{
    return of_the_run->kind == UF_NONDETERMINISTIC && arrlenu(of_the_run->nodes) == 0 &&
           symptom->kind == UF_NONDETERMINISTIC && arrlenu(symptom->nodes) > 0;
}

static bool is_effect_of(const uf_finding *static_finding, const uf_finding *symptom)
{
    bool races = static_finding->kind == UF_MISSING_BARRIER ||
                 static_finding->kind == UF_HOST_RACE || static_finding->kind == UF_FUSION_OVERLAP;
    if (symptom->kind == UF_NONDETERMINISTIC)
        return races && static_finding->graph <= symptom->graph;
    return static_finding->kind == UF_MISSING_BARRIER && is_mismatch(symptom) &&
           share_a_node(static_finding, symptom);
}

static int32_t last_node(const uf_finding *finding)
{
    // Leaves are numbered after all nodes, and say nothing about when a fault happens.
    int32_t last = 0;
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        if (strcmp(finding->nodes[i].op, "NONE") != 0)
            last = UF_MAX(last, finding->nodes[i].index);
    return last;
}

static bool comes_before(const uf_finding *symptom, const uf_finding *static_finding)
{
    if (symptom->graph != static_finding->graph)
        return symptom->graph < static_finding->graph;
    return last_node(symptom) < last_node(static_finding) || is_ruled_out(static_finding, symptom);
}

static void state_cause(uf_report *report, uf_finding *finding, const char *cause)
{
    finding->cause = uf_arena_text(&report->arena, cause);
    finding->message = uf_arena_printf(&report->arena, "%s, because %s", finding->message, cause);
}

static void add_symptom(uf_report *joined, const uf_finding *symptom, const uf_report *measured,
                        const uf_report *checked)
{
    uf_finding *finding = uf_report_adopt(joined, symptom);
    for (size_t i = 0; i < arrlenu(measured->findings); i++)
        if (is_same_race(symptom, &measured->findings[i]))
            uf_finding_evidence(joined, finding, "observed effect: %s",
                                measured->findings[i].message);
    const uf_finding *cause = NULL;
    for (size_t i = 0; i < arrlenu(checked->findings); i++) {
        const uf_finding *static_finding = &checked->findings[i];
        if (!belongs_with(static_finding, symptom))
            continue;
        if (!cause && *static_finding->cause && is_tested_cause(static_finding, symptom)) {
            cause = static_finding;
            state_cause(joined, finding, cause->cause);
            finding->bytes = cause->bytes;
            finding->component = cause->component;
            if (*cause->source.file)
                finding->source =
                    (uf_source_place){uf_arena_text(&joined->arena, cause->source.file),
                                      uf_arena_text(&joined->arena, cause->source.function)};
        }
        if (!strstr(finding->message, static_finding->message))
            uf_finding_evidence(joined, finding, "%s: %s", uf_kind_name(static_finding->kind),
                                static_finding->message);
        finding->repeats = UF_MAX(finding->repeats, static_finding->repeats);
    }
    if (!cause && *symptom->cause)
        state_cause(joined, finding, symptom->cause);
}

static void add_static_finding(uf_report *joined, const uf_finding *static_finding,
                               const uf_report *measured)
{
    for (size_t i = 0; i < arrlenu(measured->findings); i++)
        if (belongs_with(static_finding, &measured->findings[i]))
            return;
    uf_finding *finding = uf_report_adopt(joined, static_finding);
    for (size_t i = 0; i < arrlenu(measured->findings); i++)
        if (is_effect_of(static_finding, &measured->findings[i]))
            uf_finding_evidence(joined, finding, "observed effect: %s",
                                measured->findings[i].message);
}

static bool is_folded(const uf_finding *symptom, const uf_report *measured,
                      const uf_report *checked)
{
    for (size_t i = 0; i < arrlenu(checked->findings); i++)
        if (is_effect_of(&checked->findings[i], symptom))
            return true;
    // A wrong kernel in an earlier graph may well be nondeterministic.
    for (const uf_finding *earlier = measured->findings; earlier < symptom; earlier++)
        if ((symptom->kind == UF_NONDETERMINISTIC && is_mismatch(earlier)) ||
            is_same_race(earlier, symptom))
            return true;
    return false;
}

void uf_join_findings(const uf_report *measured, const uf_report *checked, uf_report *joined)
{
    size_t next = 0, checked_count = arrlenu(checked->findings);
    for (size_t i = 0; i < arrlenu(measured->findings); i++) {
        const uf_finding *symptom = &measured->findings[i];
        for (; next < checked_count && !comes_before(symptom, &checked->findings[next]); next++)
            add_static_finding(joined, &checked->findings[next], measured);
        if (!is_folded(symptom, measured, checked))
            add_symptom(joined, symptom, measured, checked);
    }
    for (; next < checked_count; next++)
        add_static_finding(joined, &checked->findings[next], measured);
}

void uf_drop_symptoms(uf_report *measured, const uf_report *checked)
{
    for (size_t k = 0; k < arrlenu(checked->findings); k++) {
        const uf_finding *static_finding = &checked->findings[k];
        for (size_t i = arrlenu(measured->findings); i-- > 0;) {
            const uf_finding *symptom = &measured->findings[i];
            if (is_effect_of(static_finding, symptom) ||
                (belongs_with(static_finding, symptom) && is_tested_cause(static_finding, symptom)))
                uf_report_remove(measured, i);
        }
    }
}

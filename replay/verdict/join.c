#include "replay/verdict/join.h"

#include "core/base/containers.h"

#include <string.h>

static bool is_mismatch(const uf_finding *finding)
{
    return finding->kind == UF_FUSION_MISMATCH || finding->kind == UF_KERNEL_MISMATCH;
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

static bool is_cause_of(const uf_finding *proof, const uf_finding *symptom)
{
    bool in_the_kernel = proof->kind == UF_FUSION_OVERLAP || proof->kind == UF_STALE_READ ||
                         proof->kind == UF_DOUBLE_RUN || proof->kind == UF_OUT_OF_BOUNDS;
    bool at_nodes =
        is_mismatch(symptom) || symptom->kind == UF_CRASH || symptom->kind == UF_OUT_OF_BOUNDS;
    return in_the_kernel && at_nodes && share_a_node(proof, symptom);
}

static bool is_damage_of(const uf_finding *proof, const uf_finding *symptom)
{
    bool races = proof->kind == UF_MISSING_BARRIER || proof->kind == UF_HOST_RACE ||
                 proof->kind == UF_FUSION_OVERLAP;
    if (symptom->kind == UF_NONDETERMINISTIC)
        return races && proof->graph <= symptom->graph;
    return proof->kind == UF_MISSING_BARRIER && is_mismatch(symptom) &&
           share_a_node(proof, symptom);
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

static bool comes_before(const uf_finding *a, const uf_finding *b)
{
    return a->graph != b->graph ? a->graph < b->graph : last_node(a) < last_node(b);
}

static void add_symptom(uf_report *joined, const uf_finding *symptom, const uf_report *proven)
{
    uf_finding *finding = uf_report_adopt(joined, symptom);
    for (size_t i = 0; i < arrlenu(proven->findings); i++) {
        const uf_finding *proof = &proven->findings[i];
        if (!is_cause_of(proof, symptom))
            continue;
        if (!*finding->cause && *proof->cause) {
            finding->cause = uf_arena_text(&joined->arena, proof->cause);
            finding->message =
                uf_arena_printf(&joined->arena, "%s, because %s", finding->message, proof->cause);
            finding->bytes = proof->bytes;
        }
        if (!strstr(finding->message, proof->message))
            uf_finding_evidence(joined, finding, "%s: %s", uf_kind_name(proof->kind),
                                proof->message);
        finding->repeats = UF_MAX(finding->repeats, proof->repeats);
    }
}

static void add_proof(uf_report *joined, const uf_finding *proof, const uf_report *measured)
{
    for (size_t i = 0; i < arrlenu(measured->findings); i++)
        if (is_cause_of(proof, &measured->findings[i]))
            return;
    uf_finding *finding = uf_report_adopt(joined, proof);
    for (size_t i = 0; i < arrlenu(measured->findings); i++)
        if (is_damage_of(proof, &measured->findings[i]))
            uf_finding_evidence(joined, finding, "it shows: %s", measured->findings[i].message);
}

static bool is_folded(const uf_finding *symptom, const uf_report *measured, const uf_report *proven)
{
    for (size_t i = 0; i < arrlenu(proven->findings); i++)
        if (is_damage_of(&proven->findings[i], symptom))
            return true;
    // A wrong kernel in an earlier graph may well be an unsteady one.
    for (const uf_finding *earlier = measured->findings; earlier < symptom; earlier++)
        if (symptom->kind == UF_NONDETERMINISTIC && is_mismatch(earlier))
            return true;
    return false;
}

void uf_join_findings(const uf_report *measured, const uf_report *proven, uf_report *joined)
{
    size_t next = 0, proofs = arrlenu(proven->findings);
    for (size_t i = 0; i < arrlenu(measured->findings); i++) {
        const uf_finding *symptom = &measured->findings[i];
        for (; next < proofs && !comes_before(symptom, &proven->findings[next]); next++)
            add_proof(joined, &proven->findings[next], measured);
        if (!is_folded(symptom, measured, proven))
            add_symptom(joined, symptom, proven);
    }
    for (; next < proofs; next++)
        add_proof(joined, &proven->findings[next], measured);
}

#include "core/report/sites.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_LISTED = 8 };

static bool starts_alike(const uf_finding *a, const uf_finding *b)
{
    size_t count = UF_MIN(arrlenu(a->nodes), arrlenu(b->nodes));
    for (size_t i = 0; i < count; i++)
        if (strcmp(a->nodes[i].op, b->nodes[i].op) != 0)
            return false;
    return count > 0;
}

static bool is_wrong_result(const uf_finding *finding)
{
    return finding->kind == UF_FUSION_MISMATCH || finding->kind == UF_KERNEL_MISMATCH;
}

static bool is_due_to_layout(const uf_finding *finding)
{
    return finding->placement == UF_PLACEMENT_CONFIRMED ||
           finding->placement == UF_PLACEMENT_AT_FAULT;
}

static bool is_same_fault(const uf_finding *a, const uf_finding *b)
{
    // Only a finding that recurs shows that later graphs are of the same model.
    if (is_due_to_layout(a) != is_due_to_layout(b) || (a->graph != b->graph && !a->repeats))
        return false;
    bool named = *a->kernel && *b->kernel, same_kernel = strcmp(a->kernel, b->kernel) == 0;
    // A harmful overlap need not change the result at every place.
    if (a->kind == UF_FUSION_MISMATCH && b->kind == UF_FUSION_OVERLAP)
        return starts_alike(a, b);
    // RMS_NORM+MUL and RMS_NORM+MUL+ROPE are variants of one shader, whatever their names.
    if (a->kind == UF_FUSION_MISMATCH && b->kind == UF_FUSION_MISMATCH)
        return starts_alike(a, b);
    if (is_wrong_result(a) && is_wrong_result(b) && named)
        return same_kernel && starts_alike(a, b);
    // An overlap is the fusion rule's doing, whichever kernel the types select.
    return uf_finding_same(a, b) && a->component == b->component &&
           (!named || same_kernel || a->kind == UF_FUSION_OVERLAP);
}

static const char *describe_site(uf_arena *arena, const uf_finding *kept, const uf_finding *other)
{
    // Leaves come last, and say less about the place than a node does.
    const uf_named_node *node = NULL;
    for (size_t i = 0; i < arrlenu(other->nodes); i++)
        node = !node || strcmp(other->nodes[i].op, "NONE") != 0 ? &other->nodes[i] : node;
    const char *ops = uf_finding_ops(arena, other);
    const char *graph = uf_arena_printf(arena, "graph %" PRIu64, other->graph);
    if (!node)
        return graph;
    bool alike = strcmp(ops, uf_finding_ops(arena, kept)) == 0, here = other->graph == kept->graph;
    return uf_arena_printf(arena, "%s%s'%s' (node %d%s%s)", alike ? "" : ops, alike ? "" : " ",
                           node->name, node->index, here ? "" : " of ", here ? "" : graph);
}

static void fold_into(uf_report *report, size_t *kept)
{
    const char *list = "", *previous = "";
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(report->findings);) {
        uf_finding *first = &report->findings[*kept], *other = &report->findings[i];
        bool may_fold = i > *kept || (i < *kept && other->kind == UF_FUSION_OVERLAP);
        if (!may_fold || !is_same_fault(first, other)) {
            i++;
            continue;
        }
        // Sites without a node have only their graph to tell them by.
        const char *site = describe_site(&report->arena, first, other);
        if (count++ < MOST_LISTED && strcmp(site, previous) != 0)
            list = uf_text_append(&report->arena, list, ", ", site);
        previous = site;
        first->repeats = UF_MAX(first->repeats, other->repeats);
        uf_report_remove(report, i);
        *kept -= i < *kept;
    }
    if (count)
        uf_finding_evidence(report, &report->findings[*kept], "the same at %zu more place%s: %s%s",
                            count, count == 1 ? "" : "s", list, count > MOST_LISTED ? ", ..." : "");
}

void uf_report_fold_sites(uf_report *report)
{
    // Mismatches go first, since they take in overlaps.
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < arrlenu(report->findings); i++)
            if ((report->findings[i].kind == UF_FUSION_OVERLAP) == pass)
                fold_into(report, &i);
}

#include "replay/worker/compare/mismatch.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <math.h>

static const char *coordinates(uf_arena *arena, const uf_tensor *tensor, uint64_t element)
{
    int dims = UF_MAX_DIMS;
    while (dims > 1 && tensor->ne[dims - 1] == 1)
        dims--;
    const char *text = "";
    for (int d = 0; d < dims; element /= (uint64_t)tensor->ne[d++])
        text = uf_arena_printf(arena, "%s%s%" PRIu64, text, d ? ", " : "",
                               element % (uint64_t)tensor->ne[d]);
    return text;
}

static uf_finding *add_finding(uf_report *report, const uf_slice *split, const uf_mismatch *m)
{
    const uf_difference *d = &m->difference;
    const char *label = uf_group_span_label(&report->arena, split->graph, &m->blamed);
    bool fused = m->blamed.count > 1;
    // What an overlap destroys is NaN on one run and finite on the next.
    if (!fused && !isfinite(d->got) && m->overlap.placement != UF_PLACEMENT_CONFIRMED)
        return uf_report_add(report, UF_NON_FINITE, split->step->number,
                             "%s gives %s where the reference is finite; %" PRIu64 " of %" PRIu64
                             " elements are wrong",
                             label, isnan(d->got) ? "NaN" : "infinity", d->wrong, d->compared);
    return uf_report_add(
        report, fused ? UF_FUSION_MISMATCH : UF_KERNEL_MISMATCH, split->step->number,
        "%s differs from %s by %s, in %" PRIu64 " of %" PRIu64 " elements", label,
        fused ? "unfused" : "the reference",
        isfinite(d->nmse) ? uf_arena_printf(&report->arena, "an NMSE of %.3g", d->nmse)
                          : "an infinite NMSE",
        d->wrong, d->compared);
}

static void add_overlap(uf_report *report, uf_finding *finding, const uf_graph *graph,
                        uf_overlap_test test)
{
    finding->placement = test.placement;
    // That the nodes of a group share bytes is usual, and nobody's suspect.
    bool inside =
        test.source >= finding->nodes[0].index && test.source <= arrlast(finding->nodes).index;
    if (test.placement == UF_PLACEMENT_UNTESTED ||
        (inside && test.placement == UF_PLACEMENT_IRRELEVANT))
        return;
    const char *result = uf_tensor_label(&report->arena, graph, test.result);
    const char *source = uf_tensor_label(&report->arena, graph, test.source);
    if (test.placement == UF_PLACEMENT_IRRELEVANT) {
        uf_finding_evidence(report, finding,
                            "%s overlaps %s, but the error stays when they are moved apart", result,
                            source);
        return;
    }
    finding->cause = finding->kind == UF_KERNEL_MISMATCH
                         ? uf_arena_printf(&report->arena, "it runs in place, over %s", source)
                         : uf_arena_printf(&report->arena, "%s overlaps %s", result, source);
    uf_finding_evidence(report, finding, "the result is right when it has memory of its own");
}

void uf_report_mismatch(uf_report *report, const uf_slice *split, const uf_mismatch *m)
{
    uf_arena *arena = &report->arena;
    const uf_difference *d = &m->difference;
    const uf_tensor *tensor = &split->graph->tensors[m->output];
    uf_finding *finding = add_finding(report, split, m);
    for (int32_t i = m->blamed.first; i < m->blamed.first + m->blamed.count; i++)
        uf_finding_node(report, finding, split->graph, i);
    finding->kernel = uf_arena_text(arena, m->blamed.kernel);
    finding->bytes = uf_tensor_range(tensor);
    finding->error = d->nmse;
    uf_finding_evidence(report, finding, "wrong elements of %s: from [%s] to [%s]",
                        uf_tensor_label(arena, split->graph, m->output),
                        coordinates(arena, tensor, d->first_wrong),
                        coordinates(arena, tensor, d->last_wrong));
    uf_finding_evidence(report, finding, "largest error at [%s]: got %.7g, expected %.7g",
                        coordinates(arena, tensor, d->worst), d->got, d->expected);
    uf_finding_evidence(
        report, finding,
        "both sides had the same inputs; a correct kernel stays under an NMSE of %.1g",
        m->tolerance.nmse);
    add_overlap(report, finding, split->graph, m->overlap);
    if (m->condition)
        uf_finding_evidence(report, finding, "%s", m->condition);
}

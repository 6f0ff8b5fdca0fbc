#include "core/report/report.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <string.h>

static UF_PRINTF(2, 0) char *clean_line(uf_report *report, const char *format, va_list args)
{
    return uf_text_clean(&report->arena, uf_arena_vprintf(&report->arena, format, args));
}

void uf_report_free(uf_report *report)
{
    while (arrlenu(report->findings))
        uf_report_remove(report, arrlenu(report->findings) - 1);
    arrfree(report->findings);
    arrfree(report->notes);
    arrfree(report->unexamined);
    arrfree(report->overrides);
    uf_arena_free(&report->arena);
}

uf_finding *uf_report_add(uf_report *report, uf_kind kind, uint64_t graph, const char *format, ...)
{
    static const uf_component components[] = {
#define X(id, name, component) UF_IN_##component,
        UF_FINDING_KINDS(X)
#undef X
    };
    uf_finding finding = {.kind = kind, .graph = graph, .cause = "", .next = "", .kernel = ""};
    finding.component = components[kind];
    finding.source = (uf_source_place){"", ""};
    finding.signature = finding.title = "";
    va_list args;
    va_start(args, format);
    finding.message = clean_line(report, format, args);
    va_end(args);
    arrput(report->findings, finding);
    return &arrlast(report->findings);
}

static void add_node(uf_report *report, uf_finding *finding, uf_named_node node)
{
    node.name = uf_arena_text(&report->arena, node.name);
    node.op = uf_arena_text(&report->arena, node.op);
    arrput(finding->nodes, node);
}

void uf_finding_node(uf_report *report, uf_finding *finding, const uf_graph *graph, int32_t index)
{
    const uf_tensor *tensor = &graph->tensors[index];
    add_node(report, finding, (uf_named_node){index, tensor->name, tensor->op_name});
}

void uf_finding_evidence(uf_report *report, uf_finding *finding, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *line = clean_line(report, format, args);
    va_end(args);
    arrput(finding->evidence, line);
}

uf_finding *uf_report_adopt(uf_report *report, const uf_finding *finding)
{
    uf_finding *copy = uf_report_add(report, finding->kind, finding->graph, "%s", finding->message);
    copy->cause = uf_arena_text(&report->arena, finding->cause);
    copy->title = uf_arena_text(&report->arena, finding->title ? finding->title : "");
    copy->next = uf_arena_text(&report->arena, finding->next);
    copy->kernel = uf_arena_text(&report->arena, finding->kernel);
    copy->component = finding->component;
    copy->placement = finding->placement;
    copy->signature = uf_arena_text(&report->arena, finding->signature);
    copy->source.file = uf_arena_text(&report->arena, finding->source.file);
    copy->source.function = uf_arena_text(&report->arena, finding->source.function);
    copy->bytes = finding->bytes;
    copy->error = finding->error;
    copy->repeats = finding->repeats;
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        add_node(report, copy, finding->nodes[i]);
    for (size_t i = 0; i < arrlenu(finding->evidence); i++)
        uf_finding_evidence(report, copy, "%s", finding->evidence[i]);
    return copy;
}

void uf_report_remove(uf_report *report, size_t index)
{
    arrfree(report->findings[index].nodes);
    arrfree(report->findings[index].evidence);
    arrdel(report->findings, index);
}

static void add_once(const char ***lines, const char *line)
{
    for (size_t i = 0; i < arrlenu(*lines); i++)
        if (strcmp((*lines)[i], line) == 0)
            return;
    arrput(*lines, line);
}

void uf_report_note(uf_report *report, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_once(&report->notes, clean_line(report, format, args));
    va_end(args);
}

void uf_report_unexamined(uf_report *report, uf_gap_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    uf_gap gap = {kind, clean_line(report, format, args)};
    va_end(args);
    if (kind == UF_GAP_INCONCLUSIVE)
        add_once(&report->notes, gap.text);
    for (size_t i = 0; i < arrlenu(report->unexamined); i++) {
        if (strcmp(report->unexamined[i].text, gap.text) == 0) {
            report->unexamined[i].kind = UF_MAX(report->unexamined[i].kind, kind);
            return;
        }
    }
    arrput(report->unexamined, gap);
}

void uf_report_limit(uf_report *report, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *line = clean_line(report, format, args);
    va_end(args);
    add_once(&report->notes, line);
    uf_report_unexamined(report, UF_GAP_LIMIT, "%s", line);
}

void uf_report_override(uf_report *report, const char *setting)
{
    add_once(&report->overrides, uf_text_clean(&report->arena, setting));
}

void uf_report_made_up(uf_report *report, bool random_weights)
{
    report->made_up |= random_weights;
    if (random_weights)
        uf_report_unexamined(
            report, UF_GAP_LIMIT,
            "the weights, and any data that the trace lacks, are made up, so whatever "
            "depends on the real values may not show");
}

void uf_report_adopt_notes(uf_report *report, const uf_report *from)
{
    report->made_up |= from->made_up;
    for (size_t i = 0; i < arrlenu(from->notes); i++)
        uf_report_note(report, "%s", from->notes[i]);
    for (size_t i = 0; i < arrlenu(from->unexamined); i++)
        uf_report_unexamined(report, from->unexamined[i].kind, "%s", from->unexamined[i].text);
    for (size_t i = 0; i < arrlenu(from->overrides); i++)
        uf_report_override(report, from->overrides[i]);
}

const char *uf_report_doubt(const uf_report *report)
{
    for (size_t i = 0; i < arrlenu(report->unexamined); i++)
        if (report->unexamined[i].kind == UF_GAP_INCONCLUSIVE)
            return report->unexamined[i].text;
    return NULL;
}

uf_status uf_report_status(const uf_report *report)
{
    return arrlenu(report->findings) ? UF_FOUND : uf_report_doubt(report) ? UF_CANNOT_RUN : UF_OK;
}

bool uf_finding_same(const uf_finding *a, const uf_finding *b)
{
    if (a->kind != b->kind || strcmp(a->signature, b->signature) != 0)
        return false;
    // A message about a pipeline comes once, for whichever nodes need it first.
    if (a->kind == UF_VALIDATION)
        return true;
    if (arrlenu(a->nodes) != arrlenu(b->nodes))
        return false;
    for (size_t i = 0; i < arrlenu(a->nodes); i++)
        if (strcmp(a->nodes[i].op, b->nodes[i].op) != 0)
            return false;
    return true;
}

// Graphs of other batch sizes hold the same nodes at other indices, so a name counts too.
static bool is_repeat(const uf_finding *first, const uf_finding *later)
{
    if (first->graph == later->graph || !uf_finding_same(first, later))
        return false;
    for (size_t i = 0; i < arrlenu(first->nodes); i++) {
        const uf_named_node *a = &first->nodes[i], *b = &later->nodes[i];
        if (a->index != b->index && (!*a->name || strcmp(a->name, b->name) != 0))
            return false;
    }
    return arrlenu(first->nodes) > 0 || strcmp(first->message, later->message) == 0;
}

void uf_report_fold_repeats(uf_report *report)
{
    for (size_t first = 0; first < arrlenu(report->findings); first++) {
        for (size_t later = arrlenu(report->findings) - 1; later > first; later--) {
            if (is_repeat(&report->findings[first], &report->findings[later])) {
                report->findings[first].repeats += 1 + report->findings[later].repeats;
                uf_report_remove(report, later);
            }
        }
    }
}

const char *uf_kind_name(uf_kind kind)
{
    static const char *const names[] = {
#define X(id, name, component) name,
        UF_FINDING_KINDS(X)
#undef X
    };
    return names[kind];
}

const char *uf_component_name(uf_component component)
{
    static const char *const names[] = {
#define X(id, name) name,
        UF_COMPONENTS(X)
#undef X
    };
    return names[component];
}

char *uf_finding_ops(uf_arena *arena, const uf_finding *finding)
{
    char *ops = uf_arena_text(arena, "");
    for (size_t i = 0; i < arrlenu(finding->nodes); i++)
        ops = uf_text_append(arena, ops, "+", finding->nodes[i].op);
    return ops;
}

char *uf_join_ops(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count)
{
    char *ops = uf_arena_text(arena, "");
    for (int32_t k = 0; k < count; k++)
        ops = uf_text_append(arena, ops, "+", graph->tensors[first + k].op_name);
    return ops;
}

char *uf_tensor_label(uf_arena *arena, const uf_graph *graph, int32_t index)
{
    const uf_tensor *tensor = &graph->tensors[index];
    if (index >= graph->node_count)
        return *tensor->name ? uf_arena_printf(arena, "'%s'", tensor->name)
                             : uf_arena_printf(arena, "leaf %d", index);
    return *tensor->name
               ? uf_arena_printf(arena, "%s '%s' (node %d)", tensor->op_name, tensor->name, index)
               : uf_arena_printf(arena, "%s (node %d)", tensor->op_name, index);
}

#include "core/report/output.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *uf_finding_culprit(uf_arena *arena, const uf_finding *finding)
{
    static const char *const names[UF_COMPONENT_COUNT] = {
        [UF_IN_UNKNOWN] = "",
        [UF_IN_KERNEL] = "the kernel",
        [UF_IN_FUSION] = "the backend's fusion",
        [UF_IN_OPTIMIZER] = "the graph optimiser",
        [UF_IN_ALLOCATOR] = "the allocator",
        [UF_IN_SCHEDULER] = "the scheduler",
        [UF_IN_SYNCHRONIZATION] = "the backend's synchronisation",
        [UF_IN_PROGRAM] = "the program that calls ggml",
        [UF_IN_MODEL] = "the model's data",
    };
    const char *name = names[finding->component];
    uf_source_place at = finding->source;
    return uf_arena_printf(arena, "%s%s%s%s%s", name, *name && *at.file ? "; start at " : "",
                           at.function, *at.function ? " in " : "", at.file);
}

static bool is_unexamined(const uf_report *report, const char *note)
{
    for (size_t i = 0; i < arrlenu(report->unexamined); i++)
        if (strcmp(report->unexamined[i].text, note) == 0)
            return true;
    return false;
}

void uf_report_print(const uf_report *report, FILE *out)
{
    uf_arena arena = {0};
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        const uf_finding *finding = &report->findings[i];
        fprintf(out, "%s: graph %" PRIu64 ": %s\n", uf_kind_name(finding->kind), finding->graph,
                finding->message);
        for (size_t line = 0; line < arrlenu(finding->evidence); line++)
            fprintf(out, "    %s\n", finding->evidence[line]);
        if (finding->repeats)
            fprintf(out, "    again in %" PRIu64 " more graph%s\n", finding->repeats,
                    uf_plural(finding->repeats));
        const char *culprit = uf_finding_culprit(&arena, finding);
        if (*culprit)
            fprintf(out, "    fix: %s\n", culprit);
        if (*finding->next)
            fprintf(out, "    next: %s\n", finding->next);
        fputc('\n', out);
    }
    for (size_t i = 0; i < arrlenu(report->notes); i++)
        if (!is_unexamined(report, report->notes[i]))
            fprintf(out, "note: %s\n", report->notes[i]);
    for (size_t i = 0; i < arrlenu(report->unexamined); i++)
        fprintf(out, "%s: %s\n",
                report->unexamined[i].kind == UF_GAP_LIMIT ? "note" : "not examined",
                report->unexamined[i].text);
    uf_arena_free(&arena);
}

void uf_report_print_verdict(const uf_report *report, const char *none, const char *scope,
                             FILE *out)
{
    size_t count = arrlenu(report->findings);
    if (count)
        fprintf(out, "%zu finding%s%s", count, uf_plural(count), scope);
    else if (uf_report_doubt(report))
        fprintf(out, "inconclusive%s: %s", scope, uf_report_doubt(report));
    else
        fprintf(out, "%s%s", none, scope);
    fputs(report->made_up ? ", on made-up data" : "", out);
    for (size_t i = 0; i < arrlenu(report->overrides); i++)
        fprintf(out, "%s %s", i ? "" : ", with", report->overrides[i]);
    fputs(arrlenu(report->overrides) ? " from the environment\n" : "\n", out);
}

json_t *uf_json_text(const char *text)
{
    uf_arena arena = {0};
    json_t *string = json_string(uf_text_clean(&arena, text));
    uf_arena_free(&arena);
    return string;
}

json_t *uf_json_number(double value)
{
    return json_real(isfinite(value) ? value : DBL_MAX);
}

const char *uf_json_as_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

uint64_t uf_json_as_count(const json_t *value)
{
    return (uint64_t)json_integer_value(value);
}

const char *uf_json_text_in(const json_t *object, const char *key)
{
    return uf_json_as_text(json_object_get(object, key));
}

uint64_t uf_json_count_in(const json_t *object, const char *key)
{
    return uf_json_as_count(json_object_get(object, key));
}

json_t *uf_json_texts(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, uf_json_text(texts[i]));
    return array;
}

static const char *const placements[UF_PLACEMENT_COUNT] = {"untested", "at-fault", "confirmed",
                                                           "irrelevant"};

static json_t *finding_to_json(const uf_finding *finding)
{
    json_t *nodes = json_array();
    for (size_t i = 0; i < arrlenu(finding->nodes); i++) {
        const uf_named_node *node = &finding->nodes[i];
        json_array_append_new(nodes,
                              json_pack("{si so so}", "index", node->index, "name",
                                        uf_json_text(node->name), "op", uf_json_text(node->op)));
    }
    json_t *object =
        json_pack("{ss sI so so so so so so s{sI sI sI} so sI}", "kind",
                  uf_kind_name(finding->kind), "graph", (json_int_t)finding->graph, "nodes", nodes,
                  "message", uf_json_text(finding->message), "cause", uf_json_text(finding->cause),
                  "evidence", uf_json_texts(finding->evidence, arrlenu(finding->evidence)), "next",
                  uf_json_text(finding->next), "kernel", uf_json_text(finding->kernel), "bytes",
                  "buffer", (json_int_t)finding->bytes.buffer, "offset",
                  (json_int_t)finding->bytes.offset, "size", (json_int_t)finding->bytes.size,
                  "nmse", uf_json_number(finding->error), "repeats", (json_int_t)finding->repeats);
    json_object_set_new(object, "component", json_string(uf_component_name(finding->component)));
    json_object_set_new(object, "placement", json_string(placements[finding->placement]));
    json_object_set_new(object, "signature", uf_json_text(finding->signature));
    uf_arena arena = {0};
    json_object_set_new(object, "title", uf_json_text(uf_finding_title(&arena, finding)));
    uf_arena_free(&arena);
    uf_source_place at = finding->source;
    if (*at.file)
        json_object_set_new(object, "source",
                            json_pack("{so so}", "file", uf_json_text(at.file), "function",
                                      uf_json_text(at.function)));
    return object;
}

void uf_report_to_json(const uf_report *report, json_t *object)
{
    json_t *findings = json_array();
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        json_array_append_new(findings, finding_to_json(&report->findings[i]));
    json_object_set_new(object, "findings", findings);
    json_object_set_new(object, "notes", uf_json_texts(report->notes, arrlenu(report->notes)));
    json_t *unexamined = json_array(), *inconclusive = json_array();
    for (size_t i = 0; i < arrlenu(report->unexamined); i++) {
        json_array_append_new(unexamined, uf_json_text(report->unexamined[i].text));
        if (report->unexamined[i].kind == UF_GAP_INCONCLUSIVE)
            json_array_append_new(inconclusive, uf_json_text(report->unexamined[i].text));
    }
    json_object_set_new(object, "unexamined", unexamined);
    json_object_set_new(object, "inconclusive", inconclusive);
    if (report->made_up)
        json_object_set_new(object, "random_weights", json_true());
}

void uf_report_verdict_to_json(const uf_report *report, json_t *object)
{
    uf_status status = uf_report_status(report);
    const char *verdict = status == UF_FOUND ? "fault" : status == UF_OK ? "clean" : "inconclusive";
    json_object_set_new(object, "verdict", json_string(verdict));
    uf_report_to_json(report, object);
    json_object_set_new(object, "overrides",
                        uf_json_texts(report->overrides, arrlenu(report->overrides)));
}

static const char *text_of(uf_report *report, const json_t *value)
{
    return uf_text_clean(&report->arena, uf_json_as_text(value));
}

static bool finding_from_json(uf_report *report, const json_t *object)
{
    const char *name = text_of(report, json_object_get(object, "kind"));
    uf_kind kind = 0;
    while (kind < UF_KIND_COUNT && strcmp(uf_kind_name(kind), name) != 0)
        kind++;
    if (kind == UF_KIND_COUNT)
        return false;
    uf_finding *finding = uf_report_add(report, kind, uf_json_count_in(object, "graph"), "%s",
                                        text_of(report, json_object_get(object, "message")));
    finding->cause = text_of(report, json_object_get(object, "cause"));
    finding->next = text_of(report, json_object_get(object, "next"));
    finding->kernel = text_of(report, json_object_get(object, "kernel"));
    for (uf_component component = 0; component < UF_COMPONENT_COUNT; component++)
        if (strcmp(uf_component_name(component), uf_json_text_in(object, "component")) == 0)
            finding->component = component;
    for (uf_placement placement = 0; placement < UF_PLACEMENT_COUNT; placement++)
        if (strcmp(placements[placement], uf_json_text_in(object, "placement")) == 0)
            finding->placement = placement;
    finding->signature = text_of(report, json_object_get(object, "signature"));
    const json_t *source = json_object_get(object, "source");
    finding->source = (uf_source_place){text_of(report, json_object_get(source, "file")),
                                        text_of(report, json_object_get(source, "function"))};
    const json_t *bytes = json_object_get(object, "bytes");
    finding->bytes = (uf_range){(uint32_t)uf_json_count_in(bytes, "buffer"),
                                uf_json_count_in(bytes, "offset"), uf_json_count_in(bytes, "size")};
    finding->error = json_number_value(json_object_get(object, "nmse"));
    finding->repeats = uf_json_count_in(object, "repeats");

    const json_t *nodes = json_object_get(object, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *item = json_array_get(nodes, i);
        uf_named_node node = {(int32_t)uf_json_count_in(item, "index"),
                              text_of(report, json_object_get(item, "name")),
                              text_of(report, json_object_get(item, "op"))};
        arrput(finding->nodes, node);
    }
    // One that was made from the nodes has to follow them if they change.
    const char *title = text_of(report, json_object_get(object, "title"));
    if (strcmp(title, uf_finding_title(&report->arena, finding)) != 0)
        finding->title = title;
    const json_t *evidence = json_object_get(object, "evidence");
    for (size_t i = 0; i < json_array_size(evidence); i++)
        uf_finding_evidence(report, finding, "%s", text_of(report, json_array_get(evidence, i)));
    return true;
}

static void gaps_from_json(uf_report *report, const json_t *list, uf_gap_kind kind)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        uf_report_unexamined(report, kind, "%s", text_of(report, json_array_get(list, i)));
}

bool uf_report_from_json(uf_report *report, json_t *object, uf_error *error)
{
    const json_t *findings = json_object_get(object, "findings");
    const json_t *notes = json_object_get(object, "notes");
    if (!json_is_array(findings))
        return uf_fail(error, UF_BAD_INPUT, "the report has no list of findings");
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (!finding_from_json(report, json_array_get(findings, i)))
            return uf_fail(error, UF_BAD_INPUT, "finding %zu of the report has an unknown kind", i);
    for (size_t i = 0; i < json_array_size(notes); i++)
        uf_report_note(report, "%s", text_of(report, json_array_get(notes, i)));
    gaps_from_json(report, json_object_get(object, "unexamined"), UF_GAP_LIMIT);
    gaps_from_json(report, json_object_get(object, "inconclusive"), UF_GAP_INCONCLUSIVE);
    return true;
}

// Sorts the layer's messages into faults and noise.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "replay/protocol/validation_log.h"
#include "replay/verdict/validation.h"

#include <string.h>

enum { MAX_TEXT = 600 };

typedef struct message {
    uint64_t graph;
    const char *id, *text;
    const char *rule;     // what the specification says, or ""
    const char *kernel;   // or ""
    int32_t first, count; // the nodes that were running, if a probe has said so
} message;

// What a layer says about features that are newer than itself.
static const char *const newer[] = {
    "unknown VkStructureType",
    "not supported by this layer",
    "does not fall within the begin..end range",
    "flag bits that are not recognized",
    NULL,
};
static const char *const newer_spirv[] = {
    "Invalid capability operand",
    "Invalid SPIR-V binary version",
    "Unhandled OpCapability",
    "is not supported by Vulkan",
    NULL,
};
// Parts of the ids of rules on shaders. A layer that could not parse one misjudges these.
static const char *const shader_rules[] = {
    "ShaderModule", "ShaderStage", "Spirv", "-Shader-", "VkSpecialization", NULL,
};

static bool mentions(const char *text, const char *const *words)
{
    while (*words && !strstr(text, *words))
        words++;
    return *words;
}

// `text` up to `stop`, as one line.
static char *one_line(uf_arena *arena, const char *text, const char *stop)
{
    const char *end = strstr(text, stop);
    size_t size = end ? (size_t)(end - text) : strlen(text), length = 0;
    char *line = UF_NEW(arena, char, size + 1);
    for (size_t i = 0; i < size; i++)
        if (!strchr(" \t\r\n", text[i]))
            line[length++] = text[i];
        else if (length && line[length - 1] != ' ')
            line[length++] = ' ';
    return uf_text_clean_n(arena, line, length - (length && line[length - 1] == ' '));
}

// Layers print a named pipeline as "VkPipeline 0x1b[name]".
static const char *kernel_in(uf_arena *arena, const char *text)
{
    for (const char *at = text; (at = strstr(at, "VkPipeline 0x")); at++) {
        const char *end = at + strlen("VkPipeline ");
        end += strspn(end, "0123456789abcdefx");
        if (*end == '[')
            return uf_text_clean_n(arena, end + 1, strcspn(end + 1, "]"));
    }
    return "";
}

// `entry` is "ID ] ... MessageID = 0x1f | text The Vulkan spec states: rule (link) Objects: ...".
static message parse_entry(uf_arena *arena, char *entry, uint64_t graph)
{
    const char *states = "The Vulkan spec states: ", *number = "MessageID = ";
    message parsed = {graph, one_line(arena, entry, " ]"), "", "",
                      .kernel = kernel_in(arena, entry)};
    char *objects = strstr(entry, "Objects: ");
    if (objects)
        *objects = '\0';
    const char *text = strstr(entry, number), *rule = strstr(entry, states);
    text = text ? text + strlen(number) : entry;
    text += strspn(text, "0123456789abcdefx");
    parsed.text = one_line(arena, text + strspn(text, " |\n"), states);
    parsed.rule = rule ? one_line(arena, rule + strlen(states), "(http") : "";
    return parsed;
}

static message parse_nodes(uf_arena *arena, const char *line)
{
    char *rest;
    message running = {.first = (int32_t)strtol(line, &rest, 10)};
    running.count = (int32_t)strtol(rest, &rest, 10);
    running.kernel = one_line(arena, rest, "\n");
    return running;
}

static message *parse_log(uf_arena *arena, const char *log)
{
    const char *opening = "Validation Error: [ ";
    message *messages = NULL;
    uint64_t graph = 0;
    char *entry = NULL;
    message running = {.kernel = ""};
    for (bool more = true; more;) {
        size_t length = strcspn(log, "\n");
        const char *start = uf_find_bytes(log, length, opening, strlen(opening));
        bool mark = uf_starts_with(log, UF_LOG_MARK);
        bool nodes = uf_starts_with(log, UF_LOG_NODES);
        more = *log;
        if (arrlenu(entry) && (start || mark || nodes || !more)) {
            arrput(entry, '\0');
            message parsed = parse_entry(arena, entry, graph);
            parsed.first = running.first;
            parsed.count = running.count;
            parsed.kernel = *parsed.kernel ? parsed.kernel : running.kernel;
            arrput(messages, parsed);
            arrclear(entry);
        }
        if (mark)
            graph = strtoull(log + strlen(UF_LOG_MARK), NULL, 10);
        if (nodes)
            running = parse_nodes(arena, log + strlen(UF_LOG_NODES));
        const char *from = start ? start + strlen(opening) : log;
        log += length + (log[length] != '\0');
        if ((start || arrlenu(entry)) && log > from)
            memcpy(arraddnptr(entry, log - from), from, log - from);
    }
    arrfree(entry);
    return messages;
}

static bool names_kernel(const uf_finding *finding, const char *kernel)
{
    bool named = strcmp(finding->kernel, kernel) == 0 || strstr(finding->message, kernel);
    for (size_t i = 0; i < arrlenu(finding->evidence); i++)
        named |= strstr(finding->evidence[i], kernel) != NULL;
    return named;
}

// The layer compares whole descriptor ranges. Returns the index of the finding that shows the same
// hazard in the exact bytes, or -1.
static ptrdiff_t find_static_finding(const uf_report *exact, const message *hazard)
{
    for (ptrdiff_t i = 0; exact && i < arrlen(exact->findings); i++) {
        const uf_finding *finding = &exact->findings[i];
        if (finding->kind == UF_MISSING_BARRIER &&
            (finding->graph == hazard->graph ||
             (finding->repeats && finding->graph < hazard->graph)) &&
            names_kernel(finding, hazard->kernel))
            return i;
    }
    return -1;
}

static void add_finding(uf_report *report, const message *logged)
{
    uf_finding *finding = uf_report_add(
        report, UF_VALIDATION, logged->graph, "%s: %s", logged->id,
        uf_text_clean_n(&report->arena, logged->text, uf_length_within(logged->text, MAX_TEXT)));
    finding->kernel = uf_arena_text(&report->arena, logged->kernel);
    finding->signature = uf_arena_text(&report->arena, logged->id);
    if (*logged->rule)
        uf_finding_evidence(report, finding, "the specification says: %s", logged->rule);
}

static void add_confirmation(uf_report *report, const message *hazard, const uf_finding *proof)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        if (strcmp(report->findings[i].message, proof->message) == 0)
            uf_finding_evidence(report, &report->findings[i], "the validation layer agrees: %s%s%s",
                                hazard->id, *hazard->kernel ? " in kernel " : "", hazard->kernel);
}

static uf_validation_summary sort_messages(uf_arena *arena, const message *messages,
                                           const uf_report *exact, uf_report *report)
{
    bool unparsed = false;
    for (size_t i = 0; i < arrlenu(messages); i++)
        unparsed |= mentions(messages[i].text, newer_spirv);
    struct {
        char *key;
        bool value;
    } *reported = NULL;
    uf_validation_summary counts = {0};
    for (size_t i = 0; i < arrlenu(messages); i++) {
        const message *logged = &messages[i];
        bool hazard = uf_starts_with(logged->id, "SYNC-");
        ptrdiff_t static_finding = hazard ? find_static_finding(exact, logged) : -1;
        if (hazard && static_finding < 0) {
            counts.spurious++;
        } else if (mentions(logged->text, newer) || mentions(logged->text, newer_spirv) ||
                   (unparsed && mentions(logged->id, shader_rules))) {
            counts.newer++;
        } else {
            counts.errors++;
            char *key = hazard ? uf_arena_printf(arena, "finding %td", static_finding)
                               : uf_arena_printf(arena, "%s %s", logged->id, logged->kernel);
            if (shgeti(reported, key) < 0 && hazard)
                add_confirmation(report, logged, &exact->findings[static_finding]);
            else if (shgeti(reported, key) < 0)
                add_finding(report, logged);
            shput(reported, key, true);
        }
    }
    shfree(reported);
    return counts;
}

static void add_notes(const uf_validation *validation, uf_validation_summary counts,
                      bool commands_known, uf_report *report)
{
    if (validation->wanted && !validation->path)
        uf_report_limit(report, "nothing was validated: the Vulkan validation layer is missing; %s",
                        uf_platform.validation_source);
    if (validation->wanted && validation->path && !counts.enabled)
        uf_report_limit(report,
                        "nothing was validated: the run used no Vulkan device, or the validation "
                        "layer of %s did not load",
                        validation->path);
    if (counts.newer)
        uf_report_note(report,
                       "validation layer %s is older than structures, extensions or SPIR-V in use; "
                       "%zu message%s about them ignored",
                       validation->version, counts.newer, uf_plural(counts.newer));
    if (counts.spurious)
        uf_report_note(report, "%zu synchronisation message%s ignored: %s", counts.spurious,
                       uf_plural(counts.spurious),
                       commands_known
                           ? "descriptor ranges overlap, but the bytes in use do not"
                           : "the commands were not observed, so their bytes are unknown");
}

uf_validation_summary uf_validation_conclude(const uf_validation *validation,
                                             const uf_report *exact, uf_report *report)
{
    uf_arena arena = {0};
    const char *log =
        validation->log ? uf_read_file(&arena, validation->log, NULL, &(uf_error){0}) : NULL;
    message *messages = log ? parse_log(&arena, log) : NULL;
    uf_validation_summary summary = sort_messages(&arena, messages, exact, report);
    summary.enabled = log && (arrlenu(messages) || strstr(log, "Validation Information: ["));
    summary.path = validation->path;
    summary.version = validation->version;
    add_notes(validation, summary, exact, report);
    arrfree(messages);
    uf_arena_free(&arena);
    return summary;
}

static void place(uf_report *report, uf_finding *finding, const message *logged,
                  const uf_graph *graph)
{
    uf_arena *arena = &report->arena;
    int32_t last = logged->first + logged->count - 1;
    for (int32_t i = logged->first; i <= last; i++)
        uf_finding_node(report, finding, graph, i);
    finding->kernel = uf_arena_text(arena, logged->kernel);
    const char *nodes = logged->count == 1
                            ? uf_tensor_label(arena, graph, last)
                            : uf_arena_printf(arena, "%s (nodes %d to %d)",
                                              uf_finding_ops(arena, finding), logged->first, last);
    finding->message =
        uf_arena_printf(arena, "%s%s%s: %s", nodes, *logged->kernel ? " in kernel " : "",
                        logged->kernel, finding->message);
}

void uf_validation_place(const char *const *environment, const uf_step *step, uf_report *report)
{
    uf_arena arena = {0};
    const char *path = uf_validation_log_of(environment);
    const char *log = path ? uf_read_file(&arena, path, NULL, &(uf_error){0}) : NULL;
    message *messages = log ? parse_log(&arena, log) : NULL;
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        uf_finding *finding = &report->findings[i];
        for (size_t k = 0; finding->kind == UF_VALIDATION && k < arrlenu(messages); k++) {
            const message *logged = &messages[k];
            if (!finding->nodes && finding->graph == step->number &&
                logged->graph == step->number && logged->first >= 0 && logged->count > 0 &&
                logged->count <= step->graph->node_count - logged->first &&
                strcmp(logged->id, finding->signature) == 0 &&
                (!*finding->kernel || strcmp(finding->kernel, logged->kernel) == 0))
                place(report, finding, logged, step->graph);
        }
    }
    arrfree(messages);
    uf_arena_free(&arena);
}

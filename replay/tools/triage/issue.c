#include "replay/tools/triage/issue.h"

#include "core/backends/switches.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/trace/gguf.h"
#include "replay/tools/triage/public.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_EVIDENCE = 6, MOST_OTHERS = 3, MOST_NOTES = 8 };

typedef struct page {
    uf_arena arena;
    const uf_catalog *catalog;
    char *text; // an stb_ds array
} page;

UF_PRINTF(2, 3) static void say(page *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = uf_arena_vprintf(&p->arena, format, args);
    va_end(args);
    for (; *text; text++)
        arrput(p->text, *text);
}

static const char *shareable(page *p, const char *text)
{
    return uf_text_clean(&p->arena, uf_public_text(&p->arena, p->catalog, text));
}

// Text that Markdown shows as it is: no markup, link, HTML, mention or issue number.
static const char *plain(page *p, const char *text)
{
    text = shareable(p, text);
    char *escaped = uf_arena_alloc(&p->arena, 2 * strlen(text) + 1, 1), *out = escaped;
    for (const char *c = text; *c; c++) {
        bool inside_word =
            *c == '_' && c > text && c[1] && !strchr(" '_", c[-1]) && !strchr(" '_", c[1]);
        if (strchr("\\`*_[]<>&|~@#$", *c) && !inside_word)
            *out++ = '\\';
        *out++ = *c;
    }
    return escaped;
}

// The types of the weights in the first graph, or of all its leaves if the program marks no
// weights.
static const char *weight_types(page *p, uf_trace *trace, bool marked)
{
    const char *list = "";
    uf_step step = {0};
    bool read = uf_trace_step(trace, 0, &step, &(uf_error){0});
    for (int32_t i = read ? step.graph->node_count : 0; read && i < step.graph->tensor_count; i++) {
        const uf_tensor *leaf = &step.graph->tensors[i];
        const uf_buffer *buffer = uf_find_buffer(p->catalog, uf_tensor_range(leaf).buffer);
        const char *item = uf_arena_printf(&p->arena, ", %s,", leaf->type.name);
        if ((!marked || (buffer && buffer->usage == UF_USAGE_WEIGHTS)) &&
            !strstr(uf_arena_printf(&p->arena, "%s,", list), item))
            list = uf_arena_printf(&p->arena, "%s, %s", list, leaf->type.name);
    }
    uf_step_free(&step);
    return *list ? list + 2 : list;
}

static void say_models(page *p, uf_trace *trace)
{
    const uf_catalog *c = p->catalog;
    for (uint32_t i = 0; i < c->model_count; i++) {
        uf_gguf *gguf = uf_gguf_open(c->models[i].path, &(uf_error){0});
        const char *architecture = gguf ? uf_gguf_architecture(&p->arena, gguf) : "";
        say(p, "%s%s (%s%s%s)", i ? ", " : "- **Model:** ",
            plain(p, uf_base_name(c->models[i].path)), plain(p, architecture),
            *architecture ? ", " : "", uf_text_size(&p->arena, c->models[i].size));
        uf_gguf_close(gguf);
    }
    const char *types = weight_types(p, trace, true);
    if (*types)
        say(p, "%s weights in %s\n", c->model_count ? ";" : "- **Model:**", plain(p, types));
    else
        say(p, "%s- **Types:** %s\n", c->model_count ? "\n" : "",
            plain(p, weight_types(p, trace, false)));
}

static void say_environment(page *p, const uf_issue *issue)
{
    const uf_catalog *c = p->catalog;
    for (uint32_t i = 0; i < c->device_count; i++)
        say(p, "- **Device:** %s\n- **Driver:** %s\n", plain(p, c->devices[i].name),
            plain(p, c->devices[i].driver));
    if (c->device_count == 0)
        say(p, "- **Device:** no Vulkan or CUDA device was used, so fusions were not checked\n");
    say(p, "- **Build:** %s %s, commit %s\n", plain(p, c->build.name), plain(p, c->build.version),
        plain(p, c->build.commit));
    say_models(p, issue->trace);
    say(p, "- **Command:** %s\n", plain(p, uf_public_command(&p->arena, &c->header)));
    say(p, "- **Run:** %" PRIu64 " graph%s; ", issue->summary->graphs,
        uf_plural(issue->summary->graphs));
    if (issue->ending.kind != UF_EXITED)
        say(p, "ended by %s\n", issue->ending.name);
    else
        say(p, "exit status %d\n", issue->ending.code);
    for (uint32_t i = 0; i < c->header.switch_count; i++)
        say(p, "%s%s%s", i ? " " : "- **Switches:** ",
            plain(p, uf_public_setting(&p->arena, c->header.switches[i])),
            i + 1 < c->header.switch_count ? "" : "\n");
}

// An indented block is shown literally, whatever it holds.
static void say_findings(page *p, const uf_report *report)
{
    const uf_finding *first = report->findings;
    say(p, "\n### Finding\n\n    %s: graph %" PRIu64 ": %s\n", uf_kind_name(first->kind),
        first->graph, shareable(p, first->message));
    for (size_t i = 0; i < UF_MIN(arrlenu(first->evidence), (size_t)MOST_EVIDENCE); i++)
        say(p, "      %s\n", shareable(p, first->evidence[i]));
    if (first->repeats)
        say(p, "      again in %" PRIu64 " more graph%s\n", first->repeats,
            uf_plural(first->repeats));
    const char *culprit = uf_finding_culprit(&p->arena, first);
    if (*culprit)
        say(p, "\nWhat to fix: %s.\n", plain(p, culprit));
    size_t others = arrlenu(report->findings) - 1;
    for (size_t i = 1; i <= UF_MIN(others, (size_t)MOST_OTHERS); i++)
        say(p, "%s%s (%s)", i == 1 ? "\nAlso found: " : "; ",
            plain(p, uf_finding_title(&p->arena, &first[i])), uf_kind_name(first[i].kind));
    if (others > MOST_OTHERS)
        say(p, "; and %zu more", others - MOST_OTHERS);
    say(p, "%s", others ? ".\n" : "");
}

static void say_workaround(page *p, const uf_bisection *bisection)
{
    say(p, "\n### Workaround\n\n");
    for (size_t i = 0; i < arrlenu(bisection->culprits); i++)
        say(p, "%s`%s`", i ? " and " : "Set ", uf_switch_off(&p->arena, bisection->culprits[i]));
    say(p, "%s\n",
        arrlen(bisection->culprits) ? ": the replay then no longer has the finding."
                                    : plain(p, bisection->conclusion));
    if (bisection->rate.shown < bisection->rate.runs)
        say(p, "The fault is flaky: it showed in %" PRIu32 " of %" PRIu32 " replays.\n",
            bisection->rate.shown, bisection->rate.runs);
}

static void say_reduction(page *p, const uf_reduction *reduction)
{
    say(p,
        "\n### Reproducer\n\n`small.uft` (%s) has %" PRId32 " of the %" PRId32
        " nodes of %s, and gave the finding in %" PRIu32 " of %" PRIu32
        " fresh run%s. Node numbers here and in the picture are those of that file. %s\n\n"
        "    unfuse replay small.uft --ggml /path/to/llama.cpp\n",
        uf_text_size(&p->arena, reduction->size), reduction->nodes, reduction->nodes_before,
        uf_reduction_graphs(&p->arena, reduction), reduction->rate.shown, reduction->rate.runs,
        uf_plural(reduction->rate.runs), plain(p, uf_reduction_privacy(&p->arena, reduction)));
}

static void say_ruled_out(page *p, const uf_issue *issue)
{
    static const char *const agreement[] = {[UF_UNKNOWN] = "could not be compared with",
                                            [UF_EXACT] = "were bit for bit",
                                            [UF_CLOSE] = "were close to",
                                            [UF_DIFFERS] = "**differed** from"};
    const uf_summary *s = issue->summary;
    say(p,
        "\n### Ruled out\n\n- Overlaps, stale reads, wrong order, missing barriers, host races "
        "and accesses out of bounds, in %" PRIu64 " nodes and %" PRIu64 " GPU commands (%" PRIu64
        " not matched to a node).\n",
        s->nodes, s->commands, s->unattributed);
    if (!issue->verdict || uf_report_doubt(&issue->verdict->report))
        return;
    say(p, "- Wrong fusions and wrong kernels: each distinct graph agreed, fused and unfused, with "
           "the reference.\n");
    if (issue->verdict->validation.enabled)
        say(p, "- Misuse of Vulkan, as far as the validation layer sees it.\n");
    say(p,
        "\nThe replay's outputs %s the recorded ones. Not examined: the model file, the "
        "tokeniser, sampling, and whether the graph is the right one for the model.\n",
        agreement[issue->verdict->reproduced]);
}

static void say_list(page *p, const char *title, const char **lines, size_t most)
{
    for (size_t i = 0; i < UF_MIN(arrlenu(lines), most); i++)
        say(p, "%s- %s\n", i ? "" : title, plain(p, lines[i]));
}

static void say_gaps(page *p, const uf_report *report)
{
    const char **lines = NULL;
    for (size_t i = 0; i < arrlenu(report->unexamined); i++)
        if (report->unexamined[i].kind == UF_GAP_INCONCLUSIVE)
            arrput(lines, report->unexamined[i].text);
    say_list(p, "\n### Not examined\n\n", lines, SIZE_MAX);
    arrfree(lines);
}

// A finding needs no notes beside it.
static void say_notes(page *p, const uf_report *report)
{
    const char **lines = NULL;
    for (size_t i = 0; i < arrlenu(report->notes) && !arrlenu(report->findings); i++) {
        bool said = false;
        for (size_t k = 0; k < arrlenu(report->unexamined); k++)
            said |= report->unexamined[k].kind == UF_GAP_INCONCLUSIVE &&
                    strcmp(report->unexamined[k].text, report->notes[i]) == 0;
        if (!said)
            arrput(lines, report->notes[i]);
    }
    say_list(p, "\n### Notes\n\n", lines, MOST_NOTES);
    arrfree(lines);
}

static void say_title(page *p, const uf_issue *issue)
{
    const uf_report *report = issue->report;
    const char *death = uf_death(&p->arena, issue->ending), *doubt = uf_report_doubt(report);
    const char *clause = "the run was examined, with no fault found";
    if (arrlenu(report->findings))
        clause = uf_finding_title(&p->arena, report->findings);
    else if (doubt)
        clause = uf_arena_printf(&p->arena, "the verdict is inconclusive: %.*s",
                                 (int)strcspn(doubt, ":"), doubt);
    if (death && arrlenu(report->findings) && report->findings->kind != UF_CRASH)
        clause = uf_arena_printf(&p->arena, "%s, and the program %s", clause, death);
    char *title = uf_arena_text(&p->arena, plain(p, clause));
    // The names of ggml and its tensors keep their case.
    if (!uf_starts_with(title, "ggml"))
        *title = (char)toupper((unsigned char)*title);
    say(p, "## %s\n\n", title);
}

bool uf_issue_write(const uf_issue *issue, const char *path, uf_error *error)
{
    page p = {.catalog = uf_trace_catalog(issue->trace)};
    const uf_report *report = issue->report;
    say_title(&p, issue);
    say_environment(&p, issue);
    if (arrlenu(report->findings))
        say_findings(&p, report);
    else if (!uf_report_doubt(issue->checked))
        say_ruled_out(&p, issue);
    if (issue->bisection)
        say_workaround(&p, issue->bisection);
    if (issue->reduction)
        say_reduction(&p, issue->reduction);
    say_gaps(&p, report);
    say_list(&p, "\n### Not done\n\n", issue->failures, SIZE_MAX);
    say_notes(&p, report);
    say(&p, "\nWritten by unfuse " UF_VERSION);
    for (size_t i = 0; i < arrlenu(issue->files); i++)
        say(&p, "%s`%s`", i ? ", " : ", with ", issue->files[i]);
    say(&p, ".\n");
    bool ok = uf_write_file(path, p.text, arrlenu(p.text), error);
    arrfree(p.text);
    uf_arena_free(&p.arena);
    return ok;
}

#include "replay/tools/triage/issue.h"

#include "core/backends/switches.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_EVIDENCE = 6, MOST_OTHERS = 3, MOST_NOTES = 8 };

typedef struct page {
    uf_arena arena;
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

// Text that Markdown shows as it is: no markup, link, HTML, mention or issue number.
static const char *plain(page *p, const char *text)
{
    text = uf_text_clean(&p->arena, text);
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

static void say_environment(page *p, const uf_issue *issue)
{
    const uf_catalog *c = issue->catalog;
    for (uint32_t i = 0; i < c->device_count; i++)
        say(p, "- **Device:** %s\n- **Driver:** %s\n", plain(p, c->devices[i].name),
            plain(p, c->devices[i].driver));
    if (c->device_count == 0)
        say(p, "- **Device:** no Vulkan or CUDA device was used, so fusions were not checked\n");
    say(p, "- **Build:** %s %s, commit %s\n", plain(p, c->build.name), plain(p, c->build.version),
        plain(p, c->build.commit));
    say(p, "- **Run:** %s", plain(p, c->header.argc ? uf_base_name(c->header.argv[0]) : "?"));
    for (uint32_t i = 0; i < c->model_count; i++)
        say(p, "%s%s", i ? ", " : " on ", plain(p, uf_base_name(c->models[i].path)));
    say(p, "; %" PRIu64 " graph%s; ", issue->summary->graphs, uf_plural(issue->summary->graphs));
    if (issue->ending.kind != UF_EXITED)
        say(p, "ended by %s\n", issue->ending.name);
    else
        say(p, "exit status %d\n", issue->ending.code);
    for (uint32_t i = 0; i < c->header.switch_count; i++)
        say(p, "%s%s%s", i ? " " : "- **Switches:** ", plain(p, c->header.switches[i]),
            i + 1 < c->header.switch_count ? "" : "\n");
}

// An indented block is shown literally, whatever it holds.
static void say_findings(page *p, const uf_report *report)
{
    const uf_finding *first = report->findings;
    say(p, "\n### Finding\n\n    %s: graph %" PRIu64 ": %s\n", uf_kind_name(first->kind),
        first->graph, uf_text_clean(&p->arena, first->message));
    for (size_t i = 0; i < UF_MIN(arrlenu(first->evidence), (size_t)MOST_EVIDENCE); i++)
        say(p, "      %s\n", uf_text_clean(&p->arena, first->evidence[i]));
    if (first->repeats)
        say(p, "      again in %" PRIu64 " more graph%s\n", first->repeats,
            uf_plural(first->repeats));
    size_t others = arrlenu(report->findings) - 1;
    for (size_t i = 1; i <= UF_MIN(others, (size_t)MOST_OTHERS); i++)
        say(p, "%s%s at %s", i == 1 ? "\nAlso found: " : "; ", uf_kind_name(first[i].kind),
            plain(p, uf_finding_ops(&p->arena, &first[i])));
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
        " nodes of %s, and gave the finding in %" PRIu32 " of %" PRIu32 " fresh run%s. %s\n\n"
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
    if (!issue->verdict)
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

bool uf_issue_write(const uf_issue *issue, const char *path, uf_error *error)
{
    page p = {0};
    const uf_finding *finding = arrlen(issue->report->findings) ? issue->report->findings : NULL;
    const char *death = uf_death(&p.arena, issue->ending);
    say(&p, "## unfuse: ");
    if (death)
        say(&p, "the program %s; ", death);
    if (finding)
        say(&p, "%s\n\n", plain(&p, uf_fault_name(&p.arena, finding)));
    else
        say(&p, "no fault found%s%s\n\n", death ? " in its graphs" : "",
            issue->verdict ? "" : ", but no replay was possible");
    say_environment(&p, issue);
    if (finding)
        say_findings(&p, issue->report);
    else
        say_ruled_out(&p, issue);
    if (issue->bisection)
        say_workaround(&p, issue->bisection);
    if (issue->reduction)
        say_reduction(&p, issue->reduction);
    say_list(&p, "\n### Not done\n\n", issue->failures, SIZE_MAX);
    say_list(&p, "\n### Notes\n\n", finding ? NULL : issue->report->notes, MOST_NOTES);
    say(&p, "\nWritten by unfuse " UF_VERSION);
    for (size_t i = 0; i < arrlenu(issue->files); i++)
        say(&p, "%s`%s`", i ? ", " : ", with ", issue->files[i]);
    say(&p, ".\n");
    bool ok = uf_write_file(path, p.text, arrlenu(p.text), error);
    arrfree(p.text);
    uf_arena_free(&p.arena);
    return ok;
}

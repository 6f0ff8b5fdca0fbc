#include "capture/inject/launch.h"
#include "cli/cli.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "replay/tools/export/export.h"
#include "replay/tools/export/issue.h"

typedef struct values {
    const char *folder;
    uf_window graphs;
} values;

typedef struct triage {
    uf_arena *arena;
    const char *folder, *path; // `path`: the recording under examination
    uf_replay_options options;
    uf_trace *trace;
    uf_summary summary;
    uf_report proven;
    uf_verdict verdict;
    uf_bisection bisection;
    uf_reduction reduction;
    uf_issue issue;
} triage;

static const char *in_folder(const triage *t, const char *name)
{
    return uf_arena_printf(t->arena, "%s/%s", t->folder, name);
}

static bool is_vacant(uf_arena *arena, const char *folder)
{
    return !uf_is_file(folder) && !*uf_list_dir(arena, folder);
}

// An earlier report is never overwritten.
static bool open_folder(triage *t, const char *wanted, uf_error *error)
{
    t->folder = wanted ? wanted : "unfuse-report";
    for (unsigned number = 2; !wanted && !is_vacant(t->arena, t->folder); number++)
        t->folder = uf_arena_printf(t->arena, "unfuse-report-%u", number);
    if (!is_vacant(t->arena, t->folder))
        return uf_fail(error, UF_BAD_INPUT, "%s is in use; -o takes a new or empty folder",
                       t->folder);
    return uf_make_dir(t->folder, error);
}

// A step that fails is reported, and the others go on.
static bool done(triage *t, bool ok, const char *step, const uf_error *error)
{
    if (!ok) {
        arrput(t->issue.failures, uf_arena_printf(t->arena, "%s: %s", step, error->message));
        cli_warn("%s", arrlast(t->issue.failures));
    }
    return ok;
}

static void forget_trace(triage *t)
{
    uf_summary_free(&t->summary);
    t->summary = (uf_summary){0};
    uf_report_free(&t->proven);
    uf_verdict_free(&t->verdict);
    if (t->trace)
        uf_trace_close(t->trace);
    t->trace = NULL;
}

static bool examine(triage *t, const char *path, uf_error *error)
{
    forget_trace(t);
    t->path = path;
    cli_warn("checking and replaying %s", path);
    if (!(t->trace = uf_trace_open(path, UF_OPEN_VERIFY, error)) ||
        !uf_summarise(t->trace, &t->summary, error) || !uf_check(t->trace, &t->proven, error))
        return false;
    // The library may be taken from this trace, since we have just made it ourselves.
    t->issue.catalog = uf_trace_catalog(t->trace);
    t->options.ggml = *t->issue.catalog->build.library ? t->issue.catalog->build.library : NULL;
    uf_error failure;
    bool replayed =
        done(t, uf_replay(path, &t->options, &t->verdict, &failure), "The replay", &failure);
    t->issue.verdict = replayed ? &t->verdict : NULL;
    t->issue.report =
        replayed && (arrlen(t->verdict.report.findings) || !arrlen(t->proven.findings))
            ? &t->verdict.report
            : &t->proven;
    return true;
}

static bool draw(triage *t, const char *trace, const uf_report *report, uf_error *error)
{
    const char *findings = in_folder(t, "findings.json");
    json_t *object = json_object();
    uf_report_to_json(report, object);
    bool ok = json_dump_file(object, findings, JSON_INDENT(2)) == 0 ||
              uf_fail(error, UF_BAD_INPUT, "cannot write %s", findings);
    json_decref(object);
    ok = ok && cli_draw(t->arena, trace, findings, in_folder(t, "picture.png"), error);
    remove(findings);
    return ok;
}

static bool try_switches(triage *t, const char *trace, const uf_finding *finding, uf_error *error)
{
    uf_bisect_setup setup = {trace, t->options, .finding = finding};
    setup.options.no_validation = finding->kind != UF_VALIDATION;
    uf_bisection_free(&t->bisection);
    return uf_bisect_switches(&setup, &t->bisection, error);
}

static bool clears_the_recording(triage *t, const uf_finding *finding)
{
    size_t count = arrlenu(t->bisection.culprits);
    const char **switches = UF_NEW(t->arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        switches[i] = uf_arena_printf(t->arena, "%s=1", t->bisection.culprits[i]);
    uf_replay_options options = t->options;
    options.switches = switches;
    options.graphs = (uf_window){true, t->reduction.first_graph, t->reduction.last_graph};
    options.no_validation = finding->kind != UF_VALIDATION;
    uf_verdict verdict = {0};
    uf_error error;
    bool cleared = count && uf_replay(t->path, &options, &verdict, &error);
    for (size_t i = 0; i < arrlenu(verdict.report.findings); i++)
        cleared &= !uf_finding_same(&verdict.report.findings[i], finding);
    uf_verdict_free(&verdict);
    return cleared;
}

// Each replay of the recording loads the model, so the search runs on the small trace if it can.
static void find_workaround(triage *t, const char *small, const uf_finding *finding)
{
    uf_error error;
    cli_warn("trying the backend's switches");
    bool found = small && try_switches(t, small, t->reduction.report.findings, &error) &&
                 clears_the_recording(t, finding);
    if (found || done(t, try_switches(t, t->path, finding, &error), "Trying switches", &error))
        t->issue.bisection = &t->bisection;
}

static void narrow_down(triage *t)
{
    uf_error error;
    const uf_finding *replayed = t->issue.report == &t->proven ? NULL : t->issue.report->findings;
    uf_reduce_setup setup = {t->path, in_folder(t, "small.uft"), t->options, .finding = replayed};
    setup.options.ggml = replayed ? t->options.ggml : NULL;
    cli_warn("reducing");
    bool reduced = done(t, uf_reduce(&setup, &t->reduction, &error), "Reducing", &error);
    const char *shown = reduced ? setup.output : t->path;
    const uf_report *report = reduced ? &t->reduction.report : t->issue.report;
    if (reduced) {
        t->issue.reduction = &t->reduction;
        arrput(t->issue.files, "small.uft");
        bool exported = uf_export_repro(shown, report->findings, in_folder(t, "repro.c"), &error);
        if (done(t, exported, "The reproducer", &error))
            arrput(t->issue.files, "repro.c");
    }
    if (done(t, draw(t, shown, report, &error), "The picture", &error))
        arrput(t->issue.files, "picture.png");
    if (setup.options.ggml)
        find_workaround(t, reduced ? shown : NULL, replayed);
}

// The recordings hold the prompt, so they stay only when nothing smaller stands in for them.
static bool conclude(triage *t, const uf_captured *captured, uf_error *error)
{
    const char *path = in_folder(t, "report.md"), *text = NULL;
    if (!uf_issue_write(&t->issue, path, error) ||
        !(text = uf_read_file(t->arena, path, NULL, error)))
        return false;
    printf("\n%s\n", text);
    fflush(stdout);
    for (size_t i = 0; i < captured->trace_count && t->issue.reduction; i++)
        remove(captured->traces[i]);
    cli_warn("wrote %s; paste it into your issue%s", path,
             t->issue.files ? ", and attach the files beside it" : "");
    if (!t->issue.reduction)
        cli_warn("%s is the whole recording; it holds your prompt and data, so think before you "
                 "share it",
                 t->path);
    return true;
}

static int investigate(triage *t, const cli_call *call, uf_error *error)
{
    const values *v = call->values;
    uf_capture_options capture = {in_folder(t, "run.uft"), v->graphs.limited,
                                  .first = v->graphs.first, .final = v->graphs.last};
    uf_captured captured;
    uf_command_line command = {.argv = call->command, .forwards_signals = true};
    if (!uf_run_captured(t->arena, &command, &capture, &captured, error))
        return error->status = UF_BAD_INPUT;
    cli_say_how_it_ended(t->arena, &captured);
    if (captured.trace_count == 0)
        return uf_fail(error, UF_BAD_INPUT, "no graph was recorded: %s",
                       captured.why_not ? captured.why_not : "the recording failed");
    t->issue.ending = captured.ending;
    bool found = false;
    for (size_t i = 0; i < captured.trace_count && !found; i++) {
        if (!examine(t, captured.traces[i], error))
            return error->status;
        found = arrlen(t->issue.report->findings) > 0;
    }
    if (found)
        narrow_down(t);
    if (!conclude(t, &captured, error))
        return error->status;
    return found ? UF_FOUND : t->issue.failures ? UF_CANNOT_RUN : UF_OK;
}

static int run(cli_call *call, uf_error *error)
{
    triage t = {.arena = &call->arena};
    t.issue.summary = &t.summary;
    if (!open_folder(&t, ((const values *)call->values)->folder, error))
        return error->status;
    int status = investigate(&t, call, error);
    if (is_vacant(t.arena, t.folder) && !((const values *)call->values)->folder)
        remove(t.folder);
    forget_trace(&t);
    uf_bisection_free(&t.bisection);
    uf_reduction_free(&t.reduction);
    arrfree(t.issue.files);
    arrfree(t.issue.failures);
    return status;
}

static const cli_option options[] = {
    {"--output", 'o', CLI_TEXT, offsetof(values, folder), "DIR",
     "the folder to write (unfuse-report)"},
    {"--graphs", 0, CLI_WINDOW, offsetof(values, graphs), "A-B", "record only these graphs"},
    {0},
};

static const cli_command command = {
    .name = "triage",
    .usage = "[-o DIR] -- COMMAND...",
    .summary = "Record a command, find its fault and a workaround, and write a bug report\n"
               "The folder gets report.md, a small trace, a picture and repro.c.",
    .example = "unfuse triage -- llama-completion -m model.gguf -ngl 99 -no-cnv -n 10 -p hello",
    .options = options,
    .values_size = sizeof(values),
    .runs_program = true,
    .run = run,
};
CLI_REGISTER(command, 9)

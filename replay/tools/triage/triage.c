#include "replay/tools/triage/triage.h"

#include "core/backends/switches.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "core/os/stream.h"
#include "core/report/next.h"
#include "core/report/sites.h"
#include "replay/protocol/switches.h"
#include "replay/tools/export/export.h"
#include "replay/tools/triage/issue.h"
#include "replay/tools/view/viewer.h"
#include "replay/verdict/next.h"

typedef struct triage {
    uf_arena *arena;
    const uf_triage_setup *setup;
    const char *folder, *path; // `path`: the recording under examination
    uf_replay_options options;
    uf_trace *trace;
    uf_summary summary;
    uf_report checked;
    uf_verdict verdict;
    const uf_report *found; // that of the replay, or else of `check`
    uf_report *overall;
    uf_bisection bisection;
    uf_reduction reduction;
    uf_issue issue;
} triage;

static const char *in_folder(const triage *t, const char *name)
{
    return uf_arena_printf(t->arena, "%s/%s", t->folder, name);
}

static bool is_unused(uf_arena *arena, const char *folder)
{
    return !uf_is_file(folder) && !*uf_list_dir(arena, folder);
}

static bool claim(uf_arena *arena, const char *folder)
{
    return is_unused(arena, folder) && uf_reserve_path(folder) && is_unused(arena, folder);
}

// Another run's report is never overwritten, whether it is finished or not yet begun.
static bool open_folder(triage *t, const char *wanted, uf_error *error)
{
    t->folder = wanted ? wanted : "unfuse-report";
    for (unsigned number = 2; !claim(t->arena, t->folder); number++) {
        if (wanted)
            return uf_fail(error, UF_BAD_INPUT, "%s is in use; -o takes a new or empty folder",
                           wanted);
        t->folder = uf_arena_printf(t->arena, "unfuse-report-%u", number);
    }
    return uf_make_dir(t->folder, error);
}

// A step that fails is reported, and the others go on.
static bool done(triage *t, bool ok, const char *step, const uf_error *error)
{
    if (!ok) {
        arrput(t->issue.failures, uf_arena_printf(t->arena, "%s: %s", step, error->message));
        t->setup->progress("%s", arrlast(t->issue.failures));
    }
    return ok;
}

static void close_trace(triage *t)
{
    uf_summary_free(&t->summary);
    t->summary = (uf_summary){0};
    uf_report_free(&t->checked);
    uf_verdict_free(&t->verdict);
    if (t->trace)
        uf_trace_close(t->trace);
    t->trace = NULL;
}

// A trace that cannot be read leaves the previous one in place.
static bool examine(triage *t, const char *path, uf_error *error)
{
    t->setup->progress("checking and replaying %s", path);
    uf_trace *trace = uf_trace_open(path, UF_OPEN_VERIFY, error);
    uf_summary summary = {0};
    uf_report checked = {0};
    if (!trace || !uf_summarise(trace, &summary, error) || !uf_check(trace, &checked, error)) {
        uf_summary_free(&summary);
        uf_report_free(&checked);
        if (trace)
            uf_trace_close(trace);
        return false;
    }
    close_trace(t);
    t->path = path;
    t->issue.trace = t->trace = trace;
    t->summary = summary;
    t->checked = checked;
    uf_report_fold_sites(&t->checked);
    // The library may be taken from this trace, since we have just made it ourselves.
    const uf_catalog *catalog = uf_trace_catalog(trace);
    t->options.ggml = *catalog->build.library ? catalog->build.library : NULL;
    uf_error failure;
    bool replayed = uf_replay(path, &t->options, &t->verdict, &failure);
    if (!replayed) {
        t->setup->progress("the replay failed: %s", failure.message);
        uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE, "no replay was possible: %s",
                             failure.message);
    }
    t->issue.verdict = replayed ? &t->verdict : NULL;
    t->found = replayed && (arrlen(t->verdict.report.findings) || !arrlen(t->checked.findings))
                   ? &t->verdict.report
                   : &t->checked;
    uf_report_adopt_notes(t->overall, t->found);
    const char *doubt = uf_report_doubt(&t->checked);
    if (doubt && !arrlen(t->found->findings))
        uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE, "%s", doubt);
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
    uf_viewer_arguments arguments = {trace, .report = findings, .png = in_folder(t, "picture.png")};
    int status;
    ok = ok && uf_run_viewer(t->arena, arguments, &status, error) &&
         (status == UF_OK || uf_fail(error, UF_CANNOT_RUN, "the viewer exited with %d", status));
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

static const char *const *workaround(const triage *t)
{
    size_t count = arrlenu(t->bisection.culprits);
    const char **switches = UF_NEW(t->arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        switches[i] = uf_switch_off(t->arena, t->bisection.culprits[i]);
    return switches;
}

static bool clears_the_recording(triage *t, const uf_finding *finding)
{
    uf_replay_options options = t->options;
    options.switches = workaround(t);
    options.no_validation = finding->kind != UF_VALIDATION;
    uf_report fixed = {0};
    uf_report_adopt(&fixed, finding);
    uf_predicate predicate = {&fixed,
                              t->path,
                              {true, t->reduction.first_graph, t->reduction.last_graph},
                              .earlier = t->bisection.rate};
    uf_trial *trial = uf_predicate_trial(&predicate, "with the switches", &options);
    bool cleared = *options.switches && uf_predicate_ask(&predicate, trial) == UF_GONE;
    uf_predicate_clear(&predicate);
    uf_report_free(&fixed);
    return cleared;
}

// Each replay of the recording loads the model, so the search runs on the small trace if it can.
static void find_workaround(triage *t, const char *small, const uf_finding *finding)
{
    uf_error error;
    t->setup->progress("trying the backend's switches");
    bool found = small && try_switches(t, small, t->reduction.report.findings, &error) &&
                 clears_the_recording(t, finding);
    if (found || done(t, try_switches(t, t->path, finding, &error), "Trying switches", &error))
        t->issue.bisection = &t->bisection;
}

static void narrow_down(triage *t)
{
    uf_error error;
    const uf_finding *replayed = t->found == &t->checked ? NULL : t->found->findings;
    uf_reduce_setup setup = {t->path, in_folder(t, "small.uft"), t->options, .finding = replayed};
    setup.options.ggml = replayed ? t->options.ggml : NULL;
    t->setup->progress("reducing");
    bool reduced = done(t, uf_reduce(&setup, &t->reduction, &error), "Reducing", &error);
    const char *shown = reduced ? setup.output : t->path;
    const uf_report *report = reduced ? &t->reduction.report : t->found;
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

// The reduced trace stands in for the recording, so the first finding gets its node numbers, as the
// picture does, and no command can name the recording.
static void list_findings(triage *t)
{
    const uf_finding *found = t->found->findings;
    for (size_t i = 0; i < arrlenu(found); i++) {
        bool reduced = i == 0 && t->issue.reduction;
        uf_finding *finding =
            uf_report_adopt(t->overall, reduced ? t->reduction.report.findings : &found[i]);
        if (t->issue.reduction)
            finding->next = "";
        if (!reduced)
            continue;
        uf_arena *arena = &t->overall->arena;
        finding->repeats = found->repeats;
        finding->component = found->component;
        finding->source = (uf_source_place){uf_arena_text(arena, found->source.file),
                                            uf_arena_text(arena, found->source.function)};
        finding->next = uf_next_command(arena, "replay", in_folder(t, "small.uft"),
                                        uf_replay_words(arena, &t->options));
    }
}

// The recordings hold the prompt, so they stay only when nothing smaller stands in for them.
static bool conclude(triage *t, const uf_captured *captured, uf_triage_result *result,
                     uf_error *error)
{
    list_findings(t);
    uf_name_overrides(&(uf_header){0}, t->overall);
    const char **attachments = UF_NEW(t->arena, const char *, arrlenu(t->issue.files) + 1);
    for (size_t i = 0; i < arrlenu(t->issue.files); i++)
        attachments[i] = in_folder(t, t->issue.files[i]);
    result->attachments = attachments;
    result->workaround = t->issue.bisection ? workaround(t) : UF_NEW(t->arena, const char *, 1);
    result->path = in_folder(t, "report.md");
    result->recording = t->issue.reduction ? NULL : t->path;
    if (!uf_issue_write(&t->issue, result->path, error) ||
        !(result->text = uf_read_file(t->arena, result->path, NULL, error)))
        return false;
    for (size_t i = 0; i < captured->trace_count && t->issue.reduction; i++)
        remove(captured->traces[i]);
    return true;
}

// A shell reports a signal as 128 and its number; 130 and 143 are requests to stop.
static const char *failure_of(uf_arena *arena, uf_ending ending)
{
    if (ending.kind != UF_EXITED)
        return uf_death(arena, ending);
    return ending.code && ending.code != 130 && ending.code != 143
               ? uf_arena_printf(arena, "failed with status %d", ending.code)
               : NULL;
}

static void note_losses(triage *t, const uf_captured *captured)
{
    const char *failure = failure_of(t->arena, captured->ending);
    if (failure && captured->trace_count)
        uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE,
                             "the program %s: what it did outside its graphs is not recorded",
                             failure);
    if (captured->failed)
        uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE,
                             "a process's recording was lost, wholly or in part%s%s",
                             *captured->failed ? ": " : "", captured->failed);
    if (captured->declined)
        uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE, "a process was not recorded: %s",
                             captured->declined);
}

static bool record(triage *t, uf_captured *captured, uf_error *error)
{
    uf_window graphs = t->setup->graphs;
    uf_capture_options capture = {in_folder(t, "run.uft"), graphs.limited, .first = graphs.first,
                                  .final = graphs.last};
    uf_command_line command = {.argv = t->setup->command,
                               .output_to_stderr = t->setup->output_to_stderr,
                               .forwards_signals = true};
    if (!uf_run_captured(t->arena, &command, &capture, captured, error)) {
        error->status = UF_BAD_INPUT;
        return false;
    }
    t->setup->recorded(t->arena, captured);
    t->issue.ending = captured->ending;
    note_losses(t, captured);
    if (!captured->trace_count && uf_report_doubt(t->overall))
        return uf_fail(error, UF_CANNOT_RUN, "%s", uf_report_doubt(t->overall));
    return captured->trace_count ||
           uf_fail(error, UF_BAD_INPUT, "no graph was recorded: %s", captured->why_not);
}

// Of several processes' traces, the first with a finding is reported.
static bool examine_all(triage *t, const uf_captured *captured, uf_error *error)
{
    size_t next = 0;
    while (next < captured->trace_count && !(t->found && arrlen(t->found->findings))) {
        uf_error cause;
        if (!examine(t, captured->traces[next++], &cause))
            uf_report_unexamined(t->overall, UF_GAP_INCONCLUSIVE, "a recording cannot be read: %s",
                                 cause.message);
    }
    if (next < captured->trace_count)
        uf_report_limit(t->overall, "the search ended at the first process with a fault");
    if (t->found && arrlen(t->found->findings))
        narrow_down(t);
    return t->found || uf_fail(error, UF_CANNOT_RUN, "%s", uf_report_doubt(t->overall));
}

bool uf_triage(uf_arena *arena, const uf_triage_setup *setup, uf_triage_result *result,
               uf_error *error)
{
    *result = (uf_triage_result){0};
    triage t = {arena, setup, .overall = &result->report};
    t.issue = (uf_issue){.summary = &t.summary, .report = t.overall, .checked = &t.checked};
    if (!open_folder(&t, setup->folder, error))
        return false;
    uf_captured captured;
    bool ok = record(&t, &captured, error) && examine_all(&t, &captured, error) &&
              conclude(&t, &captured, result, error);
    if (is_unused(arena, t.folder) && !setup->folder)
        remove(t.folder);
    if (!ok)
        uf_report_free(&result->report);
    close_trace(&t);
    uf_bisection_free(&t.bisection);
    uf_reduction_free(&t.reduction);
    arrfree(t.issue.files);
    arrfree(t.issue.failures);
    return ok;
}

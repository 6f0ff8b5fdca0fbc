#include "replay/verdict/job.h"

#include "capture/inject/launch.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "replay/protocol/encoding.h"
#include "replay/protocol/ggml_folder.h"
#include "replay/protocol/switches.h"

#include <inttypes.h>
#include <string.h>

#define DEFAULT_TIMEOUT 300
#define PROGRESS_INTERVAL 0.2

typedef struct job_state {
    const uf_job *job;
    const char *folder;
    uf_report *report;
    uf_outcome *outcome;
    uf_error failure;
    bool done, shows_progress;
    double shown_at;
} job_state;

static void show_progress(job_state *c, uint64_t step, uint64_t steps)
{
    if (!c->shows_progress || uf_now() < c->shown_at + PROGRESS_INTERVAL)
        return;
    c->shown_at = uf_now();
    fprintf(stderr, "\r\033[K%s", c->job->activity);
    if (steps)
        fprintf(stderr, ": graph %" PRIu64 " of %" PRIu64, step + 1, steps);
}

static void take_progress(job_state *c, const char *text)
{
    char *end;
    uf_outcome *outcome = c->outcome;
    outcome->step = strtoull(text, &end, 10);
    uint64_t steps = strtoull(end, &end, 10);
    outcome->first = (int32_t)strtol(end, &end, 10);
    outcome->count = (int32_t)strtol(end, &end, 10);
    show_progress(c, outcome->step, steps);
}

static void take_line(void *context, const char *line)
{
    job_state *c = context;
    if (line[0] == UF_LINE_PROGRESS) {
        take_progress(c, line + 1);
        return;
    }
    json_t *value = line[0] ? json_loads(line + 1, 0, NULL) : NULL;
    const char *message;
    int status;
    uf_error ignored;
    if (line[0] == UF_LINE_REPORT)
        uf_report_from_json(c->report, value, &ignored);
    else if (line[0] == UF_LINE_ERROR && json_unpack(value, "[is]", &status, &message) == 0)
        uf_error_set(&c->failure, (uf_status)status, "%s", message);
    else if (line[0] == UF_LINE_DONE)
        c->done = true;
    json_decref(value);
}

static bool add_environment(uf_arena *arena, const uf_job *job, const char ***changes,
                            uf_error *error)
{
    uf_trace *trace = uf_trace_open(job->trace, UF_OPEN_QUICK, error);
    if (!trace)
        return false;
    uf_switches_apply(arena, changes, &uf_trace_catalog(trace)->header, job->options->switches,
                      job->unfused);
    uf_trace_close(trace);
    // On a failed assertion ggml would otherwise start a debugger.
    arrput(*changes, "GGML_NO_BACKTRACE=1");
    const char *path = getenv(uf_platform.library_path_variable);
    const char *setting = uf_arena_printf(arena, "%s=", uf_platform.library_path_variable);
    for (const char *const *change = job->environment; change && *change; change++) {
        arrput(*changes, *change);
        path = uf_starts_with(*change, setting) ? strchr(*change, '=') + 1 : path;
    }
    if (job->options->ggml) {
        // A build that was moved, or shadowed by an installed one, must find its own parts.
        const char *library = uf_ggml_find(arena, job->options->ggml, error);
        if (!library)
            return false;
        arrput(*changes,
               uf_arena_printf(arena, "%s%s%s%s", setting, uf_dir_name(arena, library),
                               path && *path ? uf_platform.list_separator : "", path ? path : ""));
    }
    arrput(*changes, NULL);
    return true;
}

static bool start(uf_arena *arena, const uf_command_line *command, const uf_job *job,
                  uf_ending *ending, uf_error *error)
{
    if (!job->observe)
        return job->options->ggml ? uf_run_under_layer(arena, command, ending, error)
                                  : uf_run_command(command, ending, error);

    uf_capture_options capture = {
        .output = job->observe,
        .data = job->observe_data ? UF_DATA_REFS : UF_DATA_NONE,
        .no_shaders = !job->observe_shaders,
    };
    uf_captured captured;
    if (!uf_run_captured(arena, command, &capture, &captured, error))
        return false;
    *ending = captured.ending;
    return !captured.failed ||
           uf_fail(error, UF_CANNOT_RUN, "cannot record the replay in %s: %s%s",
                   uf_dir_name(arena, job->observe),
                   *captured.failed ? captured.failed : "the disk may be full",
                   ending->short_of_memory ? "; the worker probably ran out of memory" : "");
}

// False if the nodes that ran are not to blame for how the worker ended.
static bool explain_exit(const uf_ending *ending, double timeout, uf_outcome *outcome,
                         uf_error *error)
{
    const char *reason = outcome->remains.reason;
    char *how = outcome->how;
    size_t size = sizeof outcome->how;
    const char *colon = *reason ? ": " : "";
    if (ending->kind == UF_TIMED_OUT)
        snprintf(how, size, "hung: no progress for %g s (--timeout allows more)", timeout);
    else if (ending->kind != UF_EXITED)
        snprintf(how, size, "died of %s%s%s", ending->name, colon, reason);
    else
        snprintf(how, size, "exited with status %d%s%s", ending->code, colon, reason);

    if (ending->kind == UF_KILLED || ending->short_of_memory || strstr(reason, "bad_alloc") ||
        strstr(reason, "ErrorOutOf") || ending->code == UF_CANNOT_RUN)
        return uf_fail(error, UF_CANNOT_RUN, "the worker process %s; it probably ran out of memory",
                       how);
    if (ending->kind == UF_INTERRUPTED || outcome->count == 0)
        return uf_fail(error, UF_CANNOT_RUN, "while no node was running, the worker %s", how);
    // What a log says before a bad access has nothing to do with it.
    bool explained = *reason && (ending->kind == UF_EXITED || strstr(ending->name, "ABRT"));
    snprintf(outcome->signature, sizeof outcome->signature, "%s%s%.200s",
             ending->kind == UF_TIMED_OUT ? "hang"
             : ending->kind == UF_EXITED  ? "exit"
                                          : ending->name,
             explained ? ": " : "", explained ? outcome->remains.gist : "");
    outcome->signalled = ending->kind == UF_CRASHED;
    outcome->crashed = true;
    return true;
}

static bool conclude(uf_arena *arena, const job_state *c, const uf_command_line *command,
                     const uf_ending *ending, uf_error *error)
{
    uf_outcome *outcome = c->outcome;
    uf_error ignored;
    const char *log =
        c->job->options->verbose ? uf_read_file(arena, command->log, NULL, &ignored) : NULL;
    if (log)
        fputs(log, stderr);
    if (c->done)
        return uf_result_read(&c->report->arena, c->folder, &outcome->result, error);
    if (c->failure.status == UF_OK) {
        outcome->remains =
            uf_examine_remains(&c->report->arena, command->log,
                               uf_arena_printf(arena, "%s/" UF_FRAMES_FILE, c->folder));
        return explain_exit(ending, command->timeout, outcome, error);
    }
    if (ending->short_of_memory)
        return uf_fail(error, UF_CANNOT_RUN, "%s; the worker probably ran out of memory",
                       c->failure.message);
    if (c->failure.status != UF_FOUND) {
        *error = c->failure;
        return false;
    }
    snprintf(outcome->how, sizeof outcome->how, "failed: %.400s", c->failure.message);
    snprintf(outcome->signature, sizeof outcome->signature, "%.200s", c->failure.message);
    outcome->crashed = true;
    return true;
}

bool uf_job_run(const uf_job *job, uf_report *report, uf_outcome *outcome, uf_error *error)
{
    uf_arena arena = {0};
    *outcome = (uf_outcome){0};
    const char *folder = uf_make_temp_dir(&arena, error);
    if (!folder) {
        uf_arena_free(&arena);
        return false;
    }
    const char *argv[] = {uf_private_path(&arena, "unfuse-worker"), folder, NULL}, **changes = NULL;
    job_state c = {job, folder, report, outcome,
                   .shows_progress = job->activity && !job->options->quiet && uf_has_terminal()};
    show_progress(&c, 0, 0);
    bool ok = uf_job_write(folder, job, error) && add_environment(&arena, job, &changes, error);
    uf_command_line command = {
        .argv = argv,
        .environment = changes,
        .log = uf_arena_printf(&arena, "%s/worker.log", folder),
        .on_line = take_line,
        .context = &c,
        .timeout = job->options->timeout > 0 ? job->options->timeout : DEFAULT_TIMEOUT,
    };
    uf_ending ending;
    double started = uf_now();
    ok = ok && start(&arena, &command, job, &ending, error);
    if (c.shows_progress)
        fputs("\r\033[K", stderr);
    if (job->options->verbose && job->activity)
        fprintf(stderr, "%s took %.1f s:\n", job->activity, uf_now() - started);
    ok = ok && conclude(&arena, &c, &command, &ending, error);
    uf_remove_tree(folder);
    arrfree(changes);
    uf_arena_free(&arena);
    return ok;
}

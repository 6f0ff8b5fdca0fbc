#include "capture/inject/launch.h"

#include "capture/inject/preload.h"
#include "capture/inject/session.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"
#include "core/os/stream.h"
#include "core/os/system.h"

#include <inttypes.h>

typedef struct launch {
    uf_arena *arena;
    uf_environment environment;
    const char *folder;
} launch;

const char *uf_environment_get(const uf_environment *environment, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = arrlenu(environment->changes); i-- > 0;) {
        const char *change = environment->changes[i];
        if (strncmp(change, name, length) == 0 && (!change[length] || change[length] == '='))
            return change[length] ? change + length + 1 : NULL;
    }
    return getenv(name);
}

void uf_environment_set(uf_environment *environment, const char *name, const char *value)
{
    const char *change = uf_arena_printf(environment->arena, "%s=%s", name, value);
    arrput(environment->changes, change);
}

static void add_settings(launch *run, const uf_capture_options *options)
{
    if (!uf_environment_get(&run->environment, UF_MARKERS_NAME))
        arrput(run->environment.changes, UF_MARKERS);
    uf_environment_set(&run->environment, UF_ENV_OUTPUT,
                       uf_absolute_path(run->arena, options->output));
    uf_environment_set(&run->environment, UF_ENV_FOLDER, run->folder);
    uf_environment_set(&run->environment, UF_ENV_SETTINGS,
                       uf_arena_printf(run->arena, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d",
                                       options->windowed ? options->first : 0,
                                       options->windowed ? options->final : UINT64_MAX,
                                       options->last, options->data, options->no_shaders));
}

static bool has_status(const launch *run, const char *status)
{
    return uf_is_file(uf_arena_printf(run->arena, "%s/%s", run->folder, status));
}

// NULL if no process has set the status.
static const char *status_text(const launch *run, const char *status)
{
    const char *path = uf_arena_printf(run->arena, "%s/%s", run->folder, status);
    const char *text = uf_read_file(run->arena, path, NULL, &(uf_error){0});
    return text ? uf_text_clean(run->arena, text) : NULL;
}

static void list_traces(const launch *run, const char *output, uf_captured *captured)
{
    int claims = 0;
    while (has_status(run, uf_arena_printf(run->arena, UF_STATUS_CLAIM, claims + 1)))
        claims++;
    const char **traces = UF_NEW(run->arena, const char *, (size_t)claims + 1);
    for (int number = 1; number <= claims; number++)
        if (has_status(run, uf_arena_printf(run->arena, UF_STATUS_TRACE, number)))
            traces[captured->trace_count++] = uf_trace_name(run->arena, output, number);
    captured->traces = traces;
}

// A process that was killed could not clear up after itself.
static void sweep(const launch *run, const char *output)
{
    for (char **status = uf_list_dir(run->arena, run->folder); *status; status++)
        if (uf_starts_with(*status, UF_STATUS_WRITER))
            uf_output_sweep(output, (int)strtol(*status + strlen(UF_STATUS_WRITER), NULL, 10),
                            UF_OPEN_TRACES);
}

static const char *find_program(const launch *run, const char *name)
{
    const char *path = uf_environment_get(&run->environment, "PATH");
    char *rest = uf_arena_text(run->arena, path && uf_base_name(name) == name ? path : "");
    for (const char *folder; (folder = uf_next_part(&rest, uf_platform.list_separator));) {
        const char *file = uf_arena_printf(run->arena, "%s/%s", folder, name);
        if (uf_is_file(file))
            return file;
    }
    return name;
}

// This text is in ggml's scheduler and survives stripping.
static bool contains_ggml(const launch *run, const char *program)
{
    static const char mark[] = "GGML_SCHED_DEBUG";
    uf_mapping file;
    uf_error ignored;
    if (!uf_map_file(find_program(run, program), &file, &ignored))
        return false;
    bool found = file.size > 4 &&
                 (memcmp(file.data, "\177ELF", 4) == 0 || memcmp(file.data, "MZ", 2) == 0) &&
                 uf_find_bytes(file.data, file.size, mark, sizeof mark);
    uf_unmap_file(&file);
    return found;
}

static const char *explain(const launch *run, const uf_capture_options *options,
                           const uf_captured *captured, const char *program, const char *library)
{
    uf_arena *arena = run->arena;
    if (captured->declined)
        return captured->declined;
    if (options->windowed && has_status(run, UF_STATUS_GRAPH))
        return uf_arena_printf(arena, "the program ended before graph %" PRIu64 " (the first is 0)",
                               options->first);
    if (captured->ending.kind != UF_EXITED)
        return "the program did not get as far as its first graph";
    if (has_status(run, UF_STATUS_ENGINE) && captured->ending.code)
        return uf_arena_printf(arena, "the program failed with status %d before its first graph",
                               captured->ending.code);
    if (has_status(run, UF_STATUS_ENGINE))
        return "the program loaded ggml, but computed no graph on any of its backends";
    const char *cure = uf_static_advice(arena, library);
    if (contains_ggml(run, program))
        return uf_arena_printf(arena,
                               "%s has ggml linked statically, where its calls cannot be seen.\n%s",
                               program, cure);
    if (has_status(run, UF_STATUS_VULKAN))
        return uf_arena_printf(
            arena,
            "the program used Vulkan but no shared ggml, so it may link ggml statically.\n%s",
            cure);
    return uf_arena_printf(
        arena,
        "the command did not use ggml's backends through a shared library.\n"
        "If it starts a program with a cleared environment, record that program itself.\n"
        "A program or library that it loads may also have ggml linked statically.\n%s",
        cure);
}

static uf_environment environment_of(uf_arena *arena, const uf_command_line *command)
{
    uf_environment environment = {.arena = arena};
    for (const char *const *change = command->environment; change && *change; change++)
        arrput(environment.changes, *change);
    return environment;
}

static bool run_in(uf_environment *environment, uf_command_line line, uf_ending *ending,
                   uf_error *error)
{
    arrput(environment->changes, NULL);
    line.environment = environment->changes;
    bool ok = uf_run_command(&line, ending, error);
    (void)arrpop(environment->changes);
    return ok;
}

bool uf_run_under_layer(uf_arena *arena, const uf_command_line *command, uf_ending *ending,
                        uf_error *error)
{
    uf_environment environment = environment_of(arena, command);
    uf_add_layer(uf_private_path(arena, uf_capture_library), &environment);
    bool ok = run_in(&environment, *command, ending, error);
    arrfree(environment.changes);
    return ok;
}

bool uf_run_captured(uf_arena *arena, const uf_command_line *command,
                     const uf_capture_options *options, uf_captured *captured, uf_error *error)
{
    *captured = (uf_captured){0};
    const char *library = uf_private_path(arena, uf_capture_library);
    if (!uf_is_file(library))
        return uf_fail(error, UF_CANNOT_RUN, "the installation is incomplete: there is no %s",
                       library);
    const char *folder = uf_make_temp_dir(arena, error);
    if (!folder)
        return false;
    launch run = {arena, environment_of(arena, command), folder};
    uf_command_line line = *command;
    uf_preload(library, &run.environment, &line);
    add_settings(&run, options);
    bool ok = run_in(&run.environment, line, &captured->ending, error);
    sweep(&run, options->output);
    list_traces(&run, options->output, captured);
    captured->failed = status_text(&run, UF_STATUS_FAILED);
    captured->declined = status_text(&run, UF_STATUS_DECLINED);
    if (ok && captured->trace_count == 0 && !captured->failed)
        captured->why_not = explain(&run, options, captured, command->argv[0], library);
    uf_remove_tree(run.folder);
    arrfree(run.environment.changes);
    return ok;
}

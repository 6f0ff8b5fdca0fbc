// The viewer is a program of its own, so that every other command runs where there is no SDL.
#include "cli/cli.h"
#include "core/os/file.h"
#include "core/os/process.h"

#include <inttypes.h>
#include <string.h>

// What the dynamic loader exits with when a library is missing.
enum { LOADER_FAILED = 127 };

typedef struct values {
    cli_number graph;
    const char *report, *png, *size, *scale;
} values;

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static int run(cli_call *call, uf_error *error)
{
    const values *v = call->values;
    const char *program = uf_private_path(&call->arena, "unfuse-view");
    const char *graph =
        v->graph.given ? uf_arena_printf(&call->arena, "%" PRIu64, v->graph.value) : "";
    const char *argv[] = {
        program,           call->trace,        graph, or_empty(v->report), or_empty(v->png),
        or_empty(v->size), or_empty(v->scale), NULL};
    uf_ending ending;
    if (!uf_is_file(program))
        return uf_fail(error, UF_CANNOT_RUN,
                       "the viewer is not installed: there is no %s\n"
                       "build with -DUNFUSE_VIEWER=ON, which needs SDL2, SDL2_ttf, fontconfig and "
                       "libpng",
                       program);
    if (!uf_run_command(&(uf_command_line){.argv = argv}, &ending, error))
        return UF_CANNOT_RUN;
    if (ending.kind != UF_EXITED)
        return uf_fail(error, UF_CANNOT_RUN, "the viewer died of %s", ending.name);
    if (ending.code == LOADER_FAILED)
        return uf_fail(error, UF_CANNOT_RUN,
                       "the viewer needs SDL2, SDL2_ttf, fontconfig and libpng\n"
                       "on Debian: apt install libsdl2-ttf-2.0-0 libfontconfig1 libpng16-16");
    return ending.code;
}

bool cli_draw(uf_arena *arena, const char *trace, const char *report, const char *png,
              uf_error *error)
{
    cli_call call = {*arena, trace, .values = &(values){.report = report, .png = png}};
    error->status = UF_OK;
    int status = run(&call, error);
    *arena = call.arena;
    return error->status == UF_OK &&
           (status == UF_OK || uf_fail(error, UF_CANNOT_RUN, "the viewer exited with %d", status));
}

static const cli_option options[] = {
    {"--graph", 0, CLI_NUMBER, offsetof(values, graph), "N", "open on this graph"},
    {"--report", 0, CLI_TEXT, offsetof(values, report), "FILE",
     "also show the output of 'unfuse replay --json'"},
    {"--png", 0, CLI_TEXT, offsetof(values, png), "FILE", "write the picture; needs no display"},
    {"--size", 0, CLI_TEXT, offsetof(values, size), "WxH", "of the picture (1600x900) or window"},
    {"--scale", 0, CLI_TEXT, offsetof(values, scale), "FACTOR", "of text and lines, such as 1.5"},
    {0},
};

static const cli_command command = {
    .name = "view",
    .usage = "TRACE [OPTIONS]",
    .summary = "See overlaps, fusions and elided copies on a map of memory.\n"
               "It opens on the first finding. In the window, ? shows the keys.",
    .example = "unfuse view run.uft --png bug.png",
    .options = options,
    .values_size = sizeof(values),
    .run = run,
};

CLI_REGISTER(command, 10)

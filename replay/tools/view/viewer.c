#include "replay/tools/view/viewer.h"

#include "core/os/file.h"
#include "core/os/process.h"
#include "core/os/system.h"

// What the dynamic loader exits with when a library is missing.
enum { LOADER_FAILED = 127 };

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool uf_run_viewer(uf_arena *arena, uf_viewer_arguments arguments, int *status, uf_error *error)
{
    const char *program = uf_private_path(arena, "unfuse-view");
    const char *argv[] = {program,
                          arguments.trace,
                          or_empty(arguments.graph),
                          or_empty(arguments.report),
                          or_empty(arguments.png),
                          or_empty(arguments.size),
                          or_empty(arguments.scale),
                          or_empty(arguments.at),
                          arguments.linear ? "linear" : "",
                          NULL};
    uf_ending ending;
    if (!uf_is_file(program))
        return uf_fail(error, UF_CANNOT_RUN, "the viewer is not installed: there is no %s\n%s",
                       program, uf_platform.viewer_source);
    if (!uf_run_command(&(uf_command_line){.argv = argv}, &ending, error))
        return false;
    if (ending.kind != UF_EXITED)
        return uf_fail(error, UF_CANNOT_RUN, "the viewer died of %s", ending.name);
    if (ending.code == LOADER_FAILED)
        return uf_fail(error, UF_CANNOT_RUN,
                       "the viewer needs SDL2, SDL2_ttf, fontconfig and libpng\n"
                       "on Debian: apt install libsdl2-ttf-2.0-0 libfontconfig1 libpng16-16");
    *status = ending.code;
    return true;
}

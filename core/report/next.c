#include "core/report/next.h"

#include "core/base/text.h"
#include "core/os/file.h"

#include <inttypes.h>

const char *uf_next_path(uf_arena *arena, const char *path)
{
    return uf_text_shell(arena, *path == '-' ? uf_arena_printf(arena, "./%s", path) : path);
}

const char *uf_next_command(uf_arena *arena, const char *verb, const char *trace,
                            const char *options)
{
    return uf_text_clean(arena, uf_arena_printf(arena, "unfuse %s %s%s%s", verb,
                                                uf_next_path(arena, trace),
                                                *options && *options != ' ' ? " " : "", options));
}

const char *uf_next_output(uf_arena *arena, const char *option, const char *stem,
                           const char *ending)
{
    const char *name = uf_arena_printf(arena, "%s%s", stem, ending);
    for (unsigned number = 2; uf_is_file(name) || uf_is_special(name); number++)
        name = uf_arena_printf(arena, "%s-%u%s", stem, number, ending);
    return uf_arena_printf(arena, "%s %s", option, name);
}

const char *uf_next_picture(uf_arena *arena, const char *trace, uint64_t graph)
{
    const char *which = uf_arena_printf(arena, "--graph %" PRIu64, graph);
    if (!uf_is_file(uf_private_path(arena, "unfuse-view")))
        return uf_next_command(arena, "dump", trace, which);
    return uf_next_command(
        arena, "view", trace,
        uf_arena_printf(arena, "%s %s", which, uf_next_output(arena, "--png", "fault", ".png")));
}

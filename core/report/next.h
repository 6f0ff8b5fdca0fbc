// The commands that findings suggest. Each must run as it is printed, in the current folder.
#ifndef UF_REPORT_NEXT_H
#define UF_REPORT_NEXT_H

#include "core/base/alloc.h"

#include <stdint.h>

// "unfuse VERB TRACE OPTIONS", where `options` is already fit for a shell.
const char *uf_next_command(uf_arena *arena, const char *verb, const char *trace,
                            const char *options);
// A path as one word that no command takes for an option.
const char *uf_next_path(uf_arena *arena, const char *path);
// "-o small.uft", or with a name such as small-2.uft if that file exists.
const char *uf_next_output(uf_arena *arena, const char *option, const char *stem,
                           const char *ending);
// Draws the graph to a file, which needs no display. Without the viewer, dumps it.
const char *uf_next_picture(uf_arena *arena, const char *trace, uint64_t graph);

#endif

// The static checks, on the commands that a replay ran.
#ifndef UF_STATIC_CHECKS_H
#define UF_STATIC_CHECKS_H

#include "core/report/report.h"
#include "core/trace/reader.h"
#include "replay/protocol/options.h"

// Whether the program ran this graph through ggml's scheduler.
bool uf_was_scheduled(uf_trace *trace, uint64_t graph);

// Checks the graphs of `path` that lie in the window. If `path` is a recording of a replay of
// `original`, which may be NULL, findings call buffers by the numbers that they have there.
bool uf_check_commands(const char *path, uf_trace *original, const uf_window *window,
                       uf_report *checked, uf_error *error);

// Prints what was fused in a trace, and why the rest was not, on standard error. `path` is NULL if
// the run left no commands.
void uf_log_fusions(const char *path, const uf_window *window);

#endif

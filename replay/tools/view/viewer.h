// Starts the viewer. It is a program of its own, so that all else runs where there is no SDL.
#ifndef UF_TOOLS_VIEWER_H
#define UF_TOOLS_VIEWER_H

#include "core/report/report.h"

// The options of `unfuse view`, as typed; each but the trace may be NULL.
typedef struct uf_viewer_arguments {
    const char *trace, *graph, *report, *png, *size, *scale, *at;
    bool linear;
} uf_viewer_arguments;

// Waits for the viewer and gives its exit status. False if it is missing, cannot start or dies.
bool uf_run_viewer(uf_arena *arena, uf_viewer_arguments arguments, int *status, uf_error *error);

#endif

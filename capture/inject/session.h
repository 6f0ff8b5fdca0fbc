// What the launcher and the capture library tell each other.
#ifndef UF_CAPTURE_SESSION_H
#define UF_CAPTURE_SESSION_H

#include "core/base/alloc.h"

#include <string.h>

#define UF_LAYER_NAME "VK_LAYER_UNFUSE_capture"

// Environment variables. Without the first, the library is inert.
#define UF_ENV_OUTPUT "UNFUSE_CAPTURE_OUTPUT"     // an absolute path
#define UF_ENV_SETTINGS "UNFUSE_CAPTURE_SETTINGS" // first, final, last, data, no_shaders
#define UF_ENV_FOLDER "UNFUSE_CAPTURE_FOLDER"

// ggml names its pipelines only with this set. The value tells our setting from the user's.
#define UF_MARKERS_NAME "GGML_VK_DEBUG_MARKERS"
#define UF_MARKERS_VALUE "unfuse"
#define UF_MARKERS UF_MARKERS_NAME "=" UF_MARKERS_VALUE

// Processes report by making empty files in the folder.
#define UF_STATUS_CLAIM "claim-%d"    // the name with this number is taken
#define UF_STATUS_TRACE "trace-%d"    // and now holds a trace
#define UF_STATUS_ENGINE "engine"     // a ggml or another engine was reached
#define UF_STATUS_GRAPH "graph"       // it computed something
#define UF_STATUS_VULKAN "vulkan"     // a Vulkan device was made
#define UF_STATUS_FAILED "failed"     // holds the reason
#define UF_STATUS_DECLINED "declined" // not empty: it says which ggml was not understood, and why
#define UF_STATUS_WRITER "writer-"    // and the id of a process that has opened a trace

// How many traces one process writes at a time.
enum { UF_OPEN_TRACES = 2 };

// Number 1 is the output itself; run.uft is followed by run.2.uft.
static inline const char *uf_trace_name(uf_arena *arena, const char *output, int number)
{
    size_t length = strlen(output);
    size_t stem = length > 4 && strcmp(output + length - 4, ".uft") == 0 ? length - 4 : length;
    return number == 1
               ? output
               : uf_arena_printf(arena, "%.*s.%d%s", (int)stem, output, number, output + stem);
}

#endif

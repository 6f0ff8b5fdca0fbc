// Runs a command under capture.
#ifndef UF_CAPTURE_LAUNCH_H
#define UF_CAPTURE_LAUNCH_H

#include "core/os/process.h"
#include "core/trace/model.h"

// With only `output` set, everything is recorded, weights by reference.
typedef struct uf_capture_options {
    const char *output;
    bool windowed; // record only graphs `first` to `final`, inclusive
    uint64_t first, final;
    uint64_t last; // if not 0, keep only the last `last` to 2 * `last` graphs
    uf_data_mode data;
    bool no_shaders;
} uf_capture_options;

typedef struct uf_captured {
    uf_ending ending;
    // One for each process that computed a graph: `output`, then those of NAME.2.uft and so
    // on that were free.
    const char *const *traces;
    size_t trace_count;
    const char *failed;   // why a recording stopped early, as said on the command's stderr; or NULL
    const char *declined; // which ggml of the command was not understood, and why; or NULL
    const char *why_not;  // if there is no trace and nothing failed: the cause and what to do
} uf_captured;

// Like uf_run_command, with the capture library added to the preloads and Vulkan layers that the
// command would have had. The results live in `arena`.
bool uf_run_captured(uf_arena *arena, const uf_command_line *command,
                     const uf_capture_options *options, uf_captured *captured, uf_error *error);
// Like uf_run_command, with only our Vulkan layer, which then records nothing but still works
// around a fault of lavapipe.
bool uf_run_under_layer(uf_arena *arena, const uf_command_line *command, uf_ending *ending,
                        uf_error *error);

#endif

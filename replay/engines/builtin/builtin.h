// The builtin engine's internals, for the recorded engine, tests and benchmarks.
#ifndef UF_BUILTIN_H
#define UF_BUILTIN_H

#include "replay/engines/builtin/planner.h"

// uf_builtin_engine_open; with `staged`, any device moves bytes by commands, as a discrete GPU
// does.
uf_engine *uf_builtin_open(const uf_engine_setup *setup, bool staged, uf_error *error);

// `engine` must be a builtin one. Plans that it has cached stay as they are.
uf_planner *uf_builtin_planner(uf_engine *engine);
// Runs a command list in place of the planner's own for the slice, and takes ownership of it.
bool uf_builtin_run_commands(uf_engine *engine, const uf_slice *slice,
                             uf_command_list *command_list, uf_error *error);
// Compiles every --kernel of a setup, for the builtin or the recorded engine. Each must name a
// pipeline of the trace or a builtin kernel. NULL on failure.
uf_swap *uf_setup_swaps(uf_arena *arena, const uf_engine_setup *setup, uf_error *error);

#endif

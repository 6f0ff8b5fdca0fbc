// The inside of the builtin engine, for programs that plan or time by hand.
#ifndef UF_BUILTIN_H
#define UF_BUILTIN_H

#include "replay/engines/builtin/planner.h"

// uf_builtin_engine_open; with `staged`, any device moves bytes by commands, as a discrete GPU
// does.
uf_engine *uf_builtin_open(const uf_engine_setup *setup, bool staged, uf_error *error);

// `engine` must be a builtin one. Plans that it has cached stay as they are.
uf_planner *uf_builtin_planner(uf_engine *engine);
// Runs a script in place of the planner's own for the slice, and takes it over.
bool uf_builtin_run_script(uf_engine *engine, const uf_slice *slice, uf_script *script,
                           uf_error *error);
// Compiles every --kernel of a setup, for the builtin or the recorded engine. Each must name a
// pipeline of the trace or a builtin kernel. NULL on failure.
uf_swap *uf_setup_swaps(uf_arena *arena, const uf_engine_setup *setup, uf_error *error);

#endif

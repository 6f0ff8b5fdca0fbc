// The inside of the builtin engine, for programs that plan or time by hand.
#ifndef UF_BUILTIN_H
#define UF_BUILTIN_H

#include "replay/builtin/planner.h"

// `engine` must come from uf_builtin_engine_open. Plans that it has cached stay as they are.
uf_planner *uf_builtin_planner(uf_engine *engine);

#endif

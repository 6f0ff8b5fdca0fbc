// The switches that a build has, read from its libraries.
#ifndef UF_BISECT_OFFERED_H
#define UF_BISECT_OFFERED_H

#include "replay/protocol/switches.h"

// The known switches, then the other switches in the build's backends that turn a feature off. An
// stb_ds array. A build that cannot be read adds none.
uf_switch *uf_offered_switches(uf_arena *arena, const char *build);

#endif

// Recorded commands, with their results in other places.
#ifndef UF_RECORDED_RELOCATION_H
#define UF_RECORDED_RELOCATION_H

#include "replay/engines/common/engine.h"

// `slice->graph` is the step's, except that some of the slice's results have moved. Returns a copy
// of the step in which the `chosen` commands, an stb_ds array, write there. NULL if a binding could
// stand for a result as well as for something else.
const uf_step *uf_relocate(uf_arena *arena, const uf_catalog *catalog, const uf_slice *slice,
                           const int32_t *chosen, uf_error *error);

#endif

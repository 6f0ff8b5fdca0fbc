// Which tensors a command's bindings stand for.
#ifndef UF_BINDINGS_H
#define UF_BINDINGS_H

#include "core/attribution/attribution.h"

// "'x'" or "node 3" for the tensor of the command's nodes that starts at a slot. "'x', 'y'" if the
// slot may be either of a source and a result that share their place, and "" if none is there.
const char *uf_bound_names(uf_arena *arena, const uf_step *step, const uf_attribution *attribution,
                           int32_t command, const uf_command_accesses *accesses, uint32_t slot);

#endif

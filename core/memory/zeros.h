// The bytes of caches that are known to hold zeros, from step to step.
//
// llama.cpp clears a recurrent state by scaling it by 0, and some optimisers move that behind the
// state's reader. While the state is still as it was allocated, the order changes nothing.
#ifndef UF_ZEROS_H
#define UF_ZEROS_H

#include "core/memory/memory.h"

// Plays `step`, of which `memory` is the model, on `zeros`, an stb_ds array. Returns an stb_ds
// array of the hazards, ascending, in which only a write of zeros over zeros is out of order.
int32_t *uf_follow_zeros(uf_range **zeros, const uf_memory *memory, const uf_step *step);

#endif

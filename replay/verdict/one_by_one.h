// CUDA repeats captured launches, and starts a kernel before the last has ended. Neither may change
// a result, and neither is at work while groups are compared.
#ifndef UF_ONE_BY_ONE_H
#define UF_ONE_BY_ONE_H

#include "replay/verdict/stages.h"

// Runs the trace again without both, and adds a finding to `measured` if the outputs are not those
// in the file `sketches`. Does nothing unless the fused run was on such a backend.
bool uf_compare_one_by_one(uf_stages *stages, const char *sketches, uf_error *error);

#endif

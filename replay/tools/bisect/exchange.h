// Tries a good build's kernels in a bad build's commands.
//
// A kernel brings its constants and workgroups along, so only its bindings have to fit: both builds
// must serve the nodes with as many dispatches, and bind the same memory to this one.
#ifndef UF_BISECT_EXCHANGE_H
#define UF_BISECT_EXCHANGE_H

#include "replay/tools/bisect/observed.h"

// Narrows the search's culprits down to the kernels that have to be exchanged to clear `finding`.
// Both runs are of one trace, and have their data and shaders. False if nothing could be learnt.
bool uf_exchange_kernels(uf_search *search, const uf_observed *good, const uf_observed *bad,
                         const uf_finding *finding, const char *folder, uf_error *error);

#endif

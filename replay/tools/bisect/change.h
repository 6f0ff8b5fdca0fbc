// What changed between two builds, of which one has a fault or is slower.
#ifndef UF_BISECT_CHANGE_H
#define UF_BISECT_CHANGE_H

#include "replay/tools/bisect/slowdown.h"

// Both list the differences between the builds, and name kernels as culprits.

// One of the two has shown the finding that is held. False if their dispatches are unknown.
bool uf_explain_fault(uf_search *search, uf_trial *before, uf_trial *after, uf_error *error);
// Also adds the pair, which is of unequal speed, as a finding.
void uf_explain_slowdown(uf_search *search, uf_trial *before, uf_trial *after,
                         const uf_timed_pair *pair);

#endif

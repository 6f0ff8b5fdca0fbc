// Which kernels are to blame for a fault that one build has and another lacks.
#ifndef UF_BISECT_CANDIDATES_H
#define UF_BISECT_CANDIDATES_H

#include "replay/tools/bisect/observed.h"

enum { UF_GOOD, UF_BAD };

// `finding` is as the bad build's run gave it. If several kernels are candidates, they are
// exchanged between the builds; `exchanged` in the result says whether that settled it.
void uf_blame_kernels(uf_search *search, uf_trial *const builds[2], const uf_observed runs[2],
                      const uf_finding *finding);

#endif

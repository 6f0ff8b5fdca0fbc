// Which kernels are to blame for a fault that one build has and another lacks.
#ifndef UF_BISECT_SUSPECTS_H
#define UF_BISECT_SUSPECTS_H

#include "replay/tools/bisect/observed.h"

enum { UF_GOOD, UF_BAD };

// `finding` is as the bad build's run gave it. If several kernels are suspect, they are exchanged
// between the builds; `exchanged` in the details says whether that settled it.
void uf_blame_kernels(uf_search *hunt, uf_trial *const builds[2], const uf_observed runs[2],
                      const uf_finding *finding);

#endif

// Compares one split group by group, and then checks that it gives the same when it runs at once.
#ifndef UF_WORKER_SPLIT_H
#define UF_WORKER_SPLIT_H

#include "replay/worker/compare/comparison.h"

// Leaves the engine as if it had run comparison->split.
bool uf_compare_split(uf_comparison *comparison, const uf_observation *seen, uf_error *error);

#endif

// Finds the group that changed a value which is none of its results.
#ifndef UF_WORKER_WILD_WRITE_H
#define UF_WORKER_WILD_WRITE_H

#include "replay/worker/compare/comparison.h"

// Runs `groups`, the stb_ds array of comparison->split, once more; the engine must hold their
// inputs. Adds a finding, or a note if the write does not recur.
bool uf_find_wild_write(uf_comparison *comparison, const uf_group_span *groups,
                        const uf_saved_value *clobbered, uf_error *error);

#endif

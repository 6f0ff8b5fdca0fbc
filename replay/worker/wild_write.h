// Finds the unit that changed a value which is none of its results.
#ifndef UF_STRAY_H
#define UF_STRAY_H

#include "replay/worker/judge.h"

// Runs `units`, the stb_ds array of judge->split, once more; the subject must hold their inputs.
// Adds a finding, or a note if the harm does not recur.
bool uf_find_wild_write(uf_judge *judge, const uf_judged_group *units, const uf_kept *harmed,
                        uf_error *error);

#endif

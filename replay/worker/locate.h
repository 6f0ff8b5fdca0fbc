// The second stage of a verdict: faults are located unit by unit, from identical inputs.
#ifndef UF_LOCATE_H
#define UF_LOCATE_H

#include "replay/worker/task.h"

// job.companion is a trace of what the subject dispatches, or NULL.
// Arguments: `graphs`, numbers to examine besides the first of each distinct graph, the last, and
// the cheap start; or `only`, the one number to examine. Result: counts of `graphs`, `units` and
// `unproven` ones, and `node_errors`.
bool uf_locate_task(uf_task *task, uf_error *error);

#endif

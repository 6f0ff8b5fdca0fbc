// The worker's part of timing.
#ifndef UF_TIMING_TASK_H
#define UF_TIMING_TASK_H

#include "replay/worker/task.h"

// Times several sides in turns.
//
// The companion file has a job for each side, as words that end in NUL, with an empty word after
// each job. A job without an engine gets `recorded`, or else `builtin`. The argument `graphs` lists
// graph numbers, ascending. The result has `sides`: for each, `engine`, `device` and `dispatches`,
// a list of [graph, kernel, first node, node count, [seconds of each run]].
bool uf_time_task(uf_task *task, uf_error *error);

#endif

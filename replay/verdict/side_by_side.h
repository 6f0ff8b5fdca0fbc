// Runs independent jobs at the same time, where the machine has room for that.
#ifndef UF_SIDE_BY_SIDE_H
#define UF_SIDE_BY_SIDE_H

#include "replay/verdict/job.h"

// A job and what came of it. Whoever fills in `job` frees `report`.
typedef struct uf_attempt {
    uf_job job;
    bool ok; // as from uf_job_run
    uf_report report;
    uf_outcome outcome;
} uf_attempt;

// How many workers that play this trace may run at once. At least 1.
size_t uf_side_by_side_width(const uf_trace *trace, const uf_replay_options *options,
                             uf_engine_id engine);

// Runs at most `width` at a time, starting them in order. Only the first shows its progress. A
// failure or a crash may be another job's doing, so it proves nothing until it recurs alone.
void uf_run_side_by_side(uf_attempt *attempts, size_t count, size_t width);

#endif

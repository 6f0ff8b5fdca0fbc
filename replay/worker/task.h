// A job as the worker process sees it.
#ifndef UF_TASK_H
#define UF_TASK_H

#include "replay/engines/common/player.h"
#include "replay/protocol/job.h"

typedef struct uf_task {
    uf_job job;
    uf_trace *trace;
    uf_report report; // sent to the parent at every announcement, and emptied
    uf_job_result result;
    uf_arena arena; // for what the job and the result point to
} uf_task;

// Says what is about to run. This is the sign of life that keeps the worker from being killed,
// and the place that is blamed if it dies. `count` is 0 for work outside any node.
void uf_task_announce(uf_task *task, uint64_t step, int32_t first, int32_t count);

// Says that the job is done, or sends `error` if it is not NULL. Only main() calls this.
void uf_task_conclude(uf_task *task, const uf_error *error);

// Opens an engine with the job's options. NULL on failure.
uf_engine *uf_task_engine(uf_task *task, uf_engine_id id, bool unfused, bool timestamps,
                          uf_error *error);
// A player of the job's trace that announces its progress. `hooks` may be NULL.
uf_player *uf_task_player(uf_task *task, uf_engine *engine, const uf_player_hooks *hooks);

#endif

// The state of a worker process, and what it tells its parent.
#ifndef UF_WORKER_H
#define UF_WORKER_H

#include "replay/engines/common/player.h"
#include "replay/protocol/job.h"

typedef struct uf_worker {
    uf_job job;
    uf_trace *trace;
    uf_report report; // sent to the parent at every announcement, and emptied
    uf_job_result result;
    uf_arena arena; // for what the job and the result point to
} uf_worker;

// Says what is about to run. This restarts the parent's timeout, and names the nodes that are
// blamed if the worker dies. `count` is 0 for work outside any node.
void uf_worker_announce(uf_worker *worker, uint64_t step, int32_t first, int32_t count);

// Says that the job is done, or sends `error` if it is not NULL. Only main() calls this.
void uf_worker_finish(uf_worker *worker, const uf_error *error);

// Opens an engine with the job's options. NULL on failure.
uf_engine *uf_worker_open_engine(uf_worker *worker, uf_engine_id id, bool unfused, bool timestamps,
                                 uf_error *error);
// A player of the job's trace that announces its progress. `hooks` may be NULL.
uf_player *uf_worker_open_player(uf_worker *worker, uf_engine *engine,
                                 const uf_player_hooks *hooks);

#endif

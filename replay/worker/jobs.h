// One function for each kind of job in replay/protocol/job.h. It takes its arguments from
// task->job, and fills task->result and task->report.
#ifndef UF_WORKER_JOBS_H
#define UF_WORKER_JOBS_H

#include "replay/worker/task.h"

bool uf_run_whole_job(uf_task *task, uf_error *error);
bool uf_run_compare_job(uf_task *task, uf_error *error);
bool uf_run_fetch_job(uf_task *task, uf_error *error);
bool uf_run_time_job(uf_task *task, uf_error *error);

#endif

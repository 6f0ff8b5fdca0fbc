// One function for each kind of job in replay/protocol/job.h. It takes its arguments from
// worker->job, and fills worker->result and worker->report.
#ifndef UF_WORKER_JOBS_H
#define UF_WORKER_JOBS_H

#include "replay/worker/worker.h"

bool uf_run_whole_job(uf_worker *worker, uf_error *error);
bool uf_run_compare_job(uf_worker *worker, uf_error *error);
bool uf_run_probe_job(uf_worker *worker, uf_error *error);
bool uf_run_scan_job(uf_worker *worker, uf_error *error);
bool uf_run_fetch_job(uf_worker *worker, uf_error *error);
bool uf_run_time_job(uf_worker *worker, uf_error *error);
bool uf_run_show_job(uf_worker *worker, uf_error *error);
bool uf_run_diff_job(uf_worker *worker, uf_error *error);

#endif

// unfuse-worker: runs one job for unfuse, which survives whatever happens here.
#include "core/check/check.h"
#include "core/os/file.h"
#include "core/os/frames.h"
#include "core/os/system.h"
#include "core/os/threads.h"
#include "replay/protocol/encoding.h"
#include "replay/worker/jobs.h"
#include "replay/worker/phases.h"
#include "replay/worker/validation.h"

#include <stdio.h>

static bool run_check_job(uf_worker *worker, uf_error *error)
{
    return uf_check(worker->trace, &worker->report, error);
}

static bool (*const runners[UF_JOB_KINDS])(uf_worker *worker, uf_error *error) = {
    [UF_JOB_WHOLE] = uf_run_whole_job, [UF_JOB_COMPARE] = uf_run_compare_job,
    [UF_JOB_FETCH] = uf_run_fetch_job, [UF_JOB_TIME] = uf_run_time_job,
    [UF_JOB_CHECK] = run_check_job,    [UF_JOB_SHOW] = uf_run_show_job,
    [UF_JOB_DIFF] = uf_run_diff_job,   [UF_JOB_PROBE] = uf_run_probe_job,
    [UF_JOB_SCAN] = uf_run_scan_job,
};

int main(int argc, char **argv)
{
    if (argc != 2 || !uf_is_dir(argv[1])) {
        fputs("unfuse-worker: this program is started by unfuse, not by hand\n", stderr);
        return UF_BAD_INPUT;
    }
    uf_validation_attach();
    uf_keep_threads();
    double since = uf_now();
    const char *folder = argv[1];
    uf_error error = {0};
    uf_worker worker = {0};
    uf_write_frames_on_crash(uf_arena_printf(&worker.arena, "%s/" UF_FRAMES_FILE, folder));
    bool ok = uf_job_read(&worker.arena, folder, &worker.job, &error) &&
              (worker.trace = uf_trace_open(worker.job.trace, UF_OPEN_QUICK, &error)) &&
              runners[worker.job.kind](&worker, &error) &&
              uf_result_write(folder, &worker.result, &error);
    if (ok && worker.job.options->verbose)
        uf_phases_print(since);
    uf_worker_finish(&worker, ok ? NULL : &error);
    if (worker.trace)
        uf_trace_close(worker.trace);
    uf_arena_free(&worker.arena);
    return (int)error.status;
}

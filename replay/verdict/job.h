// Work that a trace makes us run happens in a worker process, with a time limit.
#ifndef UF_JOB_H
#define UF_JOB_H

#include "core/report/output.h"
#include "core/trace/reader.h"
#include "replay/protocol/options.h"

typedef struct uf_job {
    const char *task; // a row of the table in main.c
    const char *trace;
    const uf_replay_options *options;
    uf_engine_id engine;
    bool unfused;
    const char *folder;             // for the worker's log and other temporary files
    const char *companion;          // a second file for the task to read or write, or NULL
    const char *observe;            // where to record the run, without data; or NULL
    bool observe_data;              // with data after all
    bool observe_shaders;           // and with the SPIR-V
    const char *const *environment; // further changes, as in uf_command_line
    json_t *arguments;              // the task's own; borrowed, may be NULL
    const char *activity;           // for the progress line
} uf_job;

typedef struct uf_outcome {
    json_t *result; // the task's own; NULL after a crash. Release it with json_decref
    bool crashed;   // or hung, or lost its device
    char how[512];  // "aborted: GGML_ASSERT(...) failed"
    // The last place that the worker announced.
    bool placed;
    uint64_t step;
    int32_t first, count;
} uf_outcome;

// Runs the job and adds its findings and notes to `report`, also those made before a crash. False
// if it could not start or reported an error.
bool uf_job_run(const uf_job *job, uf_report *report, uf_outcome *outcome, uf_error *error);

#endif

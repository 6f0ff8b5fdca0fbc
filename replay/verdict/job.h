// Runs a job in a worker process, with a timeout, so that a crash or a hang is only a result.
#ifndef UF_VERDICT_JOB_H
#define UF_VERDICT_JOB_H

#include "core/report/output.h"
#include "replay/protocol/job.h"
#include "replay/verdict/post_mortem.h"

typedef struct uf_outcome {
    uf_job_result result;   // all zeros after a crash
    bool crashed;           // or hung, or lost its device
    char how[512];          // "died of SIGABRT: GGML_ASSERT(...) failed"
    char signature[256];    // the same in every build: "SIGABRT: GGML_ASSERT(...) failed"
    bool signalled;         // it crashed by a signal, and did not hang or return an error
    uf_post_mortem remains; // lives in the report's arena; all zeros unless it died
    // What the worker announced last: a step, and some of its nodes.
    uint64_t step;
    int32_t first, count;
} uf_outcome;

// Runs the job and adds its findings and notes to `report`, also those made before a crash. The
// result lives in the report's arena. False if the job could not start or reported an error.
bool uf_job_run(const uf_job *job, uf_report *report, uf_outcome *outcome, uf_error *error);

#endif

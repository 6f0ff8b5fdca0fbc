// How a job reaches its worker, and how the worker answers.
//
// Each job has a folder of its own, which is the worker's one argument. The job and its result are
// files in there. While it runs, the worker sends lines that start with one of the letters below.
#ifndef UF_PROTOCOL_ENCODING_H
#define UF_PROTOCOL_ENCODING_H

#include "replay/protocol/job.h"

enum {
    UF_LINE_PROGRESS = '@', // step, steps in all, first node, node count
    UF_LINE_REPORT = 'r',   // findings and notes, as JSON
    UF_LINE_ERROR = 'e',    // [status, message]
    UF_LINE_DONE = '=',     // the result is written
};

// What is read lives in `arena`.
bool uf_job_write(const char *folder, const uf_job *job, uf_error *error);
bool uf_job_read(uf_arena *arena, const char *folder, uf_job *job, uf_error *error);
bool uf_result_write(const char *folder, const uf_job_result *result, uf_error *error);
bool uf_result_read(uf_arena *arena, const char *folder, uf_job_result *result, uf_error *error);

// Where in the job's folder a worker that crashes leaves its stack.
#define UF_FRAMES_FILE "frames"

#endif

// How a job reaches its worker, and how the worker answers.
//
// The job travels as "name=value" arguments, since paths need not be valid JSON text. Its own
// arguments lie in a file. Each line of the answer starts with one of the letters below.
#ifndef UF_PROTOCOL_H
#define UF_PROTOCOL_H

#include "replay/verdict/job.h"

enum {
    UF_LINE_PLACE = '@',  // step, steps in all, first node, node count
    UF_LINE_REPORT = 'r', // findings and notes, as JSON
    UF_LINE_ERROR = 'e',  // [status, message]
    UF_LINE_RESULT = '=', // the task's result
};

char *uf_job_arguments_path(uf_arena *arena, const uf_job *job);
// Appends to an stb_ds array.
void uf_job_to_words(uf_arena *arena, const uf_job *job, const char ***words);
// Everything but `arguments`. What `job` points to lives in `arena` or in `words`.
bool uf_job_from_words(uf_arena *arena, char **words, uf_job *job, uf_error *error);

#endif

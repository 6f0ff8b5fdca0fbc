// Seeded traces that use every field of the model, and a text that shows every field. The content
// obeys the format and means nothing.
#ifndef UF_SAMPLE_TRACE_H
#define UF_SAMPLE_TRACE_H

#include "core/trace/writer.h"

// Writes the trace. Returns, to be released with free(), the text that describe_trace must give
// for it, made from what was handed to the writer.
char *write_sample_trace(const char *path, uint64_t seed, int steps);

// Release with free(). NULL if a part cannot be read.
char *describe_trace(uf_trace *trace, uf_error *error);
char *describe_step(uf_trace *trace, uint64_t index, uf_error *error);

#endif

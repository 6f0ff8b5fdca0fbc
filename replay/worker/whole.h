// The first stage of a verdict: the graphs run untouched, and what the program read is compared.
#ifndef UF_WHOLE_H
#define UF_WHOLE_H

#include "replay/verdict/verdict.h"
#include "replay/worker/task.h"

// Writes a sketch of every read to job.companion, unless that is NULL.
// With the argument `sample`, a graph that has run twice is left out, so the results mean nothing.
// Result: `device`, `version`, `reproduced` (a uf_reproduced) and, if it differs, `differs_at`.
bool uf_whole_task(uf_task *task, uf_error *error);

// A read in a few numbers: its values summed into buckets with random signs. The NMSE of two
// sketches estimates that of the reads, and no element is left out of it.
enum { UF_SKETCH_BUCKETS = 64 };

typedef struct uf_sketch {
    uint64_t graph, hash;
    double sums[UF_SKETCH_BUCKETS];
} uf_sketch;

// Infinite if only one side has values that are not finite.
double uf_sketch_distance(const uf_sketch *a, const uf_sketch *b);

// The index of the last step that the options ask for.
uint64_t uf_last_step(const uf_trace *trace, const uf_replay_options *options);

#endif

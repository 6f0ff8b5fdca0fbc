// Cuts a trace down to the fewest nodes that still give one finding.
#ifndef UF_REDUCE_H
#define UF_REDUCE_H

#include "replay/verdict/predicate.h"

typedef struct uf_reduce_setup {
    const char *trace, *output;
    uf_replay_options options;
    const uf_finding *finding; // optional: one that a replay with `options` has just given
    bool keep_data;            // never put random data in place of the recorded
    bool keep_healthy;         // with no finding, write the first graph whole and do not fail
} uf_reduce_setup;

// A result has at most this many graphs: the finding's own, and its neighbours.
enum { UF_MOST_GRAPHS = 8 };

// The start of a reduced trace's `parent`, and its end if the fault is to be shown by handing the
// graph to ggml's scheduler.
#define UF_REDUCED_FROM "reduced from "
#define UF_VIA_SCHEDULER ", by way of the scheduler"

// The zero value is empty.
typedef struct uf_reduction {
    uf_report report;                 // the finding as the written trace gives it, and notes
    uint64_t graph;                   // the finding's, in the parent
    uint64_t first_graph, last_graph; // those that were kept
    uint32_t graphs;
    int32_t nodes_before, nodes;
    uint64_t size;          // of the file
    const char **user_data; // names of the tensors that still hold recorded bytes; an stb_ds array
    uint32_t attempts;
    uf_rate rate; // in the final runs, each in a fresh process
} uf_reduction;

// Writes `output` only if the result has been verified. Free the result after a failure too.
bool uf_reduce(const uf_reduce_setup *setup, uf_reduction *result, uf_error *error);
void uf_reduction_free(uf_reduction *result);

// "graph 3", or "graphs 2 to 3".
const char *uf_reduction_graphs(uf_arena *arena, const uf_reduction *result);
// A sentence on whether any of the user's data is left.
const char *uf_reduction_privacy(uf_arena *arena, const uf_reduction *result);

#endif

// Runs one group of nodes fused, unfused and on the reference, from identical inputs, and compares.
#ifndef UF_WORKER_COMPARISON_H
#define UF_WORKER_COMPARISON_H

#include "replay/worker/compare/live_values.h"
#include "replay/worker/compare/node_runner.h"
#include "replay/worker/compare/partition.h"
#include "replay/worker/worker.h"

typedef struct uf_comparison {
    uf_worker *worker;
    uf_engine *engine; // the one under test
    // Where nodes run alone: [1] for splits of the host. `reference` is ggml's CPU backend.
    uf_node_runner unfused[2], reference;
    uf_node_runner apart[2]; // where the engine under test puts results that were moved

    // The current split.
    uint64_t step_index;
    const uf_slice *split;
    bool on_host;
    const uf_readers *readers;
    uf_live_values *live; // sees what groups read and write, or NULL

    uf_arena spare; // the last group's memory, for the next; whoever owns the comparison frees it
    bool keeps_errors;
    uf_first_spoiled spoiled, hidden; // as in uf_compare_result
    uf_node_error *node_errors;       // stb_ds array
    uint64_t compared, inconclusive, findings;
} uf_comparison;

// Makes the engine under test compute the group.
typedef bool uf_group_runner(void *context, const uf_slice *group, uf_error *error);

// Adds at most one finding, with `condition` among its evidence unless that is NULL. After one,
// the engine holds the correct result, so that the error does not propagate.
bool uf_compare_group(uf_comparison *comparison, const uf_group_span *group, uf_group_runner *run,
                      void *context, const char *condition, uf_error *error);

#endif

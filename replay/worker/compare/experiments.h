// Experiments on a group that has given a wrong result, to find what the error depends on.
#ifndef UF_WORKER_EXPERIMENTS_H
#define UF_WORKER_EXPERIMENTS_H

#include "replay/worker/compare/comparison.h"

// Both start from the inputs in `before`, and leave the group's outputs undefined.

// For a chain that was only guessed to be fused: compares ever longer parts of it in their places,
// and sets `found` if one of them got the finding.
bool uf_narrow_chain(uf_comparison *comparison, const uf_slice *chain, const uf_snapshot *before,
                     bool *found, uf_error *error);

typedef struct uf_overlap_test {
    uf_placement placement; // untested if nothing overlaps, or the engine cannot move the results
    int32_t result, source; // two tensors that overlap
} uf_overlap_test;

typedef bool uf_result_judge(void *context, const uint8_t *result);

// Runs the group with each result in memory of its own, and asks whether `output` is still wrong.
uf_overlap_test uf_test_overlap(uf_comparison *comparison, const uf_slice *group,
                                const uf_snapshot *before, int32_t output,
                                uf_result_judge *is_wrong, void *context);

#endif

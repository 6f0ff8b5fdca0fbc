// Compares the outputs of two runs, and puts into words what rounding did to them.
#ifndef UF_DIFF_OUTPUTS_H
#define UF_DIFF_OUTPUTS_H

#include "replay/protocol/run_output.h"
#include "replay/tools/diff/diff.h"

// Healthy devices give logits within this NMSE of each other, unless they pick other experts.
#define UF_ROUNDING_NMSE 5e-3

// Fill in the diff; the rest starts as zeros.
typedef struct uf_output_comparison {
    uf_diff *diff;
    uf_reproduced after; // how outputs compare once the inputs have parted
    // Of the outputs before that: how many are close, how many are as far apart as another choice
    // of experts can put them, and how many differ otherwise.
    uint64_t close, rerouted, unexplained;
    // The last logits among them.
    uf_top_tokens latest;
    uint64_t latest_rows;
    bool latest_inexact;
} uf_output_comparison;

// Takes both sides' outputs of one graph. Graphs come in order.
void uf_compare_outputs(uf_output_comparison *comparison, const uf_output *const outputs[2],
                        const size_t counts[2]);

// The last of its nodes that is no leaf; without a name if there is none.
uf_named_node uf_last_node_of(const uf_finding *finding);
// Concludes a diff whose outputs are at least close.
void uf_conclude_rounding(uf_diff *diff);
void uf_diff_conclude(uf_diff *diff, const char *format, ...) UF_PRINTF(2, 3);

#endif

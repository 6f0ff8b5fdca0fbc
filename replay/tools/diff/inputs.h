// Compares what two recorded programs gave to their graphs: inputs and weights.
#ifndef UF_DIFF_INPUTS_H
#define UF_DIFF_INPUTS_H

#include "core/trace/bytes.h"
#include "replay/tools/diff/changes.h"

// Open the bytes; the rest starts as zeros.
typedef struct uf_input_comparison {
    uf_bytes *bytes[2];
    uint64_t token_count;     // if diff->input is a list of integers, its length
    const char *first_weight; // that differs, in words; or NULL
    uint64_t weights;         // how many writes of weights differ
} uf_input_comparison;

// Sets diff->input at the first input that differs by more than rounding.
bool uf_compare_inputs(uf_input_comparison *comparison, const uf_step_pairs *pairs,
                       uf_error *error);

#endif

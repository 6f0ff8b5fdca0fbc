// Runs a graph in pieces that cut no fusion of either side of a diff. One side saves what each
// piece reads and writes, and the other compares.
#ifndef UF_WORKER_PIECE_H
#define UF_WORKER_PIECE_H

#include "replay/worker/compare/partition.h"
#include "replay/worker/diff/value_file.h"
#include "replay/worker/worker.h"

typedef struct uf_piece_runner {
    uf_worker *worker;
    uf_engine *engine;
    uf_value_file *values;
    uf_node_difference *differences; // stb_ds array

    // The current step.
    uint64_t step_index;
    uf_readers readers;
    uf_observation seen[2];
} uf_piece_runner;

// Leaves the engine as if it had run the split.
bool uf_run_in_pieces(uf_piece_runner *runner, const uf_slice *split, uf_error *error);

#endif

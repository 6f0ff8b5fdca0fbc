// What differs between two traces apart from values: builds, graphs, layouts, fusions and kernels.
#ifndef UF_DIFF_CHANGES_H
#define UF_DIFF_CHANGES_H

#include "replay/tools/diff/diff.h"

typedef struct uf_change_finder uf_change_finder;

// Walks through the graphs that two traces have in common. Fill in the first three fields.
typedef struct uf_step_pairs {
    uf_trace *traces[2];
    uf_window window;
    uf_diff *diff;
    uf_step steps[2];
    bool same_program; // the steps' graphs have the same nodes
    uint64_t next[2];
    uf_change_finder *finder;
} uf_step_pairs;

// Reads the next pair of steps. False at the end, and on failure, which fills `error`.
bool uf_step_pairs_next(uf_step_pairs *pairs, uf_error *error);
// Adds the changes among all pairs to the diff. Call it once, after the last.
void uf_step_pairs_finish(uf_step_pairs *pairs);
// Closes the traces too, which may be NULL.
void uf_step_pairs_close(uf_step_pairs *pairs);

void uf_diff_change(uf_diff *diff, const char *what, const char *format, ...) UF_PRINTF(3, 4);

#endif

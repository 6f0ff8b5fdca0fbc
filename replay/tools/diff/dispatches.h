// Counts the fusions and collects the kernels of two runs.
#ifndef UF_DIFF_DISPATCHES_H
#define UF_DIFF_DISPATCHES_H

#include "replay/tools/diff/diff.h"

// The zero value is empty. The pointers are stb_ds maps.
typedef struct uf_dispatch_counts {
    uf_arena arena;
    // What each side has under a name: a count of sites, or a sum of pipelines' identities.
    struct uf_named_pair {
        char *key;
        uint64_t value[2];
    } * fusions, *kernels;
    // Steps that repeat are attributed once.
    struct uf_counted_step {
        uint64_t key;
        uint64_t repeats;
        ptrdiff_t *sites; // stb_ds array of indices into `fusions`
    } * steps[2];
    struct {
        uint64_t key;
        bool value;
    } * pipelines[2];
    bool unobserved[2]; // a GPU computed whose commands are not in the trace
} uf_dispatch_counts;

void uf_count_dispatches(uf_dispatch_counts *counts, int side, const uf_catalog *catalog,
                         const uf_step *step);
// Adds what differs to the diff. Call it once.
void uf_list_dispatch_changes(uf_dispatch_counts *counts, uf_diff *diff);
void uf_dispatch_counts_free(uf_dispatch_counts *counts);

#endif

// Totals over all graphs of a trace.
#ifndef UF_SUMMARY_H
#define UF_SUMMARY_H

#include "core/attribution/attribution.h"

#include <stdio.h>

// The sites of one sequence of ops.
typedef struct uf_tally {
    const char *name; // of the known fusion, or ""
    const char **ops;
    int32_t op_count;
    uint64_t count;
    const char **kernels; // for fusions that fired; an stb_ds array
    // The first site. For a blocked one also what overlaps there, as uf_tensor_label gives it.
    uint64_t graph;
    int32_t node;
    const char *output, *source;
    uf_range bytes;
    const char *obstacle, *reason; // for a missed one: the kind, and a sentence on the first site
} uf_tally;

typedef struct uf_summary {
    uf_arena arena;
    uint64_t graphs, first_graph, last_graph;
    uint64_t unfinished; // graphs that began and never ended
    uint64_t nodes, commands, dispatches, barriers, transfers;
    uint64_t unattributed, first_unattributed_graph;
    uint64_t repeated; // dispatches that do work a second time
    uint64_t elided_copies;
    uint64_t without_command; // nodes of finished graphs that should have had one
    uint64_t unobserved;      // working nodes on backends whose commands are not in the trace
    uf_tally *fusions, *blocked, *missed; // stb_ds arrays, the most frequent first
} uf_summary;

// Fills a zeroed summary, which has to be freed after a failure too.
bool uf_summarise(uf_trace *trace, uf_summary *summary, uf_error *error);
// The same for the graphs with numbers from `first` to `last`.
bool uf_summarise_graphs(uf_trace *trace, uint64_t first, uint64_t last, uf_summary *summary,
                         uf_error *error);
// The fusions that fired, and those that did not with their reasons.
void uf_print_fusions(const uf_summary *summary, FILE *out);
void uf_summary_free(uf_summary *summary);

#endif

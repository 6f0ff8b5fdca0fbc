// What the writers of a reproducer share.
#ifndef UF_REPRO_H
#define UF_REPRO_H

#include "core/report/report.h"
#include "replay/tools/export/program.h"

#include <stdio.h>

typedef struct uf_repro {
    uf_arena arena;
    FILE *out;
    const uf_finding *finding;
    uf_trace *trace;
    const uf_catalog *catalog;
    uf_program program;
    const uf_graph *graph; // the program's
    uf_report proven;
    const char **ids; // per tensor: its C name
    bool scheduled;
    size_t arrays; // of data, so far
} uf_repro;

// Where a node runs, as the reproducer spells it.
const char *uf_repro_place(const uf_repro *e, int32_t node);
// The function that makes the program's transfers, waits and graphs, in order.
void uf_repro_write_steps(uf_repro *e);
// The functions that fill tensors, which follow the fixed part.
bool uf_repro_write_data(uf_repro *e, uf_error *error);

#endif

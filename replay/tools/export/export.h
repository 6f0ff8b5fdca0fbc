// A trace in forms that need no unfuse.
#ifndef UF_EXPORT_H
#define UF_EXPORT_H

#include "core/report/report.h"
#include "core/trace/reader.h"
#include "replay/protocol/options.h"

// Whether a trace is the work of uf_reduce.
bool uf_is_reduced(const uf_catalog *catalog);

// One C file on ggml's public API that rebuilds a reduced trace, and exits 1 while its result is
// wrong. `finding` is for its opening comment; with NULL, that of `check` is taken, if any.
bool uf_export_repro(const char *trace, const uf_finding *finding, const char *output,
                     uf_error *error);

// Graphs, splits, groups, commands and findings in the Trace Event format, which Perfetto opens.
bool uf_export_timeline(const char *trace, uf_window graphs, const char *output, uf_error *error);

#endif

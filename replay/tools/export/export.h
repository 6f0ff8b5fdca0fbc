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

typedef struct uf_exported {
    bool whole_graph; // no fault was found, so nothing was cut
    const char
        *privacy; // a sentence on what is left of the user's data; NULL if it was reduced before
} uf_exported;

// The same for any trace: one that has not been reduced is reduced first, with these options.
bool uf_reduce_and_export(uf_arena *arena, const char *trace, const uf_replay_options *options,
                          const char *output, uf_exported *exported, uf_error *error);

// Graphs, splits, groups, commands and findings in the Trace Event format, which Perfetto opens.
bool uf_export_timeline(const char *trace, uf_window graphs, const char *output, uf_error *error);

#endif

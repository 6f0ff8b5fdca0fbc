// Replays a trace in worker processes, and says what is wrong with it.
#ifndef UF_VERDICT_H
#define UF_VERDICT_H

#include "core/report/output.h"
#include "replay/protocol/job.h"
#include "replay/verdict/validation.h"

// What ran one of the whole runs; zero if there was no such run. After a crash the texts are NULL.
typedef struct uf_engine_used {
    uf_engine_id engine;
    const char *device, *version;
} uf_engine_used;

typedef struct uf_shake_summary {
    uint64_t layouts; // how many were tried; 0 if the verdict is on the recorded layout
    uint64_t seed;    // of the first
    uint64_t moved;   // tensors, in the last
    bool failed;
    uint64_t failing_seed;
    const char *saved; // the file that has the failing layout, or NULL
} uf_shake_summary;

// The zero value is empty.
typedef struct uf_verdict {
    uf_report report;
    uf_engine_used fused, unfused;
    uf_reproduced reproduced;
    uint64_t differs_at; // with UF_DIFFERS, the first such graph
    bool rescheduled;    // the verdict is on what the build's own scheduler makes of the graphs

    bool outputs_compared; // those of the fused run with those of the unfused one
    double fused_nmse;     // their largest difference
    uint64_t fused_nmse_graph;

    bool groups_compared;
    uf_compare_result examined;
    uf_validation_summary validation;
    uf_shake_summary shake;
    // A trace without data of what the fused run dispatched, or NULL. It lasts as long as the
    // verdict, and has the graph numbers and, unless rescheduled, the node indices of the original.
    const char *observed;
    const char *folder; // of temporary files
} uf_verdict;

// False, with UF_BAD_INPUT or UF_CANNOT_RUN, if there is no verdict. A crash is a verdict.
bool uf_replay(const char *trace, const uf_replay_options *options, uf_verdict *verdict,
               uf_error *error);
void uf_verdict_free(uf_verdict *verdict);

// Whether the options suit each other and the trace; if so, gives the engine that they ask for.
bool uf_replay_admits(const uf_trace *trace, const uf_replay_options *options, uf_engine_id *engine,
                      uf_error *error);

const char *uf_reproduced_name(uf_reproduced reproduced);
// The object of `replay --json`.
json_t *uf_verdict_to_json(const uf_verdict *verdict);

#endif

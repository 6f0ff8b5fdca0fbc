// Replays a trace in worker processes and judges it.
#ifndef UF_VERDICT_H
#define UF_VERDICT_H

#include "core/report/output.h"
#include "core/trace/reader.h"
#include "replay/protocol/options.h"

typedef enum uf_reproduced { UF_UNKNOWN, UF_EXACT, UF_CLOSE, UF_DIFFERS } uf_reproduced;

// The zero value is empty.
typedef struct uf_verdict {
    uf_report report;
    uf_reproduced reproduced;
    // The other fields of `replay --json`: `engines`, `validation`, `node_errors` and so on.
    json_t *details;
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

// What a tensor holds at its point of a recorded graph.
#ifndef UF_TOOLS_SHOW_H
#define UF_TOOLS_SHOW_H

#include "core/report/report.h"
#include "replay/protocol/job.h"

typedef struct uf_show_request {
    const char *trace;
    const uf_replay_options *options;
    bool has_graph; // otherwise it is the first
    uint64_t graph;
    const char *name; // or NULL, to go by `index`
    uint64_t index;
    bool unfused;
} uf_show_request;

// The zero value is empty. What it points to lives in the report's arena.
typedef struct uf_shown {
    uf_report report; // notes only
    uint64_t graph;
    int32_t index;
    bool is_node;
    const char *label;
    const char *type; // its name; `tensor` is F32 instead if only the build could decode it
    uf_tensor tensor;
    const uint8_t *bytes; // from its first element to its last
    uf_engine_id engine;  // none if the trace has the bytes
    const char *fusion;   // the ops that ran as one kernel with it, or NULL
    bool unwritten; // that kernel never writes it, or a part of it, so this is the unfused value
} uf_shown;

// After a failure too, the report has to be freed.
bool uf_show(const uf_show_request *request, uf_shown *shown, uf_error *error);

#endif

// Where two runs part: two recordings, or one recording on two builds or backends.
#ifndef UF_TOOLS_DIFF_H
#define UF_TOOLS_DIFF_H

#include "core/report/output.h"
#include "replay/protocol/job.h"

// The sides are called A and B, and are [0] and [1] everywhere.

typedef struct uf_change {
    const char *what; // "build", "device", "switches", "weights", "graphs", "order", ...
    const char *text;
} uf_change;

typedef struct uf_fusion_change {
    const char *ops;
    uint64_t sites[2];
} uf_fusion_change;

typedef enum uf_kernel_change_kind {
    UF_KERNEL_CHANGED, // its code or its constants
    UF_KERNEL_REMOVED, // only A runs it
    UF_KERNEL_ADDED,
} uf_kernel_change_kind;

typedef struct uf_kernel_change {
    const char *name;
    uf_kernel_change_kind kind;
} uf_kernel_change;

// An output or an input that is not the same on both sides.
typedef struct uf_parting {
    const char *text; // which one and how; NULL if there is none
    uint64_t graph;
    double nmse;
} uf_parting;

// One row of logits on both sides.
typedef struct uf_top_tokens {
    bool known;
    uint64_t graph, row;
    uf_top_entry top[2][UF_TOP_PER_ROW];
    double error;  // root mean square of the logits' differences
    bool flipped;  // the first tokens differ
    bool near_tie; // and that error is enough to explain it
} uf_top_tokens;

typedef struct uf_named_difference {
    uf_node_difference difference;
    uf_named_node node;
    const char *ops; // of all the nodes that ran together
} uf_named_difference;

// The zero value is empty. Arrays are stb_ds arrays; strings live in the report's arena.
typedef struct uf_diff {
    uf_report report;
    const char *sides[2]; // in words
    uint64_t graphs;      // that were compared
    uf_change *changes;
    uf_fusion_change *fusions;
    uf_kernel_change *kernels;

    uf_reproduced outputs; // UF_CLOSE if rounding explains every difference
    // The first output with other bits, the first that is further off than rounding usually is, and
    // the furthest; all before the inputs part.
    uf_parting inexact, far, worst;
    uf_parting input;
    uf_top_tokens tokens;
    uf_named_difference *nodes; // in run order

    bool parted;
    uint64_t graph;     // where the sides part
    uf_named_node node; // and at which node; its name is NULL if no node is to blame
    const char *conclusion;
} uf_diff;

// After a failure too, `diff` has to be freed.
bool uf_diff_recordings(const char *const paths[2], uf_window window, uf_diff *diff,
                        uf_error *error);
// A is `options`. B is the same with `against` as its build or its backend.
bool uf_diff_replays(const char *trace, const uf_replay_options *options, const char *against,
                     uf_diff *diff, uf_error *error);
void uf_diff_free(uf_diff *diff);

uf_status uf_diff_status(const uf_diff *diff);
// Whether anything but values differs.
bool uf_diff_has_changes(const uf_diff *diff);
// How far the first token of a side leads the second.
double uf_top_margin(const uf_top_tokens *tokens, int side);
// The object of `diff --json`.
json_t *uf_diff_to_json(const uf_diff *diff);

#endif

// Findings and notes, as `check` and `replay` produce them.
#ifndef UF_REPORT_H
#define UF_REPORT_H

#include "core/graph/graph.h"

// clang-format off
#define UF_FINDING_KINDS(X) \
    X(FUSION_OVERLAP,   "fusion-overlap")   \
    X(STALE_READ,       "stale-read")       \
    X(DOUBLE_RUN,       "double-run")       \
    X(REORDER,          "reorder")          \
    X(MISSING_BARRIER,  "missing-barrier")  \
    X(HOST_RACE,        "host-race")        \
    X(OUT_OF_BOUNDS,    "out-of-bounds")    \
    X(FUSION_MISMATCH,  "fusion-mismatch")  \
    X(KERNEL_MISMATCH,  "kernel-mismatch")  \
    X(NONDETERMINISTIC, "nondeterministic") \
    X(CRASH,            "crash")            \
    X(VALIDATION,       "validation")       \
    X(SLOWDOWN,         "slowdown")

typedef enum uf_kind {
#define X(id, name) UF_##id,
    UF_FINDING_KINDS(X)
#undef X
    UF_KIND_COUNT,
} uf_kind;
// clang-format on

typedef struct uf_named_node {
    int32_t index; // into the graph's tensors, so in run order
    const char *name, *op;
} uf_named_node;

// Arrays are stb_ds arrays; strings live in the report's arena.
typedef struct uf_finding {
    uf_kind kind;
    uint64_t graph;
    uf_named_node *nodes;  // every node of the faulty group
    const char *message;   // one sentence with the nodes, the kernel and the bytes
    const char *cause;     // a clause that can follow "because", or ""
    const char **evidence; // a line each
    const char *next;      // the command to try next, or ""
    const char *kernel;    // or ""
    uf_range bytes;        // where the harm is done; size 0 if nowhere in particular
    double error;          // NMSE of a mismatch
    uint64_t repeats;      // in further graphs
} uf_finding;

// The zero value is an empty report.
typedef struct uf_report {
    uf_arena arena;
    uf_finding *findings;
    const char **notes;
} uf_report;

void uf_report_free(uf_report *report);

// The finding stays where it is until the next one is added.
uf_finding *uf_report_add(uf_report *report, uf_kind kind, uint64_t graph, const char *format, ...)
    UF_PRINTF(4, 5);
void uf_finding_node(uf_report *report, uf_finding *finding, const uf_graph *graph, int32_t index);
void uf_finding_evidence(uf_report *report, uf_finding *finding, const char *format, ...)
    UF_PRINTF(3, 4);
// Adds a copy of another report's finding.
uf_finding *uf_report_adopt(uf_report *report, const uf_finding *finding);
void uf_report_remove(uf_report *report, size_t index);
// Adds a note: something worth knowing that is no fault. An equal one is kept once.
void uf_report_note(uf_report *report, const char *format, ...) UF_PRINTF(2, 3);

// Whether two findings have the same kind and ops: the identity that bisect and reduce hold fixed.
bool uf_finding_same(const uf_finding *a, const uf_finding *b);
// Folds findings of one kind on the same nodes of later graphs into the first.
void uf_report_fold_repeats(uf_report *report);

const char *uf_kind_name(uf_kind kind);
// "MUL_MAT+ADD".
char *uf_finding_ops(uf_arena *arena, const uf_finding *finding);
// The same for nodes [first, first + count).
char *uf_join_ops(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count);
// "ADD 'y' (node 3)", or "'x'" for a leaf.
char *uf_tensor_label(uf_arena *arena, const uf_graph *graph, int32_t index);

#endif

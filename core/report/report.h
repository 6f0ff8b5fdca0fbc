// Findings and notes, as `check` and `replay` produce them.
#ifndef UF_REPORT_H
#define UF_REPORT_H

#include "core/graph/graph.h"

// clang-format off
#define UF_COMPONENTS(X) \
    X(UNKNOWN,         "unknown")         \
    X(KERNEL,          "kernel")          \
    X(FUSION,          "fusion")          \
    X(OPTIMIZER,       "optimizer")       \
    X(ALLOCATOR,       "allocator")       \
    X(SCHEDULER,       "scheduler")       \
    X(SYNCHRONIZATION, "synchronization") \
    X(PROGRAM,         "program")         \
    X(MODEL,           "model")

// Each with the component that a new finding of the kind starts with.
#define UF_FINDING_KINDS(X) \
    X(FUSION_OVERLAP,   "fusion-overlap",   FUSION)          \
    X(STALE_READ,       "stale-read",       FUSION)          \
    X(DOUBLE_RUN,       "double-run",       FUSION)          \
    X(REORDER,          "reorder",          OPTIMIZER)       \
    X(MISSING_BARRIER,  "missing-barrier",  SYNCHRONIZATION) \
    X(HOST_RACE,        "host-race",        SCHEDULER)       \
    X(OUT_OF_BOUNDS,    "out-of-bounds",    KERNEL)          \
    X(FUSION_MISMATCH,  "fusion-mismatch",  FUSION)          \
    X(KERNEL_MISMATCH,  "kernel-mismatch",  KERNEL)          \
    X(NONDETERMINISTIC, "nondeterministic", SYNCHRONIZATION) \
    X(CRASH,            "crash",            UNKNOWN)         \
    X(VALIDATION,       "validation",       KERNEL)          \
    X(SLOWDOWN,         "slowdown",         KERNEL)          \
    X(NON_FINITE,       "non-finite",       KERNEL)

// Whose fault a finding is.
typedef enum uf_component {
#define X(id, name) UF_IN_##id,
    UF_COMPONENTS(X)
#undef X
    UF_COMPONENT_COUNT,
} uf_component;

typedef enum uf_kind {
#define X(id, name, component) UF_##id,
    UF_FINDING_KINDS(X)
#undef X
    UF_KIND_COUNT,
} uf_kind;
// clang-format on

typedef struct uf_named_node {
    int32_t index; // into the graph's tensors, so in run order
    const char *name, *op;
} uf_named_node;

// A place in llama.cpp. Each part is "" where it is not known.
typedef struct uf_source_place {
    const char *file, *function;
} uf_source_place;

// What is known about the part that the placement of tensors plays in a finding.
typedef enum uf_placement {
    UF_PLACEMENT_UNTESTED,
    UF_PLACEMENT_AT_FAULT,   // a static check found tensors where they must not be
    UF_PLACEMENT_CONFIRMED,  // the symptom went away when each result had memory of its own
    UF_PLACEMENT_IRRELEVANT, // it stayed
    UF_PLACEMENT_COUNT,
} uf_placement;

// Arrays are stb_ds arrays; strings live in the report's arena.
typedef struct uf_finding {
    uf_kind kind;
    uint64_t graph;
    uf_named_node *nodes;  // every node of the faulty group
    const char *message;   // one sentence with the nodes, the kernel and the bytes
    const char *title;     // a short clause, or "" to have uf_finding_title make one
    const char *cause;     // a clause that can follow "because", or ""
    const char **evidence; // a line each
    const char *next;      // the command to try next, or ""
    const char *kernel;    // or ""
    uf_range bytes;        // where the harm is done; size 0 if nowhere in particular
    double error;          // NMSE of a mismatch
    uint64_t repeats;      // in further graphs
    uf_component component;
    uf_source_place source; // if its maker gives none, uf_locate_findings goes by the component
    uf_placement placement;
    // Tells it from others of its kind, in any build: a signal and an assertion, a VUID; or "".
    const char *signature;
} uf_finding;

typedef enum uf_gap_kind {
    UF_GAP_LIMIT,        // a standing limit of the method, which leaves a verdict clean
    UF_GAP_INCONCLUSIVE, // the command could not do what it promises
} uf_gap_kind;

// Something that was not examined.
typedef struct uf_gap {
    uf_gap_kind kind;
    const char *text;
} uf_gap;

// The zero value is an empty report.
typedef struct uf_report {
    uf_arena arena;
    uf_finding *findings;
    const char **notes;
    uf_gap *unexamined;
    const char **overrides; // "NAME=value": switches from the user's environment that took effect
    bool made_up;           // it comes of --random-weights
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
// Says what was not examined; an equal sentence is kept once. An inconclusive one is a note too.
void uf_report_unexamined(uf_report *report, uf_gap_kind kind, const char *format, ...)
    UF_PRINTF(3, 4);
// A standing limit that is worth a note too.
void uf_report_limit(uf_report *report, const char *format, ...) UF_PRINTF(2, 3);
void uf_report_override(uf_report *report, const char *setting);
// Says that the data is made up, if it is.
void uf_report_made_up(uf_report *report, bool random_weights);
// Copies all but the findings.
void uf_report_adopt_notes(uf_report *report, const uf_report *from);
// The first sentence that rules out a clean verdict, or NULL.
const char *uf_report_doubt(const uf_report *report);
// The verdict, as its exit status: UF_FOUND, UF_CANNOT_RUN for inconclusive, or UF_OK.
uf_status uf_report_status(const uf_report *report);

// Whether two findings have the same kind, ops and signature: the identity that bisect and reduce
// hold fixed.
bool uf_finding_same(const uf_finding *a, const uf_finding *b);
// Folds findings of one kind on the same nodes of later graphs into the first.
void uf_report_fold_repeats(uf_report *report);

const char *uf_kind_name(uf_kind kind);
const char *uf_component_name(uf_component component);
// "the fused MUL_MAT+ADD gives a wrong result": a clause without numbers.
const char *uf_finding_title(uf_arena *arena, const uf_finding *finding);
// "MUL_MAT+ADD".
char *uf_finding_ops(uf_arena *arena, const uf_finding *finding);
// The same for nodes [first, first + count).
char *uf_join_ops(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count);
// "ADD 'y' (node 3)", or "'x'" for a leaf.
char *uf_tensor_label(uf_arena *arena, const uf_graph *graph, int32_t index);

#endif

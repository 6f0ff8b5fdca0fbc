// The fusions that a backend is known to make, and where their patterns occur in a graph.
// Attribution works without them: they name fusions, and tell which were blocked.
#ifndef UF_BACKENDS_FUSIONS_H
#define UF_BACKENDS_FUSIONS_H

#include "core/trace/model.h"

typedef struct uf_backend_profile uf_backend_profile;

enum { UF_MAX_FUSED = 28 };

// Nodes [first, first + count) of a graph, which have the ops of a rule.
typedef struct uf_fusion_nodes {
    const uf_graph *graph;
    const uf_tensor *node; // the first
    int32_t first, count;
    const uf_device *device; // or NULL
} uf_fusion_nodes;

// Why a fusion does not fire.
typedef enum uf_obstacle {
    UF_OBSTACLE_NONE,
    UF_OBSTACLE_TYPE,    // these four are limits of a kernel
    UF_OBSTACLE_SIZE,    // shapes, strides and alignment
    UF_OBSTACLE_OPERAND, // an op's parameters, or which source is which
    UF_OBSTACLE_DEVICE,
    UF_OBSTACLE_SECOND_USER,
    UF_OBSTACLE_OUTPUT_FLAG,
    UF_OBSTACLE_IN_PLACE, // an inner result is a view of memory from outside
    UF_OBSTACLE_USE_COUNT,
    UF_OBSTACLE_BETWEEN, // another node stands between two of the pattern
    UF_OBSTACLE_SPLIT,   // the nodes were handed to backends in different calls
    UF_OBSTACLE_TAKEN,   // a node is part of another fusion
    UF_OBSTACLE_SWITCH,
    UF_OBSTACLE_OVERLAP,
    UF_OBSTACLE_VERSION, // the build may be older than the fusion
    UF_OBSTACLE_UNKNOWN,
} uf_obstacle;

// A condition that failed. Users read "the kernel needs NEEDS, but TENSOR is f16 [64, 5]".
typedef struct uf_limit {
    uf_obstacle kind;
    const uf_tensor *tensor; // the one that breaks it, or NULL
    const char *needs;       // "a product with one row"
} uf_limit;

#define UF_WITHIN_LIMITS ((uf_limit){UF_OBSTACLE_NONE, NULL, NULL})
// These return from a rule's `failed_limit` if a condition fails. KIND is TYPE, SIZE, OPERAND or
// DEVICE.
#define UF_NEEDS(condition, KIND, tensor, needs)                                                   \
    if (!(condition))                                                                              \
        return (uf_limit)                                                                          \
        {                                                                                          \
            UF_OBSTACLE_##KIND, tensor, needs                                                      \
        }
#define UF_NEEDS_ALL(limits)                                                                       \
    for (uf_limit failed_ = (limits); failed_.kind;)                                               \
    return failed_

// How the nodes of a fusion must be connected.
typedef enum uf_linkage {
    UF_LINK_CHAIN,    // equal shapes, each node the only reader of the one before
    UF_LINK_SUBGRAPH, // every use of a node that is no output lies inside
    UF_LINK_ROUTER,   // a subgraph that picks experts and writes their ids; a SCALE may follow
    UF_LINK_HALVES,   // a subgraph that also writes the last node of its first half
    UF_LINK_STATE,    // a node that is written, and a copy of its state that is elided
} uf_linkage;

// A row of a profile's table.
typedef struct uf_fusion_rule {
    const char *name;  // as in JSON: "MUL_MAT_ADD"
    const char *since; // the first ggml version known to have it, or "" if only forks have it
    uf_linkage linkage;
    // Bit k: the sources of node k may coincide exactly with an output (same start and length).
    // The sources of the other nodes may not overlap one.
    uint32_t may_coincide;
    // The first of the kernel's limits that the nodes break. It is also asked about nodes that are
    // not linked as `linkage` says.
    uf_limit (*failed_limit)(const uf_fusion_nodes *nodes);
    uf_op ops[UF_MAX_FUSED];
    const char *disabled_by; // a switch that turns off this fusion alone, or NULL
    bool unguarded;          // the backend fuses it whatever overlaps
} uf_fusion_rule;

// A place where a rule matches: nodes [first, first + count), which one kernel can compute.
typedef struct uf_site {
    const uf_fusion_rule *rule;
    int32_t first, count;
    int32_t outputs[2]; // the nodes that are written, ascending; the last node is one of them
    int32_t output_count;
    bool loads_first; // one workgroup reads everything before it writes, so any overlap is safe
} uf_site;

// The fusion that the backend would choose at node `first` before it looks at overlaps, among the
// nodes below `end`. Honours use counts, flags and each kernel's limits. `device` is NULL for
// one without limits of its own.
bool uf_site_at(const uf_backend_profile *profile, const uf_graph *graph, int32_t first,
                int32_t end, const uf_device *device, uf_site *site);

// The known fusion that has the ops of nodes [first, first + count), whatever the use counts and
// limits: for a group that is known to have run fused.
bool uf_site_of(const uf_backend_profile *profile, const uf_graph *graph, int32_t first,
                int32_t count, uf_site *site);

// The first of ggml's conditions on use counts, flags and shapes that the nodes break.
uf_limit uf_failed_link(const uf_fusion_rule *rule, const uf_fusion_nodes *nodes);

// Whether the build's overlap guard cancels the fusion, and the first output and source that make
// it do so.
bool uf_guard_blocks(const uf_backend_profile *profile, const uf_build *build,
                     const uf_graph *graph, const uf_site *site, int32_t *output, int32_t *source);

// False if `version` is NULL or "".
bool uf_is_ggml_since(const uf_build *build, const char *version);

#endif

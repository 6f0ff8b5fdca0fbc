// The cost of matching a kernel call to a run of consecutive nodes. A perfect fit costs 0.
//
// A call fits if it binds the nodes' outside sources and their last output, binds little else, and
// every node before the last is either read within the run or written. A kernel's name counts as
// evidence, but a binding outweighs it.
#ifndef UF_SCORE_H
#define UF_SCORE_H

#include "core/attribution/calls.h"

// The weights matter only in relation to each other. A node that leaves no mark on a dispatch must
// be costlier to count as fused than as missing, and any mark must tip that balance.
enum {
    UF_COST_UNKNOWN_FUSION = 2,
    UF_COST_EARLY_OUTPUT = 6, // the kernel's name covers the run, but it writes an earlier node
    UF_COST_SPARE_BINDING = 8,
    UF_COST_UNBOUND_SOURCE = 8, // of a lone node: some ops take only a shape from a source
    UF_COST_REPEAT = 10,
    UF_COST_MISSING_NODE = 12,
    UF_COST_UNMARKED_NODE = 14,
    UF_COST_ABSENT_OP = 20, // the kernel's name has an op that the run lacks
    UF_COST_UNBOUND_OUTPUT = 20,
    UF_COST_UNATTRIBUTED = 30,
};

enum { UF_MAX_RUN = 16 };

// Working nodes, consecutive but for those that do no work.
typedef struct uf_node_span {
    const int32_t *nodes;
    int32_t count; // at most UF_MAX_RUN
} uf_node_span;

typedef struct uf_score {
    int32_t cost;
    int32_t floor;    // no run that goes on from this one costs less
    uint32_t written; // a bit per node of the run
} uf_score;

// Stops early, with a cost above `limit`, once the floor exceeds that.
uf_score uf_score_run(const uf_graph *graph, const uf_kernel_call *call, uf_node_span run,
                      int32_t limit);

// Whether a binding that `call` may write starts where `tensor` does.
bool uf_call_writes(const uf_kernel_call *call, const uf_tensor *tensor);

// For a kernel that does a part of a node: the nodes of the run that it writes into, a bit each.
uint32_t uf_part_writes(const uf_graph *graph, const uf_kernel_call *call, uf_node_span run);

// The known fusion that consists of a run's nodes, with any view that ends its pattern.
bool uf_run_site(const uf_backend_profile *profile, const uf_graph *graph, uf_node_span run,
                 uf_site *site);

#endif

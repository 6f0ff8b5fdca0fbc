// Which nodes each command served, inferred from the commands alone.
#ifndef UF_ATTRIBUTION_H
#define UF_ATTRIBUTION_H

#include "core/backends/accesses.h"
#include "core/backends/profile.h"

enum { UF_NO_GROUP = -1 };

// Nodes whose work was done together. It is a fusion if more than one of them does work.
typedef struct uf_group {
    // Ascending, with the views between them. Consecutive, except for an elided copy at the end.
    const int32_t *nodes;
    int32_t node_count;
    const int32_t *outputs; // the nodes, views included, whose memory the commands write
    int32_t output_count;
    const int32_t *commands; // ascending indices into the step's commands; no barriers
    int32_t command_count;
    int32_t main_command; // the dispatch whose pipeline names the kernel
    bool fused;
    int32_t elided_copy; // a CPY that got no command because its producer wrote its target, or none
    // The group hands partial results to the next one through scratch (ADD to RMS_NORM), so the
    // two run other kernels when they are run apart.
    bool feeds_next;
} uf_group;

typedef enum uf_role {
    UF_ROLE_UNATTRIBUTED,
    UF_ROLE_COMPUTE,  // writes outputs of its group
    UF_ROLE_PREPARE,  // writes only scratch, for its group
    UF_ROLE_REPEAT,   // does the work of `node` of its group a second time
    UF_ROLE_TRANSFER, // carries out a WRITE, READ or COPY event
    UF_ROLE_UPKEEP,   // a barrier, or the clearing of scratch
} uf_role;

typedef struct uf_served {
    uf_role role;
    int32_t group; // or UF_NO_GROUP
    int32_t node;  // the last node that it works for, or UF_NO_TENSOR
    // For UF_ROLE_TRANSFER, or -1 if it is in another step. Steps with equal keys may differ in it.
    int32_t event;
} uf_served;

// A known fusion whose pattern is there, but which did not fire because of an overlap.
typedef struct uf_blocked {
    const char *name;
    int32_t first, count;   // nodes
    int32_t output, source; // the tensors that overlap
    uf_range bytes;
} uf_blocked;

typedef struct uf_attribution {
    const uf_group *groups; // ascending by first node
    int32_t group_count;
    // Per node. UF_NO_GROUP for a node that does no work, ran unobserved, or got no command.
    const int32_t *group_of;
    const uint32_t *backend_of;      // per node: its split's backend; 0 if the run never reached it
    const uf_served *served;         // per command
    const uf_kernel *const *kernels; // per command; NULL unless it is a dispatch
    const uf_blocked *blocked;
    int32_t blocked_count;
    int32_t unattributed;
} uf_attribution;

// Never fails: what cannot be explained is counted. The result lives in `arena`.
const uf_attribution *uf_attribute(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

// Equal for steps of one trace that have the same graph, splits and commands, and so the same
// attribution.
uint64_t uf_step_key(const uf_step *step);

// The tensors of the step's graph that COPY event `event` reads and writes, or UF_NO_TENSOR. The
// scheduler's copies are leaves that stand in for a tensor of another backend.
void uf_copy_tensors(const uf_step *step, int32_t event, int32_t *source, int32_t *target);
// The tensor that such a leaf stands in for, by name and shape alone; UF_NO_TENSOR for any other.
int32_t uf_original_of(const uf_graph *graph, int32_t leaf);
// The tensor whose values these are: behind views, and behind the scheduler's copies.
int32_t uf_holder(const uf_graph *graph, int32_t tensor);
// The first node that no backend was handed before the step stopped, or the number of nodes.
int32_t uf_first_unreached(const uf_step *step);
// Whether ggml aborted while its scheduler split or allocated the graph, so that tensors lack
// memory.
bool uf_is_unplanned(const uf_step *step);
// Whether the program gave the graph to ggml's scheduler.
bool uf_is_scheduled(const uf_step *step);
bool uf_stopped_between_splits(const uf_step *step);

#endif

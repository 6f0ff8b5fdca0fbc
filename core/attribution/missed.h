// Near matches: places that have the ops of a known fusion, connected as it wants them, where the
// fusion did not fire; and the condition that failed.
#ifndef UF_MISSED_H
#define UF_MISSED_H

#include "core/attribution/attribution.h"

typedef struct uf_miss {
    const char *name, *since;        // the rule's
    int32_t nodes[UF_MAX_FUSED + 1]; // ascending, with gaps if other nodes stand between them
    int32_t count;
    const char *disabled_by; // a switch, which may be the only obstacle; or NULL
    uf_obstacle obstacle;
    const char *needs; // for a limit of the kernel
    int32_t tensor;    // that the obstacle is about, or UF_NO_TENSOR
    int32_t other;     // the second user or the overwritten source, or UF_NO_TENSOR
    bool moved;        // the nodes were adjacent until the graph was reordered
    uf_range bytes;    // of an overlap
} uf_miss;

typedef struct uf_misses {
    const uf_miss *list; // ascending by first node
    int32_t count;
} uf_misses;

// Includes the attribution's blocked fusions. Of nested patterns that fail for one reason it gives
// the longest whose nodes are adjacent. The result lives in `arena`, and holds for all steps with
// the same uf_step_key.
uf_misses uf_find_missed(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                         const uf_attribution *attribution);

// "a second user: MUL_MAT 'h' (node 1) is also used by SQR 'y' (node 3)".
const char *uf_miss_reason(uf_arena *arena, const uf_catalog *catalog, const uf_graph *graph,
                           const uf_miss *miss);
// "MUL_MAT+ADD".
const char *uf_miss_ops(uf_arena *arena, const uf_graph *graph, const uf_miss *miss);
// Equal for misses whose reasons differ only in the tensors that they name.
uint64_t uf_miss_key(const uf_graph *graph, const uf_miss *miss);
// "a second user".
const char *uf_miss_heading(const uf_miss *miss);
// As in JSON: "second-user".
const char *uf_miss_kind(const uf_miss *miss);

#endif

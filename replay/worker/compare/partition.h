// Partitions a split into the groups of nodes that are run and compared one at a time.
#ifndef UF_WORKER_PARTITION_H
#define UF_WORKER_PARTITION_H

#include "replay/engines/common/engine.h"

// Consecutive nodes that no fusion reaches into or out of.
typedef struct uf_group_span {
    int32_t first, count;
    int32_t working;    // how many of them do work
    const char *kernel; // or ""
    bool guessed;       // a chain that the backend may or may not fuse
} uf_group_span;

// What the fused run dispatched for a graph. The zero value means that it is unknown.
typedef struct uf_observation {
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_attribution *attribution;
} uf_observation;

// Who reads each tensor: readers[start[t]] up to readers[start[t + 1]], once per source slot.
typedef struct uf_readers {
    const uf_graph *graph;
    int32_t *start, *readers;
} uf_readers;

uf_readers uf_list_readers(uf_arena *arena, const uf_graph *graph);

// An stb_ds array. Where fusion was not observed, a group is a chain in which each node feeds only
// the next, since any backend may fuse that.
uf_group_span *uf_partition_split(const uf_readers *readers, const uf_slice *split,
                                  const uf_observation *seen);

// "fused MUL_MAT+ADD (nodes 3 to 4) in kernel mul_mat_vec".
char *uf_group_span_label(uf_arena *arena, const uf_graph *graph, const uf_group_span *span);

// The tensors that nodes [first, first + count) leave for others to read, as an stb_ds array. Where
// others read only views of a node, those views: a fused kernel need not write the rest.
int32_t *uf_live_outputs(const uf_readers *readers, int32_t first, int32_t count);

#endif

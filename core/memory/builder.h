// The passes that build a uf_memory, in the order in which they run.
#ifndef UF_MEMORY_BUILDER_H
#define UF_MEMORY_BUILDER_H

#include "core/base/containers.h"
#include "core/memory/memory.h"

typedef struct uf_value_read {
    int32_t value, node;
} uf_value_read;

// The arrays that have no count are stb_ds arrays until the model is published.
typedef struct uf_builder {
    uf_arena *arena, temporary;
    uf_memory *memory;
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_graph *graph;
    const uf_attribution *attribution;
    int64_t budget;      // of steps; a pass that finds it negative stops
    int32_t *action_of;  // per node
    int32_t *changed_by; // per access that reads: the last action to write its bytes, if known
    uf_value *values;
    uf_transfer *transfers;
    uf_action *actions;
    uf_access *accesses;
    uf_touch *touches;
    uf_hazard *hazards;
    uf_overlap *overlaps;
    uf_overlap *within; // of an action's outputs with its own inputs
    uf_value_read *reads;
    int32_t (*ends)[2]; // per transfer: the tensors that it reads and writes, or UF_NO_TENSOR
} uf_builder;

void uf_find_transfers(uf_builder *b);
void uf_list_actions(uf_builder *b);
void uf_list_touches(uf_builder *b);
void uf_follow_values(uf_builder *b);
void uf_follow_scratch(uf_builder *b);
void uf_classify_overlaps(uf_builder *b);

int32_t *uf_no_index_array(uf_builder *b, int32_t count);
void uf_add_hazard(uf_builder *b, uf_hazard hazard);

#endif

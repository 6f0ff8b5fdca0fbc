// Copies of the values that a split still needs, to notice a kernel that writes outside its result.
//
// Comparing from identical inputs cannot: both sides of a later group get the damaged input alike.
#ifndef UF_WORKER_LIVE_VALUES_H
#define UF_WORKER_LIVE_VALUES_H

#include "replay/engines/common/engine.h"

typedef struct uf_saved_value {
    int32_t tensor;
    int32_t since; // the first node that ran after the copy was made
    int32_t until; // of a clobbered value: the node before which that showed
    uf_range range;
    uint8_t *bytes;
} uf_saved_value;

typedef struct uf_live_values {
    const uf_graph *graph;
    int32_t *last_use;    // per owner: the last node that needs it
    uf_saved_value *kept; // stb_ds array
    uint64_t size;
    uf_saved_value
        clobbered; // the first value that was found changed; its bytes are NULL until then
} uf_live_values;

// `outputs` is an stb_ds array of the tensors that are needed after the split.
uf_live_values uf_live_values_make(const uf_slice *split, const int32_t *outputs);
void uf_live_values_free(uf_live_values *live);

// Whether a copy of the tensor from before node `since` is needed, new, and within the budget.
bool uf_live_values_wants(const uf_live_values *live, int32_t tensor, int32_t since);
void uf_live_values_keep(uf_live_values *live, int32_t tensor, int32_t since, const uint8_t *bytes);
// Call when a group has run. Drops what it may write, and what no later node needs.
void uf_live_values_release(uf_live_values *live, const uf_slice *group);
// Compares what a part of `owner` holds before node `now` with the copies.
void uf_live_values_verify(uf_live_values *live, int32_t owner, int32_t now, uf_range range,
                           const uint8_t *bytes);

#endif

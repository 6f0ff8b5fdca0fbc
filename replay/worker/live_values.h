// Copies of the values that a split still needs, to notice a kernel that writes outside its result.
//
// Comparing from identical inputs cannot: both sides of a later unit get the damaged input alike.
#ifndef UF_CUSTODY_H
#define UF_CUSTODY_H

#include "replay/engines/common/engine.h"

typedef struct uf_kept {
    int32_t tensor;
    int32_t since; // the first node that ran after the copy was made
    int32_t until; // of a harmed value: the node before which that showed
    uf_range range;
    uint8_t *bytes;
} uf_kept;

typedef struct uf_live_values {
    const uf_graph *graph;
    int32_t *last_use; // per owner: the last node that needs it
    uf_kept *kept;     // stb_ds array
    uint64_t size;
    uf_kept harmed; // the first value that was found changed; its bytes are NULL until then
} uf_live_values;

// `outputs` is an stb_ds array of the tensors that are needed after the split.
uf_live_values uf_live_values_make(const uf_slice *split, const int32_t *outputs);
void uf_live_values_free(uf_live_values *custody);

// Whether a copy of the tensor from before node `since` is of use, new, and within the budget.
bool uf_live_values_wants(const uf_live_values *custody, int32_t tensor, int32_t since);
void uf_live_values_keep(uf_live_values *custody, int32_t tensor, int32_t since,
                         const uint8_t *bytes);
// Call when a unit has run. Gives up what it may write, and what no later node needs.
void uf_live_values_release(uf_live_values *custody, const uf_slice *unit);
// Holds what a part of `owner` has in it before node `now` against the copies.
void uf_live_values_inspect(uf_live_values *custody, int32_t owner, int32_t now, uf_range range,
                            const uint8_t *bytes);

#endif

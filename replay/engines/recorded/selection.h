// Which recorded commands make up a slice of a graph.
#ifndef UF_RECORDED_SELECTION_H
#define UF_RECORDED_SELECTION_H

#include "replay/engines/common/engine.h"

// It keeps nothing that points into its step, and serves every step with the same uf_step_key.
typedef struct uf_selector {
    const uf_attribution *attribution;
    // Per command: the node that it is run with, or UF_NO_TENSOR for one that the player replaces.
    const int32_t *anchors;
} uf_selector;

uf_selector uf_selector_make(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

// Appends indices into slice->step->commands to an stb_ds array. Fails if no set of commands does
// exactly the slice's work.
bool uf_select(const uf_selector *selector, const uf_slice *slice, int32_t **chosen,
               uf_error *error);

#endif

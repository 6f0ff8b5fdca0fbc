// Explains a highlight on the map: numbered callouts, and which tensors to colour and enlarge.
#ifndef UF_VIEWER_CALLOUTS_H
#define UF_VIEWER_CALLOUTS_H

#include "viewer/scene/highlight.h"
#include "viewer/scene/layout.h"

typedef struct vw_callout {
    const char *text;
    vw_place at;     // on the map, or
    int32_t command; // in the track of commands
    vw_tone tone;
} vw_callout;

// A tensor's role in a highlight. The cause overwrites the affected tensor, or reads it too early.
typedef enum vw_tensor_role { VW_UNINVOLVED, VW_INVOLVED, VW_AFFECTED, VW_CAUSE } vw_tensor_role;

// The zero value is empty.
typedef struct vw_explanation {
    uf_arena arena;
    vw_emphasis emphasis;
    vw_callout *callouts; // in reading order; an stb_ds array
    uint8_t *roles;       // a vw_tensor_role per tensor
    // Where a transfer in flight, or an access that no barrier orders, meets a write. uf_memory
    // has no overlap for those; the bytes are the finding's.
    vw_shape *hazards;
    vw_flow late_read; // an arrow from where a read would be unfused to the write that it meets
} vw_explanation;

// `highlight` is of the scene's graph, or NULL for an empty explanation.
void vw_explain(vw_explanation *explanation, const vw_scene *scene, const vw_highlight *highlight);
void vw_explanation_free(vw_explanation *explanation);

#endif

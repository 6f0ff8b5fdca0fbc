// The entries of the side panel: places in a trace that the map can zoom to and explain.
#ifndef UF_VIEWER_HIGHLIGHT_H
#define UF_VIEWER_HIGHLIGHT_H

#include "core/report/report.h"
#include "viewer/scene/scene.h"

// Decides the colour.
typedef enum vw_tone { VW_PLAIN, VW_FUSED, VW_WARNING, VW_HARM } vw_tone;

// A finding, a fusion, one that did not fire, or an elided copy.
typedef struct vw_highlight {
    const uf_finding *finding; // or NULL
    const char *tag, *subject, *sentence;
    uint64_t graph;
    const int32_t *tensors; // indices into that graph; those of a loaded report may be out of range
    int32_t tensor_count;
    uf_range bytes;
    vw_tone tone;
    bool elided;         // it is an elided copy
    const uf_miss *miss; // or NULL, also for a blocked fusion
} vw_highlight;

vw_highlight vw_highlight_of_finding(uf_arena *arena, const uf_finding *finding);
// Appends the elided copies, missed fusions and fusions of a scene, one of each kind.
void vw_highlight_fusions(uf_arena *arena, const vw_scene *scene, vw_highlight **highlights);
// The columns of a highlight's nodes, or else where its leaves or its bytes begin; or no length.
vw_span vw_highlight_time(const vw_scene *scene, const vw_highlight *highlight);

// "MUL_MAT+ADD": the ops of nodes [first, first + count), without views.
const char *vw_ops_of_nodes(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count);

#endif

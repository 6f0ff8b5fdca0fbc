// What is worth pointing at, and the callouts that explain it on the map.
#ifndef UF_VIEWER_STORY_H
#define UF_VIEWER_STORY_H

#include "core/report/report.h"
#include "viewer/scene/layout.h"

typedef enum vw_tone { VW_PLAIN, VW_FUSED, VW_WARNING, VW_HARM } vw_tone;

// A finding, or something harmless that a reader may be looking for.
typedef struct vw_topic {
    const uf_finding *finding; // or NULL
    const char *tag, *subject, *sentence;
    uint64_t graph;
    const int32_t *tensors; // of that graph, once they have been compared with its count
    int32_t tensor_count;
    uf_range bytes;
    vw_tone tone;
    bool elided; // it is an elided copy
} vw_topic;

typedef struct vw_callout {
    const char *text;
    vw_place at;     // on the map, or
    int32_t command; // in the track of commands
    vw_tone tone;
} vw_callout;

// How one tensor takes part.
typedef enum vw_part { VW_BYSTANDER, VW_INVOLVED, VW_VICTIM, VW_CULPRIT } vw_part;

// The zero value is empty.
typedef struct vw_story {
    uf_arena arena;
    vw_emphasis emphasis;
    vw_callout *callouts; // in reading order; an stb_ds array
    uint8_t *parts;       // a vw_part per tensor
    // Where a transfer in flight, or an access that no barrier orders, meets a write. The model
    // has no overlap for those; the bytes are the finding's.
    vw_shape *harms;
    vw_flow reach; // from a read as it was planned to the harm that it runs into
} vw_story;

vw_topic vw_topic_of_finding(uf_arena *arena, const uf_finding *finding);
// Appends the elided copies, blocked fusions and fusions of a scene, one of each kind.
void vw_add_sights(uf_arena *arena, const vw_scene *scene, vw_topic **topics);
// The columns of a topic's nodes, or else where its leaves or its bytes begin; or no length.
vw_span vw_topic_time(const vw_scene *scene, const vw_topic *topic);

// `topic` is of the scene's graph, or NULL for an empty story.
void vw_story_build(vw_story *story, const vw_scene *scene, const vw_topic *topic);
void vw_story_free(vw_story *story);

// "'x'", or "ADD 12" for a node whose name says nothing.
const char *vw_short_name(uf_arena *arena, const uf_graph *graph, int32_t index);
bool vw_has_name(const uf_tensor *tensor);

#endif

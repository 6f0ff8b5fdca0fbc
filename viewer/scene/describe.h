// What the viewer says about what is under the pointer.
#ifndef UF_VIEWER_DESCRIBE_H
#define UF_VIEWER_DESCRIBE_H

#include "viewer/scene/scene.h"

typedef enum vw_item_kind {
    VW_NO_ITEM,
    VW_TENSOR,
    VW_COMMAND,
    VW_OVERLAP,
    VW_LIVE_BYTES, // at a node
} vw_item_kind;

// The zero value is nothing.
typedef struct vw_item {
    vw_item_kind kind;
    int32_t index;
} vw_item;

typedef struct vw_property {
    const char *label, *text;
} vw_property;

typedef struct vw_description {
    const char *title;
    vw_property properties[24];
    int count;
} vw_description;

vw_description vw_describe(uf_arena *arena, const vw_scene *scene, vw_item item);
// "Vulkan0 compute", "CPU weights".
const char *vw_buffer_name(uf_arena *arena, const uf_buffer *buffer);

#endif

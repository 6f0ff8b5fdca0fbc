// What the viewer says about the thing under the pointer.
#ifndef UF_VIEWER_DESCRIBE_H
#define UF_VIEWER_DESCRIBE_H

#include "viewer/scene/scene.h"

typedef enum vw_thing_kind { VW_NOTHING, VW_TENSOR, VW_COMMAND, VW_OVERLAP } vw_thing_kind;

// The zero value is nothing.
typedef struct vw_thing {
    vw_thing_kind kind;
    int32_t index;
} vw_thing;

typedef struct vw_fact {
    const char *label, *text;
} vw_fact;

typedef struct vw_description {
    const char *title;
    vw_fact facts[24];
    int count;
} vw_description;

vw_description vw_describe(uf_arena *arena, const vw_scene *scene, vw_thing thing);
// "Vulkan0 compute", "CPU weights".
const char *vw_buffer_name(uf_arena *arena, const uf_buffer *buffer);

#endif

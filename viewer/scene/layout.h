// The axes, which map time and address to the world: the unit square, with y upwards.
//
// Addresses keep their order but not their scale. Every first and last byte of a shape is a knot,
// and the segment between two knots gets a height that grows with the logarithm of its size. On
// the linear scale it is in proportion to its size instead, with one scale for all compute buffers.
#ifndef UF_VIEWER_LAYOUT_H
#define UF_VIEWER_LAYOUT_H

#include "viewer/scene/scene.h"

// What the axes make room for. Arrays are stb_ds arrays; the zero value enlarges nothing.
typedef struct vw_emphasis {
    int32_t *columns;
    uf_range *ranges, *primary; // of all involved tensors; of the cause and the affected one
    uf_range focus;             // the bytes that the highlight is about
    uint32_t *callout_buffers;  // the buffers that callouts point into
    double bottom_margin;       // points to leave free at the bottom
    vw_span window;             // the columns around it, whose shapes are its context
} vw_emphasis;

typedef struct vw_knot {
    uint64_t address;
    double y;
    // Of the segment up to the next knot:
    bool empty;
    int rank; // 0 elsewhere, 1 context, 2 involved, 3 primary, 4 focus
} vw_knot;

// The horizontal strip that shows one buffer.
typedef struct vw_lane {
    const uf_buffer *buffer;
    vw_knot *knots;                     // ascending; an stb_ds array
    vw_span y;                          // with its title, which is at the top
    int32_t tensor_count, first_tensor; // of those that own their bytes
    int32_t last_use;                   // the node at which its last value dies
    bool written, folded;
} vw_lane;

typedef struct vw_fold {
    uint32_t key; // a buffer
    bool value;
} vw_fold;

// The zero value is empty.
typedef struct vw_layout {
    double *edges;  // of the columns
    vw_lane *lanes; // from the top
    int32_t *by_buffer;
    uint64_t serial; // changes with every layout
    bool linear;     // for the next layout too
} vw_layout;

enum { VW_TITLE_HEIGHT = 17 };

static inline uint64_t vw_end_of(uf_range range)
{
    return range.size > UINT64_MAX - range.offset ? UINT64_MAX : range.offset + range.size;
}

// Lays out for a map that is `height` points high. `folds` is a hash map of the user's choices.
void vw_layout_build(vw_layout *layout, const vw_scene *scene, const vw_emphasis *emphasis,
                     vw_fold *folds, double height);
void vw_layout_free(vw_layout *layout);
// Gives the shapes of a scene their place in the world.
void vw_layout_place(const vw_layout *layout, vw_scene *scene);

// Fills an stb_ds array. Of a folded lane, only harmful overlaps are in view.
void vw_shapes_in_view(const vw_scene *scene, vw_layer layer, const vw_camera *camera,
                       const vw_shape ***found);

// NULL for a buffer that the graph does not use, and for a height outside the world.
vw_lane *vw_find_lane(const vw_layout *layout, uint32_t buffer);
const vw_lane *vw_lane_at(const vw_layout *layout, double y);

double vw_time_x(const vw_layout *layout, double time);
double vw_time_at(const vw_layout *layout, double x);
// Beyond the knots of a lane, these give its first or last.
double vw_address_y(const vw_lane *lane, uint64_t address);
uint64_t vw_address_at(const vw_lane *lane, double y);
// False if the place is in no lane.
bool vw_place_point(const vw_layout *layout, vw_place place, vw_point *world);
vw_rect vw_world_rect(const vw_layout *layout, vw_span time, uf_range range);

#endif

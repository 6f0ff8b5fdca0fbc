// Finds room for labels. The first to ask wins, so callers go from the important to the minor.
#ifndef UF_VIEWER_LABELS_H
#define UF_VIEWER_LABELS_H

#include "viewer/scene/geometry.h"

// The zero value is empty.
typedef struct vw_labels {
    vw_rect *taken;   // never covered
    vw_rect *avoided; // covered by a callout only for want of a better place
} vw_labels;

void vw_labels_clear(vw_labels *labels);
void vw_labels_free(vw_labels *labels);
void vw_labels_block(vw_labels *labels, vw_rect place);
void vw_labels_avoid(vw_labels *labels, vw_rect place);

// Keeps labels off a leader or an arrow.
void vw_labels_line(vw_labels *labels, vw_point from, vw_point to);

// Takes `place` if it is free.
bool vw_labels_take(vw_labels *labels, vw_rect place);
// Takes the leftmost free place of this size on the middle line of `room`, or on one beside it.
bool vw_labels_inside(vw_labels *labels, vw_rect room, vw_point size, vw_rect *place);
// Takes the best free place of this size in `room` for a callout that points at `target`.
bool vw_labels_beside(vw_labels *labels, vw_rect room, vw_point target, vw_point size,
                      vw_rect *place);

#endif

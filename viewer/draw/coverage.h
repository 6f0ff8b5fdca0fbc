// The union of many narrow rectangles, as a bit per pixel.
#ifndef UF_VIEWER_COVERAGE_H
#define UF_VIEWER_COVERAGE_H

#include "core/base/alloc.h"
#include "viewer/draw/canvas.h"

typedef struct vw_coverage {
    uint64_t *words; // each holds 64 pixels of a column; the words of a band of rows lie together
    int width, height;
} vw_coverage;

vw_coverage vw_coverage_make(uf_arena *arena, int width, int height);
// `r` is in pixels, and covers at least one if it is inside.
void vw_coverage_add(vw_coverage *coverage, vw_rect r);
// `color` is opaque, and `at` the top left corner, in points.
void vw_coverage_paint(const vw_coverage *coverage, vw_canvas *canvas, vw_point at, vw_color color);

#endif

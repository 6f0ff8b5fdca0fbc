// A picture in memory. The window and --png show these same pixels. Coordinates are points.
#ifndef UF_VIEWER_CANVAS_H
#define UF_VIEWER_CANVAS_H

#include "core/base/error.h"
#include "viewer/scene/geometry.h"

#include <stdint.h>

typedef uint32_t vw_color; // 0xAARRGGBB; 0 draws nothing

typedef enum vw_pattern { VW_DOTS, VW_LINES, VW_DIAGONAL, VW_CROSS } vw_pattern;

// The zero value is empty.
typedef struct vw_canvas {
    uint32_t *pixels;
    int width, height;
    double scale; // pixels per point
    struct vw_pixels {
        int x0, y0, x1, y1;
    } clip;
} vw_canvas;

static inline vw_color vw_alpha(vw_color color, double alpha)
{
    return (color & 0xffffff) | (uint32_t)(alpha * 255) << 24;
}

void vw_canvas_resize(vw_canvas *canvas, int width, int height, double scale);
void vw_canvas_free(vw_canvas *canvas);
vw_rect vw_canvas_bounds(const vw_canvas *canvas);
void vw_canvas_clip(vw_canvas *canvas, vw_rect limit);
bool vw_canvas_save(const vw_canvas *canvas, const char *path, uf_error *error);

// Rectangles snap to pixels, and cover at least one each way.
void vw_fill(vw_canvas *canvas, vw_rect r, vw_color color);
void vw_hatch(vw_canvas *canvas, vw_rect r, vw_pattern pattern, vw_color color);
// Inside the edge of `r`. `dash` is the length of a dash, or 0 for a solid line.
void vw_outline(vw_canvas *canvas, vw_rect r, double width, double dash, vw_color color);
void vw_paste(vw_canvas *canvas, vw_point at, const vw_canvas *picture);

// These are anti-aliased.
void vw_rounded(vw_canvas *canvas, vw_rect r, double radius, vw_color color);
void vw_disc(vw_canvas *canvas, vw_point center, double radius, vw_color color);
void vw_line(vw_canvas *canvas, vw_point from, vw_point to, double width, double dash,
             vw_color color);
void vw_arrow(vw_canvas *canvas, vw_point from, vw_point to, double width, double dash,
              vw_color color);
// Paints `color` through `width` by `height` bytes of coverage, with its top left corner at `at`.
void vw_stencil(vw_canvas *canvas, vw_point at, const uint8_t *mask, int width, int height,
                vw_color color);

#endif

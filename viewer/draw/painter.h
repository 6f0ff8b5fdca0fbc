// Draws a view.
#ifndef UF_VIEWER_PAINTER_H
#define UF_VIEWER_PAINTER_H

#include "viewer/draw/text.h"
#include "viewer/scene/labels.h"
#include "viewer/scene/view.h"

// A place in the picture that shows a highlight, or a row of the history, when it is clicked.
typedef struct vw_button {
    vw_rect place;
    int32_t highlight, row; // one is VW_NONE
} vw_button;

typedef struct vw_drawn_text {
    vw_rect place;
    const char *text;
} vw_drawn_text;

// The zero value is empty. Arrays are stb_ds arrays and describe the last frame.
typedef struct vw_painter {
    vw_canvas canvas;
    vw_fonts *fonts;
    bool in_window;
    vw_button *buttons;
    vw_drawn_text *texts;

    vw_canvas minimap;
    uint64_t minimap_serial; // of the layout that it shows

    // During a frame:
    uf_arena arena;
    vw_labels labels;
    const vw_view *view;
    const vw_scene *scene;
    const vw_shape **shapes[VW_LAYER_COUNT]; // in view, and large enough or highlighted
    vw_span columns;                         // in view
    double pitch;                            // points per column, on average
} vw_painter;

// Sizes the canvas, in pixels, and the view to suit it.
bool vw_painter_resize(vw_painter *painter, vw_view *view, int width, int height, double scale,
                       uf_error *error);
void vw_painter_free(vw_painter *painter);
void vw_paint(vw_painter *painter, const vw_view *view);

#endif

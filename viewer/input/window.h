#ifndef UF_VIEWER_WINDOW_H
#define UF_VIEWER_WINDOW_H

#include "viewer/draw/painter.h"

// Shows the view until the user closes it. A size or scale of 0 leaves the choice to the display.
bool vw_run_window(vw_view *view, vw_painter *painter, int width, int height, double scale,
                   uf_error *error);

#endif

// What keys, the mouse and dropped files do to a view.
#ifndef UF_VIEWER_CONTROLS_H
#define UF_VIEWER_CONTROLS_H

#include "viewer/draw/painter.h"

#include <SDL.h>

typedef struct vw_controls {
    vw_view *view;
    const vw_painter *painter;
    double points_per_unit; // of the window's coordinates
    enum { VW_RELEASED, VW_PRESSED, VW_DRAGGING, VW_STEERING } button;
    vw_point pressed_at;
    bool quit;
} vw_controls;

// Returns whether the picture may have changed.
bool vw_handle_event(vw_controls *controls, const SDL_Event *event);

// Parts of vw_handle_event.
void vw_handle_key(vw_controls *controls, SDL_Keysym key);
void vw_handle_text(vw_controls *controls, const char *text);

#endif

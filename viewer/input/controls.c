#include "viewer/input/controls.h"

#include "core/base/containers.h"

#include <math.h>

static void steer(vw_view *view, vw_point at)
{
    vw_camera whole = {{0, 1}, {0, 1}, view->panes.minimap};
    vw_camera_center(&view->camera, vw_to_world(&whole, at));
}

static void move(vw_controls *controls, vw_point to)
{
    vw_view *view = controls->view;
    vw_point from = controls->button == VW_PRESSED ? controls->pressed_at : view->pointer;
    view->pointer = to;
    if (controls->button == VW_PRESSED && hypot(to.x - from.x, to.y - from.y) > 3)
        controls->button = VW_DRAGGING;
    if (controls->button == VW_DRAGGING)
        vw_camera_drag(&view->camera, to.x - from.x, to.y - from.y);
    if (controls->button == VW_STEERING)
        steer(view, to);
    view->hovered = controls->button ? (vw_item){0} : vw_view_pick(view, to);
}

static const vw_lane *title_at(const vw_view *view, vw_point at)
{
    if (!vw_view_scene(view) || !vw_contains(view->panes.map, at))
        return NULL;
    const vw_lane *lane = vw_lane_at(&view->layout, vw_to_world(&view->camera, at).y);
    return lane && (lane->folded || at.y < vw_screen_y(&view->camera, lane->y.to) + VW_TITLE_HEIGHT)
               ? lane
               : NULL;
}

// The buttons are those of the last frame, and the lists may have changed since.
static void use_button(vw_view *view, const vw_button *button)
{
    if (button->row != VW_NONE && button->row < arrlen(view->history.rows))
        vw_view_visit_row(view, button->row);
    if (button->highlight != VW_NONE && button->highlight < arrlen(view->highlights)) {
        view->pinned = (vw_item){0};
        vw_view_probe(view, (vw_place){0});
        vw_view_show_highlight(view, button->highlight);
    }
}

static void click(vw_controls *controls, vw_point at)
{
    vw_view *view = controls->view;
    const vw_button *buttons = controls->painter->buttons;
    for (ptrdiff_t i = 0; i < arrlen(buttons); i++) {
        if (vw_contains(buttons[i].place, at)) {
            use_button(view, &buttons[i]);
            return;
        }
    }
    const vw_lane *lane = title_at(view, at);
    if (lane) {
        vw_view_toggle_lane(view, lane);
        return;
    }
    view->pinned = vw_view_pick(view, at);
    vw_view_probe(view, vw_view_place_at(view, at));
}

static void press(vw_controls *controls, bool down)
{
    vw_view *view = controls->view;
    if (down) {
        controls->pressed_at = view->pointer;
        controls->button =
            vw_contains(view->panes.minimap, view->pointer) ? VW_STEERING : VW_PRESSED;
        view->help = false;
        move(controls, view->pointer);
        return;
    }
    if (controls->button == VW_PRESSED)
        click(controls, view->pointer);
    controls->button = VW_RELEASED;
}

static void turn_wheel(vw_view *view, const SDL_MouseWheelEvent *wheel)
{
    SDL_Keymod held = SDL_GetModState();
    double factor = pow(1.3, wheel->preciseY);
    view->hovered = (vw_item){0};
    if (vw_contains(view->panes.side, view->pointer) && view->probe.buffer) {
        vw_history *history = &view->history;
        history->scroll =
            (int32_t)vw_clamp(history->scroll - 3.0 * wheel->y, 0, (double)arrlen(history->rows));
        return;
    }
    if (vw_contains(view->panes.side, view->pointer)) {
        view->scroll =
            (int32_t)vw_clamp(view->scroll - wheel->y, 0, (double)arrlen(view->highlights));
        return;
    }
    bool addresses = held & KMOD_SHIFT || view->pointer.x < view->panes.map.x0;
    vw_camera_zoom(&view->camera, view->pointer, addresses ? 1 : factor,
                   addresses || held & KMOD_CTRL ? factor : 1);
    vw_camera_drag(&view->camera, -40 * wheel->preciseX, 0);
}

static void drop(vw_view *view, const char *path)
{
    uf_error error = {0};
    if (!(vw_is_report(path) ? vw_view_load_report(view, path, &error)
                             : vw_view_open(view, path, &error)))
        vw_view_notify(view, "%s", error.message);
}

static vw_point in_points(const vw_controls *controls, int x, int y)
{
    return (vw_point){x * controls->points_per_unit, y * controls->points_per_unit};
}

bool vw_handle_event(vw_controls *controls, const SDL_Event *event)
{
    vw_view *view = controls->view;
    vw_item hovered = view->hovered;
    if (event->type == SDL_KEYDOWN || event->type == SDL_MOUSEBUTTONDOWN ||
        event->type == SDL_MOUSEWHEEL) {
        view->navigated = true;
        if (!view->prompt)
            view->notice[0] = '\0';
    }
    switch (event->type) {
    case SDL_QUIT:
        controls->quit = true;
        return false;
    case SDL_MOUSEMOTION:
        move(controls, in_points(controls, event->motion.x, event->motion.y));
        return controls->button || hovered.kind || view->hovered.kind;
    case SDL_MOUSEBUTTONDOWN:
    case SDL_MOUSEBUTTONUP:
        view->pointer = in_points(controls, event->button.x, event->button.y);
        if (event->button.button == SDL_BUTTON_LEFT)
            press(controls, event->type == SDL_MOUSEBUTTONDOWN);
        return true;
    case SDL_MOUSEWHEEL:
        turn_wheel(view, &event->wheel);
        return true;
    case SDL_KEYDOWN:
        view->hovered = (vw_item){0};
        vw_handle_key(controls, event->key.keysym);
        return true;
    case SDL_TEXTINPUT:
        vw_handle_text(controls, event->text.text);
        return true;
    case SDL_DROPFILE:
        drop(view, event->drop.file);
        SDL_free(event->drop.file);
        return true;
    case SDL_WINDOWEVENT:
        if (event->window.event == SDL_WINDOWEVENT_LEAVE)
            view->hovered = (vw_item){0};
        return true;
    default:
        return false;
    }
}

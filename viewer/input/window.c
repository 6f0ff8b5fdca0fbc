#include "viewer/input/window.h"

#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "viewer/input/controls.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct window {
    SDL_Window *handle;
    vw_view *view;
    vw_painter *painter;
    vw_controls controls;
    double scale; // as asked for, or 0
    double desktop_scale;
} window;

// X11 counts windows in pixels and leaves scaling to the program, by the desktop's Xft.dpi. SDL
// tells only the size of the monitor, so we ask the Xlib that it has loaded.
static double desktop_scale(void)
{
    bool x11 = strcmp(SDL_GetCurrentVideoDriver(), "x11") == 0;
    void *xlib = x11 ? uf_library_open("libX11.so.6", &(uf_error){0}) : NULL;
    void *display =
        xlib ? ((void *(*)(const char *))uf_library_function(xlib, "XOpenDisplay"))(NULL) : NULL;
    if (!display)
        return 1;
    const char *dpi = ((const char *(*)(void *, const char *, const char *))uf_library_function(
        xlib, "XGetDefault"))(display, "Xft", "dpi");
    double scale = dpi ? vw_clamp(strtod(dpi, NULL) / 96, 1, 8) : 1;
    ((int (*)(void *))uf_library_function(xlib, "XCloseDisplay"))(display);
    return scale;
}

static bool open_window(window *w, int width, int height, uf_error *error)
{
    SDL_SetHint(SDL_HINT_VIDEO_ALLOW_SCREENSAVER, "1");
    SDL_SetHint(SDL_HINT_VIDEO_X11_NET_WM_BYPASS_COMPOSITOR, "0");
    SDL_SetHint(SDL_HINT_MOUSE_FOCUS_CLICKTHROUGH, "1");
    // SDL falls back on drivers that show nothing.
    if (SDL_Init(SDL_INIT_VIDEO) != 0 || !strcmp(SDL_GetCurrentVideoDriver(), "offscreen") ||
        !strcmp(SDL_GetCurrentVideoDriver(), "dummy"))
        return uf_fail(error, UF_BAD_INPUT,
                       "there is no display to open a window on\n"
                       "add '--png FILE' to get the picture as a file, or set DISPLAY (ssh -X)");
    // The GPU may be the one that is being debugged.
    if (!strcmp(SDL_GetCurrentVideoDriver(), "x11"))
        SDL_SetHint(SDL_HINT_FRAMEBUFFER_ACCELERATION, "0");
    SDL_Rect room = {0, 0, 1280, 720};
    SDL_GetDisplayUsableBounds(0, &room);
    w->desktop_scale = desktop_scale();
    double scale = w->scale ? w->scale : w->desktop_scale;
    w->handle = SDL_CreateWindow("unfuse", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED,
                                 width ? width : (int)fmin(1440 * scale, room.w * 0.92),
                                 height ? height : (int)fmin(840 * scale, room.h * 0.9),
                                 SDL_WINDOW_RESIZABLE | SDL_WINDOW_ALLOW_HIGHDPI);
    if (!w->handle)
        return uf_fail(error, UF_CANNOT_RUN, "cannot open a window: %s", SDL_GetError());
    SDL_SetWindowMinimumSize(w->handle, VW_LEAST_WIDTH, VW_LEAST_HEIGHT);
    return true;
}

static void set_title(const window *w)
{
    const vw_view *view = w->view;
    const vw_scene *scene = vw_view_scene(view);
    const vw_highlight *highlight = vw_view_highlight(view);
    uf_arena arena = {0};
    const char *title = uf_text_clean(&arena, uf_base_name(view->document.catalog->path));
    if (scene) {
        int32_t last = UF_MAX(scene->graph->node_count - 1, 0);
        vw_span columns = w->painter->columns;
        title = uf_arena_printf(&arena, "%s: graph %" PRIu64 ", nodes %d-%d%s", title,
                                view->step.number,
                                UF_MIN(scene->columns[(ptrdiff_t)columns.from].node, last),
                                UF_MIN(scene->columns[(ptrdiff_t)columns.to - 1].node, last),
                                view->unfused ? ", unfused" : "");
    }
    if (view->layout.linear)
        title = uf_arena_printf(&arena, "%s, linear", title);
    if (highlight)
        title = uf_arena_printf(&arena, "%s, %s", title, highlight->tag);
    if (scene && view->pinned.kind)
        title = uf_arena_printf(&arena, "%s, %s", title,
                                vw_describe(&arena, scene, view->pinned).title);
    SDL_SetWindowTitle(w->handle, uf_arena_printf(&arena, "%s - unfuse", title));
    uf_arena_free(&arena);
}

static bool present(window *w, uf_error *error)
{
    vw_canvas *canvas = &w->painter->canvas;
    SDL_Surface *surface = SDL_GetWindowSurface(w->handle);
    if (!surface)
        return uf_fail(error, UF_CANNOT_RUN, "cannot draw in the window: %s", SDL_GetError());
    int units;
    SDL_GetWindowSize(w->handle, &units, NULL);
    double density = (double)surface->w / units;
    double scale = w->scale ? w->scale : density > 1 ? density : w->desktop_scale;
    if ((surface->w != canvas->width || surface->h != canvas->height || scale != canvas->scale) &&
        !vw_painter_resize(w->painter, w->view, surface->w, surface->h, scale, error))
        return false;
    w->controls.points_per_unit = density / scale;
    vw_paint(w->painter, w->view);
    SDL_ConvertPixels(canvas->width, canvas->height, SDL_PIXELFORMAT_RGB888, canvas->pixels,
                      canvas->width * 4, surface->format->format, surface->pixels, surface->pitch);
    SDL_UpdateWindowSurface(w->handle);
    set_title(w);
    return true;
}

// Sleeps until an event comes, unless the check has work left. True if the picture is stale.
static bool await_change(window *w)
{
    SDL_Event event;
    bool stale = false;
    for (double start = uf_now(); w->view->document.checker && !stale && !SDL_PollEvent(NULL);) {
        vw_view_check(w->view, 0.01);
        stale = !w->view->document.checker || uf_now() - start > 0.25;
    }
    for (int more = stale ? SDL_PollEvent(&event) : SDL_WaitEvent(&event); more;
         more = SDL_PollEvent(&event))
        stale |= vw_handle_event(&w->controls, &event);
    return stale;
}

bool vw_run_window(vw_view *view, vw_painter *painter, int width, int height, double scale,
                   uf_error *error)
{
    window w = {NULL, view, painter, {.view = view, .painter = painter}, scale, 1};
    painter->in_window = true;
    bool ok = open_window(&w, width, height, error) && present(&w, error);
    while (ok && !w.controls.quit)
        ok = !await_change(&w) || present(&w, error);
    // The window goes with the process. SDL sends itself wake-ups over a second X11 connection, and
    // if one of those arrives after SDL_DestroyWindow or SDL_Quit, Xlib exits with status 1.
    return ok;
}

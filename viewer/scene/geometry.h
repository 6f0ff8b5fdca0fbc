// Rectangles in points, which are pixels at a scale of 1, and the camera that yields them.
#ifndef UF_VIEWER_GEOMETRY_H
#define UF_VIEWER_GEOMETRY_H

#include <stdbool.h>

typedef struct vw_point {
    double x, y;
} vw_point;

typedef struct vw_rect {
    double x0, y0, x1, y1;
} vw_rect;

typedef struct vw_span {
    double from, to;
} vw_span;

static inline double vw_clamp(double value, double low, double high)
{
    return value > high ? high : value > low ? value : low;
}

static inline double vw_width(vw_rect r)
{
    return r.x1 - r.x0;
}

static inline double vw_height(vw_rect r)
{
    return r.y1 - r.y0;
}

static inline bool vw_meet(vw_rect a, vw_rect b)
{
    return a.x0 < b.x1 && b.x0 < a.x1 && a.y0 < b.y1 && b.y0 < a.y1;
}

static inline bool vw_contains(vw_rect r, vw_point p)
{
    return p.x >= r.x0 && p.x < r.x1 && p.y >= r.y0 && p.y < r.y1;
}

static inline bool vw_holds(vw_rect outer, vw_rect inner)
{
    return inner.x0 >= outer.x0 && inner.x1 <= outer.x1 && inner.y0 >= outer.y0 &&
           inner.y1 <= outer.y1;
}

static inline vw_point vw_center(vw_rect r)
{
    return (vw_point){(r.x0 + r.x1) / 2, (r.y0 + r.y1) / 2};
}

static inline vw_rect vw_inset(vw_rect r, double x, double y)
{
    return (vw_rect){r.x0 + x, r.y0 + y, r.x1 - x, r.y1 - y};
}

// The point of `r` that is nearest to `p`.
static inline vw_point vw_nearest(vw_rect r, vw_point p)
{
    return (vw_point){vw_clamp(p.x, r.x0, r.x1), vw_clamp(p.y, r.y0, r.y1)};
}

// The part of `r` inside `limit`; without area if there is none.
static inline vw_rect vw_clip(vw_rect r, vw_rect limit)
{
    vw_point low = vw_nearest(limit, (vw_point){r.x0, r.y0});
    vw_point high = vw_nearest(limit, (vw_point){r.x1, r.y1});
    return (vw_rect){low.x, low.y, high.x, high.y};
}

// Grown around its centre to at least this size.
static inline vw_rect vw_at_least(vw_rect r, double width, double height)
{
    double x = vw_width(r) - width, y = vw_height(r) - height;
    return vw_inset(r, x < 0 ? x / 2 : 0, y < 0 ? y / 2 : 0);
}

static inline vw_rect vw_around(vw_point center, double width, double height)
{
    return vw_at_least((vw_rect){center.x, center.y, center.x, center.y}, width, height);
}

// Shows a part of the world, the unit square with y upwards, in `screen`, where y runs down.
typedef struct vw_camera {
    vw_span x, y;
    vw_rect screen;
} vw_camera;

static inline double vw_screen_x(const vw_camera *camera, double x)
{
    return camera->screen.x0 +
           (x - camera->x.from) * (vw_width(camera->screen) / (camera->x.to - camera->x.from));
}

static inline double vw_screen_y(const vw_camera *camera, double y)
{
    return camera->screen.y1 -
           (y - camera->y.from) * (vw_height(camera->screen) / (camera->y.to - camera->y.from));
}

static inline vw_rect vw_to_screen(const vw_camera *camera, vw_rect world)
{
    return (vw_rect){vw_screen_x(camera, world.x0), vw_screen_y(camera, world.y1),
                     vw_screen_x(camera, world.x1), vw_screen_y(camera, world.y0)};
}

vw_point vw_to_world(const vw_camera *camera, vw_point screen);

// None of these lets the camera leave the world.
// Magnifies each axis by its factor. What is at `anchor`, on the screen, stays there.
void vw_camera_zoom(vw_camera *camera, vw_point anchor, double x, double y);
// Moves the picture by so many points.
void vw_camera_drag(vw_camera *camera, double x, double y);
void vw_camera_center(vw_camera *camera, vw_point world);
// Moves as little as it takes, without zooming, to bring a point well into view.
void vw_camera_reveal(vw_camera *camera, vw_point world);

#endif

#include "viewer/scene/geometry.h"

// Deep enough for one row of a large tensor, and far from where doubles lose a pixel.
static const double narrowest = 1e-8;

static double length(vw_span span)
{
    return span.to - span.from;
}

static vw_span place(double from, double size)
{
    from = vw_clamp(from, 0, 1 - size);
    return (vw_span){from, from + size};
}

static vw_span zoom(vw_span span, double anchor, double factor)
{
    double size = vw_clamp(length(span) / factor, narrowest, 1);
    return place(anchor - (anchor - span.from) * size / length(span), size);
}

static vw_span reveal(vw_span span, double at)
{
    double size = length(span), margin = size / 5;
    return place(vw_clamp(span.from, at + margin - size, at - margin), size);
}

vw_point vw_to_world(const vw_camera *camera, vw_point screen)
{
    vw_rect r = camera->screen;
    return (vw_point){camera->x.from + (screen.x - r.x0) / vw_width(r) * length(camera->x),
                      camera->y.from + (r.y1 - screen.y) / vw_height(r) * length(camera->y)};
}

void vw_camera_zoom(vw_camera *camera, vw_point anchor, double x, double y)
{
    vw_point world = vw_to_world(camera, vw_nearest(camera->screen, anchor));
    camera->x = zoom(camera->x, world.x, x);
    camera->y = zoom(camera->y, world.y, y);
}

void vw_camera_drag(vw_camera *camera, double x, double y)
{
    double width = length(camera->x), height = length(camera->y);
    camera->x = place(camera->x.from - x / vw_width(camera->screen) * width, width);
    camera->y = place(camera->y.from + y / vw_height(camera->screen) * height, height);
}

void vw_camera_center(vw_camera *camera, vw_point world)
{
    camera->x = place(world.x - length(camera->x) / 2, length(camera->x));
    camera->y = place(world.y - length(camera->y) / 2, length(camera->y));
}

void vw_camera_reveal(vw_camera *camera, vw_point world)
{
    camera->x = reveal(camera->x, world.x);
    camera->y = reveal(camera->y, world.y);
}

// Between the world and times, addresses and shapes, once a layout is built.
#include "core/base/containers.h"
#include "viewer/scene/layout.h"

#include <math.h>

enum { BLOCK = 64 };

const vw_lane *vw_lane_at(const vw_layout *layout, double y)
{
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++)
        if (y >= layout->lanes[i].y.from && y <= layout->lanes[i].y.to)
            return &layout->lanes[i];
    return NULL;
}

double vw_time_x(const vw_layout *layout, double time)
{
    ptrdiff_t last = arrlen(layout->edges) - 2;
    ptrdiff_t column = (ptrdiff_t)vw_clamp(time, 0, (double)last);
    const double *edge = &layout->edges[column];
    return edge[0] + (edge[1] - edge[0]) * (time - (double)column);
}

double vw_time_at(const vw_layout *layout, double x)
{
    ptrdiff_t low = 0;
    for (ptrdiff_t high = arrlen(layout->edges) - 1; low + 1 < high;) {
        ptrdiff_t middle = (low + high) / 2;
        *(layout->edges[middle] <= x ? &low : &high) = middle;
    }
    const double *edge = &layout->edges[low];
    return (double)low + vw_clamp((x - edge[0]) / (edge[1] - edge[0]), 0, 1 - 1e-6);
}

double vw_address_y(const vw_lane *lane, uint64_t address)
{
    ptrdiff_t low = 0, count = arrlen(lane->knots);
    if (!count)
        return lane->y.from;
    for (ptrdiff_t high = count; low + 1 < high;) {
        ptrdiff_t middle = (low + high) / 2;
        *(lane->knots[middle].address <= address ? &low : &high) = middle;
    }
    const vw_knot *knot = &lane->knots[low];
    if (low + 1 == count || address <= knot->address)
        return knot->y;
    return knot->y + (knot[1].y - knot->y) * (double)(address - knot->address) /
                         (double)(knot[1].address - knot->address);
}

uint64_t vw_address_at(const vw_lane *lane, double y)
{
    ptrdiff_t low = 0, count = arrlen(lane->knots);
    if (!count)
        return 0;
    for (ptrdiff_t high = count; low + 1 < high;) {
        ptrdiff_t middle = (low + high) / 2;
        *(lane->knots[middle].y <= y ? &low : &high) = middle;
    }
    const vw_knot *knot = &lane->knots[low];
    if (low + 1 == count || y <= knot->y)
        return knot->address;
    double size = (double)(knot[1].address - knot->address);
    return knot->address + (uint64_t)fmin(size * (y - knot->y) / (knot[1].y - knot->y), 0x1p63);
}

bool vw_place_point(const vw_layout *layout, vw_place place, vw_point *world)
{
    const vw_lane *lane = vw_find_lane(layout, place.buffer);
    if (lane)
        *world = (vw_point){vw_time_x(layout, place.time), vw_address_y(lane, place.address)};
    return lane != NULL;
}

vw_rect vw_world_rect(const vw_layout *layout, vw_span time, uf_range range)
{
    const vw_lane *lane = vw_find_lane(layout, range.buffer);
    return (vw_rect){vw_time_x(layout, time.from), lane ? vw_address_y(lane, range.offset) : -1,
                     vw_time_x(layout, time.to), lane ? vw_address_y(lane, vw_end_of(range)) : -1};
}

static void place_layer(const vw_layout *layout, vw_scene *scene, vw_layer layer)
{
    arrclear(scene->block_extents[layer]);
    for (ptrdiff_t i = 0; i < arrlen(scene->shapes[layer]); i++) {
        vw_shape *shape = &scene->shapes[layer][i];
        const vw_lane *lane = vw_find_lane(layout, shape->span.buffer);
        shape->world = vw_world_rect(layout, shape->time, shape->span);
        shape->folded = !lane || lane->folded;
        if (i % BLOCK == 0)
            arrput(scene->block_extents[layer], ((vw_span){INFINITY, -INFINITY}));
        vw_span *extent = &arrlast(scene->block_extents[layer]);
        if (!shape->folded || layer == VW_HARMFUL)
            *extent =
                (vw_span){fmin(extent->from, shape->world.x0), fmax(extent->to, shape->world.x1)};
    }
}

void vw_layout_place(const vw_layout *layout, vw_scene *scene)
{
    for (vw_layer layer = 0; layer < VW_LAYER_COUNT; layer++)
        place_layer(layout, scene, layer);
}

void vw_shapes_in_view(const vw_scene *scene, vw_layer layer, const vw_camera *camera,
                       const vw_shape ***found)
{
    vw_rect seen = {camera->x.from, camera->y.from, camera->x.to, camera->y.to};
    seen = vw_inset(seen, -vw_width(seen) / 100, -vw_height(seen) / 100);
    const vw_shape *shapes = scene->shapes[layer];
    arrclear(*found);
    for (ptrdiff_t block = 0; block < arrlen(scene->block_extents[layer]); block++) {
        vw_span extent = scene->block_extents[layer][block];
        if (extent.to < seen.x0 || extent.from > seen.x1)
            continue;
        for (ptrdiff_t i = block * BLOCK; i < UF_MIN((block + 1) * BLOCK, arrlen(shapes)); i++)
            if (vw_meet(shapes[i].world, seen) && (!shapes[i].folded || layer == VW_HARMFUL))
                arrput(*found, &shapes[i]);
    }
}

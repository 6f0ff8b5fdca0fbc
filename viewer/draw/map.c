// The shapes of the map. The further out the camera is, the more harmless ones are left out.
#include "viewer/draw/common.h"
#include "viewer/draw/coverage.h"
#include "viewer/scene/query.h"

#include <math.h>

// The points per column below which a layer is only noise, unless a highlight involves it.
static const double min_pitch[VW_LAYER_COUNT] = {
    [VW_UNWRITTEN] = 3, [VW_HOLE] = 3,  [VW_EXTENSION] = 4, [VW_REUSE] = 14,
    [VW_IN_PLACE] = 6,  [VW_READ] = 12, [VW_WRITE] = 8};

typedef struct box_style {
    vw_color fill, edge;
} box_style;

static box_style style_of(const vw_painter *p, vw_tensor_role role, bool persistent)
{
    static const box_style roles[] = {[VW_INVOLVED] = {0xffd3dce8, 0xff7b8da5},
                                      [VW_AFFECTED] = {0xffbcd8fa, VW_BLUE},
                                      [VW_CAUSE] = {0xffffdcba, VW_ORANGE}};
    static const box_style quiet[2][2] = {{{0xffd3dce8, 0xff9fafc4}, {0xffeef1f4, 0xffd3d9e1}},
                                          {{0xffedf0f5, 0xffd0d7e1}, {0xfff6f7f9, 0xffe2e6eb}}};
    return role == VW_UNINVOLVED ? quiet[vw_view_highlight(p->view) != NULL][persistent]
                                 : roles[role];
}

vw_color vw_box_color(const vw_painter *p, vw_tensor_role role, bool persistent)
{
    return style_of(p, role, persistent).fill;
}

static void draw_box(vw_canvas *canvas, vw_rect r, box_style l, bool backdrop)
{
    if (vw_width(r) < 4 || vw_height(r) < (backdrop ? 8 : 3)) {
        vw_fill(canvas, r, backdrop ? l.fill : l.edge);
        return;
    }
    vw_fill(canvas, r, l.fill);
    vw_outline(canvas, r, 1, 0, l.edge);
}

static void draw_hazard(vw_canvas *canvas, vw_rect r)
{
    r = vw_at_least(r, 5, 5);
    if (vw_width(r) < 12 && vw_height(r) < 12)
        vw_outline(canvas, vw_inset(r, -3, -3), 1, 0, VW_RED);
    vw_fill(canvas, r, vw_alpha(VW_ROSE, 0.7));
    vw_hatch(canvas, r, VW_CROSS, vw_alpha(VW_RED, 0.85));
    vw_outline(canvas, r, 2, 0, VW_RED);
}

void vw_draw_shape(vw_painter *p, vw_layer layer, vw_rect r, vw_tensor_role role, bool persistent)
{
    vw_canvas *canvas = &p->canvas;
    box_style l = style_of(p, role, persistent);
    vw_color mark = role                         ? vw_role_color(role)
                    : vw_view_highlight(p->view) ? VW_SILVER
                                                 : 0xff66778f;
    double quiet = role || !vw_view_highlight(p->view) ? 1 : 0.45;
    switch (layer) {
    case VW_BOX:
        draw_box(canvas, r, l, persistent && !role);
        break;
    case VW_UNWRITTEN:
    case VW_HOLE:
        vw_fill(canvas, r, vw_alpha(VW_PAPER, 0.9));
        vw_outline(canvas, r, 1, 0, role ? l.edge : vw_alpha(VW_VIOLET, 0.45 * quiet));
        break;
    case VW_EXTENSION:
        vw_fill(canvas, r, role == VW_CAUSE ? 0xe0fff0e0 : vw_alpha(l.fill, 0.45));
        vw_outline(canvas, r, role > VW_INVOLVED ? 2 : 1, 4, l.edge);
        break;
    case VW_REUSE:
        r.x1 = fmin(r.x1, r.x0 + 24);
        vw_hatch(canvas, vw_inset(r, 1, 1), VW_DOTS, vw_alpha(VW_SOFT, (role ? 0.8 : 0.5) * quiet));
        break;
    case VW_IN_PLACE:
        vw_hatch(canvas, r, VW_LINES, vw_alpha(VW_TEAL, 0.4 * quiet));
        break;
    case VW_BLOCKED:
        r = vw_at_least(r, 3, 3);
        vw_fill(canvas, r, vw_alpha(VW_MARKER, 0.25 * quiet));
        vw_hatch(canvas, r, VW_DIAGONAL, vw_alpha(VW_OCHRE, 0.8 * quiet));
        vw_outline(canvas, r, 1, 0, vw_alpha(VW_OCHRE, quiet));
        break;
    case VW_READ:
        vw_fill(canvas, vw_at_least(r, 1, 3), vw_alpha(mark, 0.6));
        if (!role && vw_height(r) < 8)
            break;
        vw_disc(canvas, vw_center(r), role ? 3.5 : 2.5, mark);
        vw_disc(canvas, vw_center(r), role ? 2 : 1.3, VW_PAPER);
        break;
    case VW_WRITE:
        vw_fill(canvas, vw_at_least((vw_rect){r.x0, r.y0, r.x0 + (role ? 4 : 2), r.y1}, 0, 3),
                mark);
        break;
    default:
        draw_hazard(canvas, r);
    }
}

void vw_draw_band(vw_painter *p, vw_rect r)
{
    vw_fill(&p->canvas, r, 0xfff4f1fd);
    if (vw_width(r) >= 12) {
        vw_fill(&p->canvas, (vw_rect){r.x0, r.y0, r.x0 + 1, r.y1}, 0xffd8cff4);
        vw_fill(&p->canvas, (vw_rect){r.x1 - 1, r.y0, r.x1, r.y1}, 0xffd8cff4);
    }
}

// Draws a strided shape row by row, if its rows in view can be told apart.
static bool draw_rows(vw_painter *p, vw_layer layer, const vw_shape *shape, vw_rect r,
                      vw_tensor_role role)
{
    const vw_camera *camera = &p->view->camera;
    const vw_lane *lane = vw_find_lane(&p->view->layout, shape->span.buffer);
    enum { MOST_ROWS = 512 };
    uf_range rows[MOST_ROWS];
    int limit = (int)fmin(vw_height(vw_clip(r, camera->screen)) / 3, MOST_ROWS);
    if (!lane || limit < 2)
        return false;
    uint64_t low = vw_address_at(lane, camera->y.from), high = vw_address_at(lane, camera->y.to);
    int count =
        vw_shape_rows(shape, (uf_range){shape->span.buffer, low, high - low + 1}, rows, limit);
    if (count == VW_NONE)
        return false;
    if (layer == VW_READ)
        vw_fill(&p->canvas, (vw_rect){r.x0 - 0.5, r.y0, r.x0 + 0.5, r.y1}, vw_alpha(VW_FAINT, 0.2));
    for (int i = 0; i < count; i++) {
        vw_rect row = vw_to_screen(camera, vw_world_rect(&p->view->layout, shape->time, rows[i]));
        vw_draw_shape(p, layer, row, role, shape->persistent);
    }
    return true;
}

static vw_tensor_role role_of_shape(const vw_painter *p, vw_layer layer, const vw_shape *shape)
{
    vw_tensor_role role = vw_role_of(p, shape->tensor);
    if (layer == VW_REUSE || (layer == VW_IN_PLACE && !p->view->unfused))
        return VW_UNINVOLVED;
    // What a fusion or a transfer needs of the overwriting tensor later on is not highlighted.
    if (layer == VW_EXTENSION && role == VW_CAUSE &&
        shape->time.from >= vw_value_box(p->scene, shape->index)->time.to)
        return VW_UNINVOLVED;
    if (layer != VW_READ && layer != VW_WRITE)
        return role;
    const uf_memory *memory = p->scene->memory;
    return role ? vw_role_of(p, memory->values[memory->accesses[shape->index].value].tensor) : role;
}

static void draw_in_lane(vw_painter *p, vw_layer layer, const vw_shape *shape, vw_tensor_role role)
{
    vw_rect r = vw_at_least(vw_to_screen(&p->view->camera, shape->world), 0, role ? 3 : 1);
    if (!shape->rows[0] || !draw_rows(p, layer, shape, r, role))
        vw_draw_shape(p, layer, r, role, shape->persistent);
}

// Boxes too narrow for an outline are gathered as a bit per pixel, and painted at once. So they
// cost next to nothing, however many of them share a pixel.
static vw_coverage take_narrow_boxes(vw_painter *p)
{
    const vw_camera *camera = &p->view->camera;
    const vw_shape **shapes = p->shapes[VW_BOX];
    double k = p->canvas.scale,
           narrow = 4 * (camera->x.to - camera->x.from) / vw_width(camera->screen);
    vw_rect area = {0, 0, ceil(vw_width(camera->screen) * k), ceil(vw_height(camera->screen) * k)};
    vw_camera pixels = {camera->x, camera->y, area};
    vw_coverage coverage = vw_coverage_make(&p->arena, (int)area.x1, (int)area.y1);
    size_t kept = 0;
    for (ptrdiff_t i = 0; i < arrlen(shapes); i++) {
        if (vw_width(shapes[i]->world) >= narrow || vw_role_of(p, shapes[i]->tensor))
            shapes[kept++] = shapes[i];
        else
            vw_coverage_add(&coverage, vw_to_screen(&pixels, shapes[i]->world));
    }
    if (kept == arrlenu(shapes))
        return (vw_coverage){0};
    arrsetlen(p->shapes[VW_BOX], kept);
    return coverage;
}

static void draw_layer(vw_painter *p, vw_layer layer)
{
    vw_tensor_role first = p->pitch >= min_pitch[layer] ? VW_UNINVOLVED : VW_INVOLVED;
    vw_tensor_role last = vw_view_highlight(p->view) ? VW_CAUSE : VW_UNINVOLVED;
    vw_rect map = p->view->panes.map;
    arrclear(p->shapes[layer]);
    if (first <= last)
        vw_shapes_in_view(p->scene, layer, &p->view->camera, &p->shapes[layer]);
    vw_coverage narrow_boxes = layer == VW_BOX ? take_narrow_boxes(p) : (vw_coverage){0};
    for (vw_tensor_role role = first; role <= last; role++) {
        for (ptrdiff_t i = 0; i < arrlen(p->shapes[layer]); i++)
            if (role_of_shape(p, layer, p->shapes[layer][i]) == role)
                draw_in_lane(p, layer, p->shapes[layer][i], role);
        if (role == VW_UNINVOLVED)
            vw_coverage_paint(&narrow_boxes, &p->canvas, (vw_point){map.x0, map.y0},
                              style_of(p, role, false).edge);
    }
}

// When a cache is written is all that there is to see of it, so that shows from any distance.
static void draw_cache_writes(vw_painter *p)
{
    for (ptrdiff_t i = 0; i < arrlen(p->shapes[VW_BOX]); i++) {
        const vw_shape *box = p->shapes[VW_BOX][i];
        if (box->persistent && box->time.from > 0 && !vw_role_of(p, box->tensor))
            vw_draw_shape(p, VW_WRITE, vw_to_screen(&p->view->camera, box->world), VW_UNINVOLVED,
                          true);
    }
}

static void draw_backdrop(vw_painter *p)
{
    vw_rect map = p->view->panes.map;
    for (int32_t i = (int32_t)p->columns.from; p->pitch >= 8 && i < p->columns.to; i++)
        if (p->scene->columns[i].host)
            vw_fill(&p->canvas, (vw_rect){vw_x(p, i), map.y0, vw_x(p, i + 1), map.y1}, 0xfffafafb);
    for (ptrdiff_t i = 0; p->pitch >= 2 && i < arrlen(p->scene->bands); i++) {
        vw_span time = p->scene->bands[i].time;
        if (time.to > p->columns.from && time.from < p->columns.to)
            vw_draw_band(p, (vw_rect){vw_x(p, time.from), map.y0, vw_x(p, time.to), map.y1});
    }
    for (ptrdiff_t i = 0; i < arrlen(p->view->layout.lanes); i++) {
        const vw_lane *lane = &p->view->layout.lanes[i];
        if (lane->folded)
            vw_fill(&p->canvas,
                    vw_to_screen(&p->view->camera, (vw_rect){0, lane->y.from, 1, lane->y.to}),
                    vw_alpha(VW_CHROME, 0.8));
    }
}

// An elided copy goes from its writer to its target, and then on to the node that it stands for.
static void draw_flow(vw_painter *p, const vw_flow *flow)
{
    vw_point from, to;
    bool highlighted = vw_role_of(p, flow->tensor) || vw_is_selected(p, VW_TENSOR, flow->tensor);
    if ((!flow->elided && !highlighted && (p->pitch < 12 || vw_view_highlight(p->view))) ||
        !vw_locate(p, flow->from, &from) || !vw_locate(p, flow->to, &to))
        return;
    if (!flow->elided) {
        vw_arrow(&p->canvas, from, to, 1, 0, vw_alpha(VW_SOFT, highlighted ? 1 : 0.35));
        if (highlighted)
            vw_labels_line(&p->labels, from, to);
        return;
    }
    vw_disc(&p->canvas, from, highlighted ? 4 : 2, VW_VIOLET);
    vw_arrow(&p->canvas, from, to, highlighted ? 2.5 : 1, highlighted ? 7 : 4, VW_VIOLET);
    if (highlighted)
        vw_labels_line(&p->labels, from, to);
}

static void draw_late_read(vw_painter *p, const vw_flow *late_read)
{
    vw_point from, to;
    if (p->view->unfused || !vw_locate(p, late_read->from, &from) ||
        !vw_locate(p, late_read->to, &to) || to.x - from.x < 24)
        return;
    from.x += 6;
    vw_arrow(&p->canvas, from, to, 2, 0, VW_BLUE);
    vw_labels_line(&p->labels, from, to);
}

static void outline_tensor(vw_painter *p, int32_t tensor, vw_color color)
{
    const vw_shape *box = vw_tensor_box(p->scene, tensor);
    if (!box || box->folded)
        return;
    uf_footprint bytes = uf_footprint_of(&p->scene->graph->tensors[tensor]);
    vw_shape own = {.time = box->time, .span = uf_footprint_span(&bytes), .rows = {&bytes}};
    vw_rect r = vw_to_screen(&p->view->camera, vw_world_rect(&p->view->layout, own.time, own.span));
    if (bytes.dims)
        draw_rows(p, VW_BOX, &own, r, VW_AFFECTED);
    vw_outline(&p->canvas, vw_inset(vw_at_least(r, 3, 3), -1, -1), 2, 0, color);
}

static void outline_item(vw_painter *p, vw_item item)
{
    if (item.kind != VW_TENSOR)
        return;
    const uf_tensor *tensor = &p->scene->graph->tensors[item.index];
    for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(tensor); slot++)
        outline_tensor(p, tensor->src[slot], vw_alpha(VW_BLUE, 0.6));
    outline_tensor(p, item.index, VW_INK);
}

static void draw_selection(vw_painter *p)
{
    const vw_view *view = p->view;
    for (int32_t i = 0; view->matches && i < p->scene->graph->tensor_count; i++) {
        const vw_shape *box = view->matches[i] ? vw_tensor_box(p->scene, i) : NULL;
        if (box)
            vw_fill(&p->canvas, vw_at_least(vw_to_screen(&view->camera, box->world), 3, 3),
                    vw_alpha(VW_MARKER, 0.7));
    }
    outline_item(p, view->pinned);
    outline_item(p, view->hovered);
    vw_point at;
    if (vw_locate(p, view->probe, &at)) {
        vw_rect map = view->panes.map;
        vw_outline(&p->canvas, (vw_rect){map.x0, at.y, map.x1, at.y + 1}, 1, 2, VW_INK);
        vw_disc(&p->canvas, at, 3, VW_INK);
    }
}

void vw_paint_map(vw_painter *p)
{
    vw_canvas_clip(&p->canvas, p->view->panes.map);
    draw_backdrop(p);
    for (vw_layer layer = 0; layer < VW_LAYER_COUNT; layer++)
        draw_layer(p, layer);
    if (p->pitch < min_pitch[VW_WRITE])
        draw_cache_writes(p);
    for (ptrdiff_t i = 0; i < arrlen(p->view->explanation.hazards); i++)
        draw_in_lane(p, VW_HARMFUL, &p->view->explanation.hazards[i], VW_CAUSE);
    for (ptrdiff_t i = 0; i < arrlen(p->scene->flows); i++)
        draw_flow(p, &p->scene->flows[i]);
    draw_late_read(p, &p->view->explanation.late_read);
    draw_selection(p);
}

// Around the map: addresses on the left, node numbers, fusions and findings above, and the minimap.
#include "viewer/draw/common.h"

#include <inttypes.h>
#include <math.h>

static void draw_address(vw_painter *p, const vw_lane *lane, uint64_t address, vw_color color)
{
    vw_rect map = p->view->panes.map;
    double y = vw_screen_y(&p->view->camera, vw_address_y(lane, address));
    double padding = color == VW_FAINT ? 11 : 0;
    if (y < map.y0 + 4 || y > map.y1 ||
        !vw_labels_take(&p->labels, (vw_rect){0, y - 7 - padding, map.x0, y + 7 + padding}))
        return;
    const char *text = vw_text_fit(p->fonts, &p->arena, VW_MONO,
                                   uf_arena_printf(&p->arena, "%" PRIu64, address), map.x0 - 9);
    vw_put(p, VW_MONO, (vw_point){map.x0 - 8 - vw_text_width(p->fonts, VW_MONO, text), y - 7}, text,
           color);
    vw_fill(&p->canvas, (vw_rect){map.x0 - 5, y - 0.5, map.x0, y + 0.5}, color);
}

// The usual sign of a broken axis.
static void draw_fold(vw_painter *p, double y)
{
    double x = p->view->panes.map.x0;
    vw_fill(&p->canvas, (vw_rect){x - 1, y - 2, x, y + 2}, VW_PAPER);
    for (int side = -2; side <= 2; side += 4)
        vw_line(&p->canvas, (vw_point){x - 4, y + side + 1.5}, (vw_point){x + 3, y + side - 1.5}, 1,
                0, VW_FAINT);
}

static void draw_lane_axis(vw_painter *p, const vw_lane *lane)
{
    const vw_camera *camera = &p->view->camera;
    double last = INFINITY, last_fold = INFINITY;
    if (arrlen(lane->knots)) {
        draw_address(p, lane, lane->knots[0].address, VW_FAINT);
        draw_address(p, lane, arrlast(lane->knots).address, VW_FAINT);
    }
    for (ptrdiff_t i = 0; i < arrlen(lane->knots); i++) {
        const vw_knot *knot = &lane->knots[i];
        double y = vw_screen_y(camera, knot->y);
        if (y > camera->screen.y1 || y < camera->screen.y0)
            continue;
        if (last - y >= 12) {
            draw_address(p, lane, knot->address, VW_FAINT);
            last = y;
        }
        double middle = knot->empty && !p->view->layout.linear && i + 1 < arrlen(lane->knots)
                            ? vw_screen_y(camera, (knot->y + knot[1].y) / 2)
                            : 0;
        if (middle > camera->screen.y0 && last_fold - middle >= 12) {
            draw_fold(p, middle);
            last_fold = middle;
        }
    }
    // Deep inside one tensor there is no knot to name.
    for (int i = 1; i < 4 && isinf(last) && arrlen(lane->knots); i++)
        draw_address(p, lane,
                     vw_address_at(lane, camera->y.from + (camera->y.to - camera->y.from) * i / 4),
                     VW_FAINT);
}

static void draw_range(vw_painter *p, uf_range range, vw_color color)
{
    const vw_lane *lane = vw_find_lane(&p->view->layout, range.buffer);
    if (!lane || lane->folded || !range.size)
        return;
    draw_address(p, lane, range.offset, color);
    draw_address(p, lane, range.offset + range.size, color);
}

static void draw_addresses(vw_painter *p)
{
    const vw_view *view = p->view;
    const vw_highlight *highlight = vw_view_highlight(view);
    vw_rect map = view->panes.map;
    vw_fill(&p->canvas, (vw_rect){map.x0 - 1, map.y0, map.x0, map.y1}, VW_RULE);
    vw_fill(&p->canvas, (vw_rect){map.x0, map.y1 - 1, map.x1, map.y1}, VW_RULE);
    const vw_lane *probed = vw_find_lane(&view->layout, view->probe.buffer);
    if (probed)
        draw_address(p, probed, view->probe.address, VW_INK);
    draw_range(p, view->explanation.emphasis.focus,
               highlight && highlight->finding ? VW_RED : VW_INK);
    for (ptrdiff_t i = 0; i < arrlen(view->explanation.emphasis.primary); i++)
        draw_range(p, view->explanation.emphasis.primary[i], VW_SOFT);
    for (ptrdiff_t i = 0; i < arrlen(view->explanation.emphasis.ranges); i++)
        draw_range(p, view->explanation.emphasis.ranges[i], VW_SOFT);
    for (ptrdiff_t i = 0; i < arrlen(view->layout.lanes); i++)
        if (!view->layout.lanes[i].folded)
            draw_lane_axis(p, &view->layout.lanes[i]);
}

// A flag above the map keeps a finding in sight at any distance.
static void flag_finding(vw_painter *p, int32_t index)
{
    const vw_view *view = p->view;
    const vw_highlight *highlight = &view->highlights[index];
    vw_span time = vw_highlight_time(p->scene, highlight);
    vw_rect ruler = view->panes.ruler;
    if (highlight->graph != view->step.number || time.to <= p->columns.from ||
        time.from >= p->columns.to)
        return;
    vw_rect bar =
        vw_at_least((vw_rect){vw_x(p, time.from), ruler.y1 - 3, vw_x(p, time.to), ruler.y1}, 5, 0);
    // What is on show, and large, needs no flag.
    vw_span shown = vw_view_highlight(view) ? vw_highlight_time(p->scene, vw_view_highlight(view))
                                            : (vw_span){0, 0};
    if (shown.from == time.from && shown.to == time.to && vw_width(bar) > 60)
        return;
    vw_fill(&p->canvas, vw_clip(bar, ruler), VW_RED);
    double x = vw_clamp(vw_center(bar).x, ruler.x0 + 9, ruler.x1 - 9);
    vw_fill(&p->canvas, (vw_rect){x - 0.5, ruler.y1, x + 0.5, view->panes.map.y1},
            vw_width(bar) < 24 ? vw_alpha(VW_RED, 0.35) : 0);
    vw_rect place = {x - 8, ruler.y0 + 2, x + 8, ruler.y0 + 18};
    if (vw_labels_take(&p->labels, place)) {
        vw_badge(p, vw_center(place), index + 1, VW_RED);
        arrput(p->buttons, ((vw_button){place, index, VW_NONE}));
    }
}

static void title_band(vw_painter *p, const vw_band *band)
{
    vw_rect ruler = p->view->panes.ruler;
    if (band->time.to <= p->columns.from || band->time.from >= p->columns.to)
        return;
    vw_rect r = vw_clip(
        (vw_rect){vw_x(p, band->time.from), ruler.y0 + 4, vw_x(p, band->time.to), ruler.y1}, ruler);
    const uf_group *group = &p->scene->memory->attribution->groups[band->group];
    bool highlighted =
        vw_role_of(p, group->nodes[0]) && vw_role_of(p, group->nodes[group->node_count - 1]);
    if (vw_width(r) < 40 || !vw_labels_take(&p->labels, r))
        return;
    vw_fill(&p->canvas, r, highlighted ? VW_VIOLET : VW_LILAC);
    vw_font font = highlighted ? VW_SMALL_BOLD : VW_SMALL;
    vw_color color = highlighted ? VW_PAPER : VW_VIOLET;
    // The band hides the numbers of its nodes.
    const char *full = uf_arena_printf(&p->arena, "nodes %d–%d, fused into one kernel",
                                       group->nodes[0], group->nodes[group->node_count - 1]);
    if ((group->elided_copy != UF_NO_TENSOR ||
         !vw_put_centered(p, font, vw_inset(r, 4, 0), full, color)) &&
        !vw_put_centered(p, font, vw_inset(r, 4, 0), "fused into one kernel", color))
        vw_put_centered(p, font, r, "fused", color);
}

static void draw_node_number(vw_painter *p, int32_t node, vw_color color)
{
    vw_rect ruler = p->view->panes.ruler;
    const char *text = uf_arena_printf(&p->arena, "%d", node);
    double x = vw_x(p, vw_node_time(p->scene, node));
    double half = vw_text_width(p->fonts, VW_MONO, text) / 2 + 3;
    vw_rect place = {x - half, ruler.y0 + 4, x + half, ruler.y1 - 4};
    if (x >= ruler.x0 && place.x1 <= ruler.x1 + 10 && vw_labels_take(&p->labels, place)) {
        vw_put_centered(p, VW_MONO, place, text, color);
        vw_fill(&p->canvas, (vw_rect){x - 0.5, ruler.y1 - 3, x + 0.5, ruler.y1}, color);
    }
}

static void draw_node_numbers(vw_painter *p)
{
    const int32_t *emphasised = p->view->explanation.emphasis.columns;
    for (ptrdiff_t i = 0; i < arrlen(emphasised); i++)
        if (p->scene->columns[emphasised[i]].works)
            draw_node_number(p, p->scene->columns[emphasised[i]].node, VW_INK);
    int32_t step = 1;
    for (int i = 0; step * p->pitch < 48; i++)
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    int32_t first = p->scene->columns[(int32_t)p->columns.from].node;
    for (int32_t node = first - first % step;
         node < p->scene->graph->node_count && p->scene->node_column[node] < p->columns.to;
         node += step)
        draw_node_number(p, node, VW_FAINT);
}

void vw_paint_axes(vw_painter *p)
{
    vw_rect ruler = p->view->panes.ruler, corner = {4, ruler.y0 + 4, ruler.x0 - 8, ruler.y1 - 4};
    vw_canvas_clip(&p->canvas, vw_canvas_bounds(&p->canvas));
    vw_labels_clear(&p->labels);
    vw_labels_block(&p->labels, corner);
    vw_put_centered(p, VW_SMALL, corner, p->view->layout.linear ? "linear↑" : "byte↑ node→",
                    VW_SOFT);
    draw_addresses(p);
    for (int32_t i = 0; i < p->view->finding_count; i++)
        flag_finding(p, i);
    for (ptrdiff_t i = 0; p->pitch >= 4 && i < arrlen(p->scene->bands); i++)
        title_band(p, &p->scene->bands[i]);
    draw_node_numbers(p);
}

static void render_minimap(vw_painter *p, vw_rect pane)
{
    vw_canvas *canvas = &p->minimap;
    double scale = p->canvas.scale;
    vw_canvas_resize(canvas, (int)(vw_width(pane) * scale), (int)(vw_height(pane) * scale), scale);
    vw_camera whole = {{0, 1}, {0, 1}, vw_canvas_bounds(canvas)};
    vw_fill(canvas, whole.screen, VW_CHROME);
    const vw_shape *boxes = p->view->recorded.shapes[VW_BOX];
    for (int persistent = 1; persistent >= 0; persistent--)
        for (ptrdiff_t i = 0; i < arrlen(boxes); i++)
            if (!boxes[i].folded && boxes[i].persistent == persistent)
                vw_fill(canvas, vw_to_screen(&whole, boxes[i].world),
                        persistent ? 0xffe9ecf0 : 0xffbac5d4);
    p->minimap_serial = p->view->layout.serial;
}

void vw_paint_minimap(vw_painter *p)
{
    const vw_view *view = p->view;
    vw_rect pane = view->panes.minimap;
    vw_camera whole = {{0, 1}, {0, 1}, pane};
    if (p->minimap_serial != view->layout.serial)
        render_minimap(p, pane);
    vw_canvas_clip(&p->canvas, vw_inset(pane, -2, -2));
    vw_paste(&p->canvas, (vw_point){pane.x0, pane.y0}, &p->minimap);
    vw_camera seen = view->camera;
    vw_rect frame = vw_at_least(
        vw_to_screen(&whole, (vw_rect){seen.x.from, seen.y.from, seen.x.to, seen.y.to}), 5, 5);
    vw_outline(&p->canvas, vw_inset(frame, -1, -1), 1, 0, VW_SOFT);
    for (int32_t i = 0; i < view->finding_count; i++) {
        vw_span time = vw_highlight_time(p->scene, &view->highlights[i]);
        double x = vw_screen_x(&whole, vw_time_x(&view->layout, (time.from + time.to) / 2));
        if (view->highlights[i].graph == view->step.number && time.to)
            vw_disc(&p->canvas,
                    (vw_point){vw_clamp(x, pane.x0 + 4, pane.x1 - 4), vw_center(pane).y}, 3.5,
                    VW_RED);
    }
}

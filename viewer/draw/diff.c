// A diff in the track of errors: a line for the accumulated error, and bars for each node's own.
#include "viewer/draw/common.h"

#include <math.h>

// The axis runs from the rounding of floats up to an error as large as the signal.
enum { DECADES = 16, LEGEND_HEIGHT = 17 };

static double y_of(vw_rect plot, double nmse)
{
    return plot.y1 -
           vw_height(plot) * (nmse > 0 ? vw_clamp(1 + log10(nmse) / DECADES, 0.02, 1) : 0);
}

static void draw_axis(vw_painter *p, vw_rect plot)
{
    int step = vw_height(plot) >= 64 ? 4 : 8;
    for (int decade = 0; decade <= DECADES; decade += step) {
        double y = plot.y0 + vw_height(plot) * decade / DECADES;
        const char *label = decade == 0         ? "NMSE 1"
                            : decade == DECADES ? "0"
                                                : uf_arena_printf(&p->arena, "1e-%d", decade);
        vw_fill(&p->canvas, (vw_rect){plot.x0, y - 0.5, plot.x1, y + 0.5}, VW_RULE);
        vw_put(p, VW_TINY,
               (vw_point){plot.x0 - 8 - vw_text_width(p->fonts, VW_TINY, label),
                          y - vw_line_height(VW_TINY) / 2},
               label, VW_SOFT);
    }
}

static vw_span x_of(const vw_painter *p, const vw_diff_point *point)
{
    return (vw_span){vw_x(p, vw_node_time(p->scene, point->first) - 0.5),
                     vw_x(p, vw_node_time(p->scene, point->first + point->count - 1) + 0.5)};
}

static bool is_blamed(const vw_painter *p, const vw_diff_point *point)
{
    const vw_diff *diff = &p->view->document.diff;
    return point->graph == diff->graph && diff->node >= point->first &&
           diff->node < point->first + point->count;
}

static void draw_bar(vw_painter *p, vw_rect plot, const vw_diff_point *point, vw_color color)
{
    vw_span x = x_of(p, point);
    vw_rect bar = {x.from, point->other_indices ? plot.y0 : y_of(plot, point->isolated), x.to,
                   plot.y1};
    if (bar.y0 < bar.y1)
        vw_fill(&p->canvas,
                vw_width(bar) > 5 ? vw_inset(bar, 1, 0)
                                  : vw_at_least(bar, color == VW_SILVER ? 0 : 3, 0),
                color);
}

static void draw_line(vw_painter *p, vw_rect plot, const vw_diff_point *points, size_t count)
{
    vw_point last = {NAN, 0};
    for (const vw_diff_point *point = points; point < points + count; point++) {
        vw_span x = x_of(p, point);
        vw_point at = {(x.from + x.to) / 2, y_of(plot, point->accumulated)};
        if (point->other_indices)
            continue;
        if (last.x <= plot.x1 && at.x >= plot.x0)
            vw_line(&p->canvas, last, at, 1.5, 0, VW_BLUE);
        if ((x.to - x.from > 6 || count == 1) && at.x >= plot.x0 && at.x <= plot.x1)
            vw_disc(&p->canvas, at, 2.5, VW_BLUE);
        last = at;
    }
}

// Of the node that the user points at, or else that is blamed, or else the last.
static const char *reading(vw_painter *p, const vw_diff_point *points, size_t count)
{
    const vw_diff_point *chosen = &points[count - 1];
    bool selected = false;
    for (const vw_diff_point *point = points; point < points + count && !selected; point++) {
        for (int32_t i = 0; i < point->count; i++)
            selected |= vw_is_selected(p, VW_TENSOR, point->first + i);
        chosen = selected || is_blamed(p, point) ? point : chosen;
    }
    const char *label = uf_tensor_label(&p->arena, p->scene->graph, chosen->node);
    if (chosen->other_indices)
        return uf_arena_printf(&p->arena, "%s picks other indices", label);
    return chosen->isolated > 1e300 || chosen->accumulated > 1e300
               ? uf_arena_printf(&p->arena, "%s is zero or not finite on one side", label)
               : uf_arena_printf(&p->arena, "%s: %.2g and %.2g", label, chosen->accumulated,
                                 chosen->isolated);
}

static void draw_legend(vw_painter *p, vw_rect row, const char *text)
{
    double y = row.y0 + 7;
    vw_line(&p->canvas, (vw_point){row.x0, y}, (vw_point){row.x0 + 14, y}, 1.5, 0, VW_BLUE);
    double x = 12 + vw_put(p, VW_SMALL, (vw_point){row.x0 + 18, row.y0}, "accumulated", VW_SOFT);
    vw_fill(&p->canvas, (vw_rect){x, y - 5, x + 6, y + 5}, VW_SILVER);
    x = 16 + vw_put(p, VW_SMALL, (vw_point){x + 10, row.y0}, "from identical inputs", VW_SOFT);
    vw_put_until(p, VW_SMALL,
                 (vw_point){fmax(x, row.x1 - 1 - vw_text_width(p->fonts, VW_SMALL, text)), row.y0},
                 row.x1, text, VW_INK);
}

void vw_paint_diff(vw_painter *p)
{
    const vw_diff_point *points;
    size_t count = vw_diff_points(&p->view->document.diff, p->view->step.number, &points);
    vw_rect track = p->view->panes.errors;
    vw_rect plot = {track.x0, track.y0 + LEGEND_HEIGHT, track.x1, track.y1 - 3};
    if (!count)
        return;
    draw_axis(p, plot);
    draw_legend(p, track, reading(p, points, count));
    vw_canvas_clip(&p->canvas, vw_inset(plot, 0, -3));
    for (size_t i = 0; i < count; i++)
        draw_bar(p, plot, &points[i], points[i].other_indices ? VW_MARKER : VW_SILVER);
    for (size_t i = 0; i < count; i++)
        if (is_blamed(p, &points[i]))
            draw_bar(p, plot, &points[i], vw_alpha(VW_RED, 0.7));
    draw_line(p, plot, points, count);
}

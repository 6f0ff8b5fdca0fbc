// Under the map: the live bytes of one buffer, and their peak.
#include "core/base/text.h"
#include "viewer/draw/common.h"

#include <math.h>

enum { CAPTION_HEIGHT = 15 };

static double left_of_node(const vw_painter *p, int32_t node)
{
    const vw_scene *scene = p->scene;
    return vw_x(p, node == 0                         ? 0
                   : node < scene->graph->node_count ? scene->node_column[node]
                                                     : (double)arrlen(scene->columns));
}

// Each pixel column shows the most of all its nodes, so that no spike is lost from afar.
static void draw_curve(vw_painter *p, vw_rect plot, const uf_occupancy *o)
{
    double scale = p->canvas.scale, left = round(plot.x0 * scale);
    int width = (int)(vw_width(plot) * scale);
    uint64_t *most = UF_NEW(&p->arena, uint64_t, width + 1);
    double from = left_of_node(p, o->curve[0].node) * scale - left;
    for (int32_t i = 0; i + 1 < o->curve_count && from < width; i++) {
        double to = left_of_node(p, o->curve[i + 1].node) * scale - left;
        int first = (int)vw_clamp(round(from), 0, width - 1);
        int end = (int)vw_clamp(round(to), first + 1, width);
        for (int x = first; x < end && to > 0; x++)
            most[x] = UF_MAX(most[x], o->curve[i].bytes);
        from = to;
    }
    for (int x = 0, end = 0; x < width; x = end) {
        while (end < width && most[end] == most[x])
            end++;
        double top = plot.y1 - vw_height(plot) * (double)most[x] / (double)o->peak.bytes;
        top = fmin(top, plot.y1 - 2);
        vw_rect bar = {(left + x) / scale, top, (left + end) / scale, plot.y1};
        if (most[x]) {
            vw_fill(&p->canvas, bar, 0xffd3dce8);
            vw_fill(&p->canvas, (vw_rect){bar.x0, top, bar.x1, top + 1}, 0xff7b8da5);
        }
    }
}

static void mark_peak(vw_painter *p, vw_rect track, vw_rect plot, const uf_occupancy *o)
{
    double x = vw_x(p, vw_node_time(p->scene, o->peak.node));
    const char *text =
        vw_text_fit(p->fonts, &p->arena, VW_SMALL,
                    uf_arena_printf(&p->arena, "buffer %u peaks at node %d: %s", o->buffer->id,
                                    o->peak.node, uf_text_size(&p->arena, o->peak.bytes)),
                    vw_width(track));
    double width = vw_text_width(p->fonts, VW_SMALL, text);
    vw_outline(&p->canvas, (vw_rect){plot.x0, plot.y0, plot.x1, plot.y0 + 1}, 1, 2, VW_SILVER);
    vw_put(p, VW_SMALL,
           (vw_point){vw_clamp(x - width / 2, track.x0, track.x1 - width), track.y0 - 2}, text,
           VW_SOFT);
    if (x >= track.x0 && x <= track.x1)
        vw_disc(&p->canvas, (vw_point){x, plot.y0}, 3, VW_INK);
}

static void mark_item(vw_painter *p, vw_rect plot, vw_item item)
{
    if (item.kind != VW_LIVE_BYTES)
        return;
    double x = vw_x(p, vw_node_time(p->scene, item.index));
    vw_fill(&p->canvas, (vw_rect){x - 0.5, plot.y0, x + 0.5, plot.y1}, VW_INK);
}

void vw_draw_live_bytes(vw_painter *p)
{
    const uf_occupancy *occupancy = vw_view_occupancy(p->view);
    vw_rect track = p->view->panes.live, plot = track;
    if (!occupancy || !vw_height(track))
        return;
    plot.y0 += CAPTION_HEIGHT;
    draw_curve(p, plot, occupancy);
    vw_fill(&p->canvas, (vw_rect){plot.x0, plot.y1 - 1, plot.x1, plot.y1}, VW_RULE);
    mark_peak(p, track, plot, occupancy);
    mark_item(p, plot, p->view->pinned);
    mark_item(p, plot, p->view->hovered);
}

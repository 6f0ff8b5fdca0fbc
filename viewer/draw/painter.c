#include "core/base/text.h"
#include "core/os/file.h"
#include "viewer/draw/common.h"

#include <inttypes.h>
#include <math.h>

bool vw_painter_resize(vw_painter *painter, vw_view *view, int width, int height, double scale,
                       uf_error *error)
{
    if (!painter->fonts || scale != painter->canvas.scale) {
        vw_fonts *fonts = vw_fonts_open(scale, error);
        if (!fonts)
            return false;
        vw_fonts_close(painter->fonts);
        painter->fonts = fonts;
    }
    vw_canvas_resize(&painter->canvas, width, height, scale);
    vw_view_resize(view, (vw_point){width / scale, height / scale});
    return true;
}

void vw_painter_free(vw_painter *painter)
{
    vw_canvas_free(&painter->canvas);
    vw_canvas_free(&painter->minimap);
    vw_fonts_close(painter->fonts);
    vw_labels_free(&painter->labels);
    for (vw_layer layer = 0; layer < VW_LAYER_COUNT; layer++)
        arrfree(painter->shapes[layer]);
    arrfree(painter->buttons);
    arrfree(painter->texts);
    uf_arena_free(&painter->arena);
    *painter = (vw_painter){0};
}

// Returns where it ends.
static double draw_pill(vw_painter *p, vw_point at, const char *text, vw_color color)
{
    vw_rect pill = {at.x, at.y, at.x + vw_text_width(p->fonts, VW_BOLD, text) + 18, at.y + 22};
    vw_rounded(&p->canvas, pill, 5, color);
    vw_put_centered(p, VW_BOLD, pill, text, VW_PAPER);
    return pill.x1;
}

static const char *origin(vw_painter *p)
{
    const vw_view *view = p->view;
    const uf_catalog *catalog = view->document.catalog;
    if (!catalog->step_count)
        return "";
    const char *text = uf_arena_printf(&p->arena, "graph %" PRIu64,
                                       uf_trace_number(view->document.trace, view->index));
    if (catalog->step_count > 1)
        text = uf_arena_printf(&p->arena, "%s of %" PRIu64 "–%" PRIu64, text,
                               uf_trace_number(view->document.trace, 0),
                               uf_trace_number(view->document.trace, catalog->step_count - 1));
    if (*catalog->build.name)
        text = uf_arena_printf(&p->arena, "%s   ·   %s %s", text, catalog->build.name,
                               catalog->build.version);
    if (catalog->device_count && *catalog->devices[0].name)
        text = uf_arena_printf(&p->arena, "%s   ·   %s", text, catalog->devices[0].name);
    return text;
}

static const char *warning(vw_painter *p)
{
    const vw_document *document = &p->view->document;
    if (document->damage.status)
        return document->damage.message;
    if (document->catalog->integrity != UF_COMPLETE)
        return document->catalog->damage;
    if (p->scene && !p->view->step.finished)
        return "the run stopped inside this graph";
    return p->scene && p->scene->memory->truncated ? "the layout is too complex to show in full"
                                                   : "";
}

static void draw_header(vw_painter *p)
{
    vw_rect pane = p->view->panes.header;
    const char *hint = p->in_window ? "? keys" : "unfuse",
               *problem = uf_text_clean(&p->arena, warning(p));
    double right = pane.x1 - 14 - vw_text_width(p->fonts, VW_SMALL, hint);
    vw_fill(&p->canvas, pane, VW_INK);
    vw_put(p, VW_SMALL, (vw_point){right, 9}, hint, VW_SILVER);
    problem = vw_text_fit(p->fonts, &p->arena, VW_BODY, problem, vw_width(pane) * 0.6);
    right -= 16 + vw_text_width(p->fonts, VW_BODY, problem);
    vw_put(p, VW_BODY, (vw_point){right, 7}, problem, VW_MARKER);
    const char *name = uf_text_clean(&p->arena, uf_base_name(p->view->document.catalog->path));
    double x = vw_put_until(p, VW_BOLD, (vw_point){14, 7}, right * 0.6, name, VW_PAPER);
    vw_put_until(p, VW_BODY, (vw_point){x + 18, 7}, right - 12, origin(p), VW_SILVER);
}

static const char *counted(vw_painter *p, ptrdiff_t count, const char *noun)
{
    return uf_arena_printf(&p->arena, "%td %s%s", count, noun, uf_plural((uint64_t)count));
}

static const char *summary(vw_painter *p)
{
    const vw_scene *scene = &p->view->recorded;
    ptrdiff_t blocked = arrlen(scene->shapes[VW_BLOCKED]),
              harmful = arrlen(scene->shapes[VW_HARMFUL]);
    const char *text = counted(p, scene->graph->node_count, "node");
    if (arrlen(scene->commands))
        text = uf_arena_printf(&p->arena, "%s, %s and %s", text,
                               counted(p, arrlen(scene->commands), "command"),
                               counted(p, arrlen(scene->bands), "fusion"));
    if (!scene->memory->overlap_count)
        return uf_arena_printf(&p->arena, "%s. No tensor reuses the bytes of another.", text);
    text = uf_arena_printf(&p->arena, "%s. Tensors share bytes in %s", text,
                           counted(p, scene->memory->overlap_count, "place"));
    if (blocked)
        text = uf_arena_printf(&p->arena, "%s; %td of them blocked a fusion", text, blocked);
    if (harmful)
        return uf_arena_printf(&p->arena, "%s; %td of them %s harmful.", text, harmful,
                               harmful == 1 ? "is" : "are");
    for (int32_t i = 0; i < p->view->finding_count; i++)
        if (p->view->highlights[i].graph == p->view->step.number)
            return uf_arena_printf(&p->arena, "%s. Findings are flagged in red.", text);
    return uf_arena_printf(&p->arena, "%s; none is harmful.", text);
}

static void draw_sentence(vw_painter *p, vw_rect room, const char *text)
{
    const char **lines = vw_text_wrap(p->fonts, &p->arena, VW_LEAD, text, vw_width(room), 3);
    vw_font font = lines[0] && lines[1] && lines[2] ? VW_BODY : VW_LEAD;
    int count = font == VW_BODY ? 3 : lines[0] && lines[1] ? 2 : 1;
    // No word is left alone on the second line.
    if (count == 2 && vw_text_width(p->fonts, font, lines[1]) < vw_width(room) * 0.2)
        room.x1 -= vw_width(room) * 0.2;
    room.y0 = vw_center(room).y - count * vw_line_height(font) / 2;
    vw_put_wrapped(p, font, room, count, text, VW_INK);
}

static void draw_banner(vw_painter *p)
{
    const vw_view *view = p->view;
    const vw_highlight *highlight = vw_view_highlight(view);
    vw_rect pane = view->panes.banner;
    bool clean = !view->finding_count &&
                 view->document.steps_checked == view->document.catalog->step_count &&
                 view->document.catalog->integrity == UF_COMPLETE && !view->document.damage.status;
    const char *tag = clean ? "no finding" : "overview", *text = "";
    vw_color color = clean ? VW_TEAL : VW_SOFT;
    if (view->unfused && p->scene) {
        tag = "unfused";
        color = VW_BLUE;
        text = "The same layout if every node ran as a kernel of its own. Press u for what ran.";
    } else if (highlight) {
        tag = highlight->tag;
        color = vw_tone_color(highlight->tone);
        text = highlight->sentence;
    } else if (view->document.diff.conclusion) {
        tag = "diff";
        color = view->document.diff.faulty ? VW_RED : VW_TEAL;
        text = view->document.diff.conclusion;
    } else if (p->scene && !view->step.finished) {
        tag = "unfinished";
        color = VW_OCHRE;
        text =
            uf_arena_printf(&p->arena, "The run or its trace stops in this graph. %s", summary(p));
    } else if (p->scene) {
        text = summary(p);
    }
    vw_fill(&p->canvas, pane, color == VW_RED ? VW_BLUSH : VW_CHROME);
    vw_fill(&p->canvas, (vw_rect){pane.x0, pane.y1 - 1, pane.x1, pane.y1}, VW_RULE);
    if (!*text)
        return;
    double x = draw_pill(p, (vw_point){14, vw_center(pane).y - 11}, tag, color);
    draw_sentence(p, (vw_rect){x + 14, pane.y0, pane.x1 - 14, pane.y1}, text);
}

static void draw_graph(vw_painter *p)
{
    const vw_camera *camera = &p->view->camera;
    double from = vw_time_at(&p->view->layout, camera->x.from);
    double to = vw_time_at(&p->view->layout, camera->x.to);
    p->columns = (vw_span){floor(from), floor(to) + 1};
    p->pitch = vw_width(camera->screen) / fmax(to - from, 1e-3);
    vw_paint_map(p);
    vw_paint_tracks(p);
    vw_paint_annotations(p);
    vw_paint_axes(p);
    vw_paint_minimap(p);
}

void vw_paint(vw_painter *p, const vw_view *view)
{
    uf_arena_free(&p->arena);
    vw_labels_clear(&p->labels);
    arrclear(p->buttons);
    arrclear(p->texts);
    p->view = view;
    p->scene = vw_view_scene(view);
    vw_rect all = vw_canvas_bounds(&p->canvas);
    vw_canvas_clip(&p->canvas, all);
    vw_fill(&p->canvas, (vw_rect){0, view->panes.banner.y1, view->panes.side.x0, all.y1}, VW_PAPER);
    draw_header(p);
    draw_banner(p);
    if (p->scene)
        draw_graph(p);
    else
        vw_put_wrapped(p, VW_LEAD, vw_inset(view->panes.map, 24, 48), 8,
                       uf_text_clean(&p->arena, view->problem), VW_SOFT);
    vw_paint_side(p);
    vw_paint_overlays(p);
}

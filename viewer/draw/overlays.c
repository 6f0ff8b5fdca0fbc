// What lies over the picture for a while: the preview, the prompt, a notice and the keys.
#include "viewer/draw/common.h"

#include <math.h>

static const char *const keys[][2] = {
    {"wheel", "zoom time around the pointer"},
    {"Shift + wheel", "zoom addresses"},
    {"Ctrl + wheel", "zoom both"},
    {"+  −", "zoom time; with Ctrl, addresses"},
    {"drag, arrows", "move; the minimap jumps"},
    {"click", "pin, and list an address's history; fold a lane"},
    {"f", "fit the whole graph"},
    {"Enter", "fit the finding again"},
    {"n  p", "next and previous finding"},
    {"w  r", "last writer and next reader of an address"},
    {"/", "search names, ops and kernels"},
    {"]  [", "next and previous graph"},
    {"Home  End  g", "first, last or a numbered graph"},
    {"u", "flip between fused and unfused"},
    {"l", "addresses to scale, or not"},
    {"c", "copy the finding, or what is pinned"},
    {"Esc", "close or unpin"},
    {"q", "quit"},
    {"drop a file", "open a trace, or the JSON of replay or diff"},
};

static void draw_keys(vw_painter *p)
{
    enum { ROW = 19, WIDTH = 460, HEIGHT = UF_COUNT(keys) * ROW + 28 };
    vw_rect all = vw_canvas_bounds(&p->canvas);
    vw_rect card = vw_around(vw_center(all), WIDTH, HEIGHT);
    vw_fill(&p->canvas, all, vw_alpha(VW_PAPER, 0.6));
    vw_card(p, card, VW_FAINT, VW_PAPER);
    for (size_t i = 0; i < UF_COUNT(keys); i++) {
        double y = card.y0 + 15 + (double)i * ROW;
        vw_put(p, VW_BOLD, (vw_point){card.x0 + 18, y}, keys[i][0], VW_INK);
        vw_put_until(p, VW_BODY, (vw_point){card.x0 + 138, y}, card.x1 - 8, keys[i][1], VW_SOFT);
    }
}

static void draw_preview(vw_painter *p)
{
    enum { WIDTH = 310, PAD = 9 };
    vw_rect all = vw_inset(vw_canvas_bounds(&p->canvas), 4, 4);
    vw_description description = vw_describe(&p->arena, p->scene, p->view->hovered);
    // Written where nothing shows, to learn its height.
    size_t texts = arrlenu(p->texts);
    double height =
        vw_put_description(p, &description,
                           (vw_rect){-2 * WIDTH, 0, -WIDTH - 2 * PAD, vw_height(all) - 2 * PAD}) +
        2 * PAD;
    arrsetlen(p->texts, texts);
    vw_point at = p->view->pointer;
    double x = at.x + 16 + WIDTH <= all.x1 ? at.x + 16 : fmax(at.x - 16 - WIDTH, all.x0);
    double y = at.y + 16 + height <= all.y1 ? at.y + 16 : fmax(at.y - 16 - height, all.y0);
    vw_rect card = {x, y, x + WIDTH, y + height};
    vw_card(p, card, VW_FAINT, VW_PAPER);
    vw_put_description(p, &description, vw_inset(card, PAD, PAD));
}

static void draw_message(vw_painter *p)
{
    const vw_view *view = p->view;
    const char *text = view->notice;
    if (view->prompt)
        text = uf_arena_printf(&p->arena, "%s  %s|    %s",
                               view->prompt == VW_SEARCH ? "Search:" : "Graph:", view->typed,
                               view->notice);
    if (!*text)
        return;
    vw_rect map = view->panes.map;
    const char **lines = vw_text_wrap(p->fonts, &p->arena, VW_BODY, text, vw_width(map) - 48, 4);
    vw_rect card = {map.x0 + 8, map.y1 - 20, map.x0 + 8, map.y1 - 8};
    for (const char **line = lines; *line; line++) {
        card.x1 = fmax(card.x1, card.x0 + vw_text_width(p->fonts, VW_BODY, *line) + 24);
        card.y0 -= vw_line_height(VW_BODY);
    }
    vw_card(p, card, VW_INK, VW_INK);
    for (int i = 0; lines[i]; i++)
        vw_put(p, VW_BODY, (vw_point){card.x0 + 12, card.y0 + 6 + i * vw_line_height(VW_BODY)},
               lines[i], VW_PAPER);
}

void vw_paint_overlays(vw_painter *p)
{
    vw_canvas_clip(&p->canvas, vw_canvas_bounds(&p->canvas));
    draw_message(p);
    if (p->view->help)
        draw_keys(p);
    else if (p->scene && p->view->hovered.kind)
        draw_preview(p);
}

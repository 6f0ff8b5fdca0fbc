// The side panel: the list of highlights or the history of an address, the evidence or what is
// pinned, and the legend.
#include "core/base/text.h"
#include "viewer/draw/common.h"

#include <inttypes.h>
#include <math.h>

enum { ROW = 38, HISTORY_ROW = 17, HEADING = 22, LEGEND_ROW = 18, LEGEND_ROWS = 7 };

static double heading(vw_painter *p, vw_rect room, const char *text)
{
    vw_put_until(p, VW_SMALL_BOLD, (vw_point){room.x0, room.y0 + 3}, room.x1, text, VW_FAINT);
    return room.y0 + HEADING;
}

static void draw_row(vw_painter *p, vw_rect room, int32_t index)
{
    const vw_highlight *highlight = &p->view->highlights[index];
    vw_rect row = {room.x0 - 6, room.y0, room.x1 + 6, room.y0 + ROW - 2};
    vw_color color = vw_tone_color(highlight->tone);
    if (index == p->view->highlight)
        vw_card(p, row, vw_alpha(color, 0.6), VW_PAPER);
    vw_point dot = {room.x0 + 8, vw_center(row).y};
    if (highlight->finding)
        vw_badge(p, dot, index + 1, color);
    else
        vw_disc(&p->canvas, dot, 4, color);
    uint64_t repeats = highlight->finding ? highlight->finding->repeats : 0;
    const char *graph = uf_arena_printf(&p->arena, "graph %" PRIu64, highlight->graph);
    const char *more =
        repeats ? uf_arena_printf(&p->arena, "%s and %" PRIu64 " more", graph, repeats) : graph;
    double end = vw_put_until(p, VW_BOLD, (vw_point){room.x0 + 23, row.y0 + 2}, room.x1,
                              highlight->tag, VW_INK);
    graph = room.x1 - vw_text_width(p->fonts, VW_SMALL, more) > end + 4 ? more : graph;
    double left = room.x1 - vw_text_width(p->fonts, VW_SMALL, graph);
    if (highlight->finding && left > end + 4)
        vw_put(p, VW_SMALL, (vw_point){left, row.y0 + 4}, graph, VW_SOFT);
    bool wide = vw_text_width(p->fonts, VW_SMALL, highlight->subject) > vw_width(room) - 23;
    vw_put_until(p, wide ? VW_TINY : VW_SMALL, (vw_point){room.x0 + 23, row.y0 + (wide ? 22 : 19)},
                 room.x1, highlight->subject, VW_SOFT);
    arrput(p->buttons, ((vw_button){row, index, VW_NONE}));
}

static const char *progress(vw_painter *p)
{
    const vw_view *view = p->view;
    const vw_document *document = &view->document;
    bool beyond = p->scene && view->index >= document->steps_checked;
    return uf_arena_printf(
        &p->arena, "Checked: %sthe first %" PRIu64 " of %" PRIu64 " graphs.%s",
        beyond ? "this one and " : "", document->steps_checked, document->catalog->step_count,
        document->checker || document->damage.status ? "" : " 'unfuse check' looks at all.");
}

static double draw_highlights(vw_painter *p, vw_rect room)
{
    const vw_view *view = p->view;
    const vw_document *document = &view->document;
    // Evidence and what is pinned need the room more than the list of fusions does.
    bool on_finding = view->highlight >= 0 && view->highlight < view->finding_count;
    int32_t count = on_finding ? view->finding_count : (int32_t)arrlen(view->highlights);
    bool notes = document->replayed.notes || document->checked.notes;
    double share = on_finding || view->pinned.kind ? 0.4 : notes ? 0.55 : 0.8;
    int32_t rows = (int32_t)vw_clamp((vw_height(room) * share - 2 * HEADING) / ROW, 1, count);
    int32_t first = UF_MAX(UF_MIN(view->scroll, count - rows), 0);
    const char *title = view->finding_count
                            ? uf_arena_printf(&p->arena, "%d FINDING%s", view->finding_count,
                                              view->finding_count == 1 ? "" : "S")
                            : "NO FINDING";
    bool partial = document->steps_checked < document->catalog->step_count;
    room.y0 = heading(p, room, uf_arena_printf(&p->arena, "%s%s", title, partial ? " SO FAR" : ""));
    if (partial) {
        room.y0 -= 4;
        room.y0 = 4 + vw_put_wrapped(p, VW_SMALL, room, 3, progress(p), VW_SOFT);
    }
    for (int32_t i = first; i < UF_MIN(first + rows, count); i++) {
        bool missed = view->highlights[i].miss;
        if (i == UF_MAX(view->finding_count, first) || (missed && !view->highlights[i - 1].miss)) {
            room.y0 += view->finding_count || i > first ? 4 : 0;
            room.y0 = heading(p, room, missed ? "NOT FUSED, AND WHY" : "FUSIONS IN THIS GRAPH");
        }
        draw_row(p, room, i);
        room.y0 += ROW;
    }
    if (count > rows)
        room.y0 = vw_put_wrapped(
            p, VW_SMALL, room, 1,
            uf_arena_printf(&p->arena, "%d more: scroll, or press n", count - rows), VW_FAINT);
    return room.y0 + 8;
}

static void draw_history_row(vw_painter *p, vw_rect room, int32_t index)
{
    const vw_view *view = p->view;
    const vw_history_row *row = &view->history.rows[index];
    vw_rect place = {room.x0 - 6, room.y0, room.x1 + 6, room.y0 + HISTORY_ROW};
    bool pinned = view->pinned.kind == VW_TENSOR && view->pinned.index == row->tensor;
    if (row->tenant ? pinned : row->time == view->probe.time)
        vw_fill(&p->canvas, place, VW_RULE);
    double left = room.x1 - vw_text_width(p->fonts, VW_SMALL, row->nodes);
    vw_put_until(p, row->tenant ? VW_SMALL_BOLD : VW_SMALL,
                 (vw_point){room.x0 + (row->tenant ? 0 : 10), room.y0 + 1}, left - 6, row->text,
                 row->tenant ? VW_INK : VW_SOFT);
    vw_put(p, VW_SMALL, (vw_point){left, room.y0 + 1}, row->nodes, VW_SOFT);
    arrput(p->buttons, ((vw_button){place, VW_NONE, index}));
}

static double draw_history(vw_painter *p, vw_rect room)
{
    const vw_view *view = p->view;
    int32_t count = (int32_t)arrlen(view->history.rows), tenants = view->history.tenant_count;
    double share = view->pinned.kind ? 0.45 : 0.95;
    int32_t rows = (int32_t)fmax((vw_height(room) * share - 2 * HEADING) / HISTORY_ROW, 1);
    int32_t first = UF_MAX(UF_MIN(view->history.scroll, count - rows), 0);
    room.y0 = heading(p, room,
                      uf_arena_printf(&p->arena, "BYTE %" PRIu64 " OF BUFFER %u",
                                      view->probe.address, view->probe.buffer));
    for (int32_t i = first; i < UF_MIN(first + rows, count); i++) {
        draw_history_row(p, room, i);
        room.y0 += HISTORY_ROW;
    }
    const char *hint = count > rows ? (p->in_window ? "; scroll, or Esc" : "; not all fit")
                                    : (p->in_window ? "; Esc closes" : "");
    room.y0 += 3;
    return 8 + vw_put_wrapped(p, VW_SMALL, room, 1,
                              uf_arena_printf(&p->arena, "%d tensor%s in this graph%s", tenants,
                                              uf_plural((uint64_t)tenants), hint),
                              VW_FAINT);
}

static void draw_lines(vw_painter *p, vw_rect *room, const char *title, const char *const *lines,
                       size_t count, vw_font font)
{
    if (!count || vw_height(*room) < HEADING + vw_line_height(font))
        return;
    room->y0 = heading(p, *room, title);
    for (size_t i = 0; i < count && vw_height(*room) >= vw_line_height(font); i++)
        room->y0 = 6 + vw_put_wrapped(p, font, *room, 8, lines[i], VW_SOFT);
}

static void draw_details(vw_painter *p, vw_rect room)
{
    const vw_view *view = p->view;
    const vw_highlight *highlight = vw_view_highlight(view);
    if (p->scene && view->pinned.kind && vw_height(room) > 2 * HEADING) {
        vw_description description = vw_describe(&p->arena, p->scene, view->pinned);
        room.y0 = heading(p, room, "PINNED");
        vw_put_description(p, &description, room);
    } else if (highlight && highlight->finding) {
        const uf_finding *finding = highlight->finding;
        draw_lines(p, &room, "EVIDENCE", finding->evidence, arrlenu(finding->evidence), VW_SMALL);
        if (*finding->next && !uf_starts_with(finding->next, "unfuse view "))
            draw_lines(p, &room, "TRY NEXT", &finding->next, 1, VW_MONO);
    } else {
        const uf_report *reports[] = {&view->document.replayed, &view->document.checked};
        const uf_report *report = reports[!arrlen(reports[0]->notes)];
        draw_lines(p, &room, "NOTES", report->notes, arrlenu(report->notes), VW_SMALL);
    }
}

enum { BAND = VW_LAYER_COUNT, ARROW, BARRIER, HOST, MOVED };

static void draw_swatch(vw_painter *p, int kind, vw_rect r)
{
    vw_point center = vw_center(r);
    if (kind == BAND) {
        vw_draw_band(p, r);
        vw_fill(&p->canvas, (vw_rect){r.x0, r.y0, r.x1, r.y0 + 3}, VW_VIOLET);
    } else if (kind == ARROW) {
        vw_arrow(&p->canvas, (vw_point){r.x0, center.y}, (vw_point){r.x1, center.y}, 1.5, 4,
                 VW_VIOLET);
    } else if (kind == HOST) {
        vw_fill(&p->canvas, r, VW_SAND);
    } else if (kind == MOVED) {
        vw_line(&p->canvas, (vw_point){r.x1 - 2, r.y0}, (vw_point){r.x0 + 2, r.y1}, 1, 0, VW_TEAL);
    } else if (kind == BARRIER) {
        vw_draw_barrier(p, center.x, (vw_span){r.y0 + 2, r.y1 - 2});
    } else if (kind == VW_READ || kind == VW_WRITE) {
        vw_draw_shape(p, (vw_layer)kind, (vw_rect){center.x, r.y0, center.x, r.y1}, VW_INVOLVED,
                      false);
    } else {
        if (kind == VW_REUSE || kind == VW_IN_PLACE)
            vw_draw_shape(p, VW_BOX, r, VW_UNINVOLVED, true);
        vw_draw_shape(p, (vw_layer)kind, r, VW_INVOLVED, false);
    }
}

static void draw_legend(vw_painter *p, vw_rect room)
{
    static const struct {
        int kind;
        const char *text;
    } entries[2 * LEGEND_ROWS] = {
        {VW_BOX, "lifetime"},
        {VW_EXTENSION, "needed longer"},
        {VW_UNWRITTEN, "never written"},
        {VW_WRITE, "write"},
        {VW_READ, "read"},
        {BARRIER, "barrier"},
        {HOST, "on the CPU"},
        {VW_REUSE, "safe reuse"},
        {VW_IN_PLACE, "in place"},
        {VW_BLOCKED, "blocked a fusion"},
        {VW_HARMFUL, "harmful"},
        {BAND, "fusion"},
        {ARROW, "elided copy"},
        {MOVED, "reordered"},
    };
    vw_fill(&p->canvas, (vw_rect){room.x0, room.y0 - 8, room.x1, room.y0 - 7}, VW_RULE);
    vw_font font = vw_width(room) < 230 ? VW_TINY : VW_SMALL;
    double middle = room.x0 + vw_width(room) * 0.48;
    for (int i = 0; i < 2 * LEGEND_ROWS; i++) {
        double x = i < LEGEND_ROWS ? room.x0 : middle, y = room.y0 + i % LEGEND_ROWS * LEGEND_ROW;
        draw_swatch(p, entries[i].kind, (vw_rect){x, y + 1, x + 24, y + 14});
        vw_put_until(p, font, (vw_point){x + 30, y + 7 - vw_line_height(font) / 2},
                     i < LEGEND_ROWS ? middle - 2 : room.x1 + 8, entries[i].text, VW_SOFT);
    }
}

void vw_paint_side(vw_painter *p)
{
    vw_rect pane = p->view->panes.side, room = vw_inset(pane, 14, 6);
    vw_canvas_clip(&p->canvas, pane);
    vw_fill(&p->canvas, pane, VW_CHROME);
    vw_fill(&p->canvas, (vw_rect){pane.x0, pane.y0, pane.x0 + 1, pane.y1}, VW_RULE);
    vw_rect legend = {room.x0, room.y1 - LEGEND_ROWS * LEGEND_ROW, room.x1, room.y1};
    room.y1 = legend.y0 - 14;
    room.y0 = p->view->probe.buffer ? draw_history(p, room) : draw_highlights(p, room);
    draw_details(p, room);
    draw_legend(p, legend);
}

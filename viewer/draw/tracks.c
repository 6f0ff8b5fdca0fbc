// Under the map: error per node, nodes in program order and in run order, and commands.
#include "viewer/draw/common.h"
#include "viewer/scene/query.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

// The points per column from which cells are drawn one by one.
static const double cell_pitch = 3;

static bool is_in_highlight(const vw_painter *p, int32_t node)
{
    const vw_highlight *highlight = vw_view_highlight(p->view);
    for (int32_t i = 0; highlight && vw_role_of(p, node) && i < highlight->tensor_count; i++)
        if (highlight->tensors[i] == node)
            return true;
    return false;
}

static bool highlight_is(const vw_painter *p, uf_kind kind)
{
    const vw_highlight *highlight = vw_view_highlight(p->view);
    return highlight && highlight->finding && highlight->finding->kind == kind;
}

static vw_rect cell_in(const vw_painter *p, vw_rect track, vw_span time)
{
    vw_rect r = {vw_x(p, time.from), track.y0, vw_x(p, time.to), track.y1};
    return vw_width(r) > 5 ? vw_inset(r, 1, 0) : r;
}

// Broken at the underscore that is nearest to its middle.
static void put_two_lines(vw_painter *p, vw_rect cell, const char *text, vw_color color)
{
    const char *middle = text + strlen(text) / 2, *at = NULL;
    for (const char *c = text; (c = strchr(c, '_')); c++)
        at = !at || labs(c - middle) < labs(at - middle) ? c : at;
    if (!at)
        return;
    const char *first = uf_arena_printf(&p->arena, "%.*s", (int)(at - text), text);
    double y = vw_center(cell).y, line = vw_line_height(VW_TINY);
    if (vw_text_width(p->fonts, VW_TINY, first) <= vw_width(cell) &&
        vw_put_centered(p, VW_TINY, (vw_rect){cell.x0, y, cell.x1, y + line}, at + 1, color))
        vw_put_centered(p, VW_TINY, (vw_rect){cell.x0, y - line, cell.x1, y}, first, color);
}

// "mul_mat_vec" for "mul_mat_vec_q4_k_f32": a kernel's name up to its first part with a digit.
static const char *stem_of(vw_painter *p, const char *text)
{
    const char *first = text + strcspn(text, "_"), *end = first + strcspn(first, "0123456789");
    while (*end && *end != '_')
        end--;
    return uf_arena_printf(&p->arena, "%.*s", (int)(end - text), text);
}

// Smaller, or else not at all: "MUL_M…" could be either of two ops.
static void label_cell(vw_painter *p, vw_rect cell, vw_font font, const char *text, vw_color color)
{
    vw_rect map = p->view->panes.map;
    cell = vw_inset(vw_clip(cell, (vw_rect){map.x0, cell.y0, map.x1, cell.y1}), 2, 0);
    if (vw_width(cell) < 20 || vw_put_centered(p, font, cell, text, color))
        return;
    text = islower((unsigned char)*text) ? stem_of(p, text) : text;
    if (!vw_put_centered(p, font, cell, text, color) &&
        !vw_put_centered(p, VW_TINY, cell, text, color))
        put_two_lines(p, cell, text, color);
}

static void draw_cell(vw_painter *p, vw_rect cell, vw_color fill, vw_color edge)
{
    vw_fill(&p->canvas, cell, fill);
    if (edge)
        vw_outline(&p->canvas, cell, 1, 0, edge);
}

static bool on_host(const vw_painter *p, int32_t node)
{
    const uf_memory *memory = p->scene->memory;
    const uf_backend *backend =
        uf_find_backend(memory->catalog, memory->attribution->backend_of[node]);
    return backend && backend->host;
}

static void draw_node(vw_painter *p, vw_rect cell, int32_t node)
{
    const uf_tensor *tensor = &p->scene->graph->tensors[node];
    const uf_attribution *attribution = p->scene->memory->attribution;
    int32_t group = attribution->group_of[node];
    bool works = uf_does_work(tensor), listed = is_in_highlight(p, node);
    vw_color fill = !works                                                     ? VW_CHROME
                    : p->view->matches && p->view->matches[node]               ? VW_MARKER
                    : group != UF_NO_GROUP && attribution->groups[group].fused ? VW_LILAC
                    : on_host(p, node)                                         ? VW_SAND
                                                                               : VW_CELL;
    vw_color edge = vw_is_selected(p, VW_TENSOR, node) ? VW_INK
                    : !listed || !works                ? 0
                                        : vw_tone_color(vw_view_highlight(p->view)->tone);
    draw_cell(p, cell, fill, edge);
    label_cell(p, cell, listed && works ? VW_SMALL_BOLD : VW_SMALL, tensor->op_name,
               !works                                  ? VW_FAINT
               : listed || !vw_view_highlight(p->view) ? VW_INK
                                                       : VW_SOFT);
}

static void draw_host(vw_painter *p, vw_rect cell, const vw_column *column)
{
    const char *text = column->waits       ? "wait"
                       : column->uploads   ? "upload"
                       : column->downloads ? "read"
                                           : "";
    if (*text)
        vw_outline(&p->canvas, cell, 1, 2, 0xffc9c0a6);
    label_cell(p, cell, VW_SMALL, text, VW_SOFT);
}

static void draw_program_node(vw_painter *p, int32_t position)
{
    const vw_panes *panes = &p->view->panes;
    int32_t node = p->scene->graph->program_order[position];
    int32_t column = p->scene->node_column[position];
    const vw_column *run = &p->scene->columns[p->scene->node_column[node]];
    bool strong = (highlight_is(p, UF_REORDER) && is_in_highlight(p, node));
    bool selected = vw_is_selected(p, VW_TENSOR, node);
    draw_node(p, cell_in(p, panes->program, (vw_span){column, column + 1}), node);
    if (run->works)
        vw_line(&p->canvas, (vw_point){vw_x(p, column + 0.5), panes->program.y1},
                (vw_point){vw_x(p, vw_node_time(p->scene, node)), panes->nodes.y0},
                strong || selected ? 2 : 1, 0,
                strong       ? VW_RED
                : selected   ? VW_INK
                : run->moved ? vw_alpha(VW_TEAL, vw_view_highlight(p->view) ? 0.4 : 0.9)
                             : VW_RULE);
}

static void draw_nodes(vw_painter *p)
{
    const vw_panes *panes = &p->view->panes;
    for (int32_t i = (int32_t)p->columns.from; i < p->columns.to; i++) {
        const vw_column *column = &p->scene->columns[i];
        vw_rect cell = cell_in(p, panes->nodes, (vw_span){i, i + 1});
        if (column->host)
            draw_host(p, cell, column);
        else
            draw_node(p, cell, column->node);
        if (!column->host && p->scene->reordered)
            draw_program_node(p, column->node);
    }
}

// Paints each pixel column of a track once, however many things fall into it.
typedef struct strip {
    vw_rect track;
    vw_color color;
    double done, done_time; // how far it has been painted
} strip;

static void tick(vw_painter *p, strip *s, vw_span time)
{
    if (time.to <= fmax(s->done_time, p->columns.from) || time.from >= p->columns.to)
        return;
    double from = fmax(vw_x(p, time.from), s->done);
    s->done = fmax(vw_x(p, time.to), from + 1);
    s->done_time =
        vw_time_at(&p->view->layout, vw_to_world(&p->view->camera, (vw_point){s->done, 0}).x);
    vw_fill(&p->canvas, (vw_rect){from, s->track.y0, s->done, s->track.y1}, s->color);
}

static void draw_nodes_zoomed_out(vw_painter *p)
{
    const vw_panes *panes = &p->view->panes;
    strip moved = {panes->program, vw_alpha(VW_TEAL, 0.45), 0, 0};
    strip host = {panes->nodes, 0xffdccfa8, 0, 0}, fused = {panes->nodes, VW_LAVENDER, 0, 0};
    vw_fill(&p->canvas, panes->nodes, VW_CELL);
    if (p->scene->reordered)
        vw_fill(&p->canvas, panes->program, VW_CELL);
    for (ptrdiff_t i = 0; i < arrlen(p->scene->bands); i++)
        tick(p, &fused, p->scene->bands[i].time);
    for (int32_t i = (int32_t)p->columns.from; i < p->columns.to; i++) {
        const vw_column *column = &p->scene->columns[i];
        if (column->moved)
            tick(p, &moved, (vw_span){i, i + 1});
        if (column->works && p->scene->memory->attribution->group_of[column->node] == UF_NO_GROUP &&
            on_host(p, column->node))
            tick(p, &host, (vw_span){i, i + 1});
    }
}

void vw_draw_barrier(vw_painter *p, double x, vw_span y)
{
    vw_fill(&p->canvas, (vw_rect){x - 1, y.from - 2, x + 1, y.to + 2},
            p->pitch < 12 ? VW_FAINT : VW_SOFT);
}

static void link_command(vw_painter *p, const uf_served *served, double x, vw_color color,
                         bool strong)
{
    const vw_panes *panes = &p->view->panes;
    const uf_group *group = &p->scene->memory->attribution->groups[served->group];
    for (int32_t i = 0; i < group->node_count; i++) {
        int32_t node = group->nodes[i];
        if (!uf_does_work(&p->scene->graph->tensors[node]) ||
            (served->role == UF_ROLE_REPEAT && node != served->node))
            continue;
        vw_line(&p->canvas, (vw_point){x, panes->commands.y0},
                (vw_point){vw_x(p, vw_node_time(p->scene, node)), panes->nodes.y1}, strong ? 2 : 1,
                node == group->elided_copy ? 5 : 0, color);
    }
}

// A command that a callout speaks of bears its number. Returns what is left of the cell.
static vw_rect badge_command(vw_painter *p, vw_rect cell, int32_t index)
{
    const vw_callout *callouts = p->view->explanation.callouts;
    for (int i = 0; i < arrlen(callouts); i++) {
        if (callouts[i].command != index || vw_width(cell) < 26 || cell.x0 < p->view->panes.map.x0)
            continue;
        vw_badge(p, (vw_point){cell.x0 + 14, vw_center(cell).y}, i + 1,
                 vw_tone_color(callouts[i].tone));
        cell.x0 += 24;
    }
    return cell;
}

static void draw_command(vw_painter *p, int32_t index)
{
    const uf_memory *memory = p->scene->memory;
    const uf_served *served = &memory->attribution->served[index];
    vw_rect cell = cell_in(p, p->view->panes.commands, p->scene->commands[index]);
    bool grouped = served->group != UF_NO_GROUP, repeat = served->role == UF_ROLE_REPEAT;
    bool fused = grouped && memory->attribution->groups[served->group].fused;
    bool listed = served->node != UF_NO_TENSOR && is_in_highlight(p, served->node);
    bool selected = vw_is_selected(p, VW_COMMAND, index) ||
                    (served->node != UF_NO_TENSOR && vw_is_selected(p, VW_TENSOR, served->node));
    vw_color strong = repeat     ? VW_RED
                      : selected ? VW_INK
                      : !listed  ? 0
                      : fused    ? VW_VIOLET
                                 : VW_SOFT;
    if (repeat)
        cell = vw_at_least(cell, 3, 0);
    draw_cell(p, cell,
              repeat                                 ? VW_ROSE
              : served->role == UF_ROLE_UNATTRIBUTED ? 0xfffff1b8
              : fused                                ? VW_LILAC
              : grouped                              ? VW_CELL
                                                     : 0xfff1f2f4,
              strong);
    label_cell(p, badge_command(p, cell, index), strong ? VW_SMALL_BOLD : VW_SMALL,
               vw_command_name(memory, index),
               repeat                                  ? VW_RED
               : strong || !vw_view_highlight(p->view) ? VW_INK
                                                       : VW_SOFT);
    if (grouped)
        link_command(p, served, vw_center(cell).x,
                     strong  ? strong
                     : fused ? VW_LAVENDER
                             : 0xffc5ccd6,
                     strong);
}

static void draw_commands(vw_painter *p)
{
    const vw_span *times = p->scene->commands;
    const uf_served *served = p->scene->memory->attribution->served;
    vw_rect track = p->view->panes.commands;
    int32_t first = 0, end = (int32_t)arrlen(times);
    for (int32_t high = end; first < high;) {
        int32_t middle = (first + high) / 2;
        if (times[middle].to < p->columns.from)
            first = middle + 1;
        else
            high = middle;
    }
    bool near = p->pitch >= cell_pitch;
    if (!near && end)
        vw_fill(&p->canvas, track, VW_CELL);
    for (int32_t i = first; near && i < end && times[i].from <= p->columns.to; i++)
        if (times[i].from < times[i].to && served[i].role != UF_ROLE_REPEAT)
            draw_command(p, i);
    for (int32_t i = first; i < end && times[i].from <= p->columns.to; i++) {
        if (served[i].role == UF_ROLE_REPEAT)
            draw_command(p, i);
        else if (near && times[i].from == times[i].to)
            vw_draw_barrier(p, vw_x(p, times[i].from), (vw_span){track.y0, track.y1});
    }
    if (!end || !near)
        vw_put_centered(p, VW_SMALL, track,
                        end                ? "zoom in to see each command and barrier"
                        : p->view->unfused ? "unfused, each node would be a command of its own"
                                           : "the trace holds no commands for this graph",
                        VW_FAINT);
}

// Unfused against the reference, rather than fused against unfused.
static bool shows_unfused_error(const vw_painter *p)
{
    return p->view->unfused || highlight_is(p, UF_KERNEL_MISMATCH);
}

// Bars rise with the logarithm of the error, from rounding noise to as large as the signal.
static void draw_errors(vw_painter *p)
{
    vw_rect track = p->view->panes.errors;
    vw_fill(&p->canvas, (vw_rect){track.x0, track.y1 - 1, track.x1, track.y1}, VW_RULE);
    bool any = false, unfused = shows_unfused_error(p);
    for (int32_t i = (int32_t)p->columns.from; i < p->columns.to; i++) {
        const vw_column *column = &p->scene->columns[i];
        const vw_node_error *errors = column->host ? NULL : &p->view->errors[column->node];
        double error = !errors ? -1 : unfused ? errors->unfused : errors->fused;
        if (error < 0)
            continue;
        any = true;
        double height = 2 + (vw_height(track) - 2) * vw_clamp(1 + log10(error + 1e-30) / 14, 0, 1);
        bool listed = is_in_highlight(p, column->node) &&
                      highlight_is(p, unfused ? UF_KERNEL_MISMATCH : UF_FUSION_MISMATCH);
        vw_rect cell = cell_in(p, track, (vw_span){i, i + 1});
        vw_fill(&p->canvas, (vw_rect){cell.x0, cell.y1 - height, cell.x1, cell.y1},
                listed ? 0xfff4a3aa : 0xffc3cddb);
        label_cell(p, cell, listed ? VW_SMALL_BOLD : VW_SMALL,
                   error > 1e300 ? "not finite" : uf_arena_printf(&p->arena, "%.2g", error),
                   VW_INK);
    }
    if (!any)
        vw_put_centered(p, VW_SMALL, track, "the report gives none for these nodes", VW_FAINT);
}

static void name_track(vw_painter *p, vw_rect track, const char *name)
{
    double width = vw_text_width(p->fonts, VW_SMALL, name);
    if (vw_height(track))
        vw_put(p, VW_SMALL, (vw_point){track.x0 - 8 - width, vw_center(track).y - 7}, name,
               VW_SOFT);
}

void vw_paint_tracks(vw_painter *p)
{
    const vw_panes *panes = &p->view->panes;
    bool diff = p->view->document.diff.conclusion;
    vw_canvas_clip(&p->canvas, vw_canvas_bounds(&p->canvas));
    if (!diff)
        name_track(p, panes->errors, shows_unfused_error(p) ? "unfused error" : "fused error");
    name_track(p, panes->live, "live bytes");
    name_track(p, panes->program, "as written");
    name_track(p, panes->nodes, p->scene->reordered ? "as run" : "nodes");
    name_track(p, panes->commands, "commands");
    name_track(p, panes->minimap, "whole graph");
    vw_paint_diff(p);
    vw_canvas_clip(&p->canvas,
                   (vw_rect){panes->map.x0, panes->map.y1, panes->map.x1, panes->minimap.y0});
    if (p->view->errors && !diff)
        draw_errors(p);
    vw_draw_live_bytes(p);
    if (p->pitch >= cell_pitch)
        draw_nodes(p);
    else
        draw_nodes_zoomed_out(p);
    draw_commands(p);
}

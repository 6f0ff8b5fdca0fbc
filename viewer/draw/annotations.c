// Text on the map: titles of lanes, callouts and names of tensors, in that order of precedence.
#include "core/base/text.h"
#include "viewer/draw/common.h"
#include "viewer/scene/query.h"

#include <math.h>
#include <string.h>

// A buffer has no name, so what it holds stands in for one.
static const char *contents(vw_painter *p, const vw_lane *lane)
{
    if (lane->buffer->usage == UF_USAGE_COMPUTE)
        return "";
    const char *first = vw_short_name(&p->arena, p->scene->graph, lane->first_tensor);
    return lane->tensor_count > 1
               ? uf_arena_printf(&p->arena, ": %s and %d more", first, lane->tensor_count - 1)
               : uf_arena_printf(&p->arena, ": %s", first);
}

// A title stays in view while its lane is. No height if it is not.
static vw_rect title_line(const vw_painter *p, const vw_lane *lane)
{
    const vw_camera *camera = &p->view->camera;
    vw_rect map = camera->screen;
    double y = round(fmax(vw_screen_y(camera, lane->y.to), map.y0)) + 2;
    bool shows = y + vw_line_height(VW_SMALL) <= fmin(vw_screen_y(camera, lane->y.from), map.y1);
    return (vw_rect){map.x0 + 4, y, map.x1, shows ? y + vw_line_height(VW_SMALL) : y};
}

// In the first free place of the lane's title line that starts before `latest`.
static bool put_title(vw_painter *p, const vw_lane *lane, double latest, vw_font font,
                      const char *text, vw_color color)
{
    vw_rect room = title_line(p, lane), place;
    vw_point size = {vw_text_width(p->fonts, font, text) + 4, vw_line_height(font)};
    room.x1 = fmin(room.x1, latest + size.x);
    if (!vw_height(room) || !vw_labels_inside(&p->labels, room, size, &place))
        return false;
    bool scrolled_off = vw_screen_y(&p->view->camera, lane->y.to) < p->view->panes.map.y0 - 1;
    vw_fill(&p->canvas, place, scrolled_off ? vw_alpha(VW_PAPER, 0.85) : 0);
    vw_put(p, font, (vw_point){place.x0, place.y0}, text, color);
    return true;
}

static const char *lane_name(vw_painter *p, const vw_lane *lane)
{
    return vw_text_fit(p->fonts, &p->arena, VW_SMALL_BOLD, vw_buffer_name(&p->arena, lane->buffer),
                       vw_width(p->view->panes.map) * 0.42);
}

static void name_lane(vw_painter *p, const vw_lane *lane)
{
    vw_rect map = p->view->panes.map, line = title_line(p, lane);
    double top = vw_screen_y(&p->view->camera, lane->y.to);
    vw_fill(&p->canvas, (vw_rect){map.x0, top, map.x1, top + 1}, VW_RULE);
    put_title(p, lane, vw_center(map).x, VW_SMALL_BOLD, lane_name(p, lane),
              lane->folded ? VW_FAINT : VW_SOFT);
    if (vw_height(line) && vw_view_highlight(p->view))
        vw_labels_avoid(&p->labels, line);
}

// As much as fits right after the name.
static void describe_lane(vw_painter *p, const vw_lane *lane)
{
    const char *texts[3] = {uf_arena_printf(&p->arena, "buffer %u", lane->buffer->id)};
    texts[1] =
        uf_arena_printf(&p->arena, "%s, %s", texts[0], uf_text_size(&p->arena, lane->buffer->size));
    texts[2] = uf_arena_printf(&p->arena, "%s%s%s", texts[1], contents(p, lane),
                               lane->folded ? " (folded)" : "");
    double latest =
        p->view->panes.map.x0 + vw_text_width(p->fonts, VW_SMALL_BOLD, lane_name(p, lane)) + 40;
    for (int i = 2; i >= 0 && !put_title(p, lane, latest, VW_SMALL, texts[i], VW_FAINT); i--)
        ;
}

static vw_rect on_screen(const vw_painter *p, const vw_shape *shape)
{
    return vw_clip(vw_to_screen(&p->view->camera, shape->world), p->view->panes.map);
}

static const char *label_of(vw_painter *p, int32_t index)
{
    const uf_graph *graph = p->scene->graph;
    const uf_tensor *tensor = &graph->tensors[index];
    const char *name = vw_short_name(&p->arena, graph, index);
    if (!vw_has_name(tensor))
        return name;
    // The scheduler calls its copy of x "Vulkan0#x#0".
    const char *from = strchr(tensor->name, '#'),
               *to = from ? from + strcspn(from + 1, "# ") : NULL;
    if (from && to > from && tensor->op == UF_OP_NONE)
        return uf_arena_printf(&p->arena, "copy of %.*s", (int)(to - from), from + 1);
    bool as_root = tensor->root != UF_NO_TENSOR &&
                   !strcmp(name, vw_short_name(&p->arena, graph, tensor->root));
    return uf_arena_printf(&p->arena, "%.*s%s%s", (int)strlen(name) - 2, name + 1,
                           as_root ? " after " : "", as_root ? tensor->op_name : "");
}

// Above or below a box that is too small for its name.
static bool find_room_outside(vw_painter *p, vw_rect box, vw_point size, vw_rect *place)
{
    vw_rect map = p->view->panes.map;
    double right = fmax(box.x1, box.x0 + size.x + 40), left = fmin(box.x0, map.x1 - size.x - 2);
    vw_rect above = {left, box.y0 - size.y - 3, right, box.y0 - 1};
    vw_rect below = {left, box.y1 + 1, right, box.y1 + size.y + 3};
    return vw_labels_inside(&p->labels, vw_clip(above, map), size, place) ||
           vw_labels_inside(&p->labels, vw_clip(below, map), size, place);
}

// The part of a box before another is written over it.
static vw_rect uncovered(const vw_painter *p, const vw_shape *shape)
{
    vw_shape own = *shape;
    double middle = vw_center(own.world).y;
    for (ptrdiff_t i = 0; i < arrlen(p->shapes[VW_BOX]); i++) {
        vw_rect other = p->shapes[VW_BOX][i]->world;
        if (other.x0 > own.world.x0 && other.y0 <= middle && other.y1 >= middle)
            own.world.x1 = fmin(own.world.x1, other.x0);
    }
    return on_screen(p, &own);
}

static void name_box(vw_painter *p, const vw_shape *shape, bool unwritten)
{
    vw_rect box = on_screen(p, shape), place;
    vw_tensor_role role = vw_role_of(p, shape->tensor);
    bool primary = role > VW_INVOLVED;
    if (!vw_width(box) || !vw_height(box) ||
        (!primary && (vw_width(box) < 36 || vw_height(box) < 14)))
        return;
    box = primary ? box : uncovered(p, shape);
    vw_font font = primary ? VW_BOLD : VW_SMALL;
    vw_rect room = {box.x0 + (role ? 10 : 6), box.y0, box.x1 - 4, box.y1};
    const char *text = label_of(p, shape->tensor);
    uint64_t bytes = shape->rows[0] ? uf_footprint_bytes(shape->rows[0]) : shape->span.size;
    const char *note = !role ? "" : unwritten ? "never written" : uf_text_size(&p->arena, bytes);
    if (!primary && vw_text_width(p->fonts, font, text) > vw_width(room))
        font = VW_TINY;
    vw_point size = {vw_text_width(p->fonts, font, text), vw_line_height(font)};
    vw_point both = {fmax(size.x, vw_text_width(p->fonts, VW_SMALL, note)), size.y + 14};
    bool noted = *note && vw_labels_inside(&p->labels, room, both, &place);
    bool inside = noted || vw_labels_inside(&p->labels, room, size, &place);
    if (!inside && !(primary && find_room_outside(p, box, size, &place)))
        return;
    // Patterns and rows give way to the text.
    if (!inside || shape->rows[0])
        vw_rounded(&p->canvas, vw_inset(place, -3, 0), 3, vw_alpha(VW_PAPER, 0.9));
    else if (!unwritten)
        vw_fill(&p->canvas, vw_inset(place, -1, 1), vw_box_color(p, role, shape->persistent));
    if (noted)
        vw_put(p, VW_SMALL, (vw_point){place.x0, place.y0 + size.y}, note, VW_SOFT);
    vw_put(p, font, (vw_point){place.x0, place.y0}, text,
           !role && vw_view_highlight(p->view) ? VW_FAINT : vw_role_color(role));
}

static void put_note(vw_painter *p, const vw_shape *shape, const char *text)
{
    vw_rect place, room = vw_inset(on_screen(p, shape), 8, 1);
    vw_point size = {vw_text_width(p->fonts, VW_SMALL, text), vw_line_height(VW_SMALL)};
    if (!shape->folded && !shape->rows[0] && vw_labels_inside(&p->labels, room, size, &place))
        vw_put(p, VW_SMALL, (vw_point){place.x0, place.y0}, text,
               vw_role_color(vw_role_of(p, shape->tensor)));
}

static void note_primary_tensors(vw_painter *p)
{
    const vw_shape *extensions = p->scene->shapes[VW_EXTENSION], *holes = p->scene->shapes[VW_HOLE];
    for (ptrdiff_t i = 0; i < arrlen(extensions); i++) {
        const vw_shape *shape = &extensions[i];
        bool early = shape->time.from < vw_value_box(p->scene, shape->index)->time.from;
        if (vw_role_of(p, shape->tensor) == (early ? VW_CAUSE : VW_AFFECTED))
            put_note(p, shape, early ? "already written" : "still needed");
    }
    for (ptrdiff_t i = 0; i < arrlen(holes); i++) {
        if (vw_role_of(p, holes[i].tensor)) {
            put_note(p, &holes[i], "never written");
            vw_labels_block(&p->labels, on_screen(p, &holes[i]));
        }
    }
}

static void name_boxes(vw_painter *p, vw_tensor_role lowest, vw_tensor_role highest)
{
    for (vw_layer layer = VW_BOX + 1; layer-- > VW_UNWRITTEN;) {
        for (ptrdiff_t i = 0; i < arrlen(p->shapes[layer]); i++) {
            const vw_shape *shape = p->shapes[layer][i];
            vw_tensor_role role = vw_role_of(p, shape->tensor);
            if (role >= lowest && role <= highest)
                name_box(p, shape, layer == VW_UNWRITTEN);
        }
    }
}

static vw_rect without_holes(const vw_painter *p, const vw_shape *shape)
{
    vw_shape rest = *shape;
    for (ptrdiff_t i = 0; i < arrlen(p->shapes[VW_HOLE]); i++) {
        const vw_shape *hole = p->shapes[VW_HOLE][i];
        if (hole->index == shape->index && hole->world.y0 > rest.world.y0)
            rest.world.y1 = hole->world.y0;
    }
    return on_screen(p, &rest);
}

// No name is written over a hazard, and callouts keep off what they talk about.
static void protect_hazards(vw_painter *p)
{
    const vw_shape *lists[] = {p->scene->shapes[VW_HARMFUL], p->view->explanation.hazards,
                               p->scene->shapes[VW_BLOCKED]};
    for (size_t list = 0; list < UF_COUNT(lists); list++) {
        for (ptrdiff_t i = 0; i < arrlen(lists[list]); i++) {
            vw_rect r = on_screen(p, &lists[list][i]);
            if (vw_width(r) > 4 && vw_height(r))
                vw_labels_block(&p->labels, r);
        }
    }
    for (vw_layer layer = VW_UNWRITTEN; layer <= VW_EXTENSION && vw_view_highlight(p->view);
         layer++) {
        for (ptrdiff_t i = 0; i < arrlen(p->shapes[layer]); i++) {
            const vw_shape *shape = p->shapes[layer][i];
            vw_tensor_role role = vw_role_of(p, shape->tensor);
            if (role && layer != VW_HOLE)
                vw_labels_avoid(&p->labels, without_holes(p, shape));
        }
    }
}

static void protect_marks(vw_painter *p)
{
    for (vw_layer layer = VW_READ; layer <= VW_WRITE; layer++) {
        for (ptrdiff_t i = 0; i < arrlen(p->shapes[layer]); i++) {
            vw_rect r = on_screen(p, p->shapes[layer][i]);
            if (layer == VW_READ)
                r = vw_inset(r, 0, vw_height(r) / 2 - 4);
            if (vw_role_of(p, p->shapes[layer][i]->tensor))
                vw_labels_block(&p->labels, vw_inset(r, -4, 0));
        }
    }
}

static bool find_target(const vw_painter *p, const vw_callout *callout, vw_point *target)
{
    vw_rect map = p->view->panes.map;
    if (callout->command == VW_NONE)
        return vw_locate(p, callout->at, target) && vw_contains(vw_inset(map, -1, -1), *target);
    vw_span time = p->scene->commands[callout->command];
    *target = (vw_point){vw_x(p, (time.from + time.to) / 2), map.y1 + 16};
    return target->x >= map.x0 && target->x <= map.x1;
}

static void draw_callout(vw_painter *p, const vw_callout *callout, int number)
{
    enum { TEXT_WIDTH = 232, PAD = 7, BADGE = 23 };
    vw_point target, size = {0, 0};
    vw_rect place, room = vw_inset(p->view->panes.map, 4, 4);
    if (!find_target(p, callout, &target))
        return;
    const char **lines = vw_text_wrap(p->fonts, &p->arena, VW_BODY, callout->text, TEXT_WIDTH, 5);
    for (const char **line = lines; *line; line++)
        size = (vw_point){fmax(size.x, vw_text_width(p->fonts, VW_BODY, *line)),
                          size.y + vw_line_height(VW_BODY)};
    double indent = PAD + (number ? BADGE : 2);
    if (!vw_labels_beside(&p->labels, room, target,
                          (vw_point){size.x + indent + PAD + 2, size.y + 2 * PAD - 2}, &place))
        return;
    vw_color color = vw_tone_color(callout->tone);
    vw_point start = vw_nearest(vw_inset(place, 12, 0), target);
    if (callout->command == VW_NONE) {
        vw_line(&p->canvas, start, target, 1.5, 0, color);
        vw_labels_line(&p->labels, start, target);
        vw_disc(&p->canvas, target, 5, VW_PAPER);
        vw_disc(&p->canvas, target, 3.5, color);
    }
    vw_card(p, place, color, callout->tone == VW_HARM ? VW_BLUSH : VW_PAPER);
    if (number)
        vw_badge(p, (vw_point){place.x0 + PAD + 8, place.y0 + PAD + 7}, number, color);
    for (int i = 0; lines[i]; i++)
        vw_put(p, VW_BODY,
               (vw_point){place.x0 + indent, place.y0 + PAD - 1 + i * vw_line_height(VW_BODY)},
               lines[i], VW_INK);
}

static void draw_callouts(vw_painter *p)
{
    const vw_callout *callouts = p->view->explanation.callouts;
    int count = p->view->unfused ? 0 : (int)arrlen(callouts);
    vw_point target;
    for (int i = 0; i < count; i++)
        if (find_target(p, &callouts[i], &target))
            vw_labels_block(&p->labels, vw_around(target, 10, 10));
    for (int i = 0; i < count; i++)
        draw_callout(p, &callouts[i], count > 1 ? i + 1 : 0);
}

void vw_paint_annotations(vw_painter *p)
{
    vw_canvas_clip(&p->canvas, p->view->panes.map);
    for (ptrdiff_t i = 0; i < arrlen(p->view->layout.lanes); i++)
        name_lane(p, &p->view->layout.lanes[i]);
    protect_hazards(p);
    draw_callouts(p);
    for (ptrdiff_t i = 0; i < arrlen(p->view->layout.lanes); i++)
        describe_lane(p, &p->view->layout.lanes[i]);
    if (vw_view_highlight(p->view)) {
        note_primary_tensors(p);
        protect_marks(p);
        name_boxes(p, VW_AFFECTED, VW_CAUSE);
        name_boxes(p, VW_INVOLVED, VW_INVOLVED);
        for (ptrdiff_t i = 0; i < arrlen(p->labels.avoided); i++)
            vw_labels_block(&p->labels, p->labels.avoided[i]);
    }
    name_boxes(p, VW_UNINVOLVED, VW_UNINVOLVED);
}

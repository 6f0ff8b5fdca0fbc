// Text on the map: titles of lanes, callouts and names of tensors, in that order of precedence.
#include "core/base/text.h"
#include "viewer/draw/parts.h"

#include <math.h>
#include <string.h>

static void draw_lane_title(vw_painter *p, const vw_lane *lane)
{
    const vw_camera *camera = &p->view->camera;
    vw_rect map = camera->screen;
    double top = vw_screen_y(camera, lane->y.to), foot = vw_screen_y(camera, lane->y.from);
    vw_fill(&p->canvas, (vw_rect){map.x0, top, map.x1, top + 1}, VW_RULE);
    top = fmax(top, map.y0) + 2;
    if (top + 15 > fmin(foot, map.y1))
        return;
    const char *name = vw_text_fit(p->fonts, &p->arena, VW_SMALL_BOLD,
                                   vw_buffer_name(&p->arena, lane->buffer), vw_width(map) / 2);
    const char *more = uf_arena_printf(
        &p->arena, "buffer %u, %s%s", lane->buffer->id, uf_text_size(&p->arena, lane->buffer->size),
        lane->folded ? uf_arena_printf(&p->arena, ", %d tensor%s folded", lane->tensor_count,
                                       uf_plural((uint64_t)lane->tensor_count))
                     : "");
    double width = vw_text_width(p->fonts, VW_SMALL_BOLD, name) + 8;
    more = vw_text_fit(p->fonts, &p->arena, VW_SMALL, more, vw_width(map) - width - 12);
    vw_rect place = {map.x0, top, map.x0 + 8 + width + vw_text_width(p->fonts, VW_SMALL, more),
                     top + 15};
    if (!vw_labels_take(&p->labels, place))
        return;
    vw_fill(&p->canvas, place, vw_alpha(VW_PAPER, 0.85));
    vw_put(p, VW_SMALL_BOLD, (vw_point){map.x0 + 4, top + 1}, name,
           lane->folded ? VW_FAINT : VW_SOFT);
    vw_put(p, VW_SMALL, (vw_point){map.x0 + 4 + width, top + 1}, more, VW_FAINT);
}

static vw_rect on_screen(const vw_painter *p, const vw_shape *shape)
{
    return vw_clip(vw_to_screen(&p->view->camera, shape->world), p->view->panes.map);
}

static const char *label_of(vw_painter *p, int32_t index)
{
    const uf_tensor *tensor = &p->scene->graph->tensors[index];
    const char *name = vw_short_name(&p->arena, p->scene->graph, index);
    return vw_has_name(tensor) ? uf_arena_printf(&p->arena, "%.*s", (int)strlen(name) - 2, name + 1)
                               : name;
}

// A name goes inside its box. That of a tensor with a part in the story may go above or below it.
static void name_box(vw_painter *p, const vw_shape *shape, bool hollow)
{
    vw_rect box = on_screen(p, shape), map = p->view->panes.map, place;
    vw_part part = vw_part_of(p, shape->tensor);
    vw_font font = part > VW_INVOLVED ? VW_BOLD : VW_SMALL;
    if (shape->folded || !vw_width(box) || !vw_height(box) ||
        (part <= VW_INVOLVED && (vw_width(box) < 36 || vw_height(box) < 13)))
        return;
    vw_rect room = {box.x0 + (part ? 9 : 5), box.y0 - 1, box.x1 - 4, box.y1 + 1};
    const char *text = label_of(p, shape->tensor);
    const char *note = !part    ? ""
                       : hollow ? "never written"
                                : uf_text_size(&p->arena, shape->span.size);
    if (part <= VW_INVOLVED && vw_width(room) >= 60)
        text = vw_text_fit(p->fonts, &p->arena, font, text, vw_width(room));
    vw_point size = {vw_text_width(p->fonts, font, text), vw_line_height(font)};
    vw_point both = {fmax(size.x, vw_text_width(p->fonts, VW_SMALL, note)), size.y + 14};
    if (*note && vw_labels_inside(&p->labels, room, both, &place))
        vw_put(p, VW_SMALL, (vw_point){place.x0, place.y0 + size.y}, note, VW_SOFT);
    else if (!vw_labels_inside(&p->labels, room, size, &place) &&
             !(part > VW_INVOLVED &&
               (vw_labels_inside(
                    &p->labels,
                    vw_clip((vw_rect){box.x0, box.y0 - size.y - 3, map.x1, box.y0 - 1}, map), size,
                    &place) ||
                vw_labels_inside(
                    &p->labels,
                    vw_clip((vw_rect){box.x0, box.y1 + 1, map.x1, box.y1 + size.y + 3}, map), size,
                    &place))))
        return;
    vw_put(p, font, (vw_point){place.x0, place.y0}, text,
           !part && vw_view_topic(p->view) ? VW_FAINT : vw_part_color(part));
}

static void name_boxes(vw_painter *p, vw_part lowest, vw_part highest)
{
    const vw_camera *camera = &p->view->camera;
    double least = lowest ? 0 : (camera->x.to - camera->x.from) * 36 / vw_width(camera->screen);
    for (vw_layer layer = VW_HOLLOW + 1; layer-- > VW_BOX;) {
        for (ptrdiff_t i = 0; i < arrlen(p->scene->shapes[layer]); i++) {
            const vw_shape *shape = &p->scene->shapes[layer][i];
            if (vw_width(shape->world) >= least && vw_part_of(p, shape->tensor) >= lowest &&
                vw_part_of(p, shape->tensor) <= highest)
                name_box(p, shape, layer == VW_HOLLOW);
        }
    }
}

// No name is written over harm, and callouts keep off what they talk about.
static void protect_story(vw_painter *p)
{
    const vw_shape *lists[] = {p->scene->shapes[VW_HARMFUL], p->view->story.harms,
                               p->scene->shapes[VW_BLOCKED]};
    for (size_t list = 0; list < UF_COUNT(lists); list++) {
        for (ptrdiff_t i = 0; i < arrlen(lists[list]); i++) {
            vw_rect r = on_screen(p, &lists[list][i]);
            if (vw_width(r) > 4 && vw_height(r))
                vw_labels_block(&p->labels, r);
        }
    }
    for (vw_layer layer = VW_BOX; layer <= VW_EXTENSION && vw_view_topic(p->view); layer++) {
        for (ptrdiff_t i = 0; i < arrlen(p->scene->shapes[layer]); i++) {
            const vw_shape *shape = &p->scene->shapes[layer][i];
            vw_part part = vw_part_of(p, shape->tensor);
            if (!shape->folded && (part > VW_INVOLVED || (part && !shape->lasting)))
                vw_labels_avoid(&p->labels, on_screen(p, shape));
        }
    }
}

static bool find_target(const vw_painter *p, const vw_callout *callout, vw_point *target)
{
    vw_rect map = p->view->panes.map;
    if (callout->command == VW_NONE)
        return vw_locate(p, callout->at, target) && vw_contains(vw_inset(map, -1, -1), *target);
    vw_span time = p->scene->commands[callout->command];
    *target = (vw_point){vw_x(p, (time.from + time.to) / 2), map.y1};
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
    vw_line(&p->canvas, start, target, 1.5, 0, color);
    vw_labels_avoid(&p->labels, (vw_rect){fmin(start.x, target.x) - 12, fmin(start.y, target.y),
                                          fmax(start.x, target.x) + 12, fmax(start.y, target.y)});
    if (callout->command == VW_NONE) {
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
    const vw_callout *callouts = p->view->story.callouts;
    int count = p->view->unfused ? 0 : (int)arrlen(callouts);
    vw_point target;
    for (int i = 0; i < count; i++)
        if (find_target(p, &callouts[i], &target))
            vw_labels_block(&p->labels,
                            vw_inset((vw_rect){target.x, target.y, target.x, target.y}, -5, -5));
    if (vw_view_topic(p->view))
        name_boxes(p, VW_VICTIM, VW_CULPRIT);
    for (int i = 0; i < count; i++)
        draw_callout(p, &callouts[i], count > 1 ? i + 1 : 0);
}

void vw_paint_annotations(vw_painter *p)
{
    vw_canvas_clip(&p->canvas, p->view->panes.map);
    for (ptrdiff_t i = 0; i < arrlen(p->view->layout.lanes); i++)
        draw_lane_title(p, &p->view->layout.lanes[i]);
    protect_story(p);
    draw_callouts(p);
    if (vw_view_topic(p->view))
        name_boxes(p, VW_INVOLVED, VW_INVOLVED);
    name_boxes(p, VW_BYSTANDER, VW_BYSTANDER);
}

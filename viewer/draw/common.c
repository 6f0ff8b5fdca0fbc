#include "viewer/draw/common.h"

#include <math.h>

vw_tensor_role vw_role_of(const vw_painter *p, int32_t tensor)
{
    return tensor == UF_NO_TENSOR ? VW_UNINVOLVED
                                  : (vw_tensor_role)p->view->explanation.roles[tensor];
}

vw_color vw_role_color(vw_tensor_role role)
{
    static const vw_color colors[] = {[VW_UNINVOLVED] = VW_SOFT,
                                      [VW_INVOLVED] = VW_INK,
                                      [VW_AFFECTED] = VW_BLUE,
                                      [VW_CAUSE] = VW_ORANGE};
    return colors[role];
}

vw_color vw_tone_color(vw_tone tone)
{
    static const vw_color colors[] = {
        [VW_PLAIN] = VW_SOFT, [VW_FUSED] = VW_VIOLET, [VW_WARNING] = VW_OCHRE, [VW_HARM] = VW_RED};
    return colors[tone];
}

bool vw_is_selected(const vw_painter *p, vw_item_kind kind, int32_t index)
{
    const vw_item *pinned = &p->view->pinned, *hovered = &p->view->hovered;
    return (pinned->kind == kind && pinned->index == index) ||
           (hovered->kind == kind && hovered->index == index);
}

double vw_x(const vw_painter *p, double time)
{
    return vw_screen_x(&p->view->camera, vw_time_x(&p->view->layout, time));
}

bool vw_locate(const vw_painter *p, vw_place place, vw_point *screen)
{
    vw_point world;
    if (!vw_place_point(&p->view->layout, place, &world))
        return false;
    const vw_camera *camera = &p->view->camera;
    *screen = (vw_point){vw_screen_x(camera, world.x), vw_screen_y(camera, world.y)};
    return true;
}

double vw_put(vw_painter *p, vw_font font, vw_point at, const char *text, vw_color color)
{
    if (!*text)
        return at.x;
    double end = at.x + vw_text_width(p->fonts, font, text);
    vw_text_draw(p->fonts, &p->canvas, font, at, text, color);
    arrput(p->texts, ((vw_drawn_text){{at.x, at.y, end, at.y + vw_line_height(font)}, text}));
    return end;
}

double vw_put_until(vw_painter *p, vw_font font, vw_point at, double right, const char *text,
                    vw_color color)
{
    return vw_put(p, font, at, vw_text_fit(p->fonts, &p->arena, font, text, right - at.x), color);
}

bool vw_put_centered(vw_painter *p, vw_font font, vw_rect room, const char *text, vw_color color)
{
    double width = vw_text_width(p->fonts, font, text);
    vw_point center = vw_center(room);
    if (width > vw_width(room))
        return false;
    vw_put(p, font, (vw_point){center.x - width / 2, center.y - vw_line_height(font) / 2}, text,
           color);
    return true;
}

double vw_put_wrapped(vw_painter *p, vw_font font, vw_rect room, int limit, const char *text,
                      vw_color color)
{
    limit = (int)vw_clamp(vw_height(room) / vw_line_height(font) + 1e-6, 0, limit);
    for (const char **line = vw_text_wrap(p->fonts, &p->arena, font, text, vw_width(room), limit);
         *line; line++) {
        vw_put(p, font, (vw_point){room.x0, room.y0}, *line, color);
        room.y0 += vw_line_height(font);
    }
    return room.y0;
}

void vw_card(vw_painter *p, vw_rect r, vw_color border, vw_color fill)
{
    vw_rounded(&p->canvas, (vw_rect){r.x0 - 1, r.y0, r.x1 + 1, r.y1 + 2}, 7,
               vw_alpha(VW_INK, 0.08));
    vw_rounded(&p->canvas, r, 6, border);
    vw_rounded(&p->canvas, vw_inset(r, 1, 1), 5, fill);
}

void vw_badge(vw_painter *p, vw_point center, int number, vw_color color)
{
    vw_disc(&p->canvas, center, 8, color);
    vw_put_centered(p, VW_SMALL_BOLD, vw_around(center, 16, 16),
                    uf_arena_printf(&p->arena, "%d", number), VW_PAPER);
}

double vw_put_description(vw_painter *p, const vw_description *description, vw_rect room)
{
    enum { LABEL_WIDTH = 58, MOST_LINES = 6 };
    double y = vw_put_wrapped(p, VW_BOLD, room, 2, description->title, VW_INK) + 3;
    for (int i = 0; i < description->count && y + vw_line_height(VW_SMALL) <= room.y1; i++) {
        vw_put_until(p, VW_SMALL, (vw_point){room.x0, y}, room.x0 + LABEL_WIDTH - 2,
                     description->properties[i].label, VW_SOFT);
        y = 1 + vw_put_wrapped(p, VW_SMALL, (vw_rect){room.x0 + LABEL_WIDTH, y, room.x1, room.y1},
                               MOST_LINES, description->properties[i].text, VW_INK);
    }
    return y;
}

// What all drawing code shares: the palette, and helpers for text and shapes.
#ifndef UF_VIEWER_COMMON_H
#define UF_VIEWER_COMMON_H

#include "core/base/containers.h"
#include "viewer/draw/painter.h"

// Grey is harmless. Blue against orange tells two tensors apart also without red-green vision.
#define VW_PAPER 0xffffffffU
#define VW_CHROME 0xfff5f6f8U
#define VW_RULE 0xffdde1e7U
#define VW_INK 0xff1b2430U
#define VW_SOFT 0xff566171U
#define VW_FAINT 0xff8b95a4U
#define VW_BLUE 0xff1b62c0U
#define VW_ORANGE 0xffb85a0aU
#define VW_VIOLET 0xff6a48c8U
#define VW_TEAL 0xff17877bU
#define VW_OCHRE 0xffa97b00U
#define VW_RED 0xffcf1f2eU
#define VW_BLUSH 0xfffdeff0U
#define VW_LILAC 0xffe3dbfaU
#define VW_LAVENDER 0xffb9a8eeU
#define VW_SAND 0xffefe5ccU
#define VW_CELL 0xffe6eaf0U
#define VW_SILVER 0xffaab4c2U
#define VW_ROSE 0xffffd9dcU
#define VW_MARKER 0xffffe066U

// One frame is these, in this order.
void vw_paint_map(vw_painter *p);
void vw_paint_tracks(vw_painter *p);
void vw_paint_annotations(vw_painter *p);
void vw_paint_axes(vw_painter *p);
void vw_paint_minimap(vw_painter *p);
void vw_paint_side(vw_painter *p);
void vw_paint_overlays(vw_painter *p);
// Part of the tracks.
void vw_paint_diff(vw_painter *p);

// How the map draws each kind of shape; the legend uses the same.
void vw_draw_shape(vw_painter *p, vw_layer layer, vw_rect r, vw_tensor_role role, bool persistent);
vw_color vw_box_color(const vw_painter *p, vw_tensor_role role, bool persistent);
void vw_draw_live_bytes(vw_painter *p);
void vw_draw_band(vw_painter *p, vw_rect r);
void vw_draw_barrier(vw_painter *p, double x, vw_span y);

vw_tensor_role vw_role_of(const vw_painter *p, int32_t tensor);
vw_color vw_role_color(vw_tensor_role role);
vw_color vw_tone_color(vw_tone tone);
// Whether the user has pinned it or points at it.
bool vw_is_selected(const vw_painter *p, vw_item_kind kind, int32_t index);
double vw_x(const vw_painter *p, double time);
// False if the place is in no lane.
bool vw_locate(const vw_painter *p, vw_place place, vw_point *screen);

// `at` is the top left corner. Returns where the text ends.
double vw_put(vw_painter *p, vw_font font, vw_point at, const char *text, vw_color color);
// Cut to end before `right`.
double vw_put_until(vw_painter *p, vw_font font, vw_point at, double right, const char *text,
                    vw_color color);
// Only if all of it fits.
bool vw_put_centered(vw_painter *p, vw_font font, vw_rect room, const char *text, vw_color color);
// As many lines as fit in `room`, and at most `limit`. Returns where they end.
double vw_put_wrapped(vw_painter *p, vw_font font, vw_rect room, int limit, const char *text,
                      vw_color color);
// A rounded panel with a border and a shadow.
void vw_card(vw_painter *p, vw_rect r, vw_color border, vw_color fill);
// A number on a disc.
void vw_badge(vw_painter *p, vw_point center, int number, vw_color color);
// The properties of an item, as far as they fit. Returns where they end.
double vw_put_description(vw_painter *p, const vw_description *description, vw_rect room);

#endif

// Anti-aliased text in the system's fonts. Each string is shaped and rendered once.
#ifndef UF_VIEWER_TEXT_H
#define UF_VIEWER_TEXT_H

#include "core/base/alloc.h"
#include "viewer/draw/canvas.h"

typedef enum vw_font {
    VW_TINY,
    VW_SMALL,
    VW_SMALL_BOLD,
    VW_BODY,
    VW_BOLD,
    VW_LEAD,
    VW_MONO,
    VW_FONT_COUNT
} vw_font;

typedef struct vw_fonts vw_fonts;

// For a canvas of that scale. NULL if the system has no font.
vw_fonts *vw_fonts_open(double scale, uf_error *error);
void vw_fonts_close(vw_fonts *fonts);

// All text is clean UTF-8 on one line.
double vw_line_height(vw_font font);
double vw_text_width(vw_fonts *fonts, vw_font font, const char *text);
// `at` is the top left corner of the line.
void vw_text_draw(vw_fonts *fonts, vw_canvas *canvas, vw_font font, vw_point at, const char *text,
                  vw_color color);
// The text, or its start and an ellipsis, or "" if not even that fits.
const char *vw_text_fit(vw_fonts *fonts, uf_arena *arena, vw_font font, const char *text,
                        double width);
// At most `limit` lines, NULL-terminated. The last takes an ellipsis if text is left over.
const char **vw_text_wrap(vw_fonts *fonts, uf_arena *arena, vw_font font, const char *text,
                          double width, int limit);

#endif

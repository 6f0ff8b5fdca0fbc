// unfuse-view, which `unfuse view` starts with the words TRACE GRAPH REPORT PNG SIZE SCALE AT
// LINEAR. Those that the user did not give are empty.
#include "core/base/text.h"
#include "viewer/input/window.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRACE = 1, GRAPH, REPORT, PNG, SIZE, SCALE, AT, LINEAR, WORD_COUNT };
enum { LARGEST_SIDE = 8192 };

typedef struct picture {
    int width, height;
    double scale;
} picture;

static bool parse_picture(char **words, picture *out, uf_error *error)
{
    char *end;
    long width = strtol(words[SIZE], &end, 10);
    long height = *end == 'x' || *end == 'X' ? strtol(end + 1, &end, 10) : 0;
    if (*words[SIZE] && (*end || width < VW_LEAST_WIDTH || height < VW_LEAST_HEIGHT ||
                         width > LARGEST_SIDE || height > LARGEST_SIDE))
        return uf_fail(error, UF_BAD_INPUT, "--size takes WxH from %dx%d to %dx%d, not '%s'",
                       VW_LEAST_WIDTH, VW_LEAST_HEIGHT, LARGEST_SIDE, LARGEST_SIDE, words[SIZE]);
    *out = (picture){(int)width, (int)height, strtod(words[SCALE], &end)};
    if (*words[SCALE] && (*end || !(out->scale >= 0.5 && out->scale <= 8)))
        return uf_fail(error, UF_BAD_INPUT, "--scale takes a number from 0.5 to 8, not '%s'",
                       words[SCALE]);
    return true;
}

// A larger picture gets both larger text and more detail. A small one shrinks its text, since the
// callouts would not fit otherwise.
static double scale_for(int width, int height)
{
    double large = fmin(width / 1440.0, height / 810.0),
           small = fmin(width / 1024.0, height / 600.0);
    return large > 1 ? large : vw_clamp(small, 0.75, 1);
}

static bool save_picture(vw_view *view, vw_painter *painter, picture size, const char *path,
                         uf_error *error)
{
    int width = size.width ? size.width : 1600, height = size.height ? size.height : 900;
    double scale = size.scale ? size.scale : scale_for(width, height);
    if (width < VW_LEAST_WIDTH * scale || height < VW_LEAST_HEIGHT * scale)
        return uf_fail(error, UF_BAD_INPUT, "--scale %g needs a --size of %.0fx%.0f or more", scale,
                       ceil(VW_LEAST_WIDTH * scale), ceil(VW_LEAST_HEIGHT * scale));
    if (!vw_painter_resize(painter, view, width, height, scale, error))
        return false;
    vw_paint(painter, view);
    return vw_canvas_save(&painter->canvas, path, error);
}

// Without --graph, a PNG shows the first finding, however late in the trace it is.
static void check_for_picture(vw_view *view, const char *graph)
{
    if (!*graph && !view->finding_count)
        vw_view_check(view, INFINITY);
    vw_view_stop_checking(view);
}

static bool run(char **words, vw_view *view, vw_painter *painter, uf_error *error)
{
    picture size;
    if (!parse_picture(words, &size, error))
        return false;
    if (!vw_view_open(view, words[TRACE], error))
        return false;
    if (*words[REPORT] && !vw_view_load_report(view, words[REPORT], error))
        return false;
    if (*words[PNG])
        check_for_picture(view, words[GRAPH]);
    if (*words[GRAPH] && !vw_view_show_graph(view, strtoull(words[GRAPH], NULL, 10), error))
        return false;
    if (*words[LINEAR])
        vw_view_toggle_scale(view);
    if (*words[AT] && !vw_view_show_address(view, words[AT], error))
        return false;
    return *words[PNG] ? save_picture(view, painter, size, words[PNG], error)
                       : vw_run_window(view, painter, size.width, size.height, size.scale, error);
}

int main(int argc, char **argv)
{
    vw_view view = {0};
    vw_painter painter = {0};
    uf_error error = {0};
    if (argc != WORD_COUNT)
        uf_error_set(&error, UF_BAD_INPUT, "this program is started by 'unfuse view'");
    else
        run(argv, &view, &painter, &error);
    vw_painter_free(&painter);
    vw_view_close(&view);
    if (error.status)
        uf_print_message(error.message);
    return (int)error.status;
}

// What a frame costs as a graph grows, and what opening costs as a trace grows. With a trace as
// its argument, also frames of that. All times are the least processor time of several tries.
#include "tests/support/scratch.h"
#include "tests/viewer/cases.h"
#include "viewer/draw/painter.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { TRIES = 5, FRAMES = 8 };

static vw_view view;
static vw_painter painter;

static double milliseconds(void)
{
    return (double)clock() * 1000 / CLOCKS_PER_SEC;
}

static void size_picture(int width, int height)
{
    uf_error error = {0};
    assert_ok(vw_painter_resize(&painter, &view, width, height, height / 720.0, &error), &error);
}

// Frames of a drag, with so many columns in view.
static double frame_time(const char *path, int width, int height, double columns)
{
    double least = INFINITY;
    case_open(&view, path);
    vw_view_show_highlight(&view, VW_NONE);
    size_picture(width, height);
    vw_camera_zoom(&view.camera, vw_center(view.panes.map), view.step.graph->node_count / columns,
                   1);
    for (int i = 0; i < TRIES; i++) {
        double start = milliseconds();
        for (int frame = 0; frame < FRAMES; frame++) {
            vw_camera_drag(&view.camera, 5, 0);
            vw_paint(&painter, &view);
        }
        least = fmin(least, (milliseconds() - start) / FRAMES);
    }
    return least;
}

static void compare_frames(const char *trace)
{
    static const double columns[] = {1e9, 800, 200, 20};
    case_write("small.uft", case_layers(1000), 1, NULL);
    case_write("large.uft", case_layers(10000), 1, NULL);
    printf("frame, ms    in view  1,000 nodes  10,000 nodes  ratio%s\n",
           trace ? "  the trace" : "");
    for (int height = 720; height <= 1440; height *= 2) {
        for (size_t i = 0; i < UF_COUNT(columns); i++) {
            int width = height / 9 * 16;
            double small = frame_time("small.uft", width, height, columns[i]);
            double large = frame_time("large.uft", width, height, columns[i]);
            printf(i ? "%4dx%-4d %10.0f" : "%4dx%-4d        all", width, height, columns[i]);
            printf(" %12.2f %13.2f %6.2f", small, large, large / small);
            printf(trace ? " %10.2f\n" : "\n",
                   trace ? frame_time(trace, width, height, columns[i]) : 0);
        }
    }
}

typedef enum opening { WINDOW, LAST_GRAPH, ALL_CHECKED } opening;

// From nothing to a frame, fonts included; and for a picture, to its file.
static double open_time(const char *path, opening how)
{
    double least = INFINITY;
    uf_error error = {0};
    for (int i = 0; i < TRIES; i++) {
        vw_view_close(&view);
        vw_painter_free(&painter);
        double start = milliseconds();
        case_open(&view, path);
        if (how == LAST_GRAPH)
            vw_view_show_step(&view, view.document.catalog->step_count - 1);
        if (how == ALL_CHECKED)
            vw_view_check(&view, INFINITY);
        size_picture(1600, 900);
        vw_paint(&painter, &view);
        assert_ok(how == WINDOW || vw_canvas_save(&painter.canvas, "picture.png", &error), &error);
        least = fmin(least, milliseconds() - start);
    }
    return least;
}

static void compare_openings(void)
{
    static const char *const names[] = {"window", "--png --graph LAST", "--png, no finding"};
    case_write("short.uft", case_layers(1000), 100, NULL);
    case_write("long.uft", case_layers(1000), 10000, NULL);
    printf("\nopening, ms           100 graphs 10,000 graphs  ratio\n");
    for (opening how = WINDOW; how <= ALL_CHECKED; how++) {
        double few = open_time("short.uft", how), many = open_time("long.uft", how);
        printf("%-20s %11.2f %13.2f %6.2f\n", names[how], few, many, many / few);
    }
}

int main(int argc, char **argv)
{
    uf_arena arena = {0};
    const char *trace = argc > 1 ? uf_real_path(&arena, argv[1]) : NULL;
    scratch_enter(NULL);
    compare_frames(trace);
    compare_openings();
    vw_view_close(&view);
    vw_painter_free(&painter);
    uf_arena_free(&arena);
    return scratch_leave(NULL);
}

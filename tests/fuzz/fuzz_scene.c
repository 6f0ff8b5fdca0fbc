// The viewer's scene, with the explanation of each entry in its list.
#include "core/base/containers.h"
#include "tests/fuzz/fuzz.h"
#include "viewer/scene/view.h"

#include <math.h>
#include <string.h>

static void look_around(vw_view *view)
{
    uf_arena arena = {0};
    vw_rect map = view->panes.map;
    for (int i = 1; vw_view_scene(view) && i < 4; i++) {
        view->pointer = (vw_point){map.x0 + vw_width(map) * i / 4, map.y0 + map.y1 * i / 5};
        vw_item item = vw_view_pick(view, view->pointer);
        if (item.kind != VW_NO_ITEM)
            vw_describe(&arena, vw_view_scene(view), item);
        vw_view_follow(view, i % 2);
    }
    strcpy(view->typed, "a");
    vw_view_search(view, 1);
    uf_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { MOST_TOPICS = 6 };
    vw_view view = {0};
    uf_error error;
    vw_view_resize(&view, (vw_point){1280, 800});
    if (vw_view_open(&view, fuzz_trace_file(data, size, false), &error)) {
        vw_view_check(&view, INFINITY);
        look_around(&view);
        for (int32_t i = 1; i < UF_MIN(arrlen(view.highlights), MOST_TOPICS); i++)
            vw_view_show_highlight(&view, i);
        vw_view_flip(&view);
        vw_view_toggle_scale(&view);
        look_around(&view);
        if (view.document.catalog->step_count > 1)
            vw_view_show_step(&view, !view.index);
    }
    vw_view_close(&view);
    return 0;
}

// What is drawn: text that never collides, harm that never vanishes, and input of any kind.
#include "core/base/hash.h"
#include "core/base/text.h"
#include "tests/support/sample_trace.h"
#include "tests/support/scratch.h"
#include "tests/viewer/cases.h"
#include "viewer/draw/common.h"
#include "viewer/input/controls.h"

#include <string.h>

static vw_view view;
static vw_painter painter;

static void paint_at(int width, int height, double scale)
{
    uf_error error = {0};
    assert_ok(vw_painter_resize(&painter, &view, width, height, scale, &error), &error);
    vw_paint(&painter, &view);
}

static void show(mock_run *m)
{
    case_open(&view, case_write("case.uft", m, 1, NULL));
    paint_at(1280, 720, 1);
}

// All text of the frame, joined by blanks.
static const char *text(void)
{
    char *all = uf_arena_alloc(&painter.arena, arrlenu(painter.texts) + 1, 1024), *end = all;
    for (ptrdiff_t i = 0; i < arrlen(painter.texts); i++)
        end += snprintf(end, 1024, "%.1000s ", painter.texts[i].text);
    return all;
}

static void assert_no_collision(void)
{
    for (ptrdiff_t i = 0; i < arrlen(painter.texts); i++) {
        const vw_drawn_text *a = &painter.texts[i];
        if (!vw_holds(vw_canvas_bounds(&painter.canvas), a->place))
            fail_msg("%s: '%s' leaves the picture", view.document.catalog->path, a->text);
        for (const vw_drawn_text *b = painter.texts; b < a; b++)
            if (vw_meet(vw_inset(a->place, 0.01, 0.01), b->place))
                fail_msg("%s: '%s' collides with '%s'", view.document.catalog->path, a->text,
                         b->text);
    }
}

static void assert_is_explained(void)
{
    static const struct {
        int width, height;
        double scale;
    } sizes[] = {{1280, 720, 1}, {2560, 1440, 16.0 / 9}};
    for (size_t i = 0; i < UF_COUNT(sizes); i++) {
        paint_at(sizes[i].width, sizes[i].height, sizes[i].scale);
        assert_no_collision();
        for (ptrdiff_t k = 0; k < arrlen(painter.texts); k++)
            if (strstr(painter.texts[k].text, "…"))
                fail_msg("%s: '%s' is cut", view.document.catalog->path, painter.texts[k].text);
        if (vw_view_highlight(&view)) {
            assert_contains(text(), vw_view_highlight(&view)->sentence);
            assert_true(arrlen(view.explanation.callouts) > 0);
        }
        for (ptrdiff_t k = 0; k < arrlen(view.explanation.callouts); k++)
            assert_contains(text(), view.explanation.callouts[k].text);
    }
}

static void every_case_is_explained(void **state)
{
    (void)state;
    mock_run *cases[] = {case_residual(CASE_ROW, 40),
                         case_guarded(),
                         case_double_run(),
                         case_elided(4),
                         case_reorder(),
                         case_race(),
                         case_sizes(),
                         case_layers(1000)};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        show(cases[i]);
        assert_is_explained();
    }
}

static void every_sample_is_explained(void **state)
{
    (void)state;
    uf_arena arena = {0};
    int count = 0;
    for (char **name = uf_list_dir(&arena, UF_SOURCE_DIR "/traces"); *name; name++) {
        if (!strstr(*name, ".uft"))
            continue;
        case_open(&view, uf_arena_printf(&arena, UF_SOURCE_DIR "/traces/%s", *name));
        assert_is_explained();
        count++;
    }
    assert_true(count > 0);
    uf_arena_free(&arena);
}

static void what_was_not_checked_is_not_called_clean(void **state)
{
    (void)state;
    case_open(&view, case_write("long.uft", case_guarded(), 40, NULL));
    vw_view_stop_checking(&view);
    vw_view_show_step(&view, 30);
    paint_at(1280, 720, 1);
    assert_contains(text(), "NO FINDING SO FAR Checked: this one and the first 16 of 40 graphs.");
    assert_null(strstr(text(), "no finding"));
    case_open(&view, "long.uft");
    vw_view_check(&view, 1e9);
    paint_at(1280, 720, 1);
    assert_contains(text(), "no finding");
    assert_null(strstr(text(), "SO FAR"));
}

static void a_run_that_stopped_opens_where_it_did(void **state)
{
    (void)state;
    size_t size;
    mock_run *last = case_guarded();
    last->step.event_count -= 2;
    uint8_t *bytes = scratch_read(case_write("whole.uft", case_guarded(), 20, last), &size);
    scratch_write("cut.uft", bytes, size - 1);
    case_open(&view, "cut.uft");
    vw_view_check(&view, 1e9);
    paint_at(1280, 720, 1);
    assert_int_equal(view.step.number, 20);
    assert_contains(text(), "unfinished The run or its trace stops in this graph.");
}

static void a_kernel_mismatch_shows_the_unfused_error(void **state)
{
    (void)state;
    static const char report[] = "{\"findings\": [{\"kind\": \"kernel-mismatch\", \"nodes\":"
                                 "[{\"index\": 0, \"op\": \"SQR\"}]}],"
                                 "\"node_errors\": [{\"index\": 0, \"unfused\": 0.75}]}";
    uf_error error = {0};
    show(case_guarded());
    scratch_write("report.json", report, strlen(report));
    assert_ok(vw_view_load_report(&view, "report.json", &error), &error);
    vw_paint(&painter, &view);
    assert_contains(text(), " 0.75 ");
}

static int count_pixels(vw_rect within, vw_color color)
{
    int count = 0;
    for (int y = (int)within.y0; y < within.y1; y++)
        for (int x = (int)within.x0; x < within.x1; x++)
            count += painter.canvas.pixels[y * painter.canvas.width + x] == color;
    return count;
}

static void harm_shows_from_any_distance_and_nothing_else_is_red(void **state)
{
    (void)state;
    show(case_residual(CASE_ROW + 1008, 10000));
    vw_view_show_highlight(&view, VW_NONE);
    vw_paint(&painter, &view);
    assert_true(count_pixels(view.panes.map, VW_RED) >= 20);
    assert_true(count_pixels(view.panes.ruler, VW_RED) >= 20);
    assert_true(count_pixels(view.panes.minimap, VW_RED) >= 20);
    show(case_layers(100));
    assert_int_equal(count_pixels((vw_rect){0, 0, view.panes.side.x0, 720}, VW_RED), 0);
}

static void a_diff_is_drawn_as_error_along_the_graph(void **state)
{
    (void)state;
    static const char report[] =
        "{\"findings\": [], \"outputs\": \"differs\", \"conclusion\": \"They part here.\","
        "\"first_difference\": {\"graph\": 1, \"node\": {\"index\": 0}}, \"node_errors\": ["
        "{\"graph\": 1, \"index\": 0, \"op\": \"SQR\", \"first\": 0, \"count\": 1,"
        "\"accumulated\": 1e-2, \"isolated\": 1e-4},"
        "{\"graph\": 1, \"index\": 2, \"op\": \"ADD\", \"first\": 1, \"count\": 2,"
        "\"accumulated\": 0.5, \"isolated\": 1e-12}]}";
    uf_error error = {0};
    scratch_write("diff.json", report, strlen(report));
    case_open(&view, case_write("case.uft", case_guarded(), 2, NULL));
    assert_ok(vw_view_load_report(&view, "diff.json", &error), &error);
    assert_int_equal(view.step.number, 1);
    for (int width = 640; width <= 1280; width += 640) {
        paint_at(width, width * 5 / 8, 1);
        assert_no_collision();
    }
    assert_contains(text(), "They part here.");
    assert_contains(text(), "(node 0): 0.01 and 0.0001");

    // The second bar takes a quarter of the axis, and the line ends near its top.
    vw_rect track = view.panes.errors, upper = track, lower = track;
    upper.x0 = lower.x0 = vw_x(&painter, vw_node_time(&view.recorded, 1));
    upper.y0 += 14;
    upper.y1 = lower.y0 = track.y1 - vw_height(track) / 3;
    assert_true(count_pixels(lower, VW_SILVER) > 1000 && count_pixels(upper, VW_SILVER) == 0);
    assert_true(count_pixels(upper, VW_BLUE) > 0 && count_pixels(lower, VW_BLUE) == 0);

    case_open(&view, case_write("other.uft", case_race(), 2, NULL));
    assert_false(vw_view_load_report(&view, "diff.json", &error));
    assert_contains(error.message, "nodes that graph 1 of this trace does not have");
}

static void overlaps_differ_by_pattern_alone(void **state)
{
    (void)state;
    vw_canvas canvas = {0};
    uint64_t seen[VW_CROSS + 1];
    for (vw_pattern pattern = VW_DOTS; pattern <= VW_CROSS; pattern++) {
        vw_canvas_resize(&canvas, 32, 32, 1);
        vw_hatch(&canvas, (vw_rect){-1e12, 8, 1e12, 24}, pattern, VW_PAPER);
        seen[pattern] = uf_hash(canvas.pixels, sizeof *canvas.pixels * 32 * 32);
        for (vw_pattern other = VW_DOTS; other < pattern; other++)
            assert_true(seen[other] != seen[pattern]);
        for (int i = 0; i < 8 * 32; i++)
            assert_int_equal(canvas.pixels[i] | canvas.pixels[24 * 32 + i], 0);
    }
    vw_canvas_free(&canvas);
}

static void odd_names_stay_text(void **state)
{
    (void)state;
    char huge[240] = "";
    for (size_t i = 0; i + 3 < sizeof huge; i += 3)
        memcpy(huge + i, "€", sizeof "€");
    mock_run *m = case_residual(CASE_ROW, 0);
    m->graph.tensors[0].name = huge;
    m->graph.tensors[1].name = "\x1b[2J%s\xff\n";
    show(m);
    assert_contains(text(), "\\x1b[2J%s\\xff\\x0a");
    assert_no_collision();
    for (ptrdiff_t i = 0; i < arrlen(painter.texts); i++)
        assert_string_equal(uf_text_clean(&painter.arena, painter.texts[i].text),
                            painter.texts[i].text);
}

static void drop(const char *path)
{
    vw_controls controls = {&view, &painter, .points_per_unit = 1};
    static SDL_Event event = {.type = SDL_DROPFILE};
    event.drop.file = SDL_strdup(path); // which the handler frees
    assert_true(vw_handle_event(&controls, &event));
    vw_paint(&painter, &view);
}

static void dropped_files_open_or_say_why_not(void **state)
{
    (void)state;
    static const char report[] = "{\"findings\": [], \"node_errors\": [{\"graph\": 0, \"index\": 1,"
                                 "\"fused\": 0.25, \"unfused\": 3e-14}]}";
    show(case_guarded());
    drop(case_write("dropped.uft", case_residual(CASE_ROW, 0), 1, NULL));
    assert_contains(text(), "fusion-overlap");
    scratch_write("report.json", report, strlen(report));
    drop("report.json");
    assert_contains(text(), " 0.25 ");
    vw_view_flip(&view);
    vw_paint(&painter, &view);
    assert_contains(text(), " 3e-14 ");
    scratch_write("notes.txt", "hello", 5);
    drop("notes.txt");
    assert_contains(view.notice, "notes.txt");
    assert_string_equal(view.document.catalog->path, "dropped.uft");
}

static void click(vw_point at)
{
    vw_controls controls = {&view, &painter, .points_per_unit = 1};
    SDL_Event event = {
        .button = {SDL_MOUSEBUTTONDOWN, .button = SDL_BUTTON_LEFT, .x = (int)at.x, .y = (int)at.y}};
    vw_handle_event(&controls, &event);
    event.type = SDL_MOUSEBUTTONUP;
    vw_handle_event(&controls, &event);
    vw_paint(&painter, &view);
}

static vw_point place_of(const char *words)
{
    for (ptrdiff_t i = arrlen(painter.texts) - 1; i >= 0; i--)
        if (strcmp(painter.texts[i].text, words) == 0)
            return vw_center(painter.texts[i].place);
    fail_msg("'%s' is not in: %s", words, text());
    return (vw_point){0};
}

static void an_address_has_a_history_that_can_be_clicked(void **state)
{
    (void)state;
    show(case_guarded());
    click(vw_center(vw_to_screen(&view.camera, vw_tensor_box(painter.scene, 0)->world)));
    assert_contains(text(), " OF BUFFER 1 'h' 0–2 written by SQR 'h' 0 read by MUL_MAT 'product' 1 "
                            "read by ADD 'y' 2 'y' 2–2 written by ADD 'y' 2 2 tensors ");
    click(place_of("read by MUL_MAT 'product'"));
    assert_contains(text(), "PINNED product op MUL_MAT, node 1");
    vw_view_flip(&view);
    vw_view_flip(&view);
    vw_description pinned = vw_describe(&painter.arena, painter.scene, view.pinned);
    assert_string_equal(pinned.properties[pinned.count - 4].text, "'h': 1024–2047 of buffer 1");
    assert_int_equal(view.history.tenant_count, 2);
}

static void the_peak_of_live_bytes_lists_its_tensors(void **state)
{
    (void)state;
    show(case_guarded());
    assert_contains(text(), "buffer 1 peaks at node 0: 2.0 KiB");
    click((vw_point){vw_x(&painter, vw_node_time(painter.scene, 1)), view.panes.live.y1 - 4});
    assert_contains(text(), "live at node 1 buffer 1 2.0 KiB of ");
    assert_contains(text(), "its peak 1.0 KiB  'h' 1.0 KiB  'product' ");
}

static void each_missed_fusion_is_explained(void **state)
{
    (void)state;
    int count = 0;
    case_open(&view, UF_SOURCE_DIR "/traces/qwen35.uft");
    for (int32_t i = 0; i < arrlen(view.highlights); i++) {
        if (!view.highlights[i].miss)
            continue;
        vw_view_show_highlight(&view, i);
        assert_is_explained();
        count += strstr(text(), "the kernel needs a product with one row, but") != NULL;
    }
    assert_int_equal(count, 1);
}

// Nothing is wrong with these nodes, yet they run apart.
static void a_reason_that_is_not_known_is_not_made_up(void **state)
{
    (void)state;
    mock_run *m = case_guarded();
    m->catalog.build = (uf_build){"ggml", "0.12.0", "", ""};
    m->graph.tensors[2].offset = m->graph.tensors[1].offset;
    ((uf_range *)m->step.commands[m->step.command_count - 1].ranges)[2].offset =
        m->graph.tensors[1].offset;
    show(m);
    vw_view_show_highlight(&view, 0);
    assert_string_equal(vw_view_highlight(&view)->sentence,
                        "MUL_MAT+ADD was not fused at node 1; unknown: the nodes meet every "
                        "condition that unfuse knows.");
}

static void damaged_traces_show_what_there_is(void **state)
{
    (void)state;
    size_t size;
    uint8_t *bytes = scratch_read(case_write("whole.uft", case_layers(20), 40, NULL), &size);
    int shown = 0;
    for (size_t at = 0; at < size; at += size / 24) {
        for (int cut = 0; cut < 2; cut++) {
            uf_error error = {0};
            vw_view_close(&view);
            bytes[at] ^= 0x55;
            scratch_write("damaged.uft", bytes, cut ? at : size);
            bytes[at] ^= 0x55;
            if (!vw_view_open(&view, "damaged.uft", &error)) {
                assert_contains(error.message, "damaged.uft");
                continue;
            }
            vw_view_check(&view, 1e9);
            paint_at(1280, 720, 1);
            assert_true(count_pixels(view.panes.header, VW_MARKER) > 0);
            shown += vw_view_scene(&view) != NULL;
        }
    }
    assert_true(shown > 0);
    case_open(&view, case_write("none.uft", case_guarded(), 0, NULL));
    paint_at(1280, 720, 1);
    assert_contains(text(), "This trace holds no graph.");
}

static SDL_Event random_event(uint64_t *seed)
{
    static const SDL_Keycode keys[] = {SDLK_LEFT,   SDLK_UP,     SDLK_END,      SDLK_HOME,
                                       SDLK_RETURN, SDLK_ESCAPE, SDLK_BACKSPACE};
    static const char letters[] = "+-[]npwr/gful?0e";
    uint64_t r = uf_random(seed) >> 8;
    int x = (int)(uf_random(seed) % 1280), y = (int)(uf_random(seed) % 720);
    switch (uf_random(seed) % 6) {
    case 0:
        return (SDL_Event){.key = {SDL_KEYDOWN, .keysym.sym = keys[r % UF_COUNT(keys)]}};
    case 1:
        return (SDL_Event){.text = {SDL_TEXTINPUT, .text = {letters[r % strlen(letters)]}}};
    case 2:
        SDL_SetModState(r & 256 ? KMOD_CTRL : KMOD_NONE);
        return (SDL_Event){.wheel = {SDL_MOUSEWHEEL, .preciseY = (float)(r % 24) - 8}};
    case 3:
        return (SDL_Event){.motion = {SDL_MOUSEMOTION, .x = x, .y = y}};
    default:
        SDL_SetModState(KMOD_NONE);
        return (SDL_Event){.button = {r % 2 ? SDL_MOUSEBUTTONDOWN : SDL_MOUSEBUTTONUP,
                                      .button = SDL_BUTTON_LEFT, .x = x, .y = y}};
    }
}

static void play_at_random(uint64_t seed, int events)
{
    vw_controls controls = {&view, &painter, .points_per_unit = 1};
    paint_at(seed % 2 ? 1280 : VW_LEAST_WIDTH, seed % 2 ? 720 : VW_LEAST_HEIGHT, 1);
    for (int i = 0; i < events; i++) {
        SDL_Event event = random_event(&seed);
        if (!vw_handle_event(&controls, &event))
            continue;
        vw_paint(&painter, &view);
        if (!view.help && !view.hovered.kind && !view.prompt && !view.notice[0])
            assert_no_collision();
    }
}

static void no_input_makes_labels_collide(void **state)
{
    (void)state;
    mock_run *cases[] = {case_double_run(), case_elided(4), case_reorder(), case_race(),
                         case_layers(300)};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        case_open(&view, case_write("case.uft", cases[i], 3, NULL));
        play_at_random(i, 150);
    }
    for (uint64_t seed = 0; seed < 12; seed++) {
        free(write_sample_trace("meaningless.uft", seed, 3));
        case_open(&view, "meaningless.uft");
        play_at_random(seed, 40);
    }
}

static int leave(void **state)
{
    vw_view_close(&view);
    vw_painter_free(&painter);
    return scratch_leave(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_is_explained),
        cmocka_unit_test(every_sample_is_explained),
        cmocka_unit_test(what_was_not_checked_is_not_called_clean),
        cmocka_unit_test(a_run_that_stopped_opens_where_it_did),
        cmocka_unit_test(a_kernel_mismatch_shows_the_unfused_error),
        cmocka_unit_test(harm_shows_from_any_distance_and_nothing_else_is_red),
        cmocka_unit_test(a_diff_is_drawn_as_error_along_the_graph),
        cmocka_unit_test(overlaps_differ_by_pattern_alone),
        cmocka_unit_test(odd_names_stay_text),
        cmocka_unit_test(dropped_files_open_or_say_why_not),
        cmocka_unit_test(an_address_has_a_history_that_can_be_clicked),
        cmocka_unit_test(the_peak_of_live_bytes_lists_its_tensors),
        cmocka_unit_test(each_missed_fusion_is_explained),
        cmocka_unit_test(a_reason_that_is_not_known_is_not_made_up),
        cmocka_unit_test(damaged_traces_show_what_there_is),
        cmocka_unit_test(no_input_makes_labels_collide),
    };
    return cmocka_run_group_tests(tests, scratch_enter, leave);
}

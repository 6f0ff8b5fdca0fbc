// The scene's geometry, the camera and the selection, without drawing anything.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "tests/support/scratch.h"
#include "tests/viewer/cases.h"
#include "viewer/scene/labels.h"
#include "viewer/scene/query.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ROW = CASE_ROW };

static vw_view view;

static const vw_scene *show(mock_run *m)
{
    case_open(&view, case_write("case.uft", m, 1, NULL));
    return vw_view_scene(&view);
}

static int32_t tensor(const char *name)
{
    for (int32_t i = 0; i < view.step.graph->tensor_count; i++)
        if (strcmp(view.step.graph->tensors[i].name, name) == 0)
            return i;
    fail_msg("no tensor %s", name);
    return 0;
}

static const vw_shape *box(const char *name)
{
    return vw_tensor_box(vw_view_scene(&view), tensor(name));
}

static vw_rect on_screen(const vw_shape *shape)
{
    return vw_to_screen(&view.camera, shape->world);
}

static const vw_shape *only(vw_layer layer)
{
    assert_int_equal(arrlen(vw_view_scene(&view)->shapes[layer]), 1);
    return vw_view_scene(&view)->shapes[layer];
}

static const vw_shape *extension_of(const char *name)
{
    const vw_shape *shapes = vw_view_scene(&view)->shapes[VW_EXTENSION];
    for (ptrdiff_t i = 0; i < arrlen(shapes); i++)
        if (shapes[i].tensor == tensor(name))
            return &shapes[i];
    fail_msg("%s has no extension", name);
    return shapes;
}

static void assert_same_rect(vw_rect a, vw_rect b)
{
    assert_true(fabs(a.x0 - b.x0) + fabs(a.y0 - b.y0) + fabs(a.x1 - b.x1) + fabs(a.y1 - b.y1) <
                1e-9);
}

static void harm_lies_where_the_extension_meets_the_output(void **state)
{
    (void)state;
    const vw_scene *scene = show(case_residual(ROW + 256, 3));
    const vw_shape *x = box("x"), *y = box("y"), *hazard = only(VW_HARMFUL);
    assert_false(vw_meet(x->world, y->world));
    assert_true(extension_of("x")->time.from == x->time.to);
    assert_same_rect(hazard->world, vw_clip(extension_of("x")->world, y->world));
    assert_int_equal(hazard->span.offset, ROW + 256);
    assert_int_equal(hazard->span.size, ROW - 256);
    assert_ptr_equal(only(VW_UNWRITTEN), box("product"));
    assert_int_equal(arrlen(scene->bands), 1);
    assert_true(scene->bands[0].time.from == scene->node_column[tensor("product")]);
    assert_true(scene->bands[0].time.to == scene->node_column[tensor("y")] + 1);
    assert_true(vw_find_lane(&view.layout, MOCK_WEIGHTS)->folded);
}

static void it_opens_fitted_on_the_first_finding(void **state)
{
    (void)state;
    show(case_residual(ROW + 1008, 2000));
    assert_int_equal(vw_view_highlight(&view)->finding->kind, UF_FUSION_OVERLAP);
    vw_rect hazard = on_screen(only(VW_HARMFUL));
    assert_int_equal(only(VW_HARMFUL)->span.size, 16);
    assert_true(vw_holds(view.panes.map, hazard) && vw_width(hazard) > 80 &&
                vw_height(hazard) > 30);
    assert_int_equal(view.explanation.roles[tensor("x")], VW_AFFECTED);
    assert_int_equal(view.explanation.roles[tensor("y")], VW_CAUSE);
    assert_contains(view.explanation.callouts[1].text, "reading 'x' while it writes 'y' over 16 B");
    assert_int_equal(vw_view_pick(&view, vw_center(hazard)).kind, VW_OVERLAP);
}

static void each_overlap_is_in_the_layer_of_its_class(void **state)
{
    (void)state;
    const vw_scene *scene = show(case_guarded());
    assert_true(vw_meet(only(VW_BLOCKED)->world, box("y")->world));
    assert_int_equal(arrlen(scene->shapes[VW_HARMFUL]) + arrlen(scene->bands), 0);
    assert_null(vw_view_highlight(&view));
    assert_string_equal(view.highlights[0].tag, "blocked fusion");

    scene = show(case_layers(100));
    assert_int_equal(view.finding_count + arrlen(scene->shapes[VW_HARMFUL]), 0);
    assert_true(arrlen(scene->shapes[VW_REUSE]) > 20 && arrlen(scene->shapes[VW_IN_PLACE]) >= 20);
    for (vw_layer layer = VW_REUSE; layer <= VW_IN_PLACE; layer++) {
        for (ptrdiff_t i = 0; i < arrlen(scene->shapes[layer]); i++) {
            const vw_shape *shape = &scene->shapes[layer][i];
            const uf_overlap *overlap = &scene->memory->overlaps[shape->index];
            assert_true(vw_holds(vw_value_box(scene, overlap->later)->world, shape->world));
            assert_int_equal(vw_meet(vw_value_box(scene, overlap->earlier)->world, shape->world),
                             layer == VW_IN_PLACE);
        }
    }
}

static void a_tiny_tensor_shows_beside_a_huge_one(void **state)
{
    (void)state;
    show(case_sizes());
    vw_rect small = on_screen(box("small")), large = on_screen(box("large")),
            far = on_screen(box("b"));
    assert_true(vw_height(small) >= 6 && vw_height(large) > vw_height(small));
    assert_true(small.y1 <= large.y0 && far.y1 <= small.y0);
    assert_true(small.y0 - far.y1 < 16);
}

static void the_linear_scale_is_to_scale(void **state)
{
    (void)state;
    mock_run *m = mock_start(8);
    int32_t a = mock_leaf(m, "a", MOCK_WORK, 0, 256, 216);
    int32_t b = mock_leaf(m, "b", MOCK_WORK, 1 << 20, 256, 216);
    mock_node(m, "small", UF_OP_SQR, (1 << 20) + ROW,
              mock_leaf(m, "c", MOCK_WORK, 2 << 20, 256, 27), NONE);
    mock_node(m, "sum", UF_OP_ADD, 3 << 20, a, b);
    mock_finish(m);
    show(m);
    vw_view_show_highlight(&view, VW_NONE);
    assert_true(vw_height(box("b")->world) > 2 * vw_height(box("a")->world));
    vw_view_toggle_scale(&view);
    double height = vw_height(box("a")->world);
    assert_true(height > 0.05 && fabs(vw_height(box("b")->world) - height) < 1e-9);
    assert_true(fabs(8 * vw_height(box("c")->world) - height) < 1e-9);
    assert_true(fabs((box("b")->world.y0 - box("a")->world.y0) / height - 1024.0 / 216) < 1e-9);
}

static void the_linear_scale_closes_in_on_a_finding(void **state)
{
    (void)state;
    show(case_residual(ROW + 256, 40));
    vw_view_toggle_scale(&view);
    vw_view_resize(&view, (vw_point){1600, 1200});
    assert_true(vw_holds(view.panes.map, on_screen(only(VW_HARMFUL))));
    assert_true(vw_height(on_screen(only(VW_HARMFUL))) > 40);
}

static void the_axes_keep_order_and_can_be_read_back(void **state)
{
    (void)state;
    show(case_layers(200));
    const vw_lane *lane = vw_find_lane(&view.layout, MOCK_WORK);
    uint64_t seed = 1, end = arrlast(lane->knots).address;
    for (int i = 0; i < 1000; i++) {
        uint64_t address = uf_random(&seed) % end;
        double y = vw_address_y(lane, address);
        assert_true(y < vw_address_y(lane, address + 1) && y > lane->y.from && y < lane->y.to);
        assert_in_range(vw_address_at(lane, y) + 1, address, address + 1);
        double time = fabs(uf_random_unit(&seed)) * 200;
        assert_true(fabs(vw_time_at(&view.layout, vw_time_x(&view.layout, time)) - time) < 1e-5);
    }
}

static void a_strided_overlap_has_only_its_rows(void **state)
{
    (void)state;
    const vw_scene *scene = show(case_reorder());
    uf_range rows[8], all = {MOCK_CACHE, 0, 8 * ROW};
    assert_int_equal(vw_shape_rows(only(VW_HARMFUL), all, rows, 8), 4);
    for (uint64_t i = 0; i < 4; i++)
        assert_true(rows[i].offset == 2 * i * ROW && rows[i].size == ROW);
    assert_int_equal(vw_shape_rows(only(VW_HARMFUL), all, rows, 3), VW_NONE);
    assert_false(vw_shape_covers(box("stored"), MOCK_CACHE, ROW));
    assert_true(scene->reordered && vw_height(view.panes.program) > 0);
    assert_int_equal(scene->columns[scene->node_column[tensor("stored")]].moved +
                         scene->columns[scene->node_column[tensor("r")]].moved,
                     1);
}

static void an_elided_copy_is_an_arrow_from_its_writer(void **state)
{
    (void)state;
    const vw_scene *scene = show(case_elided(4));
    assert_true(vw_view_highlight(&view)->elided && arrlen(scene->flows) == 1);
    vw_flow flow = scene->flows[0];
    assert_true(flow.elided && flow.from.time == vw_node_time(scene, tensor("net")));
    assert_true(vw_shape_covers(only(VW_HOLE), flow.from.buffer, flow.from.address));
    assert_true(vw_shape_covers(box("stored"), MOCK_CACHE, flow.to.address));
    assert_int_equal(only(VW_HOLE)->span.offset, 9 * ROW);
    assert_int_equal(only(VW_HOLE)->span.size, 2 * ROW);
    assert_true(extension_of("stored")->time.from == flow.to.time);
    assert_true(scene->bands[0].time.to - scene->bands[0].time.from == 1);
    assert_true(
        vw_contains(view.panes.map, vw_center(vw_clip(on_screen(box("stored")), view.panes.map))));
}

static void both_commands_of_a_double_run_lie_under_its_nodes(void **state)
{
    (void)state;
    const vw_scene *scene = show(case_double_run());
    assert_int_equal(vw_view_highlight(&view)->finding->kind, UF_DOUBLE_RUN);
    const vw_span *commands = scene->commands;
    assert_true(commands[2].from == scene->bands[0].time.from);
    assert_true(commands[3].from == commands[2].to && commands[3].to == commands[4].from);
    assert_true(commands[4].to == scene->bands[0].time.to);
    assert_int_equal(arrlast(view.explanation.callouts).command, 4);
}

static void a_race_lies_where_its_upload_is_pending(void **state)
{
    (void)state;
    show(case_race());
    assert_int_equal(vw_view_highlight(&view)->finding->kind, UF_HOST_RACE);
    assert_int_equal(arrlen(view.explanation.hazards), 1);
    assert_same_rect(view.explanation.hazards[0].world,
                     vw_clip(extension_of("embed")->world, box("states")->world));
}

static void flipping_keeps_the_camera_and_every_box(void **state)
{
    (void)state;
    show(case_residual(ROW, 3));
    vw_camera camera = view.camera;
    vw_rect y = box("y")->world;
    vw_view_flip(&view);
    const vw_scene *scene = vw_view_scene(&view);
    assert_memory_equal(&camera, &view.camera, sizeof camera);
    assert_same_rect(box("y")->world, y);
    assert_int_equal(arrlen(scene->bands) + arrlen(scene->shapes[VW_HARMFUL]) +
                         arrlen(scene->shapes[VW_UNWRITTEN]) + arrlen(scene->shapes[VW_EXTENSION]),
                     0);
    vw_view_flip(&view);
    only(VW_HARMFUL);
}

static void zooming_holds_the_anchor_and_stays_in_the_world(void **state)
{
    (void)state;
    vw_camera camera = {{0, 1}, {0, 1}, {100, 50, 900, 450}};
    uint64_t seed = 2;
    for (int i = 0; i < 500; i++) {
        vw_point at = {500 + 400 * uf_random_unit(&seed), 250 + 200 * uf_random_unit(&seed)};
        vw_point before = vw_to_world(&camera, at);
        vw_camera_zoom(&camera, at, 1.5, 1.1);
        assert_true(fabs(vw_screen_x(&camera, before.x) - at.x) < 0.01);
        assert_true(fabs(vw_screen_y(&camera, before.y) - at.y) < 0.01);
        vw_camera_drag(&camera, 900 * uf_random_unit(&seed), 900 * uf_random_unit(&seed));
        vw_camera_zoom(&camera, at, 1 + uf_random_unit(&seed) * 0.9, 0.9);
        assert_true(camera.x.from >= 0 && camera.x.from < camera.x.to && camera.x.to <= 1 + 1e-12);
        assert_true(camera.y.from >= 0 && camera.y.from < camera.y.to && camera.y.to <= 1 + 1e-12);
    }
}

static void an_address_leads_to_its_writers_and_readers(void **state)
{
    (void)state;
    show(case_layers(100));
    vw_view_visit(&view, tensor("out-3"));
    vw_view_follow(&view, false);
    assert_int_equal(view.pinned.index, tensor("out-3"));
    vw_view_follow(&view, false);
    assert_int_equal(view.pinned.index, tensor("norm-4"));
    vw_view_follow(&view, true);
    vw_view_follow(&view, true);
    assert_int_equal(view.pinned.index, tensor("out-2"));
    for (int i = 0; i < 3; i++)
        vw_view_follow(&view, true);
    assert_contains(view.notice, "Nothing writes byte 0 earlier");
}

static void search_finds_names_ops_and_kernels(void **state)
{
    (void)state;
    static const struct {
        const char *typed, *count, *first;
    } cases[] = {{"UP-1", "11 matches", "up-1"},
                 {"sqr", "20 matches", "active-0"},
                 {"norm_mul", "40 matches", "norm-0"},
                 {"7", "1 match", "up-1"}};
    show(case_layers(100));
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        view.pinned = (vw_item){0};
        snprintf(view.typed, sizeof view.typed, "%s", cases[i].typed);
        vw_view_search(&view, 1);
        assert_string_equal(view.notice, cases[i].count);
        assert_int_equal(view.pinned.index, tensor(cases[i].first));
        assert_true(vw_meet(view.panes.map, on_screen(box(cases[i].first))));
    }
}

static void a_late_finding_takes_over_unless_the_user_has_chosen(void **state)
{
    (void)state;
    case_write("late.uft", case_residual(4 * ROW, 2), 100, case_residual(ROW, 2));
    for (int navigated = 0; navigated < 2; navigated++) {
        case_open(&view, "late.uft");
        assert_true(view.document.checker && view.index == 0 && view.finding_count == 0);
        view.navigated = navigated;
        while (view.document.checker)
            vw_view_check(&view, 0);
        assert_int_equal(view.finding_count, 1);
        assert_int_equal(view.step.number, navigated ? 0 : 100);
    }
}

static void a_graph_beyond_the_check_is_checked_when_it_is_shown(void **state)
{
    (void)state;
    case_open(&view, case_write("late.uft", case_residual(4 * ROW, 2), 100, case_residual(ROW, 2)));
    vw_view_stop_checking(&view);
    for (uint64_t index = 99; index <= 100; index++) {
        vw_view_show_step(&view, index);
        assert_true(!view.document.checker && view.document.steps_checked == 16);
        assert_int_equal(view.finding_count, index == 100);
    }
}

static void a_race_with_the_graph_before_shows_in_any_graph(void **state)
{
    (void)state;
    mock_run *m = mock_start(8);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, 0, ROW / 4, 1);
    MOCK_RUN(m, "sqr_f32", "rw", x, mock_node(m, "y", UF_OP_SQR, ROW, x, NONE));
    mock_finish(m);
    m->step.event_count--;
    case_open(&view, case_write("unwaited.uft", m, 40, NULL));
    vw_view_show_step(&view, 30);
    assert_non_null(vw_view_highlight(&view));
    assert_true(vw_view_highlight(&view)->graph == 30 &&
                vw_view_highlight(&view)->finding->kind == UF_MISSING_BARRIER);
}

static void stored_indices_count_as_they_do_for_check(void **state)
{
    (void)state;
    enum { ROWS = 64 }; // too many to stay in their event
    static const int32_t indices[ROWS];
    mock_run *m = mock_start(8);
    int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, 4, ROWS);
    int32_t rows = mock_leaf(m, "rows", MOCK_WORK, 0, 4, ROWS);
    int32_t ids = mock_leaf(m, "ids", MOCK_WORK, ROW, ROWS, 1);
    mock_event(m, (uf_event){UF_EVENT_WRITE, .range = uf_tensor_range(&m->graph.tensors[ids]),
                             .data = {UF_BYTES_STORED, .bytes = indices}});
    for (int k = 0; k < 2; k++)
        MOCK_RUN(m, "set_rows_f32_i32", "rrw", rows, ids, mock_set_rows(m, rows, ids, cache));
    mock_finish(m);
    show(m);
    assert_int_equal(view.finding_count, 1);
}

static void a_finding_shows_in_each_graph_that_repeats_it(void **state)
{
    (void)state;
    case_open(&view, case_write("repeats.uft", case_residual(ROW, 2), 3, NULL));
    vw_view_show_step(&view, 2);
    assert_int_equal(vw_view_highlight(&view)->graph, 2);
    vw_view_show_highlight(&view, 0);
    assert_true(view.step.number == 0 && view.finding_count == 1);
}

static bool load(const char *json, uf_error *error)
{
    scratch_write("report.json", json, strlen(json));
    return vw_is_report("report.json") && vw_view_load_report(&view, "report.json", error);
}

static void a_report_brings_findings_and_errors(void **state)
{
    (void)state;
    uf_error error = {0};
    show(case_residual(ROW, 0));
    assert_ok(load("\xef\xbb\xbf\r\n{\"findings\": [{\"kind\": \"fusion-mismatch\", \"graph\": 0,"
                   "\"message\": \"m\", \"nodes\": [{\"index\": 1, \"op\": \"ADD\"}]}],\r\n"
                   "\"node_errors\": [{\"graph\": 0, \"index\": 1, \"fused\": 0.2},"
                   "{\"graph\": 0, \"index\": 99, \"fused\": 1}, {\"graph\": 7, \"index\": 0,"
                   "\"unfused\": 1}]}",
                   &error),
              &error);
    assert_int_equal(view.finding_count, 2);
    assert_int_equal(vw_view_highlight(&view)->finding->kind, UF_FUSION_MISMATCH);
    assert_true(view.errors[1].fused == 0.2 && view.errors[1].unfused < 0 &&
                view.errors[0].unfused < 0);

    assert_false(
        load("{\"findings\": [{\"kind\": \"crash\", \"nodes\": [{\"index\": 5}]}]}", &error));
    assert_contains(error.message, "nodes that graph 0 of this trace does not have");
    assert_false(load("{\"findings\": [", &error));
    assert_contains(error.message, "not the output of 'unfuse replay --json'");
    scratch_write("wide.json", "\xff\xfe{\0}", 6);
    assert_false(vw_view_load_report(&view, "wide.json", &error));
    assert_contains(error.message, "UTF-16");
    assert_int_equal(view.finding_count, 2);
}

static void a_mismatch_is_explained_by_its_cause(void **state)
{
    (void)state;
    uf_error error = {0};
    show(case_double_run());
    assert_ok(load("{\"findings\": [{\"kind\": \"fusion-mismatch\", \"cause\": \"c\","
                   "\"nodes\": [{\"index\": 3, \"op\": \"MUL_MAT\"}]}]}",
                   &error),
              &error);
    assert_int_equal(vw_view_highlight(&view)->finding->kind, UF_FUSION_MISMATCH);
    assert_contains(arrlast(view.explanation.callouts).text, "does MUL_MAT again");
}

static void callouts_find_free_places(void **state)
{
    (void)state;
    vw_labels labels = {0};
    vw_rect room = {0, 0, 600, 300}, place;
    int placed = 0;
    while (vw_labels_beside(&labels, room, (vw_point){300, 150}, (vw_point){150, 40}, &place)) {
        assert_true(vw_holds(room, place) && !vw_contains(place, (vw_point){300, 150}));
        for (int i = 0; i < placed; i++)
            assert_false(vw_meet(labels.taken[i], place));
        placed++;
    }
    assert_in_range(placed, 12, 28);
    vw_labels_free(&labels);
}

static int leave(void **state)
{
    vw_view_close(&view);
    return scratch_leave(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(harm_lies_where_the_extension_meets_the_output),
        cmocka_unit_test(it_opens_fitted_on_the_first_finding),
        cmocka_unit_test(each_overlap_is_in_the_layer_of_its_class),
        cmocka_unit_test(a_tiny_tensor_shows_beside_a_huge_one),
        cmocka_unit_test(the_linear_scale_is_to_scale),
        cmocka_unit_test(the_linear_scale_closes_in_on_a_finding),
        cmocka_unit_test(the_axes_keep_order_and_can_be_read_back),
        cmocka_unit_test(a_strided_overlap_has_only_its_rows),
        cmocka_unit_test(an_elided_copy_is_an_arrow_from_its_writer),
        cmocka_unit_test(both_commands_of_a_double_run_lie_under_its_nodes),
        cmocka_unit_test(a_race_lies_where_its_upload_is_pending),
        cmocka_unit_test(flipping_keeps_the_camera_and_every_box),
        cmocka_unit_test(zooming_holds_the_anchor_and_stays_in_the_world),
        cmocka_unit_test(an_address_leads_to_its_writers_and_readers),
        cmocka_unit_test(search_finds_names_ops_and_kernels),
        cmocka_unit_test(a_late_finding_takes_over_unless_the_user_has_chosen),
        cmocka_unit_test(a_graph_beyond_the_check_is_checked_when_it_is_shown),
        cmocka_unit_test(a_race_with_the_graph_before_shows_in_any_graph),
        cmocka_unit_test(stored_indices_count_as_they_do_for_check),
        cmocka_unit_test(a_finding_shows_in_each_graph_that_repeats_it),
        cmocka_unit_test(a_report_brings_findings_and_errors),
        cmocka_unit_test(a_mismatch_is_explained_by_its_cause),
        cmocka_unit_test(callouts_find_free_places),
    };
    return cmocka_run_group_tests(tests, scratch_enter, leave);
}

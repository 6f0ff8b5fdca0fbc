// The builtin planner's fusions: that they fire where they may, and compute what the graph says.
#include "core/base/containers.h"
#include "kernels/variants.h"
#include "replay/engines/builtin/builtin.h"
#include "tests/support/fusion_cases.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

static struct {
    uf_engine *builtin, *reference;
    uf_planner *planner;
    uf_error error;
    small_graph g;
} test;

#define OK(call) assert_ok(call, &test.error)
#define G (&test.g)

static int set_up(void **state)
{
    (void)state;
    uf_engine_setup setup = {.options = &(uf_replay_options){0}};
    test.reference = uf_reference_engine_open(&setup, &test.error);
    test.builtin = uf_builtin_engine_open(&setup, &test.error);
    OK(test.reference && test.builtin);
    test.planner = uf_builtin_planner(test.builtin);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    small_free(G);
    test.builtin->calls->close(test.builtin);
    test.reference->calls->close(test.reference);
    return 0;
}

static uf_tensor *made(const char *name)
{
    uf_tensor *tensor = test.g.made;
    while (strcmp(tensor->name, name) != 0)
        tensor++;
    return tensor;
}

// The largest difference from the reference.
static double deviation(small_runner *run)
{
    double *expected = small_run(G, test.reference, NULL, &test.error);
    double *got = small_run(G, test.builtin, run, &test.error), worst = 0, size = 0;
    OK(expected && got);
    for (size_t i = 0; i < arrlenu(got); i++) {
        worst = isnan(got[i]) ? INFINITY : fmax(worst, fabs(got[i] - expected[i]));
        size = fmax(size, fabs(expected[i]));
    }
    assert_true(size > 0.01);
    arrfree(expected);
    arrfree(got);
    return worst;
}

// The kernels in order, with '|' for a barrier.
static const char *plan(void)
{
    uf_slice slice = small_finish(G);
    uf_command_list command_list = {0};
    OK(uf_planner_plan(test.planner, &slice, &command_list, &test.error));
    const char *text = "";
    for (size_t i = 0; i < arrlenu(command_list.served); i++)
        text = uf_arena_printf(&test.g.arena, "%s%s%s", text, i ? " " : "",
                               command_list.served[i].kernel ? command_list.served[i].kernel : "|");
    uf_command_list_free(&command_list);
    return text;
}

// Both end the graph.
static void assert_runs_as(const char *kernels)
{
    assert_string_equal(plan(), kernels);
    assert_true(deviation(NULL) < 1e-5);
    small_free(G);
}

static void assert_elides(bool elided)
{
    assert_int_equal(strstr(plan(), "+cpy") != NULL, elided);
    assert_true(deviation(NULL) < 1e-5);
    small_free(G);
}

static void the_signed_transform_fuses_or_falls_back(void **state)
{
    (void)state;
    for (int64_t tokens = 1; tokens <= 5; tokens += 2)
        for (int overlap = 0; overlap < 2; overlap++) {
            case_hadamard(G, 64, 128, tokens, overlap);
            assert_string_equal(plan(), overlap ? "neg | mul | fwht_f32" : "neg | fwht_signed_f32");
            assert_true(deviation(NULL) <= 2.4e-7);
            for (int place = 0; place < 2; place++) {
                double off = deviation(place ? stray_transform_to_mul : stray_transform_to_product);
                assert_true(overlap ? off > 0.5 : off <= 2.4e-7);
            }
            small_free(G);
        }
    for (int64_t width = 64; width <= 512; width *= 2)
        for (int overlap = 0; overlap < 2; overlap++) {
            case_hadamard(G, width, 3 * width, 3, overlap);
            assert_runs_as(overlap ? "neg | mul | fwht_f32" : "neg | fwht_signed_f32");
        }
}

static void a_product_without_the_hint_is_no_transform(void **state)
{
    (void)state;
    case_hadamard(G, 64, 128, 1, false);
    made("y")->params[1] = 0;
    assert_runs_as("neg | mul | mul_mat");
}

static void the_delta_net_takes_in_its_sigmoid(void **state)
{
    (void)state;
    static const struct {
        int64_t size, tokens, sequences, repeat;
        bool permuted;
    } cases[] = {{128, 1, 1, 1, false}, {64, 1, 2, 1, false}, {64, 4, 1, 1, false},
                 {64, 4, 2, 1, false},  {32, 4, 2, 2, false}, {64, 4, 2, 1, true},
                 {64, 4, 1, 1, true},   {32, 70, 3, 2, true}};
    for (size_t i = 0; i < UF_COUNT(cases); i++)
        for (int form = 0; form < 6; form++) {
            case_delta_net(G, (net_shape){cases[i].size, cases[i].tokens, cases[i].sequences,
                                          cases[i].repeat, cases[i].permuted, form % 2,
                                          .snapshots = form < 2 ? 1 : 3, form >= 4});
            assert_runs_as("sigmoid+gated_delta_net");
        }
}

static const net_shape small_net = {32, .tokens = 4, .sequences = 2, .repeat = 2, .snapshots = 3};

static void the_state_copy_is_elided(void **state)
{
    (void)state;
    for (int form = 0; form < 4; form++) {
        net_shape shape = small_net;
        shape.snapshots = form % 2 ? 3 : 1;
        shape.newest_first = form >= 2;
        case_state_copy(G, shape, COPY_PLAIN, 3);
        assert_runs_as("gated_delta_net+cpy | silu");
    }
    case_state_copy(G, small_net, COPY_AFTER_SIGMOID, 4);
    assert_runs_as("sigmoid+gated_delta_net+cpy neg | silu");
    case_state_copy(G, small_net, COPY_CACHE_READ_AFTER, 3);
    assert_runs_as("gated_delta_net+cpy | sqr silu");
    for (int distance = 8; distance <= 9; distance++) {
        case_state_copy(G, small_net, COPY_PLAIN, distance);
        assert_int_equal(small_find((small_finish(G), G), "saved") - small_find(G, "net"),
                         distance);
        assert_elides(distance == 8);
    }
}

static void the_state_copy_stays_where_eliding_would_show(void **state)
{
    (void)state;
    static const copy_twist twists[] = {COPY_CACHE_READ_BETWEEN, COPY_CACHE_WRITTEN_BETWEEN,
                                        COPY_VIEW_INTO_TAIL, COPY_PART_OF_TAIL};
    for (size_t i = 0; i < UF_COUNT(twists); i++) {
        case_state_copy(G, small_net, twists[i], 6);
        if (twists[i] == COPY_CACHE_READ_BETWEEN || twists[i] == COPY_VIEW_INTO_TAIL)
            assert_true(deviation(elide_regardless) > 0.05);
        assert_elides(false);
    }
    static const char *const holders[] = {"net", "new_state", "saved"};
    for (size_t i = 0; i < 2 * UF_COUNT(holders) - 1; i++) {
        case_state_copy(G, small_net, COPY_PLAIN, 5);
        made(holders[i / 2])->flags |= i % 2 ? 0 : UF_FLAG_OUTPUT;
        made(holders[i / 2])->uses += (int32_t)i % 2; // a reader in another graph or backend
        assert_elides(false);
    }
    net_shape few_tokens = small_net;
    few_tokens.tokens = 2;
    case_state_copy(G, few_tokens, COPY_PLAIN, 5);
    assert_elides(false);
}

static void adds_run_eight_at_a_time(void **state)
{
    (void)state;
    case_add_chain(G, DIMS(64, 5, 4, 3), 1);
    assert_runs_as("add");
    case_add_chain(G, DIMS(64, 5, 4, 3), 3);
    assert_runs_as("add+add+add");
    case_add_chain(G, DIMS(64, 5, 4, 3), 10);
    assert_runs_as("add+add+add+add+add+add+add+add | add+add");
    case_add_chain(G, DIMS(64, 5, 4, 3), 5);
    small_result(G, made("sum2"), true);
    assert_runs_as("add+add | add+add+add");
}

static void norms_take_in_their_weights(void **state)
{
    (void)state;
    static const float epsilons[] = {0, 1e-6F, 1e-4F, 0.1F, 1};
    for (size_t i = 0; i < 2 * UF_COUNT(epsilons); i++) {
        case_norm(G, DIMS(64, 5, 4, 3), epsilons[i / 2], i % 2);
        assert_runs_as(i % 2 ? "rms_norm+mul+add" : "rms_norm+mul");
    }
    case_norm(G, DIMS(64, 5, 4, 3), 0, true);
    made("scaled")->uses++;
    assert_runs_as("rms_norm+mul | add");
}

static void one_guard_serves_every_fusion(void **state)
{
    (void)state;
    case_residual(G, UF_TYPE_F32, 256, UF_MOST_SINGLE_COLUMNS + 1);
    assert_runs_as("mul_mat | add");
    for (int64_t tokens = 1; tokens <= UF_MOST_SINGLE_COLUMNS; tokens *= UF_MOST_SINGLE_COLUMNS) {
        case_residual(G, UF_TYPE_F32, 256, tokens);
        assert_runs_as("mul_mat+add");
        case_residual(G, UF_TYPE_F32, 256, tokens);
        made("sum")->offset = made("x")->offset; // a leaf is no exception
        assert_runs_as("mul_mat | add");
    }
    for (uint64_t shift = 0; shift <= SMALL_ALIGNMENT; shift += SMALL_ALIGNMENT) {
        case_norm(G, DIMS(64, 5, 4, 3), 0, false);
        made("norm")->offset = made("scaled")->offset;
        made("scaled")->offset = made("x")->offset + shift;
        assert_runs_as(shift ? "rms_norm | mul" : "rms_norm+mul");
    }
    case_add_chain(G, DIMS(64, 5, 4, 3), 2);
    made("sum2")->offset = made("term1")->offset;
    assert_runs_as("add+add");
    case_delta_net(G, small_net);
    made("raw_beta")->offset = made("net")->offset;
    assert_runs_as("sigmoid | gated_delta_net");
}

static void without(const char *name)
{
    test.planner->fusion_options.disabled = 0;
    OK(uf_builtin_fusions_parse((const char *[]){name, NULL},
                                &test.planner->fusion_options.disabled, &test.error));
}

static void each_fusion_has_its_switch(void **state)
{
    (void)state;
    without("gdn_state_copy");
    case_state_copy(G, small_net, COPY_AFTER_SIGMOID, 3);
    assert_runs_as("sigmoid+gated_delta_net | cpy silu");
    without("GDN-beta-sigmoid");
    case_state_copy(G, small_net, COPY_AFTER_SIGMOID, 3);
    assert_runs_as("sigmoid | gated_delta_net+cpy | silu");
    without("rms_norm+mul+add");
    case_norm(G, DIMS(64, 5), 0, true);
    assert_runs_as("rms_norm+mul | add");
    without("all");
    case_hadamard(G, 64, 128, 1, false);
    case_add_chain(G, DIMS(64), 2);
    assert_runs_as("neg | mul | fwht_f32 add | add");
    without(NULL);

    assert_false(
        uf_builtin_fusions_parse((const char *[]){"rms_norm", NULL}, &(uint32_t){0}, &test.error));
    assert_int_equal(test.error.status, UF_BAD_INPUT);
    assert_non_null(strstr(test.error.message, "RMS_NORM+MUL, MUL_MAT+ADD"));
}

static void an_engine_reports_counts_and_times(void **state)
{
    (void)state;
    uf_report report = {0};
    uf_replay_options options = {.unfused_nodes = (int32_t[]){5}, .unfused_node_count = 1};
    uf_engine *engine = uf_builtin_engine_open(
        &(uf_engine_setup){&options, .timestamps = true, .report = &report}, &test.error);
    case_hadamard(G, 64, 128, 1, true);
    case_norm(G, DIMS(64, 5), 0, true);
    uf_slice slice = small_finish(G);
    assert_int_equal(small_find(G, "scaled"), 5);
    test.g.graph.hash = 1;
    uf_timing *times = NULL;
    OK(engine && small_load(G, engine, &test.error) && uf_engine_run(engine, &slice, &test.error) &&
       uf_engine_run(engine, &slice, &test.error) &&
       engine->calls->take_times(engine, &times, &test.error));
    assert_int_equal(arrlenu(times), 2 * 5);
    assert_string_equal(times[8].kernel, "rms_norm+mul");
    assert_true(times[8].first == 4 && times[8].count == 2 && times[8].seconds > 0);
    arrfree(times);
    engine->calls->close(engine);
    assert_string_equal(
        report.notes[0],
        "fusions of the builtin engine: MUL+RESHAPE+MUL_MAT 0 (2 blocked), RMS_NORM+MUL 2");
    uf_report_free(&report);
    small_free(G);
}

static void variant_bits_are_read_from_the_shader(void **state)
{
    (void)state;
    uf_arena *arena = &test.g.arena;
    const uf_swap none = {0};
    const uf_variants *list = uf_list_variants(arena, &none);
    assert_string_equal(list->kernel, "flash_attn_ext");
    assert_true(list->bit_count == 3 && !list[1].kernel);
    assert_string_equal(list->bits[1], "vector_multiply_add");

    static const char *const wrong[] = {"flash_attn_ext", "flash_attn_ext=8", "flash_attn_ext=-1",
                                        "flash_attn_ext=1x", "add=0"};
    const char *kernel;
    uint32_t mask;
    for (size_t i = 0; i < UF_COUNT(wrong); i++)
        assert_false(uf_variant_parse(arena, wrong[i], &none, &kernel, &mask, &test.error));
    OK(uf_variant_parse(arena, "FLASH_ATTN_EXT=0x5", &none, &kernel, &mask, &test.error));
    assert_int_equal(mask, 5);
    small_free(G);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_signed_transform_fuses_or_falls_back),
        cmocka_unit_test(a_product_without_the_hint_is_no_transform),
        cmocka_unit_test(the_delta_net_takes_in_its_sigmoid),
        cmocka_unit_test(the_state_copy_is_elided),
        cmocka_unit_test(the_state_copy_stays_where_eliding_would_show),
        cmocka_unit_test(adds_run_eight_at_a_time),
        cmocka_unit_test(norms_take_in_their_weights),
        cmocka_unit_test(one_guard_serves_every_fusion),
        cmocka_unit_test(each_fusion_has_its_switch),
        cmocka_unit_test(an_engine_reports_counts_and_times),
        cmocka_unit_test(variant_bits_are_read_from_the_shader),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

// The statistics of timing, on seeded numbers.
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "replay/tools/timing/measure.h"
#include "tests/support/testing.h"

#include <math.h>

// Every tenth run is interrupted, and takes up to five times as long.
static uf_measure noisy(uint64_t *random, double seconds, double noise)
{
    uf_measure measure = {0};
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++) {
            double pause = uf_random(random) % 10 ? 0 : 4 * fabs(uf_random_unit(random));
            measure.runs[round][run] = seconds * (1 + noise * uf_random_unit(random) + pause);
        }
    return measure;
}

static int count_slower(int trials, double before, double after, double noise)
{
    uint64_t random = 1;
    int slower = 0;
    for (int i = 0; i < trials; i++) {
        uf_measure a = noisy(&random, before, noise), b = noisy(&random, after, noise);
        slower += uf_is_slower(&a, &b);
    }
    return slower;
}

static void noise_is_no_slowdown(void **state)
{
    (void)state;
    assert_int_equal(count_slower(10000, 1e-3, 1e-3, 0.5), 0);
    assert_int_equal(count_slower(1000, 1e-3, 1.03e-3, 0.001), 0);
    assert_int_equal(count_slower(1000, 1e-3, 0.5e-3, 0.1), 0);
}

static void a_real_slowdown_shows_through_noise(void **state)
{
    (void)state;
    assert_in_range(count_slower(1000, 1e-3, 2e-3, 0.2), 850, 1000);
}

static void one_bad_round_is_no_slowdown(void **state)
{
    (void)state;
    uint64_t random = 1;
    uf_measure a = noisy(&random, 1e-3, 0.01), b = a;
    for (int run = 0; run < UF_TIME_RUNS; run++)
        b.runs[0][run] *= 10;
    assert_false(uf_is_slower(&a, &b));
}

static uf_measure scaled(uf_measure measure, double factor)
{
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++)
            measure.runs[round][run] *= factor;
    return measure;
}

static void the_smallest_slowdown_is_seen_and_a_smaller_one_is_not(void **state)
{
    (void)state;
    uint64_t random = 1;
    uf_measure quiet = noisy(&random, 1e-3, 0.01), loud = noisy(&random, 1e-3, 0.6);
    uf_measure brief = scaled(quiet, 1e-3);
    const uf_measure *all[] = {&quiet, &loud, &brief};
    double least[UF_COUNT(all)];
    for (size_t i = 0; i < UF_COUNT(all); i++) {
        // How much slower the other side really is has no bearing.
        uf_measure other = scaled(*all[i], 3);
        least[i] = uf_smallest_slowdown(all[i], &other);
        uf_measure above = scaled(*all[i], 1.001 + least[i]),
                   below = scaled(*all[i], 0.999 + least[i]);
        assert_true(uf_is_slower(all[i], &above) && !uf_is_slower(all[i], &below));
    }
    assert_true(least[0] < 0.11 && least[1] > 0.3 && least[2] > 0.49);
    assert_true(uf_noise(&quiet) < 0.01 && uf_noise(&loud) > 0.2);
    assert_true(isinf(uf_smallest_slowdown(&quiet, &(uf_measure){0})));
}

static void dispatch(uf_measure **list, const char *kernel, int32_t first, int32_t count,
                     double seconds)
{
    uf_measure one = {.graph = 3, .name = kernel, .dispatches = 1, .first = first, .count = count};
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++)
            one.runs[round][run] = seconds;
    arrput(*list, one);
}

static void fusions_are_set_against_their_own_nodes(void **state)
{
    (void)state;
    static const uf_op ops[] = {UF_OP_RMS_NORM, UF_OP_VIEW, UF_OP_MUL, UF_OP_MUL};
    uf_tensor nodes[UF_COUNT(ops)];
    for (size_t i = 0; i < UF_COUNT(ops); i++) {
        nodes[i] = uf_tensor_make(ops[i], UF_TYPE_F32, 8, 1, 1, 1);
        nodes[i].flags = UF_FLAG_COMPUTE;
    }
    uf_measure *sides[2] = {0};
    dispatch(&sides[0], "norm_mul", 0, 3, 5);
    dispatch(&sides[0], "mul", 3, 1, 16);
    dispatch(&sides[1], "norm", 0, 1, 4);
    dispatch(&sides[1], "mul", 2, 1, 2);
    dispatch(&sides[1], "mul", 3, 1, 16);
    uf_arena arena = {0};
    uf_profile profiles[2] = {0};
    uf_add_graph(&arena, 3, &(uf_graph){nodes, 4, 4, NULL, 0}, sides, profiles, 2);

    const uf_measure *fused = uf_find_measure(profiles[0].groups, 3, "RMS_NORM+MUL");
    const uf_measure *apart = uf_find_measure(profiles[1].groups, 3, "RMS_NORM+MUL");
    assert_true(fused && fused->fused && fused->median == 5);
    assert_true(apart && !apart->fused && apart->median == 6 && apart->dispatches == 2);
    assert_string_equal(profiles[1].kernels.items[0].name, "mul");
    assert_true(profiles[1].kernels.items[0].median == 18 && profiles[1].total.median == 22);
    arrfree(sides[0]);
    arrfree(sides[1]);
    uf_arena_free(&arena);
}

static uf_tensor node(uf_op op, int64_t width, int64_t height, int32_t a, int32_t b)
{
    uf_tensor made = uf_tensor_make(op, UF_TYPE_F32, width, height, 1, 1);
    made.flags = UF_FLAG_COMPUTE;
    made.src[0] = a;
    made.src[1] = b;
    return made;
}

static void assert_shape(const uf_profile *profile, const char *kernel, const char *name,
                         const double seconds_bytes_operations[3])
{
    const uf_measure *found =
        uf_counterpart(profile->shapes, &(uf_measure){.graph = 3, .name = name, .kernel = kernel});
    assert_non_null(found);
    assert_int_equal(found->median, seconds_bytes_operations[0]);
    assert_int_equal(found->bytes, seconds_bytes_operations[1]);
    assert_int_equal(found->operations, seconds_bytes_operations[2]);
}

static void a_kernel_is_split_by_shape_and_type_with_its_work(void **state)
{
    (void)state;
    enum { NODES = 6, Q8 = NODES, F16, X, BIAS, IDS };
    uf_tensor tensors[] = {
        node(UF_OP_MUL_MAT, 10, 1, Q8, X),
        node(UF_OP_MUL_MAT, 10, 1, Q8, X),
        node(UF_OP_MUL_MAT, 10, 1, F16, X),
        node(UF_OP_MUL_MAT, 10, 1, Q8, X),
        node(UF_OP_ADD, 10, 1, 3, BIAS),
        node(UF_OP_GET_ROWS, 64, 2, Q8, IDS),
        uf_tensor_make(UF_OP_NONE, UF_TYPE_Q8_0, 64, 10, 1, 1),
        uf_tensor_make(UF_OP_NONE, UF_TYPE_F16, 64, 10, 1, 1),
        uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 64, 1, 1, 1),
        uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 10, 1, 1, 1),
        uf_tensor_make(UF_OP_NONE, UF_TYPE_I32, 2, 1, 1, 1),
    };
    uf_measure *side = NULL;
    dispatch(&side, "quantize_q8_1", 0, 1, 1);
    dispatch(&side, "product", 0, 1, 2);
    dispatch(&side, "product", 1, 1, 4);
    dispatch(&side, "product", 2, 1, 8);
    dispatch(&side, "product", 2, 1, 16);
    dispatch(&side, "product", 3, 2, 32);
    dispatch(&side, "rows", 5, 1, 64);
    dispatch(&side, "rows", -1, 0, 128);
    uf_arena arena = {0};
    uf_profile p = {0};
    uf_add_graph(&arena, 3, &(uf_graph){tensors, UF_COUNT(tensors), NODES, NULL, 0}, &side, &p, 1);

    const char *plain = "MUL_MAT q8_0[64,10] f32[64] -> f32[10]";
    assert_int_equal(p.shapes.count, 6);
    assert_shape(&p, "quantize_q8_1", plain, (double[]){1, 0, 0});
    assert_shape(&p, "product", plain, (double[]){6, 2 * (680 + 256 + 40), 2 * 1280});
    assert_shape(&p, "product", "MUL_MAT f16[64,10] f32[64] -> f32[10]",
                 (double[]){24, 1280 + 256 + 40, 1280});
    assert_shape(&p, "product", "MUL_MAT+ADD q8_0[64,10] f32[64] f32[10] -> f32[10]",
                 (double[]){32, 680 + 256 + 40 + 40, 1280});
    assert_shape(&p, "rows", "GET_ROWS q8_0[64,10] i32[2] -> f32[64,2]",
                 (double[]){64, 136 + 8 + 512, 0});
    assert_shape(&p, "rows", "for no known node", (double[]){128, 0, 0});
    arrfree(side);
    uf_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_no_slowdown),
        cmocka_unit_test(a_real_slowdown_shows_through_noise),
        cmocka_unit_test(one_bad_round_is_no_slowdown),
        cmocka_unit_test(the_smallest_slowdown_is_seen_and_a_smaller_one_is_not),
        cmocka_unit_test(fusions_are_set_against_their_own_nodes),
        cmocka_unit_test(a_kernel_is_split_by_shape_and_type_with_its_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

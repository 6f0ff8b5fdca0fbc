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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_no_slowdown),
        cmocka_unit_test(a_real_slowdown_shows_through_noise),
        cmocka_unit_test(one_bad_round_is_no_slowdown),
        cmocka_unit_test(fusions_are_set_against_their_own_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

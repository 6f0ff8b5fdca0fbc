#include "core/base/hash.h"
#include "core/graph/compare.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 1024, HEIGHT = 256, COUNT = WIDTH * HEIGHT };

static const uf_tolerance product = {5e-4, 0};
static float got[COUNT], expected[COUNT], before[COUNT];

static uf_tensor fill(double noise)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        expected[i] = (float)uf_random_unit(&seed);
        got[i] = expected[i] + (float)(noise * uf_random_unit(&seed));
    }
    return uf_tensor_make(UF_OP_MUL_MAT, UF_TYPE_F32, WIDTH, HEIGHT, 1, 1);
}

static void rounding_is_no_fault(void **state)
{
    (void)state;
    uf_tensor tensor = fill(0.01);
    uf_difference d = uf_compare(&tensor, got, expected, NULL, product);
    assert_true(fabs(d.nmse / 1e-4 - 1) < 0.05);
    assert_true(d.informative);
    assert_false(uf_exceeds(&d, product, NULL));
}

static void tiny_errors_measure_the_same_under_any_tolerance(void **state)
{
    (void)state;
    uf_tensor tensor = fill(1e-6);
    for (size_t i = 0; i < COUNT; i++)
        before[i] = i % 3 ? 0 : (got[i] = expected[i]);
    for (int spoiled = 0; spoiled < 2; spoiled++) {
        got[1] = spoiled ? NAN : got[1];
        uf_difference loose = uf_compare(&tensor, got, expected, before, product);
        uf_difference strict = uf_compare(&tensor, got, expected, before, (uf_tolerance){0});
        assert_true(loose.nmse == strict.nmse || fabs(loose.nmse / strict.nmse - 1) < 1e-9);
        assert_true(loose.largest == strict.largest && loose.peak >= strict.peak);
        assert_int_equal(loose.compared, strict.compared);
        assert_int_equal(uf_exceeds(&loose, product, NULL), spoiled);
    }
}

static void one_wrong_element_among_many_is_a_fault(void **state)
{
    (void)state;
    uf_tensor tensor = fill(0.01);
    got[70000] = expected[70000] + 1;
    uf_difference d = uf_compare(&tensor, got, expected, NULL, product);
    assert_true(d.nmse < product.nmse);
    assert_true(uf_exceeds(&d, product, NULL));
    assert_int_equal(d.wrong, 1);
    assert_int_equal(d.worst, 70000);
}

static void noise_that_the_maths_magnifies_is_no_fault(void **state)
{
    (void)state;
    uf_tensor tensor = fill(0.1);
    uf_difference d = uf_compare(&tensor, got, expected, NULL, product);
    uf_difference slight = {.nmse = d.nmse / 100, .peak = d.peak / 100};
    assert_false(uf_exceeds(&d, product, &d));
    assert_true(uf_exceeds(&d, product, &slight));
}

static void unwritten_rows_do_not_dilute_a_wrong_one(void **state)
{
    (void)state;
    uf_tensor tensor = fill(0);
    memcpy(before, expected, sizeof before);
    for (size_t i = 0; i < WIDTH; i++) {
        expected[i] = 2;
        got[i] = 2.2F;
    }
    uf_difference d = uf_compare(&tensor, got, expected, before, product);
    assert_int_equal(d.compared, WIDTH);
    assert_true(fabs(d.nmse - 0.01) < 1e-5);
}

static void only_a_finite_expectation_proves_anything(void **state)
{
    (void)state;
    uf_tensor tensor = uf_tensor_make(UF_OP_ADD, UF_TYPE_F32, 2, 1, 1, 1);
    const float numbers[] = {1, 2}, broken[] = {NAN, INFINITY}, zeros[] = {0, 0};
    uf_difference d = uf_compare(&tensor, broken, numbers, NULL, product);
    assert_true(isinf(d.nmse) && uf_exceeds(&d, product, NULL));
    d = uf_compare(&tensor, numbers, broken, NULL, product);
    assert_false(d.informative || uf_exceeds(&d, product, NULL));
    d = uf_compare(&tensor, zeros, zeros, NULL, product);
    assert_false(d.informative || uf_exceeds(&d, product, NULL));
}

static void a_mask_must_come_through(void **state)
{
    (void)state;
    uf_tensor tensor = uf_tensor_make(UF_OP_DIAG_MASK_INF, UF_TYPE_F32, 2, 1, 1, 1);
    const float masked[] = {1, -INFINITY}, saturated[] = {1, -65504}, lost[] = {1, 2};
    uf_difference d = uf_compare(&tensor, masked, masked, NULL, product);
    assert_true(d.informative && !uf_exceeds(&d, product, NULL));
    d = uf_compare(&tensor, saturated, masked, NULL, product);
    assert_false(uf_exceeds(&d, product, NULL));
    d = uf_compare(&tensor, lost, masked, lost, product);
    assert_true(uf_exceeds(&d, product, NULL));
    assert_int_equal(d.wrong, 1);
    assert_int_equal(d.worst, 1);
}

static bool picks_are_wrong(int32_t first, int32_t second, bool ordered)
{
    uf_tensor source = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 4, 1, 1, 1);
    uf_tensor indices = uf_tensor_make(UF_OP_TOP_K, UF_TYPE_I32, 2, 1, 1, 1);
    const float values[] = {0.5F, 0.9F, 0.5F, 0.1F};
    const int32_t picks[] = {first, second}, right[] = {1, 0};
    uf_difference d = uf_compare_picks(&indices, picks, right, &source, values, ordered, product);
    return uf_exceeds(&d, product, NULL);
}

static void the_other_side_of_a_tie_is_no_fault(void **state)
{
    (void)state;
    assert_false(picks_are_wrong(1, 2, true));
    assert_false(picks_are_wrong(2, 1, false));
    assert_true(picks_are_wrong(2, 1, true));
    assert_true(picks_are_wrong(1, 3, false));
    assert_true(picks_are_wrong(1, 1, false));
    assert_true(picks_are_wrong(1, 4, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_is_no_fault),
        cmocka_unit_test(tiny_errors_measure_the_same_under_any_tolerance),
        cmocka_unit_test(one_wrong_element_among_many_is_a_fault),
        cmocka_unit_test(noise_that_the_maths_magnifies_is_no_fault),
        cmocka_unit_test(unwritten_rows_do_not_dilute_a_wrong_one),
        cmocka_unit_test(only_a_finite_expectation_proves_anything),
        cmocka_unit_test(a_mask_must_come_through),
        cmocka_unit_test(the_other_side_of_a_tie_is_no_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

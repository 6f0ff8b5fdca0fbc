// The shortcut for large products must clear a right result and never a wrong one.
#include "core/base/hash.h"
#include "core/graph/compare.h"
#include "replay/worker/compare/node_runner.h"
#include "tests/support/testing.h"

enum { DEPTH = 1024, ROWS = 1024, COLUMNS = 200 };

static const uint8_t *random_floats(uf_arena *arena, const uf_tensor *tensor, uint64_t seed)
{
    float *values = UF_NEW(arena, float, uf_elements(tensor));
    for (uint64_t i = 0; i < uf_elements(tensor); i++)
        values[i] = (float)uf_random_unit(&seed);
    return (const uint8_t *)values;
}

static uf_difference folded_difference(uf_arena *arena, const uf_isolated_node *s,
                                       const uint8_t *result)
{
    uf_error error = {0};
    const uf_isolated_node *folded = uf_fold_product(arena, s, &result);
    assert_ok(folded, &error);
    assert_int_equal(folded->tensors[0].ne[1], 7);
    const uint8_t *expected = uf_node_runner_reference(arena, &(uf_node_runner){0}, folded, &error);
    assert_ok(expected, &error);
    return uf_compare(&folded->tensors[0], result, expected, NULL, (uf_tolerance){5e-4, 0});
}

static void a_wrong_element_shows_in_the_folded_product(void **state)
{
    (void)state;
    uf_arena arena = {0};
    uf_error error = {0};
    uf_isolated_node plain = {.graph = {.tensor_count = 3, .node_count = 1}};
    plain.tensors[0] = uf_tensor_make(UF_OP_MUL_MAT, UF_TYPE_F32, ROWS, COLUMNS, 1, 1);
    plain.tensors[1] = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, DEPTH, ROWS, 1, 1);
    plain.tensors[2] = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, DEPTH, COLUMNS, 1, 1);
    plain.tensors[0].src[0] = 1;
    plain.tensors[0].src[1] = 2;
    for (int i = 0; i < 3; i++)
        plain.data[i] = random_floats(&arena, &plain.tensors[i], (uint64_t)i << 32);
    const uf_isolated_node *s = uf_isolated_node_copy(&arena, &plain);
    uint8_t *result = uf_node_runner_reference(&arena, &(uf_node_runner){0}, s, &error);
    assert_ok(result, &error);
    assert_true(folded_difference(&arena, s, result).nmse < 1e-10);

    // As large as a typical element, in the last and shorter block of columns.
    ((float *)result)[199 * ROWS + 5] += 10;
    uf_difference d = folded_difference(&arena, s, result);
    assert_int_equal(d.worst, 6 * ROWS + 5);
    d.peak *= UF_FOLDED_COLUMNS;
    assert_true(uf_exceeds(&d, (uf_tolerance){5e-4, 0}, NULL));
    uf_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_element_shows_in_the_folded_product),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

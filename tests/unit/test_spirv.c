#include "core/base/alloc.h"
#include "core/trace/spirv.h"
#include "tests/support/testing.h"

#define OP(code, ...)                                                                              \
    (uint32_t)(UF_COUNT(((uint32_t[]){0, __VA_ARGS__})) << 16 | (code)), __VA_ARGS__
#define BINDING(id, number) OP(71, id, 33, number)
#define VARIABLE(type, id) OP(32, (id) + 20, 12, type), OP(59, (id) + 20, id, 12)

enum { NON_WRITABLE = 24, NON_READABLE = 25 };
enum { PLAIN = 1, READ_ONLY, WRITE_ONLY, HALF_READ_ONLY, ARRAY };

// clang-format off
static const uint32_t module[] = {
    0x07230203, 0x00010300, 0, 64, 0,
    OP(17, 5347),
    OP(72, READ_ONLY, 0, NON_WRITABLE),
    OP(72, WRITE_ONLY, 0, NON_READABLE),
    OP(72, HALF_READ_ONLY, 0, NON_WRITABLE),
    BINDING(10, 0), BINDING(11, 1), BINDING(12, 2), BINDING(13, 2), BINDING(14, 3), BINDING(15, 4),
    OP(71, 15, NON_WRITABLE), BINDING(16, 30), BINDING(17, 5), OP(71, 17, 34, 1),
    OP(30, PLAIN, 9), OP(30, READ_ONLY, 9), OP(30, WRITE_ONLY, 9), OP(30, HALF_READ_ONLY, 9, 9),
    OP(29, ARRAY, READ_ONLY),
    VARIABLE(READ_ONLY, 10), VARIABLE(WRITE_ONLY, 11), VARIABLE(READ_ONLY, 12),
    VARIABLE(WRITE_ONLY, 13), VARIABLE(HALF_READ_ONLY, 14), VARIABLE(PLAIN, 15),
    VARIABLE(ARRAY, 16), VARIABLE(PLAIN, 17),
};
// clang-format on

static void masks_follow_the_decorations(void **state)
{
    (void)state;
    uf_spirv_access access;
    assert_true(uf_spirv_scan(module, sizeof module, &access));
    assert_int_equal(access.declared, 0xc000001f);
    assert_int_equal(access.readable, 0xc000001d);
    assert_int_equal(access.writable, 0x0000000e);
    assert_true(access.other_bindings);
    assert_false(access.other_addresses); // the capability alone is no use of one
}

static void an_address_made_from_a_number_is_seen(void **state)
{
    (void)state;
    enum { POINTER = 2, TYPE_POINTER = 32, CONVERT_U_TO_PTR = 120, PHYSICAL = 5349 };
    const uint32_t code[] = {0x07230203,
                             0x00010300,
                             0,
                             64,
                             0,
                             OP(17, 5347),
                             OP(TYPE_POINTER, POINTER, PHYSICAL, PLAIN),
                             OP(CONVERT_U_TO_PTR, POINTER, 3, 4)};
    uf_spirv_access access;
    assert_true(uf_spirv_scan(code, sizeof code, &access));
    assert_true(access.other_addresses);
}

static void other_bytes_are_refused(void **state)
{
    (void)state;
    uf_spirv_access access;
    assert_false(uf_spirv_scan(module, 0, &access));
    assert_false(uf_spirv_scan(module + 1, sizeof module - 4, &access));
    assert_false(uf_spirv_scan(module, sizeof module - 4, &access));
    assert_false(uf_spirv_scan((uint32_t[]){module[0], 0, 0, UINT32_MAX, 0}, 20, &access));
    assert_false(uf_spirv_scan((uint32_t[]){module[0], 0, 0, 8, 0, 0}, 24, &access));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_follow_the_decorations),
        cmocka_unit_test(an_address_made_from_a_number_is_seen),
        cmocka_unit_test(other_bytes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// The names and parameters of CUDA kernels, read from their mangled names.
#include "capture/cuda/signature.h"
#include "core/base/hash.h"
#include "tests/support/testing.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 8 };

// `kinds` has a letter for each parameter: value, const pointer, pointer or structure.
static const struct {
    const char *mangled, *name, *kinds;
    uint32_t sizes[MOST];
} kernels[] = {
    {"_Z5scalePKfPffl", "scale", "cpvv", {8, 8, 4, 8}},
    {"_Z4idlev", "idle", "", {0}},
    {"_Z3addIfEvPKT_S2_PS0_", "add<float>", "ccp", {8, 8, 8}},
    {"_Z4tileILi64ELb1ELin2EEvPKPf", "tile<64, true, -2>", "c", {8}},
    {"_Z4listPPKf", "list", "p", {8}},
    {"_Z3sumIJPKfPfEEviDpT_", "sum<float const*, float*>", "vcp", {4, 8, 8}},
    {"_Z3mulIL4kind8EEv5extra5uint3Pv", "mul<(kind)8>", "svp", {32, 12, 8}},
    {"_Z3mapIXadL_ZN14_INTERNAL_1a2b3sqrEfEEEvPf", "map<&sqr>", "p", {8}},
    {"_ZN5outer5inner4stepEPKNS_4itemEPS1_", "outer::inner::step", "cp", {8, 8}},
    {"__nv_static_27__a1b2__Z4copyPKcPc", "copy", "cp", {8, 8}},
    // What is not understood may hold pointers.
    {"plain_c", "plain_c", "sv", {8, 4}},
    {"_Z4halfPKfDTfp_EPf", "half", "css", {8, 8, 8}},
    {"_Z5shortPf", "short", "ss", {8, 8}},
};

static uint32_t lay_out(uf_parameter parameters[MOST], const uint32_t sizes[MOST])
{
    uint32_t count = 0;
    for (uint32_t end = 0; count < MOST && sizes[count]; count++) {
        uint32_t alignment = sizes[count] % 8 ? 4 : 8;
        parameters[count] = (uf_parameter){(end + alignment - 1) & -alignment, sizes[count], 0};
        end = parameters[count].offset + sizes[count];
    }
    return count;
}

static void test_names_and_kinds(void **state)
{
    (void)state;
    uf_arena arena = {0};
    for (size_t k = 0; k < UF_COUNT(kernels); k++) {
        uf_parameter parameters[MOST];
        uint32_t count = lay_out(parameters, kernels[k].sizes);
        assert_string_equal(cuda_read_signature(&arena, kernels[k].mangled, parameters, count),
                            kernels[k].name);
        char kinds[MOST + 1] = "";
        for (uint32_t i = 0; i < count; i++)
            kinds[i] = "vcps"[parameters[i].kind];
        assert_string_equal(kinds, kernels[k].kinds);
    }
    uf_arena_free(&arena);
}

// A pointer is read as one aligned word, whatever the name says.
static void test_any_text_is_safe(void **state)
{
    (void)state;
    const char letters[] = "_0129EIJKLNPSTXZDpadfiv";
    for (uint64_t seed = 0; seed < 20000; seed++) {
        uint64_t random = uf_hash(&seed, sizeof seed);
        size_t k = seed % UF_COUNT(kernels), length = strlen(kernels[k].mangled);
        uf_arena arena = {0};
        char *text = uf_arena_printf(&arena, "%s", kernels[k].mangled);
        for (int edits = 0; edits < 3; edits++, random >>= 16)
            text[random % 251 % length] = letters[(random >> 8) % sizeof letters];
        uf_parameter parameters[MOST];
        uint32_t count = lay_out(parameters, kernels[k].sizes);
        assert_non_null(cuda_read_signature(&arena, text, parameters, count));
        for (const uf_parameter *p = parameters; p < parameters + count; p++)
            assert_true(p->kind == UF_PARAMETER_VALUE ||
                        (p->offset % 8 == 0 && (p->size == 8 || p->kind == UF_PARAMETER_STRUCT)));
        uf_arena_free(&arena);
    }
}

static void test_deep_nesting_is_cut_short(void **state)
{
    (void)state;
    static char text[100000] = "_Z4deep";
    memset(text + strlen(text), 'P', sizeof text - 10);
    uf_arena arena = {0};
    uf_parameter parameter = {0, 8, 0};
    assert_string_equal(cuda_read_signature(&arena, text, &parameter, 1), "deep");
    assert_int_equal(parameter.kind, UF_PARAMETER_STRUCT);
    uf_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_and_kinds),
        cmocka_unit_test(test_any_text_is_safe),
        cmocka_unit_test(test_deep_nesting_is_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

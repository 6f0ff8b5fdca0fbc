// Every kernel of the builtin engine against the reference.
#include "core/base/containers.h"
#include "core/graph/values.h"
#include "replay/engines/builtin/builtin.h"
#include "tests/support/one_node.h"
#include "tests/support/small_graph.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

static struct {
    uf_engine *builtin, *reference;
    uf_error error;
    bool full;
} test;

#define OK(call) assert_ok(call, &test.error)

static int set_up(void **state)
{
    (void)state;
    uf_engine_setup setup = {.options = &(uf_replay_options){0}};
    test.full = getenv("UNFUSE_FULL");
    test.reference = uf_reference_engine_open(&setup, &test.error);
    test.builtin = uf_builtin_engine_open(&setup, &test.error);
    OK(test.reference && test.builtin);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    test.builtin->calls->close(test.builtin);
    test.reference->calls->close(test.reference);
    return 0;
}

static bool has_kernel(uf_op op)
{
    return op != UF_OP_IM2COL && op != UF_OP_CONV_2D && op != UF_OP_RWKV_WKV7;
}

// Frees the node.
static void compare_on(uf_engine *engine, test_node *node)
{
    const uint8_t *expected = test_node_run(node, test.reference, &test.error);
    const uint8_t *got = expected ? test_node_run(node, engine, &test.error) : NULL;
    if (!got)
        fail_msg("%s\n%s", test.error.message, test_node_describe(node));
    // Products and attention work in single precision throughout, so they need none of the room
    // that the op's limit leaves for others.
    double limit = test_node_limit(node), error = test_node_error(node, expected, got);
    if (node->graph.tensors[0].type.id == UF_TYPE_F32)
        limit = fmin(limit, 1e-9);
    if (!(error <= limit))
        fail_msg("NMSE %g is above %g: %s", error, limit, test_node_describe(node));
    test_node_free(node);
}

static void compare(test_node *node)
{
    compare_on(test.builtin, node);
}

static uf_tensor *source(test_node *node, int slot)
{
    int32_t index = node->graph.tensors[0].src[slot];
    return index == UF_NO_TENSOR ? NULL : &node->graph.tensors[index];
}

// Moves everything up by 8 or 24 bytes, to where no descriptor can start.
static void misalign(test_node *node, uint64_t shift)
{
    memmove(node->bytes + shift, node->bytes, node->size - shift);
    for (int32_t i = 0; i < node->graph.tensor_count; i++)
        node->graph.tensors[i].offset += shift;
}

// A new pipeline costs far more than a run, so types share out the seeds unless the run is full.
static uint64_t seeds_for(uf_op op, uf_type_id type)
{
    if (test.full)
        return 24;
    bool heavy = op == UF_OP_GATED_DELTA_NET || op == UF_OP_FLASH_ATTN_EXT || op == UF_OP_SSM_SCAN;
    if (type == UF_TYPE_F32)
        return heavy ? 3 : 6;
    if (op == UF_OP_MUL_MAT || op == UF_OP_CPY || op == UF_OP_SET_ROWS || op == UF_OP_GET_ROWS)
        return 2;
    return (op + type) % 4 == 0;
}

static void every_op_and_type_agrees(void **state)
{
    (void)state;
    for (uf_op op = UF_OP_DUP; op < UF_OP_UNKNOWN; op++)
        for (uf_type_id type = 0; has_kernel(op) && type < UF_TYPE_UNKNOWN; type++)
            for (uint64_t seed = 0; seed < seeds_for(op, type); seed++) {
                test_node node;
                if (!test_node_make(&node, op, type, seed))
                    break;
                misalign(&node, seed % 3 == 1 ? 8 : seed % 3 == 2 ? 24 : 0);
                // Kernels cannot store single bytes, and have no type of one byte.
                if (node.graph.tensors[0].type.id == UF_TYPE_MXFP4 || type == UF_TYPE_F8_E4M3)
                    test_node_free(&node);
                else
                    compare(&node);
            }
}

static void the_latest_forms_agree_or_are_refused(void **state)
{
    (void)state;
    static const uf_op ops[] = {UF_OP_ROPE, UF_OP_MUL_MAT, UF_OP_FLASH_ATTN_EXT};
    test_node node;
    int refused = 0;
    for (uint64_t i = 0; i < 4 * UF_COUNT(ops); i++) {
        assert_true(test_node_make(&node, ops[i / 4], UF_TYPE_F32, i | TEST_LATEST_FORMS));
        if (!source(&node, 5)) {
            compare(&node);
            continue;
        }
        assert_null(test_node_run(&node, test.builtin, &test.error));
        assert_non_null(strstr(test.error.message, "from a list"));
        test_node_free(&node);
        refused++;
    }
    assert_in_range(refused, 1, 3);
    assert_true(test_node_make(&node, UF_OP_MUL_MAT, UF_TYPE_F8_E4M3, 0));
    assert_null(test_node_run(&node, test.builtin, &test.error));
    assert_non_null(strstr(test.error.message, "f8_e4m3"));
    test_node_free(&node);
}

// Short enough to run again under the validation layer. The fusions' tests have the other shaders.
static void each_shader_runs(void **state)
{
    (void)state;
    static const uf_op ops[] = {
        UF_OP_ADD_ID,   UF_OP_CPY,      UF_OP_GET_ROWS,      UF_OP_SET_ROWS, UF_OP_CONCAT,
        UF_OP_CUMSUM,   UF_OP_ROPE,     UF_OP_SOFT_MAX,      UF_OP_TOP_K,    UF_OP_SOLVE_TRI,
        UF_OP_SSM_CONV, UF_OP_SSM_SCAN, UF_OP_FLASH_ATTN_EXT};
    for (size_t i = 0; i < UF_COUNT(ops); i++) {
        test_node node;
        assert_true(test_node_make(&node, ops[i], UF_TYPE_F32, 0));
        misalign(&node, 8);
        compare(&node);
    }
}

static void results_may_lie_on_a_source_of_their_layout(void **state)
{
    (void)state;
    int count = 0;
    for (uf_op op = UF_OP_ADD; uf_op_describe(op)->class != UF_CLASS_GENERAL; op++)
        for (uint64_t seed = 0; seed < 8; seed++)
            for (int slot = 0; slot < 2; slot++) {
                test_node node;
                assert_true(test_node_make(&node, op, UF_TYPE_F32, seed));
                uf_tensor *out = node.graph.tensors, *in = source(&node, slot);
                if (in && in->type.id == out->type.id && uf_same_shape(in, out) &&
                    uf_is_contiguous(in)) {
                    out->offset = in->offset;
                    compare(&node);
                    count++;
                } else {
                    test_node_free(&node);
                }
            }
    assert_true(count > 150);
}

static void the_delta_net_takes_all_three_forms(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        test_node node;
        assert_true(test_node_make(&node, UF_OP_GATED_DELTA_NET, UF_TYPE_F32, seed / 2));
        const int64_t *v = node.graph.tensors[node.graph.tensors[0].src[2]].ne;
        uf_tensor *in = source(&node, 5), given = *in;
        bool latest = seed % 2 || given.ne[1] > 1;
        node.graph.tensors[0].params[0] = latest ? (int32_t)given.ne[1] : 0;
        *in = latest ? uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, v[0], v[0], v[1], v[3])
                     : uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, v[0] * v[1], v[0] * v[3], 1, 1);
        in->buffer = given.buffer;
        in->offset = given.offset;
        compare(&node);
    }
}

// The reference refuses such a node, so this only asks that nothing else is harmed.
static void wild_indices_write_nothing_outside_the_result(void **state)
{
    (void)state;
    static const struct {
        uf_op op;
        int slot;
    } cases[] = {
        {UF_OP_GET_ROWS, 1}, {UF_OP_SET_ROWS, 1}, {UF_OP_MUL_MAT_ID, 2}, {UF_OP_ADD_ID, 2}};
    for (size_t i = 0; i < UF_COUNT(cases); i++)
        for (uint64_t seed = 0; seed < 4; seed++) {
            test_node node;
            assert_true(test_node_make(&node, cases[i].op, UF_TYPE_F32, seed));
            const uf_tensor *ids = source(&node, cases[i].slot);
            memset(node.bytes + ids->offset, seed % 2 ? 0xff : 0x7f, uf_span(ids));
            const uint8_t *after = test_node_run(&node, test.builtin, &test.error);
            OK(after);
            assert_memory_equal(after, node.bytes, node.size);
            test_node_free(&node);
        }
}

static size_t launch_count(const uf_gpu_info *device, test_node *node)
{
    uf_launch *launches = NULL;
    bool ok = uf_lower_node(device, &node->graph, 0, &launches, &test.error);
    size_t count = ok ? arrlenu(launches) : 0;
    arrfree(launches);
    if (!ok)
        assert_non_null(strstr(test.error.message, "maxStorageBufferRange"));
    return count;
}

static void tensors_larger_than_a_binding_or_grid_are_cut(void **state)
{
    (void)state;
    static const uf_op ops[] = {UF_OP_MUL_MAT,  UF_OP_MUL_MAT_ID,    UF_OP_GET_ROWS, UF_OP_SET_ROWS,
                                UF_OP_SOFT_MAX, UF_OP_RMS_NORM,      UF_OP_MUL,      UF_OP_SWIGLU,
                                UF_OP_CONT,     UF_OP_FLASH_ATTN_EXT};
    uf_gpu_info *device = &uf_builtin_planner(test.builtin)->device, real = *device;
    device->max_groups[0] = 7;
    for (size_t i = 0; i < UF_COUNT(ops); i++) {
        int cut = 0;
        for (uint64_t seed = 0; seed < 100 && cut < (test.full ? 12 : 3); seed++) {
            test_node node;
            assert_true(test_node_make(&node, ops[i], UF_TYPE_F32, seed));
            uint64_t largest = 0;
            for (int32_t t = 0; t < node.graph.tensor_count; t++)
                largest = UF_MAX(largest, uf_span(&node.graph.tensors[t]));
            device->max_binding_size = largest * (seed % 2 ? 1 : 3) / 4;
            if (launch_count(device, &node) > 1) {
                compare(&node);
                cut++;
            } else {
                test_node_free(&node);
            }
        }
        assert_true(cut >= 3);
    }
    *device = real;
}

static void every_variant_of_attention_agrees(void **state)
{
    (void)state;
    for (int mask = 0; mask < 8; mask++) {
        if (!test.full && mask != 1 && mask != 2)
            continue;
        char variant[32];
        snprintf(variant, sizeof variant, "flash_attn_ext=%d", mask);
        uf_engine_setup setup = {.options = &(uf_replay_options){.variant = variant}};
        uf_engine *engine = uf_builtin_engine_open(&setup, &test.error);
        OK(engine);
        for (uint64_t seed = 0; seed < (test.full ? 6 : 1); seed++) {
            test_node node;
            assert_true(test_node_make(&node, UF_OP_FLASH_ATTN_EXT,
                                       seed % 2 ? UF_TYPE_Q8_0 : UF_TYPE_F16, seed));
            compare_on(engine, &node);
        }
        engine->calls->close(engine);
    }
}

static void halves_are_rounded_to_the_nearest_even(void **state)
{
    (void)state;
    enum { COUNT = 4 * 65536 };
    uf_tensor tensors[] = {uf_tensor_make(UF_OP_CONT, UF_TYPE_F16, COUNT, 1, 1, 1),
                           uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, COUNT, 1, 1, 1)};
    tensors[0].src[0] = 1;
    tensors[0].offset = 4 * (uint64_t)COUNT;
    tensors[0].buffer = tensors[1].buffer = TEST_NODE_BUFFER;
    test_node node = {.graph = {tensors, 2, 1, (int32_t[]){0}, 0}, .size = 6 * (uint64_t)COUNT};
    uint32_t *bits = uf_arena_alloc(&node.arena, node.size, 1);
    node.bytes = (uint8_t *)bits;
    // Every half but the NaNs, and what lies below, on and above the tie with its neighbour.
    for (uint32_t i = 0; i < COUNT; i++) {
        uint16_t half = (uint16_t)(i / 4 % 0x7c01 | (i / 4 & 0x8000));
        float own = uf_half_to_float(half), tie = (own + uf_half_to_float(half + 1)) / 2;
        tie = isfinite(tie) ? tie : copysignf(65520, own);
        float values[] = {own, nextafterf(tie, 0), tie, nextafterf(tie, 2 * tie)};
        memcpy(&bits[i], &values[i % 4], sizeof *bits);
    }
    const uint8_t *expected = test_node_run(&node, test.reference, &test.error);
    const uint8_t *got = test_node_run(&node, test.builtin, &test.error);
    OK(expected && got);
    assert_true(memcmp(expected, got, node.size) == 0);
    test_node_free(&node);
}

static void assert_refused(test_node *node, const char *words)
{
    assert_null(test_node_run(node, test.builtin, &test.error));
    assert_int_equal(test.error.status, UF_CANNOT_RUN);
    if (!strstr(test.error.message, words))
        fail_msg("'%s' is not in: %s", words, test.error.message);
    test_node_free(node);
}

// Mesa's software device cuts long loops short, which would pass for a fault in the trace.
static void the_longest_loops_that_are_accepted_run_to_their_end(void **state)
{
    (void)state;
    for (int64_t size = 360; size <= 362; size += 2) {
        static small_graph g;
        uf_tensor *a = small_leaf(&g, "a", SMALL_WEIGHTS, UF_TYPE_F32, DIMS(size, size), 0.99, 1);
        uf_tensor *b = small_leaf(&g, "b", SMALL_COMPUTE, UF_TYPE_F32, DIMS(1, size), -1, 1);
        small_result(&g, small_node(&g, "x", UF_OP_SOLVE_TRI, DIMS(1, size), SOURCES(a, b)), true);
        double *expected = small_run(&g, test.reference, NULL, &test.error);
        double *got = small_run(&g, test.builtin, NULL, &test.error);
        assert_int_equal(!got, size > 360 && uf_builtin_planner(test.builtin)->device.software);
        assert_true(!got || (expected && fabs(got[size - 1] - expected[size - 1]) < 1e-3));
        arrfree(expected);
        arrfree(got);
        small_free(&g);
    }
}

static void what_cannot_run_is_named(void **state)
{
    (void)state;
    test_node node;
    assert_true(test_node_make(&node, UF_OP_RWKV_WKV7, UF_TYPE_F32, 0));
    assert_refused(&node, "RWKV_WKV7");
    assert_true(test_node_make(&node, UF_OP_MUL_MAT, UF_TYPE_Q2_K, 0));
    source(&node, 0)->type = uf_type_find("iq2_s", 256, 82);
    assert_refused(&node, "iq2_s");
    assert_true(test_node_make(&node, UF_OP_SQR, UF_TYPE_F32, 0));
    source(&node, 0)->offset += 2;
    assert_refused(&node, "not aligned");
}

// An argument picks tests by name.
int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_and_type_agrees),
        cmocka_unit_test(the_latest_forms_agree_or_are_refused),
        cmocka_unit_test(each_shader_runs),
        cmocka_unit_test(results_may_lie_on_a_source_of_their_layout),
        cmocka_unit_test(the_delta_net_takes_all_three_forms),
        cmocka_unit_test(wild_indices_write_nothing_outside_the_result),
        cmocka_unit_test(tensors_larger_than_a_binding_or_grid_are_cut),
        cmocka_unit_test(every_variant_of_attention_agrees),
        cmocka_unit_test(halves_are_rounded_to_the_nearest_even),
        cmocka_unit_test(the_longest_loops_that_are_accepted_run_to_their_end),
        cmocka_unit_test(what_cannot_run_is_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

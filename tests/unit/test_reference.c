// What comparing with ggml's releases cannot show: forms that they lack, bad graphs, aliasing, and
// the engine's order and memory.
#include "core/base/hash.h"
#include "core/graph/values.h"
#include "replay/engines/reference/reference.h"
#include "tests/support/one_node.h"
#include "tests/support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static uf_error error;

// Runs the node on a copy of the bytes. NULL if the reference refuses.
static uint8_t *compute(test_node *test)
{
    uint8_t *bytes = uf_arena_copy(&test->arena, test->bytes, test->size);
    const uf_tensor *node = test->graph.tensors;
    const void *sources[UF_MAX_SOURCES] = {0};
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR)
            sources[slot] = bytes + node[node->src[slot]].offset;
    return uf_reference_compute(&test->graph, 0, sources, bytes + node->offset, &error) ? bytes
                                                                                        : NULL;
}

static uint8_t *must_compute(test_node *test)
{
    uint8_t *bytes = compute(test);
    assert_ok(bytes, &error);
    return bytes;
}

static uf_tensor *source(test_node *test, int slot)
{
    return &test->graph.tensors[test->graph.tensors->src[slot]];
}

static void reshape(uf_tensor *tensor, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3)
{
    uf_tensor like = uf_tensor_make(tensor->op, tensor->type.id, ne0, ne1, ne2, ne3);
    memcpy(tensor->ne, like.ne, sizeof like.ne);
    memcpy(tensor->nb, like.nb, sizeof like.nb);
}

// Moves a tensor to new bytes at the end, which are returned.
static uint8_t *move_to_end(test_node *test, uf_tensor *tensor, uint64_t size)
{
    uint8_t *bytes = uf_arena_alloc(&test->arena, test->size + size, 1);
    test->bytes = memcpy(bytes, test->bytes, test->size);
    tensor->offset = test->size;
    test->size += size;
    return bytes + tensor->offset;
}

static void for_each_case(uint64_t seeds, void (*check)(test_node *test, uint64_t seed))
{
    for (uf_op op = 0; !uf_op_describe(op)->ggml_only; op++) {
        bool made = uf_op_describe(op)->class == UF_CLASS_EMPTY;
        for (uf_type_id type = 0; type < UF_TYPE_UNKNOWN; type++)
            for (uint64_t seed = 0; seed < (type == UF_TYPE_F32 ? seeds : 1); seed++) {
                test_node test;
                if (!test_node_make(&test, op, type, seed))
                    break;
                made = true;
                check(&test, seed);
                test_node_free(&test);
            }
        assert_true(made);
    }
}

static void check_aliasing(test_node *test, uint64_t seed)
{
    uf_tensor *node = test->graph.tensors, *x = source(test, 0);
    uint8_t *expected = must_compute(test) + node->offset;
    if (node->root != UF_NO_TENSOR || node->op == UF_OP_GATED_DELTA_NET) // may leave bytes alone
        return;
    const uint8_t *data = test->bytes + x->offset;
    memcpy(move_to_end(test, x, uf_span(x) + uf_span(node) + 8), data, uf_span(x));
    node->offset = x->offset + 8 * (seed % 2);
    assert_memory_equal(must_compute(test) + node->offset, expected, uf_span(node));
}

static void every_op_may_write_over_its_source(void **state)
{
    (void)state;
    for_each_case(2, check_aliasing);
}

static void damage(uf_tensor *node, int32_t tensors, uint64_t *seed)
{
    static const int32_t odd[] = {0, 1, -1, 2, 3, 4, 8, 24, 64, INT32_MAX, INT32_MIN};
    uf_tensor *victim = &node[uf_random(seed) % (uint64_t)tensors];
    uint64_t kind = uf_random(seed) % 6, where = uf_random(seed);
    int64_t *ne = &victim->ne[where % UF_MAX_DIMS];
    if (kind == 0)
        node->params[where % UF_MAX_PARAMS] = odd[uf_random(seed) % UF_COUNT(odd)];
    else if (kind == 1)
        node->src[where % 7] = (int32_t)(uf_random(seed) % (uint64_t)(tensors + 1)) - 1;
    else if (kind == 2)
        victim->type = uf_type_of((uf_type_id)(where % (UF_TYPE_UNKNOWN + 1)));
    else
        *ne = kind == 3 ? *ne + 1 : kind == 4 ? *ne / 2 : (int64_t)(uf_random(seed) % 2);
}

// Each tensor gets an allocation of exactly its span, so the sanitizers see any step outside.
static void check_damaged(test_node *test, uint64_t seed)
{
    seed += test->size;
    for (int round = 0; round < 12; round++) {
        uf_graph *graph = uf_graph_copy(&test->arena, &test->graph);
        for (int i = 0; i <= round % 2; i++)
            damage(graph->tensors, graph->tensor_count, &seed);
        if (!uf_reference_supports(graph, 0, &error)) {
            assert_int_equal(error.status, UF_CANNOT_RUN);
            assert_non_null(strstr(error.message, graph->tensors->op_name));
            continue;
        }
        void *memory[UF_MAX_SOURCES + 1] = {0};
        const void *sources[UF_MAX_SOURCES] = {0};
        for (int32_t i = 0; i < graph->tensor_count; i++)
            memory[i] = uf_alloc(uf_span(&graph->tensors[i]), 1);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (graph->tensors->src[slot] != UF_NO_TENSOR)
                sources[slot] = memory[graph->tensors->src[slot]];
        if (!uf_reference_compute(graph, 0, sources, memory[0], &error))
            assert_true(strstr(error.message, "index") || strstr(error.message, "mask shows"));
        for (int32_t i = 0; i < graph->tensor_count; i++)
            free(memory[i]);
    }
}

static void a_damaged_node_is_refused_or_stays_in_bounds(void **state)
{
    (void)state;
    for_each_case(getenv("UNFUSE_FULL") ? 100 : 4, check_damaged);
}

static void assert_refused(test_node *test, const char *words)
{
    assert_null(compute(test));
    assert_non_null(strstr(error.message, words));
}

static void check_additions(test_node *test, uint64_t seed)
{
    (void)seed;
    uf_tensor *node = test->graph.tensors;
    node->src[9] = 1;
    assert_refused(test, "source 9");
    node->src[9] = UF_NO_TENSOR;
    node->params[node->op == UF_OP_ROPE ? 3 : 12] = 1;
    assert_refused(test, "parameter");
}

static void what_a_fork_adds_is_refused(void **state)
{
    (void)state;
    for_each_case(1, check_additions);
    test_node test;
    assert_true(test_node_make(&test, UF_OP_MUL_MAT, UF_TYPE_Q4_0, 0));
    source(&test, 0)->type = uf_type_find("q4_fork", 32, 18);
    assert_refused(&test, "q4_fork");
    test_node_free(&test);
}

static void an_index_outside_its_tensor_is_refused(void **state)
{
    (void)state;
    static const struct {
        uf_op op;
        int slot;
    } cases[] = {{UF_OP_GET_ROWS, 1},
                 {UF_OP_SET_ROWS, 1},
                 {UF_OP_ADD_ID, 2},
                 {UF_OP_MUL_MAT_ID, 2},
                 {UF_OP_SSM_SCAN, 6}};
    for (size_t i = 0; i < 2 * UF_COUNT(cases); i++) {
        test_node test;
        assert_true(test_node_make(&test, cases[i / 2].op, UF_TYPE_F32, i));
        const uf_tensor *indices = source(&test, cases[i / 2].slot);
        double index = i % 2 ? -1 : 10;
        uf_encode(indices->type.id, &index, 1,
                  test.bytes + indices->offset + uf_span(indices) - indices->type.size);
        assert_refused(&test, "is outside");
        test_node_free(&test);
    }
}

static void a_broken_promise_or_a_coarse_precision_is_refused(void **state)
{
    (void)state;
    test_node test;
    int listed = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        assert_true(
            test_node_make(&test, UF_OP_FLASH_ATTN_EXT, UF_TYPE_F16, seed | TEST_LATEST_FORMS));
        uf_tensor *node = test.graph.tensors;
        must_compute(&test);
        if (node->src[5] != UF_NO_TENSOR) {
            node->params[4] = 1;
            memset(test.bytes + source(&test, 3)->offset, 0, uf_span(source(&test, 3)));
            assert_refused(&test, "n_kv_max");
            memset(test.bytes + source(&test, 5)->offset, 0xff, sizeof(int32_t));
            assert_refused(&test, "outside the cache");
            listed++;
        }
        node->params[3] = 15; // sums in BF16
        assert_refused(&test, "precision");
        test_node_free(&test);
    }
    assert_true(listed > 0);
    assert_true(test_node_make(&test, UF_OP_MUL_MAT, UF_TYPE_MXFP4, 0));
    test.graph.tensors->params[3] = 40; // activations of 4 bits
    assert_refused(&test, "precision");
    test_node_free(&test);
}

static void the_latest_delta_net_has_its_slots_reversed(void **state)
{
    (void)state;
    int unfilled = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        test_node test;
        assert_true(test_node_make(&test, UF_OP_GATED_DELTA_NET, UF_TYPE_F32, seed));
        uf_tensor *node = test.graph.tensors, *memory = source(&test, 5), old = *memory;
        const uf_tensor *v = source(&test, 2);
        const uint8_t *before = must_compute(&test) + node->offset;
        for (int64_t b = 0; b < old.ne[2]; b++)
            memmove(test.bytes + old.offset + b * old.nb[1],
                    test.bytes + old.offset + b * old.nb[2], old.nb[1]);
        reshape(memory, v->ne[0], v->ne[0], v->ne[1], v->ne[3]);
        node->params[0] = (int32_t)old.ne[1];
        const uint8_t *after = must_compute(&test) + node->offset;
        size_t head = uf_elements(v) * sizeof(float), slot = uf_span(memory);
        assert_memory_equal(after, before, head);
        for (int64_t i = 0; i < old.ne[1]; i++) {
            unfilled += i >= v->ne[2];
            assert_memory_equal(after + head + i * slot,
                                i < v->ne[2] ? before + head + (old.ne[1] - 1 - i) * slot
                                             : test.bytes + node->offset + head + i * slot,
                                slot);
        }
        node->params[0]++;
        assert_refused(&test, "shapes");
        test_node_free(&test);
    }
    assert_true(unfilled > 0);
}

static void a_scan_snapshot_is_the_state_one_token_earlier(void **state)
{
    (void)state;
    int compared = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        test_node test;
        assert_true(test_node_make(&test, UF_OP_SSM_SCAN, UF_TYPE_F32, seed));
        uf_tensor *node = test.graph.tensors, *x = source(&test, 1);
        int64_t head = (int64_t)uf_elements(x), slot = node->ne[0] - head;
        reshape(node, head + 2 * slot, 1, 1, 1);
        move_to_end(&test, node, uf_span(node));
        node->params[0] = 2;
        const uint8_t *snapshot = must_compute(&test) + node->offset + 4 * (head + slot);
        x->ne[2] = source(&test, 4)->ne[2] = source(&test, 5)->ne[2] = --source(&test, 2)->ne[1];
        head = (int64_t)uf_elements(x);
        reshape(node, head + slot, 1, 1, 1);
        node->params[0] = 1;
        if (head)
            assert_memory_equal(must_compute(&test) + node->offset + 4 * head, snapshot, 4 * slot);
        compared += head > 0;
        test_node_free(&test);
    }
    assert_true(compared > 0);
}

static void rope_may_start_within_the_row(void **state)
{
    (void)state;
    int compared = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        test_node test;
        assert_true(test_node_make(&test, UF_OP_ROPE, UF_TYPE_F32, seed));
        uf_tensor *node = test.graph.tensors, *x = source(&test, 0);
        size_t turned = (size_t)node->params[1] * sizeof(float);
        if (node->params[1] < node->ne[0] && node->params[2] < 8) {
            node->params[15] = 2;
            const uint8_t *got = must_compute(&test) + node->offset;
            assert_memory_equal(got, test.bytes + x->offset, 8);
            node->params[15] = 0;
            x->offset += 8;
            assert_memory_equal(got + 8, must_compute(&test) + node->offset, turned);
            compared++;
        }
        test_node_free(&test);
    }
    assert_true(compared > 0);
}

static void attention_never_reads_a_masked_position(void **state)
{
    (void)state;
    test_node test;
    for (uint64_t seed = 0;; seed++, test_node_free(&test)) {
        assert_true(test_node_make(&test, UF_OP_FLASH_ATTN_EXT, UF_TYPE_F16, seed));
        if (test.graph.tensors->src[3] != UF_NO_TENSOR &&
            test.graph.tensors->src[4] == UF_NO_TENSOR)
            break;
    }
    for (int slot = 1; slot <= 3; slot++) {
        const uf_tensor *tensor = source(&test, slot);
        double value = slot == 3 ? -INFINITY : NAN;
        for (uint64_t at = 0; at < uf_span(tensor); at += 2)
            uf_encode(UF_TYPE_F16, &value, 1, test.bytes + tensor->offset + at);
    }
    const uf_tensor *node = test.graph.tensors;
    assert_memory_equal(must_compute(&test) + node->offset,
                        uf_arena_alloc(&test.arena, uf_span(node), 1), uf_span(node));
    test_node_free(&test);
}

static void every_half_survives_and_ties_round_to_even(void **state)
{
    (void)state;
    for (uint16_t half = 0; half < 0x7c00; half++) {
        int exponent = half >> 10;
        double value = ldexp((half & 1023) + (exponent ? 1024 : 0), UF_MAX(exponent, 1) - 25);
        float tie = (float)(value + ldexp(1, UF_MAX(exponent, 1) - 26));
        assert_true(uf_half_to_float(half) == value && uf_half_to_float(half | 0x8000) == -value);
        assert_int_equal(uf_float_to_half((float)-value), half | 0x8000);
        assert_int_equal(uf_float_to_half(nextafterf(tie, 0)), half);
        assert_int_equal(uf_float_to_half(tie), half + half % 2);
    }
    assert_true(isinf(uf_half_to_float(0x7c00)) && isnan(uf_half_to_float(uf_float_to_half(NAN))));
}

static uf_tensor pair_at(uint64_t offset, uf_op op, int32_t a, int32_t b)
{
    uf_tensor tensor = uf_tensor_make(op, UF_TYPE_F32, 2, 1, 1, 1);
    tensor.buffer = 1;
    tensor.offset = offset;
    tensor.src[0] = a;
    tensor.src[1] = b;
    return tensor;
}

// Runs all nodes on a terabyte that starts with 2, 3, 5, 7, and compares its first eight floats.
static void assert_engine_gives(const uf_graph *graph, uf_usage usage, const float *expected)
{
    uf_engine *engine = uf_reference_engine_open(&(uf_engine_setup){0}, &error);
    float memory[8] = {2, 3, 5, 7};
    uf_range range = {1, 0, sizeof memory};
    assert_ok(engine->calls->alloc(engine, &(uf_buffer){1, 1ULL << 40, .usage = usage}, &error) &&
                  engine->calls->write(engine, range, memory, &error) &&
                  uf_engine_run(engine, &(uf_slice){graph, .count = graph->node_count}, &error) &&
                  engine->calls->read(engine, range, memory, &error),
              &error);
    engine->calls->close(engine);
    assert_memory_equal(memory, expected, sizeof memory);
}

static void the_engine_undoes_a_harmful_reordering(void **state)
{
    (void)state;
    // The program squares the state and then replaces it; the optimiser has swapped the two.
    uf_tensor tensors[] = {pair_at(0, UF_OP_CPY, 3, 2), pair_at(16, UF_OP_SQR, 2, -1),
                           pair_at(0, UF_OP_NONE, -1, -1), pair_at(8, UF_OP_NONE, -1, -1)};
    tensors[0].root = 2;
    uf_graph graph = {tensors, 4, 2, .program_order = (int32_t[]){1, 0}};
    assert_engine_gives(&graph, UF_USAGE_ANY, (float[8]){5, 7, 5, 7, 4, 9});
    assert_engine_gives(&graph, UF_USAGE_COMPUTE, (float[8]){5, 7, 5, 7, 4, 9});
}

static void the_engine_is_immune_to_aliasing(void **state)
{
    (void)state;
    // Node 1 lands on node 0, and node 2 on an input, while both are still needed. Of nodes 0 and
    // 1 the later in run order remains, although the program has it first.
    uf_tensor tensors[] = {pair_at(16, UF_OP_SQR, 4, -1),  pair_at(16, UF_OP_NEG, 5, -1),
                           pair_at(0, UF_OP_ADD, 0, 1),    pair_at(24, UF_OP_MUL, 2, 4),
                           pair_at(0, UF_OP_NONE, -1, -1), pair_at(8, UF_OP_NONE, -1, -1)};
    uf_graph graph = {tensors, 6, 4, .program_order = (int32_t[]){1, 0, 2, 3}};
    assert_engine_gives(&graph, UF_USAGE_COMPUTE, (float[8]){-1, 2, 5, 7, -5, -7, -2, 6});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_may_write_over_its_source),
        cmocka_unit_test(a_damaged_node_is_refused_or_stays_in_bounds),
        cmocka_unit_test(what_a_fork_adds_is_refused),
        cmocka_unit_test(an_index_outside_its_tensor_is_refused),
        cmocka_unit_test(a_broken_promise_or_a_coarse_precision_is_refused),
        cmocka_unit_test(the_latest_delta_net_has_its_slots_reversed),
        cmocka_unit_test(a_scan_snapshot_is_the_state_one_token_earlier),
        cmocka_unit_test(rope_may_start_within_the_row),
        cmocka_unit_test(attention_never_reads_a_masked_position),
        cmocka_unit_test(every_half_survives_and_ties_round_to_even),
        cmocka_unit_test(the_engine_undoes_a_harmful_reordering),
        cmocka_unit_test(the_engine_is_immune_to_aliasing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

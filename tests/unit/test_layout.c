// Shaken layouts of random graphs, against a byte-by-byte simulation of running them unfused.
#include "core/base/hash.h"
#include "replay/tools/shake/layout.h"
#include "tests/support/testing.h"

#include <stdlib.h>

enum { NODES = 40, LEAVES = 6, TENSORS = NODES + LEAVES, ALIGNMENT = 16 };

typedef struct sample {
    uf_tensor tensors[TENSORS];
    uf_graph graph;
    bool movable[TENSORS], kept[TENSORS];
    uint64_t offsets[TENSORS], size;
} sample;

static void draw(sample *s, uint64_t seed)
{
    s->graph.tensors = s->tensors;
    for (int i = 0; i < TENSORS; i++)
        s->movable[i] = true;
    uf_shuffle shuffle = {&s->graph, NULL, s->movable,        s->kept,
                          ALIGNMENT, seed, &uf_vulkan_profile};
    s->size = uf_draw_layout(&shuffle, s->offsets);
}

static void add(sample *s, int32_t index, uf_op op, int64_t size, int32_t a, int32_t b)
{
    s->tensors[index] = uf_tensor_make(op, UF_TYPE_F32, size, 1, 1, 1);
    s->tensors[index].buffer = 1;
    s->tensors[index].flags = UF_FLAG_COMPUTE;
    s->tensors[index].src[0] = a;
    s->tensors[index].src[1] = b;
    for (int slot = 0; slot < 2; slot++)
        if (s->tensors[index].src[slot] != UF_NO_TENSOR)
            s->tensors[s->tensors[index].src[slot]].uses++;
}

// Mostly one of the last few nodes, so that there are chains.
static int32_t pick_source(uint64_t *random, int32_t node)
{
    int32_t back = 1 + (int32_t)(uf_random(random) % (uf_random(random) % 4 ? 2 : 12));
    return back <= node ? node - back : NODES + (int32_t)(uf_random(random) % LEAVES);
}

static void make_random(sample *s, uint64_t random)
{
    static const uf_op ops[] = {UF_OP_ADD,  UF_OP_MUL,      UF_OP_MUL_MAT,
                                UF_OP_VIEW, UF_OP_RMS_NORM, UF_OP_CONCAT};
    *s = (sample){.graph = {.tensor_count = TENSORS, .node_count = NODES}};
    for (int32_t i = NODES; i < TENSORS; i++)
        add(s, i, UF_OP_NONE, 16 << uf_random(&random) % 2, UF_NO_TENSOR, UF_NO_TENSOR);
    for (int32_t i = 0; i < NODES; i++) {
        uf_op op = ops[uf_random(&random) % UF_COUNT(ops)];
        int32_t a = pick_source(&random, i), b = pick_source(&random, i);
        const uf_tensor *source = &s->tensors[a];
        if (op == UF_OP_VIEW) {
            add(s, i, op, (source->ne[0] + 1) / 2, a, UF_NO_TENSOR);
            s->tensors[i].root = source->root == UF_NO_TENSOR ? a : source->root;
            s->tensors[i].offset =
                source->offset + uf_random(&random) % 2 * (source->ne[0] / 2 * 4);
        } else {
            bool reshapes = op == UF_OP_MUL_MAT || op == UF_OP_CONCAT;
            add(s, i, op, reshapes ? 16 << uf_random(&random) % 2 : source->ne[0], a,
                op == UF_OP_RMS_NORM ? UF_NO_TENSOR : b);
        }
        s->tensors[i].flags |= uf_random(&random) % 16 ? 0 : UF_FLAG_OUTPUT;
        s->kept[i] = op != UF_OP_VIEW && uf_random(&random) % 16 == 0;
    }
}

static uf_range range_of(const sample *s, int32_t index)
{
    return (uf_range){1, s->offsets[uf_owner(&s->graph, index)] + s->tensors[index].offset,
                      uf_span(&s->tensors[index])};
}

static void store(const sample *s, int32_t *memory, int32_t index)
{
    uf_range range = range_of(s, index);
    assert_int_equal(range.offset % ALIGNMENT, 0);
    assert_true(range.offset + range.size <= s->size);
    for (uint64_t i = 0; i < range.size; i++)
        memory[range.offset + i] = index + 1;
}

static void assert_intact(const sample *s, const int32_t *memory, int32_t index)
{
    uf_range range = range_of(s, index);
    for (uint64_t i = 0; i < range.size; i++)
        assert_int_equal(memory[range.offset + i], uf_owner(&s->graph, index) + 1);
}

static void run_node(const sample *s, int32_t *memory, int32_t index)
{
    const uf_tensor *node = &s->tensors[index];
    uf_range output = range_of(s, index);
    for (int slot = 0; slot < 2 && node->src[slot] != UF_NO_TENSOR; slot++) {
        uf_range input = range_of(s, node->src[slot]);
        assert_intact(s, memory, node->src[slot]);
        if (uf_ranges_meet(input, output))
            assert_true(input.offset == output.offset && input.size == output.size &&
                        node->op != UF_OP_MUL_MAT && node->op != UF_OP_CONCAT);
    }
    store(s, memory, index);
}

static void every_layout_is_legal_unfused(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        sample s;
        make_random(&s, seed);
        draw(&s, seed);
        int32_t *memory = uf_alloc(s.size, sizeof *memory);
        for (int32_t i = NODES; i < TENSORS; i++)
            store(&s, memory, i);
        for (int32_t i = 0; i < NODES; i++)
            if (s.tensors[i].op != UF_OP_VIEW)
                run_node(&s, memory, i);
        for (int32_t i = 0; i < TENSORS; i++)
            if (s.kept[i] || s.tensors[i].flags & UF_FLAG_OUTPUT || !s.tensors[i].uses)
                assert_intact(&s, memory, i);
        free(memory);
    }
}

static void a_fused_output_meets_a_dead_leaf_in_all_three_ways(void **state)
{
    (void)state;
    enum { NORM, PRODUCT, X, WEIGHT, COUNT };
    int ways[3] = {0};
    for (uint64_t seed = 0; seed < 12; seed++) {
        sample s = {.graph = {.tensor_count = COUNT, .node_count = 2}};
        add(&s, X, UF_OP_NONE, 64, UF_NO_TENSOR, UF_NO_TENSOR);
        add(&s, WEIGHT, UF_OP_NONE, 64, UF_NO_TENSOR, UF_NO_TENSOR);
        add(&s, NORM, UF_OP_RMS_NORM, 64, X, UF_NO_TENSOR);
        add(&s, PRODUCT, UF_OP_MUL, 64, NORM, WEIGHT);
        s.kept[WEIGHT] = true;
        draw(&s, seed);
        if (uf_ranges_meet(range_of(&s, X), range_of(&s, PRODUCT)))
            ways[(s.offsets[PRODUCT] > s.offsets[X]) + (s.offsets[PRODUCT] >= s.offsets[X])]++;
    }
    assert_true(ways[0] > 0 && ways[1] > 0 && ways[2] > 0);
}

static void a_seed_decides_the_layout(void **state)
{
    (void)state;
    sample a, b;
    make_random(&a, 7);
    make_random(&b, 7);
    draw(&a, 1);
    draw(&b, 1);
    assert_memory_equal(a.offsets, b.offsets, sizeof a.offsets);
    draw(&b, 2);
    assert_memory_not_equal(a.offsets, b.offsets, sizeof a.offsets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_is_legal_unfused),
        cmocka_unit_test(a_fused_output_meets_a_dead_leaf_in_all_three_ways),
        cmocka_unit_test(a_seed_decides_the_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

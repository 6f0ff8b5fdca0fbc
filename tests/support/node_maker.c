#include "tests/support/node_maker.h"

#include "core/base/hash.h"
#include "core/graph/values.h"

#include <math.h>
#include <string.h>

enum { ALIGNMENT = 256 };

int64_t maker_pick(maker *m, int64_t low, int64_t high)
{
    return high < low ? low : low + (int64_t)(uf_random(&m->seed) % (uint64_t)(high - low + 1));
}

bool maker_coin(maker *m)
{
    return maker_pick(m, 0, 1);
}

static uf_tensor dense(uf_op op, uf_type_id type, maker_shape shape)
{
    for (int d = 0; d < UF_MAX_DIMS; d++)
        shape.ne[d] += !shape.ne[d];
    return uf_tensor_make(op, type, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3]);
}

static void loosen(maker *m, uf_tensor *tensor, maker_layout layout)
{
    int order[UF_MAX_DIMS] = {0, 1, 2, 3};
    int fixed = layout == SCATTERED && tensor->type.block == 1 ? 0 : 1;
    for (int i = fixed; layout >= SHUFFLED && i < UF_MAX_DIMS; i++) {
        int other = (int)maker_pick(m, i, UF_MAX_DIMS - 1), d = order[other];
        order[other] = order[i];
        order[i] = d;
    }
    uint64_t stride = tensor->type.size;
    for (int i = 0; i < UF_MAX_DIMS; i++) {
        int d = order[i];
        tensor->nb[d] = stride;
        int64_t gap = i == 0 ? 8 * maker_pick(m, 0, 2) : layout >= SHUFFLED && maker_coin(m);
        stride *= (uint64_t)(tensor->ne[d] / (d ? 1 : tensor->type.block) + gap);
    }
}

maker_content *maker_source(maker *m, int slot, uf_type_id type, maker_shape shape,
                            maker_layout layout)
{
    uf_graph *graph = &m->test->graph;
    int32_t index = graph->tensor_count++;
    uf_tensor *source = &graph->tensors[index];
    *source = dense(UF_OP_NONE, type, shape);
    source->name = uf_arena_printf(&m->test->arena, "src%d", slot);
    source->uses = 1;
    if (layout != DENSE && maker_pick(m, 0, 2))
        loosen(m, source, layout);
    graph->tensors[0].src[slot] = index;
    m->contents[index] = (maker_content){UNIFORM, -1, 1};
    return &m->contents[index];
}

void maker_output(maker *m, uf_type_id type, maker_shape shape)
{
    uf_tensor *node = m->test->graph.tensors, like = dense(m->op, type, shape);
    node->type = like.type;
    memcpy(node->ne, like.ne, sizeof node->ne);
    memcpy(node->nb, like.nb, sizeof node->nb);
}

void maker_output_in_place(maker *m)
{
    uf_tensor *node = m->test->graph.tensors;
    node->root = m->test->graph.tensor_count - 1;
    node->type = node[node->root].type;
    memcpy(node->ne, node[node->root].ne, sizeof node->ne);
    memcpy(node->nb, node[node->root].nb, sizeof node->nb);
}

void maker_int(maker *m, int index, int64_t value)
{
    m->test->graph.tensors[0].params[index] = (int32_t)value;
}

void maker_real(maker *m, int index, double value)
{
    uf_encode(UF_TYPE_F32, &value, 1, &m->test->graph.tensors[0].params[index]);
}

static void draw_distinct(maker *m, double *values, int64_t count, int64_t bound)
{
    double *pool = UF_NEW(&m->test->arena, double, (size_t)bound);
    for (int64_t i = 0; i < bound; i++)
        pool[i] = (double)i;
    for (int64_t i = 0; i < count; i++) {
        int64_t other = maker_pick(m, i, bound - 1);
        values[i] = pool[other];
        pool[other] = pool[i];
    }
}

// The gaps hold numbers too, so that reading one gives a wrong result and not a lucky zero.
static void fill(maker *m, const uf_tensor *tensor, maker_content content)
{
    uint8_t *bytes = m->test->bytes + tensor->offset;
    test_fill(tensor->type.id, bytes, uf_span(tensor) / tensor->type.size * tensor->type.block,
              content.low, content.high, &m->seed);
    int64_t width = tensor->ne[0];
    double *values = UF_NEW(&m->test->arena, double, (size_t)width);
    for (uint64_t row = 0; content.data != UNIFORM && row < uf_rows(tensor); row++) {
        uf_decode_row(tensor, bytes, row, values);
        if (content.data == DISTINCT)
            draw_distinct(m, values, width, (int64_t)content.high);
        if (content.data == DOMINANT)
            values[row % (uint64_t)tensor->ne[1]] += 2;
        if (content.data == MASK)
            for (int64_t i = maker_pick(m, 1, width), end = maker_pick(m, i, width); i < end; i++)
                values[i] = -INFINITY;
        uf_encode_row(tensor, bytes, row, values);
    }
}

static void place_and_fill(maker *m)
{
    test_node *test = m->test;
    for (int32_t i = test->graph.tensor_count - 1; i >= 0; i--) {
        uf_tensor *tensor = &test->graph.tensors[i];
        tensor->buffer = TEST_NODE_BUFFER;
        if (tensor->root != UF_NO_TENSOR) {
            tensor->offset = test->graph.tensors[tensor->root].offset;
            continue;
        }
        tensor->offset = test->size;
        // Backends may pad a tensor, and treat it as if its last row were as long as its stride.
        test->size += (uf_span(tensor) / ALIGNMENT + 4) * ALIGNMENT;
    }
    test->bytes = uf_arena_alloc(&test->arena, test->size, 1);
    for (int32_t i = 0; i < test->graph.tensor_count; i++)
        if (test->graph.tensors[i].root == UF_NO_TENSOR)
            fill(m, &test->graph.tensors[i], m->contents[i]);
}

bool test_node_make(test_node *test, uf_op op, uf_type_id type, uint64_t seed)
{
    *test = (test_node){.graph = {.tensor_count = 1, .node_count = 1}};
    test->graph.tensors = UF_NEW(&test->arena, uf_tensor, UF_MAX_SOURCES + 1);
    test->graph.program_order = UF_NEW(&test->arena, int32_t, 1);
    test->graph.tensors[0] = dense(op, type, SHAPE(1));
    test->graph.tensors[0].name = "out";
    uint64_t key[] = {op, type, seed};
    maker m = {
        test, op, type, uf_hash(key, sizeof key), {{UNIFORM, -1, 1}}, seed & TEST_LATEST_FORMS};
    if (!maker_draw(&m)) {
        test_node_free(test);
        return false;
    }
    place_and_fill(&m);
    return true;
}

#include "tests/support/one_node.h"

#include "core/base/hash.h"
#include "core/graph/values.h"
#include "tests/support/median.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Where a quantised block keeps its one or two halves, and the largest factor that they meet.
static const struct {
    int at, count;
    double reach;
} scales[UF_TYPE_UNKNOWN] = {
    [UF_TYPE_Q4_0] = {0, 1, 8},     [UF_TYPE_Q4_1] = {0, 2, 16},
    [UF_TYPE_Q5_0] = {0, 1, 16},    [UF_TYPE_Q5_1] = {0, 2, 32},
    [UF_TYPE_Q8_0] = {0, 1, 128},   [UF_TYPE_Q2_K] = {80, 2, 45},
    [UF_TYPE_Q3_K] = {108, 1, 128}, [UF_TYPE_Q4_K] = {0, 2, 945},
    [UF_TYPE_Q5_K] = {0, 2, 1953},  [UF_TYPE_Q6_K] = {208, 1, 4096},
    [UF_TYPE_IQ4_NL] = {0, 1, 127}, [UF_TYPE_IQ4_XS] = {0, 1, 4064},
    [UF_TYPE_TQ1_0] = {52, 1, 1},   [UF_TYPE_TQ2_0] = {64, 1, 2},
    [UF_TYPE_Q1_0] = {0, 1, 1},     [UF_TYPE_Q2_0] = {0, 1, 2},
};

static void fill_block(uf_type type, uint8_t *block, uint64_t *seed)
{
    for (uint32_t i = 0; i < type.size; i++)
        block[i] = (uint8_t)uf_random(seed);
    if (type.id == UF_TYPE_MXFP4)
        block[0] = (uint8_t)(123 + block[0] % 3);
    if (type.id == UF_TYPE_F8_E4M3)
        block[0] &= 0xbf; // below 2
    // No quantiser writes -128, and ggml's SIMD products cannot negate it.
    for (uint32_t i = 2; type.id == UF_TYPE_Q8_0 && i < type.size; i++)
        block[i] += block[i] == 0x80;
    for (int i = 0; i < scales[type.id].count; i++) {
        double unit = uf_random_unit(seed);
        double scale = (unit + copysign(1, unit)) / 2 / scales[type.id].reach;
        uf_encode(UF_TYPE_F16, &scale, 1, block + scales[type.id].at + 2 * i);
    }
}

void test_fill(uf_type_id type, void *bytes, size_t count, double low, double high, uint64_t *seed)
{
    uf_type layout = uf_type_of(type);
    for (size_t i = 0; i < count / layout.block; i++) {
        uint8_t *block = (uint8_t *)bytes + i * layout.size;
        double value = low + (high - low) * (uf_random_unit(seed) + 1) / 2;
        if (layout.block == 1 && uf_can_encode(type))
            uf_encode(type, &value, 1, block);
        else
            fill_block(layout, block, seed);
    }
}

void test_node_free(test_node *test)
{
    uf_arena_free(&test->arena);
}

const char *test_node_describe(test_node *test)
{
    const char *text = test->graph.tensors[0].op_name;
    for (const uf_tensor *t = test->graph.tensors;
         t < test->graph.tensors + test->graph.tensor_count; t++)
        text = uf_arena_printf(&test->arena,
                               "%s\n  %s %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                               "] strides %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
                               text, t->name, t->type.name, t->ne[0], t->ne[1], t->ne[2], t->ne[3],
                               t->nb[0], t->nb[1], t->nb[2], t->nb[3]);
    text = uf_arena_printf(&test->arena, "%s\n  parameters", text);
    for (int i = 0; i < UF_MAX_PARAMS; i++) {
        const uf_tensor *node = test->graph.tensors;
        bool real = llabs(node->params[i]) >= 1 << 24;
        text = uf_arena_printf(&test->arena, "%s %g", text,
                               real ? uf_param_float(node, i) : (double)node->params[i]);
    }
    return text;
}

uint8_t *test_node_run(test_node *test, uf_engine *engine, uf_error *error)
{
    uf_buffer buffer = {TEST_NODE_BUFFER, test->size, 256, .type = "", .device_name = ""};
    uf_range all = {TEST_NODE_BUFFER, 0, test->size};
    uf_slice slice = {&test->graph, .count = 1, .threads = 1};
    if (!engine->calls->supports(engine, &slice, error) ||
        !engine->calls->alloc(engine, &buffer, error))
        return NULL;
    uint8_t *after = uf_arena_alloc(&test->arena, test->size, 1);
    bool ok = engine->calls->write(engine, all, test->bytes, error) &&
              uf_engine_run(engine, &slice, error) &&
              engine->calls->read(engine, all, after, error);
    engine->calls->release(engine, TEST_NODE_BUFFER);
    return ok ? after : NULL;
}

static double *output_values(test_node *test, const uint8_t *bytes)
{
    const uf_tensor *node = test->graph.tensors;
    size_t width = (size_t)node->ne[0];
    double *values = UF_NEW(&test->arena, double, uf_elements(node));
    for (uint64_t row = 0; row < uf_rows(node); row++) {
        uf_decode_row(node, bytes + node->offset, row, values + row * width);
        if (node->op == UF_OP_TOP_K) // which has no order
            sort_values(values + row * width, width);
    }
    return values;
}

static bool same_outside_output(test_node *test, const uint8_t *expected, const uint8_t *got)
{
    const uf_tensor *node = test->graph.tensors;
    uint8_t *patched = uf_arena_copy(&test->arena, got, test->size);
    for (uint64_t row = 0; row < uf_rows(node); row++)
        for (uint64_t i = 0; i < (uint64_t)node->ne[0] / node->type.block; i++) {
            uint64_t at = node->offset + uf_row_offset(node, row) + i * node->nb[0];
            memcpy(patched + at, expected + at, node->type.size);
        }
    return memcmp(patched, expected, test->size) == 0;
}

double test_node_error(test_node *test, const uint8_t *expected, const uint8_t *got)
{
    if (!same_outside_output(test, expected, got))
        return INFINITY;
    const double *a = output_values(test, expected), *b = output_values(test, got);
    double difference = 0, size = 0;
    for (uint64_t i = 0; i < uf_elements(test->graph.tensors); i++) {
        if (isfinite(a[i]) && isfinite(b[i])) {
            difference += (a[i] - b[i]) * (a[i] - b[i]);
            size += a[i] * a[i];
        } else if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i]))) {
            return INFINITY;
        }
    }
    return difference == 0 ? 0 : difference / size;
}

double test_node_limit(const test_node *test)
{
    const uf_tensor *node = test->graph.tensors;
    double limit = uf_op_describe(node->op)->limit;
    if (node->type.block > 1) // one value on the neighbouring step
        return limit + 0.1 / (double)uf_elements(node);
    if (node->type.id == UF_TYPE_F16)
        return limit + 0x1p-20;
    if (node->type.id == UF_TYPE_BF16)
        return limit + 0x1p-14;
    return node->type.id == UF_TYPE_F32 ? limit : 0;
}

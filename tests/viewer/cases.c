#include "tests/viewer/cases.h"

#include "core/trace/writer.h"
#include "tests/support/testing.h"

enum { N = CASE_ROW / 4, ROW = CASE_ROW };

#define RUN(...) MOCK_RUN(m, __VA_ARGS__)
#define TENSOR(index) (&m->graph.tensors[index])

static int32_t square(mock_run *m, const char *name, uint64_t offset, int32_t x)
{
    int32_t y = mock_node(m, name, UF_OP_SQR, offset, x, NONE);
    RUN("sqr_f32", "rw", x, y);
    mock_barrier(m);
    return y;
}

static void idle(mock_run *m, int32_t count)
{
    int32_t x = mock_leaf(m, "other", MOCK_WORK, 64 * ROW, N, 1);
    for (int32_t i = 0; i < count; i++)
        x = square(m, "", (65 + (uint64_t)i % 2) * ROW, x);
}

mock_run *case_residual(uint64_t y_offset, int32_t lead)
{
    mock_run *m = mock_start(lead + 8);
    int32_t x = mock_leaf(m, "x", MOCK_WORK, ROW, N, 1), w = mock_weight(m, N, N);
    idle(m, lead);
    int32_t product = mock_node(m, "product", UF_OP_MUL_MAT, 8 * ROW, w, x);
    int32_t y = mock_node(m, "y", UF_OP_ADD, y_offset, product, mock_weight(m, N, 1));
    TENSOR(y)->flags |= UF_FLAG_OUTPUT;
    RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, x, y, TENSOR(y)->src[1], y);
    mock_finish(m);
    return m;
}

mock_run *case_guarded(void)
{
    mock_run *m = mock_start(8);
    int32_t h = square(m, "h", ROW, mock_leaf(m, "x", MOCK_WORK, 0, N, 1)),
            w = mock_weight(m, N, N);
    int32_t product = mock_node(m, "product", UF_OP_MUL_MAT, 8 * ROW, w, h);
    int32_t y = mock_node(m, "y", UF_OP_ADD, ROW, product, h);
    RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, h, product, product, product);
    mock_barrier(m);
    RUN("add_f32_f32_f32", "rrw", product, h, y);
    mock_finish(m);
    return m;
}

mock_run *case_double_run(void)
{
    mock_run *m = mock_start(8);
    int32_t x = square(m, "x", 0, mock_leaf(m, "input", MOCK_WORK, 8 * ROW, N, 1));
    int32_t signs = mock_weight(m, N, 1), hadamard = mock_weight(m, 64, 64);
    int32_t signed_x = mock_node(m, "signed", UF_OP_MUL, 4 * ROW, x, signs);
    int32_t blocks = mock_view(m, signed_x, 0, 64, N / 64, 64 * sizeof(float));
    int32_t y = mock_node(m, "y", UF_OP_MUL_MAT, ROW / 4, hadamard, blocks);
    TENSOR(blocks)->op = UF_OP_RESHAPE;
    TENSOR(blocks)->op_name = "RESHAPE";
    TENSOR(y)->params[1] = 1;
    RUN("fwht_signed_f32", "rwr", x, y, signs);
    mock_barrier(m);
    RUN("fwht_f32", "rw", blocks, y);
    mock_finish(m);
    return m;
}

mock_run *case_elided(int32_t gap)
{
    mock_run *m = mock_start(gap + 12);
    int32_t cache = mock_leaf(m, "cache", MOCK_CACHE, 0, N, 8), inputs[6];
    for (int i = 0; i < 6; i++)
        inputs[i] = mock_leaf(m, "in", MOCK_WORK, (uint64_t)i * ROW, N, 1);
    int32_t net = mock_node(m, "net", UF_OP_GATED_DELTA_NET, 8 * ROW, inputs[0], inputs[1]);
    for (int i = 2; i < 6; i++)
        TENSOR(net)->src[i] = inputs[i];
    TENSOR(net)->ne[1] = 3;
    int32_t tail = mock_view(m, net, ROW, N, 2, ROW),
            slots = mock_view(m, cache, ROW, N, 2, 4 * ROW);
    RUN("gated_delta_net_f32_d32", "rrrrrrww", inputs[0], inputs[1], inputs[2], inputs[3],
        inputs[4], inputs[5], net, slots);
    mock_barrier(m);
    idle(m, gap);
    mock_node(m, "stored", UF_OP_CPY, 0, tail, slots);
    square(m, "out", 0, mock_view(m, net, 0, N, 1, ROW));
    mock_finish(m);
    return m;
}

mock_run *case_reorder(void)
{
    mock_run *m = mock_start(8);
    int32_t cache = mock_leaf(m, "S", MOCK_CACHE, 0, N, 8),
            y = mock_leaf(m, "y", MOCK_WORK, 0, N, 4);
    int32_t rows = mock_view(m, cache, 0, N, 4, 2 * ROW), all = mock_view(m, cache, 0, N, 8, ROW);
    int32_t copy = mock_node(m, "stored", UF_OP_CPY, 0, y, rows);
    RUN("cpy_f32_f32", "rw", y, copy);
    mock_barrier(m);
    int32_t read = square(m, "r", 8 * ROW, all);
    m->graph.program_order[copy] = read;
    m->graph.program_order[read] = copy;
    mock_finish(m);
    return m;
}

mock_run *case_race(void)
{
    mock_run *m = mock_start(8);
    int32_t embed = mock_leaf(m, "embed", MOCK_PINNED, 0, N, 1);
    int32_t copy = mock_leaf(m, "Vulkan0#embed#0", MOCK_WORK, 0, N, 1);
    uf_range from = uf_tensor_range(TENSOR(embed)), to = uf_tensor_range(TENSOR(copy));
    mock_event(m, (uf_event){UF_EVENT_COPY, .backend = MOCK_GPU, .async = true, .range = to,
                             .other = from, .name = TENSOR(copy)->name});
    mock_copy(m, from, to);
    mock_barrier(m);
    square(m, "normed", ROW, copy);
    mock_split(m, MOCK_GPU);
    mock_submit(m, 1);
    int32_t states = mock_node(m, "states", UF_OP_SQR, ROW / 2,
                               mock_leaf(m, "conv", MOCK_PINNED, 4 * ROW, N, 1), NONE);
    TENSOR(states)->buffer = MOCK_PINNED;
    mock_split(m, MOCK_CPU);
    mock_end(m);
    mock_wait(m, 1);
    return m;
}

mock_run *case_sizes(void)
{
    mock_run *m = mock_start(8);
    square(m, "large", 16 << 20, mock_leaf(m, "a", MOCK_WORK, 0, 4096, 1024));
    square(m, "small", 32 << 20, mock_leaf(m, "b", MOCK_WORK, 544 << 20, 4, 1));
    mock_finish(m);
    return m;
}

mock_run *case_layers(int32_t nodes)
{
    mock_run *m = mock_start(nodes + 8);
    int32_t x = mock_leaf(m, "embeddings", MOCK_WORK, 0, N, 1);
    for (int32_t layer = 0; m->graph.node_count + 5 <= nodes; layer++) {
        uint64_t base = (1 + 3 * (uint64_t)(layer % 7)) * ROW;
        int32_t gain = mock_weight(m, N, 1), w = mock_weight(m, N, N);
        int32_t norm = mock_node(m, uf_arena_printf(&m->arena, "norm-%d", layer), UF_OP_RMS_NORM,
                                 base, x, NONE);
        int32_t scaled = mock_node(m, uf_arena_printf(&m->arena, "scaled-%d", layer), UF_OP_MUL,
                                   base, norm, gain);
        RUN("rms_norm_mul_f32", "rrw", x, gain, scaled);
        mock_barrier(m);
        int32_t up = mock_node(m, uf_arena_printf(&m->arena, "up-%d", layer), UF_OP_MUL_MAT,
                               base + ROW, w, scaled);
        RUN("mul_mat_vec_f32_f32_f32", "rrwrr", w, scaled, up, up, up);
        mock_barrier(m);
        int32_t active =
            square(m, uf_arena_printf(&m->arena, "active-%d", layer), base + 2 * ROW, up);
        int32_t sum =
            mock_node(m, uf_arena_printf(&m->arena, "out-%d", layer), UF_OP_ADD, 0, x, active);
        RUN("add_f32_f32_f32", "rrw", x, active, sum);
        mock_barrier(m);
        x = sum;
    }
    mock_finish(m);
    return m;
}

static void write_step(uf_writer *writer, mock_run *m, uint64_t number)
{
    uf_error error = {0};
    m->step.number = number;
    for (int32_t i = 0; i < m->step.event_count; i++) {
        uf_event *event = &m->step.events[i];
        event->graph = number;
        if (event->kind == UF_EVENT_SUBMIT || event->kind == UF_EVENT_WAIT)
            event->serial = number + 1;
    }
    assert_ok(uf_write_step(writer, &m->step, NULL, &error), &error);
}

const char *case_write(const char *path, mock_run *m, uint64_t count, mock_run *last)
{
    uf_error error = {0};
    uf_writer *writer = uf_writer_open(path, &m->catalog.header, &error);
    assert_ok(writer && uf_write_catalog(writer, &(last ? last : m)->catalog, NULL, &error),
              &error);
    for (uint64_t number = 0; number < count; number++)
        write_step(writer, m, number);
    if (last) {
        write_step(writer, last, count);
        mock_free(last);
    }
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    mock_free(m);
    return path;
}

void case_open(vw_view *view, const char *path)
{
    uf_error error = {0};
    view->size = (vw_point){1280, 720};
    assert_ok(vw_view_open(view, path, &error), &error);
}

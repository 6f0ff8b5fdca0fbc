// usage: hazards [NAME...]
// Faults of order, each beside its harmless twin: the optimiser moves a write to a state above a
// reader, or the host does not wait for the device. Names say which case a tensor is of.
#include "cases.h"

#include <string.h>

enum { N = 64, ROWS = 4, ROW = N * sizeof(float) };

typedef struct ggml_tensor tensor;

typedef struct scene {
    rig *r;
    struct ggml_context *c;
    const char *name;
    bool faulty;
    tensor *state, *fresh, *ids, *far_ids;
} scene;

static tensor *label(const scene *s, tensor *t, const char *part)
{
    return ggml_format_name(t, "%s %s %s", s->faulty ? "faulty" : "healthy", s->name, part);
}

// The view comes first in the graph, so that it keeps no node waiting.
static tensor *state_row(const scene *s, size_t row)
{
    tensor *view = ggml_view_1d(s->c, s->state, N, row * ROW);
    ggml_build_forward_expand(s->r->graph, view);
    return view;
}

// Row 0 is the one that is read.
static size_t target(const scene *s)
{
    return s->faulty ? 0 : ROWS - 1;
}

// Work that keeps the reader waiting while the writer is ready.
static tensor *late(const scene *s)
{
    return ggml_sqr(s->c, ggml_sqr(s->c, s->fresh));
}

static tensor *read_row(const scene *s)
{
    return ggml_mul(s->c, late(s), state_row(s, 0));
}

static tensor *copy_row(const scene *s)
{
    return ggml_cpy(s->c, s->fresh, state_row(s, target(s)));
}

static tensor *set_row(const scene *s)
{
    return ggml_set_rows(s->c, s->state, s->fresh, s->faulty ? s->ids : s->far_ids);
}

static void then(const scene *s, tensor *reader, tensor *writer)
{
    add_output(s->r, label(s, reader, "first"));
    ggml_build_forward_expand(s->r->graph, label(s, writer, "second"));
    ggml_backend_sched_graph_compute(s->r->scheduler, s->r->graph);
}

static void columns(scene *s)
{
    tensor *left = ggml_view_2d(s->c, s->state, N / ROWS, ROWS, ROW, 0);
    tensor *other = ggml_view_2d(s->c, s->state, N / ROWS, ROWS, ROW, s->faulty ? 48 : 64);
    then(s, ggml_mul(s->c, ggml_reshape_2d(s->c, late(s), N / ROWS, ROWS), left),
         ggml_cpy(s->c, s->fresh, other));
}

static void in_place(scene *s)
{
    then(s, read_row(s), ggml_scale_inplace(s->c, state_row(s, target(s)), 2));
}

static void window(scene *s)
{
    then(s, read_row(s),
         ggml_acc_inplace(s->c, s->state, s->fresh, ROW, ROWS * ROW, ROWS * ROW, target(s) * ROW));
}

static void set_rows(scene *s)
{
    then(s, read_row(s), set_row(s));
}

// A view is enough to keep this reader waiting.
static void get_rows(scene *s)
{
    add_output(s->r, late(s));
    then(s, ggml_get_rows(s->c, s->state, ggml_view_1d(s->c, s->ids, 1, 0)), set_row(s));
}

// The reader is part of a fusion.
static void fused(scene *s)
{
    tensor *bias = ggml_view_1d(s->c, s->fresh, 1, 0);
    ggml_build_forward_expand(s->r->graph, bias);
    then(s, ggml_add(s->c, ggml_mul_mat(s->c, state_row(s, 0), late(s)), bias), copy_row(s));
}

// The reader jumps ahead of the writer.
static void early_read(scene *s)
{
    tensor *reader = ggml_mul(s->c, s->fresh, state_row(s, 0));
    ggml_set_output(reader);
    then(s, ggml_cpy(s->c, late(s), state_row(s, target(s))), reader);
}

static tensor *start(const scene *s, tensor *result)
{
    add_output(s->r, label(s, result, "first"));
    ggml_backend_sched_graph_compute_async(s->r->scheduler, s->r->graph);
    if (!s->faulty)
        ggml_backend_sched_synchronize(s->r->scheduler);
    return result;
}

static void hasty_write(scene *s)
{
    start(s, read_row(s));
    ggml_backend_tensor_set(s->state, (float[N]){1, 2}, 0, ROW);
}

// The same graph twice.
static void hasty_input(scene *s)
{
    start(s, read_row(s));
    ggml_backend_tensor_set(s->fresh, (float[N]){1, 2}, 0, ROW);
    ggml_backend_sched_graph_compute(s->r->scheduler, s->r->graph);
}

static tensor *pinned(const scene *s)
{
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(
        ggml_backend_dev_host_buffer_type(ggml_backend_get_device(s->r->gpu)), ROW);
    tensor *t = label(s, ggml_new_tensor_1d(s->c, GGML_TYPE_F32, N), "pinned");
    ggml_backend_tensor_alloc(buffer, t, ggml_backend_buffer_get_base(buffer));
    ggml_backend_tensor_set(t, (float[N]){1, 2}, 0, ROW);
    return t;
}

// The source of an upload is refilled. Some schedulers would wait before they compute.
static void refill(scene *s)
{
    tensor *staged = pinned(s);
    add_output(s->r, read_row(s));
    ggml_backend_sched_alloc_graph(s->r->scheduler, s->r->graph);
    ggml_backend_tensor_set_async(s->r->gpu, s->fresh, staged->data, 0, ROW);
    ggml_backend_graph_compute_async(s->r->gpu, s->r->graph);
    if (!s->faulty)
        ggml_backend_synchronize(s->r->gpu);
    ggml_backend_tensor_set(staged, (float[N]){3, 4}, 0, ROW);
}

// The target of a download is read.
static void peek(scene *s)
{
    tensor *staged = pinned(s), *result = start(s, read_row(s));
    ggml_backend_tensor_get_async(s->r->gpu, result, staged->data, 0, ROW);
    if (!s->faulty)
        ggml_backend_synchronize(s->r->gpu);
    ggml_backend_tensor_get(staged, (float[N]){0}, 0, ROW);
}

static const struct {
    const char *name;
    void (*run)(scene *s);
} hazards[] = {
    {"columns", columns},
    {"in_place", in_place},
    {"window", window},
    {"set_rows", set_rows},
    {"get_rows", get_rows},
    {"fused", fused},
    {"early_read", early_read},
    {"hasty_write", hasty_write},
    {"hasty_input", hasty_input},
    {"refill", refill},
    {"peek", peek},
};

static tensor *index_input(const scene *s, const char *part)
{
    tensor *t = label(s, ggml_new_tensor_1d(s->r->weights, GGML_TYPE_I32, 1), part);
    ggml_set_input(t);
    return t;
}

// No buffer is freed: lavapipe follows the stale bindings of a recycled descriptor set.
static void compute(rig r, const char *name, void (*run)(scene *s), bool faulty)
{
    static float values[N * ROWS];
    scene s = {&r, .c = r.weights = new_context(), .name = name, .faulty = faulty};
    r.graph = ggml_new_graph(s.c);
    r.scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){r.gpu, r.cpu}, NULL, 2, 64, false, true);
    s.state = label(&s, new_weight(&r, "", N, ROWS), "state");
    s.fresh = label(&s, new_weight(&r, "", N, 1), "fresh");
    s.ids = index_input(&s, "ids");
    s.far_ids = index_input(&s, "far ids");
    ggml_backend_alloc_ctx_tensors(s.c, r.gpu);
    fill(&r, s.state, 1, values);
    fill(&r, s.fresh, 1, values);
    ggml_backend_tensor_set(s.ids, &(int32_t){0}, 0, sizeof(int32_t));
    ggml_backend_tensor_set(s.far_ids, &(int32_t){ROWS - 1}, 0, sizeof(int32_t));
    run(&s);
    ggml_backend_sched_synchronize(r.scheduler);
    ggml_free(s.c);
}

int main(int argc, char **argv)
{
    rig r = rig_open();
    for (size_t h = 0; h < sizeof hazards / sizeof *hazards; h++)
        for (int i = argc > 1; i < argc; i++)
            for (int faulty = 0; faulty < 2; faulty++)
                if (argc == 1 || strcmp(argv[i], hazards[h].name) == 0)
                    compute(r, hazards[h].name, hazards[h].run, faulty);
    rig_close(&r);
    return 0;
}

// usage: faults CASE
// Small graphs that hit faults of released builds, or that hold values which are not finite.
#include "cases.h"

#include <math.h>
#include <string.h>

typedef struct ggml_tensor tensor;

enum { MOST_VALUES = 1 << 14, MOST_LEAVES = 32 };

static rig r;
static struct ggml_context *x; // r.work
static tensor *leaves[MOST_LEAVES];
static int leaf_count;
static float values[MOST_VALUES];

static tensor *weight(const char *name, int width, int rows)
{
    return leaves[leaf_count++] = new_weight(&r, name, width, rows);
}

static tensor *input(const char *name, int width, int rows, ggml_backend_t backend)
{
    tensor *t = named(ggml_new_tensor_2d(x, GGML_TYPE_F32, width, rows), name);
    ggml_set_input(t);
    ggml_backend_sched_set_tensor_backend(r.scheduler, t, backend);
    return leaves[leaf_count++] = t;
}

static tensor *on(ggml_backend_t backend, tensor *node)
{
    ggml_backend_sched_set_tensor_backend(r.scheduler, node, backend);
    return node;
}

static tensor *next(tensor *node)
{
    ggml_build_forward_expand(r.graph, node);
    return node;
}

// Places all tensors, and fills the leaves.
static void prepare(tensor *output, ggml_backend_t weights)
{
    add_output(&r, output);
    if (ggml_get_first_tensor(r.weights))
        place_weights(&r, weights);
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    for (int i = 0; i < leaf_count; i++)
        fill(&r, leaves[i], 1, values);
}

static void compute(const tensor *output)
{
    ggml_backend_sched_graph_compute(r.scheduler, r.graph);
    ggml_backend_tensor_get(output, values, 0, ggml_nbytes(output));
}

static void run(tensor *output, ggml_backend_t weights)
{
    prepare(output, weights);
    compute(output);
}

static void set_element(tensor *t, size_t index, float value)
{
    ggml_backend_tensor_set(t, &value, index * sizeof value, sizeof value);
}

// An upload from pinned memory is queued just before the graph that reads it.
static void queued(void)
{
    tensor *gain = weight("gain", 48, 5);
    tensor *y =
        ggml_sin(x, named(ggml_mul(x, ggml_cos(x, input("x", 48, 5, r.gpu)), gain), "culprit"));
    prepare(y, r.gpu);
    ggml_backend_buffer_t pinned = ggml_backend_buft_alloc_buffer(
        ggml_backend_dev_host_buffer_type(ggml_backend_get_device(r.gpu)), ggml_nbytes(gain));
    float *fresh = ggml_backend_buffer_get_base(pinned);
    for (int64_t i = 0; i < ggml_nelements(gain); i++)
        fresh[i] = uniform(&r);
    ggml_backend_tensor_set_async(r.gpu, gain, fresh, 0, ggml_nbytes(gain));
    compute(y);
    ggml_backend_buffer_free(pinned);
}

// After a split on the CPU, the scheduler fetches the experts that no token has picked.
static void idle_experts(void)
{
    tensor *experts = named(ggml_new_tensor_3d(r.weights, GGML_TYPE_F16, 64, 16, 6), "experts");
    tensor *tokens = ggml_new_tensor_3d(x, GGML_TYPE_F32, 64, 1, 0);
    tensor *picks = ggml_new_tensor_2d(x, GGML_TYPE_I32, 3, 0);
    ggml_set_input(on(r.gpu, tokens));
    ggml_set_input(on(r.gpu, picks));
    tensor *y = next(on(r.cpu, ggml_cos(x, input("x", 24, 1, r.cpu))));
    next(on(r.gpu, named(ggml_mul_mat_id(x, experts, tokens, picks), "culprit")));
    run(y, r.cpu);
}

// Healthy: the GPU holds the weights, and computes nothing.
static void idle_gpu(void)
{
    tensor *product = ggml_mul_mat(x, weight("w", 32, 16), input("x", 32, 2, r.cpu));
    run(on(r.cpu, ggml_tanh(x, on(r.cpu, product))), r.gpu);
}

// No backend can write this type into the GPU's memory, so the scheduler gives up while it plans.
static void unplannable_with(bool reserves)
{
    tensor *cache = named(ggml_new_tensor_2d(r.weights, GGML_TYPE_Q6_K, 256, 8), "cache");
    tensor *rows = ggml_tanh(x, ggml_scale(x, input("x", 256, 3, r.gpu), 2));
    tensor *slots = ggml_view_2d(x, cache, 256, 3, cache->nb[1], 2 * cache->nb[1]);
    next(named(ggml_cpy(x, rows, slots), "culprit"));
    add_output(&r, ggml_sqr(x, ggml_neg(x, rows)));
    place_weights(&r, r.gpu);
    if (reserves)
        ggml_backend_sched_reserve(r.scheduler, r.graph);
    else
        ggml_backend_sched_graph_compute(r.scheduler, r.graph);
}

static void unplannable(void)
{
    unplannable_with(false);
}

static void unreservable(void)
{
    unplannable_with(true);
}

// The allocator lets the gradient of a soft-max overwrite the soft-max. The CPU may fuse any chain.
static void in_place(void)
{
    tensor *soft = ggml_soft_max(x, ggml_sin(x, input("x", 40, 7, r.cpu)));
    tensor *back = named(ggml_soft_max_ext_back(x, weight("dy", 40, 7), soft, 0.5F, 0), "culprit");
    run(ggml_cos(x, ggml_sqr(x, ggml_scale(x, back, 8))), r.cpu);
}

// Experts are picked by one tensor, and weighted by another.
static void routing(bool apart)
{
    enum { EXPERTS = 16, USED = 2, TOKENS = 3 };
    tensor *gate = ggml_sin(x, input("x", EXPERTS, TOKENS, r.gpu));
    tensor *rows = next(ggml_reshape_3d(x, gate, 1, EXPERTS, TOKENS));
    tensor *rank = next(ggml_mul(x, gate, weight("favour", EXPERTS, 1)));
    if (apart) {
        ggml_set_output(gate);
        ggml_set_output(rank);
    }
    tensor *order = ggml_argsort(x, rank, GGML_SORT_ORDER_DESC);
    tensor *picked = ggml_get_rows(x, rows, ggml_view_2d(x, order, USED, TOKENS, order->nb[1], 0));
    tensor *share = named(ggml_soft_max(x, ggml_reshape_2d(x, picked, USED, TOKENS)), "culprit");
    run(ggml_sqr(x, ggml_reshape_3d(x, share, 1, USED, TOKENS)), r.gpu);
}

static void misrouted(void)
{
    routing(false);
}

static void misrouted_apart(void)
{
    routing(true);
}

// A node on the GPU works in place on a result of the CPU.
static void far_write(void)
{
    tensor *near = next(on(r.cpu, ggml_cos(x, input("x", 20, 6, r.cpu))));
    tensor *other = next(on(r.gpu, ggml_sin(x, weight("w", 20, 6))));
    tensor *sum = on(r.gpu, named(ggml_add_inplace(x, near, other), "culprit"));
    run(on(r.gpu, ggml_sqr(x, sum)), r.gpu);
}

// The output is a view, and its owner's bytes go to a later node.
static tensor *add_viewed_output(void)
{
    tensor *rows = ggml_reshape_3d(x, ggml_cos(x, input("x", 96, 1, r.gpu)), 8, 4, 3);
    add_output(&r, named(ggml_repeat(x, ggml_mean(x, rows), rows), "culprit"));
    return rows;
}

static void viewed(void)
{
    run(add_viewed_output(), r.gpu);
}

// The same with an allocator of the program's own, and no scheduler.
static void viewed_directly(void)
{
    tensor *rows = add_output(&r, add_viewed_output());
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(r.gpu));
    ggml_gallocr_alloc_graph(allocator, r.graph);
    fill(&r, leaves[0], 1, values);
    ggml_backend_graph_compute(r.gpu, r.graph);
    ggml_backend_tensor_get(rows, values, 0, ggml_nbytes(rows));
    ggml_gallocr_free(allocator);
}

// Beside that, the optimiser moves a copy above a read of its target.
static void two_faults(void)
{
    tensor *rows = add_viewed_output();
    tensor *state = weight("state", 256, 1), *fresh = weight("fresh", 256, 1);
    add_output(&r, ggml_add(x, ggml_view_1d(x, state, 256, 0), ggml_sin(x, ggml_cos(x, fresh))));
    next(ggml_cpy(x, fresh, ggml_view_1d(x, state, 256, 0)));
    run(rows, r.gpu);
}

// Healthy. Norms with a gain in several layers, and a gate among them.
static void norms(void)
{
    enum { WIDTH = 64, LAYERS = 6 };
    tensor *h = input("x", WIDTH, 4, r.gpu), *gain = weight("gain", WIDTH, 1);
    for (int i = 0; i < LAYERS; i++) {
        h = ggml_mul(x, ggml_rms_norm(x, ggml_scale(x, h, 0.1F), 1e-6F), gain);
        h = ggml_sin(x, ggml_format_name(h, "normed-%d", i));
        if (i == LAYERS / 2)
            h = named(ggml_mul(x, ggml_silu(x, ggml_cos(x, h)), gain), "gated");
    }
    run(h, r.gpu);
}

// A fused norm, a product and a soft-max, with one bad value in a weight or in the input.
static void spoil(ggml_backend_t backend, const char *name, float value)
{
    tensor *h = ggml_rms_norm(x, ggml_sin(x, input("x", 64, 3, backend)), 1e-6F);
    h = ggml_mul_mat(x, weight("matrix", 64, 64), ggml_mul(x, h, weight("gain", 64, 1)));
    h = ggml_soft_max(x, ggml_silu(x, h));
    prepare(h, backend);
    for (int i = 0; i < leaf_count; i++)
        if (strcmp(leaves[i]->name, name) == 0)
            set_element(leaves[i], 5, value);
    compute(h);
}

static void nan_weight(void)
{
    spoil(r.gpu, "gain", NAN);
}

static void infinite_weight_on_cpu(void)
{
    spoil(r.cpu, "matrix", -INFINITY);
}

static void nan_input(void)
{
    spoil(r.gpu, "x", NAN);
}

// With many columns, the product clamps the NaN away.
static void hidden_nan(void)
{
    tensor *matrix = named(ggml_new_tensor_2d(r.weights, GGML_TYPE_F16, 64, 64), "matrix");
    tensor *y = ggml_tanh(x, ggml_mul_mat(x, matrix, input("x", 64, 32, r.gpu)));
    prepare(y, r.gpu);
    static ggml_fp16_t halves[64 * 64];
    for (int i = 0; i < 64 * 64; i++)
        halves[i] = ggml_fp32_to_fp16(i == 70 ? NAN : uniform(&r) / 8);
    ggml_backend_tensor_set(matrix, halves, 0, sizeof halves);
    compute(y);
}

static tensor *overflowing(void)
{
    return named(ggml_exp(x, ggml_scale(x, input("x", 32, 2, r.gpu), 200)), "culprit");
}

// The program reads only a token.
static void overflow(void)
{
    run(ggml_argmax(x, ggml_rms_norm(x, overflowing(), 1e-6F)), r.gpu);
}

// Healthy: the infinities end in a division.
static void saturating(void)
{
    tensor *large = overflowing();
    run(ggml_div(x, weight("w", 32, 2), ggml_add(x, large, ggml_exp(x, weight("b", 32, 1)))),
        r.gpu);
}

// Healthy: a mask, and logits that are banned.
static void masked(void)
{
    tensor *mask = input("mask", 32, 32, r.gpu), *ban = weight("ban", 32, 1);
    tensor *y = ggml_add(x, ggml_soft_max_ext(x, input("x", 32, 32, r.gpu), mask, 1, 0), ban);
    prepare(y, r.gpu);
    for (size_t i = 1; i < 32; i++)
        set_element(mask, 33 * i, -INFINITY);
    set_element(ban, 7, -INFINITY);
    compute(y);
}

// The input of the third graph spoils a state, and the fourth is the first to show that.
static void spoiled_state(void)
{
    tensor *state = weight("state", 32, 1), *in = input("x", 32, 1, r.gpu);
    tensor *y = next(ggml_scale(x, state, 2));
    next(ggml_cpy(x, ggml_add(x, named(ggml_sqr(x, in), "culprit"), ggml_scale(x, y, 0.25F)),
                  state));
    prepare(y, r.gpu);
    for (int graph = 0; graph < 5; graph++) {
        fill(&r, in, 1, values);
        if (graph == 2)
            set_element(in, 9, 1e30F);
        compute(y);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    CASE(queued),          CASE(idle_experts),  CASE(in_place),    CASE(misrouted),
    CASE(misrouted_apart), CASE(far_write),     CASE(viewed),      CASE(viewed_directly),
    CASE(two_faults),      CASE(norms),         CASE(nan_weight),  CASE(infinite_weight_on_cpu),
    CASE(nan_input),       CASE(hidden_nan),    CASE(overflow),    CASE(saturating),
    CASE(masked),          CASE(spoiled_state), CASE(unplannable), CASE(unreservable),
    CASE(idle_gpu),
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            r = rig_open();
            x = r.work;
            cases[i].run();
            rig_close(&r);
            return 0;
        }
    }
    return 2;
}

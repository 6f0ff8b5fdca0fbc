// Graphs in which a fusion just fails to fire, each for one reason. With "mended", the same graphs
// without that reason.
//
// usage: near_misses broken|mended [NAME]...
#include "cases.h"

#include <string.h>

enum { N = 256, SMALL_NUMBER = 0x3c }; // in every byte of a float

typedef struct ggml_tensor tensor;

static bool broken;
static tensor *matrix, *gain, *half_gain, *bias, *biases, *wide_bias;

static tensor *input(rig *r, int rows)
{
    tensor *x = named(ggml_new_tensor_2d(r->work, GGML_TYPE_F32, N, rows), "x");
    ggml_set_input(x);
    ggml_set_output(x);
    ggml_backend_sched_set_tensor_backend(r->scheduler, x, r->gpu);
    return x;
}

static tensor *norm(rig *r)
{
    return named(ggml_rms_norm(r->work, input(r, 1), 1e-5F), "norm");
}

static tensor *product(rig *r, tensor *x)
{
    return named(ggml_mul_mat(r->work, matrix, x), "product");
}

static void scale(rig *r, tensor *x, tensor *by)
{
    add_output(r, named(ggml_mul(r->work, x, by), "y"));
}

static void add(rig *r, tensor *x, tensor *other)
{
    add_output(r, named(ggml_add(r->work, x, other), "y"));
}

static void second_user(rig *r)
{
    tensor *normed = norm(r);
    scale(r, normed, gain);
    add_output(r, named(ggml_sqr(r->work, broken ? normed : bias), "culprit"));
}

static void distant_user(rig *r)
{
    tensor *sum = product(r, input(r, 1));
    tensor *branch = named(ggml_sqr(r->work, broken ? sum : bias), "culprit");
    for (int i = 0; i < 12; i++)
        branch = ggml_sqr(r->work, branch);
    add(r, add_output(r, branch), sum);
}

static void used_twice(rig *r)
{
    tensor *normed = named(norm(r), "culprit");
    scale(r, normed, broken ? normed : gain);
}

static void output_flag(rig *r)
{
    tensor *sum = named(product(r, input(r, 1)), "culprit");
    add(r, broken ? add_output(r, sum) : sum, bias);
}

static void in_place(rig *r)
{
    tensor *x = input(r, 1);
    tensor *normed = (broken ? ggml_rms_norm_inplace : ggml_rms_norm)(r->work, x, 1e-5F);
    scale(r, named(normed, "culprit"), gain);
}

static void type(rig *r)
{
    scale(r, norm(r), broken ? half_gain : gain);
}

static void size(rig *r)
{
    add(r, named(product(r, input(r, broken ? 4 : 1)), "culprit"), broken ? biases : bias);
}

// The view starts at an offset that the device cannot bind.
static void device(rig *r)
{
    tensor *part = named(ggml_view_1d(r->work, wide_bias, N, broken ? 4 : 1024), "culprit");
    ggml_build_forward_expand(r->graph, part);
    add(r, product(r, input(r, 1)), part);
}

// The MUL needs the node in between, so the optimiser could only move it further up.
static void between(rig *r)
{
    tensor *normed = norm(r), *factor = named(ggml_sqr(r->work, gain), "culprit");
    ggml_build_forward_expand(r->graph, broken ? normed : factor);
    scale(r, normed, factor);
}

static void view_between(rig *r)
{
    tensor *normed = norm(r);
    scale(r, broken ? named(ggml_reshape_1d(r->work, normed, N), "culprit") : normed, gain);
}

static bool look_at_norm(tensor *node, bool ask, void *context)
{
    (void)context;
    return !ask || (broken && node->op == GGML_OP_RMS_NORM);
}

static void split(rig *r)
{
    add_output(r, named(ggml_mul(r->work, norm(r), gain), "culprit"));
    ggml_backend_sched_set_eval_callback(r->scheduler, look_at_norm, NULL);
}

// An output is never overwritten.
static void overlap(rig *r)
{
    tensor *h = named(ggml_sqr(r->work, input(r, 1)), "culprit");
    add(r, broken ? h : add_output(r, h), product(r, h));
}

// The product takes the first two ADDs, so the third has none to join.
static void taken(rig *r)
{
    tensor *sum = ggml_add(r->work, named(product(r, input(r, 1)), "culprit"), bias);
    add(r, ggml_add(r->work, sum, gain), bias);
}

// Only a device, a switch or the build's age stops these two.
static void three_terms(rig *r)
{
    add(r, ggml_add(r->work, input(r, 1), bias), gain);
}

static void gated(rig *r)
{
    scale(r, ggml_silu(r->work, input(r, 1)), gain);
}

static const struct {
    const char *name;
    void (*build)(rig *r);
} graphs[] = {
    {"second-user", second_user},
    {"distant-user", distant_user},
    {"used-twice", used_twice},
    {"output-flag", output_flag},
    {"in-place", in_place},
    {"type", type},
    {"size", size},
    {"device", device},
    {"between", between},
    {"view-between", view_between},
    {"split", split},
    {"overlap", overlap},
    {"three-terms", three_terms},
    {"gated", gated},
    {"taken", taken},
};

// Each graph gets a scheduler, and so a layout, of its own. The earlier ones keep their buffers,
// because lavapipe touches those that a recycled descriptor set still names.
static void run(rig *r, void (*build)(rig *r))
{
    r->scheduler = new_scheduler(r);
    ggml_reset(r->work);
    r->graph = ggml_new_graph(r->work);
    build(r);
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    tensor *x = ggml_get_tensor(r->work, "x");
    ggml_backend_tensor_memset(x, SMALL_NUMBER, 0, ggml_nbytes(x));
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
}

int main(int argc, char **argv)
{
    rig r = rig_open();
    broken = argc > 1 && strcmp(argv[1], "broken") == 0;
    matrix = new_weight(&r, "W", N, N);
    gain = new_weight(&r, "gain", N, 1);
    half_gain = named(ggml_new_tensor_1d(r.weights, GGML_TYPE_F16, N), "culprit");
    bias = new_weight(&r, "bias", N, 1);
    biases = new_weight(&r, "biases", N, 4);
    wide_bias = new_weight(&r, "wide", 2 * N, 1);
    place_weights(&r, r.gpu);
    for (tensor *t = ggml_get_first_tensor(r.weights); t; t = ggml_get_next_tensor(r.weights, t))
        ggml_backend_tensor_memset(t, SMALL_NUMBER, 0, ggml_nbytes(t));
    for (int word = 2; word < argc; word++)
        for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++)
            if (strcmp(argv[word], graphs[i].name) == 0)
                run(&r, graphs[i].build);
    rig_close(&r);
    return 0;
}

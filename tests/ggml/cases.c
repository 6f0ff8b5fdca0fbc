// Small programs on ggml's public API: known faults of released builds, and healthy twins. Each
// prints its NMSE against a scalar computation and exits 0, whatever that is.
#include "cases.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { N = 256, TAIL = 1200, FUSIONS = 50, FAULTY_FUSION = 31, ROUNDS = 8, LARGEST = 8192 };

typedef struct ggml_tensor tensor;

static _Thread_local float matrix[N * N];

// out = bias + matrix * in; `out` may be `in` or `bias`.
static void affine(const double *in, const double *bias, double *out)
{
    double sums[N];
    for (int row = 0; row < N; row++) {
        sums[row] = bias[row];
        for (int i = 0; i < N; i++)
            sums[row] += matrix[row * N + i] * in[i];
    }
    memcpy(out, sums, sizeof sums);
}

static void fill_vector(rig *r, tensor *vector, double *values)
{
    float floats[N];
    fill(r, vector, 1, floats);
    for (int i = 0; i < N; i++)
        values[i] = floats[i];
}

static tensor *new_matrix(rig *r)
{
    tensor *w = new_weight(r, "W", N, N);
    place_weights(r, r->gpu);
    fill(r, w, 0.1F, matrix);
    return w;
}

static tensor *add_product(rig *r, tensor *w, tensor *x, const char *name)
{
    return named(ggml_add(r->work, x, named(ggml_mul_mat(r->work, w, x), "Wx")), name);
}

// The allocator puts y on x, and the overlap guard passes over leaves. With `guarded`, the source
// is a node, and the guard sees it. `tail` healthy nodes follow.
static double run_residual(rig *r, bool guarded, int tail, int rounds)
{
    tensor *w = new_matrix(r), *x = new_input(r, "x", GGML_TYPE_F32, N, r->gpu);
    tensor *y = add_product(r, w, guarded ? named(ggml_sqr(r->work, x), "h") : x, "y");
    for (int i = 0; i < tail; i++)
        y = ggml_format_name(i % 2 ? ggml_sin(r->work, y) : ggml_scale(r->work, y, 1.25F), "t%d",
                             i);
    add_output(r, y);
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);

    double values[N], worst = 0;
    for (int round = 0; round < rounds; round++) {
        fill_vector(r, x, values);
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        for (int i = 0; guarded && i < N; i++)
            values[i] *= values[i];
        affine(values, values, values);
        for (int i = 0; i < tail * N; i++)
            values[i % N] = i / N % 2 ? sin(values[i % N]) : values[i % N] * 1.25;
        worst = fmax(worst, nmse(y, values));
    }
    return worst;
}

static double residual(rig *r)
{
    return run_residual(r, false, 0, 1);
}

static double guarded(rig *r)
{
    return run_residual(r, true, 0, 1);
}

static double early(rig *r)
{
    return run_residual(r, false, TAIL, 1);
}

// The optimiser moves the copy above the read of what it overwrites.
static double reorder(rig *r)
{
    tensor *s = new_weight(r, "S", N, 1), *y = new_weight(r, "y", N, 1);
    double state[N], values[N];
    place_weights(r, r->gpu);
    fill_vector(r, s, state);
    fill_vector(r, y, values);
    tensor *power = ggml_sqr(r->work, ggml_sqr(r->work, y));
    tensor *result = named(ggml_mul(r->work, ggml_view_1d(r->work, s, N, 0), power), "r");
    add_output(r, result);
    ggml_build_forward_expand(r->graph, ggml_cpy(r->work, y, ggml_view_1d(r->work, s, N, 0)));
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    for (int i = 0; i < N; i++)
        values[i] = state[i] * pow(values[i], 4);
    return nmse(result, values);
}

static double l2(rig *r)
{
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->gpu);
    tensor *small = named(ggml_scale(r->work, x, 1e-5F), "small");
    tensor *y = add_output(r, named(ggml_l2_norm(r->work, small, 1e-6F), "y"));
    double values[N], squares = 0;
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    fill_vector(r, x, values);
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    for (int i = 0; i < N; i++)
        squares += pow(values[i] * 1e-5, 2);
    for (int i = 0; i < N; i++)
        values[i] *= 1e-5 / fmax(sqrt(squares), 1e-6);
    return nmse(y, values);
}

// A chain of fused products in which one has the residual fault. The others add a weight, and
// their results are outputs, so that none lands on its source.
static double fifty(rig *r)
{
    tensor *b = new_weight(r, "b", N, 1), *w = new_matrix(r);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->gpu), *h = b, *y = NULL;
    for (int i = 0; i < FUSIONS; i++) {
        if (i == FAULTY_FUSION)
            y = add_output(r, add_product(r, w, x, "y"));
        h = ggml_add(r->work, ggml_format_name(ggml_mul_mat(r->work, w, h), "Wh%d", i), b);
        add_output(r, ggml_format_name(h, "h%d", i));
    }
    double bias[N], values[N];
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    fill_vector(r, b, bias);
    fill_vector(r, x, values);
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    affine(values, values, values);
    return nmse(y, values);
}

// Healthy. A row this long takes three kernels, one after another.
static double wide(rig *r)
{
    enum { WIDTH = 20000 };
    static double values[WIDTH];
    tensor *x = new_input(r, "x", GGML_TYPE_F32, WIDTH, r->gpu);
    tensor *y = add_output(r, named(ggml_soft_max(r->work, x), "y"));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    fill(r, x, 1, matrix);
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    double sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += values[i] = exp((double)matrix[i]);
    for (int i = 0; i < WIDTH; i++)
        values[i] /= sum;
    return nmse(y, values);
}

// Uploads a square matrix, and multiplies it with `in`. Its values repeat after `period` rows.
static void fill_and_multiply(rig *r, tensor *w, int period, const double *in, double *out)
{
    size_t n = (size_t)w->ne[0];
    float *values = calloc(n * n, sizeof *values);
    for (size_t i = 0; i < n * n; i++) {
        values[i] = i < (size_t)period * n ? 0.1F * uniform(r) : values[i - (size_t)period * n];
        out[i / n] += values[i] * in[i % n];
    }
    ggml_backend_tensor_set(w, values, 0, ggml_nbytes(w));
    free(values);
}

// h + W h, or SWIGLU(W h, U h), with h = SQR(x). The allocator puts the result on h, and a GPU
// starts the last rows after it has stored the first.
static double run_large(rig *r, int n, bool gated, int period)
{
    tensor *w = new_weight(r, gated ? "G" : "W", n, n),
           *u = gated ? new_weight(r, "U", n, n) : NULL;
    place_weights(r, r->gpu);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, n, r->gpu), *h = named(ggml_sqr(r->work, x), "h");
    tensor *y = gated ? ggml_swiglu_split(r->work, named(ggml_mul_mat(r->work, w, h), "gate"),
                                          named(ggml_mul_mat(r->work, u, h), "up"))
                      : add_product(r, w, h, "y");
    add_output(r, named(y, "y"));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);

    static double squares[LARGEST], first[LARGEST], second[LARGEST];
    fill(r, x, 1, matrix);
    for (int i = 0; i < n; i++)
        squares[i] = matrix[i] * matrix[i];
    fill_and_multiply(r, w, period, squares, first);
    if (gated)
        fill_and_multiply(r, u, period, squares, second);
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    for (int i = 0; i < n; i++)
        first[i] = gated ? first[i] / (1 + exp(-first[i])) * second[i] : first[i] + squares[i];
    return nmse(y, first);
}

static double glu(rig *r)
{
    return run_large(r, LARGEST / 2, true, LARGEST);
}

static double wide_guarded(rig *r)
{
    return run_large(r, LARGEST, false, LARGEST);
}

// These two make small traces.
static double glu_repeating(rig *r)
{
    return run_large(r, LARGEST / 2, true, 1);
}

static double wide_repeating(rig *r)
{
    return run_large(r, LARGEST, false, 1);
}

// Three branches from one node, which CUDA gives a stream each under GGML_CUDA_GRAPH_OPT=1. Unless
// that node is kept, the allocator hands its memory to the longest branch.
static double run_branches(rig *r, bool kept)
{
    tensor *w = new_weight(r, "W", N, N);
    place_weights(r, r->gpu);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->gpu);
    tensor *h = named(ggml_sqr(r->work, x), "attn_norm"), *ends[3];
    for (int i = 0; i < 3; i++) {
        ends[i] = ggml_format_name(ggml_mul_mat(r->work, w, h), "%c", "qkv"[i]);
        if (i == 0)
            ends[i] = named(ggml_cont(r->work, ends[i]), "copy of q");
        ggml_build_forward_expand(r->graph, ends[i]);
    }
    if (kept)
        ggml_set_output(h);
    tensor *y =
        ggml_mul(r->work, ggml_sub(r->work, ends[1], ggml_scale(r->work, ends[0], 2)), ends[2]);
    add_output(r, named(y, "y"));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);

    double squares[N], product[N] = {0};
    fill(r, x, 1, matrix);
    for (int i = 0; i < N; i++)
        squares[i] = matrix[i] * matrix[i];
    fill_and_multiply(r, w, 1, squares, product);
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    for (int i = 0; i < N; i++)
        product[i] *= -product[i];
    return nmse(y, product);
}

static double branches(rig *r)
{
    return run_branches(r, false);
}

static double branches_kept(rig *r)
{
    return run_branches(r, true);
}

// Attention right behind the nodes that make its query, on CUDA often enough to become a CUDA
// graph. The keys are also the values, and repeat.
static double early_attention(rig *r)
{
    enum { HEAD = 64, KEYS = 4 };
    static ggml_fp16_t halves[N * HEAD];
    tensor *keys = named(ggml_new_tensor_2d(r->weights, GGML_TYPE_F16, HEAD, N), "keys");
    place_weights(r, r->gpu);
    for (int i = 0; i < N * HEAD; i++)
        halves[i] = i < KEYS * HEAD ? ggml_fp32_to_fp16(uniform(r)) : halves[i - KEYS * HEAD];
    ggml_backend_tensor_set(keys, halves, 0, sizeof halves);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, HEAD, r->gpu);
    tensor *q = named(ggml_rms_norm(r->work, ggml_neg(r->work, x), 0), "q");
    tensor *y = ggml_flash_attn_ext(r->work, q, keys, keys, NULL, 0.25F, 0, 0);
    add_output(r, named(y, "y"));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);

    double worst = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double squares = 0, weights[KEYS] = {0}, sum = 0, expected[HEAD] = {0};
        fill(r, x, 1, matrix);
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        for (int i = 0; i < HEAD; i++)
            squares += matrix[i] * matrix[i];
        for (int i = 0; i < KEYS * HEAD; i++)
            weights[i / HEAD] -= matrix[i % HEAD] * ggml_fp16_to_fp32(halves[i]);
        for (int key = 0; key < KEYS; key++)
            sum += weights[key] = exp(0.25 * weights[key] / sqrt(squares / HEAD));
        for (int i = 0; i < KEYS * HEAD; i++)
            expected[i % HEAD] += weights[i / HEAD] / sum * ggml_fp16_to_fp32(halves[i]);
        worst = fmax(worst, nmse(y, expected));
    }
    return worst;
}

// With nothing after the router's last node.
static double last_router(rig *r)
{
    enum { EXPERTS = 32, USED = 4 };
    tensor *probs = ggml_soft_max(r->work, new_input(r, "logits", GGML_TYPE_F32, EXPERTS, r->gpu));
    tensor *each = ggml_reshape_2d(r->work, probs, 1, EXPERTS);
    tensor *picked = ggml_get_rows(r->work, each, ggml_argsort_top_k(r->work, probs, USED));
    tensor *flat = ggml_reshape_1d(r->work, picked, USED);
    tensor *sum = ggml_clamp(r->work, ggml_sum_rows(r->work, flat), 1e-4F, 1e4F);
    tensor *y = add_output(
        r, ggml_reshape(r->work, named(ggml_div(r->work, flat, sum), "weights"), picked));
    r->weight_buffer = ggml_backend_alloc_ctx_tensors(r->work, r->gpu);
    ggml_backend_tensor_set(probs->src[0], (float[EXPERTS]){0}, 0, sizeof(float[EXPERTS]));
    ggml_backend_graph_compute(r->gpu, r->graph);
    return nmse(y, (double[USED]){0.25, 0.25, 0.25, 0.25});
}

// The CPU's GET_ROWS asserts that an index is in range.
static double aborts(rig *r)
{
    tensor *table = new_weight(r, "table", N, 4);
    place_weights(r, r->cpu);
    fill(r, table, 1, matrix);
    tensor *ids = new_input(r, "ids", GGML_TYPE_I32, 2, r->cpu);
    tensor *squares = named(ggml_sqr(r->work, table), "squares");
    tensor *rows = named(ggml_get_rows(r->work, squares, ids), "rows");
    tensor *y = add_output(r, named(ggml_scale(r->work, rows, 2), "y"));
    ggml_backend_sched_set_tensor_backend(r->scheduler, squares, r->cpu);
    ggml_backend_sched_set_tensor_backend(r->scheduler, rows, r->cpu);
    ggml_backend_sched_set_tensor_backend(r->scheduler, y, r->cpu);
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    ggml_backend_tensor_set(ids, (int32_t[]){1, 1000}, 0, ggml_nbytes(ids));
    putenv((char *)"GGML_NO_BACKTRACE=1");
    ggml_backend_sched_graph_compute(r->scheduler, r->graph);
    return NAN;
}

// No scheduler, and a range of its own for every tensor.
static double direct(rig *r)
{
    tensor *w = new_matrix(r), *x = named(ggml_new_tensor_1d(r->work, GGML_TYPE_F32, N), "x");
    tensor *y = add_output(r, add_product(r, w, x, "y"));
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(r->work, r->gpu);
    double values[N];
    fill_vector(r, x, values);
    ggml_backend_graph_compute(r->gpu, r->graph);
    affine(values, values, values);
    double error = nmse(y, values);
    ggml_backend_buffer_free(buffer);
    return error;
}

static void *run_rounds(void *error)
{
    rig r = rig_open();
    *(double *)error = run_residual(&r, true, 2, ROUNDS);
    rig_close(&r);
    return NULL;
}

// Two contexts at once, after one graph alone, in which ggml compiles the pipelines.
static double threads(rig *r)
{
    double errors[] = {run_residual(r, true, 2, 1), 0, 0};
    pthread_t other;
    pthread_create(&other, NULL, run_rounds, &errors[1]);
    run_rounds(&errors[2]);
    pthread_join(other, NULL);
    return fmax(errors[0], fmax(errors[1], errors[2]));
}

static const struct {
    const char *name;
    double (*run)(rig *r);
} cases[] = {
    {"residual", residual},
    {"guarded", guarded},
    {"reorder", reorder},
    {"l2", l2},
    {"early", early},
    {"fifty", fifty},
    {"abort", aborts},
    {"direct", direct},
    {"threads", threads},
    {"wide", wide},
    {"glu", glu},
    {"wide_guarded", wide_guarded},
    {"glu_repeating", glu_repeating},
    {"wide_repeating", wide_repeating},
    {"branches", branches},
    {"branches_kept", branches_kept},
    {"early_attention", early_attention},
    {"last_router", last_router},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            rig r = rig_open();
            printf("%s: NMSE %.3g\n", cases[i].name, cases[i].run(&r));
            rig_close(&r);
            return 0;
        }
    }
    fputs("usage: cases NAME, one of:", stderr);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        fprintf(stderr, " %s", cases[i].name);
    fputs("\n", stderr);
    return 2;
}

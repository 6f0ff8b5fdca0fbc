// usage: random_graphs SEED COUNT
// Runs seeded graphs that are rich in fusions, views and state. Each runs first on the CPU, in
// program order with no memory reused, then on Vulkan through the scheduler: graphs 2i and 2i + 1
// of a recording. Prints the NMSE between the two, a line for each.
#include "cases.h"

enum { N = 128, MAX_ROWS = 3, STEPS = 10, MAX_TENSORS = 256, EXPERTS = 8 };

typedef struct ggml_tensor tensor;

typedef struct program {
    rig *r;
    uint64_t choices;
    int rows, pool_count, input_count;
    tensor *pool[MAX_TENSORS], *inputs[MAX_TENSORS], *matrix, *gain, *state, *router, *taps;
    bool used[MAX_TENSORS];
} program;

static int choose(program *p, int count)
{
    p->choices = p->choices * 6364136223846793005U + 1442695040888963407U;
    return (int)((p->choices >> 33) % (uint64_t)count);
}

static tensor *new_random_input(program *p, int64_t ne0, int64_t ne1)
{
    tensor *input = ggml_new_tensor_2d(p->r->work, GGML_TYPE_F32, ne0, ne1);
    ggml_set_input(ggml_format_name(input, "input%d", p->input_count));
    return p->inputs[p->input_count++] = input;
}

// One half of each row of the state.
static tensor *state_view(program *p)
{
    return ggml_view_2d(p->r->work, p->state, N, p->rows, p->state->nb[1],
                        (size_t)choose(p, 2) * N * sizeof(float));
}

static tensor *operand(program *p)
{
    if (p->pool_count == 0 || choose(p, 4) == 0)
        return p->pool[p->pool_count++] = new_random_input(p, N, p->rows);
    int index = p->pool_count - 1 - choose(p, p->pool_count < 3 ? p->pool_count : 3);
    p->used[index] = true;
    return p->pool[index];
}

static tensor *plus(program *p, tensor *sum, int terms)
{
    for (; terms > 0; terms--)
        sum = ggml_add(p->r->work, sum, operand(p));
    return sum;
}

static void route(program *p, tensor *x)
{
    struct ggml_context *c = p->r->work;
    tensor *logits =
        choose(p, 2) ? ggml_mul_mat(c, p->router, x) : new_random_input(p, EXPERTS, p->rows);
    tensor *odds = ggml_soft_max(c, logits);
    tensor *each = ggml_reshape_3d(c, odds, 1, EXPERTS, p->rows);
    add_output(p->r, ggml_get_rows(c, each, ggml_argsort_top_k(c, odds, 2)));
}

// Returns a new operand, or NULL for a step that has only an effect.
static tensor *step(program *p)
{
    struct ggml_context *c = p->r->work;
    tensor *x = operand(p), *other;
    switch (choose(p, 10)) {
    case 0:
        return ggml_sin(c, x);
    case 1:
        return plus(p, x, 1 + choose(p, 3));
    case 2:
        other = choose(p, 2) ? p->gain : choose(p, 2) ? operand(p) : new_random_input(p, N, 1);
        return ggml_mul(c, ggml_rms_norm(c, x, 1e-6F), other);
    case 3:
        return plus(p, ggml_add(c, x, ggml_mul_mat(c, p->matrix, x)), choose(p, 2));
    case 4:
        return plus(p, ggml_mul_mat(c, p->matrix, x), choose(p, 3));
    case 5:
        return ggml_mul(c, x, state_view(p));
    case 6:
        ggml_build_forward_expand(p->r->graph, ggml_cpy(c, x, state_view(p)));
        return NULL;
    case 7:
        ggml_build_forward_expand(p->r->graph, ggml_scale_inplace(c, p->state, 0.5F));
        return ggml_sin(c, x);
    case 8:
        other = ggml_ssm_conv(c, new_random_input(p, 3 + p->rows, N), p->taps);
        return ggml_add(c, ggml_silu(c, other), x);
    default:
        route(p, x);
        return ggml_sin(c, x);
    }
}

static void build(program *p)
{
    p->rows = choose(p, 3) ? 1 : MAX_ROWS;
    p->matrix = new_weight(p->r, "matrix", N, N);
    p->gain = new_weight(p->r, "gain", N, 1);
    p->state = new_weight(p->r, "state", 2 * N, p->rows);
    p->router = new_weight(p->r, "router", N, EXPERTS);
    p->taps = new_weight(p->r, "taps", 4, N);
    for (int i = 0; i < STEPS; i++) {
        tensor *result = step(p);
        if (result)
            ggml_build_forward_expand(p->r->graph, p->pool[p->pool_count++] = result);
    }
    for (int i = 0; i < p->pool_count; i++)
        if (!p->used[i] && p->pool[i]->op != GGML_OP_NONE)
            ggml_set_output(p->pool[i]);
}

static size_t collect(const tensor *t, float *results, size_t count)
{
    ggml_backend_tensor_get(t, results + count, 0, ggml_nbytes(t));
    return count + (size_t)ggml_nelements(t);
}

// Returns how many results there are: the state, and the outputs in program order.
static size_t run(rig *r, uint64_t seed, bool scheduled, float *results)
{
    static float values[N * N];
    r->weights = new_context();
    r->work = new_context();
    r->graph = ggml_new_graph_custom(r->work, MAX_NODES, false);
    r->seed = seed;
    program p = {.r = r, .choices = seed};
    build(&p);
    tensor *nodes[MAX_TENSORS];
    int node_count = ggml_graph_n_nodes(r->graph);
    for (int i = 0; i < node_count; i++)
        nodes[i] = ggml_format_name(ggml_graph_node(r->graph, i), "%d.%d", (int)seed, i);

    place_weights(r, scheduled ? r->gpu : r->cpu);
    ggml_backend_buffer_t own = scheduled ? NULL : ggml_backend_alloc_ctx_tensors(r->work, r->cpu);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new((ggml_backend_t[]){r->gpu, r->cpu},
                                                            NULL, 2, 2 * MAX_TENSORS, false, true);
    for (int i = 0; scheduled && i < p.input_count; i++)
        ggml_backend_sched_set_tensor_backend(scheduler, p.inputs[i], r->gpu);
    if (scheduled)
        ggml_backend_sched_alloc_graph(scheduler, r->graph);
    for (tensor *w = p.matrix; w; w = ggml_get_next_tensor(r->weights, w))
        fill(r, w, w == p.matrix ? 0.15F : 1, values);
    for (int i = 0; i < p.input_count; i++)
        fill(r, p.inputs[i], 1, values);
    if (scheduled)
        ggml_backend_sched_graph_compute(scheduler, r->graph);
    else
        ggml_backend_graph_compute(r->cpu, r->graph);

    size_t count = collect(p.state, results, 0);
    for (int i = 0; i < node_count; i++)
        if (nodes[i]->flags & GGML_TENSOR_FLAG_OUTPUT)
            count = collect(nodes[i], results, count);
    // Device buffers stay: lavapipe follows the stale bindings of a recycled descriptor set.
    if (!scheduled) {
        ggml_backend_sched_free(scheduler);
        ggml_backend_buffer_free(own);
        ggml_backend_buffer_free(r->weight_buffer);
    }
    ggml_free(r->work);
    ggml_free(r->weights);
    return count;
}

int main(int argc, char **argv)
{
    static float expected[(2 * STEPS + 2) * N * MAX_ROWS], got[sizeof expected / sizeof *expected];
    if (argc != 3)
        return 2;
    rig whole = rig_open(), r = whole;
    uint64_t first = strtoull(argv[1], NULL, 10), end = first + strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < end; seed++) {
        size_t count = run(&r, seed, false, expected);
        run(&r, seed, true, got);
        double error = 0, total = 0;
        for (size_t i = 0; i < count; i++) {
            error += (got[i] - expected[i]) * (got[i] - expected[i]);
            total += expected[i] * expected[i];
        }
        printf("%g\n", error / total);
    }
    rig_close(&whole);
    return 0;
}

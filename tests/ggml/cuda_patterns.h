// The patterns that ggml's CUDA backend fuses, and how its kernels read each source.
#ifndef UF_TESTS_GGML_CUDA_PATTERNS_H
#define UF_TESTS_GGML_CUDA_PATTERNS_H

#include "patterns.h"

#include <dlfcn.h>
#include <string.h>

#define Q8 GGML_TYPE_Q8_0
#define NVFP4 ((enum ggml_type)40)

static tensor *multiplications(layout *s)
{
    tensor *product = rows_of(s, ELEMENTWISE, s->rows, 1);
    for (int i = 0; i < 2; i++)
        product = ggml_mul(s->c, product, floats(s, ELEMENTWISE, N, s->rows, 1));
    return product;
}

static tensor *same_shape_gate(layout *s, enum ggml_unary_op op)
{
    tensor *gate = ggml_unary(s->c, floats(s, ELEMENTWISE, N, s->rows, 1), op);
    return ggml_mul(s->c, gate, rows_of(s, ELEMENTWISE, s->rows, 1));
}

static tensor *silu_gate(layout *s)
{
    return same_shape_gate(s, GGML_UNARY_OP_SILU);
}

static tensor *sigmoid_gate(layout *s)
{
    return same_shape_gate(s, GGML_UNARY_OP_SIGMOID);
}

static tensor *softplus_gate(layout *s)
{
    return same_shape_gate(s, GGML_UNARY_OP_SOFTPLUS);
}

static tensor *relu_sqr(layout *s)
{
    return ggml_sqr(s->c, ggml_relu(s->c, floats(s, ELEMENTWISE, N, s->rows, 1)));
}

static tensor *softcap(layout *s)
{
    tensor *small = ggml_scale(s->c, floats(s, ELEMENTWISE, N, s->rows, 1), 0.5F);
    return ggml_scale(s->c, ggml_tanh(s->c, small), 2);
}

static tensor *norm_scale(layout *s)
{
    return ggml_scale(s->c, ggml_rms_norm(s->c, rows_of(s, ELEMENTWISE, s->rows, 1), 1e-6F), 2);
}

// A product, of experts if there are ids. NVFP4 weights come with a factor for each matrix.
static tensor *lane(layout *s, tensor *x, tensor *ids, bool biased)
{
    int rows = x->ne[1] > 8 ? TALL : height(s), count = ids ? USED : 1;
    tensor *w = take(s, NEVER_MOVED, s->type, N, rows, count);
    tensor *y = ids ? ggml_mul_mat_id(s->c, w, x, ids) : ggml_mul_mat(s->c, w, x);
    if (s->type == NVFP4) {
        tensor *factor = floats(s, ids ? NEVER_MOVED : GATHERS, count, 1, 1);
        if (ids) {
            tensor *leaf = s->sources[s->source_count - 1].leaf;
            char *base = ggml_backend_buffer_get_base(s->constants);
            ggml_backend_tensor_alloc(s->constants, leaf,
                                      base + (size_t)s->source_count * TALL * 4);
            factor = ggml_reshape_3d(s->c, factor, 1, count, 1);
            factor = ggml_repeat_4d(s->c, factor, 1, count, ids->ne[1], 1);
            factor = ggml_get_rows(s->c, factor, ids);
        }
        y = ggml_mul(s->c, y, factor);
    }
    if (!biased)
        return y;
    return ids ? ggml_add_id(s->c, y, floats(s, GATHERS, rows, USED, 1), ids)
               : ggml_add(s->c, y, floats(s, ELEMENTWISE, rows, 1, 1));
}

static tensor *expert_ids(layout *s)
{
    return take(s, NEVER_MOVED, GGML_TYPE_I32, 2, at_most(s, 3), 1);
}

static tensor *two_lanes(layout *s, tensor *x, tensor *ids, bool biased)
{
    tensor *gate = lane(s, x, ids, biased);
    return ggml_swiglu_split(s->c, gate, lane(s, x, ids, biased));
}

static tensor *dense(layout *s, int lanes, bool biased)
{
    tensor *x = vectors(s, at_most(s, 128), 1);
    return (lanes == 2 ? two_lanes : lane)(s, x, NULL, biased);
}

static tensor *routed(layout *s, int lanes, bool biased)
{
    tensor *x = vectors(s, 1, at_most(s, 3));
    return (lanes == 2 ? two_lanes : lane)(s, x, expert_ids(s), biased);
}

#define PRODUCTS(name, kind, lanes, biased)                                                        \
    static tensor *name(layout *s)                                                                 \
    {                                                                                              \
        return kind(s, lanes, biased);                                                             \
    }

PRODUCTS(plain, dense, 1, false)
PRODUCTS(plain_add, dense, 1, true)
PRODUCTS(glu, dense, 2, false)
PRODUCTS(add_glu, dense, 2, true)
PRODUCTS(routed_plain, routed, 1, false)
PRODUCTS(routed_add, routed, 1, true)
PRODUCTS(routed_glu, routed, 2, false)
PRODUCTS(routed_add_glu, routed, 2, true)

static tensor *shared_expert(layout *s)
{
    tensor *x = vectors(s, 1, 1), *each = ggml_reshape_3d(s->c, x, N, 1, 1);
    s->outputs[1] = two_lanes(s, each, expert_ids(s), false);
    ggml_build_forward_expand(s->graph, s->outputs[1]);
    ggml_set_output(s->outputs[1]);
    return two_lanes(s, x, NULL, false);
}

static tensor *mix_experts(layout *s, int factors)
{
    tensor *each = floats(s, GATHERS, N, USED, s->rows), *views[USED];
    for (int i = 0; i < factors; i++)
        each = ggml_mul(s->c, each, floats(s, GATHERS, 1, USED, s->rows));
    for (size_t i = 0; i < USED; i++) {
        views[i] = ggml_view_2d(s->c, each, N, s->rows, each->nb[2], i * each->nb[1]);
        ggml_build_forward_expand(s->graph, views[i]);
    }
    for (int i = 1; i < USED; i++)
        views[0] = ggml_add(s->c, views[0], views[i]);
    return views[0];
}

static tensor *weighted_sum(layout *s)
{
    return mix_experts(s, 1);
}

static tensor *scaled_sum(layout *s)
{
    return mix_experts(s, 2);
}

// The result has a value for each of x's, and then the new state, which goes to a cache.
static tensor *keep_state(layout *s, tensor *result, const tensor *x, const tensor *state)
{
    int64_t size = ggml_nelements(state);
    tensor *cache = ggml_new_tensor_1d(s->c, F32, size);
    s->outputs[1] = ggml_view_1d(s->c, result, ggml_nelements(x), 0);
    ggml_build_forward_expand(s->graph, s->outputs[1]);
    return ggml_cpy(s->c, ggml_view_1d(s->c, result, size, ggml_nbytes(x)),
                    ggml_view_1d(s->c, cache, size, 0));
}

// The last argument of both functions, the number of states to keep, is newer than the headers.
static tensor *delta_net(layout *s)
{
    tensor *(*make)(struct ggml_context *, tensor *, tensor *, tensor *, tensor *, tensor *,
                    tensor *, int64_t);
    void *address = dlsym(RTLD_DEFAULT, "ggml_gated_delta_net");
    memcpy(&make, &address, sizeof make);
    int heads = s->large ? 512 : HEADS, tokens = at_most(s, 3);
    tensor *q = floats(s, GATHERS, N, heads, tokens), *k = floats(s, GATHERS, N, heads, tokens);
    tensor *v = floats(s, GATHERS, N, heads, tokens), *g = floats(s, GATHERS, 1, heads, tokens);
    tensor *beta = floats(s, GATHERS, 1, heads, tokens),
           *state = floats(s, ELEMENTWISE, N, N, heads);
    return keep_state(s, make(s->c, q, k, v, g, beta, state, 1), v, state);
}

static tensor *scan(layout *s)
{
    enum { STATE = 128 };
    tensor *(*make)(struct ggml_context *, tensor *, tensor *, tensor *, tensor *, tensor *,
                    tensor *, tensor *, int64_t);
    void *address = dlsym(RTLD_DEFAULT, "ggml_ssm_scan");
    memcpy(&make, &address, sizeof make);
    int heads = s->large ? 256 : HEADS, tokens = at_most(s, 3);
    tensor *state = floats(s, ELEMENTWISE, STATE, N, heads);
    tensor *x = floats(s, GATHERS, N, heads, tokens), *dt = floats(s, GATHERS, heads, tokens, 1);
    tensor *a = floats(s, GATHERS, 1, heads, 1), *b = floats(s, GATHERS, STATE, 1, tokens);
    tensor *c = floats(s, GATHERS, STATE, 1, tokens);
    tensor *ids = take(s, NEVER_MOVED, GGML_TYPE_I32, 1, 1, 1);
    return keep_state(s, make(s->c, state, x, dt, a, b, c, ids, 1), x, state);
}

// Without a node after it, the matcher reads past the end of the graph.
static tensor *route_norm_scale(layout *s)
{
    return ggml_scale(s->c, route_norm(s), 2);
}

// The backend tries a scaled product without its bias first, so it never fuses one with it.
static const pattern cuda_patterns[] = {
    {"MULTI_ADD", two_adds, 12, F32},
    {"MULTI_MUL", multiplications, 12, F32},
    {"MUL_MAT_ADD", product_add, N, F32},
    {"MUL_MAT_ADD", plain_add, 1, Q8},
    {"MUL_MAT_ID_ADD_ID", routed_add, 1, F16},
    {"MUL_MAT_ID_ADD_ID", routed_add, 1, Q8},
    {"MUL_MAT_GLU", glu, 1, F32},
    {"MUL_MAT_GLU", glu, 1, Q8},
    {"MUL_MAT_GLU", glu, 128, Q8},
    {"MUL_MAT_ADD_GLU", add_glu, 1, F16},
    {"MUL_MAT_ADD_GLU", add_glu, 1, Q8},
    {"MUL_MAT_ID_GLU", routed_glu, 1, F16},
    {"MUL_MAT_ID_GLU", routed_glu, 3, Q8},
    {"MUL_MAT_ID_ADD_ID_GLU", routed_add_glu, 1, F16},
    {"MUL_MAT_SCALE", plain, 1, NVFP4},
    {"MUL_MAT_SCALE_GLU", glu, 1, NVFP4},
    {"MUL_MAT_SCALE_ADD_GLU", add_glu, 1, NVFP4},
    {"MUL_MAT_ID_SCALE", routed_plain, 1, NVFP4},
    {"MUL_MAT_ID_SCALE_GLU", routed_glu, 1, NVFP4},
    {"MUL_MAT_ID_SCALE_ADD_ID_GLU", routed_add_glu, 1, NVFP4},
    {"SHARED_EXPERT_GLU", shared_expert, 1, Q8},
    {"MOE_WEIGHTED_REDUCTION", weighted_sum, 3, F32},
    {"MOE_WEIGHTED_REDUCTION", scaled_sum, 3, F32},
    {"RMS_NORM_MUL", norm_mul, 1, F32},
    {"RMS_NORM_MUL", norm_mul, 3, F32},
    {"RMS_NORM_MUL_ADD", norm_mul_add, 3, F32},
    {"RMS_NORM_SCALE", norm_scale, 3, F32},
    {"RMS_NORM_MUL_ROPE", norm_mul_rope, 3, F32},
    {"RMS_NORM_MUL_ROPE_VIEW_SET_ROWS", norm_mul_rope_rows, 2, F32},
    {"ROPE_VIEW_SET_ROWS", rope_rows, 2, F16},
    {"SILU_MUL", silu_gate, 3, F32},
    {"SIGMOID_MUL", sigmoid_gate, 3, F32},
    {"SOFTPLUS_MUL", softplus_gate, 3, F32},
    {"RELU_SQR", relu_sqr, 3, F32},
    {"SOFTCAP", softcap, 3, F32},
    {"HC_POST_GATE", gated_streams, 2, F32},
    {"SNAKE", snake, 20, F32},
    {"SSM_CONV_SILU", conv_silu, 3, F32},
    {"SSM_CONV_BIAS_SILU", conv_add_silu, 3, F32},
    {"GATED_DELTA_NET_CPY", delta_net, 3, F32},
    {"SSM_SCAN_CPY", scan, 3, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route, 1, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route, 3, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route, 6, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route_scale, 20, F32},
    {"TOPK_MOE_EARLY_SOFTMAX_NORM", route_norm_scale, 20, F32},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", route_sigmoid, 1, F32},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", route_sigmoid, 20, F32},
    {"TOPK_MOE_SQRT_SOFTPLUS_NORM_BIAS", route_softplus, 20, F32},
    {"TOPK_MOE_LATE_SOFTMAX", route_late, 20, F32},
    {0},
};

#endif

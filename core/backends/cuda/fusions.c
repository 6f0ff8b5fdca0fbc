// The fusions of ggml's CUDA backend, and the limits of their kernels. Its overlap guard allows no
// overlap at all, but only some fusions ask it.
#include "core/backends/cuda/cuda.h"

#include "core/backends/operands.h"

#include <string.h>

enum { MAX_VECTOR_TOKENS = 8, MAX_EXPERTS = 512, ROPE_NORMAL = 0, ROPE_NEOX = 2, ROPE_MULTI = 8 };

static bool is_quantized(const uf_tensor *tensor)
{
    return tensor->type.block > 1;
}

static bool has_dense_rows(const uf_tensor *tensor)
{
    return tensor->ne[0] == 1 || tensor->nb[0] == tensor->type.size;
}

static bool same_layout(const uf_tensor *a, const uf_tensor *b)
{
    return a->type.id == b->type.id && uf_same_shape(a, b) &&
           memcmp(a->nb, b->nb, sizeof a->nb) == 0;
}

static int64_t tokens_of(const uf_tensor *product)
{
    return product->ne[product->op == UF_OP_MUL_MAT_ID ? 2 : 1];
}

static uf_limit chain_limits(const uf_fusion_nodes *r)
{
    for (int32_t k = 1; k < r->count; k++) {
        UF_NEEDS(r->node[k].src[0] == r->first + k - 1, OPERAND, NULL,
                 "each result as the first operand of the next node");
        UF_NEEDS(same_layout(input(r, k, 1), input(r, 0, 1)), SIZE, input(r, k, 1),
                 "second operands of one type, shape and strides");
    }
    return UF_WITHIN_LIMITS;
}

// The factors and biases that follow the products.
static uf_limit lane_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(is_f32(input(r, 0, 1)), TYPE, input(r, 0, 1), "an f32 right side");
    for (int32_t k = 1; k < r->count; k++) {
        const uf_tensor *node = &r->node[k];
        UF_NEEDS(node->op != UF_OP_MUL || strcmp(input(r, 0, 0)->type.name, "nvfp4") == 0, OPERAND,
                 input(r, 0, 0), "nvfp4 weights");
        UF_NEEDS(node->op != UF_OP_MUL || r->node->op == UF_OP_MUL_MAT_ID ||
                     uf_elements(operand(r, k)) == 1,
                 SIZE, operand(r, k), "a single factor");
        UF_NEEDS(node->op != UF_OP_ADD || uf_same_shape(input(r, k, 0), input(r, k, 1)), SIZE,
                 operand(r, k), "a bias of the product's shape");
        UF_NEEDS(node->op != UF_OP_ADD_ID || node->src[2] == r->node->src[2], OPERAND, NULL,
                 "the product's own ids for its bias");
    }
    return UF_WITHIN_LIMITS;
}

static uf_limit vector_limits(const uf_fusion_nodes *r)
{
    bool several = r->node->op == UF_OP_MUL_MAT_ID && is_quantized(input(r, 0, 0));
    UF_NEEDS(tokens_of(r->node) <= (several ? MAX_VECTOR_TOKENS : 1), SIZE, r->node,
             several ? "at most 8 tokens" : "a product with one row");
    return lane_limits(r);
}

// Nodes [first, last] are two lanes of equal length and their GLU.
static uf_limit pair_limits(const uf_fusion_nodes *r, int32_t first, int32_t last)
{
    int32_t second = (first + last) / 2;
    const uf_tensor *a = &r->node[first], *b = &r->node[second];
    UF_NEEDS(a->src[1] == b->src[1] && a->src[2] == b->src[2], OPERAND, NULL,
             "the same input for both products");
    UF_NEEDS(input(r, first, 0)->type.id == input(r, second, 0)->type.id, TYPE, input(r, second, 0),
             "two matrices of one type");
    UF_NEEDS(same_layout(input(r, first, 0), input(r, second, 0)), SIZE, input(r, second, 0),
             "two matrices of one shape");
    UF_NEEDS(r->node[last].src[0] == r->first + second - 1 && !r->node[last].params[1], OPERAND,
             NULL, "the gate's product first, and a GLU that is not swapped");
    return UF_WITHIN_LIMITS;
}

static uf_limit glu_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS_ALL(vector_limits(r));
    return pair_limits(r, 0, r->count - 1);
}

// The backend also asks that the tiles fill the GPU, which a trace does not tell.
static uf_limit tiled_glu_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(is_quantized(input(r, 0, 0)), OPERAND, input(r, 0, 0), "quantized weights");
    UF_NEEDS(tokens_of(r->node) > MAX_VECTOR_TOKENS, OPERAND, r->node, "more than 8 tokens");
    UF_NEEDS(r->node->ne[0] * (uint64_t)tokens_of(r->node) >= 1 << 19, SIZE, r->node,
             "one token, or so many that the tiles fill the GPU");
    return pair_limits(r, 0, r->count - 1);
}

static uf_limit shared_expert_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *routed = input(r, 0, 0), *shared = input(r, 3, 0);
    UF_NEEDS(is_quantized(routed) && routed->type.id == shared->type.id, TYPE, shared,
             "routed and shared experts of one quantized type");
    UF_NEEDS(routed->ne[0] == shared->ne[0] && routed->ne[1] == shared->ne[1], SIZE, shared,
             "routed and shared experts of one size");
    UF_NEEDS(input(r, 0, 1)->src[0] == r->node[3].src[1], OPERAND, NULL,
             "the same input for routed and shared experts");
    UF_NEEDS_ALL(vector_limits(r));
    UF_NEEDS_ALL(pair_limits(r, 0, 2));
    return pair_limits(r, 3, 5);
}

static uf_limit mixture_limits(const uf_fusion_nodes *r)
{
    int32_t views = 0;
    for (int32_t k = 0; k < r->count; k++) {
        const uf_tensor *node = &r->node[k], *weights = input(r, k, 1);
        views += node->op == UF_OP_VIEW;
        UF_NEEDS(is_f32(node), TYPE, node, "f32 operands");
        UF_NEEDS(node->op != UF_OP_MUL || (weights->ne[0] == 1 && uf_is_contiguous(weights) &&
                                           uf_rows(weights) == uf_rows(node)),
                 SIZE, weights, "one weight for each expert and token");
    }
    UF_NEEDS(views == r->node->ne[1], OPERAND, NULL, "the sum of all experts that were used");
    return UF_WITHIN_LIMITS;
}

static uf_limit norm_limits(const uf_fusion_nodes *r)
{
    for (int32_t k = 1; k < r->count && k < 3 && r->node[k].op != UF_OP_ROPE; k++) {
        UF_NEEDS(is_f32(operand(r, k)), TYPE, operand(r, k), "f32 operands");
        UF_NEEDS(has_dense_rows(operand(r, k)), SIZE, operand(r, k), "contiguous rows");
    }
    UF_NEEDS(r->node[1].src[0] == r->first || uf_same_shape(operand(r, 1), r->node), SIZE,
             operand(r, 1), "the norm as the first factor, or a weight of its shape");
    return UF_WITHIN_LIMITS;
}

static uf_limit scale_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(is_f32(input(r, 0, 0)), TYPE, input(r, 0, 0), "f32 operands");
    for (int32_t k = 0; k < r->count; k++)
        UF_NEEDS(r->node[k].op != UF_OP_SCALE || uf_param_float(&r->node[k], 1) == 0, OPERAND, NULL,
                 "a SCALE without a bias");
    return UF_WITHIN_LIMITS;
}

static uf_limit gate_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(r->node[3].src[2] == r->first + 2, OPERAND, NULL, "the gates as the third operand");
    return scale_limits(r);
}

// The last three nodes: a result, its view with a row per token, and the SET_ROWS of that.
static uf_limit cache_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *heads = &r->node[r->count - 3], *view = heads + 1, *rows = heads + 2;
    const uf_tensor *indices = input(r, r->count - 1, 1);
    UF_NEEDS(is_f32(rows) || rows->type.id == UF_TYPE_F16, TYPE, rows, "an f32 or f16 cache");
    UF_NEEDS(indices->type.id == UF_TYPE_I64, TYPE, indices, "i64 indices");
    UF_NEEDS(heads->ne[3] == 1 && uf_is_contiguous(view) &&
                 (uint64_t)view->ne[0] == (uint64_t)heads->ne[0] * (uint64_t)heads->ne[1],
             SIZE, view, "a contiguous view with all heads of a token in one row");
    return UF_WITHIN_LIMITS;
}

static uf_limit rope_limits(const uf_tensor *rope)
{
    UF_NEEDS(rope->params[2] == ROPE_NORMAL || rope->params[2] == ROPE_NEOX, OPERAND, NULL,
             "a normal or NEOX rope");
    return UF_WITHIN_LIMITS;
}

static uf_limit rope_cache_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS_ALL(rope_limits(r->node));
    return cache_limits(r);
}

static uf_limit multi_rope_cache_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(r->node->params[2] == ROPE_MULTI || r->node->params[2] == ROPE_MULTI + 32, OPERAND,
             NULL, "a rope that is not for images");
    return cache_limits(r);
}

static uf_limit norm_rope_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS_ALL(rope_limits(&r->node[2]));
    UF_NEEDS_ALL(norm_limits(r));
    return r->count > 3 ? cache_limits(r) : UF_WITHIN_LIMITS;
}

static uf_limit factor_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *factor = operand(r, 1);
    UF_NEEDS(factor->type.id == r->node->type.id, TYPE, factor, "operands of one type");
    UF_NEEDS(uf_same_shape(factor, r->node), SIZE, factor, "operands of one shape");
    UF_NEEDS_ALL(even_rows(factor));
    return even_rows(input(r, 0, 0));
}

static uf_limit square_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(uf_is_contiguous(input(r, 0, 0)), SIZE, input(r, 0, 0), "a contiguous operand");
    return UF_WITHIN_LIMITS;
}

static uf_limit convolution_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *bias = operand(r, 1);
    UF_NEEDS(r->count == 2 || is_f32(bias), TYPE, bias, "an f32 bias");
    UF_NEEDS(r->count == 2 || (uf_rows(bias) == 1 && bias->ne[0] == r->node->ne[0]), SIZE, bias,
             "one bias for each channel");
    return UF_WITHIN_LIMITS;
}

static uf_limit snake_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *x = operand(r, 4), *scale = operand(r, 3);
    const uf_tensor *angle = input(r, 0, input(r, 0, 0) == x);
    UF_NEEDS(input(r, 0, 0) == x || input(r, 0, 1) == x, OPERAND, NULL,
             "the same tensor in the first MUL and in the ADD");
    UF_NEEDS(uf_rows(x) == (uint64_t)x->ne[1] && uf_is_contiguous(x), SIZE, x,
             "a contiguous matrix");
    UF_NEEDS(uf_same_shape(angle, scale) && angle->ne[0] == 1 && angle->ne[1] == x->ne[1], SIZE,
             angle, "two factors for each row");
    return UF_WITHIN_LIMITS;
}

static uf_limit router_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *node = r->node;
    int64_t experts = node->ne[0];
    UF_NEEDS((experts <= MAX_EXPERTS && !(experts & (experts - 1))) || experts == 288 ||
                 experts == 576,
             SIZE, node, "288 or 576 experts, or a power of two up to 512");
    UF_NEEDS(uf_is_contiguous(input(r, 0, 0)), SIZE, input(r, 0, 0), "contiguous logits");
    for (; node < r->node + r->count; node++)
        UF_NEEDS(node->op != UF_OP_SOFT_MAX ||
                     (uf_param_float(node, 0) == 1 && uf_param_float(node, 1) == 0 &&
                      node->src[1] == UF_NO_TENSOR && node->src[2] == UF_NO_TENSOR),
                 OPERAND, NULL, "a SOFT_MAX without scale, bias, mask or sinks");
    return UF_WITHIN_LIMITS;
}

static uf_limit state_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *state = input(r, r->count - 1, 0), *cache = input(r, r->count - 1, 1);
    bool scan = r->node->op == UF_OP_SSM_SCAN;
    UF_NEEDS(state->root == r->first && uf_is_contiguous(state) &&
                 state->offset - r->node->offset == uf_elements(input(r, 0, scan ? 1 : 2)) * 4,
             OPERAND, NULL, "a copy of the new state");
    UF_NEEDS(!scan || input(r, 0, 3)->ne[0] == 1, SIZE, input(r, 0, 3),
             "one decay for each head, as in Mamba-2");
    UF_NEEDS(is_f32(cache), TYPE, cache, "an f32 cache");
    UF_NEEDS(cache->op == UF_OP_VIEW, OPERAND, NULL, "a VIEW of the cache as the copy's target");
    return UF_WITHIN_LIMITS;
}

// clang-format off
#define OP(name) UF_OP_##name
#define GUARDED(name, since, linkage, limits, ...) \
    {name, since, UF_LINK_##linkage, 0, limits, .ops = {__VA_ARGS__}}
#define UNGUARDED(name, since, linkage, limits, ...) \
    {name, since, UF_LINK_##linkage, 0, limits, .ops = {__VA_ARGS__}, .unguarded = true}

#define TIMES_1(op) op
#define TIMES_2(op) op, op
#define TIMES_3(op) op, op, op
#define TIMES_4(op) TIMES_3(op), op
#define TIMES_5(op) TIMES_4(op), op
#define TIMES_6(op) TIMES_5(op), op
#define TIMES_7(op) TIMES_6(op), op
#define TIMES_8(op) TIMES_7(op), op
#define TIMES_9(op) TIMES_8(op), op
#define TIMES_10(op) TIMES_9(op), op
#define TIMES_11(op) TIMES_10(op), op

#define CHAINS(n) \
    UNGUARDED("MULTI_ADD", "0.9.1", CHAIN, chain_limits, TIMES_##n(OP(ADD))), \
    UNGUARDED("MULTI_MUL", "0.10.0", CHAIN, chain_limits, TIMES_##n(OP(MUL)))
#define SUM(n) OP(VIEW), TIMES_##n(OP(VIEW)), TIMES_##n(OP(ADD))
#define MIXTURES(n) \
    GUARDED("MOE_WEIGHTED_REDUCTION", "0.29.0", SUBGRAPH, mixture_limits, OP(MUL), OP(MUL), SUM(n)), \
    GUARDED("MOE_WEIGHTED_REDUCTION", "0.29.0", SUBGRAPH, mixture_limits, OP(MUL), SUM(n))
#define GLUS(name, since, limits, ...) \
    GUARDED(name, since, SUBGRAPH, limits, __VA_ARGS__, __VA_ARGS__, OP(SWIGLU)), \
    GUARDED(name, since, SUBGRAPH, limits, __VA_ARGS__, __VA_ARGS__, OP(GEGLU)), \
    GUARDED(name, since, SUBGRAPH, limits, __VA_ARGS__, __VA_ARGS__, OP(SWIGLU_OAI)), \
    GUARDED(name, since, SUBGRAPH, limits, __VA_ARGS__, __VA_ARGS__, OP(SWIGLU_CLAMP))
#define SHARED_EXPERT(glu) \
    GUARDED("SHARED_EXPERT_GLU", "0.29.0", HALVES, shared_expert_limits, \
            TIMES_2(OP(MUL_MAT_ID)), OP(glu), TIMES_2(OP(MUL_MAT)), OP(glu))
#define STATES(n) \
    UNGUARDED("GATED_DELTA_NET_CPY", "0.16.0", STATE, state_limits, \
              OP(GATED_DELTA_NET), TIMES_##n(OP(VIEW)), OP(CPY)), \
    UNGUARDED("SSM_SCAN_CPY", "0.29.0", STATE, state_limits, \
              OP(SSM_SCAN), TIMES_##n(OP(VIEW)), OP(CPY))
#define SCALED_EXPERTS OP(MUL_MAT_ID), OP(RESHAPE), OP(REPEAT), OP(GET_ROWS), OP(MUL)
#define PICK OP(ARGSORT), OP(VIEW), OP(GET_ROWS)
#define PICK_GROUPS OP(RESHAPE), OP(RESHAPE), PICK, OP(RESHAPE), OP(SUM_ROWS), OP(RESHAPE), PICK, \
                    OP(FILL), OP(SET_ROWS), OP(RESHAPE)
#define NORMALISE OP(RESHAPE), OP(SUM_ROWS), OP(CLAMP), OP(DIV), OP(RESHAPE)
#define ROUTER(name, since, ...) GUARDED(name, since, ROUTER, router_limits, __VA_ARGS__)

const uf_fusion_rule uf_cuda_fusions[] = {
    SHARED_EXPERT(SWIGLU), SHARED_EXPERT(GEGLU), SHARED_EXPERT(SWIGLU_CLAMP),
    MIXTURES(1), MIXTURES(2), MIXTURES(3), MIXTURES(4), MIXTURES(5), MIXTURES(6), MIXTURES(7),
    MIXTURES(8), MIXTURES(9), MIXTURES(10), MIXTURES(11),
    STATES(1), STATES(2), STATES(3),
    ROUTER("TOPK_MOE_EARLY_SOFTMAX_NORM", "0.9.4", OP(SOFT_MAX), OP(RESHAPE), PICK, NORMALISE),
    ROUTER("TOPK_MOE_EARLY_SOFTMAX", "0.9.4", OP(SOFT_MAX), OP(RESHAPE), PICK),
    ROUTER("TOPK_MOE_SIGMOID_NORM_BIAS", "0.9.6",
           OP(SIGMOID), OP(RESHAPE), OP(ADD), PICK, NORMALISE),
    ROUTER("TOPK_MOE_SIGMOID_NORM_BIAS", "0.29.0",
           OP(SIGMOID), OP(RESHAPE), OP(ADD), PICK_GROUPS, PICK, NORMALISE),
    ROUTER("TOPK_MOE_SQRT_SOFTPLUS_NORM_BIAS", "0.18.0",
           OP(SOFTPLUS), OP(SQRT), OP(RESHAPE), OP(ADD), PICK, NORMALISE),
    ROUTER("TOPK_MOE_LATE_SOFTMAX", "0.9.5", PICK, OP(RESHAPE), OP(SOFT_MAX), OP(RESHAPE)),
    GUARDED("ROPE_VIEW_SET_ROWS", "0.9.5", SUBGRAPH, rope_cache_limits,
            OP(ROPE), OP(VIEW), OP(SET_ROWS)),
    GUARDED("ROPE_VIEW_SET_ROWS", "0.29.0", SUBGRAPH, multi_rope_cache_limits,
            OP(ROPE), OP(VIEW), OP(SET_ROWS)),
    UNGUARDED("SNAKE", "0.11.1", SUBGRAPH, snake_limits,
              OP(MUL), OP(SIN), OP(SQR), OP(MUL), OP(ADD)),
    CHAINS(8), CHAINS(7), CHAINS(6), CHAINS(5), CHAINS(4), CHAINS(3), CHAINS(2),
    GLUS("MUL_MAT_SCALE_GLU", "0.16.0", glu_limits, OP(MUL_MAT), OP(MUL)),
    GLUS("MUL_MAT_SCALE_ADD_GLU", "0.16.0", glu_limits, OP(MUL_MAT), OP(MUL), OP(ADD)),
    GLUS("MUL_MAT_ADD_GLU", "0.9.5", glu_limits, OP(MUL_MAT), OP(ADD)),
    GLUS("MUL_MAT_GLU", "0.9.5", glu_limits, OP(MUL_MAT)),
    GLUS("MUL_MAT_GLU", "0.29.0", tiled_glu_limits, OP(MUL_MAT)),
    GLUS("MUL_MAT_ID_SCALE_GLU", "0.16.0", glu_limits, SCALED_EXPERTS),
    GLUS("MUL_MAT_ID_SCALE_ADD_ID_GLU", "0.16.0", glu_limits, SCALED_EXPERTS, OP(ADD_ID)),
    GLUS("MUL_MAT_ID_ADD_ID_GLU", "0.9.5", glu_limits, OP(MUL_MAT_ID), OP(ADD_ID)),
    GLUS("MUL_MAT_ID_GLU", "0.9.5", glu_limits, OP(MUL_MAT_ID)),
    GUARDED("MUL_MAT_SCALE", "0.16.0", SUBGRAPH, vector_limits, OP(MUL_MAT), OP(MUL)),
    GUARDED("MUL_MAT_SCALE_ADD", "0.16.0", SUBGRAPH, vector_limits, OP(MUL_MAT), OP(MUL), OP(ADD)),
    GUARDED("MUL_MAT_ID_SCALE", "0.16.0", SUBGRAPH, vector_limits, SCALED_EXPERTS),
    GUARDED("MUL_MAT_ID_SCALE_ADD_ID", "0.16.0", SUBGRAPH, vector_limits,
            SCALED_EXPERTS, OP(ADD_ID)),
    UNGUARDED("MUL_MAT_ADD", "0.9.5", CHAIN, vector_limits, OP(MUL_MAT), OP(ADD)),
    UNGUARDED("MUL_MAT_ID_ADD_ID", "0.9.5", CHAIN, vector_limits, OP(MUL_MAT_ID), OP(ADD_ID)),
    GUARDED("RMS_NORM_MUL_ROPE_VIEW_SET_ROWS", "0.20.0", SUBGRAPH, norm_rope_limits,
            OP(RMS_NORM), OP(MUL), OP(ROPE), OP(VIEW), OP(SET_ROWS)),
    GUARDED("RMS_NORM_MUL_ROPE", "0.20.0", CHAIN, norm_rope_limits,
            OP(RMS_NORM), OP(MUL), OP(ROPE)),
    UNGUARDED("RMS_NORM_MUL_ADD", "0.9.1", CHAIN, norm_limits, OP(RMS_NORM), OP(MUL), OP(ADD)),
    UNGUARDED("RMS_NORM_MUL", "0.9.1", CHAIN, norm_limits, OP(RMS_NORM), OP(MUL)),
    UNGUARDED("RMS_NORM_SCALE", "0.29.0", CHAIN, scale_limits, OP(RMS_NORM), OP(SCALE)),
    UNGUARDED("SSM_CONV_BIAS_SILU", "0.10.2", CHAIN, convolution_limits,
              OP(SSM_CONV), OP(ADD), OP(SILU)),
    UNGUARDED("SSM_CONV_SILU", "0.9.8", CHAIN, convolution_limits, OP(SSM_CONV), OP(SILU)),
    UNGUARDED("SILU_MUL", "0.9.8", CHAIN, factor_limits, OP(SILU), OP(MUL)),
    UNGUARDED("SIGMOID_MUL", "0.9.8", CHAIN, factor_limits, OP(SIGMOID), OP(MUL)),
    UNGUARDED("SOFTPLUS_MUL", "0.9.8", CHAIN, factor_limits, OP(SOFTPLUS), OP(MUL)),
    UNGUARDED("RELU_SQR", "0.10.1", CHAIN, square_limits, OP(RELU), OP(SQR)),
    GUARDED("HC_POST_GATE", "0.29.0", SUBGRAPH, gate_limits,
            OP(SCALE), OP(SIGMOID), OP(SCALE), OP(DSV4_HC_POST)),
    UNGUARDED("SOFTCAP", "0.9.1", CHAIN, scale_limits, OP(SCALE), OP(TANH), OP(SCALE)),
    {0},
};
// clang-format on

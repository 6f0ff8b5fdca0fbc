// The fusions of ggml's Vulkan backend, and the limits of their kernels.
#include "core/backends/vulkan/vulkan.h"

#include "core/backends/operands.h"

#include <string.h>

enum { MAX_ADDS = 9, MAX_EXPERTS = 512, MAX_VECTOR_TOKENS = 8, MAX_ROPE_ROW = 1024 };
enum { LEAST_PUSH_SIZE = 128, MAX_TOURNAMENT_PICKS = 512 };
enum { ROPE_NORMAL = 0, ROPE_NEOX = 2, ROPE_MULTI = 8, ROPE_INTERLEAVED = 40, HINT_HADAMARD = 1 };

static uf_limit aligned(const uf_fusion_nodes *r, const uf_tensor *tensor)
{
    UF_NEEDS(!r->device || tensor->offset % UF_MAX(r->device->offset_alignment, 1) == 0, DEVICE,
             tensor, "offsets that are multiples of the device's minStorageBufferOffsetAlignment");
    return UF_WITHIN_LIMITS;
}

// Some kernels take more push constants than Vulkan promises.
static uf_limit long_push(const uf_fusion_nodes *r)
{
    UF_NEEDS(!r->device || r->device->max_push_size != LEAST_PUSH_SIZE, DEVICE, NULL,
             "more than this device's 128 bytes of push constants");
    return UF_WITHIN_LIMITS;
}

static uf_limit plain(const uf_fusion_nodes *r, const uf_tensor *tensor)
{
    UF_NEEDS(is_f32(tensor), TYPE, tensor, "f32 operands");
    UF_NEEDS(uf_is_contiguous(tensor), SIZE, tensor, "contiguous operands");
    return aligned(r, tensor);
}

static uf_limit add_limits(const uf_fusion_nodes *r)
{
    for (int32_t k = 0; k < r->count; k++) {
        const uf_tensor *tensors[] = {input(r, k, 0), input(r, k, 1), &r->node[k]};
        for (size_t i = 0; i < UF_COUNT(tensors); i++) {
            UF_NEEDS(is_f32(tensors[i]), TYPE, tensors[i], "f32 operands");
            UF_NEEDS(uf_same_shape(tensors[i], r->node), SIZE, tensors[i],
                     "operands of the sum's shape");
            UF_NEEDS_ALL(aligned(r, tensors[i]));
        }
    }
    return long_push(r);
}

static uf_limit bias_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(uf_rows(r->node) == 1, SIZE, r->node, "a product with one row");
    for (int32_t k = 1; k < r->count; k++) {
        const uf_tensor *bias = operand(r, k), *sum = &r->node[k - 1];
        UF_NEEDS(bias->type.id == sum->type.id, TYPE, bias, "a bias of the product's type");
        UF_NEEDS(uf_same_shape(bias, sum) && memcmp(bias->nb, sum->nb, sizeof sum->nb) == 0, SIZE,
                 bias, "a bias with the product's shape and strides");
        UF_NEEDS_ALL(aligned(r, bias));
    }
    return UF_WITHIN_LIMITS;
}

static uf_limit expert_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(input(r, 0, 2)->ne[1] <= MAX_VECTOR_TOKENS, SIZE, input(r, 0, 2),
             "ids for at most 8 tokens");
    UF_NEEDS(input(r, 0, 0)->type.id != UF_TYPE_BF16, TYPE, input(r, 0, 0),
             "f32, f16 or quantised experts");
    for (int32_t k = 1; k < r->count; k++) {
        const uf_tensor *node = &r->node[k], *other = input(r, k, 1);
        UF_NEEDS(node->src[0] == r->first + k - 1, OPERAND, NULL,
                 "the product as the first operand");
        UF_NEEDS(node->op != UF_OP_ADD_ID || node->src[2] == r->node->src[2], OPERAND, NULL,
                 "the same ids for the product and its bias");
        UF_NEEDS(node->op == UF_OP_ADD_ID || (other->ne[0] == 1 && other->ne[1] == node->ne[1] &&
                                              uf_rows(other) == (uint64_t)node->ne[1]),
                 SIZE, other, "one factor per expert, for a single token");
        UF_NEEDS_ALL(plain(r, other));
    }
    return UF_WITHIN_LIMITS;
}

static uf_limit norm_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *weight = operand(r, 1);
    UF_NEEDS(is_f32(weight), TYPE, weight, "an f32 weight");
    UF_NEEDS(is_f32(&r->node[1]), TYPE, &r->node[1], "an f32 result");
    UF_NEEDS(weight->ne[0] == 1 || weight->nb[0] == weight->type.size, SIZE, weight,
             "a weight with contiguous rows");
    UF_NEEDS(r->node[1].src[0] == r->first || uf_same_shape(weight, r->node), SIZE, weight,
             "a first operand of the norm's shape");
    return UF_WITHIN_LIMITS;
}

static uf_limit norm_residual_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *residual = operand(r, 2);
    UF_NEEDS_ALL(norm_limits(r));
    UF_NEEDS_ALL(plain(r, residual));
    UF_NEEDS(uf_same_shape(residual, r->node), SIZE, residual, "a residual of the norm's shape");
    if (r->count > 3) {
        UF_NEEDS(uf_elements(operand(r, 3)) == 1, SIZE, operand(r, 3), "a scale of one element");
        UF_NEEDS_ALL(plain(r, operand(r, 3)));
    }
    return plain(r, &r->node[r->count - 1]);
}

static uf_limit norm_rope_limits(const uf_fusion_nodes *r)
{
    int32_t mode = r->node[2].params[2];
    UF_NEEDS(mode == ROPE_NORMAL || mode == ROPE_NEOX, OPERAND, NULL, "a normal or NeoX ROPE");
    UF_NEEDS(r->node[1].ne[0] <= MAX_ROPE_ROW, SIZE, &r->node[1], "rows of at most 1024 elements");
    for (int32_t k = 0; k < 3; k++)
        UF_NEEDS(uf_is_contiguous(&r->node[k]), SIZE, &r->node[k], "contiguous results");
    return long_push(r);
}

// The last three nodes: a result, its view with a row per token, and the SET_ROWS of that.
static uf_limit cache_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *heads = &r->node[r->count - 3], *view = heads + 1, *rows = heads + 2;
    const uf_tensor *indices = input(r, r->count - 1, 1);
    UF_NEEDS(heads->ne[3] == 1, SIZE, heads, "at most three dimensions");
    UF_NEEDS(is_f32(rows) || rows->type.id == UF_TYPE_F16, TYPE, rows, "an f32 or f16 cache");
    UF_NEEDS(indices->type.id == UF_TYPE_I64, TYPE, indices, "i64 row indices");
    UF_NEEDS(uf_is_contiguous(view) &&
                 (uint64_t)view->ne[0] == (uint64_t)heads->ne[0] * (uint64_t)heads->ne[1],
             SIZE, view, "a contiguous view with all heads in one row");
    return UF_WITHIN_LIMITS;
}

static uf_limit rope_cache_limits(const uf_fusion_nodes *r)
{
    int32_t mode = r->node[r->count - 3].params[2];
    UF_NEEDS(mode == ROPE_NORMAL || mode == ROPE_NEOX || mode == ROPE_MULTI, OPERAND, NULL,
             "a normal, NeoX or multi-section ROPE");
    return cache_limits(r);
}

static uf_limit interleaved_cache_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(r->node->params[2] == ROPE_INTERLEAVED, OPERAND, NULL, "an interleaved ROPE");
    return cache_limits(r);
}

static uf_limit norm_cache_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(uf_is_contiguous(input(r, 0, 0)), SIZE, input(r, 0, 0), "a contiguous input");
    UF_NEEDS_ALL(aligned(r, input(r, 2, 1)));
    return cache_limits(r);
}

static uf_limit norm_rope_cache_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS_ALL(norm_rope_limits(r));
    return rope_cache_limits(r);
}

static uf_limit factor_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *factor = operand(r, 1);
    uf_type_id type = r->node->type.id;
    UF_NEEDS(type == UF_TYPE_F32 || type == UF_TYPE_F16, TYPE, r->node, "f32 or f16 operands");
    UF_NEEDS(factor->type.id == type, TYPE, factor, "operands of one type");
    UF_NEEDS(r->node[1].type.id == type, TYPE, &r->node[1], "a result of its operands' type");
    UF_NEEDS_ALL(even_rows(factor));
    return even_rows(input(r, 0, 0));
}

static uf_limit gate_limits(const uf_fusion_nodes *r)
{
    UF_NEEDS(r->node[3].src[2] == r->first + 2, OPERAND, NULL, "the gate as the third operand");
    UF_NEEDS(is_f32(input(r, 0, 0)), TYPE, input(r, 0, 0), "an f32 input");
    UF_NEEDS(uf_param_float(&r->node[0], 1) == 0 && uf_param_float(&r->node[2], 1) == 0, OPERAND,
             NULL, "SCALE nodes without a bias");
    return UF_WITHIN_LIMITS;
}

// Fewer picks go to another kernel, which fuses nothing.
static uf_limit indexer_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *scores = input(r, 0, 0), *mask = input(r, 3, 0), *sum = &r->node[5];
    UF_NEEDS(r->node[6].ne[0] > MAX_TOURNAMENT_PICKS, SIZE, &r->node[6], "more than 512 picks");
    UF_NEEDS(sum->src[0] == r->first + 2, OPERAND, NULL, "the scores as the ADD's first operand");
    UF_NEEDS(is_f32(scores), TYPE, scores, "f32 scores");
    UF_NEEDS(uf_is_contiguous(scores), SIZE, scores, "contiguous scores");
    UF_NEEDS(mask->type.id == UF_TYPE_F16, TYPE, mask, "an f16 mask");
    UF_NEEDS(uf_is_contiguous(mask) && uf_elements(mask) == uf_elements(sum), SIZE, mask,
             "a contiguous mask with an element per score");
    return UF_WITHIN_LIMITS;
}

static uf_limit convolution_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *last = &r->node[r->count - 1], *bias = operand(r, 1);
    UF_NEEDS(is_f32(r->node), TYPE, r->node, "f32 results");
    UF_NEEDS(is_f32(last), TYPE, last, "f32 results");
    if (r->count > 2) {
        UF_NEEDS_ALL(plain(r, bias));
        UF_NEEDS(uf_rows(bias) == 1 && bias->ne[0] == r->node->ne[0], SIZE, bias,
                 "a bias with one element per channel");
    }
    return aligned(r, last);
}

static uf_limit snake_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *x = operand(r, 4), *scale = operand(r, 3);
    const uf_tensor *angle = input(r, 0, input(r, 0, 0) == x);
    UF_NEEDS(input(r, 0, 0) == x || input(r, 0, 1) == x, OPERAND, NULL,
             "the same input in the first MUL and in the ADD");
    UF_NEEDS(uf_rows(x) == (uint64_t)x->ne[1] && uf_is_contiguous(x), SIZE, x,
             "a contiguous input of two dimensions");
    UF_NEEDS(is_f32(angle), TYPE, angle, "f32 factors");
    UF_NEEDS(is_f32(scale), TYPE, scale, "f32 factors");
    UF_NEEDS(angle->ne[0] == 1 && angle->ne[1] == x->ne[1] && uf_rows(angle) == uf_rows(x), SIZE,
             angle, "one factor per row");
    UF_NEEDS(uf_same_shape(angle, scale), SIZE, scale, "one factor per row");
    return UF_WITHIN_LIMITS;
}

static uf_limit router_limits(const uf_fusion_nodes *r)
{
    for (int32_t k = 0; k < r->count; k++) {
        const uf_tensor *node = &r->node[k], *bias = input(r, k, 1);
        UF_NEEDS(node->op != UF_OP_SOFT_MAX ||
                     (uf_param_float(node, 0) == 1 && uf_param_float(node, 1) == 0 &&
                      node->src[1] == UF_NO_TENSOR && node->src[2] == UF_NO_TENSOR),
                 OPERAND, NULL, "a SOFT_MAX without scale, bias, mask or sinks");
        UF_NEEDS(node->op != UF_OP_ADD || (uf_rows(bias) == 1 && uf_is_contiguous(bias)), SIZE,
                 bias, "a bias of one contiguous row");
    }
    UF_NEEDS(r->node->ne[0] <= MAX_EXPERTS, SIZE, r->node, "at most 512 experts");
    UF_NEEDS(uf_is_contiguous(input(r, 0, 0)), SIZE, input(r, 0, 0), "contiguous logits");
    return UF_WITHIN_LIMITS;
}

static uf_limit hadamard_limits(const uf_fusion_nodes *r)
{
    const uf_tensor *product = &r->node[2], *x = input(r, 0, 0);
    UF_NEEDS(product->params[1] == HINT_HADAMARD && product->src[1] == r->first + 1, OPERAND, NULL,
             "a product with the Hadamard hint");
    UF_NEEDS(is_f32(x), TYPE, x, "an f32 input");
    UF_NEEDS(uf_is_contiguous(x), SIZE, x, "a contiguous input");
    return UF_WITHIN_LIMITS;
}

#define OP(name) UF_OP_##name
#define OPS(...) .ops = {__VA_ARGS__}
#define CHAIN UF_LINK_CHAIN
#define SUBGRAPH UF_LINK_SUBGRAPH
#define ROUTER UF_LINK_ROUTER
#define PICK OP(ARGSORT), OP(VIEW), OP(GET_ROWS)
#define NORMALISE OP(RESHAPE), OP(SUM_ROWS), OP(CLAMP), OP(DIV), OP(RESHAPE)
#define ADD3 OP(ADD), OP(ADD), OP(ADD)

// clang-format off
#define ADDS(...) {"MULTI_ADD", "0.9.4", CHAIN, (1 << MAX_ADDS) - 1, add_limits, OPS(__VA_ARGS__), \
                   .disabled_by = "GGML_VK_DISABLE_MULTI_ADD"}

const uf_fusion_rule uf_vulkan_fusions[] = {
    ADDS(ADD3, ADD3, ADD3), ADDS(ADD3, ADD3, OP(ADD), OP(ADD)), ADDS(ADD3, ADD3, OP(ADD)),
    ADDS(ADD3, ADD3), ADDS(ADD3, OP(ADD), OP(ADD)), ADDS(ADD3, OP(ADD)), ADDS(ADD3),
    ADDS(OP(ADD), OP(ADD)),
    {"MUL_MAT_ADD_ADD", "0.9.5", CHAIN, 6, bias_limits, OPS(OP(MUL_MAT), OP(ADD), OP(ADD))},
    {"MUL_MAT_ADD", "0.9.5", CHAIN, 2, bias_limits, OPS(OP(MUL_MAT), OP(ADD))},
    {"MUL_MAT_ID_ADD_ID_MUL", "0.9.5", CHAIN, 6, expert_limits,
     OPS(OP(MUL_MAT_ID), OP(ADD_ID), OP(MUL))},
    {"MUL_MAT_ID_ADD_ID", "0.9.5", CHAIN, 2, expert_limits, OPS(OP(MUL_MAT_ID), OP(ADD_ID))},
    {"MUL_MAT_ID_MUL", "0.9.5", CHAIN, 2, expert_limits, OPS(OP(MUL_MAT_ID), OP(MUL))},
    {"RMS_NORM_MUL_ROPE_VIEW_SET_ROWS", "0.9.5", SUBGRAPH, 0, norm_rope_cache_limits,
     OPS(OP(RMS_NORM), OP(MUL), OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"RMS_NORM_MUL_ROPE", "0.9.5", CHAIN, 6, norm_rope_limits, OPS(OP(RMS_NORM), OP(MUL), OP(ROPE))},
    {"HC_POST_GATE", "0.29.0", SUBGRAPH, 0, gate_limits,
     OPS(OP(SCALE), OP(SIGMOID), OP(SCALE), OP(DSV4_HC_POST))},
    {"RMS_NORM_MUL_ADD_MUL", "0.29.0", CHAIN, 15, norm_residual_limits,
     OPS(OP(RMS_NORM), OP(MUL), OP(ADD), OP(MUL))},
    {"RMS_NORM_MUL_ADD", "0.29.0", CHAIN, 7, norm_residual_limits,
     OPS(OP(RMS_NORM), OP(MUL), OP(ADD))},
    {"RMS_NORM_VIEW_SET_ROWS", "0.29.0", SUBGRAPH, 0, norm_cache_limits,
     OPS(OP(RMS_NORM), OP(VIEW), OP(SET_ROWS))},
    {"RMS_NORM_MUL", "0.9.4", CHAIN, 3, norm_limits, OPS(OP(RMS_NORM), OP(MUL))},
    {"GELU_MUL", "0.29.0", SUBGRAPH, 3, factor_limits, OPS(OP(GELU), OP(MUL))},
    {"SIGMOID_MUL", "0.29.0", SUBGRAPH, 3, factor_limits, OPS(OP(SIGMOID), OP(MUL))},
    {"SILU_MUL", "0.29.0", SUBGRAPH, 3, factor_limits, OPS(OP(SILU), OP(MUL))},
    {"SOFTPLUS_MUL", "0.29.0", SUBGRAPH, 3, factor_limits, OPS(OP(SOFTPLUS), OP(MUL))},
    {"SSM_CONV_BIAS_SILU", "0.12.1", CHAIN, 6, convolution_limits,
     OPS(OP(SSM_CONV), OP(ADD), OP(SILU))},
    {"SSM_CONV_SILU", "0.12.1", CHAIN, 2, convolution_limits, OPS(OP(SSM_CONV), OP(SILU))},
    {"ROPE_VIEW_SET_ROWS", "0.9.5", SUBGRAPH, 0, rope_cache_limits,
     OPS(OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"ROPE_VIEW_SET_ROWS", "0.29.0", SUBGRAPH, 0, interleaved_cache_limits,
     OPS(OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"SNAKE", "0.12.1", CHAIN, 31, snake_limits, OPS(OP(MUL), OP(SIN), OP(SQR), OP(MUL), OP(ADD))},
    {"TOPK_QSA", "0.23.0", SUBGRAPH, 0, indexer_limits,
     OPS(OP(GET_ROWS), OP(PERMUTE), OP(CONT), OP(CPY), OP(RESHAPE), OP(ADD), OP(TOP_K))},
    {"TOPK_MOE_EARLY_SOFTMAX_NORM", "0.9.5", ROUTER, 0, router_limits,
     OPS(OP(SOFT_MAX), OP(RESHAPE), PICK, NORMALISE)},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", "0.9.6", ROUTER, 0, router_limits,
     OPS(OP(SIGMOID), OP(RESHAPE), OP(ADD), PICK, NORMALISE)},
    {"TOPK_MOE_SQRT_SOFTPLUS_NORM_BIAS", "0.18.1", ROUTER, 0, router_limits,
     OPS(OP(SOFTPLUS), OP(SQRT), OP(RESHAPE), OP(ADD), PICK, NORMALISE)},
    {"TOPK_MOE_EARLY_SOFTMAX", "0.9.5", ROUTER, 0, router_limits,
     OPS(OP(SOFT_MAX), OP(RESHAPE), PICK)},
    {"TOPK_MOE_LATE_SOFTMAX", "0.9.5", ROUTER, 0, router_limits,
     OPS(PICK, OP(RESHAPE), OP(SOFT_MAX), OP(RESHAPE))},
    {"SIGNED_HADAMARD", "", SUBGRAPH, 1, hadamard_limits, OPS(OP(MUL), OP(RESHAPE), OP(MUL_MAT))},
    {0},
};
// clang-format on

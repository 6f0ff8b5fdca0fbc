// The fusions of ggml's Vulkan backend, and the limits of their kernels.
#include "core/backends/vulkan/vulkan.h"

#include <string.h>

enum { MAX_ADDS = 9, MAX_EXPERTS = 512, MAX_VECTOR_TOKENS = 8, MAX_ROPE_ROW = 1024 };
enum { LEAST_PUSH_SIZE = 128, MAX_TOURNAMENT_PICKS = 512 };
enum { ROPE_NORMAL = 0, ROPE_NEOX = 2, ROPE_MULTI = 8, ROPE_INTERLEAVED = 40, HINT_HADAMARD = 1 };

// A trace may lack a source that the op needs; this one fails every limit.
static const uf_tensor *input(const uf_fusion_nodes *r, int32_t k, int slot)
{
    static const uf_tensor absent = {.type = {UF_TYPE_UNKNOWN, "", 1, 1}};
    const uf_tensor *tensor = uf_source(r->graph, &r->node[k], slot);
    return tensor ? tensor : &absent;
}

// The source of binary node `k` that is not the node before it.
static const uf_tensor *operand(const uf_fusion_nodes *r, int32_t k)
{
    return input(r, k, r->node[k].src[0] == r->first + k - 1);
}

static bool is_f32(const uf_tensor *tensor)
{
    return tensor->type.id == UF_TYPE_F32;
}

static bool is_aligned(const uf_fusion_nodes *r, const uf_tensor *tensor)
{
    return !r->device || tensor->offset % UF_MAX(r->device->offset_alignment, 1) == 0;
}

// Some kernels take more push constants than Vulkan promises.
static bool has_long_push(const uf_fusion_nodes *r)
{
    return !r->device || r->device->max_push_size != LEAST_PUSH_SIZE;
}

static bool is_plain(const uf_fusion_nodes *r, const uf_tensor *tensor)
{
    return is_f32(tensor) && uf_is_contiguous(tensor) && is_aligned(r, tensor);
}

static bool adds_fit(const uf_fusion_nodes *r)
{
    for (int32_t k = 0; k < r->count; k++) {
        const uf_tensor *tensors[] = {&r->node[k], input(r, k, 0), input(r, k, 1)};
        for (size_t i = 0; i < UF_COUNT(tensors); i++)
            if (!is_f32(tensors[i]) || !is_aligned(r, tensors[i]) ||
                !uf_same_shape(tensors[i], r->node))
                return false;
    }
    return has_long_push(r);
}

static bool biases_fit(const uf_fusion_nodes *r)
{
    for (int32_t k = 1; k < r->count; k++) {
        const uf_tensor *bias = operand(r, k), *sum = &r->node[k - 1];
        if (bias->type.id != sum->type.id || !uf_same_shape(bias, sum) ||
            memcmp(bias->nb, sum->nb, sizeof sum->nb) != 0 || !is_aligned(r, bias))
            return false;
    }
    return uf_rows(r->node) == 1;
}

static bool expert_operands_fit(const uf_fusion_nodes *r)
{
    for (int32_t k = 1; k < r->count; k++) {
        const uf_tensor *node = &r->node[k], *other = input(r, k, 1);
        bool suits = node->op == UF_OP_ADD_ID ? node->src[2] == r->node->src[2]
                                              : other->ne[0] == 1 && other->ne[1] == node->ne[1] &&
                                                    uf_rows(other) == (uint64_t)node->ne[1];
        if (!suits || node->src[0] != r->first + k - 1 || !is_plain(r, other))
            return false;
    }
    return input(r, 0, 2)->ne[1] <= MAX_VECTOR_TOKENS && input(r, 0, 0)->type.id != UF_TYPE_BF16;
}

static bool norm_weight_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *weight = operand(r, 1);
    return is_f32(weight) && is_f32(&r->node[1]) &&
           (weight->ne[0] == 1 || weight->nb[0] == weight->type.size) &&
           (r->node[1].src[0] == r->first || uf_same_shape(weight, r->node));
}

static bool norm_residual_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *residual = operand(r, 2), *scale = r->count > 3 ? operand(r, 3) : NULL;
    return norm_weight_fits(r) && is_plain(r, residual) && uf_same_shape(residual, r->node) &&
           is_plain(r, &r->node[r->count - 1]) &&
           (!scale || (is_plain(r, scale) && uf_elements(scale) == 1));
}

static bool norm_rope_fits(const uf_fusion_nodes *r)
{
    int32_t mode = r->node[2].params[2];
    return (mode == ROPE_NORMAL || mode == ROPE_NEOX) && r->node[1].ne[0] <= MAX_ROPE_ROW &&
           uf_is_contiguous(&r->node[0]) && uf_is_contiguous(&r->node[1]) &&
           uf_is_contiguous(&r->node[2]) && has_long_push(r);
}

// The last three nodes: a result, its view with a row per token, and the SET_ROWS of that.
static bool cache_rows_fit(const uf_fusion_nodes *r)
{
    const uf_tensor *heads = &r->node[r->count - 3], *view = heads + 1, *rows = heads + 2;
    return heads->ne[3] == 1 && (is_f32(rows) || rows->type.id == UF_TYPE_F16) &&
           input(r, r->count - 1, 1)->type.id == UF_TYPE_I64 && uf_is_contiguous(view) &&
           (uint64_t)view->ne[0] == (uint64_t)heads->ne[0] * (uint64_t)heads->ne[1];
}

static bool rope_rows_fit(const uf_fusion_nodes *r)
{
    int32_t mode = r->node[r->count - 3].params[2];
    return (mode == ROPE_NORMAL || mode == ROPE_NEOX || mode == ROPE_MULTI) && cache_rows_fit(r);
}

static bool interleaved_rows_fit(const uf_fusion_nodes *r)
{
    return r->node->params[2] == ROPE_INTERLEAVED && cache_rows_fit(r);
}

static bool norm_rows_fit(const uf_fusion_nodes *r)
{
    return uf_is_contiguous(input(r, 0, 0)) && is_aligned(r, input(r, 2, 1)) && cache_rows_fit(r);
}

static bool norm_rope_rows_fit(const uf_fusion_nodes *r)
{
    return norm_rope_fits(r) && rope_rows_fit(r);
}

// Only the distance between rows is free.
static bool has_even_rows(const uf_tensor *t)
{
    return (t->ne[0] == 1 || t->nb[0] == t->type.size) &&
           (t->ne[2] == 1 || t->nb[2] == t->nb[1] * (uint64_t)t->ne[1]) &&
           (t->ne[3] == 1 || t->nb[3] == t->nb[1] * (uint64_t)t->ne[1] * (uint64_t)t->ne[2]);
}

static bool factor_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *factor = operand(r, 1);
    uf_type_id type = r->node->type.id;
    return (type == UF_TYPE_F32 || type == UF_TYPE_F16) && factor->type.id == type &&
           r->node[1].type.id == type && has_even_rows(factor) && has_even_rows(input(r, 0, 0));
}

static bool gate_fits(const uf_fusion_nodes *r)
{
    return r->node[3].src[2] == r->first + 2 && is_f32(input(r, 0, 0)) &&
           uf_param_float(&r->node[0], 1) == 0 && uf_param_float(&r->node[2], 1) == 0;
}

// Fewer picks go to another kernel, which fuses nothing.
static bool indexer_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *scores = input(r, 0, 0), *mask = input(r, 3, 0), *sum = &r->node[5];
    return r->node[6].ne[0] > MAX_TOURNAMENT_PICKS && sum->src[0] == r->first + 2 &&
           is_f32(scores) && uf_is_contiguous(scores) && mask->type.id == UF_TYPE_F16 &&
           uf_is_contiguous(mask) && uf_elements(mask) == uf_elements(sum);
}

static bool convolution_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *last = &r->node[r->count - 1], *bias = operand(r, 1);
    return is_f32(r->node) && is_f32(last) && is_aligned(r, last) &&
           (r->count == 2 ||
            (is_plain(r, bias) && uf_rows(bias) == 1 && bias->ne[0] == r->node->ne[0]));
}

static bool snake_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *x = operand(r, 4), *scale = operand(r, 3);
    const uf_tensor *angle = input(r, 0, input(r, 0, 0) == x);
    return (input(r, 0, 0) == x || input(r, 0, 1) == x) && uf_rows(x) == (uint64_t)x->ne[1] &&
           uf_is_contiguous(x) && is_f32(angle) && is_f32(scale) && uf_same_shape(angle, scale) &&
           angle->ne[0] == 1 && angle->ne[1] == x->ne[1] && uf_rows(angle) == uf_rows(x);
}

static bool router_fits(const uf_fusion_nodes *r)
{
    for (int32_t k = 0; k < r->count; k++) {
        const uf_tensor *node = &r->node[k];
        if (node->op == UF_OP_SOFT_MAX &&
            (uf_param_float(node, 0) != 1 || uf_param_float(node, 1) != 0 ||
             node->src[1] != UF_NO_TENSOR || node->src[2] != UF_NO_TENSOR))
            return false;
        if (node->op == UF_OP_ADD &&
            (uf_rows(input(r, k, 1)) != 1 || !uf_is_contiguous(input(r, k, 1))))
            return false;
    }
    return r->node->ne[0] <= MAX_EXPERTS && uf_is_contiguous(input(r, 0, 0));
}

static bool hadamard_fits(const uf_fusion_nodes *r)
{
    const uf_tensor *product = &r->node[2];
    return product->params[1] == HINT_HADAMARD && product->src[1] == r->first + 1 &&
           is_f32(input(r, 0, 0)) && uf_is_contiguous(input(r, 0, 0));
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
#define ADDS(...) {"MULTI_ADD", "0.9.4", CHAIN, (1 << MAX_ADDS) - 1, adds_fit, {__VA_ARGS__}, \
                   "GGML_VK_DISABLE_MULTI_ADD"}

const uf_fusion_rule uf_vulkan_fusions[] = {
    ADDS(ADD3, ADD3, ADD3), ADDS(ADD3, ADD3, OP(ADD), OP(ADD)), ADDS(ADD3, ADD3, OP(ADD)),
    ADDS(ADD3, ADD3), ADDS(ADD3, OP(ADD), OP(ADD)), ADDS(ADD3, OP(ADD)), ADDS(ADD3),
    ADDS(OP(ADD), OP(ADD)),
    {"MUL_MAT_ADD_ADD", "0.9.5", CHAIN, 6, biases_fit, OPS(OP(MUL_MAT), OP(ADD), OP(ADD))},
    {"MUL_MAT_ADD", "0.9.5", CHAIN, 2, biases_fit, OPS(OP(MUL_MAT), OP(ADD))},
    {"MUL_MAT_ID_ADD_ID_MUL", "0.9.5", CHAIN, 6, expert_operands_fit,
     OPS(OP(MUL_MAT_ID), OP(ADD_ID), OP(MUL))},
    {"MUL_MAT_ID_ADD_ID", "0.9.5", CHAIN, 2, expert_operands_fit, OPS(OP(MUL_MAT_ID), OP(ADD_ID))},
    {"MUL_MAT_ID_MUL", "0.9.5", CHAIN, 2, expert_operands_fit, OPS(OP(MUL_MAT_ID), OP(MUL))},
    {"RMS_NORM_MUL_ROPE_VIEW_SET_ROWS", "0.9.5", SUBGRAPH, 0, norm_rope_rows_fit,
     OPS(OP(RMS_NORM), OP(MUL), OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"RMS_NORM_MUL_ROPE", "0.9.5", CHAIN, 6, norm_rope_fits, OPS(OP(RMS_NORM), OP(MUL), OP(ROPE))},
    {"HC_POST_GATE", "0.29.0", SUBGRAPH, 0, gate_fits,
     OPS(OP(SCALE), OP(SIGMOID), OP(SCALE), OP(DSV4_HC_POST))},
    {"RMS_NORM_MUL_ADD_MUL", "0.29.0", CHAIN, 15, norm_residual_fits,
     OPS(OP(RMS_NORM), OP(MUL), OP(ADD), OP(MUL))},
    {"RMS_NORM_MUL_ADD", "0.29.0", CHAIN, 7, norm_residual_fits,
     OPS(OP(RMS_NORM), OP(MUL), OP(ADD))},
    {"RMS_NORM_VIEW_SET_ROWS", "0.29.0", SUBGRAPH, 0, norm_rows_fit,
     OPS(OP(RMS_NORM), OP(VIEW), OP(SET_ROWS))},
    {"RMS_NORM_MUL", "0.9.4", CHAIN, 3, norm_weight_fits, OPS(OP(RMS_NORM), OP(MUL))},
    {"GELU_MUL", "0.29.0", SUBGRAPH, 3, factor_fits, OPS(OP(GELU), OP(MUL))},
    {"SIGMOID_MUL", "0.29.0", SUBGRAPH, 3, factor_fits, OPS(OP(SIGMOID), OP(MUL))},
    {"SILU_MUL", "0.29.0", SUBGRAPH, 3, factor_fits, OPS(OP(SILU), OP(MUL))},
    {"SOFTPLUS_MUL", "0.29.0", SUBGRAPH, 3, factor_fits, OPS(OP(SOFTPLUS), OP(MUL))},
    {"SSM_CONV_BIAS_SILU", "0.12.1", CHAIN, 6, convolution_fits,
     OPS(OP(SSM_CONV), OP(ADD), OP(SILU))},
    {"SSM_CONV_SILU", "0.12.1", CHAIN, 2, convolution_fits, OPS(OP(SSM_CONV), OP(SILU))},
    {"ROPE_VIEW_SET_ROWS", "0.9.5", SUBGRAPH, 0, rope_rows_fit,
     OPS(OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"ROPE_VIEW_SET_ROWS", "0.29.0", SUBGRAPH, 0, interleaved_rows_fit,
     OPS(OP(ROPE), OP(VIEW), OP(SET_ROWS))},
    {"SNAKE", "0.12.1", CHAIN, 31, snake_fits, OPS(OP(MUL), OP(SIN), OP(SQR), OP(MUL), OP(ADD))},
    {"TOPK_QSA", "0.23.0", SUBGRAPH, 0, indexer_fits,
     OPS(OP(GET_ROWS), OP(PERMUTE), OP(CONT), OP(CPY), OP(RESHAPE), OP(ADD), OP(TOP_K))},
    {"TOPK_MOE_EARLY_SOFTMAX_NORM", "0.9.5", ROUTER, 0, router_fits,
     OPS(OP(SOFT_MAX), OP(RESHAPE), PICK, NORMALISE)},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", "0.9.6", ROUTER, 0, router_fits,
     OPS(OP(SIGMOID), OP(RESHAPE), OP(ADD), PICK, NORMALISE)},
    {"TOPK_MOE_SQRT_SOFTPLUS_NORM_BIAS", "0.18.1", ROUTER, 0, router_fits,
     OPS(OP(SOFTPLUS), OP(SQRT), OP(RESHAPE), OP(ADD), PICK, NORMALISE)},
    {"TOPK_MOE_EARLY_SOFTMAX", "0.9.5", ROUTER, 0, router_fits,
     OPS(OP(SOFT_MAX), OP(RESHAPE), PICK)},
    {"TOPK_MOE_LATE_SOFTMAX", "0.9.5", ROUTER, 0, router_fits,
     OPS(PICK, OP(RESHAPE), OP(SOFT_MAX), OP(RESHAPE))},
    {"SIGNED_HADAMARD", "", SUBGRAPH, 1, hadamard_fits, OPS(OP(MUL), OP(RESHAPE), OP(MUL_MAT))},
    {0},
};
// clang-format on

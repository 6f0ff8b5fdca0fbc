// The patterns that ggml's Vulkan backend fuses, and how its kernels read each source.
#ifndef UF_TESTS_GGML_PATTERNS_H
#define UF_TESTS_GGML_PATTERNS_H

#include "cases.h"

enum { N = 64, EXPERTS = 32, USED = 4, HEADS = 2 };
// More workgroups than a large GPU runs at once, so that the last start after the first have ended.
enum { TALL = 8448 };

typedef struct ggml_tensor tensor;

// Newer than the headers. Only the pattern that uses it needs a release that has it.
__attribute__((weak)) tensor *ggml_dsv4_hc_post(struct ggml_context *, tensor *x, tensor *streams,
                                                tensor *gates, tensor *mixes);

// How a kernel reads a source.
typedef enum read_pattern {
    GATHERS,     // any invocation may read any element at any time
    ELEMENTWISE, // an element is read only for the same element of the output
    LOADS_ROWS,  // a workgroup holds its whole row before it stores anything
    LOADS_ALL,   // an earlier kernel copies all of it to scratch
    NEVER_MOVED, // no output is put on it, as on indices, which would then point anywhere
} read_pattern;

typedef struct source {
    tensor *leaf;
    read_pattern reading;
} source;

typedef struct layout {
    struct ggml_context *c;
    struct ggml_cgraph *graph;
    int rows;
    enum ggml_type type;
    int moved;            // the source that an output is put on, or -1
    bool viewed, strided; // that source is a node, which ggml's guard sees; its rows have gaps
    bool may_stride;
    bool large, cuda;
    ggml_backend_buffer_t constants; // a fusion may view only what lies in a buffer of weights
    bool computed;                   // every float source is the result of a node
    source sources[12];
    tensor *outputs[2];
    int source_count;
} layout;

static tensor *take(layout *s, read_pattern reading, enum ggml_type type, int ne0, int ne1, int ne2)
{
    tensor *leaf = ggml_new_tensor_3d(s->c, type, ne0, ne1, ne2), *given = leaf;
    if (s->moved == s->source_count && s->viewed)
        ggml_build_forward_expand(s->graph, given = ggml_reshape(s->c, leaf, leaf));
    if (s->computed && type == GGML_TYPE_F32)
        ggml_build_forward_expand(s->graph, given = ggml_neg(s->c, leaf));
    s->sources[s->source_count++] = (source){leaf, reading};
    return given;
}

static tensor *floats(layout *s, read_pattern reading, int ne0, int ne1, int ne2)
{
    return take(s, reading, GGML_TYPE_F32, ne0, ne1, ne2);
}

// A source whose rows may lie apart.
static tensor *rows_of(layout *s, read_pattern reading, int ne1, int ne2)
{
    bool moved = s->moved == s->source_count;
    tensor *given = floats(s, reading, N, ne1, ne2), *leaf = s->sources[s->source_count - 1].leaf;
    for (int d = 1; d < GGML_MAX_DIMS && moved && s->strided; d++)
        given->nb[d] = leaf->nb[d] *= 2;
    s->may_stride |= moved && ne1 * ne2 > 1;
    return given;
}

static int height(const layout *s)
{
    return s->large ? TALL : N;
}

// For a kernel that takes only so many rows.
static int at_most(const layout *s, int rows)
{
    return s->rows < rows ? s->rows : rows;
}

// The right side of a product.
static tensor *vectors(layout *s, int ne1, int ne2)
{
    return floats(s, s->cuda && ggml_is_quantized(s->type) ? LOADS_ALL : GATHERS, N, ne1, ne2);
}

static tensor *adds(layout *s, int count)
{
    tensor *sum = rows_of(s, ELEMENTWISE, s->rows, 1);
    for (int i = 0; i < count; i++)
        sum = ggml_add(s->c, sum,
                       rows_of(s, i && i < count - 1 ? NEVER_MOVED : ELEMENTWISE, s->rows, 1));
    return sum;
}

static tensor *two_adds(layout *s)
{
    return adds(s, 2);
}

static tensor *nine_adds(layout *s)
{
    return adds(s, 9);
}

static tensor *product_add(layout *s)
{
    tensor *matrix = take(s, GATHERS, s->type, N, s->rows, 1);
    tensor *product = ggml_mul_mat(s->c, matrix, vectors(s, 1, 1));
    return ggml_add(s->c, product, floats(s, ELEMENTWISE, s->rows, 1, 1));
}

static tensor *product_add_add(layout *s)
{
    tensor *sum = product_add(s);
    return ggml_add(s->c, floats(s, ELEMENTWISE, s->rows, 1, 1), sum);
}

static tensor *experts(layout *s)
{
    int tokens = at_most(s, 3);
    tensor *matrices = take(s, NEVER_MOVED, s->type, N, height(s), USED),
           *x = vectors(s, 1, tokens);
    return ggml_mul_mat_id(s->c, matrices, x, take(s, NEVER_MOVED, GGML_TYPE_I32, 2, tokens, 1));
}

static tensor *experts_add(layout *s)
{
    tensor *product = experts(s);
    return ggml_add_id(s->c, product, floats(s, GATHERS, height(s), USED, 1), product->src[2]);
}

static tensor *experts_mul(layout *s)
{
    tensor *product = experts(s);
    return ggml_mul(s->c, product, floats(s, GATHERS, 1, 2, 1));
}

static tensor *experts_add_mul(layout *s)
{
    tensor *sum = experts_add(s);
    return ggml_mul(s->c, sum, floats(s, GATHERS, 1, 2, 1));
}

// The plain norm reads its row a second time while it stores.
static tensor *norm_mul(layout *s)
{
    tensor *norm = ggml_rms_norm(s->c, rows_of(s, ELEMENTWISE, s->rows, 1), 1e-6F);
    return ggml_mul(s->c, norm, floats(s, ELEMENTWISE, N, 1, 1));
}

static tensor *norm_mul_add(layout *s)
{
    tensor *product = norm_mul(s);
    return ggml_add(s->c, product, floats(s, ELEMENTWISE, N, s->rows, 1));
}

static tensor *norm_mul_add_mul(layout *s)
{
    tensor *sum = norm_mul_add(s);
    return ggml_mul(s->c, sum, floats(s, GATHERS, 1, 1, 1));
}

// The factor is one row, which repeats if there are several.
static tensor *gated(layout *s, enum ggml_unary_op op)
{
    tensor *gate = ggml_unary(s->c, rows_of(s, ELEMENTWISE, s->rows, 1), op);
    return ggml_mul(s->c, gate, floats(s, ELEMENTWISE, N, 1, 1));
}

static tensor *gelu_mul(layout *s)
{
    return gated(s, GGML_UNARY_OP_GELU);
}

static tensor *silu_mul(layout *s)
{
    return gated(s, GGML_UNARY_OP_SILU);
}

static tensor *softplus_mul(layout *s)
{
    return gated(s, GGML_UNARY_OP_SOFTPLUS);
}

// Here it is the gate that repeats.
static tensor *sigmoid_mul(layout *s)
{
    tensor *gate = ggml_sigmoid(s->c, floats(s, ELEMENTWISE, N, 1, 1));
    return ggml_mul(s->c, rows_of(s, ELEMENTWISE, s->rows, 1), gate);
}

static tensor *gated_streams(layout *s)
{
    enum { STREAMS = 4 };
    tensor *probs = ggml_scale(s->c, floats(s, GATHERS, STREAMS, s->rows, 1), 0.25F);
    tensor *gates = ggml_scale(s->c, ggml_sigmoid(s->c, probs), 2);
    tensor *x = floats(s, GATHERS, N, s->rows, 1), *old = floats(s, GATHERS, N, STREAMS, s->rows);
    return ggml_dsv4_hc_post(s->c, x, old, gates, floats(s, GATHERS, STREAMS, STREAMS, s->rows));
}

// Each cell of a cache gets the score of its block. Only a long list of picks is fused.
static tensor *pick_cells(layout *s)
{
    enum { CELLS = 1200, PICKS = 1100 };
    s->rows = at_most(s, 1024);
    tensor *scores = floats(s, s->rows > 1 ? GATHERS : LOADS_ROWS, s->rows, N, 1);
    tensor *cells = ggml_get_rows(s->c, scores, take(s, NEVER_MOVED, GGML_TYPE_I32, CELLS, 1, 1));
    tensor *turned = ggml_cont(s->c, ggml_permute(s->c, cells, 1, 0, 2, 3));
    tensor *mask = take(s, LOADS_ROWS, GGML_TYPE_F16, CELLS, s->rows, 1);
    tensor *wide = ggml_reshape(s->c, ggml_cast(s->c, mask, GGML_TYPE_F32), turned);
    return ggml_top_k(s->c, ggml_add(s->c, turned, wide), PICKS);
}

static tensor *rope(layout *s, tensor *x)
{
    tensor *positions = take(s, NEVER_MOVED, GGML_TYPE_I32, (int)x->ne[2], 1, 1);
    return ggml_rope(s->c, x, positions, N, GGML_ROPE_TYPE_NEOX);
}

static tensor *norm_mul_rope_of(layout *s, read_pattern reading, int heads)
{
    tensor *norm = ggml_rms_norm(s->c, rows_of(s, reading, heads, s->rows), 1e-6F);
    return rope(s, ggml_mul(s->c, norm, floats(s, reading, N, 1, 1)));
}

static tensor *norm_mul_rope(layout *s)
{
    return norm_mul_rope_of(s, s->cuda ? ELEMENTWISE : LOADS_ROWS, 1);
}

// The indices send every token to another's row.
static tensor *into_cache(layout *s, tensor *x)
{
    tensor *flat = ggml_view_2d(s->c, x, x->ne[0] * x->ne[1], s->rows, x->nb[2], 0);
    tensor *cache = ggml_new_tensor_2d(s->c, s->type, flat->ne[0], s->rows);
    return ggml_set_rows(s->c, cache, flat, take(s, NEVER_MOVED, GGML_TYPE_I64, s->rows, 1, 1));
}

static tensor *norm_mul_rope_rows(layout *s)
{
    return into_cache(s, norm_mul_rope_of(s, GATHERS, HEADS));
}

static tensor *rope_rows(layout *s)
{
    return into_cache(s, rope(s, rows_of(s, GATHERS, HEADS, s->rows)));
}

static tensor *norm_rows(layout *s)
{
    return into_cache(s, ggml_rms_norm(s->c, floats(s, GATHERS, N, HEADS, s->rows), 1e-6F));
}

static tensor *convolution(layout *s)
{
    int channels = height(s) * (s->cuda ? 2 : 1); // CUDA takes them in blocks of 128
    tensor *x = floats(s, GATHERS, 3 + at_most(s, 256), channels, 1);
    return ggml_ssm_conv(s->c, x, floats(s, GATHERS, 4, channels, 1));
}

static tensor *conv_silu(layout *s)
{
    return ggml_silu(s->c, convolution(s));
}

static tensor *conv_add_silu(layout *s)
{
    tensor *sum = convolution(s);
    return ggml_silu(s->c, ggml_add(s->c, sum, floats(s, ELEMENTWISE, (int)sum->ne[0], 1, 1)));
}

static tensor *snake(layout *s)
{
    tensor *x = take(s, ELEMENTWISE, s->type, N, s->rows, 1);
    tensor *wave = ggml_sin(s->c, ggml_mul(s->c, x, floats(s, GATHERS, 1, s->rows, 1)));
    return ggml_add(s->c, x,
                    ggml_mul(s->c, ggml_sqr(s->c, wave), floats(s, GATHERS, 1, s->rows, 1)));
}

static tensor *logits(layout *s)
{
    return floats(s, LOADS_ROWS, EXPERTS, s->rows, 1);
}

static tensor *pick(layout *s, tensor *probs, tensor *order)
{
    tensor *each = ggml_reshape_3d(s->c, probs, 1, EXPERTS, s->rows);
    ggml_build_forward_expand(s->graph, each);
    return ggml_get_rows(s->c, each, s->outputs[1] = ggml_argsort_top_k(s->c, order, USED));
}

static tensor *normalise(layout *s, tensor *weights)
{
    tensor *flat = ggml_reshape_2d(s->c, weights, USED, s->rows);
    tensor *sum = ggml_clamp(s->c, ggml_sum_rows(s->c, flat), 1e-4F, 1e4F);
    return ggml_reshape(s->c, ggml_div(s->c, flat, sum), weights);
}

static tensor *route(layout *s)
{
    tensor *probs = ggml_soft_max(s->c, logits(s));
    return pick(s, probs, probs);
}

static tensor *route_scale(layout *s)
{
    return ggml_scale(s->c, route(s), 2);
}

static tensor *route_norm(layout *s)
{
    return normalise(s, route(s));
}

static tensor *route_bias(layout *s, tensor *probs)
{
    tensor *order = ggml_add(s->c, probs, floats(s, LOADS_ROWS, EXPERTS, 1, 1));
    return ggml_scale(s->c, normalise(s, pick(s, probs, order)), 2);
}

static tensor *route_sigmoid(layout *s)
{
    return route_bias(s, ggml_sigmoid(s->c, logits(s)));
}

static tensor *route_softplus(layout *s)
{
    return route_bias(s, ggml_sqrt(s->c, ggml_softplus(s->c, logits(s))));
}

static tensor *route_late(layout *s)
{
    tensor *x = logits(s), *weights = pick(s, x, x);
    tensor *probs = ggml_soft_max(s->c, ggml_reshape_2d(s->c, weights, USED, s->rows));
    return ggml_reshape(s->c, probs, weights);
}

#define F32 GGML_TYPE_F32
#define F16 GGML_TYPE_F16

typedef struct pattern {
    const char *name;
    tensor *(*build)(layout *s);
    int rows;
    enum ggml_type type;
} pattern;

static const pattern vulkan_patterns[] = {
    {"MULTI_ADD", two_adds, 12, F32},
    {"MULTI_ADD", nine_adds, 1, F32},
    {"MUL_MAT_ADD", product_add, N, F32},
    {"MUL_MAT_ADD", product_add, 1, F32},
    {"MUL_MAT_ADD_ADD", product_add_add, N, F16},
    {"MUL_MAT_ID_ADD_ID", experts_add, 3, F32},
    {"MUL_MAT_ID_MUL", experts_mul, 1, F32},
    {"MUL_MAT_ID_ADD_ID_MUL", experts_add_mul, 1, F32},
    {"RMS_NORM_MUL", norm_mul, 1, F32},
    {"RMS_NORM_MUL", norm_mul, 3, F32},
    {"RMS_NORM_MUL_ADD", norm_mul_add, 1, F32},
    {"RMS_NORM_MUL_ADD", norm_mul_add, 3, F32},
    {"RMS_NORM_MUL_ADD_MUL", norm_mul_add_mul, 3, F32},
    {"RMS_NORM_VIEW_SET_ROWS", norm_rows, 2, F16},
    {"GELU_MUL", gelu_mul, 1, F32},
    {"SIGMOID_MUL", sigmoid_mul, 1, F32},
    {"SIGMOID_MUL", sigmoid_mul, 3, F32},
    {"SILU_MUL", silu_mul, 1, F32},
    {"SILU_MUL", silu_mul, 3, F32},
    {"SOFTPLUS_MUL", softplus_mul, 3, F32},
    {"HC_POST_GATE", gated_streams, 2, F32},
    {"TOPK_QSA", pick_cells, 1, F32},
    {"TOPK_QSA", pick_cells, 2, F32},
    {"RMS_NORM_MUL_ROPE", norm_mul_rope, 1, F32},
    {"RMS_NORM_MUL_ROPE", norm_mul_rope, 3, F32},
    {"RMS_NORM_MUL_ROPE_VIEW_SET_ROWS", norm_mul_rope_rows, 2, F32},
    {"ROPE_VIEW_SET_ROWS", rope_rows, 2, F16},
    {"SSM_CONV_SILU", conv_silu, 3, F32},
    {"SSM_CONV_BIAS_SILU", conv_add_silu, 1, F32},
    {"SSM_CONV_BIAS_SILU", conv_add_silu, 3, F32},
    {"SNAKE", snake, 20, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route, 1, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route, 6, F32},
    {"TOPK_MOE_EARLY_SOFTMAX", route_scale, 6, F32},
    {"TOPK_MOE_EARLY_SOFTMAX_NORM", route_norm, 6, F32},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", route_sigmoid, 1, F32},
    {"TOPK_MOE_SIGMOID_NORM_BIAS", route_sigmoid, 6, F32},
    {"TOPK_MOE_SQRT_SOFTPLUS_NORM_BIAS", route_softplus, 6, F32},
    {"TOPK_MOE_LATE_SOFTMAX", route_late, 6, F32},
    {0},
};

#endif

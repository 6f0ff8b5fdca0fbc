// usage: layouts [PATTERN...]
// Computes each pattern that the Vulkan backend fuses, with no scheduler, and with an output placed
// by hand on, across and next to each source. Prints a JSON line for each graph, which says from
// how the kernel reads, byte by byte, whether that layout does harm.
#include "cases.h"

#include <string.h>

enum { N = 64, EXPERTS = 32, USED = 4, HEADS = 2, SLOT = 1 << 15, SLOTS = 32, SHIFT = 64 };

typedef struct ggml_tensor tensor;

// Newer than the headers. Only the pattern that uses it needs a release that has it.
__attribute__((weak)) tensor *ggml_dsv4_hc_post(struct ggml_context *, tensor *x, tensor *streams,
                                                tensor *gates, tensor *mixes);

// How a kernel reads a source.
typedef enum read_pattern {
    GATHERS,     // any invocation may read any element at any time
    ELEMENTWISE, // an element is read only for the same element of the output
    LOADS_ROWS,  // a workgroup holds its whole row before it stores anything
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
    source sources[12];
    tensor *outputs[2];
    int source_count;
} layout;

static tensor *take(layout *s, read_pattern reading, enum ggml_type type, int ne0, int ne1, int ne2)
{
    tensor *leaf = ggml_new_tensor_3d(s->c, type, ne0, ne1, ne2), *given = leaf;
    if (s->moved == s->source_count && s->viewed)
        ggml_build_forward_expand(s->graph, given = ggml_reshape(s->c, leaf, leaf));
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
    tensor *product = ggml_mul_mat(s->c, matrix, floats(s, GATHERS, N, 1, 1));
    return ggml_add(s->c, product, floats(s, ELEMENTWISE, s->rows, 1, 1));
}

static tensor *product_add_add(layout *s)
{
    tensor *sum = product_add(s);
    return ggml_add(s->c, floats(s, ELEMENTWISE, s->rows, 1, 1), sum);
}

static tensor *experts(layout *s)
{
    tensor *matrices = take(s, NEVER_MOVED, s->type, N, N, USED),
           *x = floats(s, GATHERS, N, 1, s->rows);
    return ggml_mul_mat_id(s->c, matrices, x, take(s, NEVER_MOVED, GGML_TYPE_I32, 2, s->rows, 1));
}

static tensor *experts_add(layout *s)
{
    tensor *product = experts(s);
    return ggml_add_id(s->c, product, floats(s, GATHERS, N, USED, 1), product->src[2]);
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
    return norm_mul_rope_of(s, LOADS_ROWS, 1);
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
    tensor *x = floats(s, GATHERS, 3 + s->rows, N, 1);
    return ggml_ssm_conv(s->c, x, floats(s, GATHERS, 4, N, 1));
}

static tensor *conv_silu(layout *s)
{
    return ggml_silu(s->c, convolution(s));
}

static tensor *conv_add_silu(layout *s)
{
    tensor *sum = convolution(s);
    return ggml_silu(s->c, ggml_add(s->c, sum, floats(s, ELEMENTWISE, N, 1, 1)));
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

static const struct pattern {
    const char *name;
    tensor *(*build)(layout *s);
    int rows;
    enum ggml_type type;
} patterns[] = {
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
};

static tensor *owner(tensor *t)
{
    return t->view_src ? t->view_src : t;
}

static char *element(const tensor *t, int64_t index)
{
    char *at = t->data;
    for (int d = 0; d < GGML_MAX_DIMS; index /= t->ne[d++])
        at += (size_t)(index % t->ne[d]) * t->nb[d];
    return at;
}

static bool does_harm(const tensor *in, const tensor *out, read_pattern reading, int64_t rows)
{
    int64_t ins = ggml_nelements(in), outs = ggml_nelements(out);
    // Nothing is stored before all that it depends on has been read.
    for (int64_t j = 0; j < outs && outs > 1; j++)
        for (int64_t i = 0; i < ins; i++) {
            const char *read = element(in, i), *written = element(out, j);
            if (read >= written + ggml_element_size(out) || written >= read + ggml_element_size(in))
                continue;
            bool same_row =
                rows == 1 || (ggml_nrows(in) == rows && i / (ins / rows) == j / (outs / rows));
            if (reading == ELEMENTWISE ? i != j || ins != outs : reading != LOADS_ROWS || !same_row)
                return true;
        }
    return false;
}

static bool reads(const tensor *node, const tensor *leaf)
{
    for (int slot = 0; slot < GGML_MAX_SRC && node->op != GGML_OP_RESHAPE; slot++)
        if (node->src[slot] && owner(node->src[slot]) == leaf)
            return true;
    return false;
}

// Node by node, the output's owner is written whole, and only its own node can bear that.
static bool does_harm_unfused(const layout *s, const source *in, tensor *out)
{
    const tensor *writer = out->op == GGML_OP_SET_ROWS ? out : owner(out);
    bool written = false;
    for (int i = 0; i < ggml_graph_n_nodes(s->graph); i++) {
        const tensor *node = ggml_graph_node(s->graph, i);
        written |= node == writer;
        read_pattern reading =
            node == writer && node->op != GGML_OP_GET_ROWS ? in->reading : GATHERS;
        if (written && reads(node, in->leaf) && does_harm(in->leaf, writer, reading, s->rows))
            return true;
    }
    return false;
}

// ggml's guard passes over a source that its readers have as a leaf.
static bool is_guarded(const layout *s, const source *in)
{
    for (int i = 0; i < ggml_graph_n_nodes(s->graph); i++)
        if (ggml_graph_node(s->graph, i)->view_src == in->leaf)
            return true;
    return false;
}

static void upload(rig *r, tensor *t)
{
    static char bytes[2 * SLOT];
    for (int64_t i = 0, count = ggml_nelements(t); i < count; i++) {
        char *at = bytes + (element(t, i) - (char *)t->data);
        if (t->type == GGML_TYPE_I64)
            *(int64_t *)at = count - 1 - i;
        else if (t->type == GGML_TYPE_I32)
            *(int32_t *)at = (int32_t)(i + 1) % USED;
        else if (t->type == F16)
            *(ggml_fp16_t *)at = ggml_fp32_to_fp16(uniform(r));
        else
            *(float *)at = uniform(r);
    }
    ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t));
}

static uint64_t digest(const tensor *t, uint64_t hash)
{
    static char bytes[SLOT];
    ggml_backend_tensor_get(t, bytes, 0, ggml_nbytes(t));
    for (int64_t i = 0; i < ggml_nelements(t); i++)
        for (size_t k = 0; k < ggml_element_size(t); k++)
            hash = hash * 31 + (uint8_t)bytes[(size_t)(element(t, i) - (char *)t->data) + k];
    return hash;
}

typedef enum place { ON, AHEAD, BEHIND, NEXT_TO, PLACES } place;

static void allocate(rig *r, const layout *s, tensor *out, place place)
{
    char *next = (char *)ggml_backend_buffer_get_base(r->weight_buffer) + SLOT;
    for (tensor *t = ggml_get_first_tensor(s->c); t; t = ggml_get_next_tensor(s->c, t)) {
        char *at = next;
        if (t == out) {
            const tensor *in = s->sources[s->moved].leaf;
            ptrdiff_t shifts[] = {0, SHIFT, -SHIFT, (ptrdiff_t)GGML_PAD(ggml_nbytes(in), SHIFT)};
            at = (char *)in->data + shifts[place];
        }
        if (t->view_src)
            ggml_backend_view_init(t);
        else
            ggml_backend_tensor_alloc(r->weight_buffer, t, at);
        next += t->view_src ? 0 : 2 * GGML_PAD(ggml_nbytes(t), SLOT);
    }
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

// Passes over a layout that the pattern does not have.
static void compute(rig *r, const struct pattern *p, layout s, int output, place place)
{
    static const char *const places[] = {"on", "ahead of", "behind", "next to"};
    static int number;
    s.c = new_context();
    s.graph = ggml_new_graph(s.c);
    ggml_build_forward_expand(s.graph, s.outputs[0] = p->build(&s));
    const source *in = &s.sources[s.moved < 0 ? 0 : s.moved];
    tensor *out = s.outputs[output];
    if (s.moved >= s.source_count || !out || (s.moved >= 0 && in->reading == NEVER_MOVED) ||
        s.strided > s.may_stride) {
        ggml_free(s.c);
        return;
    }
    // Equal names would make `check` fold the findings of different graphs.
    int count = 0;
    for (tensor *t = ggml_get_first_tensor(s.c); t; t = ggml_get_next_tensor(s.c, t))
        ggml_format_name(t, "%d.%d", number, count++);
    allocate(r, &s, s.moved < 0 ? NULL : owner(out), place);
    r->seed = 1;
    for (int i = 0; i < s.source_count; i++)
        upload(r, s.sources[i].leaf);
    ggml_backend_graph_compute(r->gpu, s.graph);
    uint64_t hash = digest(s.outputs[0], s.outputs[1] ? digest(s.outputs[1], 0) : 0);
    printf("{\"fusion\": \"%s\", \"pattern\": %d, \"layout\": \"output %d %s%s%s source %d\", "
           "\"source\": \"%s\", \"guarded\": %s, "
           "\"harms_fused\": %s, \"harms_unfused\": %s, \"result\": %u}\n",
           p->name, (int)(p - patterns), output, places[place], s.viewed ? " viewed" : "",
           s.strided ? " strided" : "", s.moved, in->leaf->name, truth(is_guarded(&s, in)),
           truth(does_harm(in->leaf, out, in->reading, s.rows)),
           truth(does_harm_unfused(&s, in, out)), (unsigned)hash);
    number++;
    ggml_free(s.c);
}

static void compute_all(rig *r, const struct pattern *p)
{
    layout s = {.rows = p->rows, .type = p->type, .moved = -1};
    compute(r, p, s, 0, NEXT_TO);
    for (s.moved = 0; s.moved < 10; s.moved++)
        for (int way = 0; way < 8 * PLACES; way++) {
            s.viewed = way / PLACES & 1;
            s.strided = way / PLACES & 2;
            compute(r, p, s, way / PLACES / 4, way % PLACES);
        }
}

int main(int argc, char **argv)
{
    rig r = rig_open();
    r.weight_buffer = ggml_backend_alloc_buffer(r.gpu, (size_t)2 * SLOT * SLOTS);
    for (size_t p = 0; p < sizeof patterns / sizeof *patterns; p++)
        for (int i = argc > 1; i < argc; i++)
            if (argc == 1 || strcmp(argv[i], patterns[p].name) == 0)
                compute_all(&r, &patterns[p]);
    rig_close(&r);
    return 0;
}

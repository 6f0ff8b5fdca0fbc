#include "tests/support/fusion_cases.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/graph/values.h"
#include "replay/engines/builtin/builtin.h"

#include <math.h>

static uf_tensor *input(small_graph *g, const char *name, small_shape shape, double low,
                        double high)
{
    return small_leaf(g, name, SMALL_COMPUTE, UF_TYPE_F32, shape, low, high);
}

static uf_tensor *weight(small_graph *g, const char *name, small_shape shape)
{
    return small_leaf(g, name, SMALL_WEIGHTS, UF_TYPE_F32, shape, -1, 1);
}

void case_hadamard(small_graph *g, int64_t width, int64_t channels, int64_t tokens, bool overlap)
{
    uf_tensor *matrix = weight(g, "hadamard", DIMS(width, width));
    uf_tensor *signs = weight(g, "signs", DIMS(channels));
    float *entries = UF_NEW(&g->arena, float, (size_t)(width * width));
    float *flips = UF_NEW(&g->arena, float, (size_t)channels);
    uint64_t seed = 1;
    for (int64_t i = 0; i < width * width; i++)
        entries[i] = (__builtin_parityll((uint64_t)(i / width & i % width)) ? -1.0F : 1.0F) /
                     sqrtf((float)width);
    for (int64_t i = 0; i < channels; i++)
        flips[i] = uf_random(&seed) & 1 ? -1 : 1;
    small_set(g, matrix, entries);
    small_set(g, signs, flips);

    uf_tensor *x =
        small_map(g, "x", UF_OP_NEG, input(g, "in", DIMS(channels, tokens), -1, 1), NULL);
    g->sizes[SMALL_COMPUTE] += overlap ? uf_span(x) : 0; // room for the rest of y
    uint64_t middle = x->offset + uf_span(x) / 2 / SMALL_ALIGNMENT * SMALL_ALIGNMENT;
    uf_tensor *flipped = small_map(g, "flipped", UF_OP_MUL, x, signs);
    small_shape blocks = DIMS(width, channels / width * tokens);
    uf_tensor *rows = small_view(g, "blocks", UF_OP_RESHAPE, flipped, blocks, 0);
    uf_tensor *y = small_node(g, "y", UF_OP_MUL_MAT, blocks, SOURCES(matrix, rows));
    y->params[1] = 1;
    if (overlap) {
        g->sizes[SMALL_COMPUTE] = y->offset;
        y->offset = middle;
    }
    small_result(g, y, true);
}

static int32_t first_with(const uf_graph *graph, uf_op op, int32_t node)
{
    while (graph->tensors[node].op != op)
        node++;
    return node;
}

// A script that the product's planner and a wrong hand write together.
typedef struct mishap {
    uf_engine *engine;
    uf_planner *planner;
    const uf_slice *slice;
    uf_command_list command_list;
    bool ok;
    uf_error *error;
} mishap;

static mishap start(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return (mishap){engine, uf_builtin_planner(engine), slice, .ok = true, .error = error};
}

static void plan_rightly(mishap *m, int32_t first, int32_t end)
{
    uf_slice part = {m->slice->graph, first, end - first, 0, 0, NULL};
    m->ok = m->ok && uf_planner_plan(m->planner, &part, &m->command_list, m->error);
}

static void force(mishap *m, const uf_operation *operation, uf_lowering *lower, const char *name,
                  int32_t node)
{
    uf_launch launch = uf_lower_whole(&m->planner->device, operation, lower, name);
    m->ok =
        m->ok && uf_command_list_add(m->planner, &m->command_list, &launch, node, node, m->error);
}

static bool finish(mishap *m, int32_t first)
{
    plan_rightly(m, first, m->slice->count);
    bool ok = m->ok && uf_builtin_run_commands(m->engine, m->slice, &m->command_list, m->error);
    uf_command_list_free(&m->command_list);
    return ok;
}

static bool stray_transform(mishap m, uf_op target)
{
    const uf_graph *graph = m.slice->graph;
    int32_t mul = first_with(graph, UF_OP_MUL, 0);
    uf_rejection rejection;
    uf_decide(&m.planner->fusion_options, m.slice, mul, &rejection);
    if (!rejection.fusions)
        return finish(&m, 0);
    uf_operation flip = uf_operation_of(graph, mul);
    uf_operation operation = {.node = &graph->tensors[rejection.last],
                              .in = {NULL, flip.in[0], flip.in[1]},
                              .out = &graph->tensors[first_with(graph, target, mul)],
                              .flags = WITH_FACTOR};
    plan_rightly(&m, 0, mul);
    force(&m, &operation, uf_lower_fwht, "fwht_signed_f32", mul);
    return finish(&m, mul + 1);
}

bool stray_transform_to_product(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return stray_transform(start(engine, slice, error), UF_OP_MUL_MAT);
}

bool stray_transform_to_mul(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return stray_transform(start(engine, slice, error), UF_OP_MUL);
}

static uf_tensor *heads_of(small_graph *g, const char *name, net_shape s, int64_t heads,
                           double size)
{
    if (!s.permuted)
        return input(g, name, DIMS(s.size, heads, s.tokens, s.sequences), -size, size);
    uf_tensor *by_head = input(g, name, DIMS(s.size, s.tokens, heads, s.sequences), -size, size);
    uf_tensor *view =
        small_view(g, uf_arena_printf(&g->arena, "%s (permuted)", name), UF_OP_PERMUTE, by_head,
                   DIMS(s.size, heads, s.tokens, s.sequences), 0);
    view->nb[1] = by_head->nb[2];
    view->nb[2] = by_head->nb[1];
    view->params[1] = 2;
    view->params[2] = 1;
    view->params[3] = 3;
    return view;
}

static net_shape with_defaults(net_shape s)
{
    s.snapshots += !s.snapshots;
    s.key_heads = s.key_heads ? s.key_heads : 2;
    return s;
}

static uf_tensor *delta_net(small_graph *g, net_shape s, bool sigmoid)
{
    int64_t heads = s.key_heads * s.repeat;
    double unit = 1.7 / sqrt((double)s.size); // keys of about unit length keep the state bounded
    uf_tensor *q = heads_of(g, "q", s, s.key_heads, unit);
    uf_tensor *k = heads_of(g, "k", s, s.key_heads, unit), *v = heads_of(g, "v", s, heads, 1);
    uf_tensor *gate =
        input(g, "gate", DIMS(s.per_channel ? s.size : 1, heads, s.tokens, s.sequences), -1, 0);
    uf_tensor *state =
        input(g, "state",
              s.newest_first ? DIMS(s.size, s.size, heads, s.sequences)
                             : DIMS(s.size * s.size * heads, s.snapshots, s.sequences),
              -1, 1);
    uf_tensor *beta = input(g, sigmoid ? "raw_beta" : "beta", DIMS(1, heads, s.tokens, s.sequences),
                            sigmoid ? -3 : 0, sigmoid ? 3 : 1);
    if (sigmoid)
        beta = small_map(g, "beta", UF_OP_SIGMOID, beta, NULL);
    uf_tensor *net =
        small_node(g, "net", UF_OP_GATED_DELTA_NET,
                   DIMS(s.size * heads, (s.tokens + s.snapshots * s.size) * s.sequences),
                   SOURCES(q, k, v, gate, beta, state));
    net->params[0] = s.newest_first ? (int32_t)s.snapshots : 0;
    return net;
}

void case_delta_net(small_graph *g, net_shape shape)
{
    small_result(g, delta_net(g, with_defaults(shape), true), true);
}

static int32_t nodes_since(const small_graph *g, const uf_tensor *node)
{
    int32_t count = 0;
    for (node++; node < g->made + g->count; node++)
        count += node->op != UF_OP_NONE;
    return count;
}

void case_state_copy(small_graph *g, net_shape shape, copy_twist twist, int distance)
{
    net_shape s = with_defaults(shape);
    int64_t width = s.size * s.key_heads * s.repeat, rows = s.tokens * s.sequences;
    int64_t slot = width * s.size * s.sequences, gap = 64;
    uint64_t tail_offset = (uint64_t)(width * rows) * sizeof(float);
    uf_tensor *cache =
        small_leaf(g, "cache", SMALL_STATE, UF_TYPE_F32, DIMS(slot + gap, s.snapshots), -1, 1);
    uf_tensor *other = input(g, "other", DIMS(gap), -1, 1);
    uf_tensor *net = delta_net(g, s, twist == COPY_AFTER_SIGMOID);

    small_shape copied = DIMS(twist == COPY_PART_OF_TAIL ? slot / 2 : slot, s.snapshots);
    uf_tensor *tail = small_view(g, "new_state", UF_OP_VIEW, net, copied, tail_offset);
    uf_tensor *slots = small_view(g, "cache_slots", UF_OP_VIEW, cache, copied, 0);
    slots->nb[1] = cache->nb[1];
    if (twist == COPY_CACHE_READ_BETWEEN)
        small_result(g, small_map(g, "old_state_norm", UF_OP_SQR, cache, NULL), true);
    if (twist == COPY_CACHE_WRITTEN_BETWEEN)
        small_copy(g, "early", other, small_view(g, "corner", UF_OP_VIEW, cache, DIMS(gap), 0));
    while (nodes_since(g, net) < distance - 1)
        other = small_map(g, "unrelated", UF_OP_NEG, other, NULL);
    uf_tensor *saved = small_copy(g, "saved", tail, slots);
    if (twist == COPY_CACHE_READ_AFTER)
        small_result(g, small_map(g, "next_step", UF_OP_SQR, saved, NULL), true);

    uf_tensor *attention = small_view(g, "attention", UF_OP_VIEW, net,
                                      DIMS(width, rows + (twist == COPY_VIEW_INTO_TAIL)), 0);
    small_result(g, small_map(g, "out", UF_OP_SILU, attention, NULL), true);
    small_result(g, cache, false);
}

static bool elide(mishap m, bool forget_write)
{
    const uf_graph *graph = m.slice->graph;
    int32_t net = first_with(graph, UF_OP_GATED_DELTA_NET, 0);
    int32_t copy = first_with(graph, UF_OP_CPY, net);
    uf_operation operation = uf_operation_of(graph, net);
    operation.cache = &graph->tensors[copy];
    operation.cache_stride = operation.cache->nb[1];
    plan_rightly(&m, 0, net);
    force(&m, &operation, uf_lower_delta_net, "gated_delta_net+cpy", net);
    if (m.ok && forget_write)
        (void)arrpop(m.command_list.writes);
    plan_rightly(&m, net + 1, copy);
    return finish(&m, copy + 1);
}

bool elide_regardless(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return elide(start(engine, slice, error), false);
}

bool elide_without_barrier(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return elide(start(engine, slice, error), true);
}

void case_add_chain(small_graph *g, small_shape shape, int adds)
{
    uf_tensor *sum = input(g, "term0", shape, -1, 1);
    for (int i = 1; i <= adds; i++) {
        uf_tensor *term = input(g, uf_arena_printf(&g->arena, "term%d", i),
                                i % 3 ? shape : DIMS(shape.ne[0], 1, shape.ne[2]), -1, 1);
        bool swapped = i % 3 && i % 2 == 0;
        sum = small_map(g, uf_arena_printf(&g->arena, "sum%d", i), UF_OP_ADD, swapped ? term : sum,
                        swapped ? sum : term);
    }
    small_result(g, sum, true);
}

void case_norm(small_graph *g, small_shape shape, float epsilon, bool add)
{
    uf_tensor *y = small_map(g, "norm", UF_OP_RMS_NORM, input(g, "x", shape, -1, 1), NULL);
    small_real(y, 0, epsilon);
    y = small_map(g, "scaled", UF_OP_MUL, y, weight(g, "weight", DIMS(shape.ne[0])));
    if (add)
        y = small_map(g, "shifted", UF_OP_ADD, y,
                      weight(g, "bias", DIMS(shape.ne[0], 1, (shape.ne[2] + 1) / 2)));
    small_result(g, y, true);
}

void case_residual(small_graph *g, uf_type_id type, int64_t width, int64_t tokens)
{
    uf_tensor *w = small_leaf(g, "w", SMALL_WEIGHTS, type, DIMS(width, width), -0.1, 0.1);
    uf_tensor *x = input(g, "x", DIMS(width, tokens), -1, 1);
    uf_tensor *product =
        small_node(g, "product", UF_OP_MUL_MAT, DIMS(width, tokens), SOURCES(w, x));
    small_result(g, small_map(g, "sum", UF_OP_ADD, x, product), true);
}

void case_attention(small_graph *g, int64_t queries, int64_t keys, int64_t heads)
{
    enum { HEAD = 64 };
    uf_tensor *q = input(g, "q", DIMS(HEAD, queries, heads), -1, 1);
    uf_tensor *k = small_leaf(g, "k", SMALL_STATE, UF_TYPE_F16, DIMS(HEAD, keys), -1, 1);
    uf_tensor *v = small_leaf(g, "v", SMALL_STATE, UF_TYPE_F16, DIMS(HEAD, keys), -1, 1);
    uf_tensor *mask = small_leaf(g, "mask", SMALL_COMPUTE, UF_TYPE_F16, DIMS(keys, queries), 0, 0);
    uint16_t *causal = UF_NEW(&g->arena, uint16_t, (size_t)(keys * queries));
    // The cache is half full.
    for (int64_t i = 0; i < keys * queries; i++)
        causal[i] = uf_float_to_half(i % keys > keys / 2 - queries + i / keys ? -INFINITY : 0);
    small_set(g, mask, causal);
    uf_tensor *y = small_node(g, "attention", UF_OP_FLASH_ATTN_EXT, DIMS(HEAD, heads, queries),
                              SOURCES(q, k, v, mask));
    small_real(y, 0, 0.125F);
    small_result(g, y, true);
}

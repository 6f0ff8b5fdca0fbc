// Each node demands something of its sources. A demand travels back through views, copies and, for
// a sign, through arithmetic, until it reaches a leaf.
#include "core/random/needs.h"

#include "core/random/origins.h"

#include <math.h>
#include <string.h>

// Positions, and integers that index nothing, stay below these.
enum { POSITIONS = 1021, SMALL_INTEGERS = 101 };
enum { HINT_PARAM = 1, HADAMARD_HINT = 1, MOST_KEYS_PARAM = 4 };

typedef struct analysis {
    const uf_graph *graph;
    uf_need *needs;
    const uf_origin *origins;
} analysis;

static const uf_lookup lookups[] = {
    {UF_OP_GET_ROWS, 0, 1, 1},       {UF_OP_SET_ROWS, 2, 1, 1}, {UF_OP_MUL_MAT_ID, 0, 2, 2},
    {UF_OP_ADD_ID, 1, 2, 1},         {UF_OP_SSM_SCAN, 0, 6, 3}, {UF_OP_GET_ROWS_BACK, 2, 1, 1},
    {UF_OP_FLASH_ATTN_EXT, 1, 5, 1},
};

// Sources that need a range of their own.
static const struct range_rule {
    uf_op op;
    int slot;
    uf_need_kind kind;
    double low, high;
} range_rules[] = {
    {UF_OP_DIV, 1, UF_NEED_POSITIVE, 0.5, 1.5},
    {UF_OP_SQRT, 0, UF_NEED_POSITIVE, 0.5, 1.5},
    {UF_OP_LOG, 0, UF_NEED_POSITIVE, 0.5, 1.5},
    {UF_OP_EXP, 0, UF_NEED_NEGATIVE, -1, -0.05},
    {UF_OP_ROPE, 2, UF_NEED_POSITIVE, 1, 4}, // divisors of the frequencies
    {UF_OP_ROPE_BACK, 2, UF_NEED_POSITIVE, 1, 4},
    {UF_OP_SSM_SCAN, 3, UF_NEED_NEGATIVE, -1, -0.05},
    {UF_OP_GATED_DELTA_NET, 3, UF_NEED_NEGATIVE, -1, -0.05},
    {UF_OP_GATED_DELTA_NET, 4, UF_NEED_POSITIVE, 0.05, 0.95},
    {UF_OP_RWKV_WKV6, 4, UF_NEED_POSITIVE, 0.5, 0.95},
    {UF_OP_RWKV_WKV7, 1, UF_NEED_POSITIVE, 0.5, 0.95},
    {UF_OP_GATED_LINEAR_ATTN, 3, UF_NEED_POSITIVE, 0.5, 0.95},
    {UF_OP_CROSS_ENTROPY_LOSS, 1, UF_NEED_POSITIVE, 0.05, 0.95},
    {UF_OP_OPT_STEP_SGD, 2, UF_NEED_POSITIVE, 0.05, 0.5},
};

// Sources of which each result sums many elements. A bit for each dimension that is summed.
static const struct sum_rule {
    uf_op op;
    int slot;
    unsigned dims;
} sum_rules[] = {
    {UF_OP_MUL_MAT_ID, 0, 1},        {UF_OP_OUT_PROD, 0, 2},
    {UF_OP_SSM_CONV, 1, 1},          {UF_OP_CONV_2D, 0, 7},
    {UF_OP_CONV_2D_DW, 0, 3},        {UF_OP_CONV_3D, 0, 15},
    {UF_OP_CONV_TRANSPOSE_1D, 0, 5}, {UF_OP_CONV_TRANSPOSE_2D, 0, 11},
    {UF_OP_GATED_DELTA_NET, 0, 1},   {UF_OP_GATED_DELTA_NET, 1, 1},
    {UF_OP_RWKV_WKV7, 4, 1},         {UF_OP_RWKV_WKV7, 5, 1},
};

const uf_lookup *uf_lookup_of(const uf_tensor *node)
{
    for (size_t i = 0; i < UF_COUNT(lookups); i++)
        if (lookups[i].op == node->op && node->src[lookups[i].table] != UF_NO_TENSOR &&
            node->src[lookups[i].indices] != UF_NO_TENSOR)
            return &lookups[i];
    return NULL;
}

bool uf_has_hadamard_hint(const uf_tensor *node)
{
    return node->op == UF_OP_MUL_MAT && node->params[HINT_PARAM] == HADAMARD_HINT;
}

static bool is_integer(uf_type type)
{
    return type.id == UF_TYPE_I8 || type.id == UF_TYPE_I16 || type.id == UF_TYPE_I32 ||
           type.id == UF_TYPE_I64;
}

static uint64_t extent(const uf_tensor *tensor, int dim)
{
    return (uint64_t)UF_MAX(tensor->ne[dim], 1);
}

static uf_need numbers(uf_need_kind kind, double low, double high)
{
    return (uf_need){.kind = kind, .recipe = {.low = low, .high = high}};
}

// Sums of this many products with elements of that power have a power of 1.
static uf_need small_numbers(double terms, double power)
{
    double limit = sqrt(3 / (terms * power));
    return numbers(UF_NEED_SMALL, -limit, limit);
}

static uf_need indices(uint64_t start, uint64_t bound)
{
    return (uf_need){.kind = UF_NEED_INDICES,
                     .recipe = {.kind = UF_RECIPE_INDICES, .start = start, .bound = bound}};
}

static uf_need shaped(uf_recipe_kind kind, const uf_tensor *tensor)
{
    double limit = 1 / (double)extent(tensor, 0);
    return (uf_need){.kind = UF_NEED_SHAPED,
                     .recipe = {kind, -limit, limit, extent(tensor, 0), extent(tensor, 1),
                                .most_visible = UINT64_MAX}};
}

uf_recipe uf_default_recipe(uf_type type)
{
    return is_integer(type) ? indices(0, 1).recipe : numbers(UF_NEED_ANY, -1, 1).recipe;
}

// False if the tensor's need already meets the demand.
static bool merge(uf_need *held, const uf_need *wanted)
{
    uf_recipe *old = &held->recipe;
    const uf_recipe *new = &wanted->recipe;
    if (wanted->kind < held->kind)
        return false;
    if (wanted->kind == held->kind && held->kind == UF_NEED_INDICES) {
        bool alike = old->kind == new->kind && !memcmp(&old->cache, &new->cache, sizeof old->cache);
        if (old->bound <= new->bound && (alike || old->kind == UF_RECIPE_INDICES))
            return false;
        *old = indices(old->start, UF_MIN(old->bound, new->bound)).recipe;
        return true;
    }
    if (wanted->kind == held->kind &&
        new->high >= old->high &&new->most_visible >= old->most_visible)
        return false;
    held->kind = wanted->kind;
    *old = *new;
    return true;
}

static void demand(analysis *a, int32_t index, uf_need need, int hops);

static uf_need negated(uf_need need)
{
    return numbers(need.kind == UF_NEED_POSITIVE ? UF_NEED_NEGATIVE : UF_NEED_POSITIVE,
                   -need.recipe.high, -need.recipe.low);
}

static void pass_sign(analysis *a, const uf_tensor *node, uf_need need, int hops)
{
    switch (node->op) {
    case UF_OP_ADD:
    case UF_OP_ADD1:
        demand(a, node->src[0], need, hops);
        demand(a, node->src[1], need, hops);
        break;
    case UF_OP_MUL: {
        int slot = uf_constant_slot(a->origins, node, 1);
        demand(a, node->src[slot], need, hops);
        demand(a, node->src[1 - slot], need.kind == UF_NEED_POSITIVE ? need : negated(need), hops);
        break;
    }
    case UF_OP_NEG:
        demand(a, node->src[0], negated(need), hops);
        break;
    case UF_OP_SCALE:
        demand(a, node->src[0], uf_param_float(node, 0) < 0 ? negated(need) : need, hops);
        break;
    case UF_OP_CUMSUM:
    case UF_OP_SUM:
    case UF_OP_SUM_ROWS:
    case UF_OP_MEAN:
    case UF_OP_DIV:
        demand(a, node->src[0], need, hops);
        break;
    default:
        break;
    }
}

static bool is_arithmetic(const uf_tensor *node)
{
    return node->op == UF_OP_ADD || node->op == UF_OP_SUB || node->op == UF_OP_MUL ||
           node->op == UF_OP_SCALE;
}

static void demand(analysis *a, int32_t index, uf_need need, int hops)
{
    if (index == UF_NO_TENSOR || hops++ == UF_MOST_HOPS || !merge(&a->needs[index], &need))
        return;
    const uf_tensor *tensor = &a->graph->tensors[index];
    if (index >= a->graph->node_count) {
        demand(a, tensor->root, need, hops);
        demand(a, a->origins[index].copy_of, need, hops);
    } else if (uf_moves_values(tensor) || tensor->op == UF_OP_CONCAT) {
        demand(a, tensor->src[0], need, hops);
        demand(a, tensor->op == UF_OP_CONCAT ? tensor->src[1] : UF_NO_TENSOR, need, hops);
    } else if (need.kind == UF_NEED_POSITIVE || need.kind == UF_NEED_NEGATIVE) {
        pass_sign(a, tensor, need, hops);
    } else if (need.recipe.kind == UF_RECIPE_MASK && tensor->op == UF_OP_ADD) {
        demand(a, tensor->src[uf_constant_slot(a->origins, tensor, 1)], need, hops);
    } else if (need.kind == UF_NEED_INDICES && is_arithmetic(tensor)) {
        // Of computed indices, only those from zeros are sure to be in range.
        demand(a, tensor->src[0], indices(0, 1), hops);
        demand(a, tensor->src[1], indices(0, 1), hops);
    }
}

static void demand_source(analysis *a, const uf_tensor *node, int slot, uf_need need)
{
    demand(a, node->src[slot], need, 0);
}

// A cache is a leaf of [elements, cells, streams], and SET_ROWS sees all of it as one list of rows.
static bool find_cache_shape(const analysis *a, const uf_tensor *node, uf_cache_shape *shape)
{
    if (node->op != UF_OP_SET_ROWS || node->root < a->graph->node_count)
        return false;
    const uf_tensor *cache = &a->graph->tensors[node->root];
    const uf_tensor *rows = uf_source(a->graph, node, 1), *table = uf_source(a->graph, node, 2);
    if (uf_rows(rows) != 1 || !uf_elements(cache) || uf_elements(table) != uf_elements(cache) ||
        extent(table, 2) * extent(table, 3) != 1 || extent(cache, 0) % extent(table, 0) != 0)
        return false;
    *shape = (uf_cache_shape){extent(cache, 0) / extent(table, 0), extent(cache, 1),
                              extent(cache, 2) * extent(cache, 3), 0, 0};
    uint64_t streams = 1;
    int32_t window = a->origins[node->root].window;
    if (window != UF_NO_TENSOR && cache->nb[2]) {
        shape->first_stream = (a->graph->tensors[window].offset - cache->offset) / cache->nb[2];
        streams = UF_MIN(extent(&a->graph->tensors[window], 3), shape->streams);
    }
    shape->tokens = extent(rows, 0) / shape->rows_per_cell / streams;
    return shape->tokens * shape->rows_per_cell * streams == extent(rows, 0) &&
           shape->tokens <= shape->cells;
}

static void demand_lookup(analysis *a, const uf_tensor *node, const uf_lookup *lookup)
{
    // The first slices of a state are the likeliest to be in use.
    bool state = a->origins[uf_owner(a->graph, node->src[lookup->table])].state;
    uf_need need = indices(!state, extent(uf_source(a->graph, node, lookup->table), lookup->dim));
    uf_cache_shape cache;
    if (find_cache_shape(a, node, &cache)) {
        need.recipe.kind = UF_RECIPE_CACHE_ROWS;
        need.recipe.cache = cache;
    }
    if (uf_elements(uf_source(a->graph, node, lookup->indices)))
        demand_source(a, node, lookup->indices, need);
}

static void demand_mask(analysis *a, const uf_tensor *node, int slot, int32_t most_visible)
{
    if (node->src[slot] == UF_NO_TENSOR)
        return;
    uf_need need = shaped(UF_RECIPE_MASK, uf_source(a->graph, node, slot));
    if (most_visible > 0)
        need.recipe.most_visible = (uint64_t)most_visible;
    demand_source(a, node, slot, need);
}

// The matrix undoes the growth of its input, so that a model without norms stays finite too.
static void demand_matrix(analysis *a, const uf_tensor *node)
{
    int slot = uf_constant_slot(a->origins, node, 0);
    const uf_tensor *matrix = uf_source(a->graph, node, 0);
    if (uf_has_hadamard_hint(node))
        demand_source(a, node, 0, shaped(UF_RECIPE_HADAMARD, matrix));
    else if (uf_source_origin(a->origins, node, slot)->leaf != UF_NO_TENSOR)
        demand_source(a, node, slot,
                      small_numbers((double)extent(matrix, 0),
                                    uf_source_origin(a->origins, node, 1 - slot)->power));
}

static void demand_gain(analysis *a, const uf_tensor *node)
{
    int slot = uf_constant_slot(a->origins, node, 1);
    int32_t leaf = uf_source_origin(a->origins, node, slot)->leaf;
    if (leaf != UF_NO_TENSOR && !(a->graph->tensors[leaf].flags & UF_FLAG_INPUT))
        demand_source(a, node, slot, numbers(UF_NEED_GAIN, 0.5, 1.5));
}

static void demand_by_op(analysis *a, const uf_tensor *node)
{
    double factor = fabsf(uf_param_float(node, 0));
    switch (node->op) {
    case UF_OP_MUL_MAT:
        demand_matrix(a, node);
        break;
    case UF_OP_MUL:
        demand_gain(a, node);
        break;
    case UF_OP_SCALE:
        // An embedding that is scaled up would drown all that the layers add to it.
        if (factor > 2 && isfinite(factor))
            demand_source(a, node, 0, small_numbers(1, factor * factor));
        break;
    case UF_OP_SOFT_MAX:
        demand_mask(a, node, 1, 0);
        break;
    case UF_OP_FLASH_ATTN_EXT:
        demand_mask(a, node, 3, node->params[MOST_KEYS_PARAM]);
        break;
    case UF_OP_ROPE:
    case UF_OP_ROPE_BACK:
        demand_source(a, node, 1, indices(1, POSITIONS));
        break;
    case UF_OP_SOLVE_TRI:
        demand_source(a, node, 0, shaped(UF_RECIPE_TRIANGLE, uf_source(a->graph, node, 0)));
        break;
    default:
        break;
    }
}

static void demand_by_rules(analysis *a, const uf_tensor *node)
{
    for (const struct range_rule *r = range_rules; r < range_rules + UF_COUNT(range_rules); r++)
        if (r->op == node->op)
            demand_source(a, node, r->slot, numbers(r->kind, r->low, r->high));
    for (const struct sum_rule *r = sum_rules; r < sum_rules + UF_COUNT(sum_rules); r++) {
        if (r->op != node->op || node->src[r->slot] == UF_NO_TENSOR)
            continue;
        double terms = 1;
        for (int dim = 0; dim < UF_MAX_DIMS; dim++)
            if (r->dims >> dim & 1)
                terms *= (double)extent(uf_source(a->graph, node, r->slot), dim);
        demand_source(
            a, node, r->slot,
            small_numbers(terms, uf_source_origin(a->origins, node, r->slot == 0)->power));
    }
}

static void demand_sources(analysis *a, const uf_tensor *node)
{
    const uf_lookup *lookup = uf_lookup_of(node);
    // What an op that we do not know does with integers is safest with zeros.
    bool opaque = node->op == UF_OP_UNKNOWN ||
                  (uf_op_describe(node->op)->ggml_only && !lookup && node->op != UF_OP_ROPE_BACK);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const uf_tensor *source = uf_source(a->graph, node, slot);
        if (source && uf_reads_source(node, slot))
            demand_source(a, node, slot,
                          opaque && is_integer(source->type) ? indices(0, 1)
                                                             : numbers(UF_NEED_ANY, -1, 1));
    }
    if (lookup)
        demand_lookup(a, node, lookup);
    if (node->src[0] != UF_NO_TENSOR)
        demand_by_op(a, node);
    demand_by_rules(a, node);
}

// The new tokens go behind those in the cache, as far as the masks reach.
static void place_tokens(analysis *a, uint64_t *cached)
{
    uint64_t tokens = 0, columns = UINT64_MAX;
    uf_need *end = a->needs + a->graph->tensor_count;
    for (const uf_need *need = a->needs; need < end; need++) {
        if (need->recipe.kind == UF_RECIPE_CACHE_ROWS)
            tokens = UF_MAX(tokens, need->recipe.cache.tokens);
        else if (need->recipe.kind == UF_RECIPE_MASK)
            columns = UF_MIN(columns, need->recipe.columns);
    }
    uint64_t start = UF_MIN(*cached, columns - UF_MIN(tokens, columns));
    for (uf_need *need = a->needs; need < end; need++) {
        uf_recipe *recipe = &need->recipe;
        if (tokens && (recipe->kind == UF_RECIPE_CACHE_ROWS || recipe->kind == UF_RECIPE_MASK))
            recipe->start = start;
        else if (recipe->kind == UF_RECIPE_MASK)
            recipe->start = (recipe->columns - UF_MIN(recipe->rows, recipe->columns)) / 4 * 3;
    }
    *cached = UF_MAX(*cached, start + tokens);
}

uf_need *uf_find_needs(uf_arena *arena, const uf_step *step, uint64_t *cached)
{
    const uf_graph *graph = step->graph;
    analysis a = {graph, UF_NEW(arena, uf_need, graph->tensor_count), uf_find_origins(arena, step)};
    for (int32_t i = 0; i < graph->node_count; i++)
        if (uf_does_work(&graph->tensors[i]))
            demand_sources(&a, &graph->tensors[i]);
    // Layers take turns at one address, so a target may have been matched with several sources.
    for (int32_t i = 0, source, target; i < step->event_count; i++)
        if (uf_copies_to_leaf(step, i, &source, &target))
            demand(&a, source, a.needs[target], 0);
    place_tokens(&a, cached);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        uf_need *need = &a.needs[i];
        need->copied = a.origins[i].copy_of != UF_NO_TENSOR;
        if (need->kind == UF_NEED_UNREAD)
            need->recipe = uf_default_recipe(graph->tensors[i].type);
        else if (need->kind != UF_NEED_INDICES && is_integer(graph->tensors[i].type))
            need->recipe = indices(1, SMALL_INTEGERS).recipe;
        // Each graph gets other tokens, positions and experts.
        if (need->recipe.kind == UF_RECIPE_INDICES)
            need->recipe.start *= step->number + 1;
    }
    return a.needs;
}

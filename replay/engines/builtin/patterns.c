#include "replay/engines/builtin/patterns.h"

static const uf_tensor *at(const uf_fusion_match *c, int32_t index)
{
    return &c->graph->tensors[index];
}

static int32_t last_node(const uf_fusion_match *c)
{
    return c->nodes[c->node_count - 1];
}

static int64_t uses_of(const uf_fusion_match *c, int32_t index)
{
    int64_t uses = at(c, index)->uses;
    for (uint32_t i = 0; i < c->fusion_options->extra_use_count; i++)
        uses += c->fusion_options->extra_uses[i] == index;
    return uses;
}

static void reject_if(uf_fusion_match *c, bool condition, const char *hazard, int32_t blocker)
{
    if (condition && !c->hazard) {
        c->hazard = hazard;
        c->blocker = at(c, blocker);
    }
}

static bool is_f32(const uf_tensor *tensor)
{
    return tensor->type.id == UF_TYPE_F32;
}

// Whether source `slot` of a node is the result of the last node, or reshaped from it, and no one
// else needs that result: then it does not have to be written.
static bool takes_last(const uf_fusion_match *c, const uf_tensor *node, int slot)
{
    int32_t last = last_node(c), index = node->src[slot];
    if (at(c, last)->root != UF_NO_TENSOR || !is_f32(at(c, last)))
        return false;
    while (index >= last && uses_of(c, index) == 1 && !(at(c, index)->flags & UF_FLAG_OUTPUT)) {
        const uf_tensor *link = at(c, index);
        if (index == last)
            return true;
        if (link->op != UF_OP_RESHAPE || link->src[0] >= index || !uf_is_contiguous(link) ||
            link->offset != at(c, last)->offset || uf_elements(link) != uf_elements(at(c, last)))
            return false;
        index = link->src[0];
    }
    return false;
}

// The next node that does work, if it has this op.
static const uf_tensor *next_is(const uf_fusion_match *c, uf_op op)
{
    for (int32_t i = last_node(c) + 1; i < c->end; i++)
        if (uf_does_work(at(c, i)))
            return at(c, i)->op == op ? at(c, i) : NULL;
    return NULL;
}

static void join(uf_fusion_match *c, const uf_tensor *node)
{
    c->nodes[c->node_count++] = (int32_t)(node - c->graph->tensors);
    c->operation.out = node;
}

// The other operand of the next node, if that is an ADD or MUL of the last node's whole result.
static const uf_tensor *operand_of(const uf_fusion_match *c, const uf_tensor *next)
{
    for (int slot = 0; next && slot < 2; slot++) {
        const uf_tensor *own = uf_source(c->graph, next, slot);
        const uf_tensor *other = uf_source(c->graph, next, 1 - slot);
        if (takes_last(c, next, slot) && uf_same_shape(own, c->operation.out) &&
            uf_same_shape(next, own) && is_f32(next) && is_f32(other))
            return other;
    }
    return NULL;
}

// Joins such a node, and makes its other operand input `slot` of the operation.
static bool join_operand(uf_fusion_match *c, uf_op op, int slot, bool by_stride)
{
    const uf_tensor *next = next_is(c, op), *operand = operand_of(c, next);
    if (!operand || (by_stride && !uf_broadcasts_by_stride(operand, next)))
        return false;
    join(c, next);
    c->operation.in[slot] = operand;
    return true;
}

bool uf_match_norm_mul(uf_fusion_match *c)
{
    return join_operand(c, UF_OP_MUL, 1, false);
}

bool uf_match_norm_mul_add(uf_fusion_match *c)
{
    return uf_match_norm_mul(c) && join_operand(c, UF_OP_ADD, 2, false);
}

// Beside a product in tiles an ADD costs so little that fusing it gains nothing.
bool uf_match_mul_mat_add(uf_fusion_match *c)
{
    c->operation.flags |= WITH_ADDEND;
    return c->operation.out->ne[1] <= UF_MOST_SINGLE_COLUMNS &&
           !uf_is_fast_hadamard(c->operation.node, c->operation.in[1]) &&
           join_operand(c, UF_OP_ADD, 2, true);
}

bool uf_match_add_chain(uf_fusion_match *c)
{
    if (!uf_broadcasts_by_stride(c->operation.in[1], c->operation.out))
        return false;
    while (c->node_count < CHAIN_ADDS && join_operand(c, UF_OP_ADD, c->node_count + 1, true))
        continue;
    return c->node_count > 1;
}

// Whether repeating `part` over `whole` is the same as repeating its elements in memory order.
static bool repeats_flat(const uf_tensor *part, const uf_tensor *whole)
{
    int d = 0;
    while (d < UF_MAX_DIMS && part->ne[d] == whole->ne[d])
        d++;
    while (++d < UF_MAX_DIMS)
        if (part->ne[d] != 1)
            return false;
    return uf_is_contiguous(part);
}

bool uf_match_signed_hadamard(uf_fusion_match *c)
{
    const uf_tensor *x = c->operation.in[0], *signs = c->operation.in[1],
                    *next = next_is(c, UF_OP_MUL_MAT);
    if (!next || !takes_last(c, next, 1) ||
        !uf_is_fast_hadamard(next, uf_source(c->graph, next, 1)) || !is_f32(x) || !is_f32(signs) ||
        !uf_is_contiguous(x) || !uf_is_contiguous(c->operation.out) || !repeats_flat(signs, x))
        return false;
    c->operation = (uf_operation){.node = next, .in = {NULL, x, signs}, .flags = WITH_FACTOR};
    join(c, next);
    return true;
}

bool uf_match_sigmoid_net(uf_fusion_match *c)
{
    enum { BETA = 4 };
    const uf_tensor *raw = c->operation.in[0], *next = next_is(c, UF_OP_GATED_DELTA_NET);
    if (!next || !takes_last(c, next, BETA) || !is_f32(raw) || !uf_is_contiguous(raw) ||
        !uf_is_contiguous(c->operation.out))
        return false;
    join(c, next);
    c->operation = uf_operation_of(c->graph, last_node(c));
    c->operation.in[BETA] = raw;
    c->operation.flags = WITH_SIGMOID;
    return true;
}

static uint64_t element_offset(const uf_tensor *tensor, uint64_t element)
{
    uint64_t offset = 0;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        offset += element % (uint64_t)tensor->ne[d] * tensor->nb[d];
        element /= (uint64_t)tensor->ne[d];
    }
    return offset;
}

// Whether each state lies in one piece in the cache, at even distances and apart from the others.
static bool find_stride(const uf_tensor *cache, uf_state_tail tail, uint64_t *stride)
{
    uint64_t run = sizeof(float), elements = tail.slot_size / sizeof(float);
    for (int d = 0; d < UF_MAX_DIMS && (cache->ne[d] == 1 || cache->nb[d] == run); d++)
        run *= (uint64_t)cache->ne[d];
    *stride = tail.slots > 1 ? element_offset(cache, elements) : tail.slot_size;
    for (uint64_t slot = 2; slot < tail.slots; slot++)
        if (element_offset(cache, slot * elements) != slot * *stride)
            return false;
    return is_f32(cache) && run % tail.slot_size == 0 && *stride >= tail.slot_size;
}

static bool touches(const uf_fusion_match *c, const uf_tensor *node, uf_range range)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR &&
            uf_ranges_meet(uf_tensor_range(at(c, node->src[slot])), range))
            return true;
    return uf_ranges_meet(uf_tensor_range(node), range);
}

// The tail is never written, so the copy must be its only reader, in any split. A use that no node
// accounts for is a reader that cannot be seen.
static void reject_other_readers(uf_fusion_match *c, int32_t net, int32_t copy, uf_range tail)
{
    const uf_graph *graph = c->graph;
    for (int32_t holder = net; holder < graph->tensor_count; holder++) {
        if (uf_owner(graph, holder) != net || !uf_ranges_meet(uf_tensor_range(at(c, holder)), tail))
            continue;
        int64_t seen = 0;
        for (int32_t node = net + 1; node < graph->node_count; node++)
            for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
                if (at(c, node)->src[slot] == holder) {
                    seen++;
                    reject_if(c, node != copy && uf_does_work(at(c, node)),
                              "the state is also read by", node);
                }
        reject_if(c, at(c, holder)->flags & UF_FLAG_OUTPUT, "the state is part of the output",
                  holder);
        reject_if(c, uses_of(c, holder) > seen, "the use count shows another reader of", holder);
    }
}

bool uf_match_net_copy(uf_fusion_match *c)
{
    enum { REACH = 8 };
    int32_t net = last_node(c);
    const uf_tensor *values = c->operation.in[2], *result = at(c, net);
    uf_state_tail tail = uf_delta_net_tail(result, values);
    uf_range bytes = {result->buffer, result->offset + tail.offset, tail.slots * tail.slot_size};
    // With fewer tokens than slots, the copy also takes slots that the net leaves as they are.
    if (result->root != UF_NO_TENSOR || (uint64_t)values->ne[2] < tail.slots)
        return false;

    for (int32_t copy = net + 1; copy < c->end && copy <= net + REACH; copy++) {
        const uf_tensor *cache = at(c, copy), *source = uf_source(c->graph, cache, 0);
        if (cache->op != UF_OP_CPY || !uf_does_work(cache) || source->root != net ||
            source->offset != bytes.offset || uf_span(source) != bytes.size || !is_f32(source) ||
            !uf_is_contiguous(source) || !find_stride(cache, tail, &c->operation.cache_stride))
            continue;
        reject_if(c, cache->flags & UF_FLAG_OUTPUT, "the copy is the output", copy);
        reject_other_readers(c, net, copy, bytes);
        for (int32_t between = net + 1; between < copy; between++)
            reject_if(c,
                      uf_does_work(at(c, between)) &&
                          touches(c, at(c, between), uf_tensor_range(cache)),
                      "before the copy, the cache is touched by", between);
        c->nodes[c->node_count++] = copy;
        c->operation.cache = cache;
        return true;
    }
    return false;
}

bool uf_match_sigmoid_net_copy(uf_fusion_match *c)
{
    return uf_match_sigmoid_net(c) && uf_match_net_copy(c);
}

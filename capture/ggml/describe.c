// Turns ggml's graphs into ours. A program computes the same graph thousands of times, so recent
// descriptions are kept with a hash of each tensor that they were made from.
#include "capture/ggml/shim.h"
#include "core/base/hash.h"
#include "core/base/text.h"

#include <stdio.h>

enum { CACHED_DESCRIPTIONS = 8, MAX_NUMBER = 512, LOOK_AHEAD = 8, CACHE_LINE = 64 };

// Comparing a large graph with its description keeps the device waiting. A scheduled graph that
// has come back unchanged this often, without being prepared anew, is only sampled beforehand, and
// compared in full while the device works. A program that once edits such a graph loses that trust.
enum { TRUSTED_AFTER = 16, TRUSTED_FROM_NODES = 512, SAMPLE_STRIDE = 127 };

typedef struct buffer_use {
    gg_buffer *buffer;
    int usage;
} buffer_use;

typedef struct cached {
    shim_description public;
    uf_arena arena;
    bool busy, scheduled, reusable, optimised;
    bool fresh;     // it is in use for the first time
    bool unchecked; // it is in use on trust
    uint64_t buffers_freed, splits_prepared, reruns;
    uf_graph graph;
    uint64_t *hashes; // parallel to the graph's tensors
    gg_tensor **leaves;
    int32_t leaf_count;
    buffer_use *buffers;
} cached;

static cached **recent; // the least recently used first
static bool edits_graphs;

// ggml does not check a number before it looks up its name, so only those in use are asked for.
typedef struct op_name {
    const char *name;
    uf_op op;
} op_name;

static op_name name_op(op_name *names, const char *(*ask)(int), int32_t number)
{
    if (number < 0 || number >= MAX_NUMBER)
        rec_stop("this ggml's tensors have an unknown layout");
    if (!names[number].name) {
        const char *name = ask(number);
        names[number] = (op_name){name, uf_op_find(name)};
    }
    return names[number];
}

static void describe_op(const gg_tensor *from, uf_tensor *to)
{
    static op_name ops[MAX_NUMBER], unary_kinds[MAX_NUMBER], glu_kinds[MAX_NUMBER];
    op_name found = name_op(ops, shim_ggml.abi.op_name, from->op);
    memcpy(to->params, from->params, sizeof to->params);
    to->family = "";
    if (found.op == UF_OP_UNKNOWN) {
        bool unary = strcmp(found.name, "UNARY") == 0;
        if (unary || strcmp(found.name, "GLU") == 0) {
            to->family = found.name;
            to->params[0] = 0;
            found = unary ? name_op(unary_kinds, shim_ggml.abi.unary_op_name, from->params[0])
                          : name_op(glu_kinds, shim_ggml.abi.glu_op_name, from->params[0]);
        } else if (uf_starts_with(found.name, "MAP_CUSTOM") || strcmp(found.name, "CUSTOM") == 0) {
            // A function, a task count and the user's pointer.
            memset(to->params, 0, sizeof to->params);
            to->params[2] = from->params[2];
        }
    }
    to->op = found.op;
    to->op_name = found.name;
}

uf_type shim_type(const gg_tensor *tensor)
{
    static uf_type types[MAX_NUMBER];
    const gg_abi *ggml = &shim_ggml.abi;
    int32_t number = tensor->type;
    if (number < 0 || number >= MAX_NUMBER || (!types[number].name && !ggml->blck_size(number)))
        rec_stop("this ggml's tensors have an unknown layout");
    if (!types[number].name)
        types[number] = uf_type_find(ggml->type_name(number), (uint32_t)ggml->blck_size(number),
                                     (uint32_t)ggml->type_size(number));
    return types[number];
}

static void describe_shape(const gg_tensor *from, uf_tensor *to)
{
    to->type = shim_type(from);
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        to->ne[d] = from->ne[d];
        to->nb[d] = from->nb[d];
    }
}

static uint64_t span_of(const gg_tensor *tensor)
{
    uf_tensor shape;
    describe_shape(tensor, &shape);
    return uf_span(&shape);
}

static uf_usage usage_of(int usage)
{
    return usage == UF_USAGE_WEIGHTS || usage == UF_USAGE_COMPUTE ? usage : UF_USAGE_ANY;
}

// A view's own pointer is not what backends use.
static uf_range place_of(const gg_tensor *tensor)
{
    const gg_tensor *root = tensor->root ? tensor->root : tensor;
    uf_range place = {0};
    const shim_watch *watch = root->data ? shim_watch_buffer(root->buffer, 0, REC_FOUND) : NULL;
    if (watch && (uintptr_t)root->data >= watch->base)
        place = (uf_range){watch->id, (uintptr_t)root->data - watch->base, 0};
    else if (root->data && !root->buffer && span_of(root) > 0)
        place = rec_adopt(root->data, span_of(root));
    place.offset += tensor->root ? tensor->root_offset : 0;
    return place;
}

uf_range shim_range(const gg_tensor *tensor)
{
    gg_buffer *buffer = tensor->root ? tensor->root->buffer : tensor->buffer;
    uf_range range = place_of(tensor);
    range.size = span_of(tensor);
    if (buffer)
        rec_buffer_usage(range.buffer, usage_of(shim_ggml.abi.backend_buffer_get_usage(buffer)));
    return range;
}

// Numbers tensors in the order in which they are met.
typedef struct numbering {
    const gg_tensor **tensors;
    int32_t *slots; // an open table of indices plus one
    size_t mask;
} numbering;

static int32_t *slot_of(const numbering *known, const gg_tensor *tensor)
{
    size_t slot = ((uintptr_t)tensor * 0x9e3779b97f4a7c15U >> 32) & known->mask;
    while (known->slots[slot] && known->tensors[known->slots[slot] - 1] != tensor)
        slot = (slot + 1) & known->mask;
    return &known->slots[slot];
}

static void rebuild_slots(numbering *known, size_t capacity)
{
    free(known->slots);
    known->slots = uf_alloc(capacity, sizeof *known->slots);
    known->mask = capacity - 1;
    // Backwards, so that a node that is listed twice is known by its first place.
    for (size_t i = arrlenu(known->tensors); i-- > 0;)
        *slot_of(known, known->tensors[i]) = (int32_t)i + 1;
}

static int32_t number_of(numbering *known, const gg_tensor *tensor)
{
    if (!tensor)
        return UF_NO_TENSOR;
    if (arrlenu(known->tensors) * 2 > known->mask)
        rebuild_slots(known, (known->mask + 1) * 2);
    int32_t *slot = slot_of(known, tensor);
    if (!*slot) {
        arrput(known->tensors, tensor);
        *slot = (int32_t)arrlenu(known->tensors);
    }
    return *slot - 1;
}

// The sources of the scheduler's copies are among the graph's leaves and nowhere else.
static numbering number_tensors(const gg_graph *graph)
{
    numbering known = {0};
    size_t capacity = 64;
    for (int32_t i = 0; i < graph->node_count; i++)
        arrput(known.tensors, graph->nodes[i]);
    while (capacity < 4 * (size_t)graph->node_count)
        capacity *= 2;
    rebuild_slots(&known, capacity);
    for (int32_t i = 0; i < graph->node_count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            number_of(&known, graph->nodes[i]->src[slot]);
    for (int32_t i = 0; i < graph->leaf_count; i++)
        number_of(&known, graph->leaves[i]);
    for (size_t i = 0; i < arrlenu(known.tensors); i++)
        number_of(&known, known.tensors[i]->root);
    return known;
}

static void note_buffer(cached *made, const gg_tensor *tensor)
{
    if (!tensor->buffer || tensor->root)
        return;
    for (size_t i = arrlenu(made->buffers); i-- > 0;)
        if (made->buffers[i].buffer == tensor->buffer)
            return;
    buffer_use use = {tensor->buffer, shim_ggml.abi.backend_buffer_get_usage(tensor->buffer)};
    const shim_watch *watch = shim_find_current(tensor->buffer);
    arrput(made->buffers, use);
    if (watch)
        rec_buffer_usage(watch->id, usage_of(use.usage));
}

// In two parts, since the hash is much quicker on short inputs. Padding counts too: a difference
// there only costs a new description.
static uint64_t hash_of(const gg_tensor *tensor)
{
    const size_t half = sizeof *tensor / 2;
    return uf_hash(tensor, half) * 3 + uf_hash((const char *)tensor + half, half);
}

static void describe_tensor(cached *made, const gg_graph *graph, numbering *known, int32_t index)
{
    const gg_tensor *from = known->tensors[index];
    uf_tensor *to = &made->graph.tensors[index];
    bool is_node = index < graph->node_count;
    made->hashes[index] = hash_of(from);
    // A build may allow longer names than the head of a tensor shows.
    to->name = uf_arena_text(&made->arena, (const char *)from + offsetof(gg_tensor, name));
    describe_op(from, to);
    describe_shape(from, to);
    to->flags = (uint32_t)from->flags;
    if (!shim_ggml.abi.has_compute_flag && (is_node || to->op != UF_OP_NONE))
        to->flags |= UF_FLAG_COMPUTE;
    to->uses = gg_graph_uses(graph, from);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        to->src[slot] = is_node ? number_of(known, from->src[slot]) : UF_NO_TENSOR;
    to->root = number_of(known, from->root);
    uf_range place = place_of(from);
    to->buffer = place.buffer;
    to->offset = place.offset;
    note_buffer(made, from);
}

static void describe(cached *made, const gg_graph *graph, const int32_t *program_order)
{
    uf_arena *arena = &made->arena;
    numbering known = number_tensors(graph);
    size_t count = arrlenu(known.tensors), nodes = (size_t)graph->node_count;
    made->graph = (uf_graph){.tensors = UF_NEW(arena, uf_tensor, count),
                             .tensor_count = (int32_t)count,
                             .node_count = graph->node_count,
                             .program_order = UF_NEW(arena, int32_t, nodes)};
    made->hashes = UF_NEW(arena, uint64_t, count);
    for (size_t i = 0; i < count; i++)
        describe_tensor(made, graph, &known, (int32_t)i);
    // Adopting memory may have ended a buffer that an earlier tensor was placed in.
    for (int32_t i = 0; made->buffers_freed != rec_buffers_freed() && i < (int32_t)count; i++)
        if (!rec_buffer_exists(made->graph.tensors[i].buffer))
            made->graph.tensors[i].buffer = 0;

    if (program_order)
        memcpy(made->graph.program_order, program_order, nodes * sizeof *program_order);
    else
        made->optimised = shim_program_order(graph, made->graph.program_order) && made->scheduled;
    made->leaf_count = graph->leaf_count;
    made->leaves =
        uf_arena_copy(arena, graph->leaves, (size_t)graph->leaf_count * sizeof *graph->leaves);
    made->public = (shim_description){
        rec_graph_new(arena, &made->graph),
        uf_arena_copy(arena, known.tensors, count * sizeof *known.tensors), made->graph.tensors};
    arrfree(known.tensors);
    free(known.slots);
}

static bool same_pointers(const void *a, const void *b, int32_t count)
{
    return count == 0 || memcmp(a, b, (size_t)count * sizeof(void *)) == 0;
}

// Each tensor is named by the graph or by one before it, so none that is looked at has gone.
static bool same_tensors(const cached *old, int32_t first, int32_t end, int32_t stride)
{
    const gg_tensor **tensors = old->public.tensors;
    for (int32_t i = first; i < end; i += stride) {
        const char *soon = (const char *)tensors[UF_MIN(i + LOOK_AHEAD * stride, end - 1)];
        for (size_t at = 0; at <= sizeof(gg_tensor); at += CACHE_LINE)
            __builtin_prefetch(soon + at);
        if (hash_of(tensors[i]) != old->hashes[i])
            return false;
    }
    return true;
}

static bool same_frame(const cached *old, const gg_graph *graph, bool scheduled)
{
    return !old->busy && old->reusable && old->scheduled == scheduled &&
           old->buffers_freed == rec_buffers_freed() &&
           old->graph.node_count == graph->node_count && old->leaf_count == graph->leaf_count &&
           same_pointers(old->public.tensors, graph->nodes, graph->node_count) &&
           same_pointers(old->leaves, graph->leaves, graph->leaf_count);
}

static bool still_holds(cached *old, const gg_graph *graph, bool scheduled)
{
    if (!same_frame(old, graph, scheduled))
        return false;
    bool rerun = old->optimised && old->splits_prepared == shim_splits_prepared();
    int32_t nodes = old->graph.node_count;
    old->unchecked =
        rerun && !edits_graphs && old->reruns >= TRUSTED_AFTER && nodes >= TRUSTED_FROM_NODES;
    if (!(old->unchecked
              ? same_tensors(old, (int32_t)(old->reruns % SAMPLE_STRIDE), nodes, SAMPLE_STRIDE)
              : same_tensors(old, 0, old->graph.tensor_count, 1))) {
        edits_graphs |= rerun;
        return false;
    }
    // The use counts of a whole graph follow from its nodes; those of a part do not.
    for (int32_t i = 0; !scheduled && i < old->graph.tensor_count; i++)
        if (gg_graph_uses(graph, old->public.tensors[i]) != old->graph.tensors[i].uses)
            return false;
    for (size_t i = 0; i < arrlenu(old->buffers); i++)
        if (!shim_find_current(old->buffers[i].buffer) ||
            shim_ggml.abi.backend_buffer_get_usage(old->buffers[i].buffer) != old->buffers[i].usage)
            return false;
    old->reruns += rerun;
    return true;
}

static void make_room(void)
{
    for (size_t i = 0; i < arrlenu(recent) && arrlenu(recent) >= CACHED_DESCRIPTIONS; i++) {
        cached *old = recent[i];
        if (old->busy)
            continue;
        arrdel(recent, i);
        uf_arena_free(&old->arena);
        arrfree(old->buffers);
        free(old);
    }
}

shim_description *shim_describe(const gg_graph *graph, const int32_t *program_order, bool scheduled)
{
    cached *found = NULL;
    for (size_t i = arrlenu(recent); !found && !program_order && i-- > 0;) {
        if (still_holds(recent[i], graph, scheduled)) {
            found = recent[i];
            arrdel(recent, i);
        }
    }
    if (!found) {
        make_room();
        found = uf_alloc(1, sizeof *found);
        found->fresh = true;
        found->scheduled = scheduled;
        found->reusable = !program_order;
        found->buffers_freed = rec_buffers_freed();
        describe(found, graph, program_order);
    }
    arrput(recent, found);
    found->busy = true;
    found->splits_prepared = shim_splits_prepared();
    return &found->public;
}

bool shim_is_outdated(const shim_description *description)
{
    const cached *used = (const cached *)description;
    return used->fresh && !same_tensors(used, 0, used->graph.node_count, 1);
}

void shim_release(shim_description *description)
{
    cached *used = (cached *)description;
    used->busy = used->fresh = false;
    if (!used->unchecked || same_tensors(used, 0, used->graph.tensor_count, 1))
        return;
    edits_graphs = true;
    char remark[128];
    snprintf(remark, sizeof remark,
             "the program edited graph %llu in place; it is recorded as it was before that",
             (unsigned long long)rec_self.graph);
    rec_note(remark);
}

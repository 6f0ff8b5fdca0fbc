#include "core/memory/builder.h"

// Real graphs take a few dozen steps for each tensor, command and event.
enum { BASE_BUDGET = 1 << 22, BUDGET_PER_ITEM = 2048, MAX_HAZARDS = 4096 };

int32_t *uf_no_index_array(uf_builder *b, int32_t count)
{
    int32_t *array = UF_NEW(&b->temporary, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        array[i] = UF_NO_INDEX;
    return array;
}

uf_common_bytes uf_shared_bytes(int64_t *budget, const uf_footprint *a, const uf_footprint *b)
{
    uf_common_bytes shared = uf_footprints_share(a, b);
    *budget -= 1 + shared.effort;
    return shared;
}

void uf_add_hazard(uf_builder *b, uf_hazard hazard)
{
    if (arrlen(b->hazards) < MAX_HAZARDS)
        arrput(b->hazards, hazard);
    else
        b->memory->truncated = true;
}

bool uf_overlap_is_certain(const uf_access *a, const uf_access *b, uf_common_bytes shared)
{
    const uf_access *partial = a && a->partial ? a : b && b->partial ? b : NULL;
    if (shared.estimated || (a && b && a->partial && b->partial))
        return false;
    return !partial || shared.bytes >= uf_footprint_bytes(&partial->bytes);
}

void uf_memory_accesses(const uf_memory *memory, int32_t command, uf_command_accesses *accesses)
{
    uf_accesses_of(memory->catalog, &memory->step->commands[command], memory->kernels[command],
                   accesses);
}

static bool makes_value(const uf_graph *graph, int32_t index)
{
    const uf_tensor *tensor = &graph->tensors[index];
    if (!tensor->buffer || uf_elements(tensor) == 0)
        return false;
    if (index >= graph->node_count || tensor->op == UF_OP_NONE)
        return tensor->root == UF_NO_TENSOR;
    const uf_tensor *rows = tensor->op == UF_OP_SET_ROWS ? uf_source(graph, tensor, 0) : NULL;
    return uf_does_work(tensor) && (!rows || uf_elements(rows) > 0);
}

static uf_value make_value(const uf_builder *b, int32_t index)
{
    const uf_graph *graph = b->graph;
    const uf_tensor *tensor = &graph->tensors[index];
    const uf_buffer *buffer = uf_find_buffer(b->catalog, tensor->buffer);
    bool computed = index < graph->node_count && tensor->op != UF_OP_NONE;
    int32_t owner = uf_owner(graph, index);
    uf_value value = {
        .tensor = index,
        .owner = owner,
        .bytes = uf_footprint_of(tensor),
        .state = computed ? UF_VALUE_MISSING : UF_VALUE_GIVEN,
        .persistent = owner >= graph->node_count && buffer && buffer->usage != UF_USAGE_COMPUTE,
        .group = computed ? b->attribution->group_of[index] : UF_NO_GROUP,
        .born = computed ? index : 0,
    };
    const uf_tensor *rows = tensor->op == UF_OP_SET_ROWS ? uf_source(graph, tensor, 0) : NULL;
    value.partial = computed && rows && uf_elements(rows) < uf_elements(tensor);
    return value;
}

// Settles a whole chain of views at once, so that long chains and loops cost no more than others.
static void resolve_view(const uf_graph *graph, int32_t *value_of, bool *settled, int32_t index,
                         int32_t **chain)
{
    arrclear(*chain);
    while (!settled[index]) {
        const uf_tensor *view = &graph->tensors[index];
        settled[index] = true;
        arrput(*chain, index);
        if (view->root == UF_NO_TENSOR)
            break;
        int32_t source = view->src[0];
        bool follows = uf_op_describe(view->op)->class == UF_CLASS_EMPTY &&
                       source != UF_NO_TENSOR && uf_owner(graph, source) == view->root;
        index = follows ? source : view->root;
    }
    for (ptrdiff_t i = 0; i < arrlen(*chain); i++)
        value_of[(*chain)[i]] = value_of[index];
}

static void list_values(uf_builder *b)
{
    const uf_graph *graph = b->graph;
    int32_t *value_of = UF_NEW(b->arena, int32_t, graph->tensor_count), *chain = NULL;
    bool *settled = UF_NEW(&b->temporary, bool, graph->tensor_count);
    arrsetcap(b->values, (size_t)graph->tensor_count + 1);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        settled[i] = makes_value(graph, i);
        value_of[i] = settled[i] ? (int32_t)arrlen(b->values) : UF_NO_VALUE;
        if (settled[i])
            arrput(b->values, make_value(b, i));
    }
    for (int32_t i = 0; i < graph->tensor_count; i++)
        resolve_view(graph, value_of, settled, i, &chain);
    arrfree(chain);
    b->memory->value_of = value_of;
}

static void keep_alive(uf_builder *b, int32_t value, int32_t planned, int32_t fused)
{
    if (value == UF_NO_VALUE)
        return;
    uf_value *v = &b->values[value];
    v->dies = UF_MAX(v->dies, planned);
    v->fused_dies = UF_MAX(v->fused_dies, UF_MAX(planned, fused));
}

static int by_index(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static void list_readers(uf_builder *b)
{
    int32_t *readers = UF_NEW(b->arena, int32_t, arrlenu(b->reads));
    int32_t *end = UF_NEW(&b->temporary, int32_t, arrlenu(b->values) + 1);
    for (ptrdiff_t i = 0; i < arrlen(b->reads); i++)
        end[b->reads[i].value + 1]++;
    for (ptrdiff_t v = 0; v < arrlen(b->values); v++)
        end[v + 1] += end[v];
    for (ptrdiff_t i = 0; i < arrlen(b->reads); i++)
        readers[end[b->reads[i].value]++] = b->reads[i].node;
    for (ptrdiff_t v = 0; v < arrlen(b->values); v++) {
        int32_t start = v ? end[v - 1] : 0, count = 0, *own = readers + start;
        qsort(own, (size_t)(end[v] - start), sizeof *own, by_index);
        for (int32_t i = 0; i < end[v] - start; i++)
            if (!count || own[i] != own[count - 1])
                own[count++] = own[i];
        b->values[v].readers = own;
        b->values[v].reader_count = count;
        if (count)
            keep_alive(b, (int32_t)v, own[count - 1], 0);
    }
}

static void set_lifetimes(uf_builder *b)
{
    const int32_t *value_of = b->memory->value_of;
    for (int32_t v = 0; v < arrlen(b->values); v++) {
        uf_value *value = &b->values[v];
        bool kept = value->persistent || b->graph->tensors[value->tensor].flags & UF_FLAG_OUTPUT;
        value->fused_born = value->born;
        keep_alive(b, v, kept ? b->graph->node_count : value->born, 0);
    }
    for (int32_t node = 0; node < b->graph->node_count; node++) {
        const uf_tensor *tensor = &b->graph->tensors[node];
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(tensor); slot++) {
            int32_t source = tensor->src[slot];
            if (source != UF_NO_TENSOR && source != node && value_of[source] != UF_NO_VALUE)
                arrput(b->reads, ((uf_value_read){value_of[source], node}));
        }
    }
    list_readers(b);
    for (ptrdiff_t i = 0; i < arrlen(b->accesses); i++) {
        const uf_access *access = &b->accesses[i];
        const uf_action *action = &b->actions[access->action];
        uf_value *value = &b->values[access->value];
        if (access->write && action->node_count)
            value->fused_born = UF_MIN(value->fused_born, action->first);
        if (!access->write)
            keep_alive(b, access->value, action->node_count ? 0 : action->last, action->last);
    }
    for (ptrdiff_t v = 0; v < arrlen(b->values); v++)
        keep_alive(b, value_of[b->values[v].owner], b->values[v].dies, b->values[v].fused_dies);
}

#define PUBLISH(b, array, count)                                                                   \
    ((b)->memory->count = (int32_t)arrlen((b)->array),                                             \
     (b)->memory->array =                                                                          \
         uf_arena_copy((b)->arena, (b)->array, arrlenu((b)->array) * sizeof *(b)->array),          \
     arrfree((b)->array))

static void publish(uf_builder *b)
{
    PUBLISH(b, values, value_count);
    PUBLISH(b, transfers, transfer_count);
    PUBLISH(b, overlaps, overlap_count);
    PUBLISH(b, actions, action_count);
    PUBLISH(b, accesses, access_count);
    PUBLISH(b, hazards, hazard_count);
    for (ptrdiff_t i = 0; i < arrlen(b->touches); i++)
        if (b->touches[i].access != UF_NO_INDEX && !b->touches[i].bytes)
            b->touches[i].bytes = &b->memory->accesses[b->touches[i].access].bytes;
    PUBLISH(b, touches, touch_count);
    b->memory->truncated |= b->budget < 0;
}

const uf_memory *uf_memory_build(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    uf_memory *memory = UF_NEW(arena, uf_memory, 1);
    *memory = (uf_memory){catalog, step, .attribution = uf_attribute(arena, catalog, step)};
    int64_t items = (int64_t)graph->tensor_count + step->command_count + step->event_count;
    uf_builder b = {.arena = arena,
                    .memory = memory,
                    .catalog = catalog,
                    .step = step,
                    .graph = graph,
                    .attribution = memory->attribution,
                    .budget = BASE_BUDGET + BUDGET_PER_ITEM * items};
    int32_t *position = UF_NEW(arena, int32_t, graph->node_count);
    for (int32_t i = 0; i < graph->node_count; i++)
        position[graph->program_order[i]] = i;
    memory->program_position = position;
    memory->kernels = memory->attribution->kernels;

    list_values(&b);
    uf_find_transfers(&b);
    uf_list_actions(&b);
    uf_list_touches(&b);
    uf_follow_values(&b);
    uf_follow_scratch(&b);
    set_lifetimes(&b);
    uf_classify_overlaps(&b);
    publish(&b);
    arrfree(b.within);
    arrfree(b.reads);
    uf_arena_free(&b.temporary);
    return memory;
}

#include "tests/support/small_graph.h"

#include "core/base/containers.h"
#include "core/graph/values.h"
#include "tests/support/one_node.h"

#include <assert.h>
#include <string.h>

static int32_t number_of(const small_graph *g, const uf_tensor *tensor)
{
    return (int32_t)(tensor - g->made);
}

static uf_tensor *add(small_graph *g, const char *name, uf_op op, uf_type_id type,
                      small_shape shape, uf_tensor *const *sources)
{
    assert(g->count < SMALL_TENSORS);
    for (int d = 0; d < UF_MAX_DIMS; d++)
        shape.ne[d] += !shape.ne[d];
    uf_tensor *tensor = &g->made[g->count++];
    *tensor = uf_tensor_make(op, type, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3]);
    tensor->name = uf_arena_text(&g->arena, name);
    for (int slot = 0; sources && sources[slot]; slot++) {
        tensor->src[slot] = number_of(g, sources[slot]);
        sources[slot]->uses++;
    }
    return tensor;
}

static uf_tensor *place(small_graph *g, uf_tensor *tensor, uint32_t buffer)
{
    tensor->buffer = buffer;
    tensor->offset = g->sizes[buffer];
    g->sizes[buffer] += (uf_span(tensor) + SMALL_ALIGNMENT - 1) / SMALL_ALIGNMENT * SMALL_ALIGNMENT;
    return tensor;
}

uf_tensor *small_leaf(small_graph *g, const char *name, uint32_t buffer, uf_type_id type,
                      small_shape shape, double low, double high)
{
    g->roles[g->count].low = low;
    g->roles[g->count].high = high;
    uf_tensor *leaf = place(g, add(g, name, UF_OP_NONE, type, shape, NULL), buffer);
    leaf->flags |= buffer == SMALL_COMPUTE ? UF_FLAG_INPUT : 0;
    return leaf;
}

void small_set(small_graph *g, const uf_tensor *leaf, const void *bytes)
{
    g->roles[number_of(g, leaf)].bytes = bytes;
}

uf_tensor *small_node(small_graph *g, const char *name, uf_op op, small_shape shape,
                      uf_tensor *const *sources)
{
    return place(g, add(g, name, op, UF_TYPE_F32, shape, sources), SMALL_COMPUTE);
}

static small_shape shape_of(const uf_tensor *tensor)
{
    return DIMS(tensor->ne[0], tensor->ne[1], tensor->ne[2], tensor->ne[3]);
}

uf_tensor *small_map(small_graph *g, const char *name, uf_op op, uf_tensor *a, uf_tensor *b)
{
    return small_node(g, name, op, shape_of(a), SOURCES(a, b));
}

static uf_tensor *alias(small_graph *g, uf_tensor *view, const uf_tensor *of, uint64_t offset)
{
    view->root = of->root == UF_NO_TENSOR ? number_of(g, of) : of->root;
    view->buffer = of->buffer;
    view->offset = of->offset + offset;
    return view;
}

uf_tensor *small_view(small_graph *g, const char *name, uf_op op, uf_tensor *of, small_shape shape,
                      uint64_t offset)
{
    uf_tensor *view = alias(g, add(g, name, op, of->type.id, shape, SOURCES(of)), of, offset);
    view->params[0] = (int32_t)offset;
    return view;
}

uf_tensor *small_copy(small_graph *g, const char *name, uf_tensor *from, uf_tensor *to)
{
    uf_tensor *copy = add(g, name, UF_OP_CPY, to->type.id, shape_of(to), SOURCES(from, to));
    memcpy(copy->nb, to->nb, sizeof copy->nb);
    return alias(g, copy, to, 0);
}

void small_real(uf_tensor *node, int index, float value)
{
    memcpy(&node->params[index], &value, sizeof value);
}

void small_result(small_graph *g, uf_tensor *tensor, bool output)
{
    g->roles[number_of(g, tensor)].result = true;
    tensor->flags |= output ? UF_FLAG_OUTPUT : 0;
}

uf_slice small_finish(small_graph *g)
{
    int32_t index[SMALL_TENSORS] = {0};
    uf_graph *graph = &g->graph;
    *graph = (uf_graph){.tensors = UF_NEW(&g->arena, uf_tensor, SMALL_TENSORS),
                        .program_order = UF_NEW(&g->arena, int32_t, SMALL_TENSORS)};
    for (int leaves = 0; leaves < 2; leaves++) {
        graph->node_count = graph->tensor_count;
        for (int32_t i = 0; i < g->count; i++)
            if ((g->made[i].op == UF_OP_NONE) == leaves)
                index[i] = graph->tensor_count++;
    }
    for (int32_t i = 0; i < g->count; i++) {
        uf_tensor *tensor = &graph->tensors[index[i]];
        *tensor = g->made[i];
        tensor->root = tensor->root == UF_NO_TENSOR ? UF_NO_TENSOR : index[tensor->root];
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (tensor->src[slot] != UF_NO_TENSOR)
                tensor->src[slot] = index[tensor->src[slot]];
        graph->program_order[i] = i;
    }
    return (uf_slice){.graph = graph, .count = graph->node_count};
}

int32_t small_find(const small_graph *g, const char *name)
{
    for (int32_t i = 0; i < g->graph.tensor_count; i++)
        if (strcmp(g->graph.tensors[i].name, name) == 0)
            return i;
    return UF_NO_TENSOR;
}

void small_free(small_graph *g)
{
    uf_arena_free(&g->arena);
    memset(g, 0, sizeof *g);
}

// Only for a recording's sake: the engines that run these graphs perform no event themselves.
static void tell(small_graph *g, uf_engine *engine, uf_event_kind kind, const uf_tensor *tensor)
{
    uf_event event = {.kind = kind, .name = ""};
    if (tensor)
        event = (uf_event){kind, .range = uf_tensor_range(tensor), .name = tensor->name,
                           .type = tensor->type};
    if (engine->calls->event)
        engine->calls->event(engine, &(uf_step){.graph = &g->graph}, &event, NULL, &(bool){0},
                             &(uf_error){0});
}

static bool write_leaf(small_graph *g, int32_t i, uf_engine *engine, uf_error *error)
{
    const uf_tensor *leaf = &g->made[i];
    if (!g->roles[i].bytes) {
        void *bytes = uf_arena_alloc(&g->arena, uf_span(leaf), 1);
        test_fill(leaf->type.id, bytes, uf_span(leaf) / leaf->type.size * leaf->type.block,
                  g->roles[i].low, g->roles[i].high, &(uint64_t){(uint64_t)i});
        g->roles[i].bytes = bytes;
    }
    tell(g, engine, UF_EVENT_WRITE, leaf);
    return engine->calls->write(engine, uf_tensor_range(leaf), g->roles[i].bytes, error);
}

bool small_load(small_graph *g, uf_engine *engine, uf_error *error)
{
    static const uf_usage usages[] = {
        [SMALL_WEIGHTS] = UF_USAGE_WEIGHTS, [SMALL_COMPUTE] = UF_USAGE_COMPUTE};
    for (uint32_t id = 1; id < SMALL_BUFFERS; id++) {
        uf_buffer buffer = {id,         g->sizes[id],      SMALL_ALIGNMENT,
                            .type = "", .device_name = "", .usage = usages[id]};
        engine->calls->release(engine, id);
        if (buffer.size && !engine->calls->alloc(engine, &buffer, error))
            return false;
    }
    for (int32_t i = 0; i < g->count; i++)
        if (g->made[i].op == UF_OP_NONE && !write_leaf(g, i, engine, error))
            return false;
    return true;
}

static bool read_result(small_graph *g, const uf_tensor *tensor, uf_engine *engine, double **values,
                        uf_error *error)
{
    void *bytes = uf_arena_alloc(&g->arena, uf_span(tensor), 1);
    tell(g, engine, UF_EVENT_READ, tensor);
    if (!engine->calls->read(engine, uf_tensor_range(tensor), bytes, error))
        return false;
    for (uint64_t row = 0; row < uf_rows(tensor); row++)
        uf_decode_row(tensor, bytes, row, arraddnptr(*values, (size_t)tensor->ne[0]));
    return true;
}

double *small_run(small_graph *g, uf_engine *engine, small_runner *run, uf_error *error)
{
    uf_slice slice = small_finish(g);
    if (!small_load(g, engine, error))
        return NULL;
    tell(g, engine, UF_EVENT_BEGIN, NULL);
    bool ok = (run ? run : engine->calls->run)(engine, &slice, error);
    tell(g, engine, UF_EVENT_END, NULL);
    double *values = NULL;
    for (int32_t i = 0; ok && i < g->count; i++)
        ok = !g->roles[i].result || read_result(g, &g->made[i], engine, &values, error);
    if (!ok)
        arrfree(values);
    return values;
}

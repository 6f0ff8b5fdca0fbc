#include "tests/support/mock_run.h"

#include "core/base/containers.h"

#include <string.h>

enum { ALIGNMENT = 16, MAX_PIPELINES = 32 };

static const uf_device device = {.id = 1, .name = "", .driver = "", .offset_alignment = ALIGNMENT};
static const uf_backend backends[] = {{MOCK_GPU, "Vulkan0", "Vulkan", "", .observed = true},
                                      {MOCK_CPU, "CPU", "CPU", "", .host = true},
                                      {MOCK_UNOBSERVED, "CUDA0", "CUDA", "", .host = false}};
static const uf_buffer buffers[] = {
    {MOCK_WORK, MOCK_ROOM, ALIGNMENT, "Vulkan0", "", 1, .usage = UF_USAGE_COMPUTE},
    {MOCK_WEIGHTS, MOCK_ROOM, ALIGNMENT, "Vulkan0", "", 1, .usage = UF_USAGE_WEIGHTS},
    {MOCK_CACHE, MOCK_ROOM, ALIGNMENT, "Vulkan0", "", 1, .usage = UF_USAGE_ANY},
    {MOCK_PINNED, MOCK_ROOM, ALIGNMENT, "Vulkan_Host", "", 1, true, .usage = UF_USAGE_COMPUTE},
    {MOCK_SCRATCH, MOCK_ROOM, ALIGNMENT, "", "", 1, .scratch = true}};

mock_run *mock_start(int32_t room)
{
    mock_run *m = uf_alloc(1, sizeof *m);
    m->room = room;
    m->pipelines = UF_NEW(&m->arena, uf_pipeline, MAX_PIPELINES);
    m->catalog = (uf_catalog){.path = "mock.uft",
                              .header = {.writer = "", .parent = ""},
                              .build = {"ggml", "0.12.0", "", ""},
                              .devices = &device,
                              .backends = backends,
                              .buffers = buffers,
                              .pipelines = m->pipelines,
                              .device_count = 1,
                              .backend_count = UF_COUNT(backends),
                              .buffer_count = UF_COUNT(buffers)};
    m->graph.tensors = UF_NEW(&m->arena, uf_tensor, 2 * (size_t)room);
    m->graph.program_order = UF_NEW(&m->arena, int32_t, room);
    for (int32_t i = 0; i < room; i++) {
        m->graph.tensors[m->graph.tensor_count++] =
            uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 1, 1, 1, 1);
        m->graph.program_order[i] = i;
    }
    m->step.graph = &m->graph;
    mock_event(m, (uf_event){UF_EVENT_BEGIN, .scheduled = true});
    return m;
}

void mock_free(mock_run *m)
{
    arrfree(m->step.events);
    arrfree(m->step.commands);
    uf_arena_free(&m->arena);
    free(m);
}

int32_t mock_leaf(mock_run *m, const char *name, uint32_t buffer, uint64_t offset, int64_t ne0,
                  int64_t ne1)
{
    uf_tensor *leaf = &m->graph.tensors[m->graph.tensor_count];
    *leaf = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, ne0, ne1, 1, 1);
    leaf->name = name;
    leaf->buffer = buffer;
    leaf->offset = offset;
    leaf->flags = buffer == MOCK_WORK ? UF_FLAG_INPUT : 0;
    return m->graph.tensor_count++;
}

int32_t mock_weight(mock_run *m, int64_t ne0, int64_t ne1)
{
    int32_t weight = mock_leaf(m, "w", MOCK_WEIGHTS, m->weight_bytes, ne0, ne1);
    m->weight_bytes += uf_span(&m->graph.tensors[weight]);
    return weight;
}

static void set_source(mock_run *m, uf_tensor *node, int slot, int32_t source)
{
    node->src[slot] = source;
    if (source != NONE)
        m->graph.tensors[source].uses++;
}

static void make_view(mock_run *m, uf_tensor *node, int32_t of)
{
    const uf_tensor *viewed = &m->graph.tensors[of];
    memcpy(node->ne, viewed->ne, sizeof node->ne);
    memcpy(node->nb, viewed->nb, sizeof node->nb);
    node->root = uf_owner(&m->graph, of);
    node->buffer = viewed->buffer;
    node->offset = viewed->offset;
}

int32_t mock_node(mock_run *m, const char *name, uf_op op, uint64_t offset, int32_t a, int32_t b)
{
    uf_tensor *tensors = m->graph.tensors, *node = &tensors[m->graph.node_count];
    *node = op == UF_OP_MUL_MAT
                ? uf_tensor_make(op, UF_TYPE_F32, tensors[a].ne[1], tensors[b].ne[1], 1, 1)
                : uf_tensor_make(op, UF_TYPE_F32, tensors[a].ne[0], tensors[a].ne[1], 1, 1);
    node->name = name;
    node->buffer = MOCK_WORK;
    node->offset = offset;
    set_source(m, node, 0, a);
    set_source(m, node, 1, b);
    if (op == UF_OP_CPY)
        make_view(m, node, b);
    return m->graph.node_count++;
}

int32_t mock_view(mock_run *m, int32_t of, uint64_t skip, int64_t ne0, int64_t ne1, uint64_t stride)
{
    int32_t index = mock_node(m, "view", UF_OP_VIEW, 0, of, NONE);
    uf_tensor *view = &m->graph.tensors[index];
    make_view(m, view, of);
    view->offset += skip;
    view->ne[0] = ne0;
    view->ne[1] = ne1;
    view->nb[1] = stride;
    view->nb[2] = view->nb[3] = stride * (uint64_t)ne1;
    return index;
}

int32_t mock_set_rows(mock_run *m, int32_t rows, int32_t indices, int32_t target)
{
    int32_t index = mock_node(m, "stored", UF_OP_SET_ROWS, 0, rows, indices);
    set_source(m, &m->graph.tensors[index], 2, target);
    make_view(m, &m->graph.tensors[index], target);
    m->graph.tensors[indices].type = uf_type_of(UF_TYPE_I32);
    return index;
}

static uf_command *add_command(mock_run *m, uf_command command)
{
    arrput(m->step.commands, command);
    return &m->step.commands[m->step.command_count++];
}

uf_command *mock_dispatch(mock_run *m, const char *kernel, const char *access,
                          const int32_t *tensors)
{
    uint32_t count = (uint32_t)strlen(access), known = 0;
    while (known < m->catalog.pipeline_count && strcmp(m->pipelines[known].name, kernel) != 0)
        known++;
    uf_pipeline *pipeline = &m->pipelines[known];
    *pipeline = (uf_pipeline){.id = known + 1, .device = 1, .name = kernel, .entry = "main"};
    m->catalog.pipeline_count = UF_MAX(m->catalog.pipeline_count, known + 1);
    uf_range *ranges = UF_NEW(&m->arena, uf_range, count);
    for (uint32_t i = 0; i < count; i++) {
        *(access[i] == 'w' ? &pipeline->writable : &pipeline->readable) |= 1U << i;
        ranges[i] = tensors[i] == MOCK_TO_SCRATCH ? (uf_range){MOCK_SCRATCH, 0, MOCK_ROOM}
                                                  : uf_tensor_range(&m->graph.tensors[tensors[i]]);
        ranges[i].size += ranges[i].offset % ALIGNMENT;
        ranges[i].offset -= ranges[i].offset % ALIGNMENT;
    }
    return add_command(m, (uf_command){UF_COMMAND_DISPATCH, ranges, count, .pipeline = pipeline->id,
                                       .groups = {1, 1, 1}});
}

uf_command *mock_barrier(mock_run *m)
{
    return add_command(
        m, (uf_command){UF_COMMAND_BARRIER, .barrier = {0x1800, 0x1800, 0x1860, 0x1860}});
}

void mock_copy(mock_run *m, uf_range from, uf_range to)
{
    uf_range ranges[] = {from, to};
    add_command(m, (uf_command){UF_COMMAND_COPY, uf_arena_copy(&m->arena, ranges, sizeof ranges),
                                .range_count = 2});
}

uf_event *mock_event(mock_run *m, uf_event event)
{
    event.name = event.name ? event.name : "";
    event.type = uf_type_of(UF_TYPE_F32);
    event.in_graph = !m->step.finished;
    arrput(m->step.events, event);
    return &m->step.events[m->step.event_count++];
}

void mock_split(mock_run *m, uint32_t backend)
{
    mock_event(m, (uf_event){UF_EVENT_SPLIT, .backend = backend, .first = m->split_from,
                             .count = m->graph.node_count - m->split_from});
    m->split_from = m->graph.node_count;
}

uf_event *mock_submit(mock_run *m, uint32_t queue)
{
    int32_t first = m->submit_from;
    m->submit_from = m->step.command_count;
    return mock_event(m, (uf_event){UF_EVENT_SUBMIT, .backend = MOCK_GPU, .queue = queue,
                                    .serial = ++m->serial, .first = first,
                                    .count = m->step.command_count - first});
}

void mock_wait(mock_run *m, uint32_t queue)
{
    mock_event(m, (uf_event){UF_EVENT_WAIT, .queue = queue, .serial = m->serial});
}

void mock_end(mock_run *m)
{
    mock_event(m, (uf_event){.kind = UF_EVENT_END});
    m->step.finished = true;
}

void mock_finish(mock_run *m)
{
    mock_split(m, MOCK_GPU);
    mock_submit(m, 1);
    mock_end(m);
    mock_wait(m, 1);
}

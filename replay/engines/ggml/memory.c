// The trace's buffers as ggml buffers.
#include "core/base/text.h"
#include "replay/engines/ggml/internal.h"

#include <stdio.h>
#include <string.h>

static gg_buffer *new_buffer(uf_ggml_engine *engine, gg_buffer_type *type,
                             const uf_buffer *recorded, uf_error *error)
{
    gg_buffer *buffer = engine->build.backend_buft_alloc_buffer(type, recorded->size);
    if (buffer)
        engine->build.backend_buffer_set_usage(buffer, (int)recorded->usage);
    else
        uf_error_set(error, UF_CANNOT_RUN, "ggml cannot allocate %s of %s memory",
                     uf_text_size(&engine->arena, recorded->size),
                     engine->build.abi.backend_buft_name(type));
    return buffer;
}

bool uf_ggml_alloc(uf_engine *base, const uf_buffer *buffer, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    if (buffer->scratch || buffer->size == 0)
        return true;
    uf_ggml_memory memory = {buffer->id, .device = uf_ggml_device_for_buffer(engine, buffer)};
    memory.buffer = new_buffer(engine, uf_ggml_type_for_buffer(engine, buffer), buffer, error);
    if (!memory.buffer)
        return false;
    engine->build.backend_buffer_clear(memory.buffer, 0);
    gg_buffer_type *repacking = uf_ggml_repacking_type(engine, buffer->type);
    if (repacking)
        memory.repacked = new_buffer(engine, repacking, buffer, error);
    hmputs(engine->memory, memory);
    return !repacking || memory.repacked;
}

void uf_ggml_release(uf_engine *base, uint32_t buffer)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    uf_ggml_memory *memory = hmgetp_null(engine->memory, buffer);
    if (!memory)
        return;
    uf_ggml_drop_backends(engine);
    engine->build.backend_buffer_free(memory->buffer);
    engine->build.backend_buffer_free(memory->repacked);
    arrfree(memory->repacked_offsets);
    (void)hmdel(engine->memory, buffer);
}

static void put_at(uf_ggml_engine *engine, gg_tensor *tensor, gg_buffer *buffer, uint64_t offset)
{
    tensor->buffer = buffer;
    tensor->data = (char *)engine->build.abi.backend_buffer_get_base(buffer) + offset;
}

gg_tensor *uf_ggml_raw_tensor(uf_ggml_engine *engine, int slot, uf_range range, const char *name,
                              uf_type type)
{
    if (type.id == UF_TYPE_UNKNOWN || type.block != 1 || range.size % type.size != 0)
        type = uf_type_of(UF_TYPE_I8);
    gg_tensor *tensor = engine->raw[slot];
    *tensor = (gg_tensor){
        .type = uf_ggml_type_number(&engine->build, type),
        .ne = {(int64_t)(range.size / type.size), 1, 1, 1},
        .nb = {type.size, range.size, range.size, range.size},
    };
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
    // Without a buffer ggml stops at an assertion, which only a forged trace can bring about.
    uf_ggml_memory *memory = hmgetp_null(engine->memory, range.buffer);
    if (memory)
        put_at(engine, tensor, memory->buffer, range.offset);
    return tensor;
}

static void repack(uf_ggml_engine *engine, uf_ggml_memory *memory, const uf_tensor *recorded,
                   gg_tensor *tensor)
{
    for (size_t i = 0; i < arrlenu(memory->repacked_offsets); i++)
        if (memory->repacked_offsets[i] == recorded->offset)
            return;
    arrput(memory->repacked_offsets, recorded->offset);
    const char *plain = engine->build.abi.backend_buffer_get_base(memory->buffer);
    engine->build.backend_tensor_set(tensor, plain + recorded->offset, 0, uf_span(recorded));
}

static void init_at(uf_ggml_engine *engine, gg_tensor *tensor, gg_buffer *buffer, uint64_t offset)
{
    put_at(engine, tensor, buffer, offset);
    if (!tensor->root || tensor->root->buffer)
        engine->build.backend_buffer_init_tensor(buffer, tensor);
}

static void place(uf_ggml_engine *engine, const uf_tensor *recorded, gg_tensor *tensor)
{
    uf_ggml_memory *memory = hmgetp_null(engine->memory, recorded->buffer);
    if (!memory || tensor->buffer)
        return;
    uf_range all = {recorded->buffer, 0, engine->build.abi.backend_buffer_get_size(memory->buffer)};
    if (!uf_range_holds(all, uf_tensor_range(recorded)))
        return;
    if (memory->repacked && !tensor->root) {
        init_at(engine, tensor, memory->repacked, recorded->offset);
        // Which types have a repacked form depends on the build and on the processor.
        if (gg_tensor_extra(&engine->build.abi, tensor)) {
            repack(engine, memory, recorded, tensor);
            return;
        }
    }
    // Such a backend would clear a tensor's padding, where another's layout has the next tensor.
    // Our buffers start as zeros anyway.
    if (uf_ggml_profile(engine, memory->device)->spare_bytes) {
        put_at(engine, tensor, memory->buffer, recorded->offset);
        return;
    }
    bool views_repacked =
        memory->repacked && tensor->root && tensor->root->buffer == memory->repacked;
    init_at(engine, tensor, views_repacked ? memory->repacked : memory->buffer, recorded->offset);
}

void uf_ggml_place(uf_ggml_engine *engine, const uf_graph *graph, gg_tensor **tensors,
                   int32_t index)
{
    int32_t owner = uf_owner(graph, index);
    place(engine, &graph->tensors[owner], tensors[owner]);
    place(engine, &graph->tensors[index], tensors[index]);
}

void uf_ggml_invalidate_repacked(uf_ggml_engine *engine, uint32_t buffer)
{
    uf_ggml_memory *memory = hmgetp_null(engine->memory, buffer);
    if (memory && memory->repacked_offsets) {
        uf_ggml_drop_graphs(engine);
        arrfree(memory->repacked_offsets);
    }
}

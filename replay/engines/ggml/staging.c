// Large transfers. Left to a backend, each is copied by one thread, often through a staging buffer
// that is as large. Pinned memory of our own is quicker and stays small.
#include "core/graph/bulk.h"
#include "replay/engines/ggml/internal.h"

enum { LEAST_STAGED = 1 << 20, PINNED_BYTES = 16 << 20 };
// No recorded backend has this id, so the uploads stay apart from what is replayed.
#define UPLOADER (UINT32_MAX - 1)

// Or NULL. A run that is observed must allocate only what the trace did.
static void *pinned_memory(uf_ggml_engine *engine, uf_range range)
{
    const uf_ggml_build *build = &engine->build;
    const uf_ggml_memory *memory = hmgetp_null(engine->memory, range.buffer);
    if (build->observe_begin || range.size < LEAST_STAGED || !memory ||
        memory->device != engine->main || build->abi.backend_buffer_is_host(memory->buffer) ||
        build->abi.backend_dev_type(engine->main) != GG_DEVICE_GPU)
        return NULL;
    gg_buffer_type *type = build->backend_dev_host_buffer_type(engine->main);
    if (type && !engine->pinned)
        engine->pinned = build->backend_buft_alloc_buffer(type, PINNED_BYTES);
    return engine->pinned ? build->abi.backend_buffer_get_base(engine->pinned) : NULL;
}

static void get(uf_ggml_engine *engine, uf_range range, void *bytes)
{
    engine->build.backend_tensor_get(
        uf_ggml_raw_tensor(engine, 0, range, "", uf_type_of(UF_TYPE_I8)), bytes, 0, range.size);
}

bool uf_ggml_read(uf_engine *base, uf_range range, void *bytes, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    (void)error;
    uf_ggml_sync_all(engine);
    void *pinned = pinned_memory(engine, range);
    if (!pinned)
        get(engine, range, bytes);
    for (uint64_t at = 0; pinned && at < range.size; at += PINNED_BYTES) {
        uint64_t size = UF_MIN(range.size - at, (uint64_t)PINNED_BYTES);
        get(engine, (uf_range){range.buffer, range.offset + at, size}, pinned);
        uf_bulk_copy((char *)bytes + at, pinned, size);
    }
    return true;
}

bool uf_ggml_upload_weights(uf_ggml_engine *engine, uf_range range, const void *bytes)
{
    const uf_ggml_build *build = &engine->build;
    void *pinned = pinned_memory(engine, range);
    // A backend queues uploads only to its usual kind of buffer.
    if (!pinned ||
        build->abi.backend_buffer_get_type(hmgetp(engine->memory, range.buffer)->buffer) !=
            build->backend_dev_buffer_type(engine->main))
        return false;
    const uf_ggml_instance *uploader = uf_ggml_instance_for(engine, UPLOADER, &(uf_error){0});
    for (uint64_t at = 0; uploader && at < range.size; at += PINNED_BYTES) {
        uf_range piece = {range.buffer, range.offset + at,
                          UF_MIN(range.size - at, (uint64_t)PINNED_BYTES)};
        uf_bulk_copy(pinned, (const char *)bytes + at, piece.size);
        build->backend_tensor_set_async(
            uploader->backend, uf_ggml_raw_tensor(engine, 0, piece, "", uf_type_of(UF_TYPE_I8)),
            pinned, 0, piece.size);
        build->abi.backend_synchronize(uploader->backend);
    }
    return uploader != NULL;
}

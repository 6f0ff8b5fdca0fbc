// Reading a range of a buffer. A backend passes it through a staging buffer that is as large, and
// from there one thread copies it. Pinned memory of our own is quicker and stays small.
#include "core/graph/bulk.h"
#include "replay/engines/ggml/internal.h"

enum { LEAST_PINNED_READ = 1 << 20, PINNED_BYTES = 16 << 20 };

// Or NULL. A run that is observed must allocate only what the trace did.
static void *pinned_memory(uf_ggml_engine *engine, uf_range range)
{
    const uf_ggml_build *build = &engine->build;
    const uf_ggml_memory *memory = hmgetp_null(engine->memory, range.buffer);
    if (!engine->setup.repeating || range.size < LEAST_PINNED_READ || !memory ||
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

#include "replay/engines/common/host_buffers.h"

#include "core/base/containers.h"
#include "core/os/pages.h"

bool uf_host_alloc(uf_host_buffers *buffers, const uf_buffer *buffer, void *borrowed,
                   uf_error *error)
{
    uf_host_release(buffers, buffer->id);
    uf_host_buffer made = {buffer->id, borrowed ? borrowed : uf_pages_alloc(buffer->size, error),
                           buffer->size, buffer->usage, borrowed != NULL};
    if (made.bytes)
        hmputs(buffers->map, made);
    return made.bytes != NULL;
}

void uf_host_release(uf_host_buffers *buffers, uint32_t id)
{
    uf_host_buffer buffer = uf_host_find(buffers, id);
    if (!buffer.borrowed)
        uf_pages_free(buffer.bytes, buffer.size);
    (void)hmdel(buffers->map, id);
}

void uf_host_release_all(uf_host_buffers *buffers)
{
    while (hmlen(buffers->map))
        uf_host_release(buffers, buffers->map[0].key);
    hmfree(buffers->map);
}

uf_host_buffer uf_host_find(uf_host_buffers *buffers, uint32_t id)
{
    return hmgets(buffers->map, id);
}

uint8_t *uf_host_address(uf_host_buffers *buffers, uf_range range)
{
    uint8_t *bytes = uf_host_find(buffers, range.buffer).bytes;
    return bytes ? bytes + range.offset : NULL;
}

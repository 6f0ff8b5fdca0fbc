// A trace's buffers in host memory, for the engines that compute on the CPU without ggml.
#ifndef UF_HOST_BUFFERS_H
#define UF_HOST_BUFFERS_H

#include "core/trace/model.h"

typedef struct uf_host_buffer {
    uint32_t key; // the buffer's id
    uint8_t *bytes;
    uint64_t size;
    uf_usage usage;
    bool borrowed; // the bytes are not ours to free
} uf_host_buffer;

// The zero value is empty.
typedef struct uf_host_buffers {
    uf_host_buffer *map; // an stb_ds map
} uf_host_buffers;

// Replaces any buffer of that id with one at `borrowed`, or if that is NULL, with new zeroed pages.
bool uf_host_alloc(uf_host_buffers *buffers, const uf_buffer *buffer, void *borrowed,
                   uf_error *error);
void uf_host_release(uf_host_buffers *buffers, uint32_t id);
void uf_host_release_all(uf_host_buffers *buffers);
// All zeros if there is no such buffer.
uf_host_buffer uf_host_find(uf_host_buffers *buffers, uint32_t id);
// The first byte of a range, or NULL if its buffer is not here.
uint8_t *uf_host_address(uf_host_buffers *buffers, uf_range range);

#endif

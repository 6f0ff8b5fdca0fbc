// On a CPU device, destroying a VkBuffer waits for the end of the device. Freeing memory does not.
//
// Debian 12's lavapipe counts references to every buffer that a descriptor set names, even in a
// binding that the shader lacks. ggml recycles its sets and frees its scratch buffers as they grow,
// so that driver writes to freed memory. Whether the process survives depends on its heap, which
// recording and replay both change.
#include "capture/vulkan/layer.h"

#include <stdatomic.h>

struct layer_late_buffer {
    struct layer_late_buffer *next;
    VkBuffer buffer;
};

void layer_destroy_buffer(layer_device *device, VkDevice handle, VkBuffer buffer,
                          const VkAllocationCallbacks *allocator)
{
    struct layer_late_buffer *late = device->is_cpu && !allocator ? malloc(sizeof *late) : NULL;
    if (!late) {
        device->DestroyBuffer(handle, buffer, allocator);
        return;
    }
    late->buffer = buffer;
    late->next = atomic_exchange(&device->late_buffers, late);
}

void layer_destroy_late_buffers(layer_device *device, VkDevice handle)
{
    for (struct layer_late_buffer *late = atomic_exchange(&device->late_buffers, NULL), *next; late;
         late = next) {
        next = late->next;
        device->DestroyBuffer(handle, late->buffer, NULL);
        free(late);
    }
}

// Buffers, and the bytes that travel between them and the host.
#include "core/base/text.h"
#include "replay/engines/gpu/internal.h"

#include <inttypes.h>
#include <string.h>

enum { STAGING_SIZE = 16 << 20, DUMMY_SIZE = 4096, PADDING = 16 };

#define MAPPABLE (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define READABLE (MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)

// Properties to look for, best first. A buffer too large for the device may still fit the host.
static const VkMemoryPropertyFlags on_device[] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, MAPPABLE};
static const VkMemoryPropertyFlags on_host[] = {READABLE, MAPPABLE};

static void destroy(uf_gpu *gpu, uf_gpu_buffer *buffer)
{
    gpu->vk.DestroyBuffer(gpu->device, buffer->handle, NULL);
    gpu->vk.FreeMemory(gpu->device, buffer->memory, NULL);
    *buffer = (uf_gpu_buffer){0};
}

// Returns the properties of the memory that it found, or 0.
static VkMemoryPropertyFlags allocate(uf_gpu *gpu, uf_gpu_buffer *buffer,
                                      const VkMemoryPropertyFlags preferences[2], uf_error *error)
{
    VkMemoryRequirements needs;
    gpu->vk.GetBufferMemoryRequirements(gpu->device, buffer->handle, &needs);
    VkMemoryAllocateFlagsInfo addressed = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    uf_error why = {UF_CANNOT_RUN, "no heap is that large"};
    for (int choice = 0; choice < 2; choice++)
        for (uint32_t i = 0; i < gpu->memory.memoryTypeCount; i++) {
            VkMemoryType type = gpu->memory.memoryTypes[i];
            VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                            .pNext = gpu->info.addresses ? &addressed : NULL,
                                            .allocationSize = needs.size,
                                            .memoryTypeIndex = i};
            if (needs.memoryTypeBits >> i & 1 &&
                (type.propertyFlags & preferences[choice]) == preferences[choice] &&
                needs.size <= gpu->memory.memoryHeaps[type.heapIndex].size &&
                UF_VK(gpu, &why, AllocateMemory, gpu->device, &request, NULL, &buffer->memory))
                return type.propertyFlags;
        }
    *error = why;
    return 0;
}

static bool create(uf_gpu *gpu, uint64_t size, bool pinned, uf_gpu_buffer *buffer, uf_error *error)
{
    *buffer = (uf_gpu_buffer){.size = size};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = size,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    // Also for kernels that are given none: the driver hands some to those that decode matrices.
    if (gpu->info.addresses)
        info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    if (!UF_VK(gpu, error, CreateBuffer, gpu->device, &info, NULL, &buffer->handle))
        return false;
    VkMemoryPropertyFlags got = allocate(gpu, buffer, pinned ? on_host : on_device, error);
    bool map = pinned || ((got & READABLE) == READABLE && !gpu->staged);
    void *mapped = NULL;
    if (got &&
        UF_VK(gpu, error, BindBufferMemory, gpu->device, buffer->handle, buffer->memory, 0) &&
        (!map ||
         UF_VK(gpu, error, MapMemory, gpu->device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &mapped))) {
        VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                           .buffer = buffer->handle};
        buffer->address =
            gpu->info.addresses ? gpu->vk.GetBufferDeviceAddress(gpu->device, &which) : 0;
        buffer->mapped = mapped;
        return true;
    }
    destroy(gpu, buffer);
    return false;
}

// Ends, runs and frees a command buffer.
static bool finish(uf_gpu *gpu, VkCommandBuffer commands, uf_error *error)
{
    bool ok = uf_gpu_end(gpu, commands, error) && uf_gpu_enqueue(gpu, commands, error) &&
              uf_gpu_wait(gpu, error);
    gpu->vk.FreeCommandBuffers(gpu->device, gpu->pool, 1, &commands);
    return ok;
}

static bool clear(uf_gpu *gpu, const uf_gpu_buffer *buffer, uf_error *error)
{
    if (buffer->mapped) {
        memset(buffer->mapped, 0, buffer->size);
        return true;
    }
    VkCommandBuffer commands;
    if (!uf_gpu_begin(gpu, &commands, error))
        return false;
    // In parts, since some drivers keep the size of a fill in 32 bits.
    const uint64_t part = 1 << 30;
    for (uint64_t at = 0; at < buffer->size; at += part)
        gpu->vk.CmdFillBuffer(commands, buffer->handle, at, UF_MIN(part, buffer->size - at), 0);
    return finish(gpu, commands, error);
}

static bool add(uf_gpu *gpu, uint32_t buffer, uint64_t size, bool pinned, uf_error *error)
{
    uf_gpu_release(gpu, buffer);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < gpu->memory.memoryHeapCount; i++)
        largest = UF_MAX(largest, gpu->memory.memoryHeaps[i].size);
    uf_gpu_buffer made;
    uint64_t padded = (UF_MAX(size, 1) + PADDING - 1) / PADDING * PADDING;
    if (size > largest)
        uf_error_set(error, UF_CANNOT_RUN, "its memory is %s", uf_text_size(&gpu->arena, largest));
    if (size > largest || !create(gpu, padded, pinned, &made, error))
        return uf_fail(error, error->status, "%s cannot hold a buffer of %s: %s", gpu->info.name,
                       uf_text_size(&gpu->arena, size), error->message);
    hmput(gpu->buffers, buffer, made);
    return true;
}

bool uf_gpu_reserve(uf_gpu *gpu, uint32_t buffer, uint64_t size, bool *mapped, uf_error *error)
{
    if (!add(gpu, buffer, size, false, error))
        return false;
    *mapped = hmget(gpu->buffers, buffer).mapped != NULL;
    return true;
}

bool uf_gpu_clear(uf_gpu *gpu, uint32_t buffer, uf_error *error)
{
    const uf_gpu_buffer *found = uf_gpu_find(gpu, (uf_range){buffer, 0, 0}, error);
    return found && clear(gpu, found, error);
}

bool uf_gpu_alloc(uf_gpu *gpu, uint32_t buffer, uint64_t size, uf_error *error)
{
    return add(gpu, buffer, size, false, error) && uf_gpu_clear(gpu, buffer, error);
}

void *uf_gpu_alloc_pinned(uf_gpu *gpu, uint32_t buffer, uint64_t size, uf_error *error)
{
    return add(gpu, buffer, size, true, error) && uf_gpu_clear(gpu, buffer, error)
               ? hmget(gpu->buffers, buffer).mapped
               : NULL;
}

void uf_gpu_release(uf_gpu *gpu, uint32_t buffer)
{
    ptrdiff_t at = hmgeti(gpu->buffers, buffer);
    if (at < 0)
        return;
    // A lost device stays lost, so the next call reports it.
    uf_gpu_wait(gpu, &(uf_error){0});
    destroy(gpu, &gpu->buffers[at].value);
    (void)hmdel(gpu->buffers, buffer);
    gpu->releases++;
}

uint64_t uf_gpu_buffer_size(uf_gpu *gpu, uint32_t buffer)
{
    ptrdiff_t at = hmgeti(gpu->buffers, buffer);
    return at < 0 ? 0 : gpu->buffers[at].value.size;
}

uint64_t uf_gpu_buffer_handle(uf_gpu *gpu, uint32_t buffer)
{
    ptrdiff_t at = hmgeti(gpu->buffers, buffer);
    return at < 0 ? 0 : (uint64_t)gpu->buffers[at].value.handle;
}

const uf_gpu_buffer *uf_gpu_find(uf_gpu *gpu, uf_range range, uf_error *error)
{
    ptrdiff_t at = hmgeti(gpu->buffers, range.buffer);
    if (at < 0) {
        uf_error_set(error, UF_CANNOT_RUN, "buffer %u is not allocated", range.buffer);
        return NULL;
    }
    const uf_gpu_buffer *buffer = &gpu->buffers[at].value;
    if (range.offset <= buffer->size && range.size <= buffer->size - range.offset)
        return buffer;
    uf_error_set(error, UF_CANNOT_RUN,
                 "%" PRIu64 " bytes at offset %" PRIu64 " lie outside buffer %u of %" PRIu64
                 " bytes",
                 range.size, range.offset, range.buffer, buffer->size);
    return NULL;
}

const uf_gpu_buffer *uf_gpu_dummy(uf_gpu *gpu, uf_error *error)
{
    bool ready = gpu->dummy.handle || (create(gpu, DUMMY_SIZE, false, &gpu->dummy, error) &&
                                       clear(gpu, &gpu->dummy, error));
    return ready ? &gpu->dummy : NULL;
}

static bool copy(uf_gpu *gpu, VkBuffer from, VkBuffer to, VkBufferCopy region, uf_error *error)
{
    VkCommandBuffer commands;
    if (!uf_gpu_begin(gpu, &commands, error))
        return false;
    gpu->vk.CmdCopyBuffer(commands, from, to, 1, &region);
    return finish(gpu, commands, error);
}

// Writes `source` if there is one, and otherwise reads into `target`.
static bool transfer(uf_gpu *gpu, uf_range range, const uint8_t *source, uint8_t *target,
                     uf_error *error)
{
    const uf_gpu_buffer *buffer = uf_gpu_find(gpu, range, error);
    if (!buffer || !uf_gpu_wait(gpu, error))
        return false;
    bool staged = !buffer->mapped;
    if (staged && !gpu->staging.handle && !create(gpu, STAGING_SIZE, true, &gpu->staging, error))
        return false;
    for (uint64_t done = 0; done < range.size; done += STAGING_SIZE) {
        uint64_t size = UF_MIN(STAGING_SIZE, range.size - done), offset = range.offset + done;
        uint8_t *window = staged ? gpu->staging.mapped : buffer->mapped + offset;
        VkBuffer near = gpu->staging.handle, far = buffer->handle;
        if (source) {
            memcpy(window, source + done, size);
            if (staged && !copy(gpu, near, far, (VkBufferCopy){0, offset, size}, error))
                return false;
        } else if (target) {
            if (staged && !copy(gpu, far, near, (VkBufferCopy){offset, 0, size}, error))
                return false;
            memcpy(target + done, window, size);
        }
    }
    return true;
}

bool uf_gpu_write(uf_gpu *gpu, uf_range range, const void *bytes, uf_error *error)
{
    return transfer(gpu, range, bytes, NULL, error);
}

bool uf_gpu_read(uf_gpu *gpu, uf_range range, void *bytes, uf_error *error)
{
    return transfer(gpu, range, NULL, bytes, error);
}

void uf_gpu_free_buffers(uf_gpu *gpu)
{
    for (ptrdiff_t i = 0; i < hmlen(gpu->buffers); i++)
        destroy(gpu, &gpu->buffers[i].value);
    hmfree(gpu->buffers);
    destroy(gpu, &gpu->staging);
    destroy(gpu, &gpu->dummy);
}

// With TEST_LAYER_FRAGILE set, work that is submitted after a buffer was destroyed kills the
// process. Debian 12's lavapipe does that by chance; capture/vulkan/late_buffers.c says why.
#include "layer.h"

#include <stdbool.h>
#include <stdlib.h>

static _Atomic bool destroyed;

static void destroy_buffer(VkDevice device, VkBuffer buffer, const VkAllocationCallbacks *allocator)
{
    destroyed = true;
    next.DestroyBuffer(device, buffer, allocator);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    if (destroyed)
        abort();
    return next.QueueSubmit(queue, count, infos, fence);
}

const hook *fragile_hooks(void)
{
    static const hook hooks[] = {
        HOOK(DestroyBuffer, destroy_buffer), HOOK(QueueSubmit, submit), {0}};
    return getenv("TEST_LAYER_FRAGILE") ? hooks : NULL;
}

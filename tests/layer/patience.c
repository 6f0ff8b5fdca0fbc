// A poll of an unfinished fence sleeps for a moment.
//
// ggml waits by polling without a pause. On lavapipe that takes a whole processor from the tests,
// most of all while the driver spends a minute compiling shaders.
#include "layer.h"

#include <time.h>

static VkResult fence_status(VkDevice device, VkFence fence)
{
    VkResult result = next.GetFenceStatus(device, fence);
    if (result == VK_NOT_READY)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    return result;
}

const hook *patience_hooks(void)
{
    static const hook hooks[] = {HOOK(GetFenceStatus, fence_status), {0}};
    return hooks;
}

// Makes lavapipe's devices look like the GPUs that TEST_LAYER_GPUS lists, such as
// "integrated,discrete". The loader must be given the driver once for each.
#include "layer.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUEUES = 16, TRANSFER_FAMILY = 1 };

typedef struct gpu {
    const char *kind, *name;
    VkPhysicalDeviceType type;
    uint32_t vendor; // 0 keeps lavapipe's, for which the shaders are compiled already
    uint32_t id;
    bool transfer_queue;
} gpu;

static const gpu gpus[] = {
    {"integrated", "Test integrated GPU", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, 0, 0x11, false},
    {"discrete", "Test discrete GPU", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, 0, 0x22, false},
    {"amd", "Test AMD GPU", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, 0x1002, 0x33, true},
};

// The devices of every instance so far. A handle that is given out again takes its new place.
static struct {
    VkPhysicalDevice handle;
    const gpu *gpu;
} devices[64];
static size_t device_count;

// Lavapipe has one queue. A transfer queue is a second handle for it, with a lock around both.
typedef struct alias {
    void *loader_data;
    VkQueue real;
} alias;

static alias aliases[MAX_QUEUES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "test layer: %s\n", why);
    abort();
}

static const gpu *listed(uint32_t index)
{
    const char *word = getenv("TEST_LAYER_GPUS");
    for (; word && index > 0; index--)
        word = strchr(word, ',') ? strchr(word, ',') + 1 : NULL;
    for (size_t i = 0; word && i < sizeof gpus / sizeof *gpus; i++)
        if (strncmp(word, gpus[i].kind, strlen(gpus[i].kind)) == 0)
            return &gpus[i];
    fail("TEST_LAYER_GPUS does not name a known GPU for each device");
}

static size_t place_of(VkPhysicalDevice handle)
{
    size_t place = 0;
    while (place < device_count && devices[place].handle != handle)
        place++;
    if (place == sizeof devices / sizeof *devices)
        fail("too many devices");
    return place;
}

static VkResult enumerate(VkInstance instance, uint32_t *count, VkPhysicalDevice *handles)
{
    VkResult result = next.EnumeratePhysicalDevices(instance, count, handles);
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; result >= 0 && handles && i < *count; i++) {
        size_t place = place_of(handles[i]);
        devices[place].handle = handles[i];
        devices[place].gpu = listed(i);
        device_count += place == device_count;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static const gpu *gpu_of(VkPhysicalDevice handle)
{
    pthread_mutex_lock(&lock);
    const gpu *found = devices[place_of(handle)].gpu;
    pthread_mutex_unlock(&lock);
    if (!found)
        fail("a device that was never listed");
    return found;
}

static void properties(VkPhysicalDevice handle, VkPhysicalDeviceProperties *out)
{
    const gpu *as = gpu_of(handle);
    next.GetPhysicalDeviceProperties(handle, out);
    snprintf(out->deviceName, sizeof out->deviceName, "%s", as->name);
    out->deviceType = as->type;
    out->vendorID = as->vendor ? as->vendor : out->vendorID;
    out->deviceID = as->id;
}

static void properties2(VkPhysicalDevice handle, VkPhysicalDeviceProperties2 *out)
{
    next.GetPhysicalDeviceProperties2(handle, out);
    properties(handle, &out->properties);
    int id = (int)out->properties.deviceID;
    for (VkBaseOutStructure *link = out->pNext; link; link = link->pNext) {
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES)
            memset(((VkPhysicalDeviceIDProperties *)link)->deviceUUID, id, VK_UUID_SIZE);
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
            memset(((VkPhysicalDeviceVulkan11Properties *)link)->deviceUUID, id, VK_UUID_SIZE);
    }
}

static void families(VkPhysicalDevice handle, uint32_t *count, VkQueueFamilyProperties *out)
{
    uint32_t total = 1 + gpu_of(handle)->transfer_queue;
    *count = out && *count < total ? *count : total;
    for (uint32_t i = 0; out && i < *count; i++) {
        next.GetPhysicalDeviceQueueFamilyProperties(handle, &(uint32_t){1}, &out[i]);
        if (i == TRANSFER_FAMILY)
            out[i].queueFlags = VK_QUEUE_TRANSFER_BIT;
    }
}

static void families2(VkPhysicalDevice handle, uint32_t *count, VkQueueFamilyProperties2 *out)
{
    VkQueueFamilyProperties plain[2];
    families(handle, count, out ? plain : NULL);
    for (uint32_t i = 0; out && i < *count; i++)
        out[i].queueFamilyProperties = plain[i];
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkDeviceQueueCreateInfo queue = info->pQueueCreateInfos[0];
    VkDeviceCreateInfo changed = *info;
    queue.queueFamilyIndex = 0;
    changed.queueCreateInfoCount = 1;
    changed.pQueueCreateInfos = &queue;
    return next.CreateDevice(physical, &changed, allocator, device);
}

static VkQueue alias_of(VkDevice device, VkQueue real)
{
    pthread_mutex_lock(&lock);
    alias *found = aliases;
    while (found->real && found->real != real)
        if (++found == aliases + MAX_QUEUES)
            fail("too many queues");
    *found = (alias){*(void **)device, real};
    pthread_mutex_unlock(&lock);
    return (VkQueue)found;
}

static void get_queue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue)
{
    next.GetDeviceQueue(device, 0, index, queue);
    if (family == TRANSFER_FAMILY)
        *queue = alias_of(device, *queue);
}

static void get_queue2(VkDevice device, const VkDeviceQueueInfo2 *info, VkQueue *queue)
{
    VkDeviceQueueInfo2 changed = *info;
    changed.queueFamilyIndex = 0;
    next.GetDeviceQueue2(device, &changed, queue);
    if (info->queueFamilyIndex == TRANSFER_FAMILY)
        *queue = alias_of(device, *queue);
}

static VkResult create_pool(VkDevice device, const VkCommandPoolCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkCommandPool *pool)
{
    VkCommandPoolCreateInfo changed = *info;
    changed.queueFamilyIndex = 0;
    return next.CreateCommandPool(device, &changed, allocator, pool);
}

static VkQueue take(VkQueue queue)
{
    pthread_mutex_lock(&lock);
    for (const alias *each = aliases; each < aliases + MAX_QUEUES; each++)
        if (queue == (VkQueue)each)
            return each->real;
    return queue;
}

static VkResult give_back(VkResult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    return give_back(next.QueueSubmit(take(queue), count, infos, fence));
}

static VkResult submit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos, VkFence fence)
{
    return give_back(next.QueueSubmit2(take(queue), count, infos, fence));
}

static VkResult wait_idle(VkQueue queue)
{
    return give_back(next.QueueWaitIdle(take(queue)));
}

const hook *hardware_hooks(void)
{
    static const hook hooks[] = {HOOK(EnumeratePhysicalDevices, enumerate),
                                 HOOK(GetPhysicalDeviceProperties, properties),
                                 HOOK(GetPhysicalDeviceProperties2, properties2),
                                 HOOK(GetPhysicalDeviceQueueFamilyProperties, families),
                                 HOOK(GetPhysicalDeviceQueueFamilyProperties2, families2),
                                 HOOK(CreateDevice, create_device),
                                 HOOK(GetDeviceQueue, get_queue),
                                 HOOK(GetDeviceQueue2, get_queue2),
                                 HOOK(CreateCommandPool, create_pool),
                                 HOOK(QueueSubmit, submit),
                                 HOOK(QueueSubmit2, submit2),
                                 HOOK(QueueWaitIdle, wait_idle),
                                 {0}};
    return getenv("TEST_LAYER_GPUS") ? hooks : NULL;
}

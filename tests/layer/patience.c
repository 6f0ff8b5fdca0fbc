// A Vulkan layer for the end-to-end tests: a poll of an unfinished fence sleeps for a moment.
//
// ggml waits by polling without a pause. On lavapipe that takes a whole processor from the tests,
// most of all while the driver spends a minute compiling shaders.
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <vulkan/vk_layer.h>

// Every instance and device of a test has the same layers and the same driver below this one.
static _Atomic(PFN_vkGetInstanceProcAddr) next_instance_function;
static _Atomic(PFN_vkGetDeviceProcAddr) next_device_function;
static _Atomic(PFN_vkCreateDevice) next_create_device;
static _Atomic(PFN_vkGetFenceStatus) next_fence_status;

// Both kinds of link structure begin alike.
static void *find_link(const void *chain, VkStructureType type)
{
    const VkLayerDeviceCreateInfo *link = chain;
    while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
        link = link->pNext;
    return (void *)link;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *instance)
{
    VkLayerInstanceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    PFN_vkGetInstanceProcAddr find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    next_instance_function = find;
    VkResult result =
        ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(info, allocator, instance);
    if (result == VK_SUCCESS)
        next_create_device = (PFN_vkCreateDevice)find(*instance, "vkCreateDevice");
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkLayerDeviceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    VkLayerDeviceLink next = *link->u.pLayerInfo;
    link->u.pLayerInfo = next.pNext;
    next_device_function = next.pfnNextGetDeviceProcAddr;
    VkResult result = next_create_device(physical, info, allocator, device);
    if (result == VK_SUCCESS)
        next_fence_status =
            (PFN_vkGetFenceStatus)next.pfnNextGetDeviceProcAddr(*device, "vkGetFenceStatus");
    return result;
}

static VkResult fence_status(VkDevice device, VkFence fence)
{
    VkResult result = next_fence_status(device, fence);
    if (result == VK_NOT_READY)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    return result;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)device_function;
    if (strcmp(name, "vkGetFenceStatus") == 0)
        return (PFN_vkVoidFunction)fence_status;
    return next_device_function(device, name);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name)
{
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)instance_function;
    if (strcmp(name, "vkCreateInstance") == 0)
        return (PFN_vkVoidFunction)create_instance;
    if (strcmp(name, "vkCreateDevice") == 0)
        return (PFN_vkVoidFunction)create_device;
    return instance ? next_instance_function(instance, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = instance_function;
    pVersionStruct->pfnGetDeviceProcAddr = device_function;
    return VK_SUCCESS;
}

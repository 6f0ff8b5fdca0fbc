// The test layer's side of the loader interface.
#include "layer.h"

#include <string.h>
#include <vulkan/vk_layer.h>

struct functions next;

static _Atomic(PFN_vkGetInstanceProcAddr) next_instance_function;
static _Atomic(PFN_vkGetDeviceProcAddr) next_device_function;

// A function that began as an extension is also found under its name with KHR.
static PFN_vkVoidFunction find_hook(const hook *hooks, const char *name)
{
    for (; hooks && hooks->name; hooks++) {
        size_t length = strlen(hooks->name);
        if (strncmp(hooks->name, name, length) == 0 &&
            (!name[length] || strcmp(name + length, "KHR") == 0))
            return hooks->function;
    }
    return NULL;
}

static PFN_vkVoidFunction intercept(const char *name, PFN_vkVoidFunction below)
{
    const hook *parts[] = {patience_hooks(), hardware_hooks(), witness_hooks(), fragile_hooks()};
    for (size_t i = 0; below && i < sizeof parts / sizeof(const hook *); i++)
        if (find_hook(parts[i], name))
            return find_hook(parts[i], name);
    return below;
}

// Both kinds of link structure begin alike.
static void *find_link(const void *chain, VkStructureType type)
{
    const VkLayerDeviceCreateInfo *link = chain;
    while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
        link = link->pNext;
    return (void *)link;
}

// An instance or a device of an older version must not take a function from the others.
#define LOOK_UP(name)                                                                              \
    if (find(*made, "vk" #name))                                                                   \
        next.name = (PFN_vk##name)find(*made, "vk" #name);

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *made)
{
    VkLayerInstanceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    PFN_vkGetInstanceProcAddr find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    next_instance_function = find;
    VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(info, allocator, made);
    if (result != VK_SUCCESS)
        return result;
    INSTANCE_FUNCTIONS(LOOK_UP)
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkLayerDeviceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    PFN_vkGetDeviceProcAddr find = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    next_device_function = find;
    PFN_vkCreateDevice create =
        (PFN_vkCreateDevice)intercept("vkCreateDevice", (PFN_vkVoidFunction)next.CreateDevice);
    VkResult result = create(physical, info, allocator, made);
    if (result != VK_SUCCESS)
        return result;
    DEVICE_FUNCTIONS(LOOK_UP)
    return result;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)device_function;
    return intercept(name, next_device_function(device, name));
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name)
{
    static const hook own[] = {HOOK(GetInstanceProcAddr, instance_function),
                               HOOK(CreateInstance, create_instance),
                               HOOK(CreateDevice, create_device),
                               {0}};
    if (find_hook(own, name) || !instance)
        return find_hook(own, name);
    return intercept(name, next_instance_function(instance, name));
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = instance_function;
    pVersionStruct->pfnGetDeviceProcAddr = device_function;
    return VK_SUCCESS;
}

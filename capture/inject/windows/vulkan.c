// Puts our Vulkan layer between the program and the loader. The loader itself would not: it ignores
// layer variables in an elevated process, and Wine's loads no layers at all.
//
// To the layer, this file is a loader. Above it, the two creation calls get their link structures;
// below it, those are taken off again.
#include "capture/inject/lookups.h"
#include "capture/inject/windows/imports.h"

#include <string.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

VkResult unfuse_layer_negotiate(VkNegotiateLayerInterface *interface);

#define REAL(name)                                                                                 \
    ((PFN_vk##name)(uf_function)GetProcAddress(GetModuleHandleW(WIN_VULKAN), "vk" #name))

static PFN_vkVoidFunction layer_function(VkInstance instance, const char *name)
{
    VkNegotiateLayerInterface layer = {.loaderLayerInterfaceVersion = 2};
    unfuse_layer_negotiate(&layer);
    return layer.pfnGetInstanceProcAddr(instance, name);
}

// A layer tells by an object's first word which instance or device it belongs to. A real loader
// has put its table there; Wine leaves the constant that a driver starts it with.
static void adopt(void *object, const void *parent)
{
    enum { DRIVERS_MARK = 0x01CDC0DE };
    if (object && *(uintptr_t *)object == DRIVERS_MARK)
        *(const void **)object = parent ? *(const void *const *)parent : object;
}

static VkResult create_instance_below(const VkInstanceCreateInfo *info,
                                      const VkAllocationCallbacks *allocator, VkInstance *instance)
{
    VkInstanceCreateInfo plain = *info;
    plain.pNext = ((const VkBaseInStructure *)info->pNext)->pNext;
    VkResult result = REAL(CreateInstance)(&plain, allocator, instance);
    adopt(result == VK_SUCCESS ? *instance : NULL, NULL);
    return result;
}

static VkResult create_device_below(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkDeviceCreateInfo plain = *info;
    plain.pNext = ((const VkBaseInStructure *)info->pNext)->pNext;
    VkResult result = REAL(CreateDevice)(physical, &plain, allocator, device);
    adopt(result == VK_SUCCESS ? *device : NULL, NULL);
    return result;
}

static VkResult list_devices_below(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices)
{
    VkResult result = REAL(EnumeratePhysicalDevices)(instance, count, devices);
    for (uint32_t i = 0; result >= 0 && devices && i < *count; i++)
        adopt(devices[i], instance);
    return result;
}

static VkResult list_groups_below(VkInstance instance, uint32_t *count,
                                  VkPhysicalDeviceGroupProperties *groups)
{
    VkResult result = REAL(EnumeratePhysicalDeviceGroups)(instance, count, groups);
    for (uint32_t i = 0; result >= 0 && groups && i < *count; i++)
        for (uint32_t k = 0; k < groups[i].physicalDeviceCount; k++)
            adopt(groups[i].physicalDevices[k], instance);
    return result;
}

static void get_queue_below(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue)
{
    REAL(GetDeviceQueue)(device, family, index, queue);
    adopt(*queue, device);
}

static void get_queue_2_below(VkDevice device, const VkDeviceQueueInfo2 *info, VkQueue *queue)
{
    REAL(GetDeviceQueue2)(device, info, queue);
    adopt(*queue, device);
}

static VkResult allocate_commands_below(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                        VkCommandBuffer *buffers)
{
    VkResult result = REAL(AllocateCommandBuffers)(device, info, buffers);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++)
        adopt(buffers[i], device);
    return result;
}

typedef struct hook {
    const char *name;
    uf_function function;
} hook;

static uf_function find(const hook *hooks, size_t count, const char *name, uf_function otherwise)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(hooks[i].name, name) == 0)
            return hooks[i].function;
    return otherwise;
}

static uf_function below(const char *name, uf_function real)
{
    static const hook hooks[] = {
        {"vkCreateInstance", (uf_function)create_instance_below},
        {"vkCreateDevice", (uf_function)create_device_below},
        {"vkEnumeratePhysicalDevices", (uf_function)list_devices_below},
        {"vkEnumeratePhysicalDeviceGroups", (uf_function)list_groups_below},
        {"vkGetDeviceQueue", (uf_function)get_queue_below},
        {"vkGetDeviceQueue2", (uf_function)get_queue_2_below},
        {"vkAllocateCommandBuffers", (uf_function)allocate_commands_below},
    };
    return find(hooks, UF_COUNT(hooks), name, real);
}

static PFN_vkVoidFunction instance_function_below(VkInstance instance, const char *name)
{
    uf_function real = REAL(GetInstanceProcAddr)(instance, name);
    return real ? below(name, real) : NULL;
}

static PFN_vkVoidFunction device_function_below(VkDevice device, const char *name)
{
    uf_function real = REAL(GetDeviceProcAddr)(device, name);
    return real ? below(name, real) : NULL;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *instance)
{
    VkLayerInstanceLink next = {.pfnNextGetInstanceProcAddr = instance_function_below};
    VkLayerInstanceCreateInfo link = {VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO,
                                      info->pNext,
                                      VK_LAYER_LINK_INFO,
                                      {.pLayerInfo = &next}};
    VkInstanceCreateInfo linked = *info;
    linked.pNext = &link;
    return ((PFN_vkCreateInstance)layer_function(NULL, "vkCreateInstance"))(&linked, allocator,
                                                                            instance);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkLayerDeviceLink next = {NULL, instance_function_below, device_function_below};
    VkLayerDeviceCreateInfo link = {VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO,
                                    info->pNext,
                                    VK_LAYER_LINK_INFO,
                                    {.pLayerInfo = &next}};
    VkDeviceCreateInfo linked = *info;
    linked.pNext = &link;
    return ((PFN_vkCreateDevice)layer_function(NULL, "vkCreateDevice"))(physical, &linked,
                                                                        allocator, device);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name);

static const hook above[] = {
    {"vkGetInstanceProcAddr", (uf_function)instance_function},
    {"vkCreateInstance", (uf_function)create_instance},
    {"vkCreateDevice", (uf_function)create_device},
};

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name)
{
    uf_function found = find(above, UF_COUNT(above), name, layer_function(instance, name));
    return found ? found : instance_function_below(instance, name);
}

uf_function win_vulkan_hook(const char *name)
{
    uf_function layers = layer_function(NULL, name);
    layers = layers ? layers : uf_vulkan_command_hook(name);
    return find(above, UF_COUNT(above), name, layers ? layers : below(name, NULL));
}

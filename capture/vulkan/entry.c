// The layer's side of the loader interface: instances, devices and the search for functions.
#include "capture/inject/lookups.h"
#include "capture/inject/session.h"
#include "capture/vulkan/layer.h"
#include "core/trace/features.h"

#include <stdatomic.h>
#include <stdio.h>
#include <vulkan/vk_layer.h>

typedef struct layer_instance {
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    PFN_vkDestroyInstance DestroyInstance;
    PFN_vkGetPhysicalDeviceProperties GetPhysicalDeviceProperties;
    PFN_vkGetPhysicalDeviceProperties2 GetPhysicalDeviceProperties2;
    PFN_vkSetDebugUtilsObjectNameEXT SetDebugUtilsObjectNameEXT;
    VkInstance handle;
    uint32_t api_version;
} layer_instance;

// Calls must be passed on even after recording has failed, so these lists need no lock. Entries
// are reused, never freed.
typedef struct entry {
    struct entry *next;
    _Atomic(const void *) key; // the loader's dispatch table, or NULL
    union {
        layer_instance instance;
        layer_device device;
    };
} entry;

static _Atomic(entry *) instances, devices;

static const void *key_of(const void *handle)
{
    return *(const void *const *)handle;
}

static entry *find_entry(entry *list, const void *handle)
{
    const void *key = key_of(handle);
    while (list && atomic_load_explicit(&list->key, memory_order_relaxed) != key)
        list = list->next;
    return list;
}

// Reserves an entry, under a key that no handle has.
static entry *take_entry(_Atomic(entry *) *list)
{
    for (entry *old = *list; old; old = old->next) {
        const void *unused = NULL;
        if (atomic_compare_exchange_strong(&old->key, &unused, old))
            return old;
    }
    // The first few are set aside, so that a lack of memory cannot cost the program its device.
    static entry reserve[8];
    static atomic_size_t reserve_used;
    size_t index = reserve_used++;
    entry *made = index < UF_COUNT(reserve) ? &reserve[index] : calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->key = made;
    made->next = *list;
    while (!atomic_compare_exchange_weak(list, &made->next, made))
        ;
    return made;
}

layer_device *layer_device_of(const void *handle)
{
    return &find_entry(devices, handle)->device;
}

uint32_t layer_buffer_id(uint64_t handle)
{
    VkBuffer buffer;
    memcpy(&buffer, &handle, sizeof handle);
    uint32_t id = 0;
    for (entry *each = devices; each && handle && !id; each = each->next)
        id = layer_range(&each->device, (VkDescriptorBufferInfo){buffer, 0, 0}).buffer;
    return id;
}

const void *layer_find_in_chain(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *link = chain;
    while (link && link->sType != type)
        link = link->pNext;
    return link;
}

// The loader's structures for instances and for devices begin alike.
static void *find_link(const void *chain, VkStructureType type)
{
    const VkLayerDeviceCreateInfo *link = layer_find_in_chain(chain, type);
    while (link && link->function != VK_LAYER_LINK_INFO)
        link = layer_find_in_chain(link->pNext, type);
    return (void *)link;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *handle)
{
    VkLayerInstanceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    entry *made = link ? take_entry(&instances) : NULL;
    if (!made)
        return VK_ERROR_INITIALIZATION_FAILED;
    PFN_vkGetInstanceProcAddr next = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result =
        ((PFN_vkCreateInstance)next(NULL, "vkCreateInstance"))(info, allocator, handle);
    if (result != VK_SUCCESS) {
        made->key = NULL;
        return result;
    }
    uint32_t version = info->pApplicationInfo ? info->pApplicationInfo->apiVersion : 0;
#define NEXT(name) .name = (PFN_vk##name)next(*handle, "vk" #name)
    made->instance = (layer_instance){.GetInstanceProcAddr = next,
                                      NEXT(DestroyInstance),
                                      NEXT(GetPhysicalDeviceProperties),
                                      NEXT(GetPhysicalDeviceProperties2),
                                      NEXT(SetDebugUtilsObjectNameEXT),
                                      .handle = *handle,
                                      .api_version = UF_MAX(version, VK_API_VERSION_1_0)};
#undef NEXT
    made->key = key_of(*handle);
    return result;
}

static void destroy_instance(VkInstance handle, const VkAllocationCallbacks *allocator)
{
    entry *gone = find_entry(instances, handle);
    PFN_vkDestroyInstance destroy = gone->instance.DestroyInstance;
    gone->key = NULL;
    destroy(handle, allocator);
}

static uf_feature_block *list_features(const VkDeviceCreateInfo *info)
{
    uf_feature_block *blocks = NULL;
    if (info->pEnabledFeatures)
        arrput(blocks, ((uf_feature_block){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                           sizeof *info->pEnabledFeatures / sizeof(VkBool32),
                                           (const uint32_t *)info->pEnabledFeatures}));
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
        const uf_feature_info *known = uf_feature_find(link->sType);
        if (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
            arrput(blocks, ((uf_feature_block){link->sType, known ? known->count : 0,
                                               (const uint32_t *)(link + 1)}));
    }
    return blocks;
}

static void describe_device(const layer_instance *instance, VkPhysicalDevice physical,
                            const VkDeviceCreateInfo *info, layer_device *device)
{
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &subgroup};
    const VkPhysicalDeviceProperties *basic = &all.properties;
    instance->GetPhysicalDeviceProperties(physical, &all.properties);
    device->is_cpu = basic->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    uint32_t version = UF_MIN(instance->api_version, basic->apiVersion);
    subgroup.pNext = version >= VK_API_VERSION_1_2 ? &driver : NULL;
    if (version >= VK_API_VERSION_1_1)
        instance->GetPhysicalDeviceProperties2(physical, &all);
    char driver_text[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE];
    snprintf(driver_text, sizeof driver_text, "%s%s%s", driver.driverName,
             *driver.driverInfo ? " " : "", driver.driverInfo);
    REC_LOCKED {
        rec_observe("Vulkan");
        rec_set_status(UF_STATUS_VULKAN);
        uf_feature_block *features = list_features(info);
        device->id = rec_device_new(
            &(uf_device){.name = basic->deviceName,
                         .driver = driver_text,
                         .api_version = version,
                         .vendor_id = basic->vendorID,
                         .device_id = basic->deviceID,
                         .subgroup_size = subgroup.subgroupSize,
                         .offset_alignment = basic->limits.minStorageBufferOffsetAlignment,
                         .max_binding_size = basic->limits.maxStorageBufferRange,
                         .max_push_size = basic->limits.maxPushConstantsSize,
                         .extensions = info->ppEnabledExtensionNames,
                         .extension_count = info->enabledExtensionCount,
                         .features = features,
                         .feature_count = (uint32_t)arrlenu(features)});
        arrfree(features);
    }
}

static PFN_vkVoidFunction next_function(PFN_vkGetDeviceProcAddr next, VkDevice handle,
                                        const char *name, const char *alias)
{
    PFN_vkVoidFunction function = next(handle, name);
    return function ? function : next(handle, alias);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *handle)
{
    const layer_instance *instance = &find_entry(instances, physical)->instance;
    VkLayerDeviceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    entry *made = link ? take_entry(&devices) : NULL;
    if (!made)
        return VK_ERROR_INITIALIZATION_FAILED;
    PFN_vkGetDeviceProcAddr next = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    PFN_vkCreateDevice create = (PFN_vkCreateDevice)link->u.pLayerInfo->pfnNextGetInstanceProcAddr(
        instance->handle, "vkCreateDevice");
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = create(physical, info, allocator, handle);
    if (result != VK_SUCCESS) {
        made->key = NULL;
        return result;
    }
    layer_device *device = &made->device;
    device->GetDeviceProcAddr = next;
#define X(name)                                                                                    \
    device->name = (PFN_vk##name)next_function(next, *handle, "vk" #name, "vk" #name "KHR");
    LAYER_FUNCTIONS(X)
#undef X
    // It belongs to an instance extension, so some loaders give it only for the instance.
    if (!device->SetDebugUtilsObjectNameEXT)
        device->SetDebugUtilsObjectNameEXT = instance->SetDebugUtilsObjectNameEXT;
    describe_device(instance, physical, info, device);
    made->key = key_of(*handle);
    return result;
}

void layer_DestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator)
{
    entry *gone = find_entry(devices, handle);
    PFN_vkDestroyDevice destroy = gone->device.DestroyDevice;
    REC_LOCKED {
        layer_free_objects(&gone->device);
        layer_free_commands(&gone->device);
        layer_free_queues(&gone->device);
    }
    layer_destroy_late_buffers(&gone->device, handle);
    gone->key = NULL;
    destroy(handle, allocator);
}

static PFN_vkVoidFunction get_device_function(VkDevice handle, const char *name);
static PFN_vkVoidFunction get_instance_function(VkInstance handle, const char *name);

typedef struct hook {
    const char *name;
    PFN_vkVoidFunction function;
} hook;

// These are always in the chain. The others are left out of it when nothing is recorded.
static const hook structural_hooks[] = {
    {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)get_device_function},
    {"vkDestroyDevice", (PFN_vkVoidFunction)layer_DestroyDevice},
    {"vkDestroyBuffer", (PFN_vkVoidFunction)layer_DestroyBuffer},
    {"vkGetInstanceProcAddr", (PFN_vkVoidFunction)get_instance_function},
    {"vkCreateInstance", (PFN_vkVoidFunction)create_instance},
    {"vkDestroyInstance", (PFN_vkVoidFunction)destroy_instance},
    {"vkCreateDevice", (PFN_vkVoidFunction)create_device},
};
enum { STRUCTURAL_DEVICE_HOOKS = 3 };

static const hook recording_hooks[] = {
#define X(name) {"vk" #name, (PFN_vkVoidFunction)layer_##name},
    LAYER_FUNCTIONS(X)
#undef X
};

static PFN_vkVoidFunction find_hook(const hook *hooks, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(hooks[i].name);
        if (strncmp(hooks[i].name, name, length) == 0 &&
            (!name[length] || strcmp(name + length, "KHR") == 0))
            return hooks[i].function;
    }
    return NULL;
}

// A function that does not exist below us must not appear to.
static PFN_vkVoidFunction intercept(PFN_vkVoidFunction next, const char *name)
{
    if (next && layer_label_hook(name))
        return layer_label_hook(name);
    PFN_vkVoidFunction ours =
        next && rec_active() ? find_hook(recording_hooks, UF_COUNT(recording_hooks), name) : NULL;
    return ours ? ours : next;
}

uf_function uf_vulkan_command_hook(const char *name)
{
    return find_hook(recording_hooks, UF_COUNT(recording_hooks), name);
}

static PFN_vkVoidFunction get_device_function(VkDevice handle, const char *name)
{
    PFN_vkVoidFunction ours = find_hook(structural_hooks, STRUCTURAL_DEVICE_HOOKS, name);
    return ours ? ours : intercept(layer_device_of(handle)->GetDeviceProcAddr(handle, name), name);
}

static PFN_vkVoidFunction get_instance_function(VkInstance handle, const char *name)
{
    PFN_vkVoidFunction ours = find_hook(structural_hooks, UF_COUNT(structural_hooks), name);
    const entry *known = handle && !ours ? find_entry(instances, handle) : NULL;
    return known ? intercept(known->instance.GetInstanceProcAddr(handle, name), name) : ours;
}

// The manifest names it. Under the standard name, a preloaded library would stand in for the
// function of every other layer.
REC_EXPORT VkResult unfuse_layer_negotiate(VkNegotiateLayerInterface *interface);

VkResult unfuse_layer_negotiate(VkNegotiateLayerInterface *interface)
{
    if (interface->loaderLayerInterfaceVersion < 2)
        return VK_ERROR_INITIALIZATION_FAILED;
    interface->loaderLayerInterfaceVersion = 2;
    interface->pfnGetInstanceProcAddr = get_instance_function;
    interface->pfnGetDeviceProcAddr = get_device_function;
    interface->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}

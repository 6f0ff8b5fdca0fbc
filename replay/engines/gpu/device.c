// Opens the loader, chooses a device and creates it.
#include "core/os/system.h"
#include "replay/engines/gpu/internal.h"

#include <string.h>

enum { MAX_DEVICES = 64, MAX_FAMILIES = 32 };

bool uf_vk_result(VkResult result, const char *function, uf_error *error)
{
    static const struct {
        VkResult result;
        const char *text;
    } reasons[] = {
        {VK_ERROR_OUT_OF_HOST_MEMORY, "out of host memory"},
        {VK_ERROR_OUT_OF_DEVICE_MEMORY, "out of device memory"},
        {VK_ERROR_INITIALIZATION_FAILED, "the driver could not be initialised"},
        {VK_ERROR_LAYER_NOT_PRESENT, "a layer is missing"},
        {VK_ERROR_EXTENSION_NOT_PRESENT, "an extension is missing"},
        {VK_ERROR_FEATURE_NOT_PRESENT, "a feature is missing"},
        {VK_ERROR_INCOMPATIBLE_DRIVER, "no Vulkan driver was found; mesa-vulkan-drivers has one "
                                       "that needs no GPU"},
    };
    if (result >= VK_SUCCESS)
        return true;
    if (result == VK_ERROR_DEVICE_LOST)
        return uf_fail(error, UF_FOUND, "the device was lost in %s", function);
    for (size_t i = 0; i < UF_COUNT(reasons); i++)
        if (reasons[i].result == result)
            return uf_fail(error, UF_CANNOT_RUN, "%s failed: %s", function, reasons[i].text);
    return uf_fail(error, UF_CANNOT_RUN, "%s failed with VkResult %d", function, result);
}

static bool create_instance(uf_gpu *gpu, uf_error *error)
{
    void *loader = uf_library_open(uf_platform.vulkan_loader, error);
    if (!loader)
        return false;
    PFN_vkGetInstanceProcAddr find =
        (PFN_vkGetInstanceProcAddr)uf_library_function(loader, "vkGetInstanceProcAddr");
    if (!find)
        return uf_fail(error, UF_CANNOT_RUN, "%s is no Vulkan loader", uf_platform.vulkan_loader);

    // The loader itself provides debug_utils, which carries the names of pipelines to layers.
    const char *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "unfuse",
                                     .apiVersion = gpu->api_version};
    VkInstanceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application,
                                   .enabledExtensionCount = 1,
                                   .ppEnabledExtensionNames = &extension};
    PFN_vkCreateInstance make = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    if (!uf_vk_result(make(&create, NULL, &gpu->instance), "vkCreateInstance", error))
        return false;
#define X(name) gpu->vk.name = (PFN_vk##name)find(gpu->instance, "vk" #name);
    UF_VULKAN_FUNCTIONS(X)
    X(SetDebugUtilsObjectNameEXT)
#undef X
    return true;
}

// The recorded device comes first, then the kinds in order of their speed.
static int rank_device(const VkPhysicalDeviceProperties *device, const uf_device *recorded)
{
    if (device->apiVersion < VK_API_VERSION_1_2)
        return 0;
    if (recorded && device->vendorID == recorded->vendor_id &&
        device->deviceID == recorded->device_id)
        return 5;
    switch (device->deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return 4;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return 3;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return 1;
    default:
        return 2;
    }
}

static bool choose_device(uf_gpu *gpu, const uf_gpu_setup *setup, uf_error *error)
{
    VkPhysicalDevice devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (!UF_VK(gpu, error, EnumeratePhysicalDevices, gpu->instance, &count, devices))
        return false;
    const char *wanted = setup->options ? setup->options->device : NULL, *list = "";
    char *end = NULL;
    unsigned long index = wanted ? strtoul(wanted, &end, 10) : 0;
    if (wanted && (end == wanted || *end))
        return uf_fail(error, UF_BAD_INPUT, "--device takes a number, not '%s'", wanted);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties device;
        gpu->vk.GetPhysicalDeviceProperties(devices[i], &device);
        list =
            uf_arena_printf(&gpu->arena, "%s%s %u: %s", list, i ? "," : "", i, device.deviceName);
        if ((!wanted || i == index) && rank_device(&device, setup->recorded) > best) {
            best = rank_device(&device, setup->recorded);
            gpu->physical = devices[i];
        }
    }
    if (wanted && index >= count)
        return uf_fail(error, UF_BAD_INPUT, "there is no Vulkan device %s; the devices are%s",
                       wanted, count ? list : " none");
    return best > 0 || uf_fail(error, UF_CANNOT_RUN, "Vulkan 1.2 is needed; the devices are%s",
                               count ? list : " none");
}

static void describe(uf_gpu *gpu)
{
    VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, .pNext = &sizes};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &subgroup};
    gpu->vk.GetPhysicalDeviceProperties2(gpu->physical, &all);
    gpu->vk.GetPhysicalDeviceMemoryProperties(gpu->physical, &gpu->memory);
    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    bool sized = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    gpu->api_version = UF_MIN(gpu->api_version, all.properties.apiVersion);
    gpu->tick = limits->timestampPeriod * 1e-9;
    gpu->info = (uf_gpu_info){
        .name = uf_arena_text(&gpu->arena, all.properties.deviceName),
        .software = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .subgroup_size = subgroup.subgroupSize,
        .min_subgroup_size = sized ? sizes.minSubgroupSize : 0,
        .max_subgroup_size = sized ? sizes.maxSubgroupSize : 0,
        .subgroup_operations = subgroup.supportedOperations,
        .max_invocations = limits->maxComputeWorkGroupInvocations,
        .max_push_size = UF_MIN(limits->maxPushConstantsSize, UF_MAX_PUSH),
        .max_bindings = UF_MIN(limits->maxPerStageDescriptorStorageBuffers, UF_MAX_BINDINGS),
        .offset_alignment = limits->minStorageBufferOffsetAlignment,
        .max_binding_size = limits->maxStorageBufferRange,
    };
    memcpy(gpu->info.max_groups, limits->maxComputeWorkGroupCount, sizeof gpu->info.max_groups);
}

// A family without graphics is preferred, as ggml prefers it: the display does not compete there.
static bool choose_family(uf_gpu *gpu, uint32_t *family, uf_error *error)
{
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = MAX_FAMILIES;
    gpu->vk.GetPhysicalDeviceQueueFamilyProperties(gpu->physical, &count, families);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkQueueFlags flags = families[i].queueFlags;
        int rank = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
        if (rank > best) {
            best = rank;
            *family = i;
            gpu->timestamp_bits = families[i].timestampValidBits;
        }
    }
    return best > 0 || uf_fail(error, UF_CANNOT_RUN, "%s has no compute queue", gpu->info.name);
}

static bool create_device(uf_gpu *gpu, const uf_device *recorded, uf_error *error)
{
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue};
    describe(gpu);
    if (!choose_family(gpu, &queue.queueFamilyIndex, error) ||
        !uf_gpu_choose_features(gpu, recorded, &create, error) ||
        !UF_VK(gpu, error, CreateDevice, gpu->physical, &create, NULL, &gpu->device))
        return false;
    gpu->vk.GetDeviceQueue(gpu->device, queue.queueFamilyIndex, 0, &gpu->queue);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = queue.queueFamilyIndex};
    return UF_VK(gpu, error, CreateCommandPool, gpu->device, &pool, NULL, &gpu->pool);
}

uf_gpu *uf_gpu_open(const uf_gpu_setup *setup, uf_error *error)
{
    uf_gpu *gpu = uf_alloc(1, sizeof *gpu);
    uint32_t recorded = setup->recorded ? setup->recorded->api_version : 0;
    gpu->api_version = VK_MAKE_API_VERSION(0, 1, UF_MAX(3, VK_API_VERSION_MINOR(recorded)), 0);
    gpu->staged = setup->staged;
    gpu->swaps = setup->swaps ? setup->swaps : UF_NEW(&gpu->arena, uf_swap, 1);
    if (create_instance(gpu, error) && choose_device(gpu, setup, error) &&
        create_device(gpu, setup->recorded, error))
        return gpu;
    uf_gpu_close(gpu);
    return NULL;
}

void uf_gpu_close(uf_gpu *gpu)
{
    if (!gpu)
        return;
    if (gpu->device) {
        uf_gpu_wait(gpu, &(uf_error){0});
        uf_gpu_free_buffers(gpu);
        uf_gpu_free_pipelines(gpu);
        gpu->vk.DestroyCommandPool(gpu->device, gpu->pool, NULL);
        gpu->vk.DestroyDevice(gpu->device, NULL);
    }
    if (gpu->instance)
        gpu->vk.DestroyInstance(gpu->instance, NULL);
    uf_arena_free(&gpu->arena);
    free(gpu);
}

const uf_gpu_info *uf_gpu_describe(const uf_gpu *gpu)
{
    return &gpu->info;
}

// Decides which features and extensions a device is created with.
#include "core/trace/features.h"
#include "replay/engines/gpu/internal.h"

#include <string.h>

// Every feature structure is this header and then VkBool32 members, none more than these.
enum { MAX_MEMBERS = 128 };
typedef struct block {
    VkStructureType type;
    void *next;
    VkBool32 members[MAX_MEMBERS];
} block;

typedef struct feature {
    VkStructureType type;
    uint32_t member;
    const char *name;
    bool ours; // enabled for our own kernels
} feature;

#define ROW(type, structure, path, name, ours)                                                     \
    {                                                                                              \
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type,                                                  \
            (offsetof(structure, path) - offsetof(block, members)) / sizeof(VkBool32), #name, ours \
    }
#define V10(name, ours) ROW(FEATURES_2, VkPhysicalDeviceFeatures2, features.name, name, ours)
#define V11(name, ours) ROW(VULKAN_1_1_FEATURES, VkPhysicalDeviceVulkan11Features, name, name, ours)
#define V12(name, ours) ROW(VULKAN_1_2_FEATURES, VkPhysicalDeviceVulkan12Features, name, name, ours)
#define V13(name, ours) ROW(VULKAN_1_3_FEATURES, VkPhysicalDeviceVulkan13Features, name, name, ours)

// The core features that a compute shader on storage buffers can depend on. ggml enables all that
// its device has, so a trace lists many others, and lacking one of those changes nothing.
static const feature features[] = {
    V10(robustBufferAccess, false),
    V10(shaderFloat64, false),
    V10(shaderInt64, true),
    V10(shaderInt16, true),
    V10(shaderStorageBufferArrayDynamicIndexing, true),
    V11(storageBuffer16BitAccess, true),
    V11(uniformAndStorageBuffer16BitAccess, false),
    V12(storageBuffer8BitAccess, true),
    V12(uniformAndStorageBuffer8BitAccess, false),
    V12(shaderFloat16, true),
    V12(shaderInt8, true),
    V12(scalarBlockLayout, true),
    V12(shaderSubgroupExtendedTypes, true),
    V12(vulkanMemoryModel, false),
    V13(subgroupSizeControl, true),
    V13(computeFullSubgroups, true),
    V13(shaderIntegerDotProduct, true),
    V13(maintenance4, true),
};

// Extensions that change no result.
static const char *const optional_extensions[] = {
    "VK_AMD_shader_core_properties2",
    "VK_EXT_device_fault",
    "VK_EXT_external_memory_host",
    "VK_EXT_memory_budget",
    "VK_EXT_memory_priority",
    "VK_EXT_pipeline_robustness",
    "VK_KHR_external_semaphore_fd",
    "VK_KHR_internally_synchronized_queues",
    "VK_KHR_pipeline_executable_properties",
    "VK_KHR_portability_subset",
    "VK_NV_shader_sm_builtins",
};

// Structures that are newer than some headers.
enum { VULKAN_1_4 = 55, SYNCHRONIZED_QUEUES = 1000504000, INDEXING_64 = 1000627000 };
enum { VULKAN_1_4_PIPELINE_ROBUSTNESS = 18 }; // a member

// Whether a structure's members change no result.
static bool is_optional(uint32_t type)
{
    return type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FAULT_FEATURES_EXT ||
           type == SYNCHRONIZED_QUEUES;
}

static const feature *find_feature(VkStructureType type, size_t member)
{
    for (size_t i = 0; i < UF_COUNT(features); i++)
        if (features[i].type == type && features[i].member == member)
            return &features[i];
    return NULL;
}

static bool is_core(VkStructureType type)
{
    bool core = (int)type == VULKAN_1_4;
    for (size_t i = 0; i < UF_COUNT(features); i++)
        core |= features[i].type == type;
    return core;
}

static bool is_optional_extension(const char *extension)
{
    for (size_t i = 0; i < UF_COUNT(optional_extensions); i++)
        if (strcmp(optional_extensions[i], extension) == 0)
            return true;
    return false;
}

static block *supported(uf_gpu *gpu, VkStructureType type)
{
    block *asked = UF_NEW(&gpu->arena, block, 1);
    asked->type = type;
    VkPhysicalDeviceFeatures2 head = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                      .pNext = asked};
    gpu->vk.GetPhysicalDeviceFeatures2(gpu->physical, type == head.sType ? (void *)asked : &head);
    return asked;
}

static void chain(VkDeviceCreateInfo *create, block *enabled)
{
    // A structure that the device does not know comes back empty, and must not be passed on.
    bool any = false;
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        any |= enabled->members[i];
    if (any) {
        enabled->next = (void *)create->pNext;
        create->pNext = enabled;
    }
}

static void enable_builtin_features(uf_gpu *gpu, VkDeviceCreateInfo *create)
{
    for (size_t i = 0; i < UF_COUNT(features); i++) {
        if (i > 0 && features[i].type == features[i - 1].type)
            continue;
        block *enabled = supported(gpu, features[i].type);
        for (size_t m = 0; m < MAX_MEMBERS; m++) {
            const feature *known = find_feature(enabled->type, m);
            enabled->members[m] &= known && known->ours;
        }
        chain(create, enabled);
    }
}

static bool choose_extensions(uf_gpu *gpu, const uf_device *recorded, VkDeviceCreateInfo *create,
                              uf_error *error)
{
    uint32_t count = 0;
    if (!UF_VK(gpu, error, EnumerateDeviceExtensionProperties, gpu->physical, NULL, &count, NULL))
        return false;
    VkExtensionProperties *offered = UF_NEW(&gpu->arena, VkExtensionProperties, count);
    if (!UF_VK(gpu, error, EnumerateDeviceExtensionProperties, gpu->physical, NULL, &count,
               offered))
        return false;
    const char **names = UF_NEW(&gpu->arena, const char *, recorded->extension_count);
    create->ppEnabledExtensionNames = names;
    for (uint32_t i = 0; i < recorded->extension_count; i++) {
        const char *name = recorded->extensions[i];
        uint32_t at = 0;
        while (at < count && strcmp(offered[at].extensionName, name) != 0)
            at++;
        if (at < count)
            names[create->enabledExtensionCount++] = name;
        else if (!is_optional_extension(name))
            return uf_fail(error, UF_CANNOT_RUN, "%s lacks the extension %s", gpu->info.name, name);
    }
    return true;
}

static bool choose_block(uf_gpu *gpu, const uf_feature_block *wanted, bool dropped_extension,
                         VkDeviceCreateInfo *create, uf_error *error)
{
    // The driver gets no structure but those that are known to hold nothing but features.
    const uf_feature_info *structure = uf_feature_find(wanted->structure_type);
    if (!structure || !wanted->count)
        return true;
    block *enabled = supported(gpu, (VkStructureType)wanted->structure_type);
    bool offered = false;
    for (size_t m = 0; m < MAX_MEMBERS; m++)
        offered |= enabled->members[m];
    bool needed =
        !is_core(enabled->type) && !is_optional(enabled->type) && (offered || !dropped_extension);
    for (size_t m = 0; m < MAX_MEMBERS; m++) {
        bool want = m < wanted->count && wanted->values[m];
        const feature *known = find_feature(enabled->type, m);
        if (want && !enabled->members[m] && known)
            return uf_fail(error, UF_CANNOT_RUN, "%s lacks the feature %s", gpu->info.name,
                           known->name);
        if (want && !enabled->members[m] && needed)
            return uf_fail(error, UF_CANNOT_RUN, "%s lacks feature %zu of VkPhysicalDevice%s",
                           gpu->info.name, m, structure->name);
        enabled->members[m] &= want;
    }
    chain(create, enabled);
    return true;
}

static bool is_enabled(const VkDeviceCreateInfo *create, const char *name)
{
    for (const block *b = create->pNext; b; b = b->next)
        for (size_t i = 0; i < UF_COUNT(features); i++)
            if (features[i].type == b->type && strcmp(features[i].name, name) == 0)
                return b->members[features[i].member];
    return false;
}

static bool has_member(const VkDeviceCreateInfo *create, uint32_t type, size_t member)
{
    const block *b = create->pNext;
    while (b && b->type != type)
        b = b->next;
    return b && b->members[member];
}

static void describe_recorded(uf_gpu_info *info, const VkDeviceCreateInfo *create)
{
    const feature addresses = V12(bufferDeviceAddress, false);
    info->addresses =
        has_member(create, addresses.type, addresses.member) ||
        has_member(create, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, 0);
    info->pipeline_robustness =
        has_member(create, VULKAN_1_4, VULKAN_1_4_PIPELINE_ROBUSTNESS) ||
        has_member(create, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES_EXT, 0);
    info->indexing64 = has_member(create, INDEXING_64, 0);
}

bool uf_gpu_choose_features(uf_gpu *gpu, const uf_device *recorded, VkDeviceCreateInfo *create,
                            uf_error *error)
{
    uf_gpu_info *info = &gpu->info;
    if (recorded) {
        if (!choose_extensions(gpu, recorded, create, error))
            return false;
        bool dropped = create->enabledExtensionCount < recorded->extension_count;
        for (uint32_t i = 0; i < recorded->feature_count; i++)
            if (!choose_block(gpu, &recorded->features[i], dropped, create, error))
                return false;
        describe_recorded(info, create);
    } else {
        enable_builtin_features(gpu, create);
        if (!is_enabled(create, "subgroupSizeControl"))
            info->min_subgroup_size = info->max_subgroup_size = 0;
    }
    info->storage16 = is_enabled(create, "storageBuffer16BitAccess");
    return true;
}

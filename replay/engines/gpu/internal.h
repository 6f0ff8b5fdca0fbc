// What the files of the executor share.
#ifndef UF_GPU_INTERNAL_H
#define UF_GPU_INTERNAL_H

#include "core/base/containers.h"
#include "replay/engines/gpu/gpu.h"

// The loader is opened at run time: a ggml build in the same process may bring its own.
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define UF_VULKAN_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(QueueWaitIdle) \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) X(GetBufferDeviceAddress) \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline) \
    X(CreatePipelineLayout) X(DestroyPipelineLayout) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) \
    X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) \
    X(UpdateDescriptorSets) X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline) X(CmdBindDescriptorSets) \
    X(CmdPushConstants) X(CmdDispatch) X(CmdCopyBuffer) X(CmdFillBuffer) X(CmdPipelineBarrier) \
    X(CmdResetQueryPool) X(CmdWriteTimestamp)
// clang-format on

typedef struct uf_gpu_buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    uint64_t size, address; // the address is 0 on a device without them
    uint8_t *mapped;        // NULL if its bytes travel through the staging buffer
} uf_gpu_buffer;

typedef struct uf_gpu_kernel {
    VkPipeline handle;
    VkPipelineLayout layout;
    VkDescriptorSetLayout set_layout;
    const char *name;
    uint32_t slots; // bindings that the shader declares: one more than the highest
} uf_gpu_kernel;

struct uf_gpu {
    struct {
#define X(name) PFN_vk##name name;
        UF_VULKAN_FUNCTIONS(X)
#undef X
        PFN_vkSetDebugUtilsObjectNameEXT SetDebugUtilsObjectNameEXT; // may be NULL
    } vk;
    uf_arena arena;
    uf_gpu_info info;
    uint32_t api_version;
    double tick; // seconds per timestamp unit
    uint32_t timestamp_bits;
    bool staged, busy;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkPhysicalDeviceMemoryProperties memory;
    struct {
        uint32_t key;
        uf_gpu_buffer value;
    } * buffers;
    uint64_t releases; // a plan that was recorded before the last one is recorded again
    uf_gpu_buffer staging, dummy;
    uf_gpu_kernel *kernels; // stb_ds array; a pipeline's id is its index + 1
    uf_swap *swaps;
};

// Every Vulkan call that has a result goes through this.
#define UF_VK(gpu, error, function, ...)                                                           \
    uf_vk_result((gpu)->vk.function(__VA_ARGS__), "vk" #function, error)
bool uf_vk_result(VkResult result, const char *function, uf_error *error);

// Fills the features and extensions of `create`, in the gpu's arena, and the features in its info.
bool uf_gpu_choose_features(uf_gpu *gpu, const uf_device *recorded, VkDeviceCreateInfo *create,
                            uf_error *error);

// The live buffer that holds all of `range`, or NULL.
const uf_gpu_buffer *uf_gpu_find(uf_gpu *gpu, uf_range range, uf_error *error);
// What is bound where a dispatch names no memory, or NULL.
const uf_gpu_buffer *uf_gpu_dummy(uf_gpu *gpu, uf_error *error);
void uf_gpu_free_buffers(uf_gpu *gpu);
void uf_gpu_free_pipelines(uf_gpu *gpu);

// A command buffer starts after all earlier work, and ends with its writes visible to the host.
bool uf_gpu_begin(uf_gpu *gpu, VkCommandBuffer *commands, uf_error *error);
bool uf_gpu_end(uf_gpu *gpu, VkCommandBuffer commands, uf_error *error);
bool uf_gpu_enqueue(uf_gpu *gpu, VkCommandBuffer commands, uf_error *error);

#endif

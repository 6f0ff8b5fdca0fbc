// The Vulkan layer of the end-to-end tests. It lies below ours, and shares no code with it.
#ifndef UF_TESTS_LAYER_H
#define UF_TESTS_LAYER_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) X(EnumeratePhysicalDevices) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceQueueFamilyProperties2)
#define DEVICE_FUNCTIONS(X) \
    X(GetFenceStatus) X(GetDeviceQueue) X(GetDeviceQueue2) X(CreateCommandPool) \
    X(QueueSubmit) X(QueueSubmit2) X(QueueWaitIdle) \
    X(CreateBuffer) X(DestroyBuffer) X(CreateShaderModule) X(CreateComputePipelines) \
    X(UpdateDescriptorSets) \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch)
// clang-format on

// Every instance and device of a test has the same layers and the same driver below this one.
extern struct functions {
#define X(name) _Atomic(PFN_vk##name) name;
    INSTANCE_FUNCTIONS(X)
    DEVICE_FUNCTIONS(X)
#undef X
} next;

// A list of these ends with an empty one.
typedef struct hook {
    const char *name;
    PFN_vkVoidFunction function;
} hook;

// Does not compile if the function has another type than Vulkan's.
#define HOOK(name, own)                                                                            \
    {                                                                                              \
        "vk" #name, (PFN_vkVoidFunction) _Generic(own, PFN_vk##name : own)                         \
    }

// Each part gives its hooks, or NULL if the environment does not ask for it.
const hook *patience_hooks(void);
const hook *hardware_hooks(void);
const hook *witness_hooks(void);
const hook *fragile_hooks(void);

#endif

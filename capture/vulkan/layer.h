// The Vulkan layer. It passes the program's calls on unchanged, and tells the recorder what is
// submitted. Maps are guarded by REC_LOCKED. What is called for every dispatch uses tables, without
// the lock: Vulkan has the program keep other threads away from a command buffer or a set that it
// changes.
#ifndef UF_CAPTURE_LAYER_H
#define UF_CAPTURE_LAYER_H

#include "capture/recorder/recorder.h"
#include "capture/recorder/table.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// The device functions that we intercept. One that began as an extension is also found under its
// name with KHR.
// clang-format off
#define LAYER_FUNCTIONS(X) \
    X(DestroyDevice) X(SetDebugUtilsObjectNameEXT) \
    X(CreateBuffer) X(DestroyBuffer) X(CreateShaderModule) X(DestroyShaderModule) \
    X(GetBufferDeviceAddress) X(CreateComputePipelines) X(DestroyPipeline) \
    X(AllocateDescriptorSets) X(FreeDescriptorSets) X(ResetDescriptorPool) \
    X(DestroyDescriptorPool) X(UpdateDescriptorSets) X(CreateDescriptorUpdateTemplate) \
    X(AllocateCommandBuffers) X(FreeCommandBuffers) X(DestroyCommandPool) X(BeginCommandBuffer) \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushDescriptorSetKHR) X(CmdPushConstants) \
    X(CmdDispatch) X(CmdDispatchIndirect) X(CmdDispatchBase) X(CmdExecuteCommands) \
    X(CmdCopyBuffer) X(CmdCopyBuffer2) X(CmdFillBuffer) X(CmdUpdateBuffer) \
    X(CmdPipelineBarrier) X(CmdPipelineBarrier2) X(CmdWaitEvents) X(CmdWaitEvents2) \
    X(QueueSubmit) X(QueueSubmit2) X(QueueWaitIdle) X(DeviceWaitIdle) \
    X(WaitForFences) X(GetFenceStatus) X(ResetFences) X(DestroyFence) \
    X(WaitSemaphores) X(GetSemaphoreCounterValue) X(DestroySemaphore)
// clang-format on

// Gives the hook of each function its exact type.
#define X(name) extern __typeof__(*(PFN_vk##name)0) layer_##name;
LAYER_FUNCTIONS(X)
#undef X

typedef struct layer_buffer {
    rec_entry entry;
    uint32_t id;
    uint64_t size, address; // the address is 0 until the program asks for it
} layer_buffer;

typedef struct layer_pipeline {
    rec_entry entry;
    uint32_t id, declared; // a bit per binding
    uint32_t pushed_addresses;
} layer_pipeline;

typedef struct layer_bindings {
    rec_entry entry;
    VkDescriptorPool pool;
    _Atomic(struct layer_bindings *) follower; // the set that was last used after this one
    uint32_t bound, fresh; // a bit per binding: written at all; in the latest round of updates
    bool used;             // by a dispatch, so the next update starts a round
    VkDescriptorBufferInfo ranges[UF_MAX_BINDINGS];
} layer_bindings;

typedef struct layer_commands layer_commands;

typedef struct layer_device {
    PFN_vkGetDeviceProcAddr GetDeviceProcAddr;
#define X(name) PFN_vk##name name;
    LAYER_FUNCTIONS(X)
#undef X
    bool is_cpu;
    _Atomic(struct layer_late_buffer *) late_buffers;
    uint32_t id;
    uint64_t destroyed; // buffers and pipelines: their handles may now mean others
    rec_table buffers, pipelines, sets, command_buffers;
    struct {
        VkShaderModule key;
        void *code;
        size_t size;
    } * modules;
    struct layer_queue *queues;
    struct layer_fence *fences;
    struct layer_semaphore *semaphores;
} layer_device;

// The device of a VkDevice, VkQueue or VkCommandBuffer. Needs no lock.
layer_device *layer_device_of(const void *handle);
// The recorder's id for a VkBuffer of any device, or 0.
uint32_t layer_buffer_id(uint64_t handle);
// The first structure of a type in a pNext chain, or NULL.
const void *layer_find_in_chain(const void *chain, VkStructureType type);

// These two need no lock.
layer_bindings *layer_find_set(layer_device *device, VkDescriptorSet handle);
void layer_write_bindings(layer_bindings *bindings, const VkWriteDescriptorSet *write);
// Resolves the handle, and VK_WHOLE_SIZE.
uf_range layer_range(const layer_device *device, VkDescriptorBufferInfo range);
// Turns the device addresses among a dispatch's push constants into places in buffers.
void layer_resolve_addresses(const layer_device *device, const layer_pipeline *pipeline,
                             uf_command *dispatch, uf_arena *arena);

// Adds what a command buffer holds to `joined`, which starts as zero. One list is joined at a time.
void layer_join_commands(layer_device *device, VkCommandBuffer handle, rec_commands *joined);

// What takes the place of a function that labels a queue, also when nothing is recorded; or NULL.
PFN_vkVoidFunction layer_label_hook(const char *name);

// These take the place of the driver's function, also when nothing is recorded. They need no lock.
void layer_destroy_buffer(layer_device *device, VkDevice handle, VkBuffer buffer,
                          const VkAllocationCallbacks *allocator);
void layer_destroy_late_buffers(layer_device *device, VkDevice handle);

// Each releases one part's share of a device.
void layer_free_objects(layer_device *device);
void layer_free_commands(layer_device *device);
void layer_free_queues(layer_device *device);

#endif

// Appends what reaches the driver to the file TEST_LAYER_LOG: a line for each dispatch, and one for
// each label on a queue. No handle appears, so two runs that do the same have the same log.
#include "layer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BINDINGS = 32, MAX_PUSH = 256 };

// A buffer, a shader, a pipeline, a descriptor set or a command buffer.
typedef struct object {
    struct object *older;
    const void *handle;
    uint64_t hash, size;
    int number; // of a buffer, in the order in which dispatches first use them
    VkDescriptorBufferInfo bindings[MAX_BINDINGS];
    uint32_t binding_count, push_size;
    const struct object *pipeline, *set;
    uint8_t push[MAX_PUSH];
} object;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(object *) newest;

// It hides any older object with this handle.
static object *create(const void *handle)
{
    object *made = calloc(1, sizeof *made);
    if (!made)
        abort();
    made->handle = handle;
    pthread_mutex_lock(&lock);
    made->older = newest;
    newest = made;
    pthread_mutex_unlock(&lock);
    return made;
}

static object *find(const void *handle)
{
    for (object *each = newest; each; each = each->older)
        if (each->handle == handle)
            return each;
    return create(handle);
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

static FILE *begin_line(void)
{
    pthread_mutex_lock(&lock);
    static FILE *file;
    const char *path = getenv("TEST_LAYER_LOG");
    if (!file && (!path || !(file = fopen(path, "a"))))
        abort();
    return file;
}

static void end_line(FILE *file)
{
    fputc('\n', file);
    fflush(file);
    pthread_mutex_unlock(&lock);
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkBuffer *buffer)
{
    VkResult result = next.CreateBuffer(device, info, allocator, buffer);
    if (result == VK_SUCCESS)
        create(*buffer)->size = info->size;
    return result;
}

static VkResult create_shader(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *shader)
{
    VkResult result = next.CreateShaderModule(device, info, allocator, shader);
    if (result == VK_SUCCESS)
        create(*shader)->hash = mix(1, info->pCode, info->codeSize);
    return result;
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *pipelines)
{
    VkResult result =
        next.CreateComputePipelines(device, cache, count, infos, allocator, pipelines);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        const VkSpecializationInfo *constants = infos[i].stage.pSpecializationInfo;
        uint64_t hash = find(infos[i].stage.module)->hash;
        create(pipelines[i])->hash =
            constants ? mix(hash, constants->pData, constants->dataSize) : hash;
    }
    return result;
}

// ggml fills a set with one write.
static void update_sets(VkDevice device, uint32_t count, const VkWriteDescriptorSet *writes,
                        uint32_t copy_count, const VkCopyDescriptorSet *copies)
{
    for (const VkWriteDescriptorSet *write = writes; write < writes + count; write++) {
        if (write->dstBinding != 0 || write->descriptorCount > MAX_BINDINGS)
            abort();
        object *set = find(write->dstSet);
        set->binding_count = write->descriptorCount;
        memcpy(set->bindings, write->pBufferInfo, set->binding_count * sizeof *set->bindings);
    }
    next.UpdateDescriptorSets(device, count, writes, copy_count, copies);
}

static void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline)
{
    find(commands)->pipeline = find(pipeline);
    next.CmdBindPipeline(commands, point, pipeline);
}

static void bind_sets(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipelineLayout layout,
                      uint32_t first, uint32_t count, const VkDescriptorSet *sets,
                      uint32_t offset_count, const uint32_t *offsets)
{
    find(commands)->set = find(sets[0]);
    next.CmdBindDescriptorSets(commands, point, layout, first, count, sets, offset_count, offsets);
}

static void push(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                 uint32_t offset, uint32_t size, const void *values)
{
    object *state = find(commands);
    state->push_size = offset + size;
    if (state->push_size > MAX_PUSH)
        abort();
    memcpy(state->push + offset, values, size);
    next.CmdPushConstants(commands, layout, stages, offset, size, values);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    static int buffers_used;
    const object *state = find(commands);
    if (!state->pipeline || !state->set)
        abort();
    FILE *file = begin_line();
    fprintf(file, "dispatch %016" PRIx64 " groups %u,%u,%u push ", state->pipeline->hash, x, y, z);
    for (uint32_t i = 0; i < state->push_size; i++)
        fprintf(file, "%02x", state->push[i]);
    for (uint32_t i = 0; i < state->set->binding_count; i++) {
        VkDescriptorBufferInfo binding = state->set->bindings[i];
        object *buffer = find(binding.buffer);
        buffer->number = buffer->number ? buffer->number : ++buffers_used;
        fprintf(file, " buffer%d[%" PRIu64 "]@%" PRIu64 "+%" PRIu64, buffer->number, buffer->size,
                binding.offset, binding.range);
    }
    end_line(file);
    next.CmdDispatch(commands, x, y, z);
}

static void begin_label(VkQueue queue, const VkDebugUtilsLabelEXT *label)
{
    (void)queue;
    FILE *file = begin_line();
    fprintf(file, "label %s", label->pLabelName);
    end_line(file);
}

// Like its beginning, it stops here.
static void end_label(VkQueue queue)
{
    (void)queue;
}

const hook *witness_hooks(void)
{
    static const hook hooks[] = {HOOK(CreateBuffer, create_buffer),
                                 HOOK(CreateShaderModule, create_shader),
                                 HOOK(CreateComputePipelines, create_pipelines),
                                 HOOK(UpdateDescriptorSets, update_sets),
                                 HOOK(CmdBindPipeline, bind_pipeline),
                                 HOOK(CmdBindDescriptorSets, bind_sets),
                                 HOOK(CmdPushConstants, push),
                                 HOOK(CmdDispatch, dispatch),
                                 HOOK(QueueBeginDebugUtilsLabelEXT, begin_label),
                                 HOOK(QueueEndDebugUtilsLabelEXT, end_label),
                                 {0}};
    return getenv("TEST_LAYER_LOG") ? hooks : NULL;
}

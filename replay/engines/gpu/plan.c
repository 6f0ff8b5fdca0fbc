// Turns lists of commands into command buffers, runs them and times them.
#include "replay/engines/gpu/internal.h"

#include <inttypes.h>
#include <string.h>

#define WORKING_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

struct uf_plan {
    uf_gpu *gpu;
    uf_arena arena;
    uf_command *commands;
    size_t count;
    uf_timestamps timestamp_mode;
    uint64_t releases; // the gpu's, when the command buffer was recorded
    bool submitted;
    VkCommandBuffer recorded;
    VkDescriptorPool descriptors;
    VkQueryPool queries; // the start, then the end of the plan or of every command
};

uf_command uf_full_barrier(void)
{
    return (uf_command){.kind = UF_COMMAND_BARRIER,
                        .barrier = {WORKING_STAGES, WORKING_STAGES, WRITES, READS | WRITES}};
}

static void record_memory_barrier(uf_gpu *gpu, VkCommandBuffer into, uf_command command)
{
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, command.barrier.source_access,
                              command.barrier.target_access};
    gpu->vk.CmdPipelineBarrier(into, command.barrier.source_stages, command.barrier.target_stages,
                               0, 1, &memory, 0, NULL, 0, NULL);
}

bool uf_gpu_begin(uf_gpu *gpu, VkCommandBuffer *commands, uf_error *error)
{
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = gpu->pool,
                                           .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    if (!UF_VK(gpu, error, AllocateCommandBuffers, gpu->device, &request, commands) ||
        !UF_VK(gpu, error, BeginCommandBuffer, *commands, &begin))
        return false;
    record_memory_barrier(gpu, *commands, uf_full_barrier());
    return true;
}

bool uf_gpu_end(uf_gpu *gpu, VkCommandBuffer commands, uf_error *error)
{
    uf_command to_host = {
        .barrier = {WORKING_STAGES, VK_PIPELINE_STAGE_HOST_BIT, WRITES, VK_ACCESS_HOST_READ_BIT}};
    record_memory_barrier(gpu, commands, to_host);
    return UF_VK(gpu, error, EndCommandBuffer, commands);
}

bool uf_gpu_enqueue(uf_gpu *gpu, VkCommandBuffer commands, uf_error *error)
{
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &commands};
    gpu->busy = true;
    return UF_VK(gpu, error, QueueSubmit, gpu->queue, 1, &submit, VK_NULL_HANDLE);
}

bool uf_gpu_wait(uf_gpu *gpu, uf_error *error)
{
    if (gpu->busy && !UF_VK(gpu, error, QueueWaitIdle, gpu->queue))
        return false;
    gpu->busy = false;
    return true;
}

bool uf_gpu_check_limits(const uf_gpu *gpu, const uf_command *dispatch, uf_error *error)
{
    const uf_gpu_info *info = &gpu->info;
    if (dispatch->push_size > info->max_push_size || dispatch->push_size % 4)
        return uf_fail(error, UF_CANNOT_RUN,
                       "%u bytes of push constants do not suit maxPushConstantsSize (%u)",
                       dispatch->push_size, info->max_push_size);
    if (dispatch->address_count && !info->addresses)
        return uf_fail(error, UF_CANNOT_RUN, "it needs the feature bufferDeviceAddress");
    for (int axis = 0; axis < 3; axis++)
        if (dispatch->groups[axis] > info->max_groups[axis])
            return uf_fail(error, UF_CANNOT_RUN,
                           "%u workgroups exceed maxComputeWorkGroupCount (%u)",
                           dispatch->groups[axis], info->max_groups[axis]);
    for (uint32_t i = 0; i < dispatch->range_count; i++) {
        uf_range range = dispatch->ranges[i];
        if (range.size && range.offset % info->offset_alignment)
            return uf_fail(error, UF_CANNOT_RUN,
                           "offset %" PRIu64 " breaks minStorageBufferOffsetAlignment (%" PRIu64
                           ")",
                           range.offset, info->offset_alignment);
        if (range.size > info->max_binding_size && !info->indexing64)
            return uf_fail(error, UF_CANNOT_RUN,
                           "%" PRIu64 " bytes exceed maxStorageBufferRange (%" PRIu64 ")",
                           range.size, info->max_binding_size);
    }
    return true;
}

static bool describe_binding(uf_gpu *gpu, uf_range range, VkDescriptorBufferInfo *binding,
                             uf_error *error)
{
    if (!range.buffer || !range.size) {
        const uf_gpu_buffer *dummy = uf_gpu_dummy(gpu, error);
        *binding = (VkDescriptorBufferInfo){dummy ? dummy->handle : NULL, 0, VK_WHOLE_SIZE};
        return dummy;
    }
    const uf_gpu_buffer *buffer = uf_gpu_find(gpu, range, error);
    if (!buffer)
        return false;
    *binding = (VkDescriptorBufferInfo){buffer->handle, range.offset, range.size};
    return true;
}

static const uf_gpu_kernel *kernel_of(const uf_gpu *gpu, const uf_command *command)
{
    bool known = command->kind == UF_COMMAND_DISPATCH && command->pipeline > 0 &&
                 command->pipeline <= arrlenu(gpu->kernels);
    return known ? &gpu->kernels[command->pipeline - 1] : NULL;
}

static bool bind(uf_plan *plan, const uf_command *command, const uf_gpu_kernel *kernel,
                 uf_error *error)
{
    uf_gpu *gpu = plan->gpu;
    VkDescriptorBufferInfo bindings[UF_MAX_BINDINGS];
    for (uint32_t i = 0; i < kernel->slots; i++)
        if (!describe_binding(gpu, i < command->range_count ? command->ranges[i] : (uf_range){0},
                              &bindings[i], error))
            return uf_fail(error, error->status, "binding %u: %s", i, error->message);
    VkDescriptorSetAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = plan->descriptors,
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &kernel->set_layout};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .descriptorCount = kernel->slots,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = bindings};
    if (!UF_VK(gpu, error, AllocateDescriptorSets, gpu->device, &request, &write.dstSet))
        return false;
    gpu->vk.UpdateDescriptorSets(gpu->device, kernel->slots > 0, &write, 0, NULL);
    gpu->vk.CmdBindPipeline(plan->recorded, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->handle);
    gpu->vk.CmdBindDescriptorSets(plan->recorded, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0,
                                  1, &write.dstSet, 0, NULL);
    return true;
}

// Fills `push` with the push constants, and the addresses that our buffers have among them.
static bool relocate(uf_gpu *gpu, const uf_command *command, uint64_t *push, uf_error *error)
{
    if (command->push_size)
        memcpy(push, command->push, command->push_size);
    for (uint32_t i = 0; i < command->address_count; i++) {
        uf_address address = command->addresses[i];
        uf_range bound = command->ranges[address.binding];
        uf_range place = {bound.buffer, bound.offset + address.distance, 1};
        const uf_gpu_buffer *buffer = uf_gpu_find(gpu, place, error);
        if (!buffer)
            return uf_fail(error, error->status, "a device address: %s", error->message);
        push[address.word] = buffer->address + place.offset;
    }
    return true;
}

static bool record_dispatch(uf_plan *plan, const uf_command *command, uf_error *error)
{
    uf_gpu *gpu = plan->gpu;
    const uf_gpu_kernel *kernel = kernel_of(gpu, command);
    if (!kernel)
        return uf_fail(error, UF_CANNOT_RUN, "there is no pipeline %u", command->pipeline);
    uint64_t push[UF_MAX_ADDRESSES];
    if (!uf_gpu_check_limits(gpu, command, error) || !relocate(gpu, command, push, error) ||
        !bind(plan, command, kernel, error))
        return false;
    if (command->push_size)
        gpu->vk.CmdPushConstants(plan->recorded, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 command->push_size, push);
    gpu->vk.CmdDispatch(plan->recorded, command->groups[0], command->groups[1], command->groups[2]);
    return true;
}

static bool record_copy(uf_plan *plan, const uf_command *command, uf_error *error)
{
    if (command->range_count != 2 || command->ranges[0].size != command->ranges[1].size)
        return uf_fail(error, UF_CANNOT_RUN, "a copy needs two ranges of one size");
    uf_range from = command->ranges[0], to = command->ranges[1];
    const uf_gpu_buffer *source = uf_gpu_find(plan->gpu, from, error);
    const uf_gpu_buffer *target = source ? uf_gpu_find(plan->gpu, to, error) : NULL;
    if (target && to.size)
        plan->gpu->vk.CmdCopyBuffer(plan->recorded, source->handle, target->handle, 1,
                                    &(VkBufferCopy){from.offset, to.offset, to.size});
    return target;
}

static bool record_fill(uf_plan *plan, const uf_command *command, uf_error *error)
{
    if (command->range_count != 1 || (command->ranges[0].offset | command->ranges[0].size) % 4)
        return uf_fail(error, UF_CANNOT_RUN, "a fill needs one range of whole words");
    uf_range range = command->ranges[0];
    const uf_gpu_buffer *buffer = uf_gpu_find(plan->gpu, range, error);
    if (buffer && range.size)
        plan->gpu->vk.CmdFillBuffer(plan->recorded, buffer->handle, range.offset, range.size,
                                    command->fill);
    return buffer;
}

static bool record_barrier(uf_plan *plan, const uf_command *command, uf_error *error)
{
    if (!command->range_count)
        record_memory_barrier(plan->gpu, plan->recorded, *command);
    for (uint32_t i = 0; i < command->range_count; i++) {
        uf_range range = command->ranges[i];
        const uf_gpu_buffer *buffer = uf_gpu_find(plan->gpu, range, error);
        if (!buffer)
            return false;
        VkBufferMemoryBarrier limited = {.sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                         .srcAccessMask = command->barrier.source_access,
                                         .dstAccessMask = command->barrier.target_access,
                                         .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                         .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                         .buffer = buffer->handle,
                                         .offset = range.offset,
                                         .size = range.size};
        plan->gpu->vk.CmdPipelineBarrier(plan->recorded, command->barrier.source_stages,
                                         command->barrier.target_stages, 0, 0, NULL, range.size > 0,
                                         &limited, 0, NULL);
    }
    return true;
}

static bool record_command(uf_plan *plan, const uf_command *command, uf_error *error)
{
    switch (command->kind) {
    case UF_COMMAND_DISPATCH:
        return record_dispatch(plan, command, error);
    case UF_COMMAND_COPY:
        return record_copy(plan, command, error);
    case UF_COMMAND_FILL:
        return record_fill(plan, command, error);
    case UF_COMMAND_BARRIER:
        return record_barrier(plan, command, error);
    default:
        return uf_fail(error, UF_CANNOT_RUN, "a command of a kind that is not recorded");
    }
}

// Also false for a barrier in a plan that gives every command one of its own anyway.
static bool has_timestamp(const uf_plan *plan, size_t command)
{
    return plan->timestamp_mode == UF_TIMESTAMPS_EACH &&
           plan->commands[command].kind != UF_COMMAND_BARRIER;
}

static uint32_t timestamp_count(const uf_plan *plan)
{
    uint32_t count = plan->timestamp_mode == UF_TIMESTAMPS_NONE    ? 0
                     : plan->timestamp_mode == UF_TIMESTAMPS_WHOLE ? 2
                                                                   : 1;
    for (size_t i = 0; i < plan->count; i++)
        count += has_timestamp(plan, i);
    return count;
}

static bool create_pools(uf_plan *plan, uf_error *error)
{
    uf_gpu *gpu = plan->gpu;
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    VkDescriptorPoolCreateInfo sets = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &size};
    for (size_t i = 0; i < plan->count; i++) {
        const uf_gpu_kernel *kernel = kernel_of(gpu, &plan->commands[i]);
        sets.maxSets += kernel != NULL;
        size.descriptorCount += kernel ? kernel->slots : 0;
    }
    VkQueryPoolCreateInfo stamps = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                    .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                    .queryCount = timestamp_count(plan)};
    if (stamps.queryCount && !gpu->timestamp_bits)
        return uf_fail(error, UF_CANNOT_RUN, "%s has no timestamps", gpu->info.name);
    return (!sets.maxSets || UF_VK(gpu, error, CreateDescriptorPool, gpu->device, &sets, NULL,
                                   &plan->descriptors)) &&
           (!stamps.queryCount ||
            UF_VK(gpu, error, CreateQueryPool, gpu->device, &stamps, NULL, &plan->queries));
}

static void write_timestamp(const uf_plan *plan, uint32_t index)
{
    plan->gpu->vk.CmdWriteTimestamp(plan->recorded, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                    plan->queries, index);
}

static bool record(uf_plan *plan, uf_error *error)
{
    uf_gpu *gpu = plan->gpu;
    uint32_t stamps = 0;
    if (!create_pools(plan, error) || !uf_gpu_begin(gpu, &plan->recorded, error))
        return false;
    if (plan->queries) {
        gpu->vk.CmdResetQueryPool(plan->recorded, plan->queries, 0, timestamp_count(plan));
        write_timestamp(plan, stamps++);
    }
    for (size_t i = 0; i < plan->count; i++) {
        const uf_command *command = &plan->commands[i];
        const uf_gpu_kernel *kernel = kernel_of(gpu, command);
        if (plan->timestamp_mode == UF_TIMESTAMPS_EACH && !has_timestamp(plan, i))
            continue;
        if (!record_command(plan, command, error))
            return uf_fail(error, error->status, "%s cannot run %s: %s", gpu->info.name,
                           kernel ? kernel->name : "a command", error->message);
        if (has_timestamp(plan, i)) {
            record_memory_barrier(gpu, plan->recorded, uf_full_barrier());
            write_timestamp(plan, stamps++);
        }
    }
    if (plan->timestamp_mode == UF_TIMESTAMPS_WHOLE)
        write_timestamp(plan, stamps);
    if (!uf_gpu_end(gpu, plan->recorded, error))
        return false;
    plan->releases = gpu->releases;
    return true;
}

static void free_recording(uf_plan *plan)
{
    uf_gpu *gpu = plan->gpu;
    if (plan->recorded)
        gpu->vk.FreeCommandBuffers(gpu->device, gpu->pool, 1, &plan->recorded);
    gpu->vk.DestroyDescriptorPool(gpu->device, plan->descriptors, NULL);
    gpu->vk.DestroyQueryPool(gpu->device, plan->queries, NULL);
    plan->recorded = VK_NULL_HANDLE;
    plan->descriptors = VK_NULL_HANDLE;
    plan->queries = VK_NULL_HANDLE;
    plan->submitted = false;
}

uf_plan *uf_plan_prepare(uf_gpu *gpu, const uf_command *commands, size_t count,
                         uf_timestamps timestamp_mode, uf_error *error)
{
    uf_plan *plan = uf_alloc(1, sizeof *plan);
    *plan = (uf_plan){.gpu = gpu, .count = count, .timestamp_mode = timestamp_mode};
    plan->commands = UF_NEW(&plan->arena, uf_command, count);
    for (size_t i = 0; i < count; i++) {
        uf_command *copy = &plan->commands[i];
        *copy = commands[i];
        copy->ranges =
            uf_arena_copy(&plan->arena, copy->ranges, copy->range_count * sizeof(uf_range));
        copy->push = uf_arena_copy(&plan->arena, copy->push, copy->push_size);
        copy->addresses =
            uf_arena_copy(&plan->arena, copy->addresses, copy->address_count * sizeof(uf_address));
    }
    if (record(plan, error))
        return plan;
    uf_plan_free(plan);
    return NULL;
}

void uf_plan_free(uf_plan *plan)
{
    if (!plan)
        return;
    if (plan->submitted)
        uf_gpu_wait(plan->gpu, &(uf_error){0});
    free_recording(plan);
    uf_arena_free(&plan->arena);
    free(plan);
}

bool uf_plan_submit(uf_plan *plan, uf_error *error)
{
    // A command buffer cannot be in the queue twice.
    if (plan->submitted && !uf_gpu_wait(plan->gpu, error))
        return false;
    if (plan->releases != plan->gpu->releases) {
        free_recording(plan);
        if (!record(plan, error))
            return false;
    }
    plan->submitted = true;
    return uf_gpu_enqueue(plan->gpu, plan->recorded, error);
}

bool uf_plan_times(uf_plan *plan, double *whole, double *each, uf_error *error)
{
    uf_gpu *gpu = plan->gpu;
    if (!plan->queries || !plan->submitted)
        return uf_fail(error, UF_CANNOT_RUN, "the plan has not run with timestamps");
    uint32_t count = timestamp_count(plan);
    uint64_t *stamps = uf_alloc(count, sizeof *stamps);
    uint64_t valid = UINT64_MAX >> (64 - gpu->timestamp_bits);
    bool ok = uf_gpu_wait(gpu, error) &&
              UF_VK(gpu, error, GetQueryPoolResults, gpu->device, plan->queries, 0, count,
                    count * sizeof *stamps, stamps, sizeof *stamps,
                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    *whole = (double)((stamps[count - 1] - stamps[0]) & valid) * gpu->tick;
    for (size_t i = 0, at = 0; each && i < plan->count; i++) {
        each[i] = 0;
        if (has_timestamp(plan, i)) {
            each[i] = (double)((stamps[at + 1] - stamps[at]) & valid) * gpu->tick;
            at++;
        }
    }
    free(stamps);
    return ok;
}

bool uf_gpu_run(uf_gpu *gpu, const uf_command *commands, size_t count, uf_error *error)
{
    uf_plan *plan = uf_plan_prepare(gpu, commands, count, UF_TIMESTAMPS_NONE, error);
    bool ok = plan && uf_plan_submit(plan, error) && uf_gpu_wait(gpu, error);
    uf_plan_free(plan);
    return ok;
}

// What goes into command buffers. Commands are packed into words with no padding or pointers, so
// that one hash tells whether a trace has the same list already.
#include "capture/layer/layer.h"
#include "core/base/hash.h"

// A packed command is this, then three words for each range, then the push constants.
typedef struct packed {
    uint32_t kind, range_count, push_size;
    uint32_t values[5]; // pipeline and groups; the fill; or stages and access
} packed;

_Static_assert(sizeof(packed) % sizeof(uint64_t) == 0, "whole words");

struct layer_commands {
    rec_entry entry;
    VkCommandPool pool;
    uint64_t *words;
    size_t word_count, capacity, count;
    const layer_pipeline *pipeline;
    layer_bindings *set; // or NULL, for `pushed`
    layer_bindings pushed;
    uint8_t push[UF_MAX_PUSH];
    uint32_t push_size;
    bool push_used; // by a dispatch, so the next constants start afresh
};

// Runs the statement after it with the `list` of a command buffer.
#define WITH_LIST(device, handle)                                                                  \
    for (layer_commands *list = rec_table_find(&(device)->command_buffers, handle); list;          \
         list = NULL)

static size_t words_for(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static void grow(layer_commands *list, size_t capacity)
{
    REC_LOCKED {
        list->words = uf_realloc(list->words, capacity * sizeof *list->words);
        list->capacity = capacity;
    }
}

// NULL if recording has stopped.
static uint64_t *add_words(layer_commands *list, size_t count)
{
    size_t total = list->word_count + count;
    if (total > list->capacity)
        grow(list, total * 2);
    if (total > list->capacity)
        return NULL;
    list->word_count = total;
    __builtin_prefetch(list->words + UF_MIN(total + 32, list->capacity), 1);
    return list->words + total - count;
}

static void remark(const char *text)
{
    REC_LOCKED
        rec_remark(text);
}

static void append(layer_commands *list, packed head, const uf_range *ranges)
{
    size_t size = words_for(sizeof head) + 3 * (size_t)head.range_count + words_for(head.push_size);
    uint64_t *word = add_words(list, size);
    if (!word)
        return;
    word[size - 1] = 0;
    memcpy(word, &head, sizeof head);
    word += words_for(sizeof head);
    for (uint32_t i = 0; i < head.range_count; i++) {
        *word++ = ranges[i].buffer;
        *word++ = ranges[i].offset;
        *word++ = ranges[i].size;
    }
    if (head.push_size)
        memcpy(word, list->push, head.push_size);
    list->count++;
}

static const uint64_t *unpack(const uint64_t *word, uf_command *command, uf_arena *arena)
{
    packed head;
    memcpy(&head, word, sizeof head);
    word += words_for(sizeof head);
    uf_range *ranges = UF_NEW(arena, uf_range, head.range_count);
    for (uint32_t i = 0; i < head.range_count; i++, word += 3)
        ranges[i] = (uf_range){(uint32_t)word[0], word[1], word[2]};
    *command = (uf_command){.kind = head.kind,
                            .ranges = ranges,
                            .range_count = head.range_count,
                            .push = (const uint8_t *)word,
                            .push_size = head.push_size};
    if (head.kind == UF_COMMAND_DISPATCH) {
        command->pipeline = head.values[0];
        memcpy(command->groups, head.values + 1, sizeof command->groups);
    } else if (head.kind == UF_COMMAND_FILL) {
        command->fill = head.values[0];
    } else if (head.kind == UF_COMMAND_BARRIER) {
        memcpy(&command->barrier, head.values, sizeof command->barrier);
    }
    return word + words_for(head.push_size);
}

static const layer_commands **joined_lists;

static uf_command *list_joined(void *context, uf_arena *arena)
{
    uf_command *commands = UF_NEW(arena, uf_command, ((const rec_commands *)context)->count);
    uf_command *next = commands;
    for (size_t i = 0; i < arrlenu(joined_lists); i++) {
        const uint64_t *word = joined_lists[i]->words;
        for (size_t n = 0; n < joined_lists[i]->count; n++)
            word = unpack(word, next++, arena);
    }
    return commands;
}

void layer_join_commands(layer_device *device, VkCommandBuffer handle, rec_commands *joined)
{
    if (!joined->list)
        arrclear(joined_lists);
    joined->list = list_joined;
    joined->context = joined;
    const layer_commands *list = rec_table_find(&device->command_buffers, handle);
    if (!list || list->count == 0)
        return;
    arrput(joined_lists, list);
    joined->count += list->count;
    joined->hash = uf_hash_more(joined->hash, list->words, list->word_count * sizeof(uint64_t));
}

static void empty(layer_commands *list)
{
    list->word_count = list->count = list->push_size = 0;
    list->pipeline = NULL;
    list->set = NULL;
    list->pushed.bound = list->pushed.fresh = 0;
}

static void forget(layer_commands *list)
{
    empty(list);
    free(list->words);
    list->words = NULL;
    list->capacity = 0;
    rec_table_drop(list);
}

// For no pool, all command buffers.
static void forget_pool(layer_device *device, VkCommandPool pool)
{
    const rec_table *table = &device->command_buffers;
    for (layer_commands *list = rec_table_next(table, NULL), *next; list; list = next) {
        next = rec_table_next(table, list);
        if (!pool || list->pool == pool)
            forget(list);
    }
}

void layer_free_commands(layer_device *device)
{
    forget_pool(device, VK_NULL_HANDLE);
}

VkResult layer_AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                                      VkCommandBuffer *buffers)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->AllocateCommandBuffers(handle, info, buffers);
    REC_LOCKED
        for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++) {
            layer_commands *list =
                rec_table_take(&device->command_buffers, buffers[i], sizeof *list);
            list->pool = info->commandPool;
        }
    return result;
}

void layer_FreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                              const VkCommandBuffer *buffers)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED
        for (uint32_t i = 0; i < count; i++)
            WITH_LIST(device, buffers[i])
                forget(list);
    device->FreeCommandBuffers(handle, pool, count, buffers);
}

void layer_DestroyCommandPool(VkDevice handle, VkCommandPool pool,
                              const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    if (pool)
        REC_LOCKED
            forget_pool(device, pool);
    device->DestroyCommandPool(handle, pool, allocator);
}

// Every kind of reset is followed by this before the buffer can be submitted again.
VkResult layer_BeginCommandBuffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        empty(list);
    return device->BeginCommandBuffer(handle, info);
}

void layer_CmdBindPipeline(VkCommandBuffer handle, VkPipelineBindPoint point, VkPipeline pipeline)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        if (point == VK_PIPELINE_BIND_POINT_COMPUTE)
            list->pipeline = rec_table_find(&device->pipelines, pipeline);
    device->CmdBindPipeline(handle, point, pipeline);
}

void layer_CmdBindDescriptorSets(VkCommandBuffer handle, VkPipelineBindPoint point,
                                 VkPipelineLayout layout, uint32_t first, uint32_t count,
                                 const VkDescriptorSet *sets, uint32_t offset_count,
                                 const uint32_t *offsets)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        if (point == VK_PIPELINE_BIND_POINT_COMPUTE && first == 0 && count > 0)
            list->set = layer_find_set(device, sets[0]);
    device->CmdBindDescriptorSets(handle, point, layout, first, count, sets, offset_count, offsets);
}

void layer_CmdPushDescriptorSetKHR(VkCommandBuffer handle, VkPipelineBindPoint point,
                                   VkPipelineLayout layout, uint32_t set, uint32_t count,
                                   const VkWriteDescriptorSet *writes)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (uint32_t i = 0; point == VK_PIPELINE_BIND_POINT_COMPUTE && set == 0 && i < count;
             i++) {
            list->set = NULL;
            layer_write_bindings(device, &list->pushed, &writes[i]);
        }
    device->CmdPushDescriptorSetKHR(handle, point, layout, set, count, writes);
}

void layer_CmdPushConstants(VkCommandBuffer handle, VkPipelineLayout layout,
                            VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                            const void *values)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle) {
        if ((uint64_t)offset + size > UF_MAX_PUSH) {
            remark("push constants beyond 256 bytes are not recorded");
        } else if (stages & VK_SHADER_STAGE_COMPUTE_BIT) {
            memcpy(list->push + offset, values, size);
            list->push_size =
                list->push_used && offset == 0 ? size : UF_MAX(list->push_size, offset + size);
            list->push_used = false;
        }
    }
    device->CmdPushConstants(handle, layout, stages, offset, size, values);
}

static void dispatch(layer_commands *list, uint32_t x, uint32_t y, uint32_t z)
{
    const layer_pipeline *pipeline = list->pipeline;
    layer_bindings *bindings = list->set ? list->set : &list->pushed;
    if (!pipeline)
        return;
    // A binding from an earlier round counts only if the shader can reach it.
    uint32_t count = 0, rest = (bindings->fresh | pipeline->declared) & bindings->bound;
    uf_range ranges[UF_MAX_BINDINGS];
    for (uint32_t slot = 0; rest; slot++, rest >>= 1) {
        ranges[slot] = rest & 1 ? bindings->ranges[slot] : (uf_range){0};
        count = ranges[slot].buffer ? slot + 1 : count;
    }
    bindings->used = list->push_used = true;
    append(list, (packed){UF_COMMAND_DISPATCH, count, list->push_size, {pipeline->id, x, y, z}},
           ranges);
}

void layer_CmdDispatch(VkCommandBuffer handle, uint32_t x, uint32_t y, uint32_t z)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        dispatch(list, x, y, z);
    device->CmdDispatch(handle, x, y, z);
}

static layer_device *note_other(VkCommandBuffer handle, const char *why)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle) {
        append(list, (packed){.kind = UF_COMMAND_OTHER}, NULL);
        remark(why);
    }
    return device;
}

void layer_CmdDispatchIndirect(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset)
{
    note_other(handle, "indirect dispatches are not recorded")
        ->CmdDispatchIndirect(handle, buffer, offset);
}

void layer_CmdDispatchBase(VkCommandBuffer handle, uint32_t base_x, uint32_t base_y,
                           uint32_t base_z, uint32_t x, uint32_t y, uint32_t z)
{
    note_other(handle, "dispatches with a base group are not recorded")
        ->CmdDispatchBase(handle, base_x, base_y, base_z, x, y, z);
}

void layer_CmdUpdateBuffer(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset,
                           VkDeviceSize size, const void *data)
{
    note_other(handle, "inline buffer updates are not recorded")
        ->CmdUpdateBuffer(handle, buffer, offset, size, data);
}

void layer_CmdExecuteCommands(VkCommandBuffer handle, uint32_t count,
                              const VkCommandBuffer *buffers)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (uint32_t i = 0; i < count; i++) {
            const layer_commands *inner = rec_table_find(&device->command_buffers, buffers[i]);
            uint64_t *words = inner && inner->count ? add_words(list, inner->word_count) : NULL;
            if (words) {
                memcpy(words, inner->words, inner->word_count * sizeof *words);
                list->count += inner->count;
            }
        }
    device->CmdExecuteCommands(handle, count, buffers);
}

static void copy(layer_device *device, layer_commands *list, VkBuffer source, VkBuffer target,
                 VkBufferCopy region)
{
    uf_range ranges[] = {layer_range(device, source, region.srcOffset, region.size),
                         layer_range(device, target, region.dstOffset, region.size)};
    append(list, (packed){.kind = UF_COMMAND_COPY, .range_count = 2}, ranges);
}

void layer_CmdCopyBuffer(VkCommandBuffer handle, VkBuffer source, VkBuffer target, uint32_t count,
                         const VkBufferCopy *regions)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (uint32_t i = 0; i < count; i++)
            copy(device, list, source, target, regions[i]);
    device->CmdCopyBuffer(handle, source, target, count, regions);
}

void layer_CmdCopyBuffer2(VkCommandBuffer handle, const VkCopyBufferInfo2 *info)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (const VkBufferCopy2 *r = info->pRegions; r < info->pRegions + info->regionCount; r++)
            copy(device, list, info->srcBuffer, info->dstBuffer,
                 (VkBufferCopy){r->srcOffset, r->dstOffset, r->size});
    device->CmdCopyBuffer2(handle, info);
}

void layer_CmdFillBuffer(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset,
                         VkDeviceSize size, uint32_t value)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle) {
        uf_range range = layer_range(device, buffer, offset, size);
        range.size -= range.size % 4;
        append(list, (packed){UF_COMMAND_FILL, 1, 0, {value}}, &range);
    }
    device->CmdFillBuffer(handle, buffer, offset, size, value);
}

// The bits above 32 split up older ones, which stand in for them.
static uint32_t old_stages(VkPipelineStageFlags2 stages)
{
    VkPipelineStageFlags2 transfers = VK_PIPELINE_STAGE_2_COPY_BIT | VK_PIPELINE_STAGE_2_CLEAR_BIT;
    return (uint32_t)stages | (stages & transfers ? VK_PIPELINE_STAGE_TRANSFER_BIT : 0);
}

static uint32_t old_access(VkAccessFlags2 access)
{
    return (uint32_t)access |
           (access & VK_ACCESS_2_SHADER_STORAGE_READ_BIT ? VK_ACCESS_SHADER_READ_BIT : 0) |
           (access & VK_ACCESS_2_SHADER_STORAGE_WRITE_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0);
}

// Takes any of Vulkan's barrier structures, with whatever holds its stages.
#define BARRIER(list, stages, access, range)                                                       \
    append(list,                                                                                   \
           (packed){UF_COMMAND_BARRIER,                                                            \
                    (range) != NULL,                                                               \
                    0,                                                                             \
                    {old_stages((stages).srcStageMask), old_stages((stages).dstStageMask),         \
                     old_access((access).srcAccessMask), old_access((access).dstAccessMask)}},     \
           range)

static const uf_range *const everywhere = NULL;

static layer_device *note_barriers(VkCommandBuffer handle, VkMemoryBarrier2 stages,
                                   uint32_t memory_count, const VkMemoryBarrier *memory,
                                   uint32_t buffer_count, const VkBufferMemoryBarrier *buffers)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle) {
        // With no structure, it still orders execution.
        if (memory_count == 0 && buffer_count == 0)
            BARRIER(list, stages, stages, everywhere);
        for (uint32_t i = 0; i < memory_count; i++)
            BARRIER(list, stages, memory[i], everywhere);
        for (const VkBufferMemoryBarrier *b = buffers; buffer_count--; b++) {
            const uf_range *range =
                (uf_range[]){layer_range(device, b->buffer, b->offset, b->size)};
            BARRIER(list, stages, *b, range);
        }
    }
    return device;
}

static layer_device *note_dependencies(VkCommandBuffer handle, uint32_t count,
                                       const VkDependencyInfo *infos)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (const VkDependencyInfo *info = infos; info < infos + count; info++) {
            for (uint32_t i = 0; i < info->memoryBarrierCount; i++)
                BARRIER(list, info->pMemoryBarriers[i], info->pMemoryBarriers[i], everywhere);
            for (uint32_t i = 0; i < info->bufferMemoryBarrierCount; i++) {
                const VkBufferMemoryBarrier2 *b = &info->pBufferMemoryBarriers[i];
                const uf_range *range =
                    (uf_range[]){layer_range(device, b->buffer, b->offset, b->size)};
                BARRIER(list, *b, *b, range);
            }
        }
    return device;
}

void layer_CmdPipelineBarrier(VkCommandBuffer handle, VkPipelineStageFlags source,
                              VkPipelineStageFlags target, VkDependencyFlags flags,
                              uint32_t memory_count, const VkMemoryBarrier *memory,
                              uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                              uint32_t image_count, const VkImageMemoryBarrier *images)
{
    VkMemoryBarrier2 stages = {.srcStageMask = source, .dstStageMask = target};
    note_barriers(handle, stages, memory_count, memory, buffer_count, buffers)
        ->CmdPipelineBarrier(handle, source, target, flags, memory_count, memory, buffer_count,
                             buffers, image_count, images);
}

// A wait for events counts as a barrier, which orders at least as much.
void layer_CmdWaitEvents(VkCommandBuffer handle, uint32_t count, const VkEvent *events,
                         VkPipelineStageFlags source, VkPipelineStageFlags target,
                         uint32_t memory_count, const VkMemoryBarrier *memory,
                         uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                         uint32_t image_count, const VkImageMemoryBarrier *images)
{
    VkMemoryBarrier2 stages = {.srcStageMask = source, .dstStageMask = target};
    note_barriers(handle, stages, memory_count, memory, buffer_count, buffers)
        ->CmdWaitEvents(handle, count, events, source, target, memory_count, memory, buffer_count,
                        buffers, image_count, images);
}

void layer_CmdPipelineBarrier2(VkCommandBuffer handle, const VkDependencyInfo *info)
{
    note_dependencies(handle, 1, info)->CmdPipelineBarrier2(handle, info);
}

void layer_CmdWaitEvents2(VkCommandBuffer handle, uint32_t count, const VkEvent *events,
                          const VkDependencyInfo *infos)
{
    note_dependencies(handle, count, infos)->CmdWaitEvents2(handle, count, events, infos);
}

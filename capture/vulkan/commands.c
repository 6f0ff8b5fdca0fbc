// What goes into command buffers. Commands are packed as they come, with no padding, so that one
// hash tells whether a trace has the same list already. Only a new list has its handles resolved.
#include "capture/vulkan/layer.h"
#include "core/base/hash.h"

typedef VkDescriptorBufferInfo raw_range;

// A packed command is this, then its ranges, then the push constants.
typedef struct packed {
    uint8_t kind, range_count;
    uint16_t push_size;
    uint32_t fresh, values[4]; // the groups and `bound`; the fill; or stages and access
    VkPipeline pipeline;
} packed;

_Static_assert(sizeof(packed) == 32 && sizeof(raw_range) == 24, "whole words, and no padding");

struct layer_commands {
    rec_entry entry;
    VkCommandPool pool;
    uint64_t *words;
    size_t word_count, capacity, count;
    // A buffer mostly gets the commands that it had before, and then keeps its hash.
    uint64_t hash;
    bool changed;
    size_t hashed_count;
    VkPipeline pipeline;
    layer_bindings *set; // or NULL, for `pushed`
    layer_bindings pushed;
    uint64_t push[UF_MAX_PUSH / sizeof(uint64_t)];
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
        memset(list->words + list->capacity, 0, (capacity - list->capacity) * sizeof *list->words);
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
    // The list was last touched a whole graph ago.
    for (size_t ahead = total + 64 - count; ahead < UF_MIN(total + 64, list->capacity); ahead += 8)
        __builtin_prefetch(list->words + ahead, 1);
    return list->words + total - count;
}

static void remark(const char *text)
{
    REC_LOCKED
        rec_note(text);
}

// These two return whether the words were different.

static inline bool put_word(uint64_t *word, uint64_t value)
{
    bool changed = *word != value;
    *word = value;
    return changed;
}

static inline bool put_words(uint64_t *words, const void *from, size_t count)
{
    if (count == 0 || memcmp(words, from, count * sizeof *words) == 0)
        return false;
    memcpy(words, from, count * sizeof *words);
    return true;
}

static uint64_t pair(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

// Inlined, so that the head's words are built in registers: see capture/CMakeLists.txt.
__attribute__((always_inline)) static inline void append(layer_commands *list, packed head,
                                                         const raw_range *ranges)
{
    uint32_t sizes = head.kind | (uint32_t)head.range_count << 8 | (uint32_t)head.push_size << 16;
    size_t ranges_at = words_for(sizeof head);
    size_t push_at = ranges_at + head.range_count * words_for(sizeof *ranges);
    size_t whole = head.push_size / sizeof(uint64_t), rest = head.push_size % sizeof(uint64_t);
    uint64_t *word = add_words(list, push_at + words_for(head.push_size));
    if (!word)
        return;
    bool changed = put_word(word, pair(sizes, head.fresh));
    changed |= put_word(word + 1, pair(head.values[0], head.values[1]));
    changed |= put_word(word + 2, pair(head.values[2], head.values[3]));
    changed |= put_word(word + 3, (uintptr_t)head.pipeline);
    changed |= put_words(word + ranges_at, ranges, push_at - ranges_at);
    changed |= put_words(word + push_at, list->push, whole);
    if (rest)
        changed |= put_word(word + push_at + whole, list->push[whole] & ~(UINT64_MAX << 8 * rest));
    list->changed |= changed;
    list->count++;
}

// A binding from an earlier round of updates counts only if the shader can reach it.
static void unpack_dispatch(const layer_device *device, const packed *head, uf_range *ranges,
                            uf_command *command, uf_arena *arena)
{
    const layer_pipeline *pipeline = rec_table_find(&device->pipelines, head->pipeline);
    uint32_t live = (head->fresh | (pipeline ? pipeline->declared : 0)) & head->values[3];
    command->pipeline = pipeline ? pipeline->id : 0;
    memcpy(command->groups, head->values, sizeof command->groups);
    command->range_count = 0;
    for (uint32_t slot = 0; slot < head->range_count; slot++) {
        if (!(live >> slot & 1))
            ranges[slot] = (uf_range){0};
        if (ranges[slot].buffer)
            command->range_count = slot + 1;
    }
    if (pipeline && pipeline->pushed_addresses)
        layer_resolve_addresses(device, pipeline, command, arena);
}

static const uint64_t *unpack(const layer_device *device, const uint64_t *word, uf_command *command,
                              uf_arena *arena)
{
    packed head;
    memcpy(&head, word, sizeof head);
    const raw_range *raw = (const raw_range *)(word + words_for(sizeof head));
    uf_range *ranges = UF_NEW(arena, uf_range, head.range_count);
    for (uint32_t i = 0; i < head.range_count; i++)
        ranges[i] = layer_range(device, raw[i]);
    *command = (uf_command){.kind = head.kind,
                            .ranges = ranges,
                            .range_count = head.range_count,
                            .push = (const uint8_t *)(raw + head.range_count),
                            .push_size = head.push_size};
    if (head.kind == UF_COMMAND_DISPATCH) {
        unpack_dispatch(device, &head, ranges, command, arena);
    } else if (head.kind == UF_COMMAND_FILL) {
        command->fill = head.values[0];
        ranges->size -= ranges->size % 4;
    } else if (head.kind == UF_COMMAND_BARRIER) {
        memcpy(&command->barrier, head.values, sizeof command->barrier);
    }
    return word + words_for(sizeof head + head.range_count * sizeof *raw + head.push_size);
}

static struct {
    const layer_commands **lists;
    const rec_commands *commands;
} joining;

static uf_command *list_joined(void *device, uf_arena *arena)
{
    uf_command *commands = UF_NEW(arena, uf_command, joining.commands->count), *next = commands;
    for (size_t i = 0; i < arrlenu(joining.lists); i++) {
        const uint64_t *word = joining.lists[i]->words;
        for (size_t n = 0; n < joining.lists[i]->count; n++)
            word = unpack(device, word, next++, arena);
    }
    return commands;
}

void layer_join_commands(layer_device *device, VkCommandBuffer handle, rec_commands *joined)
{
    if (!joined->list) {
        arrclear(joining.lists);
        joining.commands = joined;
        *joined = (rec_commands){
            .hash = device->destroyed << 32 | device->id, .list = list_joined, .context = device};
    }
    layer_commands *list = rec_table_find(&device->command_buffers, handle);
    if (!list || list->count == 0)
        return;
    arrput(joining.lists, list);
    joined->count += list->count;
    if (list->changed || list->hashed_count != list->word_count)
        list->hash = uf_hash(list->words, list->word_count * sizeof *list->words);
    list->changed = false;
    list->hashed_count = list->word_count;
    joined->hash = uf_hash_more(joined->hash, &list->hash, sizeof list->hash);
}

static void empty(layer_commands *list)
{
    list->word_count = list->count = list->push_size = 0;
    list->pipeline = VK_NULL_HANDLE;
    list->set = NULL;
    list->pushed.bound = list->pushed.fresh = 0;
}

static void forget(layer_commands *list)
{
    empty(list);
    free(list->words);
    list->words = NULL;
    list->capacity = list->hashed_count = 0;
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
            list->pipeline = pipeline;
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
            layer_write_bindings(&list->pushed, &writes[i]);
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
            memcpy((char *)list->push + offset, values, size);
            list->push_size =
                list->push_used && offset == 0 ? size : UF_MAX(list->push_size, offset + size);
            list->push_used = false;
        }
    }
    device->CmdPushConstants(handle, layout, stages, offset, size, values);
}

static void dispatch(layer_commands *list, uint32_t x, uint32_t y, uint32_t z)
{
    layer_bindings *set = list->set ? list->set : &list->pushed;
    uint8_t count = set->bound ? (uint8_t)(UF_MAX_BINDINGS - __builtin_clz(set->bound)) : 0;
    set->used = list->push_used = true;
    append(list,
           (packed){UF_COMMAND_DISPATCH,
                    count,
                    (uint16_t)list->push_size,
                    set->fresh,
                    {x, y, z, set->bound},
                    list->pipeline},
           set->ranges);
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
                list->changed |= put_words(words, inner->words, inner->word_count);
                list->count += inner->count;
            }
        }
    device->CmdExecuteCommands(handle, count, buffers);
}

static void copy(layer_commands *list, VkBuffer source, VkBuffer target, VkBufferCopy region)
{
    raw_range ranges[] = {{source, region.srcOffset, region.size},
                          {target, region.dstOffset, region.size}};
    append(list, (packed){.kind = UF_COMMAND_COPY, .range_count = 2}, ranges);
}

void layer_CmdCopyBuffer(VkCommandBuffer handle, VkBuffer source, VkBuffer target, uint32_t count,
                         const VkBufferCopy *regions)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (uint32_t i = 0; i < count; i++)
            copy(list, source, target, regions[i]);
    device->CmdCopyBuffer(handle, source, target, count, regions);
}

void layer_CmdCopyBuffer2(VkCommandBuffer handle, const VkCopyBufferInfo2 *info)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (const VkBufferCopy2 *r = info->pRegions; r < info->pRegions + info->regionCount; r++)
            copy(list, info->srcBuffer, info->dstBuffer,
                 (VkBufferCopy){r->srcOffset, r->dstOffset, r->size});
    device->CmdCopyBuffer2(handle, info);
}

void layer_CmdFillBuffer(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset,
                         VkDeviceSize size, uint32_t value)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        append(list, (packed){.kind = UF_COMMAND_FILL, .range_count = 1, .values = {value}},
               &(raw_range){buffer, offset, size});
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

// One without a buffer is for all memory.
static void barrier(layer_commands *list, const VkBufferMemoryBarrier2 *b)
{
    append(list,
           (packed){.kind = UF_COMMAND_BARRIER,
                    .range_count = b->buffer != VK_NULL_HANDLE,
                    .values = {old_stages(b->srcStageMask), old_stages(b->dstStageMask),
                               old_access(b->srcAccessMask), old_access(b->dstAccessMask)}},
           &(raw_range){b->buffer, b->offset, b->size});
}

#define STAGES(from) .srcStageMask = (from).srcStageMask, .dstStageMask = (from).dstStageMask
#define ACCESS(from) .srcAccessMask = (from).srcAccessMask, .dstAccessMask = (from).dstAccessMask

static layer_device *note_barriers(VkCommandBuffer handle, VkMemoryBarrier2 stages,
                                   uint32_t memory_count, const VkMemoryBarrier *memory,
                                   uint32_t buffer_count, const VkBufferMemoryBarrier *buffers)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle) {
        // With no structure, it still orders execution.
        if (memory_count == 0 && buffer_count == 0)
            barrier(list, &(VkBufferMemoryBarrier2){STAGES(stages)});
        for (uint32_t i = 0; i < memory_count; i++)
            barrier(list, &(VkBufferMemoryBarrier2){STAGES(stages), ACCESS(memory[i])});
        for (uint32_t i = 0; i < buffer_count; i++)
            barrier(list, &(VkBufferMemoryBarrier2){
                              STAGES(stages), ACCESS(buffers[i]), .buffer = buffers[i].buffer,
                              .offset = buffers[i].offset, .size = buffers[i].size});
    }
    return device;
}

static layer_device *note_dependencies(VkCommandBuffer handle, uint32_t count,
                                       const VkDependencyInfo *infos)
{
    layer_device *device = layer_device_of(handle);
    WITH_LIST(device, handle)
        for (const VkDependencyInfo *info = infos; info < infos + count; info++) {
            const VkMemoryBarrier2 *memory = info->pMemoryBarriers;
            for (uint32_t i = 0; i < info->memoryBarrierCount; i++)
                barrier(list, &(VkBufferMemoryBarrier2){STAGES(memory[i]), ACCESS(memory[i])});
            for (uint32_t i = 0; i < info->bufferMemoryBarrierCount; i++)
                barrier(list, &info->pBufferMemoryBarriers[i]);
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

// Buffers, pipelines and descriptor sets. An object is forgotten before it is destroyed, since
// another thread may be given its handle at once.
#include "capture/vulkan/layer.h"
#include "core/trace/features.h"
#include "core/trace/spirv.h"

VkResult layer_CreateBuffer(VkDevice handle, const VkBufferCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkBuffer *buffer)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->CreateBuffer(handle, info, allocator, buffer);
    if (result != VK_SUCCESS)
        return result;
    REC_LOCKED {
        layer_buffer *made = rec_table_take(&device->buffers, *buffer, sizeof *made);
        made->size = info->size;
        made->address = 0;
        made->id = rec_self.device_buffer = rec_scratch_new(device->id, info->size);
    }
    return result;
}

static void forget_buffer(layer_device *device, layer_buffer *buffer)
{
    device->destroyed++;
    if (buffer)
        rec_buffer_free(buffer->id);
    rec_table_drop(buffer);
}

void layer_DestroyBuffer(VkDevice handle, VkBuffer buffer, const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED
        forget_buffer(device, rec_table_find(&device->buffers, buffer));
    layer_destroy_buffer(device, handle, buffer, allocator);
}

uf_range layer_range(const layer_device *device, VkDescriptorBufferInfo range)
{
    const layer_buffer *known = rec_table_find(&device->buffers, range.buffer);
    if (!known)
        return (uf_range){0};
    uint64_t rest = known->size - UF_MIN(range.offset, known->size);
    return (uf_range){known->id, range.offset, range.range == VK_WHOLE_SIZE ? rest : range.range};
}

VkResult layer_CreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->CreateShaderModule(handle, info, allocator, module);
    if (result != VK_SUCCESS)
        return result;
    REC_LOCKED {
        __typeof__(*device->modules) made = {*module, uf_alloc(1, info->codeSize), info->codeSize};
        memcpy(made.code, info->pCode, made.size);
        hmputs(device->modules, made);
    }
    return result;
}

void layer_DestroyShaderModule(VkDevice handle, VkShaderModule module,
                               const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED {
        free(hmgets(device->modules, module).code);
        (void)hmdel(device->modules, module);
    }
    device->DestroyShaderModule(handle, module, allocator);
}

static uf_constant *list_constants(const VkSpecializationInfo *info)
{
    uf_constant *constants = NULL;
    for (uint32_t i = 0; info && i < info->mapEntryCount; i++) {
        const VkSpecializationMapEntry *entry = &info->pMapEntries[i];
        uf_constant constant = {entry->constantID, 0};
        memcpy(&constant.value, (const char *)info->pData + entry->offset, UF_MIN(entry->size, 4));
        if (entry->size != 4)
            rec_note("a specialisation constant is not 32 bits wide");
        arrput(constants, constant);
    }
    return constants;
}

// A stage's robustness overrides the pipeline's, and the newer flags replace the older.
static uf_pipeline_settings settings_of(const VkComputePipelineCreateInfo *info)
{
    VkStructureType type = VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT;
    const VkPipelineRobustnessCreateInfoEXT *robust = layer_find_in_chain(info->stage.pNext, type);
    robust = robust ? robust : layer_find_in_chain(info->pNext, type);
    const uf_pipeline_flags *newer =
        layer_find_in_chain(info->pNext, (VkStructureType)UF_PIPELINE_FLAGS_TYPE);
    return (uf_pipeline_settings){.flags = newer ? newer->flags : info->flags,
                                  .storage_robustness = robust ? robust->storageBuffers : 0,
                                  .uniform_robustness = robust ? robust->uniformBuffers : 0};
}

static void note_pipeline(layer_device *device, const VkComputePipelineCreateInfo *info,
                          VkPipeline handle)
{
    const VkPipelineShaderStageCreateInfo *stage = &info->stage;
    const VkShaderModuleCreateInfo *inline_module =
        layer_find_in_chain(stage->pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *subgroup = layer_find_in_chain(
        stage->pNext, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
    VkShaderModule module = stage->module;
    const void *code = inline_module ? inline_module->pCode : hmgets(device->modules, module).code;
    size_t size = inline_module ? inline_module->codeSize : hmgets(device->modules, module).size;
    uf_spirv_access access;
    if (!uf_spirv_scan(code, size, &access))
        access = (uf_spirv_access){.readable = UINT32_MAX, .writable = UINT32_MAX};
    if (access.other_bindings)
        rec_note("a shader has bindings beyond the first 32 of set 0, which are not recorded");

    uf_constant *constants = list_constants(stage->pSpecializationInfo);
    uf_pipeline pipeline = {
        .device = device->id,
        .entry = stage->pName,
        .constants = constants,
        .constant_count = (uint32_t)arrlenu(constants),
        .readable = access.readable,
        .writable = access.writable,
        .subgroup_size = subgroup ? subgroup->requiredSubgroupSize : 0,
        .full_subgroups = stage->flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
        .uses_addresses = access.pushed_addresses || access.other_addresses,
        .settings = settings_of(info)};
    layer_pipeline *made = rec_table_take(&device->pipelines, handle, sizeof *made);
    made->declared = access.declared;
    made->pushed_addresses = access.pushed_addresses;
    made->id = rec_pipeline_new(&pipeline, code, size);
    arrfree(constants);
}

VkResult layer_CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                      const VkComputePipelineCreateInfo *infos,
                                      const VkAllocationCallbacks *allocator, VkPipeline *pipelines)
{
    layer_device *device = layer_device_of(handle);
    VkResult result =
        device->CreateComputePipelines(handle, cache, count, infos, allocator, pipelines);
    REC_LOCKED
        for (uint32_t i = 0; i < count; i++)
            if (pipelines[i])
                note_pipeline(device, &infos[i], pipelines[i]);
    return result;
}

static void forget_pipeline(layer_device *device, layer_pipeline *pipeline)
{
    device->destroyed++;
    if (pipeline)
        rec_pipeline_free(pipeline->id);
    rec_table_drop(pipeline);
}

void layer_DestroyPipeline(VkDevice handle, VkPipeline pipeline,
                           const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED
        forget_pipeline(device, rec_table_find(&device->pipelines, pipeline));
    device->DestroyPipeline(handle, pipeline, allocator);
}

VkResult layer_SetDebugUtilsObjectNameEXT(VkDevice handle,
                                          const VkDebugUtilsObjectNameInfoEXT *info)
{
    layer_device *device = layer_device_of(handle);
    VkPipeline pipeline;
    memcpy(&pipeline, &info->objectHandle, sizeof info->objectHandle);
    const layer_pipeline *known = rec_table_find(&device->pipelines, pipeline);
    if (known && info->objectType == VK_OBJECT_TYPE_PIPELINE)
        REC_LOCKED
            rec_pipeline_name(known->id, info->pObjectName);
    return device->SetDebugUtilsObjectNameEXT ? device->SetDebugUtilsObjectNameEXT(handle, info)
                                              : VK_SUCCESS;
}

// For no pool, all sets.
static void forget_sets(layer_device *device, VkDescriptorPool pool)
{
    for (layer_bindings *set = rec_table_next(&device->sets, NULL), *next; set; set = next) {
        next = rec_table_next(&device->sets, set);
        if (!pool || set->pool == pool)
            rec_table_drop(set);
    }
}

VkResult layer_AllocateDescriptorSets(VkDevice handle, const VkDescriptorSetAllocateInfo *info,
                                      VkDescriptorSet *sets)
{
    layer_device *device = layer_device_of(handle);
    VkResult result = device->AllocateDescriptorSets(handle, info, sets);
    REC_LOCKED
        for (uint32_t i = 0; result == VK_SUCCESS && i < info->descriptorSetCount; i++) {
            layer_bindings *set = rec_table_take(&device->sets, sets[i], sizeof *set);
            set->pool = info->descriptorPool;
            set->bound = set->fresh = 0;
        }
    return result;
}

VkResult layer_FreeDescriptorSets(VkDevice handle, VkDescriptorPool pool, uint32_t count,
                                  const VkDescriptorSet *sets)
{
    layer_device *device = layer_device_of(handle);
    REC_LOCKED
        for (uint32_t i = 0; i < count; i++)
            rec_table_drop(rec_table_find(&device->sets, sets[i]));
    return device->FreeDescriptorSets(handle, pool, count, sets);
}

VkResult layer_ResetDescriptorPool(VkDevice handle, VkDescriptorPool pool,
                                   VkDescriptorPoolResetFlags flags)
{
    layer_device *device = layer_device_of(handle);
    if (pool)
        REC_LOCKED
            forget_sets(device, pool);
    return device->ResetDescriptorPool(handle, pool, flags);
}

void layer_DestroyDescriptorPool(VkDevice handle, VkDescriptorPool pool,
                                 const VkAllocationCallbacks *allocator)
{
    layer_device *device = layer_device_of(handle);
    if (pool)
        REC_LOCKED
            forget_sets(device, pool);
    device->DestroyDescriptorPool(handle, pool, allocator);
}

// Copies field by field, as the program has just stored them: see capture/CMakeLists.txt.
static void bind(layer_bindings *bindings, uint64_t first, uint32_t count,
                 const VkDescriptorBufferInfo *ranges, bool replaces)
{
    uint32_t written = 0;
    for (uint64_t slot = first; slot < UF_MIN(first + count, UF_MAX_BINDINGS); slot++) {
        const VkDescriptorBufferInfo *from = &ranges[slot - first];
        bindings->ranges[slot] = (VkDescriptorBufferInfo){from->buffer, from->offset, from->range};
        written |= 1U << slot;
    }
    bindings->bound = (replaces ? 0 : bindings->bound) | written;
    bindings->fresh = (bindings->used ? 0 : bindings->fresh) | written;
    bindings->used = false;
}

// A write with several descriptors runs on into the bindings after its own.
void layer_write_bindings(layer_bindings *bindings, const VkWriteDescriptorSet *write)
{
    if (write->descriptorType != VK_DESCRIPTOR_TYPE_STORAGE_BUFFER) {
        REC_LOCKED
            rec_note("descriptors other than storage buffers are not recorded");
        return;
    }
    uint64_t first = (uint64_t)write->dstBinding + write->dstArrayElement;
    // One write from binding 0 is how ggml fills a recycled set. The rest is from its last use.
    bind(bindings, first, write->descriptorCount, write->pBufferInfo,
         first == 0 && write->descriptorCount > 1 && bindings->used);
}

static void copy_bindings(layer_device *device, const VkCopyDescriptorSet *copy)
{
    const layer_bindings *source = rec_table_find(&device->sets, copy->srcSet);
    layer_bindings *target = rec_table_find(&device->sets, copy->dstSet);
    uint64_t from = (uint64_t)copy->srcBinding + copy->srcArrayElement;
    for (uint64_t i = 0; source && target && i < copy->descriptorCount; i++)
        bind(target, i + copy->dstBinding + copy->dstArrayElement, 1,
             from + i < UF_MAX_BINDINGS && (source->bound >> (from + i) & 1)
                 ? &source->ranges[from + i]
                 : &(VkDescriptorBufferInfo){0},
             false);
}

// A program goes through its hundreds of sets in the same order for every graph, and by then each
// has left the cache. So the next one is fetched ahead.
layer_bindings *layer_find_set(layer_device *device, VkDescriptorSet handle)
{
    static _Thread_local struct {
        const layer_device *device;
        layer_bindings *set;
    } previous;
    layer_bindings *last = previous.device == device && handle ? previous.set : NULL;
    if (last && last->entry.key == handle)
        return last;
    layer_bindings *set = last ? last->follower : NULL;
    if (!set || set->entry.key != handle) {
        set = rec_table_find(&device->sets, handle);
        if (last)
            last->follower = set;
    }
    const layer_bindings *next = set ? set->follower : NULL;
    for (int line = 0; next && line < 3; line++)
        __builtin_prefetch((const char *)next + line * 64, 1);
    previous.device = device;
    previous.set = set;
    return set;
}

void layer_UpdateDescriptorSets(VkDevice handle, uint32_t write_count,
                                const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                const VkCopyDescriptorSet *copies)
{
    layer_device *device = layer_device_of(handle);
    for (uint32_t i = 0; i < write_count; i++) {
        layer_bindings *bindings = layer_find_set(device, writes[i].dstSet);
        if (bindings)
            layer_write_bindings(bindings, &writes[i]);
    }
    for (uint32_t i = 0; i < copy_count; i++)
        copy_bindings(device, &copies[i]);
    device->UpdateDescriptorSets(handle, write_count, writes, copy_count, copies);
}

VkResult layer_CreateDescriptorUpdateTemplate(VkDevice handle,
                                              const VkDescriptorUpdateTemplateCreateInfo *info,
                                              const VkAllocationCallbacks *allocator,
                                              VkDescriptorUpdateTemplate *made)
{
    REC_LOCKED
        rec_note("bindings that are set through update templates are not recorded");
    return layer_device_of(handle)->CreateDescriptorUpdateTemplate(handle, info, allocator, made);
}

void layer_free_objects(layer_device *device)
{
    for (layer_buffer *buffer; (buffer = rec_table_next(&device->buffers, NULL));)
        forget_buffer(device, buffer);
    for (layer_pipeline *pipeline; (pipeline = rec_table_next(&device->pipelines, NULL));)
        forget_pipeline(device, pipeline);
    forget_sets(device, VK_NULL_HANDLE);
    for (size_t i = 0; i < hmlenu(device->modules); i++)
        free(device->modules[i].code);
    hmfree(device->modules);
}

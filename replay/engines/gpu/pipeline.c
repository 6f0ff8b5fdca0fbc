// Compute pipelines.
#include "core/trace/features.h"
#include "core/trace/spirv.h"
#include "replay/engines/gpu/internal.h"

#include <string.h>

static void destroy(uf_gpu *gpu, const uf_gpu_kernel *kernel)
{
    gpu->vk.DestroyPipeline(gpu->device, kernel->handle, NULL);
    gpu->vk.DestroyPipelineLayout(gpu->device, kernel->layout, NULL);
    gpu->vk.DestroyDescriptorSetLayout(gpu->device, kernel->set_layout, NULL);
}

static bool fits(const uf_gpu *gpu, const uf_shader *shader, uf_gpu_kernel *kernel, uf_error *error)
{
    const uf_gpu_info *info = &gpu->info;
    uint32_t size = shader->subgroup_size;
    if (size && (size < info->min_subgroup_size || size > info->max_subgroup_size))
        return uf_fail(error, UF_CANNOT_RUN, "%s has no subgroups of size %u", info->name, size);
    uf_spirv_access access;
    if (!uf_spirv_scan(shader->code, shader->code_size, &access))
        return uf_fail(error, UF_CANNOT_RUN, "it is not SPIR-V");
    if (access.other_bindings)
        return uf_fail(error, UF_CANNOT_RUN, "only bindings 0 to %d of set 0 can be used",
                       UF_MAX_BINDINGS - 1);
    while (kernel->slots < UF_MAX_BINDINGS && access.declared >> kernel->slots)
        kernel->slots++;
    // An array of descriptors has no stated end, and gets as many as there can be.
    if (kernel->slots == UF_MAX_BINDINGS)
        kernel->slots = info->max_bindings;
    if (kernel->slots > info->max_bindings)
        return uf_fail(error, UF_CANNOT_RUN,
                       "%u bindings exceed maxPerStageDescriptorStorageBuffers of %s",
                       kernel->slots, info->name);
    return true;
}

static bool create_layout(uf_gpu *gpu, uf_gpu_kernel *kernel, uf_error *error)
{
    VkDescriptorSetLayoutBinding bindings[UF_MAX_BINDINGS];
    for (uint32_t i = 0; i < kernel->slots; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set = {.sType =
                                               VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = kernel->slots,
                                           .pBindings = bindings};
    VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, gpu->info.max_push_size};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &kernel->set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &push};
    return UF_VK(gpu, error, CreateDescriptorSetLayout, gpu->device, &set, NULL,
                 &kernel->set_layout) &&
           UF_VK(gpu, error, CreatePipelineLayout, gpu->device, &layout, NULL, &kernel->layout);
}

typedef struct settings_chain {
    VkPipelineRobustnessCreateInfoEXT robustness;
    uf_pipeline_flags flags;
} settings_chain;

static VkPipelineRobustnessBufferBehaviorEXT behaviour(uint32_t recorded)
{
    return recorded <= VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_2_EXT ? recorded
                                                                                         : 0;
}

// The driver gets only the flags that change what a kernel computes.
static void apply_settings(const uf_gpu *gpu, uf_pipeline_settings settings, settings_chain *chain,
                           VkComputePipelineCreateInfo *create)
{
    create->flags = settings.flags & VK_PIPELINE_CREATE_DISABLE_OPTIMIZATION_BIT;
    if (gpu->info.pipeline_robustness &&
        (settings.storage_robustness || settings.uniform_robustness)) {
        chain->robustness = (VkPipelineRobustnessCreateInfoEXT){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
            .storageBuffers = behaviour(settings.storage_robustness),
            .uniformBuffers = behaviour(settings.uniform_robustness)};
        create->pNext = &chain->robustness;
    }
    if (gpu->info.indexing64 && settings.flags & UF_PIPELINE_64_BIT_INDEXING) {
        chain->flags = (uf_pipeline_flags){UF_PIPELINE_FLAGS_TYPE, create->pNext,
                                           create->flags | UF_PIPELINE_64_BIT_INDEXING};
        create->pNext = &chain->flags;
    }
}

static bool compile(uf_gpu *gpu, const uf_shader *shader, uf_gpu_kernel *kernel, uf_error *error)
{
    VkSpecializationMapEntry *entries = uf_alloc(shader->constant_count + 1, sizeof *entries);
    for (uint32_t i = 0; i < shader->constant_count; i++)
        entries[i] = (VkSpecializationMapEntry){
            shader->constants[i].id, i * sizeof(uf_constant) + offsetof(uf_constant, value), 4};
    VkSpecializationInfo constants = {shader->constant_count, entries,
                                      shader->constant_count * sizeof(uf_constant),
                                      shader->constants};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = shader->subgroup_size};
    VkShaderModuleCreateInfo module = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = shader->code_size,
                                       .pCode = shader->code};
    VkComputePipelineCreateInfo create = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = shader->subgroup_size ? &subgroup : NULL,
                  .flags = shader->full_subgroups
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = shader->entry ? shader->entry : "main",
                  .pSpecializationInfo = shader->constant_count ? &constants : NULL},
        .layout = kernel->layout};
    settings_chain chain;
    apply_settings(gpu, shader->settings, &chain, &create);
    bool ok =
        UF_VK(gpu, error, CreateShaderModule, gpu->device, &module, NULL, &create.stage.module) &&
        UF_VK(gpu, error, CreateComputePipelines, gpu->device, VK_NULL_HANDLE, 1, &create, NULL,
              &kernel->handle);
    gpu->vk.DestroyShaderModule(gpu->device, create.stage.module, NULL);
    free(entries);
    return ok;
}

static bool set_debug_name(uf_gpu *gpu, const uf_gpu_kernel *kernel, uf_error *error)
{
    VkDebugUtilsObjectNameInfoEXT name = {.sType =
                                              VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                          .objectType = VK_OBJECT_TYPE_PIPELINE,
                                          .objectHandle = (uint64_t)kernel->handle,
                                          .pObjectName = kernel->name};
    return !gpu->vk.SetDebugUtilsObjectNameEXT ||
           UF_VK(gpu, error, SetDebugUtilsObjectNameEXT, gpu->device, &name);
}

uint32_t uf_gpu_pipeline(uf_gpu *gpu, const uf_shader *shader, uf_error *error)
{
    uf_shader used = *shader;
    for (uf_swap *swap = gpu->swaps; swap->name; swap++)
        if (strcmp(swap->name, shader->name) == 0) {
            used.code = swap->code;
            used.code_size = swap->code_size;
            used.entry = NULL;
            swap->used = true;
        }
    uf_gpu_kernel kernel = {.name = uf_arena_text(&gpu->arena, shader->name)};
    if (fits(gpu, &used, &kernel, error) && create_layout(gpu, &kernel, error) &&
        compile(gpu, &used, &kernel, error) && set_debug_name(gpu, &kernel, error)) {
        arrput(gpu->kernels, kernel);
        return (uint32_t)arrlenu(gpu->kernels);
    }
    destroy(gpu, &kernel);
    uf_error_set(error, error->status, "kernel %s: %s", shader->name, error->message);
    return 0;
}

const char *uf_gpu_unused_swap(const uf_gpu *gpu)
{
    const uf_swap *swap = gpu->swaps;
    while (swap->name && swap->used)
        swap++;
    return swap->name;
}

void uf_gpu_free_pipelines(uf_gpu *gpu)
{
    for (size_t i = 0; i < arrlenu(gpu->kernels); i++)
        destroy(gpu, &gpu->kernels[i]);
    arrfree(gpu->kernels);
}

#include "replay/switches.h"

#include "core/base/containers.h"

#include <string.h>

const uf_switch uf_switches[] = {
    {"GGML_VK_DISABLE_MULTI_ADD", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_GDN_STATE_FUSION", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_FUSION", "Vulkan", UF_SWITCH_UNFUSES},
    {"GGML_VK_DISABLE_GRAPH_OPTIMIZE", "Vulkan", UF_SWITCH_UNREORDERS},
    {"GGML_VK_DISABLE_ASYNC", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_MMVQ", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_INTEGER_DOT_PRODUCT", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_COOPMAT2", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_COOPMAT", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_BFLOAT16", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_DOT2", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_OCP_FP4", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_F16", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_SERIALIZE_SUBMISSIONS", "Vulkan", UF_SWITCH_DISABLES},
    {"GGML_VK_FORCE_MMVQ", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_PREFER_HOST_MEMORY", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_ALLOW_GRAPHICS_QUEUE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_MAX_NODES_PER_SUBMIT", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_SUBALLOCATION_BLOCK_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_ALLOCATION_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_BUFFER_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_CPU_DISABLE_FUSION", "CPU", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_FUSION", "CUDA", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_GRAPHS", "CUDA", UF_SWITCH_DISABLES},
    {"GGML_CUDA_GRAPH_OPT", "CUDA", UF_SWITCH_TUNES},
    {"GGML_METAL_FUSION_DISABLE", "MTL", UF_SWITCH_UNFUSES},
    {"GGML_METAL_CONCURRENCY_DISABLE", "MTL", UF_SWITCH_DISABLES},
    {"GGML_METAL_GRAPH_OPTIMIZE_DISABLE", "MTL", UF_SWITCH_UNREORDERS},
    {"GGML_OPENCL_DISABLE_FUSION", "OpenCL", UF_SWITCH_UNFUSES},
    {0},
};

const uf_switch *uf_switch_find(const char *setting)
{
    size_t length = strcspn(setting, "=");
    for (const uf_switch *known = uf_switches; known->name; known++)
        if (strlen(known->name) == length && strncmp(known->name, setting, length) == 0)
            return known;
    return NULL;
}

static const char *value_in(const char *setting)
{
    const char *equals = strchr(setting, '=');
    return equals ? equals + 1 : NULL;
}

static const char *recorded_value(const uf_header *recorded, const uf_switch *known)
{
    for (uint32_t i = 0; i < recorded->switch_count; i++)
        if (uf_switch_find(recorded->switches[i]) == known)
            return value_in(recorded->switches[i]);
    return NULL;
}

// NULL if the switch is to be unset.
static const char *worker_value(const uf_header *recorded, const char *const *changes,
                                const uf_switch *known)
{
    const char *value = getenv(known->name);
    value = value ? value : recorded_value(recorded, known);
    for (; changes && *changes; changes++)
        if (uf_switch_find(*changes) == known)
            value = value_in(*changes);
    return value;
}

void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused)
{
    for (const uf_switch *known = uf_switches; known->name; known++) {
        const char *value = worker_value(recorded, changes, known);
        value = unfused && known->role == UF_SWITCH_UNFUSES ? "1" : value;
        arrput(*environment,
               value ? uf_arena_printf(arena, "%s=%s", known->name, value) : known->name);
    }
}

bool uf_switches_differ(const uf_header *recorded, const char *const *changes)
{
    for (const uf_switch *known = uf_switches; known->name; known++) {
        const char *then = recorded_value(recorded, known);
        const char *now = worker_value(recorded, changes, known);
        if (then && now ? strcmp(then, now) != 0 : then != now)
            return true;
    }
    return false;
}

#include "core/backends/vulkan/vulkan.h"

static const uf_switch switches[] = {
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
    {"GGML_VK_ASYNC_USE_TRANSFER_QUEUE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_ALLOW_SYSMEM_FALLBACK", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_MAX_NODES_PER_SUBMIT", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_SUBALLOCATION_BLOCK_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_ALLOCATION_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {"GGML_VK_FORCE_MAX_BUFFER_SIZE", "Vulkan", UF_SWITCH_TUNES},
    {0},
};

const uf_backend_profile uf_vulkan_profile = {
    .registry = "Vulkan",
    .source = "ggml/src/ggml-vulkan",
    .code = {"ggml-vulkan.cpp", "ggml_vk_build_graph", "ggml_backend_vk_graph_compute",
             "ggml_vk_graph_optimize", "ggml_vk_build_graph"},
    .switch_prefix = "GGML_VK_",
    .switches = switches,
    .read_kernel_name = uf_vulkan_read_kernel_name,
    .fusions = uf_vulkan_fusions,
    .strict_guard_since = "0.29.0",
};

// unfuse's own engine imitates the Vulkan backend, with the fusions that only forks have.
const uf_backend_profile uf_builtin_profile = {
    .registry = "Vulkan",
    .source = "",
    .switches = switches,
    .engine = "unfuse builtin",
    .read_kernel_name = uf_vulkan_read_kernel_name,
    .fusions = uf_vulkan_fusions,
    .has_unreleased_fusions = true,
};

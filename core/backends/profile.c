#include "core/backends/profile.h"

static const uf_switch metal_switches[] = {
    {"GGML_METAL_FUSION_DISABLE", "MTL", UF_SWITCH_UNFUSES},
    {"GGML_METAL_CONCURRENCY_DISABLE", "MTL", UF_SWITCH_DISABLES},
    {"GGML_METAL_GRAPH_OPTIMIZE_DISABLE", "MTL", UF_SWITCH_UNREORDERS},
    {0},
};

static const uf_switch opencl_switches[] = {
    {"GGML_OPENCL_DISABLE_FUSION", "OpenCL", UF_SWITCH_UNFUSES},
    {0},
};

// Of these backends only the switches are known.
static const uf_backend_profile others[] = {
    {"MTL", "ggml/src/ggml-metal", "GGML_METAL_", .switches = metal_switches},
    {"OpenCL", "ggml/src/ggml-opencl", "GGML_OPENCL_", .switches = opencl_switches},
    {"SYCL", "ggml/src/ggml-sycl", .switch_prefix = "GGML_SYCL_"},
    {"CANN", "ggml/src/ggml-cann", .switch_prefix = "GGML_CANN_"},
};

const uf_backend_profile *const uf_backend_profiles[] = {
    &uf_vulkan_profile, &uf_cpu_profile, &uf_cuda_profile, &others[0],
    &others[1],         &others[2],      &others[3],       NULL,
};

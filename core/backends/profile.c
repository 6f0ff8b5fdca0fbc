#include "core/backends/profile.h"

#include "core/base/text.h"

#include <string.h>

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

const uf_backend_profile *uf_profile_named(const char *name)
{
    static const uf_backend_profile unknown = {.registry = "", .source = ""};
    for (const uf_backend_profile *const *p = uf_backend_profiles; *p; p++)
        if (uf_name_starts_with(name, (*p)->registry))
            return *p;
    return &unknown;
}

const uf_backend_profile *uf_profile_of_backend(const uf_catalog *catalog, uint32_t backend)
{
    const uf_backend *found = uf_find_backend(catalog, backend);
    const uf_backend_profile *profile = uf_profile_named(found ? found->registry : "");
    return profile == &uf_vulkan_profile &&
                   strcmp(catalog->build.name, uf_builtin_profile.engine) == 0
               ? &uf_builtin_profile
               : profile;
}

const uf_backend_profile *uf_profile_of_submission(const uf_catalog *catalog,
                                                   const uf_event *submit)
{
    const uf_backend *backend = uf_find_backend(catalog, submit->backend);
    if (backend && backend->observed)
        return uf_profile_of_backend(catalog, backend->id);
    const uf_backend_profile *profile = &uf_vulkan_profile;
    for (uint32_t i = 0; i < catalog->backend_count; i++) {
        if (!catalog->backends[i].observed)
            continue;
        profile = uf_profile_of_backend(catalog, catalog->backends[i].id);
        if (strcmp(profile->registry, uf_vulkan_profile.registry) == 0)
            break;
    }
    return profile;
}

const uf_backend_profile *uf_profile_with_launches(const char *trace)
{
    uf_trace *opened = uf_trace_open(trace, UF_OPEN_QUICK, &(uf_error){0});
    if (!opened)
        return NULL;
    const uf_catalog *catalog = uf_trace_catalog(opened);
    const uf_backend_profile *found = NULL;
    for (uint32_t i = 0; i < catalog->backend_count; i++) {
        const uf_backend_profile *profile = uf_profile_of_backend(catalog, catalog->backends[i].id);
        found = catalog->backends[i].observed && profile->pointer_arguments ? profile : found;
    }
    uf_trace_close(opened);
    return found;
}

uint64_t uf_spare_bytes(const uf_graph *graph, const uf_tensor *tensor)
{
    uint64_t most = 0;
    for (const uf_backend_profile *const *p = uf_backend_profiles; *p; p++)
        if ((*p)->spare_bytes && tensor->root == UF_NO_TENSOR)
            most = UF_MAX(most, (*p)->spare_bytes(graph, tensor));
    return most;
}

// What unfuse knows about each ggml backend. The analyses know no more about an API than this.
#ifndef UF_BACKEND_PROFILE_H
#define UF_BACKEND_PROFILE_H

#include "core/backends/switches.h"

typedef struct uf_backend_profile {
    const char *registry; // ggml's name for the backend: "Vulkan"
    const char *source;   // its folder in llama.cpp, or ""
    const char *switch_prefix;
    const uf_switch *switches; // ends with a NULL name; may be NULL
} uf_backend_profile;

extern const uf_backend_profile uf_vulkan_profile, uf_cuda_profile, uf_cpu_profile;
// Ends with NULL.
extern const uf_backend_profile *const uf_backend_profiles[];

#endif

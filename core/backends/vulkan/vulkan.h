// The parts of the Vulkan profile.
#ifndef UF_BACKENDS_VULKAN_H
#define UF_BACKENDS_VULKAN_H

#include "core/backends/profile.h"

extern const uf_fusion_rule uf_vulkan_fusions[];

// Knows ggml's names, and lower-case op names joined by '+', such as "rms_norm+mul".
bool uf_vulkan_read_kernel_name(const char *name, uf_kernel *kernel);

#endif

// Where the Vulkan loader looks for explicit layers.
#ifndef UF_OS_VULKAN_LAYERS_H
#define UF_OS_VULKAN_LAYERS_H

#include "core/base/alloc.h"

// Appends folders or manifests to an stb_ds array, in the loader's order. `prefix` is a path in an
// installation that may have a loader of its own, or NULL.
void uf_add_layer_places(uf_arena *arena, const char *prefix, const char ***places);

#endif

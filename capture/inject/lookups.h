// The program's own look-ups of functions in libraries.
#ifndef UF_CAPTURE_LOOKUPS_H
#define UF_CAPTURE_LOOKUPS_H

#include "core/os/thunk.h"

// The capture library defines this. It gets each call that asks a library, its first argument, for
// ggml_backend_init, and may change the result.
uf_handler uf_module_entry_wanted;
// It defines this too: the Vulkan layer's hook on a device's function, or NULL.
uf_function uf_vulkan_command_hook(const char *name);

#endif

// What the two halves of the capture library's Windows side share.
#ifndef UF_CAPTURE_WINDOWS_IMPORTS_H
#define UF_CAPTURE_WINDOWS_IMPORTS_H

#include "core/os/windows/win32.h"

#define WIN_VULKAN L"vulkan-1.dll"

// What takes the place of the Vulkan loader's function of that name, or NULL.
uf_function win_vulkan_hook(const char *name);

#endif

#include "core/os/vulkan_layers.h"
#include "core/base/containers.h"
#include "core/os/windows/win32.h"

// Each value of these keys is named after a manifest, and is 0 unless that is switched off.
void uf_add_layer_places(uf_arena *arena, const char *prefix, const char ***places)
{
    (void)prefix;
    const HKEY roots[] = {HKEY_LOCAL_MACHINE,
                          HKEY_CURRENT_USER}; // NOLINT(performance-no-int-to-ptr)
    for (size_t i = 0; i < UF_COUNT(roots); i++) {
        HKEY key;
        if (RegOpenKeyExW(roots[i], L"SOFTWARE\\Khronos\\Vulkan\\ExplicitLayers", 0, KEY_READ,
                          &key))
            continue;
        wchar_t name[1024];
        DWORD off = 0;
        for (DWORD n = 0; !RegEnumValueW(key, n, name, &(DWORD){UF_COUNT(name)}, NULL, NULL,
                                         (BYTE *)&off, &(DWORD){sizeof off});
             n++)
            if (!off)
                arrput(*places, win_plain_path(arena, name));
        RegCloseKey(key);
    }
}

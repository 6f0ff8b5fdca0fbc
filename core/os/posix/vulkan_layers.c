#include "core/os/vulkan_layers.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"

static void add(uf_arena *arena, const char *variable, const char *otherwise, const char ***places)
{
    const char *list = variable ? getenv(variable) : NULL;
    char *rest = uf_arena_text(arena, list && *list ? list : otherwise);
    for (char *item; (item = uf_next_part(&rest, ":"));)
        arrput(*places, uf_arena_printf(arena, "%s/vulkan/explicit_layer.d", item));
}

void uf_add_layer_places(uf_arena *arena, const char *prefix, const char ***places)
{
    const char *home = getenv("HOME");
    home = home ? home : "";
    add(arena, "XDG_CONFIG_HOME", uf_arena_printf(arena, "%s/.config", home), places);
    add(arena, "XDG_CONFIG_DIRS", "/etc/xdg", places);
    add(arena, NULL, "/etc", places);
    add(arena, "XDG_DATA_HOME", uf_arena_printf(arena, "%s/.local/share", home), places);
    prefix = prefix ? uf_real_path(arena, prefix) : NULL;
    for (int up = 0; prefix && up < 3; up++, prefix = uf_dir_name(arena, prefix))
        if (uf_is_file(uf_arena_printf(arena, "%s/lib/libvulkan.so.1", prefix)))
            arrput(*places, uf_arena_printf(arena, "%s/share/vulkan/explicit_layer.d", prefix));
    add(arena, "XDG_DATA_DIRS", "/usr/local/share:/usr/share", places);
}

#include "replay/tools/bisect/offered.h"

#include "core/base/containers.h"
#include "core/os/file.h"
#include "core/os/system.h"
#include "replay/protocol/ggml_folder.h"

#include <ctype.h>
#include <string.h>

static bool in_name(uint8_t letter)
{
    return isupper(letter) || isdigit(letter) || letter == '_';
}

static void add(uf_arena *arena, const char *name, uf_switch **switches)
{
    const char *registry = uf_off_switch_registry(name);
    for (size_t i = 0; registry && i < arrlenu(*switches); i++)
        if (strcmp((*switches)[i].name, name) == 0)
            return;
    if (registry)
        arrput(*switches,
               ((uf_switch){uf_arena_printf(arena, "%s", name), registry, UF_SWITCH_DISABLES}));
}

// A name that getenv is given ends a string, and may share it with a longer text.
static void add_from(uf_arena *arena, uf_mapping file, uf_switch **switches)
{
    static const char prefix[] = "GGML_";
    const uint8_t *end = file.data + file.size, *at = file.data, *name;
    while ((name = uf_find_bytes(at, (size_t)(end - at), prefix, strlen(prefix)))) {
        for (at = name; at < end && in_name(*at);)
            at++;
        if (at < end && *at == '\0')
            add(arena, (const char *)name, switches);
    }
}

uf_switch *uf_offered_switches(uf_arena *arena, const char *build)
{
    uf_switch *switches = NULL;
    for (size_t i = 0; uf_switch_at(i); i++)
        arrput(switches, *uf_switch_at(i));
    uf_error ignored;
    const char *library = uf_ggml_find(arena, build, &ignored);
    const char **files = library ? uf_ggml_backend_files(arena, library) : NULL;
    for (size_t i = 0; i < arrlenu(files); i++) {
        uf_mapping file = {0};
        if (uf_map_file(files[i], &file, &ignored) && file.size)
            add_from(arena, file, &switches);
        uf_unmap_file(&file);
    }
    arrfree(files);
    return switches;
}

// What is the same on every system.
#include "core/os/file.h"
#include "core/os/process.h"
#include "core/os/stream.h"

#include <string.h>

char *uf_read_file(uf_arena *arena, const char *path, size_t *size, uf_error *error)
{
    uf_mapping mapping;
    if (!uf_map_file(path, &mapping, error))
        return NULL;
    char *text = uf_arena_alloc(arena, 1, mapping.size + 1);
    if (mapping.data)
        memcpy(text, mapping.data, mapping.size);
    if (size)
        *size = mapping.size;
    uf_unmap_file(&mapping);
    return text;
}

bool uf_write_file(const char *path, const void *data, size_t size, uf_error *error)
{
    uf_output *output = uf_output_open(path, error);
    bool ok = output && uf_output_append(output, data, size, error) &&
              uf_output_publish(output, NULL, error);
    uf_output_close(output, false);
    return ok;
}

const char *uf_death(uf_arena *arena, uf_ending ending)
{
    bool died = ending.kind == UF_CRASHED || ending.kind == UF_KILLED;
    return died ? uf_arena_printf(arena, "died of %s", ending.name) : NULL;
}

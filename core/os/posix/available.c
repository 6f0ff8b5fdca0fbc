#include "core/base/alloc.h"
#include "core/os/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The rest of the file's first line that starts with `key`, or "".
static char *line_after(uf_arena *arena, const char *path, const char *key)
{
    char line[4096] = "";
    bool found = false;
    FILE *file = fopen(path, "re");
    while (file && !found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return uf_arena_text(arena, found ? line + strlen(key) : "");
}

uint64_t uf_available_memory(void)
{
    uf_arena arena = {0};
    uint64_t bytes = strtoull(line_after(&arena, "/proc/meminfo", "MemAvailable:"), NULL, 10) << 10;
    // A container's limit is that of our control group or of one above it.
    char *group = line_after(&arena, "/proc/self/cgroup", "0::");
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        const char *path = uf_arena_printf(&arena, "/sys/fs/cgroup%s/memory.max", group);
        uint64_t limit = strtoull(line_after(&arena, path, ""), NULL, 10);
        bytes = limit ? UF_MIN(bytes, limit) : bytes;
    }
    uf_arena_free(&arena);
    return bytes;
}

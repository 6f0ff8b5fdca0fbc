#include "capture/inject/preload.h"

const char uf_capture_library[] = "libunfuse.dll";

void uf_preload(const char *library, uf_environment *environment, uf_command_line *command)
{
    (void)environment;
    command->preload = library;
}

void uf_add_layer(const char *library, uf_environment *environment)
{
    (void)library, (void)environment;
}

const char *uf_static_advice(uf_arena *arena, const char *library)
{
    (void)arena, (void)library;
    return "Rebuild it with -DBUILD_SHARED_LIBS=ON. It must be a 64-bit program.";
}

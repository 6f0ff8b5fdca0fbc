// What differs between systems in starting a command with the capture library inside.
#ifndef UF_CAPTURE_PRELOAD_H
#define UF_CAPTURE_PRELOAD_H

#include "core/os/process.h"

// A command's environment, as an stb_ds array of changes to ours.
typedef struct uf_environment {
    uf_arena *arena;
    const char **changes;
} uf_environment;

// What the command would see, or NULL.
const char *uf_environment_get(const uf_environment *environment, const char *name);
void uf_environment_set(uf_environment *environment, const char *name, const char *value);

// The capture library's file name.
extern const char uf_capture_library[];
// Changes the command or its environment so that `library`, a whole path, is loaded into it.
void uf_preload(const char *library, uf_environment *environment, uf_command_line *command);
// Makes `library` a Vulkan layer of the command, where the system has it as one.
void uf_add_layer(const char *library, uf_environment *environment);
// How to make a program with a static ggml recordable.
const char *uf_static_advice(uf_arena *arena, const char *library);

#endif

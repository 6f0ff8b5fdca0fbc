// Shaders that come from outside: from a file that the user names, or from a trace.
//
// glslangValidator and spirv-val run as programs. Linked, they would bring the system's C++ runtime
// into the worker before a ggml build could load the newer one that it needs.
#ifndef UF_GPU_SHADER_H
#define UF_GPU_SHADER_H

#include "replay/engines/gpu/gpu.h"

// What --kernel NAME=FILE puts in a kernel's place.
typedef struct uf_swap {
    const char *name; // NULL ends a list
    const uint32_t *code;
    size_t code_size;
    bool used;
} uf_swap;

// Compiles every --kernel of the setup's options. Fails with UF_BAD_INPUT.
bool uf_load_swaps(uf_arena *arena, const uf_gpu_setup *setup, uf_swap **swaps, uf_error *error);

typedef enum uf_validity { UF_VALID, UF_INVALID, UF_UNCHECKED } uf_validity;

// Unless the SPIR-V is valid, `reason` says what is wrong, or why the validator cannot tell.
uf_validity uf_validate_spirv(const uint32_t *code, size_t size, uf_error *reason);

#endif

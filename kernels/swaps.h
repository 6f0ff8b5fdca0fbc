// Compiles the shaders that --kernel names, and validates those and the ones in a trace.
//
// glslangValidator and spirv-val run as programs. Linked, they would bring the system's C++ runtime
// into the worker before a ggml build could load the newer one that it needs.
#ifndef UF_KERNELS_SWAPS_H
#define UF_KERNELS_SWAPS_H

#include "core/base/alloc.h"
#include "core/base/error.h"

#include <stdint.h>

// What --kernel NAME=FILE puts in a kernel's place.
typedef struct uf_swap {
    const char *name; // NULL ends a list
    const uint32_t *code;
    size_t code_size;
    bool used;
} uf_swap;

// Compiles every "NAME=FILE" of a NULL-terminated list, which may be NULL. Each NAME must be one of
// the NULL-terminated `names`, and gets its spelling; without `names`, any is taken, in lower case.
// NULL on failure, which is UF_BAD_INPUT unless the compiler is missing.
uf_swap *uf_load_swaps(uf_arena *arena, const char *const *words, const char *const *names,
                       uf_error *error);

typedef enum uf_validity { UF_VALID, UF_INVALID, UF_UNCHECKED } uf_validity;

// Unless the SPIR-V is valid, `reason` says what is wrong, or why the validator cannot tell.
uf_validity uf_validate_spirv(const uint32_t *code, size_t size, uf_error *reason);

#endif

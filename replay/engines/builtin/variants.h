// Kernel variants: choices inside one kernel, each a bit of a mask, to check and time one by one.
//
// A kernel, a user's own too, declares the mask as specialisation constant 100, with the best known
// mask as its default. Constants 101, 102 and so on name bit 0, bit 1 and so on:
//
//     layout(constant_id = 100) const uint VARIANT = 3;
//     layout(constant_id = 101) const uint VECTOR_MULTIPLY = 1;
//     layout(constant_id = 102) const uint VECTOR_MULTIPLY_ADD = 2;
//     ... if ((VARIANT & VECTOR_MULTIPLY) != 0) ...
//
// uf_replay_options.variant, "NAME=MASK", sets constant 100 in the pipelines of kernel NAME.
#ifndef UF_VARIANTS_H
#define UF_VARIANTS_H

#include "replay/engines/gpu/gpu.h"

enum { UF_MAX_VARIANT_BITS = 8 };

typedef struct uf_variants {
    const char *kernel; // NULL ends a list
    uint32_t default_mask, bit_count;
    const char *bits[UF_MAX_VARIANT_BITS]; // in lower case; "bit2" if the SPIR-V has no names
} uf_variants;

// The kernels of the builtin engine that have variants, with options->kernels in place of our own.
// Needs no device. NULL on failure.
const uf_variants *uf_builtin_variants(uf_arena *arena, const uf_replay_options *options,
                                       uf_error *error);

// Reads options->variant, which must be set, and checks it against that list. `kernel` lives in
// `arena`. Fails with UF_BAD_INPUT.
bool uf_variant_parse(uf_arena *arena, const uf_replay_options *options, const char **kernel,
                      uint32_t *mask, uf_error *error);

// The names of all kernels of the builtin engine, NULL-terminated.
const char *const *uf_builtin_kernel_names(uf_arena *arena);

#endif

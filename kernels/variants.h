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
// --variant NAME=MASK sets constant 100 in the pipelines of kernel NAME.
#ifndef UF_KERNELS_VARIANTS_H
#define UF_KERNELS_VARIANTS_H

#include "kernels/swaps.h"

enum { UF_MAX_VARIANT_BITS = 8 };

typedef struct uf_variants {
    const char *kernel; // NULL ends a list
    uint32_t default_mask, bit_count;
    const char *bits[UF_MAX_VARIANT_BITS]; // in lower case; "bit2" if the SPIR-V has no names
} uf_variants;

// The kernels that have variants, with `swaps` in place of the embedded ones. Needs no device.
const uf_variants *uf_list_variants(uf_arena *arena, const uf_swap *swaps);

// Reads "NAME=MASK", and checks it against that list. `kernel` lives in `arena` or in `swaps`.
// Fails with UF_BAD_INPUT.
bool uf_variant_parse(uf_arena *arena, const char *text, const uf_swap *swaps, const char **kernel,
                      uint32_t *mask, uf_error *error);

#endif

// What a tensor should hold, judged by how its graph uses it. Names play no part.
#ifndef UF_NEEDS_H
#define UF_NEEDS_H

#include "core/random/recipe.h"
#include "core/trace/model.h"

// Of several uses, the one that comes last in this list decides.
typedef enum uf_need_kind {
    UF_NEED_UNREAD,
    UF_NEED_ANY,
    UF_NEED_GAIN,     // a factor for each element, like the weight of a norm
    UF_NEED_SMALL,    // a matrix or a kernel, which must not amplify its input
    UF_NEED_POSITIVE, // a divisor, a variance, a rate
    UF_NEED_NEGATIVE, // the logarithm of a decay
    UF_NEED_SHAPED,   // a mask, or a matrix of a promised form
    UF_NEED_INDICES,
} uf_need_kind;

typedef struct uf_need {
    uf_need_kind kind;
    uf_recipe recipe; // without a seed
    bool copied;      // it gets its bytes from another tensor
} uf_need;

// One need for each tensor of the step's graph. `cached` is the number of tokens that earlier
// graphs have put in the KV cache, and is advanced; masks show those cells and this graph's.
uf_need *uf_find_needs(uf_arena *arena, const uf_step *step, uint64_t *cached);

// For data that nothing is known to read.
uf_recipe uf_default_recipe(uf_type type);

// Which slices of one source a node picks by the indices in another.
typedef struct uf_lookup {
    uf_op op;
    int table, indices, dim;
} uf_lookup;

// NULL for any other node.
const uf_lookup *uf_lookup_of(const uf_tensor *node);
// Whether it is a product whose first source is promised to be the Hadamard matrix.
bool uf_has_hadamard_hint(const uf_tensor *node);

#endif

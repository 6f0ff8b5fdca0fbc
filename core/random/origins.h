// Where the values of a graph's tensors come from, and about how large they are.
#ifndef UF_ORIGINS_H
#define UF_ORIGINS_H

#include "core/trace/model.h"

// How many links are followed from a tensor. This also ends the cycles of a damaged graph.
enum { UF_MOST_HOPS = 16 };

typedef struct uf_origin {
    int32_t copy_of; // for a leaf that a transfer fills: the source
    int32_t leaf;    // whose values it holds, perhaps rearranged; never state
    int32_t window;  // for state: a view through which it is read
    bool state;      // the graph writes it
    double power;    // an estimate of its mean square, where a normalised tensor has 1
} uf_origin;

// One for each tensor of the step's graph.
uf_origin *uf_find_origins(uf_arena *arena, const uf_step *step);
// That of a node's source, behind any copies. An empty slot has one without a leaf.
const uf_origin *uf_source_origin(const uf_origin *origins, const uf_tensor *node, int slot);
// Of two operands, the one that comes from a leaf; `usual` if both or neither do.
int uf_constant_slot(const uf_origin *origins, const uf_tensor *node, int usual);
// Whether the node's elements are those of its first source.
bool uf_moves_values(const uf_tensor *node);
// Whether event number `index` copies a tensor, or a part of one, into a leaf.
bool uf_copies_to_leaf(const uf_step *step, int32_t index, int32_t *source, int32_t *target);

#endif

// Seeded data that is valid for its type.
#ifndef UF_RECIPE_H
#define UF_RECIPE_H

#include "core/graph/graph.h"

typedef enum uf_recipe_kind {
    UF_RECIPE_NUMBERS,    // uniform in [low, high]
    UF_RECIPE_TRIANGLE,   // the same, with ones on the diagonal
    UF_RECIPE_HADAMARD,   // the orthonormal Sylvester matrix
    UF_RECIPE_MASK,       // causal: row r shows the columns up to start + r
    UF_RECIPE_INDICES,    // counting from `start`, modulo `bound`, so that neighbours are distinct
    UF_RECIPE_CACHE_ROWS, // indices of the cells from `start` on, one for each token
} uf_recipe_kind;

// How a KV cache is indexed. A transposed one has a row for each element of a cell.
typedef struct uf_cache_shape {
    uint64_t rows_per_cell, cells, streams;
    uint64_t first_stream, tokens; // of this graph; the tokens are per stream
} uf_cache_shape;

// What a contiguous tensor is to hold. No count that its kind uses may be 0.
typedef struct uf_recipe {
    uf_recipe_kind kind;
    double low, high;
    uint64_t columns, rows; // of a triangle, a Hadamard matrix or a mask
    uint64_t most_visible;  // columns in a row of a mask
    uint64_t start, bound;
    uf_cache_shape cache;
    uint64_t seed;
    bool compact; // numbers repeat after uf_random_period, to take little room in a file
} uf_recipe;

// In blocks. The number is prime, so no two nearby rows are equal.
uint64_t uf_random_period(uf_type type);

// Makes `size` bytes of the tensor, from any byte `offset`. False, with zeros, for a type whose
// layout is unknown. A quantised type without an encoder keeps only the magnitude of a recipe.
bool uf_make_up(const uf_recipe *recipe, uf_type type, uint64_t offset, uint64_t size, void *bytes);

#endif

// Rewrites a trace into another legal layout.
#ifndef UF_SHAKE_REWRITE_H
#define UF_SHAKE_REWRITE_H

#include "core/backends/profile.h"

// Writes steps 0 to `last` of `source` to `path`, without commands. On the first GPU, every tensor
// that lives only within its graph moves to a new buffer, which is poisoned before each graph.
// Equal graphs get equal layouts. `moved` counts the tensors that moved.
bool uf_shake_trace(uf_trace *source, const uf_backend_profile *profile, uint64_t last,
                    uint64_t seed, const char *path, uint64_t *moved, uf_error *error);

// What the header of a shaken trace says of its parent.
const char *uf_shaken_parent(uf_arena *arena, const uf_trace *source, uint64_t seed);

#endif

// Replays a trace under other layouts that an allocator could have chosen.
#ifndef UF_SHAKE_H
#define UF_SHAKE_H

#include "replay/verdict/verdict.h"

typedef struct uf_shake_options {
    uint64_t layouts;
    uint64_t seed;      // of the first layout; each further one has the next number
    const char *output; // where to save a failing layout, or NULL
} uf_shake_options;

// Like uf_replay. The verdict is that on the first layout that has a finding, or else on the last.
// Its details have `shake`: {layouts, seed, moved, failing_seed, saved}.
bool uf_shake(const char *trace, const uf_replay_options *options, const uf_shake_options *shake,
              uf_verdict *verdict, uf_error *error);

#endif

// Aligns the kernel calls of one backend with its working nodes: those that are no views or no-ops.
#ifndef UF_ALIGN_H
#define UF_ALIGN_H

#include "core/attribution/score.h"

typedef enum uf_move {
    UF_MOVE_NONE,     // nothing explains the call
    UF_MOVE_START,    // it starts a group
    UF_MOVE_CONTINUE, // it does a further part of the work of call `leader`
    UF_MOVE_REPEAT,   // it does some of that work again
} uf_move;

typedef struct uf_match {
    uf_move move;
    int32_t leader;       // the call that started the group
    int32_t first, count; // the working nodes that it serves, as indices into `nodes`
    uint32_t written;     // a bit for each of those
} uf_match;

typedef struct uf_backend_work {
    const uf_step *step;
    const int32_t *nodes;  // that do work, in run order
    const int32_t *splits; // for each, a number that is equal within a split
    int32_t node_count;
    uf_kernel_calls calls;
} uf_backend_work;

// One match per call. No two groups share a node. Takes time linear in the number of nodes and
// calls.
uf_match *uf_align(uf_arena *arena, const uf_backend_work *work);

#endif

// Lines up the working nodes of one backend with its dispatches.
#ifndef UF_ALIGN_H
#define UF_ALIGN_H

#include "core/attribution/score.h"

typedef enum uf_move {
    UF_MOVE_NONE,     // nothing explains the unit
    UF_MOVE_SERVE,    // it starts a group
    UF_MOVE_CONTINUE, // it does a further part of the work of unit `leader`
    UF_MOVE_REPEAT,   // it does some of that work again
} uf_move;

typedef struct uf_match {
    uf_move move;
    int32_t leader;       // the unit that started the group
    int32_t first, count; // the working nodes that it serves, as positions in the lane
    uint32_t written;     // a bit for each of those
} uf_match;

typedef struct uf_lane {
    const uf_step *step;
    const int32_t *nodes;  // that do work, in run order
    const int32_t *splits; // for each, a number that is equal within a split
    int32_t node_count;
    uf_units units;
} uf_lane;

// One match per unit. No two groups share a node. Takes time linear in the lane's length.
uf_match *uf_align(uf_arena *arena, const uf_lane *lane);

#endif

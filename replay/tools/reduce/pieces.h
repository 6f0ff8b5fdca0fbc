// The things that a reduction may leave out of a step, and those among them that a finding implies.
#ifndef UF_PIECES_H
#define UF_PIECES_H

#include "replay/tools/reduce/cut.h"
#include "replay/tools/reduce/target.h"

// From the most needed to the least.
typedef enum uf_rank {
    UF_NAMED,  // it has to stay, as the finding's nodes do
    UF_LIKELY, // the finding points to it
    UF_WORKING,
    UF_IDLE, // a view or an empty node; nothing but an optimiser minds whether it is there
} uf_rank;

// The least that can be left out: a group of nodes, a transfer, or a command that belongs to no
// node.
typedef struct uf_piece {
    bool *flag; // in the selection
    uf_rank rank;
} uf_piece;

// Appends a step's pieces to an stb_ds array, in run order. If it `follows` another step, its
// uploads are pieces too, since they may meet that step's work.
void uf_list_pieces(const uf_selection *selection, const uf_target *target, bool follows,
                    uf_piece **pieces);

// Whether the result keeps the nodes around the finding's, for lack of an optimiser to ask.
bool uf_keeps_context(const uf_target *target);

#endif

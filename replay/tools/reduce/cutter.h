// The state that the passes over one step share. Indices are the whole step's until the end.
#ifndef UF_CUTTER_H
#define UF_CUTTER_H

#include "core/base/containers.h"
#include "replay/tools/reduce/cut.h"

typedef struct uf_cutter {
    const uf_selection *selection;
    const uf_step *whole;
    const uf_catalog *catalog; // the whole's
    uf_arena *arena;
    uf_cut *first, *cut; // those from `first` to before `cut` are done
    bool is_last;
    bool *is_node;       // per tensor: it stays a node
    bool *is_used;       // per tensor: it stays, as a node or not
    bool *has_command;   // per command: it stays
    uf_tensor *tensors;  // a copy in which some are moved, to make room for feeds
    uf_buffer *buffers;  // likewise, of the catalog's; all steps share it
    int32_t *new_index;  // per tensor
    int32_t *event_node; // per event: the node before which it happens
} uf_cutter;

// Chooses nodes, tensors and feeds, and builds the part's graph.
void uf_cut_graph(uf_cutter *cutter);
// Builds the part's events and commands.
void uf_cut_events(uf_cutter *cutter);
// Sizes the buffers, and builds the excerpt's catalog.
void uf_cut_layout(uf_excerpt *excerpt, const uf_catalog *whole, uf_buffer *buffers, bool pack);

#endif

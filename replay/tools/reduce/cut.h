// Parts of consecutive steps as steps of their own, with the layout and use counts of the whole.
//
// A cut must not create a race, so every wait for kept work stays, and the values that the cut has
// to supply are written before the first graph. They come from an unfused replay.
#ifndef UF_CUT_H
#define UF_CUT_H

#include "core/attribution/attribution.h"

// What to keep of a step.
typedef struct uf_selection {
    const uf_step *step;
    const uf_attribution *attribution;
    bool *nodes;    // a kept node brings its group, and the views that it reads through
    bool *events;   // transfers and frees; an asynchronous copy brings its first reader
    bool *commands; // unattributed ones; the rest follow their nodes and events
} uf_selection;

// Bytes that the part reads and does not make: a leaf, or the result of a node that was cut off.
typedef struct uf_feed {
    int32_t tensor; // in the part, or UF_NO_TENSOR
    int32_t event;  // the part's WRITE that brings them in; its data is still absent
    // Where and when the whole step has them: at 2n before node n, at 2n + 1 after it.
    uf_range origin;
    int32_t time;
} uf_feed;

// The part of one step.
typedef struct uf_cut {
    const uf_selection *selection;
    uf_graph graph;
    uf_step step;
    uf_feed *feeds; // an stb_ds array
    int32_t added;  // the first events are writes that the whole lacks; they precede every graph
} uf_cut;

typedef struct uf_excerpt {
    uf_arena arena;
    uf_catalog catalog; // only what the parts use; its header is the whole's
    uf_cut *cuts;
    size_t count;
} uf_excerpt;

// A selection of nothing.
uf_selection uf_selection_make(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

// Selections of nothing are dropped from both ends. `pack` closes large gaps in buffers, and drops
// their unused ends. The result points into the catalog and the selections.
void uf_excerpt_make(const uf_catalog *catalog, const uf_selection *selections, size_t count,
                     bool pack, uf_excerpt *excerpt);
// Once the feeds have their bytes. `source` is the whole trace.
bool uf_excerpt_write(const uf_excerpt *excerpt, uf_trace *source, const char *path,
                      uf_error *error);
void uf_excerpt_free(uf_excerpt *excerpt);

#endif

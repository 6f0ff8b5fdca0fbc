// A part of one step as a step of its own, with the layout and use counts of the whole.
#ifndef UF_CUT_H
#define UF_CUT_H

#include "core/attribution/attribution.h"

// What to keep of a step.
typedef struct uf_selection {
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_attribution *attribution;
    bool *nodes;    // a kept node brings its group, and the views that it reads through
    bool *events;   // transfers; see uf_is_optional_event
    bool *commands; // unattributed ones; the rest follow their nodes and events
    bool pack;      // close large gaps in buffers, and drop their unused ends
} uf_selection;

// Bytes that the part reads and does not make: a leaf, or the result of a node that was cut off.
typedef struct uf_feed {
    int32_t tensor; // in the part; UF_NO_TENSOR for the bytes of a kept WRITE
    int32_t event;  // the part's WRITE that brings them in; its data is still absent
    // Where and when the whole step has them: at 2n before node n, at 2n + 1 after it.
    uf_range origin;
    int32_t time;
} uf_feed;

typedef struct uf_cut {
    uf_arena arena;
    uf_catalog catalog; // only what the part uses; its header is the whole's
    uf_graph graph;
    uf_step step;
    uf_feed *feeds; // an stb_ds array
} uf_cut;

// Whether an event is a transfer that may be kept or left out. Other uploads become feeds.
bool uf_is_optional_event(const uf_event *event);

// The result points into the selection's catalog and step, and into itself.
void uf_cut_make(const uf_selection *selection, uf_cut *cut);
void uf_cut_free(uf_cut *cut);

#endif

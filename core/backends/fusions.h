// The fusions that ggml's Vulkan backend is known to make, and where their patterns occur.
// Attribution does not depend on this table: it names fusions, and tells which were blocked.
#ifndef UF_FUSIONS_H
#define UF_FUSIONS_H

#include "core/trace/model.h"

enum { UF_MAX_FUSED = 13 };

// Nodes [first, first + count) of a graph that one known kernel can do at once.
typedef struct uf_site {
    const char *name; // "MUL_MAT_ADD"
    int32_t first, count;
    int32_t outputs[2]; // the nodes that are written, ascending; the last node is one of them
    int32_t output_count;
    // Bit k: the sources of node first + k may coincide exactly with an output (same start and
    // length). The sources of the other nodes may not touch one.
    uint32_t may_coincide;
    bool loads_first;  // one invocation group reads all before it writes: no overlap does harm
    const char *since; // the first ggml version known to have it, or "" if only forks have it
} uf_site;

// The fusion that the backend would choose at node `first` before it looks at overlaps, among the
// nodes below `end`. Honours use counts, flags and each kernel's limits. `device` is NULL for
// one without limits of its own.
bool uf_site_at(const uf_graph *graph, int32_t first, int32_t end, const uf_device *device,
                uf_site *site);

// The known fusion that has the ops of nodes [first, first + count), whatever the use counts and
// limits: for a group that is known to have run fused.
bool uf_site_of(const uf_graph *graph, int32_t first, int32_t count, uf_site *site);

// Whether a source from outside the site overlaps an output in a way that the kernel cannot bear,
// and the first such pair. ggml's guard passes over leaves; `leaves` says whether they count.
bool uf_site_overlap(const uf_graph *graph, const uf_site *site, bool leaves, int32_t *output,
                     int32_t *source);

#endif

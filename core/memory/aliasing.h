// When a kernel may write over its own input.
#ifndef UF_ALIASING_H
#define UF_ALIASING_H

#include "core/backends/fusions.h"

typedef enum uf_aliasing { UF_ALIAS_LEGAL, UF_ALIAS_HARMFUL, UF_ALIAS_UNKNOWN } uf_aliasing;

// The nodes that one kernel does, ascending.
typedef struct uf_fused {
    const uf_graph *graph;
    const int32_t *nodes;
    int32_t node_count;
    bool transform; // its products are Hadamard transforms, which work row by row
} uf_fused;

// Judges `output`, given that it shares bytes with source `slot` of `node`.
uf_aliasing uf_classify_aliasing(const uf_fused *kernel, int32_t node, int slot, int32_t output);

// Whether fusing `site` would overwrite a source that is still needed, and which. A build from
// before the site's rule may fuse a shorter one; if that does the harm, it replaces `site`.
bool uf_fusion_would_harm(const uf_backend_profile *profile, const uf_graph *graph, uf_site *site,
                          int32_t *output, int32_t *source);

#endif

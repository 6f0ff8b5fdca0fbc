// The passes of uf_attribute that follow the grouping of nodes.
#ifndef UF_ATTRIBUTION_PARTS_H
#define UF_ATTRIBUTION_PARTS_H

#include "core/attribution/attribution.h"

// Gives a role to each command that is no dispatch and has none yet.
void uf_attribute_transfers(const uf_catalog *catalog, const uf_step *step,
                            const uf_kernel *const *kernels, uf_served *served);

// Fills `blocked` from the groups.
void uf_find_blocked(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                     uf_attribution *attribution);

// The name of a recorded switch that turns off all fusion, or `rule` if that is given; or NULL.
const char *uf_switch_against(const uf_backend_profile *profile, const uf_catalog *catalog,
                              const uf_fusion_rule *rule);
// Whether the trace has a kernel whose name says that it does exactly the ops of a site.
bool uf_has_kernel_for(const uf_backend_profile *profile, const uf_catalog *catalog,
                       const uf_graph *graph, const uf_site *site);

#endif

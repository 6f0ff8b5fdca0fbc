// Finds where the NaNs and infinities that a replay has seen come from.
#ifndef UF_VERDICT_NON_FINITE_H
#define UF_VERDICT_NON_FINITE_H

#include "replay/verdict/stages.h"

// Adds to `found` the places where they enter this graph, or the earlier one that left them behind.
// What keeps it from looking becomes a gap there. `operands` is as in uf_scan_arguments.
void uf_find_non_finite(const uf_stages *stages, uint64_t graph, bool operands, uf_report *found);
// After the comparison of groups: moves into stages->measured those that no mismatch accounts for.
void uf_settle_non_finite(uf_stages *stages, const uf_report *found);

#endif

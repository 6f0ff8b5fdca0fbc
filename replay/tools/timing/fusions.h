// What `replay --time` measures: a trace fused beside unfused.
#ifndef UF_TIMING_FUSIONS_H
#define UF_TIMING_FUSIONS_H

#include "replay/tools/timing/timing.h"

enum { UF_FUSED, UF_UNFUSED, UF_BOTH_WAYS };

// Adds a `slowdown` for each fusion that is slower than its nodes are in the same engine. If only
// the unfused side cannot run, a note says so and its profile is all zeros.
bool uf_time_fusions(const char *trace, const uf_replay_options *options,
                     uf_profile profiles[UF_BOTH_WAYS], uf_report *report, uf_error *error);

#endif

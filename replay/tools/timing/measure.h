// From the times of single dispatches to profiles.
#ifndef UF_TIMING_MEASURE_H
#define UF_TIMING_MEASURE_H

#include "replay/tools/timing/timing.h"

// dispatches[side] is an stb_ds array with a measure for each dispatch of that side: its graph,
// kernel, nodes and runs. Adds those of one graph to the sides' profiles.
void uf_add_graph(uf_arena *arena, uint64_t number, const uf_graph *graph,
                  uf_measure *const *dispatches, uf_profile *profiles, size_t side_count);

#endif

// What some nodes ask of the kernel that runs them as one.
#ifndef UF_TIMING_WORKLOAD_H
#define UF_TIMING_WORKLOAD_H

#include "core/graph/graph.h"

typedef struct uf_workload {
    const char *shape; // of what goes in and what comes out: "q8_0[256,512] f32[256] -> f32[512]"
    // The least that has to be read and written. What passes between the nodes does not count.
    double bytes;
    double operations; // multiplications and additions of products and attention; 0 for other ops
} uf_workload;

uf_workload uf_workload_of(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count);

#endif

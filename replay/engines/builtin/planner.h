// Turns a slice of a graph into commands for the executor.
#ifndef UF_PLANNER_H
#define UF_PLANNER_H

#include "replay/engines/builtin/fusions.h"

#include <stdio.h>

typedef struct uf_planner {
    uf_gpu *gpu;
    uf_gpu_info device;
    uf_fusion_options fusion_options;
    const char *variant_kernel; // the kernel that gets `variant_mask`, or NULL
    uint32_t variant_mask;
    FILE *log; // takes a line per decision, or NULL
    struct uf_pipeline_entry {
        uf_pipeline_key key;
        uint32_t value;
    } * pipelines; // an stb_ds map
} uf_planner;

typedef struct uf_fusion_counts {
    uint64_t fired[UF_FUSION_COUNT], blocked[UF_FUSION_COUNT];
} uf_fusion_counts;

// Commands under construction. The zero value is empty; arrays are stb_ds arrays.
typedef struct uf_command_list {
    uf_arena arena;
    uf_command *commands;
    uf_timing *served; // per command: its kernel and nodes; no kernel for a barrier
    uf_fusion_counts counts;
    uf_range *reads, *writes; // since the last barrier
} uf_command_list;

void uf_command_list_free(uf_command_list *command_list);

// Appends a launch for nodes [first, last], after a barrier if it conflicts with one since the
// last.
bool uf_command_list_add(uf_planner *planner, uf_command_list *command_list,
                         const uf_launch *launch, int32_t first, int32_t last, uf_error *error);

// Whether every node has a kernel. Compiles nothing.
bool uf_planner_supports(const uf_planner *planner, const uf_slice *slice, uf_error *error);
// Appends the commands of a slice.
bool uf_planner_plan(uf_planner *planner, const uf_slice *slice, uf_command_list *command_list,
                     uf_error *error);

#endif

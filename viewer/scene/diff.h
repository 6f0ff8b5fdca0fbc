// The output of `unfuse diff --json`, as the viewer keeps it.
#ifndef UF_VIEWER_SCENE_DIFF_H
#define UF_VIEWER_SCENE_DIFF_H

#include "core/report/output.h"
#include "core/trace/reader.h"

// A result of nodes [first, first + count), which ran together. Errors are NMSEs.
typedef struct vw_diff_point {
    uint64_t graph;
    int32_t first, count, node;
    double accumulated, isolated;
    bool other_indices;
} vw_diff_point;

// The zero value is no diff.
typedef struct vw_diff {
    uf_arena arena;
    const char *conclusion;
    bool faulty;           // it has a finding, or its outputs differ
    uint64_t graph;        // the one to open on
    int32_t node;          // of that graph, where the sides part; or -1
    vw_diff_point *points; // an stb_ds array, in run order
} vw_diff;

// Leaves `diff` empty if `root` is another command's output. Fails for a diff of another trace.
bool vw_diff_read(vw_diff *diff, const json_t *root, uf_trace *trace, uf_error *error);
void vw_diff_free(vw_diff *diff);

// The points of one graph, which lie side by side. Returns their number.
size_t vw_diff_points(const vw_diff *diff, uint64_t graph, const vw_diff_point **points);

#endif

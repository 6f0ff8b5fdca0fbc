// Steps put together by hand, bound the way ggml's Vulkan backend binds them.
#ifndef UF_MOCK_RUN_H
#define UF_MOCK_RUN_H

#include "core/trace/reader.h"

enum { MOCK_WORK = 1, MOCK_WEIGHTS, MOCK_CACHE, MOCK_PINNED, MOCK_SCRATCH }; // buffers
enum { MOCK_GPU = 1, MOCK_CPU, MOCK_UNOBSERVED };                            // backends
enum { MOCK_ROOM = 1 << 30, MOCK_TO_SCRATCH = -2, NONE = UF_NO_TENSOR };

// Nodes take the indices from 0, and leaves those from `room`, with idle tensors between.
typedef struct mock_run {
    uf_arena arena;
    uf_catalog catalog;
    uf_graph graph;
    uf_step step;
    uf_pipeline *pipelines;
    int32_t room, split_from, submit_from;
    uint64_t serial, weight_bytes;
} mock_run;

// With its BEGIN event. `room` bounds the nodes and the leaves.
mock_run *mock_start(int32_t room);
void mock_free(mock_run *m);

// F32 [ne0, ne1].
int32_t mock_leaf(mock_run *m, const char *name, uint32_t buffer, uint64_t offset, int64_t ne0,
                  int64_t ne1);
int32_t mock_weight(mock_run *m, int64_t ne0, int64_t ne1);
// In the work buffer, shaped like `a`; like `b` for a product. CPY views `b`.
int32_t mock_node(mock_run *m, const char *name, uf_op op, uint64_t offset, int32_t a, int32_t b);
// [ne0, ne1] with rows `stride` bytes apart, from byte `skip` of `of`.
int32_t mock_view(mock_run *m, int32_t of, uint64_t skip, int64_t ne0, int64_t ne1,
                  uint64_t stride);
int32_t mock_set_rows(mock_run *m, int32_t rows, int32_t indices, int32_t target);

// `access` has a letter for each tensor, 'r' or 'w'.
uf_command *mock_dispatch(mock_run *m, const char *kernel, const char *access,
                          const int32_t *tensors);
#define MOCK_RUN(m, kernel, access, ...)                                                           \
    mock_dispatch(m, kernel, access, (const int32_t[]){__VA_ARGS__})
uf_command *mock_barrier(mock_run *m);
void mock_copy(mock_run *m, uf_range from, uf_range to);

uf_event *mock_event(mock_run *m, uf_event event);
// Each takes the nodes, or the commands, that were added since the last.
void mock_split(mock_run *m, uint32_t backend);
uf_event *mock_submit(mock_run *m, uint32_t queue);
void mock_wait(mock_run *m, uint32_t queue);
void mock_end(mock_run *m);
// Hands the rest to the GPU and waits for it.
void mock_finish(mock_run *m);

#endif

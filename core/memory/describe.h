// The parts of a memory model, as text for messages.
#ifndef UF_MEMORY_DESCRIBE_H
#define UF_MEMORY_DESCRIBE_H

#include "core/memory/in_flight.h"

// "'y'", or "node 3" if it has no name.
const char *uf_describe_tensor(uf_arena *arena, const uf_graph *graph, int32_t tensor);
// "fused MUL_MAT+ADD 'y' (nodes 0 to 1)", "the upload of 'x'".
const char *uf_describe_action(uf_arena *arena, const uf_memory *memory, int32_t action);
// " in kernel mul_f32", or "" for an action that has none.
const char *uf_describe_kernel(uf_arena *arena, const uf_memory *memory, int32_t action);
// "bytes 0 to 1023", "512 of the bytes 0 to 1023".
const char *uf_describe_bytes(uf_arena *arena, uf_common_bytes bytes);
// "buffer 3 (Vulkan0)".
const char *uf_describe_buffer(uf_arena *arena, const uf_catalog *catalog, uint32_t buffer);
// "weights", "compute", "scratch" or "other".
const char *uf_buffer_use(const uf_buffer *buffer);
// "'x' is f32 [256, 1, 1, 1] at bytes 0 to 1023 of buffer 3 (Vulkan0)".
const char *uf_describe_layout(uf_arena *arena, const uf_catalog *catalog, const uf_graph *graph,
                               int32_t tensor);
// "ADD 'y' (node 1) in kernel add_f32 writes", with its graph if that is not `graph`.
const char *uf_describe_race_side(uf_arena *arena, const uf_race_side *side, uint64_t graph);
// The name of a dispatch's pipeline, or "".
const char *uf_kernel_name(const uf_memory *memory, int32_t command);

#endif

// One dispatch of one of our kernels, before it has a pipeline, and the operation that it computes.
#ifndef UF_LAUNCH_H
#define UF_LAUNCH_H

#include "kernels/codes.h"
#include "kernels/kernels.h"
#include "replay/engines/gpu/gpu.h"

// What a kernel is asked to compute: a node, or a fused group, with the tensors to use.
typedef struct uf_operation {
    const uf_tensor *node;               // gives the op and its parameters
    const uf_tensor *in[UF_MAX_SOURCES]; // NULL where there is none
    const uf_tensor *out;
    // GATED_DELTA_NET: where the states go instead of the tail of `out`, and the bytes from one to
    // the next.
    const uf_tensor *cache;
    uint64_t cache_stride;
    uint32_t flags; // of the kernel, for what a fusion adds
    // For a part of an op that is too large for one binding: where `out` starts in the whole, and
    // the first index that the bound part of in[0] holds.
    int64_t origin[UF_MAX_DIMS], first_index;
} uf_operation;

enum { UF_LAUNCH_BINDINGS = 10, UF_LAUNCH_WORDS = 32 };

// Everything that distinguishes one pipeline from another. It is hashed, so it has no padding.
typedef struct uf_pipeline_key {
    char name[64];
    uint32_t comp; // a uf_comp
    uint32_t threads, op, flags, size, lanes;
    uint32_t formats[UF_LAUNCH_BINDINGS];
} uf_pipeline_key;

typedef struct uf_launch {
    const uf_gpu_info *device;
    uf_pipeline_key pipeline_key;
    uf_range bindings[UF_LAUNCH_BINDINGS];
    uint32_t binding_count, written; // a bit per binding
    uint32_t push[UF_LAUNCH_WORDS], push_count;
    uint64_t groups;
    uint64_t loops;          // at most so many loop iterations in one thread
    const char *unsupported; // why the kernel cannot do this operation, or NULL
} uf_launch;

// What to bind for a tensor: from the aligned offset at or before it, to its end.
uf_range uf_binding_of(const uf_gpu_info *device, const uf_tensor *tensor);

// The calls below fill a launch in the order of the shader's declarations. None fails at once: the
// first problem is kept in `unsupported`.

void uf_launch_require(uf_launch *launch, bool condition, const char *unsupported);
void uf_launch_require_types(uf_launch *launch, bool condition);
// Accepts NULL.
void uf_launch_require_contiguous(uf_launch *launch, const uf_tensor *tensor);

// How a kernel uses a binding, which limits the tensor's type.
typedef enum uf_access_pattern {
    UF_READ_PLAIN,  // F32, F16, BF16 or I32, by element
    UF_READ_INDEX,  // I32 or I64
    UF_READ_BLOCKS, // through decode.glsl: plain or quantised
    UF_READ_WIDE,   // the same, four elements at a time if the layout allows
    UF_READ_BITS,
    UF_WRITE_PLAIN,
    UF_WRITE_BLOCKS, // through encode.glsl
    UF_WRITE_BITS,
} uf_access_pattern;

// Takes the next binding. An absent tensor repeats the first binding.
void uf_launch_bind(uf_launch *launch, const uf_tensor *tensor, uf_access_pattern access);
// The same, and sets a flag of the kernel if the tensor is there.
void uf_launch_bind_optional(uf_launch *launch, const uf_tensor *tensor, uint32_t flag);

void uf_launch_word(uf_launch *launch, uint64_t word);
void uf_launch_float(uf_launch *launch, double value);
void uf_launch_four(uf_launch *launch, uint64_t x, uint64_t y, uint64_t z, uint64_t w);
// An absent tensor has one element and no strides.
void uf_launch_push_shape(uf_launch *launch, const uf_tensor *tensor);
// The stride is 0 along a dimension of one element, which broadcasts it.
void uf_launch_strides(uf_launch *launch, const uf_tensor *tensor);
uint32_t uf_broadcast_stride(const uf_tensor *tensor, int dimension);
// Whether such strides are enough to repeat `part` over `whole`.
bool uf_broadcasts_by_stride(const uf_tensor *part, const uf_tensor *whole);

// A thread per work item, or a workgroup of `threads` per work item.
void uf_launch_threads(uf_launch *launch, uf_comp comp, uint64_t items);
void uf_launch_groups(uf_launch *launch, uf_comp comp, uint64_t items, uint32_t threads);

#endif

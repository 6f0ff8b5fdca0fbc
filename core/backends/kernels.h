// What the name of a pipeline says about it. Names are hints: any may be unknown or missing.
#ifndef UF_KERNELS_H
#define UF_KERNELS_H

#include "core/backends/fusions.h"
#include "core/trace/model.h"

typedef struct uf_kernel {
    bool known;
    // The ops that it always does, in order, without views. None for one that only prepares data.
    uf_op ops[UF_MAX_FUSED];
    int32_t op_count;
    // Further ops that it can do under the same name (a product's bias), as a UF_OP_NONE-ended
    // list. Never NULL.
    const uf_op *may_fuse;
    // The bindings that it really writes, where its shader declares more; 0 to trust the shader.
    uint32_t writes;
    uint32_t unused; // bindings that it never touches, whatever they hold
    // Spare slots hold offset 0 of the first binding's buffer, to that buffer's end. In every
    // kernel a spare slot may also repeat another binding.
    bool pads_with_origin;
    bool multi_pass; // one node takes several dispatches in turn, of this kernel or its siblings
    int32_t passes;  // how many, or 0 if its shape decides that
    bool per_token;  // takes a dispatch for each row of its ids, with a workgroup row per expert
    bool hadamard;   // does a MUL_MAT without reading its src[0]
} uf_kernel;

// Knows ggml's names, and lower-case op names joined by '+', such as "rms_norm+mul".
uf_kernel uf_kernel_describe(const char *name);

// The bindings of a dispatch that may be written, and those that may be read, a bit each: the
// shader's masks without the dummies. `kernel` describes `pipeline`.
uint32_t uf_kernel_writes(const uf_kernel *kernel, const uf_pipeline *pipeline,
                          const uf_command *dispatch);
uint32_t uf_kernel_reads(const uf_kernel *kernel, const uf_pipeline *pipeline,
                         const uf_command *dispatch);

#endif

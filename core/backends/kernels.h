// What is known about the kernel of a dispatch. Its name is a hint, and may be unknown or missing.
#ifndef UF_BACKENDS_KERNELS_H
#define UF_BACKENDS_KERNELS_H

#include "core/backends/fusions.h"
#include "core/trace/reader.h"

typedef struct uf_kernel {
    const uf_backend_profile *profile;
    const uf_pipeline *pipeline; // NULL if only a name was described
    bool known;                  // the profile knows the name, which gives all that follows
    // The ops that it always does, in order, without views. None for one that only prepares data.
    uf_op ops[UF_MAX_FUSED];
    int32_t op_count;
    // Further ops that it can do under the same name (a product's bias), as a UF_OP_NONE-ended
    // list. Never NULL.
    const uf_op *may_fuse;
    const uf_op *instead; // ops that it also does in place of its first, as such a list; or NULL
    // The bindings that it really writes, where its shader declares more; 0 to trust the shader.
    uint32_t writes;
    uint32_t unused; // bindings that it never touches, whatever they hold
    bool by_address; // may reach tensors by device address, without a binding
    bool multi_pass; // one node takes several dispatches in turn, of this kernel or its siblings
    int32_t passes;  // how many, or 0 if its shape decides that
    bool per_token;  // takes a dispatch for each row of its ids, with a workgroup row per expert
    bool hadamard;   // does a MUL_MAT without reading its src[0]

    // These are for kernels that take pointers.
    bool in_parts;       // a node may take several launches, with pointers into its tensors
    bool updates;        // it may read through any pointer, and write through any that is not const
    bool lists_operands; // only stores its pointers for the library call that follows
    bool leaves_remainder;    // if it is given scratch to write, a helper must finish its work
    bool adds_remainder;      // it is such a helper
    uint32_t written_members; // of a struct parameter's words, those that it writes through
} uf_kernel;

uf_kernel uf_kernel_describe(const uf_backend_profile *profile, const char *name);

// The kernel of each command of a step; NULL for one that is no dispatch. A copy with which a
// backend does the work of a node counts as a kernel.
const uf_kernel **uf_step_kernels(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

#endif

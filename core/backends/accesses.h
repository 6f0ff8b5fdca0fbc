// Which memory a command may read and write, whatever its API. Analyses ask here, and never look
// at a pipeline's binding masks.
#ifndef UF_BACKENDS_ACCESSES_H
#define UF_BACKENDS_ACCESSES_H

#include "core/backends/kernels.h"

// A binding, a pointer argument, or one end of a copy. It is a permission: a kernel may use less.
typedef struct uf_command_access {
    uf_range range;     // without a known extent, only the first byte
    bool reads, writes; // neither for a slot that is unbound or holds a dummy
    bool extent_known;
    bool scratch; // it reads or writes a buffer of the backend's own
} uf_command_access;

typedef struct uf_command_accesses {
    uf_command_access slots[UF_MAX_BINDINGS]; // in the order of the command's ranges
    uint32_t count;
    uint64_t alignment; // a range starts less than this many bytes before its tensor
    bool incomplete;    // it may also access memory that is not listed
} uf_command_accesses;

// `kernel` is the command's entry of uf_step_kernels.
void uf_accesses_of(const uf_catalog *catalog, const uf_command *command, const uf_kernel *kernel,
                    uf_command_accesses *accesses);

// Whether an access may include some of `range`. One of unknown extent may run to its buffer's end.
bool uf_may_reach(const uf_command_access *access, uf_range range);

#endif

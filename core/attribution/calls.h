// Turns dispatches into kernel calls: a call is a dispatch that writes a tensor, together with the
// dispatches before it that filled scratch buffers for it.
#ifndef UF_ATTRIBUTION_CALLS_H
#define UF_ATTRIBUTION_CALLS_H

#include "core/backends/accesses.h"

enum { UF_NO_CALL = -1, UF_MAX_ARGUMENTS = 48 };

// A range of a tensor buffer that a call was given.
typedef struct uf_argument {
    uf_range range;
    bool reads, writes, extent_known; // as in uf_command_access
    bool open;                        // runs to the end of its buffer, so its length says nothing
    bool optional; // inherited through scratch, or likely a dummy: it need not be explained
} uf_argument;

typedef struct uf_kernel_call {
    int32_t command;
    int32_t named_by; // the command whose pipeline says what is computed
    const uf_kernel *kernel;
    const uf_argument *arguments;
    int32_t argument_count;
    uint64_t alignment;
    int32_t duplicate; // the latest call before it with the very same dispatch, or UF_NO_CALL
    int32_t fed_by;    // a call that left it partial results in scratch, or UF_NO_CALL
    bool uses_scratch;
} uf_kernel_call;

typedef struct uf_kernel_calls {
    uf_kernel_call *calls;
    int32_t count;
    // Per command of the step: the call that it is, or prepares scratch for; else UF_NO_CALL.
    int32_t *call_of;
} uf_kernel_calls;

// `dispatches` are ascending indices into the step's commands.
uf_kernel_calls uf_gather_calls(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                                const uf_kernel *const *kernels, const int32_t *dispatches,
                                int32_t count);

// The same for a backend whose kernels take pointers.
uf_kernel_calls uf_gather_launches(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                                   const uf_kernel *const *kernels, const int32_t *commands,
                                   int32_t count);

// Equal for dispatches that do the very same.
uint64_t uf_hash_dispatch(const uf_command *command);

#endif

// What the parts of the CUDA observer share. Handlers run without the lock; every other function
// needs it, unless a comment says otherwise.
#ifndef UF_CAPTURE_CUDA_OBSERVER_H
#define UF_CAPTURE_CUDA_OBSERVER_H

#include "capture/cuda/calls.h"
#include "capture/recorder/recorder.h"
#include "core/os/thunk.h"

// calls.c

// The names of what we call ourselves.
typedef struct cuda_api {
    const char *registry, *entry; // of ggml's backend
    const char *peek_error, *take_error, *driver_version, *runtime_version, *device, *device_name;
    // Ways to learn about a kernel, tried in turn. The first takes handles from launches too.
    struct cuda_kernel_calls {
        const char *handle, *name, *parameter;
    } kernels[2];
} cuda_api;

typedef struct cuda_call {
    uf_call *raw;
    uf_function real;
    const cuda_api *api;
    const char *name;
    bool per_thread; // its stream 0 is the thread's own, and not the legacy stream
} cuda_call;

#define X(handler, suffix, name) void cuda_##handler(const cuda_call *call);
CUDA_CALLS(X) // NOLINT(readability-redundant-declaration): some calls share a handler.
#undef X

static inline void *cuda_pointer(const cuda_call *call, int index)
{
    return uf_call_argument(call->raw, index).pointer;
}

static inline uint64_t cuda_number(const cuda_call *call, int index)
{
    return uf_call_argument(call->raw, index).number;
}

static inline int32_t cuda_int(const cuda_call *call, int index)
{
    return (int32_t)cuda_number(call, index);
}

// Passes the call on. True if it has succeeded.
static inline bool cuda_forward(const cuda_call *call)
{
    return (int)uf_call_forward(call->raw).number == 0;
}

// Without the lock. A function of the runtime that this call goes to, or of the driver; or NULL.
uf_function cuda_function(const cuda_call *call, const char *name);

// memory.c

// The thread's current device.
extern _Thread_local int cuda_ordinal;
// Its id in the recorder; 0 before memory has been allocated on it.
uint32_t cuda_device(void);
// Buffer 0 for pageable host memory, and for addresses that are only reserved.
uf_range cuda_locate(uint64_t address, uint64_t size);
bool cuda_is_mapped(uint64_t address);
// Changes whenever an answer of cuda_locate may have.
uint64_t cuda_memory_version(void);

// commands.c

// A kernel or a library function. It is never freed, since a captured graph may name it.
typedef struct cuda_kernel {
    uint32_t pipeline;
    uint32_t size;     // of its arguments
    uint32_t operands; // of a library function: this many pointers, which its push constants follow
    const uf_parameter *parameters;
    uint32_t parameter_count;
} cuda_kernel;

// A command as it was issued, with addresses. Its arguments follow, padded to whole words.
typedef struct cuda_command {
    const cuda_kernel *kernel;
    uf_command_kind kind;
    uint32_t grid[3];
    uf_launch_config shape;
    uint32_t size;
} cuda_command;

// The arguments of a copy, or of a fill, whose source is its byte.
typedef struct cuda_transfer {
    uint64_t source, target, size;
} cuda_transfer;

typedef struct cuda_list {
    uint64_t *words;
    size_t count;
    uint64_t hash; // of the words, once the list is whole
} cuda_list;

// Returns zeroed room for the arguments.
void *cuda_list_add(cuda_list *list, const cuda_command *command);
// Addresses become ranges only now: a captured graph may outlive the buffers that first held them.
void cuda_list_submit(uf_event *event, const cuda_list *list);

// kernels.c

// For a library that may have been loaded where another one was.
void cuda_forget_kernels(void);
// `shape` gives a library function's name, masks and use of addresses.
const cuda_kernel *cuda_library_kernel(uf_pipeline shape, uint32_t operands, uint32_t size);

// streams.c

typedef struct cuda_stream_key {
    uint64_t handle;
    uint64_t thread, device; // 0, unless the handle means another stream to each
} cuda_stream_key;

// Needs no lock.
cuda_stream_key cuda_stream_of(const cuda_call *call, uint64_t handle);
// Whether the thread is in a call on a backend that uses this API. Other work is not recorded:
// it is not ggml's, or is a transfer on a buffer, which has its own event and waits by itself.
bool cuda_in_backend(const cuda_call *call);
// Adds a command to a stream. The second follows once the arguments, which the first returns room
// for, are filled in.
void *cuda_issue(cuda_stream_key key, const cuda_command *command);
void cuda_issued(void);
// Submits what the thread has issued.
void cuda_flush(void);
// The host has waited.
void cuda_waited_for_stream(cuda_stream_key key);
void cuda_waited_for_all(void);

// graphs.c

// What one stream did between two events. The ids in `after` have a part's index plus 1 as serial.
typedef struct cuda_part {
    uint32_t branch; // 0 for the stream that began the capture
    uf_submit_id *after;
    cuda_list list;
} cuda_part;

// What was captured. Graphs and executable graphs share it.
typedef struct cuda_capture {
    size_t users;
    uint64_t serial;
    uint32_t branches;
    cuda_part *parts;
} cuda_capture;

// Gives a handle, which may be NULL, a capture to share; NULL takes it away.
void cuda_set_graph(const void *handle, cuda_capture *capture);
void cuda_capture_release(cuda_capture *capture);
// In streams.c.
void cuda_submit_capture(cuda_stream_key key, const cuda_capture *capture);

#endif

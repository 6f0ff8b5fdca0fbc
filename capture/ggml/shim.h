// What the parts of the ggml shim share.
#ifndef UF_CAPTURE_GGML_SHIM_H
#define UF_CAPTURE_GGML_SHIM_H

#include "capture/ggml/hooks.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/table.h"

// hooks.c

typedef struct shim_functions {
    gg_abi abi;
#define X(result, name, parameters) result(*name) parameters;
    GG_SCHEDULER_FUNCTIONS(X)
#undef X
} shim_functions;

// The ggml that is recorded. Filled before any object is watched.
extern shim_functions shim_ggml;

// watch.c: ggml's devices, buffer types, buffers and backends, whose slots we have replaced.

enum { SHIM_MAX_SLOTS = 20 };

typedef struct shim_watch {
    rec_entry entry;
    uf_function original[SHIM_MAX_SLOTS]; // by the slot's place in the object
    size_t probe;                         // a slot that was replaced, and by what
    uf_function probe_hook;
    uint32_t id;        // of a buffer or a backend, in the recorder
    uintptr_t base;     // of a buffer
    bool host, threads; // of a backend: it is the CPU's; its context starts with a thread count
    uint64_t work;      // of a backend: how many things it has been asked to do
} shim_watch;

typedef struct shim_patch {
    size_t offset; // 0 if the release has no such slot
    uf_function hook;
} shim_patch;

// clang-format off
#define SHIM_PATCH(slot, hook) {shim_ggml.abi.offsets.slot, (uf_function)(hook)}
// clang-format on

// Needs no lock, so that calls are passed on whatever has become of the recording.
shim_watch *shim_find(const void *object);
// NULL also if the entry is of an earlier object at that address.
shim_watch *shim_find_current(void *object);
// Needs the lock. Slots that are NULL stay so.
shim_watch *shim_watch_object(void *object, const shim_patch *patches, size_t count);

// The function that a hook of ours has replaced in `object`, with the hook's type.
#define SHIM_ORIGINAL(object, slot, hook)                                                          \
    ((__typeof__(&(hook)))shim_find(object)                                                        \
         ->original[shim_ggml.abi.offsets.slot / sizeof(uf_function)])

// slots.c

// For tensor parallelism, ggml has a meta device that deals work out to real ones. It and its
// objects are passed over, so that the calls which they make are recorded. Accepts NULL.
bool shim_is_meta(gg_device *device);

// Each needs the lock, accepts NULL, and does nothing for an object that it knows.
void shim_watch_device(gg_device *device);
void shim_watch_buffer_type(gg_buffer_type *type);
shim_watch *shim_watch_backend(gg_backend *backend);

// Slots call each other, and only the outermost call is recorded.
extern _Thread_local int shim_depth;
// These bracket a call to a slot of `backend`, which is NULL for any other object. The second
// takes what the first gave, and is true for the outermost call.
uint32_t shim_enter(const gg_backend *backend);
bool shim_leave(uint32_t outer);

// transfers.c

// Like the three above. `scratch` is the VkBuffer that was made for it, or 0.
shim_watch *shim_watch_buffer(gg_buffer *buffer, uint32_t scratch, rec_origin origin);
// The patches for a backend's asynchronous transfers.
enum { SHIM_TRANSFER_PATCHES = 5 };
void shim_transfer_patches(shim_patch patches[SHIM_TRANSFER_PATCHES]);
// Reads a tensor's bytes without recording that. False if its buffer cannot be read.
bool shim_fetch(const gg_tensor *tensor, uint64_t offset, uint64_t size, void *bytes);

// describe.c. Each needs the lock.

uf_type shim_type(const gg_tensor *tensor);
// All that the tensor spans; buffer 0 if it has no memory.
uf_range shim_range(const gg_tensor *tensor);

typedef struct shim_description {
    rec_graph *graph;
    const gg_tensor **tensors; // parallel to the graph's
    const uf_tensor *described;
} shim_description;

// `program_order` may be NULL. The result is the caller's until it has released it and the lock.
shim_description *shim_describe(const gg_graph *graph, const int32_t *program_order,
                                bool scheduled);
void shim_release(shim_description *description);

// order.c. Each needs the lock.

// The optimiser has turned `before` into what `graph` holds now.
void shim_note_order(const gg_graph *graph, gg_tensor *const *before);
// Fills `order` with the node indices in program order. True if an optimiser has seen the graph.
bool shim_program_order(const gg_graph *graph, int32_t *order);
// Rises whenever a scheduler prepares a graph for a backend that has an optimiser.
uint64_t shim_splits_prepared(void);

// graphs.c. None of them may be called with the lock.

// Opens a graph on this thread. It begins in the trace at shim_arrive: before that, a scheduler
// may not have allocated it.
void shim_open_graph(gg_graph *graph, gg_scheduler *scheduler, const int32_t *program_order);
void shim_arrive(void);
void shim_close_graph(bool ok);
// The open graph of this thread, or NULL.
const gg_graph *shim_open(void);
int shim_compute(gg_backend *backend, gg_graph *split);

#endif

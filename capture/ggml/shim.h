// What the parts of the ggml shim share.
#ifndef UF_CAPTURE_GGML_SHIM_H
#define UF_CAPTURE_GGML_SHIM_H

#include "capture/ggml/probe.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/table.h"
#include "core/os/thunk.h"

// A hooked call's arguments.
static inline void *shim_pointer(const uf_call *call, int index)
{
    return uf_call_argument(call, index).pointer;
}

static inline size_t shim_number(const uf_call *call, int index)
{
    return uf_call_argument(call, index).number;
}

// library.c

typedef struct shim_library {
    gg_abi abi;
    gg_slots slots;
    struct {
#define X(name, handler) uf_function name;
        GG_HOOKS(X)
#undef X
    } hooked;
#define X(result, name, parameters) result(*name) parameters;
    GG_SHIM_FUNCTIONS(X)
#undef X
} shim_library;

// The ggml that is recorded. Filled before any object is watched.
extern shim_library shim_ggml;
// Set while this thread tries a ggml out, whose calls must then go straight to it.
extern _Thread_local const shim_library *shim_examined;

// Fills in `abi` and `slots`, or says what is not understood.
typedef bool shim_examiner(shim_library *ggml, gg_finder find, void *context, uf_error *error);
shim_examiner shim_examine;
// Offers a ggml, which is taken if it is the first. Returns shim_is_recording().
bool shim_adopt(gg_finder find, void *context, shim_examiner *examine);
bool shim_is_recording(void);
void shim_note_second_copy(void);

// hooks.c

// A gg_finder for the hooks on the recorded ggml's functions.
uf_function shim_linked_hook(void *context, const char *name);

// modules.c

bool shim_has_modules(void);

// watch.c: ggml's registries, devices, buffer types, buffers and backends.

typedef struct shim_watch {
    rec_entry entry;
    size_t mark_place; // a slot, and what we left in it
    _Atomic(uf_function) mark;
    uint32_t id; // of a buffer or a backend, in the recorder
    bool is_buffer;
    uintptr_t base;     // of a buffer
    bool host;          // of a backend: it is the CPU's
    const int *threads; // of such a backend, or NULL
    uint64_t work;      // of a backend: how many things it has been asked to do
} shim_watch;

typedef struct shim_patch {
    size_t place; // 0 if the release has no such slot
    uf_handler *handler;
} shim_patch;

// clang-format off
#define SHIM_PATCH(slot, handler) {shim_ggml.slots.slot, handler}
// clang-format on

static inline uf_function *shim_slot(void *object, size_t place)
{
    return (uf_function *)object + place;
}

// These two need no lock.
shim_watch *shim_find(const void *object);
// NULL also if the entry is of an earlier object at that address.
shim_watch *shim_find_current(void *object);
// Needs the lock. Slots that are NULL stay so.
shim_watch *shim_watch_object(void *object, const shim_patch *patches, size_t count);

// slots.c

// For tensor parallelism, ggml has a meta device that deals work out to real ones. It and its
// objects are passed over, so that the calls which they make are recorded. Accepts NULL.
bool shim_is_meta(gg_device *device);

// Each needs the lock, accepts NULL, and does nothing for an object that it knows.
void shim_watch_device(gg_device *device);
void shim_watch_buffer_type(gg_buffer_type *type);
shim_watch *shim_watch_backend(gg_backend *backend);
// For a call that returns a device.
uf_handler shim_device_returned;

// Slots call each other, and only the outermost call is recorded.
extern _Thread_local int shim_depth;
// These bracket a call to a slot of `backend`, which is NULL for any other object. The second
// takes what the first gave, and is true for the outermost call.
uint32_t shim_enter(const gg_backend *backend);
bool shim_leave(uint32_t outer);
// Passes a call on between those two.
bool shim_forward(uf_call *call, const gg_backend *backend);
// Needs the lock. Counts a piece of work that the backend is given.
void shim_count_work(gg_backend *backend);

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
// Whether a tensor has changed during the first use of its description. Later uses are not tested.
bool shim_is_outdated(const shim_description *description);
void shim_release(shim_description *description);

// order.c. Each needs the lock.

// The optimiser has turned `before` into what `graph` holds now.
void shim_note_order(const gg_graph *graph, gg_tensor *const *before, size_t count_before);
// Fills `order` with the node indices in program order. True if an optimiser has seen the graph.
bool shim_program_order(const gg_graph *graph, int32_t *order);
// Rises whenever a scheduler prepares a graph for a backend that has an optimiser.
uint64_t shim_splits_prepared(void);

// graphs.c. None of them may be called with the lock.

// Opens a graph on this thread. It begins in the trace at shim_begin_graph: before that, a
// scheduler may not have allocated it.
void shim_open_graph(gg_graph *graph, gg_scheduler *scheduler, const int32_t *program_order);
void shim_begin_graph(void);
// After a wait: begins the graph if its scheduler has allocated it, and it may be a new one.
void shim_begin_graph_early(void);
// When ggml aborts: begins a scheduled graph as far as it is planned, without calling a backend.
void shim_begin_graph_last(void);
void shim_close_graph(bool ok);
// The open graph of this thread, or NULL.
const gg_graph *shim_open(void);
// Passes on a call by which the program itself has graphs computed, outside a scheduled one.
void shim_forward_public(uf_call *call);
uf_handler shim_compute;

#endif

// The ggml engine's state, shared by its files.
#ifndef UF_GGML_INTERNAL_H
#define UF_GGML_INTERNAL_H

#include "core/base/containers.h"
#include "replay/engines/common/engine.h"
#include "replay/engines/ggml/rebuild.h"

// A backend of this build that stands in for a recorded one.
typedef struct uf_ggml_instance {
    uint32_t key; // the recorded id
    gg_backend *backend;
    gg_device *device;
    bool busy;
} uf_ggml_instance;

typedef struct uf_ggml_memory {
    uint32_t key; // the recorded id
    gg_buffer *buffer;
    gg_device *device;
    // The CPU backend rearranges some weights as they are set and cannot give them back. `buffer`
    // keeps the plain bytes; a tensor moves here, to the same offset, when a graph first needs it.
    gg_buffer *repacked;
    uint64_t *repacked_offsets;
} uf_ggml_memory;

// An asynchronous read into one of the trace's host buffers.
typedef struct uf_ggml_pending_read {
    uint32_t backend;
    uint64_t serial;
    const void *target; // or NULL if it goes straight to `bytes`
    void *bytes;
    size_t size;
} uf_ggml_pending_read;

typedef struct uf_ggml_engine {
    uf_engine base;
    uf_engine_setup setup;
    const uf_catalog *catalog; // or NULL
    uf_arena arena;
    uf_ggml_build build;
    const uf_backend *recorded_gpu; // the first that computed, or else that was started; or NULL
    gg_device *main, *cpu;          // `main` stands in for it
    bool uses_main;                 // otherwise every recorded graph ran on the host
    uf_ggml_instance *instances;    // a map
    uf_ggml_memory *memory;         // a map
    // Backends keep pointers to tensors until they are synchronised, so old graphs wait here.
    uf_rebuilt *current, **retired;
    uf_ggml_pending_read *reads;
    gg_tensor *raw[2];
    gg_buffer *pinned; // for staging.c
    struct uf_ggml_rescheduler *rescheduler;
    uf_timing *times; // an stb_ds array of those that were not taken yet
} uf_ggml_engine;

// vulkan.c

// Before the build is loaded: makes ggml see the Vulkan device that was asked for, or else the
// recorded ones, or lavapipe if there is no other.
bool uf_ggml_expose_vulkan_device(uf_ggml_engine *engine, const char *library, uf_error *error);
bool uf_ggml_is_vulkan(const char *backend);

// devices.c

// Finds what the trace ran on, and refuses a choice of device that would run none of it.
bool uf_ggml_find_recorded_gpu(uf_ggml_engine *engine, uf_error *error);
// The value of --device.
bool uf_ggml_parse_device(const char *text, uint32_t count, uint32_t *index, uf_error *error);
bool uf_ggml_choose_devices(uf_ggml_engine *engine, uf_error *error);
const uf_backend_profile *uf_ggml_profile(const uf_ggml_engine *engine, gg_device *device);
gg_device *uf_ggml_device_for_backend(uf_ggml_engine *engine, uint32_t backend);
gg_device *uf_ggml_device_for_buffer(uf_ggml_engine *engine, const uf_buffer *buffer);
gg_buffer_type *uf_ggml_type_for_buffer(uf_ggml_engine *engine, const uf_buffer *buffer);
// The CPU backend's special buffer type of that name, or NULL.
gg_buffer_type *uf_ggml_repacking_type(uf_ggml_engine *engine, const char *name);
// Valid until the next call. NULL on failure.
uf_ggml_instance *uf_ggml_instance_for(uf_ggml_engine *engine, uint32_t backend, uf_error *error);
// A function that the device's backend offers by name, or NULL.
uf_function uf_ggml_extension(uf_ggml_engine *engine, gg_device *device, const char *name);

// threads.c
// How many of the slice's first nodes to compute in one call. On a GPU, all.
int32_t uf_ggml_nodes_at_once(const uf_ggml_engine *engine, const uf_ggml_instance *instance,
                              const uf_slice *slice);
void uf_ggml_set_threads(uf_ggml_engine *engine, const uf_ggml_instance *instance,
                         const uf_slice *slice);

// memory.c

bool uf_ggml_alloc(uf_engine *base, const uf_buffer *buffer, uf_error *error);
void uf_ggml_release(uf_engine *base, uint32_t buffer);
// A flat tensor over a range, in one of two slots that the next call reuses.
gg_tensor *uf_ggml_raw_tensor(uf_ggml_engine *engine, int slot, uf_range range, const char *name,
                              uf_type type);
// Gives a tensor its recorded place, if that buffer is live; and before that its root, at which a
// backend may look.
void uf_ggml_place(uf_ggml_engine *engine, const uf_graph *graph, gg_tensor **tensors,
                   int32_t index);
void uf_ggml_invalidate_repacked(uf_ggml_engine *engine, uint32_t buffer);

// engine.c

void uf_ggml_sync(uf_ggml_engine *engine, uint32_t backend);
void uf_ggml_sync_all(uf_ggml_engine *engine);
void uf_ggml_drop_graphs(uf_ggml_engine *engine);
// Ends all instances; they start again when needed. Needed whenever a device buffer goes, because
// Vulkan's recycled descriptor sets still name it, and lavapipe touches even unused bindings.
void uf_ggml_drop_backends(uf_ggml_engine *engine);
// The graph at its recorded offsets. NULL on failure.
uf_rebuilt *uf_ggml_placed_graph(uf_ggml_engine *engine, const uf_graph *graph, uf_error *error);
// May return before the work is done.
bool uf_ggml_compute(uf_ggml_engine *engine, const uf_slice *slice, uf_error *error);

// streams.c

// Lets the backend use several streams for the step's graph, if the recorded one did.
bool uf_ggml_plan_streams(uf_ggml_engine *engine, const uf_step *step, uf_rebuilt *rebuilt,
                          uf_error *error);

// stopwatch.c

// Computes the groups that the slice's step recorded, and adds their times to the engine's.
bool uf_ggml_compute_timed(uf_ggml_engine *engine, const uf_slice *slice, uf_error *error);
bool uf_ggml_take_times(uf_engine *base, uf_timing **times, uf_error *error);

// staging.c

bool uf_ggml_read(uf_engine *base, uf_range range, void *bytes, uf_error *error);
// False if they are better left to the backend; nothing has been written then.
bool uf_ggml_upload_weights(uf_ggml_engine *engine, uf_range range, const void *bytes);

// events.c

bool uf_ggml_event(uf_engine *base, const uf_step *step, const uf_event *event, void *bytes,
                   bool *done, uf_error *error);

// reschedule.c

// Runs the step's whole graph through the build's scheduler, from and to the recorded places.
bool uf_ggml_reschedule(uf_ggml_engine *engine, const uf_step *step, uf_error *error);
void uf_ggml_rescheduler_free(uf_ggml_engine *engine);

#endif

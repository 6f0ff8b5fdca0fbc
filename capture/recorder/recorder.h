// The recorder, as the ggml shim, the Vulkan layer and unfuse.h use it. It knows the objects of
// the process and feeds events to the traces that are open. Unless a comment says otherwise, a
// function must be called inside REC_LOCKED.
#ifndef UF_CAPTURE_RECORDER_H
#define UF_CAPTURE_RECORDER_H

#include "core/base/containers.h"
#include "core/os/self.h"
#include "core/trace/model.h"
#include "core/trace/remarks.h"

#include <setjmp.h>

#define REC_EXPORT __attribute__((visibility("default")))

// Runs the statement after it under the recorder's lock, unless recording is off. If memory runs
// out, recording stops and the rest of the statement is skipped. Never jump out of it, and never
// call a driver from it: that may wait for a thread that waits for the lock.
#define REC_LOCKED                                                                                 \
    for (bool rec_held = rec_enter(); rec_held; rec_held = rec_leave())                            \
        if (setjmp(rec_abort_point) == 0)

// After the jump, no local that changed inside the statement is relied on.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

extern jmp_buf rec_abort_point;
bool rec_enter(void);
bool rec_leave(void);

// Needs no lock.
bool rec_active(void);
// Ends the recording with one message, and leaves REC_LOCKED.
_Noreturn void rec_stop(const char *reason);
// The same, for a library that is not understood. Nothing has been recorded.
_Noreturn void rec_decline(const char *library, const char *reason);
// Writes one of the status files of capture/inject/session.h.
uf_claim rec_set_status(const char *status);
// Notes in the trace what could not be captured. Repeats are dropped.
void rec_note(const char *remark);

// Belongs to the thread, so it needs no lock.
typedef struct rec_thread {
    uint32_t backend;      // whose call the thread is in
    uint64_t graph;        // the last that it began
    uint64_t sinks_opened; // when it began that one
    bool in_graph, in_split;
    void (*submit_held)(void); // set by an observer that holds commands back until the split ends
    bool quiet;                // its submissions are the recorder's own
    uint32_t device_buffer;    // the last that it made
    // An array of transfers that may yet be declined. They are recorded if they lead to a
    // submission.
    uf_event *pending_copies;
} rec_thread;

extern _Thread_local rec_thread rec_self;

// Objects. They are copied, given an id, and declared in a trace when it first needs them.

void rec_engine(const uf_build *build);
uint32_t rec_device_new(const uf_device *device);
uint32_t rec_backend_new(const uf_backend *backend);
// NULL if it is gone.
const uf_backend *rec_backend_find(uint32_t id);
// Puts it in the files now, though no event names it.
void rec_backend_declare(uint32_t id);
void rec_backend_free(uint32_t id);
uint32_t rec_pipeline_new(const uf_pipeline *pipeline, const void *code, size_t size);
void rec_pipeline_name(uint32_t id, const char *name);
void rec_pipeline_free(uint32_t id);
// An observer sees the commands of the backends of this ggml registry, whose name must last.
void rec_observe(const char *registry);
bool rec_observes(const char *registry);
// The number of a new queue or stream.
uint32_t rec_queue_new(void);

// A VkBuffer or an allocation of CUDA, which is scratch unless an engine claims it.
uint32_t rec_scratch_new(uint32_t device, uint64_t size);

typedef enum rec_origin {
    REC_ALLOCATED, // just now, so every write to it will be seen
    REC_FOUND,     // after it may have been written
} rec_origin;

// `scratch` is the one of those behind it, or 0. `memory` is where a host buffer lies.
uint32_t rec_buffer_new(const uf_buffer *buffer, uint32_t scratch, const void *memory,
                        rec_origin origin);
void rec_buffer_usage(uint32_t id, uf_usage usage);
bool rec_buffer_exists(uint32_t id);
// `callback` runs first when the buffer is freed, whoever reports that.
void rec_buffer_on_free(uint32_t id, void (*callback)(void));
// Accepts an id that is gone.
void rec_buffer_free(uint32_t id);
// The place of host memory in a buffer; buffer 0 if none holds it.
uf_range rec_locate(const void *memory, uint64_t size);
// The same, but memory in no buffer becomes one.
uf_range rec_adopt(const void *memory, uint64_t size);
// Rises whenever a buffer goes, other than scratch.
uint64_t rec_buffers_freed(void);

// Events. The recorder fills in the thread's graph.

void rec_emit(uf_event *event);
// `offset` is where in the tensor the write starts.
void rec_write(uf_event *event, uint64_t offset, const void *bytes);
// A fill or a copy.
void rec_change(uf_event *event);
void rec_emit_pending_copies(void);
// The result is taken from `bytes` when the read is complete.
void rec_read(uf_event *event, const void *bytes);
// The serial of the next read.
uint64_t rec_next_read(void);
// Completes the reads of a backend that came before a serial; for backend 0, the thread's own.
void rec_complete_reads(uint32_t backend, uint64_t before);
void rec_sync(uint32_t backend);
// A wait for the backend's work up to some point, at which `next_read` was the next read's serial.
void rec_sync_partly(uint32_t backend, uint64_t next_read);

// Commands are listed only for a trace that has not seen this hash lately.
typedef struct rec_commands {
    uint64_t hash;
    size_t count;
    uf_command *(*list)(void *context, uf_arena *arena);
    void *context;
    bool copies_pageable; // an end of a copy may have buffer 0
} rec_commands;

void rec_submit(uf_event *event, const rec_commands *commands);

// Graphs.

// How to get at state that a trace missed. Both are called without the lock, and may be NULL.
typedef struct rec_source {
    void (*wait_for_device)(void *context); // waits for work in progress
    // `tensor` indexes the graph, if there is one.
    bool (*fetch)(void *context, int32_t tensor, uf_range range, void *bytes);
    void *context;
} rec_source;

// A graph with what the recorder has worked out about it. It may be begun many times, by one
// thread at a time, until one of its buffers goes.
typedef struct rec_graph rec_graph;

// Keeps `graph`, which lives in `arena` as the result does.
rec_graph *rec_graph_new(uf_arena *arena, const uf_graph *graph);
void rec_graph_number(uint64_t number);
// These two take the lock themselves. The second is for the source of a read or a copy.
void rec_graph_begin(rec_graph *graph, bool scheduled, const rec_source *source);
void rec_read_back(const uf_event *transfer, uf_range range, const rec_source *source);
void rec_split_begin(uint32_t backend, int32_t first, int32_t count, int32_t threads);
void rec_split_end(bool ok);
// A last split that ran on the host has made the graph's result visible. With `revised`, `graph`
// replaces the one that began: it has the order and the places with which the nodes ran.
void rec_graph_end(rec_graph *graph, bool revised, bool ends_on_host, bool ok);

#endif

// Describes the builtin engine's work to the recorder, through capture/unfuse.h, if this process is
// being recorded. Every call accepts a NULL tracer and then does nothing.
#ifndef UF_TRACER_H
#define UF_TRACER_H

#include "replay/engines/common/engine.h"

typedef struct uf_tracer uf_tracer;

// NULL if nothing is recording.
uf_tracer *uf_tracer_open(const char *device, uint64_t alignment);
void uf_tracer_close(uf_tracer *tracer);

// Before any command uses the VkBuffer. `filled` says that one is about to clear it.
void uf_tracer_alloc(uf_tracer *tracer, const uf_buffer *buffer, uint64_t vulkan, bool filled);
void uf_tracer_release(uf_tracer *tracer, uint32_t buffer);
// Begins and ends graphs, and names the transfer that follows.
void uf_tracer_event(uf_tracer *tracer, const uf_step *step, const uf_event *event);
// Before the transfer. The bytes of a read are looked at in the next uf_tracer_idle.
void uf_tracer_write(uf_tracer *tracer, uf_range range, const void *bytes);
void uf_tracer_read(uf_tracer *tracer, uf_range range, const void *bytes);
void uf_tracer_copy(uf_tracer *tracer, uf_range from, uf_range to);
// The host has waited for the device.
void uf_tracer_idle(uf_tracer *tracer);
// A slice of the graph that has begun is a split; others are ignored.
void uf_tracer_split(uf_tracer *tracer, const uf_slice *slice);
void uf_tracer_split_end(uf_tracer *tracer, bool ok);

#endif

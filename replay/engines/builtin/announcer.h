// Describes the builtin engine's work to the recorder, through capture/unfuse.h, if this process is
// being recorded. Every call accepts a NULL announcer and then does nothing.
#ifndef UF_ANNOUNCER_H
#define UF_ANNOUNCER_H

#include "replay/engines/common/engine.h"

typedef struct uf_announcer uf_announcer;

// NULL if nothing is recording.
uf_announcer *uf_announcer_open(const char *device, uint64_t alignment);
void uf_announcer_close(uf_announcer *announcer);

// Before any command uses the VkBuffer. `filled` says that one is about to clear it.
void uf_announce_alloc(uf_announcer *announcer, const uf_buffer *buffer, uint64_t vulkan,
                       bool filled);
void uf_announce_release(uf_announcer *announcer, uint32_t buffer);
// Begins and ends graphs, and names the transfer that follows.
void uf_announce_event(uf_announcer *announcer, const uf_step *step, const uf_event *event);
// Before the transfer. The bytes of a read are looked at in the next uf_announce_idle.
void uf_announce_write(uf_announcer *announcer, uf_range range, const void *bytes);
void uf_announce_read(uf_announcer *announcer, uf_range range, const void *bytes);
void uf_announce_copy(uf_announcer *announcer, uf_range from, uf_range to);
// The host has waited for the device.
void uf_announce_idle(uf_announcer *announcer);
// A slice of the graph that has begun is a split; others are passed over.
void uf_announce_split(uf_announcer *announcer, const uf_slice *slice);
void uf_announce_split_end(uf_announcer *announcer, bool ok);

#endif

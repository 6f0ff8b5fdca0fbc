// What a barrier orders, on a queue that needs them. A trace gives barriers in Vulkan's terms.
#ifndef UF_BARRIER_H
#define UF_BARRIER_H

#include "core/trace/reader.h"

typedef enum uf_stage { UF_STAGE_COMPUTE, UF_STAGE_TRANSFER, UF_STAGE_COUNT } uf_stage;

typedef struct uf_use {
    uf_stage stage;
    bool write;
} uf_use;

// Whether a use before the barrier is safe from one after it, at `bytes`; or anywhere, for NULL.
bool uf_barrier_orders(const uf_command *barrier, uf_use before, uf_use after,
                       const uf_range *bytes);

// Whether this is a wait after which its backend's asynchronous transfers count as done. A wait for
// a part of the work does only if there are no queues to tell which part.
bool uf_ends_transfers(const uf_catalog *catalog, const uf_event *event);

#endif

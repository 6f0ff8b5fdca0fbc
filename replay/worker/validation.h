// Sends the validation layer's messages to the log that the parent reads. These functions do
// nothing if the parent did not switch the layer on.
#ifndef UF_WORKER_VALIDATION_H
#define UF_WORKER_VALIDATION_H

#include <stdint.h>

// Redirects standard output, where the layer writes. Call it before Vulkan is used.
void uf_validation_attach(void);
// Later messages belong to this graph.
void uf_validation_mark(uint64_t graph);
// And to these nodes, which `kernel` computes; it may be "".
void uf_validation_mark_nodes(int32_t first, int32_t count, const char *kernel);

#endif

// Every op in plain double-precision C. Kernels are compared with it, and it runs the CPU's splits
// when there is no ggml.
#ifndef UF_REFERENCE_H
#define UF_REFERENCE_H

#include "core/graph/graph.h"

// Whether the op and its types are implemented, and its shapes and parameters make sense.
bool uf_reference_supports(const uf_graph *graph, int32_t node, uf_error *error);
bool uf_reference_supports_all(const uf_graph *graph, int32_t first, int32_t count,
                               uf_error *error);

// Computes one node in host memory. sources[i] points at the first element of source i, `output`
// at that of the node. The output may alias any source. Fails on an unsupported node, and on an
// index that points outside its tensor.
bool uf_reference_compute(const uf_graph *graph, int32_t node,
                          const void *const sources[UF_MAX_SOURCES], void *output, uf_error *error);
// The same, where `locate` gives a tensor's first element, or NULL if it has no host memory.
// `rounds` is for a node that a recorded run computed on the CPU: an op that GPU backends leave to
// the CPU then rounds as a build with FMA does, so that the GPU gets the bits that it got then.
bool uf_reference_compute_at(const uf_graph *graph, int32_t node, bool rounds,
                             void *(*locate)(void *context, int32_t tensor), void *context,
                             uf_error *error);

#endif

// The functions of ggml that the shim stands in for. They only lead it to ggml's objects and mark
// where a scheduled graph begins and ends; the work is seen through the objects' own slots.
#ifndef UF_CAPTURE_GGML_HOOKS_H
#define UF_CAPTURE_GGML_HOOKS_H

#include "core/graph/ggml_abi.h"

// X(result, name without "ggml_", parameters, arguments, "return" unless the result is void)
// The build reads the names from here for the linker's --wrap options.
// clang-format off
#define GG_HOOKS(X) \
    X(gg_device *, backend_reg_dev_get, (gg_registry *registry, size_t index), \
      (registry, index), return) \
    X(gg_backend *, backend_dev_init, (gg_device *device, const char *options), \
      (device, options), return) \
    X(gg_buffer *, backend_buft_alloc_buffer, (gg_buffer_type *type, size_t size), \
      (type, size), return) \
    X(gg_buffer *, backend_alloc_buffer, (gg_backend *backend, size_t size), \
      (backend, size), return) \
    X(gg_buffer *, backend_alloc_ctx_tensors, (void *context, gg_backend *backend), \
      (context, backend), return) \
    X(gg_buffer *, backend_alloc_ctx_tensors_from_buft, (void *context, gg_buffer_type *type), \
      (context, type), return) \
    X(void *, gallocr_new, (gg_buffer_type *type), (type), return) \
    X(gg_buffer *, backend_cpu_buffer_from_ptr, (void *memory, size_t size), \
      (memory, size), return) \
    X(void, backend_buffer_free, (gg_buffer *buffer), (buffer), ) \
    X(void, backend_tensor_set_async, \
      (gg_backend *backend, gg_tensor *tensor, const void *data, size_t offset, size_t size), \
      (backend, tensor, data, offset, size), ) \
    X(int, backend_graph_compute, (gg_backend *backend, gg_graph *graph), \
      (backend, graph), return) \
    X(int, backend_graph_compute_async, (gg_backend *backend, gg_graph *graph), \
      (backend, graph), return) \
    X(gg_scheduler *, backend_sched_new, \
      (gg_backend **backends, gg_buffer_type **types, int count, size_t size, bool parallel, \
       bool offload), (backends, types, count, size, parallel, offload), return) \
    X(int, backend_sched_graph_compute, (gg_scheduler *scheduler, gg_graph *graph), \
      (scheduler, graph), return) \
    X(int, backend_sched_graph_compute_async, (gg_scheduler *scheduler, gg_graph *graph), \
      (scheduler, graph), return)

// What the shim calls besides GG_BASE_FUNCTIONS.
#define GG_SCHEDULER_FUNCTIONS(X) \
    X(int, backend_sched_get_n_backends, (gg_scheduler *)) \
    X(gg_backend *, backend_sched_get_backend, (gg_scheduler *, int))
// clang-format on

// For a ggml that is linked statically. `find` gives ggml's own functions by their full names;
// the result gives the shim's, likewise.
typedef uf_function (*gg_finder)(void *context, const char *name);
typedef gg_finder gg_attach(gg_finder find);
#define GG_ATTACH_NAME "unfuse_ggml_attach"

#endif

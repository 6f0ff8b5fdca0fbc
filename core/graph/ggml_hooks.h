// The functions of ggml that the capture library intercepts. They only lead it to ggml's objects
// and mark where a scheduled graph is planned, begins and ends; it sees the work by patching those
// objects' function tables.
#ifndef UF_GGML_HOOKS_H
#define UF_GGML_HOOKS_H

#include "core/graph/ggml_abi.h"

// X(name without "ggml_", handler). The build reads the names for the linker's --wrap options.
// clang-format off
#define GG_HOOKS(X) \
    X(backend_reg_dev_get, shim_device_returned) \
    X(backend_dev_init, device_first) \
    X(backend_buft_alloc_buffer, type_first) \
    X(backend_buft_alloc_buffer_n, type_first) \
    X(backend_alloc_buffer, backend_first) \
    X(backend_alloc_ctx_tensors, backend_second) \
    X(backend_alloc_ctx_tensors_from_buft, type_second) \
    X(gallocr_new, type_first) \
    X(backend_cpu_buffer_from_ptr, memory_wrapped) \
    X(backend_buffer_free, buffer_freed) \
    X(backend_tensor_set_async, backend_first) \
    X(backend_graph_compute, graph_computed) \
    X(backend_graph_compute_async, graph_computed) \
    X(backend_sched_new, scheduler_made) \
    X(backend_sched_reserve, graph_planned) \
    X(backend_sched_reserve_size, graph_planned) \
    X(backend_sched_split_graph, graph_planned) \
    X(backend_sched_alloc_graph, graph_planned) \
    X(abort, aborted) \
    X(backend_sched_graph_compute, graph_scheduled) \
    X(backend_sched_graph_compute_async, graph_scheduled)

// What the shim calls besides those of ggml_abi.h.
#define GG_SHIM_FUNCTIONS(X) \
    X(int, backend_sched_get_n_backends, (gg_scheduler *)) \
    X(gg_backend *, backend_sched_get_backend, (gg_scheduler *, int)) \
    X(void, backend_tensor_get, (const gg_tensor *, void *, size_t, size_t))

// What probe.c calls besides all those.
#define GG_PROBED_FUNCTIONS(X) \
    X(backend_free) X(backend_event_record) X(backend_event_wait) X(backend_event_synchronize) \
    X(backend_dev_buffer_type) X(backend_dev_host_buffer_type) X(backend_dev_buffer_from_host_ptr) \
    X(backend_buffer_clear) X(backend_tensor_memset) X(backend_tensor_set) X(backend_tensor_copy) \
    X(backend_tensor_set_2d) X(backend_tensor_get_2d) \
    X(backend_tensor_set_n) X(backend_tensor_get_n) X(backend_tensor_copy_n) \
    X(backend_tensor_get_async) X(backend_tensor_copy_async) \
    X(backend_tensor_set_2d_async) X(backend_tensor_get_2d_async)
// clang-format on

// For a ggml that is linked statically. `find` gives ggml's own functions; the result gives the
// shim's, or is NULL if the calls are to go straight to ggml.
typedef gg_finder gg_attach(gg_finder find);
#define GG_ATTACH_NAME "unfuse_ggml_attach_probing"

#endif

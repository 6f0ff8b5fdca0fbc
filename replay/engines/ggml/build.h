// A user's build of ggml, loaded into this process. There can be only one.
#ifndef UF_GGML_BUILD_H
#define UF_GGML_BUILD_H

#include "core/graph/ggml_abi.h"
#include "core/os/file.h"
#include "replay/protocol/ggml_folder.h"

// Only Ollama's ggml takes a batch size; others never look at the argument.
enum { GG_UNKNOWN_BATCH_SIZE = -1 };

// Zeros to follow a graph of ours, for the fields that a later ggml may append.
typedef uint64_t gg_graph_room[32];

// clang-format off
#define GG_REPLAY_FUNCTIONS(X) \
    X(gg_context *, init, (gg_context_setup)) \
    X(void, free, (gg_context *)) \
    X(gg_tensor *, new_tensor_1d, (gg_context *, int, int64_t)) \
    X(void, set_output, (gg_tensor *)) \
    X(size_t, backend_reg_dev_count, (gg_registry *)) \
    X(gg_device *, backend_reg_dev_get, (gg_registry *, size_t)) \
    X(gg_backend *, backend_dev_init, (gg_device *, const char *)) \
    X(gg_buffer_type *, backend_dev_buffer_type, (gg_device *)) \
    X(gg_buffer_type *, backend_dev_host_buffer_type, (gg_device *)) \
    X(bool, backend_dev_supports_op, (gg_device *, const gg_tensor *)) \
    X(uf_function, backend_reg_get_proc_address, (gg_registry *, const char *)) \
    X(void, backend_free, (gg_backend *)) \
    X(gg_buffer *, backend_buft_alloc_buffer, (gg_buffer_type *, size_t)) \
    X(void, backend_buffer_free, (gg_buffer *)) \
    X(void, backend_buffer_clear, (gg_buffer *, uint8_t)) \
    X(void, backend_buffer_set_usage, (gg_buffer *, int)) \
    X(int, backend_buffer_init_tensor, (gg_buffer *, gg_tensor *)) \
    X(void, backend_tensor_set, (gg_tensor *, const void *, size_t, size_t)) \
    X(void, backend_tensor_set_async, (gg_backend *, gg_tensor *, const void *, size_t, size_t)) \
    X(void, backend_tensor_memset, (gg_tensor *, uint8_t, size_t, size_t)) \
    X(void, backend_tensor_get, (const gg_tensor *, void *, size_t, size_t)) \
    X(void, backend_tensor_get_async, (gg_backend *, const gg_tensor *, void *, size_t, size_t)) \
    X(void, backend_tensor_copy, (gg_tensor *, gg_tensor *)) \
    X(void, backend_tensor_copy_async, (gg_backend *, gg_backend *, gg_tensor *, gg_tensor *)) \
    X(int, backend_graph_compute_async, (gg_backend *, gg_graph *, int batch_size)) \
    X(gg_scheduler *, backend_sched_new, (gg_backend **, gg_buffer_type **, int, size_t, bool, bool)) \
    X(void, backend_sched_free, (gg_scheduler *)) \
    X(void, backend_sched_reset, (gg_scheduler *)) \
    X(void, backend_sched_set_tensor_backend, (gg_scheduler *, gg_tensor *, gg_backend *)) \
    X(bool, backend_sched_alloc_graph, (gg_scheduler *, gg_graph *)) \
    X(int, backend_sched_graph_compute_async, (gg_scheduler *, gg_graph *)) \
    X(void, backend_sched_synchronize, (gg_scheduler *))
// clang-format on

typedef struct uf_ggml_build {
    gg_abi abi;
#define X(result, name, parameters) result(*name) parameters;
    GG_REPLAY_FUNCTIONS(X)
#undef X
    void *library;
    const char *version, *commit; // "unknown" where the build does not say
    uf_mapping base_file;         // libggml-base
    gg_device **devices;          // an stb_ds array
    // The capture library's, if this process runs under it; else NULL.
    void (*observe_begin)(gg_graph *graph, const int32_t *program_order, uint64_t number);
    void (*observe_end)(void);
    void (*observe_number)(uint64_t number);
} uf_ggml_build;

// Loads the library and its backends. Switches in the environment are read now.
bool uf_ggml_load(uf_ggml_build *build, const char *library, uf_error *error);
// Frees what we hold, also after a failure. The libraries stay loaded.
void uf_ggml_build_free(uf_ggml_build *build);

// This build's numbers for names, or -1. `family` is "" for an op, else "UNARY" or "GLU".
int uf_ggml_op_number(const uf_ggml_build *build, const char *family, const char *name);
int uf_ggml_type_number(const uf_ggml_build *build, uf_type type);

#endif

// ggml's binary interface on 64-bit systems, from llama.cpp 6191 to ggml 0.29.0. The product builds
// without ggml's headers, so these layouts are checked against each library before they are used.
#ifndef UF_GGML_ABI_H
#define UF_GGML_ABI_H

#include "core/graph/graph.h"
#include "core/os/system.h"

// Opaque to us.
typedef struct gg_buffer gg_buffer;
typedef struct gg_buffer_type gg_buffer_type;
typedef struct gg_backend gg_backend;
typedef struct gg_device gg_device;
typedef struct gg_registry gg_registry;
typedef struct gg_scheduler gg_scheduler;
typedef struct gg_context gg_context;

typedef struct gg_context_setup {
    size_t size;
    void *pool;
    bool no_alloc;
} gg_context_setup;

enum { GG_NAME_SIZE = 64 };
enum { GG_DEVICE_CPU, GG_DEVICE_GPU, GG_DEVICE_INTEGRATED, GG_DEVICE_ACCELERATOR, GG_DEVICE_META };

// The head of a tensor. A build may lengthen the name, and private fields follow it.
typedef struct gg_tensor {
    int32_t type;
    gg_buffer *buffer;
    int64_t ne[UF_MAX_DIMS];
    size_t nb[UF_MAX_DIMS];
    int32_t op;
    int32_t params[UF_MAX_PARAMS];
    int32_t flags;
    struct gg_tensor *src[UF_MAX_SOURCES];
    struct gg_tensor *root;
    size_t root_offset;
    void *data;
    char name[GG_NAME_SIZE];
} gg_tensor;

typedef struct gg_graph {
    int32_t capacity, node_count, leaf_count; // a split has capacity 0 and no leaves
    gg_tensor **nodes;
    void *gradients[2];
    gg_tensor **leaves;
    int32_t *uses; // by slot of the table below
    size_t slot_count;
    uint32_t *slot_taken; // a bit per slot
    gg_tensor **slot_keys;
    int32_t order;
    uint64_t uid; // absent before v0.10.0: never read it from ggml's graphs
} gg_graph;

// X(result, name without "ggml_", parameters): what every release has in libggml-base.
// clang-format off
#define GG_BASE_FUNCTIONS(X) \
    X(const char *, version, (void)) \
    X(const char *, commit, (void)) \
    X(size_t, tensor_overhead, (void)) \
    X(const char *, op_name, (int)) \
    X(const char *, unary_op_name, (int)) \
    X(const char *, glu_op_name, (int)) \
    X(const char *, type_name, (int)) \
    X(int64_t, blck_size, (int)) \
    X(size_t, type_size, (int)) \
    X(const char *, backend_name, (gg_backend *)) \
    X(gg_device *, backend_get_device, (gg_backend *)) \
    X(void, backend_synchronize, (gg_backend *)) \
    X(const char *, backend_dev_name, (gg_device *)) \
    X(const char *, backend_dev_description, (gg_device *)) \
    X(int, backend_dev_type, (gg_device *)) \
    X(gg_registry *, backend_dev_backend_reg, (gg_device *)) \
    X(const char *, backend_reg_name, (gg_registry *)) \
    X(const char *, backend_buft_name, (gg_buffer_type *)) \
    X(gg_device *, backend_buft_get_device, (gg_buffer_type *)) \
    X(size_t, backend_buft_get_alignment, (gg_buffer_type *)) \
    X(gg_buffer_type *, backend_buffer_get_type, (gg_buffer *)) \
    X(void *, backend_buffer_get_base, (gg_buffer *)) \
    X(size_t, backend_buffer_get_size, (gg_buffer *)) \
    X(int, backend_buffer_get_usage, (gg_buffer *)) \
    X(bool, backend_buffer_is_host, (gg_buffer *))

// What the check of the layouts calls.
#define GG_LAYOUT_FUNCTIONS(X) \
    X(gg_context *, init, (gg_context_setup)) \
    X(void, log_set, (uf_function, void *)) \
    X(uf_function, set_abort_callback, (uf_function)) \
    X(gg_tensor *, new_tensor_2d, (gg_context *, int, int64_t, int64_t)) \
    X(gg_tensor *, view_1d, (gg_context *, gg_tensor *, int64_t, size_t)) \
    X(gg_tensor *, add, (gg_context *, gg_tensor *, gg_tensor *)) \
    X(void, set_name, (gg_tensor *, const char *)) \
    X(const char *, get_name, (const gg_tensor *)) \
    X(void, set_output, (gg_tensor *)) \
    X(int, backend_view_init, (gg_tensor *)) \
    X(gg_graph *, new_graph, (gg_context *)) \
    X(void, build_forward_expand, (gg_graph *, gg_tensor *))
// clang-format on

// Gives a function by its full name, or NULL.
typedef uf_function (*gg_finder)(void *context, const char *name);

typedef struct gg_abi {
#define X(result, name, parameters) result(*name) parameters;
    GG_BASE_FUNCTIONS(X)
    GG_LAYOUT_FUNCTIONS(X)
#undef X
    size_t tensor_size, name_size;
    bool has_compute_flag;
} gg_abi;

// Fills in the functions, and fails if one of the base functions is missing.
bool gg_abi_find(gg_abi *abi, gg_finder find, void *context, uf_error *error);
// The same, and checks the layouts. The error says what is not understood.
bool gg_abi_load(gg_abi *abi, gg_finder find, void *context, uf_error *error);
// uf_run_isolated, for work on a ggml: its failed assertions abandon the step. The work gets a
// context without data.
bool gg_experiment(const gg_abi *abi, void (*work)(void *state, gg_context *context), void *state,
                   size_t size, uf_error *error);

// What the tensor's backend keeps with it, or NULL.
void *gg_tensor_extra(const gg_abi *abi, const gg_tensor *tensor);

int32_t gg_graph_uses(const gg_graph *graph, const gg_tensor *tensor);
// For graphs whose table we allocated ourselves, with more slots than tensors.
void gg_graph_set_uses(gg_graph *graph, gg_tensor *tensor, int32_t uses);

#endif

// ggml's binary interface on 64-bit Linux, from v0.9.4 to v0.21.0. The product builds without
// ggml's headers; when a release moves something, this file and ggml_abi.c are what changes.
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
// clang-format on

// Byte offsets of private slots and fields; 0 where the release has none.
typedef struct gg_offsets {
    struct {
        size_t free, set_async, get_async, set_2d_async, get_2d_async, copy_async, synchronize,
            compute, event_record, event_wait, optimize, context;
    } backend;
    struct {
        size_t memset, set, get, set_2d, get_2d, copy, clear;
    } buffer;
    struct {
        size_t alloc;
    } buffer_type;
    struct {
        size_t init, buffer_type, host_buffer_type, buffer_from_host, event_synchronize;
    } device;
} gg_offsets;

typedef struct gg_abi {
#define X(result, name, parameters) result(*name) parameters;
    GG_BASE_FUNCTIONS(X)
#undef X
    gg_offsets offsets;
    size_t tensor_size;
    bool has_compute_flag;
} gg_abi;

// Fills `abi` from the functions that `find` returns by their full names.
bool gg_abi_load(gg_abi *abi, uf_function (*find)(void *context, const char *name), void *context,
                 uf_error *error);

// The slot at one of those offsets.
uf_function *gg_slot(void *object, size_t offset);

// What the tensor's backend keeps with it, or NULL.
void *gg_tensor_extra(const gg_abi *abi, const gg_tensor *tensor);

int32_t gg_graph_uses(const gg_graph *graph, const gg_tensor *tensor);
// For graphs whose table we allocated ourselves, with more slots than tensors.
void gg_graph_set_uses(gg_graph *graph, gg_tensor *tensor, int32_t uses);

#endif

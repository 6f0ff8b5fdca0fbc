// Lets any engine describe its graphs to unfuse. The engine says what it computes and where the
// tensors lie; the Vulkan layer in the same library records what the GPU is told.
//
// Link with -lunfuse and run the program under `unfuse record`. Otherwise every function does
// nothing and returns 0. All of them are thread safe and copy what they are given. A graph and
// its splits belong to the thread that began it, as do the Vulkan submissions made meanwhile.
// In every struct, 0 and NULL are valid unless a comment says otherwise.
#ifndef UNFUSE_H
#define UNFUSE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNFUSE_API __attribute__((visibility("default")))

// Whether calls have any effect. It turns false when the recording ends or fails.
UNFUSE_API bool unfuse_recording(void);
// Names the engine in the trace. Call it before anything else.
UNFUSE_API void unfuse_engine(const char *name, const char *version, const char *commit);

// Something that computes: one per stream of work.
typedef struct unfuse_backend {
    const char *name, *description;
    bool host;   // computes on the CPU, before the split ends
    bool vulkan; // its work is the Vulkan commands that the layer sees
} unfuse_backend;

// Returns its id.
UNFUSE_API uint32_t unfuse_backend_new(const unfuse_backend *backend);

typedef enum unfuse_usage { UNFUSE_STATE, UNFUSE_WEIGHTS, UNFUSE_COMPUTE } unfuse_usage;

typedef struct unfuse_buffer {
    uint64_t size, alignment;
    const char *type, *device; // names, such as "Vulkan0" for both
    unfuse_usage usage;
    // The VkBuffer, before any command uses it. One that is never named here is scratch.
    uint64_t vulkan;
    // Its memory, if the program stores to it directly. Leaves there are read when a graph begins.
    const void *host;
} unfuse_buffer;

// Returns its id.
UNFUSE_API uint32_t unfuse_buffer_new(const unfuse_buffer *buffer);
UNFUSE_API void unfuse_buffer_free(uint32_t buffer);

typedef struct unfuse_range {
    uint32_t buffer;
    uint64_t offset, size;
} unfuse_range;

// By ggml's name, with elements and bytes per block: {"f32", 1, 4}, {"q8_0", 32, 34}.
typedef struct unfuse_type {
    const char *name;
    uint32_t block, size;
} unfuse_type;

typedef struct unfuse_transfer {
    unfuse_range range;
    const char *name; // the tensor's; weights are looked for in open GGUF files under it
    unfuse_type type; // bytes by default
    uint32_t backend;
    bool async; // may happen at any time up to the backend's next unfuse_sync
} unfuse_transfer;

// Announce each transfer just before making it.
UNFUSE_API void unfuse_write(const unfuse_transfer *transfer, const void *bytes);
UNFUSE_API void unfuse_fill(const unfuse_transfer *transfer, uint8_t value);
UNFUSE_API void unfuse_copy(const unfuse_transfer *transfer, unfuse_range source);
// `bytes` is where the data will arrive. It is looked at in the next unfuse_sync of
// transfer->backend, and must stay valid until then.
UNFUSE_API void unfuse_read(const unfuse_transfer *transfer, const void *bytes);
// The host has waited for all work of a backend; for 0, for this thread's reads that name none.
UNFUSE_API void unfuse_sync(uint32_t backend);

enum { UNFUSE_INPUT = 1, UNFUSE_OUTPUT = 2, UNFUSE_NO_TENSOR = -1 };

// Shapes, strides, parameters and the order of sources mean what they mean in ggml.
typedef struct unfuse_tensor {
    const char *name;
    const char *op; // "MUL_MAT"; a unary or GLU kind by its own name; NULL for a leaf
    unfuse_type type;
    int64_t ne[4];
    uint64_t nb[4];
    int32_t params[16];
    uint32_t flags;
    int32_t uses;    // how many source slots of the program name it
    int32_t src[10]; // tensor indices; unused slots must be UNFUSE_NO_TENSOR
    int32_t root;    // the tensor whose memory it views, or UNFUSE_NO_TENSOR
    uint32_t buffer;
    uint64_t offset; // of its first element in the buffer, for views too
} unfuse_tensor;

typedef struct unfuse_graph {
    const unfuse_tensor *tensors; // the nodes in run order, then the leaves
    int32_t tensor_count, node_count;
    const int32_t *program_order; // node indices before any reordering; NULL if there was none
    // Waits for the device and reads memory back. A recording that starts late (--graphs, --last)
    // gets the state that it missed this way; without it, such a trace cannot be replayed.
    bool (*fetch)(void *context, unfuse_range range, void *bytes);
    void *context;
} unfuse_graph;

// Graphs are numbered from 0. This gives the next one a higher number.
UNFUSE_API void unfuse_graph_number(uint64_t number);
UNFUSE_API void unfuse_graph_begin(const unfuse_graph *graph);
// Hands nodes [first, first + count) to a backend. `threads` is for one on the host.
UNFUSE_API void unfuse_split_begin(uint32_t backend, int32_t first, int32_t count, int32_t threads);
UNFUSE_API void unfuse_split_end(bool ok);
UNFUSE_API void unfuse_graph_end(bool ok);

// For a program on ggml that schedules by itself: the computes between these two calls, on views
// of `cgraph`, are the splits of one graph. `program_order` may be NULL.
UNFUSE_API void unfuse_ggml_begin(void *cgraph, const int32_t *program_order, uint64_t number);
UNFUSE_API void unfuse_ggml_end(void);
// unfuse_graph_number, for ggml's next graph.
UNFUSE_API void unfuse_ggml_number(uint64_t number);

#ifdef __cplusplus
}
#endif

#endif

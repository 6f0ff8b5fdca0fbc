// A compute graph with its exact layout.
#ifndef UF_GRAPH_H
#define UF_GRAPH_H

#include "core/base/alloc.h"
#include "core/graph/ops.h"
#include "core/graph/types.h"

enum { UF_MAX_DIMS = 4, UF_MAX_SOURCES = 10, UF_MAX_PARAMS = 16, UF_NO_TENSOR = -1 };

// The low bits are ggml's.
enum {
    UF_FLAG_INPUT = 1,
    UF_FLAG_OUTPUT = 2,
    UF_FLAG_PARAM = 4,
    UF_FLAG_LOSS = 8,
    UF_FLAG_COMPUTE = 16, // a node without it is skipped; set for builds that predate the flag
};

typedef struct uf_tensor {
    const char *name;
    const char *op_name; // for UNARY and GLU, the name of the kind
    const char *family;  // "UNARY", "GLU" or ""
    uf_op op;
    uf_type type;
    int64_t ne[UF_MAX_DIMS];       // elements
    uint64_t nb[UF_MAX_DIMS];      // strides in bytes; nb[0] steps over one block
    int32_t params[UF_MAX_PARAMS]; // as in ggml, except that a kind's number and pointers are 0
    uint32_t flags;
    int32_t uses;                // ggml's use count, which decides what may fuse
    int32_t src[UF_MAX_SOURCES]; // tensor indices or UF_NO_TENSOR; a cast names itself
    int32_t root;                // the tensor whose memory this one views (never a view), or none
    uint32_t buffer;             // 0 if it has no memory
    uint64_t offset;             // of its first element in the buffer, for views too
} uf_tensor;

typedef struct uf_graph {
    // The nodes in run order, then every other tensor that they or the graph name. Those are
    // leaves, or results of an earlier graph, which keep their op and have no sources.
    uf_tensor *tensors;
    int32_t tensor_count, node_count;
    int32_t *program_order; // the node indices as they stood before the backend's optimiser
    uint64_t hash;          // from the reader: equal for equal graphs
} uf_graph;

// A place in a buffer.
typedef struct uf_range {
    uint32_t buffer;
    uint64_t offset, size;
} uf_range;

uint64_t uf_elements(const uf_tensor *tensor);
uint64_t uf_rows(const uf_tensor *tensor);
// From the first byte to the last, stride gaps included; 0 for an empty tensor.
uint64_t uf_span(const uf_tensor *tensor);
uf_range uf_tensor_range(const uf_tensor *tensor);
bool uf_is_contiguous(const uf_tensor *tensor);
bool uf_same_shape(const uf_tensor *a, const uf_tensor *b);
float uf_param_float(const uf_tensor *tensor, int index);
// Whether it is a VIEW, RESHAPE, PERMUTE or TRANSPOSE.
bool uf_is_view(const uf_tensor *tensor);
// Whether a backend has to compute something for this node.
bool uf_does_work(const uf_tensor *node);
// False for a source that is only a destination or a shape.
bool uf_reads_source(const uf_tensor *node, int slot);
// True for a source that the node changes besides its result: the moments of an optimiser step.
bool uf_writes_source(const uf_tensor *node, int slot);
// The tensor that owns the memory of `index`: its root, or itself.
int32_t uf_owner(const uf_graph *graph, int32_t index);
// The first tensor behind `index` that is not a view.
int32_t uf_behind_views(const uf_graph *graph, int32_t index);
// A source of a node, or NULL.
const uf_tensor *uf_source(const uf_graph *graph, const uf_tensor *node, int slot);

bool uf_ranges_meet(uf_range a, uf_range b);
bool uf_range_holds(uf_range outer, uf_range inner);

// A contiguous tensor with no sources and no memory.
uf_tensor uf_tensor_make(uf_op op, uf_type_id type, int64_t ne0, int64_t ne1, int64_t ne2,
                         int64_t ne3);
// A copy that shares nothing with the original.
uf_graph *uf_graph_copy(uf_arena *arena, const uf_graph *graph);

#endif

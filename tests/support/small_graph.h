// Small graphs built by hand, with seeded data, that run on any engine.
#ifndef UF_TEST_SMALL_GRAPH_H
#define UF_TEST_SMALL_GRAPH_H

#include "replay/engines/common/engine.h"

enum { SMALL_WEIGHTS = 1, SMALL_STATE, SMALL_COMPUTE, SMALL_BUFFERS };
enum { SMALL_TENSORS = 64, SMALL_ALIGNMENT = 256 };

// The zero value is empty. Tensors may be changed through their pointers until small_finish, and
// their `src` and `root` count in the order in which they were made.
typedef struct small_graph {
    uf_arena arena;
    uf_tensor made[SMALL_TENSORS];
    struct {
        double low, high; // of a leaf's values
        const void *bytes;
        bool result;
    } roles[SMALL_TENSORS];
    int32_t count;
    uint64_t sizes[SMALL_BUFFERS];
    uf_graph graph; // from small_finish
} small_graph;

typedef struct small_shape {
    int64_t ne[UF_MAX_DIMS];
} small_shape;
#define DIMS(...) ((small_shape){{__VA_ARGS__}}) // dimensions left out are 1

// Each tensor gets the next free place in its buffer. A leaf holds values in [low, high].
uf_tensor *small_leaf(small_graph *g, const char *name, uint32_t buffer, uf_type_id type,
                      small_shape shape, double low, double high);
// Gives a leaf other bytes, which stay the caller's.
void small_set(small_graph *g, const uf_tensor *leaf, const void *bytes);
// An F32 node. `sources` ends with NULL.
uf_tensor *small_node(small_graph *g, const char *name, uf_op op, small_shape shape,
                      uf_tensor *const *sources);
#define SOURCES(...) ((uf_tensor *const[]){__VA_ARGS__, NULL})
// One with the shape of `a`; `b` may be NULL.
uf_tensor *small_map(small_graph *g, const char *name, uf_op op, uf_tensor *a, uf_tensor *b);
// Contiguous, and `offset` bytes into `of`.
uf_tensor *small_view(small_graph *g, const char *name, uf_op op, uf_tensor *of, small_shape shape,
                      uint64_t offset);
uf_tensor *small_copy(small_graph *g, const char *name, uf_tensor *from, uf_tensor *to);
void small_real(uf_tensor *node, int index, float value);
// Has the host read an F32 tensor after the run. `output` also gives it that flag.
void small_result(small_graph *g, uf_tensor *tensor, bool output);

// Makes g->graph, and gives the slice with all its nodes.
uf_slice small_finish(small_graph *g);
// The index of a tensor in g->graph.
int32_t small_find(const small_graph *g, const char *name);
void small_free(small_graph *g);

// Allocates the buffers and writes the leaves.
bool small_load(small_graph *g, uf_engine *engine, uf_error *error);
typedef bool small_runner(uf_engine *engine, const uf_slice *slice, uf_error *error);
// Loads, runs and reads as the player would, with `run` in place of the engine's own unless it is
// NULL. Gives the values of all results, as an stb_ds array; NULL on failure.
double *small_run(small_graph *g, uf_engine *engine, small_runner *run, uf_error *error);

#endif

// A recorded graph as the structures of a build, with the recorded order and use counts.
#ifndef UF_GGML_REBUILD_H
#define UF_GGML_REBUILD_H

#include "core/trace/model.h"
#include "replay/engines/ggml/build.h"
#include "replay/protocol/options.h"

typedef struct uf_rebuilt {
    uf_arena arena;
    uint64_t hash;
    gg_graph graph;
    gg_graph_room room;
    gg_tensor **tensors; // by the recorded index; they have no memory yet
    bool has_streams;    // the backend has planned them
} uf_rebuilt;

// `recorded` is the build that made the graph, or NULL. Fails, naming the op or type, if `build`
// lacks it or gives it another meaning.
uf_rebuilt *uf_rebuild(const uf_ggml_build *build, const uf_graph *graph, const uf_build *recorded,
                       const uf_replay_options *options, uf_error *error);
void uf_rebuilt_free(uf_rebuilt *rebuilt);

#endif

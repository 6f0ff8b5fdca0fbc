#include "replay/engines/common/engine.h"

static bool node_writes(const uf_graph *graph, const uf_tensor *node, uf_range range)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (uf_writes_source(node, slot) &&
            uf_ranges_meet(range, uf_tensor_range(uf_source(graph, node, slot))))
            return true;
    return node->buffer == range.buffer && uf_ranges_meet(range, uf_tensor_range(node));
}

bool uf_slice_writes(const uf_slice *slice, uf_range range)
{
    for (int32_t i = slice->first; i < slice->first + slice->count; i++) {
        const uf_tensor *node = &slice->graph->tensors[i];
        if (node_writes(slice->graph, node, range) && uf_does_work(node))
            return true;
    }
    return false;
}

bool uf_engine_run(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return engine->calls->run(engine, slice, error) && engine->calls->wait(engine, error);
}

#include "replay/engine.h"

bool uf_slice_writes(const uf_slice *slice, uf_range range)
{
    for (int32_t i = slice->first; i < slice->first + slice->count; i++) {
        const uf_tensor *node = &slice->graph->tensors[i];
        if (node->buffer == range.buffer && uf_does_work(node) &&
            uf_ranges_meet(range, uf_tensor_range(node)))
            return true;
    }
    return false;
}

bool uf_engine_run(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return engine->calls->run(engine, slice, error) && engine->calls->wait(engine, error);
}

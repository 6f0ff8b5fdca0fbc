#include "replay/engine.h"

bool uf_engine_run(uf_engine *engine, const uf_slice *slice, uf_error *error)
{
    return engine->calls->run(engine, slice, error) && engine->calls->wait(engine, error);
}

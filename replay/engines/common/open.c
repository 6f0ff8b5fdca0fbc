#include "replay/engines/common/engine.h"

uf_engine *uf_engine_open(uf_engine_id id, const uf_engine_setup *setup, uf_error *error)
{
    static uf_engine *(*const openers[UF_ENGINE_COUNT])(const uf_engine_setup *, uf_error *) = {
        [UF_ENGINE_GGML] = uf_ggml_engine_open,
        [UF_ENGINE_RECORDED] = uf_recorded_engine_open,
        [UF_ENGINE_BUILTIN] = uf_builtin_engine_open,
        [UF_ENGINE_REFERENCE] = uf_reference_engine_open,
    };
    if (id > UF_ENGINE_NONE && id < UF_ENGINE_COUNT)
        return openers[id](setup, error);
    uf_error_set(error, UF_BAD_INPUT, "no engine was chosen");
    return NULL;
}

#include "replay/protocol/engine_table.h"

#include "core/base/text.h"

const uf_engine_info uf_engines[UF_ENGINE_COUNT] = {
    [UF_ENGINE_GGML] = {"ggml", .uses_build = true, .observable = true, .fuses = true,
                        .unfused = UF_ENGINE_GGML},
    [UF_ENGINE_RECORDED] = {"recorded", .replays_commands = true, .fuses = true,
                            .unfused = UF_ENGINE_BUILTIN},
    [UF_ENGINE_BUILTIN] = {"builtin", .observable = true, .fuses = true, .has_variants = true,
                           .unfused = UF_ENGINE_BUILTIN},
    [UF_ENGINE_REFERENCE] = {"reference", .unfused = UF_ENGINE_REFERENCE},
};

bool uf_engine_by_name(const char *name, uf_engine_id *id, uf_error *error)
{
    for (uf_engine_id i = UF_ENGINE_NONE + 1; i < UF_ENGINE_COUNT; i++)
        if (uf_same_name(uf_engines[i].name, name)) {
            *id = i;
            return true;
        }
    return uf_fail(error, UF_BAD_INPUT,
                   "there is no engine '%s'; choose ggml, recorded, builtin or reference", name);
}

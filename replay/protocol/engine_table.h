// The engines that can run a trace, and what each can do. Asking links none of them.
#ifndef UF_ENGINE_TABLE_H
#define UF_ENGINE_TABLE_H

#include "core/base/error.h"

typedef enum uf_engine_id {
    UF_ENGINE_NONE, // none was chosen; it has no name and no capability
    UF_ENGINE_GGML,
    UF_ENGINE_RECORDED,
    UF_ENGINE_BUILTIN,
    UF_ENGINE_REFERENCE,
    UF_ENGINE_COUNT
} uf_engine_id;

typedef struct uf_engine_info {
    const char *name; // for --engine and in JSON
    // Runs in the ggml build of --ggml, with its backends, scheduler and environment switches.
    bool uses_build;
    // Submits the trace's own GPU commands, so it cannot change the layout or split a fusion.
    bool replays_commands;
    bool observable;   // a recording of its run shows which GPU commands it chose
    bool fuses;        // so that a fused run can be compared with an unfused one
    bool has_variants; // takes --variant and --no-fuse
    // The engine that runs nodes one by one on its behalf: itself, if it can.
    uf_engine_id unfused;
} uf_engine_info;

extern const uf_engine_info uf_engines[UF_ENGINE_COUNT];

// Letter case does not matter. The error lists the engines.
bool uf_engine_by_name(const char *name, uf_engine_id *id, uf_error *error);

#endif

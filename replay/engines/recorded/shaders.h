// The trace's pipelines on our device, checked and compiled when they are first needed.
#ifndef UF_RECORDED_SHADERS_H
#define UF_RECORDED_SHADERS_H

#include "replay/engines/common/engine.h"
#include "replay/engines/gpu/gpu.h"

typedef struct uf_shaders uf_shaders;

uf_shaders *uf_shaders_open(uf_gpu *gpu, const uf_engine_setup *setup);
// Accepts NULL.
void uf_shaders_close(uf_shaders *shaders);

// Whether a dispatch of a recorded pipeline can run here. Compiles nothing.
bool uf_shaders_check(uf_shaders *shaders, const uf_pipeline *pipeline, const uf_command *dispatch,
                      uf_error *error);
// The executor's id for it, or 0.
uint32_t uf_shaders_get(uf_shaders *shaders, const uf_pipeline *pipeline, uf_error *error);

#endif

// Ops whose parameters or sources differ between releases of ggml.
#ifndef UF_GGML_OP_VERSIONS_H
#define UF_GGML_OP_VERSIONS_H

#include "core/trace/model.h"
#include "replay/engines/ggml/build.h"

// Changes `out`, a plain copy of `node`, so that it means to `build` what it meant to `recorded`
// (which may be NULL). Fails if the build has no way to say it.
bool uf_ggml_translate(const uf_ggml_build *build, const uf_build *recorded, const uf_graph *graph,
                       const uf_tensor *node, gg_tensor *out, uf_error *error);

#endif

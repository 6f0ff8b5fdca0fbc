// The table of our own fusions, and the choice between them.
#ifndef UF_BUILTIN_FUSIONS_H
#define UF_BUILTIN_FUSIONS_H

#include "replay/engines/builtin/lower.h"
#include "replay/engines/common/engine.h"

// What --no-fuse switches off: X(name, the ops, which name it too).
// clang-format off
#define UF_FUSION_SWITCHES(X) \
    X(SIGNED_HADAMARD,  "MUL+RESHAPE+MUL_MAT")     \
    X(GDN_BETA_SIGMOID, "SIGMOID+GATED_DELTA_NET") \
    X(GDN_STATE_COPY,   "GATED_DELTA_NET+CPY")     \
    X(MULTI_ADD,        "ADD+ADD")                 \
    X(RMS_NORM_MUL_ADD, "RMS_NORM+MUL+ADD")        \
    X(RMS_NORM_MUL,     "RMS_NORM+MUL")            \
    X(MUL_MAT_ADD,      "MUL_MAT+ADD")

typedef enum uf_builtin_fusion {
#define X(name, ops) UF_FUSE_##name,
    UF_FUSION_SWITCHES(X)
#undef X
    UF_FUSION_COUNT,
} uf_builtin_fusion;
// clang-format on

// Its ops joined by "+".
const char *uf_builtin_fusion_name(uf_builtin_fusion fusion);
// Sets a bit of `mask` for each name in the comma-separated lists. A name may have either case, and
// '+' or '-' for '_'. "all" stands for every one. Fails with UF_BAD_INPUT.
bool uf_builtin_fusions_parse(const char *const *lists, uint32_t *mask, uf_error *error);
// Appends the names of the fused kernels to an stb_ds array.
void uf_fused_kernel_names(const char ***names);

// Which nodes one launch does. A decision is only ever replaced whole, so a rejected fusion leaves
// no state behind.
typedef struct uf_decision {
    uint32_t fusions;          // a bit per uf_builtin_fusion; 0 for a node by itself
    int32_t nodes[CHAIN_ADDS]; // ascending, without views
    int32_t node_count;
    uf_launch launch; // of a fusion
} uf_decision;

// Why a fusion whose pattern matched was rejected.
typedef struct uf_rejection {
    uint32_t fusions; // 0 if none was
    int32_t first, last;
    const char *reason;
    const uf_tensor *blocker; // the tensor that `reason` is about, or NULL
} uf_rejection;

typedef struct uf_fusion_options {
    const uf_gpu_info *device;
    uint32_t disabled;         // a bit per uf_builtin_fusion
    const int32_t *extra_uses; // nodes that count as having one more use
    uint32_t extra_use_count;
} uf_fusion_options;

// Decides on a node that does work. Every node of the slice must have passed uf_lower_node.
uf_decision uf_decide(const uf_fusion_options *fusion_options, const uf_slice *slice, int32_t node,
                      uf_rejection *rejection);

#endif

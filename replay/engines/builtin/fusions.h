// The table of our own fusions, and the choice between them.
#ifndef UF_BUILTIN_FUSIONS_H
#define UF_BUILTIN_FUSIONS_H

#include "replay/engines/builtin/lower.h"
#include "replay/engines/common/engine.h"

// What --no-fuse switches off: X(name, the ops, which name it too).
// clang-format off
#define UF_FUSION_SWITCHES(X) \
    X(SIGNED_HADAMARD,  "MUL+MUL_MAT")             \
    X(GDN_BETA_SIGMOID, "SIGMOID+GATED_DELTA_NET") \
    X(GDN_STATE_COPY,   "GATED_DELTA_NET+CPY")     \
    X(MULTI_ADD,        "ADD+ADD")                 \
    X(RMS_NORM_MUL_ADD, "RMS_NORM+MUL+ADD")        \
    X(RMS_NORM_MUL,     "RMS_NORM+MUL")            \
    X(MUL_MAT_ADD,      "MUL_MAT+ADD")

typedef enum uf_fusion {
#define X(name, ops) UF_FUSE_##name,
    UF_FUSION_SWITCHES(X)
#undef X
    UF_FUSION_COUNT,
} uf_fusion;
// clang-format on

const char *uf_fusion_name(uf_fusion fusion);
// Sets a bit of `mask` for each name in the comma-separated lists. A name may have either case, and
// '+' or '-' for '_'. "all" stands for every one. Fails with UF_BAD_INPUT.
bool uf_fusions_parse(const char *const *lists, uint32_t *mask, uf_error *error);
// Appends the names of the fused kernels to an stb_ds array.
void uf_fused_kernel_names(const char ***names);

// Which nodes one launch does. A decision is only ever replaced whole, so a fusion that is turned
// down leaves nothing behind.
typedef struct uf_decision {
    uint32_t fusions;          // a bit per uf_fusion; 0 for a node by itself
    int32_t nodes[CHAIN_ADDS]; // ascending, without views
    int32_t node_count;
    uf_launch launch; // of a fusion
} uf_decision;

// Why a fusion whose pattern is there was turned down.
typedef struct uf_veto {
    uint32_t fusions; // 0 if none was
    int32_t first, last;
    const char *reason;
    const uf_tensor *culprit; // what `reason` speaks of, or NULL
} uf_veto;

typedef struct uf_fusing {
    const uf_gpu_info *device;
    uint32_t disabled;    // a bit per uf_fusion
    const int32_t *spare; // nodes that count as having one more use
    uint32_t spare_count;
} uf_fusing;

// Decides on a node that does work. Every node of the slice must have passed uf_lower_node.
uf_decision uf_decide(const uf_fusing *fusing, const uf_slice *slice, int32_t node, uf_veto *veto);

#endif

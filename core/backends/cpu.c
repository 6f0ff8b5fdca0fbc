#include "core/backends/profile.h"

static const uf_switch switches[] = {
    {"GGML_CPU_DISABLE_FUSION", "CPU", UF_SWITCH_UNFUSES},
    {0},
};

static uf_limit weight_limits(const uf_fusion_nodes *nodes)
{
    const uf_tensor *product = &nodes->node[1];
    const uf_tensor *weight = uf_source(nodes->graph, product, product->src[0] == nodes->first);
    UF_NEEDS(weight && weight->type.id == UF_TYPE_F32, TYPE, weight, "an f32 weight");
    UF_NEEDS(product->type.id == UF_TYPE_F32, TYPE, product, "an f32 result");
    UF_NEEDS(weight->ne[0] == product->ne[0] && weight->nb[0] == weight->type.size, SIZE, weight,
             "a weight with whole, contiguous rows");
    return UF_WITHIN_LIMITS;
}

static const uf_fusion_rule fusions[] = {
    {"RMS_NORM_MUL", "0.11.1", UF_LINK_CHAIN, 3, weight_limits, .ops = {UF_OP_RMS_NORM, UF_OP_MUL}},
    {0},
};

const uf_backend_profile uf_cpu_profile = {
    .registry = "CPU",
    .source = "ggml/src/ggml-cpu",
    .code = {"ggml-cpu.c", "ggml_compute_forward", "ggml_cpu_try_fuse_ops", NULL,
             "ggml_graph_compute_thread"},
    .switch_prefix = "GGML_CPU_",
    .switches = switches,
    .in_order = true,
    .fusions = fusions,
};

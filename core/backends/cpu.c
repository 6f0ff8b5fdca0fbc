#include "core/backends/profile.h"

static const uf_switch switches[] = {
    {"GGML_CPU_DISABLE_FUSION", "CPU", UF_SWITCH_UNFUSES},
    {0},
};

static bool weight_fits(const uf_fusion_nodes *nodes)
{
    const uf_tensor *product = &nodes->node[1];
    const uf_tensor *weight = uf_source(nodes->graph, product, product->src[0] == nodes->first);
    return weight && weight->type.id == UF_TYPE_F32 && product->type.id == UF_TYPE_F32 &&
           weight->ne[0] == product->ne[0] && weight->nb[0] == weight->type.size;
}

static const uf_fusion_rule fusions[] = {
    {"RMS_NORM_MUL", "0.11.1", UF_LINK_CHAIN, 3, weight_fits, .ops = {UF_OP_RMS_NORM, UF_OP_MUL}},
    {0},
};

const uf_backend_profile uf_cpu_profile = {
    .registry = "CPU",
    .source = "ggml/src/ggml-cpu",
    .switch_prefix = "GGML_CPU_",
    .switches = switches,
    .in_order = true,
    .fusions = fusions,
};

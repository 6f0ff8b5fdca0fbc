#include "core/backends/profile.h"

static const uf_switch switches[] = {
    {"GGML_CPU_DISABLE_FUSION", "CPU", UF_SWITCH_UNFUSES},
    {0},
};

const uf_backend_profile uf_cpu_profile = {
    .registry = "CPU",
    .source = "ggml/src/ggml-cpu",
    .switch_prefix = "GGML_CPU_",
    .switches = switches,
};

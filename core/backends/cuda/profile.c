#include "core/backends/cuda/cuda.h"

static const uf_switch switches[] = {
    {"GGML_CUDA_DISABLE_FUSION", "CUDA", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_GRAPHS", "CUDA", UF_SWITCH_DISABLES},
    {"GGML_CUDA_GRAPH_OPT", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_PDL", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_GRAPH_CHUNK_SIZE", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_CUBLAS_COMPUTE_TYPE", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_MMQ_PREC", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_NO_PINNED", "CUDA", UF_SWITCH_DISABLES},
    {0},
};

const uf_backend_profile uf_cuda_profile = {
    .registry = "CUDA",
    .source = "ggml/src/ggml-cuda",
    .code = {"ggml-cuda.cu", "ggml_cuda_compute_forward", "ggml_cuda_try_fuse",
             "ggml_backend_cuda_graph_optimize", "ggml_cuda_graph_evaluate_and_capture"},
    .switch_prefix = "GGML_CUDA_",
    .switches = switches,
    .in_order = true,
    .pointer_arguments = true,
    .read_kernel_name = uf_cuda_read_kernel_name,
    .fusions = uf_cuda_fusions,
    .strict_guard_since = "0.29.0",
    .guard_falls_back = true,
    .zero_is_off_since = "0.10.1",
};

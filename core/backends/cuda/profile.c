#include "core/backends/cuda/cuda.h"

static const uf_switch switches[] = {
    {"GGML_CUDA_DISABLE_FUSION", "CUDA", UF_SWITCH_UNFUSES},
    {"GGML_CUDA_DISABLE_GRAPHS", "CUDA", UF_SWITCH_DISABLES},
    {"GGML_CUDA_GRAPH_OPT", "CUDA", UF_SWITCH_ENABLES},
    {"GGML_CUDA_PDL", "CUDA", UF_SWITCH_ENABLES},
    {"GGML_CUDA_GRAPH_CHUNK_SIZE", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_CUBLAS_COMPUTE_TYPE", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_MMQ_PREC", "CUDA", UF_SWITCH_TUNES},
    {"GGML_CUDA_NO_PINNED", "CUDA", UF_SWITCH_DISABLES},
    {0},
};

// Quantized rows are read in steps of 512 elements, and attention converts K and V to f16 behind
// its result.
static uint64_t spare_bytes(const uf_graph *graph, const uf_tensor *tensor)
{
    enum { ROW_STEP = 512, ALIGNMENT = 128 };
    uint64_t spare = 0, rest = (uint64_t)tensor->ne[0] % ROW_STEP;
    if (tensor->type.block > 1 && rest)
        spare = (ROW_STEP - rest) / tensor->type.block * tensor->type.size;
    for (int slot = 1; slot <= 2 && tensor->op == UF_OP_FLASH_ATTN_EXT; slot++) {
        const uf_tensor *cache = uf_source(graph, tensor, slot);
        if (cache && cache->type.id != UF_TYPE_F16)
            spare += ALIGNMENT + 2 * uf_elements(cache);
    }
    return spare;
}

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
    .may_keep_scratch_since = "0.29.1",
    .spare_bytes = spare_bytes,
    .launch_cache_switch = "GGML_CUDA_DISABLE_GRAPHS",
    .launch_overlap_switch = "GGML_CUDA_PDL",
    .fusions = uf_cuda_fusions,
    .strict_guard_since = "0.29.0",
    .unguarded_before = "0.9.7",
    .guard_falls_back = true,
    .zero_is_off_since = "0.10.1",
};

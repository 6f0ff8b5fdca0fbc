// What the names of the Vulkan backend's pipelines say about them.
#include "core/backends/vulkan/vulkan.h"

#include "core/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define OP(name) UF_OP_##name

static const uf_op bias[] = {OP(ADD), OP(NONE)};
static const uf_op expert_operands[] = {OP(ADD_ID), OP(MUL), OP(NONE)};
static const uf_op cache_rows[] = {OP(SET_ROWS), OP(NONE)};
static const uf_op gate[] = {OP(SCALE), OP(SIGMOID), OP(NONE)};
static const uf_op routing[] = {OP(SOFT_MAX), OP(SIGMOID), OP(SOFTPLUS), OP(SQRT),  OP(ADD),
                                OP(SUM_ROWS), OP(CLAMP),   OP(DIV),      OP(SCALE), OP(NONE)};

// The kernels whose name is more than an op and its types. The first prefix that fits wins.
// clang-format off
static const struct named_kernel {
    const char *prefix;
    uf_kernel kernel;
} kernels[] = {
    {"add_rms_",           {.ops = {OP(ADD)}, .writes = 12}},
    {"add_f",              {.ops = {OP(ADD)}, .writes = 4, .unused = 8}},
    {"argsort_large",      {.ops = {OP(ARGSORT)}, .multi_pass = true}},
    {"contig_cpy_",        {.ops = {OP(CPY)}}},
    {"conv2d_dw_",         {.ops = {OP(CONV_2D_DW)}}},
    {"conv2d_",            {.ops = {OP(CONV_2D)}}},
    {"conv3d_",            {.ops = {OP(CONV_3D)}}},
    {"cpy_",               {.ops = {OP(CPY)}}},
    {"cumsum_multipass",   {.ops = {OP(CUMSUM)}, .multi_pass = true, .passes = 2}},
    {"dsv4_hc_post_",      {.ops = {OP(DSV4_HC_POST)}, .may_fuse = gate}},
    {"dsv4_hc_pre_",       {.ops = {OP(DSV4_HC_PRE)}}},
    {"flash_attn_",        {.ops = {OP(FLASH_ATTN_EXT)}}},
    {"fwht_signed",        {.ops = {OP(MUL), OP(MUL_MAT)}, .hadamard = true}},
    {"fwht_f",             {.ops = {OP(MUL_MAT)}, .hadamard = true}},
    {"fwht_shmem_f",       {.ops = {OP(MUL_MAT)}, .hadamard = true}},
    {"gelu_mul_",          {.ops = {OP(GELU), OP(MUL)}}},
    {"im2col_3d_",         {.ops = {OP(IM2COL_3D)}, .writes = 2, .by_address = true}},
    {"im2col_",            {.ops = {OP(IM2COL)}, .writes = 2, .by_address = true}},
    {"lightning_indexer_", {.ops = {OP(LIGHTNING_INDEXER)}}},
    {"matmul_id_",         {.ops = {OP(MUL_MAT_ID)}}},
    {"matmul_",            {.ops = {OP(MUL_MAT)}}},
    {"mul_mat_vec_id_",    {.ops = {OP(MUL_MAT_ID)}, .may_fuse = expert_operands,
                            .per_token = true}},
    {"mul_mat_vec_",       {.ops = {OP(MUL_MAT)}, .may_fuse = bias}},
    {"pool1d_",            {.ops = {OP(POOL_1D)}}},
    {"pool2d_",            {.ops = {OP(POOL_2D)}}},
    {"rms_norm_mul_rope_", {.ops = {OP(RMS_NORM), OP(MUL), OP(ROPE)}, .may_fuse = cache_rows,
                            .writes = 32, .unused = 4}},
    {"rms_norm_mul_add_m", {.ops = {OP(RMS_NORM), OP(MUL), OP(ADD), OP(MUL)}}},
    {"rms_norm_mul_add",   {.ops = {OP(RMS_NORM), OP(MUL), OP(ADD)}}},
    {"rms_norm_mul_f",     {.ops = {OP(RMS_NORM), OP(MUL)}}},
    {"rms_norm_mul_part",  {.ops = {OP(RMS_NORM), OP(MUL)}}},
    {"rms_norm_partials_", {.ops = {OP(RMS_NORM)}}},
    {"rms_norm_set_rows_", {.ops = {OP(RMS_NORM), OP(SET_ROWS)}}},
    {"rope_",              {.ops = {OP(ROPE)}, .may_fuse = cache_rows}},
    {"sigmoid_mul_",       {.ops = {OP(SIGMOID), OP(MUL)}}},
    {"silu_mul_",          {.ops = {OP(SILU), OP(MUL)}}},
    {"snake_",             {.ops = {OP(MUL), OP(SIN), OP(SQR), OP(MUL), OP(ADD)}}},
    {"soft_max_large",     {.ops = {OP(SOFT_MAX)}, .multi_pass = true, .passes = 3}},
    {"softplus_mul_",      {.ops = {OP(SOFTPLUS), OP(MUL)}}},
    {"ssm_conv_bias_silu", {.ops = {OP(SSM_CONV), OP(ADD), OP(SILU)}}},
    {"ssm_conv_silu",      {.ops = {OP(SSM_CONV), OP(SILU)}}},
    {"topk_moe_",          {.ops = {OP(ARGSORT), OP(GET_ROWS)}, .may_fuse = routing}},
    {"topk_radix_qsa",     {.ops = {OP(GET_ROWS), OP(CONT), OP(CPY), OP(ADD), OP(TOP_K)}}},
    {"topk_radix_",        {.ops = {OP(TOP_K)}, .writes = 2, .unused = 28}},
    {"topk_",              {.ops = {OP(TOP_K)}, .multi_pass = true}},
    {"xe_fa_decode_",      {.ops = {OP(FLASH_ATTN_EXT)}}},
    {"count_experts",      {0}},
    {"dequant_",           {0}},
    {"f32_to_f16",         {0}},
    {"fa_mask_opt",        {0}},
    {"fa_sparse_compact",  {0}},
    {"fa_split_k_reduce",  {0}},
    {"quantize_",          {0}},
    {"split_k_reduce",     {0}},
};
// clang-format on

// Whether a name goes on with types or sizes, and not with a word that may change what it does.
static bool is_suffix(const char *text)
{
    static const char *const stems[] = {"f", "bf", "i", "q", "iq", "tq", "mxfp", "nvfp", "d", ""};
    for (size_t i = 0; text[0] == '_' && i < UF_COUNT(stems); i++)
        if (uf_starts_with(text + 1, stems[i]) &&
            isdigit((unsigned char)text[1 + strlen(stems[i])]))
            return true;
    return text[0] == '\0' || text[0] == '+';
}

static uf_op leading_op(const char *text)
{
    for (uf_op op = UF_OP_NONE + 1; op < UF_OP_UNKNOWN; op++) {
        const char *name = uf_op_describe(op)->name;
        size_t length = strlen(name);
        if (uf_name_starts_with(text, name) && is_suffix(text + length))
            return op;
    }
    return UF_OP_UNKNOWN;
}

static bool read_ops(const char *name, uf_kernel *kernel)
{
    int32_t count = 0;
    for (const char *part = name; part; part = strchr(part, '+') ? strchr(part, '+') + 1 : NULL) {
        uf_op op = leading_op(part);
        if (op == UF_OP_UNKNOWN || count == UF_MAX_FUSED)
            return false;
        if (uf_op_describe(op)->class != UF_CLASS_EMPTY)
            kernel->ops[count++] = op;
    }
    return true;
}

// multi_add_f32_N sums N + 1 bindings into the next; multi_add_rms_f32_N has the partials after it.
static bool read_multi_add(const char *name, uf_kernel *kernel)
{
    long adds = strtol(strrchr(name, '_') + 1, NULL, 10);
    if (adds < 1 || adds > UF_MAX_FUSED)
        return false;
    for (long i = 0; i < adds; i++)
        kernel->ops[i] = UF_OP_ADD;
    bool partials = uf_starts_with(name, "multi_add_rms_");
    kernel->writes = (partials ? 3U : 1U) << (adds + 1);
    kernel->unused = ~0U << (adds + 2 + partials);
    return true;
}

bool uf_vulkan_read_kernel_name(const char *name, uf_kernel *kernel)
{
    if (uf_starts_with(name, "multi_add_"))
        return read_multi_add(name, kernel);
    for (size_t i = 0; i < UF_COUNT(kernels) && !strchr(name, '+'); i++)
        if (uf_starts_with(name, kernels[i].prefix)) {
            *kernel = kernels[i].kernel;
            return true;
        }
    return read_ops(name, kernel);
}

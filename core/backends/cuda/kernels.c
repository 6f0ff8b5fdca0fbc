// What the names of the CUDA backend's kernels say about them.
#include "core/backends/cuda/cuda.h"

#include "core/base/text.h"

#include <string.h>

#define OP(name) UF_OP_##name
#define LIST(...)                                                                                  \
    {                                                                                              \
        __VA_ARGS__, OP(NONE)                                                                      \
    }
#define GLUS OP(SWIGLU), OP(GEGLU), OP(SWIGLU_OAI), OP(SWIGLU_CLAMP)

static const uf_op experts[] = LIST(OP(MUL_MAT_ID));
static const uf_op around_products[] =
    LIST(OP(MUL_MAT), OP(MUL_MAT_ID), OP(ADD), OP(ADD_ID), OP(MUL), OP(REPEAT), OP(GET_ROWS), GLUS);
static const uf_op by_cublas[] =
    LIST(OP(MUL_MAT_ID), OP(OUT_PROD), OP(SSM_SCAN), OP(CONV_2D), OP(CONV_3D));
static const uf_op by_cub[] = LIST(OP(TOP_K), OP(SUM), OP(CUMSUM));
static const uf_op by_copy[] = LIST(OP(CONCAT), OP(SET), OP(SOLVE_TRI), OP(TOP_K));
static const uf_op top_k[] = LIST(OP(TOP_K));
static const uf_op add[] = LIST(OP(ADD));
static const uf_op add_one[] = LIST(OP(ADD1));
static const uf_op multiply[] = LIST(OP(MUL));
static const uf_op mix[] = LIST(OP(MUL), OP(ADD));
static const uf_op state[] = LIST(OP(CPY));
static const uf_op cache_rows[] = LIST(OP(SET_ROWS));
static const uf_op gate[] = LIST(OP(SCALE), OP(SIGMOID));
static const uf_op routing[] =
    LIST(OP(SOFT_MAX), OP(SIGMOID), OP(SOFTPLUS), OP(SQRT), OP(ADD), OP(SUM_ROWS), OP(CLAMP),
         OP(DIV), OP(SCALE), OP(ARGSORT), OP(GET_ROWS), OP(FILL), OP(SET_ROWS));

// Of the struct that a fused product takes, the member that points at a shared expert's result.
enum { SHARED_OUTPUT = 1 << 8 };

#define DOES(op) .ops = {OP(op)}
#define PRODUCT DOES(MUL_MAT), .instead = experts
#define PARTS .in_parts = true

// The first prefix that fits wins. Those without ops prepare or finish the work of another.
// clang-format off
static const struct named_kernel {
    const char *prefix;
    uf_kernel kernel;
} kernels[] = {
    {"acc_f32",                 {DOES(ACC)}},
    {"add_id_",                 {DOES(ADD_ID)}},
    {"arange_",                 {DOES(ARANGE)}},
    {"argmax_",                 {DOES(ARGMAX)}},
    {"col2im_1d_",              {DOES(COL2IM_1D)}},
    {"concat_",                 {DOES(CONCAT), PARTS}},
    {"conv2d_dw_",              {DOES(CONV_2D_DW)}},
    {"conv2d_pad_",             {0}},
    {"conv2d_reduce_",          {0}},
    {"conv2d_transpose_",       {DOES(CONV_TRANSPOSE_2D)}},
    {"conv2d_",                 {DOES(CONV_2D)}},
    {"conv3d_pad_",             {0}},
    {"conv3d_reduce_",          {0}},
    {"conv3d_",                 {DOES(CONV_3D)}},
    {"conv_transpose_1d_",      {DOES(CONV_TRANSPOSE_1D)}},
    {"convert_unary",           {0}},
    {"count_equal",             {DOES(COUNT_EQUAL)}},
    {"cpy_",                    {DOES(CPY), .instead = by_copy, PARTS}},
    {"cross_entropy_loss_back", {DOES(CROSS_ENTROPY_LOSS_BACK)}},
    {"cross_entropy_loss_",     {DOES(CROSS_ENTROPY_LOSS)}},
    {"cub::",                   {DOES(ARGSORT), .instead = by_cub, PARTS, .updates = true}},
    {"cublasStrsm",             {DOES(SOLVE_TRI), PARTS, .by_address = true}},
    {"cublas",                  {DOES(MUL_MAT), .instead = by_cublas, PARTS, .by_address = true}},
    {"cudaMemcpy",              {DOES(CPY), .instead = by_copy, PARTS}},
    {"cumsum_",                 {DOES(CUMSUM)}},
    {"dequantize_",             {0}},
    {"diag_kernel",             {DOES(DIAG)}},
    {"diag_mask_inf_",          {DOES(DIAG_MASK_INF)}},
    {"divide_by_count",         {DOES(MEAN), PARTS, .updates = true}},
    {"dsv4_hc_comb_",           {DOES(DSV4_HC_COMB)}},
    {"dsv4_hc_post_",           {DOES(DSV4_HC_POST), .may_fuse = gate}},
    {"dsv4_hc_pre_",            {DOES(DSV4_HC_PRE)}},
    {"fill_kernel",             {DOES(FILL)}},
    {"flash_attn_combine_",     {0}},
    {"flash_attn_mask_to_",     {0}},
    {"flash_attn_stream_k_",    {.adds_remainder = true}},
    {"flash_attn_",             {DOES(FLASH_ATTN_EXT), .leaves_remainder = true}},
    {"fwht_",                   {DOES(MUL_MAT), .hadamard = true}},
    {"gated_delta_net_",        {DOES(GATED_DELTA_NET), .may_fuse = state}},
    {"gated_linear_attn_",      {DOES(GATED_LINEAR_ATTN)}},
    {"get_batch_pointers",      {.lists_operands = true}},
    {"ggml_cuda_gated_delta_",  {DOES(GATED_DELTA_NET), .may_fuse = state, .updates = true}},
    {"group_norm_",             {DOES(GROUP_NORM)}},
    {"im2col_3d_",              {DOES(IM2COL_3D)}},
    {"im2col_",                 {DOES(IM2COL)}},
    {"init_indices",            {0}},
    {"init_offsets",            {0}},
    {"k_argsort_",              {DOES(ARGSORT), .instead = top_k}},
    {"k_compute_",              {.lists_operands = true}},
    {"k_get_rows_back",         {DOES(GET_ROWS_BACK)}},
    {"k_get_rows",              {DOES(GET_ROWS)}},
    {"k_repeat_back",           {DOES(REPEAT_BACK)}},
    {"k_set_rows",              {DOES(SET_ROWS)}},
    {"l2_norm_",                {DOES(L2_NORM)}},
    {"leaky_relu_",             {DOES(LEAKY_RELU)}},
    {"lightning_indexer_",      {DOES(LIGHTNING_INDEXER)}},
    {"mm_ids_helper",           {0}},
    {"moe_weighted_reduction_", {.ops = {OP(MUL), OP(ADD)}, .may_fuse = mix}},
    {"mul_mat_f",               {PRODUCT}},
    {"mul_mat_q_stream_k_",     {.writes = 4, .adds_remainder = true}},
    {"mul_mat_q",               {PRODUCT, .leaves_remainder = true}},
    {"mul_mat_vec_",            {PRODUCT, .written_members = SHARED_OUTPUT}},
    {"norm_f32",                {DOES(NORM), .may_fuse = mix}},
    {"op_clamp_",               {DOES(CLAMP)}},
    {"opt_step_adamw_",         {DOES(UNKNOWN), .updates = true}},
    {"opt_step_sgd_",           {DOES(OPT_STEP_SGD), .updates = true}},
    {"pad_f32",                 {DOES(PAD)}},
    {"pad_reflect_1d_",         {DOES(PAD_REFLECT_1D)}},
    {"pool1d_",                 {DOES(POOL_1D)}},
    {"pool2d_",                 {DOES(POOL_2D)}},
    {"quantize_",               {0}},
    {"reduce_rows_",            {DOES(SUM_ROWS)}},
    {"rms_norm_back_",          {DOES(RMS_NORM_BACK)}},
    {"rms_norm_f32",            {DOES(RMS_NORM)}},
    {"rms_norm_mul_rope_",      {.ops = {OP(RMS_NORM), OP(MUL), OP(ROPE)}, .may_fuse = cache_rows}},
    {"roll_",                   {DOES(ROLL)}},
    {"rope_",                   {DOES(ROPE), .may_fuse = cache_rows}},
    {"rwkv_wkv7_",              {DOES(RWKV_WKV7)}},
    {"rwkv_wkv_",               {DOES(RWKV_WKV6)}},
    {"scale_f32",               {DOES(SCALE)}},
    {"silu_back_",              {DOES(SILU_BACK)}},
    {"snake_",                  {.ops = {OP(MUL), OP(SIN), OP(SQR), OP(MUL), OP(ADD)}}},
    {"soft_max_back_",          {DOES(SOFT_MAX_BACK)}},
    {"soft_max_",               {DOES(SOFT_MAX)}},
    {"softcap_",                {.ops = {OP(SCALE), OP(TANH), OP(SCALE)}}},
    {"solve_tri_",              {DOES(SOLVE_TRI)}},
    {"ssm_conv_",               {DOES(SSM_CONV)}},
    {"ssm_scan_",               {DOES(SSM_SCAN), .may_fuse = state}},
    {"ssm_ssd_",                {DOES(SSM_SCAN), .may_fuse = state, PARTS}},
    {"swiglu_clamp_",           {DOES(SWIGLU_CLAMP)}},
    {"swiglu_oai_",             {DOES(SWIGLU_OAI)}},
    {"timestep_embedding_",     {DOES(TIMESTEP_EMBEDDING)}},
    {"top_k_mask_",             {DOES(TOP_K_MASK)}},
    {"top_k_radix_",            {DOES(TOP_K), PARTS}},
    {"topk_moe_",               {.ops = {OP(ARGSORT), OP(GET_ROWS)}, .may_fuse = routing,
                                 .writes = 6}},
    {"tri_kernel",              {DOES(TRI)}},
    {"upscale_",                {DOES(UPSCALE)}},
    {"xielu_",                  {DOES(XIELU)}},
};
// clang-format on

// The template arguments that are `true` or `false`: the first in bit 0.
typedef struct options {
    uint32_t bits;
    int count;
} options;

static options read_options(const char *name)
{
    options read = {0};
    for (const char *at = strchr(name, '<'); at && read.count < 32; at = strchr(at + 1, ',')) {
        const char *word = at + 1 + (at[1] == ' ');
        bool on = uf_starts_with(word, "true");
        if (on || uf_starts_with(word, "false"))
            read.bits |= (uint32_t)on << read.count++;
    }
    return read;
}

static void read_fusions(const char *name, uf_kernel *kernel)
{
    options given = read_options(name);
    int count = 1;
    if (uf_starts_with(name, "rms_norm_f32")) {
        // Newer builds put first whether the row is kept in registers.
        static const uf_op after[] = {OP(MUL), OP(ADD), OP(SCALE)};
        for (size_t i = 0; i < UF_COUNT(after); i++)
            if (given.bits >> (i + (given.count > 3)) & 1)
                kernel->ops[count++] = after[i];
    } else if (uf_starts_with(name, "ssm_conv_") && given.bits & 1) {
        kernel->ops[count] = UF_OP_SILU;
        kernel->may_fuse = add;
    } else if (uf_starts_with(name, "mul_mat_vec_")
                   ? given.bits & 1
                   : uf_starts_with(name, "mul_mat_q<") && given.bits & 2) {
        kernel->may_fuse = around_products;
    }
}

// Whether the first template argument is the function of this name.
static bool applies(const char *name, const char *function)
{
    const char *at = strstr(name, "<&op_");
    size_t length = strlen(function);
    return at && uf_name_starts_with(at + 5, function) && at[5 + length] &&
           strchr(",>", at[5 + length]);
}

static uf_op applied_op(const char *name)
{
    uf_op op = UF_OP_NONE + 1;
    while (op < UF_OP_UNKNOWN && !applies(name, uf_op_describe(op)->name))
        op++;
    return op;
}

// Its template has a pointer type for each operand after the first.
static bool read_binary(const char *name, uf_kernel *kernel)
{
    int count = 0;
    kernel->ops[0] = applied_op(name);
    kernel->instead = kernel->ops[0] == UF_OP_ADD ? add_one : NULL;
    for (const char *at = name; (at = strchr(at + 1, '*')) && count < UF_MAX_FUSED - 1;)
        kernel->ops[count++] = kernel->ops[0];
    return kernel->ops[0] != UF_OP_UNKNOWN;
}

static bool read_unary(const char *name, uf_kernel *kernel)
{
    bool squared = applies(name, "relu_sqr");
    kernel->ops[0] = squared ? UF_OP_RELU : applied_op(name);
    kernel->ops[1] = squared ? UF_OP_SQR : UF_OP_NONE;
    return kernel->ops[0] != UF_OP_UNKNOWN;
}

// One kernel serves a GLU, and its activation followed by a MUL.
static bool read_gated(const char *name, uf_kernel *kernel)
{
    static const uf_op glus[][3] = {
        {OP(SILU), OP(SWIGLU)},
        {OP(GELU), OP(GEGLU)},
        {OP(RELU), OP(REGLU)},
        {OP(GELU_ERF), OP(GEGLU_ERF)},
        {OP(GELU_QUICK), OP(GEGLU_QUICK)},
    };
    kernel->ops[0] = applied_op(name);
    kernel->may_fuse = multiply;
    for (size_t i = 0; i < UF_COUNT(glus); i++)
        if (glus[i][0] == kernel->ops[0])
            kernel->instead = glus[i] + 1;
    return kernel->ops[0] != UF_OP_UNKNOWN;
}

bool uf_cuda_read_kernel_name(const char *name, uf_kernel *kernel)
{
    if (uf_starts_with(name, "k_bin_bcast"))
        return read_binary(name, kernel);
    if (uf_starts_with(name, "unary_op_kernel"))
        return read_unary(name, kernel);
    if (uf_starts_with(name, "unary_gated_op_kernel"))
        return read_gated(name, kernel);
    for (size_t i = 0; i < UF_COUNT(kernels); i++)
        if (uf_starts_with(name, kernels[i].prefix)) {
            *kernel = kernels[i].kernel;
            read_fusions(name, kernel);
            return true;
        }
    return false;
}

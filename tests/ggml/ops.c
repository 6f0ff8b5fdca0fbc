// usage: ops [NAME...]
// Healthy graphs, through the scheduler, of ops that language models do not have and of ops whose
// size makes them take several passes. Each is followed by nodes that reuse its memory. Without a
// name, it lists them.
//
// lavapipe follows the stale bindings of a recycled descriptor set into freed memory. So no buffer
// is freed here, and graphs that make the backend replace its scratch need a process each.
#include "cases.h"

#include <string.h>

typedef struct ggml_tensor tensor;
typedef struct ggml_context *context;

// Newer than the headers: NULL in a release that lacks them.
#define LATER __attribute__((weak)) tensor *
LATER ggml_clamp_inplace(context, tensor *, float low, float high);
LATER ggml_col2im_1d(context, tensor *, int stride, int channels, int padding);
LATER ggml_dsv4_hc_comb(context, tensor *, tensor *scale, tensor *base, float eps, int32_t rounds);
LATER ggml_dsv4_hc_post(context, tensor *, tensor *streams, tensor *gates, tensor *mixes);
LATER ggml_dsv4_hc_pre(context, tensor *streams, tensor *weights);
LATER ggml_dsv4_hc_pre_gated(context, tensor *streams, tensor *gates, float scale);
LATER ggml_flash_attn_ext_rows(context, tensor *q, tensor *k, tensor *v, tensor *mask, tensor *rows,
                               float scale, float max_bias, float softcap);
LATER ggml_lightning_indexer(context, tensor *q, tensor *k, tensor *weights, tensor *mask);
LATER ggml_swiglu_clamp(context, tensor *gate, tensor *linear, float limit);
LATER ggml_top_k_mask(context, tensor *mask, tensor *picks, tensor *, tensor *, tensor *);
__attribute__((weak)) void ggml_flash_attn_ext_set_n_kv_max(tensor *, int32_t most);

#define F32 GGML_TYPE_F32
#define F16 GGML_TYPE_F16
#define I32 GGML_TYPE_I32

static tensor *typed(context c, enum ggml_type type, int ne0, int ne1, int ne2, int ne3)
{
    tensor *input = ggml_new_tensor_4d(c, type, ne0, ne1, ne2, ne3);
    ggml_set_input(input);
    return input;
}

// The result of a node, so that the allocator may reuse it.
static tensor *block(context c, int ne0, int ne1, int ne2, int ne3)
{
    return ggml_sqr(c, typed(c, F32, ne0, ne1, ne2, ne3));
}

static tensor *rows(context c, int width, int count)
{
    return block(c, width, count, 1, 1);
}

static tensor *image(context c)
{
    return block(c, 12, 12, 4, 1);
}

static tensor *heads(context c)
{
    return block(c, 64, 2, 3, 1);
}

static tensor *param(tensor *t)
{
    ggml_set_param(t);
    return t;
}

// Nothing for the first two nodes to do.
static tensor *empty(context c)
{
    tensor *x = rows(c, 64, 3), *none = ggml_view_2d(c, x, 64, 0, x->nb[1], 0);
    return ggml_concat(c, ggml_mul(c, ggml_rms_norm(c, none, 0), none), x, 1);
}

static tensor *attention(context c, int tokens, int length, enum ggml_type type)
{
    return ggml_flash_attn_ext(c, block(c, 64, tokens, 2, 1), typed(c, type, 64, length, 1, 1),
                               typed(c, type, 64, length, 1, 1),
                               typed(c, F16, length, tokens, 1, 1), 1, 0, 0);
}

static tensor *sparse(tensor *attention)
{
    ggml_flash_attn_ext_set_n_kv_max(attention, 64);
    return attention;
}

static tensor *listed_attention(context c)
{
    return ggml_flash_attn_ext_rows(c, block(c, 64, 1, 2, 2), typed(c, F16, 64, 512, 1, 1),
                                    typed(c, F16, 64, 512, 1, 1), typed(c, F16, 256, 1, 1, 2),
                                    typed(c, I32, 256, 2, 1, 1), 1, 0, 0);
}

static tensor *streams(context c)
{
    tensor *old = block(c, 64, 4, 3, 1), *x = ggml_dsv4_hc_pre(c, old, rows(c, 4, 3));
    tensor *mixes = ggml_dsv4_hc_comb(c, rows(c, 24, 3), rows(c, 3, 1), rows(c, 24, 1), 1, 2);
    tensor *mixed = ggml_dsv4_hc_post(c, x, old, rows(c, 4, 3), mixes);
    x = ggml_dsv4_hc_pre_gated(c, mixed, block(c, 64, 4, 3, 1), 1);
    return ggml_dsv4_hc_post(c, x, mixed, rows(c, 4, 3), NULL);
}

#define SMALL rows(c, 64, 3)
#define KERNEL(type, inputs) typed(c, type, 3, 3, inputs, 4)
#define MOMENT typed(c, F32, 64, 3, 1, 1)

// clang-format off
#define GRAPHS(X) \
    X(im2col, ggml_im2col(c, KERNEL(F16, 4), image(c), 1, 1, 1, 1, 1, 1, true, F32)) \
    X(im2col_3d, ggml_im2col_3d(c, KERNEL(F16, 3), image(c), 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, F32)) \
    X(conv_2d, ggml_conv_2d(c, KERNEL(F16, 4), image(c), 1, 1, 1, 1, 1, 1)) \
    X(conv_direct, ggml_conv_2d_direct(c, KERNEL(F32, 4), image(c), 1, 1, 1, 1, 1, 1)) \
    X(conv_depthwise, ggml_conv_2d_dw_direct(c, KERNEL(F32, 1), image(c), 1, 1, 1, 1, 1, 1)) \
    X(conv_transpose_1d, ggml_conv_transpose_1d(c, block(c, 3, 4, 3, 1), SMALL, 1, 0, 1)) \
    X(conv_transpose_2d, ggml_conv_transpose_2d_p0(c, KERNEL(F16, 4), image(c), 1)) \
    X(pool, ggml_pool_2d(c, image(c), GGML_OP_POOL_MAX, 2, 2, 2, 2, 0, 0)) \
    X(pad, ggml_pad(c, image(c), 1, 2, 0, 0)) \
    X(roll, ggml_roll(c, image(c), 1, 2, 0, 0)) \
    X(upscale, ggml_upscale(c, image(c), 2, GGML_SCALE_MODE_BILINEAR)) \
    X(group_norm, ggml_group_norm_inplace(c, ggml_group_norm(c, image(c), 2, 1), 2, 1)) \
    X(timestep, ggml_timestep_embedding(c, ggml_arange(c, 0, 8, 1), 16, 100)) \
    X(fill, ggml_fill(c, SMALL, 1)) \
    X(wkv6, ggml_rwkv_wkv6(c, heads(c), heads(c), heads(c), rows(c, 64, 2), heads(c), \
                           rows(c, 64 * 64 * 2, 1))) \
    X(wkv7, ggml_rwkv_wkv7(c, heads(c), heads(c), heads(c), heads(c), heads(c), heads(c), \
                           rows(c, 64 * 64 * 2, 1))) \
    X(count_equal, ggml_count_equal(c, ggml_argmax(c, SMALL), ggml_argmax(c, SMALL))) \
    X(sums, ggml_add(c, ggml_mean(c, SMALL), ggml_sum(c, SMALL))) \
    X(cumsum, ggml_cumsum(c, SMALL)) \
    X(long_cumsum, ggml_cumsum(c, ggml_cumsum(c, rows(c, 9000, 1)))) \
    X(acc, ggml_acc_inplace(c, ggml_acc(c, SMALL, rows(c, 8, 2), 256, 768, 768, 16), \
                            rows(c, 8, 2), 256, 768, 768, 16)) \
    X(set, ggml_set_1d_inplace(c, ggml_set_1d(c, SMALL, rows(c, 8, 1), 16), rows(c, 8, 1), 64)) \
    X(out_prod, ggml_out_prod(c, SMALL, SMALL)) \
    X(empty, empty(c)) \
    X(long_soft_max, ggml_soft_max(c, ggml_soft_max(c, rows(c, 20000, 2)))) \
    X(long_sort, ggml_argsort(c, rows(c, 5000, 2), GGML_SORT_ORDER_DESC)) \
    X(long_top_k, ggml_top_k(c, rows(c, 70000, 2), 40)) \
    X(repeats, ggml_repeat_back(c, ggml_repeat(c, rows(c, 64, 1), SMALL), rows(c, 64, 1))) \
    X(silu_back, ggml_silu_back(c, SMALL, SMALL)) \
    X(norm_back, ggml_rms_norm_back(c, SMALL, SMALL, 1)) \
    X(soft_max_back, ggml_soft_max_ext_back(c, SMALL, SMALL, 1, 0)) \
    X(rope_back, ggml_rope_ext_back(c, heads(c), typed(c, I32, 3, 1, 1, 1), NULL, 64, 0, 0, 1e4F, \
                                    1, 0, 1, 0, 0)) \
    X(adamw, ggml_opt_step_adamw(c, param(MOMENT), SMALL, MOMENT, MOMENT, rows(c, 7, 1))) \
    X(sgd, ggml_opt_step_sgd(c, param(MOMENT), SMALL, rows(c, 2, 1))) \
    X(triangles, ggml_solve_tri(c, ggml_diag(c, rows(c, 8, 1)), \
                                ggml_tri(c, rows(c, 8, 8), GGML_TRI_TYPE_LOWER), true, true, false)) \
    X(casts, ggml_cast(c, ggml_cast(c, ggml_cont(c, ggml_transpose(c, SMALL)), F16), F32)) \
    X(long_product, ggml_mul_mat(c, rows(c, 4096, 32), rows(c, 4096, 32))) \
    X(turned_product, ggml_mul_mat(c, ggml_permute(c, heads(c), 0, 2, 1, 3), \
                                   ggml_permute(c, block(c, 64, 2, 16, 1), 0, 2, 1, 3))) \
    X(long_attention, attention(c, 1, 4096, F16)) \
    X(wide_attention, attention(c, 64, 1024, F16)) \
    X(wide_top_k, ggml_top_k(c, rows(c, 4000, 2), 2000))

// Those that need ggml 0.29.
#define LATER_GRAPHS(X) \
    X(col2im, ggml_col2im_1d(c, SMALL, 2, 16, 1)) \
    X(clamps, ggml_clamp_inplace(c, ggml_clamp(c, SMALL, 0, 2), 0, 1)) \
    X(swiglu_clamp, ggml_swiglu_clamp(c, SMALL, SMALL, 7)) \
    X(streams, streams(c)) \
    X(top_k_mask, ggml_top_k_mask(c, SMALL, ggml_top_k(c, SMALL, 4), NULL, NULL, NULL)) \
    X(indexer, ggml_lightning_indexer(c, block(c, 128, 32, 2, 1), typed(c, F16, 128, 1, 64, 1), \
                                      rows(c, 32, 2), typed(c, F16, 64, 2, 1, 1))) \
    X(sparse_attention, sparse(attention(c, 1, 8192, F16))) \
    X(listed_attention, listed_attention(c))
// clang-format on

#define X(name, result)                                                                            \
    static tensor *build_##name(context c)                                                         \
    {                                                                                              \
        return result;                                                                             \
    }
GRAPHS(X)
LATER_GRAPHS(X)
#undef X

static const struct {
    const char *name;
    tensor *(*build)(context c);
    bool later;
} graphs[] = {
#define X(name, result) {#name, build_##name, false},
    GRAPHS(X)
#undef X
#define X(name, result) {#name, build_##name, true},
        LATER_GRAPHS(X)
#undef X
};

static void compute(rig *r, tensor *(*build)(context c))
{
    context c = new_context();
    r->graph = ggml_new_graph(c);
    // Twice, so that the second meets the scratch and the freed memory of the first.
    for (int round = 0; round < 2; round++) {
        tensor *result = build(c);
        add_output(r, result->type == F32 ? ggml_sqr(c, ggml_sqr(c, result)) : result);
    }
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){r->gpu, r->cpu}, NULL, 2, 256, false, true);
    for (tensor *t = ggml_get_first_tensor(c); t; t = ggml_get_next_tensor(c, t))
        if (t->flags & GGML_TENSOR_FLAG_INPUT)
            ggml_backend_sched_set_tensor_backend(scheduler, t, r->gpu);
    ggml_backend_sched_alloc_graph(scheduler, r->graph);
    for (tensor *t = ggml_get_first_tensor(c); t; t = ggml_get_next_tensor(c, t))
        if (t->flags & GGML_TENSOR_FLAG_INPUT && t->buffer)
            ggml_backend_tensor_memset(t, 0, 0, ggml_nbytes(t));
    ggml_backend_sched_graph_compute(scheduler, r->graph);
    ggml_free(c);
}

int main(int argc, char **argv)
{
    rig r = rig_open();
    for (size_t g = 0; g < sizeof graphs / sizeof *graphs; g++) {
        if (argc == 1 && (!graphs[g].later || ggml_top_k_mask))
            puts(graphs[g].name);
        for (int i = 1; i < argc; i++)
            if (strcmp(argv[i], graphs[g].name) == 0)
                compute(&r, graphs[g].build);
    }
    rig_close(&r);
    return 0;
}

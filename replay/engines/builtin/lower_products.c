// Matrix products and their relatives.
#include "replay/engines/builtin/lower.h"

#include <math.h>

static uint64_t parts(int64_t length, uint64_t part)
{
    return ((uint64_t)length + part - 1) / part;
}

static void product_grid(const uf_operation *operation, uf_launch *launch, bool by_id)
{
    const int64_t *ne = operation->out->ne, depth = operation->in[0]->ne[0];
    uint64_t matrices = (uint64_t)ne[2] * (uint64_t)ne[3];
    if (by_id || ne[1] <= UF_MOST_SINGLE_COLUMNS) {
        uint32_t threads = depth <= 512 ? 32 : 128;
        uf_launch_groups(launch, UF_COMP_MUL_MAT,
                         parts(ne[0], PRODUCT_ROWS) * (uint64_t)ne[1] * matrices, threads);
        launch->loops = parts(depth, 4 * (uint64_t)threads) + threads;
    } else {
        launch->pipeline_key.flags |= TILED;
        uf_launch_groups(launch, UF_COMP_MUL_MAT,
                         parts(ne[0], TILE_ROWS) * parts(ne[1], TILE_COLUMNS) * matrices,
                         TILE_THREADS);
        launch->loops = 10 * parts(depth, TILE_DEPTH) + 32;
    }
}

void uf_lower_mul_mat(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0], *b = operation->in[1], *c = operation->in[2],
                    *out = operation->out;
    bool by_id = operation->node->op == UF_OP_MUL_MAT_ID;
    launch->pipeline_key.flags |= by_id ? WITH_IDS : 0;
    product_grid(operation, launch, by_id);
    uf_launch_bind(launch, a, UF_READ_WIDE);
    uf_launch_bind(launch, b, UF_READ_WIDE);
    uf_launch_require_types(launch, b->type.block == 1);
    uf_launch_bind(launch, c, by_id ? UF_READ_INDEX : UF_READ_PLAIN);
    uf_launch_bind(launch, out, UF_WRITE_PLAIN);
    uf_launch_push_shape(launch, out);
    uf_launch_strides(launch, out);
    uf_launch_strides(launch, a);
    uf_launch_strides(launch, b);
    uf_launch_strides(launch, c);
    for (int d = 2; d < UF_MAX_DIMS; d++)
        uf_launch_word(launch, by_id ? 1 : (uint64_t)(out->ne[d] / a->ne[d]));
    uf_launch_four(launch, (uint64_t)a->ne[0], (uint64_t)b->ne[1], (uint64_t)operation->first_index,
                   (uint64_t)a->ne[2]);
}

static uf_tensor transposed(const uf_tensor *tensor)
{
    uf_tensor result = *tensor;
    for (int d = 0; d < 2; d++) {
        result.ne[d] = tensor->ne[1 - d];
        result.nb[d] = tensor->nb[1 - d];
    }
    return result;
}

void uf_lower_out_prod(const uf_operation *operation, uf_launch *launch)
{
    uf_tensor a = transposed(operation->in[0]), b = transposed(operation->in[1]);
    uf_launch_require_types(launch, a.type.block == 1 && b.type.block == 1);
    if (!launch->unsupported)
        uf_lower_mul_mat(
            &(uf_operation){.node = operation->node, .in = {&a, &b}, .out = operation->out},
            launch);
}

bool uf_is_fast_hadamard(const uf_tensor *node, const uf_tensor *rows)
{
    enum { HINT = 1, HADAMARD = 1 };
    int64_t width = node->ne[0];
    return node->params[HINT] == HADAMARD && width >= 2 && FWHT_ELEMENTS % width == 0 &&
           uf_same_shape(node, rows) && uf_is_contiguous(node) && uf_is_contiguous(rows) &&
           node->type.id == UF_TYPE_F32 && rows->type.id == UF_TYPE_F32;
}

void uf_lower_fwht(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *signs = operation->flags & WITH_FACTOR ? operation->in[2] : NULL;
    uint64_t elements = uf_elements(operation->out);
    uf_launch_groups(launch, UF_COMP_FWHT, parts((int64_t)elements, FWHT_ELEMENTS),
                     FWHT_ELEMENTS / 4);
    uf_launch_bind(launch, operation->in[1], UF_READ_PLAIN);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_bind(launch, signs, UF_READ_PLAIN);
    uf_launch_word(launch, elements);
    uf_launch_word(launch, (uint64_t)operation->node->ne[0]);
    uf_launch_word(launch, signs ? uf_elements(signs) : 1);
    uf_launch_float(launch, 1 / sqrt((double)operation->node->ne[0]));
}

static void push_two(uf_launch *launch, int64_t low, int64_t high)
{
    uf_launch_require(launch, (low | high) <= UINT16_MAX, "it has more than 65535 heads");
    uf_launch_word(launch, (uint64_t)low | (uint64_t)high << 16);
}

void uf_lower_attention(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *q = operation->in[0], *k = operation->in[1], *v = operation->in[2],
                    *mask = operation->in[3];
    uf_launch_groups(launch, UF_COMP_FLASH_ATTN_EXT, uf_rows(q), ATTENTION_THREADS);
    uf_launch_require(launch, k->ne[0] <= ATTENTION_MAX_KEY && v->ne[0] <= 4 * ATTENTION_THREADS,
                      "its heads are too wide");
    uf_launch_require(launch, !operation->in[5], "it picks the rows of its cache from a list");
    // For the slowest variant, and for the smallest subgroups.
    launch->loops = (parts(k->ne[1], ATTENTION_THREADS) + 2) *
                    (uint64_t)(k->ne[0] + v->ne[0] / 2 + ATTENTION_THREADS / 2);
    uf_launch_bind(launch, q, UF_READ_PLAIN);
    uf_launch_bind(launch, k, UF_READ_WIDE);
    uf_launch_bind(launch, v, UF_READ_WIDE);
    uf_launch_bind_optional(launch, mask, WITH_MASK);
    uf_launch_bind_optional(launch, operation->in[4], WITH_SINKS);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require_contiguous(launch, operation->in[4]);
    uf_launch_require_contiguous(launch, operation->out);
    uf_launch_four(launch, (uint64_t)k->ne[1], (uint64_t)q->ne[1], (uint64_t)q->ne[2],
                   (uint64_t)q->ne[3]);
    for (int slot = 0; slot < 4; slot++)
        uf_launch_strides(launch, operation->in[slot]);
    push_two(launch, k->ne[0], v->ne[0]);
    push_two(launch, k->ne[2], k->ne[3]);
    push_two(launch, v->ne[2], v->ne[3]);
    push_two(launch, mask ? mask->ne[2] : 1, mask ? mask->ne[3] : 1);
    for (int i = 0; i < 3; i++)
        uf_launch_float(launch, uf_param_float(operation->node, i));
}

void uf_lower_solve_tri(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *out = operation->out;
    uint64_t size = (uint64_t)out->ne[1];
    uf_launch_threads(launch, UF_COMP_SOLVE_TRI, uf_elements(out) / size);
    launch->loops = size * (size + 3) / 2;
    uf_launch_bind(launch, operation->in[0], UF_READ_PLAIN);
    uf_launch_bind(launch, operation->in[1], UF_READ_PLAIN);
    uf_launch_bind(launch, out, UF_WRITE_PLAIN);
    uf_launch_require_types(launch, out->type.id == UF_TYPE_F32);
    uf_launch_push_shape(launch, out);
    uf_launch_strides(launch, out);
    uf_launch_strides(launch, operation->in[0]);
    uf_launch_strides(launch, operation->in[1]);
}

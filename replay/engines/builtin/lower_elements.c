// Kernels with a thread per element or block.
#include "replay/engines/builtin/lower.h"

#include <string.h>

static void lower_elementwise(const uf_operation *operation, uf_launch *launch, const uf_tensor *b,
                              uint64_t a_skip, uint64_t b_skip)
{
    const uf_tensor *a = operation->in[0];
    // Kinds of an op keep their parameters behind the number of their kind.
    const int32_t *params = operation->node->params + (*operation->node->family ? 1 : 0);
    bool has_params = !*operation->node->family || operation->node->op == UF_OP_XIELU ||
                      launch->pipeline_key.op >= OP_ADD;
    uf_launch_threads(launch, UF_COMP_ELEMENTWISE, uf_elements(operation->out));
    uf_launch_bind(launch, a ? a : operation->out, UF_READ_PLAIN);
    uf_launch_bind(launch, b, UF_READ_PLAIN);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_push_shape(launch, operation->out);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, a);
    uf_launch_push_shape(launch, b);
    uf_launch_strides(launch, b);
    for (int i = 0; i < 4; i++)
        uf_launch_word(launch, has_params ? (uint32_t)params[i] : 0);
    uf_launch_word(launch, a_skip);
    uf_launch_word(launch, b_skip);
}

void uf_lower_map(const uf_operation *operation, uf_launch *launch)
{
    lower_elementwise(operation, launch,
                      launch->pipeline_key.op >= OP_ADD ? operation->in[1] : NULL, 0, 0);
}

void uf_lower_gated(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0], *b = operation->in[1];
    uint64_t half = b ? 0 : (uint64_t)operation->out->ne[0] * a->nb[0];
    bool swapped = operation->node->params[1];
    launch->pipeline_key.flags |= launch->pipeline_key.op >= OP_ADD ? 0 : WITH_FACTOR;
    lower_elementwise(operation, launch, b ? b : a, swapped ? half : 0, swapped ? 0 : half);
}

void uf_lower_add_chain(const uf_operation *operation, uf_launch *launch)
{
    uint32_t layouts[CHAIN_LAYOUTS + 1][UF_MAX_DIMS] = {0}, count = 0, choice = 0;
    uf_launch_threads(launch, UF_COMP_ADD_CHAIN, uf_elements(operation->out));
    for (uint32_t slot = 0; slot <= CHAIN_ADDS + 1; slot++) {
        const uf_tensor *tensor = slot <= CHAIN_ADDS ? operation->in[slot] : operation->out;
        uf_launch_bind(launch, tensor, slot <= CHAIN_ADDS ? UF_READ_PLAIN : UF_WRITE_PLAIN);
        if (!tensor || launch->unsupported)
            continue;
        for (int d = 0; d < UF_MAX_DIMS; d++)
            layouts[count][d] = uf_broadcast_stride(tensor, d);
        uint32_t same = 0;
        while (memcmp(layouts[same], layouts[count], sizeof layouts[0]) != 0)
            same++;
        count += same == count;
        uf_launch_require(launch, count <= CHAIN_LAYOUTS, "its terms have too many layouts");
        choice |= same << 3 * slot;
        launch->pipeline_key.size = slot <= CHAIN_ADDS ? slot : launch->pipeline_key.size;
    }
    uf_launch_push_shape(launch, operation->out);
    for (int i = 0; i < CHAIN_LAYOUTS; i++)
        uf_launch_four(launch, layouts[i][0], layouts[i][1], layouts[i][2], layouts[i][3]);
    uf_launch_word(launch, choice);
}

void uf_lower_add_id(const uf_operation *operation, uf_launch *launch)
{
    uf_launch_threads(launch, UF_COMP_ADD_ID, uf_elements(operation->out));
    uf_launch_push_shape(launch, operation->out);
    uf_launch_strides(launch, operation->out);
    for (int slot = 0; slot < 3; slot++) {
        uf_launch_bind(launch, operation->in[slot], slot < 2 ? UF_READ_PLAIN : UF_READ_INDEX);
        uf_launch_strides(launch, operation->in[slot]);
    }
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_word(launch, (uint64_t)operation->in[1]->ne[1]);
}

void uf_lower_copy(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0], *out = operation->out;
    bool same = a->type.id == out->type.id;
    uf_launch_threads(launch, UF_COMP_COPY, uf_elements(out) / out->type.block);
    uf_launch_require(launch, uf_elements(out) <= INT32_MAX, "it has more than 2^31 elements");
    uf_launch_require_types(launch, same || a->type.block == 1 || out->type.block == 1);
    uf_launch_bind(launch, a, same ? UF_READ_BITS : UF_READ_BLOCKS);
    uf_launch_bind(launch, out, same ? UF_WRITE_BITS : UF_WRITE_BLOCKS);
    uf_launch_push_shape(launch, out);
    uf_launch_strides(launch, out);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, a);
}

void uf_lower_get_rows(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *table = operation->in[0], *ids = operation->in[1];
    uf_launch_threads(launch, UF_COMP_GET_ROWS, uf_elements(operation->out));
    uf_launch_bind(launch, table, UF_READ_BLOCKS);
    uf_launch_bind(launch, ids, UF_READ_INDEX);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_push_shape(launch, operation->out);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, table);
    uf_launch_strides(launch, ids);
    uf_launch_word(launch, (uint64_t)operation->first_index);
    uf_launch_word(launch, (uint64_t)table->ne[1]);
}

void uf_lower_set_rows(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0], *ids = operation->in[1], *out = operation->out;
    uf_launch_threads(launch, UF_COMP_SET_ROWS, uf_elements(a) / out->type.block);
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind(launch, ids, UF_READ_INDEX);
    uf_launch_bind(launch, out, UF_WRITE_BLOCKS);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, a);
    uf_launch_push_shape(launch, ids);
    uf_launch_strides(launch, ids);
    uf_launch_strides(launch, out);
    uf_launch_word(launch, (uint64_t)operation->origin[1]);
    uf_launch_word(launch, (uint64_t)out->ne[1]);
}

// The kernel finds the element of b for a place by division, so it needs b's dimensions in the
// order of their strides there, each past the end of the one before.
static void place_window(const uf_tensor *node, uf_tensor *b, uint64_t place[UF_MAX_DIMS],
                         uf_launch *launch)
{
    const uf_tensor given = *b;
    uint64_t strides[UF_MAX_DIMS], reach = (uint64_t)b->ne[0] * b->type.size;
    for (int d = 1; d < UF_MAX_DIMS; d++)
        strides[d] = given.ne[d] > 1 ? (uint32_t)node->params[d - 1] : UINT32_MAX;
    place[0] = (uint32_t)node->params[3];
    for (int d = 1; d < UF_MAX_DIMS; d++) {
        int next = 1;
        for (int other = 2; other < UF_MAX_DIMS; other++)
            next = strides[other] < strides[next] ? other : next;
        b->ne[d] = given.ne[next];
        b->nb[d] = given.nb[next];
        place[d] = strides[next];
        strides[next] = UINT64_MAX;
        uf_launch_require(launch, place[d] >= reach, "the rows that it writes interleave");
        uf_launch_require(launch, b->ne[d] <= 1 || (place[0] | place[d]) % b->type.size == 0,
                          "the place that it writes is not aligned");
        reach += (uint64_t)(b->ne[d] - 1) * place[d];
    }
}

void uf_lower_rearrange(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *node = operation->node, *a = operation->in[0], *out = operation->out;
    bool has_b = node->op == UF_OP_CONCAT || node->op == UF_OP_SET || node->op == UF_OP_ACC;
    uf_tensor b = has_b ? *operation->in[1] : *a;
    uf_launch_threads(launch, UF_COMP_REARRANGE, uf_elements(out));
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind(launch, has_b ? &b : NULL, UF_READ_PLAIN);
    uf_launch_bind(launch, out, UF_WRITE_PLAIN);
    uf_launch_require(launch, a->type.id == out->type.id && b.type.id == out->type.id,
                      "its tensors differ in type");

    uint64_t place[UF_MAX_DIMS] = {0};
    if (node->op == UF_OP_CONCAT) {
        place[node->params[0]] = (uint64_t)a->ne[node->params[0]];
    } else if (node->op == UF_OP_PAD) {
        for (size_t d = 0; d < UF_MAX_DIMS; d++)
            place[d] = (uint64_t)node->params[2 * d];
        launch->pipeline_key.flags |= node->params[8] ? CIRCULAR : 0;
    } else if (has_b) {
        uf_launch_require(launch, uf_is_contiguous(out), "its result is not contiguous");
        place_window(node, &b, place, launch);
    }
    const uf_tensor *tensors[] = {out, a, &b};
    for (size_t i = 0; i < UF_COUNT(tensors); i++) {
        uf_launch_push_shape(launch, tensors[i]);
        uf_launch_strides(launch, tensors[i]);
    }
    uf_launch_four(launch, place[0], place[1], place[2], place[3]);
}

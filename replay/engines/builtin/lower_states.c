// Recurrent layers.
#include "replay/engines/builtin/lower.h"

void uf_lower_ssm_conv(const uf_operation *operation, uf_launch *launch)
{
    uf_launch_threads(launch, UF_COMP_SSM_CONV, uf_elements(operation->out));
    launch->loops = (uint64_t)operation->in[1]->ne[0];
    uf_launch_bind(launch, operation->in[0], UF_READ_PLAIN);
    uf_launch_bind(launch, operation->in[1], UF_READ_PLAIN);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_push_shape(launch, operation->out);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, operation->in[0]);
    uf_launch_strides(launch, operation->in[1]);
    uf_launch_word(launch, (uint64_t)operation->in[1]->ne[0]);
}

// The grid of lanes.glsl, for the rows of `values` without its tokens, and the first bindings.
static void lanes_per_row(const uf_operation *operation, uf_launch *launch, uf_comp comp,
                          const uf_tensor *values, int64_t size)
{
    enum { LANES = 8, LONGEST = 512, FLOAT_SOURCES = 6 };
    const uf_gpu_info *device = launch->device;
    uint32_t smallest =
        device->min_subgroup_size ? device->min_subgroup_size : device->subgroup_size;
    uint64_t rows = (uint64_t)values->ne[0] * (uint64_t)values->ne[1] * (uint64_t)values->ne[3];
    launch->pipeline_key.size = (uint32_t)size;
    launch->pipeline_key.lanes = UF_MIN(LANES, smallest);
    launch->loops = (uint64_t)values->ne[2];
    uf_launch_threads(launch, comp, rows * launch->pipeline_key.lanes);
    uf_launch_require(launch, size > 0 && size <= LONGEST, "its state is too wide");
    uf_launch_require(launch, values->ne[2] > 0, "it has no tokens");
    uf_launch_require_types(launch, operation->out->type.id == UF_TYPE_F32);
    uf_launch_require_contiguous(launch, operation->out);
    uf_launch_push_shape(launch, values);
    for (int slot = 0; slot < FLOAT_SOURCES; slot++) {
        uf_launch_require_types(launch, operation->in[slot]->type.id == UF_TYPE_F32);
        uf_launch_bind(launch, operation->in[slot], UF_READ_PLAIN);
    }
}

static void require_contiguous_rows(uf_launch *launch, const uf_tensor *tensor)
{
    uf_launch_require(launch, tensor->ne[0] == 1 || tensor->nb[0] == tensor->type.size,
                      "a tensor's rows are not contiguous");
}

void uf_lower_ssm_scan(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *states = operation->in[0], *x = operation->in[1], *decay = operation->in[3],
                    *b = operation->in[4];
    lanes_per_row(operation, launch, UF_COMP_SSM_SCAN, x, states->ne[0]);
    launch->pipeline_key.flags |= decay->ne[0] > 1 ? PER_CHANNEL : 0;
    uf_launch_bind(launch, operation->in[6], UF_READ_INDEX);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require_types(launch, operation->in[6]->type.id == UF_TYPE_I32);
    uf_launch_require_contiguous(launch, operation->in[6]);
    require_contiguous_rows(launch, decay);
    for (int slot = 0; slot < 6; slot++)
        if (slot != 3)
            uf_launch_strides(launch, operation->in[slot]);
    uf_launch_four(launch, uf_broadcast_stride(decay, 1), (uint64_t)(x->ne[1] / b->ne[1]),
                   (uint64_t)states->ne[3], (uint64_t)UF_MAX(operation->node->params[0], 1));
}

uf_state_tail uf_delta_net_tail(const uf_tensor *node, const uf_tensor *values)
{
    const int64_t *ne = values->ne;
    uf_state_tail tail = {.offset = uf_elements(values) * sizeof(float),
                          .slot_size = (uint64_t)(ne[0] * ne[0] * ne[1] * ne[3]) * sizeof(float)};
    tail.slots = (uf_elements(node) * sizeof(float) - tail.offset) / tail.slot_size;
    return tail;
}

static void push_heads(uf_launch *launch, const uf_tensor *tensor)
{
    require_contiguous_rows(launch, tensor);
    uf_launch_word(launch, (uint64_t)tensor->ne[1]);
    for (int d = 1; d < UF_MAX_DIMS; d++)
        uf_launch_word(launch, uf_broadcast_stride(tensor, d));
}

// The three forms of the op differ only in the shape of the state that comes in, of which each
// sequence has an equal share, and in the order of those that go out: newest first if the first
// parameter gives their number.
void uf_lower_delta_net(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *q = operation->in[0], *k = operation->in[1], *v = operation->in[2],
                    *state = operation->in[5];
    lanes_per_row(operation, launch, UF_COMP_GATED_DELTA_NET, v, v->ne[0]);
    launch->pipeline_key.flags |= operation->in[3]->ne[0] > 1 ? PER_CHANNEL : 0;
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_bind(launch, operation->cache ? operation->cache : operation->out, UF_WRITE_PLAIN);
    for (int slot = 3; slot < 6; slot++)
        uf_launch_require_contiguous(launch, operation->in[slot]);
    push_heads(launch, q);
    push_heads(launch, k);
    uf_launch_strides(launch, v);
    uf_launch_word(launch, (uint64_t)(v->ne[3] / q->ne[3]));
    uf_launch_word(launch, (uint64_t)(v->ne[3] / k->ne[3]));
    uf_launch_word(launch, uf_elements(state) / (uint64_t)v->ne[3] * sizeof(float));

    uf_state_tail tail = uf_delta_net_tail(operation->node, v);
    uint64_t first = operation->cache ? 0 : tail.offset;
    uint32_t stride = (uint32_t)(operation->cache ? operation->cache_stride : tail.slot_size);
    bool newest_first = operation->node->params[0] > 0;
    uf_launch_word(launch, tail.slots);
    uf_launch_word(launch, newest_first ? first : first + (tail.slots - 1) * stride);
    uf_launch_word(launch, newest_first ? stride : 0U - stride);
}

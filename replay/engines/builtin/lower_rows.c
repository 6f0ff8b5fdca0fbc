// Kernels that work along rows.
#include "replay/engines/builtin/lower.h"

#include <math.h>

// Only two sizes of workgroup, to keep the number of pipelines down.
static void group_per_row(uf_launch *launch, uf_comp comp, uint64_t rows, uint64_t width)
{
    enum { PASSES = 3, FOR_REDUCTIONS = 1024 };
    uf_launch_groups(launch, comp, rows, width <= 512 ? 64 : 512);
    launch->loops = PASSES * (width / launch->pipeline_key.threads) + FOR_REDUCTIONS;
}

static void bind_norm(const uf_operation *operation, uf_launch *launch)
{
    uf_launch_bind(launch, operation->in[0], UF_READ_PLAIN);
    uf_launch_bind_optional(launch, operation->in[1], WITH_FACTOR);
    uf_launch_bind_optional(launch, operation->in[2], WITH_ADDEND);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
}

static void push_operands(uf_launch *launch, const uf_tensor *factor, const uf_tensor *addend,
                          float epsilon)
{
    uf_launch_require(launch, !addend || addend->ne[0] == 1 || addend->nb[0] == addend->type.size,
                      "the addend's rows are not contiguous");
    uf_launch_push_shape(launch, factor);
    uf_launch_strides(launch, factor);
    uf_launch_push_shape(launch, addend);
    for (int d = 1; d < UF_MAX_DIMS; d++)
        uf_launch_word(launch, uf_broadcast_stride(addend, d));
    uf_launch_float(launch, epsilon);
}

void uf_lower_norm(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0];
    group_per_row(launch, UF_COMP_NORM, uf_rows(a), (uint64_t)a->ne[0]);
    bind_norm(operation, launch);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, a);
    push_operands(launch, operation->in[1], operation->in[2], uf_param_float(operation->node, 0));
}

// A NORM whose rows are the groups.
void uf_lower_group_norm(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0];
    uint64_t channels = (uint64_t)a->ne[2], batches = (uint64_t)a->ne[3];
    uint64_t per_group = (channels - 1) / (uint64_t)operation->node->params[0] + 1;
    uint64_t groups = (channels - 1) / per_group + 1, batch = uf_elements(a) / batches;
    uint64_t width = batch / channels * per_group;
    group_per_row(launch, UF_COMP_NORM, groups * batches, width);
    bind_norm(operation, launch);
    uf_launch_four(launch, width, groups, batches, 1);
    const uf_tensor *both[] = {operation->out, a};
    for (size_t i = 0; i < UF_COUNT(both); i++) {
        uint64_t size = both[i]->type.size;
        uf_launch_require_contiguous(launch, both[i]);
        uf_launch_four(launch, size, width * size, batch * size, 0);
    }
    push_operands(launch, NULL, NULL, uf_param_float(operation->node, 1));
}

void uf_lower_reduce(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0];
    bool all = operation->node->op == UF_OP_SUM;
    group_per_row(launch, UF_COMP_REDUCE, all ? 1 : uf_rows(a),
                  all ? uf_elements(a) : (uint64_t)a->ne[0]);
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require(launch, operation->node->op != UF_OP_ARGMAX || a->ne[0] <= 1 << 24,
                      "its rows are longer than 2^24");
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, a);
    uf_launch_strides(launch, operation->out);
}

void uf_lower_soft_max(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0], *mask = operation->in[1], *sinks = operation->in[2];
    group_per_row(launch, UF_COMP_SOFT_MAX, uf_rows(a), (uint64_t)a->ne[0]);
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind_optional(launch, mask, WITH_MASK);
    uf_launch_bind_optional(launch, sinks, WITH_SINKS);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require_contiguous(launch, sinks);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, a);
    uf_launch_push_shape(launch, mask);
    uf_launch_strides(launch, mask);
    uf_launch_float(launch, uf_param_float(operation->node, 0));
    uf_launch_float(launch, uf_param_float(operation->node, 1));
    uf_launch_word(launch, (uint64_t)operation->origin[2]);
    uf_launch_word(launch, (uint64_t)operation->node->ne[2]);
}

// ROPE's parameters.
enum {
    DIMENSIONS = 1,
    MODE,
    CONTEXT = 4,
    BASE,
    INTERPOLATION,
    EXTRAPOLATION,
    MAGNITUDE,
    FAST_TURNS,
    SLOW_TURNS,
    SECTIONS,
    FIRST = 15
};

// The pair that makes so many turns over the context that the model was trained on.
static double pair_with_turns(const uf_tensor *node, int turns)
{
    return node->params[DIMENSIONS] *
           log(node->params[CONTEXT] / (2 * UF_PI * uf_param_float(node, turns))) /
           (2 * log((double)uf_param_float(node, BASE)));
}

static void push_yarn(const uf_tensor *node, uf_launch *launch)
{
    double interpolation = uf_param_float(node, INTERPOLATION);
    double extrapolation = uf_param_float(node, EXTRAPOLATION);
    double start = 0, end = 1, magnitude = uf_param_float(node, MAGNITUDE);
    if (extrapolation != 0) {
        start = fmax(0, floor(pair_with_turns(node, FAST_TURNS)));
        end = fmin(node->params[DIMENSIONS] - 1, ceil(pair_with_turns(node, SLOW_TURNS)));
        magnitude *= 1 - 0.1 * log(interpolation);
    }
    uf_launch_float(launch, interpolation);
    uf_launch_float(launch, extrapolation);
    uf_launch_float(launch, magnitude);
    uf_launch_float(launch, start);
    uf_launch_float(launch, fmax(0.001, end - start));
}

void uf_lower_rope(const uf_operation *operation, uf_launch *launch)
{
    enum { VISION = 24 };
    const uf_tensor *node = operation->node, *a = operation->in[0];
    const int32_t *params = node->params;
    launch->pipeline_key.op = (uint32_t)params[MODE];
    uf_launch_threads(launch, UF_COMP_ROPE, uf_elements(a) / 2);
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind(launch, operation->in[1], UF_READ_PLAIN);
    uf_launch_bind_optional(launch, operation->in[2], WITH_FACTOR);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require(launch, a->ne[0] % 2 == 0, "its rows have an odd length");
    uf_launch_require_types(launch, operation->in[1]->type.size == 4);
    uf_launch_require_contiguous(launch, operation->in[1]);
    uf_launch_require_contiguous(launch, operation->in[2]);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, operation->out);
    uf_launch_strides(launch, a);
    for (int i = 0; i < 4; i++)
        uf_launch_word(launch, (uint32_t)params[SECTIONS + i]);
    uf_launch_word(launch, (uint64_t)params[DIMENSIONS] / (params[MODE] == VISION ? 1 : 2));
    uf_launch_word(launch, (uint64_t)params[FIRST]);
    // The op is defined with this ratio rounded to single precision.
    double ratio = powf(uf_param_float(node, BASE), -2.0F / (float)params[DIMENSIONS]);
    uf_launch_float(launch, log2(ratio));
    push_yarn(node, launch);
}

void uf_lower_sort(const uf_operation *operation, uf_launch *launch)
{
    const uf_tensor *a = operation->in[0];
    launch->pipeline_key.flags |=
        operation->node->op == UF_OP_TOP_K || operation->node->params[0] ? DESCENDING : 0;
    launch->loops = (uint64_t)a->ne[0] / 8 + 1;
    // That would take so long as to look like a hang. TOP_K stops counting early.
    uf_launch_require(launch,
                      !launch->device->software || operation->node->op == UF_OP_TOP_K ||
                          (double)uf_elements(a) * (double)a->ne[0] < 2e9,
                      "its rows are too long to sort on a software device");
    uf_launch_threads(launch, UF_COMP_SORT, uf_elements(a));
    uf_launch_bind(launch, a, UF_READ_PLAIN);
    uf_launch_bind(launch, operation->out, UF_WRITE_PLAIN);
    uf_launch_require_types(launch, operation->out->type.id == UF_TYPE_I32);
    uf_launch_push_shape(launch, a);
    uf_launch_strides(launch, a);
    uf_launch_strides(launch, operation->out);
    uf_launch_word(launch, (uint64_t)operation->out->ne[0]);
}

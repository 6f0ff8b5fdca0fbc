// The table of ops, and the partitioning of ops whose tensors are larger than a binding.
#include "replay/engines/builtin/lower.h"

#include "core/base/containers.h"
#include "core/report/report.h"
#include "replay/engines/reference/reference.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

// How an op can be done in parts. `result` has the digits of the dimensions along which the result
// can be cut. For each dimension of a source, `follows` has the dimension of the result that it
// goes with, or '-'. An 'i' marks the dimension that indices pick from: the op then runs once for
// each part of that, and skips the indices of other parts.
typedef struct partition_rule {
    const char *result, *follows[5];
    uint32_t shared; // a bit per source: if it is shorter, neighbours share it; else it repeats
} partition_rule;

static const partition_rule elements = {"0123", {"0123", "0123"}, 0};
static const partition_rule rows = {"123", {"-123", "-123", "2---"}, 0};
static const partition_rule product = {"0123", {"-023", "-123"}, 1};
static const partition_rule experts = {"2", {"--i-", "--2-", "-2--"}, 0};
static const partition_rule gather = {"123", {"-i23", "123-"}, 0};
static const partition_rule scatter = {"123", {"--23", "-23-"}, 0};
static const partition_rule attention = {"3", {"---3", "---3", "---3", "---3", "----"}, 6};
static const partition_rule whole = {"", {0}, 0};

typedef struct rule {
    uf_lowering *lower;
    uint32_t op; // the kernel's OP
    const partition_rule *cut;
} rule;

#define OWN(name, lower, cut) [UF_OP_##name] = {uf_lower_##lower, OP_##name, &cut}
#define AS(name, lower, op, cut) [UF_OP_##name] = {uf_lower_##lower, op, &cut}

// clang-format off
static const rule rules[UF_OP_UNKNOWN + 1] = {
    OWN(ADD, map, elements),       OWN(SUB, map, elements),         OWN(MUL, map, elements),
    OWN(DIV, map, elements),       OWN(SQR, map, elements),         OWN(SQRT, map, elements),
    OWN(LOG, map, elements),       OWN(SIN, map, elements),         OWN(COS, map, elements),
    OWN(SCALE, map, elements),     OWN(CLAMP, map, elements),       OWN(LEAKY_RELU, map, elements),
    OWN(ABS, map, elements),       OWN(SGN, map, elements),         OWN(NEG, map, elements),
    OWN(STEP, map, elements),      OWN(TANH, map, elements),        OWN(ELU, map, elements),
    OWN(RELU, map, elements),      OWN(SIGMOID, map, elements),     OWN(GELU, map, elements),
    OWN(GELU_ERF, map, elements),  OWN(GELU_QUICK, map, elements),  OWN(SILU, map, elements),
    OWN(HARDSWISH, map, elements), OWN(HARDSIGMOID, map, elements), OWN(EXP, map, elements),
    OWN(EXPM1, map, elements),     OWN(SOFTPLUS, map, elements),    OWN(XIELU, map, elements),
    OWN(FLOOR, map, elements),     OWN(CEIL, map, elements),        OWN(ROUND, map, elements),
    OWN(TRUNC, map, elements),     OWN(FILL, map, elements),
    OWN(TRI, map, whole),          OWN(DIAG_MASK_INF, map, whole),
    AS(ADD1, map, OP_ADD, elements),
    AS(ADD_ID, add_id, 0, whole),

    AS(REGLU, gated, OP_RELU, rows),          AS(SWIGLU, gated, OP_SILU, rows),
    AS(GEGLU, gated, OP_GELU, rows),          AS(GEGLU_ERF, gated, OP_GELU_ERF, rows),
    AS(GEGLU_QUICK, gated, OP_GELU_QUICK, rows), OWN(SWIGLU_OAI, gated, rows),
    OWN(SWIGLU_CLAMP, gated, rows),

    AS(DUP, copy, 0, rows),            AS(CPY, copy, 0, rows),       AS(CONT, copy, 0, rows),
    AS(GET_ROWS, get_rows, 0, gather), AS(SET_ROWS, set_rows, 0, scatter),
    OWN(REPEAT, rearrange, whole),     OWN(CONCAT, rearrange, whole), OWN(PAD, rearrange, whole),
    OWN(DIAG, rearrange, whole),       OWN(SET, rearrange, whole),    OWN(ACC, rearrange, whole),

    OWN(NORM, norm, rows),       OWN(RMS_NORM, norm, rows), OWN(L2_NORM, norm, rows),
    OWN(GROUP_NORM, group_norm, whole),
    OWN(SUM_ROWS, reduce, rows), OWN(MEAN, reduce, rows),   OWN(CUMSUM, reduce, rows),
    OWN(SUM, reduce, whole),     OWN(ARGMAX, reduce, whole),
    AS(ARGSORT, sort, 0, rows),  AS(TOP_K, sort, 0, rows),
    AS(SOFT_MAX, soft_max, 0, rows),
    AS(ROPE, rope, 0, whole),

    AS(MUL_MAT, mul_mat, 0, product),
    AS(MUL_MAT_ID, mul_mat, 0, experts),
    AS(OUT_PROD, out_prod, 0, whole),
    AS(FLASH_ATTN_EXT, attention, 0, attention),
    AS(SOLVE_TRI, solve_tri, 0, whole),
    AS(SSM_CONV, ssm_conv, 0, whole),
    AS(SSM_SCAN, ssm_scan, 0, whole),
    AS(GATED_DELTA_NET, delta_net, 0, whole),
};
// clang-format on

bool uf_op_kernel_name(uf_op op, char name[32])
{
    snprintf(name, 32, "%s", uf_op_describe(op)->name);
    for (char *c = name; *c; c++)
        *c = (char)tolower(*c);
    return rules[op].lower != NULL;
}

uf_operation uf_operation_of(const uf_graph *graph, int32_t node)
{
    uf_operation operation = {.node = &graph->tensors[node], .out = &graph->tensors[node]};
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        operation.in[slot] = uf_source(graph, operation.node, slot);
    // These only name the memory that the node itself views.
    if (operation.node->op == UF_OP_CPY)
        operation.in[1] = NULL;
    if (operation.node->op == UF_OP_SET_ROWS)
        operation.in[2] = NULL;
    return operation;
}

static bool fits(const uf_gpu_info *device, const uf_tensor *tensor)
{
    // Kernels compute addresses in 32 bits, and some look a few bytes ahead.
    uint64_t limit = UF_MIN(device->max_binding_size, INT32_MAX);
    return !tensor || uf_binding_of(device, tensor).size <= limit;
}

// A tensor that does not fit a binding, or NULL; `slot` is that of a source, or else -1.
static const uf_tensor *too_large(const uf_gpu_info *device, const uf_operation *operation,
                                  int *slot)
{
    for (*slot = UF_MAX_SOURCES - 1; *slot >= 0; --*slot)
        if (!fits(device, operation->in[*slot]))
            return operation->in[*slot];
    return !fits(device, operation->out)     ? operation->out
           : !fits(device, operation->cache) ? operation->cache
                                             : NULL;
}

uf_launch uf_lower_whole(const uf_gpu_info *device, const uf_operation *operation,
                         uf_lowering *lower, const char *name)
{
    // Mesa's software device ends every loop of a thread after this many iterations in all.
    enum { SOFTWARE_LOOPS = 65535 };
    uf_launch launch = {
        .device = device,
        .pipeline_key = {.op = rules[operation->node->op].op, .flags = operation->flags}};
    int slot;
    strncpy(launch.pipeline_key.name, name, sizeof launch.pipeline_key.name - 1);
    uf_launch_require(&launch, !too_large(device, operation, &slot),
                      "a tensor is larger than the device's maxStorageBufferRange");
    if (!launch.unsupported)
        lower(operation, &launch);
    uf_launch_require(&launch, !device->software || launch.loops < SOFTWARE_LOOPS,
                      "its loops are longer than a software device allows");
    return launch;
}

typedef struct partitioner {
    const uf_gpu_info *device;
    uf_lowering *lower;
    const partition_rule *cut;
    const char *name;
    uf_launch **launches;
    size_t parts_left;
} partitioner;

static const char *follows(const partition_rule *cut, int slot)
{
    return slot < (int)UF_COUNT(cut->follows) && cut->follows[slot] ? cut->follows[slot] : "----";
}

static uf_tensor narrowed(const uf_tensor *tensor, int dimension, int64_t first, int64_t count)
{
    uf_tensor part = *tensor;
    part.offset += (uint64_t)first * part.nb[dimension];
    part.ne[dimension] = count;
    return part;
}

// The dimension along which a cut shortens the tensor most, or -1.
static int longest_cut(const partition_rule *cut, const uf_tensor *tensor, const char *map)
{
    int best = -1;
    uint64_t longest = 0;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        uint64_t length = (uint64_t)(tensor->ne[d] - 1) * tensor->nb[d];
        if ((map[d] == 'i' || strchr(cut->result, map[d])) && length > longest) {
            best = d;
            longest = length;
        }
    }
    return best;
}

static const char *lower_in_parts(partitioner *c, const uf_operation *operation);

static const char *cut_table(partitioner *c, const uf_operation *operation, int dimension)
{
    int64_t length = operation->in[0]->ne[dimension], step = (length + 1) / 2;
    const char *unsupported = NULL;
    for (int64_t first = 0; first < length && !unsupported; first += step) {
        uf_tensor table =
            narrowed(operation->in[0], dimension, first, UF_MIN(step, length - first));
        uf_operation part = *operation;
        part.in[0] = &table;
        part.first_index += first;
        unsupported = lower_in_parts(c, &part);
    }
    return unsupported;
}

// The dimension of a source that goes with one of the result and is not broadcast, or -1.
static int matching_dimension(const partition_rule *cut, const uf_operation *operation, int slot,
                              int dimension)
{
    const char *map = follows(cut, slot), *found = strchr(map, '0' + dimension);
    return operation->in[slot] && found && operation->in[slot]->ne[found - map] > 1
               ? (int)(found - map)
               : -1;
}

static const char *lower_part(partitioner *c, const uf_operation *operation, int dimension,
                              int64_t first, int64_t count)
{
    int64_t length = operation->out->ne[dimension];
    uf_tensor in[UF_MAX_SOURCES], out = narrowed(operation->out, dimension, first, count);
    uf_operation part = *operation;
    part.out = &out;
    part.origin[dimension] += first;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int own = matching_dimension(c->cut, operation, slot, dimension);
        if (own < 0)
            continue;
        int64_t has = operation->in[slot]->ne[own];
        int64_t start = has < length && c->cut->shared >> slot & 1 ? first / (length / has) : first;
        in[slot] = narrowed(operation->in[slot], own, start % has, count);
        part.in[slot] = &in[slot];
    }
    return lower_in_parts(c, &part);
}

// In halves; but index by index if a source is shared or repeated along that dimension.
static const char *cut_result(partitioner *c, const uf_operation *operation, int dimension)
{
    int64_t length = operation->out->ne[dimension], step = (length + 1) / 2;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int own = matching_dimension(c->cut, operation, slot, dimension);
        step = own >= 0 && operation->in[slot]->ne[own] < length ? 1 : step;
    }
    const char *unsupported = NULL;
    for (int64_t first = 0; first < length && !unsupported; first += step)
        unsupported = lower_part(c, operation, dimension, first, UF_MIN(step, length - first));
    return unsupported;
}

// Gives the reason if that cannot be done.
static const char *lower_in_parts(partitioner *c, const uf_operation *operation)
{
    int slot;
    const uf_tensor *large = too_large(c->device, operation, &slot);
    const char *map = slot < 0 ? "0123" : follows(c->cut, slot);
    int dimension = large ? longest_cut(c->cut, large, map) : -1;
    if (dimension >= 0 && map[dimension] == 'i')
        return cut_table(c, operation, dimension);
    if (dimension >= 0)
        return cut_result(c, operation, map[dimension] - '0');
    uf_launch launch = uf_lower_whole(c->device, operation, c->lower, c->name);
    uf_launch_require(&launch, c->parts_left-- > 0, "it would take too many dispatches");
    if (!launch.unsupported)
        arrput(*c->launches, launch);
    return launch.unsupported;
}

static bool refuse(const uf_graph *graph, int32_t node, const char *reason, uf_error *error)
{
    uf_arena arena = {0};
    uf_operation operation = uf_operation_of(graph, node);
    const char *types = "";
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (operation.in[slot])
            types = uf_arena_printf(&arena, "%s%s ", types, operation.in[slot]->type.name);
    uf_error_set(error, UF_CANNOT_RUN, "the builtin engine cannot run %s, %sto %s: %s",
                 uf_tensor_label(&arena, graph, node), types, operation.out->type.name, reason);
    uf_arena_free(&arena);
    return false;
}

bool uf_lower_node(const uf_gpu_info *device, const uf_graph *graph, int32_t node,
                   uf_launch **launches, uf_error *error)
{
    enum { MOST_PARTS = 4096 };
    uf_operation operation = uf_operation_of(graph, node);
    char name[32];
    if (!uf_op_kernel_name(operation.node->op, name))
        return refuse(graph, node, "it has no kernel for this op", error);
    if (!uf_reference_supports(graph, node, error))
        return false;

    const rule *own = &rules[operation.node->op];
    partitioner c = {device, own->lower, own->cut, name, launches, MOST_PARTS};
    if (own->lower == uf_lower_copy && !uf_same_shape(operation.in[0], operation.out))
        c.cut = &whole;
    if (operation.node->op == UF_OP_MUL_MAT &&
        uf_is_fast_hadamard(operation.node, operation.in[1])) {
        c = (partitioner){device, uf_lower_fwht, &rows, "fwht_f32", launches, MOST_PARTS};
        operation.in[0] = NULL;
    }
    const char *unsupported = lower_in_parts(&c, &operation);
    return !unsupported || refuse(graph, node, unsupported, error);
}

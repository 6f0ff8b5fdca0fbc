// Why a fusion did not fire, in words.
#include "core/attribution/missed.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/report/report.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name, *heading;
} obstacles[] = {
    [UF_OBSTACLE_TYPE] = {"type", "a type limit"},
    [UF_OBSTACLE_SIZE] = {"size", "a size limit"},
    [UF_OBSTACLE_OPERAND] = {"operand", "a limit on the operation"},
    [UF_OBSTACLE_DEVICE] = {"device", "a device limit"},
    [UF_OBSTACLE_SECOND_USER] = {"second-user", "a second user"},
    [UF_OBSTACLE_OUTPUT_FLAG] = {"output-flag", "an output flag"},
    [UF_OBSTACLE_IN_PLACE] = {"in-place", "a result in place"},
    [UF_OBSTACLE_USE_COUNT] = {"use-count", "a wrong use count"},
    [UF_OBSTACLE_BETWEEN] = {"between", "a node in between"},
    [UF_OBSTACLE_SPLIT] = {"split", "a split"},
    [UF_OBSTACLE_TAKEN] = {"taken", "another fusion"},
    [UF_OBSTACLE_SWITCH] = {"switch", "a switch"},
    [UF_OBSTACLE_OVERLAP] = {"overlap", "blocked by an overlap"},
    [UF_OBSTACLE_VERSION] = {"version", "unknown"},
    [UF_OBSTACLE_UNKNOWN] = {"unknown", "unknown"},
};

static uf_obstacle first_obstacle(const uf_miss *miss)
{
    return miss->disabled_by ? UF_OBSTACLE_SWITCH : miss->obstacle;
}

const char *uf_miss_kind(const uf_miss *miss)
{
    return obstacles[first_obstacle(miss)].name;
}

const char *uf_miss_heading(const uf_miss *miss)
{
    return obstacles[first_obstacle(miss)].heading;
}

const char *uf_miss_ops(uf_arena *arena, const uf_graph *graph, const uf_miss *miss)
{
    const char *ops = "";
    for (int32_t k = 0; k < miss->count; k++)
        ops = uf_text_append(arena, ops, "+", graph->tensors[miss->nodes[k]].op_name);
    return ops;
}

static uint64_t hash_text(uint64_t key, const char *text)
{
    return text ? uf_hash_more(key, text, strlen(text)) : key;
}

uint64_t uf_miss_key(const uf_graph *graph, const uf_miss *miss)
{
    uint64_t key = hash_text(2 * miss->obstacle + miss->moved, miss->disabled_by);
    if (miss->tensor != UF_NO_TENSOR && miss->obstacle == UF_OBSTACLE_TYPE)
        key = hash_text(key, graph->tensors[miss->tensor].type.name);
    if (miss->tensor != UF_NO_TENSOR && !miss->needs)
        key = hash_text(key, graph->tensors[miss->tensor].op_name);
    if (miss->other != UF_NO_TENSOR && miss->obstacle == UF_OBSTACLE_SECOND_USER)
        key = hash_text(key, graph->tensors[miss->other].op_name);
    return hash_text(key, miss->needs);
}

// What a tensor has in place of what a kernel needs.
static const char *actual(uf_arena *arena, uf_obstacle obstacle, const uf_tensor *t)
{
    if (obstacle == UF_OBSTACLE_TYPE)
        return t->type.name;
    if (obstacle == UF_OBSTACLE_DEVICE)
        return uf_arena_printf(arena, "at offset %" PRIu64, t->offset);
    return uf_arena_printf(arena, "%s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]%s",
                           t->type.name, t->ne[0], t->ne[1], t->ne[2], t->ne[3],
                           uf_is_contiguous(t) ? "" : " and not contiguous");
}

static const char *second_user(uf_arena *arena, const uf_graph *graph, const uf_miss *miss,
                               const char *label)
{
    if (miss->other == UF_NO_TENSOR)
        return uf_arena_printf(arena, "%s is also used on another backend or outside this graph",
                               label);
    bool twice = false;
    for (int32_t k = 0; k < miss->count; k++)
        twice |= miss->nodes[k] == miss->other;
    return uf_arena_printf(arena, "%s is %s by %s", label, twice ? "used twice" : "also used",
                           uf_tensor_label(arena, graph, miss->other));
}

static const char *detail(uf_arena *arena, const uf_catalog *catalog, const uf_graph *graph,
                          const uf_miss *miss)
{
    int32_t tensor = miss->tensor;
    const char *label = tensor == UF_NO_TENSOR ? "" : uf_tensor_label(arena, graph, tensor);
    switch (miss->obstacle) {
    case UF_OBSTACLE_SECOND_USER:
        return second_user(arena, graph, miss, label);
    case UF_OBSTACLE_OUTPUT_FLAG:
        return uf_arena_printf(arena, "%s is marked as an output, so it has to be stored", label);
    case UF_OBSTACLE_IN_PLACE:
        return uf_arena_printf(arena, "%s is a view of another tensor's memory", label);
    case UF_OBSTACLE_USE_COUNT:
        return uf_arena_printf(arena, "ggml counts fewer uses of %s than it has", label);
    case UF_OBSTACLE_BETWEEN:
        return uf_arena_printf(arena, "%s stands between nodes that must be adjacent%s", label,
                               miss->moved ? ", and were until the graph optimiser ran" : "");
    case UF_OBSTACLE_SPLIT:
        return uf_arena_printf(arena,
                               "%s starts a new call of the backend, as it would after an eval "
                               "callback or for an input from another backend",
                               label);
    case UF_OBSTACLE_TAKEN:
        return uf_arena_printf(arena, "node %d already runs in one kernel with %s", miss->nodes[0],
                               label);
    case UF_OBSTACLE_OVERLAP:
        return uf_arena_printf(
            arena, "%s would overwrite %s in bytes %" PRIu64 " to %" PRIu64 " of buffer %" PRIu32,
            label, uf_tensor_label(arena, graph, miss->other), miss->bytes.offset,
            miss->bytes.offset + miss->bytes.size - 1, miss->bytes.buffer);
    case UF_OBSTACLE_VERSION:
        return uf_arena_printf(arena, "ggml %s may be too old for this fusion, which %s has",
                               catalog->build.version, miss->since);
    case UF_OBSTACLE_UNKNOWN:
        return "the nodes meet every condition that unfuse knows";
    default:
        return *label
                   ? uf_arena_printf(arena, "the kernel needs %s, but %s is %s", miss->needs, label,
                                     actual(arena, miss->obstacle, &graph->tensors[tensor]))
                   : uf_arena_printf(arena, "the kernel needs %s", miss->needs);
    }
}

const char *uf_miss_reason(uf_arena *arena, const uf_catalog *catalog, const uf_graph *graph,
                           const uf_miss *miss)
{
    const char *reason = "";
    if (miss->disabled_by)
        reason = uf_arena_printf(arena, "%s: %s is set%s", obstacles[UF_OBSTACLE_SWITCH].heading,
                                 miss->disabled_by, miss->obstacle ? "; also " : "");
    return miss->obstacle
               ? uf_arena_printf(arena, "%s%s: %s", reason, obstacles[miss->obstacle].heading,
                                 detail(arena, catalog, graph, miss))
               : reason;
}

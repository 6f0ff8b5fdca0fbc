// A finding in a few plain words, for where its whole message is too long.
#include "core/base/containers.h"
#include "core/report/report.h"

#include <string.h>

enum { MOST_OPS = 8 };

static bool is_leaf(const uf_named_node *node)
{
    return strcmp(node->op, "NONE") == 0;
}

static const char *label(uf_arena *arena, const uf_named_node *node)
{
    if (!*node->name)
        return is_leaf(node) ? "an input" : node->op;
    return is_leaf(node) ? uf_arena_printf(arena, "'%s'", node->name)
                         : uf_arena_printf(arena, "%s '%s'", node->op, node->name);
}

// Leaves are named only by a finding that has no node.
static size_t count_nodes(const uf_finding *finding)
{
    size_t count = arrlenu(finding->nodes);
    while (count > 1 && is_leaf(&finding->nodes[count - 1]))
        count--;
    return count;
}

static const char *subject(uf_arena *arena, const uf_finding *finding, const char *otherwise)
{
    size_t count = count_nodes(finding);
    if (count <= 1)
        return count ? label(arena, finding->nodes) : otherwise;
    if (count > MOST_OPS)
        return uf_arena_printf(arena, "the group that ends in %s",
                               label(arena, &finding->nodes[count - 1]));
    const char *ops = finding->nodes[0].op;
    for (size_t i = 1; i < count; i++)
        ops = uf_arena_printf(arena, "%s+%s", ops, finding->nodes[i].op);
    return ops;
}

const char *uf_finding_title(uf_arena *arena, const uf_finding *finding)
{
    if (finding->title && *finding->title)
        return finding->title;
    size_t count = count_nodes(finding);
    const char *who = subject(arena, finding, "a graph");
    const char *first = count ? label(arena, finding->nodes) : who;
    const char *last = count ? label(arena, &finding->nodes[count - 1]) : who;
    const char *fused = count > 1 && count <= MOST_OPS ? "the fused " : "";
    switch (finding->kind) {
    case UF_FUSION_OVERLAP:
        return uf_arena_printf(arena, "%s%s overwrites an input that it still needs", fused, who);
    case UF_STALE_READ:
        return uf_arena_printf(arena, "%s reads stale data", last);
    case UF_DOUBLE_RUN:
        return uf_arena_printf(arena, "%s runs twice", last);
    case UF_REORDER:
        return count > 1 ? uf_arena_printf(arena, "%s is wrongly moved ahead of %s", first, last)
                         : uf_arena_printf(arena, "%s runs out of order", who);
    case UF_MISSING_BARRIER:
        return count > 1 ? uf_arena_printf(arena, "no barrier separates %s from %s", first, last)
                         : uf_arena_printf(arena, "%s lacks a barrier", who);
    case UF_HOST_RACE:
        return "the CPU touches memory that the GPU may still be using";
    case UF_OUT_OF_BOUNDS:
        return uf_arena_printf(arena, "%s touches memory out of bounds", who);
    case UF_FUSION_MISMATCH:
    case UF_KERNEL_MISMATCH:
        return uf_arena_printf(arena, "%s%s gives a wrong result", fused, who);
    case UF_NONDETERMINISTIC:
        return uf_arena_printf(arena, "%s gives another result on each run", who);
    case UF_CRASH:
        if (!count && finding->component == UF_IN_SCHEDULER)
            return "the scheduler crashes";
        if (!count && finding->component == UF_IN_ALLOCATOR)
            return "the allocator crashes";
        return uf_arena_printf(arena, "ggml crashes while it runs %s", who);
    case UF_VALIDATION:
        return uf_arena_printf(arena, "%s breaks a rule of Vulkan",
                               subject(arena, finding, "the backend"));
    case UF_SLOWDOWN:
        return uf_arena_printf(arena, "%s runs slower", subject(arena, finding, "the trace"));
    case UF_NON_FINITE:
        return uf_arena_printf(arena, "NaN or infinity first appears in %s", who);
    case UF_KIND_COUNT:
        break;
    }
    return finding->message;
}

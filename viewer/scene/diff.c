#include "viewer/scene/diff.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

static bool take_point(vw_diff *diff, const json_t *item, const uf_step *step)
{
    uint64_t nodes = (uint64_t)step->graph->node_count, node = uf_json_count_in(item, "index");
    uint64_t first = uf_json_count_in(item, "first"), count = uf_json_count_in(item, "count");
    if (node >= nodes || first > node || count > nodes - first || first + count <= node ||
        strcmp(uf_json_text_in(item, "op"), step->graph->tensors[node].op_name) != 0)
        return false;
    vw_diff_point point = {step->number,
                           (int32_t)first,
                           (int32_t)count,
                           (int32_t)node,
                           json_number_value(json_object_get(item, "accumulated")),
                           json_number_value(json_object_get(item, "isolated")),
                           json_is_true(json_object_get(item, "other_indices"))};
    arrput(diff->points, point);
    return true;
}

static bool take_points(vw_diff *diff, const json_t *list, uf_trace *trace, uf_error *error)
{
    uf_step step = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        uint64_t graph = uf_json_count_in(item, "graph"), index;
        ok =
            ((step.graph && step.number == graph) || (uf_trace_find(trace, graph, &index, error) &&
                                                      uf_trace_step(trace, index, &step, error))) &&
            (take_point(diff, item, &step) ||
             uf_fail(error, UF_BAD_INPUT,
                     "it names nodes that graph %" PRIu64 " of this trace does not have", graph));
    }
    uf_step_free(&step);
    return ok;
}

bool vw_diff_read(vw_diff *diff, const json_t *root, uf_trace *trace, uf_error *error)
{
    const json_t *parting = json_object_get(root, "first_difference");
    const json_t *node = json_object_get(parting, "node");
    const char *outputs = uf_json_text_in(root, "outputs");
    if (!parting)
        return true;
    diff->conclusion = uf_text_clean(&diff->arena, uf_json_text_in(root, "conclusion"));
    diff->faulty =
        strcmp(outputs, "differs") == 0 || json_array_size(json_object_get(root, "findings"));
    diff->graph = uf_json_count_in(parting, "graph");
    diff->node = json_is_object(node) ? (int32_t)(uf_json_count_in(node, "index") & INT32_MAX) : -1;
    if (!take_points(diff, json_object_get(root, "node_errors"), trace, error)) {
        vw_diff_free(diff);
        return false;
    }
    const vw_diff_point *points;
    if (diff->points && diff->node < 0 && !vw_diff_points(diff, diff->graph, &points))
        diff->graph = diff->points->graph;
    return true;
}

void vw_diff_free(vw_diff *diff)
{
    arrfree(diff->points);
    uf_arena_free(&diff->arena);
    *diff = (vw_diff){0};
}

size_t vw_diff_points(const vw_diff *diff, uint64_t graph, const vw_diff_point **points)
{
    size_t first = 0, end, count = arrlenu(diff->points);
    while (first < count && diff->points[first].graph != graph)
        first++;
    for (end = first; end < count && diff->points[end].graph == graph;)
        end++;
    *points = end > first ? &diff->points[first] : NULL;
    return end - first;
}

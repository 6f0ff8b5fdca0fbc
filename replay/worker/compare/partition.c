#include "replay/worker/compare/partition.h"

#include "core/base/containers.h"
#include "core/report/report.h"

enum { LONGEST_CHAIN = 12 };

uf_readers uf_list_readers(uf_arena *arena, const uf_graph *graph)
{
    size_t count = (size_t)graph->tensor_count;
    uf_readers list = {graph, UF_NEW(arena, int32_t, count + 2),
                       UF_NEW(arena, int32_t, (size_t)graph->node_count * UF_MAX_SOURCES)};
    for (int pass = 0; pass < 2; pass++) {
        for (int32_t node = 0; node < graph->node_count; node++) {
            for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
                int32_t source = graph->tensors[node].src[slot];
                if (source != UF_NO_TENSOR && pass == 0)
                    list.start[source + 2]++;
                else if (source != UF_NO_TENSOR)
                    list.readers[list.start[source + 1]++] = node;
            }
        }
        for (size_t i = 2; pass == 0 && i < count + 2; i++)
            list.start[i] += list.start[i - 1];
    }
    return list;
}

// The last node of the chain that starts at `node`.
static int32_t chain_end(const uf_readers *readers, int32_t node, int32_t end)
{
    const uf_tensor *tensors = readers->graph->tensors;
    int32_t last = node;
    for (int length = 1; length < LONGEST_CHAIN; node++) {
        int32_t at = readers->start[node];
        if (node + 1 >= end || tensors[node].uses != 1 || readers->start[node + 1] != at + 1 ||
            readers->readers[at] != node + 1 || (tensors[node].flags & UF_FLAG_OUTPUT))
            break;
        if (uf_does_work(&tensors[node + 1])) {
            last = node + 1;
            length++;
        }
    }
    return last;
}

static const uf_group *group_of(const uf_observation *seen, int32_t node)
{
    int32_t group = seen->attribution ? seen->attribution->group_of[node] : UF_NO_GROUP;
    return group == UF_NO_GROUP ? NULL : &seen->attribution->groups[group];
}

// The last node that cannot be run apart from `node`.
static int32_t group_end(const uf_observation *seen, int32_t node, int32_t end)
{
    const uf_attribution *attribution = seen->attribution;
    int32_t last = node;
    for (; node <= last && node < end; node++) {
        const uf_group *group = group_of(seen, node);
        if (!group)
            continue;
        last = UF_MAX(last, group->nodes[group->node_count - 1]);
        if (group->feeds_next && group + 1 < attribution->groups + attribution->group_count)
            last = UF_MAX(last, group[1].nodes[0]);
    }
    return UF_MIN(last, end - 1);
}

static const char *kernel_of(const uf_observation *seen, int32_t node)
{
    const uf_group *group = group_of(seen, node);
    if (!group || group->main_command < 0)
        return "";
    const uf_pipeline *pipeline =
        uf_find_pipeline(seen->catalog, seen->step->commands[group->main_command].pipeline);
    return pipeline ? pipeline->name : "";
}

uf_group_span *uf_partition_split(const uf_readers *readers, const uf_slice *split,
                                  const uf_observation *seen)
{
    const uf_tensor *tensors = split->graph->tensors;
    const uf_backend *backend =
        seen->attribution && split->count
            ? uf_find_backend(seen->catalog, seen->attribution->backend_of[split->first])
            : NULL;
    uf_group_span *spans = NULL;
    for (int32_t node = split->first, end = node + split->count; node < end; node++) {
        if (!uf_does_work(&tensors[node]))
            continue;
        bool guessed = !backend || !backend->observed;
        int32_t last = guessed ? chain_end(readers, node, end) : group_end(seen, node, end);
        uf_group_span span = {node, last - node + 1, 0, "", guessed};
        for (int32_t i = node; i <= last; i++) {
            span.working += uf_does_work(&tensors[i]);
            span.kernel = *kernel_of(seen, i) ? kernel_of(seen, i) : span.kernel;
        }
        arrput(spans, span);
        node = last;
    }
    return spans;
}

char *uf_group_span_label(uf_arena *arena, const uf_graph *graph, const uf_group_span *span)
{
    int32_t last = span->first + span->count - 1;
    const char *ops = uf_join_ops(arena, graph, span->first, span->count);
    const char *nodes = span->count == 1 ? uf_tensor_label(arena, graph, last)
                                         : uf_arena_printf(arena, "fused %s (nodes %d to %d)", ops,
                                                           span->first, last);
    return uf_arena_printf(arena, "%s%s%s", nodes, *span->kernel ? " in kernel " : "",
                           span->kernel);
}

// Whether something after node `end` needs this tensor itself. Its views go on `pending`.
static bool is_read_later(const uf_readers *readers, int32_t index, int32_t end, int32_t **pending)
{
    const uf_tensor *tensors = readers->graph->tensors;
    int32_t seen = 0, others = 0;
    bool later = false;
    for (int32_t at = readers->start[index]; at < readers->start[index + 1]; at++, seen++) {
        int32_t reader = readers->readers[at];
        others += reader != index; // a cast names itself
        if (uf_is_view(&tensors[reader]) && reader > index && tensors[reader].src[0] == index)
            arrput(*pending, reader);
        else
            later = later || reader >= end;
    }
    // A use that no node accounts for is a reader on another backend, which got a copy.
    return later || others == 0 || tensors[index].uses > seen ||
           (tensors[index].flags & UF_FLAG_OUTPUT);
}

int32_t *uf_live_outputs(const uf_readers *readers, int32_t first, int32_t count)
{
    const uf_graph *graph = readers->graph;
    int32_t *outputs = NULL, *pending = NULL, end = first + count;
    for (int32_t node = first; node < end; node++) {
        if (!uf_does_work(&graph->tensors[node]))
            continue;
        int32_t owner = uf_owner(graph, node);
        if (owner < first || owner >= end || !uf_does_work(&graph->tensors[owner])) {
            arrput(outputs, node);
            continue;
        }
        uf_range written = uf_tensor_range(&graph->tensors[node]);
        for (arrput(pending, node); arrlenu(pending);) {
            int32_t index = arrpop(pending);
            size_t waiting = arrlenu(pending);
            uf_range range = uf_tensor_range(&graph->tensors[index]);
            if (range.size == 0 || !uf_range_holds(written, range) ||
                uf_owner(graph, index) != owner || !is_read_later(readers, index, end, &pending))
                continue;
            arrput(outputs, index);
            while (arrlenu(pending) > waiting)
                (void)arrpop(pending);
        }
    }
    arrfree(pending);
    return outputs;
}

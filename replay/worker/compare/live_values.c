#include "replay/worker/compare/live_values.h"

#include "core/base/containers.h"
#include "core/graph/bulk.h"

// Caches can take gigabytes. What does not fit goes unwatched.
#define BUDGET ((uint64_t)128 << 20)

uf_live_values uf_live_values_make(const uf_slice *split, const int32_t *outputs)
{
    const uf_graph *graph = split->graph;
    uf_live_values live = {graph,
                           .last_use = uf_alloc((size_t)graph->tensor_count, sizeof(int32_t))};
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(node); slot++)
            if (node->src[slot] != UF_NO_TENSOR)
                live.last_use[uf_owner(graph, node->src[slot])] = i;
    }
    for (size_t i = 0; i < arrlenu(outputs); i++)
        live.last_use[uf_owner(graph, outputs[i])] = INT32_MAX;
    return live;
}

void uf_live_values_free(uf_live_values *live)
{
    for (size_t i = 0; i < arrlenu(live->kept); i++)
        free(live->kept[i].bytes);
    arrfree(live->kept);
    free(live->clobbered.bytes);
    free(live->last_use);
}

static bool is_needed(const uf_live_values *live, int32_t tensor, int32_t from)
{
    return live->last_use[uf_owner(live->graph, tensor)] >= from;
}

bool uf_live_values_wants(const uf_live_values *live, int32_t tensor, int32_t since)
{
    uf_range range = uf_tensor_range(&live->graph->tensors[tensor]);
    for (size_t i = 0; i < arrlenu(live->kept); i++)
        if (uf_range_holds(live->kept[i].range, range))
            return false;
    return range.size && range.size <= BUDGET - live->size && is_needed(live, tensor, since);
}

void uf_live_values_keep(uf_live_values *live, int32_t tensor, int32_t since, const uint8_t *bytes)
{
    if (!uf_live_values_wants(live, tensor, since))
        return;
    uf_range range = uf_tensor_range(&live->graph->tensors[tensor]);
    uf_saved_value kept = {tensor, since, .range = range, .bytes = uf_realloc(NULL, range.size)};
    uf_bulk_copy(kept.bytes, bytes, range.size);
    arrput(live->kept, kept);
    live->size += range.size;
}

static uf_saved_value take_out(uf_live_values *live, size_t index)
{
    uf_saved_value kept = live->kept[index];
    arrdelswap(live->kept, index);
    live->size -= kept.range.size;
    return kept;
}

void uf_live_values_release(uf_live_values *live, const uf_slice *group)
{
    for (size_t i = arrlenu(live->kept); i-- > 0;)
        if (!is_needed(live, live->kept[i].tensor, group->first + group->count) ||
            uf_slice_writes(group, live->kept[i].range))
            free(take_out(live, i).bytes);
}

void uf_live_values_verify(uf_live_values *live, int32_t owner, int32_t now, uf_range range,
                           const uint8_t *bytes)
{
    for (size_t i = 0; !live->clobbered.bytes && i < arrlenu(live->kept); i++) {
        const uf_saved_value *kept = &live->kept[i];
        if (uf_owner(live->graph, kept->tensor) != owner || !uf_ranges_meet(kept->range, range))
            continue;
        uint64_t start = UF_MAX(kept->range.offset, range.offset);
        uint64_t end = UF_MIN(kept->range.offset + kept->range.size, range.offset + range.size);
        if (!uf_bulk_equal(kept->bytes + (start - kept->range.offset),
                           bytes + (start - range.offset), end - start)) {
            live->clobbered = take_out(live, i);
            live->clobbered.until = now;
        }
    }
}

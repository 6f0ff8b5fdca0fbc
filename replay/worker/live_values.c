#include "replay/worker/live_values.h"

#include "core/base/containers.h"

#include <string.h>

// Caches can take gigabytes. What does not fit goes unwatched.
#define BUDGET ((uint64_t)128 << 20)

uf_live_values uf_live_values_make(const uf_slice *split, const int32_t *outputs)
{
    const uf_graph *graph = split->graph;
    uf_live_values custody = {graph,
                              .last_use = uf_alloc((size_t)graph->tensor_count, sizeof(int32_t))};
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(node); slot++)
            if (node->src[slot] != UF_NO_TENSOR)
                custody.last_use[uf_owner(graph, node->src[slot])] = i;
    }
    for (size_t i = 0; i < arrlenu(outputs); i++)
        custody.last_use[uf_owner(graph, outputs[i])] = INT32_MAX;
    return custody;
}

void uf_live_values_free(uf_live_values *custody)
{
    for (size_t i = 0; i < arrlenu(custody->kept); i++)
        free(custody->kept[i].bytes);
    arrfree(custody->kept);
    free(custody->harmed.bytes);
    free(custody->last_use);
}

static bool is_needed(const uf_live_values *custody, int32_t tensor, int32_t from)
{
    return custody->last_use[uf_owner(custody->graph, tensor)] >= from;
}

bool uf_live_values_wants(const uf_live_values *custody, int32_t tensor, int32_t since)
{
    uf_range range = uf_tensor_range(&custody->graph->tensors[tensor]);
    for (size_t i = 0; i < arrlenu(custody->kept); i++)
        if (uf_range_holds(custody->kept[i].range, range))
            return false;
    return range.size && range.size <= BUDGET - custody->size && is_needed(custody, tensor, since);
}

void uf_live_values_keep(uf_live_values *custody, int32_t tensor, int32_t since,
                         const uint8_t *bytes)
{
    if (!uf_live_values_wants(custody, tensor, since))
        return;
    uf_range range = uf_tensor_range(&custody->graph->tensors[tensor]);
    uf_kept kept = {tensor, since, .range = range, .bytes = uf_realloc(NULL, range.size)};
    memcpy(kept.bytes, bytes, range.size);
    arrput(custody->kept, kept);
    custody->size += range.size;
}

static uf_kept take_out(uf_live_values *custody, size_t index)
{
    uf_kept kept = custody->kept[index];
    arrdelswap(custody->kept, index);
    custody->size -= kept.range.size;
    return kept;
}

void uf_live_values_release(uf_live_values *custody, const uf_slice *unit)
{
    for (size_t i = arrlenu(custody->kept); i-- > 0;)
        if (!is_needed(custody, custody->kept[i].tensor, unit->first + unit->count) ||
            uf_slice_writes(unit, custody->kept[i].range))
            free(take_out(custody, i).bytes);
}

void uf_live_values_inspect(uf_live_values *custody, int32_t owner, int32_t now, uf_range range,
                            const uint8_t *bytes)
{
    for (size_t i = 0; !custody->harmed.bytes && i < arrlenu(custody->kept); i++) {
        const uf_kept *kept = &custody->kept[i];
        if (uf_owner(custody->graph, kept->tensor) != owner || !uf_ranges_meet(kept->range, range))
            continue;
        uint64_t start = UF_MAX(kept->range.offset, range.offset);
        uint64_t end = UF_MIN(kept->range.offset + kept->range.size, range.offset + range.size);
        if (memcmp(kept->bytes + (start - kept->range.offset), bytes + (start - range.offset),
                   end - start) != 0) {
            custody->harmed = take_out(custody, i);
            custody->harmed.until = now;
        }
    }
}

#include "core/memory/rows.h"

#include "core/base/containers.h"
#include "core/memory/spans.h"

#include <string.h>

enum { MAX_INDEX_BYTES = 1 << 24 };

// The last transfer into `value` before transfer number `end`, or NULL.
static const uf_transfer *filler(const uf_indices *indices, int32_t value, int32_t end)
{
    for (int32_t t = end - 1; t >= 0 && value != UF_NO_VALUE && --*indices->budget >= 0; t--)
        if (indices->memory->transfers[t].target_value == value)
            return &indices->memory->transfers[t];
    return NULL;
}

static const uint8_t *stored_bytes(const uf_indices *indices, const uf_event *write, uint64_t skip,
                                   uf_arena *arena)
{
    if (write->data.kind != UF_BYTES_STORED)
        return NULL;
    if (write->data.bytes)
        return (const uint8_t *)write->data.bytes + skip;
    uf_blob blob = write->data.blob;
    if (!indices->trace || blob.size != write->range.size || blob.size > MAX_INDEX_BYTES)
        return NULL;
    *indices->budget -= (int64_t)blob.size / 8;
    uint8_t *bytes = uf_arena_alloc(arena, 1, blob.size);
    return uf_trace_read_blob(indices->trace, blob, bytes, &(uf_error){0}) ? bytes + skip : NULL;
}

// The bytes of a tensor that the host wrote, there or in the tensor that it is a copy of.
static const uint8_t *host_bytes(const uf_indices *indices, int32_t tensor, uf_arena *arena)
{
    const uf_memory *memory = indices->memory;
    uf_range range = uf_tensor_range(&memory->step->graph->tensors[tensor]);
    const uf_transfer *transfer = filler(indices, memory->value_of[tensor], memory->transfer_count);
    while (transfer && uf_range_holds(transfer->target, range)) {
        const uf_event *event = &indices->step->events[transfer->event];
        uint64_t skip = range.offset - transfer->target.offset;
        if (event->kind == UF_EVENT_WRITE)
            return stored_bytes(indices, event, skip, arena);
        range = (uf_range){transfer->source.buffer, transfer->source.offset + skip, range.size};
        transfer = filler(indices, transfer->source_value, (int32_t)(transfer - memory->transfers));
    }
    return NULL;
}

static uint64_t index_at(const uf_tensor *ids, const uint8_t *bytes, const uint64_t at[3])
{
    for (int d = 0; d < 3; d++)
        bytes += at[d] % (uint64_t)ids->ne[d] * ids->nb[d];
    int64_t wide = 0;
    int32_t narrow = 0;
    memcpy(ids->type.id == UF_TYPE_I64 ? (void *)&wide : &narrow, bytes, ids->type.size);
    return (uint64_t)(wide + narrow);
}

static bool list_rows(const uf_indices *indices, const uf_access *access, uf_spans *rows,
                      uf_arena *arena)
{
    const uf_graph *graph = indices->memory->step->graph;
    const uf_tensor *node = &graph->tensors[access->node];
    const uf_tensor *table = &graph->tensors[access->tensor], *ids = uf_source(graph, node, 1);
    const uf_tensor *from = access->write ? uf_source(graph, node, 0) : node; // a row per index
    if (!from || !ids || (ids->type.id != UF_TYPE_I64 && ids->type.id != UF_TYPE_I32) ||
        !uf_elements(ids) || from->ne[2] > table->ne[2] || from->ne[3] > table->ne[3] ||
        *indices->budget < 0 || uf_rows(from) > (uint64_t)*indices->budget)
        return false;
    const uint8_t *bytes = host_bytes(indices, node->src[1], arena);
    uf_tensor row = *table;
    row.ne[1] = row.ne[2] = row.ne[3] = 1;
    *indices->budget -= (int64_t)uf_rows(from);
    for (uint64_t r = 0, count = (uint64_t)from->ne[1]; bytes && r < uf_rows(from); r++) {
        uint64_t at[3] = {r % count, r / count % (uint64_t)from->ne[2],
                          r / count / (uint64_t)from->ne[2]};
        uint64_t index = index_at(ids, bytes, at);
        if (index >= (uint64_t)table->ne[1])
            return false;
        row.offset =
            table->offset + index * table->nb[1] + at[1] * table->nb[2] + at[2] * table->nb[3];
        uf_spans_add(rows, uf_tensor_range(&row));
    }
    return bytes != NULL;
}

static void widen(uf_common_bytes *total, uf_common_bytes more)
{
    if (!more.bytes)
        return;
    uint64_t start = more.span.offset, end = start + more.span.size;
    if (total->bytes) {
        start = UF_MIN(start, total->span.offset);
        end = UF_MAX(end, total->span.offset + total->span.size);
    }
    total->bytes += more.bytes;
    total->span = (uf_range){more.span.buffer, start, end - start};
}

static uf_common_bytes rows_share(const uf_indices *indices, const uf_spans *rows,
                                  uf_access_bytes other, uf_spans *other_rows)
{
    uf_common_bytes total = {0};
    for (int32_t r = 0; r < arrlen(rows->ranges) && *indices->budget >= 0; r++) {
        uf_footprint row = uf_footprint_of_range(rows->ranges[r]), part = *other.bytes;
        if (other_rows) {
            uf_span_search search =
                uf_spans_search(other_rows, 0, rows->ranges[r], indices->budget);
            int32_t entry;
            if (!other_rows->ranges || !uf_spans_next(&search, &entry))
                continue;
            part = uf_footprint_of_range(other_rows->ranges[entry]);
        }
        widen(&total, uf_shared_bytes(indices->budget, &row, &part));
    }
    return total;
}

// Fills `rows` for a side that goes by indices that are in the trace.
static bool has_rows(const uf_indices *indices, uf_access_bytes side, uf_spans *rows,
                     uf_arena *arena)
{
    return side.access && (side.access->partial || side.access->picks) &&
           list_rows(indices, side.access, rows, arena);
}

static bool is_partial(uf_access_bytes side)
{
    return side.access && side.access->partial;
}

uf_certainty uf_resolve_overlap(const uf_indices *indices, uf_access_bytes a, uf_access_bytes b,
                                uf_common_bytes *shared)
{
    uf_certainty certainty =
        uf_overlap_is_certain(a.access, b.access, *shared) ? UF_CERTAIN : UF_POSSIBLE;
    if (!indices->step || shared->estimated)
        return certainty;
    uf_arena arena = {0};
    uf_spans rows[2] = {0};
    bool has_a = has_rows(indices, a, &rows[0], &arena);
    bool has_b = has_rows(indices, b, &rows[1], &arena);
    if (has_a || has_b) {
        uf_common_bytes exact = has_a ? rows_share(indices, &rows[0], b, has_b ? &rows[1] : NULL)
                                      : rows_share(indices, &rows[1], a, NULL);
        bool settled = (has_a || !is_partial(a)) && (has_b || !is_partial(b));
        if (*indices->budget >= 0 && (settled || !exact.bytes))
            certainty = exact.bytes ? UF_CERTAIN : UF_DISJOINT;
        if (*indices->budget >= 0 && settled && exact.bytes)
            *shared = exact;
    }
    uf_arena_free(&arena);
    uf_spans_free(&rows[0]);
    uf_spans_free(&rows[1]);
    return certainty;
}

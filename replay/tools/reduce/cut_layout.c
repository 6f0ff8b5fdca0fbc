#include "replay/tools/reduce/cutter.h"

// Gaps below the first size stay. Larger ones shrink by multiples of the second, so that every
// alignment holds.
enum { SMALL_GAP = 16 << 20, GRAIN = 64 << 10 };

typedef struct gap {
    uint64_t offset, size;
} gap;

typedef struct packer {
    uf_excerpt *excerpt;
    uf_buffer *buffer;
    uint64_t recorded_size;
    uf_range *used; // an stb_ds array, as is the next
    gap *gaps;      // to be closed, ascending
    bool named;     // by anything, whether or not its extent is known
} packer;

typedef void range_visitor(packer *p, uf_range *range, bool binding);

static void visit_cut(packer *p, uf_cut *cut, range_visitor *visit)
{
    for (int32_t i = 0; i < cut->graph.tensor_count; i++) {
        uf_range range = uf_tensor_range(&cut->graph.tensors[i]);
        range.size += UF_MIN(uf_spare_bytes(&cut->graph, &cut->graph.tensors[i]),
                             p->buffer->size - UF_MIN(range.offset + range.size, p->buffer->size));
        visit(p, &range, false);
        cut->graph.tensors[i].offset = range.offset;
    }
    for (int32_t i = 0; i < cut->step.event_count; i++) {
        visit(p, &cut->step.events[i].range, cut->step.events[i].kind == UF_EVENT_FREE);
        visit(p, &cut->step.events[i].other, false);
    }
    for (int32_t i = 0; i < cut->step.command_count; i++) {
        const uf_command *command = &cut->step.commands[i];
        // The part's commands have ranges of their own.
        for (uint32_t k = 0; k < command->range_count; k++)
            visit(p, (uf_range *)&command->ranges[k],
                  command->kind == UF_COMMAND_DISPATCH || command->kind == UF_COMMAND_BARRIER);
    }
}

static void visit_ranges(packer *p, range_visitor *visit)
{
    for (size_t i = 0; i < p->excerpt->count; i++)
        visit_cut(p, &p->excerpt->cuts[i], visit);
}

static void collect(packer *p, uf_range *range, bool binding)
{
    if (range->buffer != p->buffer->id)
        return;
    p->named = true;
    if (!binding)
        arrput(p->used, *range);
}

static void shift(packer *p, uf_range *range, bool binding)
{
    if (range->buffer != p->buffer->id)
        return;
    bool open = range->offset + range->size >= p->recorded_size;
    for (ptrdiff_t i = arrlen(p->gaps) - 1; i >= 0; i--)
        if (range->offset > p->gaps[i].offset)
            range->offset -= UF_MIN(p->gaps[i].size, range->offset - p->gaps[i].offset);
    if (!binding || p->buffer->size == 0)
        return;
    // A dummy binding may lie where nothing is left.
    if (range->offset >= p->buffer->size)
        range->offset = 0;
    if (open || range->size > p->buffer->size - range->offset)
        range->size = UF_MIN(p->buffer->size - range->offset, UF_MAX(range->size, (uint64_t)GRAIN));
}

static int by_offset(const void *left, const void *right)
{
    const uf_range *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void pack_buffer(packer *p)
{
    qsort(p->used, arrlenu(p->used), sizeof *p->used, by_offset);
    uint64_t end = 0, closed = 0;
    for (size_t i = 0; i < arrlenu(p->used); i++) {
        uint64_t start = (end + GRAIN - 1) / GRAIN * GRAIN;
        if (p->used[i].offset >= start + SMALL_GAP) {
            arrput(p->gaps, ((gap){start, (p->used[i].offset - start) / GRAIN * GRAIN - GRAIN}));
            closed += arrlast(p->gaps).size;
        }
        end = UF_MAX(end, p->used[i].offset + p->used[i].size);
    }
    if (end > p->buffer->size)
        return;
    p->buffer->size = UF_MIN(p->buffer->size, (end / GRAIN + 2) * GRAIN) - closed;
    visit_ranges(p, shift);
}

static void keep_buffers(uf_excerpt *excerpt, const uf_catalog *whole, uf_buffer *buffers,
                         bool pack)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < whole->buffer_count; i++) {
        packer p = {excerpt, &buffers[i], .recorded_size = whole->buffers[i].size};
        visit_ranges(&p, collect);
        // How much scratch a kernel needs is not recorded.
        if (pack && p.used && !p.buffer->scratch)
            pack_buffer(&p);
        if (p.named)
            buffers[count++] = buffers[i];
        arrfree(p.used);
        arrfree(p.gaps);
    }
    excerpt->catalog.buffers = buffers;
    excerpt->catalog.buffer_count = count;
}

static bool is_dispatched(const uf_excerpt *excerpt, uint32_t pipeline)
{
    for (const uf_cut *cut = excerpt->cuts; cut < excerpt->cuts + excerpt->count; cut++)
        for (int32_t i = 0; i < cut->step.command_count; i++)
            if (cut->step.commands[i].pipeline == pipeline)
                return true;
    return false;
}

static void keep_pipelines(uf_excerpt *excerpt, const uf_catalog *whole)
{
    uf_pipeline *pipelines = UF_NEW(&excerpt->arena, uf_pipeline, whole->pipeline_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < whole->pipeline_count; i++)
        if (is_dispatched(excerpt, whole->pipelines[i].id))
            pipelines[count++] = whole->pipelines[i];
    excerpt->catalog.pipelines = pipelines;
    excerpt->catalog.pipeline_count = count;
}

void uf_cut_layout(uf_excerpt *excerpt, const uf_catalog *whole, uf_buffer *buffers, bool pack)
{
    excerpt->catalog = *whole;
    excerpt->catalog.model_count = excerpt->catalog.remark_count = 0;
    keep_buffers(excerpt, whole, buffers, pack);
    keep_pipelines(excerpt, whole);
}

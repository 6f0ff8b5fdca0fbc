#include "replay/reduce/cutter.h"

// Gaps below the first size stay. Larger ones shrink by multiples of the second, so that every
// alignment holds.
enum { SMALL_GAP = 16 << 20, GRAIN = 64 << 10 };

typedef struct gap {
    uint64_t offset, size;
} gap;

typedef struct packer {
    uf_cut *cut;
    uf_buffer *buffer;
    uint64_t recorded_size;
    uf_range *used; // an stb_ds array, as is the next
    gap *gaps;      // to be closed, ascending
    bool named;     // by anything, whether or not its extent is known
} packer;

typedef void range_visitor(packer *p, uf_range *range, bool binding);

static void visit_ranges(packer *p, range_visitor *visit)
{
    uf_cut *cut = p->cut;
    for (int32_t i = 0; i < cut->graph.tensor_count; i++) {
        uf_range range = uf_tensor_range(&cut->graph.tensors[i]);
        visit(p, &range, false);
        cut->graph.tensors[i].offset = range.offset;
    }
    for (int32_t i = 0; i < cut->step.event_count; i++) {
        visit(p, &cut->step.events[i].range, false);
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

static void pack(packer *p)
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

static void keep_buffers(uf_cutter *c)
{
    const uf_catalog *whole = c->selection->catalog;
    uf_cut *cut = c->cut;
    uint32_t count = 0;
    for (uint32_t i = 0; i < whole->buffer_count; i++) {
        packer p = {cut, &c->buffers[i], .recorded_size = whole->buffers[i].size};
        visit_ranges(&p, collect);
        // How much scratch a kernel needs is not recorded.
        if (c->selection->pack && p.used && !p.buffer->scratch)
            pack(&p);
        if (p.named)
            c->buffers[count++] = c->buffers[i];
        arrfree(p.used);
        arrfree(p.gaps);
    }
    cut->catalog.buffers = c->buffers;
    cut->catalog.buffer_count = count;
}

static void allocate_buffers(uf_cut *cut)
{
    size_t count = 2 * (size_t)cut->catalog.buffer_count;
    if (count)
        arrinsn(cut->step.events, 0, count);
    for (size_t i = 0; i < count; i++) {
        const uf_buffer *buffer = &cut->catalog.buffers[i / 2];
        cut->step.events[i] = (uf_event){i % 2 ? UF_EVENT_USAGE : UF_EVENT_ALLOC,
                                         .range = {buffer->id, 0, buffer->size},
                                         .usage = i % 2 ? buffer->usage : UF_USAGE_ANY};
    }
    cut->step.event_count += (int32_t)count;
    for (size_t i = 0; i < arrlenu(cut->feeds); i++)
        cut->feeds[i].event += (int32_t)count;
}

static void keep_pipelines(uf_cut *cut, const uf_catalog *whole)
{
    uf_pipeline *pipelines = UF_NEW(&cut->arena, uf_pipeline, whole->pipeline_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < whole->pipeline_count; i++) {
        int32_t user = 0;
        while (user < cut->step.command_count &&
               cut->step.commands[user].pipeline != whole->pipelines[i].id)
            user++;
        if (user < cut->step.command_count)
            pipelines[count++] = whole->pipelines[i];
    }
    cut->catalog.pipelines = pipelines;
    cut->catalog.pipeline_count = count;
}

void uf_cut_layout(uf_cutter *cutter)
{
    uf_cut *cut = cutter->cut;
    cut->catalog = *cutter->selection->catalog;
    cut->catalog.model_count = cut->catalog.remark_count = 0;
    keep_buffers(cutter);
    allocate_buffers(cut);
    keep_pipelines(cut, cutter->selection->catalog);
}

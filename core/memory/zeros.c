#include "core/memory/zeros.h"

#include "core/base/containers.h"

// Forgetting a range can only turn a note into the finding that it would otherwise be.
enum { MAX_RANGES = 256 };

static void add(uf_range **zeros, uf_range range)
{
    if (range.size && arrlen(*zeros) < MAX_RANGES)
        arrput(*zeros, range);
}

static void subtract(uf_range **zeros, uf_range written)
{
    uint64_t end = written.offset + written.size;
    for (ptrdiff_t i = arrlen(*zeros) - 1; i >= 0; i--) {
        uf_range old = (*zeros)[i];
        if (!uf_ranges_meet(old, written))
            continue;
        arrdelswap(*zeros, i);
        if (old.offset < written.offset)
            add(zeros, (uf_range){old.buffer, old.offset, written.offset - old.offset});
        if (old.offset + old.size > end)
            add(zeros, (uf_range){old.buffer, end, old.offset + old.size - end});
    }
}

static bool holds(uf_range *zeros, uf_range range)
{
    for (ptrdiff_t i = 0; i < arrlen(zeros); i++)
        if (uf_range_holds(zeros[i], range))
            return true;
    return false;
}

static bool keeps_zeros(const uf_memory *memory, const uf_access *access)
{
    if (!access->write)
        return true;
    const uf_graph *graph = memory->step->graph;
    const uf_tensor *node = &graph->tensors[access->node], *source = uf_source(graph, node, 0);
    if (node->op == UF_OP_FILL)
        return node->params[0] == 0;
    return node->op == UF_OP_SCALE && node->params[0] == 0 && node->params[1] == 0 && source &&
           uf_tensors_coincide(source, node);
}

static bool is_clearing(const uf_catalog *catalog, const uf_event *event)
{
    if (event->kind != UF_EVENT_WRITE || event->data.kind != UF_BYTES_FILL || event->data.fill)
        return false;
    const uf_buffer *buffer = uf_find_buffer(catalog, event->range.buffer);
    return buffer && buffer->usage == UF_USAGE_ANY;
}

static void play(uf_range **zeros, const uf_memory *memory, const uf_step *step,
                 const uf_action *action)
{
    if (action->actor == UF_BY_TRANSFER) {
        subtract(zeros, memory->transfers[action->transfer].target);
        if (is_clearing(memory->catalog, &step->events[action->event]))
            add(zeros, memory->transfers[action->transfer].target);
        return;
    }
    for (int32_t i = 0; i < action->access_count; i++) {
        const uf_access *access = &memory->accesses[action->first_access + i];
        if (!keeps_zeros(memory, access) && memory->values[access->value].persistent)
            subtract(zeros, uf_footprint_span(&access->bytes));
    }
}

int32_t *uf_follow_zeros(uf_range **zeros, const uf_memory *memory, const uf_step *step)
{
    int32_t *harmless = NULL;
    bool matters = arrlen(*zeros) > 0;
    for (int32_t e = 0; e < step->event_count && !matters; e++)
        matters = is_clearing(memory->catalog, &step->events[e]);
    for (int32_t a = 0, next = 0; matters && a < memory->action_count; a++) {
        for (; next < memory->hazard_count && memory->hazards[next].kind != UF_HAZARD_SCRATCH &&
               memory->accesses[memory->hazards[next].victim].action == a;
             next++) {
            const uf_hazard *hazard = &memory->hazards[next];
            if (hazard->kind == UF_HAZARD_INVERTED && holds(*zeros, hazard->bytes.span) &&
                keeps_zeros(memory, &memory->accesses[hazard->cause]) &&
                keeps_zeros(memory, &memory->accesses[hazard->victim]))
                arrput(harmless, next);
        }
        play(zeros, memory, step, &memory->actions[a]);
    }
    if (memory->attribution->unattributed)
        arrclear(*zeros);
    return harmless;
}

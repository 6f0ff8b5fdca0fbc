#include "tests/support/simulation.h"

#include "core/base/containers.h"
#include "core/base/hash.h"

#include <string.h>

enum { MAX_TENSORS = 40, SCRATCH_BYTES = 4 };

typedef struct cell {
    uint32_t tag;
    uint16_t written, read; // the last stretch between barriers in which that happened
} cell;

typedef struct store {
    cell *cells; // NULL for weights, which never change
    uint64_t used, room;
} store;

// What a dispatch, or a node on the host, does.
typedef struct deed {
    int32_t reads[MAX_TENSORS], readers[MAX_TENSORS], slots[MAX_TENSORS], writes[MAX_TENSORS];
    int read_count, write_count;
    uint32_t scratch_reads, scratch_writes; // bindings
    int part, parts;                        // of the output, for one dispatch of several
    const uf_group *group;
} deed;

struct simulation {
    uf_arena arena;
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_graph *layout;
    store *stores;
    deed *deeds;
    uint64_t *seen; // in the healthy step: per command, per event, and at the end
    bool learning;
    uint16_t stretch;
    const char *harm;
};

static store *store_of(const simulation *sim, uint32_t buffer)
{
    const uf_buffer *found = uf_find_buffer(sim->catalog, buffer);
    return &sim->stores[found ? found - sim->catalog->buffers : sim->catalog->buffer_count];
}

uint64_t sim_used(const simulation *sim, uint32_t buffer)
{
    return store_of(sim, buffer)->used;
}

uint64_t sim_room(const simulation *sim, uint32_t buffer)
{
    return store_of(sim, buffer)->room;
}

const int32_t *sim_tensors(const simulation *sim, int32_t command, bool written)
{
    return written ? sim->deeds[command].writes : sim->deeds[command].reads;
}

static void blame(simulation *sim, const char *harm)
{
    sim->harm = sim->harm ? sim->harm : harm;
}

static cell *cells_at(const simulation *sim, uf_range range)
{
    store *s = store_of(sim, range.buffer);
    return s->cells && range.offset + range.size <= s->room ? s->cells + range.offset : NULL;
}

// The host makes its accesses in stretch 0, which races with nothing.
static uint64_t read_range(simulation *sim, uf_range range, uint64_t sum, uint16_t stretch)
{
    cell *cells = cells_at(sim, range);
    for (uint64_t i = 0; cells && i < range.size; i++) {
        if (stretch && cells[i].written == stretch)
            blame(sim, "a read races with a write");
        cells[i].read = stretch;
        sum = sum * 0x9e3779b97f4a7c15 + cells[i].tag;
    }
    return sum;
}

static void write_range(simulation *sim, uf_range range, uint32_t tag, uint16_t stretch)
{
    cell *cells = cells_at(sim, range);
    for (uint64_t i = 0; cells && i < range.size; i++) {
        if (stretch && cells[i].written == stretch && cells[i].tag != tag + (uint32_t)i)
            blame(sim, "two writes race");
        cells[i].tag = tag + (uint32_t)i;
        cells[i].written = stretch;
    }
}

static void check_unread(simulation *sim, uf_range range, uint16_t stretch)
{
    cell *cells = cells_at(sim, range);
    for (uint64_t i = 0; cells && stretch && i < range.size; i++)
        if (cells[i].read == stretch)
            blame(sim, "a write races with a read");
}

// The pieces of a tensor in the order of its elements: rows, or single blocks.
static uint64_t pieces_in_row(const uf_tensor *t)
{
    return t->nb[0] == t->type.size ? 1 : (uint64_t)t->ne[0] / t->type.block;
}

static uint64_t piece_count(const uf_tensor *t)
{
    return uf_elements(t) ? uf_rows(t) * pieces_in_row(t) : 0;
}

static uf_range piece(const uf_tensor *t, uint64_t index)
{
    uint64_t in_row = pieces_in_row(t), offset = t->offset + index % in_row * t->nb[0];
    index /= in_row;
    for (int d = 1; d < UF_MAX_DIMS; index /= (uint64_t)t->ne[d++])
        offset += index % (uint64_t)t->ne[d] * t->nb[d];
    return (uf_range){t->buffer, offset,
                      (uint64_t)t->ne[0] / t->type.block / in_row * t->type.size};
}

// Follows the copies back to the host's write.
static const uint8_t *host_data(const simulation *sim, uf_range range)
{
    for (int32_t e = sim->step->event_count - 1; e >= 0; e--) {
        const uf_event *event = &sim->step->events[e];
        if (!event->in_graph && event->kind != UF_EVENT_WRITE)
            continue;
        if (event->range.buffer != range.buffer || event->range.offset != range.offset ||
            event->range.size != range.size)
            continue;
        if (event->kind == UF_EVENT_COPY)
            range = event->other;
        else if (event->kind == UF_EVENT_WRITE)
            return event->data.bytes;
    }
    return NULL;
}

// The ranges that a deed writes of a tensor, as an stb_ds array.
static uf_range *written_ranges(simulation *sim, const deed *d, int32_t index)
{
    const uf_tensor *t = &sim->layout->tensors[index];
    uf_range *ranges = NULL;
    if (t->op != UF_OP_SET_ROWS) {
        uint64_t count = piece_count(t);
        for (uint64_t i = count * d->part / d->parts; i < count * (d->part + 1) / d->parts; i++)
            arrput(ranges, piece(t, i));
        return ranges;
    }
    const uf_tensor *ids = uf_source(sim->layout, t, 1);
    const uint8_t *bytes = host_data(sim, uf_tensor_range(ids));
    if (!bytes)
        blame(sim, "the trace lacks row indices");
    for (int64_t i = 0; bytes && i < ids->ne[0]; i++) {
        uint64_t row = 0;
        memcpy(&row, bytes + i * ids->type.size, ids->type.size);
        arrput(ranges, piece(t, row));
    }
    return ranges;
}

static bool keeps_to_its_row(const uf_tensor *node)
{
    return uf_op_describe(node->op)->class != UF_CLASS_GENERAL || node->op == UF_OP_SUM_ROWS ||
           node->op == UF_OP_ARGSORT;
}

static bool is_local(const simulation *sim, const deed *d, int k)
{
    const uf_tensor *tensors = sim->layout->tensors, *reader = &tensors[d->readers[k]];
    if (d->slots[k] && (reader->op == UF_OP_ROPE || reader->op == UF_OP_ADD_ID))
        return false;
    for (int32_t i = 0; i < d->group->node_count; i++)
        if (d->group->nodes[i] >= d->readers[k] && !keeps_to_its_row(&tensors[d->group->nodes[i]]))
            return false;
    return true;
}

static bool is_top_k(const simulation *sim, const deed *d)
{
    bool sorts = false;
    for (int32_t i = 0; d->group->fused && i < d->group->node_count; i++)
        sorts |= sim->layout->tensors[d->group->nodes[i]].op == UF_OP_ARGSORT;
    return sorts;
}

// A byte may be both input and output only if it has the same place in both; for top-k, which holds
// a row in registers, the same row.
static void check_aliasing(simulation *sim, const deed *d, int k, const uf_tensor *out)
{
    const uf_tensor *in = &sim->layout->tensors[d->reads[k]];
    const uf_tensor *first = &sim->layout->tensors[d->group->nodes[0]];
    if (!uf_ranges_meet(uf_tensor_range(in), uf_tensor_range(out)) || uf_elements(out) == 1 ||
        (is_top_k(sim, d) && uf_rows(uf_source(sim->layout, first, 0)) == 1))
        return;
    bool same_count = uf_elements(in) == uf_elements(out);
    bool local = is_local(sim, d, k) && in->type.size == out->type.size &&
                 (same_count || (uf_rows(in) == uf_rows(out) && in->ne[0] > out->ne[0]));
    uint64_t *place = uf_alloc(uf_span(in), sizeof *place);
    for (uint64_t i = 0, n = 0; i < piece_count(in); i++)
        for (uf_range p = piece(in, i); p.size--; p.offset++)
            place[p.offset - in->offset] = ++n;
    uint64_t in_row = (uint64_t)in->ne[0] * in->type.size;
    uint64_t out_row = (uint64_t)out->ne[0] * out->type.size;
    for (uint64_t i = 0, n = 0; i < piece_count(out); i++) {
        for (uf_range p = piece(out, i); p.size--; p.offset++, n++) {
            uint64_t at = p.offset - in->offset;
            uint64_t own = 1 + (same_count ? n : n / out_row * in_row + n % out_row);
            if (p.offset < in->offset || at >= uf_span(in) || !place[at])
                continue;
            bool own_row = uf_rows(in) == uf_rows(out) && (place[at] - 1) / in_row == n / out_row;
            if (is_top_k(sim, d) ? !own_row : !local || place[at] != own)
                blame(sim, "a kernel overwrites its own input");
        }
    }
    free(place);
}

static uf_range scratch_start(const uf_command *command, int slot)
{
    return (uf_range){command->ranges[slot].buffer, command->ranges[slot].offset, SCRATCH_BYTES};
}

static uint64_t perform(simulation *sim, const deed *d, const uf_command *command)
{
    uint16_t stretch = command ? sim->stretch : 0;
    uf_range *writes[MAX_TENSORS];
    for (int w = 0; w < d->write_count; w++) {
        writes[w] = written_ranges(sim, d, d->writes[w]);
        for (ptrdiff_t i = 0; i < arrlen(writes[w]); i++)
            check_unread(sim, writes[w][i], d->part ? 0 : stretch);
        for (int k = 0; command && k < d->read_count; k++)
            check_aliasing(sim, d, k, &sim->layout->tensors[d->writes[w]]);
    }
    for (int slot = 0; slot < UF_MAX_BINDINGS; slot++)
        if (d->scratch_writes >> slot & 1)
            check_unread(sim, scratch_start(command, slot), stretch);

    uint64_t sum = command ? command->pipeline : 0;
    for (int k = 0; k < d->read_count; k++) {
        const uf_tensor *source = &sim->layout->tensors[d->reads[k]];
        bool fixed = !store_of(sim, source->buffer)->cells;
        sum += fixed ? source->offset : 0;
        for (uint64_t i = 0; !fixed && i < piece_count(source); i++)
            sum = read_range(sim, piece(source, i), sum, stretch);
    }
    for (int slot = 0; slot < UF_MAX_BINDINGS; slot++)
        if (d->scratch_reads >> slot & 1)
            sum = read_range(sim, scratch_start(command, slot), sum, stretch);

    for (int w = 0; w < d->write_count; w++) {
        uint64_t seed = sum + (uint64_t)d->writes[w] + ((uint64_t)d->part << 32);
        for (ptrdiff_t i = 0; i < arrlen(writes[w]); i++)
            write_range(sim, writes[w][i], (uint32_t)uf_random(&seed), stretch);
        arrfree(writes[w]);
    }
    for (int slot = 0; slot < UF_MAX_BINDINGS; slot++)
        if (d->scratch_writes >> slot & 1)
            write_range(sim, scratch_start(command, slot), (uint32_t)uf_random(&(uint64_t){sum}),
                        stretch);
    return sum;
}

static void observe(simulation *sim, int32_t index, uint64_t sum)
{
    if (sim->learning)
        sim->seen[index] = sum;
    else if (sim->seen[index] != sum)
        blame(sim, "a reader sees other bytes");
}

static void play_command(simulation *sim, const sim_command *c, bool *ran)
{
    const uf_command *command = &c->command;
    if (command->kind == UF_COMMAND_BARRIER) {
        sim->stretch++;
    } else if (command->kind == UF_COMMAND_DISPATCH) {
        if (ran[c->origin] && sim->deeds[c->origin].write_count)
            blame(sim, "a node is computed twice");
        ran[c->origin] = true;
        observe(sim, c->origin, perform(sim, &sim->deeds[c->origin], command));
    } else if (command->range_count) {
        uf_range target = command->ranges[command->range_count - 1];
        if (command->kind == UF_COMMAND_COPY)
            observe(sim, c->origin, read_range(sim, command->ranges[0], 0, sim->stretch));
        check_unread(sim, target, sim->stretch);
        write_range(sim, target, (uint32_t)c->origin << 20, sim->stretch);
    }
}

static void add_sources(const uf_graph *graph, deed *d, int32_t node, const int32_t *group_of)
{
    const uf_tensor *tensor = &graph->tensors[node];
    for (int slot = 0; slot < UF_MAX_SOURCES && uf_does_work(tensor); slot++) {
        int32_t source = tensor->src[slot];
        if (source == UF_NO_TENSOR || !uf_reads_source(tensor, slot) ||
            !uf_elements(&graph->tensors[source]))
            continue;
        int32_t producer = uf_behind_views(graph, source);
        if (group_of && producer < node && group_of[producer] == group_of[node])
            continue;
        d->readers[d->read_count] = node;
        d->slots[d->read_count] = slot;
        d->reads[d->read_count++] = source;
    }
}

static uint64_t play_event(simulation *sim, const uf_event *event, int32_t index)
{
    uint64_t sum = 0;
    sim->stretch += event->kind == UF_EVENT_WAIT;
    if (event->kind == UF_EVENT_SPLIT && uf_find_backend(sim->catalog, event->backend)->host) {
        for (int32_t node = event->first; node < event->first + event->count; node++) {
            deed d = {.writes = {node}, .write_count = 1, .parts = 1};
            add_sources(sim->layout, &d, node, NULL);
            sum += uf_does_work(&sim->layout->tensors[node]) ? perform(sim, &d, NULL) : 0;
        }
    }
    if (event->kind == UF_EVENT_READ || event->kind == UF_EVENT_COPY)
        sum = read_range(sim, event->kind == UF_EVENT_READ ? event->range : event->other, 0, 0);
    if (!event->async && (event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_COPY))
        write_range(sim, event->range, ~((uint32_t)index << 20), 0);
    return event->async ? 0 : sum;
}

const char *sim_harm(simulation *sim, const uf_graph *layout, const sim_command *commands,
                     size_t count)
{
    const uf_step *step = sim->step;
    sim->layout = layout;
    sim->harm = NULL;
    sim->stretch = 1;
    for (store *s = sim->stores; s < sim->stores + sim->catalog->buffer_count; s++)
        if (s->cells)
            memset(s->cells, 0, s->room * sizeof(cell));
    bool *ran = uf_alloc((size_t)step->command_count, sizeof *ran);
    size_t next = 0;
    for (int32_t e = 0; e < step->event_count && !sim->harm; e++) {
        observe(sim, step->command_count + e, play_event(sim, &step->events[e], e));
        for (; next < count && commands[next].submit == e && !sim->harm; next++)
            play_command(sim, &commands[next], ran);
    }
    free(ran);
    uint64_t lasting = 0;
    for (uint32_t i = 0; i < sim->catalog->buffer_count && !sim->harm; i++) {
        const uf_buffer *buffer = &sim->catalog->buffers[i];
        if (buffer->usage == UF_USAGE_ANY && !buffer->scratch)
            lasting = read_range(sim, (uf_range){buffer->id, 0, sim->stores[i].used}, lasting, 0);
    }
    for (int32_t node = 0; node < layout->node_count; node++)
        if (layout->tensors[node].flags & UF_FLAG_OUTPUT)
            lasting = read_range(sim, uf_tensor_range(&layout->tensors[node]), lasting, 0);
    observe(sim, step->command_count + step->event_count, lasting);
    return sim->harm;
}

static bool binds(const uf_command *command, uint32_t slots, const uf_tensor *tensor,
                  uint64_t alignment)
{
    for (uint32_t slot = 0; slot < command->range_count; slot++)
        if (slots >> slot & 1 && command->ranges[slot].buffer == tensor->buffer &&
            command->ranges[slot].offset == tensor->offset - tensor->offset % alignment)
            return true;
    return false;
}

static void learn_dispatch(simulation *sim, const uf_attribution *attribution, int32_t index)
{
    const uf_graph *graph = sim->step->graph;
    const uf_command *command = &sim->step->commands[index];
    uf_command_accesses accesses;
    uf_accesses_of(sim->catalog, command, attribution->kernels[index], &accesses);
    uint32_t reads = 0, writes = 0;
    for (uint32_t slot = 0; slot < accesses.count; slot++) {
        reads |= (uint32_t)accesses.slots[slot].reads << slot;
        writes |= (uint32_t)accesses.slots[slot].writes << slot;
    }
    bool prepares = attribution->served[index].role == UF_ROLE_PREPARE;
    deed all = {0}, *d = &sim->deeds[index];
    d->group = &attribution->groups[attribution->served[index].group];
    for (int32_t i = 0; i < d->group->node_count; i++)
        add_sources(graph, &all, d->group->nodes[i], attribution->group_of);
    for (int k = 0; k < all.read_count; k++) {
        if (!binds(command, reads, &graph->tensors[all.reads[k]], accesses.alignment))
            continue;
        d->readers[d->read_count] = all.readers[k];
        d->slots[d->read_count] = all.slots[k];
        d->reads[d->read_count++] = all.reads[k];
    }
    for (int32_t i = 0; i < d->group->output_count && !prepares; i++)
        d->writes[d->write_count++] = d->group->outputs[i];
    for (int32_t i = 0; i < d->group->command_count; i++) {
        bool computes = attribution->served[d->group->commands[i]].role == UF_ROLE_COMPUTE;
        d->parts += computes;
        d->part += computes && d->group->commands[i] < index;
    }
    for (uint32_t slot = 0; slot < command->range_count; slot++) {
        const uf_buffer *buffer = uf_find_buffer(sim->catalog, command->ranges[slot].buffer);
        if (!buffer || !buffer->scratch || !((reads | writes) >> slot & 1))
            continue;
        bool fills =
            writes >> slot & 1 && (prepares || d->group->feeds_next || !(reads >> slot & 1));
        *(fills ? &d->scratch_writes : &d->scratch_reads) |= 1U << slot;
        store *s = &sim->stores[buffer - sim->catalog->buffers];
        s->used = UF_MAX(s->used, command->ranges[slot].offset + SCRATCH_BYTES);
    }
}

static void make_stores(simulation *sim)
{
    const uf_graph *graph = sim->step->graph;
    for (const uf_tensor *t = graph->tensors; t < graph->tensors + graph->tensor_count; t++) {
        store *s = store_of(sim, t->buffer);
        s->used = UF_MAX(s->used, t->offset + uf_span(t));
    }
    for (uint32_t i = 0; i < sim->catalog->buffer_count; i++) {
        const uf_buffer *buffer = &sim->catalog->buffers[i];
        store *s = &sim->stores[i];
        s->room = UF_MIN(buffer->size, s->used + (buffer->usage == UF_USAGE_COMPUTE) * s->used / 2);
        if (buffer->usage != UF_USAGE_WEIGHTS && s->used)
            s->cells = UF_NEW(&sim->arena, cell, s->room);
    }
}

simulation *sim_open(const uf_catalog *catalog, const uf_step *healthy,
                     const uf_attribution *attribution)
{
    simulation *sim = uf_alloc(1, sizeof *sim);
    *sim = (simulation){.catalog = catalog, .step = healthy, .learning = true};
    sim->stores = UF_NEW(&sim->arena, store, catalog->buffer_count + 1); // the last is for none
    sim->deeds = UF_NEW(&sim->arena, deed, healthy->command_count);
    sim->seen = UF_NEW(&sim->arena, uint64_t, healthy->command_count + healthy->event_count + 1);
    for (int32_t c = 0; c < healthy->command_count; c++) {
        deed *d = &sim->deeds[c];
        if (healthy->commands[c].kind == UF_COMMAND_DISPATCH)
            learn_dispatch(sim, attribution, c);
        d->reads[d->read_count] = d->writes[d->write_count] = UF_NO_TENSOR;
    }
    make_stores(sim);
    return sim;
}

const char *sim_learn(simulation *sim, const sim_command *commands, size_t count)
{
    const char *harm = sim_harm(sim, sim->step->graph, commands, count);
    sim->learning = false;
    return harm;
}

void sim_close(simulation *sim)
{
    uf_arena_free(&sim->arena);
    free(sim);
}

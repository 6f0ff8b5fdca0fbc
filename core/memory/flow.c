// Plays the actions, and compares what each read finds with what program order promises it.
//
// Program order gives every tensor that owns memory a private copy of it. So a read is sound if
// its source was written, no other owner has written over it since, and the accesses to its own
// owner came in program order.
#include "core/memory/aliasing.h"
#include "core/memory/builder.h"
#include "core/memory/spans.h"

typedef struct flow {
    uf_builder *b;
    uf_spans writes, ordered; // `ordered` holds the accesses of nodes
    int32_t *write_access, *ordered_access;
    int32_t *latest;  // per entry of `ordered`: the highest program position up to it
    int32_t *since;   // per value: the entry of `writes` from which its bytes must stay
    int32_t at_begin; // entries of `writes` when the graph began
    int32_t at_split; // and when the current split did
    bool scheduled;
    struct {
        uint32_t key;
        bool value;
    } * written; // buffers
} flow;

static int32_t owner_of(const uf_builder *b, const uf_access *access)
{
    return b->values[access->value].owner;
}

static int32_t position_of(const uf_builder *b, const uf_access *access)
{
    return b->memory->program_position[access->node];
}

// A leaf that no transfer was seen to fill is there from the start, unless it is one of the
// scheduler's copies: those get their memory just before the split that needs them.
static void receive(flow *f, int32_t index, const uf_action *reader)
{
    uf_value *value = &f->b->values[index];
    if (f->since[index] != UF_NO_INDEX || value->state != UF_VALUE_GIVEN)
        return;
    const uf_tensor *leaf = &f->b->graph->tensors[value->tensor];
    bool copy = f->scheduled && reader->node_count && !value->persistent &&
                !(leaf->flags & UF_FLAG_INPUT) && leaf->op == UF_OP_NONE;
    f->since[index] = copy ? f->at_split : f->at_begin;
    if (copy)
        value->born = f->b->step->events[reader->event].first;
}

// Whether no indices can clear two accesses, so that a search for further conflicts may stop.
static bool is_final(const uf_access *a, const uf_access *b, uf_common_bytes shared)
{
    return !a->picks && !b->picks && uf_overlap_is_certain(a, b, shared);
}

static void check_written(uf_builder *b, int32_t index)
{
    const uf_access *read = &b->accesses[index];
    const uf_value *value = &b->values[read->value];
    if (value->group == UF_NO_GROUP || b->action_of[value->tensor] >= read->action ||
        b->action_of[value->tensor] == UF_NO_INDEX)
        return;
    const uf_action *producer = &b->actions[b->action_of[value->tensor]];
    uf_common_bytes wanted = uf_shared_bytes(&b->budget, &read->bytes, &value->bytes);
    uint64_t found = 0;
    for (int32_t i = producer->access_count - 1; i >= 0 && found < wanted.bytes; i--) {
        const uf_access *write = &b->accesses[producer->first_access + i];
        if (!write->write)
            break;
        if (write->value != read->value)
            continue;
        uf_common_bytes shared = uf_shared_bytes(&b->budget, &read->bytes, &write->bytes);
        found += shared.bytes;
        if (shared.bytes && !write->bytes.dims && shared.span.offset == wanted.span.offset) {
            wanted.span.offset += shared.span.size;
            wanted.span.size -= shared.span.size;
        }
    }
    if (found >= wanted.bytes || wanted.estimated)
        return;
    wanted.bytes -= found;
    uf_add_hazard(b, (uf_hazard){UF_HAZARD_UNWRITTEN, UF_NO_INDEX, index, .bytes = wanted});
}

static void check_kept(flow *f, int32_t index)
{
    uf_builder *b = f->b;
    const uf_access *read = &b->accesses[index];
    int32_t owner = owner_of(b, read), owner_value = b->memory->value_of[owner];
    int32_t base = b->values[read->value].partial && owner_value >= 0 ? owner_value : read->value;
    receive(f, base, &b->actions[read->action]);
    if (f->since[base] == UF_NO_INDEX || !hmget(f->written, read->bytes.buffer))
        return;
    uf_span_search search =
        uf_spans_search(&f->writes, f->since[base], uf_footprint_span(&read->bytes), &b->budget);
    for (int32_t entry; uf_spans_next(&search, &entry);) {
        const uf_access *write = &b->accesses[f->write_access[entry]];
        uf_common_bytes shared = uf_shared_bytes(&b->budget, &read->bytes, &write->bytes);
        if (!shared.bytes)
            continue;
        if (owner_of(b, write) != owner) {
            if (read->unbound)
                continue; // it has the value from scratch, or needs none
            uf_add_hazard(b, (uf_hazard){UF_HAZARD_CLOBBERED, f->write_access[entry], index,
                                         .bytes = shared});
            if (is_final(write, read, shared))
                return;
            continue;
        }
        b->changed_by[index] = UF_MAX(b->changed_by[index], write->action);
        if (write->value != read->value && read->node >= 0 && write->node >= 0 &&
            position_of(b, write) < position_of(b, read) &&
            arrlen(b->reads) < 16 * (ptrdiff_t)b->graph->tensor_count)
            arrput(b->reads, ((uf_value_read){write->value, read->node}));
        if (!write->partial && shared.bytes >= uf_footprint_bytes(&read->bytes))
            return;
    }
}

// Only entries from the first that program order puts later can have run too early.
static int32_t first_later(const flow *f, int32_t position)
{
    int32_t low = 0, high = (int32_t)arrlen(f->latest);
    if (!high || f->latest[high - 1] <= position)
        return high;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (f->latest[middle] > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// ACC and SET in place leave all but a window of their tensor as it was.
static uf_footprint bytes_that_count(const uf_builder *b, const uf_access *access)
{
    const uf_tensor *node = &b->graph->tensors[access->node], *part = uf_source(b->graph, node, 1);
    if ((node->op != UF_OP_ACC && node->op != UF_OP_SET) || node->root == UF_NO_TENSOR || !part ||
        access->slot != 0 || part->type.id != node->type.id)
        return access->bytes;
    uf_tensor window = *part;
    window.buffer = node->buffer;
    window.offset = node->offset + (uint32_t)node->params[3];
    for (int d = 0; d < UF_MAX_DIMS; d++)
        window.nb[d] = d ? (uint32_t)node->params[d - 1] : node->type.size;
    bool inside = uf_rows(part) <= UINT32_MAX / 4 &&
                  uf_range_holds(uf_tensor_range(node), uf_tensor_range(&window));
    return inside ? uf_footprint_of(&window) : access->bytes;
}

static void check_order(flow *f, int32_t index)
{
    uf_builder *b = f->b;
    const uf_access *access = &b->accesses[index];
    int32_t position = position_of(b, access);
    uf_span_search search = uf_spans_search(&f->ordered, first_later(f, position),
                                            uf_footprint_span(&access->bytes), &b->budget);
    for (int32_t entry; uf_spans_next(&search, &entry);) {
        const uf_access *early = &b->accesses[f->ordered_access[entry]];
        if (!(early->write || access->write) || owner_of(b, early) != owner_of(b, access) ||
            position_of(b, early) < position)
            continue;
        uf_footprint own = bytes_that_count(b, access), other = bytes_that_count(b, early);
        uf_common_bytes shared = uf_shared_bytes(&b->budget, &own, &other);
        if (!shared.bytes)
            continue;
        bool elided = early->write && b->values[early->value].state == UF_VALUE_ELIDED &&
                      early->node > access->node;
        uf_add_hazard(b, (uf_hazard){elided ? UF_HAZARD_EARLY : UF_HAZARD_INVERTED,
                                     f->ordered_access[entry], index, .bytes = shared});
        if (is_final(early, access, shared))
            return;
    }
}

// A group whose last node is done over was taken apart by the backend, if only halfway.
static bool runs_again(const uf_builder *b, const uf_action *action)
{
    const uf_group *group = &b->attribution->groups[action->group];
    return b->attribution->served[group->commands[group->command_count - 1]].role == UF_ROLE_REPEAT;
}

static void check_self(uf_builder *b, const uf_action *action, int32_t write_index)
{
    const uf_access *write = &b->accesses[write_index];
    uf_fused kernel = {b->graph, action->nodes, action->node_count, false};
    for (int32_t i = action->first_access; !b->accesses[i].write; i++)
        kernel.transform |= b->accesses[i].unbound && b->accesses[i].slot == 0 &&
                            b->graph->tensors[b->accesses[i].node].params[1];
    for (int32_t i = action->first_access; !b->accesses[i].write && b->budget >= 0; i++) {
        const uf_access *read = &b->accesses[i];
        uf_common_bytes shared = uf_shared_bytes(&b->budget, &read->bytes, &write->bytes);
        if (!shared.bytes)
            continue;
        b->budget -= UF_MAX_SOURCES * (int64_t)action->node_count;
        // What an earlier pass has read, a later one may overwrite.
        bool staged = action->actor == UF_BY_COMMANDS && !(read->commands & write->commands);
        uf_aliasing verdict =
            staged ? UF_ALIAS_LEGAL
                   : uf_classify_aliasing(&kernel, read->node, read->slot, write->tensor);
        if (verdict != UF_ALIAS_LEGAL)
            uf_add_hazard(b, (uf_hazard){UF_HAZARD_SELF, write_index, i, shared,
                                         .unknown_op = verdict == UF_ALIAS_UNKNOWN});
        uf_overlap_class class =
            staged && runs_again(b, action) ? UF_OVERLAP_BLOCKED : UF_OVERLAP_IN_PLACE;
        arrput(b->within, ((uf_overlap){class, read->value, write->value, shared, action->first,
                                        action->last, ""}));
    }
}

static void log_access(flow *f, int32_t index)
{
    uf_builder *b = f->b;
    const uf_access *access = &b->accesses[index];
    uf_range span = uf_footprint_span(&access->bytes);
    if (access->node != UF_NO_TENSOR) {
        int32_t latest = f->latest ? arrlast(f->latest) : 0;
        uf_spans_add(&f->ordered, span);
        arrput(f->ordered_access, index);
        arrput(f->latest, UF_MAX(latest, position_of(b, access)));
    }
    if (!access->write)
        return;
    if (f->since[access->value] == UF_NO_INDEX) {
        f->since[access->value] = uf_spans_count(&f->writes);
        if (access->node == UF_NO_TENSOR && !b->values[access->value].persistent)
            b->values[access->value].born = b->actions[access->action].first;
    }
    uf_spans_add(&f->writes, span);
    arrput(f->write_access, index);
    hmput(f->written, span.buffer, true);
}

static void play(flow *f, const uf_action *action)
{
    uf_builder *b = f->b;
    int32_t end = action->first_access + action->access_count;
    for (int32_t i = action->first_access; i < end; i++) {
        if (action->node_count)
            check_order(f, i);
        if (!b->accesses[i].write) {
            check_written(b, i);
            check_kept(f, i);
        } else if (action->node_count) {
            check_self(b, action, i);
        }
    }
    for (int32_t i = action->first_access; i < end; i++)
        log_access(f, i);
}

void uf_follow_values(uf_builder *b)
{
    flow f = {.b = b, .since = uf_no_index_array(b, (int32_t)arrlen(b->values))};
    b->changed_by = uf_no_index_array(b, (int32_t)arrlen(b->accesses));
    for (int32_t e = 0, a = 0; e < b->step->event_count; e++) {
        const uf_event *event = &b->step->events[e];
        if (event->kind == UF_EVENT_BEGIN) {
            f.at_begin = uf_spans_count(&f.writes);
            f.scheduled = event->scheduled;
        }
        if (event->kind == UF_EVENT_SPLIT)
            f.at_split = uf_spans_count(&f.writes);
        for (; a < arrlen(b->actions) && b->actions[a].event == e && b->budget >= 0; a++)
            play(&f, &b->actions[a]);
    }
    uf_spans_free(&f.writes);
    uf_spans_free(&f.ordered);
    arrfree(f.write_access);
    arrfree(f.ordered_access);
    arrfree(f.latest);
    hmfree(f.written);
}

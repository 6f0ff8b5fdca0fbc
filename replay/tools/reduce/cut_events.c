#include "replay/tools/reduce/cutter.h"

#include <string.h>

typedef struct emitter {
    uf_cutter *cutter;
    uf_step *step;
    bool in_split, ordered; // `ordered`: the last command is a barrier, or there is none
    uf_command barrier;     // that last one
    uint64_t reads;
} emitter;

// The event that was emitted `age` events before the latest, in this step or an earlier; or NULL.
static const uf_event *past_event(const emitter *e, size_t age)
{
    for (const uf_cut *cut = e->cutter->cut;; cut--) {
        size_t count = arrlenu(cut->step.events);
        if (age < count)
            return &cut->step.events[count - 1 - age];
        if (cut == e->cutter->first)
            return NULL;
        age -= count;
    }
}

static bool is_scratch(const uf_cutter *c, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(c->catalog, range.buffer);
    return buffer && buffer->scratch;
}

static uf_command_accesses accesses_of(const uf_cutter *c, int32_t command)
{
    uf_command_accesses accesses;
    uf_accesses_of(c->catalog, &c->whole->commands[command],
                   c->selection->attribution->kernels[command], &accesses);
    return accesses;
}

static bool may_write(const uf_cutter *c, int32_t command, uf_range range)
{
    uf_command_accesses accesses = accesses_of(c, command);
    for (uint32_t i = 0; i < accesses.count; i++)
        if (accesses.slots[i].writes && uf_may_reach(&accesses.slots[i], range))
            return true;
    return false;
}

// A dispatch may read scratch that was filled for a group that is cut off.
static void keep_scratch_writer(uf_cutter *c, int32_t reader, uf_range scratch)
{
    for (int32_t i = reader - 1; i >= 0; i--) {
        uf_role role = c->selection->attribution->served[i].role;
        if (!may_write(c, i, scratch))
            continue;
        c->has_command[i] |= role == UF_ROLE_PREPARE || role == UF_ROLE_UPKEEP;
        if (role != UF_ROLE_COMPUTE)
            return;
    }
}

static void choose_commands(uf_cutter *c)
{
    for (int32_t i = c->whole->command_count - 1; i >= 0; i--) {
        const uf_served *served = &c->selection->attribution->served[i];
        c->has_command[i] |=
            c->selection->commands[i] || (served->role == UF_ROLE_TRANSFER && served->event >= 0 &&
                                          c->selection->events[served->event]);
        if (!c->has_command[i] || c->whole->commands[i].kind != UF_COMMAND_DISPATCH)
            continue;
        uf_command_accesses accesses = accesses_of(c, i);
        for (uint32_t slot = 0; slot < accesses.count; slot++)
            if (accesses.slots[slot].reads && accesses.slots[slot].scratch)
                keep_scratch_writer(c, i, accesses.slots[slot].range);
    }
}

static uint64_t distance_of(const uf_cutter *c, int32_t tensor)
{
    return tensor == UF_NO_TENSOR
               ? 0
               : c->tensors[tensor].offset - c->whole->graph->tensors[tensor].offset;
}

static uint64_t distance_of_copied(const uf_cutter *c, int32_t event)
{
    int32_t source = UF_NO_TENSOR, target;
    if (event >= 0 && c->whole->events[event].kind == UF_EVENT_COPY)
        uf_copy_tensors(c->whole, event, &source, &target);
    return distance_of(c, source);
}

// How far a binding has to follow what was moved: a node of the group, or else a source.
static uint64_t distance_of_bound(const uf_cutter *c, const uf_group *group, uf_range binding,
                                  bool written, uint64_t alignment)
{
    const uf_tensor *tensors = c->whole->graph->tensors;
    for (int32_t k = 0; k < group->node_count; k++)
        for (int slot = 0; slot < (written ? 1 : UF_MAX_SOURCES); slot++) {
            int32_t index = written ? group->nodes[k] : tensors[group->nodes[k]].src[slot];
            if (distance_of(c, index) && tensors[index].buffer == binding.buffer &&
                tensors[index].offset - binding.offset < alignment)
                return distance_of(c, index);
        }
    return 0;
}

static uf_command copy_command(uf_cutter *c, int32_t index)
{
    uf_command command = c->whole->commands[index];
    const uf_attribution *attribution = c->selection->attribution;
    const uf_served *served = &attribution->served[index];
    uf_range *ranges = UF_NEW(c->arena, uf_range, command.range_count);
    uf_command_accesses accesses = accesses_of(c, index);
    for (uint32_t i = 0; i < command.range_count; i++) {
        ranges[i] = command.ranges[i];
        if (served->role == UF_ROLE_TRANSFER && i == 0 && !is_scratch(c, ranges[i]))
            ranges[i].offset += distance_of_copied(c, served->event);
        if (served->group != UF_NO_GROUP && attribution->kernels[index] && i < accesses.count)
            ranges[i].offset += distance_of_bound(c, &attribution->groups[served->group], ranges[i],
                                                  accesses.slots[i].writes, accesses.alignment);
    }
    command.ranges = ranges;
    return command;
}

static bool is_same_barrier(const uf_command *a, const uf_command *b)
{
    return !a->range_count && !b->range_count &&
           memcmp(&a->barrier, &b->barrier, sizeof a->barrier) == 0;
}

// The latest submission that stays, of those on `queue` up to `serial`; 0 if there is none.
static uint64_t kept_serial(const emitter *e, uint32_t queue, uint64_t serial)
{
    const uf_event *event;
    for (size_t age = 0; (event = past_event(e, age)); age++) {
        if (event->kind == UF_EVENT_WAIT && event->queue == queue && event->serial >= serial)
            return 0;
        if (event->kind == UF_EVENT_SUBMIT && event->queue == queue && event->serial <= serial)
            return event->serial;
    }
    return 0;
}

static void emit_submission(emitter *e, uf_event submit)
{
    uf_cutter *c = e->cutter;
    int32_t first = (int32_t)arrlen(e->step->commands);
    for (int32_t i = submit.first; i < submit.first + submit.count; i++) {
        const uf_command *command = &c->whole->commands[i];
        bool barrier = command->kind == UF_COMMAND_BARRIER;
        bool opens = !e->step->commands && c->cut == c->first;
        if (barrier ? opens || (e->ordered && is_same_barrier(command, &e->barrier))
                    : !c->has_command[i])
            continue;
        arrput(e->step->commands, copy_command(c, i));
        e->ordered = barrier;
        e->barrier = *command;
    }
    uf_submit_id *after = UF_NEW(c->arena, uf_submit_id, submit.after_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < submit.after_count; i++) {
        after[count] = submit.after[i];
        after[count].serial = kept_serial(e, after[count].queue, after[count].serial);
        count += after[count].serial != 0;
    }
    submit.after = after;
    submit.after_count = count;
    submit.first = first;
    submit.count = (int32_t)arrlen(e->step->commands) - first;
    if (submit.count || submit.after_count)
        arrput(e->step->events, submit);
}

static void emit_split(emitter *e, uf_event split)
{
    const uf_cutter *c = e->cutter;
    int32_t first = 0, count = 0;
    for (int32_t i = split.first + split.count - 1; i >= split.first; i--)
        if (c->is_node[i]) {
            first = c->new_index[i];
            count++;
        }
    split.first = first;
    split.count = count;
    e->in_split = count > 0;
    if (e->in_split)
        arrput(e->step->events, split);
}

static void emit_split_end(emitter *e, uf_event end)
{
    ptrdiff_t split = arrlen(e->step->events) - 1;
    while (e->in_split && e->step->events[split].kind != UF_EVENT_SPLIT)
        split--;
    if (!e->in_split)
        return;
    end.first = e->step->events[split].first;
    end.count = e->step->events[split].count;
    arrput(e->step->events, end);
    e->in_split = false;
}

// Whether the backend was given anything since it was last waited for.
static bool is_busy(const emitter *e, uint32_t backend)
{
    const uf_event *event;
    for (size_t age = 0; (event = past_event(e, age)); age++)
        if (event->backend == backend && event->kind != UF_EVENT_WAIT)
            return event->kind != UF_EVENT_SYNC || event->async;
    return false;
}

// The fed tensor that a write replaces, or UF_NO_TENSOR. Its readers say which values suit.
static int32_t fed_tensor_at(const uf_cut *cut, uf_range range)
{
    for (const uf_feed *feed = cut->feeds; feed < cut->feeds + cut->added; feed++)
        if (uf_range_holds(feed->origin, range) && uf_range_holds(range, feed->origin))
            return feed->tensor;
    return UF_NO_TENSOR;
}

static void emit_transfer(emitter *e, int32_t index)
{
    uf_cutter *c = e->cutter;
    uf_event event = c->whole->events[index];
    if (event.kind == UF_EVENT_WRITE) {
        event.data = (uf_data){0};
        uf_feed feed = {fed_tensor_at(c->cut, event.range), (int32_t)arrlen(e->step->events),
                        event.range, 2 * c->event_node[index]};
        arrput(c->cut->feeds, feed);
    }
    event.other.offset += distance_of_copied(c, index);
    if (event.kind == UF_EVENT_READ)
        event.serial = ++e->reads;
    arrput(e->step->events, event);
}

static void emit_event(emitter *e, int32_t index)
{
    uf_event event = e->cutter->whole->events[index];
    if (e->cutter->selection->events[index]) {
        emit_transfer(e, index);
    } else if (event.kind == UF_EVENT_SUBMIT) {
        emit_submission(e, event);
    } else if (event.kind == UF_EVENT_SPLIT) {
        emit_split(e, event);
    } else if (event.kind == UF_EVENT_SPLIT_END) {
        emit_split_end(e, event);
    } else if (event.kind == UF_EVENT_WAIT) {
        event.serial = kept_serial(e, event.queue, event.serial);
        if (event.serial)
            arrput(e->step->events, event);
    } else if (event.kind == UF_EVENT_BEGIN || event.kind == UF_EVENT_END ||
               (event.kind == UF_EVENT_SYNC && is_busy(e, event.backend))) {
        arrput(e->step->events, event);
    }
}

static void emit_feeds(emitter *e)
{
    uf_cutter *c = e->cutter;
    for (uf_feed *feed = c->cut->feeds; feed < c->cut->feeds + arrlen(c->cut->feeds); feed++) {
        uf_event write = {UF_EVENT_WRITE, .range = feed->origin, .name = "",
                          .type = uf_type_of(UF_TYPE_I8)};
        if (feed->tensor != UF_NO_TENSOR) {
            write.range.offset += distance_of(c, feed->tensor);
            write.name = c->tensors[feed->tensor].name;
            write.type = c->tensors[feed->tensor].type;
            feed->tensor = c->new_index[feed->tensor];
        }
        feed->event = (int32_t)arrlen(e->step->events);
        arrput(e->step->events, write);
    }
    c->cut->added = (int32_t)arrlen(e->step->events);
}

// The latest submission that nothing has waited for, or NULL.
static const uf_event *last_in_flight(const emitter *e)
{
    const uf_event *event;
    for (size_t age = 0; (event = past_event(e, age)); age++)
        if (event->kind == UF_EVENT_SUBMIT && kept_serial(e, event->queue, event->serial))
            break;
    return event;
}

// The recorded program may have waited only in a later step.
static void emit_final_waits(emitter *e)
{
    const uf_catalog *catalog = e->cutter->catalog;
    for (const uf_event *submit; (submit = last_in_flight(e));) {
        uf_event wait = {UF_EVENT_WAIT, .queue = submit->queue, .serial = submit->serial};
        arrput(e->step->events, wait);
    }
    for (uint32_t i = 0; i < catalog->backend_count; i++)
        if (is_busy(e, catalog->backends[i].id))
            arrput(e->step->events,
                   ((uf_event){UF_EVENT_SYNC, .backend = catalog->backends[i].id}));
}

static bool is_freed(const emitter *e, uint32_t buffer)
{
    const uf_event *event;
    for (size_t age = 0; (event = past_event(e, age)); age++)
        if (event->kind == UF_EVENT_FREE && event->range.buffer == buffer)
            return true;
    return false;
}

// The part has never run, so its results have no hash and no samples.
static void emit_outputs(emitter *e)
{
    const uf_cutter *c = e->cutter;
    emit_final_waits(e);
    for (int32_t i = 0; i < c->cut->graph.node_count; i++) {
        const uf_tensor *node = &c->cut->graph.tensors[i];
        if (!(node->flags & UF_FLAG_OUTPUT) || !node->buffer || !uf_is_contiguous(node) ||
            is_freed(e, node->buffer))
            continue;
        uf_event read = {UF_EVENT_READ, .range = uf_tensor_range(node), .name = node->name,
                         .type = node->type, .serial = ++e->reads};
        arrput(e->step->events, read);
        arrput(e->step->events, ((uf_event){UF_EVENT_RESULT, .serial = read.serial}));
    }
}

void uf_cut_events(uf_cutter *cutter)
{
    emitter e = {.cutter = cutter, .step = &cutter->cut->step};
    for (const uf_cut *cut = cutter->first; cut < cutter->cut; cut++)
        for (int32_t i = 0; i < cut->step.event_count; i++)
            e.reads += cut->step.events[i].kind == UF_EVENT_READ;
    choose_commands(cutter);
    emit_feeds(&e);
    for (int32_t i = 0; i < cutter->whole->event_count; i++)
        emit_event(&e, i);
    if (cutter->is_last && cutter->whole->finished)
        emit_outputs(&e);
    e.step->event_count = (int32_t)arrlen(e.step->events);
    e.step->command_count = (int32_t)arrlen(e.step->commands);
}

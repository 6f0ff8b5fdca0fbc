// Hands each access of a group to the commands that make it. The bytes are the tensor's: a binding
// only says which command it is.
#include "core/memory/builder.h"

enum { SCRATCH_WORD = 4 };

typedef struct dispatch {
    const uf_command *command;
    const uf_pipeline *pipeline;
    uint32_t reads, writes;
    uint64_t alignment;
    bool by_address;
} dispatch;

// How the commands of a group name one of its accesses.
typedef enum naming { UNNAMED, BY_EVERY_COMMAND, BY_WIDER_BINDING, BY_BINDING } naming;

static bool get_dispatch(const uf_builder *b, int32_t index, dispatch *d)
{
    const uf_kernel *kernel = b->memory->kernels[index];
    if (!kernel)
        return false;
    d->command = &b->step->commands[index];
    d->pipeline = uf_find_pipeline(b->catalog, d->command->pipeline);
    d->reads = uf_kernel_reads(kernel, d->pipeline, d->command);
    d->writes = uf_kernel_writes(kernel, d->pipeline, d->command);
    const uf_device *device = uf_find_device(b->catalog, d->pipeline->device);
    d->alignment = device ? UF_MAX(device->offset_alignment, 1) : 1;
    d->by_address = uf_goes_by_address(b->memory, index);
    return true;
}

static naming names(const dispatch *d, const uf_access *access)
{
    uint32_t slots = access->write ? d->writes : d->reads;
    uf_range span = uf_footprint_span(&access->bytes);
    naming best = d->by_address && access->write ? BY_EVERY_COMMAND : UNNAMED;
    for (uint32_t slot = 0; slot < UF_MAX_BINDINGS && slots >> slot; slot++) {
        uf_range bound = d->command->ranges[slot];
        if (!(slots >> slot & 1) || !uf_ranges_meet(bound, span))
            continue;
        if (bound.offset <= span.offset && span.offset - bound.offset < d->alignment)
            return BY_BINDING;
        best = BY_WIDER_BINDING;
    }
    return best;
}

static uint32_t scratch_slots(const uf_builder *b, const dispatch *d)
{
    uint32_t slots = 0, used = d->reads | d->writes;
    for (uint32_t slot = 0; slot < UF_MAX_BINDINGS && used >> slot; slot++) {
        const uf_buffer *buffer = uf_find_buffer(b->catalog, d->command->ranges[slot].buffer);
        slots |= (uint32_t)(buffer && buffer->scratch) << slot;
    }
    return slots & used;
}

static bool is_hadamard_matrix(const uf_builder *b, const uf_access *access)
{
    const uf_tensor *node = &b->graph->tensors[access->node];
    return node->op == UF_OP_MUL_MAT && !access->write && access->slot == 0 && node->params[1];
}

// A source that no binding names is still read, unless the group has it from scratch.
static void name_accesses(uf_builder *b, const uf_action *action, naming *naming_of)
{
    const uf_group *group = &b->attribution->groups[action->group];
    uf_access *accesses = b->accesses + action->first_access;
    naming *named = naming_of + action->first_access;
    bool from_scratch = false;
    for (int32_t k = 0; k < group->command_count; k++) {
        dispatch d;
        if ((b->budget -= action->access_count) < 0 || !get_dispatch(b, group->commands[k], &d))
            continue;
        from_scratch |= (scratch_slots(b, &d) & d.reads) != 0;
        for (int32_t i = 0; i < action->access_count; i++) {
            naming by_this = names(&d, &accesses[i]);
            named[i] = UF_MAX(named[i], by_this);
        }
    }
    for (int32_t i = 0; i < action->access_count; i++) {
        if (named[i] == BY_BINDING)
            continue;
        if (!accesses[i].write && (from_scratch || is_hadamard_matrix(b, &accesses[i])))
            named[i] = UNNAMED;
        else if (named[i] == UNNAMED)
            named[i] = BY_EVERY_COMMAND;
        accesses[i].unbound = named[i] == UNNAMED;
    }
}

static void touch_access(uf_builder *b, uf_touch touch, int32_t access)
{
    touch.access = access;
    touch.action = b->accesses[access].action;
    touch.write = b->accesses[access].write;
    touch.span = uf_footprint_span(&b->accesses[access].bytes);
    arrput(b->touches, touch);
}

static void touch_range(uf_builder *b, uf_touch touch, uf_range range, bool write)
{
    uf_footprint bytes = uf_footprint_of_range(range);
    if (!bytes.run)
        return;
    touch.bytes = uf_arena_copy(b->arena, &bytes, sizeof bytes);
    touch.span = range;
    touch.write = write;
    touch.access = UF_NO_INDEX;
    const uf_action *action = touch.action == UF_NO_INDEX ? NULL : &b->actions[touch.action];
    for (int32_t i = 0; action && action->actor == UF_BY_TRANSFER && i < action->access_count; i++)
        if (b->accesses[action->first_access + i].write == write &&
            b->accesses[action->first_access + i].bytes.buffer == range.buffer)
            touch.access = action->first_access + i;
    arrput(b->touches, touch);
}

// A pass that finishes a tensor is taken to only read scratch that it could also write.
static void touch_scratch(uf_builder *b, uf_touch touch, const dispatch *d, bool fills_scratch)
{
    uint32_t slots = scratch_slots(b, d);
    touch.scratch = true;
    for (uint32_t slot = 0; slot < UF_MAX_BINDINGS && slots >> slot; slot++) {
        uf_range start = d->command->ranges[slot];
        start.size = UF_MIN(start.size, (uint64_t)SCRATCH_WORD);
        if (slots >> slot & 1)
            touch_range(b, touch, start,
                        d->writes >> slot & 1 && (fills_scratch || !(d->reads >> slot & 1)));
    }
}

static void touch_dispatch(uf_builder *b, uf_touch touch, const naming *naming_of)
{
    const uf_served *served = &b->attribution->served[touch.command];
    const uf_action *action = &b->actions[touch.action];
    int32_t first_command = b->attribution->groups[action->group].commands[0];
    dispatch d;
    if (!get_dispatch(b, touch.command, &d) || (b->budget -= action->access_count) < 0)
        return;
    for (int32_t i = action->first_access; i < action->first_access + action->access_count; i++) {
        bool prepares = served->role == UF_ROLE_PREPARE;
        if (naming_of[i] == BY_EVERY_COMMAND
                ? prepares
                : !naming_of[i] || names(&d, &b->accesses[i]) < naming_of[i])
            continue;
        b->accesses[i].commands |= UINT64_C(1) << (touch.command - first_command) % 64;
        touch_access(b, touch, i);
    }
    touch_scratch(b, touch, &d,
                  served->role == UF_ROLE_PREPARE ||
                      b->attribution->groups[served->group].feeds_next);
}

static void touch_submission(uf_builder *b, int32_t event, const int32_t *action_of_command,
                             const naming *naming_of)
{
    const uf_event *submit = &b->step->events[event];
    for (int32_t c = submit->first; c < submit->first + submit->count && --b->budget >= 0; c++) {
        const uf_command *command = &b->step->commands[c];
        uf_touch touch = {.event = event, .command = c, .action = action_of_command[c]};
        if (command->kind == UF_COMMAND_DISPATCH && touch.action != UF_NO_INDEX)
            touch_dispatch(b, touch, naming_of);
        if (command->kind == UF_COMMAND_COPY && command->range_count == 2)
            touch_range(b, touch, command->ranges[0], false);
        if ((command->kind == UF_COMMAND_COPY || command->kind == UF_COMMAND_FILL) &&
            command->range_count)
            touch_range(b, touch, command->ranges[command->range_count - 1], true);
    }
}

// What a command carries out at once is left to that command. Of what was only seen in host
// memory, only an input must have been stored since the last graph.
static void touch_transfer(uf_builder *b, int32_t index)
{
    const uf_transfer *transfer = &b->transfers[index];
    const uf_event *event = &b->step->events[transfer->event];
    bool carried = transfer->command != UF_NO_INDEX;
    int32_t target = b->ends[index][1];
    if (event->direct &&
        (target == UF_NO_TENSOR || !(b->graph->tensors[target].flags & UF_FLAG_INPUT)))
        return;
    const uf_command *command = carried ? &b->step->commands[transfer->command] : NULL;
    uf_touch touch = {.event = transfer->event, .command = UF_NO_INDEX, .action = transfer->action};
    for (int end = 0; end < 2; end++) {
        uf_range range = end ? transfer->target : transfer->source;
        if (!range.buffer && command && transfer->async && command->kind == UF_COMMAND_COPY)
            range = command->ranges[end ? command->range_count - 1 : 0];
        if (!command || transfer->async ||
            !uf_ranges_meet(command->ranges[end ? command->range_count - 1 : 0], range))
            touch_range(b, touch, range, end);
    }
}

static void touch_host(uf_builder *b, const uf_action *action)
{
    if (action->actor == UF_BY_TRANSFER)
        touch_transfer(b, action->transfer);
    for (int32_t i = 0; action->actor == UF_BY_HOST && i < action->access_count; i++)
        touch_access(b, (uf_touch){.event = action->event, .command = UF_NO_INDEX},
                     action->first_access + i);
}

void uf_list_touches(uf_builder *b)
{
    naming *naming_of = UF_NEW(&b->temporary, naming, arrlenu(b->accesses));
    int32_t *action_of_command = uf_absent_array(b, b->step->command_count);
    for (int32_t a = 0; a < arrlen(b->actions); a++) {
        const uf_action *action = &b->actions[a];
        if (action->actor == UF_BY_TRANSFER &&
            b->transfers[action->transfer].command != UF_NO_INDEX)
            action_of_command[b->transfers[action->transfer].command] = a;
        if (action->actor != UF_BY_COMMANDS)
            continue;
        const uf_group *group = &b->attribution->groups[action->group];
        for (int32_t k = 0; k < group->command_count; k++)
            action_of_command[group->commands[k]] = a;
        name_accesses(b, action, naming_of);
    }
    for (int32_t e = 0, a = 0; e < b->step->event_count; e++) {
        const uf_event *event = &b->step->events[e];
        for (; a < arrlen(b->actions) && b->actions[a].event == e; a++)
            touch_host(b, &b->actions[a]);
        if (event->kind == UF_EVENT_SUBMIT)
            touch_submission(b, e, action_of_command, naming_of);
        const uf_buffer *freed =
            event->kind == UF_EVENT_FREE ? uf_find_buffer(b->catalog, event->range.buffer) : NULL;
        if (freed)
            touch_range(b, (uf_touch){.event = e, .command = UF_NO_INDEX, .action = UF_NO_INDEX},
                        (uf_range){freed->id, 0, freed->size}, true);
    }
}

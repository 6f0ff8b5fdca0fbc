// Assigns each access of a group to the commands that make it. The bytes are the tensor's: a
// binding only says which command it is.
#include "core/memory/builder.h"

enum { SCRATCH_WORD = 4 };

// How the commands of a group name one of its accesses.
typedef enum naming { UNNAMED, BY_EVERY_COMMAND, BY_WIDER_BINDING, BY_BINDING } naming;

static naming names(const uf_command_accesses *made, const uf_access *access)
{
    uf_range span = uf_footprint_span(&access->bytes);
    naming best = made->incomplete && access->write ? BY_EVERY_COMMAND : UNNAMED;
    for (const uf_command_access *a = made->slots; a < made->slots + made->count; a++) {
        if (!(access->write ? a->writes : a->reads) || !uf_ranges_meet(a->range, span))
            continue;
        if (a->range.offset <= span.offset && span.offset - a->range.offset < made->alignment)
            return BY_BINDING;
        best = BY_WIDER_BINDING;
    }
    return best;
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
        if ((b->budget -= action->access_count) < 0 || !b->memory->kernels[group->commands[k]])
            continue;
        uf_command_accesses made;
        uf_memory_accesses(b->memory, group->commands[k], &made);
        for (uint32_t slot = 0; slot < made.count; slot++)
            from_scratch |= made.slots[slot].scratch && made.slots[slot].reads;
        for (int32_t i = 0; i < action->access_count; i++) {
            naming by_this = names(&made, &accesses[i]);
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
static void touch_scratch(uf_builder *b, uf_touch touch, const uf_command_accesses *made,
                          bool fills_scratch)
{
    touch.scratch = true;
    for (const uf_command_access *a = made->slots; a < made->slots + made->count; a++) {
        uf_range start = a->range;
        start.size = UF_MIN(start.size, (uint64_t)SCRATCH_WORD);
        if (a->scratch)
            touch_range(b, touch, start, a->writes && (fills_scratch || !a->reads));
    }
}

static void touch_dispatch(uf_builder *b, uf_touch touch, const uf_command_accesses *made,
                           const naming *naming_of)
{
    const uf_served *served = &b->attribution->served[touch.command];
    const uf_action *action = &b->actions[touch.action];
    int32_t first_command = b->attribution->groups[action->group].commands[0];
    if ((b->budget -= action->access_count) < 0)
        return;
    for (int32_t i = action->first_access; i < action->first_access + action->access_count; i++) {
        bool prepares = served->role == UF_ROLE_PREPARE;
        if (naming_of[i] == BY_EVERY_COMMAND
                ? prepares
                : !naming_of[i] || names(made, &b->accesses[i]) < naming_of[i])
            continue;
        b->accesses[i].commands |= UINT64_C(1) << (touch.command - first_command) % 64;
        touch_access(b, touch, i);
    }
    touch_scratch(b, touch, made,
                  served->role == UF_ROLE_PREPARE ||
                      b->attribution->groups[served->group].feeds_next);
}

static void touch_submission(uf_builder *b, int32_t event, const int32_t *action_of_command,
                             const naming *naming_of)
{
    const uf_event *submit = &b->step->events[event];
    for (int32_t c = submit->first; c < submit->first + submit->count && --b->budget >= 0; c++) {
        uf_touch touch = {.event = event, .command = c, .action = action_of_command[c]};
        uf_command_accesses made;
        uf_memory_accesses(b->memory, c, &made);
        if (b->memory->kernels[c] && touch.action != UF_NO_INDEX)
            touch_dispatch(b, touch, &made, naming_of);
        // A copy or a fill uses all of its ranges.
        for (uint32_t slot = 0; !b->memory->kernels[c] && slot < made.count; slot++)
            if (made.slots[slot].reads || made.slots[slot].writes)
                touch_range(b, touch, made.slots[slot].range, made.slots[slot].writes);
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
    int32_t *action_of_command = uf_no_index_array(b, b->step->command_count);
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

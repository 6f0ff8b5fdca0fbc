// A reader finds bytes that were never written, or were overwritten too early.
#include "core/base/text.h"
#include "core/check/context.h"

#include <inttypes.h>

enum { MAX_NAMED = 16 };

static void advise(uf_check_context *q, uf_finding *finding)
{
    uf_advise(q, finding, "view", uf_say(q, "--graph %" PRIu64, q->step->number));
}

// Actions [first, end) have no command.
static void accuse_missing(uf_check_context *q, int32_t first, int32_t end)
{
    const uf_memory *memory = q->memory;
    int32_t node = memory->actions[end - 1].first;
    const uf_value *value = &memory->values[memory->value_of[node]];
    const char *reader = value->reader_count
                             ? uf_tensor_label(&q->found.arena, q->graph, value->readers[0])
                             : "the program";
    uf_common_bytes bytes = {uf_footprint_bytes(&value->bytes),
                             .span = uf_footprint_span(&value->bytes)};
    const char *cause = uf_say(q, "no command computes %s", uf_say_action(q, memory, end - 1));
    uf_finding *finding = uf_accuse(q, UF_STALE_READ, (uf_blame){end - 1, first}, bytes.span,
                                    "%s, so %s finds %s of %s unwritten", cause, reader,
                                    uf_say_bytes(q, bytes), uf_say_buffer(q, bytes.span.buffer));
    finding->cause = cause;
    for (int32_t action = UF_MAX(first, end - MAX_NAMED); action < end; action++)
        uf_name_action(q, finding, action);
    if (value->reader_count)
        uf_name_tensor(q, finding, value->readers[0]);
    if (end - first > 1)
        uf_finding_evidence(&q->found, finding, "%d nodes in a row have no command, from %s on",
                            end - first, uf_say_action(q, memory, first));
    uf_advise_dump(q, finding);
}

static int32_t action_of_group(const uf_memory *memory, int32_t group, int32_t before)
{
    while (--before >= 0 && memory->actions[before].group != group)
        ;
    return before;
}

static void accuse_unwritten(uf_check_context *q, const uf_breach *breach)
{
    const uf_memory *memory = q->memory;
    const uf_access *read = &memory->accesses[breach->victim];
    const uf_value *value = &memory->values[read->value];
    int32_t producer = action_of_group(memory, value->group, read->action);
    if (producer == UF_NO_INDEX)
        return;
    const char *source = uf_say_tensor(q, q->graph, value->tensor);
    const char *reader = uf_say_action(q, memory, read->action);
    uf_finding *finding =
        uf_accuse(q, UF_STALE_READ, (uf_blame){producer, read->action}, breach->bytes.span,
                  "%s reads %s at %s of %s, which %s%s never writes", reader, source,
                  uf_say_bytes(q, breach->bytes), uf_say_buffer(q, breach->bytes.span.buffer),
                  uf_say_action(q, memory, producer), uf_say_kernel(q, memory, producer));
    finding->cause = uf_say(q, "%s reads %s at %s, which are never written", reader, source,
                            uf_say_bytes(q, breach->bytes));
    uf_name_action(q, finding, read->action);
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, read->tensor));
    int32_t copy = memory->attribution->groups[value->group].elided_copy;
    if (copy != UF_NO_TENSOR)
        uf_finding_evidence(&q->found, finding, "those bytes go straight to the target of %s",
                            uf_tensor_label(&q->found.arena, q->graph, copy));
    else
        uf_finding_evidence(&q->found, finding, "the fusion keeps that result to itself");
    advise(q, finding);
}

static void accuse_overwritten(uf_check_context *q, const uf_breach *breach, uf_common_bytes bytes)
{
    const uf_memory *memory = q->memory;
    const uf_access *write = &memory->accesses[breach->cause];
    const uf_access *victim = &memory->accesses[breach->victim];
    const char *lost = uf_say_tensor(q, q->graph, victim->tensor);
    const char *output = uf_say_tensor(q, q->graph, write->tensor);
    const char *when =
        breach->kind == UF_BREACH_SELF
            ? "while it still reads them"
            : uf_say(q, "before %s has %s them", uf_say_action(q, memory, victim->action),
                     victim->write ? "written" : "read");
    uf_finding *finding =
        uf_accuse(q, UF_STALE_READ, (uf_blame){write->action, victim->action}, bytes.span,
                  "%s%s overwrites %s at %s of %s %s", uf_say_action(q, memory, write->action),
                  uf_say_kernel(q, memory, write->action), lost, uf_say_bytes(q, bytes),
                  uf_say_buffer(q, bytes.span.buffer), when);
    finding->cause =
        uf_say(q, "%s overwrites %s at %s %s", output, lost, uf_say_bytes(q, bytes), when);
    uf_name_action(q, finding, victim->action);
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, write->tensor));
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, victim->tensor));
    if (breach->kind == UF_BREACH_EARLY)
        uf_finding_evidence(&q->found, finding, "%s is elided, so it takes effect at node %d",
                            uf_tensor_label(&q->found.arena, q->graph, write->node),
                            memory->actions[write->action].first);
    advise(q, finding);
}

static void accuse_scratch(uf_check_context *q, const uf_breach *breach)
{
    const uf_memory *memory = q->memory;
    const uf_touch *read = &memory->touches[breach->victim];
    const char *holds =
        breach->cause == UF_NO_INDEX
            ? "no command of this graph has written yet"
            : uf_say(q, "holds what %s left there",
                     uf_say_action(q, memory, memory->touches[breach->cause].action));
    const char *cause = uf_say(q, "it reads scratch from byte %" PRIu64 " of %s, which %s",
                               read->span.offset, uf_say_buffer(q, read->span.buffer), holds);
    uf_finding *finding = uf_accuse(q, UF_STALE_READ, (uf_blame){read->action, UF_NO_INDEX},
                                    read->span, "%s%s lacks a pass that prepares for it: %s",
                                    uf_say_action(q, memory, read->action),
                                    uf_say_kernel(q, memory, read->action), cause);
    finding->cause = cause;
    uf_advise_dump(q, finding);
}

// How many dispatches a group must have, or 0 if that is open. Tokens count only where the shape of
// the dispatch shows that it can do no more than one.
static int64_t dispatches_due(uf_check_context *q, const uf_group *group, const uf_kernel *kernel)
{
    const uf_tensor *ids = uf_source(q->graph, &q->graph->tensors[group->nodes[0]], 2);
    const uint32_t *shape = q->memory->step->commands[group->main_command].groups;
    bool by_token = kernel->per_token && ids && shape[1] == ids->ne[0] && shape[2] == 1;
    return by_token ? ids->ne[1] : kernel->passes;
}

static void check_dispatches(uf_check_context *q, int32_t index)
{
    const uf_memory *memory = q->memory;
    const uf_group *group = &memory->attribution->groups[memory->actions[index].group];
    const uf_kernel *kernel = memory->kernels[group->main_command];
    if (!kernel || !memory->step->finished || memory->attribution->unattributed)
        return;
    int64_t due = dispatches_due(q, group, kernel);
    int32_t count = 0, last = group->nodes[group->node_count - 1];
    for (int32_t k = 0; k < group->command_count; k++) {
        uf_role role = memory->attribution->served[group->commands[k]].role;
        count += role == UF_ROLE_COMPUTE || (role == UF_ROLE_PREPARE && kernel->multi_pass);
    }
    if (count >= due)
        return;
    const char *cause = uf_say(q, "it has dispatches for only %d of its %" PRId64 " %s", count, due,
                               kernel->multi_pass ? "passes" : "tokens");
    uf_finding *finding = uf_accuse(
        q, UF_STALE_READ, (uf_blame){index, UF_NO_INDEX}, uf_tensor_range(&q->graph->tensors[last]),
        "%s%s leaves its result unfinished: %s", uf_say_action(q, memory, index),
        uf_say_kernel(q, memory, index), cause);
    finding->cause = cause;
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, last));
    uf_advise_dump(q, finding);
}

static bool is_unfused(const uf_memory *memory, const uf_breach *breach)
{
    int32_t group = memory->actions[memory->accesses[breach->cause].action].group;
    return group == UF_NO_GROUP || !memory->attribution->groups[group].fused;
}

void uf_check_stale_read(uf_check_context *q)
{
    const uf_memory *memory = q->memory;
    for (int32_t first = 0, end; first < memory->action_count; first = end + 1) {
        for (end = first; end < memory->action_count && memory->actions[end].actor == UF_BY_NOBODY;)
            end++;
        if (end > first && uf_has_room(q))
            accuse_missing(q, first, end);
    }
    for (int32_t a = 0; a < memory->action_count; a++)
        if (memory->actions[a].actor == UF_BY_COMMANDS && uf_has_room(q))
            check_dispatches(q, a);
    for (int32_t i = 0; i < memory->breach_count && uf_has_room(q); i++) {
        const uf_breach *breach = &memory->breaches[i];
        bool overwrites = breach->kind == UF_BREACH_CLOBBERED || breach->kind == UF_BREACH_EARLY ||
                          (breach->kind == UF_BREACH_SELF && is_unfused(memory, breach));
        uf_common_bytes bytes;
        if (breach->kind == UF_BREACH_UNWRITTEN)
            accuse_unwritten(q, breach);
        else if (breach->kind == UF_BREACH_SCRATCH)
            accuse_scratch(q, breach);
        else if (overwrites && uf_breach_holds(q, breach, UF_STALE_READ, &bytes))
            accuse_overwritten(q, breach, bytes);
    }
}

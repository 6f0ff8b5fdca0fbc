// Run order breaks a dependency that program order has.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/context.h"

#include <inttypes.h>

static void accuse(uf_check_context *q, const uf_access *early, const uf_access *late,
                   uf_common_bytes bytes)
{
    const uf_memory *memory = q->memory;
    const char *owner = uf_say_tensor(q, q->graph, memory->values[early->value].owner);
    const char *jumper = uf_tensor_label(&q->found.arena, q->graph, early->node);
    const char *passed = uf_tensor_label(&q->found.arena, q->graph, late->node);
    const char *cause =
        uf_say(q, "%s %s %s at %s before %s has %s them", jumper, early->write ? "writes" : "reads",
               owner, uf_say_bytes(q, bytes), passed, late->write ? "written" : "read");
    uf_finding *finding =
        uf_accuse(q, UF_REORDER, (uf_blame){early->action, late->action}, bytes.span,
                  "%s, though program order has them the other way round", cause);
    finding->cause = cause;
    uf_name_action(q, finding, late->action);
    uf_finding_evidence(
        &q->found, finding, "in program order, %s is at place %d and %s at place %d", passed,
        memory->program_position[late->node], jumper, memory->program_position[early->node]);
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, early->tensor));
    if (late->tensor != early->tensor)
        uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, late->tensor));
    if (early->node > late->node)
        uf_finding_evidence(&q->found, finding,
                            "the nodes are in order, but their commands are not");
    uf_advise(q, finding, "replay",
              uf_say(q, "--graphs %" PRIu64 " --reschedule", q->step->number));
}

static void remark_idle(uf_check_context *q, const uf_access *early, const uf_access *late)
{
    uf_remark(q, "latent", "",
              "latent reorder, first in graph %" PRIu64
              ": %s runs before %s against program order; "
              "that does no harm only because %s still held the zeros that it is cleared to",
              q->step->number, uf_tensor_label(&q->found.arena, q->graph, early->node),
              uf_tensor_label(&q->found.arena, q->graph, late->node),
              uf_say_tensor(q, q->graph, q->memory->values[early->value].owner));
}

void uf_check_reorder(uf_check_context *q)
{
    const uf_memory *memory = q->memory;
    for (int32_t i = 0, next_idle = 0; i < memory->breach_count; i++) {
        const uf_breach *breach = &memory->breaches[i];
        bool idle = next_idle < arrlen(q->idle) && q->idle[next_idle] == i;
        next_idle += idle;
        uf_common_bytes bytes;
        if (breach->kind != UF_BREACH_INVERTED || !uf_breach_holds(q, breach, UF_REORDER, &bytes))
            continue;
        const uf_access *early = &memory->accesses[breach->cause];
        const uf_access *late = &memory->accesses[breach->victim];
        if (idle)
            remark_idle(q, early, late);
        else
            accuse(q, early, late, bytes);
    }
}

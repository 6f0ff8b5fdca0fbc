// A fused command writes bytes that it still has to read.
#include "core/check/context.h"

#include <inttypes.h>

static void accuse(uf_check_context *q, const uf_access *write, const uf_access *read,
                   uf_common_bytes bytes)
{
    const char *output = uf_say_tensor(q, q->graph, write->tensor);
    const char *input = uf_say_tensor(q, q->graph, read->tensor);
    uf_finding *finding = uf_accuse(
        q, UF_FUSION_OVERLAP, (uf_blame){write->action, UF_NO_INDEX}, bytes.span,
        "%s%s writes %s over %s, which it still has to read, at %s of %s",
        uf_say_action(q, q->memory, write->action), uf_say_kernel(q, q->memory, write->action),
        output, input, uf_say_bytes(q, bytes), uf_say_buffer(q, bytes.span.buffer));
    finding->cause =
        uf_say(q, "its output %s overlaps %s at %s", output, input, uf_say_bytes(q, bytes));
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, write->tensor));
    uf_finding_evidence(&q->found, finding, "%s", uf_say_layout(q, q->graph, read->tensor));
    bool exact =
        uf_tensors_coincide(&q->graph->tensors[write->tensor], &q->graph->tensors[read->tensor]);
    uf_finding_evidence(&q->found, finding, "%s reads %s, and %s",
                        uf_tensor_label(&q->found.arena, q->graph, read->node), input,
                        exact ? "each output element needs input elements that others overwrite"
                              : "the two do not lie element on element");
    if (q->graph->tensors[read->tensor].op == UF_OP_NONE)
        uf_finding_evidence(&q->found, finding,
                            "%s is a leaf, and ggml's overlap guard passes over leaves", input);
    uf_advise(q, finding, "replay", uf_say(q, "--graphs %" PRIu64, q->step->number));
}

void uf_check_fusion_overlap(uf_check_context *q)
{
    const uf_memory *memory = q->memory;
    for (int32_t i = 0, last = UF_NO_INDEX; i < memory->breach_count; i++) {
        const uf_breach *breach = &memory->breaches[i];
        if (breach->kind != UF_BREACH_SELF)
            continue;
        const uf_access *write = &memory->accesses[breach->cause];
        int32_t group = memory->actions[write->action].group;
        uf_common_bytes bytes;
        if (group == UF_NO_GROUP || !memory->attribution->groups[group].fused ||
            write->action == last || !uf_breach_holds(q, breach, UF_FUSION_OVERLAP, &bytes))
            continue;
        accuse(q, write, &memory->accesses[breach->victim], bytes);
        last = write->action;
    }
}

// Conflicting accesses on a device, with nothing to order them.
#include "core/check/context.h"

void uf_check_missing_barrier(uf_check_context *q)
{
    for (size_t i = 0; i < q->race_count; i++) {
        const uf_race *race = &q->races[i];
        if (race->gap == UF_GAP_WAIT)
            continue;
        const char *lacking = race->gap == UF_GAP_BARRIER ? "no barrier between them"
                                                          : "no semaphore between their queues";
        uf_finding *finding = uf_accuse_race(q, UF_MISSING_BARRIER, race, lacking);
        if (!finding)
            continue;
        uf_finding_evidence(&q->found, finding, "command %d must wait for command %d%s",
                            race->later.touch->command, race->earlier.touch->command,
                            race->earlier.graph == race->later.graph ? ""
                                                                     : " of the earlier graph");
        uf_advise_dump(q, finding);
    }
}

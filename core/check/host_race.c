// The host touches bytes that a device may still be at work on.
#include "core/check/context.h"

#include <inttypes.h>

void uf_check_host_race(uf_check_context *q)
{
    for (size_t i = 0; i < q->race_count; i++) {
        const uf_race *race = &q->races[i];
        uf_finding *finding = race->gap == UF_GAP_WAIT
                                  ? uf_accuse_race(q, UF_HOST_RACE, race, "no wait between them")
                                  : NULL;
        if (!finding)
            continue;
        uf_finding_evidence(&q->found, finding,
                            "the device's work was %s and not yet waited for, so timing decides "
                            "which comes first",
                            race->earlier.touch->command == UF_NO_INDEX ? "requested"
                                                                        : "submitted");
        const char *from = race->earlier.graph < q->step->number
                               ? uf_say(q, "%" PRIu64 "-", race->earlier.graph)
                               : "";
        uf_advise(q, finding, "replay",
                  uf_say(q, "--graphs %s%" PRIu64 " --reschedule", from, q->step->number));
    }
}

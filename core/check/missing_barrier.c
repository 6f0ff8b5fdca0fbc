// Conflicting accesses on a device, with nothing to order them.
#include "core/check/context.h"

static bool on_streams(const uf_race *race)
{
    const uf_memory *memory = race->later.memory;
    const uf_event *submit = &memory->step->events[race->later.touch->event];
    return uf_profile_of_submission(memory->catalog, submit)->in_order;
}

void uf_check_missing_barrier(uf_check_context *ctx)
{
    for (size_t i = 0; i < ctx->race_count; i++) {
        const uf_race *race = &ctx->races[i];
        if (race->missing == UF_MISSING_SYNC_WAIT)
            continue;
        const char *missing = race->missing == UF_MISSING_SYNC_BARRIER ? "no barrier between them"
                              : on_streams(race) ? "no event between their streams"
                                                 : "no semaphore between their queues";
        uf_finding *finding = uf_add_race(ctx, UF_MISSING_BARRIER, race, missing);
        if (!finding)
            continue;
        uf_finding_evidence(&ctx->found, finding, "command %d must wait for command %d%s",
                            race->later.touch->command, race->earlier.touch->command,
                            race->earlier.graph == race->later.graph ? ""
                                                                     : " of the earlier graph");
        uf_suggest_dump(ctx, finding);
    }
}

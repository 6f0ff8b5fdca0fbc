// The host reads or writes bytes that a device may still be using.
#include "core/check/context.h"

void uf_check_host_race(uf_check_context *ctx)
{
    for (size_t i = 0; i < ctx->race_count; i++) {
        const uf_race *race = &ctx->races[i];
        uf_finding *finding = race->missing == UF_MISSING_SYNC_WAIT
                                  ? uf_add_race(ctx, UF_HOST_RACE, race, "no wait between them")
                                  : NULL;
        if (!finding)
            continue;
        uf_finding_evidence(&ctx->found, finding,
                            "the device's work was %s and not yet waited for, so timing decides "
                            "which comes first",
                            race->earlier.touch->command == UF_NO_INDEX ? "requested"
                                                                        : "submitted");
        uf_suggest_picture(ctx, finding);
    }
}

// The host reads or writes bytes that a device may still be using.
#include "core/check/context.h"

static const char *title_of(uf_check_context *ctx, const uf_race *race)
{
    static const char *const nouns[] = {"upload", "download", "copy"};
    const uf_touch *host = race->later.touch, *device = race->earlier.touch;
    const uf_memory *memory = race->earlier.memory;
    const uf_action *action =
        device->action == UF_NO_INDEX ? NULL : &memory->actions[device->action];
    bool moves = action && action->actor == UF_BY_TRANSFER && action->access_count;
    int32_t access = moves ? action->first_access : device->access;
    const char *verb = host->action == UF_NO_INDEX ? "frees" : host->write ? "overwrites" : "reads";
    const char *what = access == UF_NO_INDEX ? "memory"
                                             : uf_describe_tensor(ctx->arena, memory->step->graph,
                                                                  memory->accesses[access].tensor);
    if (moves)
        return uf_arena_printf(ctx->arena, "the CPU %s %s while its %s is still pending", verb,
                               what, nouns[memory->transfers[action->transfer].kind]);
    return uf_arena_printf(ctx->arena, "the CPU %s %s while the GPU may still %s it", verb, what,
                           device->write ? "write" : "read");
}

// Within a scheduled graph it is the scheduler that has to wait; between graphs, the program.
static bool is_schedulers(const uf_check_context *ctx, const uf_race_side *host)
{
    int32_t event = host->touch->event;
    return uf_is_scheduled(ctx->step) && event >= 0 && event < ctx->step->event_count &&
           ctx->step->events[event].in_graph;
}

void uf_check_host_race(uf_check_context *ctx)
{
    for (size_t i = 0; i < ctx->race_count; i++) {
        const uf_race *race = &ctx->races[i];
        uf_finding *finding = race->missing == UF_MISSING_SYNC_WAIT
                                  ? uf_add_race(ctx, UF_HOST_RACE, race, "no wait between them")
                                  : NULL;
        if (!finding)
            continue;
        finding->title = title_of(ctx, race);
        finding->component = is_schedulers(ctx, &race->later) ? UF_IN_SCHEDULER : UF_IN_PROGRAM;
        uf_finding_evidence(&ctx->found, finding,
                            "the device's work was %s and not yet waited for, so timing decides "
                            "which comes first",
                            race->earlier.touch->command == UF_NO_INDEX ? "requested"
                                                                        : "submitted");
        uf_suggest_picture(ctx, finding);
    }
}

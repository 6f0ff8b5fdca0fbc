#include "replay/tools/reduce/fetch.h"

#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/verdict/job.h"

#include <inttypes.h>

static const char *path_of(uf_arena *arena, const char *folder, uint64_t graph, const uf_feed *feed)
{
    return uf_arena_printf(
        arena, "%s/value-%" PRIu64 "-%" PRIu32 "-%" PRIu64 "-%" PRIu64 "-%" PRId32, folder, graph,
        feed->origin.buffer, feed->origin.offset, feed->origin.size, feed->time);
}

static bool run_job(const uf_fetcher *fetcher, uf_engine_id engine, uf_fetch_arguments wanted,
                    uf_error *error)
{
    uf_replay_options options = *fetcher->options;
    options.reschedule = false;
    options.kernels = NULL;
    options.variant = NULL;
    uf_job job = {
        .kind = UF_JOB_FETCH,
        .trace = fetcher->trace,
        .options = &options,
        .engine = engine,
        .unfused = true,
        .fetch = wanted,
        .activity = "fetching values",
    };
    uf_report report = {0};
    uf_outcome outcome = {0};
    bool ok = uf_job_run(&job, &report, &outcome, error);
    uf_report_free(&report);
    return ok;
}

// The recorded commands cannot run node by node.
static bool run_on_any_engine(const uf_fetcher *fetcher, uf_fetch_arguments wanted, uf_error *error)
{
    uf_error ignored;
    if (fetcher->options->ggml)
        return run_job(fetcher, UF_ENGINE_GGML, wanted, error);
    return run_job(fetcher, UF_ENGINE_BUILTIN, wanted, &ignored) ||
           run_job(fetcher, UF_ENGINE_REFERENCE, wanted, error);
}

bool uf_fetch_feeds(uf_arena *arena, const uf_fetcher *fetcher, const uf_cut *cut,
                    const void **bytes, uf_error *error)
{
    uint64_t graph = cut->selection->step->number;
    uf_wanted_value *missing = UF_NEW(arena, uf_wanted_value, arrlenu(cut->feeds));
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(cut->feeds); i++) {
        const uf_feed *feed = &cut->feeds[i];
        const char *path = path_of(arena, fetcher->folder, graph, feed);
        if (!uf_is_file(path))
            missing[count++] = (uf_wanted_value){feed->origin, feed->time, path};
    }
    bool ok =
        !count || run_on_any_engine(fetcher, (uf_fetch_arguments){graph, missing, count}, error);
    for (size_t i = 0; ok && i < arrlenu(cut->feeds); i++) {
        const char *path = path_of(arena, fetcher->folder, graph, &cut->feeds[i]);
        bytes[i] = NULL;
        if (uf_is_file(path))
            ok = (bytes[i] = uf_read_file(arena, path, NULL, error)) != NULL;
    }
    return ok;
}

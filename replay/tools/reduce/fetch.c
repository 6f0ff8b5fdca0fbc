#include "replay/tools/reduce/fetch.h"

#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/worker/task.h"

#include <inttypes.h>

typedef struct sampler {
    uf_task *task;
    uf_engine *engine;
    uf_arena arena;
    uint64_t step, wanted_step, graph;
    uf_feed *pending; // an stb_ds array
} sampler;

static const char *path_of(uf_arena *arena, const char *folder, uint64_t graph, const uf_feed *feed)
{
    return uf_arena_printf(
        arena, "%s/value-%" PRIu64 "-%" PRIu32 "-%" PRIu64 "-%" PRIu64 "-%" PRId32, folder, graph,
        feed->origin.buffer, feed->origin.offset, feed->origin.size, feed->time);
}

static bool sample_due(sampler *s, int32_t time, uf_error *error)
{
    for (ptrdiff_t i = arrlen(s->pending) - 1; i >= 0; i--) {
        uf_feed feed = s->pending[i];
        if (feed.time > time)
            continue;
        const uf_buffer *buffer =
            uf_find_buffer(uf_trace_catalog(s->task->trace), feed.origin.buffer);
        arrdelswap(s->pending, i);
        if (!buffer || !uf_range_holds((uf_range){buffer->id, 0, buffer->size}, feed.origin))
            continue;
        void *bytes = uf_alloc(1, feed.origin.size);
        bool ok = s->engine->calls->read(s->engine, feed.origin, bytes, error) &&
                  uf_write_file(path_of(&s->arena, s->task->job.folder, s->graph, &feed), bytes,
                                feed.origin.size, error);
        free(bytes);
        if (!ok)
            return false;
    }
    return true;
}

// The wanted graph runs node by node, and no further than needed: its fault may be a crash.
static bool run_split(void *context, const uf_slice *split, uf_error *error)
{
    sampler *s = context;
    if (s->step != s->wanted_step)
        return s->engine->calls->run(s->engine, split, error);
    for (int32_t i = split->first; i < split->first + split->count; i++) {
        uf_slice one = *split;
        one.first = i;
        one.count = 1;
        if (!sample_due(s, 2 * i, error))
            return false;
        if (arrlen(s->pending) == 0)
            return true;
        uf_task_announce(s->task, s->step, i, 1);
        if ((uf_does_work(&split->graph->tensors[i]) && !uf_engine_run(s->engine, &one, error)) ||
            !sample_due(s, 2 * i + 1, error))
            return false;
    }
    return true;
}

bool uf_fetch_task(uf_task *task, uf_error *error)
{
    sampler s = {task, .graph = uf_json_count_in(task->job.arguments, "graph")};
    if (!uf_trace_find(task->trace, s.graph, &s.wanted_step, error) ||
        !(s.engine = uf_task_engine(task, task->job.engine, true, false, error)))
        return false;
    json_t *feeds = json_object_get(task->job.arguments, "feeds");
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        json_int_t buffer = 0, offset = 0, size = 0, time = 0;
        json_unpack(json_array_get(feeds, i), "[IIII]", &buffer, &offset, &size, &time);
        uf_range origin = {(uint32_t)buffer, (uint64_t)offset, (uint64_t)size};
        arrput(s.pending, ((uf_feed){.origin = origin, .time = (int32_t)time}));
    }
    uf_player *player = uf_task_player(task, s.engine, &(uf_player_hooks){&s, .split = run_split});
    bool ok = true;
    for (s.step = 0; ok && s.step <= s.wanted_step; s.step++)
        ok = uf_player_step(player, s.step, error);
    uf_player_close(player);
    s.engine->calls->close(s.engine);
    arrfree(s.pending);
    uf_arena_free(&s.arena);
    return ok;
}

static bool run_job(const uf_fetcher *fetcher, uf_engine_id engine, json_t *wanted, uf_error *error)
{
    uf_replay_options options = *fetcher->options;
    options.reschedule = false;
    options.kernels = NULL;
    options.variant = NULL;
    uf_job job = {
        .task = "fetch",
        .trace = fetcher->trace,
        .options = &options,
        .engine = engine,
        .unfused = true,
        .folder = fetcher->folder,
        .arguments = wanted,
        .activity = "fetching values",
    };
    uf_report report = {0};
    uf_outcome outcome = {0};
    bool ok = uf_job_run(&job, &report, &outcome, error);
    json_decref(outcome.result);
    uf_report_free(&report);
    return ok;
}

// The recorded commands cannot run node by node.
static bool run_on_any_engine(const uf_fetcher *fetcher, json_t *wanted, uf_error *error)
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
    json_t *missing = json_array();
    json_t *wanted = json_pack("{sI so}", "graph", (json_int_t)graph, "feeds", missing);
    for (size_t i = 0; i < arrlenu(cut->feeds); i++) {
        const uf_feed *feed = &cut->feeds[i];
        if (!uf_is_file(path_of(arena, fetcher->folder, graph, feed)))
            json_array_append_new(missing,
                                  json_pack("[IIII]", (json_int_t)feed->origin.buffer,
                                            (json_int_t)feed->origin.offset,
                                            (json_int_t)feed->origin.size, (json_int_t)feed->time));
    }
    bool ok = json_array_size(missing) == 0 || run_on_any_engine(fetcher, wanted, error);
    json_decref(wanted);
    for (size_t i = 0; ok && i < arrlenu(cut->feeds); i++) {
        const char *path = path_of(arena, fetcher->folder, graph, &cut->feeds[i]);
        bytes[i] = NULL;
        if (uf_is_file(path))
            ok = (bytes[i] = uf_read_file(arena, path, NULL, error)) != NULL;
    }
    return ok;
}

#include "replay/tools/shake/shake.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/report/next.h"
#include "core/trace/writer.h"
#include "replay/tools/shake/rewrite.h"
#include "replay/verdict/job.h"
#include "replay/verdict/next.h"
#include "replay/verdict/predicate.h"

#include <inttypes.h>
#include <string.h>

typedef struct shaker {
    uf_arena arena;
    uf_trace *trace;
    const uf_shake_options *shake;
    uf_replay_options options;
    const char *folder, *shaken;
    uint64_t seed, tried, moved;
} shaker;

static bool check_options(shaker *s, uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    uf_replay_options *options = &s->options;
    options->engine = options->engine || options->ggml ? options->engine : UF_ENGINE_BUILTIN;
    options->keep_schedule = true;
    uf_engine_id engine;
    if (!uf_replay_admits(s->trace, options, &engine, error))
        return false;
    options->engine = engine;
    if (uf_engines[engine].replays_commands)
        return uf_fail(
            error, UF_BAD_INPUT,
            "recorded commands fit only the recorded layout; shake with builtin or --ggml");
    if (options->reschedule)
        return uf_fail(error, UF_BAD_INPUT, "--reschedule would undo the layouts of --shake");
    if (!s->shake->layouts)
        return uf_fail(error, UF_BAD_INPUT, "--shake needs at least one layout");
    // A model beside the trace is not beside the shaken one.
    for (uint32_t i = 0; !options->model && !options->random_weights && i < catalog->model_count;
         i++)
        if (!uf_is_file(catalog->models[i].path))
            options->model = uf_dir_name(&s->arena, catalog->path);
    return true;
}

// Whose fusions the layouts aim at. Vulkan's stand in for those of a backend that has none known.
static const uf_backend_profile *profile_of_replay(const shaker *s)
{
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    const char *name = s->options.backend;
    for (uint32_t i = 0; !name && i < catalog->backend_count; i++)
        name = catalog->backends[i].host ? NULL : catalog->backends[i].registry;
    const uf_backend_profile *profile = uf_profile_named(name ? name : "");
    return uf_engines[s->options.engine].uses_build && profile->fusions ? profile
                                                                        : &uf_vulkan_profile;
}

static bool try_layouts(shaker *s, uf_verdict *verdict, uf_error *error)
{
    uint64_t last = uf_last_step(s->trace, &s->options);
    while (s->tried < s->shake->layouts && uf_report_status(&verdict->report) == UF_OK) {
        uf_verdict_free(verdict);
        s->seed = s->shake->seed + s->tried++;
        if (!uf_shake_trace(s->trace, profile_of_replay(s), last, s->seed, s->shaken, &s->moved,
                            error))
            return false;
        if (!s->moved)
            return uf_fail(error, UF_CANNOT_RUN,
                           "there is nothing to shake: no tensor on a GPU is free to move");
        if (!uf_replay(s->shaken, &s->options, verdict, error))
            return false;
    }
    return true;
}

static bool copy_trace(shaker *s, const char *from, uf_error *error)
{
    uf_trace *source = uf_trace_open(from, UF_OPEN_QUICK, error);
    if (!source)
        return false;
    uf_catalog catalog = *uf_trace_catalog(source);
    catalog.header.argv = uf_trace_catalog(s->trace)->header.argv;
    catalog.header.argc = uf_trace_catalog(s->trace)->header.argc;
    catalog.header.parent = uf_shaken_parent(&s->arena, s->trace, s->seed);
    bool ok = uf_trace_copy(source, &catalog, s->shake->output, error);
    uf_trace_close(source);
    return ok;
}

// The layout is recorded once more where that works, so that the file has the faulty commands too.
static bool save(shaker *s, uf_error *error)
{
    uf_job job = {.kind = UF_JOB_WHOLE,
                  .trace = s->shaken,
                  .options = &s->options,
                  .engine = s->options.engine,
                  .observe = uf_arena_printf(&s->arena, "%s/observed.uft", s->folder),
                  .observe_data = true,
                  .observe_shaders = true,
                  .activity = "saving the layout"};
    uf_report ignored = {0};
    uf_outcome outcome = {0};
    bool observed = uf_job_run(&job, &ignored, &outcome, &(uf_error){0}) && !outcome.crashed &&
                    uf_is_file(job.observe);
    uf_report_free(&ignored);
    return copy_trace(s, observed ? job.observe : s->shaken, error);
}

static void explain(shaker *s, uf_report *report)
{
    const char *path = uf_trace_catalog(s->trace)->path, *output = s->shake->output;
    uf_arena *arena = &report->arena;
    const char *again = uf_arena_printf(arena, "--shake 1 --seed %" PRIu64 " %s%s", s->seed,
                                        uf_next_output(arena, "-o", "shaken", ".uft"),
                                        uf_replay_words(arena, &s->options));
    uf_verdict before = {0};
    bool compared = uf_replay(path, &s->options, &before, &(uf_error){0});
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        uf_finding *finding = &report->findings[i];
        bool old = uf_same_finding_in(&before.report, finding) != NULL;
        uf_finding_evidence(report, finding, "found in the layout of seed %" PRIu64 "%s", s->seed,
                            !compared ? ""
                            : old     ? ", and in the recorded one too"
                                      : "; the recorded layout does not show it");
        finding->next = output ? uf_next_picture(arena, output, finding->graph)
                               : uf_next_command(arena, "replay", path, again);
    }
    uf_verdict_free(&before);
}

static bool conclude(shaker *s, uf_verdict *verdict, uf_error *error)
{
    bool failed = arrlenu(verdict->report.findings), saves = failed && s->shake->output;
    if (failed)
        explain(s, &verdict->report);
    verdict->shake = (uf_shake_summary){s->tried, s->shake->seed, s->moved,
                                        failed,   s->seed,        saves ? s->shake->output : NULL};
    return !saves || save(s, error);
}

bool uf_shake(const char *trace, const uf_replay_options *options, const uf_shake_options *shake,
              uf_verdict *verdict, uf_error *error)
{
    *verdict = (uf_verdict){0};
    shaker s = {
        .trace = uf_trace_open(trace, UF_OPEN_VERIFY, error), .shake = shake, .options = *options};
    s.folder = s.trace && check_options(&s, error) ? uf_make_temp_dir(&s.arena, error) : NULL;
    s.shaken = s.folder ? uf_arena_printf(&s.arena, "%s/shaken.uft", s.folder) : NULL;
    bool ok = s.folder && try_layouts(&s, verdict, error) && conclude(&s, verdict, error);
    if (!ok)
        uf_verdict_free(verdict);
    if (s.folder)
        uf_remove_tree(s.folder);
    if (s.trace)
        uf_trace_close(s.trace);
    uf_arena_free(&s.arena);
    return ok;
}

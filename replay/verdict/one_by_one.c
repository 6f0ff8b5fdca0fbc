#include "replay/verdict/one_by_one.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/os/file.h"
#include "replay/protocol/sketch.h"

// The kernels are the same, so this only allows for sums by atomics.
#define SAME_NMSE 1e-6

// The first output that differs, or NULL.
static const uf_sketch *first_difference(uf_mapping a, uf_mapping b, double *nmse)
{
    const uf_sketch *ours = (const uf_sketch *)a.data, *theirs = (const uf_sketch *)b.data;
    for (size_t i = 0; i < UF_MIN(a.size, b.size) / sizeof(uf_sketch); i++)
        if ((*nmse = uf_sketch_distance(&ours[i], &theirs[i])) > SAME_NMSE)
            return &ours[i];
    return NULL;
}

static bool run(uf_stages *s, const uf_replay_options *options, int round, uf_mapping *outputs,
                uf_error *error)
{
    uf_job job = {UF_JOB_WHOLE, s->path, options, s->engine, .activity = "launching one by one"};
    job.whole.sketches =
        uf_arena_printf(&s->measured.arena, "%s/one-by-one-%d.sketches", s->verdict->folder, round);
    uf_report notes = {0};
    uf_outcome outcome;
    bool ok = uf_job_run(&job, &notes, &outcome, error);
    uf_report_free(&notes);
    if (ok && outcome.crashed)
        uf_report_unexamined(&s->measured, UF_GAP_INCONCLUSIVE,
                             "with its kernels launched one by one, the run %s", outcome.how);
    return ok && (outcome.crashed || uf_map_file(job.whole.sketches, outputs, error));
}

static void report(uf_stages *s, const char *const *settings, uint64_t graph, double nmse)
{
    uf_finding *finding = uf_report_add(
        &s->measured, UF_NONDETERMINISTIC, graph,
        "the outputs change by an NMSE of %.3g when the same kernels are launched one by one",
        nmse);
    finding->error = nmse;
    finding->component = UF_IN_SYNCHRONIZATION;
    uf_finding_evidence(&s->measured, finding, "two runs with %s and %s agree with each other",
                        settings[0], settings[1]);
}

bool uf_compare_one_by_one(uf_stages *s, const char *sketches, uf_error *error)
{
    const uf_backend_profile *profile =
        s->verdict->observed ? uf_profile_with_launches(s->verdict->observed) : NULL;
    if (!profile || s->crashed)
        return true;
    uf_arena *arena = &s->measured.arena;
    const char **settings = NULL;
    for (const char *const *given = s->options->switches; given && *given; given++)
        arrput(settings, *given);
    arrput(settings, uf_switch_off(arena, profile->launch_cache_switch));
    arrput(settings, uf_switch_off(arena, profile->launch_overlap_switch));
    arrput(settings, NULL);
    uf_replay_options options = *s->options;
    options.switches = settings;

    uf_mapping fused = {0}, once = {0}, twice = {0};
    double nmse = 0, between = 0;
    bool ok = uf_map_file(sketches, &fused, error) && run(s, &options, 1, &once, error);
    const uf_sketch *differing = ok ? first_difference(fused, once, &nmse) : NULL;
    // A kernel that races with itself is left to the comparison of groups.
    if (differing && (ok = run(s, &options, 2, &twice, error)) && twice.size) {
        const uf_sketch *unsteady = first_difference(once, twice, &between);
        if (!unsteady || unsteady->graph > differing->graph)
            report(s, settings + arrlen(settings) - 3, differing->graph, nmse);
    }
    uf_unmap_file(&fused);
    uf_unmap_file(&once);
    uf_unmap_file(&twice);
    arrfree(settings);
    return ok;
}

#include "replay/tools/timing/fusions.h"

#include "core/base/text.h"
#include "core/check/check.h"
#include "replay/verdict/verdict.h"

#include <string.h>

static bool add_slowdown(uf_trace *trace, const uf_measure *fused, const uf_measure *unfused,
                         uf_report *report, uf_error *error)
{
    uf_step step = {0};
    uint64_t index;
    bool ok = uf_trace_find(trace, fused->graph, &index, error) &&
              uf_trace_step(trace, index, &step, error);
    if (ok) {
        uf_finding *finding = uf_report_add(report, UF_SLOWDOWN, fused->graph,
                                            "%s takes %.2f times as long fused as unfused",
                                            fused->name, fused->median / unfused->median);
        finding->component = UF_IN_FUSION;
        for (int32_t i = fused->first; i < fused->first + fused->count; i++)
            uf_finding_node(report, finding, step.graph, i);
        uf_finding_evidence(report, finding,
                            "the middle half of the runs took %.1f to %.1f us fused, and %.1f to "
                            "%.1f us unfused",
                            fused->low * 1e6, fused->high * 1e6, unfused->low * 1e6,
                            unfused->high * 1e6);
        uf_locate_findings(trace, report);
    }
    uf_step_free(&step);
    return ok;
}

static bool judge(uf_trace *trace, const uf_replay_options *options,
                  const uf_profile profiles[UF_BOTH_WAYS], uf_report *report, uf_error *error)
{
    const uf_measures *fused = &profiles[UF_FUSED].groups, *unfused = &profiles[UF_UNFUSED].groups;
    if (profiles[UF_FUSED].engine != profiles[UF_UNFUSED].engine) {
        uf_report_note(report,
                       "the two sides run different kernels, so a difference is no finding; "
                       "--ggml or --engine builtin compares like with like");
        return true;
    }
    // A kernel that is written for a GPU owes lavapipe no speed. One that is on trial there does.
    if (uf_starts_with(profiles[UF_FUSED].device, "llvmpipe") && !options->kernels &&
        !options->variant) {
        uf_report_note(
            report, "these are times of a CPU that plays a GPU, so a slower fusion is no finding");
        return true;
    }
    for (size_t i = 0; i < fused->count; i++)
        if (fused->items[i].fused && unfused->items[i].dispatches &&
            uf_is_slower(&unfused->items[i], &fused->items[i]) &&
            !add_slowdown(trace, &fused->items[i], &unfused->items[i], report, error))
            return false;
    return true;
}

static bool measure(uf_trace *trace, const uf_replay_options *options,
                    uf_profile profiles[UF_BOTH_WAYS], uf_report *report, uf_error *error)
{
    uf_engine_id engine;
    const char *path = uf_trace_catalog(trace)->path;
    if (!uf_replay_admits(trace, options, &engine, error))
        return false;
    bool recorded = uf_engines[engine].replays_commands;
    uf_time_side sides[UF_BOTH_WAYS] = {{*options, false}, {*options, true}};
    sides[UF_FUSED].options.engine = recorded ? UF_ENGINE_NONE : engine;
    sides[UF_FUSED].options.ggml = recorded ? NULL : options->ggml;
    sides[UF_UNFUSED].options.engine = uf_engines[engine].unfused;
    if (uf_time(&report->arena, path, sides, UF_BOTH_WAYS, profiles, report, error))
        return judge(trace, options, profiles, report, error);

    // Recorded commands may have ops that our own kernels lack.
    uf_error why = *error;
    profiles[UF_UNFUSED] = (uf_profile){0};
    if (!recorded || why.status != UF_CANNOT_RUN ||
        !uf_time(&report->arena, path, sides, 1, profiles, report, error))
        return false;
    uf_report_note(report, "nothing was timed unfused: %s", why.message);
    *error = (uf_error){0};
    return true;
}

bool uf_time_fusions(const char *trace, const uf_replay_options *options,
                     uf_profile profiles[UF_BOTH_WAYS], uf_report *report, uf_error *error)
{
    uf_trace *opened = uf_trace_open(trace, UF_OPEN_VERIFY, error);
    if (!opened)
        return false;
    uf_report_made_up(report, options->random_weights);
    bool ok = measure(opened, options, profiles, report, error);
    uf_trace_close(opened);
    return ok;
}

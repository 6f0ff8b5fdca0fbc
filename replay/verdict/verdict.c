#include "replay/verdict/verdict.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/check/check.h"
#include "core/os/file.h"
#include "core/report/sites.h"
#include "replay/verdict/gaps.h"
#include "replay/verdict/join.h"
#include "replay/verdict/next.h"
#include "replay/verdict/schedule.h"
#include "replay/verdict/static_checks.h"

#include <inttypes.h>
#include <string.h>

static bool choose_engine(const uf_replay_options *options, uf_engine_id *engine, uf_error *error)
{
    *engine = options->engine    ? options->engine
              : options->ggml    ? UF_ENGINE_GGML
              : options->no_fuse ? UF_ENGINE_BUILTIN
                                 : UF_ENGINE_RECORDED;
    bool ggml = uf_engines[*engine].uses_build;
    if (ggml && !options->ggml)
        return uf_fail(error, UF_BAD_INPUT, "the ggml engine needs --ggml DIR");
    if (ggml && (options->kernels || options->no_fuse || options->variant))
        return uf_fail(error, UF_BAD_INPUT,
                       "--kernel, --no-fuse and --variant do not work with --ggml");
    return ggml || !(options->reschedule || options->backend) ||
           uf_fail(error, UF_BAD_INPUT, "--reschedule and --backend need --ggml DIR");
}

bool uf_replay_admits(const uf_trace *trace, const uf_replay_options *options, uf_engine_id *engine,
                      uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    const uf_window *window = &options->graphs;
    if (!choose_engine(options, engine, error))
        return false;
    if (catalog->step_count == 0)
        return uf_fail(error, UF_BAD_INPUT, "%s holds no graph%s%s", catalog->path,
                       *catalog->damage ? ": " : "", catalog->damage);
    if (catalog->header.data == UF_DATA_NONE && !options->random_weights)
        return uf_fail(error, UF_BAD_INPUT,
                       "%s was recorded with --data none, so there is nothing to compute with; "
                       "--random-weights makes data up, and 'unfuse check' needs none",
                       catalog->path);
    uint64_t first = uf_trace_number(trace, 0);
    uint64_t last = uf_trace_number(trace, catalog->step_count - 1);
    return !window->limited || (window->first <= last && window->last >= first) ||
           uf_fail(error, UF_BAD_INPUT, "%s holds graphs %" PRIu64 " to %" PRIu64 " only",
                   catalog->path, first, last);
}

// A fault that is already known is reported even if the search for others fails.
static bool compare_groups(uf_stages *s, const uf_report *checked, uf_error *error)
{
    if (uf_run_second_stage(s, error))
        return true;
    if (error->status != UF_CANNOT_RUN ||
        arrlenu(s->measured.findings) + arrlenu(checked->findings) == 0)
        return false;
    uf_report_unexamined(&s->measured, UF_GAP_INCONCLUSIVE,
                         "there may be more faults, since the search stopped early: %s",
                         error->message);
    *error = (uf_error){0};
    return true;
}

static void note_fixed(uf_report *report, const uf_report *fixed)
{
    for (size_t i = arrlenu(fixed->findings); i-- > 0;)
        uf_report_note(report,
                       "in the recording %s (%s), but not with this build's scheduler; "
                       "'unfuse check' shows it",
                       uf_finding_title(&report->arena, &fixed->findings[i]),
                       uf_kind_name(fixed->findings[i].kind));
}

// `again` asks for the whole verdict again, rescheduled: all that is known to be wrong with the
// recorded schedule is fixed.
static bool run_stages(uf_stages *s, bool *again, uf_error *error)
{
    uf_verdict *verdict = s->verdict;
    uf_report checked = {0}, fixed = {0};
    bool ok = uf_validation_prepare(&verdict->report.arena, s->options, verdict->folder,
                                    &s->validation, error) &&
              uf_run_first_stage(s, error);
    // An engine that was picked by hand is checked on its own commands, not on the recorded ones.
    bool as_recorded = uf_engines[s->engine].replays_commands || s->fell_back;
    const char *commands = as_recorded ? s->path : verdict->observed;
    uf_trace *original = as_recorded ? NULL : s->trace;
    if (ok && s->options->verbose)
        uf_log_fusions(commands, &s->options->graphs);
    ok = ok &&
         (!commands ||
          uf_check_commands(commands, original, &s->options->graphs, &checked, error)) &&
         uf_judge_schedule(s, &checked, &fixed, error);
    note_fixed(&verdict->report, &fixed);
    *again = arrlenu(fixed.findings) && !arrlenu(checked.findings);
    ok =
        ok && (*again || (uf_try_unfinished_graph(s, error) && compare_groups(s, &checked, error)));
    if (ok && !*again) {
        uf_drop_symptoms(&s->measured, &fixed);
        uf_report_fold_repeats(&s->measured);
        uf_join_findings(&s->measured, &checked, &verdict->report);
        // Nobody on CUDA needs to hear that no Vulkan call was validated.
        s->validation.wanted &= !verdict->observed || !uf_profile_with_launches(verdict->observed);
        verdict->validation =
            uf_validation_conclude(&s->validation, commands ? &checked : NULL, &verdict->report);
        uf_place_validation_findings(s);
        if (!s->options->every_site)
            uf_report_fold_sites(&verdict->report);
        uf_report_adopt_notes(&verdict->report, &s->measured);
        uf_report_adopt_notes(&verdict->report, &checked);
    }
    uf_report_free(&checked);
    uf_report_free(&fixed);
    return ok;
}

// Rescheduling makes a new trace, which is then replayed like any other.
static bool run_stages_rescheduled(uf_stages *s, uf_error *error)
{
    uf_verdict *verdict = s->verdict;
    const char *path =
        uf_arena_printf(&verdict->report.arena, "%s/rescheduled.uft", verdict->folder);
    uf_whole_result result;
    // Of an earlier attempt on the recorded schedule, only the notes in the verdict stay.
    uf_report_free(&s->measured);
    s->crashed = false;
    *verdict = (uf_verdict){.report = verdict->report, .folder = verdict->folder};
    if (!uf_run_rescheduled(s, path, &result, error))
        return false;
    if (s->crashed) {
        uf_join_findings(&s->measured, &(uf_report){0}, &verdict->report);
        return true;
    }

    uf_replay_options options = *s->options;
    options.reschedule = false;
    options.keep_schedule = true;
    uf_stages inner = {path, uf_trace_open(path, UF_OPEN_QUICK, error), &options, verdict,
                       .engine = s->engine};
    bool again, ok = inner.trace && run_stages(&inner, &again, error);
    verdict->reproduced = result.reproduced;
    verdict->differs_at = result.differs_at;
    verdict->rescheduled = true;
    uf_report_free(&inner.measured);
    if (inner.trace)
        uf_trace_close(inner.trace);
    return ok;
}

// Another backend, or our own kernels, are not to be looked for in the recorded backend's code.
static void locate_findings(const uf_stages *s)
{
    bool stands_in = s->options->backend || s->options->engine == UF_ENGINE_BUILTIN;
    const char *observed = stands_in ? s->verdict->observed : NULL;
    uf_trace *ran = observed ? uf_trace_open(observed, UF_OPEN_QUICK, &(uf_error){0}) : NULL;
    uf_locate_findings(ran ? ran : s->trace, &s->verdict->report);
    if (ran)
        uf_trace_close(ran);
}

static bool reach_verdict(uf_stages *s, uf_error *error)
{
    bool again = false;
    if (!(s->options->reschedule ? run_stages_rescheduled(s, error) : run_stages(s, &again, error)))
        return false;
    if (again) {
        uf_report_note(&s->verdict->report,
                       "the graphs were replayed as this build schedules them");
        if (!run_stages_rescheduled(s, error))
            return false;
    }
    uf_note_gaps(s);
    uf_report_made_up(&s->verdict->report, s->options->random_weights);
    locate_findings(s);
    uf_suggest_next(s->path, s->options, &s->verdict->report);
    // What lies behind the damage is unknown, so the absence of findings would mislead.
    const uf_catalog *catalog = uf_trace_catalog(s->trace);
    return catalog->integrity != UF_CORRUPT || arrlenu(s->verdict->report.findings) ||
           uf_fail(error, UF_BAD_INPUT, "nothing was found in the intact part of %s, but %s",
                   s->path, catalog->damage);
}

bool uf_replay(const char *trace, const uf_replay_options *options, uf_verdict *verdict,
               uf_error *error)
{
    *verdict = (uf_verdict){0};
    uf_stages s = {trace, .options = options, .verdict = verdict};
    bool ok = (s.trace = uf_trace_open(trace, UF_OPEN_VERIFY, error)) &&
              uf_replay_admits(s.trace, options, &s.engine, error) &&
              (verdict->folder = uf_make_temp_dir(&verdict->report.arena, error)) &&
              reach_verdict(&s, error);
    uf_report_free(&s.measured);
    if (s.trace)
        uf_trace_close(s.trace);
    if (!ok)
        uf_verdict_free(verdict);
    return ok;
}

void uf_verdict_free(uf_verdict *verdict)
{
    if (verdict->folder)
        uf_remove_tree(verdict->folder);
    uf_report_free(&verdict->report);
    *verdict = (uf_verdict){0};
}

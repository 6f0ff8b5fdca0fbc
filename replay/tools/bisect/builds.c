// bisect --builds, and --kernels, which is the same for two.
#include "core/os/file.h"
#include "replay/tools/bisect/change.h"

// If the two ends agree, a fault may still have come and gone. This many builds are looked at.
enum { MOST_BETWEEN = 8 };

typedef struct history {
    uf_search hunt;
    uf_trial **builds;       // an stb_ds array
    ptrdiff_t first;         // the first usable one
    ptrdiff_t before, after; // on either side of the change; `after` is 0 if there is none
    uf_timed_pair race;      // with --time, the latest that had a loser: `first` against `after`
} history;

typedef enum relation { ALIKE, DIFFERENT, UNUSABLE } relation;

static const uf_finding *finding_only_in(const uf_trial *trial, const uf_trial *other)
{
    for (ptrdiff_t run = 0; run < arrlen(trial->verdicts); run++) {
        const uf_finding *findings = trial->verdicts[run].report.findings;
        for (ptrdiff_t i = 0; i < arrlen(findings); i++)
            if (!uf_trial_showing(other, &findings[i], NULL))
                return &findings[i];
    }
    return NULL;
}

static relation relate_verdicts(history *h, uf_trial *build)
{
    uf_search *hunt = &h->hunt;
    uf_trial *first = h->builds[h->first];
    uf_answer here = uf_search_ask(hunt, build), there = uf_search_ask(hunt, first);
    return here == UF_UNUSABLE || there == UF_UNUSABLE ? UNUSABLE
           : here == there                             ? ALIKE
                                                       : DIFFERENT;
}

// Until a finding is held, any that only one of the two has will do.
static relation find_difference(history *h, uf_trial *build, uint32_t runs)
{
    uf_search *hunt = &h->hunt;
    uf_trial *first = h->builds[h->first];
    for (uint32_t run = 1; run <= runs; run++) {
        if (!uf_search_run(hunt, first, run) || !uf_search_run(hunt, build, run))
            return UNUSABLE;
        const uf_finding *gone = finding_only_in(first, build),
                         *new = finding_only_in(build, first);
        if (!gone && !new)
            continue;
        uf_search_hold(hunt, gone ? first : build, gone ? gone : new);
        if (uf_search_confirm(hunt, gone ? build : first) == UF_GONE)
            return DIFFERENT;
        uf_search_release(hunt);
    }
    return build->failure.status ? UNUSABLE : ALIKE;
}

static relation relate(history *h, ptrdiff_t index, uint32_t runs)
{
    uf_trial *build = h->builds[index];
    if (!h->hunt.setup->time)
        return uf_search_finding(&h->hunt) ? relate_verdicts(h, build)
                                           : find_difference(h, build, runs);
    uf_timed_pair race;
    if (!uf_race_run(&h->hunt, h->builds[h->first], build, &race))
        return UNUSABLE;
    if (race.order != UF_LEVEL)
        h->race = race;
    return race.order == UF_LEVEL ? ALIKE : DIFFERENT;
}

static bool first_is_usable(const history *h)
{
    return !h->builds[h->first]->failure.status;
}

// Some build that differs from the first, or 0. Sets `compared` if any could be.
static ptrdiff_t any_different(history *h, bool *compared)
{
    ptrdiff_t last = arrlen(h->builds) - 1;
    relation at_end = UNUSABLE;
    while (last > h->first && first_is_usable(h) &&
           (at_end = relate(h, last, UF_HUNT_REPEATS)) == UNUSABLE)
        last--;
    *compared = at_end != UNUSABLE;
    if (at_end != ALIKE)
        return *compared ? last : 0;
    ptrdiff_t between = last - h->first - 1, looks = UF_MIN(between, MOST_BETWEEN);
    for (ptrdiff_t i = 1; i <= looks && first_is_usable(h); i++) {
        ptrdiff_t index = h->first + i * (between + 1) / (looks + 1);
        if (relate(h, index, 1) == DIFFERENT)
            return index;
    }
    if (looks < between)
        uf_report_note(&h->hunt.result->report,
                       "the ends agree, so only %td of the %td builds between them were tried",
                       looks, between);
    return 0;
}

// The usable build nearest to the middle, or 0.
static ptrdiff_t middle(const history *h)
{
    ptrdiff_t centre = (h->before + h->after) / 2;
    for (ptrdiff_t step = 0; step < 2 * (h->after - h->before); step++) {
        ptrdiff_t index = centre + (step % 2 ? (step + 1) / 2 : -step / 2);
        if (index > h->before && index < h->after && !h->builds[index]->failure.status)
            return index;
    }
    return 0;
}

static void narrow(history *h)
{
    for (ptrdiff_t index; first_is_usable(h) && (index = middle(h));) {
        relation found = relate(h, index, 1);
        if (found != UNUSABLE)
            *(found == ALIKE ? &h->before : &h->after) = index;
    }
    if (h->hunt.setup->time)
        return;
    uf_search_confirm(&h->hunt, h->builds[h->before]);
    uf_search_confirm(&h->hunt, h->builds[h->after]);
}

// False if no two builds could be compared.
static bool locate_change(history *h)
{
    for (h->first = 0; h->first + 1 < arrlen(h->builds); h->first++) {
        bool compared;
        do {
            h->before = h->first;
            h->after = any_different(h, &compared);
            if (h->after)
                narrow(h);
        } while (uf_search_again(&h->hunt) && first_is_usable(h));
        if (first_is_usable(h))
            return compared;
        uf_search_release(&h->hunt);
    }
    return false;
}

static void conclude_no_change(history *h)
{
    uf_search *hunt = &h->hunt;
    const uf_finding *common = finding_only_in(h->builds[h->first], &(uf_trial){0});
    if (common && !uf_search_finding(hunt))
        uf_report_adopt(&hunt->result->report, common);
    if (hunt->setup->time)
        uf_search_conclude(hunt, "No build differs from %s by more than the noise.",
                           h->builds[h->first]->label);
    else if (uf_search_finding(hunt))
        uf_search_conclude(hunt,
                           "The verdict does not change: every build that was tried has the %s.",
                           uf_search_fault(hunt, uf_search_finding(hunt)));
    else
        uf_search_conclude(hunt,
                           "The verdict does not change: no build that was tried has a fault.");
}

// Whether the change is for the worse.
static bool worsens(const history *h)
{
    return h->hunt.setup->time
               ? h->race.order == UF_SECOND_SLOWER
               : uf_trial_showing(h->builds[h->after], uf_search_finding(&h->hunt), NULL) != NULL;
}

static void conclude_change(history *h)
{
    uf_search *hunt = &h->hunt;
    uf_trial *before = h->builds[h->before], *after = h->builds[h->after];
    hunt->result->changed_at = after->label;
    json_object_set_new(hunt->result->details, "before", uf_json_text(before->label));
    json_object_set_new(hunt->result->details, "change",
                        json_string(worsens(h) ? "worse" : "better"));
    if (h->after - h->before > 1)
        uf_report_note(&hunt->result->report,
                       "the change may lie in a build that was skipped between %s and %s",
                       before->label, after->label);
    if (hunt->setup->time) {
        uf_search_conclude(hunt, "%s is the first build that is %s than %s; %s is not.",
                           after->label, worsens(h) ? "slower" : "faster",
                           h->builds[h->first]->label, before->label);
        uf_explain_slowdown(hunt, before, after, &h->race);
        return;
    }
    uf_search_conclude(hunt, "%s is the first build %s the %s; %s %s it.", after->label,
                       worsens(h) ? "with" : "without",
                       uf_search_fault(hunt, uf_search_finding(hunt)), before->label,
                       worsens(h) ? "does not have" : "has");
    uf_search_note_others(hunt, before);
    uf_search_note_others(hunt, after);
    uf_error error;
    if (!uf_explain_fault(hunt, before, after, &error))
        uf_report_note(&hunt->result->report, "%s", error.message);
}

static void conclude_kernels(history *h)
{
    uf_search *hunt = &h->hunt;
    const char *fault = uf_search_fault(hunt, uf_search_finding(hunt));
    if (!worsens(h))
        uf_report_note(&hunt->result->report,
                       "the builds were given the other way round: %s is the bad one",
                       h->builds[0]->label);
    bool all_count = hunt->setup->time || json_object_get(hunt->result->details, "exchanged");
    if (hunt->result->culprits)
        uf_search_conclude(
            hunt, "The %s comes from the change to %s.", fault,
            uf_search_join(hunt, hunt->result->culprits, all_count ? " and " : " or "));
    else
        uf_search_conclude(hunt, "No changed kernel accounts for the %s, which only %s has.", fault,
                           h->builds[worsens(h)]->label);
}

// A crash is the fault to look for only if the recorded program, too, stopped inside a graph.
static bool ended_in_graph(uf_trace *trace)
{
    uint64_t steps = uf_trace_catalog(trace)->step_count;
    uf_step step = {0};
    uf_error error;
    bool inside = steps && uf_trace_step(trace, steps - 1, &step, &error) && !step.finished;
    uf_step_free(&step);
    return inside;
}

static bool list_builds(history *h, const char *const *builds, uf_error *error)
{
    uf_replay_options options = h->hunt.setup->options;
    if (options.ggml)
        return uf_fail(error, UF_BAD_INPUT, "--ggml has no use beside a list of builds");
    for (; *builds; builds++) {
        if (!uf_is_dir(*builds) && !uf_is_file(*builds))
            return uf_fail(error, UF_BAD_INPUT, "there is no build at %s", *builds);
        options.ggml = *builds;
        arrput(h->builds, uf_search_trial(&h->hunt, *builds, &options));
    }
    h->hunt.crash_is_fault = ended_in_graph(h->hunt.trace);
    return arrlen(h->builds) >= 2 ||
           uf_fail(error, UF_BAD_INPUT, "it takes two builds to find a change");
}

// What stops every build alike, such as a missing model, is the user's to mend.
static bool too_few_builds(const history *h, uf_error *error)
{
    const uf_trial *example = NULL;
    for (ptrdiff_t i = arrlen(h->builds) - 1; i >= 0; i--)
        example = h->builds[i]->failure.status ? h->builds[i] : example;
    bool usage = example && example->failure.status == UF_BAD_INPUT;
    return uf_fail(error, usage ? UF_BAD_INPUT : UF_CANNOT_RUN,
                   "no two of the builds can run the trace; %s: %s", example ? example->label : "",
                   example ? example->failure.message : "");
}

static bool bisect(const uf_bisect_setup *setup, const char *const *builds, bool kernels,
                   uf_bisection *result, uf_error *error)
{
    history h = {0};
    bool ok = uf_search_open(&h.hunt, setup, result, error) && list_builds(&h, builds, error) &&
              (locate_change(&h) || too_few_builds(&h, error));
    if (ok && !h.after)
        conclude_no_change(&h);
    if (ok && h.after)
        conclude_change(&h);
    if (ok && h.after && kernels)
        conclude_kernels(&h);
    arrfree(h.builds);
    uf_search_close(&h.hunt);
    return ok;
}

bool uf_bisect_builds(const uf_bisect_setup *setup, const char *const *builds, uf_bisection *result,
                      uf_error *error)
{
    return bisect(setup, builds, false, result, error);
}

bool uf_bisect_kernels(const uf_bisect_setup *setup, const char *good, const char *bad,
                       uf_bisection *result, uf_error *error)
{
    return bisect(setup, (const char *[]){good, bad, NULL}, true, result, error);
}

// bisect --builds, and --kernels, which is the same for two.
#include "core/os/file.h"
#include "replay/tools/bisect/change.h"

// If the first and last builds agree, a fault may still have come and gone. This many builds are
// looked at.
enum { MOST_BETWEEN = 8 };

typedef struct build_search {
    uf_search search;
    uf_trial **builds;       // an stb_ds array
    ptrdiff_t first;         // the first usable one
    ptrdiff_t before, after; // on either side of the change; `after` is 0 if there is none
    uf_timed_pair pair; // with --time, the latest in which one was slower: `first` against `after`
} build_search;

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

static relation relate_verdicts(build_search *h, uf_trial *build)
{
    uf_search *search = &h->search;
    uf_trial *first = h->builds[h->first];
    uf_answer here = uf_predicate_ask(&search->predicate, build),
              there = uf_predicate_ask(&search->predicate, first);
    return here == UF_UNUSABLE || there == UF_UNUSABLE ? UNUSABLE
           : here == there                             ? ALIKE
                                                       : DIFFERENT;
}

// Until a finding is held, any that only one of the two has will do.
static relation find_difference(build_search *h, uf_trial *build, uint32_t runs)
{
    uf_search *search = &h->search;
    uf_trial *first = h->builds[h->first];
    for (uint32_t run = 1; run <= runs; run++) {
        if (!uf_predicate_run(&search->predicate, first, run) ||
            !uf_predicate_run(&search->predicate, build, run))
            return UNUSABLE;
        const uf_finding *gone = finding_only_in(first, build),
                         *new = finding_only_in(build, first);
        if (!gone && !new)
            continue;
        uf_search_hold(search, gone ? first : build, gone ? gone : new);
        if (uf_predicate_confirm(&search->predicate, gone ? build : first) == UF_GONE)
            return DIFFERENT;
        uf_search_release(search);
    }
    return build->failure.status ? UNUSABLE : ALIKE;
}

static relation relate(build_search *h, ptrdiff_t index, uint32_t runs)
{
    uf_trial *build = h->builds[index];
    if (!h->search.setup->time)
        return uf_search_finding(&h->search) ? relate_verdicts(h, build)
                                             : find_difference(h, build, runs);
    uf_timed_pair pair;
    if (!uf_time_pair(&h->search, h->builds[h->first], build, &pair))
        return UNUSABLE;
    if (pair.order != UF_EQUALLY_FAST)
        h->pair = pair;
    return pair.order == UF_EQUALLY_FAST ? ALIKE : DIFFERENT;
}

static bool first_is_usable(const build_search *h)
{
    return !h->builds[h->first]->failure.status;
}

// Some build that differs from the first, or 0. Sets `compared` if any could be.
static ptrdiff_t any_different(build_search *h, bool *compared)
{
    ptrdiff_t last = arrlen(h->builds) - 1;
    relation at_end = UNUSABLE;
    while (last > h->first && first_is_usable(h) &&
           (at_end = relate(h, last, UF_CONFIRM_RUNS)) == UNUSABLE)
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
        uf_report_note(&h->search.result->report,
                       "the first and the last build agree, so only %td of the %td builds between "
                       "them were tried",
                       looks, between);
    return 0;
}

// The usable build nearest to the middle, or 0.
static ptrdiff_t middle(const build_search *h)
{
    ptrdiff_t centre = (h->before + h->after) / 2;
    for (ptrdiff_t step = 0; step < 2 * (h->after - h->before); step++) {
        ptrdiff_t index = centre + (step % 2 ? (step + 1) / 2 : -step / 2);
        if (index > h->before && index < h->after && !h->builds[index]->failure.status)
            return index;
    }
    return 0;
}

static void narrow(build_search *h)
{
    for (ptrdiff_t index; first_is_usable(h) && (index = middle(h));) {
        relation found = relate(h, index, 1);
        if (found != UNUSABLE)
            *(found == ALIKE ? &h->before : &h->after) = index;
    }
    if (h->search.setup->time)
        return;
    uf_predicate_confirm(&h->search.predicate, h->builds[h->before]);
    uf_predicate_confirm(&h->search.predicate, h->builds[h->after]);
}

// False if no two builds could be compared.
static bool locate_change(build_search *h)
{
    for (h->first = 0; h->first + 1 < arrlen(h->builds); h->first++) {
        bool compared;
        do {
            h->before = h->first;
            h->after = any_different(h, &compared);
            if (h->after)
                narrow(h);
        } while (uf_predicate_in_doubt(&h->search.predicate) && first_is_usable(h));
        if (first_is_usable(h))
            return compared;
        uf_search_release(&h->search);
    }
    return false;
}

static void conclude_no_change(build_search *h)
{
    uf_search *search = &h->search;
    const uf_finding *common = finding_only_in(h->builds[h->first], &(uf_trial){0});
    if (common && !uf_search_finding(search))
        uf_report_adopt(&search->result->report, common);
    if (search->setup->time)
        uf_search_conclude(search, "No build differs from %s by more than the noise.",
                           h->builds[h->first]->label);
    else if (uf_search_finding(search))
        uf_search_conclude(search,
                           "The verdict does not change: every build that was tried has the %s. "
                           "Replay repeats the recorded graphs, and cannot show a fix in how they "
                           "are built; for that, record again with the newer build.",
                           uf_fault_name(search->arena, uf_search_finding(search)));
    else
        uf_search_conclude(search,
                           "The verdict does not change: no build that was tried has a fault.");
}

// Whether the change is for the worse.
static bool worsens(const build_search *h)
{
    return h->search.setup->time
               ? h->pair.order == UF_SECOND_SLOWER
               : uf_trial_showing(h->builds[h->after], uf_search_finding(&h->search), NULL) != NULL;
}

static void conclude_change(build_search *h)
{
    uf_search *search = &h->search;
    uf_trial *before = h->builds[h->before], *after = h->builds[h->after];
    search->result->changed_at = after->label;
    json_object_set_new(search->result->details, "before", uf_json_text(before->label));
    json_object_set_new(search->result->details, "change",
                        json_string(worsens(h) ? "worse" : "better"));
    if (h->after - h->before > 1)
        uf_report_note(&search->result->report,
                       "the change may lie in a build that was skipped between %s and %s",
                       before->label, after->label);
    if (search->setup->time) {
        uf_search_conclude(search, "%s is the first build that is %s than %s; %s is not.",
                           after->label, worsens(h) ? "slower" : "faster",
                           h->builds[h->first]->label, before->label);
        uf_explain_slowdown(search, before, after, &h->pair);
        return;
    }
    uf_search_conclude(search, "%s is the first build %s the %s; %s %s it.", after->label,
                       worsens(h) ? "with" : "without",
                       uf_fault_name(search->arena, uf_search_finding(search)), before->label,
                       worsens(h) ? "does not have" : "has");
    uf_search_note_others(search, before);
    uf_search_note_others(search, after);
    uf_error error;
    if (!uf_explain_fault(search, before, after, &error))
        uf_report_note(&search->result->report, "%s", error.message);
}

static void conclude_kernels(build_search *h)
{
    uf_search *search = &h->search;
    const char *fault = uf_finding_title(search->arena, uf_search_finding(search));
    if (!worsens(h))
        uf_report_note(&search->result->report,
                       "the builds were given the other way round: %s is the bad one",
                       h->builds[0]->label);
    bool all_count = search->setup->time || search->result->exchanged;
    if (search->result->culprits)
        uf_search_conclude(
            search, "The fault comes from the change to %s: %s.",
            uf_search_join(search, search->result->culprits, all_count ? " and " : " or "), fault);
    else
        uf_search_conclude(search,
                           "No changed kernel accounts for the fault, which only %s has: %s.",
                           h->builds[worsens(h)]->label, fault);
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

static bool list_builds(build_search *h, const char *const *builds, uf_error *error)
{
    uf_replay_options options = h->search.setup->options;
    if (options.ggml)
        return uf_fail(error, UF_BAD_INPUT, "--ggml cannot be combined with a list of builds");
    for (; *builds; builds++) {
        if (!uf_is_dir(*builds) && !uf_is_file(*builds))
            return uf_fail(error, UF_BAD_INPUT, "there is no build at %s", *builds);
        options.ggml = *builds;
        arrput(h->builds, uf_predicate_trial(&h->search.predicate, *builds, &options));
    }
    h->search.predicate.skips_crashes = !ended_in_graph(h->search.trace);
    return arrlen(h->builds) >= 2 ||
           uf_fail(error, UF_BAD_INPUT, "it takes two builds to find a change");
}

// What stops every build alike, such as a missing model, is the user's to fix.
static bool too_few_builds(const build_search *h, uf_error *error)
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
    build_search h = {0};
    bool ok = uf_search_open(&h.search, setup, result, error) && list_builds(&h, builds, error) &&
              (locate_change(&h) || too_few_builds(&h, error));
    if (ok && !h.after)
        conclude_no_change(&h);
    if (ok && h.after)
        conclude_change(&h);
    if (ok && h.after && kernels)
        conclude_kernels(&h);
    arrfree(h.builds);
    uf_search_close(&h.search);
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

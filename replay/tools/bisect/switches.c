// bisect --switches
#include "core/base/text.h"
#include "replay/tools/bisect/minimal_set.h"
#include "replay/tools/bisect/offered.h"
#include "replay/tools/bisect/slowdown.h"

#include <string.h>

typedef struct switch_search {
    uf_replay_options base;
    uf_switch *offered;           // an stb_ds array
    const uf_switch **candidates; // an stb_ds array, the narrow ones first
} switch_search;

// Whether the replay uses the switch's backend.
static bool applies(const uf_search *search, const uf_switch *known)
{
    const uf_catalog *catalog = uf_trace_catalog(search->trace);
    const char *chosen = search->setup->options.backend;
    if (chosen && uf_name_starts_with(chosen, known->registry))
        return true;
    for (uint32_t i = 0; i < catalog->backend_count; i++)
        if ((!chosen || catalog->backends[i].host) &&
            strcmp(catalog->backends[i].registry, known->registry) == 0)
            return true;
    return false;
}

static void list_candidates(const uf_search *search, switch_search *s)
{
    arrclear(s->candidates);
    for (const uf_switch *known = s->offered; known < s->offered + arrlen(s->offered); known++)
        if (known->role != UF_SWITCH_TUNES && applies(search, known) &&
            (known->role != UF_SWITCH_UNREORDERS || s->base.reschedule))
            arrput(s->candidates, known);
}

static uf_trial *trial_with(uf_search *search, const switch_search *s, const int32_t *set)
{
    const char **settings = NULL;
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        arrput(settings, uf_switch_off(search->arena, s->candidates[set[i]]->name));
    const char *label = set ? uf_search_join(search, settings, " ") : "default settings";
    if (s->base.reschedule && !search->setup->options.reschedule)
        label = uf_arena_printf(search->arena, "%s, rescheduled", label);
    // The trial's switches come last, so that they override the caller's.
    for (size_t i = 0; s->base.switches && s->base.switches[i]; i++)
        arrins(settings, i, s->base.switches[i]);
    arrput(settings, NULL);
    uf_replay_options options = s->base;
    options.switches = uf_arena_copy(search->arena, settings, arrlenu(settings) * sizeof *settings);
    arrfree(settings);
    return uf_predicate_trial(&search->predicate, label, &options);
}

static uf_trial *set_trial(const uf_minimal_set *problem, const int32_t *set)
{
    return trial_with(problem->search, problem->context, set);
}

#define KIND(name) (1U << UF_##name)
enum {
    OF_FUSION = KIND(FUSION_OVERLAP) | KIND(FUSION_MISMATCH) | KIND(DOUBLE_RUN) | KIND(STALE_READ)
};

// What usually clears a kind of fault, the narrowest first. A guess that is right saves the search.
static const struct {
    unsigned kinds;
    const char *first_op; // or NULL for any
    uf_switch_role role;
    const char *word; // in the switch's name
} usual[] = {
    {OF_FUSION, "ADD", UF_SWITCH_DISABLES, "MULTI_ADD"},
    {OF_FUSION, "GATED_DELTA_NET", UF_SWITCH_DISABLES, "GDN_STATE"},
    {OF_FUSION, NULL, UF_SWITCH_UNFUSES, ""},
    {KIND(REORDER), NULL, UF_SWITCH_UNREORDERS, ""},
    {KIND(HOST_RACE), NULL, UF_SWITCH_DISABLES, "ASYNC"},
    {KIND(NONDETERMINISTIC), NULL, UF_SWITCH_ENABLES, "PDL"},
    {KIND(MISSING_BARRIER), NULL, UF_SWITCH_ENABLES, "GRAPH_OPT"},
};

static int32_t **guess(const switch_search *s, const uf_finding *finding)
{
    int32_t **guesses = NULL;
    const char *first_op = arrlen(finding->nodes) ? finding->nodes->op : "";
    for (size_t row = 0; row < UF_COUNT(usual); row++) {
        if (!(usual[row].kinds >> finding->kind & 1) ||
            (usual[row].first_op && strcmp(usual[row].first_op, first_op) != 0))
            continue;
        for (int32_t i = 0; i < arrlen(s->candidates); i++)
            if (s->candidates[i]->role == usual[row].role &&
                strstr(s->candidates[i]->name, usual[row].word))
                arrput(guesses, uf_set_of(i));
    }
    return guesses;
}

static int32_t *find_switches(uf_search *search, switch_search *s)
{
    list_candidates(search, s);
    uf_minimal_set problem = {search, (int32_t)arrlen(s->candidates),      set_trial,
                              s,      guess(s, uf_search_finding(search)), .few = true};
    return uf_minimal_set_find(&problem);
}

// The optimiser's switch acts only on a graph that is scheduled anew. That moves tensors, which
// alone may hide the fault, and then no switch must get the credit.
static int32_t *find_rescheduled(uf_search *search, switch_search *s)
{
    s->base.reschedule = true;
    if (uf_predicate_ask(&search->predicate, trial_with(search, s, NULL)) == UF_PRESENT)
        return find_switches(search, s);
    uf_report_note(&search->result->report,
                   "turning off the graph optimiser could not be tested: the fault does not show "
                   "with --reschedule");
    return NULL;
}

static int32_t *find_as_recorded(uf_search *search, switch_search *s)
{
    s->base.reschedule = false;
    s->base.keep_schedule = true;
    // A crash inside the scheduler needs the scheduler, so here every switch would seem to clear
    // it.
    if (uf_search_finding(search)->kind == UF_CRASH) {
        uf_trial *plain =
            uf_predicate_trial(&search->predicate, "default settings, as recorded", &s->base);
        if (uf_predicate_ask(&search->predicate, plain) != UF_PRESENT)
            return NULL;
    }
    return find_switches(search, s);
}

// A fault of the scheduler is looked for with rescheduling first, any other in the recorded
// layout. The other way comes second.
static int32_t *find_either_way(uf_search *search, switch_search *s)
{
    if (s->base.reschedule || s->base.keep_schedule)
        return find_switches(search, s);
    bool scheduling = uf_is_scheduling_fault(uf_search_finding(search));
    int32_t *set = (scheduling ? find_rescheduled : find_as_recorded)(search, s);
    return set ? set : (scheduling ? find_as_recorded : find_rescheduled)(search, s);
}

static void find_and_conclude(uf_search *search, switch_search *s)
{
    int32_t *set = find_either_way(search, s);
    const char *fault = uf_finding_title(search->arena, uf_search_finding(search));
    const char **settings = NULL;
    for (ptrdiff_t i = 0; i < arrlen(set); i++) {
        arrput(search->result->culprits, s->candidates[set[i]]->name);
        arrput(settings, uf_switch_off(search->arena, s->candidates[set[i]]->name));
    }
    if (set)
        uf_search_conclude(search, "Setting %s clears the fault: %s.",
                           uf_search_join(search, settings, " and "), fault);
    else
        uf_search_conclude(search, "No switch of the backend clears the fault: %s.", fault);
    arrfree(settings);
    arrfree(set);
}

// Switches can each cost time as well as save it, so they are timed one by one.
static bool find_faster(uf_search *search, switch_search *s, uf_error *error)
{
    uf_trial *plain = trial_with(search, s, NULL);
    const char *best = NULL;
    double best_ratio = 1;
    list_candidates(search, s);
    for (int32_t i = 0; i < arrlen(s->candidates); i++) {
        int32_t *set = uf_set_of(i);
        uf_trial *trial = trial_with(search, s, set);
        arrfree(set);
        uf_timed_pair pair;
        if (!uf_time_pair(search, trial, plain, &pair) && plain->failure.status) {
            *error = plain->failure;
            return false;
        }
        if (pair.order != UF_SECOND_SLOWER)
            continue;
        arrput(search->result->culprits, s->candidates[i]->name);
        uf_report_slowdown(search, &pair);
        best = pair.ratio > best_ratio ? trial->label : best;
        best_ratio = UF_MAX(best_ratio, pair.ratio);
    }
    if (best)
        uf_search_conclude(search, "Setting %s makes the trace %.2f times as fast.", best,
                           best_ratio);
    else
        uf_search_conclude(search, "No switch of the backend makes the trace faster.");
    return true;
}

bool uf_bisect_switches(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error)
{
    uf_engine_id engine = setup->options.engine;
    if (!setup->options.ggml || (engine && !uf_engines[engine].uses_build))
        return uf_fail(
            error, UF_BAD_INPUT,
            "switches act on a ggml build: name it with --ggml DIR, and no other engine");
    uf_search search;
    bool ok = uf_search_open(&search, setup, result, error);
    switch_search s = {.base = setup->options,
                       .offered = uf_offered_switches(&result->report.arena, setup->options.ggml)};
    ok = ok && (setup->time ? find_faster(&search, &s, error)
                            : uf_search_start(&search, trial_with(&search, &s, NULL), error));
    if (ok && !setup->time && uf_search_finding(&search))
        find_and_conclude(&search, &s);
    arrfree(s.candidates);
    arrfree(s.offered);
    uf_search_close(&search);
    return ok;
}

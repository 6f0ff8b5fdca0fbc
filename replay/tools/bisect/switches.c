// bisect --switches
#include "core/base/text.h"
#include "replay/tools/bisect/minimal_set.h"
#include "replay/tools/bisect/offered.h"
#include "replay/tools/bisect/stopwatch.h"

#include <string.h>

typedef struct switchboard {
    uf_replay_options base;
    uf_switch *offered;           // an stb_ds array
    const uf_switch **candidates; // an stb_ds array, the narrow ones first
} switchboard;

// Whether the replay uses the switch's backend.
static bool applies(const uf_search *hunt, const uf_switch *known)
{
    const uf_catalog *catalog = uf_trace_catalog(hunt->trace);
    const char *chosen = hunt->setup->options.backend;
    if (chosen && uf_name_starts_with(chosen, known->registry))
        return true;
    for (uint32_t i = 0; i < catalog->backend_count; i++)
        if ((!chosen || catalog->backends[i].host) &&
            strcmp(catalog->backends[i].registry, known->registry) == 0)
            return true;
    return false;
}

static void list_candidates(const uf_search *hunt, switchboard *board)
{
    arrclear(board->candidates);
    for (const uf_switch *known = board->offered; known < board->offered + arrlen(board->offered);
         known++)
        if (known->role != UF_SWITCH_TUNES && applies(hunt, known) &&
            (known->role != UF_SWITCH_UNREORDERS || board->base.reschedule))
            arrput(board->candidates, known);
}

static uf_trial *trial_with(uf_search *hunt, const switchboard *board, const int32_t *set)
{
    const char **settings = NULL;
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        arrput(settings, uf_arena_printf(hunt->arena, "%s=1", board->candidates[set[i]]->name));
    const char *label = set ? uf_search_join(hunt, settings, " ") : "no further switch";
    if (board->base.reschedule && !hunt->setup->options.reschedule)
        label = uf_arena_printf(hunt->arena, "%s, rescheduled", label);
    // Ours come last, so that they win.
    for (size_t i = 0; board->base.switches && board->base.switches[i]; i++)
        arrins(settings, i, board->base.switches[i]);
    arrput(settings, NULL);
    uf_replay_options options = board->base;
    options.switches = uf_arena_copy(hunt->arena, settings, arrlenu(settings) * sizeof *settings);
    arrfree(settings);
    return uf_search_trial(hunt, label, &options);
}

static uf_trial *remedy_trial(const uf_minimal_set *remedies, const int32_t *set)
{
    return trial_with(remedies->hunt, remedies->context, set);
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
};

static int32_t **guess(const switchboard *board, const uf_finding *finding)
{
    int32_t **guesses = NULL;
    const char *first_op = arrlen(finding->nodes) ? finding->nodes->op : "";
    for (size_t row = 0; row < UF_COUNT(usual); row++) {
        if (!(usual[row].kinds >> finding->kind & 1) ||
            (usual[row].first_op && strcmp(usual[row].first_op, first_op) != 0))
            continue;
        for (int32_t i = 0; i < arrlen(board->candidates); i++)
            if (board->candidates[i]->role == usual[row].role &&
                strstr(board->candidates[i]->name, usual[row].word))
                arrput(guesses, uf_set_of(i));
    }
    return guesses;
}

static int32_t *find_switches(uf_search *hunt, switchboard *board)
{
    list_candidates(hunt, board);
    uf_minimal_set remedies = {hunt,  (int32_t)arrlen(board->candidates),    remedy_trial,
                               board, guess(board, uf_search_finding(hunt)), .few = true};
    return uf_minimal_set_find(&remedies);
}

// The optimiser's switch acts only on a graph that is scheduled anew. That moves tensors, which
// alone may hide the fault, and then no switch must get the credit.
static int32_t *find_rescheduled(uf_search *hunt, switchboard *board)
{
    board->base.reschedule = true;
    if (uf_search_ask(hunt, trial_with(hunt, board, NULL)) == UF_PRESENT)
        return find_switches(hunt, board);
    uf_report_note(&hunt->result->report,
                   "the optimiser's switch could not be tried: the fault does not show once this "
                   "build schedules the graph anew");
    return NULL;
}

static int32_t *find_as_recorded(uf_search *hunt, switchboard *board)
{
    board->base.reschedule = false;
    board->base.keep_schedule = true;
    return find_switches(hunt, board);
}

// A fault of the scheduler is sought where the scheduler has a say, any other on the recorded
// layout. The other way comes second.
static int32_t *find_either_way(uf_search *hunt, switchboard *board)
{
    if (board->base.reschedule || board->base.keep_schedule)
        return find_switches(hunt, board);
    uf_kind kind = uf_search_finding(hunt)->kind;
    bool schedulers = kind == UF_REORDER || kind == UF_HOST_RACE;
    int32_t *set = (schedulers ? find_rescheduled : find_as_recorded)(hunt, board);
    return set ? set : (schedulers ? find_as_recorded : find_rescheduled)(hunt, board);
}

static void search(uf_search *hunt, switchboard *board)
{
    int32_t *set = find_either_way(hunt, board);
    const char *fault = uf_search_fault(hunt, uf_search_finding(hunt));
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        arrput(hunt->result->culprits, board->candidates[set[i]]->name);
    if (set)
        uf_search_conclude(hunt, "Setting %s=1 clears the %s.",
                           uf_search_join(hunt, hunt->result->culprits, "=1 and "), fault);
    else
        uf_search_conclude(hunt, "No switch of the backend clears the %s.", fault);
    arrfree(set);
}

// Switches can each cost time as well as save it, so they are timed one by one.
static bool search_in_time(uf_search *hunt, switchboard *board, uf_error *error)
{
    uf_trial *plain = trial_with(hunt, board, NULL);
    const char *best = NULL;
    double best_ratio = 1;
    list_candidates(hunt, board);
    for (int32_t i = 0; i < arrlen(board->candidates); i++) {
        int32_t *set = uf_set_of(i);
        uf_trial *trial = trial_with(hunt, board, set);
        arrfree(set);
        uf_timed_pair race;
        if (!uf_race_run(hunt, trial, plain, &race) && plain->failure.status) {
            *error = plain->failure;
            return false;
        }
        if (race.order != UF_SECOND_SLOWER)
            continue;
        arrput(hunt->result->culprits, board->candidates[i]->name);
        uf_race_report(hunt, &race);
        best = race.ratio > best_ratio ? trial->label : best;
        best_ratio = UF_MAX(best_ratio, race.ratio);
    }
    if (best)
        uf_search_conclude(hunt, "Setting %s makes the trace %.2f times as fast.", best,
                           best_ratio);
    else
        uf_search_conclude(hunt, "No switch of the backend makes the trace faster.");
    return true;
}

bool uf_bisect_switches(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error)
{
    uf_engine_id engine = setup->options.engine;
    if (!setup->options.ggml || (engine && !uf_engines[engine].uses_build))
        return uf_fail(
            error, UF_BAD_INPUT,
            "switches act on a ggml build: name it with --ggml DIR, and no other engine");
    uf_search hunt;
    bool ok = uf_search_open(&hunt, setup, result, error);
    switchboard board = {.base = setup->options,
                         .offered =
                             uf_offered_switches(&result->report.arena, setup->options.ggml)};
    ok = ok && (setup->time ? search_in_time(&hunt, &board, error)
                            : uf_search_start(&hunt, trial_with(&hunt, &board, NULL), error));
    if (ok && !setup->time && uf_search_finding(&hunt))
        search(&hunt, &board);
    arrfree(board.candidates);
    arrfree(board.offered);
    uf_search_close(&hunt);
    return ok;
}

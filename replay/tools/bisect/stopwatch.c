#include "replay/tools/bisect/stopwatch.h"

#include "replay/tools/bisect/observed.h"

// Medians this far apart are worth a word, even within the noise.
static const double notable_ratio = 1.5;

static bool measure(uf_search *hunt, uf_trial *const *trials, size_t count, uf_profile *profiles,
                    uf_error *error)
{
    const uf_bisect_setup *setup = hunt->setup;
    uf_time_side *sides = UF_NEW(hunt->arena, uf_time_side, count);
    for (size_t i = 0; i < count; i++) {
        sides[i] = (uf_time_side){trials[i]->options, trials[i]->unfused};
        sides[i].options.graphs = hunt->graphs;
    }
    hunt->result->replays += (uint32_t)count;
    return (setup->measure ? setup->measure : uf_time)(hunt->arena, setup->trace, sides, count,
                                                       profiles, &hunt->result->report, error);
}

bool uf_stopwatch(uf_search *hunt, uf_trial *const *trials, size_t count, uf_profile *profiles)
{
    uf_error together, alone;
    if (measure(hunt, trials, count, profiles, &together))
        return true;
    bool blamed = false;
    for (size_t i = 0; count > 1 && i < count; i++) {
        if (measure(hunt, trials + i, 1, profiles, &alone))
            continue;
        trials[i]->failure = alone;
        blamed = true;
    }
    if (!blamed)
        trials[count - 1]->failure = together;
    for (size_t i = 0; i < count; i++)
        if (trials[i]->failure.status)
            uf_search_skip(hunt, trials[i]);
    return false;
}

static uf_order order_of(const uf_profile profiles[2])
{
    if (uf_is_slower(&profiles[0].total, &profiles[1].total))
        return UF_SECOND_SLOWER;
    return uf_is_slower(&profiles[1].total, &profiles[0].total) ? UF_FIRST_SLOWER : UF_LEVEL;
}

// On a busy machine the noise can swallow a real difference, which must not pass for none.
static void note_noise(uf_search *hunt, const uf_timed_pair *race)
{
    const uf_measure *a = &race->profiles[0].total, *b = &race->profiles[1].total;
    if (UF_MAX(a->median, b->median) > notable_ratio * UF_MIN(a->median, b->median))
        uf_report_note(&hunt->result->report,
                       "%s takes %s and %s takes %s, but too unsteadily to count; try again on an "
                       "idle machine",
                       race->trials[0]->label, uf_measure_text(hunt, a), race->trials[1]->label,
                       uf_measure_text(hunt, b));
}

static bool time_twice(uf_search *hunt, uf_trial *const trials[2], uf_timed_pair *race)
{
    if (!uf_stopwatch(hunt, trials, 2, race->profiles))
        return false;
    uf_order order = order_of(race->profiles);
    if (order != UF_LEVEL && !uf_stopwatch(hunt, trials, 2, race->profiles))
        return false;
    if (order != UF_LEVEL && order_of(race->profiles) == order) {
        int loser = order == UF_SECOND_SLOWER;
        race->order = order;
        race->ratio = race->profiles[loser].total.median / race->profiles[!loser].total.median;
    } else {
        note_noise(hunt, race);
    }
    return true;
}

bool uf_race_run(uf_search *hunt, uf_trial *first, uf_trial *second, uf_timed_pair *race)
{
    static const char *const outcomes[] = {[UF_LEVEL] = "within the noise",
                                           [UF_FIRST_SLOWER] = "slower",
                                           [UF_SECOND_SLOWER] = "faster"};
    *race = (uf_timed_pair){{first, second}, .ratio = 1};
    if (first->failure.status || second->failure.status)
        return false;
    bool alike = !hunt->setup->measure && uf_dispatch_alike(hunt, first, second);
    if (!alike && !time_twice(hunt, (uf_trial *[]){first, second}, race))
        return false;
    if (hunt->setup->progress)
        hunt->setup->progress(
            uf_arena_printf(hunt->arena, "%s against %s", first->label, second->label),
            alike ? "the same commands" : outcomes[race->order]);
    return true;
}

uf_finding *uf_race_report(uf_search *hunt, const uf_timed_pair *race)
{
    int loser = race->order == UF_SECOND_SLOWER;
    const uf_profile *slow = &race->profiles[loser], *fast = &race->profiles[!loser];
    uint64_t graph = 0;
    double most = 0;
    for (size_t i = 0; i < slow->graphs.count; i++) {
        const uf_measure *lost = &slow->graphs.items[i];
        const uf_measure *won = uf_find_measure(fast->graphs, lost->graph, lost->name);
        if (won && lost->median - won->median > most) {
            most = lost->median - won->median;
            graph = lost->graph;
        }
    }
    return uf_report_add(&hunt->result->report, UF_SLOWDOWN, graph,
                         "the trace takes %s with %s, %.2f times its %s with %s",
                         uf_measure_text(hunt, &slow->total), race->trials[loser]->label,
                         race->ratio, uf_measure_text(hunt, &fast->total),
                         race->trials[!loser]->label);
}

const char *uf_measure_text(uf_search *hunt, const uf_measure *measure)
{
    bool brief = measure->median < 1e-3;
    double unit = brief ? 1e-6 : 1e-3;
    return uf_arena_printf(hunt->arena, "%.4g %s (%.4g to %.4g)", measure->median / unit,
                           brief ? "us" : "ms", measure->low / unit, measure->high / unit);
}

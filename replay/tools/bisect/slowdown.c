#include "replay/tools/bisect/slowdown.h"

#include "replay/tools/bisect/observed.h"

#include <math.h>
#include <string.h>

// Medians this far apart get a note, even within the noise.
static const double notable_ratio = 1.5;
static const char same_commands[] = "the same commands";

static bool measure(uf_search *search, uf_trial *const *trials, size_t count, uf_profile *profiles,
                    uf_error *error)
{
    const uf_bisect_setup *setup = search->setup;
    uf_time_side *sides = UF_NEW(search->arena, uf_time_side, count);
    for (size_t i = 0; i < count; i++) {
        sides[i] = (uf_time_side){trials[i]->options, trials[i]->unfused};
        sides[i].options.graphs = search->predicate.graphs;
    }
    search->result->replays += (uint32_t)count;
    return (setup->measure ? setup->measure : uf_time)(search->arena, setup->trace, sides, count,
                                                       profiles, &search->result->report, error);
}

bool uf_time_trials(uf_search *search, uf_trial *const *trials, size_t count, uf_profile *profiles)
{
    uf_error together, alone;
    if (measure(search, trials, count, profiles, &together))
        return true;
    bool any_failed = false;
    for (size_t i = 0; count > 1 && i < count; i++) {
        if (measure(search, trials + i, 1, profiles, &alone))
            continue;
        trials[i]->failure = alone;
        any_failed = true;
    }
    if (!any_failed)
        trials[count - 1]->failure = together;
    for (size_t i = 0; i < count; i++)
        if (trials[i]->failure.status)
            uf_predicate_skip(&search->predicate, trials[i]);
    return false;
}

uf_speed_order uf_order_of(const uf_measure *first, const uf_measure *second)
{
    if (uf_is_slower(first, second))
        return UF_SECOND_SLOWER;
    return uf_is_slower(second, first) ? UF_FIRST_SLOWER : UF_EQUALLY_FAST;
}

static uf_speed_order order_of(const uf_profile profiles[2])
{
    return uf_order_of(&profiles[0].total, &profiles[1].total);
}

static void list_times(uf_search *search, uf_compared_times compared)
{
    const uf_measure *times = compared.times;
    compared.noise = fmax(uf_noise(&times[0]), uf_noise(&times[1]));
    compared.smallest_slowdown = uf_smallest_slowdown(&times[0], &times[1]);
    const char *limit =
        isfinite(compared.smallest_slowdown)
            ? uf_arena_printf(search->arena, "the smallest slowdown that could be seen is %.0f%%",
                              100 * compared.smallest_slowdown)
            : "no slowdown could be seen";
    compared.text = uf_arena_printf(
        search->arena, "%s against %s: %s against %s, %s; noise %.1f%%, %s", compared.names[1],
        compared.names[0], uf_measure_text(search, &times[1]), uf_measure_text(search, &times[0]),
        compared.outcome, 100 * compared.noise, limit);
    arrput(search->result->timings, compared);
}

void uf_list_times(uf_search *search, const char *first_name, const uf_measure *first,
                   const char *second_name, const uf_measure *second, uf_speed_order order)
{
    static const char *const outcomes[] = {[UF_EQUALLY_FAST] = "within noise",
                                           [UF_FIRST_SLOWER] = "faster",
                                           [UF_SECOND_SLOWER] = "slower"};
    list_times(search, (uf_compared_times){{first_name, second_name},
                                           {*first, *second},
                                           .outcome = outcomes[order]});
}

// An earlier pair that has the commands of one of these trials on both sides, or NULL.
static const uf_compared_times *timed_alike(const uf_search *search, uf_trial *const trials[2])
{
    const uf_compared_times *timings = search->result->timings;
    for (ptrdiff_t i = 0; i < arrlen(timings); i++)
        for (int side = 0; side < 2; side++)
            if (timings[i].outcome == same_commands &&
                strcmp(timings[i].names[side], trials[side]->label) == 0)
                return &timings[i];
    return NULL;
}

static bool time_alike(uf_search *search, uf_trial *const trials[2], uf_timed_pair *pair)
{
    const uf_compared_times *earlier = timed_alike(search, trials);
    if (!earlier && !uf_time_trials(search, trials, 2, pair->profiles))
        return false;
    uf_compared_times compared = {.outcome = same_commands};
    for (int side = 0; side < 2; side++) {
        compared.names[side] = trials[side]->label;
        compared.times[side] = earlier ? earlier->times[side] : pair->profiles[side].total;
    }
    list_times(search, compared);
    return true;
}

// On a busy machine the noise can swallow a real difference, which must not pass for none.
static void note_noise(uf_search *search, const uf_timed_pair *pair)
{
    const uf_measure *a = &pair->profiles[0].total, *b = &pair->profiles[1].total;
    if (UF_MAX(a->median, b->median) > notable_ratio * UF_MIN(a->median, b->median))
        uf_report_note(
            &search->result->report,
            "%s takes %s and %s takes %s, but the timings vary too much to tell; try again on an "
            "idle machine",
            pair->trials[0]->label, uf_measure_text(search, a), pair->trials[1]->label,
            uf_measure_text(search, b));
}

static bool time_twice(uf_search *search, uf_trial *const trials[2], uf_timed_pair *pair)
{
    if (!uf_time_trials(search, trials, 2, pair->profiles))
        return false;
    uf_speed_order order = order_of(pair->profiles);
    if (order != UF_EQUALLY_FAST && !uf_time_trials(search, trials, 2, pair->profiles))
        return false;
    if (order != UF_EQUALLY_FAST && order_of(pair->profiles) == order) {
        int slower = order == UF_SECOND_SLOWER;
        pair->order = order;
        pair->ratio = pair->profiles[slower].total.median / pair->profiles[!slower].total.median;
    } else {
        note_noise(search, pair);
    }
    uf_list_times(search, trials[0]->label, &pair->profiles[0].total, trials[1]->label,
                  &pair->profiles[1].total, pair->order);
    return true;
}

bool uf_time_pair(uf_search *search, uf_trial *first, uf_trial *second, uf_timed_pair *pair)
{
    static const char *const outcomes[] = {[UF_EQUALLY_FAST] = "within the noise",
                                           [UF_FIRST_SLOWER] = "slower",
                                           [UF_SECOND_SLOWER] = "faster"};
    *pair = (uf_timed_pair){{first, second}, .ratio = 1};
    if (first->failure.status || second->failure.status)
        return false;
    bool alike = !search->setup->measure && uf_dispatch_alike(search, first, second);
    if (!(alike ? time_alike : time_twice)(search, (uf_trial *[]){first, second}, pair))
        return false;
    if (search->setup->progress)
        search->setup->progress(
            uf_arena_printf(search->arena, "%s against %s", first->label, second->label),
            alike ? same_commands : outcomes[pair->order]);
    return true;
}

uf_finding *uf_report_slowdown(uf_search *search, const uf_timed_pair *pair)
{
    int slower = pair->order == UF_SECOND_SLOWER;
    const uf_profile *slow = &pair->profiles[slower], *fast = &pair->profiles[!slower];
    uint64_t graph = 0;
    double most = 0;
    for (size_t i = 0; i < slow->graphs.count; i++) {
        const uf_measure *slow_graph = &slow->graphs.items[i];
        const uf_measure *fast_graph =
            uf_find_measure(fast->graphs, slow_graph->graph, slow_graph->name);
        if (fast_graph && slow_graph->median - fast_graph->median > most) {
            most = slow_graph->median - fast_graph->median;
            graph = slow_graph->graph;
        }
    }
    return uf_report_add(&search->result->report, UF_SLOWDOWN, graph,
                         "the trace takes %s with %s, %.2f times its %s with %s",
                         uf_measure_text(search, &slow->total), pair->trials[slower]->label,
                         pair->ratio, uf_measure_text(search, &fast->total),
                         pair->trials[!slower]->label);
}

const char *uf_measure_text(uf_search *search, const uf_measure *measure)
{
    bool brief = measure->median < 1e-3;
    double unit = brief ? 1e-6 : 1e-3;
    return uf_arena_printf(search->arena, "%.4g %s (%.4g to %.4g)", measure->median / unit,
                           brief ? "us" : "ms", measure->low / unit, measure->high / unit);
}

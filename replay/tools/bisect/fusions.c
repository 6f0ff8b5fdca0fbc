// bisect --fusions
#include "replay/tools/bisect/minimal_set.h"
#include "replay/tools/bisect/observed.h"
#include "replay/tools/bisect/slowdown.h"

#include "core/base/text.h"

#include <inttypes.h>

typedef struct sites {
    uf_replay_options base;
    uf_observed observed;
    const uf_group **groups; // an stb_ds array
} sites;

static int32_t last_node(const uf_group *group)
{
    return group->nodes[group->node_count - 1];
}

// The last node of a site is kept from fusing too, or it might start a new fusion.
static uf_trial *trial_without(const uf_minimal_set *problem, const int32_t *set)
{
    const sites *s = problem->context;
    uf_arena *arena = problem->search->arena;
    int32_t *nodes = NULL;
    const char **spans = NULL;
    for (ptrdiff_t i = 0, start = 0; i < arrlen(set); i++) {
        const uf_group *group = s->groups[set[i]];
        for (int32_t k = 0; k < group->node_count; k++)
            arrput(nodes, group->nodes[k]);
        if (i + 1 < arrlen(set) && set[i + 1] == set[i] + 1)
            continue;
        arrput(spans,
               uf_arena_printf(arena, "%d-%d", s->groups[set[start]]->nodes[0], last_node(group)));
        start = i + 1;
    }
    uf_replay_options options = s->base;
    options.unfused_nodes = uf_arena_copy(arena, nodes, arrlenu(nodes) * sizeof *nodes);
    options.unfused_node_count = (uint32_t)arrlen(nodes);
    const char *label =
        uf_arena_printf(arena, "nodes %s unfused", uf_search_join(problem->search, spans, ", "));
    arrfree(nodes);
    arrfree(spans);
    return uf_predicate_trial(&problem->search->predicate, label, &options);
}

// The sites at which a verdict shows the finding, which may be several with the same ops.
static int32_t *named_sites(const uf_search *search, const sites *s, const uf_verdict *verdict)
{
    int32_t *set = NULL;
    const uf_finding *held = uf_search_finding(search), *findings = verdict->report.findings;
    for (int32_t i = 0; i < arrlen(s->groups); i++) {
        bool named = false;
        for (ptrdiff_t k = 0; k < arrlen(findings); k++)
            named |= findings[k].graph == held->graph && uf_finding_same(&findings[k], held) &&
                     uf_group_serves(s->groups[i], &findings[k]);
        if (named)
            arrput(set, i);
    }
    return set;
}

static void name_sites(uf_search *search, const sites *s, const int32_t *set)
{
    json_t *list = json_array();
    for (ptrdiff_t i = 0; i < arrlen(set); i++) {
        const uf_group *group = s->groups[set[i]];
        const char *ops = uf_group_ops(search->arena, s->observed.step.graph, group);
        const char *name = s->observed.step.graph->tensors[last_node(group)].name;
        arrput(search->result->culprits,
               uf_arena_printf(search->arena, "%s '%s' (nodes %d-%d)", ops, name, group->nodes[0],
                               last_node(group)));
        json_array_append_new(list, json_pack("{sI si si so so}", "graph",
                                              (json_int_t)s->observed.step.number, "first",
                                              group->nodes[0], "last", last_node(group), "ops",
                                              uf_json_text(ops), "name", uf_json_text(name)));
    }
    json_object_set_new(search->result->details, "sites", list);
}

static void conclude(uf_search *search, const sites *s, const int32_t *set)
{
    const uf_finding *held = uf_search_finding(search);
    const char *fault = uf_finding_title(search->arena, held);
    size_t count = arrlenu(s->groups);
    name_sites(search, s, set);
    json_object_set_new(search->result->details, "site_count", json_integer((json_int_t)count));
    if (set) {
        bool many = arrlen(set) > 2;
        const char *named = many ? uf_arena_printf(search->arena, "these %td", arrlen(set))
                                 : uf_search_join(search, search->result->culprits, " and ");
        for (ptrdiff_t i = 0; many && i < arrlen(set); i++)
            uf_search_evidence(search, "%s", search->result->culprits[i]);
        uf_search_conclude(search,
                           "Of %zu fusion site%s in graph %" PRIu64
                           ", turning off %s clears the fault: %s.",
                           count, uf_plural(count), held->graph, named, fault);
        return;
    }
    uf_search_conclude(search, "Graph %" PRIu64 " has %zu fusion site%s, and even without them %s.",
                       held->graph, count, uf_plural(count), fault);
    if (count)
        uf_report_note(
            &search->result->report,
            "a fusion that ignores use counts cannot be turned off at one site; --switches "
            "tries the backend without any fusion");
}

static bool find_sites(uf_search *search, sites *s, uf_error *error)
{
    uf_trial *plain = uf_predicate_trial(&search->predicate, "every site fused", &s->base);
    if (!uf_search_start(search, plain, error))
        return false;
    const uf_finding *held = uf_search_finding(search);
    if (!held)
        return true;
    const uf_verdict *showing = uf_trial_showing(plain, held, NULL);
    if (!uf_observed_open(&s->observed, arrlast(plain->verdicts).observed, held->graph, error))
        return false;
    const uf_attribution *attribution = s->observed.attribution;
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused)
            arrput(s->groups, &attribution->groups[i]);
    // Node numbers mean something in this graph only. A race may need its neighbours, though.
    if (!uf_is_race(held))
        search->predicate.graphs = (uf_window){true, held->graph, held->graph};
    uf_minimal_set problem = {search, (int32_t)arrlen(s->groups), trial_without, .context = s};
    // These kinds are pinned to a site from its own inputs. A wrong fused kernel has one at each of
    // its sites, which may be hundreds.
    problem.sure_guesses = held->kind == UF_FUSION_MISMATCH || held->kind == UF_FUSION_OVERLAP ||
                           held->kind == UF_DOUBLE_RUN;
    arrput(problem.guesses, named_sites(search, s, showing));
    int32_t *set = uf_minimal_set_find(&problem);
    conclude(search, s, set);
    arrfree(set);
    return true;
}

// Whether group `i` is a fusion that takes longer than its nodes do apart.
static bool costs_time(const uf_profile profiles[2], size_t i)
{
    return i < profiles[0].groups.count && profiles[0].groups.items[i].fused &&
           uf_is_slower(&profiles[1].groups.items[i], &profiles[0].groups.items[i]);
}

static void blame_fusion(uf_search *search, const uf_measure *fused, const uf_measure *apart)
{
    uf_finding *finding = uf_report_add(
        &search->result->report, UF_SLOWDOWN, fused->graph, "%s takes %s fused, and %s unfused",
        fused->name, uf_measure_text(search, fused), uf_measure_text(search, apart));
    finding->component = UF_IN_FUSION;
    finding->title = uf_arena_printf(search->arena, "%s is slower fused than unfused", fused->name);
    uf_search_blame(search, fused->name);
}

// `confirmed` is empty unless a fusion was slower in `first`.
static void judge_fusions(uf_search *search, const uf_profile first[2],
                          const uf_profile confirmed[2])
{
    const uf_profile *shown = confirmed->groups.count ? confirmed : first;
    uf_list_times(search, "no site fused", &shown[1].total, "every site fused", &shown[0].total,
                  uf_order_of(&shown[1].total, &shown[0].total));
    for (size_t i = 0; i < shown->groups.count; i++) {
        const uf_measure *fused = &shown[0].groups.items[i], *apart = &shown[1].groups.items[i];
        bool slower = costs_time(first, i) && costs_time(confirmed, i);
        if (slower)
            blame_fusion(search, fused, apart);
        if (fused->fused)
            uf_list_times(
                search, "unfused", apart,
                uf_arena_printf(search->arena, "%s in graph %" PRIu64, fused->name, fused->graph),
                fused,
                slower                       ? UF_SECOND_SLOWER
                : uf_is_slower(fused, apart) ? UF_FIRST_SLOWER
                                             : UF_EQUALLY_FAST);
    }
}

// Timestamps tell the fusions apart, so no search is needed.
static bool find_slow_fusions(uf_search *search, const sites *s, uf_error *error)
{
    uf_trial *trials[] = {uf_predicate_trial(&search->predicate, "every site fused", &s->base),
                          uf_predicate_trial(&search->predicate, "no site fused", &s->base)};
    trials[1]->unfused = true;
    uf_profile first[2], second[2] = {0};
    bool ok = uf_time_trials(search, trials, 2, first), any_slower = false;
    for (size_t i = 0; ok && i < first->groups.count; i++)
        any_slower |= costs_time(first, i);
    if (!ok || (any_slower && !uf_time_trials(search, trials, 2, second))) {
        *error = trials[!trials[0]->failure.status]->failure;
        return false;
    }
    judge_fusions(search, first, second);
    if (search->result->culprits)
        uf_search_conclude(search, "Slower fused than unfused: %s.",
                           uf_search_join(search, search->result->culprits, ", "));
    else
        uf_search_conclude(search, "No fusion is slower than its nodes unfused.");
    return true;
}

bool uf_bisect_fusions(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error)
{
    if (setup->options.reschedule)
        return uf_fail(error, UF_BAD_INPUT,
                       "--fusions keeps the layout, so it cannot --reschedule");
    if (!setup->time && !setup->options.ggml && !uf_engines[setup->options.engine].has_variants)
        return uf_fail(error, UF_BAD_INPUT,
                       "recorded commands cannot be unfused site by site: give --ggml DIR, or "
                       "--engine builtin for unfuse's own fusions");
    uf_search search;
    sites s = {.base = setup->options};
    s.base.keep_schedule = s.base.every_site = true;
    bool ok =
        uf_search_open(&search, setup, result, error) &&
        (setup->time ? find_slow_fusions(&search, &s, error) : find_sites(&search, &s, error));
    arrfree(s.groups);
    uf_observed_close(&s.observed);
    uf_search_close(&search);
    return ok;
}

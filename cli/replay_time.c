#include "cli/replay_time.h"

#include "core/base/containers.h"
#include "replay/tools/timing/fusions.h"

#include <inttypes.h>

static const char *const ways[UF_BOTH_WAYS] = {"fused", "unfused"};

// Every list of the unfused side is empty if that could not run.
static const uf_measure *counterpart(uf_measures measures, const uf_measure *measure)
{
    return uf_find_measure(measures, measure->graph, measure->name);
}

static json_t *measure_to_json(const uf_measure *measure)
{
    if (!measure)
        return json_null();
    return json_pack("{si sf sf sf}", "dispatches", (int)measure->dispatches, "median",
                     measure->median, "low", measure->low, "high", measure->high);
}

typedef struct row {
    const uf_measure *any, *sides[UF_BOTH_WAYS]; // a side that lacks it has NULL
} row;

// The fused side's measures in their order, then those that only the unfused side has.
static row *pair_up(uf_measures fused, uf_measures unfused, bool only_fusions)
{
    row *rows = NULL;
    for (size_t i = 0; i < fused.count; i++) {
        const uf_measure *measure = &fused.items[i];
        if (!only_fusions || measure->fused)
            arrput(rows, ((row){measure, {measure, counterpart(unfused, measure)}}));
    }
    for (size_t i = 0; !only_fusions && i < unfused.count; i++)
        if (!counterpart(fused, &unfused.items[i]))
            arrput(rows, ((row){&unfused.items[i], {NULL, &unfused.items[i]}}));
    return rows;
}

static const char *outcome_of(const row *r)
{
    const uf_measure *fused = r->sides[UF_FUSED], *unfused = r->sides[UF_UNFUSED];
    if (!fused || !unfused)
        return "unknown";
    return uf_is_slower(fused, unfused)   ? "faster"
           : uf_is_slower(unfused, fused) ? "slower"
                                          : "within noise";
}

static json_t *rows_to_json(const row *rows, bool judged)
{
    json_t *list = json_array();
    for (const row *r = rows; r < rows + arrlen(rows); r++)
        json_array_append_new(list,
                              json_pack("{sI so* so so ss*}", "graph", (json_int_t)r->any->graph,
                                        "name", *r->any->name ? uf_json_text(r->any->name) : NULL,
                                        "fused", measure_to_json(r->sides[UF_FUSED]), "unfused",
                                        measure_to_json(r->sides[UF_UNFUSED]), "outcome",
                                        judged ? outcome_of(r) : NULL));
    return list;
}

typedef struct tables {
    row *graphs, *fusions, *kernels;
} tables;

static void print_json(const uf_profile *profiles, tables t, const uf_report *report)
{
    json_t *engines = json_object();
    for (int way = 0; way < UF_BOTH_WAYS && profiles[way].engine; way++)
        json_object_set_new(engines, ways[way],
                            json_pack("{ss so}", "engine", uf_engines[profiles[way].engine].name,
                                      "device", uf_json_text(profiles[way].device)));
    json_t *object =
        json_pack("{ss s{sb si} so s{si so so so}}", "reproduced", "unknown", "validation",
                  "enabled", false, "messages", 0, "engines", engines, "timing", "runs",
                  UF_TIME_ROUNDS * UF_TIME_RUNS, "graphs", rows_to_json(t.graphs, true), "fusions",
                  rows_to_json(t.fusions, true), "kernels", rows_to_json(t.kernels, false));
    uf_report_to_json(report, object);
    cli_print_json(object);
}

static void print_row(const row *r, const char *name, bool judged)
{
    for (int way = 0; way < UF_BOTH_WAYS; way++) {
        const uf_measure *m = r->sides[way];
        if (m)
            printf("%6ux %10.1f +-%-8.1f", m->dispatches, m->median * 1e6,
                   (m->high - m->low) / 2 * 1e6);
        else
            printf("%29s", "");
    }
    printf(" %s", name);
    if (judged && r->sides[UF_FUSED] && r->sides[UF_UNFUSED] && r->sides[UF_UNFUSED]->median > 0)
        printf(": %.2f of unfused, %s", r->sides[UF_FUSED]->median / r->sides[UF_UNFUSED]->median,
               outcome_of(r));
    putchar('\n');
}

static void print_section(const char *title, const row *rows, uint64_t graph, bool judged)
{
    for (const row *r = rows; r < rows + arrlen(rows); r++)
        if (r->any->graph == graph) {
            if (title)
                printf("  %s\n", title);
            title = NULL;
            print_row(r, r->any->name, judged);
        }
}

static void print_text(const uf_profile *profiles, tables t, const uf_report *report)
{
    for (const row *graph = t.graphs; graph < t.graphs + arrlen(t.graphs); graph++) {
        printf("graph %-7" PRIu64 "%5s%29s\n", graph->any->graph, "fused", "unfused");
        print_row(graph, "all dispatches", true);
        print_section("fusions", t.fusions, graph->any->graph, true);
        print_section("kernels", t.kernels, graph->any->graph, false);
        putchar('\n');
    }
    uf_report_print(report, stdout);
    for (int way = 0; way < UF_BOTH_WAYS && profiles[way].engine; way++)
        printf("%s: %s%s on %s\n", ways[way], way == UF_FUSED ? "  " : "",
               uf_engines[profiles[way].engine].name, profiles[way].device);
    printf("Dispatches, and their microseconds together: the median of %d runs +- half the "
           "interquartile range.\n",
           UF_TIME_ROUNDS * UF_TIME_RUNS);
}

int cli_replay_time(cli_call *call, uf_error *error)
{
    uf_report report = {0};
    uf_profile p[UF_BOTH_WAYS];
    bool ok = uf_time_fusions(call->trace, &call->replay, p, &report, error);
    if (ok) {
        tables t = {pair_up(p[UF_FUSED].graphs, p[UF_UNFUSED].graphs, false),
                    pair_up(p[UF_FUSED].groups, p[UF_UNFUSED].groups, true),
                    pair_up(p[UF_FUSED].kernels, p[UF_UNFUSED].kernels, false)};
        (call->json ? print_json : print_text)(p, t, &report);
        arrfree(t.graphs);
        arrfree(t.fusions);
        arrfree(t.kernels);
    }
    uf_status status = !ok ? error->status : arrlenu(report.findings) ? UF_FOUND : UF_OK;
    uf_report_free(&report);
    return (int)status;
}

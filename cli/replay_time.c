#include "cli/replay_time.h"

#include "core/base/containers.h"
#include "replay/tools/timing/fusions.h"

#include <inttypes.h>
#include <string.h>

static const char *const ways[UF_BOTH_WAYS] = {"fused", "unfused"};

static double per_second(const uf_measure *measure, double work)
{
    return measure->median > 0 ? work / measure->median : 0;
}

static void add_rate(json_t *object, const char *field, double rate)
{
    json_object_set_new(object, field, rate > 0 ? uf_json_number(rate) : json_null());
}

static json_t *measure_to_json(const uf_measure *measure)
{
    if (!measure)
        return json_null();
    json_t *object = json_pack("{si sf sf sf}", "dispatches", (int)measure->dispatches, "median",
                               measure->median, "low", measure->low, "high", measure->high);
    if (measure->kernel) {
        add_rate(object, "bytes_per_second", per_second(measure, measure->bytes));
        add_rate(object, "operations_per_second", per_second(measure, measure->operations));
    }
    return object;
}

typedef struct row {
    const uf_measure *any, *sides[UF_BOTH_WAYS]; // a side that lacks it has NULL
} row;

// The fused side's measures in their order, then those that only the unfused side has. Every list
// of the unfused side is empty if that could not run.
static row *pair_up(uf_measures fused, uf_measures unfused, bool only_fusions)
{
    row *rows = NULL;
    for (size_t i = 0; i < fused.count; i++) {
        const uf_measure *measure = &fused.items[i];
        if (!only_fusions || measure->fused)
            arrput(rows, ((row){measure, {measure, uf_counterpart(unfused, measure)}}));
    }
    for (size_t i = 0; !only_fusions && i < unfused.count; i++)
        if (!uf_counterpart(fused, &unfused.items[i]))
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

static bool is_shape_of(const row *shape, const row *kernel)
{
    return shape->any->graph == kernel->any->graph &&
           strcmp(shape->any->kernel, kernel->any->name) == 0;
}

static json_t *row_to_json(const row *r, bool judged)
{
    return json_pack("{sI so* so so ss*}", "graph", (json_int_t)r->any->graph, "name",
                     *r->any->name ? uf_json_text(r->any->name) : NULL, "fused",
                     measure_to_json(r->sides[UF_FUSED]), "unfused",
                     measure_to_json(r->sides[UF_UNFUSED]), "outcome",
                     judged ? outcome_of(r) : NULL);
}

static json_t *judged_to_json(const row *rows)
{
    json_t *list = json_array();
    for (const row *r = rows; r < rows + arrlen(rows); r++)
        json_array_append_new(list, row_to_json(r, true));
    return list;
}

typedef struct tables {
    row *graphs, *fusions, *kernels, *shapes;
} tables;

static json_t *kernels_to_json(tables t)
{
    json_t *list = json_array();
    for (const row *kernel = t.kernels; kernel < t.kernels + arrlen(t.kernels); kernel++) {
        json_t *object = row_to_json(kernel, false), *shapes = json_array();
        for (const row *shape = t.shapes; shape < t.shapes + arrlen(t.shapes); shape++)
            if (is_shape_of(shape, kernel))
                json_array_append_new(shapes, row_to_json(shape, false));
        json_object_set_new(object, "shapes", shapes);
        json_array_append_new(list, object);
    }
    return list;
}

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
                  UF_TIME_ROUNDS * UF_TIME_RUNS, "graphs", judged_to_json(t.graphs), "fusions",
                  judged_to_json(t.fusions), "kernels", kernels_to_json(t));
    uf_report_to_json(report, object);
    cli_print_json(object);
}

static void print_times(const row *r)
{
    for (int way = 0; way < UF_BOTH_WAYS; way++) {
        const uf_measure *m = r->sides[way];
        if (m)
            printf("%6ux %10.1f +-%-8.1f", m->dispatches, m->median * 1e6,
                   (m->high - m->low) / 2 * 1e6);
        else
            printf("%29s", "");
    }
}

static void print_judged(const row *r, const char *name)
{
    print_times(r);
    printf(" %s", name);
    if (r->sides[UF_FUSED] && r->sides[UF_UNFUSED] && r->sides[UF_UNFUSED]->median > 0)
        printf(": %.2f of unfused, %s", r->sides[UF_FUSED]->median / r->sides[UF_UNFUSED]->median,
               outcome_of(r));
    putchar('\n');
}

static void print_fusions(const row *rows, uint64_t graph)
{
    const char *title = "  fusions\n";
    for (const row *r = rows; r < rows + arrlen(rows); r++)
        if (r->any->graph == graph) {
            fputs(title, stdout);
            title = "";
            print_judged(r, r->any->name);
        }
}

static void print_rate(const char *before, double rate, const char *unit)
{
    const char *prefix = "kMGTP";
    if (rate <= 0)
        return;
    for (rate /= 1e3; rate >= 999.5 && prefix[1]; rate /= 1e3)
        prefix++;
    printf("%s%.3g %c%s/s", before, rate, *prefix, unit);
}

static void print_shape(const row *shape)
{
    const uf_measure *m = shape->any;
    print_times(shape);
    printf("   %s", m->name);
    print_rate(": ", per_second(m, m->bytes), "B");
    print_rate(", ", per_second(m, m->operations), "FLOP");
    putchar('\n');
}

static void print_kernels(tables t, uint64_t graph)
{
    puts("  kernels, and their shapes");
    for (const row *kernel = t.kernels; kernel < t.kernels + arrlen(t.kernels); kernel++) {
        if (kernel->any->graph != graph)
            continue;
        print_times(kernel);
        printf(" %s\n", kernel->any->name);
        for (const row *shape = t.shapes; shape < t.shapes + arrlen(t.shapes); shape++)
            if (is_shape_of(shape, kernel))
                print_shape(shape);
    }
}

static void print_text(const uf_profile *profiles, tables t, const uf_report *report)
{
    for (const row *graph = t.graphs; graph < t.graphs + arrlen(t.graphs); graph++) {
        printf("graph %-7" PRIu64 "%5s%29s\n", graph->any->graph, "fused", "unfused");
        print_judged(graph, "all dispatches");
        print_fusions(t.fusions, graph->any->graph);
        print_kernels(t, graph->any->graph);
        putchar('\n');
    }
    uf_report_print(report, stdout);
    for (int way = 0; way < UF_BOTH_WAYS && profiles[way].engine; way++)
        printf("%s: %s%s on %s\n", ways[way], way == UF_FUSED ? "  " : "",
               uf_engines[profiles[way].engine].name, profiles[way].device);
    printf("Dispatches, and their microseconds together: the median of %d runs +- half the "
           "interquartile range.\nRates are for the first column that has a time.\n",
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
                    pair_up(p[UF_FUSED].kernels, p[UF_UNFUSED].kernels, false),
                    pair_up(p[UF_FUSED].shapes, p[UF_UNFUSED].shapes, false)};
        (call->json ? print_json : print_text)(p, t, &report);
        arrfree(t.graphs);
        arrfree(t.fusions);
        arrfree(t.kernels);
        arrfree(t.shapes);
    }
    uf_status status = !ok ? error->status : arrlenu(report.findings) ? UF_FOUND : UF_OK;
    uf_report_free(&report);
    return (int)status;
}

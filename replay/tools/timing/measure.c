#include "replay/tools/timing/measure.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/base/text.h"
#include "replay/tools/timing/workload.h"

#include <math.h>
#include <string.h>

// Equal code differs by a few percent with where it and its data happen to lie.
#define LEAST_RATIO 1.10
#define LEAST_SECONDS 0.5e-6
// The share of all pairs of runs that the slower side must lose. Equal sides reach it in one round
// about once in 400 times.
#define LEAST_SHARE 0.8

enum { ALL_RUNS = UF_TIME_ROUNDS * UF_TIME_RUNS, NAMED_OPS = 8 };

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int slowest_first(const void *a, const void *b)
{
    return by_value(&((const uf_measure *)b)->median, &((const uf_measure *)a)->median);
}

static double quartile(const void *runs, size_t count, size_t which)
{
    double sorted[ALL_RUNS];
    memcpy(sorted, runs, count * sizeof(double));
    qsort(sorted, count, sizeof(double), by_value);
    size_t place = (count - 1) * which;
    return (sorted[place / 4] + sorted[(place + 3) / 4]) / 2;
}

static bool is_slower_in_round(const double *a, const double *b)
{
    int lost = 0;
    for (int i = 0; i < UF_TIME_RUNS; i++)
        for (int k = 0; k < UF_TIME_RUNS; k++)
            lost += b[i] > a[k];
    // Other work on the machine only ever adds time, so the fast runs must show it too.
    for (size_t which = 1; which <= 2; which++) {
        double before = quartile(a, UF_TIME_RUNS, which), after = quartile(b, UF_TIME_RUNS, which);
        if (after < before * LEAST_RATIO || after < before + LEAST_SECONDS)
            return false;
    }
    return lost >= LEAST_SHARE * UF_TIME_RUNS * UF_TIME_RUNS;
}

bool uf_is_slower(const uf_measure *a, const uf_measure *b)
{
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        if (!is_slower_in_round(a->runs[round], b->runs[round]))
            return false;
    return true;
}

double uf_noise(const uf_measure *measure)
{
    double median = quartile(measure->runs, ALL_RUNS, 2);
    double range = quartile(measure->runs, ALL_RUNS, 3) - quartile(measure->runs, ALL_RUNS, 1);
    return median > 0 ? range / 2 / median : 0;
}

static bool is_slower_times(const uf_measure *a, uf_measure b, double factor)
{
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++)
            b.runs[round][run] *= factor;
    return uf_is_slower(a, &b);
}

double uf_smallest_slowdown(const uf_measure *a, const uf_measure *b)
{
    double level = quartile(a->runs, ALL_RUNS, 2) / quartile(b->runs, ALL_RUNS, 2);
    double missed = 1, seen = 1e6;
    if (!isfinite(level) || !is_slower_times(a, *b, level * seen))
        return INFINITY;
    while (seen > missed * 1.0001) {
        double ratio = sqrt(missed * seen);
        *(is_slower_times(a, *b, level * ratio) ? &seen : &missed) = ratio;
    }
    return seen - 1;
}

const uf_measure *uf_counterpart(uf_measures measures, const uf_measure *measure)
{
    for (size_t i = 0; i < measures.count; i++) {
        const uf_measure *other = &measures.items[i];
        if (other->graph == measure->graph && strcmp(other->name, measure->name) == 0 &&
            (!measure->kernel || strcmp(other->kernel, measure->kernel) == 0))
            return other;
    }
    return NULL;
}

const uf_measure *uf_find_measure(uf_measures measures, uint64_t graph, const char *name)
{
    return uf_counterpart(measures, &(uf_measure){.graph = graph, .name = name});
}

static void summarise(uf_measure *measure)
{
    measure->low = quartile(measure->runs, ALL_RUNS, 1);
    measure->median = quartile(measure->runs, ALL_RUNS, 2);
    measure->high = quartile(measure->runs, ALL_RUNS, 3);
}

static void accumulate(uf_measure *sum, const uf_measure *part, bool fused)
{
    sum->dispatches += part->dispatches;
    sum->bytes += part->bytes;
    sum->operations += part->operations;
    sum->fused |= fused;
    for (int round = 0; round < UF_TIME_ROUNDS; round++)
        for (int run = 0; run < UF_TIME_RUNS; run++)
            sum->runs[round][run] += part->runs[round][run];
}

// The place of a name in an stb_ds array; `like` is added if there is none.
static size_t place_of(uf_measure **list, uf_measure like)
{
    const uf_measure *found = uf_counterpart((uf_measures){*list, arrlenu(*list)}, &like);
    if (found)
        return (size_t)(found - *list);
    arrput(*list, like);
    return arrlenu(*list) - 1;
}

static void append(uf_arena *arena, uf_measures *to, uf_measure *more, size_t count, bool sort)
{
    for (size_t i = 0; i < count; i++)
        summarise(&more[i]);
    if (sort && count)
        qsort(more, count, sizeof *more, slowest_first);
    uf_measure *items = UF_NEW(arena, uf_measure, to->count + count);
    for (size_t i = 0; i < to->count + count; i++)
        items[i] = i < to->count ? to->items[i] : more[i - to->count];
    *to = (uf_measures){items, to->count + count};
}

static bool lies_in(const uf_measure *dispatch, uint64_t number, const uf_graph *graph)
{
    return dispatch->graph == number && dispatch->first >= 0 && dispatch->count > 0 &&
           dispatch->count <= graph->node_count - dispatch->first;
}

static int32_t count_workers(const uf_graph *graph, int32_t first, int32_t count)
{
    int32_t workers = 0;
    for (int32_t i = first; i < first + count; i++)
        workers += uf_does_work(&graph->tensors[i]);
    return workers;
}

static const char *name_ops(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count)
{
    const char *name = "";
    int32_t workers = count_workers(graph, first, count), seen = 0;
    for (int32_t i = first; i < first + count; i++) {
        if (!uf_does_work(&graph->tensors[i]))
            continue;
        if (++seen < NAMED_OPS || seen == workers)
            name = uf_text_append(arena, name, "+", graph->tensors[i].op_name);
        else if (seen == NAMED_OPS)
            name = uf_arena_printf(arena, "%s+(%d more)", name, workers - NAMED_OPS);
    }
    return name;
}

// Lists the groups without times, and gives the place in that list of every node that is served.
static size_t *cut_groups(uf_arena *arena, uint64_t number, const uf_graph *graph,
                          uf_measure *const *dispatches, size_t side_count, uf_measure **groups)
{
    int32_t *reach = UF_NEW(arena, int32_t, graph->node_count);
    for (size_t side = 0; side < side_count; side++)
        for (size_t i = 0; i < arrlenu(dispatches[side]); i++) {
            const uf_measure *d = &dispatches[side][i];
            if (lies_in(d, number, graph))
                reach[d->first] = UF_MAX(reach[d->first], d->first + d->count);
        }
    size_t *places = UF_NEW(arena, size_t, graph->node_count);
    for (int32_t first = 0, end; first < graph->node_count; first = UF_MAX(end, first + 1)) {
        end = reach[first];
        for (int32_t i = first; i < end; i++)
            end = UF_MAX(end, reach[i]);
        if (!end)
            continue;
        uf_measure site = {.graph = number, .first = first, .count = end - first};
        site.name = name_ops(arena, graph, site.first, site.count);
        size_t place = place_of(groups, site);
        for (int32_t i = first; i < end; i++)
            places[i] = place;
    }
    return places;
}

// A kernel may take several dispatches for the same nodes, and others may prepare its data.
static bool brings_work(const uf_measure *dispatches, size_t index)
{
    const uf_measure *d = &dispatches[index];
    for (size_t i = index;
         i-- > 0 && dispatches[i].graph == d->graph && dispatches[i].first == d->first;)
        if (strcmp(dispatches[i].name, d->name) == 0)
            return false;
    uf_kernel kernel = uf_kernel_describe(&uf_vulkan_profile, d->name);
    return !kernel.known || kernel.op_count > 0;
}

static void add_shape(uf_arena *arena, const uf_graph *graph, const uf_measure *dispatches,
                      size_t index, uf_measure **shapes)
{
    const uf_measure *d = &dispatches[index];
    uf_measure like = {.graph = d->graph, .name = "for no known node", .kernel = d->name};
    uf_workload work = {0};
    int32_t workers = lies_in(d, d->graph, graph) ? count_workers(graph, d->first, d->count) : 0;
    if (workers) {
        work = uf_workload_of(arena, graph, d->first, d->count);
        like.name =
            uf_arena_printf(arena, "%s %s", name_ops(arena, graph, d->first, d->count), work.shape);
    }
    uf_measure part = *d;
    if (brings_work(dispatches, index)) {
        part.bytes = work.bytes;
        part.operations = work.operations;
    }
    size_t place = place_of(shapes, like);
    accumulate(*shapes + place, &part, workers > 1);
}

void uf_add_graph(uf_arena *arena, uint64_t number, const uf_graph *graph,
                  uf_measure *const *dispatches, uf_profile *profiles, size_t side_count)
{
    uf_measure *blank = NULL;
    const size_t *places = cut_groups(arena, number, graph, dispatches, side_count, &blank);
    for (size_t side = 0; side < side_count; side++) {
        uf_profile *profile = &profiles[side];
        uf_measure whole = {.graph = number, .name = ""}, *kernels = NULL, *shapes = NULL;
        uf_measure *groups = uf_arena_copy(arena, blank, arrlenu(blank) * sizeof *blank);
        for (size_t i = 0; i < arrlenu(dispatches[side]); i++) {
            const uf_measure *d = &dispatches[side][i];
            if (d->graph != number)
                continue;
            bool placed = lies_in(d, number, graph);
            bool fused = placed && count_workers(graph, d->first, d->count) > 1;
            size_t kernel = place_of(&kernels, (uf_measure){.graph = number, .name = d->name});
            accumulate(&kernels[kernel], d, fused);
            accumulate(&whole, d, fused);
            add_shape(arena, graph, dispatches[side], i, &shapes);
            if (placed)
                accumulate(&groups[places[d->first]], d, fused);
        }
        append(arena, &profile->graphs, &whole, 1, false);
        append(arena, &profile->kernels, kernels, arrlenu(kernels), true);
        append(arena, &profile->shapes, shapes, arrlenu(shapes), true);
        append(arena, &profile->groups, groups, arrlenu(blank), false);
        accumulate(&profile->total, &whole, whole.fused);
        summarise(&profile->total);
        arrfree(kernels);
        arrfree(shapes);
    }
    arrfree(blank);
}

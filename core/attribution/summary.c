#include "core/attribution/summary.h"

#include "core/attribution/missed.h"
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/report/report.h"

#include <inttypes.h>
#include <string.h>

// Steps that repeat are attributed once; this many distinct ones are remembered.
enum { CACHED_STEPS = 16 };

typedef struct cached {
    uint64_t key;
    uf_arena arena;
    const uf_attribution *attribution;
    uf_misses missed;
} cached;

typedef struct tally_index {
    uint64_t key;
    size_t value;
} tally_index;

typedef struct counter {
    uf_summary *summary;
    const uf_catalog *catalog;
    uf_step step;
    cached cache[CACHED_STEPS];
    size_t misses;
    tally_index *fusions, *blocked, *missed;
} counter;

static const cached *attribute(counter *c)
{
    uint64_t key = uf_step_key(&c->step);
    for (size_t i = 0; i < CACHED_STEPS; i++)
        if (c->cache[i].attribution && c->cache[i].key == key)
            return &c->cache[i];
    cached *slot = &c->cache[c->misses++ % CACHED_STEPS];
    uf_arena_free(&slot->arena);
    slot->key = key;
    slot->attribution = uf_attribute(&slot->arena, c->catalog, &c->step);
    slot->missed = uf_find_missed(&slot->arena, c->catalog, &c->step, slot->attribution);
    return slot;
}

// Counts a site, and returns its tally. Sites share one if they have the same ops and `key`.
static uf_tally *count_site(counter *c, uf_tally **tallies, tally_index **index, uint32_t backend,
                            const int32_t *nodes, int32_t count, uint64_t key)
{
    const uf_tensor *tensors = c->step.graph->tensors;
    uf_arena *arena = &c->summary->arena;
    for (int32_t k = 0; k < count; k++)
        key = uf_hash_more(key, tensors[nodes[k]].op_name, strlen(tensors[nodes[k]].op_name));
    if (hmgeti(*index, key) < 0) {
        uf_site site;
        uf_tally tally = {.op_count = count, .graph = c->step.number, .node = nodes[0]};
        const uf_backend_profile *profile = uf_profile_of_backend(c->catalog, backend);
        tally.name =
            uf_site_of(profile, c->step.graph, nodes[0], nodes[count - 1] - nodes[0] + 1, &site)
                ? site.rule->name
                : "";
        tally.ops = UF_NEW(arena, const char *, count);
        for (int32_t k = 0; k < count; k++)
            tally.ops[k] = uf_arena_text(arena, tensors[nodes[k]].op_name);
        hmput(*index, key, arrlenu(*tallies));
        arrput(*tallies, tally);
    }
    uf_tally *tally = &(*tallies)[hmget(*index, key)];
    tally->count++;
    return tally;
}

static void count_fusion(counter *c, const uf_attribution *attribution, const uf_group *group)
{
    // The views before an elided copy are no part of a pattern.
    int32_t *nodes = NULL;
    for (int32_t k = 0; k < group->node_count; k++)
        if (group->elided_copy == UF_NO_TENSOR ||
            uf_does_work(&c->step.graph->tensors[group->nodes[k]]))
            arrput(nodes, group->nodes[k]);
    if (!nodes)
        return;
    uf_tally *tally = count_site(c, &c->summary->fusions, &c->fusions,
                                 attribution->backend_of[nodes[0]], nodes, arrlen(nodes), 0);
    arrfree(nodes);
    c->summary->elided_copies += group->elided_copy != UF_NO_TENSOR;

    const char *kernel = attribution->kernels[group->main_command]->pipeline->name;
    for (size_t i = 0; i < arrlenu(tally->kernels); i++)
        if (strcmp(tally->kernels[i], kernel) == 0)
            return;
    if (*kernel)
        arrput(tally->kernels, uf_arena_text(&c->summary->arena, kernel));
}

static void count_blocked(counter *c, const uf_attribution *attribution, const uf_blocked *blocked)
{
    int32_t nodes[UF_MAX_FUSED + 1] = {0};
    for (int32_t k = 0; k < blocked->count; k++)
        nodes[k] = blocked->first + k;
    uf_tally *tally = count_site(c, &c->summary->blocked, &c->blocked,
                                 attribution->backend_of[nodes[0]], nodes, blocked->count, 0);
    if (tally->count > 1)
        return;
    tally->output = uf_tensor_label(&c->summary->arena, c->step.graph, blocked->output);
    tally->source = uf_tensor_label(&c->summary->arena, c->step.graph, blocked->source);
    tally->bytes = blocked->bytes;
}

static void count_missed(counter *c, const uf_attribution *attribution, const uf_miss *miss)
{
    uf_tally *tally =
        count_site(c, &c->summary->missed, &c->missed, attribution->backend_of[miss->nodes[0]],
                   miss->nodes, miss->count, uf_miss_key(c->step.graph, miss));
    if (tally->count > 1)
        return;
    tally->name = miss->name;
    tally->obstacle = uf_miss_kind(miss);
    tally->reason = uf_miss_reason(&c->summary->arena, c->catalog, c->step.graph, miss);
}

static void count_nodes(counter *c, const uf_attribution *attribution)
{
    const uf_graph *graph = c->step.graph;
    c->summary->nodes += (uint64_t)graph->node_count;
    for (int32_t i = 0; i < graph->node_count; i++) {
        if (attribution->group_of[i] != UF_NO_GROUP || !uf_does_work(&graph->tensors[i]))
            continue;
        const uf_backend *backend = uf_find_backend(c->catalog, attribution->backend_of[i]);
        c->summary->unobserved += backend && !backend->observed;
        c->summary->without_command += backend && backend->observed && c->step.finished;
    }
}

static void count_step(counter *c)
{
    uf_summary *summary = c->summary;
    const cached *known = attribute(c);
    const uf_attribution *attribution = known->attribution;
    if (summary->graphs++ == 0)
        summary->first_graph = c->step.number;
    summary->last_graph = c->step.number;
    summary->unfinished += !c->step.finished;
    if (attribution->unattributed && !summary->unattributed)
        summary->first_unattributed_graph = c->step.number;
    summary->unattributed += (uint64_t)attribution->unattributed;
    summary->commands += (uint64_t)c->step.command_count;
    for (int32_t i = 0; i < c->step.command_count; i++) {
        summary->dispatches += c->step.commands[i].kind == UF_COMMAND_DISPATCH;
        summary->barriers += c->step.commands[i].kind == UF_COMMAND_BARRIER;
        summary->transfers += attribution->served[i].role == UF_ROLE_TRANSFER;
        summary->repeated += attribution->served[i].role == UF_ROLE_REPEAT;
    }
    count_nodes(c, attribution);
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused)
            count_fusion(c, attribution, &attribution->groups[i]);
    for (int32_t i = 0; i < attribution->blocked_count; i++)
        count_blocked(c, attribution, &attribution->blocked[i]);
    for (int32_t i = 0; i < known->missed.count; i++)
        count_missed(c, attribution, &known->missed.list[i]);
}

static int by_frequency(const void *left, const void *right)
{
    const uf_tally *a = left, *b = right;
    if (a->count != b->count)
        return a->count < b->count ? 1 : -1;
    return a->graph != b->graph ? (a->graph > b->graph ? 1 : -1) : a->node - b->node;
}

static void sort_tallies(uf_tally *tallies)
{
    if (tallies)
        qsort(tallies, arrlenu(tallies), sizeof *tallies, by_frequency);
}

bool uf_summarise(uf_trace *trace, uf_summary *summary, uf_error *error)
{
    return uf_summarise_graphs(trace, 0, UINT64_MAX, summary, error);
}

bool uf_summarise_graphs(uf_trace *trace, uint64_t first, uint64_t last, uf_summary *summary,
                         uf_error *error)
{
    counter c = {.summary = summary, .catalog = uf_trace_catalog(trace)};
    bool ok = true;
    for (uint64_t i = 0; ok && i < c.catalog->step_count; i++) {
        if (uf_trace_number(trace, i) < first || uf_trace_number(trace, i) > last)
            continue;
        ok = uf_trace_step(trace, i, &c.step, error);
        if (ok)
            count_step(&c);
    }
    sort_tallies(summary->fusions);
    sort_tallies(summary->blocked);
    sort_tallies(summary->missed);
    for (size_t i = 0; i < CACHED_STEPS; i++)
        uf_arena_free(&c.cache[i].arena);
    hmfree(c.fusions);
    hmfree(c.blocked);
    hmfree(c.missed);
    uf_step_free(&c.step);
    return ok;
}

static void print_tallies(const char *title, const uf_tally *tallies, FILE *out)
{
    fprintf(out, "\n%s%s\n", title, tallies ? "" : ": none");
    for (const uf_tally *t = tallies; t && t < tallies + arrlenu(tallies); t++) {
        fprintf(out, "  %8" PRIu64 "  ", t->count);
        for (int32_t k = 0; k < t->op_count; k++)
            fprintf(out, "%s%s", k ? "+" : "", t->ops[k]);
        for (size_t k = 0; k < arrlenu(t->kernels); k++)
            fprintf(out, "%s%s", k ? ", " : "\n              by ", t->kernels[k]);
        if (t->reason)
            fprintf(out, ", first at node %" PRId32 " of graph %" PRIu64 "\n              %s",
                    t->node, t->graph, t->reason);
        fputc('\n', out);
    }
}

void uf_print_fusions(const uf_summary *summary, FILE *out)
{
    print_tallies("fusions that fired", summary->fusions, out);
    print_tallies("fusions that did not fire", summary->missed, out);
}

void uf_summary_free(uf_summary *summary)
{
    for (size_t i = 0; i < arrlenu(summary->fusions); i++)
        arrfree(summary->fusions[i].kernels);
    arrfree(summary->fusions);
    arrfree(summary->blocked);
    arrfree(summary->missed);
    uf_arena_free(&summary->arena);
}

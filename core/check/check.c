// Runs the checks on each step, and groups what they find by root cause.
#include "core/check/check.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/check/context.h"
#include "core/memory/models.h"
#include "core/memory/zeros.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_FINDINGS = 100, MAX_FOLDED = 3, BUDGET = 1 << 22, BUDGET_PER_ACCESS = 256 };

struct uf_checker {
    const uf_catalog *catalog;
    uf_trace *trace;
    uf_models models;
    uf_in_flight *in_flight;
    uf_race *races;
    uf_range *zeros;
    uf_report report;
    struct uf_key_set *topics;
    struct {
        uint64_t key;
        size_t value;
    } * known; // findings of the report, by their signature
    uint64_t left_out;
};

// A finding of one step that no other explains.
typedef struct root {
    size_t index;
    int32_t time; // the first action that it involves
    int folded;
} root;

static bool involves(uf_involved actions, int32_t action)
{
    return action != UF_NO_INDEX && (actions.cause == action || actions.victim == action);
}

static int by_time(const void *a, const void *b)
{
    const root *x = a, *y = b;
    return x->time != y->time ? x->time - y->time : (x->index > y->index) - (x->index < y->index);
}

// Findings come in the order of the checks, so one that shares an action with an earlier finding
// is its consequence.
static root *find_roots(uf_check_context *ctx)
{
    root *roots = NULL;
    for (size_t i = 0; i < arrlenu(ctx->found.findings); i++) {
        uf_involved actions = ctx->involved[i];
        size_t r = 0;
        while (r < arrlenu(roots) && !involves(ctx->involved[roots[r].index], actions.cause) &&
               !involves(ctx->involved[roots[r].index], actions.victim))
            r++;
        if (r == arrlenu(roots)) {
            int32_t time = actions.victim == UF_NO_INDEX ? actions.cause
                                                         : UF_MIN(actions.cause, actions.victim);
            arrput(roots, ((root){i, time, 0}));
        } else if (roots[r].folded++ < MAX_FOLDED) {
            const uf_finding *effect = &ctx->found.findings[i];
            uf_finding_evidence(&ctx->found, &ctx->found.findings[roots[r].index], "also, %s: %s",
                                uf_kind_name(effect->kind), effect->message);
        }
    }
    for (size_t r = 0; r < arrlenu(roots); r++)
        if (roots[r].folded > MAX_FOLDED)
            uf_finding_evidence(&ctx->found, &ctx->found.findings[roots[r].index],
                                "and %d more from the same cause", roots[r].folded - MAX_FOLDED);
    if (roots)
        qsort(roots, arrlenu(roots), sizeof *roots, by_time);
    return roots;
}

// Graphs of other batch sizes hold the same nodes at other indices, so names count where there
// are any.
static uint64_t signature(const uf_finding *finding)
{
    uint64_t hash = uf_hash(&finding->kind, sizeof finding->kind);
    for (size_t i = 0; i < arrlenu(finding->nodes); i++) {
        const uf_named_node *node = &finding->nodes[i];
        hash = uf_hash_more(hash, node->op, strlen(node->op));
        hash = *node->name ? uf_hash_more(hash, node->name, strlen(node->name))
                           : uf_hash_more(hash, &node->index, sizeof node->index);
    }
    return hash;
}

static void merge(uf_checker *checker, uf_check_context *ctx)
{
    root *roots = find_roots(ctx);
    struct uf_key_set *taken = NULL;
    for (size_t r = 0; r < arrlenu(roots); r++) {
        const uf_finding *finding = &ctx->found.findings[roots[r].index];
        uint64_t key = signature(finding);
        // Names recur within a graph, and each occurrence is a finding of its own.
        while (hmget(taken, key))
            key++;
        hmput(taken, key, true);
        ptrdiff_t at = hmgeti(checker->known, key);
        if (at >= 0) {
            checker->report.findings[checker->known[at].value].repeats++;
        } else if (arrlen(checker->report.findings) < MAX_FINDINGS) {
            hmput(checker->known, key, arrlenu(checker->report.findings));
            uf_report_adopt(&checker->report, finding);
        } else {
            checker->left_out++;
        }
    }
    hmfree(taken);
    arrfree(roots);
}

uf_checker *uf_checker_open(const uf_catalog *catalog)
{
    uf_checker *checker = uf_alloc(1, sizeof *checker);
    checker->catalog = catalog;
    checker->in_flight = uf_in_flight_open();
    return checker;
}

uf_checker *uf_checker_of(uf_trace *trace)
{
    uf_checker *checker = uf_checker_open(uf_trace_catalog(trace));
    checker->trace = trace;
    return checker;
}

const uf_report *uf_checker_report(const uf_checker *checker)
{
    return &checker->report;
}

void uf_checker_step(uf_checker *checker, const uf_step *step)
{
    uf_kept_model *model =
        uf_models_get(&checker->models, checker->catalog, step, checker->in_flight);
    const uf_memory *memory = model->memory;
    arrclear(checker->races);
    bool whole = uf_in_flight_step(checker->in_flight, memory, step, checker->trace,
                                   &model->race_free_key, &checker->races);
    uf_check_context ctx = {.memory = memory,
                            .graph = memory->step->graph,
                            .step = step,
                            .trace = checker->trace,
                            .races = checker->races,
                            .race_count = arrlenu(checker->races),
                            .harmless = uf_follow_zeros(&checker->zeros, memory, step),
                            .new_model = !model->seen,
                            .budget = BUDGET + BUDGET_PER_ACCESS * (int64_t)memory->access_count,
                            .notes = &checker->report,
                            .topics = &checker->topics};
    ctx.arena = &ctx.found.arena;
    if (!model->clean || ctx.race_count) {
#define X(name) uf_check_##name(&ctx);
        UF_CHECKS(X)
#undef X
        model->seen = true;
        model->clean = !ctx.found.findings && !ctx.depends_on_data;
        merge(checker, &ctx);
    }
    if (!whole || memory->truncated || ctx.budget < 0 || checker->models.forgot)
        uf_gap_once(&ctx, UF_GAP_INCONCLUSIVE, "truncated", "",
                    "graph %" PRIu64 " is too complex to check completely, so faults may be missed",
                    step->number);
    arrfree(ctx.involved);
    arrfree(ctx.harmless);
    uf_report_free(&ctx.found);
}

void uf_checker_close(uf_checker *checker, uf_report *report)
{
    for (size_t i = 0; i < arrlenu(checker->report.findings); i++)
        uf_report_adopt(report, &checker->report.findings[i]);
    if (checker->left_out)
        uf_report_note(report, "%" PRIu64 " further finding%s left out", checker->left_out,
                       checker->left_out == 1 ? " is" : "s are");
    uf_report_adopt_notes(report, &checker->report);
    uf_in_flight_close(checker->in_flight);
    uf_models_free(&checker->models);
    uf_report_free(&checker->report);
    arrfree(checker->races);
    arrfree(checker->zeros);
    hmfree(checker->topics);
    hmfree(checker->known);
    free(checker);
}

void uf_check_step(const uf_catalog *catalog, const uf_step *step, uf_report *report)
{
    uf_checker *checker = uf_checker_open(catalog);
    uf_checker_step(checker, step);
    uf_checker_close(checker, report);
}

void uf_check_at(uf_trace *trace, uint64_t index, uf_report *report)
{
    enum { STEPS_BEFORE = 4 };
    uf_checker *checker = uf_checker_of(trace);
    uf_step step = {0};
    for (uint64_t i = index - UF_MIN(index, STEPS_BEFORE); i <= index; i++) {
        uf_report_free(&checker->report);
        hmfree(checker->known);
        checker->left_out = 0;
        if (uf_trace_step(trace, i, &step, &(uf_error){0}))
            uf_checker_step(checker, &step);
        else
            uf_in_flight_forget(checker->in_flight);
    }
    uf_step_free(&step);
    uf_checker_close(checker, report);
}

bool uf_check(uf_trace *trace, uf_report *report, uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(trace);
    uf_checker *checker = uf_checker_of(trace);
    uf_step step = {0};
    bool ok = true;
    for (uint64_t index = 0; ok && index < catalog->step_count; index++) {
        ok = uf_trace_step(trace, index, &step, error);
        if (ok)
            uf_checker_step(checker, &step);
    }
    uf_step_free(&step);
    uf_checker_close(checker, report);
    uf_locate_findings(trace, report);
    uf_note_missing_parts(trace, report);
    return ok;
}

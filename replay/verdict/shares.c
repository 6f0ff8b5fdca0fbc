#include "replay/verdict/shares.h"

#include "core/base/containers.h"
#include "replay/verdict/side_by_side.h"

enum { SHARES = 2 };
// A smaller share is over before its worker has started.
#define LEAST_BYTES 1e9

typedef struct share {
    uint64_t *graphs; // stb_ds array
    double bytes;     // that pass through the host when those are compared
    uint64_t nodes;
} share;

static void add_graph(share *s, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    arrput(s->graphs, step->number);
    for (const uf_tensor *node = graph->tensors; node < graph->tensors + graph->node_count;
         node++) {
        s->nodes += uf_does_work(node);
        for (int slot = -1; slot < UF_MAX_SOURCES && uf_does_work(node); slot++) {
            const uf_tensor *used = slot < 0 ? node : uf_source(graph, node, slot);
            s->bytes += used ? (double)uf_span(used) : 0;
        }
    }
}

// Deals out the graphs that one worker would examine: the first of each distinct one, and the last.
static bool deal(uf_trace *trace, const uf_replay_options *options, share shares[SHARES])
{
    struct {
        uint64_t key;
        bool value;
    } *seen = NULL;
    uf_step step = {0};
    bool ok = true;
    for (uint64_t i = 0, last = uf_last_step(trace, options); ok && i <= last; i++) {
        if (options->graphs.limited && uf_trace_number(trace, i) < options->graphs.first)
            continue;
        ok = uf_trace_step(trace, i, &step, &(uf_error){0});
        if (ok && (i == last || hmgeti(seen, step.graph->hash) < 0)) {
            hmput(seen, step.graph->hash, true);
            add_graph(&shares[shares[1].bytes < shares[0].bytes], &step);
        }
    }
    uf_step_free(&step);
    hmfree(seen);
    return ok;
}

// Short graphs have their repeats examined too, which is left to one worker.
static bool is_worthwhile(const share *s, const uf_replay_options *options)
{
    return s->nodes >= UF_CHEAP_GROUPS && (s->bytes >= LEAST_BYTES || options->jobs);
}

static bool went_well(const uf_attempt *attempt)
{
    return attempt->ok && !attempt->outcome.crashed && !arrlenu(attempt->report.findings);
}

static uf_first_spoiled earlier(uf_first_spoiled a, uf_first_spoiled b)
{
    return !b.seen || (a.seen && a.graph < b.graph) ? a : b;
}

static void add_result(uf_arena *arena, uf_compare_result *sum, const uf_compare_result *part)
{
    size_t before = sum->node_error_count;
    uf_node_error *errors = UF_NEW(arena, uf_node_error, before + part->node_error_count);
    for (size_t a = 0, b = 0; a + b < before + part->node_error_count;) {
        uf_node_error *next = &errors[a + b];
        bool own = b == part->node_error_count ||
                   (a < before && sum->node_errors[a].graph < part->node_errors[b].graph);
        *next = own ? sum->node_errors[a++] : part->node_errors[b++];
    }
    sum->node_errors = errors;
    sum->node_error_count += part->node_error_count;
    sum->graphs += part->graphs;
    sum->groups += part->groups;
    sum->inconclusive += part->inconclusive;
    sum->spoiled = earlier(sum->spoiled, part->spoiled);
    sum->hidden = earlier(sum->hidden, part->hidden);
}

static bool run_shares(const share shares[SHARES], const uf_job *job, uf_report *report,
                       uf_outcome *outcome)
{
    uf_attempt attempts[SHARES];
    for (int i = 0; i < SHARES; i++) {
        attempts[i] = (uf_attempt){.job = *job};
        attempts[i].job.compare.graphs = shares[i].graphs;
        attempts[i].job.compare.graph_count = arrlenu(shares[i].graphs);
        attempts[i].job.compare.is_share = true;
    }
    uf_run_side_by_side(attempts, SHARES, SHARES);
    bool ok = went_well(&attempts[0]) && went_well(&attempts[1]);
    if (ok)
        *outcome = (uf_outcome){0};
    for (uf_attempt *attempt = attempts; attempt < attempts + SHARES; attempt++) {
        if (ok) {
            add_result(&report->arena, &outcome->result.compare, &attempt->outcome.result.compare);
            uf_report_adopt_notes(report, &attempt->report);
        }
        uf_report_free(&attempt->report);
    }
    return ok;
}

bool uf_compare_in_shares(uf_trace *trace, const uf_job *job, uf_report *report,
                          uf_outcome *outcome)
{
    // Graphs are named where outputs differed, so something is likely to be found.
    if (job->compare.graph_count ||
        uf_side_by_side_width(trace, job->options, job->engine) < SHARES)
        return false;
    share shares[SHARES] = {0};
    bool ok = deal(trace, job->options, shares) && is_worthwhile(&shares[0], job->options) &&
              is_worthwhile(&shares[1], job->options) && run_shares(shares, job, report, outcome);
    arrfree(shares[0].graphs);
    arrfree(shares[1].graphs);
    return ok;
}

// That two sides disagree does not say which is wrong, or that one is: each rounds in its own way.
// So where they disagree, each gets the verdict of a replay, which compares it with the reference.
#include "core/base/containers.h"
#include "core/check/check.h"
#include "replay/tools/diff/outputs.h"
#include "replay/tools/diff/replays.h"
#include "replay/verdict/verdict.h"

#include <inttypes.h>
#include <string.h>

// From identical inputs, no way of rounding puts two results this far apart.
#define BEYOND_ROUNDING 2e-2

// The graphs in which something calls for a verdict. Not `limited` if nothing does.
static uf_window window_in_doubt(const uf_replay_pair *p)
{
    const uf_diff *diff = p->diff;
    if (p->crash)
        return (uf_window){true, p->crash_graph, p->crash_graph};
    uf_window window = {false, UINT64_MAX, 0};
    for (size_t i = 0; i < arrlenu(diff->nodes); i++) {
        const uf_node_difference *d = &diff->nodes[i].difference;
        if (d->suspect)
            window = (uf_window){true, UF_MIN(window.first, d->graph), d->graph};
    }
    // State that went wrong in an earlier graph may show only now.
    if (diff->far.text)
        window = (uf_window){true, p->options[0].graphs.limited ? p->options[0].graphs.first : 0,
                             UF_MAX(window.last, diff->far.graph)};
    return window;
}

// Where the sides disagree on one of the finding's nodes, or NULL.
static const uf_named_difference *suspect_in(const uf_diff *diff, const uf_finding *finding)
{
    for (size_t i = 0; i < arrlenu(diff->nodes); i++) {
        const uf_named_difference *n = &diff->nodes[i];
        const uf_node_difference *d = &n->difference;
        for (size_t k = 0; d->suspect && k < arrlenu(finding->nodes); k++) {
            const uf_named_node *node = &finding->nodes[k];
            if (d->graph == finding->graph
                    ? node->index >= d->first && node->index < d->first + d->count
                    : finding->repeats && strcmp(node->name, n->node.name) == 0)
                return n;
        }
    }
    return NULL;
}

static bool has_finding(const uf_report *report, const uf_finding *finding)
{
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        const uf_finding *other = &report->findings[i];
        if (uf_finding_same(other, finding) &&
            (!finding->nodes || other->nodes[0].index == finding->nodes[0].index))
            return true;
    }
    return false;
}

static bool varies_between_runs(const uf_finding *finding)
{
    return finding->kind == UF_NONDETERMINISTIC || finding->kind == UF_HOST_RACE ||
           finding->kind == UF_MISSING_BARRIER || finding->kind == UF_CRASH;
}

// The earliest finding is where the sides part.
static void blame(uf_diff *diff, const uf_finding *finding, const uf_named_difference *suspect,
                  const char *sides)
{
    // A crash may lie anywhere among its nodes.
    bool placed = finding->kind != UF_CRASH || arrlen(finding->nodes) == 1;
    uf_named_node node = suspect && suspect->difference.graph == finding->graph ? suspect->node
                         : placed ? uf_last_node_of(finding)
                                  : (uf_named_node){0};
    if (diff->parted && (diff->graph != finding->graph ? diff->graph < finding->graph
                                                       : diff->node.index <= node.index))
        return;
    uf_arena *arena = &diff->report.arena;
    diff->parted = true;
    diff->graph = finding->graph;
    diff->node = node;
    uf_diff_conclude(
        diff, "%s %sin graph %" PRIu64 "%s; the fault is %s (%s).",
        finding->kind == UF_CRASH                ? "The run stops"
        : suspect || diff->outputs == UF_DIFFERS ? "The sides part"
                                                 : "The run goes wrong",
        node.name ? uf_arena_printf(arena, "at %s '%s' (node %d) ", node.op, node.name, node.index)
                  : "",
        finding->graph,
        suspect && suspect->difference.isolated > 0
            ? uf_arena_printf(arena, ", by an NMSE of %.2g from identical inputs",
                              suspect->difference.isolated)
            : "",
        sides, uf_kind_name(finding->kind));
}

static void take_findings(uf_replay_pair *p, const uf_verdict verdicts[2], int side)
{
    uf_diff *diff = p->diff;
    const uf_report *report = &verdicts[side].report;
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        const uf_finding *finding = &report->findings[i];
        bool both = has_finding(&verdicts[!side].report, finding);
        const char *sides = both ? "on both sides" : side ? "in B" : "in A";
        const uf_named_difference *suspect = suspect_in(diff, finding);
        if (both && side == 1)
            continue;
        if (!suspect && !(diff->outputs == UF_DIFFERS && (!both || varies_between_runs(finding)))) {
            uf_report_note(&diff->report,
                           "graph %" PRIu64 " has a fault %s (%s) that does not part them; "
                           "'unfuse replay' shows it",
                           finding->graph, sides, uf_kind_name(finding->kind));
            continue;
        }
        uf_finding *kept = uf_report_adopt(&diff->report, finding);
        if (both)
            uf_finding_evidence(&diff->report, kept, "both sides have this fault");
        else
            uf_finding_evidence(&diff->report, kept, "only %c has this fault: %s", 'A' + side,
                                diff->sides[side]);
        blame(diff, kept, suspect, sides);
    }
}

static bool ask_for_verdicts(uf_replay_pair *p, uf_window window, uf_error *error)
{
    uf_verdict verdicts[2] = {0};
    bool ok = true;
    for (int side = 0; ok && side < 2; side++) {
        uf_replay_options options = p->options[side];
        options.graphs = window;
        options.no_validation = true;
        ok = uf_replay(p->path, &options, &verdicts[side], error);
    }
    for (int side = 0; ok && side < 2; side++)
        take_findings(p, verdicts, side);
    for (int side = 0; side < 2; side++) {
        const char *doubt = uf_report_doubt(&verdicts[side].report);
        if (doubt && !p->diff->parted)
            uf_report_unexamined(&p->diff->report, UF_GAP_INCONCLUSIVE, "on %c, %s", 'A' + side,
                                 doubt);
        uf_verdict_free(&verdicts[side]);
    }
    return ok;
}

// The outputs are far apart, and neither side is at fault anywhere.
static void conclude_far(uf_replay_pair *p)
{
    uf_diff *diff = p->diff;
    const uf_named_difference *apart = NULL, *flip = NULL;
    double largest = 0;
    for (size_t i = 0; i < arrlenu(diff->nodes); i++) {
        const uf_named_difference *n = &diff->nodes[i];
        bool there = n->difference.graph == diff->far.graph;
        if (n->difference.graph > diff->far.graph)
            break;
        // What a piece computes from its own choice of indices is not comparable.
        bool chose = i + 1 < arrlenu(diff->nodes) && n[1].difference.first == n->difference.first &&
                     n[1].difference.other_indices;
        chose |= flip && flip->difference.first == n->difference.first;
        apart = !apart && !chose && n->difference.isolated > BEYOND_ROUNDING ? n : apart;
        flip = !flip && there && n->difference.other_indices ? n : flip;
        largest = there ? UF_MAX(largest, n->difference.accumulated) : largest;
    }
    diff->parted = true;
    diff->graph = apart ? apart->difference.graph : diff->far.graph;
    if (apart) {
        diff->node = apart->node;
        uf_diff_conclude(diff,
                         "The sides part at %s '%s' (node %d) in graph %" PRIu64 ", by an NMSE of "
                         "%.2g from identical inputs, but the reference shows neither to be wrong.",
                         apart->node.op, apart->node.name, apart->node.index, diff->graph,
                         apart->difference.isolated);
    } else if (!p->reproducible || largest < diff->far.nmse / 10 || !(diff->far.nmse < 1e300) ||
               diff->far.nmse <= UF_ROUNDING_NMSE || uf_report_doubt(&diff->report)) {
        uf_diff_conclude(diff,
                         "The sides part in graph %" PRIu64 ", where %s, and no node explains it.",
                         diff->graph, diff->far.text);
    } else if (flip) {
        diff->outputs = UF_CLOSE;
        uf_diff_conclude(diff,
                         "In graph %" PRIu64 ", rounding flipped a near tie at %s '%s' (node %d), "
                         "so that %s; every node is correct on both sides.",
                         diff->graph, flip->node.op, flip->node.name, flip->node.index,
                         diff->far.text);
    } else {
        diff->outputs = UF_CLOSE;
        uf_diff_conclude(diff,
                         "Every node is correct on both sides, but rounding accumulates until in "
                         "graph %" PRIu64 " %s.",
                         diff->graph, diff->far.text);
    }
}

// A trace may read no output, and then the nodes alone tell.
static uf_reproduced judge_by_nodes(uf_diff *diff)
{
    uf_reproduced result = diff->nodes ? UF_EXACT : UF_UNKNOWN;
    for (size_t i = 0; i < arrlenu(diff->nodes); i++) {
        const uf_node_difference *d = &diff->nodes[i].difference;
        if (d->accumulated > diff->worst.nmse) {
            diff->inexact.graph = result == UF_EXACT ? d->graph : diff->inexact.graph;
            diff->worst.nmse = d->accumulated;
            result = UF_CLOSE;
        }
    }
    if (diff->nodes)
        uf_report_note(&diff->report, "the trace reads no output, so the nodes stand for them");
    return result;
}

static bool is_in_schedule(const uf_finding *finding)
{
    return finding->component == UF_IN_OPTIMIZER || finding->component == UF_IN_ALLOCATOR ||
           finding->component == UF_IN_SCHEDULER;
}

// Both sides run the recorded order and layout. So a fault in those does not part them, although
// the program itself would get another schedule from another backend, and perhaps another build.
static bool check_schedule(uf_replay_pair *p, uf_error *error)
{
    uf_diff *diff = p->diff;
    uf_report checked = {0};
    uint64_t last = uf_trace_number(p->trace, uf_last_step(p->trace, &p->options[0]));
    bool ok = uf_check(p->trace, &checked, error);
    for (size_t i = 0; ok && i < arrlenu(checked.findings); i++) {
        const uf_finding *finding = &checked.findings[i];
        if (finding->graph > last || has_finding(&diff->report, finding))
            continue;
        if (!is_in_schedule(finding)) {
            if (!diff->parted)
                uf_report_note(&diff->report,
                               "the recording has a fault (%s) that does not part the sides here; "
                               "'unfuse check' shows it",
                               uf_kind_name(finding->kind));
            continue;
        }
        if (!p->other_backend) {
            uf_report_note(&diff->report,
                           "both builds ran the recorded schedule, which has a fault (%s); 'unfuse "
                           "replay' tells whether a build's own scheduler has it",
                           uf_kind_name(finding->kind));
            continue;
        }
        uf_finding *kept = uf_report_adopt(&diff->report, finding);
        uf_finding_evidence(&diff->report, kept,
                            "both sides ran this schedule, as it was recorded");
        blame(diff, kept, NULL, "in the recorded schedule");
    }
    uf_report_free(&checked);
    return ok;
}

bool uf_judge_replays(uf_replay_pair *p, uf_error *error)
{
    uf_diff *diff = p->diff;
    uf_window window = window_in_doubt(p);
    bool unread = !p->crash && diff->outputs == UF_UNKNOWN;
    diff->outputs = p->crash ? UF_DIFFERS : unread ? judge_by_nodes(diff) : diff->outputs;
    if ((window.limited && !ask_for_verdicts(p, window, error)) || !check_schedule(p, error))
        return false;
    if (diff->parted) {
        diff->outputs = unread && diff->worst.nmse > UF_ROUNDING_NMSE ? UF_DIFFERS : diff->outputs;
    } else if (p->crash) {
        diff->parted = true;
        diff->graph = p->crash_graph;
        uf_diff_conclude(diff, "The sides part in graph %" PRIu64 ", where %s.", diff->graph,
                         p->crash);
    } else if (diff->outputs == UF_DIFFERS) {
        conclude_far(p);
    } else if (diff->outputs == UF_UNKNOWN) {
        uf_report_unexamined(&diff->report, UF_GAP_INCONCLUSIVE, "no node ran on either side");
        uf_diff_conclude(diff, "Nothing was compared, since the trace computes nothing.");
    } else {
        uf_conclude_rounding(diff);
    }
    return true;
}

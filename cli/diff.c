#include "replay/tools/diff/diff.h"
#include "cli/cli.h"
#include "core/base/containers.h"
#include "replay/verdict/verdict.h"

#include <inttypes.h>
#include <string.h>

typedef struct values {
    const char *against;
    bool all;
} values;

static const cli_option options[] = {
    {"--against", 0, CLI_TEXT, offsetof(values, against), "DIR|BACKEND",
     "the other side: a second build, or a backend such as CPU"},
    {"--all", 0, CLI_FLAG, offsetof(values, all), NULL,
     "list every node, fusion and kernel, not just the notable ones"},
    {0},
};

enum { MOST_LISTED = 6, MOST_SUSPECTS = 12 };

static void print_label(const char *label)
{
    printf("%s:%*s", label, 9 - (int)strlen(label), "");
}

static void print_kernels(const uf_diff *diff, uf_kernel_change_kind kind, bool all)
{
    static const char *const headings[] = {"other code or constants", "only in A", "only in B"};
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(diff->kernels); i++) {
        if (diff->kernels[i].kind != kind || (count++ >= MOST_LISTED && !all))
            continue;
        if (count == 1)
            printf("kernels:  %s:", headings[kind]);
        printf("%s %s", count > 1 ? "," : "", diff->kernels[i].name);
    }
    if (count > MOST_LISTED && !all)
        printf(" and %zu more", count - MOST_LISTED);
    if (count)
        putchar('\n');
}

static void print_changes(const uf_diff *diff, bool all)
{
    for (size_t i = 0; i < arrlenu(diff->changes); i++) {
        print_label(diff->changes[i].what);
        puts(diff->changes[i].text);
    }
    size_t count = arrlenu(diff->fusions), listed = all ? count : UF_MIN(count, MOST_LISTED);
    for (size_t i = 0; i < listed; i++)
        printf("fusions:  %s: %" PRIu64 " in A, %" PRIu64 " in B\n", diff->fusions[i].ops,
               diff->fusions[i].sites[0], diff->fusions[i].sites[1]);
    if (listed < count)
        printf("fusions:  and %zu more\n", count - listed);
    for (uf_kernel_change_kind kind = UF_KERNEL_CHANGED; kind <= UF_KERNEL_ADDED; kind++)
        print_kernels(diff, kind, all);
    if (diff->graphs && !uf_diff_has_changes(diff))
        puts("Build, device, switches, graphs, layout, fusions and kernels are the same.");
}

static void print_parting(const char *label, const char *which, const uf_parting *parting)
{
    if (!parting->text)
        return;
    print_label(label);
    printf("%s in graph %" PRIu64 ": %s\n", which, parting->graph, parting->text);
}

static void print_values(const uf_diff *diff)
{
    const uf_top_tokens *tokens = &diff->tokens;
    printf("outputs:  %s\n", uf_reproduced_name(diff->outputs));
    print_parting("outputs", "first apart", &diff->inexact);
    if (diff->far.graph != diff->inexact.graph)
        print_parting("outputs", "first far apart", &diff->far);
    if (diff->worst.graph != diff->inexact.graph && diff->worst.graph != diff->far.graph)
        print_parting("outputs", "furthest apart", &diff->worst);
    print_parting("inputs", "first apart", &diff->input);
    for (int side = 0; tokens->known && side < 2; side++) {
        printf("tokens:   %c in graph %" PRIu64 ", row %" PRIu64 ":", 'A' + side, tokens->graph,
               tokens->row);
        for (int i = 0; i < UF_TOP_PER_ROW; i++)
            printf(" %u (%.5g)", tokens->top[side][i].column, (double)tokens->top[side][i].value);
        printf(", margin %.2g\n", uf_top_margin(tokens, side));
    }
}

static void print_node(const uf_named_difference *n)
{
    const uf_node_difference *d = &n->difference;
    if (d->other_indices)
        printf("%6d  %-24s", d->node, "picks other indices");
    else
        printf("%6d  %11.2g  %11.2g", d->node, d->accumulated, d->isolated);
    printf("  %s '%s'\n", n->ops, n->node.name);
}

// Unless `all`: of one graph, where the error grows threefold, where it may be a fault, and the
// end.
static void print_nodes(const uf_diff *diff, bool all)
{
    const uf_named_difference *nodes = diff->nodes, *end = nodes + arrlen(nodes);
    uint64_t focus = nodes->difference.graph, current = UINT64_MAX;
    for (const uf_named_difference *n = nodes; n < end; n++)
        if (diff->parted && n->difference.graph == diff->graph)
            focus = diff->graph;
    double reached = 0;
    size_t suspects = 0;
    for (const uf_named_difference *n = nodes; n < end; n++) {
        const uf_node_difference *d = &n->difference;
        if (!all && d->graph != focus)
            continue;
        if (d->graph != current)
            printf("\nNMSE along graph %" PRIu64 "%s:\n%6s  %11s  %11s\n", d->graph,
                   all ? "" : ", where it grows (--all lists every node)", "node", "accumulated",
                   "same inputs");
        current = d->graph;
        bool grows = d->accumulated > 3 * reached;
        reached = grows ? d->accumulated : reached;
        if (all || grows || n + 1 == end || n[1].difference.graph != d->graph ||
            ((d->suspect || d->other_indices) && suspects++ < MOST_SUSPECTS))
            print_node(n);
    }
}

static bool any_error(const uf_diff *diff)
{
    for (size_t i = 0; i < arrlenu(diff->nodes); i++)
        if (diff->nodes[i].difference.accumulated > 0 || diff->nodes[i].difference.other_indices)
            return true;
    return false;
}

static void print_text(const uf_diff *diff, bool all)
{
    printf("A: %s\nB: %s\n\n", diff->sides[0], diff->sides[1]);
    print_changes(diff, all);
    print_values(diff);
    if (diff->nodes && (all || any_error(diff)))
        print_nodes(diff, all);
    putchar('\n');
    uf_report_print(&diff->report, stdout);
    if (arrlenu(diff->report.notes) + arrlenu(diff->report.unexamined))
        putchar('\n');
    puts(diff->conclusion);
}

static bool compare(const cli_call *call, uf_diff *diff, uf_error *error)
{
    const char *against = ((const values *)call->values)->against;
    const uf_replay_options *o = &call->replay;
    if (!call->second_trace)
        return against ? uf_diff_replays(call->trace, o, against, diff, error)
                       : uf_fail(error, UF_BAD_INPUT,
                                 "diff needs a second trace, or --ggml DIR --against DIR|BACKEND");
    if (against || o->ggml || o->backend || o->device || o->engine || o->kernels || o->variant ||
        o->no_fuse || o->reschedule)
        return uf_fail(error, UF_BAD_INPUT,
                       "two traces are compared as they were recorded, and nothing runs; to "
                       "replay, give one trace with --ggml DIR --against DIR|BACKEND");
    return uf_diff_recordings((const char *[]){call->trace, call->second_trace}, o->graphs, diff,
                              error);
}

static int run(cli_call *call, uf_error *error)
{
    uf_diff diff = {0};
    bool ok = compare(call, &diff, error);
    if (ok && call->json)
        cli_print_json(uf_diff_to_json(&diff));
    else if (ok)
        print_text(&diff, ((const values *)call->values)->all);
    int status = (int)uf_diff_status(&diff);
    uf_diff_free(&diff);
    return status;
}

static const cli_command command = {
    .name = "diff",
    .usage = "A.uft B.uft | TRACE --ggml DIR --against DIR|BACKEND",
    .summary = "Find where two runs part, and whether rounding explains it\n"
               "Two recordings are compared without running anything. One recording is replayed\n"
               "on two builds or backends, and compared node by node.",
    .example = "unfuse diff run.uft --ggml ~/llama.cpp/build --against CPU",
    .options = options,
    .values_size = sizeof(values),
    .takes_two_traces = true,
    .has_json = true,
    .replays = true,
    .run = run,
};
CLI_REGISTER(command, 6)

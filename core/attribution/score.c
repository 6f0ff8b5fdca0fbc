#include "core/attribution/score.h"

#include "core/backends/profile.h"

// How well a binding names a tensor; the value is also its cost.
typedef enum fit { EXACT, SAME_START, OVERLAPS = 5, APART } fit;

typedef struct scorer {
    const uf_graph *graph;
    const uf_kernel_call *call;
    uf_node_span run;
    uint64_t claimed;  // arguments that stand for a source or an output, a bit each
    uint64_t named;    // arguments that start at one, as dummies do too
    uint32_t consumed; // nodes of the run that a later one reads
    uint32_t optional; // nodes whose op the kernel can do, but need not
    uf_score score;
} scorer;

static fit fit_of(const uf_kernel_call *call, const uf_argument *argument, uf_range tensor)
{
    uf_range bound = argument->range;
    if (bound.buffer != tensor.buffer)
        return APART;
    if (tensor.offset < bound.offset || tensor.offset - bound.offset >= call->alignment)
        return uf_ranges_meet(bound, tensor) && !(argument->open && bound.offset) ? OVERLAPS
                                                                                  : APART;
    uint64_t end = bound.offset + bound.size;
    return end == tensor.offset + tensor.size || argument->open || !argument->extent_known
               ? EXACT
               : SAME_START;
}

// Claims the argument that names `tensor` best, a free one if there is a choice.
static fit claim(scorer *s, int32_t tensor, bool write, bool *shared)
{
    uf_range range = uf_tensor_range(&s->graph->tensors[tensor]);
    int32_t best = -1, best_rank = 2 * APART;
    for (int32_t i = 0; i < s->call->argument_count; i++) {
        const uf_argument *argument = &s->call->arguments[i];
        fit f = fit_of(s->call, argument, range);
        // A kernel may get a second pointer into an operand, such as to the second half of its
        // rows.
        if ((f <= SAME_START ||
             (f == OVERLAPS && !argument->extent_known && (write || argument->reads))) &&
            !(argument->writes && !argument->reads && !write))
            s->named |= 1ULL << i;
        if (!(write ? argument->writes : argument->reads) || (f == OVERLAPS && argument->optional))
            continue;
        int32_t rank = 2 * (int32_t)f + (int32_t)(s->claimed >> i & 1);
        if (rank < best_rank) {
            best = i;
            best_rank = rank;
        }
    }
    *shared = best_rank & 1;
    if (best >= 0)
        s->claimed |= 1ULL << best;
    return (fit)(best_rank / 2);
}

// Whether a kernel for the node has to be given source `slot`.
static bool is_read(const uf_tensor *node, int slot)
{
    bool hadamard_matrix = node->op == UF_OP_MUL_MAT && slot == 0 && node->params[1];
    return uf_reads_source(node, slot) && !hadamard_matrix;
}

static bool is_product(const uf_tensor *node)
{
    return node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID;
}

static int32_t position_in(uf_node_span run, int32_t tensor)
{
    for (int32_t k = 0; k < run.count; k++)
        if (run.nodes[k] == tensor)
            return k;
    return -1;
}

static int32_t cost_of_sources(scorer *s, int32_t k)
{
    const uf_tensor *node = &s->graph->tensors[s->run.nodes[k]];
    int32_t cost = 0;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t source = node->src[slot];
        if (source == UF_NO_TENSOR)
            continue;
        int32_t producer = k ? position_in(s->run, uf_behind_views(s->graph, source)) : -1;
        if (producer >= 0 && producer < k) {
            s->consumed |= 1U << producer;
            continue;
        }
        bool shared;
        fit f = claim(s, source, false, &shared);
        if (!is_read(node, slot) || uf_elements(&s->graph->tensors[source]) == 0)
            continue;
        // An operand that a kernel takes only at times has a slot of its own. The products of one
        // kernel share their input and their ids.
        bool lacks_slot = k && shared && (s->optional >> k & 1) && slot < 2 &&
                          uf_op_describe(node->op)->class != UF_CLASS_GENERAL;
        if (s->call->kernel->in_parts && (k == 0 && (slot || node->op == UF_OP_SSM_SCAN)) &&
            f >= OVERLAPS)
            cost += 1;
        else if (s->run.count > 1 && f == APART && slot == 0 && is_product(node) &&
                 s->call->kernel->profile->pointer_arguments)
            cost += 2 * UF_COST_UNMARKED_NODE; // the matrix is all that tells two products apart
        else if (s->run.count > 1 && (f >= OVERLAPS || lacks_slot))
            cost += UF_COST_UNMARKED_NODE;
        else
            cost += f == APART ? UF_COST_UNBOUND_SOURCE : (int32_t)f;
    }
    return cost;
}

// Ops that share their kernels.
static uf_op kernel_op(uf_op op)
{
    switch (op) {
    case UF_OP_CONT:
    case UF_OP_DUP:
        return UF_OP_CPY;
    case UF_OP_SUM:
    case UF_OP_MEAN:
        return UF_OP_SUM_ROWS;
    case UF_OP_SET:
        return UF_OP_ACC;
    case UF_OP_ROPE_BACK:
        return UF_OP_ROPE;
    default:
        return op;
    }
}

static bool is_listed(const uf_op *list, uf_op op)
{
    while (list && *list != UF_OP_NONE && *list != op)
        list++;
    return list && *list != UF_OP_NONE;
}

// Adds the ops that the kernel's name lacks to the floor, and returns the cost of the reverse.
static int32_t compare_with_name(scorer *s)
{
    const uf_kernel *kernel = s->call->kernel;
    int32_t done = 0, cost = 0;
    for (int32_t k = 0; k < s->run.count && kernel->op_count; k++) {
        uf_op op = s->graph->tensors[s->run.nodes[k]].op;
        if (done < kernel->op_count &&
            (kernel_op(op) == kernel_op(kernel->ops[done]) || op == UF_OP_UNKNOWN ||
             (!done && is_listed(kernel->instead, op))))
            done++;
        else if (is_listed(kernel->may_fuse, op))
            s->optional |= 1U << k;
        else
            s->score.floor += UF_COST_UNMARKED_NODE;
    }
    // An elided copy need not be next to its producer.
    for (; done < kernel->op_count; done++)
        cost += done && kernel->ops[done] == UF_OP_CPY ? 0 : UF_COST_ABSENT_OP;
    return cost;
}

// A node before the last counts as written only if it has a binding to itself.
static bool claim_own_output(scorer *s, int32_t k)
{
    uf_range range = uf_tensor_range(&s->graph->tensors[s->run.nodes[k]]);
    for (int32_t i = 0; i < s->call->argument_count; i++) {
        const uf_argument *argument = &s->call->arguments[i];
        if (fit_of(s->call, argument, range) > SAME_START || (s->claimed >> i & 1))
            continue;
        // A kernel that must be given a full set of bindings repeats one.
        if (argument->writes && !(argument->reads && (argument->optional || (s->named >> i & 1)))) {
            s->claimed |= 1ULL << i;
            return true;
        }
    }
    return false;
}

static int32_t cost_of_outputs(scorer *s, bool name_covers_run)
{
    int32_t last = s->run.count - 1, cost = 0;
    bool shared;
    fit f = claim(s, s->run.nodes[last], true, &shared);
    for (int32_t k = last - 1; k >= 0; k--) {
        if (claim_own_output(s, k))
            s->score.written |= 1U << k;
        else if (!(s->consumed >> k & 1))
            cost += UF_COST_UNATTRIBUTED;
    }
    if (f != APART || !s->score.written)
        s->score.written |= 1U << last;
    if (f != APART)
        return cost + (int32_t)f;
    bool early = name_covers_run && s->score.written != 1U << last;
    return cost + (early ? UF_COST_EARLY_OUTPUT : UF_COST_UNBOUND_OUTPUT);
}

static int32_t cost_of_spare_bindings(const scorer *s)
{
    int32_t cost = 0;
    for (int32_t i = 0; i < s->call->argument_count; i++) {
        const uf_argument *argument = &s->call->arguments[i];
        if (argument->optional || ((s->claimed | s->named) >> i & 1))
            continue;
        bool at_inner_node = false;
        for (int32_t k = 0; k < s->run.count - 1; k++)
            at_inner_node |=
                fit_of(s->call, argument, uf_tensor_range(&s->graph->tensors[s->run.nodes[k]])) <=
                SAME_START;
        cost += at_inner_node ? 1 : UF_COST_SPARE_BINDING;
    }
    return cost;
}

uf_score uf_score_run(const uf_graph *graph, const uf_kernel_call *call, uf_node_span run,
                      int32_t limit)
{
    scorer s = {.graph = graph, .call = call, .run = run};
    int32_t absent = compare_with_name(&s);
    bool name_covers_run = call->kernel->op_count == run.count && !absent && !s.score.floor;
    for (int32_t k = 0; k < run.count && s.score.floor <= limit; k++)
        s.score.floor += cost_of_sources(&s, k);
    s.score.cost = s.score.floor + absent;
    if (s.score.cost > limit)
        return s.score;
    s.score.cost += cost_of_outputs(&s, name_covers_run);
    s.score.cost += cost_of_spare_bindings(&s);
    uf_site site;
    if (run.count > 1 && s.score.cost <= limit &&
        !uf_run_site(call->kernel->profile, graph, run, &site))
        s.score.cost += UF_COST_UNKNOWN_FUSION;
    return s.score;
}

bool uf_call_writes(const uf_kernel_call *call, const uf_tensor *tensor)
{
    for (int32_t i = 0; i < call->argument_count; i++)
        if (call->arguments[i].writes &&
            fit_of(call, &call->arguments[i], uf_tensor_range(tensor)) <= SAME_START)
            return true;
    return false;
}

uint32_t uf_part_writes(const uf_graph *graph, const uf_kernel_call *call, uf_node_span run)
{
    uf_op op = graph->tensors[run.nodes[0]].op;
    uint32_t written = 0;
    if (kernel_op(op) != kernel_op(call->kernel->ops[0]) && !is_listed(call->kernel->instead, op))
        return 0;
    for (int32_t k = 0; k < run.count; k++)
        for (int32_t i = 0; i < call->argument_count; i++)
            if (call->arguments[i].writes &&
                uf_ranges_meet(call->arguments[i].range,
                               uf_tensor_range(&graph->tensors[run.nodes[k]])))
                written |= 1U << k;
    return written;
}

bool uf_run_site(const uf_backend_profile *profile, const uf_graph *graph, uf_node_span run,
                 uf_site *site)
{
    int32_t first = run.nodes[0], count = run.nodes[run.count - 1] - first + 1;
    return uf_site_of(profile, graph, first, count, site) ||
           (first + count < graph->node_count &&
            graph->tensors[first + count].op == UF_OP_RESHAPE &&
            uf_site_of(profile, graph, first, count + 1, site));
}

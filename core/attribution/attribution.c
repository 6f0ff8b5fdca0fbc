#include "core/attribution/align.h"
#include "core/attribution/parts.h"
#include "core/base/containers.h"
#include "core/base/hash.h"

// A group while it is put together. The arrays are stb_ds arrays.
typedef struct draft {
    int32_t *nodes, *outputs, *commands;
    int32_t main_command, elided_copy;
    const uf_kernel_call *leader;
    bool fused, feeds_next;
} draft;

typedef struct builder {
    uf_arena temporary;
    const uf_catalog *catalog;
    const uf_step *step;
    uint32_t *backend_of;      // per node
    int32_t *split_of;         // per node: its SPLIT event
    uint32_t *issuer;          // per command: the backend that submitted it
    int32_t *draft_of;         // per node
    uf_served *served;         // per command; `group` counts drafts until they are sorted
    const uf_kernel **kernels; // per command
    draft *drafts;
} builder;

static int32_t *filled(uf_arena *arena, int32_t count, int32_t value)
{
    int32_t *array = UF_NEW(arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        array[i] = value;
    return array;
}

static bool is_observed(const uf_catalog *catalog, uint32_t id)
{
    const uf_backend *backend = uf_find_backend(catalog, id);
    return backend && backend->observed;
}

// Returns the observed backends that were handed nodes. A submission made outside any call on one
// of them belongs to the last that computed.
static uint32_t *read_events(builder *b)
{
    uint32_t *backends = NULL, latest = 0;
    for (int32_t i = 0; i < b->step->event_count; i++) {
        const uf_event *event = &b->step->events[i];
        if (event->kind != UF_EVENT_SPLIT && event->kind != UF_EVENT_SUBMIT)
            continue;
        bool observed = is_observed(b->catalog, event->backend);
        for (int32_t k = event->first; k < event->first + event->count; k++) {
            if (event->kind == UF_EVENT_SUBMIT) {
                b->issuer[k] = observed ? event->backend : latest;
            } else {
                b->backend_of[k] = event->backend;
                b->split_of[k] = i;
            }
        }
        if (event->kind == UF_EVENT_SPLIT && observed) {
            latest = event->backend;
            ptrdiff_t known = 0;
            while (known < arrlen(backends) && backends[known] != latest)
                known++;
            if (known == arrlen(backends))
                arrput(backends, latest);
        }
    }
    return backends;
}

static uf_backend_work list_work(builder *b, uint32_t backend)
{
    const uf_step *step = b->step;
    int32_t *nodes = UF_NEW(&b->temporary, int32_t, step->graph->node_count);
    int32_t *splits = UF_NEW(&b->temporary, int32_t, step->graph->node_count);
    int32_t *dispatches = UF_NEW(&b->temporary, int32_t, step->command_count), count = 0;
    uf_backend_work work = {.step = step, .nodes = nodes, .splits = splits};
    for (int32_t i = 0; i < step->graph->node_count; i++)
        if (b->backend_of[i] == backend && uf_does_work(&step->graph->tensors[i])) {
            nodes[work.node_count] = i;
            splits[work.node_count++] = b->split_of[i];
        }
    for (int32_t i = 0; i < step->command_count; i++)
        if (b->issuer[i] == backend &&
            (step->commands[i].kind == UF_COMMAND_DISPATCH || b->kernels[i]))
            dispatches[count++] = i;
    bool pointers = uf_profile_of_backend(b->catalog, backend)->pointer_arguments;
    work.calls = (pointers ? uf_gather_launches : uf_gather_calls)(&b->temporary, b->catalog, step,
                                                                   b->kernels, dispatches, count);
    return work;
}

static void add_output(draft *d, int32_t node)
{
    ptrdiff_t at = 0;
    while (at < arrlen(d->outputs) && d->outputs[at] < node)
        at++;
    if (at == arrlen(d->outputs) || d->outputs[at] != node)
        arrins(d->outputs, at, node);
}

static bool start_together(const uf_graph *graph, int32_t a, int32_t b)
{
    return graph->tensors[a].buffer == graph->tensors[b].buffer &&
           graph->tensors[a].offset == graph->tensors[b].offset;
}

// Where a known fusion writes a node only through a view of it, that view is the output. The
// binding of an earlier output says nothing about a node that starts at the same place.
static void add_outputs(const builder *b, draft *d, uf_node_span run, uint32_t written)
{
    const uf_graph *graph = b->step->graph;
    uf_site site = {0};
    if (run.count > 1)
        uf_run_site(d->leader->kernel->profile, graph, run, &site);
    for (int32_t k = 0; k < run.count; k++) {
        int32_t output = run.nodes[k];
        bool writes = written >> k & 1, known_output = false, shadowed = false;
        for (int32_t i = 0; i < site.output_count; i++)
            if (uf_behind_views(graph, site.outputs[i]) == run.nodes[k]) {
                output = site.outputs[i];
                writes |= uf_call_writes(d->leader, &graph->tensors[output]);
                known_output = true;
            } else {
                shadowed |= start_together(graph, site.outputs[i], run.nodes[k]) &&
                            site.outputs[i] < run.nodes[k];
            }
        if (writes && (known_output || !shadowed))
            add_output(d, output);
    }
}

static int32_t start_draft(builder *b, const uf_kernel_call *call, uf_node_span run)
{
    const uf_graph *graph = b->step->graph;
    int32_t last = run.nodes[run.count - 1], index = (int32_t)arrlen(b->drafts);
    draft d = {.main_command = call->named_by, .elided_copy = UF_NO_TENSOR, .leader = call};
    d.fused = run.count > 1;
    if (d.fused && graph->tensors[last].op == UF_OP_CPY)
        d.elided_copy = last;
    uf_site site;
    if (d.fused && uf_run_site(call->kernel->profile, graph, run, &site))
        last = site.first + site.count - 1;
    for (int32_t node = run.nodes[0]; node <= last; node++)
        arrput(d.nodes, node);
    for (int32_t k = 0; k < run.count; k++)
        b->draft_of[run.nodes[k]] = index;
    arrput(b->drafts, d);
    return index;
}

static bool is_second_launch(const builder *b, int32_t command)
{
    const uf_command *commands = b->step->commands;
    return command > 0 && b->kernels[command] == b->kernels[command - 1] &&
           b->kernels[command]->profile->pointer_arguments &&
           uf_hash_dispatch(&commands[command]) == uf_hash_dispatch(&commands[command - 1]);
}

static void draft_groups(builder *b, const uf_backend_work *work)
{
    const uf_match *matches = uf_align(&b->temporary, work);
    int32_t *draft_of_call = filled(&b->temporary, work->calls.count, UF_NO_GROUP);
    for (int32_t i = 0; i < work->calls.count; i++) {
        const uf_match *match = &matches[i];
        const uf_kernel_call *call = &work->calls.calls[i];
        uf_node_span run = {work->nodes + match->first, match->count};
        if (match->move == UF_MOVE_NONE)
            continue;
        int32_t index =
            match->move == UF_MOVE_START ? start_draft(b, call, run) : draft_of_call[match->leader];
        draft_of_call[i] = index;
        add_outputs(b, &b->drafts[index], run, match->written);
        int32_t feeder = call->fed_by == UF_NO_CALL ? UF_NO_GROUP : draft_of_call[call->fed_by];
        if (feeder != UF_NO_GROUP && feeder == index - 1 && !call->kernel->multi_pass &&
            arrlast(b->drafts[feeder].nodes) + 1 == run.nodes[0])
            b->drafts[feeder].feeds_next = true;
    }
    for (int32_t i = 0; i < b->step->command_count; i++) {
        int32_t call = work->calls.call_of[i];
        if (call == UF_NO_CALL || matches[call].move == UF_MOVE_NONE)
            continue;
        const uf_match *match = &matches[call];
        uf_role role = match->move == UF_MOVE_REPEAT ? UF_ROLE_REPEAT : UF_ROLE_COMPUTE;
        if (work->calls.calls[call].command != i)
            role = is_second_launch(b, i)                ? UF_ROLE_REPEAT
                   : i < work->calls.calls[call].command ? UF_ROLE_PREPARE
                                                         : role;
        b->served[i] = (uf_served){role, draft_of_call[call],
                                   .node = work->nodes[match->first + match->count - 1]};
    }
}

// A copy without a command was elided if the dispatch that made its source also bound its target.
static void adopt_elided_copy(builder *b, int32_t node)
{
    const uf_graph *graph = b->step->graph;
    const uf_tensor *copy = &graph->tensors[node];
    int32_t producer = uf_behind_views(graph, copy->src[0]);
    if (producer >= node || b->draft_of[producer] == UF_NO_GROUP)
        return;
    draft *d = &b->drafts[b->draft_of[producer]];
    if (d->elided_copy != UF_NO_TENSOR || arrlast(d->nodes) >= node ||
        !uf_call_writes(d->leader, copy))
        return;
    if (!uf_call_writes(d->leader, &graph->tensors[arrlast(d->outputs)]))
        arrsetlen(d->outputs, arrlenu(d->outputs) - 1);
    d->fused = true;
    d->elided_copy = node;
    arrput(d->nodes, node);
    add_output(d, node);
    b->draft_of[node] = b->draft_of[producer];
}

static bool is_padding(const uf_graph *graph, const draft *d, uf_range range)
{
    for (ptrdiff_t k = 0; k < arrlen(d->nodes); k++) {
        const uf_tensor *matrix = uf_source(graph, &graph->tensors[d->nodes[k]], 0);
        if (matrix && matrix->type.block > 1 && matrix->buffer == range.buffer &&
            matrix->offset + uf_span(matrix) == range.offset)
            return true;
    }
    return false;
}

// A kernel that accumulates into its output has that cleared just before, and one that reads past
// the end of a quantized matrix the padding there.
static void adopt_fills(builder *b)
{
    const uf_served *next = NULL;
    for (int32_t i = b->step->command_count - 1; i >= 0; i--) {
        const uf_command *command = &b->step->commands[i];
        if (command->kind == UF_COMMAND_DISPATCH)
            next = b->served[i].group != UF_NO_GROUP ? &b->served[i] : NULL;
        if (command->kind != UF_COMMAND_FILL || !next || command->range_count == 0)
            continue;
        const uf_tensor *node = &b->step->graph->tensors[next->node];
        if (b->served[i].role != UF_ROLE_UNATTRIBUTED)
            continue;
        if (next->role == UF_ROLE_COMPUTE &&
            uf_range_holds(uf_tensor_range(node), command->ranges[0]))
            b->served[i] = *next;
        else if (is_padding(b->step->graph, &b->drafts[next->group], command->ranges[0]))
            b->served[i].role = UF_ROLE_UPKEEP;
    }
}

static const int32_t *keep(uf_arena *arena, int32_t *array, int32_t *count)
{
    *count = (int32_t)arrlen(array);
    const int32_t *copy =
        array ? uf_arena_copy(arena, array, arrlenu(array) * sizeof *array) : NULL;
    arrfree(array);
    return copy;
}

// Numbers the groups by their first node.
static void publish(builder *b, uf_arena *arena, uf_attribution *result)
{
    for (int32_t i = 0; i < b->step->command_count; i++)
        if (b->served[i].group != UF_NO_GROUP)
            arrput(b->drafts[b->served[i].group].commands, i);
    uf_group *groups = UF_NEW(arena, uf_group, arrlenu(b->drafts));
    int32_t *group_of = filled(arena, b->step->graph->node_count, UF_NO_GROUP);
    for (int32_t node = 0; node < b->step->graph->node_count; node++) {
        if (b->draft_of[node] == UF_NO_GROUP || group_of[node] != UF_NO_GROUP)
            continue;
        draft *d = &b->drafts[b->draft_of[node]];
        uf_group *group = &groups[result->group_count];
        *group = (uf_group){.main_command = d->main_command,
                            .fused = d->fused,
                            .elided_copy = d->elided_copy,
                            .feeds_next = d->feeds_next};
        group->nodes = keep(arena, d->nodes, &group->node_count);
        group->outputs = keep(arena, d->outputs, &group->output_count);
        group->commands = keep(arena, d->commands, &group->command_count);
        for (int32_t k = 0; k < group->node_count; k++)
            if (b->draft_of[group->nodes[k]] == b->draft_of[node])
                group_of[group->nodes[k]] = result->group_count;
        for (int32_t k = 0; k < group->command_count; k++)
            b->served[group->commands[k]].group = result->group_count;
        result->group_count++;
    }
    result->groups = groups;
    result->group_of = group_of;
}

const uf_attribution *uf_attribute(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    builder b = {.catalog = catalog, .step = step};
    b.kernels = uf_step_kernels(arena, catalog, step);
    b.backend_of = UF_NEW(arena, uint32_t, graph->node_count);
    b.split_of = UF_NEW(&b.temporary, int32_t, graph->node_count);
    b.issuer = UF_NEW(&b.temporary, uint32_t, step->command_count);
    b.draft_of = filled(&b.temporary, graph->node_count, UF_NO_GROUP);
    b.served = UF_NEW(arena, uf_served, step->command_count);
    for (int32_t i = 0; i < step->command_count; i++)
        b.served[i] = (uf_served){UF_ROLE_UNATTRIBUTED, UF_NO_GROUP, .node = UF_NO_TENSOR};

    uint32_t *backends = read_events(&b);
    for (ptrdiff_t i = 0; i < arrlen(backends); i++) {
        uf_backend_work work = list_work(&b, backends[i]);
        draft_groups(&b, &work);
    }
    for (int32_t i = 0; i < graph->node_count && b.drafts; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (node->op == UF_OP_CPY && node->src[0] != UF_NO_TENSOR && uf_does_work(node) &&
            b.draft_of[i] == UF_NO_GROUP && is_observed(catalog, b.backend_of[i]))
            adopt_elided_copy(&b, i);
    }
    uf_attribute_transfers(catalog, step, b.kernels, b.served);
    adopt_fills(&b);

    uf_attribution *result = UF_NEW(arena, uf_attribution, 1);
    result->backend_of = b.backend_of;
    result->kernels = b.kernels;
    result->served = b.served;
    publish(&b, arena, result);
    for (int32_t i = 0; i < step->command_count; i++)
        result->unattributed += b.served[i].role == UF_ROLE_UNATTRIBUTED;
    uf_find_blocked(arena, catalog, step, result);
    arrfree(backends);
    arrfree(b.drafts);
    uf_arena_free(&b.temporary);
    return result;
}

uint64_t uf_step_key(const uf_step *step)
{
    uint64_t key = step->graph->hash + step->finished;
    for (int32_t i = 0; i < step->event_count; i++) {
        const uf_event *e = &step->events[i];
        if (e->kind == UF_EVENT_SPLIT || e->kind == UF_EVENT_SUBMIT) {
            uint64_t words[] = {e->kind, e->backend, (uint64_t)e->first, (uint64_t)e->count,
                                e->kind == UF_EVENT_SUBMIT ? e->hash : 0};
            key = uf_hash_more(key, words, sizeof words);
        }
    }
    return key;
}

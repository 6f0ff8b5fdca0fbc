#include "cli/dump.h"
#include "core/attribution/bindings.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <stdio.h>

static const char *range_text(cli_dumper *d, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(d->catalog, range.buffer);
    if (!buffer)
        return "-";
    return uf_arena_printf(&d->arena, "%s%" PRIu32 ":%" PRIu64 "+%" PRIu64,
                           buffer->scratch ? "scratch " : "", range.buffer, range.offset,
                           range.size);
}

static const char *shape(cli_dumper *d, const uf_tensor *tensor)
{
    int dims = UF_MAX_DIMS;
    while (dims > 1 && tensor->ne[dims - 1] == 1)
        dims--;
    const char *text = tensor->type.name;
    for (int i = 0; i < dims; i++)
        text = uf_arena_printf(&d->arena, "%s%c%" PRId64 "%s", text, i ? ',' : '[', tensor->ne[i],
                               i + 1 < dims ? "" : "]");
    return text;
}

// Draws a bracket around the nodes of a fused group.
static char bracket(const cli_dumper *d, int32_t node)
{
    const uf_attribution *a = d->attribution;
    int32_t working = node;
    while (working > 0 && a->group_of[working] == UF_NO_GROUP && node - working < 8)
        working--;
    if (a->group_of[working] == UF_NO_GROUP || !a->groups[a->group_of[working]].fused)
        return ' ';
    const uf_group *group = &a->groups[a->group_of[working]];
    for (int32_t k = 0; k < group->node_count; k++)
        if (group->nodes[k] == node)
            return "/|\\"[k == 0 ? 0 : k + 1 < group->node_count ? 1 : 2];
    return ' ';
}

static void print_annotations(cli_dumper *d, int32_t index)
{
    const uf_attribution *a = d->attribution;
    const uf_tensor *node = &d->step.graph->tensors[index];
    const uf_backend *backend = uf_find_backend(d->catalog, a->backend_of[index]);
    if (a->group_of[index] != UF_NO_GROUP) {
        const uf_group *group = &a->groups[a->group_of[index]];
        if (group->elided_copy == index)
            printf("  [elided: written by #%" PRId32 "]", group->main_command);
    } else if (uf_does_work(node) && backend && backend->observed) {
        fputs("  [NO COMMAND]", stdout);
    }
    putchar('\n');
    for (; d->next_miss < d->missed.count && d->missed.list[d->next_miss].nodes[0] == index;
         d->next_miss++) {
        const uf_miss *miss = &d->missed.list[d->next_miss];
        printf("%10s%s is %s%s\n", "", uf_miss_ops(&d->arena, d->step.graph, miss),
               miss->obstacle == UF_OBSTACLE_OVERLAP ? "" : "not fused; ",
               uf_miss_reason(&d->arena, d->catalog, d->step.graph, miss));
    }
}

static void print_nodes_before(cli_dumper *d, int32_t end)
{
    const uf_graph *graph = d->step.graph;
    for (; d->next_node < end; d->next_node++) {
        const uf_tensor *node = &graph->tensors[d->next_node];
        printf("%5" PRId32 " %c %-15s %-28s %-20s %-20s", d->next_node, bracket(d, d->next_node),
               node->op_name, node->name, shape(d, node), range_text(d, uf_tensor_range(node)));
        const char *lead = " <- ";
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            int32_t source = node->src[slot];
            if (source >= graph->node_count && *graph->tensors[source].name)
                printf("%s'%s'", lead, graph->tensors[source].name);
            else if (source != UF_NO_TENSOR)
                printf("%s%s%" PRId32, lead, source < graph->node_count ? "" : "leaf ", source);
            lead = source == UF_NO_TENSOR ? lead : ", ";
        }
        print_annotations(d, d->next_node);
    }
}

static void print_dispatch(cli_dumper *d, const uf_command *command, const uf_served *served)
{
    printf("%s (%" PRIu32 ",%" PRIu32 ",%" PRIu32 ")", cli_kernel_name(d, command),
           command->groups[0], command->groups[1], command->groups[2]);
    if (served->role == UF_ROLE_PREPARE)
        fputs("  [prepares scratch]", stdout);
    if (served->role == UF_ROLE_REPEAT)
        printf("  [REPEATS node %" PRId32 "]", served->node);
}

static void print_bindings(cli_dumper *d, int32_t index)
{
    uf_command_accesses accesses;
    uf_accesses_of(d->catalog, &d->step.commands[index], d->attribution->kernels[index], &accesses);
    for (uint32_t i = 0; i < accesses.count; i++) {
        const uf_command_access *a = &accesses.slots[i];
        const char *names =
            uf_bound_names(&d->arena, &d->step, d->attribution, index, &accesses, i);
        printf("%20" PRIu32 " %c%c %s%s%s%s\n", i, a->reads ? 'r' : '-', a->writes ? 'w' : '-',
               range_text(d, a->range), a->extent_known ? "" : " or more", *names ? "  " : "",
               names);
    }
}

static void print_command(cli_dumper *d, int32_t index)
{
    const uf_command *command = &d->step.commands[index];
    const uf_served *served = &d->attribution->served[index];
    printf("%10s#%-5" PRId32 " ", "", index);
    if (command->kind == UF_COMMAND_DISPATCH) {
        print_dispatch(d, command, served);
    } else {
        fputs(cli_command_kinds[command->kind], stdout);
        for (uint32_t i = 0; i < command->range_count; i++)
            printf("%s%s", i && command->kind == UF_COMMAND_COPY ? " -> " : " ",
                   range_text(d, command->ranges[i]));
    }
    bool unmatched = served->role == UF_ROLE_UNATTRIBUTED;
    puts(unmatched ? "  [NOT MATCHED TO A NODE]" : "");
    if (command->kind == UF_COMMAND_DISPATCH && (d->bindings || unmatched))
        print_bindings(d, index);
}

static void print_stream(cli_dumper *d, const uf_event *submit)
{
    const uf_event *before = submit - 1;
    bool changes = submit > d->step.events && before->kind == UF_EVENT_SUBMIT &&
                   before->queue != submit->queue;
    if (!uf_profile_of_submission(d->catalog, submit)->in_order ||
        !(changes || submit->after_count))
        return;
    printf("      stream %" PRIu32, submit->queue);
    for (uint32_t i = 0; i < submit->after_count; i++)
        printf("%s %" PRIu32, i ? "," : " waits for stream", submit->after[i].queue);
    putchar('\n');
}

// Each command follows the nodes that it serves.
static void print_submission(cli_dumper *d, const uf_event *submit)
{
    print_stream(d, submit);
    for (int32_t i = submit->first; i < submit->first + submit->count; i++) {
        int32_t index = d->attribution->served[i].group;
        if (index != UF_NO_GROUP) {
            const uf_group *group = &d->attribution->groups[index];
            int32_t last = group->node_count - 1;
            if (last && group->nodes[last] != group->nodes[last - 1] + 1)
                last--;
            print_nodes_before(d, group->nodes[last] + 1);
        }
        print_command(d, i);
    }
}

static void print_transfer(cli_dumper *d, const char *verb, const uf_event *event)
{
    printf("      %s%s '%s' ",
           event->direct  ? "direct "
           : event->async ? "async "
                          : "",
           verb, event->name);
    if (event->kind == UF_EVENT_COPY)
        printf("%s -> ", range_text(d, event->other));
    puts(range_text(d, event->range));
}

static void print_event(cli_dumper *d, const uf_event *event, int32_t *split_end)
{
    switch (event->kind) {
    case UF_EVENT_SPLIT:
        print_nodes_before(d, event->first);
        *split_end = event->first + event->count;
        printf("  split on %s, %" PRId32 " node%s\n", cli_backend_name(d, event->backend),
               event->count, uf_plural((uint64_t)event->count));
        break;
    case UF_EVENT_SPLIT_END:
        print_nodes_before(d, *split_end);
        break;
    case UF_EVENT_SUBMIT:
        print_submission(d, event);
        break;
    case UF_EVENT_WRITE:
    case UF_EVENT_READ:
    case UF_EVENT_COPY:
        print_transfer(d,
                       event->kind == UF_EVENT_COPY   ? "copy"
                       : event->kind == UF_EVENT_READ ? "read"
                                                      : "write",
                       event);
        break;
    case UF_EVENT_SYNC:
        printf("      wait for %s%s\n", event->async ? "an event of " : "",
               cli_backend_name(d, event->backend));
        break;
    default:
        break;
    }
}

void cli_dump_text(cli_dumper *d)
{
    const uf_step *step = &d->step;
    printf("graph %" PRIu64 ": %" PRId32 " node%s, %" PRId32 " command%s, %" PRId32
           " not matched to a node%s\n",
           step->number, step->graph->node_count, uf_plural((uint64_t)step->graph->node_count),
           step->command_count, uf_plural((uint64_t)step->command_count),
           d->attribution->unattributed, step->finished ? "" : "; it never finished");
    int32_t split_end = 0;
    d->next_node = d->next_miss = 0;
    for (int32_t i = 0; i < step->event_count; i++)
        print_event(d, &step->events[i], &split_end);
    print_nodes_before(d, step->graph->node_count);
}

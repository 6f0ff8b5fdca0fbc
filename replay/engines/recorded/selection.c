#include "replay/engines/recorded/selection.h"

#include "core/base/containers.h"

#include <inttypes.h>

static bool holds(int32_t first, int32_t count, int32_t node)
{
    return node >= first && node - first < count;
}

static int32_t first_computing_node(const uf_graph *graph, const uf_group *group)
{
    int32_t i = 0;
    while (i + 1 < group->node_count && !uf_does_work(&graph->tensors[group->nodes[i]]))
        i++;
    return group->nodes[i];
}

// What a staging buffer held is not in the trace, so a copy out of one could only do harm.
static bool is_transfer(const uf_catalog *catalog, const uf_command *command, uf_served served)
{
    if (served.role != UF_ROLE_UNATTRIBUTED || command->kind != UF_COMMAND_COPY)
        return served.role == UF_ROLE_TRANSFER;
    const uf_buffer *source =
        command->range_count ? uf_find_buffer(catalog, command->ranges[0].buffer) : NULL;
    return !source || source->scratch;
}

// Per command: the device's split that began last before it was submitted, or NULL.
static const uf_event **find_splits(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_event **splits = UF_NEW(arena, const uf_event *, step->command_count), *split = NULL;
    for (int32_t i = 0; i < step->event_count; i++) {
        const uf_event *event = &step->events[i];
        if (event->kind == UF_EVENT_SPLIT && event->count > 0 &&
            !uf_find_backend(catalog, event->backend)->host)
            split = event;
        for (int32_t k = 0; event->kind == UF_EVENT_SUBMIT && k < event->count; k++)
            splits[event->first + k] = split;
    }
    return splits;
}

// A command that serves no node goes with the next one that does, within its split. So slices that
// cover a split run every command of it once, and in order.
uf_selector uf_selector_make(uf_arena *arena, const uf_catalog *catalog, const uf_step *step)
{
    const uf_attribution *attribution = uf_attribute(arena, catalog, step);
    const uf_event **splits = find_splits(arena, catalog, step);
    int32_t *anchors = UF_NEW(arena, int32_t, step->command_count), next = UF_NO_TENSOR;
    for (int32_t i = step->command_count - 1; i >= 0; i--) {
        uf_served served = attribution->served[i];
        const uf_event *split = splits[i];
        if (served.group != UF_NO_GROUP)
            anchors[i] = next =
                first_computing_node(step->graph, &attribution->groups[served.group]);
        else if (!split || is_transfer(catalog, &step->commands[i], served))
            anchors[i] = UF_NO_TENSOR;
        else
            anchors[i] =
                holds(split->first, split->count, next) ? next : split->first + split->count - 1;
    }
    return (uf_selector){attribution, anchors};
}

static bool is_whole_split(const uf_slice *slice)
{
    for (int32_t i = 0; i < slice->step->event_count; i++) {
        const uf_event *event = &slice->step->events[i];
        if (event->kind == UF_EVENT_SPLIT && event->first == slice->first &&
            event->count == slice->count)
            return true;
    }
    return false;
}

static bool can_run_node(const uf_attribution *attribution, const uf_slice *slice, int32_t node,
                         bool whole, uf_error *error)
{
    const uf_step *step = slice->step;
    if (attribution->group_of[node] == UF_NO_GROUP) {
        if (!step->finished)
            return uf_fail(error, UF_CANNOT_RUN,
                           "the recording ends before all commands of graph %" PRIu64,
                           step->number);
        return whole || !attribution->unattributed ||
               uf_fail(error, UF_CANNOT_RUN, "it is unknown which GPU commands computed node %d",
                       node);
    }
    const uf_group *group = &attribution->groups[attribution->group_of[node]];
    for (int32_t i = 0; node != group->elided_copy && i < group->node_count; i++) {
        int32_t other = group->nodes[i];
        if (other != group->elided_copy && uf_does_work(&step->graph->tensors[other]) &&
            !holds(slice->first, slice->count, other))
            return uf_fail(error, UF_CANNOT_RUN, "nodes %d and %d were recorded as one kernel",
                           node, other);
    }
    return true;
}

bool uf_select(const uf_selector *selector, const uf_slice *slice, int32_t **chosen,
               uf_error *error)
{
    const uf_step *step = slice->step;
    bool whole = is_whole_split(slice);
    for (int32_t node = slice->first; node < slice->first + slice->count; node++)
        if (uf_does_work(&step->graph->tensors[node]) &&
            !can_run_node(selector->attribution, slice, node, whole, error))
            return false;
    int32_t first = step->command_count, last = -1;
    for (int32_t i = 0; i < step->command_count; i++)
        if (holds(slice->first, slice->count, selector->anchors[i])) {
            first = UF_MIN(first, i);
            last = i;
        }
    // A barrier orders what lies on both sides of it, whichever node it came with.
    for (int32_t i = first; i <= last; i++)
        if (holds(slice->first, slice->count, selector->anchors[i]) ||
            step->commands[i].kind == UF_COMMAND_BARRIER)
            arrput(*chosen, i);
    return true;
}

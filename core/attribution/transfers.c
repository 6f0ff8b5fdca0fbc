#include "core/attribution/parts.h"

#include <string.h>

static bool is_scratch(const uf_catalog *catalog, uf_range range)
{
    const uf_buffer *buffer = uf_find_buffer(catalog, range.buffer);
    return buffer && buffer->scratch;
}

// One end is enough: the other may be a staging buffer.
static bool carries_out(const uf_command *command, const uf_event *event)
{
    uf_range from = command->ranges[0], to = command->ranges[command->range_count - 1];
    bool copies = command->kind == UF_COMMAND_COPY;
    switch (event->kind) {
    case UF_EVENT_WRITE:
        return !event->direct && uf_ranges_meet(to, event->range);
    case UF_EVENT_READ:
        return !event->direct && copies && uf_ranges_meet(from, event->range);
    case UF_EVENT_COPY:
        return copies && (uf_ranges_meet(from, event->other) || uf_ranges_meet(to, event->range));
    default:
        return false;
    }
}

// The nearest event before the submission, or else the nearest after it: a call that waits for its
// transfer may be recorded on return.
static bool find_event(const uf_step *step, const uf_command *command, int32_t submit,
                       int32_t *event)
{
    enum { REACH = 2048 };
    for (*event = submit - 1; *event >= UF_MAX(submit - REACH, 0); --*event)
        if (carries_out(command, &step->events[*event]))
            return true;
    for (*event = submit + 1; *event < UF_MIN(submit + REACH, step->event_count); ++*event)
        if (carries_out(command, &step->events[*event]))
            return true;
    *event = -1;
    return false;
}

// A call and its command can fall into different steps: when threads work at once, and when a read
// stays queued until its backend next computes or waits.
static bool serves_another_step(const uf_catalog *catalog, const uf_event *submit,
                                const uf_command *copy)
{
    const uf_buffer *to = uf_find_buffer(catalog, copy->ranges[copy->range_count - 1].buffer);
    return !submit->in_graph || (to && (to->host || to->scratch)) ||
           (!submit->backend && is_scratch(catalog, copy->ranges[0]));
}

// What is submitted before any node was handed over can be a read that the last graph left queued.
static void attribute_transfer(const uf_catalog *catalog, const uf_step *step, int32_t submit,
                               bool before_nodes, const uf_command *command, uf_served *served)
{
    if (command->kind == UF_COMMAND_BARRIER)
        served->role = UF_ROLE_UPKEEP;
    if ((command->kind != UF_COMMAND_COPY && command->kind != UF_COMMAND_FILL) ||
        command->range_count == 0)
        return;
    if (command->ranges[0].size == 0 ||
        (is_scratch(catalog, command->ranges[0]) &&
         is_scratch(catalog, command->ranges[command->range_count - 1])))
        served->role = UF_ROLE_UPKEEP;
    else if (find_event(step, command, submit, &served->event) ||
             (command->kind == UF_COMMAND_COPY &&
              (before_nodes || serves_another_step(catalog, &step->events[submit], command))))
        served->role = UF_ROLE_TRANSFER;
}

void uf_attribute_transfers(const uf_catalog *catalog, const uf_step *step,
                            const uf_kernel *const *kernels, uf_served *served)
{
    bool before_nodes = true;
    for (int32_t i = 0; i < step->event_count; i++) {
        const uf_event *submit = &step->events[i];
        before_nodes &= submit->kind != UF_EVENT_SPLIT;
        for (int32_t k = 0; submit->kind == UF_EVENT_SUBMIT && k < submit->count; k++)
            if (!kernels[submit->first + k])
                attribute_transfer(catalog, step, i, before_nodes,
                                   &step->commands[submit->first + k], &served[submit->first + k]);
    }
}

static bool lies_at(const uf_tensor *tensor, uf_range range)
{
    return tensor->buffer == range.buffer && tensor->offset == range.offset &&
           uf_span(tensor) == range.size;
}

// The scheduler calls its copy of x "BACKEND#x#N", and cuts long names short.
static bool is_named_after(const char *copy, const char *original)
{
    const char *start = strchr(copy, '#');
    if (!start)
        return false;
    const char *end = strrchr(++start, '#');
    return end ? strlen(original) == (size_t)(end - start) &&
                     strncmp(start, original, (size_t)(end - start)) == 0
               : strncmp(start, original, strlen(start)) == 0;
}

static bool is_read_by(const uf_graph *graph, const uf_event *split, int32_t tensor)
{
    for (int32_t i = 0; split && i < split->count; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (graph->tensors[split->first + i].src[slot] == tensor)
                return true;
    return false;
}

// Many tensors share one range in turn, and layers repeat their names. But the scheduler copies a
// tensor, with its layout, just before the first split that reads the copy.
void uf_copy_tensors(const uf_step *step, int32_t event, int32_t *source, int32_t *target)
{
    const uf_event *copy = &step->events[event];
    const uf_graph *graph = step->graph;
    int32_t done = 0, best = 0;
    *source = *target = UF_NO_TENSOR;
    for (int32_t i = event - 1; i >= 0 && !done; i--)
        if (step->events[i].kind == UF_EVENT_SPLIT)
            done = step->events[i].first + step->events[i].count;
    const uf_event *next = NULL;
    for (int32_t i = event + 1; i < step->event_count && !next; i++)
        next = step->events[i].kind == UF_EVENT_SPLIT ? &step->events[i] : NULL;

    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[i];
        if (!lies_at(tensor, copy->range))
            continue;
        bool named =
            strcmp(tensor->name, copy->name) == 0 || is_named_after(tensor->name, copy->name);
        int32_t rank =
            1 + 2 * named + (i >= graph->node_count ? 1 + 4 * is_read_by(graph, next, i) : 0);
        if (rank > best) {
            *target = i;
            best = rank;
        }
    }
    best = 0;
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[i];
        if (!lies_at(tensor, copy->other) || i == *target)
            continue;
        bool named =
            *target != UF_NO_TENSOR && is_named_after(graph->tensors[*target].name, tensor->name);
        bool alike = *target != UF_NO_TENSOR && uf_same_shape(tensor, &graph->tensors[*target]);
        int32_t rank = 1 + 8 * alike + 4 * named + (i < done ? 2 : i >= graph->node_count);
        if (rank >= best) {
            *source = i;
            best = rank;
        }
    }
}

int32_t uf_original_of(const uf_graph *graph, int32_t leaf)
{
    const uf_tensor *copy = &graph->tensors[leaf];
    if (leaf < graph->node_count || !strchr(copy->name, '#'))
        return UF_NO_TENSOR;
    int32_t reader = 0, original = UF_NO_TENSOR;
    while (reader < graph->node_count &&
           !is_read_by(graph, &(uf_event){.first = reader, .count = 1}, leaf))
        reader++;
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_tensor *tensor = &graph->tensors[i];
        bool exists = i < reader || (i >= graph->node_count && original == UF_NO_TENSOR);
        if (exists && i != leaf && uf_same_shape(tensor, copy) &&
            is_named_after(copy->name, tensor->name))
            original = i;
    }
    return original;
}

int32_t uf_holder(const uf_graph *graph, int32_t tensor)
{
    int32_t owner = uf_owner(graph, tensor), original = uf_original_of(graph, owner);
    return original == UF_NO_TENSOR ? owner : uf_owner(graph, original);
}

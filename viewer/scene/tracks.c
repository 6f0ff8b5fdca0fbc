// The time axis: columns for nodes and for the host, and the places of commands among them.
#include "core/base/containers.h"
#include "viewer/scene/scene.h"

// The fewest nodes that must have moved: those outside a longest run that kept its order.
static void mark_moved(vw_scene *scene)
{
    const int32_t *order = scene->graph->program_order;
    int32_t count = scene->graph->node_count, length = 0;
    int32_t *tails = uf_alloc((size_t)count + 1, sizeof *tails);
    int32_t *before = uf_alloc((size_t)count + 1, sizeof *before);
    for (int32_t i = 0; i < count; i++) {
        vw_column *column = &scene->columns[scene->node_column[order[i]]];
        scene->reordered |= order[i] != i;
        column->moved = column->works;
        if (!column->works)
            continue;
        int32_t low = 0;
        for (int32_t high = length; low < high;) {
            int32_t middle = (low + high) / 2;
            if (tails[middle] < order[i])
                low = middle + 1;
            else
                high = middle;
        }
        before[order[i]] = low ? tails[low - 1] : VW_NONE;
        tails[low] = order[i];
        length = UF_MAX(length, low + 1);
    }
    for (int32_t node = length ? tails[length - 1] : VW_NONE; node != VW_NONE; node = before[node])
        scene->columns[scene->node_column[node]].moved = false;
    free(tails);
    free(before);
}

void vw_build_columns(vw_scene *scene)
{
    int32_t count = scene->graph->node_count;
    vw_column *host_columns = uf_alloc((size_t)count + 1, sizeof *host_columns);
    host_columns[0].host = host_columns[count].host = true;
    for (int32_t i = 0; i < scene->memory->transfer_count; i++) {
        const uf_transfer *transfer = &scene->memory->transfers[i];
        host_columns[transfer->issued].host = host_columns[transfer->done].host = true;
        host_columns[transfer->issued].uploads |= transfer->kind != UF_DOWNLOAD;
        host_columns[transfer->issued].downloads |= transfer->kind == UF_DOWNLOAD;
        host_columns[transfer->done].waits |= transfer->done > transfer->issued;
    }
    for (int32_t node = 0; node <= count; node++) {
        host_columns[node].node = node;
        arrput(scene->host_column,
               host_columns[node].host ? (int32_t)arrlen(scene->columns) : VW_NONE);
        if (host_columns[node].host)
            arrput(scene->columns, host_columns[node]);
        if (node == count)
            break;
        arrput(scene->node_column, (int32_t)arrlen(scene->columns));
        arrput(scene->columns,
               ((vw_column){node, .works = uf_does_work(&scene->graph->tensors[node])}));
    }
    free(host_columns);
    mark_moved(scene);
}

// Where each command belongs; an empty span for one that belongs nowhere in particular.
static vw_span *natural_spans(const vw_scene *scene)
{
    const uf_memory *memory = scene->memory;
    vw_span *spans = uf_alloc((size_t)memory->step->command_count + 1, sizeof *spans);
    for (int32_t i = 0; i < memory->step->command_count; i++)
        if (memory->attribution->served[i].group != UF_NO_GROUP)
            spans[i] = vw_group_time(scene, memory->attribution->served[i].group);
    for (int32_t i = 0; i < memory->transfer_count; i++) {
        const uf_transfer *transfer = &memory->transfers[i];
        double middle = vw_host_time(scene, transfer->issued);
        if (transfer->command >= 0)
            spans[transfer->command] = (vw_span){middle - 0.5, middle + 0.5};
    }
    return spans;
}

static void share_span(vw_scene *scene, int32_t first, int32_t end, vw_span span)
{
    const uf_command *commands = scene->memory->step->commands;
    int32_t count = 0, done = 0;
    for (int32_t i = first; i < end; i++)
        count += commands[i].kind != UF_COMMAND_BARRIER;
    double width = (span.to - span.from) / UF_MAX(count, 1);
    for (int32_t i = first; i < end; i++) {
        double from = span.from + width * done;
        done += commands[i].kind != UF_COMMAND_BARRIER;
        arrput(scene->commands, ((vw_span){from, span.from + width * done}));
    }
}

// Commands keep their own order. One that belongs no later than those before it shares their span.
void vw_build_commands(vw_scene *scene)
{
    vw_span *spans = natural_spans(scene), span = {0, 1};
    int32_t first = 0, count = scene->memory->step->command_count;
    for (int32_t i = 0; i < count; i++) {
        if (spans[i].from < span.to)
            continue;
        share_span(scene, first, i, span);
        first = i;
        span = spans[i];
    }
    share_span(scene, first, count, span);
    free(spans);
}

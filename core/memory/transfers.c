// Ties WRITE, READ and COPY events to the tensors that they move and the commands that do it.
#include "core/backends/barrier.h"
#include "core/base/hash.h"
#include "core/memory/builder.h"

#include <string.h>

// Numbers by key, with those of one key chained from the last to the first.
typedef struct chains {
    struct {
        uint64_t key;
        int32_t value;
    } * last;
    int32_t *before;
} chains;

static int32_t chain_end(chains *c, uint64_t key)
{
    ptrdiff_t at = hmgeti(c->last, key);
    return at < 0 ? UF_NO_INDEX : c->last[at].value;
}

static void chain_add(chains *c, uint64_t key, int32_t number)
{
    c->before[number] = chain_end(c, key);
    hmput(c->last, key, number);
}

static uint64_t name_key(uint32_t buffer, const char *name)
{
    return uf_hash_more(buffer, name, strlen(name));
}

// Names and addresses both recur, so of the nodes that fit it is the last that has run.
static int32_t named_tensor(uf_builder *b, chains *names, const uf_event *event, int32_t done)
{
    int32_t leaf = UF_NO_TENSOR, i = chain_end(names, name_key(event->range.buffer, event->name));
    for (; i != UF_NO_INDEX && --b->budget >= 0; i = names->before[i]) {
        const uf_value *value = &b->values[b->memory->value_of[i]];
        if (!uf_range_holds(uf_tensor_range(&b->graph->tensors[i]), event->range))
            continue;
        if (value->state == UF_VALUE_GIVEN)
            leaf = i;
        else if (event->kind == UF_EVENT_READ && value->tensor < done)
            return i;
    }
    return leaf;
}

static uf_transfer describe(const uf_catalog *catalog, const uf_event *event)
{
    uf_transfer transfer = {.kind = UF_UPLOAD, .source = event->other, .target = event->range};
    if (event->kind == UF_EVENT_READ) {
        transfer = (uf_transfer){UF_DOWNLOAD, .source = event->range, .target = event->other};
    } else if (event->kind == UF_EVENT_COPY) {
        const uf_buffer *from = uf_find_buffer(catalog, event->other.buffer);
        const uf_buffer *to = uf_find_buffer(catalog, event->range.buffer);
        transfer.kind = from && from->host ? UF_UPLOAD
                        : to && to->host   ? UF_DOWNLOAD
                                           : UF_DEVICE_COPY;
    }
    transfer.async = event->async;
    transfer.command = transfer.action = UF_NO_INDEX;
    return transfer;
}

static bool is_transfer(const uf_event *event)
{
    return event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_READ ||
           event->kind == UF_EVENT_COPY;
}

typedef enum phase { BEFORE_GRAPH, IN_GRAPH, AFTER_GRAPH } phase;

// Reads before the graph and writes after it are about the tensors of other graphs.
static void find_ends(uf_builder *b, chains *names, int32_t index, phase now, int32_t done,
                      int32_t ends[2])
{
    const uf_event *event = &b->step->events[index];
    ends[0] = ends[1] = UF_NO_TENSOR;
    if (event->kind == UF_EVENT_READ && now != BEFORE_GRAPH)
        ends[0] = named_tensor(b, names, event, done);
    if (event->kind == UF_EVENT_WRITE && now != AFTER_GRAPH)
        ends[1] = named_tensor(b, names, event, done);
    if (event->kind == UF_EVENT_COPY && now == IN_GRAPH &&
        (b->budget -= (b->graph->tensor_count + index) / 8) >= 0)
        uf_copy_tensors(b->step, index, &ends[0], &ends[1]);
    for (int end = 0; end < 2; end++)
        if (ends[end] != UF_NO_TENSOR && b->memory->value_of[ends[end]] == UF_NO_VALUE)
            ends[end] = UF_NO_TENSOR;
    if (ends[1] != UF_NO_TENSOR && b->values[b->memory->value_of[ends[1]]].state != UF_VALUE_GIVEN)
        ends[1] = UF_NO_TENSOR;
}

static void list_transfers(uf_builder *b, int32_t *time_of)
{
    chains names = {.before = uf_no_index_array(b, b->graph->tensor_count)};
    for (int32_t i = 0; i < b->graph->tensor_count; i++)
        if (b->memory->value_of[i] != UF_NO_VALUE)
            chain_add(&names, name_key(b->graph->tensors[i].buffer, b->graph->tensors[i].name), i);

    phase now = BEFORE_GRAPH;
    for (int32_t i = 0, done = 0; i < b->step->event_count; i++) {
        const uf_event *event = &b->step->events[i];
        time_of[i] = done;
        if (event->kind == UF_EVENT_BEGIN || event->kind == UF_EVENT_END)
            now = event->kind == UF_EVENT_BEGIN ? IN_GRAPH : AFTER_GRAPH;
        if (event->kind == UF_EVENT_SPLIT)
            done = UF_MAX(done, event->first + event->count);
        if (!is_transfer(event))
            continue;
        int32_t *ends = b->ends[arrlen(b->transfers)];
        find_ends(b, &names, i, now, done, ends);
        uf_transfer transfer = describe(b->catalog, event);
        transfer.event = i;
        transfer.issued = transfer.done = done;
        transfer.source_value = ends[0] < 0 ? UF_NO_VALUE : b->memory->value_of[ends[0]];
        transfer.target_value = ends[1] < 0 ? UF_NO_VALUE : b->memory->value_of[ends[1]];
        arrput(b->transfers, transfer);
    }
    hmfree(names.last);
}

// A transfer that takes several commands is over with the last.
static void find_commands(uf_builder *b)
{
    int32_t *transfer_of = uf_no_index_array(b, b->step->event_count);
    for (int32_t t = 0; t < arrlen(b->transfers); t++)
        transfer_of[b->transfers[t].event] = t;
    for (int32_t c = 0; c < b->step->command_count; c++) {
        const uf_served *served = &b->attribution->served[c];
        if (served->role == UF_ROLE_TRANSFER && served->event >= 0)
            b->transfers[transfer_of[served->event]].command = c;
    }
}

// An asynchronous transfer is known to be over at its backend's next SYNC, or at a wait for the
// submission that holds its command.
static void find_completions(uf_builder *b, const int32_t *time_of)
{
    for (ptrdiff_t t = 0; t < arrlen(b->transfers); t++) {
        uf_transfer *transfer = &b->transfers[t];
        const uf_event *asked = &b->step->events[transfer->event], *submit = NULL;
        if (!transfer->async)
            continue;
        transfer->done = b->graph->node_count;
        for (int32_t e = transfer->event; e < b->step->event_count && --b->budget >= 0; e++) {
            const uf_event *event = &b->step->events[e];
            if (event->kind == UF_EVENT_SUBMIT && transfer->command >= event->first &&
                transfer->command < event->first + event->count)
                submit = event;
            if ((uf_ends_transfers(b->catalog, event) && event->backend == asked->backend) ||
                (event->kind == UF_EVENT_WAIT && submit && event->queue == submit->queue &&
                 event->serial >= submit->serial)) {
                transfer->done = time_of[e];
                break;
            }
        }
    }
}

void uf_find_transfers(uf_builder *b)
{
    int32_t *time_of = UF_NEW(&b->temporary, int32_t, b->step->event_count);
    b->ends = uf_arena_alloc(&b->temporary, (size_t)b->step->event_count, sizeof *b->ends);
    list_transfers(b, time_of);
    find_commands(b);
    find_completions(b, time_of);
}

#include "replay/engines/common/player.h"

#include "core/base/containers.h"
#include "core/random/stand_ins.h"
#include "core/trace/bytes.h"

#include <inttypes.h>
#include <string.h>

// Fills, made-up data and copies pass through host memory in pieces of this size.
enum { PIECE = 16 << 20 };
// A program that never waits for its reads must not make them pile up.
enum { MAX_PENDING_READS = 4096 };

typedef struct pending_read {
    uf_event event;
    void *bytes;
} pending_read;

struct uf_player {
    uf_player_setup setup;
    const uf_catalog *catalog;
    uf_bytes *bytes;
    uf_stand_ins *stand_ins; // or NULL
    uf_step step;
    uint64_t index;
    bool begun;
    uf_range last_widened;
    struct {
        uint32_t key;
        uint64_t value; // size
    } * live;
    pending_read *reads;
};

uf_player *uf_player_open(const uf_player_setup *setup)
{
    uf_player *player = uf_alloc(1, sizeof *player);
    player->setup = *setup;
    player->catalog = uf_trace_catalog(setup->trace);
    player->bytes = uf_bytes_open(setup->trace, setup->model);
    player->stand_ins = setup->random_weights ? uf_stand_ins_open(setup->trace) : NULL;
    return player;
}

static void report_progress(const uf_player *player, int32_t first, int32_t count)
{
    if (player->setup.progress)
        player->setup.progress(player->setup.progress_context, player->index, first, count);
}

static void drop_reads(uf_player *player)
{
    uf_error ignored;
    if (arrlenu(player->reads))
        player->setup.engine->calls->wait(player->setup.engine, &ignored);
    for (size_t i = 0; i < arrlenu(player->reads); i++)
        free(player->reads[i].bytes);
    arrfree(player->reads);
}

void uf_player_close(uf_player *player)
{
    if (!player)
        return;
    drop_reads(player);
    uf_step_free(&player->step);
    uf_bytes_close(player->bytes);
    uf_stand_ins_close(player->stand_ins);
    hmfree(player->live);
    free(player);
}

static bool check_range(uf_player *player, uf_range range, const char *name, uf_error *error)
{
    ptrdiff_t at = hmgeti(player->live, range.buffer);
    if (range.size == 0 ||
        (at >= 0 && uf_range_holds((uf_range){range.buffer, 0, player->live[at].value}, range)))
        return true;
    return uf_fail(error, UF_CANNOT_RUN,
                   "'%s' in graph %" PRIu64 " lies %s, so it cannot run; try 'unfuse check'", name,
                   player->step.number, at < 0 ? "in no buffer" : "outside its buffer");
}

static bool check_slice(uf_player *player, const uf_slice *slice, uf_error *error)
{
    for (int32_t i = slice->first; i < slice->first + slice->count; i++) {
        const uf_tensor *node = &slice->graph->tensors[i];
        for (int slot = -1; slot < UF_MAX_SOURCES && uf_does_work(node); slot++) {
            const uf_tensor *used = slot < 0 ? node : uf_source(slice->graph, node, slot);
            if (used && !check_range(player, uf_tensor_range(used), used->name, error))
                return false;
        }
    }
    return true;
}

// Lets the engine perform the event its own way.
static bool try_engine(uf_player *player, const uf_event *event, const void *bytes, bool *done,
                       uf_error *error)
{
    uf_engine *engine = player->setup.engine;
    *done = false;
    return !engine->calls->event ||
           engine->calls->event(engine, &player->step, event, (void *)bytes, done, error);
}

static bool write_bytes(uf_player *player, const uf_event *event, const void *bytes,
                        uf_error *error)
{
    bool done;
    return try_engine(player, event, bytes, &done, error) &&
           (done ||
            player->setup.engine->calls->write(player->setup.engine, event->range, bytes, error));
}

static bool play_write(uf_player *player, const uf_event *event, uf_error *error)
{
    if (!check_range(player, event->range, event->name, error))
        return false;
    if (event->range.size == 0)
        return true;
    bool made_up = player->stand_ins && uf_takes_stand_in(player->catalog, event);
    if (!made_up && event->data.kind != UF_BYTES_FILL) {
        const uf_event *end = player->step.events + player->step.event_count;
        uf_bytes_look_ahead(player->bytes, event, (size_t)(end - event));
        const void *bytes = uf_bytes_get(player->bytes, event, error);
        return bytes && write_bytes(player, event, bytes, error);
    }
    size_t size = UF_MIN(event->range.size, (uint64_t)PIECE);
    void *bytes = uf_realloc(NULL, size);
    if (!made_up)
        memset(bytes, event->data.fill, size);
    bool ok = true;
    for (uint64_t at = 0; ok && at < event->range.size; at += size) {
        uf_event piece = *event;
        piece.range.offset += at;
        piece.range.size = UF_MIN(size, event->range.size - at);
        ok = (!made_up ||
              uf_stand_in(player->stand_ins, &player->step, event, piece.range, bytes, error)) &&
             write_bytes(player, size == event->range.size ? event : &piece, bytes, error);
    }
    free(bytes);
    return ok;
}

static bool play_read(uf_player *player, const uf_event *event, uf_error *error)
{
    uf_engine *engine = player->setup.engine;
    uf_range target = {event->other.buffer, event->other.offset, event->range.size};
    if (!check_range(player, event->range, event->name, error) ||
        (target.buffer && !check_range(player, target, event->name, error)))
        return false;
    if (event->range.size == 0)
        return true;
    if (arrlenu(player->reads) == MAX_PENDING_READS)
        drop_reads(player);

    // The event's strings end with its step, and the result may come in a later one.
    pending_read read = {*event, uf_alloc(1, event->range.size)};
    read.event.name = "";
    read.event.type = uf_type_of(event->type.id);
    read.event.graph = player->step.number;
    arrput(player->reads, read);
    bool done;
    return try_engine(player, event, read.bytes, &done, error) &&
           (done || (engine->calls->read(engine, event->range, read.bytes, error) &&
                     (!target.buffer || engine->calls->write(engine, target, read.bytes, error))));
}

static bool play_result(uf_player *player, const uf_event *event, uf_error *error)
{
    // What came of the real data says nothing about made-up data.
    uf_event blank = {UF_EVENT_RESULT, event->in_graph, event->graph,
                      event->backend,  .name = "",      .serial = event->serial};
    bool done;
    if (!try_engine(player, event, NULL, &done, error))
        return false;
    for (size_t i = 0; i < arrlenu(player->reads); i++) {
        pending_read *read = &player->reads[i];
        if (read->event.serial == event->serial) {
            if (player->setup.hooks.result)
                player->setup.hooks.result(player->setup.hooks.context, &read->event, read->bytes,
                                           player->stand_ins ? &blank : event);
            free(read->bytes);
            arrdel(player->reads, i);
            break;
        }
    }
    return true;
}

// A trace without data has no RESULT events. They would follow a read that waits, or the wait for
// one that does not.
static bool supply_results(uf_player *player, const uf_event *after, uf_error *error)
{
    for (size_t i = 0;
         player->catalog->header.data == UF_DATA_NONE && i < arrlenu(player->reads);) {
        const uf_event *read = &player->reads[i].event;
        uf_event result = {UF_EVENT_RESULT, .backend = read->backend, .name = "",
                           .serial = read->serial};
        if (read->async && !(after->kind == UF_EVENT_SYNC && after->backend == read->backend))
            i++;
        else if (!play_result(player, &result, error))
            return false;
    }
    return true;
}

// The scheduler uploads only the experts that the recorded run picked. Rounding may make this run
// pick others, so it gets the whole tensor.
static bool widen_expert_copy(const uf_player *player, uf_event *copy)
{
    const uf_graph *graph = player->step.graph;
    if (!copy->in_graph ||
        uf_find_buffer(player->catalog, copy->other.buffer)->usage != UF_USAGE_WEIGHTS)
        return false;
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
        uf_range whole = uf_tensor_range(&graph->tensors[i]);
        uint64_t skipped = copy->other.offset - whole.offset;
        if (uf_range_holds(whole, copy->other) && whole.size > copy->other.size &&
            graph->tensors[i].ne[2] > 1 && skipped <= copy->range.offset) {
            copy->other = whole;
            copy->range = (uf_range){copy->range.buffer, copy->range.offset - skipped, whole.size};
            return true;
        }
    }
    return false;
}

static bool play_copy(uf_player *player, const uf_event *event, uf_error *error)
{
    uf_event copy = *event;
    copy.other.size = copy.range.size;
    if (copy.range.size == 0)
        return true;
    if (!check_range(player, copy.other, copy.name, error))
        return false;
    if (widen_expert_copy(player, &copy)) {
        if (uf_range_holds(player->last_widened, copy.other))
            return true;
        player->last_widened = copy.other;
    }
    bool done;
    if (!check_range(player, copy.other, copy.name, error) ||
        !check_range(player, copy.range, copy.name, error) ||
        !try_engine(player, &copy, NULL, &done, error))
        return false;
    if (done)
        return true;

    uf_engine *engine = player->setup.engine;
    void *bytes = uf_realloc(NULL, UF_MIN(copy.range.size, (uint64_t)PIECE));
    bool ok = true;
    for (uint64_t at = 0; ok && at < copy.range.size; at += PIECE) {
        uint64_t size = UF_MIN((uint64_t)PIECE, copy.range.size - at);
        uf_range from = {copy.other.buffer, copy.other.offset + at, size};
        uf_range to = {copy.range.buffer, copy.range.offset + at, size};
        ok = engine->calls->read(engine, from, bytes, error) &&
             engine->calls->write(engine, to, bytes, error);
    }
    free(bytes);
    return ok;
}

uf_slice uf_split_slice(const uf_step *step, const uf_event *split)
{
    return (uf_slice){step->graph,    split->first,   split->count,
                      split->backend, split->threads, step};
}

static bool play_split(uf_player *player, const uf_event *event, uf_error *error)
{
    const uf_player_hooks *hooks = &player->setup.hooks;
    uf_slice slice = uf_split_slice(&player->step, event);
    if (!check_slice(player, &slice, error) ||
        (!player->begun && hooks->begin && !hooks->begin(hooks->context, &player->step, error)))
        return false;
    player->begun = true;
    player->last_widened = (uf_range){0};
    report_progress(player, slice.first, slice.count);
    bool done;
    return try_engine(player, event, NULL, &done, error) &&
           (done ||
            (hooks->split ? hooks->split(hooks->context, &slice, error)
                          : player->setup.engine->calls->run(player->setup.engine, &slice, error)));
}

static bool play_lifetime(uf_player *player, const uf_event *event, uf_error *error)
{
    uf_engine *engine = player->setup.engine;
    const uf_buffer *buffer = uf_find_buffer(player->catalog, event->range.buffer);
    bool done;
    if (!try_engine(player, event, NULL, &done, error))
        return false;
    if (done || !buffer)
        return true;
    if (hmgeti(player->live, buffer->id) >= 0) {
        engine->calls->release(engine, buffer->id);
        (void)hmdel(player->live, buffer->id);
    }
    if (event->kind == UF_EVENT_FREE)
        return true;
    hmput(player->live, buffer->id, buffer->size);
    return engine->calls->alloc(engine, buffer, error);
}

static bool play_event(uf_player *player, const uf_event *event, uf_error *error)
{
    bool done;
    switch (event->kind) {
    case UF_EVENT_ALLOC:
    case UF_EVENT_FREE:
        return play_lifetime(player, event, error);
    case UF_EVENT_WRITE:
        // Loading a large model is progress too.
        if (event->range.size >= 1 << 20 && !player->begun)
            report_progress(player, 0, 0);
        return play_write(player, event, error);
    case UF_EVENT_READ:
        return play_read(player, event, error) && supply_results(player, event, error);
    case UF_EVENT_RESULT:
        return play_result(player, event, error);
    case UF_EVENT_COPY:
        return play_copy(player, event, error);
    case UF_EVENT_SPLIT:
        return play_split(player, event, error);
    case UF_EVENT_SYNC:
        return try_engine(player, event, NULL, &done, error) &&
               (done || player->setup.engine->calls->wait(player->setup.engine, error)) &&
               supply_results(player, event, error);
    default:
        return try_engine(player, event, NULL, &done, error);
    }
}

bool uf_player_step(uf_player *player, uint64_t index, uf_error *error)
{
    player->index = index;
    player->begun = false;
    if (!uf_trace_step(player->setup.trace, index, &player->step, error))
        return false;
    for (int32_t i = 0; i < player->step.event_count; i++)
        if (!play_event(player, &player->step.events[i], error))
            return false;
    // A scheduler may now run what the recorded one never got to.
    if (!player->step.finished && !player->begun)
        report_progress(player, 0, player->step.graph->node_count);
    uf_event end = {.kind = UF_EVENT_END, .in_graph = true, .name = ""};
    return player->step.finished || play_event(player, &end, error);
}

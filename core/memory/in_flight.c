#include "core/memory/in_flight.h"

#include "core/backends/barrier.h"
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/memory/precedence.h"
#include "core/memory/spans.h"

#include <string.h>

enum {
    MAX_QUEUES = UF_MAX_QUEUES,
    MAX_ENTRIES = 1 << 20,
    MAX_RACES = 256,
    BUDGET_PER_TOUCH = 2048
};

enum { USES = 2 * UF_STAGE_COUNT }; // each stage's reads, then its writes

typedef struct entry {
    uf_race_side side;
    uint64_t serial; // of its submission
    uint64_t order;  // counts all touches and barriers
} entry;

// The touches of one stage and direction. Those before `done` are known to the host to be over.
typedef struct touch_log {
    uf_spans spans;
    entry *entries;
    int32_t done;
    int32_t ordered[USES]; // entries that a barrier orders before each later use
} touch_log;

typedef struct buffer_barrier {
    uf_command command;
    uint64_t order;
} buffer_barrier;

// A queue; or the asynchronous transfers that a backend has accepted and not put in any queue.
typedef struct queue_state {
    uint32_t queue, backend;
    uint64_t serial;
    touch_log logs[USES];
    buffer_barrier *buffer_barriers; // barriers that name their buffers
    uf_precedence after; // what it has waited for by semaphore, by the index of the queue
} queue_state;

struct uf_in_flight {
    queue_state *queues[MAX_QUEUES];
    int queue_count;
    uint64_t order;
    uf_command known_barrier;
    uint32_t known_pairs;
    // While a step is played:
    const uf_memory *memory;
    const uf_step *step;
    uf_trace *trace;
    uf_race **races;
    int64_t budget;
    bool depends_on_data; // two touches shared bytes unordered, so the result depends on the data
};

static int32_t length(const touch_log *t)
{
    return (int32_t)arrlen(t->entries);
}

static int find_queue(uf_in_flight *f, uint32_t queue, uint32_t backend)
{
    for (int i = 0; i < f->queue_count; i++)
        if (f->queues[i]->queue == queue && f->queues[i]->backend == backend)
            return i;
    if (f->queue_count == MAX_QUEUES) {
        f->budget = -1;
        return 0;
    }
    queue_state *l = f->queues[f->queue_count] = uf_alloc(1, sizeof *l);
    l->queue = queue;
    l->backend = backend;
    return f->queue_count++;
}

static int32_t first_after(const touch_log *t, uint64_t serial)
{
    int32_t low = t->done, high = length(t);
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (t->entries[middle].serial > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// Drops what is over once that is half of the log.
static void retire_log(touch_log *t, uint64_t serial)
{
    t->done = first_after(t, serial);
    if (!t->done || t->done < length(t) - t->done)
        return;
    arrdeln(t->entries, 0, (size_t)t->done);
    uf_spans_clear(&t->spans);
    for (int32_t i = 0; i < length(t); i++)
        uf_spans_add(&t->spans, t->entries[i].side.touch->span);
    for (int use = 0; use < USES; use++)
        t->ordered[use] = UF_MAX(t->ordered[use] - t->done, 0);
    t->done = 0;
}

static void clear_buffer_barriers(queue_state *l)
{
    for (ptrdiff_t i = 0; i < arrlen(l->buffer_barriers); i++)
        free((void *)l->buffer_barriers[i].command.ranges);
    arrclear(l->buffer_barriers);
}

static void retire(queue_state *l, uint64_t serial)
{
    for (touch_log *t = l->logs; t < l->logs + USES; t++)
        retire_log(t, serial);
    if (serial >= l->serial)
        clear_buffer_barriers(l);
    uf_precedence_drop(&l->after, serial);
}

// A submission is over, and so is all that it and those before it have waited for.
static void wait_for(uf_in_flight *f, queue_state *l, uint64_t serial)
{
    for (int other = 0; other < f->queue_count; other++) {
        uint64_t awaited = uf_precedence_at(&l->after, serial, other);
        if (awaited && f->queues[other] != l)
            retire(f->queues[other], awaited);
    }
    retire(l, serial);
}

static uf_stage stage_of(const uf_race_side *side)
{
    int32_t command = side->touch->command;
    return command != UF_NO_INDEX &&
                   side->memory->step->commands[command].kind == UF_COMMAND_DISPATCH
               ? UF_STAGE_COMPUTE
               : UF_STAGE_TRANSFER;
}

static void remember(uf_in_flight *f, queue_state *l, uf_race_side side, uint64_t serial)
{
    touch_log *t = &l->logs[2 * stage_of(&side) + side.touch->write];
    if (length(t) == MAX_ENTRIES) {
        retire(l, UINT64_MAX);
        f->budget = -1;
    }
    uf_spans_add(&t->spans, side.touch->span);
    arrput(t->entries, ((entry){side, serial, ++f->order}));
}

// A bit for each pair of an earlier and a later use. A stream repeats one barrier throughout.
static uint32_t ordered_pairs(uf_in_flight *f, const uf_command *barrier)
{
    uf_command *known = &f->known_barrier;
    if (memcmp(&known->barrier, &barrier->barrier, sizeof known->barrier) == 0 &&
        known->range_count == barrier->range_count)
        return f->known_pairs;
    *known = *barrier;
    f->known_pairs = 0;
    for (int i = 0; i < USES * USES; i++) {
        uf_use from = {i / USES / 2, i / USES % 2}, to = {i % USES / 2, i % 2};
        f->known_pairs |= (uint32_t)uf_barrier_orders(barrier, from, to, NULL) << i;
    }
    return f->known_pairs;
}

// `barrier` is NULL for one that orders everything.
static void apply_barrier(uf_in_flight *f, queue_state *l, const uf_command *barrier)
{
    uint32_t pairs = barrier ? ordered_pairs(f, barrier) : UINT32_MAX;
    for (int from = 0; from < USES; from++) {
        int32_t end = length(&l->logs[from]);
        for (int to = 0; to < USES; to++, pairs >>= 1)
            if (pairs & 1)
                l->logs[from].ordered[to] = end;
    }
    if (!barrier || !barrier->range_count)
        return;
    buffer_barrier kept = {*barrier, ++f->order};
    uf_range *ranges = uf_alloc(barrier->range_count, sizeof *ranges);
    for (uint32_t i = 0; i < barrier->range_count; i++)
        ranges[i] = barrier->ranges[i];
    kept.command.ranges = ranges;
    arrput(l->buffer_barriers, kept);
}

static bool has_buffer_barrier(uf_in_flight *f, const queue_state *l, const entry *earlier,
                               const uf_race_side *later, uf_range bytes)
{
    uf_use from = {stage_of(&earlier->side), earlier->side.touch->write};
    uf_use to = {stage_of(later), later->touch->write};
    for (ptrdiff_t i = arrlen(l->buffer_barriers) - 1;
         i >= 0 && l->buffer_barriers[i].order > earlier->order; i--)
        if ((f->budget -= l->buffer_barriers[i].command.range_count) < 0 ||
            uf_barrier_orders(&l->buffer_barriers[i].command, from, to, &bytes))
            return true;
    return false;
}

static bool is_multi_pass(const uf_race_side *side)
{
    int32_t command = side->touch->command;
    return command != UF_NO_INDEX && side->memory->kernels[command] &&
           side->memory->kernels[command]->multi_pass;
}

// The dispatches of one group split the work in ways that only their shaders know. It is certain
// only that a known pass needs the one before, and a reader of scratch its writer.
static bool share_work(const uf_race_side *a, const uf_race_side *b)
{
    if (a->graph != b->graph || a->memory != b->memory)
        return false;
    if (a->touch->command == b->touch->command && a->touch->event == b->touch->event)
        return true;
    if (a->touch->action != b->touch->action || a->touch->action == UF_NO_INDEX ||
        stage_of(a) != stage_of(b) || (is_multi_pass(a) && is_multi_pass(b)))
        return false;
    return !(a->touch->scratch && a->touch->write && !b->touch->write);
}

static uf_access_bytes bytes_of(const uf_race_side *side)
{
    int32_t access = side->touch->access;
    return (uf_access_bytes){side->touch->bytes,
                             access == UF_NO_INDEX ? NULL : &side->memory->accesses[access]};
}

static const uf_transfer *transfer_of(const uf_race_side *side)
{
    int32_t action = side->touch->action;
    if (action == UF_NO_INDEX || side->memory->actions[action].actor != UF_BY_TRANSFER)
        return NULL;
    return &side->memory->transfers[side->memory->actions[action].transfer];
}

// Returns whether a certain race was found among the entries from `from` on.
static bool search(uf_in_flight *f, queue_state *l, touch_log *t, int32_t from,
                   uf_missing_sync missing, const uf_race_side *later)
{
    const uf_touch *touch = later->touch;
    uf_span_search hits =
        uf_spans_search(&t->spans, UF_MAX(from, t->done), touch->span, &f->budget);
    for (int32_t i; arrlen(*f->races) < MAX_RACES && uf_spans_next(&hits, &i);) {
        uf_race race = {missing, t->entries[i].side, .later = *later};
        if (share_work(&race.earlier, &race.later))
            continue;
        race.bytes = uf_shared_bytes(&f->budget, race.earlier.touch->bytes, touch->bytes);
        if (!race.bytes.bytes ||
            (race.missing == UF_MISSING_SYNC_BARRIER &&
             has_buffer_barrier(f, l, &t->entries[i], &race.later, race.bytes.span)))
            continue;
        f->depends_on_data = true;
        bool same_step = race.earlier.graph == race.later.graph && race.earlier.memory == f->memory;
        uf_indices indices = {f->memory, same_step ? f->step : NULL, f->trace, &f->budget};
        race.certainty = uf_resolve_overlap(&indices, bytes_of(&race.earlier),
                                            bytes_of(&race.later), &race.bytes);
        if (race.certainty == UF_CERTAIN ||
            (race.certainty == UF_POSSIBLE && arrlen(*f->races) < MAX_RACES / 2))
            arrput(*f->races, race);
        if (race.certainty == UF_CERTAIN)
            return true;
    }
    return false;
}

static uf_missing_sync missing_between(const queue_state *earlier, const queue_state *own,
                                       const uf_race_side *later)
{
    const uf_transfer *transfer = transfer_of(later);
    if (earlier == own)
        return UF_MISSING_SYNC_BARRIER;
    return own && (!transfer || transfer->async) ? UF_MISSING_SYNC_SEMAPHORE : UF_MISSING_SYNC_WAIT;
}

// `own` is the queue that makes the touch, or NULL for the host.
static bool find_race(uf_in_flight *f, int index, const queue_state *own, const uf_race_side *later)
{
    queue_state *l = f->queues[index];
    int use = 2 * (int)stage_of(later) + later->touch->write;
    for (int earlier = USES - 1; earlier >= 0; earlier -= later->touch->write ? 1 : 2) {
        touch_log *t = &l->logs[earlier];
        if (t->done == length(t))
            continue;
        uint64_t awaited = own ? uf_precedence_at(&own->after, own->serial, index) : 0;
        int32_t from = l == own ? t->ordered[use] : awaited ? first_after(t, awaited) : 0;
        if (from < length(t) && search(f, l, t, from, missing_between(l, own, later), later))
            return true;
    }
    return false;
}

static void device_touch(uf_in_flight *f, queue_state *own, uf_race_side side)
{
    for (int i = 0; i < f->queue_count; i++)
        if (!f->queues[i]->backend && find_race(f, i, own, &side) && f->queues[i] == own)
            apply_barrier(f, own, NULL);
}

static void start_submission(uf_in_flight *f, queue_state *own, const uf_event *submit)
{
    // Steps of threads that shared a queue are out of its order, so nothing can be said across
    // them.
    if (submit->serial < own->serial)
        wait_for(f, own, UINT64_MAX);
    own->serial = submit->serial;
    for (uint32_t i = 0; i < submit->after_count && (f->budget -= f->queue_count) >= 0; i++) {
        int other = find_queue(f, submit->after[i].queue, 0);
        if (!uf_precedence_add(&own->after, submit->serial, other, submit->after[i].serial,
                               &f->queues[other]->after))
            f->budget = -1;
        if (f->queues[other] == own && submit->after[i].serial + 1 >= submit->serial)
            apply_barrier(f, own, NULL);
    }
}

// `touch` is the first of the submission's, and `end` follows the last.
static void play_submission(uf_in_flight *f, const uf_event *submit, const uf_touch *touch,
                            const uf_touch *end)
{
    queue_state *own = f->queues[find_queue(f, submit->queue, 0)];
    bool in_order = uf_profile_of_submission(f->memory->catalog, submit)->in_order;
    start_submission(f, own, submit);
    for (int32_t c = submit->first; c < submit->first + submit->count && --f->budget >= 0; c++) {
        const uf_command *command = &f->memory->step->commands[c];
        if (in_order || command->kind == UF_COMMAND_BARRIER)
            apply_barrier(f, own, in_order ? NULL : command);
        const uf_touch *first = touch;
        for (; touch < end && touch->command == c; touch++)
            device_touch(f, own, (uf_race_side){f->memory, touch, f->step->number});
        for (; first < touch; first++)
            remember(f, own, (uf_race_side){f->memory, first, f->step->number}, submit->serial);
    }
}

// How many commands of the step must be submitted before a queued transfer is over, as such: its
// command then stands for it. One that has none in this step goes with the next submission.
static uint64_t release_point(const uf_in_flight *f, const uf_event *event,
                              const uf_transfer *transfer)
{
    const uf_backend *backend = uf_find_backend(f->memory->catalog, event->backend);
    return backend && backend->observed ? (uint64_t)(transfer->command + 1) : UINT64_MAX;
}

static void play_host(uf_in_flight *f, const uf_event *event, const uf_touch *touch)
{
    uf_race_side side = {f->memory, touch, f->step->number};
    const uf_transfer *transfer = transfer_of(&side);
    if (!transfer || !transfer->async) {
        for (int i = 0; i < f->queue_count && !find_race(f, i, NULL, &side); i++)
            ;
    } else if (event->backend) {
        queue_state *l = f->queues[find_queue(f, 0, event->backend)];
        l->serial = UF_MAX(release_point(f, event, transfer), l->serial);
        remember(f, l, side, l->serial);
    }
}

static void release_transfers(uf_in_flight *f, uint32_t backend, uint64_t commands_submitted)
{
    for (int i = 0; i < f->queue_count; i++) {
        queue_state *l = f->queues[i];
        if (!l->backend || (backend && l->backend != backend))
            continue;
        retire(l, commands_submitted);
        l->serial = l->serial <= commands_submitted ? 0 : l->serial;
    }
}

// All that decides how a step plays, besides its model and its data; or 0 if that takes more than
// the order of its submissions and waits.
static uint64_t sync_key_of(uf_in_flight *f, const uf_step *step)
{
    uint64_t key = 1;
    if (uf_in_flight_oldest(f) != UINT64_MAX)
        return 0;
    for (int i = 0; i < f->queue_count; i++)
        if (f->queues[i]->after.count || (f->queues[i]->backend && f->queues[i]->serial))
            return 0;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->kind != UF_EVENT_SUBMIT && e->kind != UF_EVENT_WAIT)
            continue;
        if (e->after_count)
            return 0;
        uint64_t ahead = e->serial - f->queues[find_queue(f, e->queue, 0)]->serial;
        key = uf_hash_more(key, &ahead, sizeof ahead);
    }
    return key;
}

static void skip_step(uf_in_flight *f, const uf_step *step)
{
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if (e->kind == UF_EVENT_SUBMIT)
            f->queues[find_queue(f, e->queue, 0)]->serial = e->serial;
}

bool uf_in_flight_step(uf_in_flight *f, const uf_memory *memory, const uf_step *step,
                       uf_trace *trace, uint64_t *race_free_key, uf_race **races)
{
    uint64_t sync_key = sync_key_of(f, step);
    if (sync_key && sync_key == *race_free_key) {
        skip_step(f, step);
        return true;
    }
    f->depends_on_data = false;
    f->trace = trace;
    f->memory = memory;
    f->step = step;
    f->races = races;
    f->budget = (1 << 20) + BUDGET_PER_TOUCH * ((int64_t)memory->touch_count + step->event_count +
                                                step->command_count);
    const uf_touch *touch = memory->touches, *last = touch + memory->touch_count;
    for (int32_t e = 0; e < step->event_count && (f->budget -= f->queue_count) >= 0; e++) {
        const uf_event *event = &step->events[e];
        const uf_touch *first = touch;
        while (touch < last && touch->event == e)
            touch++;
        if (event->kind == UF_EVENT_SUBMIT) {
            play_submission(f, event, first, touch);
            release_transfers(f, 0, (uint64_t)event->first + (uint64_t)event->count);
        } else if (event->kind == UF_EVENT_WAIT) {
            wait_for(f, f->queues[find_queue(f, event->queue, 0)], event->serial);
        } else if (uf_ends_transfers(memory->catalog, event)) {
            release_transfers(f, event->backend, UINT64_MAX);
        }
        for (; event->kind != UF_EVENT_SUBMIT && first < touch; first++)
            play_host(f, event, first);
    }
    // A wait that was skipped would turn all later work into races.
    if (f->budget < 0)
        uf_in_flight_forget(f);
    else if (sync_key && !f->depends_on_data && uf_in_flight_oldest(f) == UINT64_MAX)
        *race_free_key = sync_key;
    return f->budget >= 0;
}

uint64_t uf_in_flight_oldest(const uf_in_flight *f)
{
    uint64_t oldest = UINT64_MAX;
    for (int i = 0; i < f->queue_count; i++)
        for (touch_log *t = f->queues[i]->logs; t < f->queues[i]->logs + USES; t++)
            if (t->done < length(t))
                oldest = UF_MIN(oldest, t->entries[t->done].side.graph);
    return oldest;
}

void uf_in_flight_forget(uf_in_flight *f)
{
    for (int i = 0; i < f->queue_count; i++)
        retire(f->queues[i], UINT64_MAX);
}

uf_in_flight *uf_in_flight_open(void)
{
    return uf_alloc(1, sizeof(uf_in_flight));
}

void uf_in_flight_close(uf_in_flight *f)
{
    for (int i = 0; i < f->queue_count; i++) {
        queue_state *l = f->queues[i];
        for (touch_log *t = l->logs; t < l->logs + USES; t++) {
            uf_spans_free(&t->spans);
            arrfree(t->entries);
        }
        clear_buffer_barriers(l);
        arrfree(l->buffer_barriers);
        uf_precedence_free(&l->after);
        free(l);
    }
    free(f);
}

#include "core/memory/in_flight.h"

#include "core/backends/barrier.h"
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/memory/precedence.h"
#include "core/memory/spans.h"

#include <string.h>

enum { MAX_LANES = UF_MAX_QUEUES, MAX_ENTRIES = 1 << 20, MAX_RACES = 256, BUDGET_PER_TOUCH = 2048 };

enum { USES = 2 * UF_STAGE_COUNT }; // each stage's reads, then its writes

typedef struct entry {
    uf_party party;
    uint64_t serial; // of its submission
    uint64_t order;  // counts all touches and barriers
} entry;

// The touches of one stage and direction. Those before `done` are known to the host to be over.
typedef struct trail {
    uf_spans spans;
    entry *entries;
    int32_t done;
    int32_t fenced[USES]; // entries that a barrier orders before each later use
} trail;

typedef struct narrow_barrier {
    uf_command command;
    uint64_t order;
} narrow_barrier;

// A queue; or the asynchronous transfers that a backend has accepted and not put in any queue.
typedef struct lane {
    uint32_t queue, backend;
    uint64_t serial;
    trail trails[USES];
    narrow_barrier *narrow; // barriers that name their buffers
    uf_precedence after;    // what it has waited for by semaphore, by the index of the lane
} lane;

struct uf_in_flight {
    lane *lanes[MAX_LANES];
    int lane_count;
    uint64_t order;
    uf_command known_barrier;
    uint32_t known_pairs;
    // While a step is played:
    const uf_memory *memory;
    const uf_step *step;
    uf_trace *trace;
    uf_race **races;
    int64_t budget;
    bool met; // two touches shared bytes unordered, so the step's data had a say
};

static int32_t length(const trail *t)
{
    return (int32_t)arrlen(t->entries);
}

static int find_lane(uf_in_flight *f, uint32_t queue, uint32_t backend)
{
    for (int i = 0; i < f->lane_count; i++)
        if (f->lanes[i]->queue == queue && f->lanes[i]->backend == backend)
            return i;
    if (f->lane_count == MAX_LANES) {
        f->budget = -1;
        return 0;
    }
    lane *l = f->lanes[f->lane_count] = uf_alloc(1, sizeof *l);
    l->queue = queue;
    l->backend = backend;
    return f->lane_count++;
}

static int32_t first_after(const trail *t, uint64_t serial)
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

// Drops what is over once that is half of the trail.
static void retire_trail(trail *t, uint64_t serial)
{
    t->done = first_after(t, serial);
    if (!t->done || t->done < length(t) - t->done)
        return;
    arrdeln(t->entries, 0, (size_t)t->done);
    uf_spans_clear(&t->spans);
    for (int32_t i = 0; i < length(t); i++)
        uf_spans_add(&t->spans, t->entries[i].party.touch->span);
    for (int use = 0; use < USES; use++)
        t->fenced[use] = UF_MAX(t->fenced[use] - t->done, 0);
    t->done = 0;
}

static void clear_narrow(lane *l)
{
    for (ptrdiff_t i = 0; i < arrlen(l->narrow); i++)
        free((void *)l->narrow[i].command.ranges);
    arrclear(l->narrow);
}

static void retire(lane *l, uint64_t serial)
{
    for (trail *t = l->trails; t < l->trails + USES; t++)
        retire_trail(t, serial);
    if (serial >= l->serial)
        clear_narrow(l);
    uf_precedence_drop(&l->after, serial);
}

// A submission is over, and so is all that it and those before it have waited for.
static void wait_for(uf_in_flight *f, lane *l, uint64_t serial)
{
    for (int other = 0; other < f->lane_count; other++) {
        uint64_t awaited = uf_precedence_at(&l->after, serial, other);
        if (awaited && f->lanes[other] != l)
            retire(f->lanes[other], awaited);
    }
    retire(l, serial);
}

static uf_stage stage_of(const uf_party *party)
{
    int32_t command = party->touch->command;
    return command != UF_NO_INDEX &&
                   party->memory->step->commands[command].kind == UF_COMMAND_DISPATCH
               ? UF_STAGE_COMPUTE
               : UF_STAGE_TRANSFER;
}

static void remember(uf_in_flight *f, lane *l, uf_party party, uint64_t serial)
{
    trail *t = &l->trails[2 * stage_of(&party) + party.touch->write];
    if (length(t) == MAX_ENTRIES) {
        retire(l, UINT64_MAX);
        f->budget = -1;
    }
    uf_spans_add(&t->spans, party.touch->span);
    arrput(t->entries, ((entry){party, serial, ++f->order}));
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
static void fence(uf_in_flight *f, lane *l, const uf_command *barrier)
{
    uint32_t pairs = barrier ? ordered_pairs(f, barrier) : UINT32_MAX;
    for (int from = 0; from < USES; from++) {
        int32_t end = length(&l->trails[from]);
        for (int to = 0; to < USES; to++, pairs >>= 1)
            if (pairs & 1)
                l->trails[from].fenced[to] = end;
    }
    if (!barrier || !barrier->range_count)
        return;
    narrow_barrier narrow = {*barrier, ++f->order};
    uf_range *ranges = uf_alloc(barrier->range_count, sizeof *ranges);
    for (uint32_t i = 0; i < barrier->range_count; i++)
        ranges[i] = barrier->ranges[i];
    narrow.command.ranges = ranges;
    arrput(l->narrow, narrow);
}

static bool fenced_narrowly(uf_in_flight *f, const lane *l, const entry *earlier,
                            const uf_party *later, uf_range bytes)
{
    uf_use from = {stage_of(&earlier->party), earlier->party.touch->write};
    uf_use to = {stage_of(later), later->touch->write};
    for (ptrdiff_t i = arrlen(l->narrow) - 1; i >= 0 && l->narrow[i].order > earlier->order; i--)
        if ((f->budget -= l->narrow[i].command.range_count) < 0 ||
            uf_barrier_orders(&l->narrow[i].command, from, to, &bytes))
            return true;
    return false;
}

static bool is_a_pass(const uf_party *party)
{
    int32_t command = party->touch->command;
    return command != UF_NO_INDEX && party->memory->kernels[command] &&
           party->memory->kernels[command]->multi_pass;
}

// The dispatches of one group split the work in ways that only their shaders know. It is certain
// only that a known pass needs the one before, and a reader of scratch its writer.
static bool share_work(const uf_party *a, const uf_party *b)
{
    if (a->graph != b->graph || a->memory != b->memory)
        return false;
    if (a->touch->command == b->touch->command && a->touch->event == b->touch->event)
        return true;
    if (a->touch->action != b->touch->action || a->touch->action == UF_NO_INDEX ||
        stage_of(a) != stage_of(b) || (is_a_pass(a) && is_a_pass(b)))
        return false;
    return !(a->touch->scratch && a->touch->write && !b->touch->write);
}

static uf_side side_of(const uf_party *party)
{
    int32_t access = party->touch->access;
    return (uf_side){party->touch->bytes,
                     access == UF_NO_INDEX ? NULL : &party->memory->accesses[access]};
}

static const uf_transfer *transfer_of(const uf_party *party)
{
    int32_t action = party->touch->action;
    if (action == UF_NO_INDEX || party->memory->actions[action].actor != UF_BY_TRANSFER)
        return NULL;
    return &party->memory->transfers[party->memory->actions[action].transfer];
}

// Returns whether a certain race was found among the entries from `from` on.
static bool search(uf_in_flight *f, lane *l, trail *t, int32_t from, uf_gap gap,
                   const uf_party *later)
{
    const uf_touch *touch = later->touch;
    uf_span_search hits =
        uf_spans_search(&t->spans, UF_MAX(from, t->done), touch->span, &f->budget);
    for (int32_t i; arrlen(*f->races) < MAX_RACES && uf_spans_next(&hits, &i);) {
        uf_race race = {gap, t->entries[i].party, .later = *later};
        if (share_work(&race.earlier, &race.later))
            continue;
        race.bytes = uf_share(&f->budget, race.earlier.touch->bytes, touch->bytes);
        if (!race.bytes.bytes ||
            (race.gap == UF_GAP_BARRIER &&
             fenced_narrowly(f, l, &t->entries[i], &race.later, race.bytes.span)))
            continue;
        f->met = true;
        bool same_step = race.earlier.graph == race.later.graph && race.earlier.memory == f->memory;
        uf_indices indices = {f->memory, same_step ? f->step : NULL, f->trace, &f->budget};
        race.certainty =
            uf_settle(&indices, side_of(&race.earlier), side_of(&race.later), &race.bytes);
        if (race.certainty == UF_CERTAIN ||
            (race.certainty == UF_POSSIBLE && arrlen(*f->races) < MAX_RACES / 2))
            arrput(*f->races, race);
        if (race.certainty == UF_CERTAIN)
            return true;
    }
    return false;
}

static uf_gap gap_between(const lane *earlier, const lane *own, const uf_party *later)
{
    const uf_transfer *transfer = transfer_of(later);
    if (earlier == own)
        return UF_GAP_BARRIER;
    return own && (!transfer || transfer->async) ? UF_GAP_SEMAPHORE : UF_GAP_WAIT;
}

// `own` is the lane that makes the touch, or NULL for the host.
static bool find_race(uf_in_flight *f, int index, const lane *own, const uf_party *later)
{
    lane *l = f->lanes[index];
    int use = 2 * (int)stage_of(later) + later->touch->write;
    for (int earlier = USES - 1; earlier >= 0; earlier -= later->touch->write ? 1 : 2) {
        trail *t = &l->trails[earlier];
        if (t->done == length(t))
            continue;
        uint64_t awaited = own ? uf_precedence_at(&own->after, own->serial, index) : 0;
        int32_t from = l == own ? t->fenced[use] : awaited ? first_after(t, awaited) : 0;
        if (from < length(t) && search(f, l, t, from, gap_between(l, own, later), later))
            return true;
    }
    return false;
}

static void device_touch(uf_in_flight *f, lane *own, uf_party party)
{
    for (int i = 0; i < f->lane_count; i++)
        if (!f->lanes[i]->backend && find_race(f, i, own, &party) && f->lanes[i] == own)
            fence(f, own, NULL);
}

static void start_submission(uf_in_flight *f, lane *own, const uf_event *submit)
{
    // Steps of threads that shared a queue are out of its order, so nothing can be said across
    // them.
    if (submit->serial < own->serial)
        wait_for(f, own, UINT64_MAX);
    own->serial = submit->serial;
    for (uint32_t i = 0; i < submit->after_count && (f->budget -= f->lane_count) >= 0; i++) {
        int other = find_lane(f, submit->after[i].queue, 0);
        if (!uf_precedence_add(&own->after, submit->serial, other, submit->after[i].serial,
                               &f->lanes[other]->after))
            f->budget = -1;
        if (f->lanes[other] == own && submit->after[i].serial + 1 >= submit->serial)
            fence(f, own, NULL);
    }
}

// `touch` is the first of the submission's, and `end` follows the last.
static void play_submission(uf_in_flight *f, const uf_event *submit, const uf_touch *touch,
                            const uf_touch *end)
{
    lane *own = f->lanes[find_lane(f, submit->queue, 0)];
    start_submission(f, own, submit);
    for (int32_t c = submit->first; c < submit->first + submit->count && --f->budget >= 0; c++) {
        const uf_command *command = &f->memory->step->commands[c];
        if (command->kind == UF_COMMAND_BARRIER)
            fence(f, own, command);
        const uf_touch *first = touch;
        for (; touch < end && touch->command == c; touch++)
            device_touch(f, own, (uf_party){f->memory, touch, f->step->number});
        for (; first < touch; first++)
            remember(f, own, (uf_party){f->memory, first, f->step->number}, submit->serial);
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
    uf_party party = {f->memory, touch, f->step->number};
    const uf_transfer *transfer = transfer_of(&party);
    if (!transfer || !transfer->async) {
        for (int i = 0; i < f->lane_count && !find_race(f, i, NULL, &party); i++)
            ;
    } else if (event->backend) {
        lane *l = f->lanes[find_lane(f, 0, event->backend)];
        l->serial = UF_MAX(release_point(f, event, transfer), l->serial);
        remember(f, l, party, l->serial);
    }
}

static void release_transfers(uf_in_flight *f, uint32_t backend, uint64_t commands_submitted)
{
    for (int i = 0; i < f->lane_count; i++) {
        lane *l = f->lanes[i];
        if (!l->backend || (backend && l->backend != backend))
            continue;
        retire(l, commands_submitted);
        l->serial = l->serial <= commands_submitted ? 0 : l->serial;
    }
}

// All that decides how a step plays, besides its model and its data; or 0 if that takes more than
// the order of its submissions and waits.
static uint64_t rhythm_of(uf_in_flight *f, const uf_step *step)
{
    uint64_t key = 1;
    if (uf_in_flight_oldest(f) != UINT64_MAX)
        return 0;
    for (int i = 0; i < f->lane_count; i++)
        if (f->lanes[i]->after.count || (f->lanes[i]->backend && f->lanes[i]->serial))
            return 0;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->kind != UF_EVENT_SUBMIT && e->kind != UF_EVENT_WAIT)
            continue;
        if (e->after_count)
            return 0;
        uint64_t ahead = e->serial - f->lanes[find_lane(f, e->queue, 0)]->serial;
        key = uf_hash_more(key, &ahead, sizeof ahead);
    }
    return key;
}

static void pass_over(uf_in_flight *f, const uf_step *step)
{
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++)
        if (e->kind == UF_EVENT_SUBMIT)
            f->lanes[find_lane(f, e->queue, 0)]->serial = e->serial;
}

bool uf_in_flight_step(uf_in_flight *f, const uf_memory *memory, const uf_step *step,
                       uf_trace *trace, uint64_t *quiet, uf_race **races)
{
    uint64_t rhythm = rhythm_of(f, step);
    if (rhythm && rhythm == *quiet) {
        pass_over(f, step);
        return true;
    }
    f->met = false;
    f->trace = trace;
    f->memory = memory;
    f->step = step;
    f->races = races;
    f->budget = (1 << 20) + BUDGET_PER_TOUCH * ((int64_t)memory->touch_count + step->event_count +
                                                step->command_count);
    const uf_touch *touch = memory->touches, *last = touch + memory->touch_count;
    for (int32_t e = 0; e < step->event_count && (f->budget -= f->lane_count) >= 0; e++) {
        const uf_event *event = &step->events[e];
        const uf_touch *first = touch;
        while (touch < last && touch->event == e)
            touch++;
        if (event->kind == UF_EVENT_SUBMIT) {
            play_submission(f, event, first, touch);
            release_transfers(f, 0, (uint64_t)event->first + (uint64_t)event->count);
        } else if (event->kind == UF_EVENT_WAIT) {
            wait_for(f, f->lanes[find_lane(f, event->queue, 0)], event->serial);
        } else if (uf_ends_transfers(memory->catalog, event)) {
            release_transfers(f, event->backend, UINT64_MAX);
        }
        for (; event->kind != UF_EVENT_SUBMIT && first < touch; first++)
            play_host(f, event, first);
    }
    // A wait that was passed over would turn all later work into races.
    if (f->budget < 0)
        uf_in_flight_forget(f);
    else if (rhythm && !f->met && uf_in_flight_oldest(f) == UINT64_MAX)
        *quiet = rhythm;
    return f->budget >= 0;
}

uint64_t uf_in_flight_oldest(const uf_in_flight *f)
{
    uint64_t oldest = UINT64_MAX;
    for (int i = 0; i < f->lane_count; i++)
        for (trail *t = f->lanes[i]->trails; t < f->lanes[i]->trails + USES; t++)
            if (t->done < length(t))
                oldest = UF_MIN(oldest, t->entries[t->done].party.graph);
    return oldest;
}

void uf_in_flight_forget(uf_in_flight *f)
{
    for (int i = 0; i < f->lane_count; i++)
        retire(f->lanes[i], UINT64_MAX);
}

uf_in_flight *uf_in_flight_open(void)
{
    return uf_alloc(1, sizeof(uf_in_flight));
}

void uf_in_flight_close(uf_in_flight *f)
{
    for (int i = 0; i < f->lane_count; i++) {
        lane *l = f->lanes[i];
        for (trail *t = l->trails; t < l->trails + USES; t++) {
            uf_spans_free(&t->spans);
            arrfree(t->entries);
        }
        clear_narrow(l);
        arrfree(l->narrow);
        uf_precedence_free(&l->after);
        free(l);
    }
    free(f);
}

// A beam search: after each unit, only the few cheapest readings of the stream so far are kept.
#include "core/attribution/align.h"

#include "core/base/containers.h"

enum {
    BEAM_WIDTH = 6,
    BEAM_SPREAD = 44, // a reading that is dearer than the best by more is dropped
    NEAR = 3,         // nodes without a command that are always tried
    FAR = 512,        // and how many when nothing near fits
    CLEAN = 4,        // the most that a match costs if nothing speaks against it
    NO_READING = -1,
};

typedef struct reading {
    int64_t cost;
    int32_t before; // the reading that this one extends
    uf_match match; // of the latest unit
    uf_match group; // the latest match that started a group
    int32_t cursor; // the first node that is neither served nor passed over
} reading;

typedef struct search {
    const uf_lane *lane;
    int32_t unit;
    reading *history;
    reading next[BEAM_WIDTH + 1]; // cheapest first
    int32_t next_count;
} search;

// One lost command can take many nodes with it, so a long gap costs little more than a short one.
static int32_t gap_cost(int32_t nodes)
{
    return UF_COST_MISSING_NODE * UF_MIN(nodes, NEAR) + (nodes > NEAR ? 1 + nodes / 32 : 0);
}

// The most that may be added to `cost` for a reading that is still worth keeping.
static int32_t allowance(const search *s, int64_t cost)
{
    int64_t most = s->next[0].cost + BEAM_SPREAD;
    if (s->next_count == BEAM_WIDTH)
        most = UF_MIN(most, s->next[BEAM_WIDTH - 1].cost - 1);
    return (int32_t)UF_MIN(most - cost, UF_COST_UNATTRIBUTED + UF_COST_MISSING_NODE);
}

// Whether whatever follows costs the same after either. What continues a group depends on its
// leader.
static bool end_alike(const reading *a, const reading *b)
{
    return a->cursor == b->cursor && a->group.first == b->group.first &&
           a->group.leader == b->group.leader;
}

static void offer(search *s, reading candidate)
{
    int32_t at = 0;
    while (at < s->next_count && !end_alike(&s->next[at], &candidate))
        at++;
    if (at < s->next_count && s->next[at].cost <= candidate.cost)
        return;
    if (at == s->next_count && s->next_count < BEAM_WIDTH)
        s->next_count++;
    for (; at > 0 && s->next[at - 1].cost > candidate.cost; at--)
        s->next[at] = s->next[at - 1];
    s->next[at] = candidate;
}

// The longest run that can start at `first`.
static int32_t room_at(const uf_lane *lane, int32_t first)
{
    int32_t count = 0;
    while (count < UF_MAX_RUN && first + count < lane->node_count &&
           lane->splits[first + count] == lane->splits[first])
        count++;
    return count;
}

static uf_score score_at(const uf_lane *lane, int32_t unit, int32_t first, int32_t count,
                         int32_t limit)
{
    return uf_score_run(lane->step->graph, &lane->units.units[unit],
                        (uf_node_span){lane->nodes + first, count}, limit);
}

static void try_groups(search *s, int32_t from, int32_t gap, int32_t most)
{
    const reading *r = &s->history[from];
    int32_t first = r->cursor + gap, room = room_at(s->lane, first);
    int64_t cost = r->cost + gap_cost(gap);
    for (int32_t count = 1; count <= room; count++) {
        int32_t limit = UF_MIN(most, allowance(s, cost));
        uf_score score = score_at(s->lane, s->unit, first, count, limit);
        if (score.floor > limit)
            return;
        uf_match match = {UF_MOVE_SERVE, s->unit, first, count, score.written};
        if (score.cost <= limit)
            offer(s, (reading){cost + score.cost, from, match, match, first + count});
    }
}

// Whether a unit that fits the whole of a group adds to the work, or does it over.
static bool continues(const search *s, const uf_match *group)
{
    const uf_unit *unit = &s->lane->units.units[s->unit];
    const uf_unit *leader = &s->lane->units.units[group->leader];
    const uf_command *commands = s->lane->step->commands;
    return unit->twin < group->leader &&
           (commands[unit->command].pipeline == commands[leader->command].pipeline ||
            unit->kernel->multi_pass || (unit->uses_scratch && leader->uses_scratch));
}

static void try_latest_group(search *s, int32_t from)
{
    const reading *r = &s->history[from];
    int32_t end = r->group.first + r->group.count;
    for (int32_t first = r->group.first; first < end; first++)
        for (int32_t count = end - first; count > 0; count--) {
            bool more = count == r->group.count && continues(s, &r->group);
            // The very same dispatch again is likelier than one that fits the next node badly.
            bool twin = s->lane->units.units[s->unit].twin >= r->group.leader;
            int64_t cost = r->cost + (more ? 1 : twin ? CLEAN + 1 : UF_COST_REPEAT);
            // Only a clean fit is evidence of work done twice.
            int32_t limit = UF_MIN(allowance(s, cost), more ? UF_COST_MISSING_NODE : CLEAN);
            uf_score score = score_at(s->lane, s->unit, first, count, limit);
            uf_match match = {more ? UF_MOVE_CONTINUE : UF_MOVE_REPEAT, r->group.leader, first,
                              count, score.written};
            if (score.cost <= limit)
                offer(s, (reading){cost + score.cost, from, match, r->group, r->cursor});
        }
}

// Extends the readings from `begin` to the end of the history by one unit.
static void advance(search *s, int32_t begin)
{
    int32_t end = (int32_t)arrlen(s->history);
    s->next_count = 0;
    for (int32_t from = begin; from < end; from++) {
        const reading *r = &s->history[from];
        offer(s, (reading){r->cost + UF_COST_UNATTRIBUTED, from, {0}, r->group, r->cursor});
        for (int32_t gap = 0; gap <= NEAR; gap++)
            try_groups(s, from, gap, INT32_MAX);
        try_latest_group(s, from);
    }
    if (s->next[0].cost - s->history[begin].cost >= UF_COST_MISSING_NODE)
        for (int32_t gap = NEAR + 1; gap <= FAR; gap++)
            try_groups(s, begin, gap, CLEAN);
    for (int32_t i = 0; i < s->next_count && s->next[i].cost <= s->next[0].cost + BEAM_SPREAD; i++)
        arrput(s->history, s->next[i]);
}

static int32_t best_ending(const search *s, int32_t begin)
{
    int32_t best = begin;
    int64_t least = INT64_MAX;
    for (int32_t i = begin; i < arrlen(s->history); i++) {
        int32_t left = s->lane->node_count - s->history[i].cursor;
        int64_t cost = s->history[i].cost + (s->lane->step->finished ? gap_cost(left) : 0);
        if (cost < least) {
            best = i;
            least = cost;
        }
    }
    return best;
}

// Looks around `near` for nodes without a command that the unit fits cleanly.
static uf_match match_out_of_order(const uf_lane *lane, int32_t unit, int32_t near,
                                   const bool *served)
{
    for (int32_t first = UF_MAX(near - FAR, 0); first < UF_MIN(near + FAR, lane->node_count);
         first++)
        for (int32_t count = 1; !served[first] && count <= room_at(lane, first); count++) {
            uf_score score = score_at(lane, unit, first, count, CLEAN);
            if (served[first + count - 1] || score.floor > CLEAN)
                break;
            if (score.cost <= CLEAN)
                return (uf_match){UF_MOVE_SERVE, unit, first, count, score.written};
        }
    return (uf_match){0};
}

static void mark_served(bool *served, const uf_match *match)
{
    for (int32_t k = 0; k < match->count; k++)
        served[match->first + k] = true;
}

// The search moves forward only. This explains units that ran early or late, or again much later.
static void place_strays(uf_arena *arena, const uf_lane *lane, uf_match *matches)
{
    bool *served = UF_NEW(arena, bool, lane->node_count);
    for (int32_t i = 0; i < lane->units.count; i++)
        mark_served(served, &matches[i]);
    for (int32_t i = 0, near = 0; i < lane->units.count; i++) {
        int32_t twin = lane->units.units[i].twin;
        if (matches[i].move != UF_MOVE_NONE) {
            near = matches[i].first;
            continue;
        }
        matches[i] = match_out_of_order(lane, i, near, served);
        mark_served(served, &matches[i]);
        if (matches[i].move == UF_MOVE_NONE && twin != UF_NO_UNIT &&
            matches[twin].move != UF_MOVE_NONE) {
            matches[i] = matches[twin];
            matches[i].move = UF_MOVE_REPEAT;
        }
    }
}

uf_match *uf_align(uf_arena *arena, const uf_lane *lane)
{
    search s = {.lane = lane};
    arrput(s.history, ((reading){.before = NO_READING}));
    int32_t begin = 0;
    for (s.unit = 0; s.unit < lane->units.count; s.unit++) {
        int32_t end = (int32_t)arrlen(s.history);
        advance(&s, begin);
        begin = end;
    }
    uf_match *matches = UF_NEW(arena, uf_match, lane->units.count);
    int32_t at = best_ending(&s, begin);
    for (int32_t unit = lane->units.count - 1; unit >= 0; unit--, at = s.history[at].before)
        matches[unit] = s.history[at].match;
    arrfree(s.history);
    place_strays(arena, lane, matches);
    return matches;
}

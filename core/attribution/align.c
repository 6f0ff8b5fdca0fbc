// A beam search: after each call, only the few cheapest ways to match the calls so far (paths) are
// kept.
#include "core/attribution/align.h"

#include "core/base/containers.h"

enum {
    BEAM_WIDTH = 6,
    BEAM_SPREAD = 44, // a path that is costlier than the best by more is dropped
    NEAR = 3,         // nodes without a command that are always tried
    FAR = 512,        // and how many when nothing near fits
    CLEAN = 4,        // the most that a match costs if nothing speaks against it
    NO_PATH = -1,
};

typedef struct path {
    int64_t cost;
    int32_t before; // the path that this one extends
    uf_match match; // of the latest call
    uf_match group; // the latest match that started a group
    int32_t cursor; // the first node that is neither served nor passed over
} path;

typedef struct search {
    const uf_backend_work *work;
    int32_t call;
    path *history;
    path next[BEAM_WIDTH + 1]; // cheapest first
    int32_t next_count;
} search;

// One lost command can take many nodes with it, so a long gap costs little more than a short one.
static int32_t gap_cost(int32_t nodes)
{
    return UF_COST_MISSING_NODE * UF_MIN(nodes, NEAR) + (nodes > NEAR ? 1 + nodes / 32 : 0);
}

// The most that may be added to `cost` for a path that is still worth keeping.
static int32_t cost_limit(const search *s, int64_t cost)
{
    int64_t most = s->next[0].cost + BEAM_SPREAD;
    if (s->next_count == BEAM_WIDTH)
        most = UF_MIN(most, s->next[BEAM_WIDTH - 1].cost - 1);
    return (int32_t)UF_MIN(most - cost, UF_COST_UNATTRIBUTED + UF_COST_MISSING_NODE);
}

// Whether whatever follows costs the same after either. What continues a group depends on its
// leader.
static bool end_alike(const path *a, const path *b)
{
    return a->cursor == b->cursor && a->group.first == b->group.first &&
           a->group.leader == b->group.leader;
}

static void offer(search *s, path candidate)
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
static int32_t room_at(const uf_backend_work *work, int32_t first)
{
    int32_t count = 0;
    while (count < UF_MAX_RUN && first + count < work->node_count &&
           work->splits[first + count] == work->splits[first])
        count++;
    return count;
}

static uf_score score_at(const uf_backend_work *work, int32_t call, int32_t first, int32_t count,
                         int32_t limit)
{
    return uf_score_run(work->step->graph, &work->calls.calls[call],
                        (uf_node_span){work->nodes + first, count}, limit);
}

static void try_groups(search *s, int32_t from, int32_t gap, int32_t most)
{
    const path *r = &s->history[from];
    int32_t first = r->cursor + gap, room = room_at(s->work, first);
    int64_t cost = r->cost + gap_cost(gap);
    for (int32_t count = 1; count <= room; count++) {
        int32_t limit = UF_MIN(most, cost_limit(s, cost));
        uf_score score = score_at(s->work, s->call, first, count, limit);
        if (score.floor > limit)
            return;
        uf_match match = {UF_MOVE_START, s->call, first, count, score.written};
        if (score.cost <= limit)
            offer(s, (path){cost + score.cost, from, match, match, first + count});
    }
}

// Whether a call that fits the whole of a group adds to the work, or does it over.
static bool continues(const search *s, const uf_match *group)
{
    const uf_kernel_call *call = &s->work->calls.calls[s->call];
    const uf_kernel_call *leader = &s->work->calls.calls[group->leader];
    const uf_command *commands = s->work->step->commands;
    return call->duplicate < group->leader &&
           (commands[call->command].pipeline == commands[leader->command].pipeline ||
            call->kernel->multi_pass || (call->uses_scratch && leader->uses_scratch));
}

static void try_further_part(search *s, int32_t from)
{
    const path *r = &s->history[from];
    const uf_kernel_call *call = &s->work->calls.calls[s->call];
    if (!r->group.count || !call->kernel->in_parts || call->duplicate >= r->group.leader ||
        !s->work->calls.calls[r->group.leader].kernel->in_parts)
        return;
    uf_match match = r->group;
    match.move = UF_MOVE_CONTINUE;
    match.written = uf_part_writes(s->work->step->graph, call,
                                   (uf_node_span){s->work->nodes + match.first, match.count});
    if (match.written)
        offer(s, (path){r->cost + 2, from, match, r->group, r->cursor});
}

static void try_latest_group(search *s, int32_t from)
{
    const path *r = &s->history[from];
    int32_t end = r->group.first + r->group.count;
    for (int32_t first = r->group.first; first < end; first++)
        for (int32_t count = end - first; count > 0; count--) {
            bool more = count == r->group.count && continues(s, &r->group);
            // The very same dispatch again is likelier than one that fits the next node badly.
            bool duplicate = s->work->calls.calls[s->call].duplicate >= r->group.leader;
            int64_t cost = r->cost + (more ? 1 : duplicate ? CLEAN + 1 : UF_COST_REPEAT);
            // Only a clean fit is evidence of work done twice.
            int32_t limit = UF_MIN(cost_limit(s, cost), more ? UF_COST_MISSING_NODE : CLEAN);
            uf_score score = score_at(s->work, s->call, first, count, limit);
            uf_match match = {more ? UF_MOVE_CONTINUE : UF_MOVE_REPEAT, r->group.leader, first,
                              count, score.written};
            if (score.cost <= limit)
                offer(s, (path){cost + score.cost, from, match, r->group, r->cursor});
        }
}

// Extends the paths from `begin` to the end of the history by one call.
static void advance(search *s, int32_t begin)
{
    int32_t end = (int32_t)arrlen(s->history);
    s->next_count = 0;
    for (int32_t from = begin; from < end; from++) {
        const path *r = &s->history[from];
        offer(s, (path){r->cost + UF_COST_UNATTRIBUTED, from, {0}, r->group, r->cursor});
        for (int32_t gap = 0; gap <= NEAR; gap++)
            try_groups(s, from, gap, INT32_MAX);
        try_latest_group(s, from);
        try_further_part(s, from);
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
        int32_t left = s->work->node_count - s->history[i].cursor;
        int64_t cost = s->history[i].cost + (s->work->step->finished ? gap_cost(left) : 0);
        if (cost < least) {
            best = i;
            least = cost;
        }
    }
    return best;
}

// Looks around `near` for nodes without a command that the call fits cleanly.
static uf_match match_out_of_order(const uf_backend_work *work, int32_t call, int32_t near,
                                   const bool *served)
{
    for (int32_t first = UF_MAX(near - FAR, 0); first < UF_MIN(near + FAR, work->node_count);
         first++)
        for (int32_t count = 1; !served[first] && count <= room_at(work, first); count++) {
            uf_score score = score_at(work, call, first, count, CLEAN);
            if (served[first + count - 1] || score.floor > CLEAN)
                break;
            if (score.cost <= CLEAN)
                return (uf_match){UF_MOVE_START, call, first, count, score.written};
        }
    return (uf_match){0};
}

static void mark_served(bool *served, const uf_match *match)
{
    for (int32_t k = 0; k < match->count; k++)
        served[match->first + k] = true;
}

// The search moves forward only. This explains calls that ran early or late, or again much later.
static void match_leftovers(uf_arena *arena, const uf_backend_work *work, uf_match *matches)
{
    bool *served = UF_NEW(arena, bool, work->node_count);
    for (int32_t i = 0; i < work->calls.count; i++)
        mark_served(served, &matches[i]);
    for (int32_t i = 0, near = 0; i < work->calls.count; i++) {
        int32_t duplicate = work->calls.calls[i].duplicate;
        if (matches[i].move != UF_MOVE_NONE) {
            near = matches[i].first;
            continue;
        }
        matches[i] = match_out_of_order(work, i, near, served);
        mark_served(served, &matches[i]);
        if (matches[i].move == UF_MOVE_NONE && duplicate != UF_NO_CALL &&
            matches[duplicate].move != UF_MOVE_NONE) {
            matches[i] = matches[duplicate];
            matches[i].move = UF_MOVE_REPEAT;
        }
    }
}

uf_match *uf_align(uf_arena *arena, const uf_backend_work *work)
{
    search s = {.work = work};
    arrput(s.history, ((path){.before = NO_PATH}));
    int32_t begin = 0;
    for (s.call = 0; s.call < work->calls.count; s.call++) {
        int32_t end = (int32_t)arrlen(s.history);
        advance(&s, begin);
        begin = end;
    }
    uf_match *matches = UF_NEW(arena, uf_match, work->calls.count);
    int32_t at = best_ending(&s, begin);
    for (int32_t call = work->calls.count - 1; call >= 0; call--, at = s.history[at].before)
        matches[call] = s.history[at].match;
    arrfree(s.history);
    match_leftovers(arena, work, matches);
    return matches;
}

// Each teller looks in the model for one kind of circumstance around a topic, and puts it in words.
#include "viewer/scene/callouts.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "viewer/scene/query.h"

typedef struct teller {
    vw_story *story;
    const vw_scene *scene;
    const uf_memory *memory;
    const vw_topic *topic;
    bool *named; // per tensor: the topic lists it
} teller;

static const char *name(teller *t, int32_t tensor)
{
    return vw_short_name(&t->story->arena, t->scene->graph, tensor);
}

static const char *value_name(teller *t, int32_t value)
{
    return name(t, t->memory->values[value].owner);
}

static const char *op(teller *t, int32_t node)
{
    return node == UF_NO_TENSOR ? "The host" : t->scene->graph->tensors[node].op_name;
}

static const char *size(teller *t, uint64_t bytes)
{
    return uf_text_size(&t->story->arena, bytes);
}

static void favour_column(teller *t, double time)
{
    int32_t column = (int32_t)vw_clamp(time, 0, (double)arrlen(t->scene->columns) - 1);
    for (ptrdiff_t i = 0; i < arrlen(t->story->emphasis.columns); i++)
        if (t->story->emphasis.columns[i] == column)
            return;
    arrput(t->story->emphasis.columns, column);
}

static UF_PRINTF(4, 5) void say(teller *t, vw_tone tone, vw_place at, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = uf_arena_vprintf(&t->story->arena, format, args);
    va_end(args);
    arrput(t->story->callouts, ((vw_callout){text, at, VW_NONE, tone}));
    arrput(t->story->emphasis.pointed, at.buffer);
    favour_column(t, at.time);
}

static void cast(teller *t, int32_t value, vw_part part)
{
    if (value == UF_NO_VALUE)
        return;
    uint8_t *own = &t->story->parts[t->memory->values[value].tensor];
    *own = (uint8_t)UF_MAX(*own, part);
    if (part > VW_INVOLVED)
        arrput(t->story->emphasis.leads, uf_footprint_span(&t->memory->values[value].bytes));
}

static bool is_named(const teller *t, int32_t tensor)
{
    return tensor != UF_NO_TENSOR && t->named[tensor];
}

static bool at_site(const teller *t, uf_range range)
{
    return !t->topic->bytes.size || uf_ranges_meet(t->topic->bytes, range);
}

static vw_place top_of(uf_range range, double time)
{
    return (vw_place){time, range.buffer, range.offset + range.size};
}

static vw_place foot_of(uf_range range, double time)
{
    return (vw_place){time, range.buffer, range.offset};
}

static void add_harm(teller *t, vw_span time, uf_range bytes, int32_t tensor)
{
    arrput(t->story->harms,
           ((vw_shape){.time = time, .span = bytes, .index = VW_NONE, .tensor = tensor}));
}

static void tell_self(teller *t, const uf_breach *breach, const uf_access *cause,
                      const uf_access *victim)
{
    const vw_shape *input = vw_value_box(t->scene, victim->value);
    double write = vw_node_time(t->scene, cause->node);
    const char *shared = size(t, breach->bytes.bytes);
    if (t->topic->finding->kind == UF_DOUBLE_RUN) {
        say(t, VW_WARNING, vw_place_in(breach->bytes.span, write),
            "%s lies on %s of %s, so these nodes must not run as one kernel.",
            value_name(t, cause->value), shared, value_name(t, victim->value));
        return;
    }
    if (input->time.to < write) {
        say(t, VW_PLAIN, vw_place_in(input->span, input->time.to),
            "The allocator frees %s here, after %s, and hands its bytes to %s.",
            value_name(t, victim->value), op(t, t->memory->values[victim->value].dies),
            value_name(t, cause->value));
    } else if (victim->node != cause->node) {
        say(t, VW_PLAIN, vw_place_in(input->span, vw_access_time(t->scene, victim)),
            "Run on its own, %s would be done with %s here.", op(t, victim->node),
            value_name(t, victim->value));
        t->story->reach = (vw_flow){
            .from = vw_place_in(breach->bytes.span, vw_access_time(t->scene, victim)),
            .to = vw_place_in(breach->bytes.span, vw_value_box(t->scene, cause->value)->time.from)};
    }
    say(t, VW_HARM, vw_place_in(breach->bytes.span, write),
        "%s is still reading %s while it writes %s over %s of it.",
        victim->node != cause->node ? "But the fused kernel" : "The kernel",
        value_name(t, victim->value), value_name(t, cause->value), shared);
}

static void tell_early_write(teller *t, const uf_breach *breach, const uf_access *cause,
                             const uf_access *victim)
{
    bool inverted = breach->kind == UF_BREACH_INVERTED;
    vw_place first = vw_place_in(breach->bytes.span, vw_access_time(t->scene, cause));
    vw_place second = vw_place_in(breach->bytes.span, vw_access_time(t->scene, victim));
    if (t->memory->values[cause->value].state != UF_VALUE_ELIDED || !cause->write)
        say(t, VW_PLAIN, first, "%s %s %s of %s here%s.", op(t, cause->node),
            cause->write ? "overwrites" : "reads", size(t, breach->bytes.bytes),
            value_name(t, victim->value), inverted ? ", ahead of its turn" : "");
    say(t, VW_HARM, second, "%s %s those bytes only here%s.", op(t, victim->node),
        victim->write ? "writes" : "reads",
        inverted ? ". In the program, it came first" : ", and wants what was there before");
    if (!cause->write && breach->bytes.bytes == breach->bytes.span.size && first.time < second.time)
        add_harm(t, (vw_span){first.time, second.time}, breach->bytes.span, victim->node);
}

static void tell_unwritten(teller *t, const uf_breach *breach, const uf_access *victim)
{
    say(t, VW_HARM, vw_place_in(breach->bytes.span, vw_access_time(t->scene, victim)),
        "%s reads %s of %s that nothing wrote.", op(t, victim->node), size(t, breach->bytes.bytes),
        value_name(t, victim->value));
    double time = vw_access_time(t->scene, victim);
    if (breach->bytes.bytes == breach->bytes.span.size)
        add_harm(t, (vw_span){time - 0.4, time + 0.08}, breach->bytes.span, victim->node);
}

static bool tell_breach(teller *t)
{
    for (int32_t i = 0; i < t->memory->breach_count; i++) {
        const uf_breach *breach = &t->memory->breaches[i];
        if (breach->kind == UF_BREACH_SCRATCH)
            continue;
        const uf_access *victim = &t->memory->accesses[breach->victim];
        const uf_access *cause =
            breach->kind == UF_BREACH_UNWRITTEN ? NULL : &t->memory->accesses[breach->cause];
        if (!(is_named(t, victim->node) || (cause && is_named(t, cause->node))) ||
            !at_site(t, breach->bytes.span))
            continue;
        bool reads_early = cause && !cause->write;
        cast(t, victim->value, reads_early ? VW_CULPRIT : VW_VICTIM);
        t->story->emphasis.core = breach->bytes.span;
        if (!cause) {
            tell_unwritten(t, breach, victim);
            return true;
        }
        cast(t, cause->value, reads_early ? VW_VICTIM : VW_CULPRIT);
        if (breach->kind == UF_BREACH_SELF && cause->node != UF_NO_TENSOR)
            tell_self(t, breach, cause, victim);
        else
            tell_early_write(t, breach, cause, victim);
        return true;
    }
    return false;
}

// The first access of one of the topic's nodes to its bytes after a time.
static const uf_access *access_after(const teller *t, double time, bool write_only)
{
    for (int32_t i = 0; i < t->memory->access_count; i++) {
        const uf_access *access = &t->memory->accesses[i];
        if (is_named(t, access->node) && (access->write || !write_only) &&
            uf_ranges_meet(t->topic->bytes, uf_footprint_span(&access->bytes)) &&
            vw_access_time(t->scene, access) > time)
            return access;
    }
    return NULL;
}

static bool tell_flight(teller *t, const uf_transfer *transfer)
{
    bool source = uf_ranges_meet(transfer->source, t->topic->bytes);
    double issued = vw_host_time(t->scene, transfer->issued);
    double done = vw_host_time(t->scene, transfer->done);
    const uf_access *access = access_after(t, issued, source);
    if (!(source || uf_ranges_meet(transfer->target, t->topic->bytes)) || !access ||
        t->memory->actions[access->action].actor != UF_BY_HOST ||
        vw_access_time(t->scene, access) > done)
        return false;
    int32_t value = source ? transfer->source_value : transfer->target_value;
    uf_range range = source ? transfer->source : transfer->target;
    const char *what = transfer->kind == UF_DOWNLOAD ? "download" : "upload";
    cast(t, value, VW_VICTIM);
    cast(t, access->value, access->write ? VW_CULPRIT : VW_INVOLVED);
    say(t, VW_PLAIN, top_of(range, issued), "The %s of %s is queued here, and the host goes on.",
        what, value == UF_NO_VALUE ? "these bytes" : value_name(t, value));
    double time = vw_node_time(t->scene, access->node);
    say(t, VW_HARM, vw_place_in(t->topic->bytes, time),
        "%s, on the CPU, %s %s while the %s may still be %s it.", op(t, access->node),
        access->write
            ? uf_arena_printf(&t->story->arena, "writes %s over", value_name(t, access->value))
            : "reads",
        size(t, t->topic->bytes.size), what, source ? "reading" : "writing");
    say(t, VW_PLAIN, foot_of(range, done), "The host waits for it only here.");
    add_harm(t, (vw_span){time - 0.42, access->write ? done : time + 0.42}, t->topic->bytes,
             access->node);
    return true;
}

static bool tell_race(teller *t)
{
    for (int32_t i = 0; i < t->memory->transfer_count; i++)
        if (t->memory->transfers[i].done > t->memory->transfers[i].issued &&
            tell_flight(t, &t->memory->transfers[i]))
            return true;
    return false;
}

static bool tell_unordered(teller *t)
{
    const uf_access *first = access_after(t, 0, true), *second = NULL;
    for (const uf_access *a = first; a && !second;) {
        a = access_after(t, vw_access_time(t->scene, a), false);
        second = a && a->action != first->action ? a : NULL;
    }
    if (!second) {
        second = first;
        first = access_after(t, 0, false);
    }
    if (!first || !second || first->action == second->action)
        return false;
    vw_span time = {vw_access_time(t->scene, first), vw_access_time(t->scene, second)};
    cast(t, second->value, VW_VICTIM);
    cast(t, first->value, VW_VICTIM);
    if (t->memory->values[first->value].state != UF_VALUE_ELIDED)
        say(t, VW_PLAIN, vw_place_in(t->topic->bytes, time.from), "%s %s these %s.",
            op(t, first->node), first->write ? "writes" : "reads", size(t, t->topic->bytes.size));
    say(t, VW_HARM, vw_place_in(t->topic->bytes, time.to),
        "%s %s those bytes, and no barrier makes it wait.", op(t, second->node),
        second->write ? "writes" : "reads");
    add_harm(t, time, t->topic->bytes, second->node);
    arrlast(t->story->harms).rows[0] = &first->bytes;
    arrlast(t->story->harms).rows[1] = &second->bytes;
    return true;
}

static bool tell_elided(teller *t)
{
    for (ptrdiff_t i = 0; i < arrlen(t->scene->flows); i++) {
        const vw_flow *flow = &t->scene->flows[i];
        if (!flow->elided || !is_named(t, flow->tensor))
            continue;
        const uf_tensor *copy = &t->scene->graph->tensors[flow->tensor];
        int32_t source = t->memory->value_of[copy->src[0]],
                target = t->memory->value_of[flow->tensor];
        cast(t, source, VW_VICTIM);
        cast(t, target, VW_CULPRIT);
        vw_place beside = vw_place_on(copy, flow->to.time + 0.3);
        const char *writer = op(t, t->memory->values[source].tensor);
        if (t->topic->finding) {
            say(t, VW_FUSED, beside, "%s writes straight into %s, ahead of the %s.", writer,
                value_name(t, target), copy->op_name);
            return true;
        }
        vw_place skipped = flow->from;
        skipped.time = vw_node_time(t->scene, flow->tensor);
        say(t, VW_FUSED, skipped, "%s skips this part of %s, which is only there to be copied,",
            writer, value_name(t, source));
        say(t, VW_FUSED, beside, "and writes it straight into %s.", value_name(t, target));
        say(t, VW_PLAIN, vw_place_on(copy, skipped.time), "So the %s needs no command.",
            copy->op_name);
        return true;
    }
    return false;
}

static bool tell_blocked(teller *t)
{
    for (ptrdiff_t i = 0; i < arrlen(t->scene->shapes[VW_BLOCKED]); i++) {
        const vw_shape *shape = &t->scene->shapes[VW_BLOCKED][i];
        const uf_overlap *overlap = &t->memory->overlaps[shape->index];
        if (!is_named(t, overlap->first) || !is_named(t, overlap->last))
            continue;
        cast(t, overlap->earlier, VW_VICTIM);
        cast(t, overlap->later, VW_CULPRIT);
        t->story->emphasis.core = shape->span;
        say(t, VW_WARNING, vw_place_in(shape->span, shape->time.to - 0.42),
            "%s lies on %s of %s, so these nodes must not run as one kernel.",
            value_name(t, overlap->later), size(t, overlap->bytes.bytes),
            value_name(t, overlap->earlier));
        return true;
    }
    return false;
}

static bool tell_fusion(teller *t)
{
    for (ptrdiff_t i = 0; i < arrlen(t->scene->shapes[VW_EXTENSION]); i++) {
        const vw_shape *shape = &t->scene->shapes[VW_EXTENSION][i];
        const uf_value *value = &t->memory->values[shape->index];
        if (value->fused_dies >= t->scene->graph->node_count || !is_named(t, value->fused_dies))
            continue;
        cast(t, shape->index, VW_VICTIM);
        say(t, VW_FUSED, vw_place_in(shape->span, shape->time.to),
            "The kernel needs %s until here, longer than the allocator knows.",
            value_name(t, shape->index));
        return true;
    }
    return false;
}

static void say_of_command(teller *t, vw_tone tone, int32_t command, const char *text)
{
    arrput(t->story->callouts, ((vw_callout){text, .command = command, .tone = tone}));
    t->story->emphasis.foot = 54;
}

static const char *unwritten_input(teller *t, int32_t node)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const vw_shape *box = vw_tensor_box(t->scene, t->scene->graph->tensors[node].src[slot]);
        if (box && t->memory->values[box->index].state == UF_VALUE_UNWRITTEN)
            return uf_arena_printf(&t->story->arena, ", from %s, which nothing wrote",
                                   value_name(t, box->index));
    }
    return "";
}

static bool tell_repeat(teller *t, bool forbidden)
{
    const uf_attribution *attribution = t->memory->attribution;
    uf_arena *arena = &t->story->arena;
    for (int32_t i = 0; i < t->memory->step->command_count; i++) {
        const uf_served *served = &attribution->served[i];
        if (served->role != UF_ROLE_REPEAT || !is_named(t, served->node) ||
            served->group == UF_NO_GROUP)
            continue;
        const uf_group *group = &attribution->groups[served->group];
        if (group->main_command != i)
            say_of_command(t, VW_FUSED, group->main_command,
                           uf_arena_printf(arena, "%s%.48s runs, and does the work of %s%s.",
                                           forbidden ? "Yet " : "",
                                           vw_command_name(t->memory, group->main_command),
                                           op(t, served->node), group->fused ? " too" : ""));
        say_of_command(t, VW_HARM, i,
                       uf_arena_printf(arena, "Then %.48s does %s again%s.",
                                       vw_command_name(t->memory, i), op(t, served->node),
                                       unwritten_input(t, served->node)));
        return true;
    }
    return false;
}

// For a finding of which the model has no more to say than where it is.
static void tell_site(teller *t, vw_span time)
{
    const uf_finding *finding = t->topic->finding;
    if (!finding || !time.to)
        return;
    vw_column last = t->scene->columns[(int32_t)time.to - 1];
    const vw_shape *box = last.host ? NULL : vw_tensor_box(t->scene, last.node);
    uf_range site = t->topic->bytes.size || !box ? t->topic->bytes : box->span;
    if (!site.size)
        return;
    vw_place at = vw_place_in(site, time.to - 0.5);
    arrput(t->story->emphasis.leads, site);
    if (box && uf_ranges_meet(box->span, site))
        cast(t, box->index, VW_CULPRIT);
    if (finding->error > 0) {
        say(t, VW_HARM, at, "This result is off by an NMSE of %.2g.", finding->error);
    } else if (t->topic->bytes.size) {
        say(t, VW_HARM, at, "The finding is about these %s.", size(t, site.size));
        add_harm(t, (vw_span){time.to - 0.92, time.to - 0.08}, site, UF_NO_TENSOR);
    } else {
        say(t, VW_HARM, at, "The finding is about this node.");
    }
}

static void tell(teller *t)
{
    const uf_finding *finding = t->topic->finding;
    bool told = tell_elided(t) && !finding;
    if (!finding)
        told = told || tell_blocked(t) || tell_fusion(t);
    else if (finding->kind == UF_HOST_RACE)
        told = tell_race(t);
    else if (finding->kind == UF_MISSING_BARRIER)
        told = tell_unordered(t);
    else if (finding->kind == UF_DOUBLE_RUN)
        told = tell_repeat(t, tell_blocked(t) || tell_breach(t));
    else
        told = tell_breach(t);
    if (!told)
        tell_site(t, vw_topic_time(t->scene, t->topic));
}

static void involve(teller *t, int32_t index)
{
    const uf_graph *graph = t->scene->graph;
    const uf_tensor *tensor = &graph->tensors[index];
    const vw_shape *box = vw_tensor_box(t->scene, index);
    t->named[index] = true;
    t->story->parts[index] = (uint8_t)UF_MAX(t->story->parts[index], VW_INVOLVED);
    if (box) {
        cast(t, box->index, VW_INVOLVED);
        arrput(t->story->emphasis.ranges, box->span);
    }
    if (index >= graph->node_count)
        return;
    favour_column(t, vw_node_time(t->scene, index));
    if (t->topic->finding && t->topic->finding->kind == UF_REORDER)
        favour_column(t, vw_node_time(t->scene, t->memory->program_position[index]));
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (tensor->src[slot] != UF_NO_TENSOR)
            cast(t, t->memory->value_of[tensor->src[slot]], VW_INVOLVED);
}

static void frame(vw_emphasis *emphasis, double columns)
{
    if (!arrlen(emphasis->columns))
        return;
    vw_span span = {columns, 0};
    for (ptrdiff_t i = 0; i < arrlen(emphasis->columns); i++)
        span = (vw_span){UF_MIN(span.from, emphasis->columns[i]),
                         UF_MAX(span.to, emphasis->columns[i] + 1)};
    emphasis->window = (vw_span){UF_MAX(span.from - 3, 0), UF_MIN(span.to + 3, columns)};
}

void vw_story_build(vw_story *story, const vw_scene *scene, const vw_topic *topic)
{
    enum { MOST_TENSORS = 256 };
    vw_story_free(story);
    int32_t count = scene->graph->tensor_count;
    story->parts = UF_NEW(&story->arena, uint8_t, count);
    if (!topic)
        return;
    teller t = {story, scene, scene->memory, topic, UF_NEW(&story->arena, bool, count)};
    for (int32_t i = 0; i < UF_MIN(topic->tensor_count, MOST_TENSORS); i++)
        if (topic->tensors[i] >= 0 && topic->tensors[i] < count)
            involve(&t, topic->tensors[i]);
    story->emphasis.core = topic->bytes;
    tell(&t);
    frame(&story->emphasis, (double)arrlen(scene->columns));
}

void vw_story_free(vw_story *story)
{
    arrfree(story->emphasis.columns);
    arrfree(story->emphasis.ranges);
    arrfree(story->emphasis.leads);
    arrfree(story->emphasis.pointed);
    arrfree(story->callouts);
    arrfree(story->harms);
    uf_arena_free(&story->arena);
    *story = (vw_story){0};
}

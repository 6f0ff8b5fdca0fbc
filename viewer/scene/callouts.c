// Each explain_ function looks in uf_memory for one situation around the highlight. If it is there,
// the function adds callouts for it and returns true.
#include "viewer/scene/callouts.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "viewer/scene/query.h"

typedef struct builder {
    vw_explanation *explanation;
    const vw_scene *scene;
    const uf_memory *memory;
    const vw_highlight *highlight;
    bool *named; // per tensor: the highlight lists it
} builder;

static const char *name(builder *b, int32_t tensor)
{
    return vw_short_name(&b->explanation->arena, b->scene->graph, tensor);
}

static const char *value_name(builder *b, int32_t value)
{
    return name(b, b->memory->values[value].owner);
}

static const char *op(builder *b, int32_t node)
{
    return node == UF_NO_TENSOR ? "The CPU" : b->scene->graph->tensors[node].op_name;
}

static const char *size(builder *b, uint64_t bytes)
{
    return uf_text_size(&b->explanation->arena, bytes);
}

static void emphasise_column(builder *b, double time)
{
    int32_t column = (int32_t)vw_clamp(time, 0, (double)arrlen(b->scene->columns) - 1);
    for (ptrdiff_t i = 0; i < arrlen(b->explanation->emphasis.columns); i++)
        if (b->explanation->emphasis.columns[i] == column)
            return;
    arrput(b->explanation->emphasis.columns, column);
}

static UF_PRINTF(4, 5) void add_callout(builder *b, vw_tone tone, vw_place at, const char *format,
                                        ...)
{
    va_list args;
    va_start(args, format);
    const char *text = uf_arena_vprintf(&b->explanation->arena, format, args);
    va_end(args);
    arrput(b->explanation->callouts, ((vw_callout){text, at, VW_NONE, tone}));
    arrput(b->explanation->emphasis.callout_buffers, at.buffer);
    emphasise_column(b, at.time);
}

static void set_role(builder *b, int32_t value, vw_tensor_role role)
{
    if (value == UF_NO_VALUE)
        return;
    uint8_t *own = &b->explanation->roles[b->memory->values[value].tensor];
    *own = (uint8_t)UF_MAX(*own, role);
    if (role > VW_INVOLVED)
        arrput(b->explanation->emphasis.primary,
               uf_footprint_span(&b->memory->values[value].bytes));
}

static bool is_named(const builder *b, int32_t tensor)
{
    return tensor != UF_NO_TENSOR && b->named[tensor];
}

static bool meets_highlight(const builder *b, uf_range range)
{
    return !b->highlight->bytes.size || uf_ranges_meet(b->highlight->bytes, range);
}

static vw_place top_of(uf_range range, double time)
{
    return (vw_place){time, range.buffer, range.offset + range.size};
}

static vw_place bottom_of(uf_range range, double time)
{
    return (vw_place){time, range.buffer, range.offset};
}

static void add_hazard(builder *b, vw_span time, uf_range bytes, int32_t tensor)
{
    arrput(b->explanation->hazards,
           ((vw_shape){.time = time, .span = bytes, .index = VW_NONE, .tensor = tensor}));
}

static void add_cannot_fuse(builder *b, vw_place at, int32_t output, int32_t input, uint64_t bytes)
{
    add_callout(b, VW_WARNING, at,
                "%s overlaps %s of %s, so these nodes must not run as one kernel.",
                value_name(b, output), size(b, bytes), value_name(b, input));
}

static void explain_own_input(builder *b, const uf_hazard *hazard, const uf_access *cause,
                              const uf_access *victim)
{
    const vw_shape *input = vw_value_box(b->scene, victim->value);
    double write = vw_node_time(b->scene, cause->node);
    const char *shared = size(b, hazard->bytes.bytes);
    if (b->highlight->finding->kind == UF_DOUBLE_RUN) {
        add_cannot_fuse(b, vw_place_in(hazard->bytes.span, write), cause->value, victim->value,
                        hazard->bytes.bytes);
        return;
    }
    if (input->time.to < write) {
        add_callout(b, VW_PLAIN, vw_place_in(input->span, input->time.to),
                    "The allocator frees %s here, after %s, and hands its bytes to %s.",
                    value_name(b, victim->value), op(b, b->memory->values[victim->value].dies),
                    value_name(b, cause->value));
    } else if (victim->node != cause->node) {
        add_callout(b, VW_PLAIN, vw_place_in(input->span, vw_access_time(b->scene, victim)),
                    "Run on its own, %s would be done with %s here.", op(b, victim->node),
                    value_name(b, victim->value));
        b->explanation->late_read = (vw_flow){
            .from = vw_place_in(hazard->bytes.span, vw_access_time(b->scene, victim)),
            .to = vw_place_in(hazard->bytes.span, vw_value_box(b->scene, cause->value)->time.from)};
    }
    add_callout(b, VW_HARM, vw_place_in(hazard->bytes.span, write),
                "%s is still reading %s while it writes %s over %s of it.",
                victim->node != cause->node ? "But the fused kernel" : "The kernel",
                value_name(b, victim->value), value_name(b, cause->value), shared);
}

static void explain_early_write(builder *b, const uf_hazard *hazard, const uf_access *cause,
                                const uf_access *victim)
{
    bool inverted = hazard->kind == UF_HAZARD_INVERTED;
    vw_place first = vw_place_in(hazard->bytes.span, vw_access_time(b->scene, cause));
    vw_place second = vw_place_in(hazard->bytes.span, vw_access_time(b->scene, victim));
    if (b->memory->values[cause->value].state != UF_VALUE_ELIDED || !cause->write)
        add_callout(b, VW_PLAIN, first, "%s %s %s of %s here%s.", op(b, cause->node),
                    cause->write ? "overwrites" : "reads", size(b, hazard->bytes.bytes),
                    value_name(b, victim->value), inverted ? ", too early" : "");
    add_callout(b, VW_HARM, second, "%s %s those bytes only here%s.", op(b, victim->node),
                victim->write ? "writes" : "reads",
                inverted ? ". In program order, it comes first"
                         : ", and needs their earlier contents");
    if (!cause->write && hazard->bytes.bytes == hazard->bytes.span.size && first.time < second.time)
        add_hazard(b, (vw_span){first.time, second.time}, hazard->bytes.span, victim->node);
}

static void explain_unwritten(builder *b, const uf_hazard *hazard, const uf_access *victim)
{
    add_callout(b, VW_HARM, vw_place_in(hazard->bytes.span, vw_access_time(b->scene, victim)),
                "%s reads %s of %s that nothing wrote.", op(b, victim->node),
                size(b, hazard->bytes.bytes), value_name(b, victim->value));
    double time = vw_access_time(b->scene, victim);
    if (hazard->bytes.bytes == hazard->bytes.span.size)
        add_hazard(b, (vw_span){time - 0.4, time + 0.08}, hazard->bytes.span, victim->node);
}

static bool explain_hazard(builder *b)
{
    for (int32_t i = 0; i < b->memory->hazard_count; i++) {
        const uf_hazard *hazard = &b->memory->hazards[i];
        if (hazard->kind == UF_HAZARD_SCRATCH)
            continue;
        const uf_access *victim = &b->memory->accesses[hazard->victim];
        const uf_access *cause =
            hazard->kind == UF_HAZARD_UNWRITTEN ? NULL : &b->memory->accesses[hazard->cause];
        if (!(is_named(b, victim->node) || (cause && is_named(b, cause->node))) ||
            !meets_highlight(b, hazard->bytes.span))
            continue;
        bool reads_early = cause && !cause->write;
        set_role(b, victim->value, reads_early ? VW_CAUSE : VW_AFFECTED);
        b->explanation->emphasis.focus = hazard->bytes.span;
        if (!cause) {
            explain_unwritten(b, hazard, victim);
            return true;
        }
        set_role(b, cause->value, reads_early ? VW_AFFECTED : VW_CAUSE);
        if (hazard->kind == UF_HAZARD_SELF && cause->node != UF_NO_TENSOR)
            explain_own_input(b, hazard, cause, victim);
        else
            explain_early_write(b, hazard, cause, victim);
        return true;
    }
    return false;
}

// The first access of one of the highlight's nodes to its bytes after a time.
static const uf_access *access_after(const builder *b, double time, bool write_only)
{
    for (int32_t i = 0; i < b->memory->access_count; i++) {
        const uf_access *access = &b->memory->accesses[i];
        if (is_named(b, access->node) && (access->write || !write_only) &&
            uf_ranges_meet(b->highlight->bytes, uf_footprint_span(&access->bytes)) &&
            vw_access_time(b->scene, access) > time)
            return access;
    }
    return NULL;
}

static bool explain_pending_transfer(builder *b, const uf_transfer *transfer)
{
    bool source = uf_ranges_meet(transfer->source, b->highlight->bytes);
    double issued = vw_host_time(b->scene, transfer->issued);
    double done = vw_host_time(b->scene, transfer->done);
    const uf_access *access = access_after(b, issued, source);
    if (!(source || uf_ranges_meet(transfer->target, b->highlight->bytes)) || !access ||
        b->memory->actions[access->action].actor != UF_BY_HOST ||
        vw_access_time(b->scene, access) > done)
        return false;
    int32_t value = source ? transfer->source_value : transfer->target_value;
    uf_range range = source ? transfer->source : transfer->target;
    const char *what = transfer->kind == UF_DOWNLOAD ? "download" : "upload";
    set_role(b, value, VW_AFFECTED);
    set_role(b, access->value, access->write ? VW_CAUSE : VW_INVOLVED);
    add_callout(b, VW_PLAIN, top_of(range, issued),
                "The %s of %s is queued here, and the CPU goes on.", what,
                value == UF_NO_VALUE ? "these bytes" : value_name(b, value));
    double time = vw_node_time(b->scene, access->node);
    add_callout(b, VW_HARM, vw_place_in(b->highlight->bytes, time),
                "%s, on the CPU, %s %s while the %s may still be %s it.", op(b, access->node),
                access->write ? uf_arena_printf(&b->explanation->arena, "writes %s over",
                                                value_name(b, access->value))
                              : "reads",
                size(b, b->highlight->bytes.size), what, source ? "reading" : "writing");
    add_callout(b, VW_PLAIN, bottom_of(range, done), "The CPU waits for it only here.");
    add_hazard(b, (vw_span){time - 0.42, access->write ? done : time + 0.42}, b->highlight->bytes,
               access->node);
    return true;
}

static bool explain_race(builder *b)
{
    for (int32_t i = 0; i < b->memory->transfer_count; i++)
        if (b->memory->transfers[i].done > b->memory->transfers[i].issued &&
            explain_pending_transfer(b, &b->memory->transfers[i]))
            return true;
    return false;
}

static bool explain_missing_barrier(builder *b)
{
    const uf_access *first = access_after(b, 0, true), *second = NULL;
    for (const uf_access *a = first; a && !second;) {
        a = access_after(b, vw_access_time(b->scene, a), false);
        second = a && a->action != first->action ? a : NULL;
    }
    if (!second) {
        second = first;
        first = access_after(b, 0, false);
    }
    if (!first || !second || first->action == second->action)
        return false;
    vw_span time = {vw_access_time(b->scene, first), vw_access_time(b->scene, second)};
    set_role(b, second->value, VW_AFFECTED);
    set_role(b, first->value, VW_AFFECTED);
    if (b->memory->values[first->value].state != UF_VALUE_ELIDED)
        add_callout(b, VW_PLAIN, vw_place_in(b->highlight->bytes, time.from), "%s %s these %s.",
                    op(b, first->node), first->write ? "writes" : "reads",
                    size(b, b->highlight->bytes.size));
    add_callout(b, VW_HARM, vw_place_in(b->highlight->bytes, time.to),
                "%s %s those bytes, and no barrier makes it wait.", op(b, second->node),
                second->write ? "writes" : "reads");
    add_hazard(b, time, b->highlight->bytes, second->node);
    arrlast(b->explanation->hazards).rows[0] = &first->bytes;
    arrlast(b->explanation->hazards).rows[1] = &second->bytes;
    return true;
}

static bool explain_elided(builder *b)
{
    for (ptrdiff_t i = 0; i < arrlen(b->scene->flows); i++) {
        const vw_flow *flow = &b->scene->flows[i];
        if (!flow->elided || !is_named(b, flow->tensor))
            continue;
        const uf_tensor *copy = &b->scene->graph->tensors[flow->tensor];
        int32_t source = b->memory->value_of[copy->src[0]],
                target = b->memory->value_of[flow->tensor];
        set_role(b, source, VW_AFFECTED);
        set_role(b, target, VW_CAUSE);
        vw_place beside = vw_place_on(copy, flow->to.time + 0.3);
        const char *writer = op(b, b->memory->values[source].tensor);
        if (b->highlight->finding) {
            add_callout(b, VW_FUSED, beside, "%s writes straight into %s, ahead of the %s.", writer,
                        value_name(b, target), copy->op_name);
            return true;
        }
        vw_place skipped = flow->from;
        skipped.time = vw_node_time(b->scene, flow->tensor);
        add_callout(b, VW_FUSED, skipped,
                    "%s skips this part of %s, which is only there to be copied,", writer,
                    value_name(b, source));
        add_callout(b, VW_FUSED, beside, "and writes it straight into %s.", value_name(b, target));
        add_callout(b, VW_PLAIN, vw_place_on(copy, skipped.time), "So the %s needs no command.",
                    copy->op_name);
        return true;
    }
    return false;
}

static bool explain_blocked(builder *b)
{
    for (ptrdiff_t i = 0; i < arrlen(b->scene->shapes[VW_BLOCKED]); i++) {
        const vw_shape *shape = &b->scene->shapes[VW_BLOCKED][i];
        const uf_overlap *overlap = &b->memory->overlaps[shape->index];
        if (!is_named(b, overlap->first) || !is_named(b, overlap->last))
            continue;
        set_role(b, overlap->earlier, VW_AFFECTED);
        set_role(b, overlap->later, VW_CAUSE);
        b->explanation->emphasis.focus = shape->span;
        add_cannot_fuse(b, vw_place_in(shape->span, shape->time.to - 0.42), overlap->later,
                        overlap->earlier, overlap->bytes.bytes);
        return true;
    }
    return false;
}

static bool explain_fusion(builder *b)
{
    for (ptrdiff_t i = 0; i < arrlen(b->scene->shapes[VW_EXTENSION]); i++) {
        const vw_shape *shape = &b->scene->shapes[VW_EXTENSION][i];
        const uf_value *value = &b->memory->values[shape->index];
        if (value->fused_dies >= b->scene->graph->node_count || !is_named(b, value->fused_dies))
            continue;
        set_role(b, shape->index, VW_AFFECTED);
        add_callout(b, VW_FUSED, vw_place_in(shape->span, shape->time.to),
                    "The kernel needs %s until here, longer than the allocator planned.",
                    value_name(b, shape->index));
        return true;
    }
    return false;
}

static void add_command_callout(builder *b, vw_tone tone, int32_t command, const char *text)
{
    arrput(b->explanation->callouts, ((vw_callout){text, .command = command, .tone = tone}));
    b->explanation->emphasis.bottom_margin = 54;
}

static const char *unwritten_input(builder *b, int32_t node)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const vw_shape *box = vw_tensor_box(b->scene, b->scene->graph->tensors[node].src[slot]);
        if (box && b->memory->values[box->index].state == UF_VALUE_UNWRITTEN)
            return uf_arena_printf(&b->explanation->arena, ", from %s, which nothing wrote",
                                   value_name(b, box->index));
    }
    return "";
}

static bool explain_repeat(builder *b, bool forbidden)
{
    const uf_attribution *attribution = b->memory->attribution;
    uf_arena *arena = &b->explanation->arena;
    for (int32_t i = 0; i < b->memory->step->command_count; i++) {
        const uf_served *served = &attribution->served[i];
        if (served->role != UF_ROLE_REPEAT || !is_named(b, served->node) ||
            served->group == UF_NO_GROUP)
            continue;
        const uf_group *group = &attribution->groups[served->group];
        if (group->main_command != i)
            add_command_callout(b, VW_FUSED, group->main_command,
                                uf_arena_printf(arena, "%s%.48s runs, and does the work of %s%s.",
                                                forbidden ? "But " : "",
                                                vw_command_name(b->memory, group->main_command),
                                                op(b, served->node), group->fused ? " too" : ""));
        add_command_callout(b, VW_HARM, i,
                            uf_arena_printf(arena, "Then %.48s does %s again%s.",
                                            vw_command_name(b->memory, i), op(b, served->node),
                                            unwritten_input(b, served->node)));
        return true;
    }
    return false;
}

// For a finding whose cause uf_memory does not show.
static void explain_location(builder *b, vw_span time)
{
    const uf_finding *finding = b->highlight->finding;
    if (!finding || !time.to)
        return;
    vw_column last = b->scene->columns[(int32_t)time.to - 1];
    const vw_shape *box = last.host ? NULL : vw_tensor_box(b->scene, last.node);
    uf_range bytes = b->highlight->bytes.size || !box ? b->highlight->bytes : box->span;
    if (!bytes.size)
        return;
    vw_place at = vw_place_in(bytes, time.to - 0.5);
    arrput(b->explanation->emphasis.primary, bytes);
    if (box && uf_ranges_meet(box->span, bytes))
        set_role(b, box->index, VW_CAUSE);
    if (finding->error > 0) {
        add_callout(b, VW_HARM, at, "This result is off by an NMSE of %.2g.", finding->error);
    } else if (b->highlight->bytes.size) {
        add_callout(b, VW_HARM, at, "The finding is about these %s.", size(b, bytes.size));
        add_hazard(b, (vw_span){time.to - 0.92, time.to - 0.08}, bytes, UF_NO_TENSOR);
    } else {
        add_callout(b, VW_HARM, at, "The finding is about this node.");
    }
}

// Points at the second user, or at the tensor that the reason names.
static bool explain_miss(builder *b)
{
    const uf_miss *miss = b->highlight->miss;
    if (!miss)
        return false;
    int32_t tensor = miss->other != UF_NO_TENSOR    ? miss->other
                     : miss->tensor != UF_NO_TENSOR ? miss->tensor
                                                    : miss->nodes[0];
    const vw_shape *box = vw_tensor_box(b->scene, tensor);
    if (!box)
        return true;
    int32_t node = tensor < b->scene->graph->node_count ? tensor : miss->nodes[0];
    set_role(b, box->index, VW_CAUSE);
    add_callout(b, VW_WARNING, vw_place_in(box->span, vw_node_time(b->scene, node)),
                "Not fused; %s.", uf_miss_heading(miss));
    return true;
}

static void explain_highlight(builder *b)
{
    const uf_finding *finding = b->highlight->finding;
    bool explained = explain_miss(b) || (explain_elided(b) && !finding);
    if (!finding)
        explained = explained || explain_blocked(b) || explain_fusion(b);
    else if (finding->kind == UF_HOST_RACE)
        explained = explain_race(b);
    else if (finding->kind == UF_MISSING_BARRIER)
        explained = explain_missing_barrier(b);
    else if (finding->kind == UF_DOUBLE_RUN)
        explained = explain_repeat(b, explain_blocked(b) || explain_hazard(b));
    else
        explained = explain_hazard(b);
    if (!explained)
        explain_location(b, vw_highlight_time(b->scene, b->highlight));
}

static void add_tensor(builder *b, int32_t index)
{
    const uf_graph *graph = b->scene->graph;
    const uf_tensor *tensor = &graph->tensors[index];
    const vw_shape *box = vw_tensor_box(b->scene, index);
    b->named[index] = true;
    b->explanation->roles[index] = (uint8_t)UF_MAX(b->explanation->roles[index], VW_INVOLVED);
    if (box) {
        set_role(b, box->index, VW_INVOLVED);
        arrput(b->explanation->emphasis.ranges, box->span);
    }
    if (index >= graph->node_count)
        return;
    emphasise_column(b, vw_node_time(b->scene, index));
    if (b->highlight->finding && b->highlight->finding->kind == UF_REORDER)
        emphasise_column(b, vw_node_time(b->scene, b->memory->program_position[index]));
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (tensor->src[slot] != UF_NO_TENSOR)
            set_role(b, b->memory->value_of[tensor->src[slot]], VW_INVOLVED);
}

static void fit_window(vw_emphasis *emphasis, double columns)
{
    if (!arrlen(emphasis->columns))
        return;
    vw_span span = {columns, 0};
    for (ptrdiff_t i = 0; i < arrlen(emphasis->columns); i++)
        span = (vw_span){UF_MIN(span.from, emphasis->columns[i]),
                         UF_MAX(span.to, emphasis->columns[i] + 1)};
    emphasis->window = (vw_span){UF_MAX(span.from - 3, 0), UF_MIN(span.to + 3, columns)};
}

void vw_explain(vw_explanation *explanation, const vw_scene *scene, const vw_highlight *highlight)
{
    enum { MOST_TENSORS = 256 };
    vw_explanation_free(explanation);
    int32_t count = scene->graph->tensor_count;
    explanation->roles = UF_NEW(&explanation->arena, uint8_t, count);
    if (!highlight)
        return;
    builder b = {explanation, scene, scene->memory, highlight,
                 UF_NEW(&explanation->arena, bool, count)};
    for (int32_t i = 0; i < UF_MIN(highlight->tensor_count, MOST_TENSORS); i++)
        if (highlight->tensors[i] >= 0 && highlight->tensors[i] < count)
            add_tensor(&b, highlight->tensors[i]);
    explanation->emphasis.focus = highlight->bytes;
    explain_highlight(&b);
    fit_window(&explanation->emphasis, (double)arrlen(scene->columns));
}

void vw_explanation_free(vw_explanation *explanation)
{
    arrfree(explanation->emphasis.columns);
    arrfree(explanation->emphasis.ranges);
    arrfree(explanation->emphasis.primary);
    arrfree(explanation->emphasis.callout_buffers);
    arrfree(explanation->callouts);
    arrfree(explanation->hazards);
    uf_arena_free(&explanation->arena);
    *explanation = (vw_explanation){0};
}

#include "core/check/context.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/report/next.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_STEP_FINDINGS = 400, MAX_NOTES = 40, MAX_NAMED_VIEWS = 64 };

bool uf_has_room(uf_check_context *ctx)
{
    return arrlen(ctx->found.findings) < MAX_STEP_FINDINGS;
}

static void name_tensor(uf_check_context *ctx, uf_finding *finding, const uf_graph *graph,
                        int32_t tensor)
{
    size_t at = arrlenu(finding->nodes);
    while (at > 0 && finding->nodes[at - 1].index > tensor)
        at--;
    if (at > 0 && finding->nodes[at - 1].index == tensor)
        return;
    uf_finding_node(&ctx->found, finding, graph, tensor);
    uf_named_node node = arrpop(finding->nodes);
    arrins(finding->nodes, at, node);
}

static void name_action(uf_check_context *ctx, uf_finding *finding, const uf_memory *memory,
                        int32_t action)
{
    const uf_graph *graph = memory->step->graph;
    const uf_action *a = &memory->actions[action];
    for (int32_t k = 0; k < a->node_count; k++)
        if (k < MAX_NAMED_VIEWS || uf_does_work(&graph->tensors[a->nodes[k]]))
            name_tensor(ctx, finding, graph, a->nodes[k]);
    for (int32_t i = 0; a->actor == UF_BY_TRANSFER && i < a->access_count; i++)
        name_tensor(ctx, finding, graph, memory->accesses[a->first_access + i].tensor);
}

void uf_name_tensor(uf_check_context *ctx, uf_finding *finding, int32_t tensor)
{
    name_tensor(ctx, finding, ctx->graph, tensor);
}

void uf_name_action(uf_check_context *ctx, uf_finding *finding, int32_t action)
{
    if (action != UF_NO_INDEX)
        name_action(ctx, finding, ctx->memory, action);
}

uf_finding *uf_add_finding(uf_check_context *ctx, uf_kind kind, uf_involved actions, uf_range bytes,
                           const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = uf_arena_vprintf(ctx->arena, format, args);
    va_end(args);
    uf_finding *finding = uf_report_add(&ctx->found, kind, ctx->step->number, "%s", message);
    arrput(ctx->involved, actions);
    finding->bytes = bytes;
    uf_name_action(ctx, finding, actions.cause);
    const uf_memory *memory = ctx->memory;
    int32_t group =
        actions.cause == UF_NO_INDEX ? UF_NO_GROUP : memory->actions[actions.cause].group;
    if (group != UF_NO_GROUP)
        finding->kernel = uf_kernel_name(memory, memory->attribution->groups[group].main_command);
    return finding;
}

void uf_add_layout(uf_check_context *ctx, uf_finding *finding, int32_t tensor)
{
    uf_finding_evidence(&ctx->found, finding, "%s",
                        uf_describe_layout(ctx->arena, ctx->memory->catalog, ctx->graph, tensor));
}

static const char *trace_of(const uf_check_context *ctx)
{
    const char *path = ctx->memory->catalog->path;
    return path && *path ? path : "TRACE";
}

static void suggest(uf_check_context *ctx, uf_finding *finding, const char *verb,
                    const char *option)
{
    finding->next =
        uf_next_command(ctx->arena, verb, trace_of(ctx),
                        uf_arena_printf(ctx->arena, "%s %" PRIu64, option, finding->graph));
}

void uf_suggest_dump(uf_check_context *ctx, uf_finding *finding)
{
    suggest(ctx, finding, "dump", "--graph");
}

void uf_suggest_picture(uf_check_context *ctx, uf_finding *finding)
{
    finding->next = uf_next_picture(ctx->arena, trace_of(ctx), finding->graph);
}

// A build is never suggested: the one that a trace names is a stranger's word.
void uf_suggest_replay(uf_check_context *ctx, uf_finding *finding)
{
    const uf_catalog *catalog = ctx->memory->catalog;
    bool runs = catalog->header.data != UF_DATA_NONE && catalog->device_count > 0;
    for (uint32_t i = 0; runs && i < catalog->model_count; i++)
        runs = uf_is_file(catalog->models[i].path);
    if (runs)
        suggest(ctx, finding, "replay", "--graphs");
    else
        uf_suggest_picture(ctx, finding);
}

// The note, or NULL if it was left out.
static UF_PRINTF(4, 0) const char *add_note(uf_check_context *ctx, const char *topic,
                                            const char *subject, const char *format, va_list args)
{
    uint64_t key = uf_hash_more(uf_hash(topic, strlen(topic)), subject, strlen(subject));
    if (hmlen(*ctx->topics) > MAX_NOTES || hmget(*ctx->topics, key))
        return NULL;
    hmput(*ctx->topics, key, true);
    const char *note = hmlen(*ctx->topics) > MAX_NOTES ? "further notes are left out"
                                                       : uf_arena_vprintf(ctx->arena, format, args);
    uf_report_note(ctx->notes, "%s", note);
    return note;
}

void uf_note_once(uf_check_context *ctx, const char *topic, const char *subject, const char *format,
                  ...)
{
    va_list args;
    va_start(args, format);
    add_note(ctx, topic, subject, format, args);
    va_end(args);
}

void uf_gap_once(uf_check_context *ctx, uf_gap_kind kind, const char *topic, const char *subject,
                 const char *format, ...)
{
    va_list args;
    va_start(args, format);
    // However many notes there are, the first reason for doubt is given.
    const char *note = kind == UF_GAP_LIMIT          ? add_note(ctx, topic, subject, format, args)
                       : uf_report_doubt(ctx->notes) ? NULL
                                                     : uf_arena_vprintf(ctx->arena, format, args);
    va_end(args);
    if (note)
        uf_report_unexamined(ctx->notes, kind, "%s", note);
}

static void note_possible(uf_check_context *ctx, uf_kind kind, const char *who,
                          uf_common_bytes bytes)
{
    uf_note_once(ctx, "possible", uf_kind_name(kind),
                 "possible %s, first in graph %" PRIu64
                 ": %s; they may overlap within %s of %s, but %s",
                 uf_kind_name(kind), ctx->step->number, who, uf_describe_bytes(ctx->arena, bytes),
                 uf_describe_buffer(ctx->arena, ctx->memory->catalog, bytes.span.buffer),
                 bytes.estimated ? "their strides are too complex to tell"
                                 : "that depends on row indices that the trace does not hold");
}

bool uf_hazard_holds(uf_check_context *ctx, const uf_hazard *hazard, uf_kind kind,
                     uf_common_bytes *bytes)
{
    const uf_memory *memory = ctx->memory;
    const uf_access *cause = &memory->accesses[hazard->cause];
    const uf_access *victim = &memory->accesses[hazard->victim];
    *bytes = hazard->bytes;
    if (hazard->unknown_op) {
        if (ctx->new_model)
            uf_note_once(ctx, "unknown alias", ctx->graph->tensors[victim->node].op_name,
                         "possible %s, first in graph %" PRIu64
                         ": %s writes over its source %s at %s, "
                         "and unfuse does not know whether that op can run in place",
                         uf_kind_name(kind), ctx->step->number,
                         uf_describe_action(ctx->arena, memory, cause->action),
                         uf_describe_tensor(ctx->arena, ctx->graph, victim->tensor),
                         uf_describe_bytes(ctx->arena, *bytes));
        return false;
    }
    ctx->depends_on_data = true;
    uf_indices indices = {memory, ctx->step, ctx->trace, &ctx->budget};
    uf_certainty certainty = uf_resolve_overlap(&indices, (uf_access_bytes){&cause->bytes, cause},
                                                (uf_access_bytes){&victim->bytes, victim}, bytes);
    if (certainty == UF_POSSIBLE)
        note_possible(ctx, kind,
                      uf_arena_printf(ctx->arena, "%s comes before %s",
                                      uf_describe_action(ctx->arena, memory, cause->action),
                                      uf_describe_action(ctx->arena, memory, victim->action)),
                      *bytes);
    return certainty == UF_CERTAIN && uf_has_room(ctx);
}

// Where the side's tensor lies, or "".
static const char *describe_location(uf_check_context *ctx, const uf_race_side *side)
{
    const uf_memory *memory = side->memory;
    int32_t access = side->touch->access;
    return access == UF_NO_INDEX
               ? ""
               : uf_describe_layout(ctx->arena, ctx->memory->catalog, memory->step->graph,
                                    memory->accesses[access].tensor);
}

// A program that clears a whole cache has given up its contents. llama.cpp does so after its
// warm-up without waiting, and masks or rewrites every byte before it is used again.
static bool discards_cache(const uf_check_context *ctx, const uf_touch *touch)
{
    const uf_memory *memory = ctx->memory;
    if (touch->action == UF_NO_INDEX || memory->actions[touch->action].actor != UF_BY_TRANSFER)
        return false;
    const uf_event *event = &ctx->step->events[memory->actions[touch->action].event];
    const uf_buffer *buffer = uf_find_buffer(memory->catalog, event->range.buffer);
    return event->kind == UF_EVENT_WRITE && !*event->name && buffer &&
           buffer->usage == UF_USAGE_ANY && event->range.size == buffer->size;
}

// Whatever precedes a graph is in that graph's step, so this is a program that is exiting.
static bool frees_at_exit(uf_check_context *ctx, const uf_touch *touch)
{
    const uf_event *events = ctx->step->events;
    int32_t e = events[touch->event].kind == UF_EVENT_FREE ? touch->event : 0;
    while (e > 0 && events[e].kind != UF_EVENT_END && --ctx->budget >= 0)
        e--;
    return events[e].kind == UF_EVENT_END;
}

// The tensor of `graph` that corresponds to tensor `index` of an earlier graph, or UF_NO_TENSOR.
static int32_t find_counterpart(const uf_graph *graph, const uf_graph *earlier, int32_t index)
{
    if (graph->hash && graph->hash == earlier->hash)
        return index;
    const uf_tensor *wanted = &earlier->tensors[index];
    for (int32_t i = 0; i < graph->tensor_count && *wanted->name; i++)
        if (graph->tensors[i].op == wanted->op && uf_same_shape(&graph->tensors[i], wanted) &&
            strcmp(graph->tensors[i].name, wanted->name) == 0)
            return i;
    return UF_NO_TENSOR;
}

// A finding can name only nodes of its own graph. So the earlier side of a race is named by its
// counterparts there. If that leaves the finding without nodes, it moves to the earlier graph.
static void name_earlier_graph(uf_check_context *ctx, uf_finding *finding,
                               const uf_race_side *earlier)
{
    const uf_graph *graph = earlier->memory->step->graph;
    if (earlier->touch->action == UF_NO_INDEX)
        return;
    uf_finding side = {0};
    name_action(ctx, &side, earlier->memory, earlier->touch->action);
    size_t count = arrlenu(side.nodes), found = 0;
    while (found < count && (side.nodes[found].index = find_counterpart(
                                 ctx->graph, graph, side.nodes[found].index)) != UF_NO_TENSOR)
        found++;
    for (size_t i = 0; found == count && i < count; i++)
        uf_name_tensor(ctx, finding, side.nodes[i].index);
    arrfree(side.nodes);
    if (arrlen(finding->nodes) == 0) {
        finding->graph = earlier->graph;
        name_action(ctx, finding, earlier->memory, earlier->touch->action);
    }
}

uf_finding *uf_add_race(uf_check_context *ctx, uf_kind kind, const uf_race *race,
                        const char *missing)
{
    if (!uf_has_room(ctx))
        return NULL;
    const char *later = uf_describe_race_side(ctx->arena, &race->later, ctx->step->number);
    const char *earlier = uf_describe_race_side(ctx->arena, &race->earlier, ctx->step->number);
    if (discards_cache(ctx, race->later.touch)) {
        uf_note_once(
            ctx, "clear", "",
            "possible %s, first in graph %" PRIu64 ": %s is cleared while %s it; that does "
            "harm only if the program relies on the zeros",
            uf_kind_name(kind), ctx->step->number,
            uf_describe_buffer(ctx->arena, ctx->memory->catalog, race->bytes.span.buffer), earlier);
        return NULL;
    }
    if (frees_at_exit(ctx, race->later.touch)) {
        uf_note_once(ctx, "exit", "",
                     "after graph %" PRIu64 ", %s is freed while %s it; no result depends on that",
                     ctx->step->number,
                     uf_describe_buffer(ctx->arena, ctx->memory->catalog, race->bytes.span.buffer),
                     earlier);
        return NULL;
    }
    if (race->certainty != UF_CERTAIN) {
        note_possible(ctx, kind, uf_arena_printf(ctx->arena, "%s and then %s", earlier, later),
                      race->bytes);
        return NULL;
    }
    bool same_step = race->earlier.graph == race->later.graph;
    uf_involved actions = {race->later.touch->action,
                           same_step ? race->earlier.touch->action : UF_NO_INDEX};
    const char *cause = uf_arena_printf(
        ctx->arena, "%s %s of %s, which %s, with %s", later,
        uf_describe_bytes(ctx->arena, race->bytes),
        uf_describe_buffer(ctx->arena, ctx->memory->catalog, race->bytes.span.buffer), earlier,
        missing);
    uf_finding *finding = uf_add_finding(ctx, kind, actions, race->bytes.span, "%s", cause);
    finding->cause = cause;
    uf_name_action(ctx, finding, actions.victim);
    if (!same_step)
        name_earlier_graph(ctx, finding, &race->earlier);
    const char *first = describe_location(ctx, &race->earlier),
               *second = describe_location(ctx, &race->later);
    if (*first)
        uf_finding_evidence(&ctx->found, finding, "%s", first);
    if (*second && strcmp(first, second) != 0)
        uf_finding_evidence(&ctx->found, finding, "%s", second);
    return finding;
}

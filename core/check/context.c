#include "core/check/context.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_STEP_FINDINGS = 400, MAX_NOTES = 40, MAX_NAMED_VIEWS = 64 };

bool uf_has_room(uf_check_context *inquiry)
{
    return arrlen(inquiry->found.findings) < MAX_STEP_FINDINGS;
}

static void name_tensor(uf_check_context *inquiry, uf_finding *finding, const uf_graph *graph,
                        int32_t tensor)
{
    size_t at = arrlenu(finding->nodes);
    while (at > 0 && finding->nodes[at - 1].index > tensor)
        at--;
    if (at > 0 && finding->nodes[at - 1].index == tensor)
        return;
    uf_finding_node(&inquiry->found, finding, graph, tensor);
    uf_named_node node = arrpop(finding->nodes);
    arrins(finding->nodes, at, node);
}

static void name_action(uf_check_context *inquiry, uf_finding *finding, const uf_memory *memory,
                        int32_t action)
{
    const uf_graph *graph = memory->step->graph;
    const uf_action *a = &memory->actions[action];
    for (int32_t k = 0; k < a->node_count; k++)
        if (k < MAX_NAMED_VIEWS || uf_does_work(&graph->tensors[a->nodes[k]]))
            name_tensor(inquiry, finding, graph, a->nodes[k]);
    for (int32_t i = 0; a->actor == UF_BY_TRANSFER && i < a->access_count; i++)
        name_tensor(inquiry, finding, graph, memory->accesses[a->first_access + i].tensor);
}

void uf_name_tensor(uf_check_context *inquiry, uf_finding *finding, int32_t tensor)
{
    name_tensor(inquiry, finding, inquiry->graph, tensor);
}

void uf_name_action(uf_check_context *inquiry, uf_finding *finding, int32_t action)
{
    if (action != UF_NO_INDEX)
        name_action(inquiry, finding, inquiry->memory, action);
}

uf_finding *uf_accuse(uf_check_context *inquiry, uf_kind kind, uf_blame blame, uf_range bytes,
                      const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = uf_arena_vprintf(&inquiry->found.arena, format, args);
    va_end(args);
    uf_finding *finding =
        uf_report_add(&inquiry->found, kind, inquiry->step->number, "%s", message);
    arrput(inquiry->blames, blame);
    finding->bytes = bytes;
    uf_name_action(inquiry, finding, blame.culprit);
    const uf_memory *memory = inquiry->memory;
    int32_t group =
        blame.culprit == UF_NO_INDEX ? UF_NO_GROUP : memory->actions[blame.culprit].group;
    if (group != UF_NO_GROUP)
        finding->kernel = uf_kernel_name(memory, memory->attribution->groups[group].main_command);
    return finding;
}

void uf_advise(uf_check_context *inquiry, uf_finding *finding, const char *verb,
               const char *options)
{
    const char *path = inquiry->memory->catalog->path;
    uf_arena *arena = &inquiry->found.arena;
    path = uf_text_clean(arena, uf_text_shell(arena, path && *path ? path : "TRACE"));
    finding->next = uf_say(inquiry, "unfuse %s %s%s%s", verb, path, *options ? " " : "", options);
}

void uf_advise_dump(uf_check_context *inquiry, uf_finding *finding)
{
    uf_advise(inquiry, finding, "dump", uf_say(inquiry, "--graph %" PRIu64, inquiry->step->number));
}

void uf_remark(uf_check_context *inquiry, const char *topic, const char *subject,
               const char *format, ...)
{
    uint64_t key = uf_hash_more(uf_hash(topic, strlen(topic)), subject, strlen(subject));
    if (hmlen(*inquiry->topics) > MAX_NOTES || hmget(*inquiry->topics, key))
        return;
    hmput(*inquiry->topics, key, true);
    va_list args;
    va_start(args, format);
    const char *note = uf_arena_vprintf(&inquiry->found.arena, format, args);
    va_end(args);
    uf_report_note(inquiry->notes, "%s",
                   hmlen(*inquiry->topics) > MAX_NOTES ? "further notes are left out" : note);
}

static void remark_possible(uf_check_context *inquiry, uf_kind kind, const char *who,
                            uf_common_bytes bytes)
{
    uf_remark(inquiry, "possible", uf_kind_name(kind),
              "possible %s, first in graph %" PRIu64 ": %s; they may meet within %s of %s, but %s",
              uf_kind_name(kind), inquiry->step->number, who, uf_say_bytes(inquiry, bytes),
              uf_say_buffer(inquiry, bytes.span.buffer),
              bytes.estimated ? "their strides are too intricate to tell"
                              : "that depends on row indices that are not at hand");
}

bool uf_breach_holds(uf_check_context *inquiry, const uf_breach *breach, uf_kind kind,
                     uf_common_bytes *bytes)
{
    const uf_memory *memory = inquiry->memory;
    const uf_access *cause = &memory->accesses[breach->cause];
    const uf_access *victim = &memory->accesses[breach->victim];
    *bytes = breach->bytes;
    if (breach->unknown_op) {
        if (inquiry->first_sight)
            uf_remark(inquiry, "unknown alias", inquiry->graph->tensors[victim->node].op_name,
                      "possible %s, first in graph %" PRIu64
                      ": %s writes over its source %s at %s, "
                      "and it is unknown whether its op can bear that",
                      uf_kind_name(kind), inquiry->step->number,
                      uf_say_action(inquiry, memory, cause->action),
                      uf_say_tensor(inquiry, inquiry->graph, victim->tensor),
                      uf_say_bytes(inquiry, *bytes));
        return false;
    }
    inquiry->doubted = true;
    uf_indices indices = {memory, inquiry->step, inquiry->trace, &inquiry->budget};
    uf_certainty certainty = uf_settle(&indices, (uf_side){&cause->bytes, cause},
                                       (uf_side){&victim->bytes, victim}, bytes);
    if (certainty == UF_POSSIBLE)
        remark_possible(inquiry, kind,
                        uf_say(inquiry, "%s comes before %s",
                               uf_say_action(inquiry, memory, cause->action),
                               uf_say_action(inquiry, memory, victim->action)),
                        *bytes);
    return certainty == UF_CERTAIN && uf_has_room(inquiry);
}

// Where the party's tensor lies, or "".
static const char *say_place(uf_check_context *inquiry, const uf_party *party)
{
    const uf_memory *memory = party->memory;
    int32_t access = party->touch->access;
    return access == UF_NO_INDEX
               ? ""
               : uf_say_layout(inquiry, memory->step->graph, memory->accesses[access].tensor);
}

// A program that clears a whole cache has given up its contents. llama.cpp does so after its
// warm-up without waiting, and masks or rewrites every byte before it counts again.
static bool discards_cache(const uf_check_context *inquiry, const uf_touch *touch)
{
    const uf_memory *memory = inquiry->memory;
    if (touch->action == UF_NO_INDEX || memory->actions[touch->action].actor != UF_BY_TRANSFER)
        return false;
    const uf_event *event = &inquiry->step->events[memory->actions[touch->action].event];
    const uf_buffer *buffer = uf_find_buffer(memory->catalog, event->range.buffer);
    return event->kind == UF_EVENT_WRITE && !*event->name && buffer &&
           buffer->usage == UF_USAGE_ANY && event->range.size == buffer->size;
}

// Whatever precedes a graph is in that graph's step, so this is a program on its way out.
static bool frees_at_exit(uf_check_context *inquiry, const uf_touch *touch)
{
    const uf_event *events = inquiry->step->events;
    int32_t e = events[touch->event].kind == UF_EVENT_FREE ? touch->event : 0;
    while (e > 0 && events[e].kind != UF_EVENT_END && --inquiry->budget >= 0)
        e--;
    return events[e].kind == UF_EVENT_END;
}

// The tensor of the present graph that does again what one of an earlier graph did, or none.
static int32_t find_again(const uf_graph *graph, const uf_graph *earlier, int32_t index)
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

// A finding's nodes are those of its graph. So the earlier side is named if that has them again, or
// if the later side has no tensor in its own: the finding then moves back.
static void name_earlier_graph(uf_check_context *inquiry, uf_finding *finding,
                               const uf_party *earlier)
{
    const uf_graph *graph = earlier->memory->step->graph;
    if (earlier->touch->action == UF_NO_INDEX)
        return;
    uf_finding side = {0};
    name_action(inquiry, &side, earlier->memory, earlier->touch->action);
    size_t count = arrlenu(side.nodes), found = 0;
    while (found < count && (side.nodes[found].index = find_again(
                                 inquiry->graph, graph, side.nodes[found].index)) != UF_NO_TENSOR)
        found++;
    for (size_t i = 0; found == count && i < count; i++)
        uf_name_tensor(inquiry, finding, side.nodes[i].index);
    arrfree(side.nodes);
    if (arrlen(finding->nodes) == 0) {
        finding->graph = earlier->graph;
        name_action(inquiry, finding, earlier->memory, earlier->touch->action);
    }
}

uf_finding *uf_accuse_race(uf_check_context *inquiry, uf_kind kind, const uf_race *race,
                           const char *lacking)
{
    if (!uf_has_room(inquiry))
        return NULL;
    const char *later = uf_say_party(inquiry, &race->later);
    const char *earlier = uf_say_party(inquiry, &race->earlier);
    if (discards_cache(inquiry, race->later.touch)) {
        uf_remark(inquiry, "clear", "",
                  "possible %s, first in graph %" PRIu64 ": %s is cleared while %s it; that does "
                  "harm only if the program relies on the zeros",
                  uf_kind_name(kind), inquiry->step->number,
                  uf_say_buffer(inquiry, race->bytes.span.buffer), earlier);
        return NULL;
    }
    if (frees_at_exit(inquiry, race->later.touch)) {
        uf_remark(inquiry, "exit", "",
                  "after graph %" PRIu64 ", %s is freed while %s it; no result depends on that",
                  inquiry->step->number, uf_say_buffer(inquiry, race->bytes.span.buffer), earlier);
        return NULL;
    }
    if (race->certainty != UF_CERTAIN) {
        remark_possible(inquiry, kind, uf_say(inquiry, "%s and then %s", earlier, later),
                        race->bytes);
        return NULL;
    }
    bool same_step = race->earlier.graph == race->later.graph;
    uf_blame blame = {race->later.touch->action,
                      same_step ? race->earlier.touch->action : UF_NO_INDEX};
    const char *cause =
        uf_say(inquiry, "%s %s of %s, which %s, with %s", later, uf_say_bytes(inquiry, race->bytes),
               uf_say_buffer(inquiry, race->bytes.span.buffer), earlier, lacking);
    uf_finding *finding = uf_accuse(inquiry, kind, blame, race->bytes.span, "%s", cause);
    finding->cause = cause;
    uf_name_action(inquiry, finding, blame.victim);
    if (!same_step)
        name_earlier_graph(inquiry, finding, &race->earlier);
    const char *first = say_place(inquiry, &race->earlier),
               *second = say_place(inquiry, &race->later);
    if (*first)
        uf_finding_evidence(&inquiry->found, finding, "%s", first);
    if (*second && strcmp(first, second) != 0)
        uf_finding_evidence(&inquiry->found, finding, "%s", second);
    return finding;
}

#include "core/base/containers.h"
#include "core/base/text.h"
#include "viewer/scene/callouts.h"
#include "viewer/scene/query.h"

#include <math.h>
#include <string.h>

bool vw_has_name(const uf_tensor *tensor)
{
    return *tensor->name && *tensor->name != ' ' && !uf_starts_with(tensor->name, "node_");
}

const char *vw_short_name(uf_arena *arena, const uf_graph *graph, int32_t index)
{
    enum { LONGEST = 32 };
    const uf_tensor *tensor = &graph->tensors[index];
    if (!vw_has_name(tensor))
        return uf_arena_printf(arena, "%.*s %d", LONGEST,
                               index < graph->node_count ? tensor->op_name : "leaf", index);
    // ggml appends " (view)", " (reshaped)" and " (copy of ...)".
    const char *remark = strstr(tensor->name, " (");
    size_t whole = remark ? (size_t)(remark - tensor->name) : strlen(tensor->name);
    size_t length = UF_MIN(whole, LONGEST);
    while (length && (tensor->name[length] & 0xc0) == 0x80)
        length--;
    return uf_arena_printf(arena, "'%.*s%s'", (int)length, tensor->name, length < whole ? "…" : "");
}

// "MUL_MAT+ADD", or "8 ADDs". Releases the stb_ds array.
static const char *join_ops(uf_arena *arena, const char **ops)
{
    enum { MOST_PARTS = 16 };
    const char *text = "";
    for (size_t i = 0, run, parts = 0; i < arrlenu(ops) && parts++ < MOST_PARTS; i += run) {
        for (run = 1; i + run < arrlenu(ops) && !strcmp(ops[i], ops[i + run]);)
            run++;
        run = run < 3 ? 1 : run;
        text = run > 1 ? uf_arena_printf(arena, "%s%s%zu %ss", text, i ? "+" : "", run, ops[i])
                       : uf_arena_printf(arena, "%s%s%s", text, i ? "+" : "", ops[i]);
    }
    arrfree(ops);
    return text;
}

vw_topic vw_topic_of_finding(uf_arena *arena, const uf_finding *finding)
{
    int32_t count = (int32_t)arrlen(finding->nodes), *tensors = UF_NEW(arena, int32_t, count);
    const char **ops = NULL;
    for (int32_t i = 0; i < count; i++) {
        tensors[i] = finding->nodes[i].index;
        if (strcmp(finding->nodes[i].op, "NONE") != 0)
            arrput(ops, finding->nodes[i].op);
    }
    return (vw_topic){finding,
                      uf_kind_name(finding->kind),
                      join_ops(arena, ops),
                      finding->message,
                      finding->graph,
                      tensors,
                      count,
                      finding->bytes,
                      VW_HARM,
                      false};
}

vw_span vw_topic_time(const vw_scene *scene, const vw_topic *topic)
{
    vw_span time = {0, 0};
    for (int32_t i = 0; i < topic->tensor_count; i++) {
        if (topic->tensors[i] < 0 || topic->tensors[i] >= scene->graph->node_count)
            continue;
        double column = scene->node_column[topic->tensors[i]];
        time = (vw_span){time.to ? UF_MIN(time.from, column) : column, UF_MAX(time.to, column + 1)};
    }
    if (time.to || (!topic->tensor_count && !topic->bytes.size))
        return time;
    int32_t leaf = topic->tensor_count ? topic->tensors[0] : UF_NO_TENSOR;
    const vw_shape *box =
        leaf >= 0 && leaf < scene->graph->tensor_count ? vw_tensor_box(scene, leaf) : NULL;
    double column = box ? floor(box->time.from) : 0;
    return (vw_span){column, column + 1};
}

static const char *times(uf_arena *arena, const char *subject, int32_t count)
{
    return count > 1 ? uf_arena_printf(arena, "%d × %s", count, subject) : subject;
}

static void add_elided(uf_arena *arena, const vw_scene *scene, vw_topic **topics)
{
    const uf_attribution *attribution = scene->memory->attribution;
    const uf_group *first = NULL;
    int32_t count = 0;
    for (int32_t i = attribution->group_count - 1; i >= 0; i--) {
        if (attribution->groups[i].elided_copy != UF_NO_TENSOR) {
            first = &attribution->groups[i];
            count++;
        }
    }
    if (!first)
        return;
    const uf_graph *graph = scene->graph;
    const uf_tensor *copy = &graph->tensors[first->elided_copy];
    int32_t writer = copy->src[0] == UF_NO_TENSOR ? first->nodes[0] : uf_owner(graph, copy->src[0]);
    const char *sentence =
        uf_arena_printf(arena, "%s writes %s straight into %s, so %s gets no command.",
                        uf_tensor_label(arena, graph, writer),
                        uf_text_size(arena, uf_elements(copy) / copy->type.block * copy->type.size),
                        vw_short_name(arena, graph, uf_owner(graph, first->elided_copy)),
                        uf_tensor_label(arena, graph, first->elided_copy));
    arrput(*topics,
           ((vw_topic){NULL, "elided copy", times(arena, graph->tensors[writer].op_name, count),
                       sentence, scene->memory->step->number, first->nodes, first->node_count,
                       uf_tensor_range(copy), VW_FUSED, true}));
}

static vw_topic blocked_topic(uf_arena *arena, const vw_scene *scene, const uf_blocked *blocked,
                              int32_t count)
{
    int32_t *nodes = UF_NEW(arena, int32_t, blocked->count);
    for (int32_t i = 0; i < blocked->count; i++)
        nodes[i] = blocked->first + i;
    const char *sentence = uf_arena_printf(
        arena, "%s was held back at node %d, because its output %s lies on %s of its input %s.",
        blocked->name, blocked->first, vw_short_name(arena, scene->graph, blocked->output),
        uf_text_size(arena, blocked->bytes.size),
        vw_short_name(arena, scene->graph, blocked->source));
    return (vw_topic){NULL,
                      "blocked fusion",
                      times(arena, blocked->name, count),
                      sentence,
                      scene->memory->step->number,
                      nodes,
                      blocked->count,
                      blocked->bytes,
                      VW_WARNING,
                      false};
}

// Counts the things of one name, and remembers the first. An stb_ds map of strings.
typedef struct kind {
    char *key;
    int32_t first, count;
} kind;

static void tally(kind **kinds, const char *name, int32_t index)
{
    if (!*kinds || shgeti(*kinds, name) < 0)
        shputs(*kinds, ((kind){(char *)name, index, 0}));
    shgetp(*kinds, name)->count++;
}

static const char *ops_of(uf_arena *arena, const uf_graph *graph, const uf_group *group)
{
    const char **ops = NULL;
    for (int32_t i = 0; i < group->node_count; i++)
        if (uf_does_work(&graph->tensors[group->nodes[i]]))
            arrput(ops, graph->tensors[group->nodes[i]].op_name);
    return join_ops(arena, ops);
}

static vw_topic fusion_topic(uf_arena *arena, const vw_scene *scene, const kind *fusion)
{
    const uf_group *group = &scene->memory->attribution->groups[fusion->first];
    return (vw_topic){.tag = "fusion",
                      .subject = times(arena, fusion->key, fusion->count),
                      .sentence = uf_arena_printf(
                          arena, "%s (nodes %d to %d) runs as one kernel, %s.", fusion->key,
                          group->nodes[0], group->nodes[group->node_count - 1],
                          vw_command_name(scene->memory, group->main_command)),
                      .graph = scene->memory->step->number,
                      .tensors = group->nodes,
                      .tensor_count = group->node_count,
                      .tone = VW_FUSED};
}

void vw_add_sights(uf_arena *arena, const vw_scene *scene, vw_topic **topics)
{
    const uf_attribution *attribution = scene->memory->attribution;
    kind *blocked = NULL, *fused = NULL;
    add_elided(arena, scene, topics);
    for (int32_t i = 0; i < attribution->blocked_count; i++)
        tally(&blocked, attribution->blocked[i].name, i);
    for (ptrdiff_t i = 0; i < shlen(blocked); i++)
        arrput(*topics, blocked_topic(arena, scene, &attribution->blocked[blocked[i].first],
                                      blocked[i].count));
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused && attribution->groups[i].elided_copy == UF_NO_TENSOR)
            tally(&fused, ops_of(arena, scene->graph, &attribution->groups[i]), i);
    for (ptrdiff_t i = 0; i < shlen(fused); i++)
        arrput(*topics, fusion_topic(arena, scene, &fused[i]));
    shfree(blocked);
    shfree(fused);
}

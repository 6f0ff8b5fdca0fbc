#include "viewer/scene/highlight.h"

#include "core/base/containers.h"
#include "core/base/text.h"
#include "viewer/scene/query.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Adds an op to "MUL_MAT+ADD". No fusion is as long as the limit, but a finding may be.
static const char *append_op(uf_arena *arena, const char *ops, const char *separator,
                             const char *op)
{
    enum { LONGEST = 256 };
    return strlen(ops) > LONGEST ? ops : uf_text_append(arena, ops, separator, op);
}

static const char *ops_of(uf_arena *arena, const uf_graph *graph, const int32_t *nodes,
                          int32_t count)
{
    const char *ops = "";
    for (int32_t i = 0; i < count; i++)
        if (uf_does_work(&graph->tensors[nodes[i]]))
            ops = append_op(arena, ops, "+", graph->tensors[nodes[i]].op_name);
    return ops;
}

static int32_t *consecutive(uf_arena *arena, int32_t first, int32_t count)
{
    int32_t *nodes = UF_NEW(arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        nodes[i] = first + i;
    return nodes;
}

const char *vw_ops_of_nodes(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count)
{
    return ops_of(arena, graph, consecutive(arena, first, count), count);
}

vw_highlight vw_highlight_of_finding(uf_arena *arena, const uf_finding *finding)
{
    int32_t count = (int32_t)arrlen(finding->nodes), *tensors = UF_NEW(arena, int32_t, count);
    // The nodes of these findings conflict with each other, and are not one fusion.
    bool conflict = finding->kind == UF_HOST_RACE || finding->kind == UF_REORDER ||
                    finding->kind == UF_MISSING_BARRIER || finding->kind == UF_STALE_READ;
    const char *ops = "", *separator = conflict ? ", " : "+";
    for (int32_t i = 0; i < count; i++) {
        tensors[i] = finding->nodes[i].index;
        if (strcmp(finding->nodes[i].op, "NONE") != 0)
            ops = append_op(arena, ops, separator, finding->nodes[i].op);
    }
    return (vw_highlight){finding,
                          uf_kind_name(finding->kind),
                          ops,
                          finding->message,
                          finding->graph,
                          tensors,
                          count,
                          finding->bytes,
                          VW_HARM,
                          .elided = false};
}

vw_span vw_highlight_time(const vw_scene *scene, const vw_highlight *highlight)
{
    vw_span time = {0, 0};
    for (int32_t i = 0; i < highlight->tensor_count; i++) {
        if (highlight->tensors[i] < 0 || highlight->tensors[i] >= scene->graph->node_count)
            continue;
        double column = scene->node_column[highlight->tensors[i]];
        time = (vw_span){time.to ? UF_MIN(time.from, column) : column, UF_MAX(time.to, column + 1)};
    }
    if (time.to || (!highlight->tensor_count && !highlight->bytes.size))
        return time;
    int32_t leaf = highlight->tensor_count ? highlight->tensors[0] : UF_NO_TENSOR;
    const vw_shape *box =
        leaf >= 0 && leaf < scene->graph->tensor_count ? vw_tensor_box(scene, leaf) : NULL;
    double column = box ? floor(box->time.from) : 0;
    return (vw_span){column, column + 1};
}

// A chain of ops that is too long for the list is given by its ends.
static const char *times(uf_arena *arena, const char *subject, int32_t count)
{
    enum { LONGEST = 34 };
    const char *last = strrchr(subject, '+');
    if (last && strlen(subject) > LONGEST)
        subject =
            uf_arena_printf(arena, "%.*s to %s", (int)strcspn(subject, "+"), subject, last + 1);
    return count > 1 ? uf_arena_printf(arena, "%d × %s", count, subject) : subject;
}

static void add_elided(uf_arena *arena, const vw_scene *scene, vw_highlight **highlights)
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
    arrput(*highlights,
           ((vw_highlight){NULL, "elided copy", times(arena, graph->tensors[writer].op_name, count),
                           sentence, scene->memory->step->number, first->nodes, first->node_count,
                           uf_tensor_range(copy), VW_FUSED, .elided = true}));
}

// How often a fusion occurs, and where first. An stb_ds map of strings.
typedef struct name_count {
    char *key;
    int32_t first, count;
} name_count;

static void tally(name_count **counts, const char *name, int32_t index)
{
    if (!*counts || shgeti(*counts, name) < 0)
        shputs(*counts, ((name_count){(char *)name, index, 0}));
    shgetp(*counts, name)->count++;
}

static vw_highlight blocked_highlight(uf_arena *arena, const vw_scene *scene,
                                      const name_count *fusion)
{
    const uf_blocked *blocked = &scene->memory->attribution->blocked[fusion->first];
    const char *sentence = uf_arena_printf(
        arena, "%s was not fused at node %d, because its output %s overlaps %s of its input %s.",
        fusion->key, blocked->first, vw_short_name(arena, scene->graph, blocked->output),
        uf_text_size(arena, blocked->bytes.size),
        vw_short_name(arena, scene->graph, blocked->source));
    return (vw_highlight){NULL,
                          "blocked fusion",
                          times(arena, fusion->key, fusion->count),
                          sentence,
                          scene->memory->step->number,
                          consecutive(arena, blocked->first, blocked->count),
                          blocked->count,
                          blocked->bytes,
                          VW_WARNING,
                          .elided = false};
}

static void add_missed(uf_arena *arena, const vw_scene *scene, vw_highlight **highlights)
{
    const uf_graph *graph = scene->graph;
    name_count *kinds = NULL;
    for (int32_t i = 0; i < scene->missed.count; i++) {
        const uf_miss *miss = &scene->missed.list[i];
        if (miss->obstacle != UF_OBSTACLE_OVERLAP)
            tally(&kinds,
                  uf_arena_printf(arena, "%s %" PRIx64, uf_miss_ops(arena, graph, miss),
                                  uf_miss_key(graph, miss)),
                  i);
    }
    for (ptrdiff_t i = 0; i < shlen(kinds); i++) {
        const uf_miss *miss = &scene->missed.list[kinds[i].first];
        const char *ops = ops_of(arena, graph, miss->nodes, miss->count);
        vw_highlight highlight = {
            .tag = uf_miss_heading(miss),
            .subject = times(arena, ops, kinds[i].count),
            .sentence =
                uf_arena_printf(arena, "%s was not fused at node %d; %s.", ops, miss->nodes[0],
                                uf_miss_reason(arena, scene->memory->catalog, graph, miss)),
            .graph = scene->memory->step->number,
            .tensors = miss->nodes,
            .tensor_count = miss->count,
            .miss = miss};
        arrput(*highlights, highlight);
    }
    shfree(kinds);
}

static vw_highlight fusion_highlight(uf_arena *arena, const vw_scene *scene,
                                     const name_count *fusion)
{
    const uf_group *group = &scene->memory->attribution->groups[fusion->first];
    return (vw_highlight){.tag = "fusion",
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

void vw_highlight_fusions(uf_arena *arena, const vw_scene *scene, vw_highlight **highlights)
{
    const uf_attribution *attribution = scene->memory->attribution;
    name_count *blocked = NULL, *fused = NULL;
    add_elided(arena, scene, highlights);
    for (int32_t i = 0; i < attribution->blocked_count; i++)
        tally(&blocked,
              vw_ops_of_nodes(arena, scene->graph, attribution->blocked[i].first,
                              attribution->blocked[i].count),
              i);
    for (ptrdiff_t i = 0; i < shlen(blocked); i++)
        arrput(*highlights, blocked_highlight(arena, scene, &blocked[i]));
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused && attribution->groups[i].elided_copy == UF_NO_TENSOR)
            tally(&fused,
                  ops_of(arena, scene->graph, attribution->groups[i].nodes,
                         attribution->groups[i].node_count),
                  i);
    for (ptrdiff_t i = 0; i < shlen(fused); i++)
        arrput(*highlights, fusion_highlight(arena, scene, &fused[i]));
    add_missed(arena, scene, highlights);
    shfree(blocked);
    shfree(fused);
}

#include "viewer/scene/history.h"

#include "core/base/containers.h"
#include "core/memory/describe.h"
#include "core/memory/history.h"
#include "viewer/scene/query.h"

static vw_history_row visit_row(uf_arena *arena, const vw_scene *scene, const uf_tenant *tenant,
                                const uf_visit *visit)
{
    const uf_memory *memory = scene->memory;
    bool by_node = visit->node != UF_NO_TENSOR;
    const char *who = by_node ? scene->graph->tensors[visit->node].op_name
                              : uf_describe_action(arena, memory, visit->action);
    if (by_node && vw_has_name(&scene->graph->tensors[visit->node]))
        who = uf_arena_printf(arena, "%s %s", who, vw_short_name(arena, scene->graph, visit->node));
    return (vw_history_row){.text = uf_arena_printf(arena, "%s%s by %s",
                                                    visit->maybe ? "possibly " : "",
                                                    visit->write ? "written" : "read", who),
                            .nodes = by_node ? uf_arena_printf(arena, "%d", visit->node) : "",
                            .tensor = by_node ? visit->node : tenant->tensor,
                            .time = visit->access == UF_NO_INDEX
                                        ? vw_host_time(scene, memory->actions[visit->action].first)
                                        : vw_access_time(scene, &memory->accesses[visit->access])};
}

static void add_stay(vw_history *history, const vw_scene *scene, const uf_stay *stay)
{
    uf_arena *arena = &history->arena;
    const uf_tenant *tenant = stay->tenant;
    vw_history_row row = {vw_short_name(arena, scene->graph, tenant->tensor),
                          uf_arena_printf(arena, "%d–%d", tenant->first, tenant->last),
                          tenant->tensor, vw_value_box(scene, tenant->value)->time.from,
                          .tenant = true};
    arrput(history->rows, row);
    const char *unwritten = uf_describe_unwritten(scene->memory, tenant);
    if (*unwritten)
        arrput(history->rows, ((vw_history_row){unwritten, "", row.tensor, .time = row.time}));
    for (int32_t i = 0; i < stay->visit_count; i++)
        arrput(history->rows, visit_row(arena, scene, tenant, &stay->visits[i]));
}

void vw_history_build(vw_history *history, const vw_scene *scene, vw_place place)
{
    vw_history_free(history);
    uf_history found = uf_history_at(&history->arena, scene->memory, &scene->occupancies,
                                     place.buffer, place.address);
    history->tenant_count = found.count;
    for (int32_t i = 0, before = 0; i < found.count; i++) {
        int32_t row = (int32_t)arrlen(history->rows);
        add_stay(history, scene, &found.stays[i]);
        if (history->rows[row].time <= place.time)
            history->scroll = UF_MAX(before, row - 4);
        before = row;
    }
}

void vw_history_free(vw_history *history)
{
    arrfree(history->rows);
    uf_arena_free(&history->arena);
    *history = (vw_history){0};
}

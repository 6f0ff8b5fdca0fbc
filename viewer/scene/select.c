// What the user points at, follows and searches for.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "core/memory/history.h"
#include "viewer/scene/query.h"
#include "viewer/scene/view.h"

#include <inttypes.h>
#include <math.h>

vw_place vw_view_place_at(const vw_view *view, vw_point at)
{
    if (!vw_view_scene(view) || !vw_contains(view->panes.map, at))
        return (vw_place){0};
    vw_point world = vw_to_world(&view->camera, at);
    const vw_lane *lane = vw_lane_at(&view->layout, world.y);
    if (!lane || lane->folded || !arrlen(lane->knots) || world.y < lane->knots[0].y ||
        world.y > arrlast(lane->knots).y)
        return (vw_place){0};
    return (vw_place){vw_time_at(&view->layout, world.x), lane->buffer->id,
                      vw_address_at(lane, world.y)};
}

// The smallest shape at a point, so that none hides behind another.
static const vw_shape *smallest_at(const vw_view *view, vw_layer first, vw_layer last, vw_point at)
{
    const vw_scene *scene = vw_view_scene(view);
    const vw_shape *best = NULL;
    double least = INFINITY;
    for (vw_layer layer = first; layer <= last; layer++) {
        for (ptrdiff_t i = 0; i < arrlen(scene->shapes[layer]); i++) {
            const vw_shape *shape = &scene->shapes[layer][i];
            vw_rect r = vw_at_least(vw_to_screen(&view->camera, shape->world), 4, 4);
            if (!shape->folded && vw_contains(r, at) && vw_width(r) * vw_height(r) < least) {
                least = vw_width(r) * vw_height(r);
                best = shape;
            }
        }
    }
    return best;
}

static vw_item pick_on_map(const vw_view *view, vw_point at)
{
    const vw_shape *shape = smallest_at(view, VW_HARMFUL, VW_HARMFUL, at);
    if (shape || (shape = smallest_at(view, VW_BLOCKED, VW_BLOCKED, at)))
        return (vw_item){VW_OVERLAP, shape->index};
    shape = smallest_at(view, VW_UNWRITTEN, VW_EXTENSION, at);
    return shape ? (vw_item){VW_TENSOR, shape->tensor} : (vw_item){0};
}

static vw_item pick_command(const vw_view *view, vw_point at)
{
    const vw_scene *scene = vw_view_scene(view);
    vw_item best = {0};
    for (int32_t i = 0; i < arrlen(scene->commands); i++) {
        double from = vw_screen_x(&view->camera, vw_time_x(&view->layout, scene->commands[i].from));
        double to = vw_screen_x(&view->camera, vw_time_x(&view->layout, scene->commands[i].to));
        if (from == to && fabs(at.x - from) <= 2)
            return (vw_item){VW_COMMAND, i};
        if (at.x >= from && at.x < to)
            best = (vw_item){VW_COMMAND, i};
    }
    return best;
}

const uf_occupancy *vw_view_occupancy(const vw_view *view)
{
    const uf_occupancies *all = &view->recorded.occupancies;
    const uf_occupancy *best = NULL;
    int best_rank = -1;
    for (int32_t i = 0; i < all->count; i++) {
        const uf_occupancy *o = &all->list[i];
        int rank = o->buffer->usage != UF_USAGE_COMPUTE                       ? 0
                   : o->buffer->id == view->probe.buffer                      ? 3
                   : o->buffer->id == view->explanation.emphasis.focus.buffer ? 2
                                                                              : 1;
        if (o->peak.bytes && (!best || rank > best_rank ||
                              (rank == best_rank && o->peak.bytes > best->peak.bytes))) {
            best = o;
            best_rank = rank;
        }
    }
    return best;
}

// Near the peak, that is picked: it may be narrower than a pixel.
static vw_item pick_live_bytes(const vw_view *view, vw_point at, vw_column column)
{
    const uf_occupancy *occupancy = vw_view_occupancy(view);
    if (!occupancy || !view->recorded.graph->node_count)
        return (vw_item){0};
    double time = vw_node_time(&view->recorded, occupancy->peak.node);
    bool near = fabs(vw_screen_x(&view->camera, vw_time_x(&view->layout, time)) - at.x) <= 5;
    return (vw_item){VW_LIVE_BYTES,
                     near ? occupancy->peak.node
                          : UF_MIN(column.node, view->recorded.graph->node_count - 1)};
}

vw_item vw_view_pick(const vw_view *view, vw_point at)
{
    const vw_scene *scene = vw_view_scene(view);
    const vw_panes *panes = &view->panes;
    if (!scene)
        return (vw_item){0};
    if (vw_contains(panes->map, at))
        return pick_on_map(view, at);
    if (vw_contains(panes->commands, at))
        return pick_command(view, at);
    vw_column column =
        scene->columns[(ptrdiff_t)vw_time_at(&view->layout, vw_to_world(&view->camera, at).x)];
    if (vw_contains(panes->live, at))
        return pick_live_bytes(view, at, column);
    if (!column.host && vw_contains(panes->program, at))
        return (vw_item){VW_TENSOR, scene->graph->program_order[column.node]};
    if (!column.host && (vw_contains(panes->nodes, at) || vw_contains(panes->errors, at)))
        return (vw_item){VW_TENSOR, column.node};
    return (vw_item){0};
}

// Close enough for the names of nodes to show.
static void zoom_to(vw_view *view, vw_place place)
{
    enum { COLUMN_POINTS = 56 };
    vw_camera *camera = &view->camera;
    double column = floor(place.time);
    double width = vw_screen_x(camera, vw_time_x(&view->layout, column + 1)) -
                   vw_screen_x(camera, vw_time_x(&view->layout, column));
    if (width < COLUMN_POINTS / 4.0)
        vw_camera_zoom(camera, vw_center(camera->screen), COLUMN_POINTS / width, 1);
    vw_point world = {vw_time_x(&view->layout, place.time), (camera->y.from + camera->y.to) / 2};
    vw_place_point(&view->layout, place, &world);
    vw_camera_reveal(camera, world);
}

void vw_view_probe(vw_view *view, vw_place place)
{
    view->probe = place;
    if (place.buffer)
        vw_history_build(&view->history, vw_view_scene(view), place);
    else
        vw_history_free(&view->history);
}

static void unfold(vw_view *view, uint32_t buffer)
{
    const vw_lane *lane = vw_find_lane(&view->layout, buffer);
    if (lane && lane->folded)
        vw_view_toggle_lane(view, lane);
}

bool vw_view_show_address(vw_view *view, const char *text, uf_error *error)
{
    uf_range byte;
    if (!uf_parse_address(view->document.catalog, text, &byte, error))
        return false;
    if (!vw_find_lane(&view->layout, byte.buffer))
        return uf_fail(error, UF_BAD_INPUT,
                       "graph %" PRIu64 " has no tensor in buffer %" PRIu32
                       "; --graph picks another",
                       view->step.number, byte.buffer);
    view->navigated = true;
    vw_view_show_highlight(view, VW_NONE);
    unfold(view, byte.buffer);
    vw_view_probe(view, (vw_place){0, byte.buffer, byte.offset});
    return true;
}

void vw_view_visit_row(vw_view *view, int32_t row)
{
    view->pinned = (vw_item){VW_TENSOR, view->history.rows[row].tensor};
    view->probe.time = view->history.rows[row].time;
    zoom_to(view, view->probe);
}

void vw_view_visit(vw_view *view, int32_t tensor)
{
    const vw_scene *scene = vw_view_scene(view);
    uf_range range = uf_tensor_range(&scene->graph->tensors[tensor]);
    int32_t value = scene->memory->value_of[tensor], node = tensor;
    if (tensor >= scene->graph->node_count)
        node = value != UF_NO_VALUE && scene->memory->values[value].reader_count
                   ? scene->memory->values[value].readers[0]
                   : 0;
    unfold(view, range.buffer);
    view->pinned = (vw_item){VW_TENSOR, tensor};
    vw_view_probe(view, (vw_place){vw_node_time(scene, node), range.buffer, range.offset});
    zoom_to(view, vw_place_in(range, view->probe.time));
}

void vw_view_follow(vw_view *view, bool writer)
{
    const vw_scene *scene = vw_view_scene(view);
    vw_place place = view->probe.buffer ? view->probe : vw_view_place_at(view, view->pointer);
    if (!scene || !place.buffer) {
        vw_view_notify(view, "Point at an address first.");
        return;
    }
    const vw_shape *mark = writer ? vw_last_writer(scene, place) : vw_next_reader(scene, place);
    if (!mark) {
        vw_view_notify(view, "Nothing %s byte %" PRIu64 " %s in this graph.",
                       writer ? "writes" : "reads", place.address, writer ? "earlier" : "later");
        return;
    }
    uf_arena arena = {0};
    int32_t node = scene->memory->accesses[mark->index].node;
    vw_view_notify(view, "%s %s byte %" PRIu64 ".",
                   node == UF_NO_TENSOR ? "A transfer"
                                        : uf_tensor_label(&arena, scene->graph, node),
                   writer ? "writes" : "reads", place.address);
    uf_arena_free(&arena);
    vw_view_probe(view, (vw_place){mark->time.from, place.buffer, place.address});
    view->pinned = (vw_item){VW_TENSOR, mark->tensor};
    zoom_to(view, view->probe);
}

void vw_view_search(vw_view *view, int direction)
{
    const vw_scene *scene = vw_view_scene(view);
    if (!scene)
        return;
    int32_t count = scene->graph->tensor_count, found = 0;
    if (!view->matches)
        view->matches = UF_NEW(&view->graph_arena, bool, count);
    for (int32_t i = 0; i < count; i++)
        found += view->matches[i] = vw_tensor_matches(scene, i, view->typed);
    vw_view_notify(view, "%d match%s", found, found == 1 ? "" : "es");
    if (!found || !direction)
        return;
    int32_t at = view->pinned.kind == VW_TENSOR ? view->pinned.index : direction > 0 ? -1 : 0;
    do
        at = (at + direction + count) % count;
    while (!view->matches[at]);
    vw_view_visit(view, at);
}

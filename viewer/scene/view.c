#include "viewer/scene/view.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

const vw_scene *vw_view_scene(const vw_view *view)
{
    return !view->recorded.memory ? NULL : view->unfused ? &view->unfused_scene : &view->recorded;
}

const vw_highlight *vw_view_highlight(const vw_view *view)
{
    return view->highlight >= 0 && view->highlight < arrlen(view->highlights)
               ? &view->highlights[view->highlight]
               : NULL;
}

void vw_view_notify(vw_view *view, const char *format, ...)
{
    uf_arena arena = {0};
    va_list args;
    va_start(args, format);
    snprintf(view->notice, sizeof view->notice, "%s",
             uf_text_clean(&arena, uf_arena_vprintf(&arena, format, args)));
    va_end(args);
    uf_arena_free(&arena);
}

// Takes a strip from the bottom of `rest`, with a gap above it.
static vw_rect take_strip(vw_rect *rest, double height, double gap)
{
    vw_rect strip = {rest->x0, rest->y1 - height, rest->x1, rest->y1};
    rest->y1 -= height ? height + gap : 0;
    return strip;
}

static void divide_window(vw_view *view)
{
    enum { GUTTER = 84, HEADER = 32, BANNER = 62, ROOMY_MAP = 280 };
    vw_point size = {fmax(view->size.x, VW_LEAST_WIDTH), fmax(view->size.y, VW_LEAST_HEIGHT)};
    double side = round(vw_clamp(size.x * 0.22, 236, 340));
    vw_panes *panes = &view->panes;
    panes->header = (vw_rect){0, 0, size.x, HEADER};
    panes->banner = (vw_rect){0, HEADER, size.x, HEADER + BANNER};
    panes->side = (vw_rect){size.x - side, panes->banner.y1, size.x, size.y};
    panes->ruler = (vw_rect){GUTTER, panes->banner.y1, panes->side.x0 - 14, panes->banner.y1 + 22};
    panes->map = (vw_rect){GUTTER, panes->ruler.y1, panes->ruler.x1, size.y - 8};
    panes->minimap = take_strip(&panes->map, 28, 12);
    panes->commands = take_strip(&panes->map, 22, 18);
    panes->nodes = take_strip(&panes->map, 22, view->recorded.reordered ? 22 : 6);
    panes->program = take_strip(&panes->map, view->recorded.reordered ? 18 : 0, 6);
    double errors = view->document.diff.conclusion ? round(vw_clamp(size.y * 0.2, 56, 200)) : 34;
    panes->errors = take_strip(&panes->map, view->errors ? errors : 0, 6);
    panes->live = take_strip(&panes->map, vw_height(panes->map) >= ROOMY_MAP ? 42 : 0, 6);
    view->camera.screen = panes->map;
}

static void lay_out(vw_view *view)
{
    divide_window(view);
    if (!view->recorded.memory)
        return;
    vw_layout_build(&view->layout, &view->recorded, &view->explanation.emphasis, view->folds,
                    vw_height(view->panes.map));
    vw_layout_place(&view->layout, &view->recorded);
    vw_layout_place(&view->layout, &view->unfused_scene);
    for (ptrdiff_t i = 0; i < arrlen(view->explanation.hazards); i++) {
        vw_shape *hazard = &view->explanation.hazards[i];
        hazard->world = vw_world_rect(&view->layout, hazard->time, hazard->span);
    }
}

// The linear scale enlarges nothing, so the camera has to close in on a highlight's tensors.
static void fit_addresses(vw_view *view)
{
    const uf_range *primary = view->explanation.emphasis.primary;
    vw_span y = {1, 0};
    for (ptrdiff_t i = 0; view->layout.linear && i < arrlen(primary); i++) {
        vw_rect world = vw_world_rect(&view->layout, (vw_span){0, 0}, primary[i]);
        if (world.y0 >= 0)
            y = (vw_span){fmin(y.from, world.y0), fmax(y.to, world.y1)};
    }
    view->camera.y = (vw_span){0, 1};
    if (y.from >= y.to)
        return;
    vw_camera_zoom(&view->camera, vw_center(view->panes.map), 1, 0.4 / (y.to - y.from));
    vw_camera_center(&view->camera, (vw_point){(view->camera.x.from + view->camera.x.to) / 2,
                                               (y.from + y.to) / 2});
}

void vw_view_resize(vw_view *view, vw_point size)
{
    view->size = size;
    lay_out(view);
    if (view->layout.linear && vw_view_highlight(view))
        fit_addresses(view);
}

void vw_view_toggle_scale(vw_view *view)
{
    view->layout.linear = !view->layout.linear;
    lay_out(view);
    fit_addresses(view);
}

void vw_view_toggle_lane(vw_view *view, const vw_lane *lane)
{
    hmput(view->folds, lane->buffer->id, !lane->folded);
    lay_out(view);
}

static bool is_listed(const vw_view *view, const uf_finding *finding)
{
    for (ptrdiff_t i = 0; i < arrlen(view->highlights); i++) {
        const uf_finding *other = view->highlights[i].finding;
        if (other->graph == finding->graph && uf_finding_same(other, finding) &&
            (!arrlen(other->nodes) || other->nodes[0].index == finding->nodes[0].index))
            return true;
    }
    return false;
}

static void list_highlights(vw_view *view)
{
    const uf_report *reports[] = {&view->document.replayed, &view->document.checked,
                                  &view->repeats};
    uf_arena_free(&view->highlight_arena);
    arrclear(view->highlights);
    for (size_t r = 0; r < UF_COUNT(reports); r++)
        for (ptrdiff_t i = 0; i < arrlen(reports[r]->findings); i++)
            if (!r || !is_listed(view, &reports[r]->findings[i]))
                arrput(view->highlights,
                       vw_highlight_of_finding(&view->highlight_arena, &reports[r]->findings[i]));
    view->finding_count = (int32_t)arrlen(view->highlights);
    if (view->recorded.memory)
        vw_highlight_fusions(&view->highlight_arena, &view->recorded, &view->highlights);
}

// Marks every backend as not observed, so that uf_memory treats each node as a kernel of its own.
static void build_unfused(vw_view *view)
{
    const uf_catalog *catalog = view->document.catalog;
    uf_backend *backends = UF_NEW(&view->graph_arena, uf_backend, catalog->backend_count);
    for (uint32_t i = 0; i < catalog->backend_count; i++) {
        backends[i] = catalog->backends[i];
        backends[i].observed = false;
    }
    view->unfused_catalog = *catalog;
    view->unfused_catalog.backends = backends;
    uf_step *step = &view->unfused_step;
    *step = (uf_step){view->step.number, view->step.graph, .finished = view->step.finished,
                      .events = UF_NEW(&view->graph_arena, uf_event, view->step.event_count)};
    for (int32_t i = 0; i < view->step.event_count; i++)
        if (view->step.events[i].kind != UF_EVENT_SUBMIT)
            step->events[step->event_count++] = view->step.events[i];
    vw_scene_build(&view->unfused_scene,
                   uf_memory_build(&view->graph_arena, &view->unfused_catalog, step),
                   &view->recorded);
}

static void take_errors(vw_view *view)
{
    view->errors = NULL;
    int32_t count = view->recorded.memory ? view->step.graph->node_count : 0;
    for (ptrdiff_t i = 0; i < arrlen(view->document.errors); i++) {
        const vw_node_error *error = &view->document.errors[i];
        if (error->graph != view->step.number || error->node >= count)
            continue;
        if (!view->errors) {
            view->errors = UF_NEW(&view->graph_arena, vw_node_error, count);
            for (int32_t node = 0; node < count; node++)
                view->errors[node].fused = view->errors[node].unfused = -1;
        }
        view->errors[error->node] = *error;
    }
}

static void drop_graph(vw_view *view)
{
    vw_explanation_free(&view->explanation);
    vw_layout_free(&view->layout);
    vw_scene_free(&view->recorded);
    vw_scene_free(&view->unfused_scene);
    uf_report_free(&view->repeats);
    uf_arena_free(&view->graph_arena);
    view->pinned = view->hovered = (vw_item){0};
    vw_view_probe(view, (vw_place){0});
    view->matches = NULL;
    view->errors = NULL;
    view->highlight = VW_NONE;
}

// Whether the document's findings may leave out some of this graph's.
static bool may_repeat(const vw_view *view)
{
    const vw_document *document = &view->document;
    for (ptrdiff_t i = 0; i < arrlen(document->checked.findings); i++)
        if ((document->checked.findings[i].repeats || document->checker) &&
            document->checked.findings[i].graph < view->step.number)
            return true;
    return view->index >= document->steps_checked;
}

static void load_step(vw_view *view, uint64_t index)
{
    const uf_catalog *catalog = view->document.catalog;
    uf_error error = {0};
    drop_graph(view);
    view->index = index;
    if (index >= catalog->step_count) {
        snprintf(view->problem, sizeof view->problem, "This trace holds no graph. %s",
                 *catalog->damage ? catalog->damage : "The program computed none while recorded.");
    } else if (!uf_trace_step(view->document.trace, index, &view->step, &error)) {
        snprintf(view->problem, sizeof view->problem, "Graph %" PRIu64 " cannot be read: %s",
                 uf_trace_number(view->document.trace, index), error.message);
    } else {
        vw_scene_build(&view->recorded, uf_memory_build(&view->graph_arena, catalog, &view->step),
                       NULL);
        if (view->unfused)
            build_unfused(view);
        if (may_repeat(view))
            uf_check_at(view->document.trace, index, &view->repeats);
    }
    take_errors(view);
    list_highlights(view);
}

static bool share_a_tensor(const vw_highlight *a, const vw_highlight *b)
{
    for (int32_t i = 0; i < a->tensor_count; i++)
        for (int32_t k = 0; k < b->tensor_count; k++)
            if (a->tensors[i] == b->tensors[k])
                return true;
    return false;
}

// If a replay's mismatch has a cause that `check` found, the map explains that finding instead.
static const vw_highlight *highlight_to_explain(const vw_view *view, const vw_highlight *highlight)
{
    if (!highlight || highlight->graph != view->step.number)
        return NULL;
    const uf_finding *finding = highlight->finding;
    if (!finding || !*finding->cause ||
        (finding->kind != UF_FUSION_MISMATCH && finding->kind != UF_KERNEL_MISMATCH &&
         finding->kind != UF_NONDETERMINISTIC))
        return highlight;
    for (ptrdiff_t i = arrlen(view->document.replayed.findings); i < view->finding_count; i++)
        if (view->highlights[i].graph == highlight->graph &&
            share_a_tensor(highlight, &view->highlights[i]))
            return &view->highlights[i];
    return highlight;
}

static void focus(vw_view *view, int32_t index)
{
    view->highlight = index;
    if (view->recorded.memory)
        vw_explain(&view->explanation, &view->recorded,
                   highlight_to_explain(view, vw_view_highlight(view)));
    lay_out(view);
    vw_span window = view->explanation.emphasis.window;
    view->camera.x = (vw_span){0, 1};
    if (window.to)
        view->camera.x =
            (vw_span){vw_time_x(&view->layout, window.from), vw_time_x(&view->layout, window.to)};
    fit_addresses(view);
    view->scroll = UF_MAX(index - 1, 0);
}

// A finding, or else an elided copy: blocked fusions are too common to open on.
static int32_t first_highlight(const vw_view *view)
{
    for (int32_t i = 0; i < arrlen(view->highlights) && view->recorded.memory; i++) {
        const vw_highlight *highlight = &view->highlights[i];
        if (highlight->graph == view->step.number && (highlight->finding || highlight->elided))
            return i;
    }
    return VW_NONE;
}

void vw_view_show_step(vw_view *view, uint64_t index)
{
    vw_camera before = view->camera;
    ptrdiff_t columns = vw_view_highlight(view) ? 0 : arrlen(view->recorded.columns);
    load_step(view, index);
    // Stepping through graphs of one shape keeps the place, so that differences stand out.
    bool alike = columns && columns == arrlen(view->recorded.columns);
    int32_t highlight = first_highlight(view);
    focus(view, alike && highlight >= view->finding_count ? VW_NONE : highlight);
    if (alike && view->highlight == VW_NONE) {
        view->camera.x = before.x;
        view->camera.y = before.y;
    }
}

bool vw_view_show_graph(vw_view *view, uint64_t number, uf_error *error)
{
    uint64_t index;
    if (!uf_trace_find(view->document.trace, number, &index, error))
        return false;
    view->navigated = true;
    vw_view_show_step(view, index);
    return true;
}

void vw_view_show_highlight(vw_view *view, int32_t highlight)
{
    uint64_t index;
    // Topics of other graphs come first in the list, so loading one does not move them.
    if (highlight != VW_NONE &&
        uf_trace_find(view->document.trace, view->highlights[highlight].graph, &index,
                      &(uf_error){0}) &&
        (index != view->index || !view->recorded.memory))
        load_step(view, index);
    hmfree(view->folds);
    focus(view, highlight);
}

// The graph in which the run stopped, as after an abort or a hang; or else the first.
static uint64_t step_to_open(vw_view *view)
{
    uint64_t last = view->document.catalog->step_count - 1;
    uf_step step = {0};
    bool stopped = view->document.catalog->integrity == UF_CUT &&
                   uf_trace_step(view->document.trace, last, &step, &(uf_error){0}) &&
                   !step.finished;
    uf_step_free(&step);
    return stopped ? last : 0;
}

static void show_first(vw_view *view)
{
    list_highlights(view);
    if (view->finding_count)
        vw_view_show_highlight(view, 0);
    if (!view->recorded.memory) {
        load_step(view, view->finding_count ? view->index : step_to_open(view));
        focus(view, view->finding_count ? 0 : first_highlight(view));
    }
}

void vw_view_flip(vw_view *view)
{
    view->unfused = !view->unfused;
    view->hovered = (vw_item){0};
    if (view->pinned.kind != VW_TENSOR)
        view->pinned = (vw_item){0};
    if (view->recorded.memory && !view->unfused_scene.memory) {
        build_unfused(view);
        vw_layout_place(&view->layout, &view->unfused_scene);
    }
    vw_view_probe(view, view->probe);
}

void vw_view_close(vw_view *view)
{
    drop_graph(view);
    uf_step_free(&view->step);
    uf_arena_free(&view->highlight_arena);
    arrfree(view->highlights);
    hmfree(view->folds);
    vw_document_close(&view->document);
    *view = (vw_view){.size = view->size, .layout = view->layout};
}

bool vw_view_open(vw_view *view, const char *path, uf_error *error)
{
    vw_document document;
    if (!vw_document_open(&document, path, error))
        return false;
    vw_view_close(view);
    view->document = document;
    show_first(view);
    return true;
}

bool vw_view_load_report(vw_view *view, const char *path, uf_error *error)
{
    if (!vw_document_load_report(&view->document, path, error))
        return false;
    take_errors(view);
    list_highlights(view);
    // A diff opens on the whole of the graph in which the sides part.
    bool diff = view->document.diff.conclusion &&
                vw_view_show_graph(view, view->document.diff.graph, &(uf_error){0});
    vw_view_show_highlight(view, view->finding_count && !diff ? 0 : VW_NONE);
    return true;
}

// After the document has replaced its findings. `before` was on show, with `first` for a tensor.
static void update_highlights(vw_view *view, vw_highlight before, int32_t first)
{
    if (!may_repeat(view))
        uf_report_free(&view->repeats);
    list_highlights(view);
    if (!view->navigated && view->finding_count) {
        vw_view_show_highlight(view, 0);
        return;
    }
    // The list is new, but the picture stays.
    view->highlight = VW_NONE;
    for (int32_t i = (int32_t)arrlen(view->highlights) - 1; i >= 0; i--) {
        const vw_highlight *highlight = &view->highlights[i];
        if (highlight->tag == before.tag && highlight->graph == before.graph &&
            (highlight->tensor_count ? highlight->tensors[0] : VW_NONE) == first)
            view->highlight = i;
    }
}

void vw_view_check(vw_view *view, double seconds)
{
    const vw_highlight *shown = vw_view_highlight(view);
    vw_highlight before = shown ? *shown : (vw_highlight){0};
    int32_t first = before.tensor_count ? before.tensors[0] : VW_NONE;
    if (vw_document_check(&view->document, seconds))
        update_highlights(view, before, first);
}

void vw_view_stop_checking(vw_view *view)
{
    if (!view->document.checker)
        return;
    vw_document_stop(&view->document);
    list_highlights(view);
}

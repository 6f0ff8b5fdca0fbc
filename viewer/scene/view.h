// All that decides the picture: the trace, the graph on show, the camera and the selection.
#ifndef UF_VIEWER_VIEW_H
#define UF_VIEWER_VIEW_H

#include "viewer/scene/callouts.h"
#include "viewer/scene/describe.h"
#include "viewer/scene/document.h"
#include "viewer/scene/history.h"

// The parts of the window, in points. A track that is not needed has no height.
typedef struct vw_panes {
    vw_rect header, banner, side;
    vw_rect ruler, map, live, errors, program, nodes, commands,
        minimap; // these share their left and right
} vw_panes;

enum { VW_LEAST_WIDTH = 640, VW_LEAST_HEIGHT = 400 };

typedef enum vw_prompt { VW_NO_PROMPT, VW_SEARCH, VW_GO_TO } vw_prompt;

// Arrays are stb_ds arrays. The zero value shows no trace.
typedef struct vw_view {
    vw_document document;
    vw_highlight *highlights; // the findings, then the fusions of this graph
    int32_t finding_count, highlight;

    // The graph on show. `recorded.memory` is NULL if there is none, and `problem` says why.
    uint64_t index;
    uf_step step, unfused_step;
    uf_catalog unfused_catalog;
    uf_report repeats; // its findings, where `check` folds them into an earlier graph's
    vw_scene recorded, unfused_scene; // as it ran, and as it would with no fusion
    vw_node_error *errors;            // per node, or NULL
    vw_explanation explanation;
    vw_layout layout;
    vw_fold *folds;
    uf_arena graph_arena, highlight_arena;
    char problem[1200];

    vw_point size;
    vw_panes panes;
    vw_camera camera;
    bool unfused, help;
    bool navigated; // the user has chosen what to look at
    vw_item pinned, hovered;
    vw_point pointer;
    vw_place probe;     // the address whose writers and readers are being followed
    vw_history history; // of the probe's address
    int32_t scroll;     // of the list of highlights

    vw_prompt prompt;
    char typed[128], notice[1200];
    bool *matches; // per tensor, or NULL
} vw_view;

// Shows the first finding, or else the graph in which the run stopped, or else the first.
// Changes nothing if it fails.
bool vw_view_open(vw_view *view, const char *path, uf_error *error);
bool vw_view_load_report(vw_view *view, const char *path, uf_error *error);
void vw_view_close(vw_view *view);
// Goes on looking for findings for about so many seconds, or until there is a new one. It shows the
// first unless the user has chosen otherwise.
void vw_view_check(vw_view *view, double seconds);
// Stops the check, and keeps the findings so far.
void vw_view_stop_checking(vw_view *view);
void vw_view_resize(vw_view *view, vw_point size);

// Shows the graph's first finding, if it has one.
void vw_view_show_step(vw_view *view, uint64_t index);
bool vw_view_show_graph(vw_view *view, uint64_t number, uf_error *error);
// Fits a highlight, in whichever graph it is; or with VW_NONE, the whole of this graph.
void vw_view_show_highlight(vw_view *view, int32_t highlight);
// Between the graph as it ran and the same without fusion. The camera stays.
void vw_view_flip(vw_view *view);
// Between the two scales of addresses.
void vw_view_toggle_scale(vw_view *view);
void vw_view_toggle_lane(vw_view *view, const vw_lane *lane);

// The scene on show, or NULL.
const vw_scene *vw_view_scene(const vw_view *view);
// The highlight on show, or NULL.
const vw_highlight *vw_view_highlight(const vw_view *view);
// The buffer whose live bytes are drawn: that of the probe or the highlight if it is a compute
// buffer, or else the fullest of those. NULL if the graph has no memory.
const uf_occupancy *vw_view_occupancy(const vw_view *view);
void vw_view_notify(vw_view *view, const char *format, ...) UF_PRINTF(2, 3);

// Selection; points are on the screen.

vw_item vw_view_pick(const vw_view *view, vw_point at);
// Buffer 0 outside the open lanes.
vw_place vw_view_place_at(const vw_view *view, vw_point at);
// Shows the history of an address; with buffer 0, of none.
void vw_view_probe(vw_view *view, vw_place place);
// The same for an address as the user types it, from its first tenant on.
bool vw_view_show_address(vw_view *view, const char *text, uf_error *error);
// Pins what a row of the history names, and brings it into view.
void vw_view_visit_row(vw_view *view, int32_t row);
// Pins a tensor and brings it into view.
void vw_view_visit(vw_view *view, int32_t tensor);
// Moves the probe, or the place under the pointer, to its last writer or next reader.
void vw_view_follow(vw_view *view, bool writer);
// Marks what matches `typed`. With a direction of 1 or -1, also visits the next match that way.
void vw_view_search(vw_view *view, int direction);

#endif

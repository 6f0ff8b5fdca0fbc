// One graph as shapes over execution order and address. Everything here comes from uf_memory;
// the scene makes no findings of its own.
//
// Time is counted in columns. Each node has one, and so has each point at which the host moves
// bytes or waits. Column c covers the times from c to c + 1.
#ifndef UF_VIEWER_SCENE_H
#define UF_VIEWER_SCENE_H

#include "core/attribution/missed.h"
#include "core/memory/occupancy.h"
#include "viewer/scene/geometry.h"

enum { VW_NONE = -1 };

// In drawing order. `index` of a shape indexes uf_memory's values, except where noted.
typedef enum vw_layer {
    VW_UNWRITTEN, // a value that is never written, over the lifetime that was planned for it
    VW_BOX,       // any other value, likewise
    VW_HOLE,      // bytes within a box that are never written
    VW_EXTENSION, // what a fused kernel, or a transfer in flight, needs beyond that
    VW_REUSE,     // the four classes of overlap; `index` indexes uf_memory's overlaps
    VW_IN_PLACE,
    VW_BLOCKED,
    VW_READ, // `index` indexes uf_memory's accesses
    VW_WRITE,
    VW_HARMFUL,
    VW_LAYER_COUNT,
} vw_layer;

typedef struct vw_shape {
    vw_rect world; // from vw_layout_place
    vw_span time;
    uf_range span;
    // If they are set, the shape covers only the bytes of `span` that lie in both.
    const uf_footprint *rows[2];
    int32_t index, tensor;
    bool persistent; // its value outlives the graph
    bool folded;     // its lane is; from vw_layout_place
} vw_shape;

typedef struct vw_column {
    int32_t node; // for a host column, the node that follows it, or the node count
    bool host;
    bool works; // the node computes, unlike a view
    bool moved; // by the optimiser
    bool uploads, downloads, waits;
} vw_column;

// A fusion.
typedef struct vw_band {
    vw_span time;
    int32_t group;
} vw_band;

// A point of the map. Buffer 0 is nowhere.
typedef struct vw_place {
    double time;
    uint32_t buffer;
    uint64_t address;
} vw_place;

typedef struct vw_flow {
    vw_place from, to;
    int32_t tensor; // the copy that was elided, or what a transfer delivers
    bool elided;
} vw_flow;

// Arrays are stb_ds arrays. The zero value is an empty scene.
typedef struct vw_scene {
    const uf_memory *memory;
    const uf_graph *graph;
    vw_column *columns;
    int32_t *node_column;
    int32_t *host_column; // per node, and one more: the host column before it, or VW_NONE
    int32_t *box_of;      // per value: its shape in the layer that its state decides
    vw_shape *shapes[VW_LAYER_COUNT];
    // The x that each block of shapes covers; from vw_layout_place.
    vw_span *block_extents[VW_LAYER_COUNT];
    vw_band *bands;
    vw_flow *flows;
    vw_span *commands; // per command of the step, in rising time; a barrier takes no time
    bool reordered;    // program order differs from run order
    uf_occupancies occupancies;
    uf_misses missed;
    uf_arena arena; // of these two
} vw_scene;

// `memory` must outlive the scene. With `columns_of`, it takes over the columns of that scene,
// which is of the same graph.
void vw_scene_build(vw_scene *scene, const uf_memory *memory, const vw_scene *columns_of);
void vw_scene_free(vw_scene *scene);

// The box of a value, or of the value behind a tensor; NULL if it has no memory.
const vw_shape *vw_value_box(const vw_scene *scene, int32_t value);
const vw_shape *vw_tensor_box(const vw_scene *scene, int32_t tensor);
// The nodes of a group that run side by side, which leaves out a distant elided copy.
vw_span vw_group_time(const vw_scene *scene, int32_t index);
double vw_access_time(const vw_scene *scene, const uf_access *access);
// The middle of a node's column, and of the host's column before a node.
double vw_node_time(const vw_scene *scene, int32_t node);
double vw_host_time(const vw_scene *scene, int32_t node);

static inline vw_place vw_place_in(uf_range range, double time)
{
    return (vw_place){time, range.buffer, range.offset + range.size / 2};
}

// The middle of the highest row of a tensor, which for a strided one is not the middle of its span.
vw_place vw_place_on(const uf_tensor *tensor, double time);

// Parts of vw_scene_build.
void vw_build_columns(vw_scene *scene);
void vw_build_commands(vw_scene *scene);

#endif

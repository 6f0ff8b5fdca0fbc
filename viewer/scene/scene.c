#include "viewer/scene/scene.h"

#include "core/base/containers.h"

// Within its column, a node's output starts here, and an input that it reads last ends there.
static const double opens = 0.08, reads = 0.84, closes = 0.92;

double vw_node_time(const vw_scene *scene, int32_t node)
{
    return node < scene->graph->node_count ? scene->node_column[node] + 0.5
                                           : (double)arrlen(scene->columns) - 0.5;
}

double vw_host_time(const vw_scene *scene, int32_t node)
{
    return scene->host_column[node] == VW_NONE ? scene->node_column[node]
                                               : scene->host_column[node] + 0.5;
}

static double within(const vw_scene *scene, int32_t node, double part)
{
    return vw_node_time(scene, node) - 0.5 + part;
}

vw_span vw_group_time(const vw_scene *scene, int32_t index)
{
    const uf_group *group = &scene->memory->attribution->groups[index];
    int32_t last = group->nodes[0];
    for (int32_t i = 1; i < group->node_count; i++) {
        int32_t node = group->nodes[i];
        if (node != group->elided_copy && uf_does_work(&scene->graph->tensors[node]))
            last = node;
    }
    return (vw_span){within(scene, group->nodes[0], 0), within(scene, last, 1)};
}

double vw_access_time(const vw_scene *scene, const uf_access *access)
{
    const uf_action *action = &scene->memory->actions[access->action];
    if (action->actor == UF_BY_TRANSFER)
        return vw_host_time(scene, action->first);
    if (access->node == UF_NO_TENSOR)
        return vw_node_time(scene, scene->graph->node_count);
    if (access->write && scene->memory->values[access->value].state == UF_VALUE_ELIDED)
        return vw_group_time(scene, action->group).to - 0.5;
    return within(scene, access->node, access->write ? opens : reads);
}

static vw_layer layer_of(const uf_value *value)
{
    bool written = value->state != UF_VALUE_UNWRITTEN && value->state != UF_VALUE_MISSING;
    return written ? VW_BOX : value->persistent ? VW_HOLE : VW_UNWRITTEN;
}

const vw_shape *vw_value_box(const vw_scene *scene, int32_t value)
{
    if (value == UF_NO_VALUE)
        return NULL;
    return &scene->shapes[layer_of(&scene->memory->values[value])][scene->box_of[value]];
}

const vw_shape *vw_tensor_box(const vw_scene *scene, int32_t tensor)
{
    return tensor == UF_NO_TENSOR ? NULL : vw_value_box(scene, scene->memory->value_of[tensor]);
}

vw_place vw_place_on(const uf_tensor *tensor, double time)
{
    uf_footprint bytes = uf_footprint_of(tensor);
    uf_range span = uf_footprint_span(&bytes);
    return (vw_place){time, span.buffer, span.offset + span.size - (bytes.run + 1) / 2};
}

static vw_shape shape_of(const vw_scene *scene, int32_t value, const uf_footprint *bytes,
                         vw_span time)
{
    return (vw_shape){.time = time,
                      .span = uf_footprint_span(bytes),
                      .rows = {bytes->dims ? bytes : NULL},
                      .index = value,
                      .tensor = scene->memory->values[value].tensor,
                      .persistent = scene->memory->values[value].persistent};
}

// uf_memory counts time in nodes. Here a transfer before a node lies in the host's column.
static vw_span *lifetimes(const vw_scene *scene)
{
    const uf_memory *memory = scene->memory;
    vw_span *lives = uf_alloc((size_t)memory->value_count + 1, sizeof *lives);
    for (int32_t i = 0; i < memory->value_count; i++) {
        const uf_value *value = &memory->values[i];
        int32_t last = value->reader_count ? value->readers[value->reader_count - 1] : value->born;
        bool given = value->state == UF_VALUE_GIVEN;
        lives[i].from = given ? 0 : within(scene, value->born, opens);
        // A copy from another backend has no bytes before its split, even if no transfer is known.
        if (given && !value->persistent && value->reader_count &&
            !(scene->graph->tensors[value->tensor].flags & UF_FLAG_INPUT))
            lives[i].from = within(scene, value->readers[0], 0);
        if (value->dies == scene->graph->node_count && value->persistent)
            lives[i].to = (double)arrlen(scene->columns);
        else if ((value->dies > last || (given && !value->reader_count)) &&
                 scene->host_column[value->dies] != VW_NONE)
            lives[i].to = scene->host_column[value->dies] + closes;
        else
            lives[i].to = within(scene, value->dies, closes);
    }
    for (int32_t i = memory->transfer_count - 1; i >= 0; i--) {
        const uf_transfer *transfer = &memory->transfers[i];
        int32_t value = transfer->target_value;
        double time = vw_host_time(scene, transfer->issued);
        if (value != UF_NO_VALUE && !memory->values[value].persistent && time < lives[value].to)
            lives[value].from = time;
    }
    return lives;
}

static void add_values(vw_scene *scene)
{
    vw_span *lives = lifetimes(scene);
    for (int32_t i = 0; i < scene->memory->value_count; i++) {
        const uf_value *value = &scene->memory->values[i];
        vw_layer layer = layer_of(value);
        arrput(scene->box_of, (int32_t)arrlen(scene->shapes[layer]));
        arrput(scene->shapes[layer], shape_of(scene, i, &value->bytes, lives[i]));
    }
    free(lives);
}

static void extend(vw_scene *scene, int32_t value, vw_span time)
{
    if (time.from < time.to)
        arrput(scene->shapes[VW_EXTENSION],
               shape_of(scene, value, &scene->memory->values[value].bytes, time));
}

static void add_extensions(vw_scene *scene)
{
    const uf_memory *memory = scene->memory;
    for (int32_t i = 0; i < memory->value_count; i++) {
        const uf_value *value = &memory->values[i];
        vw_span life = vw_value_box(scene, i)->time;
        if (value->fused_dies > value->dies && value->state != UF_VALUE_UNWRITTEN)
            extend(scene, i, (vw_span){life.to, within(scene, value->fused_dies, closes)});
        if (value->state == UF_VALUE_ELIDED)
            extend(scene, i, (vw_span){vw_group_time(scene, value->group).to - 0.5, life.from});
    }
    for (int32_t i = 0; i < memory->transfer_count; i++) {
        const uf_transfer *transfer = &memory->transfers[i];
        if (transfer->source_value != UF_NO_VALUE && transfer->done > transfer->issued)
            extend(scene, transfer->source_value,
                   (vw_span){vw_value_box(scene, transfer->source_value)->time.to,
                             vw_host_time(scene, transfer->done)});
    }
}

static vw_span overlap_time(const vw_scene *scene, const uf_overlap *overlap)
{
    vw_span later = vw_value_box(scene, overlap->later)->time;
    vw_span whole = {within(scene, overlap->first, opens), within(scene, overlap->last, closes)};
    if (overlap->class == UF_OVERLAP_SAFE_REUSE)
        return (vw_span){later.from, UF_MIN(later.to, (int64_t)later.from + closes)};
    if (scene->memory->values[overlap->later].state == UF_VALUE_ELIDED)
        return (vw_span){UF_MIN(whole.from + 0.5 - opens, whole.to), whole.to};
    // It starts where the later value's box does, so that it lies where the two shapes meet.
    return (vw_span){later.from < whole.to ? UF_MAX(whole.from, later.from) : whole.from, whole.to};
}

static void add_overlaps(vw_scene *scene)
{
    static const vw_layer layers[] = {[UF_OVERLAP_SAFE_REUSE] = VW_REUSE,
                                      [UF_OVERLAP_IN_PLACE] = VW_IN_PLACE,
                                      [UF_OVERLAP_BLOCKED] = VW_BLOCKED,
                                      [UF_OVERLAP_HARMFUL] = VW_HARMFUL};
    for (int32_t i = 0; i < scene->memory->overlap_count; i++) {
        const uf_overlap *overlap = &scene->memory->overlaps[i];
        const uf_value *a = &scene->memory->values[overlap->earlier];
        const uf_value *b = &scene->memory->values[overlap->later];
        vw_shape shape = {.time = overlap_time(scene, overlap),
                          .span = overlap->bytes.span,
                          .index = i,
                          .tensor = b->tensor};
        if (overlap->bytes.bytes < overlap->bytes.span.size) {
            shape.rows[0] = &a->bytes;
            shape.rows[1] = &b->bytes;
        }
        arrput(scene->shapes[layers[overlap->class]], shape);
    }
}

static void add_accesses(vw_scene *scene)
{
    for (int32_t i = 0; i < scene->memory->access_count; i++) {
        const uf_access *access = &scene->memory->accesses[i];
        if (scene->memory->actions[access->action].actor == UF_BY_PROGRAM ||
            (access->write && scene->memory->values[access->value].state == UF_VALUE_MISSING))
            continue;
        double time = vw_access_time(scene, access);
        vw_shape shape = shape_of(scene, access->value, &access->bytes, (vw_span){time, time});
        shape.index = i;
        shape.tensor = access->node == UF_NO_TENSOR ? access->tensor : access->node;
        arrput(scene->shapes[access->write ? VW_WRITE : VW_READ], shape);
    }
}

// The bytes of a value that its producer does not write.
static void add_holes(vw_scene *scene, const uf_action *action, int32_t value)
{
    vw_shape hole = *vw_value_box(scene, value);
    uint64_t end = hole.span.offset + hole.span.size;
    for (int32_t i = 0; i < action->access_count; i++) {
        const uf_access *access = &scene->memory->accesses[action->first_access + i];
        uf_range written = uf_footprint_span(&access->bytes);
        if (!access->write || access->value != value)
            continue;
        if (written.offset > hole.span.offset)
            end = UF_MIN(end, written.offset);
        else
            hole.span.offset = UF_MAX(hole.span.offset, written.offset + written.size);
    }
    hole.span.size = end - hole.span.offset;
    if (hole.span.offset < end)
        arrput(scene->shapes[VW_HOLE], hole);
}

static void add_elided_copy(vw_scene *scene, const uf_action *action)
{
    int32_t copy = scene->memory->attribution->groups[action->group].elided_copy;
    if (copy == UF_NO_TENSOR)
        return;
    const uf_tensor *node = &scene->graph->tensors[copy];
    if (!vw_tensor_box(scene, node->src[0]) || !vw_tensor_box(scene, copy))
        return;
    double time = vw_group_time(scene, action->group).to - 0.5;
    vw_flow flow = {vw_place_on(uf_source(scene->graph, node, 0), time), vw_place_on(node, time),
                    copy, .elided = true};
    arrput(scene->flows, flow);
    add_holes(scene, action, scene->memory->value_of[node->src[0]]);
}

static void add_groups(vw_scene *scene)
{
    const uf_memory *memory = scene->memory;
    for (int32_t i = 0; i < memory->attribution->group_count; i++)
        if (memory->attribution->groups[i].fused)
            arrput(scene->bands, ((vw_band){vw_group_time(scene, i), i}));
    for (int32_t i = 0; i < memory->action_count; i++)
        if (memory->actions[i].group != UF_NO_GROUP)
            add_elided_copy(scene, &memory->actions[i]);
}

static void add_transfers(vw_scene *scene)
{
    for (int32_t i = 0; i < scene->memory->transfer_count; i++) {
        const uf_transfer *transfer = &scene->memory->transfers[i];
        double time = vw_host_time(scene, transfer->issued);
        if (transfer->source_value != UF_NO_VALUE && transfer->target_value != UF_NO_VALUE)
            arrput(
                scene->flows,
                ((vw_flow){vw_place_in(transfer->source, time), vw_place_in(transfer->target, time),
                           .tensor = scene->memory->values[transfer->target_value].tensor}));
    }
}

static void copy_columns(vw_scene *scene, const vw_scene *other)
{
    for (ptrdiff_t i = 0; i < arrlen(other->columns); i++)
        arrput(scene->columns, other->columns[i]);
    for (ptrdiff_t i = 0; i < arrlen(other->node_column); i++)
        arrput(scene->node_column, other->node_column[i]);
    for (ptrdiff_t i = 0; i < arrlen(other->host_column); i++)
        arrput(scene->host_column, other->host_column[i]);
    scene->reordered = other->reordered;
}

void vw_scene_build(vw_scene *scene, const uf_memory *memory, const vw_scene *columns_of)
{
    *scene = (vw_scene){.memory = memory, .graph = memory->step->graph};
    if (columns_of)
        copy_columns(scene, columns_of);
    else
        vw_build_columns(scene);
    vw_build_commands(scene);
    add_values(scene);
    add_extensions(scene);
    add_overlaps(scene);
    add_accesses(scene);
    add_groups(scene);
    add_transfers(scene);
    scene->occupancies = uf_measure_occupancy(&scene->arena, memory);
    scene->missed =
        uf_find_missed(&scene->arena, memory->catalog, memory->step, memory->attribution);
}

void vw_scene_free(vw_scene *scene)
{
    arrfree(scene->columns);
    arrfree(scene->node_column);
    arrfree(scene->host_column);
    arrfree(scene->box_of);
    for (vw_layer layer = 0; layer < VW_LAYER_COUNT; layer++) {
        arrfree(scene->shapes[layer]);
        arrfree(scene->block_extents[layer]);
    }
    arrfree(scene->bands);
    arrfree(scene->flows);
    arrfree(scene->commands);
    uf_arena_free(&scene->arena);
    *scene = (vw_scene){0};
}

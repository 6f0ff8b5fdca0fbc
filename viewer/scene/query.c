#include "viewer/scene/query.h"

#include "core/base/containers.h"
#include "core/base/text.h"

#include <stdio.h>
#include <string.h>

// Narrows `run` to the first bytes from its offset on that the footprint has, or moves it to them.
static bool next_run(const uf_footprint *rows, uint64_t from, uint64_t end, uf_range *run)
{
    if (!rows) {
        run->offset = from;
        run->size = end - from;
        return true;
    }
    if (!uf_footprint_next(rows, from, run) || run->offset >= end)
        return false;
    run->size = UF_MIN(run->size, end - run->offset);
    return true;
}

int vw_shape_rows(const vw_shape *shape, uf_range within, uf_range *rows, int limit)
{
    uint64_t at = UF_MAX(shape->span.offset, within.offset);
    uint64_t end = UF_MIN(shape->span.offset + shape->span.size, within.offset + within.size);
    int count = 0;
    for (int tries = 0; at < end; tries++) {
        uf_range a = shape->span, b = shape->span;
        if (!next_run(shape->rows[0], at, end, &a) || !next_run(shape->rows[1], a.offset, end, &b))
            break;
        if (count == limit || tries > 4 * limit)
            return VW_NONE;
        at = UF_MAX(b.offset, UF_MIN(a.offset + a.size, b.offset + b.size));
        if (b.offset < at)
            rows[count++] = (uf_range){shape->span.buffer, b.offset, at - b.offset};
    }
    return count;
}

bool vw_shape_covers(const vw_shape *shape, uint32_t buffer, uint64_t address)
{
    uf_range row;
    return shape->span.buffer == buffer &&
           vw_shape_rows(shape, (uf_range){buffer, address, 1}, &row, 1) == 1;
}

static const vw_shape *nearest(const vw_shape *shapes, vw_place place, double direction)
{
    const vw_shape *best = NULL;
    for (ptrdiff_t i = 0; i < arrlen(shapes); i++) {
        double time = shapes[i].time.from;
        if ((time - place.time) * direction > 0 &&
            (!best || (time - best->time.from) * direction < 0) &&
            vw_shape_covers(&shapes[i], place.buffer, place.address))
            best = &shapes[i];
    }
    return best;
}

const vw_shape *vw_last_writer(const vw_scene *scene, vw_place place)
{
    return nearest(scene->shapes[VW_WRITE], place, -1);
}

const vw_shape *vw_next_reader(const vw_scene *scene, vw_place place)
{
    return nearest(scene->shapes[VW_READ], place, 1);
}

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
    const char *put_note = strstr(tensor->name, " (");
    size_t whole = put_note ? (size_t)(put_note - tensor->name) : strlen(tensor->name);
    size_t length = UF_MIN(whole, LONGEST);
    while (length && (tensor->name[length] & 0xc0) == 0x80)
        length--;
    return uf_arena_printf(arena, "'%.*s%s'", (int)length, tensor->name, length < whole ? "…" : "");
}

const char *vw_command_name(const uf_memory *memory, int32_t index)
{
    static const char *const kinds[] = {[UF_COMMAND_DISPATCH] = "dispatch",
                                        [UF_COMMAND_COPY] = "copy",
                                        [UF_COMMAND_FILL] = "fill",
                                        [UF_COMMAND_BARRIER] = "barrier",
                                        [UF_COMMAND_OTHER] = "other"};
    const uf_command *command = &memory->step->commands[index];
    const uf_pipeline *pipeline = command->kind == UF_COMMAND_DISPATCH
                                      ? uf_find_pipeline(memory->catalog, command->pipeline)
                                      : NULL;
    return pipeline && *pipeline->name ? pipeline->name : kinds[command->kind];
}

int32_t vw_command_of(const uf_memory *memory, int32_t tensor)
{
    if (tensor < 0 || tensor >= memory->step->graph->node_count)
        return VW_NONE;
    int32_t group = memory->attribution->group_of[tensor];
    return group == UF_NO_GROUP ? VW_NONE : memory->attribution->groups[group].main_command;
}

bool vw_tensor_matches(const vw_scene *scene, int32_t index, const char *text)
{
    const uf_tensor *tensor = &scene->graph->tensors[index];
    int32_t command = vw_command_of(scene->memory, index);
    char number[16];
    snprintf(number, sizeof number, "%d", index);
    if (!text[strspn(text, "0123456789")])
        return strcmp(number, text) == 0;
    return uf_name_contains(tensor->name, text) || uf_name_contains(tensor->op_name, text) ||
           (command != VW_NONE && uf_name_contains(vw_command_name(scene->memory, command), text));
}

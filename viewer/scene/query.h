// Questions about a scene: exact rows, who touched an address, what matches a search.
#ifndef UF_VIEWER_QUERY_H
#define UF_VIEWER_QUERY_H

#include "viewer/scene/scene.h"

// The runs of a shape's bytes that meet `within`. VW_NONE if there are more than `limit`.
int vw_shape_rows(const vw_shape *shape, uf_range within, uf_range *rows, int limit);
bool vw_shape_covers(const vw_shape *shape, uint32_t buffer, uint64_t address);

// The last write of an address before a place's time, and the first read after it; or NULL.
const vw_shape *vw_last_writer(const vw_scene *scene, vw_place place);
const vw_shape *vw_next_reader(const vw_scene *scene, vw_place place);

// Whether the name, op or kernel of a tensor contains the text, in any letter case, or the text is
// its index.
bool vw_tensor_matches(const vw_scene *scene, int32_t index, const char *text);

// "'x'", or "ADD 12" for a node that has only ggml's default name.
const char *vw_short_name(uf_arena *arena, const uf_graph *graph, int32_t index);
bool vw_has_name(const uf_tensor *tensor);
// The name of a dispatch's pipeline, or the kind of any other command.
const char *vw_command_name(const uf_memory *memory, int32_t index);
// The command that does a node's work, or VW_NONE.
int32_t vw_command_of(const uf_memory *memory, int32_t tensor);

#endif

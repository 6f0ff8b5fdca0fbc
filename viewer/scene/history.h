// The history of one address, as the rows of a list: each tenant, then who writes and reads it.
#ifndef UF_VIEWER_HISTORY_H
#define UF_VIEWER_HISTORY_H

#include "viewer/scene/scene.h"

typedef struct vw_history_row {
    const char *text, *nodes;
    int32_t tensor; // what a click pins
    double time;
    bool tenant;
} vw_history_row;

// The zero value is empty.
typedef struct vw_history {
    vw_history_row *rows; // an stb_ds array
    int32_t tenant_count;
    int32_t scroll; // the first row on show
    uf_arena arena;
} vw_history;

// It is scrolled to the tenant at the place's time.
void vw_history_build(vw_history *history, const vw_scene *scene, vw_place place);
void vw_history_free(vw_history *history);

#endif

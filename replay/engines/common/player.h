// Plays a trace's events on an engine, so that state carries from graph to graph.
#ifndef UF_PLAYER_H
#define UF_PLAYER_H

#include "replay/engines/common/engine.h"

typedef struct uf_player uf_player;

// All optional.
typedef struct uf_player_hooks {
    void *context;
    // Takes the place of engine->calls->run for every split.
    bool (*split)(void *context, const uf_slice *slice, uf_error *error);
    // Comes just before a step's first split, when all its inputs are in place.
    bool (*begin)(void *context, const uf_step *step, uf_error *error);
    // The bytes that a READ got, beside the RESULT that the recorded run got.
    void (*result)(void *context, const uf_event *read, const void *bytes,
                   const uf_event *recorded);
} uf_player_hooks;

typedef struct uf_player_setup {
    uf_engine *engine;
    uf_trace *trace;
    const char *model; // where the model is now, or NULL
    uf_player_hooks hooks;
    // Optional. Called before each split, and with a count of 0 before a large upload.
    void (*progress)(void *context, uint64_t step, int32_t first, int32_t count);
    void *progress_context;
    bool random_weights; // see core/random/stand_ins.h; recorded results then come without values
} uf_player_setup;

uf_player *uf_player_open(const uf_player_setup *setup);
void uf_player_close(uf_player *player);

// The nodes that a SPLIT event hands over.
uf_slice uf_split_slice(const uf_step *step, const uf_event *split);

// Plays step `index`. Steps are played in order from 0.
bool uf_player_step(uf_player *player, uint64_t index, uf_error *error);

#endif

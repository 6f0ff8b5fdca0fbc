// Keeps the models of recent steps, since a run repeats a few graphs many times.
#ifndef UF_MODELS_H
#define UF_MODELS_H

#include "core/memory/in_flight.h"

typedef struct uf_kept_model {
    uf_arena arena;
    const uf_memory *memory; // of a copy of the first step that had it, without the step's data
    uint64_t key, last_graph;
    uint64_t race_free_key; // uf_in_flight_step's
    bool seen, clean;       // the checker's: it was checked, and has no fault whatever the data
} uf_kept_model;

// The zero value is empty.
typedef struct uf_models {
    uf_kept_model *kept;
    bool forgot; // work in flight had to be forgotten, to bound memory
} uf_models;

// Valid until the next call. Models that `in_flight` points into stay.
uf_kept_model *uf_models_get(uf_models *models, const uf_catalog *catalog, const uf_step *step,
                             uf_in_flight *in_flight);
void uf_models_free(uf_models *models);

#endif

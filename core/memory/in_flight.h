// What the devices may still be doing, followed across submissions, graphs and steps.
#ifndef UF_IN_FLIGHT_H
#define UF_IN_FLIGHT_H

#include "core/memory/rows.h"

// A touch, and the graph in which it was made.
typedef struct uf_race_side {
    const uf_memory *memory;
    const uf_touch *touch;
    uint64_t graph;
} uf_race_side;

typedef enum uf_missing_sync {
    UF_MISSING_SYNC_BARRIER,   // two commands of one queue
    UF_MISSING_SYNC_SEMAPHORE, // of two queues
    UF_MISSING_SYNC_WAIT,      // a device's work, and then the host
} uf_missing_sync;

// Two touches of the same bytes, one of them a write, that nothing orders.
typedef struct uf_race {
    uf_missing_sync missing;
    uf_race_side earlier, later;
    uf_common_bytes bytes;
    uf_certainty certainty;
} uf_race;

typedef struct uf_in_flight uf_in_flight;

uf_in_flight *uf_in_flight_open(void);
void uf_in_flight_close(uf_in_flight *f);

// Whether a queue needs barriers is in the profile of its backend.
//
// Plays `step`, of which `memory` is the model, and appends its races to an stb_ds array. Once a
// barrier is found missing it counts as there. False if there was too much to follow. The model
// must live for as long as uf_in_flight_oldest is not above the step's number. `race_free_key`
// belongs to the model and starts as 0: with it, a repeat of a step without races takes next to no
// time.
bool uf_in_flight_step(uf_in_flight *in_flight, const uf_memory *memory, const uf_step *step,
                       uf_trace *trace, uint64_t *race_free_key, uf_race **races);
// The lowest graph number that has work in flight, or UINT64_MAX.
uint64_t uf_in_flight_oldest(const uf_in_flight *f);
// Goes on as if the host had waited for everything.
void uf_in_flight_forget(uf_in_flight *f);

#endif

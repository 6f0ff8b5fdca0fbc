// What the devices may still be doing, followed across submissions, graphs and steps.
#ifndef UF_FLIGHT_H
#define UF_FLIGHT_H

#include "core/memory/rows.h"

// A touch, and the graph in which it was made.
typedef struct uf_party {
    const uf_memory *memory;
    const uf_touch *touch;
    uint64_t graph;
} uf_party;

typedef enum uf_gap {
    UF_GAP_BARRIER,   // two commands of one queue
    UF_GAP_SEMAPHORE, // of two queues
    UF_GAP_WAIT,      // a device's work, and then the host
} uf_gap;

// Two touches of the same bytes, one of them a write, that nothing orders.
typedef struct uf_race {
    uf_gap gap;
    uf_party earlier, later;
    uf_common_bytes bytes;
    uf_certainty certainty;
} uf_race;

typedef struct uf_in_flight uf_in_flight;

uf_in_flight *uf_in_flight_open(void);
void uf_in_flight_close(uf_in_flight *flight);

// Plays `step`, of which `memory` is the model, and appends its races to an stb_ds array. Once a
// barrier is found missing it counts as there. False if there was too much to follow. The model
// must live for as long as uf_in_flight_oldest is not above the step's number. `quiet` belongs to
// the model and starts as 0: with it, a repeat of a step without races takes next to no time.
bool uf_in_flight_step(uf_in_flight *flight, const uf_memory *memory, const uf_step *step,
                       uf_trace *trace, uint64_t *quiet, uf_race **races);
// The lowest graph number that has work in flight, or UINT64_MAX.
uint64_t uf_in_flight_oldest(const uf_in_flight *flight);
// Goes on as if the host had waited for everything.
void uf_in_flight_forget(uf_in_flight *flight);

#endif

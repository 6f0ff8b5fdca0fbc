// Plays a step one byte at a time, as a second opinion that shares no code with core/check.
//
// Every byte holds a tag made from its writer and from all that the writer read. A changed step is
// harmful if some reader sees other tags than in the healthy step, if two commands race for a
// byte, if a kernel overwrites an input that it still needs, or if a node is computed twice.
#ifndef UF_SIMULATION_H
#define UF_SIMULATION_H

#include "core/attribution/attribution.h"

// A command of a changed step. `origin` is its index in the healthy one, or -1 for a new barrier.
typedef struct sim_command {
    uf_command command;
    int32_t origin, submit;
} sim_command;

typedef struct simulation simulation;

// What each command does is taken from the healthy step, where it is not in doubt.
simulation *sim_open(const uf_catalog *catalog, const uf_step *healthy,
                     const uf_attribution *attribution);
void sim_close(simulation *sim);

// The first free byte of a buffer, and how far the simulation reaches in it.
uint64_t sim_used(const simulation *sim, uint32_t buffer);
uint64_t sim_room(const simulation *sim, uint32_t buffer);
// The tensors that a healthy command reads or writes, ended by UF_NO_TENSOR.
const int32_t *sim_tensors(const simulation *sim, int32_t command, bool written);

// Plays the healthy commands, once, before any others. Returns what is wrong with them, or NULL.
const char *sim_learn(simulation *sim, const sim_command *commands, size_t count);
// `layout` has the healthy graph's indices. Returns what the harm is, or NULL.
const char *sim_harm(simulation *sim, const uf_graph *layout, const sim_command *commands,
                     size_t count);

#endif

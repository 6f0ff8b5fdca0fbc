// Where a worker's time goes, for --verbose.
#ifndef UF_WORKER_PHASES_H
#define UF_WORKER_PHASES_H

#include "replay/engines/common/engine.h"

typedef enum uf_phase {
    UF_PHASE_START,
    UF_PHASE_BUFFERS,
    UF_PHASE_WRITE,
    UF_PHASE_READ,
    UF_PHASE_RUN,
    UF_PHASE_REFERENCE,
    UF_PHASE_CLOSE,
    UF_PHASES
} uf_phase;

// Counts the time from `since`, a value of uf_now(), until now.
void uf_phase_add(uf_phase phase, double since);
// From now on, the engine's calls count towards their phases.
void uf_phases_watch(uf_engine *engine);
// One line on standard error, for a job that began at `since`.
void uf_phases_print(double since);

#endif

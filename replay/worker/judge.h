// Judges one unit from identical inputs: fused against unfused, and unfused against the reference.
#ifndef UF_JUDGE_H
#define UF_JUDGE_H

#include "replay/worker/groups.h"
#include "replay/worker/live_values.h"
#include "replay/worker/node_runner.h"
#include "replay/worker/task.h"

typedef struct uf_judge {
    uf_task *task;
    uf_engine *subject;
    // Where nodes run alone: [1] for splits of the host. `reference` is the subject's CPU backend.
    uf_node_runner unfused[2], reference;

    // The split at hand.
    uint64_t step_index;
    const uf_slice *split;
    bool on_host;
    const uf_readers *readers;
    uf_live_values *custody; // sees what units read and write, or NULL

    bool keeps_errors;
    uf_node_error *node_errors; // stb_ds array
    uint64_t judged, unproven, findings;
} uf_judge;

// Makes the subject compute the unit.
typedef bool uf_unit_runner(void *context, const uf_slice *unit, uf_error *error);

// Adds at most one finding, with `circumstance` among its evidence unless that is NULL. After one,
// the subject holds the right result, so that the damage does not spread.
bool uf_judge_unit(uf_judge *judge, const uf_judged_group *unit, uf_unit_runner *run, void *context,
                   const char *circumstance, uf_error *error);

#endif

// The fault that is being reduced, and whether a trace still has it.
#ifndef UF_REDUCE_TARGET_H
#define UF_REDUCE_TARGET_H

#include "replay/tools/reduce/reduce.h"

typedef struct uf_target {
    uf_report held;
    // One fault can show in both ways, and then both are held. Either may be NULL.
    const uf_finding *checked;  // what `check` finds
    const uf_finding *replayed; // what `replay` finds
    bool needs_streams;     // only the build can tell whether it still spreads the nodes over them
    bool asks_scheduler;    // the replayed fault is a scheduler's, and there is a build to ask
    bool rescheduled;       // that scheduler has to cause it too; the search sets this
    uf_predicate predicate; // for `replayed`
    uf_replay_options options;
    const char *folder;
    uf_error failure; // why the latest replay gave no answer; status UF_OK if it gave one
} uf_target;

// Picks the finding to hold; there may be none. Close the target after a failure too.
bool uf_target_open(uf_target *target, const uf_reduce_setup *setup, const char *folder,
                    uf_report *notes, uf_error *error);
void uf_target_close(uf_target *target);

// The replayed finding, or else the checked one, or NULL.
const uf_finding *uf_target_finding(const uf_target *target);
// Whether the values that the graph computes with can matter to the answer.
bool uf_target_needs_values(const uf_target *target);
bool uf_target_occurs(uf_target *target, const char *path);
// Asks in fresh processes, several times. Fills the result's rate, and adds the finding to it.
void uf_target_verify(uf_target *target, const char *path, uf_reduction *result);

#endif

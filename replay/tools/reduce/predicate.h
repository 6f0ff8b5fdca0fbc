// Decides whether a trace still has the fault that is being reduced.
#ifndef UF_ORACLE_H
#define UF_ORACLE_H

#include "replay/tools/reduce/reduce.h"

typedef struct uf_predicate {
    uf_report held;
    // One fault can show in both ways, and then both are held. Either may be NULL.
    const uf_finding *proof;   // what `check` finds
    const uf_finding *symptom; // what `replay` finds
    bool asks_scheduler;       // the symptom is a scheduler's, and there is a build to ask
    bool rescheduled;          // that scheduler has to bring it about too; the search sets this
    uf_replay_options options;
    const char *folder;
    uf_error trouble; // why the latest replay gave no verdict; status UF_OK if it gave one
    uint32_t doubts;  // replays left to spend on whether a miss was luck
    uint32_t tries;   // replays that must all miss the symptom before it counts as gone
} uf_predicate;

// Picks the finding to hold; there may be none. Close the oracle after a failure too.
bool uf_predicate_open(uf_predicate *oracle, const uf_reduce_setup *setup, const char *folder,
                       uf_report *notes, uf_error *error);
void uf_predicate_close(uf_predicate *oracle);

// Whether a finding, which may be NULL, is of two accesses with nothing to order them.
bool uf_is_race(const uf_finding *finding);
// The symptom, or else the proof, or NULL.
const uf_finding *uf_predicate_finding(const uf_predicate *oracle);
// Whether the values that the graph computes with can matter to the answer.
bool uf_predicate_needs_values(const uf_predicate *oracle);
bool uf_predicate_ask(uf_predicate *oracle, const char *path);
// Asks in fresh processes, several times. Fills the result's rate, and adds the finding to it.
void uf_predicate_verify(uf_predicate *oracle, const char *path, uf_reduction *result);

#endif

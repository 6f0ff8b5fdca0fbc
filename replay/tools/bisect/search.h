// What all searches share: one finding held fixed, the replays made so far, and how many replays
// without the finding it takes to believe that it is gone.
#ifndef UF_BISECT_HUNT_H
#define UF_BISECT_HUNT_H

#include "core/base/containers.h"
#include "core/trace/reader.h"
#include "replay/tools/bisect/bisect.h"

// One way of replaying, with all its runs.
typedef struct uf_trial {
    const char *label;
    uf_replay_options options;
    const char *trace;    // in place of the setup's, or NULL
    bool unfused;         // when it is timed
    uf_verdict *verdicts; // an stb_ds array
    uf_error failure;     // why it gave no verdict, or a crash; status UF_OK otherwise
    uint64_t commands;    // a hash of what it dispatches, or 0 until that is known
    bool absolved;        // it has been answered with UF_GONE
    bool listed;          // among the skipped
} uf_trial;

typedef enum uf_answer { UF_GONE, UF_PRESENT, UF_UNUSABLE } uf_answer;

typedef struct uf_search {
    const uf_bisect_setup *setup;
    uf_bisection *result;
    uf_arena *arena; // the result's
    uf_trace *trace;
    uf_window graphs; // the guilty graph alone, once that is known to be enough
    uf_trial **trials;
    bool crash_is_fault; // otherwise a run that crashes is skipped
    uint32_t needed;     // runs without the finding that make it absent
    bool unsettled;      // an earlier answer is in doubt
} uf_search;

// How often a result is repeated before it is reported.
enum { UF_HUNT_REPEATS = 3 };

// Closing is needed after a failure too. It completes the result.
bool uf_search_open(uf_search *hunt, const uf_bisect_setup *setup, uf_bisection *result,
                    uf_error *error);
void uf_search_close(uf_search *hunt);

// The trial with this label, made with these options if it is new. What they point to must last.
uf_trial *uf_search_trial(uf_search *hunt, const char *label, const uf_replay_options *options);
// Replays until the trial has had `runs` runs. False if it is unusable; it is then listed.
bool uf_search_run(uf_search *hunt, uf_trial *trial, uint32_t runs);
void uf_search_skip(uf_search *hunt, uf_trial *trial);

// The finding that is held fixed, or NULL.
const uf_finding *uf_search_finding(const uf_search *hunt);
// The first verdict of a trial that has such a finding, or NULL. `found` may be NULL.
const uf_verdict *uf_trial_showing(const uf_trial *trial, const uf_finding *finding,
                                   const uf_finding **found);
// Holds a finding that `trial` has shown, and measures how reliably it does.
void uf_search_hold(uf_search *hunt, uf_trial *trial, const uf_finding *finding);
void uf_search_release(uf_search *hunt);
// Holds the setup's finding or else the first of `trial`; with none, it writes the conclusion.
bool uf_search_start(uf_search *hunt, uf_trial *trial, uf_error *error);

uf_answer uf_search_ask(uf_search *hunt, uf_trial *trial);
// The same with more runs, for the answer that will be reported.
uf_answer uf_search_confirm(uf_search *hunt, uf_trial *trial);
// Whether the finding has turned out flakier than the search since the last call assumed. That
// search is then to be repeated; the runs made so far still count.
bool uf_search_again(uf_search *hunt);

// Notes the faults that a trial has besides the one that is held fixed.
void uf_search_note_others(uf_search *hunt, const uf_trial *trial);
// Adds a culprit. False if it is one already.
bool uf_search_blame(uf_search *hunt, const char *name);
void uf_search_conclude(uf_search *hunt, const char *format, ...) UF_PRINTF(2, 3);
void uf_search_evidence(uf_search *hunt, const char *format, ...) UF_PRINTF(2, 3);
// "kernel-mismatch at L2_NORM".
const char *uf_search_fault(uf_search *hunt, const uf_finding *finding);
// Of an stb_ds array.
const char *uf_search_join(uf_search *hunt, const char *const *words, const char *separator);

#endif

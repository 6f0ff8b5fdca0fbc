// "Does it still fail?": whether one fixed finding occurs in a replay, allowing for flakiness.
//
// One run with the finding proves it present. How many runs without it make it absent depends on
// its rate over all trials that are known to have it:
//   - it has shown every time, and at least UF_CONFIRM_RUNS times: one run;
//   - it has shown every time, but less often than that: UF_CONFIRM_RUNS;
//   - it has missed a run, or is of the kind `nondeterministic`: enough runs that it would hide in
//     all of them with a chance of 1%, and at most 20.
#ifndef UF_PREDICATE_H
#define UF_PREDICATE_H

#include "replay/verdict/verdict.h"

enum { UF_CONFIRM_RUNS = 3 };

// One way of replaying, with all its runs.
typedef struct uf_trial {
    const char *label;
    uf_replay_options options; // the predicate's `graphs` replace these options' own
    const char *trace;         // the predicate's, unless the caller sets another
    uf_verdict *verdicts;      // an stb_ds array
    uf_error failure;          // why it cannot run, or an unrelated crash; status UF_OK otherwise
    bool answered_absent, skipped;
    // For callers that time trials.
    bool unfused;
    uint64_t commands; // a hash of what it dispatches, or 0 until that is known
} uf_trial;

typedef enum uf_answer { UF_GONE, UF_PRESENT, UF_UNUSABLE } uf_answer;

// Of the runs that should have shown the finding, how many did. Fewer than all: it is flaky.
typedef struct uf_rate {
    uint32_t shown, runs;
} uf_rate;

// The caller sets the members of the first block; all but `report` may be zero.
typedef struct uf_predicate {
    uf_report *report; // its first finding is the fixed one; trials live in its arena
    const char *trace;
    uf_window graphs;
    uf_rate earlier;    // runs that are not among the trials
    bool skips_crashes; // also while no finding is fixed; once one is, every other crash is skipped
    void (*progress)(const char *label, const char *outcome);
    bool (*replay)(const char *trace, const uf_replay_options *options, uf_verdict *verdict,
                   uf_error *error); // in place of uf_replay

    uf_trial **trials, **skipped; // stb_ds arrays
    uint32_t replays;
    bool in_doubt; // an earlier answer may be wrong
} uf_predicate;

// Frees all trials and their verdicts. Their runs still count towards the rate, and the predicate
// can be used further.
void uf_predicate_clear(uf_predicate *predicate);

// The fixed finding, or NULL.
const uf_finding *uf_predicate_finding(const uf_predicate *predicate);
uf_rate uf_predicate_rate(const uf_predicate *predicate);

// The trial with this label, made with these options if it is new. What they point to must last.
uf_trial *uf_predicate_trial(uf_predicate *predicate, const char *label,
                             const uf_replay_options *options);
// Replays until the trial has had `runs` runs. False if it is unusable; it is then skipped.
bool uf_predicate_run(uf_predicate *predicate, uf_trial *trial, uint32_t runs);
// Lists a trial that has a failure among the skipped.
void uf_predicate_skip(uf_predicate *predicate, uf_trial *trial);
// Replays until the trial has a finding of any kind, at most `runs` times; gives the first or NULL.
const uf_finding *uf_predicate_find_any(uf_predicate *predicate, uf_trial *trial, uint32_t runs);
// The trial's own rate, from `runs` runs, or from 8 if the finding is or turns out to be flaky.
uf_rate uf_predicate_measure(uf_predicate *predicate, uf_trial *trial, uint32_t runs);
// Judges only these graphs from now on, if one more run of the trial shows the finding within them.
bool uf_predicate_narrow(uf_predicate *predicate, uf_trial *trial, uint64_t first, uint64_t last);

uf_answer uf_predicate_ask(uf_predicate *predicate, uf_trial *trial);
// The same with at least UF_CONFIRM_RUNS misses, for an answer that will be reported.
uf_answer uf_predicate_confirm(uf_predicate *predicate, uf_trial *trial);
// Whether the finding has turned out flakier than the answers since the last call assumed. A search
// that relied on them is then to be repeated; the runs made so far still count.
bool uf_predicate_in_doubt(uf_predicate *predicate);

// The finding of the report that is the same as `finding`, or NULL. `finding` may be NULL.
const uf_finding *uf_same_finding_in(const uf_report *report, const uf_finding *finding);
// The first verdict of a trial that has such a finding, or NULL. `found` may be NULL.
const uf_verdict *uf_trial_showing(const uf_trial *trial, const uf_finding *finding,
                                   const uf_finding **found);
// How many of the trial's runs showed the finding.
uf_rate uf_trial_rate(const uf_trial *trial, const uf_finding *finding);
// Whether a finding, which may be NULL, is of two accesses with nothing to order them.
bool uf_is_race(const uf_finding *finding);
// Whether a finding, which may be NULL, comes from how the host orders work and places tensors.
bool uf_is_scheduling_fault(const uf_finding *finding);
// "fault in which L2_NORM gives a wrong result".
const char *uf_fault_name(uf_arena *arena, const uf_finding *finding);

#endif

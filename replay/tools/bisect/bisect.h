// Searches for what a fault or a slowdown depends on, by replaying one trace again and again.
#ifndef UF_BISECT_H
#define UF_BISECT_H

#include "replay/tools/timing/timing.h"
#include "replay/verdict/predicate.h"

typedef struct uf_bisect_setup {
    const char *trace;
    uf_replay_options options; // what every replay starts from
    bool time;                 // look for a slowdown, not for a wrong result
    // All optional.
    const uf_finding *finding; // one that a replay with `options` has just given: hold this fixed
    void (*progress)(const char *tried, const char *outcome);
    // These take the place of uf_replay and uf_time.
    bool (*replay)(const char *trace, const uf_replay_options *options, uf_verdict *verdict,
                   uf_error *error);
    bool (*measure)(uf_arena *arena, const char *trace, const uf_time_side *sides,
                    size_t side_count, uf_profile *profiles, uf_report *report, uf_error *error);
} uf_bisect_setup;

typedef struct uf_skipped {
    const char *name, *reason;
} uf_skipped;

// Two times that a search set against each other.
typedef struct uf_compared_times {
    const char *names[2]; // a slowdown is from the first to the second
    uf_measure times[2];
    const char *outcome; // of the second: "slower", "faster", "within noise" or "the same commands"
    double noise, smallest_slowdown; // as shares of the time
    const char *text;                // all of that in a line
} uf_compared_times;

// The zero value is empty. Arrays are stb_ds arrays; strings live in the report's arena.
typedef struct uf_bisection {
    uf_report report;       // the finding that was held fixed, if there is one, and notes
    const char *conclusion; // one sentence
    const char **evidence;  // a line each
    const char **culprits;  // switches by their variable, kernels, fusion sites, variant bits
    const char *changed_at; // one of the builds, as given; or NULL
    uf_skipped *skipped;    // what crashed or could not run
    bool exchanged; // the culprits are kernels, confirmed by exchanging them between two builds
    uf_compared_times *timings;
    uf_rate rate;
    uint32_t replays;
    json_t *details; // further fields for JSON output
} uf_bisection;

// Each fills a zeroed result, which has to be freed after a failure too. Finding no fault, or
// nothing that clears it, is no failure.

// The first of the ordered builds whose verdict differs from that of the first usable one.
bool uf_bisect_builds(const uf_bisect_setup *setup, const char *const *builds, uf_bisection *result,
                      uf_error *error);
// The smallest set of backend switches that clears the fault. Each culprit is to be set to 1.
bool uf_bisect_switches(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error);
// The fusion sites of the finding's graph that have to be turned off.
bool uf_bisect_fusions(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error);
// The kernels that differ between two builds and cause the fault.
bool uf_bisect_kernels(const uf_bisect_setup *setup, const char *good, const char *bad,
                       uf_bisection *result, uf_error *error);

// Checks and times every variant mask of a kernel of the builtin engine, and names harmful bits.
bool uf_bisect_variants(const uf_bisect_setup *setup, uf_bisection *result, uf_error *error);

void uf_bisection_free(uf_bisection *result);

#endif

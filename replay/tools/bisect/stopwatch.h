// Whether one way of replaying is slower than another.
#ifndef UF_BISECT_STOPWATCH_H
#define UF_BISECT_STOPWATCH_H

#include "replay/tools/bisect/search.h"

typedef enum uf_order { UF_LEVEL, UF_FIRST_SLOWER, UF_SECOND_SLOWER } uf_order;

typedef struct uf_timed_pair {
    const uf_trial *trials[2];
    uf_profile profiles[2];
    uf_order order;
    double ratio; // of the slower total to the faster
} uf_timed_pair;

// Times trials side by side, into one profile each. If that fails, those at fault are listed.
bool uf_stopwatch(uf_search *hunt, uf_trial *const *trials, size_t count, uf_profile *profiles);

// A search makes many comparisons, so a difference counts only if a second measurement has it too.
// Trials that dispatch the same are level without being timed.
// False if a trial is unusable.
bool uf_race_run(uf_search *hunt, uf_trial *first, uf_trial *second, uf_timed_pair *race);
// Adds a race that has a loser as a `slowdown` finding, at the graph that lost the most.
uf_finding *uf_race_report(uf_search *hunt, const uf_timed_pair *race);

// "1.25 ms (1.21 to 1.31)": the median and the quartiles.
const char *uf_measure_text(uf_search *hunt, const uf_measure *measure);

#endif

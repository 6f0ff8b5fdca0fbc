// Whether one way of replaying is slower than another.
#ifndef UF_BISECT_SLOWDOWN_H
#define UF_BISECT_SLOWDOWN_H

#include "replay/tools/bisect/search.h"

typedef enum uf_speed_order { UF_EQUALLY_FAST, UF_FIRST_SLOWER, UF_SECOND_SLOWER } uf_speed_order;

typedef struct uf_timed_pair {
    const uf_trial *trials[2];
    uf_profile profiles[2];
    uf_speed_order order;
    double ratio; // of the slower total to the faster
} uf_timed_pair;

// Times trials side by side, into one profile each. If that fails, those that cannot run are
// skipped.
bool uf_time_trials(uf_search *search, uf_trial *const *trials, size_t count, uf_profile *profiles);

// A search makes many comparisons, so a difference counts only if a second measurement has it too.
// Trials with identical GPU commands count as equally fast, and those commands are timed only once.
// Adds the pair to the result's timings. False if a trial is unusable.
bool uf_time_pair(uf_search *search, uf_trial *first, uf_trial *second, uf_timed_pair *pair);
// Adds two times to the result's timings, with what they could and could not have shown.
void uf_list_times(uf_search *search, const char *first_name, const uf_measure *first,
                   const char *second_name, const uf_measure *second, uf_speed_order order);
// By one measurement.
uf_speed_order uf_order_of(const uf_measure *first, const uf_measure *second);
// Adds a pair of unequal speed as a `slowdown` finding, at the graph that differs most.
uf_finding *uf_report_slowdown(uf_search *search, const uf_timed_pair *pair);

// "1.25 ms (1.21 to 1.31)": the median and the quartiles.
const char *uf_measure_text(uf_search *search, const uf_measure *measure);

#endif

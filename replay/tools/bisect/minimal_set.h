// Of many things that can be turned off, the fewest that make a finding go away.
#ifndef UF_BISECT_MINIMAL_SET_H
#define UF_BISECT_MINIMAL_SET_H

#include "replay/tools/bisect/search.h"

// A set is an ascending stb_ds array of numbers below `count`.
typedef struct uf_minimal_set {
    uf_search *search;
    int32_t count;
    uf_trial *(*trial)(const struct uf_minimal_set *problem, const int32_t *set);
    const void *context;
    int32_t **guesses; // sets to try first; an stb_ds array that uf_minimal_set_find releases
    // Few enough to try one by one if the search ends with several, or if all together cannot run.
    bool few;
    bool sure_guesses; // every member of a guess is known to be needed, so none is tried without
} uf_minimal_set;

int32_t *uf_set_of(int32_t member);
// A set that clears the finding and from which no member can be left out, or NULL.
int32_t *uf_minimal_set_find(uf_minimal_set *problem);

#endif

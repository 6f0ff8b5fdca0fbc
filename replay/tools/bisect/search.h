// What all of bisect's searches share: the predicate, and the result that is being written.
#ifndef UF_BISECT_SEARCH_H
#define UF_BISECT_SEARCH_H

#include "core/base/containers.h"
#include "core/trace/reader.h"
#include "replay/tools/bisect/bisect.h"

typedef struct uf_search {
    const uf_bisect_setup *setup;
    uf_bisection *result;
    uf_arena *arena; // the result's
    uf_trace *trace;
    uf_predicate predicate; // its report is the result's
} uf_search;

// Closing is needed after a failure too. It completes the result.
bool uf_search_open(uf_search *search, const uf_bisect_setup *setup, uf_bisection *result,
                    uf_error *error);
void uf_search_close(uf_search *search);

// The finding that is held fixed, or NULL.
const uf_finding *uf_search_finding(const uf_search *search);
// Holds a finding that `trial` has shown, and measures how reliably it does. From then on only the
// finding's graph is judged, if that is enough to show it.
void uf_search_hold(uf_search *search, uf_trial *trial, const uf_finding *finding);
void uf_search_release(uf_search *search);
// Holds the setup's finding or else the first of `trial`; with none, it writes the conclusion.
bool uf_search_start(uf_search *search, uf_trial *trial, uf_error *error);

// Notes the faults that a trial has besides the one that is held fixed.
void uf_search_note_others(uf_search *search, const uf_trial *trial);
// Adds a culprit. False if it is one already.
bool uf_search_blame(uf_search *search, const char *name);
void uf_search_conclude(uf_search *search, const char *format, ...) UF_PRINTF(2, 3);
void uf_search_evidence(uf_search *search, const char *format, ...) UF_PRINTF(2, 3);
// Of an stb_ds array.
const char *uf_search_join(uf_search *search, const char *const *words, const char *separator);

#endif

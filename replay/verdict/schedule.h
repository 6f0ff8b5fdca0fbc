// The recorded order and layout are the old scheduler's work. Whether another build still has their
// faults shows only if its own scheduler runs.
#ifndef UF_VERDICT_SCHEDULE_H
#define UF_VERDICT_SCHEDULE_H

#include "replay/verdict/stages.h"

// Judges each such fault in `checked` on its own, and moves those that this build does not make
// into `fixed`. Then `checked` holds what can be held against the build.
bool uf_judge_schedule(uf_stages *stages, uf_report *checked, uf_report *fixed, uf_error *error);
// If the program stopped in a graph whose nodes replay without a crash, the scheduler may have been
// at work. Runs that graph through the build's, and reports a crash in stages->measured.
bool uf_try_unfinished_graph(uf_stages *stages, uf_error *error);

#endif

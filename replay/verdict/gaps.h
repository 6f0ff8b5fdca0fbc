// What a replay has left unexamined, and whether that rules out a clean verdict.
#ifndef UF_VERDICT_GAPS_H
#define UF_VERDICT_GAPS_H

#include "replay/verdict/stages.h"

// Whether the run that has just ended had the recording's build, device and switches.
bool uf_is_recorded_setup(const uf_stages *s);
// After the last stage: fills in the report's `unexamined` and `overrides`.
void uf_note_gaps(const uf_stages *s);

#endif

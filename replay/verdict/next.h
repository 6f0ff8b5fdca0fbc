// What to try after a replay.
#ifndef UF_VERDICT_NEXT_H
#define UF_VERDICT_NEXT_H

#include "core/report/report.h"
#include "replay/protocol/options.h"

// The options as they would be typed, each after a space.
const char *uf_replay_words(uf_arena *arena, const uf_replay_options *options);
// Gives each finding of a replay with these options its next command.
void uf_suggest_next(const char *trace, const uf_replay_options *options, uf_report *report);

#endif

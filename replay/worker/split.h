// Judges one split: unit by unit, and then whether it gives the same when it runs in one piece.
#ifndef UF_JUDGE_SPLIT_H
#define UF_JUDGE_SPLIT_H

#include "replay/worker/judge.h"

// Leaves the subject as if it had run judge->split.
bool uf_judge_split(uf_judge *judge, const uf_observation *seen, uf_error *error);

#endif

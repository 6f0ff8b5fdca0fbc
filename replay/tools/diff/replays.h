// The state of a diff of one recording on two builds or backends.
#ifndef UF_DIFF_REPLAYS_H
#define UF_DIFF_REPLAYS_H

#include "replay/tools/diff/diff.h"

typedef struct uf_replay_pair {
    const char *path;
    uf_trace *trace;
    uf_replay_options options[2];
    bool other_backend; // rather than another build
    uf_diff *diff;
    const char *folder; // of temporary files
    const char *crash;  // in words, or NULL
    uint64_t crash_graph;
    bool reproducible; // in pieces, each side gave the bits that it gave whole
} uf_replay_pair;

// After the runs: decides whether a node is at fault and on which side, and concludes the diff.
bool uf_judge_replays(uf_replay_pair *pair, uf_error *error);

#endif

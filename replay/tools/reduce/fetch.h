// The values that a trace's run has at the edges of a part. A worker replays the run to get them.
#ifndef UF_FETCH_H
#define UF_FETCH_H

#include "replay/protocol/options.h"
#include "replay/tools/reduce/cut.h"

typedef struct uf_fetcher {
    const char *trace;
    const uf_replay_options *options;
    const char *folder; // keeps what was fetched, a file each
} uf_fetcher;

// Sets `bytes[i]` to those of feed i, or to NULL if the run died before it had them.
bool uf_fetch_feeds(uf_arena *arena, const uf_fetcher *fetcher, const uf_cut *cut,
                    const void **bytes, uf_error *error);

#endif

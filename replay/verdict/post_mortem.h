// What a worker that died has left behind: its log and its stack.
#ifndef UF_POST_MORTEM_H
#define UF_POST_MORTEM_H

#include "core/report/report.h"

// The strings live in the arena, and are "" where nothing is known.
typedef struct uf_post_mortem {
    const char *reason;     // the line of the log that most likely says why, with a short file name
    const char *gist;       // the same without what changes from build to build or from run to run
    uf_source_place source; // of a failed assertion in ggml
    const char **frames;    // innermost first, and NULL-terminated; those of abort() left out
} uf_post_mortem;

uf_post_mortem uf_examine_remains(uf_arena *arena, const char *log, const char *frames);

#endif

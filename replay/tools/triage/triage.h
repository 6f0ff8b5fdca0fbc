// From a command to a bug report: records, checks, replays, reduces, draws and finds a workaround.
#ifndef UF_TRIAGE_H
#define UF_TRIAGE_H

#include "capture/inject/launch.h"
#include "core/report/report.h"
#include "replay/protocol/options.h"

typedef struct uf_triage_setup {
    const char *const *command; // NULL-terminated
    const char *folder;         // new or empty; NULL picks a free name
    uf_window graphs;           // those to record
    bool output_to_stderr;      // the command's, which leaves ours to the result
    void (*progress)(const char *format, ...) UF_PRINTF(1, 2);
    void (*recorded)(uf_arena *arena, const uf_captured *captured); // once the command has ended
} uf_triage_setup;

typedef struct uf_triage_result {
    uf_report report;        // on all of the command's processes; the caller frees it
    const char *path, *text; // of report.md
    const char *const *attachments, *const *workaround; // NULL-terminated: paths; "NAME=1"
    const char *recording; // the whole trace, if it was kept for lack of a reduced one; or NULL
} uf_triage_result;

// The result's strings live in `arena`. False if there is no report.
bool uf_triage(uf_arena *arena, const uf_triage_setup *setup, uf_triage_result *result,
               uf_error *error);

#endif

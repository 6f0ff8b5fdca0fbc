// The outcome of a triage as Markdown, short enough to paste into an issue.
#ifndef UF_ISSUE_H
#define UF_ISSUE_H

#include "core/attribution/summary.h"
#include "core/os/process.h"
#include "replay/tools/bisect/bisect.h"
#include "replay/tools/reduce/reduce.h"

typedef struct uf_issue {
    uf_trace *trace;
    const uf_summary *summary;
    uf_ending ending;        // of the recorded command
    const uf_report *report; // its first finding has the numbers of `reduction`, if any
    const uf_report *checked;
    const uf_verdict *verdict;     // each of these three is NULL if its step was not done
    const uf_bisection *bisection; // of the switches
    const uf_reduction *reduction;
    const char **files;    // those that were written; an stb_ds array
    const char **failures; // why a step was not done; likewise
} uf_issue;

bool uf_issue_write(const uf_issue *issue, const char *path, uf_error *error);

#endif

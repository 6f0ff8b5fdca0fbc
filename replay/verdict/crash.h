// Turns the death of a worker into a finding, narrowed down to the nodes that it needs.
#ifndef UF_VERDICT_CRASH_H
#define UF_VERDICT_CRASH_H

#include "replay/verdict/job.h"

// `job` is the whole run that ended as `outcome` says. `commands` is a trace of what its engine
// dispatches, or NULL. A run through the scheduler must have been observed, with its data.
bool uf_report_crash(const uf_job *job, const uf_outcome *outcome, const char *commands,
                     uf_report *report, uf_error *error);

#endif

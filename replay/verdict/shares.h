// Divides a long comparison between two workers. Each waits for the device much of the time, so
// together they take little longer than the larger share.
#ifndef UF_VERDICT_SHARES_H
#define UF_VERDICT_SHARES_H

#include "replay/verdict/job.h"

// Does a UF_JOB_COMPARE like uf_job_run. False, with nothing changed, if that is not worthwhile or
// anything is amiss: what one graph shows bears on the next, so the job must then run whole.
bool uf_compare_in_shares(uf_trace *trace, const uf_job *job, uf_report *report,
                          uf_outcome *outcome);

#endif

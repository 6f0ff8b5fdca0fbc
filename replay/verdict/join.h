// Puts what was measured and what was proven from the commands into one list, root cause first.
#ifndef UF_JOIN_H
#define UF_JOIN_H

#include "core/report/report.h"

// A mismatch takes the proof on its own nodes as its cause. A proven race takes the unsteady
// results of its graph as evidence. Notes are left where they are.
void uf_join_findings(const uf_report *measured, const uf_report *proven, uf_report *joined);

#endif

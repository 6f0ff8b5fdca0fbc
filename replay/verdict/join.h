// Merges the findings of the runs with those of the static checks into one list, root cause first.
#ifndef UF_JOIN_H
#define UF_JOIN_H

#include "core/report/report.h"

// A mismatch takes a static finding on its own nodes as its cause. A statically found race takes
// the nondeterministic results of its graph as evidence. Notes are left where they are.
void uf_join_findings(const uf_report *measured, const uf_report *checked, uf_report *joined);

#endif

// Merges the findings of the runs with those of the static checks into one list, root cause first.
#ifndef UF_JOIN_H
#define UF_JOIN_H

#include "core/report/report.h"

// A symptom takes in the static findings on its own nodes, unless an experiment has ruled them out,
// and names one as its cause if an experiment has confirmed that. A statically found race takes the
// nondeterministic results of its graph as evidence. Notes are left where they are.
void uf_join_findings(const uf_report *measured, const uf_report *checked, uf_report *joined);
// Removes the symptoms of these static findings.
void uf_drop_symptoms(uf_report *measured, const uf_report *checked);

#endif

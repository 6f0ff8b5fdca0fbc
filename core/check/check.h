// Faults that show without running anything.
#ifndef UF_CHECK_H
#define UF_CHECK_H

#include "core/report/report.h"
#include "core/trace/reader.h"

// Adds the findings and notes of a whole trace to `report`, root cause first.
bool uf_check(uf_trace *trace, uf_report *report, uf_error *error);
// The same for one step taken alone, which cannot show a race with work of an earlier step.
void uf_check_step(const uf_catalog *catalog, const uf_step *step, uf_report *report);
// The same for step `index` after the few before it, whether or not they have its faults too.
void uf_check_at(uf_trace *trace, uint64_t index, uf_report *report);
// Lists what the trace lacks of its run.
void uf_note_missing_parts(uf_trace *trace, uf_report *report);
// Gives each finding without a source that of its component, in the backend that ran its nodes.
void uf_locate_findings(uf_trace *trace, uf_report *report);

// Takes steps one at a time, in order, and keeps nothing that points into them. It knows a graph
// again by uf_step_key, so give a graph that was edited in memory the hash 0.
typedef struct uf_checker uf_checker;

uf_checker *uf_checker_open(const uf_catalog *catalog);
// With the trace, it can read the stored indices that say which rows a node touches.
uf_checker *uf_checker_of(uf_trace *trace);
void uf_checker_step(uf_checker *checker, const uf_step *step);
// What was found so far. It changes with the next step.
const uf_report *uf_checker_report(const uf_checker *checker);
// Adds what was found to `report`, root cause first, and releases the checker.
void uf_checker_close(uf_checker *checker, uf_report *report);

#endif

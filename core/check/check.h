// Faults that show without running anything.
#ifndef UF_CHECK_H
#define UF_CHECK_H

#include "core/report/report.h"
#include "core/trace/reader.h"

// Adds the findings and notes of a whole trace to `report`, root cause first.
bool uf_check(uf_trace *trace, uf_report *report, uf_error *error);
// The same for one step taken alone, which cannot show a race with work of an earlier step.
void uf_check_step(const uf_catalog *catalog, const uf_step *step, uf_report *report);

// Takes steps one at a time, in order, and keeps nothing that points into them. It knows a graph
// again by uf_step_key, so give a graph that was edited in memory the hash 0.
typedef struct uf_checker uf_checker;

uf_checker *uf_checker_open(const uf_catalog *catalog);
void uf_checker_step(uf_checker *checker, const uf_step *step);
// Adds what was found to `report`, root cause first, and releases the checker.
void uf_checker_close(uf_checker *checker, uf_report *report);

#endif

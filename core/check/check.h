// Faults that show without running anything.
#ifndef UF_CHECK_H
#define UF_CHECK_H

#include "core/report/report.h"
#include "core/trace/reader.h"

// Adds the findings and notes of a whole trace to `report`, root cause first.
bool uf_check(uf_trace *trace, uf_report *report, uf_error *error);

#endif

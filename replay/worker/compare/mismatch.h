// The finding for a result that is wrong.
#ifndef UF_WORKER_MISMATCH_H
#define UF_WORKER_MISMATCH_H

#include "core/graph/compare.h"
#include "core/report/report.h"
#include "replay/worker/compare/experiments.h"

typedef struct uf_mismatch {
    uf_group_span blamed; // one node is compared with the reference, and several with themselves
    int32_t output;
    uf_difference difference;
    uf_tolerance tolerance;
    uf_overlap_test overlap;
    const char *condition; // more evidence, or NULL
} uf_mismatch;

void uf_report_mismatch(uf_report *report, const uf_slice *split, const uf_mismatch *mismatch);

#endif

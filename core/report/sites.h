// A model repeats its layers, and with them each fault of a kernel or a fusion.
#ifndef UF_REPORT_SITES_H
#define UF_REPORT_SITES_H

#include "core/report/report.h"

// Folds the findings that are one fault at several places into one, whose evidence lists them.
void uf_report_fold_sites(uf_report *report);

#endif

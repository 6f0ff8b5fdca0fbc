// An open trace with its findings: those of `check`, and those of a replay's report.
#ifndef UF_VIEWER_DOCUMENT_H
#define UF_VIEWER_DOCUMENT_H

#include "core/check/check.h"
#include "viewer/scene/diff.h"

// NMSE of one node; negative if the report does not give it.
typedef struct vw_node_error {
    uint64_t graph;
    int32_t node;
    double fused, unfused;
} vw_node_error;

// The zero value is closed.
typedef struct vw_document {
    uf_trace *trace;
    const uf_catalog *catalog;
    uf_report replayed, checked;
    vw_node_error *errors; // an stb_ds array
    vw_diff diff;          // if the report is that of a diff
    uf_checker *checker;   // while the check goes on
    uint64_t steps_checked;
    uf_error damage; // that the check ran into
} vw_document;

// Checks only the first few graphs, so that it takes no longer for a long trace.
bool vw_document_open(vw_document *document, const char *path, uf_error *error);
void vw_document_close(vw_document *document);
// Goes on with the check for about so many seconds, or until it ends or has a new finding. Then it
// replaces the findings in `checked`, and returns true.
bool vw_document_check(vw_document *document, double seconds);
// Ends a check that is still going on, and replaces them too.
void vw_document_stop(vw_document *document);
// Takes the JSON of `replay` or `diff` in place of any earlier report. Changes nothing if it
// fails, which it does for a report of another trace too.
bool vw_document_load_report(vw_document *document, const char *path, uf_error *error);
// Whether a file starts as JSON does.
bool vw_is_report(const char *path);

#endif

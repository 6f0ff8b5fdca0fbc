// Traces for the viewer's tests and benchmark, each with one thing to show.
#ifndef UF_VIEWER_CASES_H
#define UF_VIEWER_CASES_H

#include "tests/support/mock_run.h"
#include "viewer/scene/view.h"

enum { CASE_ROW = 1024 };

// y = x + W x as one kernel, after `lead` harmless nodes. x is at CASE_ROW, and y at `y_offset`.
mock_run *case_residual(uint64_t y_offset, int32_t lead);
// The same with a computed x, on which y lies, so that the nodes run apart.
mock_run *case_guarded(void);
// A signed Hadamard transform runs fused, and its product then runs again.
mock_run *case_double_run(void);
// A delta net writes two snapshots straight into a cache, `gap` nodes before the copy.
mock_run *case_elided(int32_t gap);
// A write into every other row of a cache runs before a read that the program has first.
mock_run *case_reorder(void);
// The CPU writes over pinned bytes whose upload is in flight.
mock_run *case_race(void);
// 16 bytes beside 16 MiB, and more after 512 MiB that nothing uses.
mock_run *case_sizes(void);
// Layers of a model: norms fused with their weights, products, adds in place, reuse.
mock_run *case_layers(int32_t nodes);

// Writes `count` graphs of `m`, and then one of `last` unless that is NULL. `last` runs the same
// kernels and maybe more. Frees both, and returns `path`.
const char *case_write(const char *path, mock_run *m, uint64_t count, mock_run *last);
// Opens a trace at 1280 by 720 points.
void case_open(vw_view *view, const char *path);

#endif

// Which of ggml's environment switches a worker runs with.
#ifndef UF_SWITCHES_H
#define UF_SWITCHES_H

#include "core/backends/switches.h"
#include "core/report/report.h"

// Appends a worker's environment changes to an stb_ds array: the recorded switches, unless our own
// environment sets them; then `changes`, which may be NULL; then what turns fusion off.
void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused);

// Whether a worker would run with other switches than the recorded program did.
bool uf_switches_differ(const uf_header *recorded, const char *const *changes);
// Lists the switches of our environment as overrides, but for those that `recorded` has too.
void uf_name_overrides(const uf_header *recorded, uf_report *report);

#endif

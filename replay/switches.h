// The environment switches of ggml's backends. A trace can set these and no others.
#ifndef UF_SWITCHES_H
#define UF_SWITCHES_H

#include "core/trace/model.h"

typedef enum uf_switch_role {
    UF_SWITCH_TUNES,      // takes a number, or changes nothing that could clear a fault
    UF_SWITCH_DISABLES,   // "=1" turns a feature off
    UF_SWITCH_UNFUSES,    // "=1" turns off all fusion of its backend
    UF_SWITCH_UNREORDERS, // "=1" turns off the optimiser, which shows only when rescheduled
} uf_switch_role;

typedef struct uf_switch {
    const char *name;
    const char *registry; // its backend
    uf_switch_role role;
} uf_switch;

// Ends with a NULL name.
extern const uf_switch uf_switches[];

// The switch that "NAME" or "NAME=value" names, or NULL.
const uf_switch *uf_switch_find(const char *setting);

// Appends a worker's environment changes to an stb_ds array: the recorded switches, unless our own
// environment sets them; then `changes`, which may be NULL; then what turns fusion off.
void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused);

// Whether a worker would run with other switches than the recorded program did.
bool uf_switches_differ(const uf_header *recorded, const char *const *changes);

#endif

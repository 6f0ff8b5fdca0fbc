// The environment switches of ggml's backends. A trace can set those on our list and those whose
// name says that they turn a feature off, and no others.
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

enum { UF_LONGEST_SWITCH = 80 };

// The backend of "NAME" or "NAME=value" if the name is that of a switch that turns a feature off.
// NULL for any other, and for one that may take a file, a list or a number, or concerns logging.
const char *uf_off_switch_registry(const char *setting);

// The value that a recorded "NAME=value" may give its variable, or NULL if it may give none.
const char *uf_switch_admitted_value(const char *setting);

// Appends a worker's environment changes to an stb_ds array: the recorded switches, unless our own
// environment sets them; then `changes`, which may be NULL; then what turns fusion off.
void uf_switches_apply(uf_arena *arena, const char ***environment, const uf_header *recorded,
                       const char *const *changes, bool unfused);

// Whether a worker would run with other switches than the recorded program did.
bool uf_switches_differ(const uf_header *recorded, const char *const *changes);

#endif

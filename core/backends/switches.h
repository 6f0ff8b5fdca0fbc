// The environment switches of ggml's backends. A trace can set those that a profile lists and those
// whose name says that they turn a feature off, and no others.
#ifndef UF_BACKENDS_SWITCHES_H
#define UF_BACKENDS_SWITCHES_H

#include "core/trace/model.h"

typedef enum uf_switch_role {
    UF_SWITCH_TUNES,      // takes a number, or changes nothing that could clear a fault
    UF_SWITCH_DISABLES,   // "=1" turns a feature off
    UF_SWITCH_ENABLES,    // "=0" does
    UF_SWITCH_UNFUSES,    // "=1" turns off all fusion of its backend
    UF_SWITCH_UNREORDERS, // "=1" turns off the optimiser, which shows only when rescheduled
} uf_switch_role;

typedef struct uf_switch {
    const char *name;
    const char *registry; // its backend
    uf_switch_role role;
} uf_switch;

enum { UF_LONGEST_SWITCH = 80 };

// Counts through the switches of all profiles. NULL past the last.
const uf_switch *uf_switch_at(size_t index);

// A `setting` is "NAME" or "NAME=value".

bool uf_same_switch(const char *setting, const char *other);
// NULL if no profile lists it.
const uf_switch *uf_find_switch(const char *setting);
// The backend of a switch whose name says that it turns a feature off. NULL for any other, and for
// one that may take a file, a list or a number, or concerns logging.
const char *uf_off_switch_registry(const char *setting);
// "NAME=1" or "NAME=0": what turns off the feature of a switch.
const char *uf_switch_off(uf_arena *arena, const char *name);
// The value that a recorded setting may give its variable, or NULL if it may give none.
const char *uf_switch_admitted_value(const char *setting);

#endif

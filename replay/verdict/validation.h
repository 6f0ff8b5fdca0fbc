// The Khronos validation layer, core and synchronisation, for whatever a worker runs on Vulkan.
#ifndef UF_VALIDATION_H
#define UF_VALIDATION_H

#include "core/report/output.h"
#include "replay/protocol/options.h"

typedef struct uf_validation {
    bool wanted;
    // The layer's manifest and its version; NULL if it is missing or not wanted.
    const char *path, *version;
    // For uf_job.environment, NULL-terminated. Any number of workers may get it, one after another.
    const char *const *environment;
    const char *log; // where their messages gather
} uf_validation;

// Looks for the layer, unless options->no_validation is set, and puts its files into `folder`. A
// missing layer is no failure: uf_validation_conclude says so. The result lives in `arena`.
bool uf_validation_prepare(uf_arena *arena, const uf_replay_options *options, const char *folder,
                           uf_validation *validation, uf_error *error);

// After the last worker: adds findings and notes to `report`, and returns the object `validation`
// of `replay --json`. `exact` is what uf_check found in the commands that ran, or NULL if they are
// unknown; it may be `report` itself.
json_t *uf_validation_conclude(const uf_validation *validation, const uf_report *exact,
                               uf_report *report);

// In the worker. Both do nothing if it did not get the environment.
// Sends standard output, where the layer writes, to the log. Call it before Vulkan is used.
void uf_validation_attach(void);
// Later messages belong to this graph.
void uf_validation_mark(uint64_t graph);

#endif

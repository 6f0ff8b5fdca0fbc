// The Khronos validation layer, core and synchronisation, for whatever a worker runs on Vulkan.
#ifndef UF_VALIDATION_H
#define UF_VALIDATION_H

#include "core/report/output.h"
#include "core/trace/model.h"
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

// The environment for a worker that runs beside others, with a log of its own for each `number`.
const char *const *uf_validation_apart(uf_arena *arena, const uf_validation *validation,
                                       size_t number);
// Adds the messages of the worker that had this environment, which may be NULL, to the common log.
bool uf_validation_gather(const uf_validation *validation, const char *const *environment,
                          uf_error *error);

// The log that an environment names, or NULL.
const char *uf_validation_log_of(const char *const *environment);

typedef struct uf_validation_summary {
    bool enabled;               // the layer loaded
    const char *path, *version; // as in uf_validation
    // Messages: real errors, those about features newer than the layer, and false hazards.
    size_t errors, newer, spurious;
} uf_validation_summary;

// After the last worker: adds findings and notes to `report`. `exact` is what uf_check found in the
// commands that ran, or NULL if they are unknown; it may be `report` itself. A hazard that it
// proves becomes evidence of that finding in `report`.
uf_validation_summary uf_validation_conclude(const uf_validation *validation,
                                             const uf_report *exact, uf_report *report);
// After a worker with an environment from uf_validation_apart has probed this step group by group:
// gives the step's findings in `report` the nodes and the kernel that their messages came with.
void uf_validation_place(const char *const *environment, const uf_step *step, uf_report *report);

#endif

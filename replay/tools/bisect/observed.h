// What a replay dispatched.
#ifndef UF_BISECT_OBSERVED_H
#define UF_BISECT_OBSERVED_H

#include "core/attribution/attribution.h"
#include "replay/tools/bisect/search.h"
#include "replay/verdict/job.h"

// One graph of a trace that a replay left. The zero value is closed.
typedef struct uf_observed {
    uf_trace *trace;
    uf_step step;
    const uf_attribution *attribution;
} uf_observed;

// Runs a trace once in a build, and records that as `job.observe`. The job needs no task or engine.
bool uf_observe_build(uf_job job, uf_error *error);

// `path` is NULL if the replay left no trace. Needs closing after a failure too.
bool uf_observed_open(uf_observed *observed, const char *path, uint64_t graph, uf_error *error);
void uf_observed_close(uf_observed *observed);

// "MUL_MAT+ADD".
const char *uf_group_ops(uf_arena *arena, const uf_graph *graph, const uf_group *group);
// Whether the group has one of the finding's nodes.
bool uf_group_serves(const uf_group *group, const uf_finding *finding);
// NULL for a command that is no dispatch.
const uf_pipeline *uf_observed_pipeline(const uf_observed *observed, int32_t command);
// False for a CUDA kernel, which is known only by its name.
bool uf_has_known_code(const uf_pipeline *pipeline);
// Equal for pipelines with the same code and constants.
uint64_t uf_pipeline_identity(const uf_pipeline *pipeline);

typedef struct uf_dispatch {
    const uf_pipeline *pipeline;
    const uf_command *command;
} uf_dispatch;

// Equal for dispatches that differ in nothing but their bindings.
uint64_t uf_dispatch_identity(uf_dispatch dispatch);
// An stb_ds array of those for the finding's nodes, which are numbered as in `numbering`.
uf_dispatch *uf_dispatches_for(const uf_observed *run, const uf_graph *numbering,
                               const uf_finding *finding);
// Whether two trials are known to give the GPU the very same work.
bool uf_dispatch_alike(uf_search *search, uf_trial *a, uf_trial *b);

// Lists the kernels and the fusion decisions that differ between two runs of a graph, as evidence
// and in the details.
void uf_list_differences(uf_search *search, const uf_observed sides[2],
                         const char *const labels[2]);

#endif

// The two stages of a verdict: whole runs, fused and unfused; then a comparison group by group.
#ifndef UF_STAGES_H
#define UF_STAGES_H

#include "replay/verdict/side_by_side.h"
#include "replay/verdict/validation.h"
#include "replay/verdict/verdict.h"

// Once two runs have diverged, every later graph differs too; the first few hold the cause.
enum { UF_MOST_DIFFERING = 8 };

typedef struct uf_stages {
    const char *path;
    uf_trace *trace;
    const uf_replay_options *options;
    uf_verdict *verdict; // takes all results but the findings and notes
    uf_engine_id engine;
    bool fell_back; // from recorded to builtin
    bool crashed;
    uf_first_spoiled spoiled; // of the fused run's outputs
    uf_validation validation;
    uf_report measured; // what the workers found and noted
    // Graphs whose outputs differ, which the second stage must not skip.
    uint64_t differing[UF_MOST_DIFFERING + 2];
    size_t differing_count;
    uf_attempt *ahead; // stb_ds array: whole runs that were made side by side, before their turn
} uf_stages;

// Runs the trace whole, fused and then unfused.
bool uf_run_first_stage(uf_stages *stages, uf_error *error);
// Compares group by group. After UF_CANNOT_RUN, `measured` still holds what was found up to there.
bool uf_run_second_stage(uf_stages *stages, uf_error *error);

// After uf_validation_conclude: finds the nodes and the kernel of each of its findings.
void uf_place_validation_findings(uf_stages *stages);

// Runs the trace through the build's scheduler, and records that as `output`. A crash becomes a
// finding in `measured`.
bool uf_run_rescheduled(uf_stages *stages, const char *output, uf_whole_result *result,
                        uf_error *error);

#endif

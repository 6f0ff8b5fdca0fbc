// GPU time of a trace's kernels under several settings, measured so that they can be compared.
#ifndef UF_TIMING_H
#define UF_TIMING_H

#include "core/report/output.h"
#include "replay/protocol/job.h"

// Each round is a fresh process that warms up and then runs the sides in turns.
enum { UF_TIME_ROUNDS = 2 };

// One way to run the trace: a build, an engine, switches, kernels or a variant.
typedef struct uf_time_side {
    uf_replay_options options; // the first side's `graphs` holds for all
    bool unfused;
} uf_time_side;

// The seconds that some dispatches of one graph take together.
typedef struct uf_measure {
    uint64_t graph;
    const char *name;
    uint32_t dispatches;
    int32_t first, count;     // of a group: the nodes of its first site
    bool fused;               // one of them served several nodes that do work
    double median, low, high; // `low` and `high` are the quartiles
    double runs[UF_TIME_ROUNDS][UF_TIME_RUNS];
    // Of a shape: its kernel, and the work of all its sites. No work is credited to a kernel that
    // only prepares data for another.
    const char *kernel;
    double bytes, operations;
} uf_measure;

typedef struct uf_measures {
    uf_measure *items;
    size_t count;
} uf_measures;

typedef struct uf_profile {
    uf_engine_id engine;
    const char *device;
    uf_measures graphs;  // one for each graph that was timed, with the name ""
    uf_measures kernels; // by graph, slowest first
    // The nodes, cut only where no side fuses across, and named by their ops: "RMS_NORM+MUL". All
    // sides have the same list, so these compare where kernels have different names.
    uf_measures groups;
    uf_measure total; // of all those graphs
    // The kernels again, split by ops, types and shapes, and named by those:
    // "MUL_MAT q8_0[256,512] f32[256] -> f32[512]". By graph, slowest first.
    uf_measures shapes;
} uf_profile;

// Fills one profile for each side, in `arena`, and adds notes to `report`. Validation is off. Of
// equal graphs the first is timed. A side that cannot run, or crashes, fails with UF_CANNOT_RUN.
bool uf_time(uf_arena *arena, const char *trace, const uf_time_side *sides, size_t side_count,
             uf_profile *profiles, uf_report *report, uf_error *error);

// NULL if there is none.
const uf_measure *uf_find_measure(uf_measures measures, uint64_t graph, const char *name);
// The one with the same graph, name and kernel as a measure of another side, or NULL.
const uf_measure *uf_counterpart(uf_measures measures, const uf_measure *measure);

// Whether `b` takes longer than `a` by more than noise explains.
bool uf_is_slower(const uf_measure *a, const uf_measure *b);
// Half the interquartile range, as a share of the median.
double uf_noise(const uf_measure *measure);
// By what share of `a`'s time `b` would have to be slower for uf_is_slower to see it, given how the
// runs of both vary. Infinite if one of them took no time.
double uf_smallest_slowdown(const uf_measure *a, const uf_measure *b);

#endif

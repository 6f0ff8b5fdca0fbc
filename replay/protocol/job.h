// The jobs that unfuse gives to a worker process: for each kind, its arguments and its results.
//
// To add a kind: its structs here, their fields in encoding.c, and one file in replay/worker.
#ifndef UF_PROTOCOL_JOB_H
#define UF_PROTOCOL_JOB_H

#include "core/trace/reader.h"
#include "replay/protocol/options.h"

typedef enum uf_job_kind {
    UF_JOB_WHOLE,   // run the graphs as they are, and compare their outputs with the recorded ones
    UF_JOB_COMPARE, // run each group of nodes fused, unfused and on the reference
    UF_JOB_FETCH,   // save what some bytes hold at given points of a graph
    UF_JOB_TIME,    // measure the GPU time of each dispatch
    UF_JOB_SHOW,    // save a tensor as a run leaves it, fused or not
    UF_JOB_DIFF,    // run one side of a diff
    UF_JOB_PROBE,   // run some nodes of one graph in a given way; no results
    UF_JOB_SCAN,    // find where NaNs and infinities enter
    UF_JOB_CHECK,   // what `unfuse check` does, in a fresh process; no arguments or results
    UF_JOB_KINDS
} uf_job_kind;

typedef struct uf_whole_arguments {
    const char *sketches; // a file that gets a uf_sketch of every output, or NULL
    bool skip_repeats;    // leave out a graph that has run twice; the outputs then mean nothing
} uf_whole_arguments;

// How a replay's outputs compare with the recorded ones. A later value outranks an earlier one.
typedef enum uf_reproduced { UF_UNKNOWN, UF_EXACT, UF_CLOSE, UF_DIFFERS } uf_reproduced;

// The first graph in which a value was NaN or plus infinity.
typedef struct uf_first_spoiled {
    bool seen;
    uint64_t graph;
} uf_first_spoiled;

typedef struct uf_whole_result {
    const char *device, *version; // of the engine; either may be ""
    uf_reproduced reproduced;
    uint64_t differs_at;      // with UF_DIFFERS, the first such graph
    uf_first_spoiled spoiled; // of the outputs
} uf_whole_result;

typedef struct uf_compare_arguments {
    const char *commands; // a trace of what the engine dispatches, to tell the groups by; or NULL
    // Graph numbers to examine besides the first few, the last, and the first of each distinct one.
    const uint64_t *graphs;
    size_t graph_count;
    bool is_share; // examine those graphs, which are in order, and no other
} uf_compare_arguments;

// A kernel may be wrong on rare values only. So repeats of a graph are examined too, for as long as
// fewer groups than this have been.
enum { UF_CHEAP_GROUPS = 512 };

typedef struct uf_node_error {
    uint64_t graph;
    int32_t index;
    bool fused; // of the fused against the unfused result; else of that against the reference
    double nmse;
} uf_node_error;

typedef struct uf_compare_result {
    uint64_t graphs, groups; // how many were examined
    uint64_t inconclusive;   // groups that had no reference, or no result but zeros and NaNs
    const uf_node_error *node_errors;
    size_t node_error_count;
    uf_first_spoiled spoiled; // from inputs that no wrong kernel had touched
    uf_first_spoiled hidden;  // the same for results of the reference that a kernel made finite
} uf_compare_result;

typedef struct uf_wanted_value {
    uf_range range;
    int32_t time;     // 2n is before node n, and 2n + 1 after it
    const char *path; // the file that gets the bytes; it stays absent if the run dies first
} uf_wanted_value;

typedef struct uf_fetch_arguments {
    uint64_t graph;
    const uf_wanted_value *values;
    size_t value_count;
} uf_fetch_arguments;

typedef struct uf_show_arguments {
    uint64_t graph;
    int32_t tensor;
    // The graph stops in the split of `node`. There the nodes below `together` run at once, and
    // the others below `end` one by one.
    int32_t node, together, end;
    const char *path; // gets the tensor's bytes
    // Nothing is replayed. The build turns the bytes in that file, of a type that only it knows,
    // into floats.
    bool decode;
} uf_show_arguments;

typedef struct uf_diff_arguments {
    const char *outputs; // a file that gets a uf_output of every output
    // These graphs run in pieces. Their numbers ascend.
    const uint64_t *graphs;
    size_t graph_count;
    const char *commands[2]; // traces of what both sides dispatch: no piece cuts a fusion of either
    const char *values;      // a file of what the pieces read and write
    bool compare;            // with that file, which the other side wrote; otherwise write it
} uf_diff_arguments;

// How a result of nodes [first, first + count) differs between two sides.
typedef struct uf_node_difference {
    uint64_t graph;
    int32_t first, count;
    int32_t node;
    double accumulated; // NMSE, each side from its own inputs
    double isolated;    // NMSE from identical inputs
    bool suspect;       // the latter is more than a correct kernel usually has
    bool other_indices; // the node selects indices, and the sides chose differently
} uf_node_difference;

typedef struct uf_diff_result {
    const uf_node_difference *nodes;
    size_t node_count;
} uf_diff_result;

typedef enum uf_probe_mode {
    UF_PROBE_TOGETHER,
    UF_PROBE_ONE_BY_ONE,
    UF_PROBE_BY_GROUPS,
    UF_PROBE_APART, // together, with each result in memory of its own
} uf_probe_mode;

// All that comes before `first` runs as usual, and nothing from `end` on.
typedef struct uf_probe_arguments {
    uint64_t graph;
    int32_t first, end;
    uf_probe_mode mode;
    const char *commands; // as in uf_compare_arguments
} uf_probe_arguments;

typedef struct uf_scan_arguments {
    uint64_t first, last; // graph numbers; it stops after the first graph with a finding
    bool operands;        // look at those of every product, whatever its result
} uf_scan_arguments;

typedef struct uf_scan_result {
    bool inherited; // the first finding is a tensor that an earlier graph may have written
} uf_scan_result;

enum { UF_TIME_RUNS = 15 };

typedef struct uf_time_arguments {
    // Of these only `trace`, `options`, `engine` and `unfused` count. They run in turns. A side
    // without an engine gets `recorded`, or else `builtin`.
    const struct uf_job *sides;
    size_t side_count;
    const uint64_t *graphs; // their numbers, ascending
    size_t graph_count;
} uf_time_arguments;

typedef struct uf_dispatch_times {
    uint64_t graph;
    const char *kernel;
    int32_t first, count; // the nodes that it computes
    double seconds[UF_TIME_RUNS];
} uf_dispatch_times;

typedef struct uf_side_times {
    uf_engine_id engine;
    const char *device;
    const uf_dispatch_times *dispatches;
    size_t dispatch_count;
} uf_side_times;

typedef struct uf_time_result {
    const uf_side_times *sides;
    size_t side_count;
} uf_time_result;

typedef struct uf_job {
    uf_job_kind kind;
    const char *trace;
    const uf_replay_options *options;
    uf_engine_id engine;
    bool unfused;
    union {
        uf_whole_arguments whole;
        uf_compare_arguments compare;
        uf_fetch_arguments fetch;
        uf_time_arguments time;
        uf_show_arguments show;
        uf_diff_arguments diff;
        uf_probe_arguments probe;
        uf_scan_arguments scan;
    };

    // How the worker is started. It does not see these.
    const char *observe;            // where to record the run, without data; or NULL
    bool observe_data;              // with data after all
    bool observe_shaders;           // and with the SPIR-V
    const char *const *environment; // further changes, as in uf_command_line
    const char *activity;           // for the progress line
} uf_job;

// Only the member for the job's kind is filled.
typedef struct uf_job_result {
    uf_whole_result whole;
    uf_compare_result compare;
    uf_time_result time;
    uf_diff_result diff;
    uf_scan_result scan;
} uf_job_result;

// The index of the last step that a job with these options plays.
uint64_t uf_last_step(const uf_trace *trace, const uf_replay_options *options);

#endif

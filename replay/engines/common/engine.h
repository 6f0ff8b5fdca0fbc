// An engine runs a trace's graphs. Engines exist only in worker processes and in tests.
//
// Buffers have the ids and sizes of the trace's, and start as zeros. Callers have checked that
// every range and tensor lies inside a live buffer; nothing else about a graph can be trusted.
#ifndef UF_ENGINE_H
#define UF_ENGINE_H

#include "core/attribution/attribution.h"
#include "core/report/report.h"
#include "replay/protocol/options.h"

typedef struct uf_engine uf_engine;

typedef struct uf_engine_setup {
    const uf_replay_options *options;
    uf_trace *trace;   // may be NULL, except for `recorded`
    bool unfused;      // never fuse
    bool timestamps;   // measure what runs: see `take_times`
    uf_report *report; // takes notes
    bool repeating;    // runs graphs again or in pieces: its fusions are neither shown nor counted
} uf_engine_setup;

// Nodes [first, first + count) of a graph, as one request. Only these may fuse.
typedef struct uf_slice {
    const uf_graph *graph; // one whose hash is 0 is never cached
    int32_t first, count;
    uint32_t backend; // the recorded one; 0 for the engine's main device
    int32_t threads;  // for a host backend; 0 for all
    // Where the graph comes from; NULL for one that is not from the trace. If `graph` is not the
    // step's own, it is a copy with the results of these nodes in other places.
    const uf_step *step;
} uf_slice;

// As a slice's backend, for the ggml engine: its CPU backend in reference mode.
#define UF_BACKEND_REFERENCE UINT32_MAX

// GPU time of one dispatch.
typedef struct uf_timing {
    const char *kernel;
    int32_t first, count; // the nodes that it computed
    double seconds;
} uf_timing;

// Every call that returns false has filled `error`: with UF_CANNOT_RUN and the name of the op, type
// or feature that is lacking, or with UF_FOUND for a lost device.
typedef struct uf_engine_calls {
    void (*close)(uf_engine *engine);
    // Scratch buffers are passed on too. A buffer that is not from the trace has type "", and
    // belongs on the host if `host` is set and else on the main device.
    bool (*alloc)(uf_engine *engine, const uf_buffer *buffer, uf_error *error);
    void (*release)(uf_engine *engine, uint32_t buffer);
    // These wait for all earlier work, and are done when they return.
    bool (*write)(uf_engine *engine, uf_range range, const void *bytes, uf_error *error);
    bool (*read)(uf_engine *engine, uf_range range, void *bytes, uf_error *error);
    // Whether every node of the slice can run; runs nothing and needs no buffers.
    bool (*supports)(uf_engine *engine, const uf_slice *slice, uf_error *error);
    // May return before the work is done.
    bool (*run)(uf_engine *engine, const uf_slice *slice, uf_error *error);
    bool (*wait)(uf_engine *engine, uf_error *error);

    // Optional. Performs an event with its recorded timing and sets `done`, or leaves it to the
    // caller, who then uses the calls above. `bytes` are those of a WRITE, or where a READ puts
    // its own by the next SYNC. It sees every event of a step that is played whole.
    bool (*event)(uf_engine *engine, const uf_step *step, const uf_event *event, void *bytes,
                  bool *done, uf_error *error);
    // Optional. Appends the times since the last call to an stb_ds array, after waiting.
    bool (*take_times)(uf_engine *engine, uf_timing **times, uf_error *error);
    // Optional. The version and commit of the build that the engine runs in.
    const char *(*version)(uf_engine *engine);
} uf_engine_calls;

// The first member of every engine's own struct.
struct uf_engine {
    const uf_engine_calls *calls;
    uf_engine_id id;
    const char *device; // for the report: "llvmpipe (LLVM 15.0.6, 256 bits)"
};

// NULL on failure.
uf_engine *uf_engine_open(uf_engine_id id, const uf_engine_setup *setup, uf_error *error);
uf_engine *uf_ggml_engine_open(const uf_engine_setup *setup, uf_error *error);
uf_engine *uf_recorded_engine_open(const uf_engine_setup *setup, uf_error *error);
uf_engine *uf_builtin_engine_open(const uf_engine_setup *setup, uf_error *error);
uf_engine *uf_reference_engine_open(const uf_engine_setup *setup, uf_error *error);

// Whether one of its nodes writes a part of the range.
bool uf_slice_writes(const uf_slice *slice, uf_range range);
// Runs a slice to its end.
bool uf_engine_run(uf_engine *engine, const uf_slice *slice, uf_error *error);

#endif

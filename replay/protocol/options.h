// How to replay a trace. The zero value is the default.
#ifndef UF_REPLAY_OPTIONS_H
#define UF_REPLAY_OPTIONS_H

#include "replay/protocol/engine_table.h"

#include <stdint.h>

// Graph numbers, inclusive.
typedef struct uf_window {
    bool limited;
    uint64_t first, last;
} uf_window;

// Strings may be NULL. Lists are NULL-terminated, and may be NULL too.
typedef struct uf_replay_options {
    const char *ggml;    // an install prefix, a build tree, a library folder or the library
    uf_engine_id engine; // by default ggml if there is a build, else recorded, else builtin
    const char *backend; // the ggml backend that stands in for the recorded GPU
    const char *device;  // the index of a Vulkan device, or of one of `backend`'s
    const char *model;
    bool random_weights; // make up the weights, and data that was not recorded
    uf_window graphs;    // the graphs to check; earlier ones still run, for their state
    // Changes to the recorded switches: "GGML_NAME=value" sets one, "GGML_NAME" removes it.
    const char *const *switches;
    const char *const *no_fuse; // builtin: fusions to leave out, by name
    const char *const *kernels; // "NAME=FILE": GLSL or SPIR-V in place of a kernel
    const char *variant;        // "NAME=MASK": the variant mask of a kernel
    // Nodes of every graph whose use count is raised, so that they fuse into no later node.
    const int32_t *unfused_nodes;
    uint32_t unfused_node_count;
    bool reschedule;
    int32_t planned_nodes; // if not 0: how many nodes of an unplanned graph the scheduler gets
    bool keep_schedule;    // never reschedule unasked
    bool every_site;       // a finding for each place that has a fault, and not one for all
    bool no_validation;
    bool verbose;
    uint64_t jobs;  // how many workers may run at once; 0 for as many as fit
    bool quiet;     // no progress line
    double timeout; // seconds that a worker may go without progress; 0 for the default
} uf_replay_options;

#endif

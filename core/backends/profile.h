// What unfuse knows about each ggml backend. The analyses know no more about an API than this.
#ifndef UF_BACKEND_PROFILE_H
#define UF_BACKEND_PROFILE_H

#include "core/backends/fusions.h"
#include "core/backends/kernels.h"
#include "core/backends/switches.h"
#include "core/trace/reader.h"

// Where to start reading a backend in llama.cpp. A function that it lacks is NULL.
typedef struct uf_backend_code {
    const char *file;                                  // in its folder
    const char *launch, *fuse, *optimize, *order_work; // functions of that file
} uf_backend_code;

// What is left zero is unknown, and the analyses then go by the commands alone.
struct uf_backend_profile {
    const char *registry; // ggml's name for the backend: "Vulkan"
    const char *source;   // its folder in llama.cpp, or ""
    const char *switch_prefix;
    const uf_switch *switches; // ends with a NULL name
    const char *engine;        // the only build that it is for, by the name given to unfuse.h

    bool in_order; // a queue finishes each command before the next; otherwise it needs barriers
    bool pointer_arguments; // a dispatch tells where its operands start, but not their sizes
    // Fills in what the name says. False for a name that it does not know.
    bool (*read_kernel_name)(const char *name, uf_kernel *kernel);
    // Before this ggml version, it returns all scratch to a pool after each node. NULL if it never
    // did.
    const char *may_keep_scratch_since;
    // How many bytes after a tensor the backend may use as well.
    uint64_t (*spare_bytes)(const uf_graph *graph, const uf_tensor *tensor);
    // "=1" keeps it from repeating the launches of an earlier graph that looks alike.
    const char *launch_cache_switch;
    const char *launch_overlap_switch; // "=0" starts no kernel before the last has ended

    const uf_fusion_rule *fusions; // in the order in which they are tried; ends with a NULL name
    bool has_unreleased_fusions;   // those without a `since` too
    // The ggml version from which the overlap guard also blocks a kernel that loads before it
    // stores.
    const char *strict_guard_since;
    const char *unguarded_before; // builds of an earlier ggml version have no such guard
    bool guard_falls_back;        // where the guard cancels a fusion, shorter ones are tried

    uf_backend_code code;
    // The ggml version from which "=0" leaves a switch off. Before that, any value sets it.
    const char *zero_is_off_since;
};

extern const uf_backend_profile uf_vulkan_profile, uf_builtin_profile, uf_cuda_profile,
    uf_cpu_profile;
// Those of ggml's backends. Ends with NULL.
extern const uf_backend_profile *const uf_backend_profiles[];

// Never NULL: an unknown backend, or none, gets an empty profile. `name` is a registry or one of
// its devices, in any letter case.
const uf_backend_profile *uf_profile_named(const char *name);
const uf_backend_profile *uf_profile_of_backend(const uf_catalog *catalog, uint32_t backend);
// The profile of a SUBMIT event's queue and commands: that of its backend. One made outside any
// call on an observed backend is Vulkan's, unless only other backends were observed.
const uf_backend_profile *uf_profile_of_submission(const uf_catalog *catalog,
                                                   const uf_event *submit);

// The profile of a backend in this trace whose launches only its build can repeat, or NULL.
const uf_backend_profile *uf_profile_with_launches(const char *trace);

// The room that a new layout must leave after a tensor, for it to suit every backend.
uint64_t uf_spare_bytes(const uf_graph *graph, const uf_tensor *tensor);

#endif

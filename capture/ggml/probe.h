// Where a ggml keeps the function pointers ("slots") of its objects. Those tables are private, and
// change between releases and forks with no change of version.
#ifndef UF_CAPTURE_GGML_PROBE_H
#define UF_CAPTURE_GGML_PROBE_H

#include "core/graph/ggml_hooks.h"

// Places in an object, counted in pointers; 0 where the release has no such slot.
typedef struct gg_slots {
    struct {
        size_t free, set_async, get_async, set_2d_async, get_2d_async, copy_async, synchronize,
            compute, event_record, optimize;
        size_t context; // no function: the backend's own data
    } backend;
    struct {
        size_t memset, set, get, set_2d, get_2d, copy, clear, set_n, get_n, copy_n;
    } buffer;
    struct {
        size_t alloc, alloc_n;
    } buffer_type;
    struct {
        size_t init, buffer_type, host_buffer_type, buffer_from_host, event_synchronize;
    } device;
    struct {
        size_t device;
    } registry;
    size_t unknown; // how many slots of backends and buffers do something that we do not know
} gg_slots;

// Finds the slots, and checks that they and the hooked functions take their arguments where the
// shim looks for them. The experiments run isolated. The error says what is not understood.
bool gg_probe(const gg_abi *abi, gg_finder find, void *context, gg_slots *slots, uf_error *error);

#endif

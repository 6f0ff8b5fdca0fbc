// The model of one step's memory: which value each byte holds, who wrote it and who still needs
// it. The checks put their questions to it and the viewer draws it. It needs no earlier step.
//
// Time is a node's index in run order. 0 also stands for "before the graph", and node_count for
// "after it". Spans of time include both ends.
#ifndef UF_MEMORY_H
#define UF_MEMORY_H

#include "core/attribution/attribution.h"
#include "core/check/footprint.h"

enum { UF_NO_VALUE = -1, UF_NO_EVENT = -1 };

typedef enum uf_value_state {
    UF_VALUE_GIVEN,     // a leaf: a weight, a cache, an input or a copy from another backend
    UF_VALUE_WRITTEN,   // by a command, by the host, or by a backend that was not observed
    UF_VALUE_UNWRITTEN, // inside a fusion: it has a place, but nothing is ever stored there
    UF_VALUE_ELIDED,    // a copy that its producer wrote for it
    UF_VALUE_MISSING,   // no command did its work, or the run stopped before it
} uf_value_state;

// A leaf that is no view, or the result of a node that does work. A node that writes through a
// view (CPY, SET_ROWS, in-place ops) makes a new value inside the memory of its `owner`.
typedef struct uf_value {
    int32_t tensor, owner; // tensor indices; equal unless it is written through a view
    uf_footprint bytes;
    uf_value_state state;
    bool partial;       // only some of `bytes` are written, and data decides which (SET_ROWS)
    bool persistent;    // outlives the graph: a weight or a cache, or written into one
    int32_t group;      // of the attribution, that writes it or would have; or UF_NO_GROUP
    int32_t born, dies; // as the allocator planned: from its node to its last reader
    // What fused kernels make of that: they write their outputs from the group's first node and
    // read their inputs until its last. Never narrower than the plan.
    int32_t fused_born, fused_dies;
    const int32_t *readers; // nodes that program order gives this value to, ascending
    int32_t reader_count;
} uf_value;

typedef enum uf_transfer_kind { UF_UPLOAD, UF_DOWNLOAD, UF_DEVICE_COPY } uf_transfer_kind;

// A WRITE, READ or COPY event.
typedef struct uf_transfer {
    uf_transfer_kind kind;
    int32_t event;
    uf_range source, target;            // buffer 0 for the program's own memory
    int32_t source_value, target_value; // or UF_NO_VALUE
    int32_t issued;                     // the node before which it was asked for
    int32_t done; // the node before which the host knows it finished; `issued` unless in flight
    bool async;
} uf_transfer;

// clang-format off
#define UF_OVERLAP_CLASSES(X) \
    X(SAFE_REUSE, "safe reuse")       /* the earlier value was dead */ \
    X(IN_PLACE,   "in place")         /* a kernel writes over its own input, in a way it may */ \
    X(BLOCKED,    "blocked a fusion") /* the backend saw it, and ran the nodes apart */ \
    X(HARMFUL,    "harmful")          /* the earlier value was still needed */

typedef enum uf_overlap_class {
#define X(id, name) UF_OVERLAP_##id,
    UF_OVERLAP_CLASSES(X)
#undef X
    UF_OVERLAP_CLASS_COUNT,
} uf_overlap_class;
// clang-format on

// A value that takes over bytes from the one that held them just before.
typedef struct uf_overlap {
    uf_overlap_class class;
    int32_t earlier, later; // values
    uf_shared bytes;
    int32_t first, last; // the time in which it matters: the kernel, the fusion, or until the read
    const char *fusion;  // the name of the one that it blocked, or ""
} uf_overlap;

typedef struct uf_memory {
    const uf_catalog *catalog;
    const uf_step *step;
    const uf_attribution *attribution;
    const uf_value *values; // ascending by tensor
    int32_t value_count;
    const int32_t *value_of; // per tensor: its value, that of what it views, or UF_NO_VALUE
    const uf_transfer *transfers;
    int32_t transfer_count;
    const uf_overlap *overlaps; // ascending by `first`
    int32_t overlap_count;
    bool truncated; // the layout was too intricate to follow to the end
} uf_memory;

// Never fails. The result lives in `arena`, and points into `catalog` and `step`.
const uf_memory *uf_memory_build(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

const char *uf_overlap_class_name(uf_overlap_class class);

#endif

// The model of one step's memory: which value each byte holds, who wrote it and who still needs
// it. The checks query it and the viewer draws it. It needs no earlier step.
//
// Time is a node's index in run order. 0 also stands for "before the graph", and node_count for
// "after it". Spans of time include both ends.
#ifndef UF_MEMORY_H
#define UF_MEMORY_H

#include "core/attribution/attribution.h"
#include "core/memory/footprint.h"

enum { UF_NO_VALUE = -1, UF_NO_INDEX = -1 };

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
    int32_t command; // that carries it out, or UF_NO_INDEX
    int32_t action;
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
    uf_common_bytes bytes;
    int32_t first, last; // the time in which it matters: the kernel, the fusion, or until the read
    const char *fusion;  // the ops of the one that it blocked ("MUL_MAT+ADD"), or ""
} uf_overlap;

// The rest is what the checks ask about. Indices that have nothing to name are UF_NO_INDEX.

typedef enum uf_actor {
    UF_BY_COMMANDS,   // a group of the attribution
    UF_BY_HOST,       // a node of a host split
    UF_BY_UNKNOWN,    // a node whose commands were not observed, not explained or cut off
    UF_BY_NO_COMMAND, // a node that no command can have served
    UF_BY_TRANSFER,
    UF_BY_PROGRAM, // the program, which may read the outputs once the graph ends
} uf_actor;

// Something that reads and then writes, as one step. Actions are listed as they were issued.
typedef struct uf_action {
    uf_actor actor;
    int32_t event, group, transfer;
    const int32_t *nodes;
    int32_t node_count;
    int32_t first, last; // time
    int32_t first_access, access_count;
} uf_action;

// What an action does to one tensor.
typedef struct uf_access {
    uf_footprint bytes;
    int32_t action, node, slot; // `slot` is which source of `node` is read
    int32_t tensor, value;
    bool write, partial;
    bool picks;        // GET_ROWS: it counts as reading all, unless its indices are in the trace
    bool unbound;      // no command of the group binds it
    uint64_t commands; // of the group that make it, a bit each, modulo 64
} uf_access;

// What one command, or the host, does to memory. Of scratch, only a binding's start is certain.
typedef struct uf_touch {
    const uf_footprint *bytes;
    uf_range span;
    int32_t event, command, action, access;
    bool write, scratch;
} uf_touch;

typedef enum uf_hazard_kind {
    UF_HAZARD_SELF,      // `cause` writes over what `victim`, of the same action, reads
    UF_HAZARD_CLOBBERED, // `cause` wrote another tensor over what `victim` reads
    UF_HAZARD_UNWRITTEN, // `victim` reads bytes that its source's group left out
    UF_HAZARD_INVERTED,  // `cause` ran before `victim`, which program order puts first
    UF_HAZARD_EARLY,     // the same, because `cause` is an elided copy that its producer wrote
    UF_HAZARD_SCRATCH,   // touch `victim` reads scratch that touch `cause`, if any, left there
} uf_hazard_kind;

// A difference between what ran and what program order, the order in which the graph was built,
// requires.
typedef struct uf_hazard {
    uf_hazard_kind kind;
    int32_t cause, victim; // accesses
    uf_common_bytes bytes;
    bool unknown_op; // whether it does harm depends on an op that is not in the table
} uf_hazard;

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
    const uf_action *actions;
    const uf_access *accesses; // by action; reads first
    const uf_touch *touches;   // by event, then by command
    const uf_hazard *hazards;
    int32_t action_count, access_count, touch_count, hazard_count;
    const int32_t *program_position; // per node
    const uf_kernel *const *kernels; // the attribution's
    bool truncated;                  // the layout was too complex to follow to the end
} uf_memory;

// Never fails. The result lives in `arena`, and points into `catalog` and `step`.
const uf_memory *uf_memory_build(uf_arena *arena, const uf_catalog *catalog, const uf_step *step);

// uf_footprints_share, paid for from a budget of steps.
uf_common_bytes uf_shared_bytes(int64_t *budget, const uf_footprint *a, const uf_footprint *b);
// Whether two accesses that have `shared` in common must overlap there whatever the data. Either
// may be NULL, for bytes that are all touched.
bool uf_overlap_is_certain(const uf_access *a, const uf_access *b, uf_common_bytes shared);

// uf_accesses_of for a command of the step.
void uf_memory_accesses(const uf_memory *memory, int32_t command, uf_command_accesses *accesses);

const char *uf_overlap_class_name(uf_overlap_class class);

#endif

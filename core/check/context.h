// What each check is given for one step, and how it answers.
#ifndef UF_CHECK_CONTEXT_H
#define UF_CHECK_CONTEXT_H

#include "core/memory/describe.h"
#include "core/report/report.h"

// The checks, one file each. Where faults involve the same action, the earlier check has the cause.
#define UF_CHECKS(X)                                                                               \
    X(reorder)                                                                                     \
    X(foreign_buffer)                                                                              \
    X(transfer_order)                                                                              \
    X(out_of_bounds)                                                                               \
    X(double_run) X(fusion_overlap) X(stale_read) X(missing_barrier) X(host_race) X(confidence)

// The actions of this step that a finding is about; either may be UF_NO_INDEX.
typedef struct uf_involved {
    int32_t cause, victim;
} uf_involved;

typedef struct uf_check_context {
    const uf_memory *memory;
    const uf_graph *graph;
    const uf_step *step; // with its own number and data; the model may be that of an equal step
    uf_trace *trace;     // that holds the step's blobs, or NULL
    const uf_race *races;
    size_t race_count;
    int32_t *harmless;    // hazards that do no harm, from uf_follow_zeros
    bool new_model;       // no earlier step had this model
    bool depends_on_data; // other data could turn one of its hazards into a fault
    int64_t budget;
    uf_report found;
    uf_arena *arena; // for text; that of `found`
    uf_involved *involved;
    uf_report *notes;
    struct uf_key_set {
        uint64_t key;
        bool value;
    } * *topics; // of the notes made so far
} uf_check_context;

#define X(name) void uf_check_##name(uf_check_context *ctx);
UF_CHECKS(X)
#undef X

// Whether a check may still add findings for this step.
bool uf_has_room(uf_check_context *ctx);
// Adds a finding that names the nodes and the kernel of `actions.cause`.
uf_finding *uf_add_finding(uf_check_context *ctx, uf_kind kind, uf_involved actions, uf_range bytes,
                           const char *format, ...) UF_PRINTF(5, 6);
void uf_name_action(uf_check_context *ctx, uf_finding *finding, int32_t action);
// Names a tensor, keeping the nodes in ascending order.
void uf_name_tensor(uf_check_context *ctx, uf_finding *finding, int32_t tensor);
// Adds a line of evidence with the type, shape and bytes of a tensor.
void uf_add_layout(uf_check_context *ctx, uf_finding *finding, int32_t tensor);
// Suggests a replay of the graph, if the trace has what that needs, and else a picture.
void uf_suggest_replay(uf_check_context *ctx, uf_finding *finding);
void uf_suggest_picture(uf_check_context *ctx, uf_finding *finding);
// Suggests a dump of the graph's nodes beside its commands.
void uf_suggest_dump(uf_check_context *ctx, uf_finding *finding);

// Adds a note, unless one on the same topic and subject has been made for this trace.
void uf_note_once(uf_check_context *ctx, const char *topic, const char *subject, const char *format,
                  ...) UF_PRINTF(4, 5);
// The same for a note on what could not be checked.
void uf_gap_once(uf_check_context *ctx, uf_gap_kind kind, const char *topic, const char *subject,
                 const char *format, ...) UF_PRINTF(5, 6);
// Whether the two accesses of a hazard are sure to overlap, and where. Notes it if they only may.
bool uf_hazard_holds(uf_check_context *ctx, const uf_hazard *hazard, uf_kind kind,
                     uf_common_bytes *bytes);

// Starts the finding for a race and names both sides; or notes a possible one, and returns NULL.
uf_finding *uf_add_race(uf_check_context *ctx, uf_kind kind, const uf_race *race,
                        const char *missing);

#endif
